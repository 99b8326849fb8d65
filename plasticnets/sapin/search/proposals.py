"""New default grids, and variants of a readout."""

import numpy as np

from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid, grow, lay_out
from plasticnets.sapin.grid.wave import heard_on
from plasticnets.sapin.settings import DefaultSettings

_INPUT_CELLS = 64


class Nursery:
    """Grows the same random cells each time, fitted to the observations so far."""

    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        if isinstance(settings.preference, tuple) and len(settings.preference) != codec.size:
            raise ValueError(f"preference has {len(settings.preference)} values, and the observation {codec.size}")
        self.wave, self.actions, self.seed = settings.wave, codec.action_size, int(rng.integers(2**31))
        chosen = settings.grid_size, settings.cells, settings.input_positions, settings.output_positions
        # A table brings a grid of its own, so it gives way to one that the user has shaped.
        self.may_tabulate = codec.discrete and settings.policy == "grid" and all(part is None for part in chosen)
        height = max(8, codec.outputs)
        width, height = settings.grid_size or (2 - (-_INPUT_CELLS // height), height)
        inputs = min(_INPUT_CELLS, height * max(1, width - 2))
        inputs = inputs if settings.input_positions is None else len(settings.input_positions)
        self.layout = lay_out(settings, inputs, codec.outputs, (width, height), fill=min(0.6, 5 / height))
        if settings.policy == "linear":
            self.layout = self.layout._replace(input_positions=self.layout.input_positions[:0], cells=0)
        self.newborn = self._grow(np.stack([np.zeros(codec.size), np.ones(codec.size)]), np.eye(codec.size))

    def refitted(self, grid: Grid, scaling: np.ndarray, observations: np.ndarray) -> Grid:
        """`grid` if its cells still suit this scaling, or else new cells whose readout imitates it."""
        spread = np.maximum(observations.std(axis=0), 1e-3 * scaling[1])
        drift = np.abs([(scaling[0] - grid.scaling[0]) / scaling[1], spread / grid.scaling[1] - spread / scaling[1]])
        if drift.max() < 0.4 and grid.readout.shape == self.newborn.readout.shape and grid.readout.any():
            return grid
        new = self._grow(scaling, observations)
        heard, wanted = heard_on(new, observations), heard_on(grid, observations) @ grid.readout.T
        gram = heard.T @ heard + 1e-4 * len(heard) * np.eye(heard.shape[1])
        return new._replace(readout=np.linalg.solve(gram, heard.T @ wanted).T.copy())

    def _grow(self, scaling: np.ndarray, observations: np.ndarray) -> Grid:
        """Each input cell expects one of the `observations`."""
        rng, scaled = np.random.default_rng(self.seed), (observations - scaling[0]) / scaling[1]
        grid = grow(self.layout, self.wave, scaling, rng)
        inputs, spreads = len(grid.receptors), np.minimum(scaled.std(axis=0) + 0.01, 1)

        def directions() -> np.ndarray:
            density = rng.uniform(0.3, 1, (inputs, 1)) * min(1, 8 / spreads.sum())
            drawn = (
                rng.normal(size=grid.receptors.shape) * ((rng.random(grid.receptors.shape) < density) + 0.01) * spreads
            )
            return drawn / (
                (scaled @ drawn.T).std(axis=0)[:, None] + 0.1 * np.linalg.norm(drawn, axis=1, keepdims=True)
            )

        grid.receptors[:] = directions() * rng.uniform(0.3, 1.2, (inputs, 1))
        grid.expectations[:inputs] = 0.7 * (
            grid.receptors * scaled[(rng.random(inputs) * len(scaled)).astype(int)]
        ).sum(1)
        # A gate lets a cell answer one way here and the opposite way there.
        grid.gates[1::2] = np.column_stack([0.7 * directions(), np.zeros(inputs)])[1::2]
        sources = 1 + scaling.shape[1] + len(grid.positions) - grid.outputs
        return grid._replace(readout=np.zeros((self.actions, sources)), published=False)


def variants(grid: Grid, heard: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Readouts near the grid's own, by steps of all sizes, and a third that are new, sparse and linear."""
    (actions, sources), size = grid.readout.shape, grid.scaling.shape[1]
    new = rng.random(count) < 1 / 3
    reach = np.where(new | (rng.random(count) < 0.6), 1 + size, sources)[:, None]
    used = rng.random((count, sources)) * reach < rng.choice((1.5, 4, 30), (count, 1))
    used[np.arange(count), 1 + rng.integers(size, size=count)] = True
    steps = rng.normal(size=(count, actions, sources)) * (used & (np.arange(sources) < reach))[:, None]
    steps[new, :, 0] *= 0.1
    covariance = heard.T @ heard / len(heard)
    spreads = np.sqrt(np.abs((steps @ covariance * steps).sum(axis=2).mean(axis=1))) + 1e-3
    own = max(0.3, np.sqrt(np.square(heard @ grid.readout.T).mean()))
    sizes = np.where(new, np.exp(rng.uniform(-0.5, 1, count)), own * np.exp(rng.uniform(-2.3, 0, count)))
    return steps * (sizes / spreads)[:, None, None] + grid.readout * ~new[:, None, None]
