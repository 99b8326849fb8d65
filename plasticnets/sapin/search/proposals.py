"""Plasticity proposes: new grids made from old ones."""

import numpy as np

from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid, grow, lay_out
from plasticnets.sapin.grid.rules import migrate, move, replay
from plasticnets.sapin.settings import DefaultSettings

_REPLAYED = 16


class Proposer:
    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.linear = settings, rng, settings.policy == "linear"
        self.gating = False  # gates let a grid act one way here and the opposite way there
        inputs = codec.outputs if self.linear else max(4, codec.outputs)
        if settings.input_positions is not None and not self.linear:
            inputs = max(1, len(settings.input_positions))
        # Three columns, since signals fade across a wider grid.
        self.layout = lay_out(settings, inputs, codec.outputs, (3, max(inputs, codec.outputs)), fill=0.6)

    def regrow(self, scaling: np.ndarray) -> Grid:
        rng, grid = self.rng, grow(self.layout, self.settings.wave, scaling, self.rng)
        grid.expectations[:] = rng.normal(size=len(grid.gains)) * rng.choice((0.0, 0.3))
        grid.strengths[: len(grid.receptors)] = rng.uniform(-1, 1, (len(grid.receptors), 4))
        grid.gains[-grid.outputs :] = 4.0
        grid.gains[grid.processing] = 2.0
        if self.gating and not self.linear and rng.random() < 0.7:
            gated = rng.random(len(grid.gates)) < 0.5
            grid.gates[gated] = self._sparse_normal(grid.gates.shape)[gated]
        return grid._replace(receptors=self._sparse_normal(grid.receptors.shape), published=False, linear=self.linear)

    def _sparse_normal(self, shape: tuple[int, ...]) -> np.ndarray:
        share = max(self.rng.random(), 0.3) * min(1, 6 / shape[1])
        return self.rng.normal(size=shape) * (self.rng.random(shape) < share)

    def propose(self, parents: list[Grid], observations: np.ndarray, regrowth: float) -> Grid:
        """A variant of one of the `parents`, which come best first, or with chance `regrowth` a new grid."""
        settings, rng = self.settings, self.rng
        fresh, kind, rank, place = rng.random(4).tolist()
        parent = parents[int(rank * rank * len(parents))]
        if fresh < regrowth:
            return self.regrow(parent.scaling)
        child, other = parent.copy(), parents[int(place * len(parents))]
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
        elif 0.1 <= kind < 0.15:
            cell, donor = int(place * len(child.receptors)), self.regrow(child.scaling)
            child.receptors[cell], child.gates[cell] = donor.receptors[cell], donor.gates[cell]
            child.expectations[cell] = rng.normal()
        elif kind > 0.75 and (other.positions == child.positions).all() and (other.receptors != child.receptors).any():
            self._extrapolate(child, other)
        else:
            self._jitter(child)
        return child

    def _extrapolate(self, grid: Grid, other: Grid) -> None:
        """Go on along the line from another good grid, which follows a narrow valley better than noise does."""
        reach = self.rng.uniform(-0.7, 1.5)
        _shift(
            grid,
            reach * (grid.strengths - other.strengths),
            reach * (grid.expectations - other.expectations),
            reach * np.log(grid.gains / other.gains),
            reach * (grid.receptors - other.receptors),
            reach * (grid.gates - other.gates),
        )

    def _jitter(self, grid: Grid) -> None:
        """Noise of a random size on a random share of all values."""
        size, share, pick = self.rng.random(3).tolist()
        spread = 0.05 * 20**size
        traits, receptors, gates = (
            self.rng.normal(0, spread, shape) * (self.rng.random(shape) < 0.05**share)
            for shape in ((len(grid.gains), 6), grid.receptors.shape, grid.gates.shape)
        )
        receptors.flat[int(pick * receptors.size)] += self.rng.normal(0, spread)  # one sure to matter
        _shift(grid, traits[:, :4], 0.5 * traits[:, 4], traits[:, 5], receptors, gates * grid.gates[:, :-1].any())


def _shift(
    grid: Grid,
    strengths: np.ndarray,
    expectations: np.ndarray,
    gains: np.ndarray,
    receptors: np.ndarray,
    gates: np.ndarray,
) -> None:
    (grid.strengths + strengths).clip(-1, 1, out=grid.strengths)
    (grid.gains * np.exp(gains)).clip(0.1, 30, out=grid.gains)
    grid.expectations[:] += expectations
    grid.receptors[:] += receptors
    grid.gates[:] += gates
