"""SAPIN as an agent for Gymnasium, with Stable-Baselines3's interface."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from plasticnets import checks
from plasticnets.checkpoint import FilePath, write_atomically
from plasticnets.compiled import interruptible
from plasticnets.sapin import saving
from plasticnets.sapin.base import Learner
from plasticnets.sapin.diagnosis import Diagnosis, examination
from plasticnets.sapin.env.logs import Log, read_log
from plasticnets.sapin.env.spaces import Codec, layout_of
from plasticnets.sapin.env.stepping import Driver
from plasticnets.sapin.env.transitions import Interaction
from plasticnets.sapin.env.units import own_reward
from plasticnets.sapin.export import source_of
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import Wave, book_influx, decide, new_wave
from plasticnets.sapin.learners import offline
from plasticnets.sapin.learners.default import DefaultLearner
from plasticnets.sapin.learners.paper import PaperLearner
from plasticnets.sapin.learners.trials import TrialLearner
from plasticnets.sapin.sb3 import Hooks, SB3Members
from plasticnets.sapin.settings import PRESETS, Arguments, DefaultSettings, PaperSettings

_SB3_POLICIES = ("MlpPolicy", "MultiInputPolicy")


def _learner_for(settings: DefaultSettings | PaperSettings, codec: Codec, rng: np.random.Generator) -> Learner:
    if isinstance(settings, PaperSettings):
        return PaperLearner(settings, codec, rng)
    return DefaultLearner(settings, codec, rng) if settings.temporal_model else TrialLearner(settings, codec, rng)


class SAPIN(SB3Members):
    """A grid of cells that learns to act without gradients.

    Args:
        env: An id, a Gymnasium env or vector env, or an SB3 VecEnv. "MlpPolicy" may stand before it, as in SB3.
        observation_space: With `action_space`, in place of `env`, for a loop of your own.
        action_space: Discrete, MultiDiscrete, MultiBinary, or a bounded Box.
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
        cylinder: Whether the grid's top edge joins its bottom one.
        preference: Default preset. In place of the "reward": "stay", "finish", or a set point with None for any value.
        imagination: Default preset. At most about this many imagined steps for each real one.
        temporal_model: Default preset. False tries each proposal in a real episode: a control.
        policy: Default preset. "linear" puts a linear policy in the place of the "grid": a control.
        reflection: Default preset. "inline" is reproducible. In the "background", `act` and `observe` never wait.
        observation_scale: Paper preset. What each observed value is divided by. None takes running statistics.
        punishment: Paper preset. "none", on "failure", or "both" for the probabilistic one as well.
        move_rule: Paper preset. "desire" or "least-variance".
        auto_lock: Paper preset. Whether to lock at the first episode that reaches the time limit.
        redraw: Paper preset. A new random grid each episode: a control.
        bins: Paper preset. Above 1, each cell has a table of so many expectations, one for each bin of its activation.
        move_size: Paper preset. How far a cell moves. Below 1, positions are continuous.
        evolution: Paper preset. So many first episodes evolve the cells' positions, before plasticity begins.
        embodied: Paper preset. Whether to tell the environment's `embody(places)` where the cells are.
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
        super().__init__(given.tensorboard_log, given.verbose)
        self.seed = checks.seed(given.seed)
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
        self._codec.normaliser.attach(self.env)
        # A stream apart from the environment's, which gets the same seed.
        self._rng = np.random.default_rng([self.seed, 1])
        self._learner = _learner_for(self.settings, self._codec, self._rng)
        self._interaction = Interaction(self._codec, self._learner)
        self._driven_to = -1  # the step count at which `learn` last stopped
        self._embody(self._driver)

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
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """The action for one observation or a batch. It never learns, and is always deterministic.

        `action_masks` is True for each allowed choice. Without it, an agent avoids what it has learned to be masked.
        """
        codec = self._codec
        rows, batched = codec.flatten(observation)
        barred = None if action_masks is None else codec.actions.barred(action_masks, len(rows))
        vectors = np.empty((len(rows), codec.action_size))
        choices = self._interaction.predict(rows, barred, vectors)
        actions = choices if codec.plain else codec.actions.decode(vectors)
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
    def act(self, observation: Any, action_masks: Any = None) -> Any:
        """The action to try, for one environment or for each of a vector env's. Follow it with `observe`.

        Without `action_masks`, it heeds an "action_mask" in the info that came with this observation.
        """
        return self._interaction.act(observation, action_masks)

    @interruptible
    def observe(
        self, next_observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any = None, action: Any = None
    ) -> None:
        """Learn from what the environment answered to the last `act`, or to the `action` applied in its place."""
        self._observe(next_observation, reward, terminated, truncated, info, action)

    def _observe(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any, action: Any = None
    ) -> int:
        """Returns how many episodes ended."""
        interaction, before = self._interaction, self._interaction.total_episodes
        if self._driver and self._driver.reward_normaliser:
            reward = own_reward(self._driver.reward_normaliser, reward)
        interaction.observe(observation, reward, terminated, truncated, info, action)
        if interaction.total_episodes > before:
            self._embody(self._driver)
        self._log_if_due(before)
        return interaction.total_episodes - before

    def _embody(self, driver: Driver | None) -> None:
        if driver and getattr(self.settings, "embodied", False):
            driver.embody((self.grid.places[self.grid.processing] + 0.5) / self.grid.size)

    def remember(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any,
        action_masks: Any = None,
    ) -> Self:
        """Add logged transitions, one row each and in the order of time, in the environment's own units.

        A bad row is refused by its index, and then none is added.
        """
        columns = observations, actions, rewards, next_observations, terminated, truncated
        learner = self._reflecting("remember")
        offline.remember(learner, read_log(self._codec, dict(zip(Log._fields, columns, strict=False)), action_masks))
        return self

    @interruptible
    def reflect(self, seconds: float | None = None, *, rounds: int | None = None) -> Self:
        """Improve in imagination, with no environment, staying where the remembered steps support it.

        It stops after about `seconds`, or after `rounds`, which is reproducible. With neither, after 20 rounds.
        """
        limit = math.inf if seconds is None else checks.number("seconds", seconds, 0)
        usual = offline.USUAL_ROUNDS if seconds is None else math.inf
        rounds_left = usual if rounds is None else checks.integer("rounds", rounds, 1)
        offline.reflect_for(self._reflecting("reflect"), limit, rounds_left)
        return self

    @interruptible
    def diagnose(self) -> Diagnosis:
        """How well it understands its environment, and what is wrong. Print it, or read its `warnings`."""
        return examination(self._interaction)()

    def _reflecting(self, method: str) -> DefaultLearner:
        if not isinstance(self._learner, DefaultLearner):
            raise ValueError(f"{method} needs a world model: the default preset, with its temporal_model")
        if self.locked:
            raise ValueError(f"{method} would change a locked agent: call unlock first")
        return self._learner

    @interruptible
    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = 1,
        tb_log_name: str = "SAPIN",
        reset_num_timesteps: bool = False,
        progress_bar: bool = False,
        use_masking: bool = True,
    ) -> Self:
        """Take `total_timesteps` more steps in the environment, going on from where the last call stopped.

        It logs after every `log_interval` episodes. Another `tb_log_name`, or `reset_num_timesteps`, starts a new run.
        With `use_masking`, it heeds the environment's `action_masks()` or `info["action_mask"]`.
        """
        steps = math.ceil(checks.number("total_timesteps", total_timesteps, 0))
        driver, interaction = self._driver, self._interaction
        if driver is None:
            raise ValueError("learn needs an environment: pass env= to SAPIN or to SAPIN.load, or call set_env")
        if self._driven_to != self.num_timesteps or interaction.acted or driver.was_used_by_another():
            driver.observation = None
        self._begin_run(tb_log_name, log_interval, reset_num_timesteps)
        goal, self._driven_to = self.num_timesteps + steps, -1  # until this call ends in order
        hooks = None if callback is None else Hooks(self, callback, goal)
        with tqdm(total=steps, unit="step", disable=not progress_bar) as bar:
            while interaction.total_steps < goal:
                # Reset only now, so that at the end of an episode the environment's state is still that end.
                if driver.observation is None:
                    interaction.abandon_episodes(driver.count)
                observation = driver.reset() if driver.observation is None else driver.observation
                action = interaction.act(observation, None, (use_masking and driver.masks()) or [])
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
        self._embody(driver)
        self._codec.normaliser.attach(driver.env)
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

    def get_parameters(self) -> saving.Parameters:
        """A copy of the arrays of the grid that `predict` uses, under "policy"."""
        return saving.parameters_of(self.grid)

    def set_parameters(
        self, load_path_or_dict: FilePath | Mapping[str, Any], exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the grid from `get_parameters` or from a saved agent. Memory and the world model stay."""
        given = load_path_or_dict
        parameters = given if isinstance(given, Mapping) else self.load(given).get_parameters()
        self._learner.install(saving.with_parameters(self.grid, parameters, exact_match))
        self._embody(self._driver)

    def export(self, path: FilePath) -> None:
        """Write one Python file that needs NumPy alone, and whose `predict(observation)` gives this one's actions."""
        world = getattr(self._learner, "world", None)
        write_atomically(path, source_of(self._codec, self.grid, world and world.masks).encode())

    def save(self, path: FilePath) -> None:
        """Write one safetensors file, at exactly this path."""
        saving.save(self, path)

    @classmethod
    def load(
        cls,
        path: FilePath,
        env: Any = None,
        tensorboard_log: FilePath | None = None,
        *,
        verbose: int = 0,
        device: Any = "auto",
        force_reset: bool = True,
        print_system_info: bool = False,
    ) -> Self:
        """A saved agent. As in SB3, ".zip" may be left off or added; the last three arguments change nothing.

        It needs `env` for `learn`, and if it learned behind a normalising wrapper.
        """
        agent = saving.load(cls, path)
        SB3Members.__init__(agent, tensorboard_log, verbose)
        if env is not None:
            agent.set_env(env)
        return agent
