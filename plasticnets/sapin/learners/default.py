"""The `default` preset's learner: it remembers, reflects now and then, and notices when the world has changed."""

import functools
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import decide, new_wave
from plasticnets.sapin.learners.roster import Roster
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import objective_of
from plasticnets.sapin.search.preference import earned, preferred
from plasticnets.sapin.search.proposals import Nursery
from plasticnets.sapin.search.selection import is_worse, search
from plasticnets.sapin.search.synaptic_rule import LEAST_NOISE, MOST_NOISE, Practice
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.fitting import contradicted, fit, relevance_of, restore_world, world_state
from plasticnets.sapin.world.memory import CAPACITY, Memory
from plasticnets.sapin.world.model import World

STRETCH = 1000  # this many steps count as an episode where there is no time limit
_YOUTH = 3000  # steps in which it reflects without waiting for an episode's end
_WORTH_IMAGINING = 200  # real steps between reflections that add to the budget, at most
_USUAL_WEIGHTS = 15_000  # a larger model gets fewer imagined steps, so that a reflection takes no longer
_OPENING = 20  # the model's error is watched on these first steps, which are alike from episode to episode


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


class DefaultLearner:
    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.settings, self.codec, self.rng, self.locked = settings, codec, rng, False
        self.nursery = Nursery(settings, codec, rng)
        self.memory, self.horizon, self.imagined_steps = Memory(codec.size, codec.action_size), STRETCH, 0
        self._start_afresh(self.nursery.newborn)

    def _start_afresh(self, grid: Grid) -> None:
        self.world: World | None = None
        self.roster, self.wave = Roster(grid), new_wave(grid)
        self.noise, self.share = np.full(self.codec.action_size, MOST_NOISE), 0.5
        self.experience, self.unreflected = 0, self.memory.count  # steps before and since the last reflection
        self.content = False

    @property
    def grid(self) -> Grid:
        return self.roster.champion.grid

    def act(self, episode: Episode) -> int:
        player = self.roster.player
        if episode.steps % STRETCH == 0:
            episode.player, episode.earned = player, 0.0
        if self.world is None:
            return self.codec.draw(self.rng, episode.action)
        if len(self.wave.noise) != len(player.grid.positions):
            self.wave = new_wave(player.grid)
        self.wave.noise[: len(self.noise)] = (
            0 if self.content else self.noise * self.rng.standard_normal(len(self.noise))
        )
        return decide(player.grid, episode.observation, self.wave, episode.action)

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, _: float
    ) -> None:
        self.memory.add(episode.observation, episode.action, following, reward, terminated, episode.steps - 1)
        self.unreflected += 1
        episode.earned += reward
        if ended or episode.steps % STRETCH == 0:
            if ended and not terminated:
                self.horizon = min(episode.steps, STRETCH)
            self._conclude(episode, terminated)
        elif self.content or self.experience > _YOUTH:
            return
        # Ever more seldom, so that thinking grows only with the logarithm of experience, until memory is full.
        interval = max(min(self.experience // 2, _WORTH_IMAGINING), min(self.experience // 10, CAPACITY // 4))
        if self.unreflected >= max(interval, 30 if self.world else min(6 * self.codec.size, _WORTH_IMAGINING), 20):
            # One thread is faster at these sizes, and gives the same sums whatever the caller's thread count.
            with _blas().limit(limits=1, user_api="blas"):
                self._forget_if_changed()
                self._reflect()

    def _conclude(self, episode: Episode, terminated: bool) -> None:
        steps, memory, stated = (episode.steps - 1) % STRETCH + 1, self.memory, self.settings.preference
        if self.world is None:
            return
        seen = preferred(memory.latest(), stated)
        total = earned(seen, stated, steps, episode.earned)
        # In its youth grids change within episodes, and the last one stands for its line.
        if episode.player is self.roster.player or (
            self.experience <= _YOUTH and steps > self.unreflected > steps / 10
        ):
            self.roster.score(total, steps)
        # Nothing is better than the best reward at every step, if that is positive and endings pay no more.
        was_content, self.content = self.content, not terminated and self.roster.player is self.roster.champion
        self.content = bool(self.content and seen.terminated.any() and total >= 0.999 * steps * seen.rewards.max() > 0)
        if self.content:
            if was_content and memory.count - self.unreflected > STRETCH:
                memory.count -= self.unreflected  # they would only crowd out the informative steps
            self.unreflected = 0

    def _forget_if_changed(self) -> None:
        seen, known = preferred(self.memory.latest(), self.settings.preference), self.memory.count - self.unreflected
        opening = np.flatnonzero((seen.ages % STRETCH < _OPENING) & (seen.terminated == 0))
        opening = opening[opening >= known][-_OPENING:]
        if self.world and known >= 30 and contradicted(self.world, seen.select(slice(known)), seen.select(opening)):
            self.memory.keep(self.memory.state()[opening[0] :])
            self._start_afresh(self.grid)

    def _reflect(self) -> None:
        """What is learned changes only at the end, so an interrupt loses no more than this reflection."""
        settings, experience = self.settings, self.experience + self.unreflected
        seen = preferred(self.memory.latest(), settings.preference)
        world = fit(seen, self.codec.one_hot, self.world, settings.migration, self.rng)
        imagination = Imagination(world, objective_of(world, seen, experience, self.horizon), seen, self.rng)
        scaling = np.stack([world.scaling[0], world.scaling[1] / relevance_of(world)])
        grid = self.nursery.refitted(self.roster.parent, scaling, imagination.remembered(3000))
        practice = Practice(imagination, grid, self.noise, settings.learning_rate) if settings.synaptic_rule else None
        budget = settings.imagination * min(self.unreflected, _WORTH_IMAGINING)
        grid, share = search(
            imagination, grid, practice, self.share, budget * min(1, _USUAL_WEIGHTS / world.motion.weights.size)
        )
        self.roster.nominate(grid, is_worse(imagination, grid, self.grid))
        self.world, self.share, self.noise = world, share, practice.noise if practice else self.noise
        self.imagined_steps, self.experience, self.unreflected = self.imagined_steps + imagination.steps, experience, 0

    _COUNTERS = ("horizon", "imagined_steps", "experience", "unreflected")

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._COUNTERS, "noise", "share", "content")} | {
            "seed": self.nursery.seed,
            "roster": self.roster.state(),
            "memory": self.memory.state(),
            "world": self.world and world_state(self.world),
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in self._COUNTERS:
            setattr(self, name, checks.integer(name, state[name]))
        checks.integer("horizon", self.horizon, 1, STRETCH)
        self.noise = checks.array("noise", state["noise"], self.noise.shape, low=LEAST_NOISE, high=MOST_NOISE)
        self.share, self.content = (
            checks.number("share", state["share"], 0.1, 0.9),
            checks.flag("content", state["content"]),
        )
        self.nursery.seed = checks.integer("seed", state["seed"])
        self.roster.restore(state["roster"])
        self.memory.restore(state["memory"])
        self.world = state["world"] and restore_world(state["world"], self.memory.latest(), self.codec.one_hot)
