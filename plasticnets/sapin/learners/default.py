"""The `default` preset's learner: it remembers, reflects now and then, and notices when the world has changed."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.actions import draw
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import decide, new_wave
from plasticnets.sapin.learners.explorer import Explorer
from plasticnets.sapin.learners.reflection import Insight, Knowledge, Question, no_knowledge, reflect
from plasticnets.sapin.learners.roster import Roster
from plasticnets.sapin.learners.worker import Worker
from plasticnets.sapin.search.preference import earned
from plasticnets.sapin.search.proposals import Nursery
from plasticnets.sapin.search.synaptic_rule import LEAST_NOISE, MOST_NOISE
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.fitting import restore_world, world_state
from plasticnets.sapin.world.masks import masks_state, restore_masks, surely_barred
from plasticnets.sapin.world.memory import CAPACITY, STRETCH, Memory
from plasticnets.sapin.world.model import World

WORTH_IMAGINING = 200  # real steps between reflections that add to the budget, at most
_YOUTH = 6000  # steps in which it reflects without waiting for an episode's end
_MOSTLY_ITS_OWN = 0.1  # an episode with a larger share of overridden actions says nothing of the grid


class DefaultLearner:
    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.settings, self.codec, self.rng, self.locked = settings, codec, rng, False
        self.nursery, self.worker = Nursery(settings, codec, rng), Worker()
        self.memory, self.horizon, self.imagined_steps = Memory(codec.size, codec.action_size), STRETCH, 0
        self.known, self.unreflected = no_knowledge(codec.action_size), 0
        self.install(self.nursery.newborn._replace(splits=codec.splits))
        if settings.reflection == "background":  # load the kernel now, and not in the control loop
            decide(self.grid, np.zeros(codec.size), self.wave, np.zeros(codec.action_size))

    def install(self, grid: Grid) -> None:
        self.worker.close()
        self.roster, self.wave, self.content = Roster(grid), new_wave(grid), False

    @property
    def world(self) -> World | None:
        return self.known.world

    @property
    def grid(self) -> Grid:
        return self.roster.champion.grid

    def foreseen(self, observations: np.ndarray) -> np.ndarray | None:
        return self.known.world and surely_barred(self.known.world.masks, observations)

    def act(self, episode: Episode) -> int:
        player, noise = self.roster.player, self.known.noise
        if episode.steps % STRETCH == 0:
            episode.player, episode.earned, episode.overridden = player, 0.0, 0
        if self.known.explorer:
            return self.known.explorer.act(episode, self.rng)
        if self.world is None and not player.grid.readout.any():
            return draw(self.codec.actions, self.rng, episode.action, episode.barred)
        if len(self.wave.noise) != len(player.grid.positions):
            self.wave = new_wave(player.grid)
        self.wave.noise[: len(noise)] = 0 if self.content else noise * self.rng.standard_normal(len(noise))
        self.wave.barred[:] = False if episode.barred is None else episode.barred
        return decide(player.grid, episode.observation, self.wave, episode.action)

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, _: float
    ) -> None:
        age = episode.steps - 1
        self.memory.add(episode.observation, episode.action, following, reward, terminated, age, episode.barred)
        self.unreflected += 1
        episode.earned += reward
        if ended or episode.steps % STRETCH == 0:
            if ended and not terminated:
                self.horizon = min(episode.steps, STRETCH)
            self._conclude(episode, terminated)
        elif self.content or (self.world and self.known.experience > _YOUTH):
            return
        if insight := self.worker.collect():
            self.adopt(insight)
        if self.worker.busy or not self._is_due():
            return
        question = self.question(min(self.unreflected, WORTH_IMAGINING))
        if self.settings.reflection == "background":
            self.worker.submit(reflect, question, np.random.default_rng(self.rng.integers(2**63)))
        else:
            self.adopt(reflect(question, self.rng))

    def _is_due(self) -> bool:
        """Ever more seldom, so that thinking grows only with the logarithm of experience, until memory is full."""
        experience, explorer = self.known.experience, self.known.explorer
        if explorer:  # planning is quick
            return self.unreflected >= max(0 if explorer.stale else min(experience // 50, CAPACITY // 4), 20)
        interval = max(min(experience // 2, WORTH_IMAGINING), min(experience // 20, CAPACITY // 4))
        return self.unreflected >= max(interval, 30 if self.world else min(6 * self.codec.size, WORTH_IMAGINING), 20)

    def _conclude(self, episode: Episode, terminated: bool) -> None:
        steps, memory, stated = (episode.steps - 1) % STRETCH + 1, self.memory, self.settings.preference
        if self.world is None:
            return
        seen = memory.latest()
        total = earned(seen, stated, steps, episode.earned, self.world.scaling[1])
        # In its youth grids change within episodes, and the last one stands for its line.
        young = self.known.experience <= _YOUTH and steps > self.unreflected > steps / 10
        if episode.overridden > _MOSTLY_ITS_OWN * steps:
            self.roster.champion.steps = 0  # no challenger could prove itself, so imagination has to judge
        elif episode.player is self.roster.player or young:
            self.roster.score(total, steps)
        # Nothing is better than the best reward at every step, if that is positive and endings pay no more.
        was_content, self.content = self.content, not terminated and self.roster.player is self.roster.champion
        self.content = bool(self.content and seen.terminated.any() and total >= 0.999 * steps * seen.rewards.max() > 0)
        self.content &= not episode.overridden and stated in (None, "reward")
        if self.content and not self.worker.busy:
            if was_content and memory.count - self.unreflected > STRETCH:
                memory.count -= self.unreflected  # they would only crowd out the informative steps
            self.unreflected = 0

    def question(self, effort: float, offline: bool = False) -> Question:
        """For a reflection that imagines as much as this many real steps are worth."""
        fixed, memory = (self.settings, self.nursery, self.codec.one_hot), self.memory.snapshot()
        grids, budget = (self.roster.player.grid, self.roster.parent, self.grid), self.settings.imagination * effort
        return Question(*fixed, memory, self.unreflected, self.horizon, self.known, *grids, budget, offline)

    def adopt(self, insight: Insight) -> None:
        """What is learned changes only here, so an interrupt loses no more than one reflection."""
        self.unreflected -= insight.reflected
        if insight.still_true:
            self.memory.keep_latest(insight.still_true + self.unreflected)
            self.roster, self.content = Roster(self.grid), False
        if insight.crowned:
            self.roster, self.content = Roster(insight.grid), False
        else:
            self.roster.nominate(insight.grid, insight.doubted)
        self.known, self.imagined_steps = insight.known, self.imagined_steps + insight.imagined_steps

    _COUNTERS = ("horizon", "imagined_steps", "unreflected")

    def state(self) -> dict[str, Any]:
        world, barred = self.world, self.memory.barred[: self.memory.count]
        return (
            {name: getattr(self, name) for name in (*self._COUNTERS, "content")}
            | self.known._asdict()
            | {"seed": self.nursery.seed, "roster": self.roster.state(), "memory": self.memory.state()}
            | {"explorer": self.known.explorer and self.known.explorer.state()}
            | {"barred": barred if barred.any() else None}
            | {"world": world and world_state(world) | {"masks": masks_state(world.masks), "fence": None}}
        )

    def restore(self, state: dict[str, Any]) -> None:
        codec = self.codec
        for name in self._COUNTERS:
            setattr(self, name, checks.integer(name, state[name]))
        checks.integer("horizon", self.horizon, 1, STRETCH)
        self.content = checks.flag("content", state["content"])
        self.nursery.seed = checks.integer("seed", state["seed"])
        self.roster.restore(state["roster"])
        self.memory.restore(state["memory"], state.get("barred"))
        if world := state["world"]:
            masks = restore_masks(world.get("masks"), codec.size, codec.action_size)
            world = restore_world(world, self.memory.latest(), codec.one_hot)._replace(masks=masks)
        noise = checks.array("noise", state["noise"], (codec.action_size,), low=LEAST_NOISE, high=MOST_NOISE)
        caution = checks.number("caution", state.get("caution", 0.5), 0, 1)
        explorer = state.get("explorer") and Explorer.restore(state["explorer"], codec.size, codec.action_size)
        self.known = Knowledge(world, noise, caution, checks.integer("experience", state["experience"]), explorer)
