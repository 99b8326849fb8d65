"""The search: the synaptic rule and random variants take turns, and whole imagined episodes judge between them."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import heard_on
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.proposals import variants
from plasticnets.sapin.search.rollouts import LANES, race
from plasticnets.sapin.search.synaptic_rule import Practice

_STARTS = LANES // 4  # of a contest, which has the grid and three rivals
_RULE, _CHANCE = -0.5, 1  # standard errors by which the synaptic rule, and a variant, must win
_TURN = 120_000  # imagined steps of the synaptic rule between contests
_VARIANTS = 128  # drawn at a time
_HEATS, _HEAT = ((1, 16), (4, 3)), 200  # the starts of each heat and how many go on from it; and its steps
_REACHES = np.array([0.5, 1, 2])  # multiples of what the synaptic rule changed


def _contest(imagination: Imagination, grid: Grid, readouts: np.ndarray, proof: float) -> Grid:
    """The winner, on new starts. A rival must gain more than `proof` standard errors."""
    starts, luck = imagination.starts(_STARTS, 2 / 3), imagination.luck()
    scores = race(imagination, grid, np.concatenate([grid.readout[None], readouts]), starts, luck)
    gains = scores[1:] - scores[0]
    sure = gains.mean(axis=1) - proof * gains.std(axis=1) / np.sqrt(_STARTS)
    return grid._replace(readout=readouts[sure.argmax()].copy()) if sure.max() > 0 else grid


def is_worse(imagination: Imagination, grid: Grid, champion: Grid) -> bool:
    """Whether `grid` clearly earns less from real starts, with the drive left out."""
    objective, starts, luck = imagination.objective, imagination.starts(_STARTS, 1), imagination.luck()
    imagination.objective = objective._replace(drive=0.0, lost_reward=objective.lost_reward - objective.drive)
    own, other = (race(imagination, each, each.readout[None], starts, luck) for each in (grid, champion))
    imagination.objective = objective
    return bool((own - other).mean() + (own - other).std() / np.sqrt(_STARTS) < -1e-3 * abs(other.mean()))


def search(imagination: Imagination, grid: Grid, practice: Practice | None, budget: float) -> Grid:
    """Improve `grid` in about `budget` imagined steps."""
    heard = heard_on(grid, imagination.remembered(300))
    while True:
        began = imagination.steps
        drawn = variants(grid, heard, _VARIANTS, imagination.rng)
        for starts, kept in _HEATS:
            scores = race(imagination, grid, drawn, imagination.starts(starts, 2 / 3), imagination.luck(), _HEAT)
            drawn = drawn[scores.sum(axis=1).argsort()[-kept:]]
        grid = _contest(imagination, grid, drawn, _CHANCE)
        if practice is not None:
            change = practice.improve(grid, min(_TURN, budget / 2)).readout - grid.readout
            grid = _contest(imagination, grid, grid.readout + _REACHES[:, None, None] * change, _RULE)
        if imagination.steps + (imagination.steps - began) / 2 > budget:
            return grid
