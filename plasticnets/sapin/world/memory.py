"""The real transitions from which the world model learns."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks

CAPACITY = 12_288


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
        self.rows = np.zeros((CAPACITY, 2 * observation_size + action_size + 3))
        self.count = 0
        self.columns = self._split(self.rows, observation_size)

    @staticmethod
    def _split(rows: np.ndarray, size: int) -> Transitions:
        return Transitions(rows[:, :size], rows[:, size : -size - 3], rows[:, -size - 3 : -3], *rows[:, -3:].T)

    def add(
        self, observation: np.ndarray, action: np.ndarray, following: np.ndarray, reward: float, ended: bool, age: int
    ) -> None:
        if self.count == CAPACITY:
            self._thin()
        row, columns = self.count, self.columns
        columns.observations[row], columns.actions[row], columns.following[row] = observation, action, following
        columns.rewards[row], columns.terminated[row], columns.ages[row] = reward, ended, age
        self.count += 1

    def latest(self, count: int = CAPACITY) -> Transitions:
        return self.columns.select(slice(max(0, self.count - count), self.count))

    def keep(self, rows: np.ndarray) -> None:
        self.rows[: len(rows)], self.count = rows, len(rows)

    def state(self) -> np.ndarray:
        return self.rows[: self.count]

    def restore(self, rows: np.ndarray) -> None:
        self.keep(checks.array("memory", rows, (None, self.rows.shape[1])))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy's columns must be views of its own rows."""
        self.__dict__.update(state, columns=self._split(state["rows"], state["columns"].observations.shape[1]))

    def _thin(self) -> None:
        """Drop every other row of the older half, but not the latest starts and endings, which are rare."""
        kept = np.ones(CAPACITY, bool)
        kept[: CAPACITY // 2 : 2] = False
        for rare in (self.columns.ages == 0, self.columns.terminated > 0):
            kept[np.flatnonzero(rare)[-CAPACITY // 32 :]] = True
        self.keep(self.rows[kept])


def scaling_of(seen: Transitions) -> np.ndarray:
    """The centre and scale of each observed value. One that is only ever 0 or 1 is not blown up for being rare."""
    visited = np.concatenate([seen.observations, seen.following])
    centre, spread = visited.mean(axis=0), np.where(switches_of(seen), 0.5, visited.std(axis=0))
    return np.stack([centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)])


def switches_of(seen: Transitions) -> np.ndarray:
    return np.logical_and(*[((part == 0) | (part == 1)).all(axis=0) for part in (seen.observations, seen.following)])


def starts_of(seen: Transitions) -> np.ndarray:
    return seen.observations[seen.ages == seen.ages.min()]
