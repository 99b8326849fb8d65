"""SAPIN as an agent for Gymnasium, with Stable-Baselines3's interface."""

import dataclasses
import math
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from plasticnets import checkpoint, checks
from plasticnets.compiled import interruptible
from plasticnets.sapin.base import Learner
from plasticnets.sapin.env.spaces import Codec, layout_of, restore_space, space_state
from plasticnets.sapin.env.stepping import Driver
from plasticnets.sapin.env.transitions import Interaction
from plasticnets.sapin.env.units import Normaliser, own_reward
from plasticnets.sapin.format_1 import upgraded
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import Wave, book_influx, decide, decide_all, new_wave
from plasticnets.sapin.learners.default import DefaultLearner
from plasticnets.sapin.learners.paper import PaperLearner
from plasticnets.sapin.learners.trials import TrialLearner
from plasticnets.sapin.settings import PRESETS, Arguments, DefaultSettings, PaperSettings

_SB3_POLICIES = ("MlpPolicy", "MultiInputPolicy")
_NEEDS_ENV = (
    "this agent learned behind a normalising wrapper, and cannot tell whether these observations are normalised: "
    "give the environment that they come from, wrapped or not, to SAPIN.load or set_env"
)


def _learner_for(settings: DefaultSettings | PaperSettings, codec: Codec, rng: np.random.Generator) -> Learner:
    if isinstance(settings, PaperSettings):
        return PaperLearner(settings, codec, rng)
    return DefaultLearner(settings, codec, rng) if settings.temporal_model else TrialLearner(settings, codec, rng)


class SAPIN:
    """A grid of cells that learns to act without gradients.

    Args:
        env: An id, a Gymnasium env or vector env, or an SB3 VecEnv. "MlpPolicy" may stand before it, as in SB3.
        observation_space: With `action_space`, in place of `env`, for a loop of your own.
        action_space: Discrete, or a bounded Box.
        preset: "default" or "paper". Other keywords replace single settings of it.
        seed: Decides all that is random, in the environment too. None draws one.
        tensorboard_log: A folder for TensorBoard's logs.
        verbose: 1 prints a table after each episode.
        device: Taken for SB3's sake. SAPIN always runs on the CPU.
        grid_size: Width and height. None fits the grid to the spaces.
        cells: The number of processing cells. None fills up to 60% of the free places, or 40% in the paper.
        input_positions: A list of (x, y). None starts from the left edge.
        output_positions: A list of (x, y). None is the right edge.
        wave: Whether an active cell sends "once", or in every round: "repeat".
        learning_rate: The step of the synaptic rule.
        synaptic_rule: Whether synapses adapt: by advantage in the default preset, by prediction error in the paper.
        migration: Whether cells move: those of the world model in the default preset, of the grid in the paper.
        preference: Default preset. In place of the "reward": "stay", "finish", or a set point with None for any value.
        imagination: Default preset. At most about this many imagined steps for each real one.
        temporal_model: Default preset. False tries each proposal in a real episode: a control.
        policy: Default preset. "linear" puts a linear policy in the place of the "grid": a control.
        observation_scale: Paper preset. What each observed value is divided by. None takes running statistics.
        punishment: Paper preset. "none", on "failure", or "both" for the probabilistic one as well.
        move_rule: Paper preset. "desire" or "least-variance".
        auto_lock: Paper preset. Whether to lock at the first episode that reaches the time limit.
        redraw: Paper preset. A new random grid each episode: a control.
    """

    @checks.keywords_of(Arguments, PRESETS)
    def __init__(self, *positional: Any, **keywords: Any) -> None:
        if positional and positional[0] in _SB3_POLICIES:
            positional = positional[1:]
        elif keywords.get("policy") in _SB3_POLICIES:
            del keywords["policy"]
        elif len(positional) + ("env" in keywords) > 1:
            checks.one_of("policy", positional[0], _SB3_POLICIES)
        given, settings = checks.split(Arguments, positional, keywords)
        self.preset, self.settings = given.preset, checks.configure(PRESETS, given.preset, settings)
        self.seed, self.tensorboard_log, self.verbose = checks.seed(given.seed), given.tensorboard_log, given.verbose
        observation_space, action_space = given.observation_space, given.action_space
        self._driver = None if given.env is None else Driver(given.env, self.seed)
        if self._driver is not None:
            if observation_space is not None or action_space is not None:
                raise ValueError("give either env, or observation_space and action_space, not both")
            observation_space, action_space = self._driver.spaces
        if observation_space is None or action_space is None:
            raise ValueError("SAPIN needs either env, or both observation_space and action_space")
        self.observation_space, self.action_space = observation_space, action_space
        self.env_id = self._driver.name if self._driver else None  # for people to read; learning never looks at it
        self._codec = Codec(observation_space, action_space)
        self._codec.normaliser = Normaliser(self.env, self._codec.spans)
        # A loaded agent's statistics, until it has an environment. None: it learned on observations as they came.
        self._statistics: list[dict[str, Any]] | None = []
        # A stream apart from the environment's, which gets the same seed.
        self._rng = np.random.default_rng([self.seed, 1])
        self._learner = _learner_for(self.settings, self._codec, self._rng)
        self._interaction = Interaction(self._codec, self._learner)
        self._logger: Any = None
        self._run_name: str | None = ""  # None: the logger is the user's
        self._log_interval, self._began = 1, (time.perf_counter(), 0)
        self._driven_to = -1  # the step count at which `learn` last stopped

    @property
    def num_timesteps(self) -> int:
        return self._interaction.total_steps

    @property
    def num_episodes(self) -> int:
        return self._interaction.total_episodes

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

    @interruptible
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[Any, None]:
        """The action for one observation or a batch. It never learns, and is always deterministic."""
        if self._statistics:
            raise ValueError(_NEEDS_ENV)
        rows, batched = self._codec.flatten(observation)
        vectors = np.empty((len(rows), self._codec.action_size))
        actions = self._codec.to_actions(decide_all(self._learner.grid, rows, vectors), vectors)
        return actions if batched else actions[0], None

    def wave(self, observation: Any) -> Wave:
        """The wave behind `predict`'s action for one observation, to look at."""
        rows, batched = self._codec.flatten(observation)
        if batched:
            raise ValueError("wave takes one observation, not a batch")
        wave = new_wave(self.grid)
        decide(self.grid, rows[0], wave, np.empty(self._codec.action_size))
        book_influx(self.grid, wave)
        return wave

    @interruptible
    def act(self, observation: Any) -> Any:
        """The action to try, for one environment or for each of a vector env's. Follow it with `observe`."""
        if self._statistics:
            raise ValueError(_NEEDS_ENV)
        return self._interaction.act(observation)

    @interruptible
    def observe(self, next_observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any = None) -> None:
        """Learn from what the environment answered to the last `act`."""
        self._observe(next_observation, reward, terminated, truncated, info)

    def _observe(self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> int:
        """Returns how many episodes ended."""
        interaction, before = self._interaction, self._interaction.total_episodes
        if self._driver and self._driver.reward_normaliser:
            reward = own_reward(self._driver.reward_normaliser, reward)
        interaction.observe(observation, reward, terminated, truncated, info)
        due = interaction.total_episodes // self._log_interval > before // self._log_interval
        if due and (self._logger or self.tensorboard_log or self.verbose):
            self.dump_logs()
        return interaction.total_episodes - before

    @interruptible
    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str = "SAPIN",
        reset_num_timesteps: bool = False,
        progress_bar: bool = False,
    ) -> Self:
        """Take `total_timesteps` more steps in the environment, going on from where the last call stopped.

        It logs after every `log_interval` episodes. Another `tb_log_name`, or `reset_num_timesteps`, starts a new run.
        """
        steps = math.ceil(checks.number("total_timesteps", total_timesteps, 0))
        self._log_interval = 2**63 if log_interval is None else checks.integer("log_interval", log_interval, 1)
        driver, interaction = self._driver, self._interaction
        if driver is None:
            raise ValueError("learn needs an environment: pass env= to SAPIN or to SAPIN.load, or call set_env")
        if self._driven_to != self.num_timesteps or interaction.acted or driver.was_used_by_another():
            driver.observation = None
        if reset_num_timesteps:
            interaction.total_steps = 0
        goal, hooks = self.num_timesteps + steps, None
        self._began, self._driven_to = (time.perf_counter(), self.num_timesteps), -1  # until this call ends in order
        if (
            self.tensorboard_log
            and self._run_name is not None
            and (reset_num_timesteps or tb_log_name != self._run_name)
        ):
            self._open_logger(tb_log_name)
        if callback is not None:
            from plasticnets.sapin.sb3 import Hooks

            hooks = Hooks(self, callback, goal)
        with tqdm(total=steps, unit="step", disable=not progress_bar) as bar:
            while interaction.total_steps < goal:
                # Reset only now, so that at the end of an episode the environment's state is still that end.
                if driver.observation is None:
                    interaction.abandon_episodes(driver.count)
                action = interaction.act(driver.reset() if driver.observation is None else driver.observation)
                result = driver.step(action)
                ended = self._observe(*result)
                if progress_bar:
                    bar.update(steps - max(0, goal - self.num_timesteps) - bar.n)
                if hooks is not None and not hooks.step(
                    driver.single, action, result, [*interaction.finished][-ended:] if ended else []
                ):
                    break
        self._driven_to = self.num_timesteps
        driver.leave()
        if hooks is not None:
            hooks.close()
        return self

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Go on learning in `env`, always from a new episode. One that already has a random state keeps it."""
        driver = Driver(env, self.seed + self.num_timesteps)
        if layout_of(driver.spaces[0]) != layout_of(self.observation_space) or driver.spaces[1] != self.action_space:
            spaces = self.observation_space, self.action_space
            raise ValueError(f"the environment's spaces {driver.spaces} are not the agent's {spaces}")
        if self._statistics is not None:
            normaliser = Normaliser(driver.env, self._codec.spans)
            normaliser.restore(self._statistics or self._codec.normaliser.state())
            self._codec.normaliser, self._statistics = normaliser, []
        if driver.was_seeded():
            driver.seed = None
        self._driver, self.env_id, self._driven_to = driver, driver.name, -1

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the agent's own generator, and its environment from the next `learn` on."""
        if seed is not None:
            self.seed = checks.integer("seed", seed)
            self._rng.bit_generator.state = np.random.default_rng([self.seed, 1]).bit_generator.state
            if self._driver:
                self._driver.seed, self._driven_to = self.seed, -1

    def get_env(self) -> Any:
        """The environment, a single one as a VecEnv, which is what Stable-Baselines3's callbacks expect."""
        from stable_baselines3.common.vec_env import DummyVecEnv

        env = self.env
        return DummyVecEnv([lambda: env]) if self._driver and self._driver.single else env

    @property
    def env(self) -> Any:
        return self._driver and self._driver.env

    @property
    def n_envs(self) -> int:
        return self._driver.count if self._driver else len(self._interaction.episodes)

    def get_vec_normalize_env(self) -> Any:
        from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_wrapper

        return unwrap_vec_wrapper(self.env, VecNormalize)

    @property
    def logger(self) -> Any:
        """A Stable-Baselines3 logger."""
        if self._logger is None:
            self._open_logger("SAPIN")
        return self._logger

    def _open_logger(self, name: str) -> None:
        from plasticnets.sapin.sb3 import new_logger

        if self._logger is not None:
            self._logger.close()
        self._logger, self._run_name = new_logger(self.verbose, self.tensorboard_log, name), name

    def set_logger(self, logger: Any) -> None:
        self._logger, self._run_name = logger, None

    def __getstate__(self) -> dict[str, Any]:
        """A logger holds open files, so a copy opens its own."""
        return vars(self) | {"_logger": None, "_run_name": ""}

    @property
    def ep_info_buffer(self) -> list[dict[str, float]]:
        """The return "r" and length "l" of the latest 100 episodes."""
        return [{"r": total, "l": length} for total, length in self._interaction.finished]

    def dump_logs(self) -> None:
        logger, finished = self.logger, self._interaction.finished
        if finished and logger.output_formats:
            rewards, lengths = zip(*finished, strict=True)
            logger.record("rollout/ep_rew_mean", sum(rewards) / len(rewards))
            logger.record("rollout/ep_len_mean", sum(lengths) / len(lengths))
        if self._interaction.successes:
            logger.record("rollout/success_rate", np.mean(self._interaction.successes))
        logger.record("time/fps", int((self.num_timesteps - self._began[1]) / (time.perf_counter() - self._began[0])))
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
            "finished": np.reshape(self._interaction.finished, (-1, 2)),
            "locked": self.locked,
            "statistics": self._codec.normaliser.state() or self._statistics,
            "random_state": self._rng.bit_generator.state,
            "learner": self._learner.state(),
        }
        checkpoint.save(path, "SAPIN", tree)

    @classmethod
    def load(
        cls,
        path: checkpoint.FilePath,
        env: Any = None,
        tensorboard_log: checkpoint.FilePath | None = None,
        *,
        verbose: int = 0,
        device: Any = "auto",
        force_reset: bool = True,
        print_system_info: bool = False,
    ) -> Self:
        """A saved agent. As in SB3, ".zip" may be left off or added; the last three arguments change nothing.

        It needs `env` for `learn`, and if it learned behind a normalising wrapper.
        """
        names = Path(path), Path(f"{path}.zip"), Path(str(path).removesuffix(".zip"))
        path = next((name for name in names if name.expanduser().is_file()), path)

        def build(tree: dict[str, Any]) -> Any:
            tree = upgraded(tree)
            spaces: dict[str, Any] = {name: restore_space(tree[name]) for name in ("observation_space", "action_space")}
            agent = cls(preset=tree["preset"], seed=tree["seed"], **spaces, **tree["settings"])
            agent.env_id = tree["env_id"] and str(tree["env_id"])
            agent._interaction.total_steps = checks.integer("num_timesteps", tree["num_timesteps"])
            agent._interaction.total_episodes = checks.integer("num_episodes", tree["num_episodes"])
            agent._interaction.finished.extend(
                map(tuple, checks.array("finished", tree["finished"], (None, 2)).tolist())
            )
            agent._learner.locked = checks.flag("locked", tree["locked"])
            agent._statistics = tree["statistics"]
            agent._learner.restore(tree["learner"])
            agent._rng.bit_generator.state = tree["random_state"]
            return agent

        agent = checkpoint.load(path, "SAPIN", build)
        agent.tensorboard_log, agent.verbose = tensorboard_log, verbose
        if env is not None:
            agent.set_env(env)
        return agent
