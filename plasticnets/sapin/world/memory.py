"""The real transitions from which the world model learns."""

import copy
from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks

CAPACITY = 12_288
RARE = CAPACITY // 32  # so many starts, and so many endings, are never thinned out
STRETCH = 1000  # this many steps count as an episode where there is no time limit


class Transitions(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    following: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    ages: np.ndarray  # steps since the episode began

    def select(self, rows: np.ndarray | slice) -> Transitions:
        return Transitions(*[column[rows] for column in self])


class Memory:
    def __init__(self, observation_size: int, action_size: int) -> None:
        self.size = observation_size
        self.keep(np.zeros((0, 2 * observation_size + action_size + 3)), np.zeros((0, action_size), bool))

    def _split(self) -> Transitions:
        rows, size = self.rows, self.size
        return Transitions(rows[:, :size], rows[:, size : -size - 3], rows[:, -size - 3 : -3], *rows[:, -3:].T)

    def add(
        self,
        observation: np.ndarray,
        action: np.ndarray,
        following: np.ndarray,
        reward: float,
        ended: bool,
        age: int,
        barred: np.ndarray | None = None,
    ) -> None:
        if self.count == CAPACITY:
            self._thin()
        row, columns = self.count, self.columns
        columns.observations[row], columns.actions[row], columns.following[row] = observation, action, following
        columns.rewards[row], columns.terminated[row], columns.ages[row] = reward, ended, age
        self.barred[row] = False if barred is None else barred
        self.count += 1

    def latest(self, count: int = CAPACITY) -> Transitions:
        return self.columns.select(slice(max(0, self.count - count), self.count))

    def keep(self, rows: np.ndarray, barred: np.ndarray) -> None:
        """In new arrays, so that a snapshot stays as it is."""
        kept = np.zeros((CAPACITY, rows.shape[1])), np.zeros((CAPACITY, barred.shape[1]), bool)
        kept[0][: len(rows)], kept[1][: len(rows)] = rows, barred
        self.rows, self.barred, self.count = *kept, len(rows)
        self.columns = self._split()

    def keep_latest(self, count: int) -> None:
        latest = slice(max(0, self.count - count), self.count)
        self.keep(self.rows[latest], self.barred[latest])

    def snapshot(self) -> Memory:
        """The steps so far, to read while more are added. It copies none of them."""
        snapshot = copy.copy(self)
        snapshot.rows, snapshot.barred = self.rows[: self.count], self.barred[: self.count]
        return snapshot

    def state(self) -> np.ndarray:
        return self.rows[: self.count]

    def restore(self, rows: np.ndarray, barred: np.ndarray | None = None) -> None:
        rows = checks.array("memory", rows, (None, self.rows.shape[1]))
        shape = len(rows), self.barred.shape[1]
        self.keep(rows, np.zeros(shape, bool) if barred is None else checks.array("barred", barred, shape, bool))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"columns": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's columns must be views of its own rows."""
        vars(self).update(state)
        self.columns = self._split()

    def _thin(self) -> None:
        """Drop every other row of the older half, but not the latest starts and endings, which are rare."""
        kept = np.ones(CAPACITY, bool)
        kept[: CAPACITY // 2 : 2] = False
        for rare in (self.columns.ages == 0, self.columns.terminated > 0):
            kept[np.flatnonzero(rare)[-RARE:]] = True
        self.keep(self.rows[kept], self.barred[kept])


def scaling_of(seen: Transitions) -> np.ndarray:
    """The centre and scale of each observed value. One that is only ever 0 or 1 is not blown up for being rare."""
    visited = np.concatenate([seen.observations, seen.following])
    centre, spread = visited.mean(axis=0), np.where(switches_of(seen), 0.5, visited.std(axis=0))
    return np.stack([centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)])


def switches_of(seen: Transitions) -> np.ndarray:
    return np.logical_and(*[((part == 0) | (part == 1)).all(axis=0) for part in (seen.observations, seen.following)])


def starts_of(seen: Transitions) -> np.ndarray:
    return seen.observations[seen.ages == seen.ages.min()]
