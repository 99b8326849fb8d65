"""SAPIN as an agent for Gymnasium, with Stable-Baselines3's interface."""

import dataclasses
import math
from collections import deque
from typing import Any, Self

import numpy as np
from gymnasium import Space
from gymnasium.vector import AutoresetMode
from tqdm import tqdm

from plasticnets import checkpoint, checks
from plasticnets.sapin.default import DefaultLearner
from plasticnets.sapin.driving import Driver, lane_infos
from plasticnets.sapin.episode import Episode
from plasticnets.sapin.grid import Grid
from plasticnets.sapin.paper import PaperLearner
from plasticnets.sapin.settings import PRESETS, DefaultSettings
from plasticnets.sapin.spaces import Codec, restore_space, space_state
from plasticnets.sapin.trials import TrialLearner
from plasticnets.sapin.wave import Wave, book_influx, decide, decide_all, new_wave


class SAPIN:
    """A grid of cells that learns to act without gradients.

    Give it `env` (an id, a Gymnasium env or vector env, or an SB3 VecEnv), or the two spaces for a loop of your own.
    `preset` is "default" or "paper"; other keywords replace single settings of it.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        preset: str = "default",
        seed: int | None = None,
        tensorboard_log: checkpoint.FilePath | None = None,
        verbose: int = 0,
        **settings: Any,
    ) -> None:
        self.preset, self.settings = preset, checks.configure(PRESETS, preset, settings)
        self.seed = int(np.random.default_rng().integers(2**31)) if seed is None else checks.integer("seed", seed)
        self.tensorboard_log, self.verbose = tensorboard_log, verbose
        self._driver = None if env is None else Driver(env, self.seed)
        if self._driver is not None:
            if observation_space is not None or action_space is not None:
                raise ValueError("give either env, or observation_space and action_space, not both")
            observation_space, action_space = self._driver.spaces
        if observation_space is None or action_space is None:
            raise ValueError("SAPIN needs either env, or both observation_space and action_space")
        self.observation_space, self.action_space = observation_space, action_space
        self.env_id = self._driver.name if self._driver else None  # for people to read; learning never looks at it
        self._codec = Codec(observation_space, action_space)
        # A stream apart from the environment's, which gets the same seed.
        self._rng = np.random.default_rng([self.seed, 1])
        learner: Any = PaperLearner
        if isinstance(self.settings, DefaultSettings):
            learner = DefaultLearner if self.settings.temporal_model else TrialLearner
        self._learner = learner(self.settings, self._codec, self._rng)
        self.num_timesteps = self.num_episodes = 0
        self._finished: deque[tuple[float, int]] = deque(maxlen=100)
        self._logger: Any = None
        self._abandon_episodes(1)

    @property
    def grid(self) -> Grid:
        """The network that `predict` uses."""
        return self._learner.grid

    @property
    def imagined_steps(self) -> int:
        return self._learner.imagined_steps

    @property
    def locked(self) -> bool:
        return self._learner.locked

    def lock(self) -> None:
        """Switch all learning off: `act` then does what `predict` does."""
        self._learner.locked = True

    def unlock(self) -> None:
        self._learner.locked = False

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        """The action for one observation or a batch. It never learns, and is always deterministic."""
        rows, batched = self._codec.flatten(observation)
        vectors = np.empty((len(rows), self._codec.action_size))
        actions = self._codec.to_actions(decide_all(self._learner.grid, rows, vectors), vectors)
        return actions if batched else actions[0], None

    def wave(self, observation: Any) -> Wave:
        """The wave behind `predict`'s action for one observation, to look at."""
        rows, batched = self._codec.flatten(observation)
        if batched:
            raise ValueError("wave takes one observation, not a batch")
        wave = new_wave(len(self.grid.positions))
        decide(self.grid, rows[0], wave, np.empty(self._codec.action_size))
        book_influx(self.grid, wave)
        return wave

    def act(self, observation: Any) -> Any:
        """The action to try, for one environment or for each of a vector env's. Follow it with `observe`."""
        codec, learner = self._codec, self._learner
        rows, batched = codec.flatten(observation)
        if len(rows) != len(self._episodes) or self._acted:
            self._abandon_episodes(len(rows))
        choices = []
        for lane, episode in enumerate(self._episodes):
            row = rows[lane]
            if self._resetting and lane in self._resetting and not np.array_equal(row, self._resetting[lane]):
                del self._resetting[lane]  # the caller has reset it
            episode.observation = row
            if learner.locked or lane in self._resetting:
                choices.append(decide(learner.grid, row, learner.wave, episode.action))
            else:
                choices.append(learner.act(episode))
        self._acted, self._batched = True, batched
        if codec.discrete and not batched:
            return choices[0] + codec.start
        actions = codec.to_actions(np.array(choices, np.int64), np.array([e.action for e in self._episodes]))
        return actions if batched else actions[0]

    def observe(self, next_observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any = None) -> None:
        """Learn from what the environment answered to the last `act`."""
        if not self._acted:
            raise ValueError("observe needs an action to learn from: call act first, once before each observe")
        rows, batched = self._codec.flatten(next_observation)
        if batched != self._batched or len(rows) != len(self._episodes):
            raise ValueError(f"observe got observations of shape {rows.shape}, unlike those that act got")
        if batched:
            self._observe_batch(rows, reward, terminated, truncated, info)
            return
        if not (isinstance(reward, float) and abs(reward) < 1e30):
            reward = _rewards(reward, ()).item()
        if not (isinstance(terminated, bool) and isinstance(truncated, bool)):
            terminated, truncated = _flags("terminated", terminated, ()), _flags("truncated", truncated, ())
        self._learn_from(0, rows[0], reward, terminated, truncated, _danger(info) if info else 0.0)
        self._acted = False

    def _observe_batch(self, rows: np.ndarray, rewards: Any, terminated: Any, truncated: Any, info: Any) -> None:
        count = len(rows)
        rewards, infos = _rewards(rewards, (count,)).tolist(), lane_infos(info, count)
        terminated, truncated = _flags("terminated", terminated, (count,)), _flags("truncated", truncated, (count,))
        dangers, resetting = [_danger(item) if item else 0.0 for item in infos], {}
        for lane, item in enumerate(infos):
            if terminated[lane] or truncated[lane]:
                last = item.get("final_obs", item.get("terminal_observation"))
                if last is not None:
                    rows[lane] = self._codec.flatten(last)[0][0]
                elif self._driver is None or self._driver.mode != AutoresetMode.DISABLED:
                    resetting[lane] = rows[lane]
        for lane in range(count):
            if lane not in self._resetting:
                self._learn_from(lane, rows[lane], rewards[lane], terminated[lane], truncated[lane], dangers[lane])
        self._resetting, self._acted = resetting, False

    def _learn_from(
        self, lane: int, following: np.ndarray, reward: float, terminated: bool, truncated: bool, danger: float
    ) -> None:
        episode, ended = self._episodes[lane], terminated or truncated
        episode.steps += 1
        episode.reward += reward
        self.num_timesteps += 1
        if not self._learner.locked:
            self._learner.observe(episode, following, reward, terminated, ended, danger)
        if ended:
            self._episodes[lane] = Episode(episode.action, following)
            self._finished.append((episode.reward, episode.steps))
            self.num_episodes += 1
            if self._logger is not None or self.tensorboard_log is not None or self.verbose:
                self.dump_logs()

    def _abandon_episodes(self, count: int) -> None:
        self._episodes = [Episode(np.zeros(self._codec.action_size), np.zeros(self._codec.size)) for _ in range(count)]
        # The last observations of the lanes whose next step is only their reset, not a transition.
        self._resetting: dict[int, np.ndarray] = {}
        self._acted = self._batched = False
        self._driven_to = -1

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        progress_bar: bool = False,
        tb_log_name: str = "SAPIN",
        reset_num_timesteps: bool = False,
    ) -> Self:
        """Take `total_timesteps` more steps in the environment, going on from where the last call stopped."""
        steps = math.ceil(checks.number("total_timesteps", total_timesteps, 0))
        driver = self._driver
        if driver is None:
            raise ValueError("learn needs an environment: pass env= to SAPIN or to SAPIN.load, or call set_env")
        if driver.observation is None or self._driven_to != self.num_timesteps or self._acted:
            self._abandon_episodes(driver.count)
            driver.reset()
        if reset_num_timesteps:
            self.num_timesteps = 0
        goal, hooks = self.num_timesteps + steps, None
        if self._logger is None and self.tensorboard_log is not None:
            self._open_logger(tb_log_name)
        if callback is not None:
            from plasticnets.sapin.reporting import Hooks

            hooks = Hooks(self, callback, goal)
        with tqdm(total=steps, unit="step", disable=not progress_bar) as bar:
            while self.num_timesteps < goal:
                action = self.act(driver.observation)
                result = driver.step(action)
                self.observe(*result)
                self._driven_to = self.num_timesteps
                if progress_bar:
                    bar.update(steps - max(0, goal - self.num_timesteps) - bar.n)
                if hooks is not None and not hooks.step(driver.single, action, result):
                    break
        if hooks is not None:
            hooks.close()
        return self

    def set_env(self, env: Any) -> None:
        """Go on learning in `env`, from a new episode. It is seeded only if it never was."""
        driver = Driver(env, self.seed + self.num_timesteps)
        offered = Codec(*driver.spaces)
        own = self._codec
        if (offered.size, offered.box_shape, offered.action_space) != (own.size, own.box_shape, own.action_space):
            raise ValueError(
                f"the environment's spaces {driver.spaces} are not the agent's {self.observation_space, self.action_space}"
            )
        if driver.was_seeded():
            driver.seed = None
        self._driver, self.env_id = driver, driver.name

    def get_env(self) -> Any:
        return self._driver and self._driver.env

    env = property(get_env)

    @property
    def n_envs(self) -> int:
        return len(self._episodes) if self._driver is None else self._driver.count

    def get_vec_normalize_env(self) -> Any:
        from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_wrapper

        return unwrap_vec_wrapper(self.get_env(), VecNormalize)

    @property
    def logger(self) -> Any:
        """A Stable-Baselines3 logger."""
        if self._logger is None:
            self._open_logger("SAPIN")
        return self._logger

    def _open_logger(self, name: str) -> None:
        from plasticnets.sapin.reporting import new_logger

        self._logger = new_logger(self.verbose, self.tensorboard_log, name)

    def set_logger(self, logger: Any) -> None:
        self._logger = logger

    def dump_logs(self) -> None:
        logger = self.logger
        if self._finished and logger.output_formats:
            rewards, lengths = zip(*self._finished, strict=True)
            logger.record("rollout/ep_rew_mean", sum(rewards) / len(rewards))
            logger.record("rollout/ep_len_mean", sum(lengths) / len(lengths))
        logger.record("time/episodes", self.num_episodes)
        logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        logger.record("train/imagined_steps", self.imagined_steps)
        logger.dump(self.num_timesteps)

    def save(self, path: checkpoint.FilePath) -> None:
        """Write one safetensors file, at exactly this path."""
        tree = {
            "preset": self.preset,
            "settings": dataclasses.asdict(self.settings),
            "seed": self.seed,
            "env_id": self.env_id,
            "observation_space": space_state(self.observation_space),
            "action_space": space_state(self.action_space),
            "num_timesteps": self.num_timesteps,
            "num_episodes": self.num_episodes,
            "finished": np.reshape(self._finished, (-1, 2)),
            "locked": self.locked,
            "random_state": self._rng.bit_generator.state,
            "learner": self._learner.state(),
        }
        checkpoint.save(path, "SAPIN", tree)

    @classmethod
    def load(
        cls, path: checkpoint.FilePath, env: Any = None, tensorboard_log: checkpoint.FilePath | None = None
    ) -> Self:
        """A saved agent. It needs `env` only for `learn`."""

        def build(tree: dict[str, Any]) -> Self:
            spaces: dict[str, Any] = {name: restore_space(tree[name]) for name in ("observation_space", "action_space")}
            agent = cls(preset=tree["preset"], seed=tree["seed"], **spaces, **tree["settings"])
            agent.env_id = tree["env_id"] and str(tree["env_id"])
            agent.num_timesteps = checks.integer("num_timesteps", tree["num_timesteps"])
            agent.num_episodes = checks.integer("num_episodes", tree["num_episodes"])
            agent._finished.extend(map(tuple, checks.array("finished", tree["finished"], (None, 2)).tolist()))
            agent._learner.locked = checks.flag("locked", tree["locked"])
            agent._learner.restore(tree["learner"])
            agent._rng.bit_generator.state = tree["random_state"]
            return agent

        agent = checkpoint.load(path, "SAPIN", build)
        agent.tensorboard_log = tensorboard_log
        if env is not None:
            agent.set_env(env)
        return agent


def _rewards(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    return checks.array("reward", value, shape, low=-1e30, high=1e30)


def _flags(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    return (checks.array(name, value, shape, low=0, high=1) > 0).tolist()


def _danger(info: Any) -> float:
    if not isinstance(info, dict):
        raise ValueError(f"info must be a dict, not {type(info).__name__}")
    danger = info.get("danger", 0.0)
    return danger if isinstance(danger, float) and 0 <= danger <= 1 else 0.0
