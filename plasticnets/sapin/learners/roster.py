"""Which grid acts and which one `predict` uses, going by real episodes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.grid.cells import Grid, grid_state, restore_grid

PROOF = 500  # real steps, in whole episodes, that prove a grid
_REMEMBERED = 50
_PATIENCE = 5


@dataclass(eq=False)
class Record:
    grid: Grid
    returns: list[float] = field(default_factory=list)  # of its latest episodes
    steps: int = 0
    doubted: bool = False  # in imagination it earned less than the champion

    def state(self) -> dict[str, Any]:
        return {"grid": grid_state(self.grid), "returns": self.returns, "steps": self.steps, "doubted": self.doubted}

    @classmethod
    def restore(cls, state: dict[str, Any], like: Grid) -> Record:
        returns = checks.array("returns", state["returns"], (None,)).tolist()
        steps, doubted = checks.integer("steps", state["steps"]), checks.flag("doubted", state["doubted"])
        return cls(restore_grid(state["grid"], like), returns, steps, doubted)


class Roster:
    """The latest grid plays. Once the champion is proven, only one that does as well in real episodes replaces it."""

    def __init__(self, grid: Grid) -> None:
        self.champion = self.player = Record(grid)
        self.defeats = 0  # of challengers in a row

    @property
    def parent(self) -> Grid:
        """The grid to improve on: the latest, unless its line has been losing for long."""
        return self.champion.grid if self.defeats % _PATIENCE == _PATIENCE - 1 else self.player.grid

    def nominate(self, grid: Grid, doubted: bool) -> None:
        self._judge()
        self.defeats = 0 if self.player is self.champion else self.defeats + bool(self.player.returns)
        self.player = Record(grid, doubted=doubted)
        if self.champion.steps < PROOF and not doubted:
            self.champion = self.player

    def score(self, total: float, steps: int) -> None:
        """Enter an episode that the player played from start to end."""
        self.player.returns = [*self.player.returns, total][-_REMEMBERED:]
        self.player.steps += steps
        if self.player.steps >= PROOF:
            self._judge()

    def _judge(self) -> None:
        new, old = np.array(self.player.returns), np.array(self.champion.returns)
        if self.player is self.champion or not len(new):
            return
        if len(old):
            # If imagination favoured it, real episodes need only not contradict that.
            error = np.sqrt(old.var() * (1 / len(old) + 1 / len(new)))
            if new.mean() < old.mean() + (2 * error if self.player.doubted else -error):
                return
        if self.champion.steps >= PROOF:
            self.player.steps = max(self.player.steps, PROOF)
        elif self.player.steps < PROOF or (self.player.doubted and not len(old)):
            return
        self.champion = self.player

    def state(self) -> dict[str, Any]:
        return {
            "champion": self.champion.state(),
            "defeats": self.defeats,
            "player": None if self.player is self.champion else self.player.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.defeats = checks.integer("defeats", state["defeats"])
        self.champion = Record.restore(state["champion"], self.champion.grid)
        self.player = Record.restore(state["player"], self.champion.grid) if state["player"] else self.champion
