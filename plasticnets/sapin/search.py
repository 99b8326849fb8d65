"""Imagination disposes: of the proposed grids, those with the least expected surprise are kept."""

import numpy as np

from plasticnets.sapin.grid import Grid, rescaled
from plasticnets.sapin.imagination import World, draw_starts, imagine
from plasticnets.sapin.memory import Transitions
from plasticnets.sapin.preference import STAY
from plasticnets.sapin.proposals import Proposer, P

ELITE = P.get("elite",4)
_OVERHEAD = 50  # making a proposal takes about as long as imagining this many steps


class Search:
    """One bout of imagining, in one fitted model."""

    def __init__(self, world: World, seen: Transitions, proposer: Proposer) -> None:
        self.world, self.seen, self.proposer, self.steps = world, seen, proposer, 0

    def improve(self, elite: list[Grid], budget: int) -> list[Grid]:
        """The best few of `elite` and of what descends from it, best first."""
        world, rng = self.world, self.proposer.rng
        count = int(np.clip(budget // (world.horizon * P.get("per",250)), 2, P.get("starts",12)))
        starts = draw_starts(world, self.seen, count, rng)
        ranked = [(self.surprises(grid, starts).cumsum(), grid) for grid in (rescaled(g, world.model.scaling) for g in elite)]
        ranked.sort(key=lambda entry: entry[0][-1])
        # A grid is given up as soon as it falls well behind the last of the elite, with less slack as it goes on.
        slack = P.get("slack",0.1) * np.sqrt(np.arange(1, count + 1) / count) * np.linspace(1, 0, count)
        spent = proposals = 0
        while spent < budget:
            last = ranked[-1][0]
            limits = last + slack * last[-1] if len(ranked) >= ELITE else np.full(count, 1e299)
            grid = self.proposer.propose([grid for _, grid in ranked], self.seen.observations, P.get("regrow",0.15) + 0.6 * 0.98**proposals)
            surprises, steps = imagine(grid, world, starts, limits)
            self.steps, spent, proposals = self.steps + steps, spent + steps + _OVERHEAD, proposals + 1
            sums = surprises.cumsum()
            if sums[-1] < limits[-1] and all(sums[-1] != other[-1] for other, _ in ranked):
                ranked = sorted([*ranked, (sums, grid)], key=lambda entry: entry[0][-1])[:ELITE]
        return [grid for _, grid in ranked[:ELITE]]

    def challenger(self, elite: list[Grid], incumbent: Grid, margin: float) -> Grid | None:
        """The best of the elite on fresh starts, if it beats the incumbent there by a share `margin`."""
        starts = draw_starts(self.world, self.seen, int(np.clip(self.steps // (self.world.horizon * 30), 3, 64)), self.proposer.rng)
        totals = [self.surprises(grid, starts).sum() for grid in elite]
        best = int(np.argmin(totals))
        return elite[best] if totals[best] < (1 - margin) * self.surprises(incumbent, starts).sum() else None

    def surprises(self, grid: Grid, starts: np.ndarray) -> np.ndarray:
        surprises, steps = imagine(grid, self.world, starts, np.full(len(starts), 1e299))
        self.steps += steps
        return surprises
