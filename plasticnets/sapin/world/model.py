"""The world model as an environment: `step` is all that the search knows of it."""

import math
from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.world.cells import Layer, predict
from plasticnets.sapin.world.masks import NO_MASKS, Masks, mask_room

PROBES = 8  # draws from the posterior of the weights, whose spread tells how new a step is
_FENCE = 100  # the leverage for each squared half range beyond the fence: a twentieth more is hardly trusted


class World(NamedTuple):
    scaling: np.ndarray  # (2, size): centre and scale of the observation
    ranges: np.ndarray  # (2, size): the middle of the scaled values that were met, and half their range
    changes: np.ndarray  # (size,): the spread of each scaled value's change
    noise: np.ndarray  # (size,): the part of that change which nothing predicts
    switches: np.ndarray  # (size,): the values that are 0 or 1
    one_hot: np.ndarray  # (parts, 2): runs of them of which exactly one is on
    motion: Layer  # gives the changes, in their spreads, and then the probes
    reward: Layer  # gives the reward of a step that ends nothing, less the usual one, in `rewards`' unit
    ending: Layer  # gives the log odds that the episode ends, and the reward if so; no outputs if none has ended
    rewards: np.ndarray  # usual, unit, lowest and highest; then lowest and highest at an ending
    tolerance: float  # the leverage at which the model can no longer be trusted
    masks: Masks = NO_MASKS
    fence: np.ndarray = np.zeros((2, 0))  # as `ranges`, for the values and then the action; empty unless it is cautious


class Room(NamedTuple):
    """What passes in an imagined episode."""

    observation: np.ndarray
    action: np.ndarray
    row: np.ndarray  # (1, scaled observation, action), changes, squared action, (1, scaled next observation, action)
    activity: np.ndarray
    out: np.ndarray
    masking: np.ndarray


@kernel(allocates=True)
def new_room(world: World) -> Room:
    size, inputs = len(world.noise), len(world.motion.fields)
    widest = max(world.motion.weights.shape[1], world.reward.weights.shape[1], world.ending.weights.shape[1])
    row, activity = np.ones(3 * inputs - 1, np.float32), np.empty(2 * widest, np.float32)
    out = np.empty(size + PROBES, np.float32)
    return Room(np.empty(size), np.empty(inputs - 1 - size), row, activity, out, mask_room(world.masks))


def rows_of(world: World, observations: np.ndarray, actions: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Real steps, laid out as `Room.row`."""
    before, after = ((part - world.scaling[0]) / world.scaling[1] for part in (observations, following))
    one = np.ones((len(before), 1))
    parts = one, before, actions, (after - before) / world.changes, np.square(actions), one, after, actions
    return np.hstack([part.clip(-1e6, 1e6) for part in parts], dtype=np.float32)


@kernel(fastmath=True)
def step(world: World, room: Room, normal: np.ndarray, uniform: np.ndarray) -> tuple[float, float, float, float]:
    """Take `room.action` and move `room.observation` on, with a random number of each kind for each value.

    Returns the reward if the episode goes on, the chance that it ends, the reward then, and the step's leverage.
    """
    observation, action, row, activity, out, _ = room
    size, inputs, centre, scale = len(observation), len(world.motion.fields), world.scaling[0], world.scaling[1]
    before, changes, after = row[1:], row[inputs:], row[2 * inputs :]
    for index in range(size):
        before[index] = (observation[index] - centre[index]) / scale[index]
    for index in range(len(action)):
        before[size + index] = after[size + index] = action[index]
        changes[size + index] = action[index] * action[index]
    predict(world.motion, row, activity, out)
    leverage = furthest = 0.0
    for probe in range(PROBES):
        leverage += out[size + probe] ** 2
    for index in range(size):
        moved = before[index] + world.changes[index] * out[index] + world.noise[index] * normal[index]
        place = min(max((moved - world.ranges[0, index]) / world.ranges[1, index], -9.0), 9.0)
        observation[index] = centre[index] + scale[index] * (world.ranges[0, index] + world.ranges[1, index] * place)
        furthest = max(furthest, abs(place))
    _draw_discrete(world, observation, uniform)
    for index in range(size):
        after[index] = (observation[index] - centre[index]) / scale[index]
        changes[index] = (after[index] - before[index]) / world.changes[index]
    leverage += 4 * max(furthest - 1, 0.0) ** 2  # a linear law gives no sign of where it stops holding
    for index in range(world.fence.shape[1]):
        leverage += _FENCE * max(abs(after[index] - world.fence[0, index]) / world.fence[1, index] - 1, 0.0) ** 2

    usual, unit, lowest, highest, lowest_last, highest_last = world.rewards
    predict(world.reward, row, activity, out)
    reward = min(max(usual + unit * out[0], lowest), highest)
    if not len(world.ending.weights):
        return reward, 0.0, 0.0, leverage
    predict(world.ending, row, activity, out)
    chance = 1 / (1 + math.exp(-min(max(out[0], -30.0), 30.0)))
    return reward, chance, min(max(float(out[1]), lowest_last), highest_last), leverage


@kernel(fastmath=True)
def _draw_discrete(world: World, observation: np.ndarray, uniform: np.ndarray) -> None:
    """Predictions of discrete values are chances. Slight ones are least squares' spill, and are dropped."""
    for part in range(len(world.one_hot)):
        chances, total = observation[world.one_hot[part, 0] : world.one_hot[part, 1]], 0.0
        for index in range(len(chances)):
            chances[index] = max(chances[index] - 0.03, 1e-9)
            total += chances[index]
        left = uniform[world.one_hot[part, 0]] * total
        for index in range(len(chances)):
            chances[index], left = 1.0 if 0 <= left < chances[index] else 0.0, left - chances[index]
    for index in range(len(observation)):
        if world.switches[index]:
            observation[index] = 1.0 if observation[index] > 0.05 + 0.9 * uniform[index] else 0.0
