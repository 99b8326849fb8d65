"""Acting while the world model is a table: first what has not been tried, and else what promises most."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.world.table import Table, key_of, numbers_of, restore_table


class Explorer:
    def __init__(self, table: Table, hopeful: np.ndarray) -> None:
        self.table, self.hopeful, self.numbers = table, hopeful, numbers_of(table)
        self.tried = table.per_pair(table.sums[:, 0]).reshape(hopeful.shape) > 0
        self.stale = False  # it has done something that the table knows nothing of

    def act(self, episode: Episode, rng: np.random.Generator) -> int:
        state = self.numbers.get(key_of(episode.observation))
        best = np.ones(len(episode.action), bool) if episode.barred is None else ~episode.barred
        if state is None or (best & ~self.tried[state]).any():
            self.stale, best = True, best if state is None else best & ~self.tried[state]
        else:
            best &= self.hopeful[state] == self.hopeful[state, best].max()
        choice = int(np.flatnonzero(best)[rng.integers(best.sum())])
        if state is not None:
            self.tried[state, choice] = True
        episode.action[:] = np.arange(len(best)) == choice
        return choice

    def state(self) -> dict[str, Any]:
        return self.table._asdict() | {"hopeful": self.hopeful, "tried": self.tried, "stale": self.stale}

    @classmethod
    def restore(cls, state: dict[str, Any], size: int, actions: int) -> Explorer:
        table = restore_table(state, size, actions)
        explorer = cls(table, checks.array("hopeful", state["hopeful"], table.allowed.shape))
        explorer.tried = checks.array("tried", state["tried"], table.allowed.shape, bool)
        explorer.stale = checks.flag("stale", state["stale"])
        return explorer
