"""Plasticity proposes: new grids made from old ones."""

import numpy as np

from plasticnets.sapin.grid import Grid, grow, lay_out
from plasticnets.sapin.plasticity import migrate, move, replay
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.spaces import Codec
import os
P=eval(os.environ.get("P","{}"))

_REPLAYED = 16


class Proposer:
    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.linear = settings, rng, settings.policy == "linear"
        inputs = codec.outputs if self.linear else max(P.get("inputs",4), codec.outputs)
        if settings.input_positions is not None and not self.linear:
            inputs = max(1, len(settings.input_positions))
        self.layout = lay_out(settings, inputs, codec.outputs, (P.get("cols",3), max(inputs, codec.outputs)), fill=P.get("fill",0.6))

    def regrow(self, scaling: np.ndarray) -> Grid:
        rng, grid = self.rng, grow(self.layout, self.settings.wave, scaling, self.rng)
        grid.expectations[:] = rng.normal(size=len(grid.gains)) * rng.choice((0.0, 0.3))
        grid.strengths[: len(grid.receptors)] = rng.uniform(-1, 1, (len(grid.receptors), 4))
        grid.gains[-grid.outputs :] = 4.0
        grid.gains[grid.processing] = 2.0
        receptors = rng.normal(size=grid.receptors.shape)
        receptors *= rng.random(receptors.shape) < max(rng.random(), 0.3) * min(1, 6 / receptors.shape[1])
        return grid._replace(receptors=receptors, published=False, linear=self.linear)

    def propose(self, parents: list[Grid], observations: np.ndarray, regrowth: float) -> Grid:
        """A variant of one of the `parents`, which come best first, or with chance `regrowth` a new grid."""
        settings, rng = self.settings, self.rng
        fresh, kind, rank, place = rng.random(4).tolist()
        parent = parents[int(rank * rank * len(parents))]
        if fresh < regrowth:
            return self.regrow(parent.scaling)
        child = parent.copy()
        plastic = self.layout.cells and not self.linear
        start = int(place * max(1, len(observations) - _REPLAYED))
        if plastic and kind < 0.04 and settings.synaptic_rule:
            replay(child, observations[start : start + _REPLAYED].copy(), float(settings.learning_rate))
        elif plastic and 0.04 <= kind < 0.07 and settings.migration:
            means = replay(child, observations[start : start + _REPLAYED].copy(), 0.0)
            migrate(child, means, rng.random((len(means), 3)))
        elif plastic and 0.07 <= kind < 0.1:
            cell = len(child.receptors) + int(place * self.layout.cells)
            move(child, cell, *rng.choice(self.layout.free_places))
        else:
            self._jitter(child)
        return child

    def _jitter(self, grid: Grid) -> None:
        size, share = self.rng.random(2).tolist()
        cells = len(grid.gains)
        count = 6 * cells + grid.receptors.size
        noise = self.rng.normal(0, P.get("lo",0.05) * P.get("span",20)**size, count) * (self.rng.random(count) < P.get("sh",0.05) ** share)
        np.clip(grid.strengths + noise[: 4 * cells].reshape(-1, 4), -1, 1, out=grid.strengths)
        grid.expectations[:] += 0.5 * noise[4 * cells : 5 * cells]
        np.clip(grid.gains * np.exp(noise[5 * cells : 6 * cells]), 0.1, 30, out=grid.gains)
        grid.receptors[:] += noise[6 * cells :].reshape(grid.receptors.shape)
