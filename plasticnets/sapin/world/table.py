"""The world model where few observations recur, as in a grid world: a count of what each action led to in each."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.sapin.world.memory import Transitions

MOST_STATES = 2048
_AT_FIRST, _STEPS_A_STATE = 200, 3  # where new observations keep coming faster, cells do better: they generalise
_WHOLE = 1e-3  # undoing a normaliser leaves a whole number this far off, at most
_MOST_CODES = 1e9  # combinations of values that one cell can tell apart
_MOST_TRIES = 2000  # of a pair; older ones fade, so that a drift is followed
_CHANGED = 20  # the log likelihood ratio at which a pair's new outcomes overrule its old ones
END = -1


class Table(NamedTuple):
    """A pair is a state and an action, numbered state by state. An outcome is a pair and where it led."""

    states: np.ndarray  # (states, size)
    allowed: np.ndarray  # (states, actions): what a mask has ever allowed; nothing where the agent has yet to act
    outcomes: np.ndarray  # (outcomes, 2): the pair, and the next state or END
    sums: np.ndarray  # (outcomes, 3): of 1, of the reward and of its square

    def per_pair(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.outcomes[:, 0], values, self.allowed.size)


def no_table(size: int, actions: int) -> Table:
    return Table(np.zeros((0, size)), np.zeros((0, actions), bool), np.zeros((0, 2), np.int64), np.zeros((0, 3)))


def key_of(observation: np.ndarray) -> bytes:
    return (observation.round() + 0.0).astype(np.float32).tobytes()  # the sum makes -0 into 0


def numbers_of(table: Table) -> dict[bytes, int]:
    return {key_of(state): number for number, state in enumerate(table.states)}


def tabulated(table: Table, fresh: Transitions, barred: np.ndarray, experience: int) -> Table | None:
    """With these steps added, or None if the observations turn out not to be a few rows of whole numbers."""
    visited, going = np.concatenate([fresh.observations, fresh.following]), fresh.terminated == 0
    if np.abs(visited - visited.round()).max(initial=0) > _WHOLE or np.abs(visited).max(initial=0) > 2**24:
        return None
    numbers, actions = numbers_of(table), table.allowed.shape[1]
    visited = visited[np.r_[np.ones(len(going), bool), going]]
    met = np.array([numbers.setdefault(key_of(row), len(numbers)) for row in visited], np.int64)
    states = np.frombuffer(b"".join(numbers), np.float32).reshape(len(numbers), -1).astype(float)
    spans = np.ptp(states, axis=0)[~np.isin(states, (0, 1)).all(axis=0)] + 1
    if len(states) > min(MOST_STATES, _AT_FIRST + experience / _STEPS_A_STATE) or np.log(spans).sum() > np.log(
        _MOST_CODES
    ):
        return None
    here, there = met[: len(going)], np.full(len(going), END)
    there[going] = met[len(going) :]
    allowed = np.pad(table.allowed, ((0, len(states) - len(table.states)), (0, 0)))
    np.logical_or.at(allowed, here, ~barred | (fresh.actions > 0))

    new = np.column_stack([here * actions + fresh.actions.argmax(axis=1), there])
    outcomes, at = np.unique(np.concatenate([table.outcomes, new]), axis=0, return_inverse=True)
    old, added = np.zeros((2, len(outcomes), 3))
    old[at[: len(table.outcomes)]] = table.sums
    np.add.at(added, at[len(table.outcomes) :], fresh.rewards[:, None] ** np.arange(3))
    table, pairs = Table(states, allowed, outcomes, old), outcomes[:, 0]
    sums = added + old * ~_changed(table, old[:, 0], added[:, 0])[pairs, None]
    sums *= np.minimum(1, _MOST_TRIES / table.per_pair(sums[:, 0])[pairs, None])
    return Table(states, allowed, outcomes[sums[:, 0] > 1e-3], sums[sums[:, 0] > 1e-3])


def _changed(table: Table, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """For each pair, a G-test of whether its old and new counts of outcomes come from different worlds."""

    def likelihood(counts: np.ndarray) -> np.ndarray:
        shares = counts / (table.per_pair(counts)[table.outcomes[:, 0]] + 1e-30)
        return table.per_pair(counts * np.log(shares + 1e-30))

    return likelihood(old) + likelihood(new) - likelihood(old + new) > _CHANGED + table.per_pair(np.ones(len(old)))


def restore_table(state: dict[str, Any], size: int, actions: int) -> Table:
    states = checks.array("states", state["states"], (None, size))
    allowed = checks.array("allowed", state["allowed"], (len(states), actions), bool)
    highest = allowed.size - 1, len(states) - 1
    outcomes = checks.array("outcomes", state["outcomes"], (None, 2), np.int64, (0, END), highest)
    return Table(
        states, allowed, outcomes, checks.array("sums", state["sums"], (len(outcomes), 3), low=(1e-3, -np.inf, 0))
    )
