"""What Stable-Baselines3's tools ask of an agent: its logger and callbacks. They need torch, so are imported late."""

import time
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from plasticnets import checks
from plasticnets.checkpoint import FilePath
from plasticnets.sapin.diagnosis import examination
from plasticnets.sapin.env.stepping import Driver, lane_infos
from plasticnets.sapin.env.transitions import Interaction
from plasticnets.sapin.learners.default import DefaultLearner
from plasticnets.sapin.learners.worker import Worker
from plasticnets.sapin.world.memory import STRETCH


class SB3Members:
    """The agent's members that only Stable-Baselines3 and its logs need."""

    _driver: Driver | None
    _interaction: Interaction

    def __init__(self, tensorboard_log: FilePath | None, verbose: int) -> None:
        self.tensorboard_log, self.verbose = tensorboard_log, verbose
        if tensorboard_log or verbose:  # it takes seconds, which must not fall into a control loop
            import stable_baselines3  # noqa: F401
        self._logger: Any = None
        self._run_name: str | None = ""  # None: the logger is the user's
        self._log_interval, self._began = 1, (time.perf_counter(), 0)
        self._examiner, self._examined_at = Worker(), 0  # in imagined steps

    def __getstate__(self) -> dict[str, Any]:
        """A logger holds open files, so a copy opens its own."""
        return vars(self) | {"_logger": None, "_run_name": ""}

    @property
    def env(self) -> Any:
        return self._driver and self._driver.env

    @property
    def n_envs(self) -> int:
        return self._driver.count if self._driver else len(self._interaction.episodes)

    def get_env(self) -> Any:
        """The environment, a single one as a VecEnv, which is what Stable-Baselines3's callbacks expect."""
        from stable_baselines3.common.vec_env import DummyVecEnv

        env = self.env
        return DummyVecEnv([lambda: env]) if self._driver and self._driver.single else env

    def get_vec_normalize_env(self) -> Any:
        from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_wrapper

        return unwrap_vec_wrapper(self.env, VecNormalize)

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of the latest 100 episodes."""
        return [{"r": total, "l": length} for total, length in self._interaction.finished]

    @property
    def logger(self) -> Any:
        """A Stable-Baselines3 logger."""
        if self._logger is None:
            self._open_logger("SAPIN")
        return self._logger

    def set_logger(self, logger: Any) -> None:
        self._logger, self._run_name = logger, None

    def _open_logger(self, name: str) -> None:
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.utils import configure_logger

        if self._logger is not None:
            self._logger.close()
        folder = None if self.tensorboard_log is None else str(self.tensorboard_log)
        self._logger = configure_logger(self.verbose, folder, name) if self.verbose or folder else Logger(None, [])
        self._run_name = name

    def _begin_run(self, name: str, log_interval: int | None, reset: bool) -> None:
        self._log_interval = 2**63 if log_interval is None else checks.integer("log_interval", log_interval, 1)
        if reset:
            self._interaction.total_steps = 0
        self._began = time.perf_counter(), self._interaction.total_steps
        if self.tensorboard_log and self._run_name is not None and (reset or name != self._run_name):
            self._open_logger(name)

    def _log_if_due(self, episodes_before: int) -> None:
        if not (self._logger or self.tensorboard_log or self.verbose):
            return
        interaction, interval = self._interaction, self._log_interval
        age = interaction.episodes[0].steps  # a plant that never stops is logged too
        ended = interaction.total_episodes // interval > episodes_before // interval
        if ended or (age and not age % (STRETCH * interval)):
            self.dump_logs()

    def _record_diagnosis(self) -> None:
        """Once for each reflection, and only if there is a file to keep it."""
        learner, diagnosis = self._interaction.learner, self._examiner.collect()
        if not isinstance(learner, DefaultLearner) or not (self.tensorboard_log or self._run_name is None):
            return
        if learner.imagined_steps != self._examined_at and not self._examiner.busy:
            job, self._examined_at = examination(self._interaction), learner.imagined_steps
            if learner.settings.reflection == "background":
                self._examiner.submit(job)
            else:
                diagnosis = job()
        for name, value in diagnosis.scalars().items() if diagnosis else ():
            self.logger.record(name, value, exclude=("stdout", "log"))

    def dump_logs(self) -> None:
        logger, interaction = self.logger, self._interaction
        steps, (began, steps_before) = interaction.total_steps, self._began
        if interaction.finished and logger.output_formats:
            rewards, lengths = zip(*interaction.finished, strict=True)
            logger.record("rollout/ep_rew_mean", sum(rewards) / len(rewards))
            logger.record("rollout/ep_len_mean", sum(lengths) / len(lengths))
        if interaction.successes:
            logger.record("rollout/success_rate", np.mean(interaction.successes))
        logger.record("time/fps", int((steps - steps_before) / (time.perf_counter() - began)))
        logger.record("time/episodes", interaction.total_episodes)
        logger.record("time/total_timesteps", steps, exclude="tensorboard")
        logger.record("train/imagined_steps", interaction.learner.imagined_steps)
        self._record_diagnosis()
        logger.dump(steps)


class Hooks:
    """Calls a callback as an SB3 algorithm does, with each episode as a rollout."""

    def __init__(self, agent: Any, callback: Any, total_timesteps: int) -> None:
        from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback

        given = callback if isinstance(callback, list | tuple) else [callback]
        if not all(isinstance(item, BaseCallback) or callable(item) for item in given):
            raise ValueError(f"callback must be an SB3 callback, a function or a list of them, not {callback!r}")
        items = [item if isinstance(item, BaseCallback) else ConvertCallback(item) for item in given]
        self.agent, self.callback = agent, items[0] if len(items) == 1 else CallbackList(items)
        self.started = time.time()
        self.callback.init_callback(agent)
        self.callback.on_training_start({"self": agent, "total_timesteps": total_timesteps}, {})
        self.callback.on_rollout_start()

    def step(self, single: bool, action: Any, result: tuple, finished: list[tuple[float, int]]) -> bool:
        """False if the callback asks to stop. `finished` has the return and length of the episodes that just ended."""
        observation, reward, terminated, truncated, info = result
        space, dones = self.agent.observation_space, np.atleast_1d(terminated | truncated)
        infos, ended = lane_infos([info] if single else info, len(dones)), dones.any()
        for lane, (total, length) in zip(np.flatnonzero(dones), finished, strict=False):
            last = observation if single else [*iterate(batch_space(space, len(dones)), observation)][lane]
            infos[lane] = {
                "episode": {"r": total, "l": length, "t": time.time() - self.started},
                "terminal_observation": infos[lane].get("final_obs", last),
                "TimeLimit.truncated": not np.atleast_1d(terminated)[lane],
            } | infos[lane]
        if single:
            room: Any = create_empty_array(space, 1)
            observation, action, reward = (
                concatenate(space, [observation], room),
                np.array([action]),
                np.array([reward]),
            )
        self.callback.update_locals(
            {"actions": action, "new_obs": observation, "rewards": reward, "dones": dones, "infos": infos}
        )
        going_on = self.callback.on_step()
        if ended:
            self.callback.on_rollout_end()
            self.callback.on_rollout_start()
        return going_on

    def close(self) -> None:
        self.callback.on_rollout_end()
        self.callback.on_training_end()
