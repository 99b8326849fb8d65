"""What the agent asks of a learner, and the episode that it hands one."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from plasticnets.sapin.grid.cells import Grid


@dataclass(slots=True)
class Episode:
    action: np.ndarray  # the last action, as `decide` encodes it
    observation: np.ndarray  # the one on which that action was chosen
    barred: np.ndarray | None = None  # what a mask ruled out for that action
    steps: int = 0
    reward: float = 0.0
    player: object = None  # who began this stretch of it; its result counts for nobody if another took over
    earned: float = 0.0  # in this stretch, of what the learner prefers
    overridden: int = 0  # steps of this stretch in which another action was applied than the one chosen


class Learner(Protocol):
    locked: bool
    imagined_steps: int

    @property
    def grid(self) -> Grid: ...

    def install(self, grid: Grid, /) -> None:
        """Take this grid in place of its own."""

    def foreseen(self, observations: np.ndarray, /) -> np.ndarray | None:
        """The actions that it knows to be masked at each, if it has learned of any."""

    def act(self, episode: Episode, /) -> int: ...

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, danger: float, /
    ) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def restore(self, state: dict[str, Any], /) -> None: ...
