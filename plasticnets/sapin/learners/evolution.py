"""A genetic algorithm for where the processing cells start. Each individual lives for one real episode."""

from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.grid.cells import Grid, Layout, board_of

POPULATION = 8
_MUTATION = 0.1  # the chance that a cell jumps to any free place: about three cells of the paper's thirty


class Evolution:
    """A genome gives each cell's index among the layout's free places. A child replaces the worst if it is no worse."""

    def __init__(self, layout: Layout, episodes: int, rng: np.random.Generator) -> None:
        self.layout, self.left, self.rng = layout, episodes, rng
        self.genomes, self.returns = np.zeros((0, layout.cells), np.int64), np.zeros(0)

    def after(self, grid: Grid, total: float) -> Grid:
        """The grid to play after this one has earned `total`: a child, or in the end the fittest."""
        places = self.layout.free_places
        genome = (grid.positions[grid.processing, None] == places).all(axis=2).argmax(axis=1)
        genomes, returns = np.vstack([genome, self.genomes]), np.append(total, self.returns)
        fittest = np.argsort(-returns, kind="stable")[:POPULATION]
        self.genomes, self.returns, self.left = genomes[fittest], returns[fittest], self.left - 1
        positions = grid.positions.copy()
        positions[grid.processing] = places[self._child() if self.left else self.genomes[0]]
        return grid._replace(positions=positions, board=board_of(positions, grid.size))

    def _child(self) -> np.ndarray:
        """Each parent is the fitter of two. A cell that mutates, or whose place is taken, gets a spare one."""
        cells, places, rng = self.layout.cells, len(self.layout.free_places), self.rng
        if len(self.genomes) < POPULATION:
            return rng.permutation(places)[:cells]
        mother, father = self.genomes[rng.integers(POPULATION, size=(2, 2)).min(axis=1)]
        child = np.where(rng.random(cells) < 0.5, mother, father)
        stays = np.isin(np.arange(cells), np.unique(child, return_index=True)[1]) & (rng.random(cells) > _MUTATION)
        child[~stays] = rng.permutation(np.setdiff1d(np.arange(places), child[stays]))[: cells - stays.sum()]
        return child

    def state(self) -> dict[str, Any]:
        return {"genomes": self.genomes, "returns": self.returns, "left": self.left}

    def restore(self, state: dict[str, Any]) -> None:
        self.left = checks.integer("left", state["left"])
        self.returns = checks.array("returns", state["returns"], (None,))
        shape, last = (len(self.returns), self.layout.cells), len(self.layout.free_places) - 1
        self.genomes = checks.array("genomes", state["genomes"], shape, np.int64, 0, last)
        if (np.diff(np.sort(self.genomes)) == 0).any():
            raise ValueError("two cells of a genome share a place")
