"""Imagination disposes: of the proposed grids, those with the least expected surprise are kept."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid, rescaled
from plasticnets.sapin.search.preference import STAY
from plasticnets.sapin.search.proposals import Proposer
from plasticnets.sapin.search.rollouts import World, draw_starts, imagine
from plasticnets.sapin.world.memory import Transitions

ELITE = 6
_OVERHEAD = 50  # making a proposal takes about as long as imagining this many steps
_UNLIMITED = 1e299


class Search:
    """One bout of imagining, in one fitted world, of about `budget` steps."""

    def __init__(self, world: World, seen: Transitions, proposer: Proposer, budget: int) -> None:
        self.world, self.seen, self.proposer, self.budget, self.steps = world, seen, proposer, budget, 0
        self.exam = self._starts(budget // (world.horizon * 50), 3, 96)
        # Many short episodes catch the rare start from which a grid that aims to stay fails at once.
        self.sprints = self._starts(6 * len(self.exam), 0, 128) if world.preference.aim == STAY else self.exam[:0]

    def _starts(self, wanted: int, fewest: int, most: int) -> np.ndarray:
        return draw_starts(self.world, self.seen, min(max(wanted, fewest), most), self.proposer.rng)

    def _surprises(self, grid: Grid, world: World, starts: np.ndarray) -> np.ndarray:
        surprises, steps = imagine(grid, world, starts, np.full(len(starts), _UNLIMITED))
        self.steps += steps
        return surprises

    def examine(self, grid: Grid) -> float:
        """The expected surprise over whole episodes, from starts that the search has not seen."""
        brief = self.world._replace(horizon=min(self.world.horizon, 60))
        return float(
            self._surprises(grid, self.world, self.exam).sum() + self._surprises(grid, brief, self.sprints).sum()
        )

    def improve(self, parents: list[Grid]) -> list[Grid]:
        """The best few of `parents` and of what descends from them."""
        world, parents = self.world, [rescaled(grid, self.world.models[0].scaling) for grid in parents]
        if world.preference.aim == STAY:  # whether a grid closes in on the set point shows early
            world = world._replace(horizon=min(world.horizon, max(200, self.budget // 500)))
        starts = self._starts(self.budget // (world.horizon * 150), 2, 16)
        if len(starts) >= 4:  # rare failures would otherwise never be worked on
            pool = self._starts(4 * len(starts), 0, 64)
            hardest = np.argsort(-self._surprises(parents[0], world, pool), kind="stable")
            starts[1::4] = pool[hardest[: len(starts[1::4])]]
        ranked = _best([(self._surprises(grid, world, starts).cumsum(), grid) for grid in parents])
        # A grid is given up once it falls well behind the last of the elite, with less slack as it goes on.
        done = np.arange(1, len(starts) + 1) / len(starts)
        slack, proposals, goal = 0.1 * np.sqrt(done) * (1 - done), 0, self.steps + self.budget
        while self.steps + _OVERHEAD * proposals < goal:
            last = ranked[-1][0]
            limits = last + slack * last[-1] if len(ranked) == ELITE else np.full(len(starts), _UNLIMITED)
            scouting = len(parents) == 1 and goal - self.steps > 0.9 * self.budget  # a new line needs a wide choice
            regrowth = 0.9 if scouting else 0.1 + 0.6 * 0.98**proposals
            grid = self.proposer.propose([grid for _, grid in ranked], self.seen.observations, regrowth)
            surprises, steps = imagine(grid, world, starts, limits)
            self.steps, proposals = self.steps + steps, proposals + 1
            if surprises[-1] < _UNLIMITED and all(surprises.cumsum()[-1] != sums[-1] for sums, _ in ranked):
                ranked = _best([*ranked, (surprises.cumsum(), grid)])
        return [grid for _, grid in ranked]


def _best(entries: list[tuple[np.ndarray, Grid]]) -> list[tuple[np.ndarray, Grid]]:
    return sorted(entries, key=lambda entry: entry[0][-1])[:ELITE]
