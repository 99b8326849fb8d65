"""The search where the world model is a table: value iteration, and a grid that takes the best action in each state."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import Grid, grow, lay_out
from plasticnets.sapin.search.objective import discount_of
from plasticnets.sapin.settings import GridSettings
from plasticnets.sapin.world.table import END, Table

_NEVER = -1e200  # the value of what cannot be chosen
_DOUBT = 4  # standard errors by which a pair may be better than it seems
_SHARPNESS = 40  # a state's cell sends 1 there and -1 elsewhere, to within 1e-8


class Plan(NamedTuple):
    """Values of each action in each state."""

    sober: np.ndarray  # by what has been tried
    hopeful: np.ndarray  # if, besides, one pair on the way is as good as it may be
    steps: int  # imagined


@kernel(allocates=True)
def _iterate(
    outcomes: np.ndarray,
    chances: np.ndarray,
    gains: np.ndarray,
    floors: np.ndarray,
    worst: float,
    discount: float,
    sweeps: int,
) -> tuple[np.ndarray, int]:
    """A pair is worth its gain and what follows, or its floor if that is more. A dead end is worth the `worst`."""
    actions, worth, values = floors.shape[1], np.zeros(len(floors)), gains.copy()
    for sweep in range(sweeps):
        for pair in range(len(values)):
            values[pair] = gains[pair]
        for row in range(len(outcomes)):
            if outcomes[row, 1] != END:
                values[outcomes[row, 0]] += discount * chances[row] * worth[outcomes[row, 1]]
        settled = True
        for state in range(len(worth)):
            best = _NEVER
            for action in range(actions):
                pair = state * actions + action
                values[pair] = max(values[pair], floors[state, action])
                best = max(best, values[pair])
            best = best if best > _NEVER / 2 else worst
            settled &= abs(best - worth[state]) <= 1e-9 * abs(best)
            worth[state] = best
        if settled:
            return values, sweep + 1
    return values, sweeps


def _values(table: Table, floors: np.ndarray, discount: float, sweeps: int) -> tuple[np.ndarray, int]:
    counts, rewards, _ = table.sums.T
    tries, ends = table.per_pair(counts), table.outcomes[:, 1] == END
    gains = np.where(tries > 0, table.per_pair(rewards) / (tries + 1e-30), _NEVER)
    worst = float(np.min(rewards / counts * np.where(ends, 1, min(1 / (1 - discount + 1e-30), sweeps))))
    chances = counts / tries[table.outcomes[:, 0]]
    values, done = _iterate(table.outcomes, chances, gains, floors, worst, discount, sweeps)
    return values.reshape(floors.shape), done * len(counts)


def plan(table: Table, horizon: int) -> Plan:
    (counts, rewards, squares), (pairs, following) = table.sums.T, table.outcomes.T
    discount, tries = discount_of(horizon), table.per_pair(counts).reshape(table.allowed.shape)
    setting = discount, round(10 / (1 - discount))
    sober, steps = _values(table, np.full(tries.shape, _NEVER), *setting)

    means, worth, repeats = rewards / counts, sober.max(axis=1), np.maximum(tries - 1, 0).sum()
    ahead = np.where(following == END, 0, worth[following])
    known, reach = ahead > _NEVER / 2, np.ptp(means) + 1e-3 * (np.abs(means).max() or 1)
    # Bernstein's bound. What one try brings scatters, by a spread pooled over all pairs; and as far as this world has
    # shown several outcomes of a pair, a few tries may have missed the best one altogether.
    surprises = (means + discount * ahead - sober.ravel()[pairs])[known]
    scatter = counts[known] @ np.square(surprises) + max((squares - rewards * means).sum(), 0)
    chancy, tried = min((1 + len(pairs) - (tries > 0).sum()) / (tries > 0).sum(), 1), np.maximum(tries, 1)
    doubt = np.sqrt((scatter + reach**2) / (1 + repeats) / tried) + chancy * reach / tried
    untried = (tries == 0) & (table.allowed | ~table.allowed.any(axis=1, keepdims=True))
    promise = max(worth.max(), (means / np.where(following == END, 1, 1 - discount)).max()) + _DOUBT * reach
    floors = np.where(untried, promise, sober + _DOUBT * doubt)
    hopeful, more = _values(table, floors, *setting)
    return Plan(sober, hopeful, steps + more)


def expected_returns(table: Table, horizon: int) -> np.ndarray:
    """From each state, at best, in what is left of an episode that has just begun."""
    return _values(table, np.full(table.allowed.shape, _NEVER), 1.0, horizon)[0].max(axis=1)


def grid_for(table: Table, values: np.ndarray, rng: np.random.Generator) -> Grid:
    """It ranks the actions in each state by these `values`, so that it heeds any mask."""
    states, (count, actions) = table.states, values.shape
    ranks = (values + _NEVER * ~table.allowed).argsort(axis=1, kind="stable").argsort(axis=1)
    usual, binary = ranks.mean(axis=0), np.isin(states, (0, 1)).all(axis=0)  # the usual ranks serve a state not yet met
    one_hot = binary.all() and (states.sum(axis=1) == 1).all()
    inputs, height = 0 if one_hot else count, max(actions, 2 + int(count**0.5))
    layout = lay_out(GridSettings(cells=0), inputs, actions, (2 + inputs // height, height), 0)
    grid = grow(layout, "once", np.stack([np.zeros(len(binary)), np.ones(len(binary))]), rng)._replace(published=False)
    own = (ranks - usual).T
    if one_hot:
        return grid._replace(readout=np.column_stack([usual, own @ states]))
    # Each state gets a cell. Its receptors give a whole number d that is 0 only there, and it sends the sign of ¼ − d².
    strides = np.cumprod([1, *np.where(binary, 1, np.ptp(states, axis=0) + 1)])
    grid.receptors[:] = np.where(binary, (1 - 2 * states) * strides[-1], strides[:-1])
    there = (grid.receptors * states).sum(axis=1)
    grid.expectations[:count], grid.gains[:count] = there - 0.5, _SHARPNESS
    grid.gates[:] = np.column_stack([-grid.receptors, there + 0.5])
    return grid._replace(
        readout=np.column_stack([usual + own.sum(axis=1) / 2, np.zeros((actions, len(binary))), own / 2])
    )
