"""Searching when no real episode can correct the result: it has to stay where the remembered steps support it."""

import numpy as np

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import heard_on
from plasticnets.sapin.search.objective import Objective
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import World

_NARROWEST = 0.02  # half the range allowed to a value that never varied, scaled


def cautious(world: World, objective: Objective, seen: Transitions) -> tuple[World, Objective]:
    """Nothing is gained by novelty, and what lies beyond the values and actions that were met is the worst."""
    met = np.hstack([(seen.following - world.scaling[0]) / world.scaling[1], seen.actions])
    low, high = met.min(axis=0), met.max(axis=0)
    fence = np.stack([(low + high) / 2, np.maximum((high - low) / 2, _NARROWEST)])
    worst = min(float(world.rewards[2]), float(seen.rewards.mean()), 0.0)
    return world._replace(fence=fence, tolerance=1.0), objective._replace(drive=0.0, lost_reward=worst, lost_ending=0.0)


def imitating(grid: Grid, seen: Transitions) -> Grid:
    """With the readout that comes nearest to the remembered actions: a start that the steps are sure to support."""
    heard, choices = heard_on(grid, seen.observations.copy()), seen.actions.shape[1] == grid.outputs
    wanted = seen.actions if choices else np.arctanh(seen.actions.clip(-0.99, 0.99))
    gram = heard.T @ heard + 1e-3 * len(heard) * np.eye(heard.shape[1])
    return grid._replace(readout=np.linalg.solve(gram, heard.T @ wanted).T.copy())
