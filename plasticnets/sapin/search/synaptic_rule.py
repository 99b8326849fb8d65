"""The default preset's synaptic rule: a synapse changes by its input, times its output's noise, times the advantage."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.rollouts import practise

MOST_NOISE, LEAST_NOISE = 0.5, 0.2  # on the outputs, before they are squashed
_PAIRS, _LENGTH = 96, 32  # runs of imagined steps for one change
_DISCOUNT, _LONGEST_RUN = 0.995, 400
_DAMPING = 0.1  # inputs that hardly vary would otherwise get large, noisy changes
_CRITIC_ONLY = 3  # rounds before the first change


class Practice:
    """A grid that improves in imagination, with a linear critic to tell the advantage of each step."""

    def __init__(self, imagination: Imagination, grid: Grid, noise: np.ndarray, learning_rate: float) -> None:
        self.imagination, self.noise, self.learning_rate, self.rounds = imagination, noise.copy(), learning_rate, 0
        self.critic = np.zeros(2 * grid.readout.shape[1] - 1 - grid.scaling.shape[1])
        self.states = imagination.starts(_PAIRS, 0.3)

    def improve(self, grid: Grid, steps: float) -> Grid:
        goal = self.imagination.steps + steps
        while self.imagination.steps < goal or self.rounds <= _CRITIC_ONLY:
            grid = self._round(grid)
        return grid

    def _round(self, grid: Grid) -> Grid:
        imagination, rng, horizon = self.imagination, self.imagination.rng, self.imagination.objective.horizon
        noise = self.noise * rng.normal(size=(_PAIRS, _LENGTH, len(self.noise)))
        setting = imagination.world, imagination.objective, min(_DISCOUNT, 1 - 1 / (1 + horizon))
        features, tried, advantages, going = practise(
            grid, self.critic, *setting, self.states, imagination.luck(), noise
        )
        going &= rng.random(_PAIRS) > _LENGTH / min(_LONGEST_RUN, horizon)
        self.states[~going] = imagination.starts(_PAIRS, 0.3)[~going]
        imagination.steps, self.rounds = imagination.steps + len(features), self.rounds + 1

        count, (long, short, values, pairs) = len(features), advantages.T
        gram = (features.T @ features).astype(float) / count
        gram += np.diag(1e-4 * (1 + gram.diagonal()))
        long = long + values - features @ self.critic.astype(np.float32)  # the values were kept to what is possible
        correction = np.linalg.solve(gram, features.T @ long / count)
        self.critic += correction
        if self.rounds <= _CRITIC_ONLY:
            return grid
        advantage = _standard(_standard(long - features @ correction.astype(np.float32)) + _standard(short)).clip(-6, 6)
        inputs, tried = features[:, : grid.readout.shape[1]], tried / self.noise.astype(np.float32)
        teaching = tried * advantage[:, None] - 0.01 * self._saturation(
            grid, inputs @ grid.readout.T.astype(np.float32)
        )

        # The two halves of the runs differ by noise alone, and the step shrinks by the share of it that is noise.
        change, scatter = (inputs.T @ part / count for part in (teaching, teaching * (pairs % 2 * 2 - 1)[:, None]))
        inverse = np.linalg.inv(gram[: len(change), : len(change)] + _DAMPING * np.eye(len(change)))
        size, doubt = ((part * (inverse @ part)).sum() + 1e-30 for part in (change, scatter))
        rate = np.sqrt(2 * self.learning_rate / size) * max(1 - doubt / size, 0.2)
        readout = grid.readout + rate * (inverse @ change).T * self.noise[:, None]
        if len(self.noise) < grid.outputs:
            widening = advantage @ (np.square(tried) - 1) / (2 * count)
            self.noise = np.clip(self.noise * np.exp(np.clip(rate * widening, -1, 1)), LEAST_NOISE, MOST_NOISE)
        return grid._replace(readout=readout)

    def _saturation(self, grid: Grid, outputs: np.ndarray) -> np.ndarray:
        """How far outputs are beyond where noise still changes the action, in units of the noise."""
        if len(self.noise) < grid.outputs:
            return (outputs - outputs.clip(-2, 2)) / np.float32(MOST_NOISE)
        behind = np.minimum((outputs - outputs.max(axis=1, keepdims=True)) / MOST_NOISE + 2.5, 0)
        return behind - behind.mean(axis=1, keepdims=True)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + np.float32(1e-30))
