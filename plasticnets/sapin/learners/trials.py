"""The default preset without its world model: each variant has to be tried in a real episode."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid, grid_state, restore_grid
from plasticnets.sapin.grid.wave import decide_all, heard_on
from plasticnets.sapin.search.preference import earned, preferred
from plasticnets.sapin.search.proposals import Nursery, variants
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.memory import Memory, scaling_of


class TrialLearner:
    imagined_steps = 0

    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.preference, self.rng, self.locked = settings.preference, rng, False
        self.nursery, self.memory = Nursery(settings, codec, rng), Memory(codec.size, codec.action_size)
        self.splits, self.trials = codec.splits, 0
        self.install(self.nursery.newborn)

    def install(self, grid: Grid) -> None:
        self.grid = self.candidate = grid._replace(splits=self.splits)
        self.best_return = -1e300

    def foreseen(self, _: np.ndarray) -> None:
        return None

    def act(self, episode: Episode) -> int:
        if not episode.steps:
            episode.player = self.candidate
        barred = None if episode.barred is None else episode.barred[None]
        return int(decide_all(self.candidate, episode.observation[None], episode.action[None], barred)[0])

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, _: float
    ) -> None:
        self.memory.add(episode.observation, episode.action, following, reward, terminated, episode.steps - 1)
        if not ended or episode.player is not self.candidate:
            return
        self.trials += 1
        total, seen = (
            earned(preferred(self.memory.latest(), self.preference), self.preference, episode.steps, episode.reward),
            self.memory.latest(1000),
        )
        if self.trials % 4 == 0:  # the best grid's own turn, lest one lucky episode keep it on top for ever
            self.best_return = (self.best_return + total) / 2
        elif total > self.best_return:
            self.grid, self.best_return = self.candidate, total
        self.candidate = self.grid
        if self.trials % 4 != 3:
            parent = self.nursery.refitted(self.grid, scaling_of(seen), seen.observations.copy())
            readout = variants(parent, heard_on(parent, seen.observations.copy()), 1, self.rng)[0]
            self.candidate = parent._replace(readout=readout, splits=self.splits)

    def state(self) -> dict[str, Any]:
        grids = {"grid": grid_state(self.grid), "candidate": grid_state(self.candidate), "seed": self.nursery.seed}
        return grids | {"memory": self.memory.state(), "best_return": self.best_return, "trials": self.trials}

    def restore(self, state: dict[str, Any]) -> None:
        self.grid, self.candidate = (restore_grid(state[name], self.grid) for name in ("grid", "candidate"))
        self.memory.restore(state["memory"])
        self.best_return = checks.number("best_return", state["best_return"])
        self.trials, self.nursery.seed = (checks.integer(name, state[name]) for name in ("trials", "seed"))
