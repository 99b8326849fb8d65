"""The search: the synaptic rule and random variants take turns, and whole imagined episodes judge between them."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import heard_on
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.proposals import variants
from plasticnets.sapin.search.rollouts import race
from plasticnets.sapin.search.synaptic_rule import Practice

_STARTS = 12
_NO_BAR = np.full(_STARTS, -1e300)
_TURNS = 3
_RULE, _AGAIN = -0.5, 0.5  # standard errors by which the synaptic rule, and a variant tried again, must win
_VARIANTS = 16  # drawn at a time, around the best so far
_OVERHEAD = 20  # drawing a variant takes about as long as imagining this many steps
_REACHES = np.array([0.5, 1, 2])  # multiples of what the synaptic rule changed


class Contest:
    """The best grid so far, on starts and luck that all rivals share."""

    def __init__(self, imagination: Imagination, grid: Grid) -> None:
        self.imagination, self.grid = imagination, grid
        self.starts, self.luck = imagination.starts(_STARTS, 2 / 3), imagination.luck()
        self.scores = self._scores(grid, grid.readout[None], _NO_BAR)[0]

    def _scores(self, grid: Grid, readouts: np.ndarray, bar: np.ndarray) -> np.ndarray:
        scores, steps = race(
            grid, readouts, self.imagination.world, self.imagination.objective, self.starts, self.luck, bar
        )
        self.imagination.steps += steps + _OVERHEAD * len(readouts)
        return scores

    def enter(self, grid: Grid, readouts: np.ndarray, proof: float) -> float:
        """A rival wins if it gains more than `proof` standard errors. Returns the gain."""
        done = np.arange(1, _STARTS + 1)
        slack = 0.3 * self.scores.std() * np.sqrt(done) * (1 - done / _STARTS) if proof >= 1 else np.inf
        scores = self._scores(grid, readouts, np.maximum(self.scores.cumsum() - slack, -1e300))
        finished = np.flatnonzero(scores[:, -1] > -1e299)
        gains = scores[finished] - self.scores
        sure = gains.mean(axis=1) - proof * gains.std(axis=1) / np.sqrt(_STARTS)
        if not sure.max(initial=0) > 0:
            return 0.0
        best = finished[sure.argmax()]
        self.grid, self.scores = grid._replace(readout=readouts[best].copy()), scores[best]
        return max(float(gains[sure.argmax()].mean()), 0.0)


def is_worse(imagination: Imagination, grid: Grid, champion: Grid) -> bool:
    """Whether `grid` clearly earns less from real starts, with the drive left out."""
    objective, starts, luck = imagination.objective, imagination.starts(_STARTS, 1), imagination.luck()
    sober = objective._replace(drive=0.0, lost_reward=objective.lost_reward - objective.drive)
    (own, steps), (other, more) = (
        race(each, each.readout[None], imagination.world, sober, starts, luck, _NO_BAR) for each in (grid, champion)
    )
    imagination.steps += steps + more
    return bool((own - other).mean() + (own - other).std() / np.sqrt(_STARTS) < -1e-3 * abs(other.mean()))


def search(
    imagination: Imagination, grid: Grid, practice: Practice | None, share: float, budget: float
) -> tuple[Grid, float]:
    """Improve `grid` in about `budget` imagined steps, of which the synaptic rule gets `share`.

    Also returns the share that it has earned for the next time.
    """
    heard = heard_on(grid, imagination.remembered(300))
    contest = Contest(imagination, grid)
    for turn in range(_TURNS):
        by_rule = by_chance = 0.0
        if practice is not None:
            change = practice.improve(grid, share * budget / _TURNS).readout - grid.readout
            by_rule = contest.enter(grid, grid.readout + _REACHES[:, None, None] * change, _RULE)
        grid, found = contest.grid, 0.0
        while True:
            found += contest.enter(grid, variants(contest.grid, heard, _VARIANTS, imagination.rng), 1)
            if imagination.steps >= budget * (turn + 1) / _TURNS:
                break
        if found:  # the best of many may only have been lucky, so it must win again on new starts
            winner, contest = contest.grid, Contest(imagination, grid)
            by_chance = contest.enter(grid, winner.readout[None], _AGAIN)
        if by_rule + by_chance:
            earned = by_rule / share / (by_rule / share + by_chance / (1 - share))
            share = float(np.clip(0.7 * share + 0.3 * earned, 0.15, 0.85))
        grid = contest.grid
    return grid, share
