"""The default preset without its temporal model: each proposal has to be tried in a real episode."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import grid_state, rescaled, restore_grid
from plasticnets.sapin.grid.wave import decide, new_wave
from plasticnets.sapin.search.proposals import Proposer
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.memory import Memory
from plasticnets.sapin.world.model import scaling_of


class TrialLearner:
    imagined_steps = 0

    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.proposer, self.memory, self.locked = (
            Proposer(settings, codec, rng),
            Memory(codec.size, codec.action_size),
            False,
        )
        self.grid = self.candidate = self.proposer.regrow(np.stack([np.zeros(codec.size), np.ones(codec.size)]))
        self.wave = new_wave(len(self.grid.positions))
        self.best_return, self.trials = -1e300, 0

    def act(self, episode: Episode) -> int:
        if not episode.steps:
            episode.player = self.candidate
        return decide(self.candidate, episode.observation, self.wave, episode.action)

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, _: float
    ) -> None:
        self.memory.add(episode.observation, episode.action, following, reward, terminated, episode.steps - 1)
        if not ended or episode.player is not self.candidate:
            return
        self.trials += 1
        if self.trials % 4 == 0:  # the best grid's own turn, lest one lucky episode keep it on top for ever
            self.best_return = (self.best_return + episode.reward) / 2
        elif episode.reward > self.best_return:
            self.grid, self.best_return = self.candidate, episode.reward
        seen = self.memory.latest(1000)
        parent = rescaled(self.grid, scaling_of(seen))
        self.candidate = parent if self.trials % 4 == 3 else self.proposer.propose([parent], seen.observations, 0.3)

    def state(self) -> dict[str, Any]:
        grids = {"grid": grid_state(self.grid), "candidate": grid_state(self.candidate)}
        return grids | {"memory": self.memory.state(), "best_return": self.best_return, "trials": self.trials}

    def restore(self, state: dict[str, Any]) -> None:
        self.grid, self.candidate = (restore_grid(state[name], self.grid) for name in ("grid", "candidate"))
        self.memory.restore(state["memory"])
        self.best_return = checks.number("best_return", state["best_return"])
        self.trials = checks.integer("trials", state["trials"])
