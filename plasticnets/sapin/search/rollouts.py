"""Episodes imagined in the temporal model, and the surprise expected of them."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import choose, new_wave, wire
from plasticnets.sapin.search.preference import EXPLORE, FINISH, REWARD, STAY, Preference, starts_of
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import TemporalModel, predict
from plasticnets.sapin.world.quadratic import MOST_INVARIANTS, evaluate, project


class World(NamedTuple):
    models: tuple[TemporalModel, TemporalModel]  # they take turns, so that a flaw of one cannot be exploited
    preference: Preference
    horizon: int
    noise: np.ndarray  # (any length, size): added to what the grid sees, the same for every grid


def draw_starts(world: World, seen: Transitions, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts like the real ones, but more varied than the few that were met."""
    real, scale = starts_of(seen), world.models[0].scaling[1]
    starts = real[np.resize(rng.permutation(len(real)), count)]
    noise = rng.normal(size=starts.shape)
    if world.preference.aim == STAY:  # a policy that recovers from these is safe from the real ones
        return starts + (0.15 * scale + 0.7 * real.std(axis=0)) * noise
    model = world.models[0]
    wanted = (starts + 0.5 * real.std(axis=0) * noise - model.scaling[0]) / scale
    # The model knows nothing of impossible observations, so each is moved to a possible one.
    if len(model.invariants):
        for start in wanted:
            for _ in range(8):
                project(model.invariants, start, np.empty(model.invariants[:, 0, 1:].shape))
        return model.scaling[0] + scale * wanted.clip(*model.bounds)
    visited = (seen.observations - model.scaling[0]) / scale
    return seen.observations[[np.square(visited - start).sum(axis=1).argmin() for start in wanted]]


@kernel(allocates=True, fastmath=True)
def imagine(grid: Grid, world: World, starts: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, int]:
    """The surprise of an episode from each start, never negative, and the steps imagined.

    Once the sum up to a start passes that start's limit, the grid is given up and the rest is infinite.
    """
    models, preference, horizon, noise = world
    model, size = models[0], starts.shape[1]
    wave = new_wave(len(grid.positions))
    wire(grid, wave)
    inputs, outputs = np.ones(model.linear.shape[1]), np.empty(size + 1)
    observation, slopes, action = np.empty(size), np.empty((MOST_INVARIANTS, size)), inputs[size:-1]
    surprises, total, steps = np.full(len(starts), 1e300), 0.0, 0
    best_step = max(preference.highest_reward, 0.0)
    for start in range(len(starts)):
        model = models[start % 2]
        centre, scale = model.scaling[0], model.scaling[1]
        sines = np.empty(model.frequencies.shape[1], np.float32)
        for index in range(size):
            observation[index] = starts[start, index]
            inputs[index] = (observation[index] - centre[index]) / scale[index]
        surprise = closeness = 0.0
        ended = False
        for step in range(horizon):
            for index in range(size):
                observation[index] += noise[(step + 97 * start) % len(noise), index]
            choose(grid, observation, wave, action)
            predict(model, inputs, sines, outputs)
            steps += 1
            for index in range(size):
                inputs[index] += outputs[index] / scale[index]
            project(model.invariants, inputs, slopes)
            distance = 0.0
            for index in range(size):
                inputs[index] = min(max(inputs[index], model.bounds[0, index]), model.bounds[1, index])
                observation[index] = centre[index] + scale[index] * inputs[index]
                distance += preference.weights[index] * (observation[index] - preference.point[index]) ** 2
            ended = preference.heeds_endings and evaluate(model.ending, inputs, slopes[0]) > 0
            near = 4 / (4 + distance)
            if ended and preference.aim == REWARD:
                surprise += (horizon - step) * best_step + _ending_regret(model, preference, inputs, outputs)
            elif ended and preference.aim == STAY:
                surprise += horizon - step
            elif preference.aim == REWARD:
                reward = min(max(float(outputs[size]), preference.lowest_reward), preference.highest_reward)
                surprise += best_step - reward
            elif preference.aim == STAY:
                surprise += min(np.log(1 + distance) / 8, 1.0)
            else:
                surprise += near if preference.aim == EXPLORE else 1.0
                closeness += near
            if ended and preference.aim != EXPLORE or total + surprise > limits[start]:
                break
        if not ended:
            surprise += closeness if preference.aim == FINISH else 0.0
            surprise += preference.highest_ending_reward if preference.aim == REWARD else 0.0
        total += surprise
        if total > limits[start]:
            break
        surprises[start] = surprise
    return surprises, steps


@kernel(fastmath=True)
def _ending_regret(model: TemporalModel, preference: Preference, scaled: np.ndarray, outputs: np.ndarray) -> float:
    size = len(outputs) - 1
    reward = outputs[size] + model.ending_reward[size]
    for index in range(size):
        reward += model.ending_reward[index] * scaled[index]
    return max(preference.highest_ending_reward - reward, 0.0)
