"""How close the search keeps to the remembered steps: closer while imagination flatters, and closest offline."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import heard_on
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import Objective
from plasticnets.sapin.search.rollouts import practise
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import World

_REPLAYS, _REPLAYED = 32, 250  # pieces of real episodes that are imagined again, and their steps, at most
_FAIR = 0.1  # the flattery at which caution stays as it is
_MOVES = -0.1, 0.4  # of caution in one reflection, at most: trust is lost sooner than won
_NARROWEST = 0.02  # half the range allowed to a value that never varied, scaled


def cautious(world: World, objective: Objective, seen: Transitions) -> tuple[World, Objective]:
    """Nothing is gained by novelty, and what lies beyond the values and actions that were met is the worst."""
    met = np.hstack([(seen.following - world.scaling[0]) / world.scaling[1], seen.actions])
    low, high = met.min(axis=0), met.max(axis=0)
    fence = np.stack([(low + high) / 2, np.maximum((high - low) / 2, _NARROWEST)])
    worst = min(float(world.rewards[2]), float(seen.rewards.mean()), 0.0)
    return world._replace(fence=fence), objective._replace(drive=0.0, tolerance=1.0, lost_reward=worst, lost_ending=0.0)


def adjusted(caution: float, flattered: float) -> float:
    return float(np.clip(caution + np.clip(2 * (flattered - _FAIR), *_MOVES), 0, 1))


def flattery(imagination: Imagination, grid: Grid, noise: np.ndarray, fresh: Transitions) -> float:
    """How much more a step earns in imagination than these `fresh` ones did, beyond chance, in reward spreads."""
    firsts = np.flatnonzero((fresh.ages == 0) | (np.arange(len(fresh.ages)) % _REPLAYED == 0))[-_REPLAYS:]
    lengths, rewards = np.diff(firsts, append=len(fresh.ages)), imagination.world.rewards
    runs = np.resize(np.arange(len(firsts)), _REPLAYS)
    drawn = noise[:, None, None] * imagination.rng.normal(size=(len(noise), lengths.max(), 2 * _REPLAYS))
    gain, *_, counted = practise(imagination, grid, fresh.observations[firsts[runs]], drawn)[1]
    counted *= np.arange(lengths.max())[:, None] < np.tile(lengths[runs], 2)
    real, means = fresh.rewards[firsts[0] :], (gain * counted).sum(axis=0) / counted.sum(axis=0)
    chance = np.sqrt(np.mean([means[np.tile(runs, 2) == run].var() for run in range(len(firsts))]) / len(firsts))
    spread = np.hypot(rewards[1], real.std() * fresh.terminated.any())
    return float((np.average(gain, weights=counted) - real.mean() - chance) / spread)


def imitating(grid: Grid, seen: Transitions) -> Grid:
    """With the readout that comes nearest to the remembered actions: a start that the steps are sure to support."""
    heard, choices = heard_on(grid, seen.observations.copy()), seen.actions.shape[1] == grid.outputs
    wanted = seen.actions if choices else np.arctanh(seen.actions.clip(-0.99, 0.99))
    gram = heard.T @ heard + 1e-3 * len(heard) * np.eye(heard.shape[1])
    return grid._replace(readout=np.linalg.solve(gram, heard.T @ wanted).T.copy())
