"""Which grid acts and which one `predict` uses, going by real episodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.grid.cells import Grid, grid_state, restore_grid

PROOF = 3  # real episodes in a row that prove a grid, or that show the world has changed under it
_REMEMBERED = 20


@dataclass(eq=False)
class Record:
    grid: Grid
    returns: list[float] = field(default_factory=list)  # of its latest good episodes
    failures: int = 0  # in a row

    def state(self) -> dict[str, Any]:
        return {"grid": grid_state(self.grid), "returns": self.returns, "failures": self.failures}

    @classmethod
    def restore(cls, state: dict[str, Any], like: Grid) -> Record:
        returns = checks.array("returns", state["returns"], (None,)).tolist()
        return cls(restore_grid(state["grid"], like), returns, checks.integer("failures", state["failures"]))


class Roster:
    """The champion is proven, and only a challenger that proves itself as well can replace it."""

    def __init__(self, grid: Grid) -> None:
        self.best, self.proven = Record(grid), False
        self.challenger: Record | None = None

    @property
    def player(self) -> Record:
        # After a failure the champion plays again, to tell bad luck from a changed world.
        return self.best if self.challenger is None or self.best.failures else self.challenger

    def nominate(self, grid: Grid) -> None:
        if self.proven:
            self.challenger = Record(grid)
        else:
            self.best = Record(grid)

    def score(self, total: float, succeeded: bool) -> None:
        """Enter an episode that the player played from start to end."""
        record, champion = self.player, self.best.returns
        if succeeded:
            record.returns, record.failures = [*record.returns, total][-_REMEMBERED:], 0
        elif self.proven and record is self.best:
            record.failures += 1
        else:
            record.returns, self.challenger = [], None
        outclasses = record is self.challenger and len(record.returns) > 1 and min(record.returns) > max(champion)
        if len(record.returns) < PROOF and not outclasses:
            return
        if record is self.challenger:
            self.challenger = None
            # Imagination favoured it on equal starts, so real episodes need only not contradict that.
            doubt = np.sqrt(np.var(champion) / len(champion) + np.var(record.returns) / PROOF)
            if np.mean(record.returns) < np.mean(champion) - doubt:
                return
        self.best, self.proven = record, True

    def state(self) -> dict[str, Any]:
        return {
            "best": self.best.state(),
            "proven": self.proven,
            "challenger": self.challenger and self.challenger.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.best, self.proven = Record.restore(state["best"], self.best.grid), checks.flag("proven", state["proven"])
        self.challenger = state["challenger"] and Record.restore(state["challenger"], self.best.grid)
