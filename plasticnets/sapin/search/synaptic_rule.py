"""The default preset's synaptic rule: a synapse changes by its input, times its output's noise, times the advantage."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import discount_of
from plasticnets.sapin.search.rollouts import COUNTED, ON, practise

MOST_NOISE, LEAST_NOISE = 0.5, 0.2  # on the outputs, before they are squashed
_PAIRS, _LENGTH = 32, 32  # runs of imagined steps for one change, for every two outputs up to six
_REAL_STARTS, _USUAL_RUN = 0.3, 100  # the other runs begin at remembered steps, so that all of those are practised
_TRACES = 0.95, 0.6  # long traces see past a poor value estimate, and short ones are less noisy
_DAMPING = 0.02  # inputs that hardly vary would otherwise get large, noisy changes
_RESTRAINT = 0.03  # the pull on saturated outputs, which would explore nothing
_CRITIC_ONLY = 4  # rounds before the first change


class Practice:
    """A grid that improves in imagination, with a linear critic to tell the advantage of each step."""

    def __init__(self, imagination: Imagination, grid: Grid, noise: np.ndarray, learning_rate: float) -> None:
        self.imagination, self.noise, self.learning_rate, self.rounds = imagination, noise.copy(), learning_rate, 0
        self.critic = np.zeros(2 * grid.readout.shape[1] - 1 - grid.scaling.shape[1])
        self.states = imagination.starts(_PAIRS * min((len(noise) + 1) // 2, 3), _REAL_STARTS)

    def improve(self, grid: Grid, steps: float) -> Grid:
        goal = self.imagination.steps + steps
        while self.imagination.steps < goal or self.rounds <= _CRITIC_ONLY:
            grid = self._round(grid)
        return grid

    def _round(self, grid: Grid) -> Grid:
        imagination, rng, pairs = self.imagination, self.imagination.rng, len(self.states)
        tried = rng.standard_normal((len(self.noise), _LENGTH, pairs), np.float32)
        tried = np.concatenate([tried, -tried], axis=2)
        heard, steps, ends = practise(imagination, grid, self.states, self.noise[:, None, None] * tried)
        going = rng.random(pairs) * steps[ON, -1, pairs:] > _LENGTH / min(_USUAL_RUN, imagination.objective.horizon)
        self.states = np.where(going[:, None], ends[pairs:], imagination.starts(pairs, _REAL_STARTS))
        self.rounds += 1

        # The critic reads what the readout does, and the squares of the cells' signals.
        features = np.concatenate([heard, np.square(heard[1 + grid.scaling.shape[1] :])])
        long, short = _advantages(imagination, steps, np.tensordot(self.critic.astype(np.float32), features, 1))
        counted = steps[COUNTED].astype(np.float32)
        features, counted = (features[:, :-1] * counted).reshape(len(features), -1), counted.ravel()
        gram = (features @ features.T).astype(float) / counted.sum()
        gram += np.diag(1e-4 * (1 + gram.diagonal()))
        correction = np.linalg.solve(gram, features @ long / counted.sum())
        self.critic += correction
        if self.rounds <= _CRITIC_ONLY:
            return grid
        long -= correction.astype(np.float32) @ features
        advantage = _standard(_standard(long, counted) + _standard(short, counted), counted).clip(-6, 6)
        inputs, gram = features[: len(heard)], gram[: len(heard), : len(heard)]
        return self._changed(grid, inputs, gram, tried.reshape(len(tried), -1), advantage, counted.sum())

    def _changed(
        self, grid: Grid, inputs: np.ndarray, gram: np.ndarray, tried: np.ndarray, advantage: np.ndarray, count: float
    ) -> Grid:
        teaching = tried * advantage - _RESTRAINT * self._saturation(grid, grid.readout.astype(np.float32) @ inputs)
        # The two halves of the runs differ by noise alone, and the step shrinks by the share of it that is noise.
        halves = np.tile(np.array([1, -1], np.float32), len(advantage) // 2)
        sums = inputs @ np.concatenate([teaching, teaching * halves]).T / count
        natural = np.linalg.solve(gram + _DAMPING * np.eye(len(gram)), sums)
        size, doubt = (sums * natural).sum(axis=0).reshape(2, -1).sum(axis=1) + 1e-30
        rate = np.sqrt(2 * self.learning_rate / size) * max(1 - doubt / size, 0.2)
        readout = grid.readout + rate * natural.T[: len(tried)] * self.noise[:, None]
        if len(self.noise) < grid.outputs:
            widening = (np.square(tried) - 1) @ advantage / (2 * count)
            self.noise = np.clip(self.noise * np.exp(np.clip(rate * widening, -1, 1)), LEAST_NOISE, MOST_NOISE)
        return grid._replace(readout=readout)

    def _saturation(self, grid: Grid, outputs: np.ndarray) -> np.ndarray:
        """How far outputs are beyond where noise still changes the action, in units of the noise."""
        if len(self.noise) < grid.outputs:
            return (outputs - outputs.clip(-1, 1)) / np.float32(MOST_NOISE)
        behind = np.minimum((outputs - outputs.max(axis=0)) / MOST_NOISE + 2.5, 0)
        return behind - behind.mean(axis=0)


def _advantages(imagination: Imagination, steps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of each step, over the long and the short trace.

    Values count from that of getting the usual reward for ever, which keeps them small.
    """
    (gain, going_on, lost, on, counted), objective = steps, imagination.objective
    usual, _, least, most, least_last, most_last = imagination.world.rewards
    discount = discount_of(objective.horizon)
    over = -usual / (1 - discount)
    if_lost = over + objective.lost_reward / (1 - discount * (1 - objective.lost_ending))
    bounds = min(least / (1 - discount), least_last), max((most + objective.drive) / (1 - discount), most_last)
    possible = values.clip(over + bounds[0], over + bounds[1])
    surprises = gain + going_on * (discount * possible[1:] - usual) + (1 - going_on - lost) * over + lost * if_lost
    traces = np.stack([surprises - possible[:-1]] * 2, axis=1).astype(np.float32)
    decays = (discount * np.array(_TRACES)[:, None] * on[:, None]).astype(np.float32)
    for now in range(len(on) - 2, -1, -1):
        traces[now] += decays[now] * traces[now + 1]
    traces[:, 0] += (possible - values)[:-1]
    return (traces * counted[:, None]).astype(np.float32).transpose(1, 0, 2).reshape(2, -1)


def _standard(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    centred = (values - values.sum() / counted.sum()) * counted
    return centred / (np.sqrt(centred @ centred / counted.sum()) + np.float32(1e-30))
