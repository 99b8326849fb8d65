"""The world model as an environment: `step` is all that the search knows of it."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.wave import tanh
from plasticnets.sapin.world.cells import Layer, predict
from plasticnets.sapin.world.masks import NO_MASKS, SURE, Masks

PROBES = 8  # draws from the posterior of the weights, whose spread tells how new a step is
MOST_TOLERANCE = 100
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


class Luck(NamedTuple):
    """Random numbers, (any length, size). Rivals get the same ones, so that only their own differences show."""

    normal: np.ndarray
    uniform: np.ndarray  # with more columns: one for each action if there are masks, and whether the episode goes on


class Room(NamedTuple):
    """What passes in imagined episodes. They run side by side, each in a lane, which is the last axis."""

    rows: np.ndarray  # (1, scaled observation, action), changes, squared action, (1, scaled next observation, action)
    observation: np.ndarray  # scaled; this and the action are the end of `rows`
    action: np.ndarray
    draws: np.ndarray  # the row of the luck that the next step uses
    outcome: np.ndarray  # the reward if the episode goes on, the chance that it ends, the reward then, and the leverage
    activity: np.ndarray
    out: np.ndarray


def new_room(world: World, lanes: int) -> Room:
    size, inputs = len(world.noise), len(world.motion.fields)
    layers = world.motion, world.reward, world.ending, world.masks.layer
    outputs, widest = np.max([layer.weights.shape for layer in layers], axis=0)
    rows, activity, out = (np.ones((height, lanes), np.float32) for height in (3 * inputs - 1, 2 * widest, outputs))
    observation, action = np.split(rows[2 * inputs :], [size])
    return Room(rows, observation, action, np.zeros(lanes, np.uint64), np.zeros((4, lanes)), activity, out)


def scaled(world: World, observations: np.ndarray) -> np.ndarray:
    return ((observations - world.scaling[0]) / world.scaling[1]).clip(-1e6, 1e6).astype(np.float32, order="C")


def rows_of(world: World, observations: np.ndarray, actions: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Real steps, each laid out as a lane of `Room.rows`."""
    before, after, one = scaled(world, observations), scaled(world, following), np.ones((len(actions), 1))
    parts = one, before, actions, (after - before) / world.changes, np.square(actions), one, after, actions
    return np.hstack(parts, dtype=np.float32)


@kernel(fastmath=True)
def bar(world: World, room: Room, luck: Luck) -> None:
    """Draw the mask of `room.observation`. The outputs in `room.action` that it rules out sink below the rest."""
    if not len(world.masks.layer.weights):
        return
    predict(world.masks.layer, room.rows[len(room.rows) - len(world.motion.fields) :], room.activity, room.out)
    for index in range(len(room.action)):
        for lane in range(len(room.draws)):
            drawn = luck.uniform[room.draws[lane], len(room.observation) + index]
            if room.out[index, lane] > 1 - SURE + (2 * SURE - 1) * drawn:
                room.action[index, lane] -= 1e6


@kernel(fastmath=True, inline=False)
def step(world: World, room: Room, luck: Luck) -> None:
    """Take `room.action`, move `room.observation` on, and fill `room.outcome`."""
    rows, observation, action, draws, outcome, activity, out = room
    (size, lanes), inputs = observation.shape, len(world.motion.fields)
    before, changes, after = rows[1:], rows[inputs:], rows[2 * inputs :]
    rewards, endings, last_rewards, leverage = outcome[0], outcome[1], outcome[2], outcome[3]
    for index in range(size):
        for lane in range(lanes):
            before[index, lane] = observation[index, lane]
    for index in range(len(action)):
        copy, squared, given = before[size + index], changes[size + index], action[index]
        for lane in range(lanes):
            copy[lane], squared[lane] = given[lane], given[lane] * given[lane]
    predict(world.motion, rows, activity, out)

    furthest, place = activity[0], activity[1]
    for lane in range(lanes):
        furthest[lane] = 1
    for index in range(size):
        middle, reach = np.float32(world.ranges[0, index]), np.float32(world.ranges[1, index])
        change, noise, limit = np.float32(world.changes[index]), np.float32(world.noise[index]), np.float32(9) * reach
        for lane in range(lanes):
            place[lane] = luck.normal[draws[lane], index]
        for lane in range(lanes):
            moved = before[index, lane] + change * out[index, lane] + noise * place[lane] - middle
            moved = min(max(moved, -limit), limit)
            observation[index, lane], furthest[lane] = middle + moved, max(furthest[lane], abs(moved) / reach)
    _draw_discrete(world, observation, luck.uniform, draws)
    for index in range(size):
        change = np.float32(world.changes[index])
        for lane in range(lanes):
            changes[index, lane] = (observation[index, lane] - before[index, lane]) / change
    for lane in range(lanes):
        leverage[lane] = 4 * (furthest[lane] - 1) ** 2  # a linear law gives no sign of where it stops holding
    for index in range(world.fence.shape[1]):
        for lane in range(lanes):
            beyond = abs(after[index, lane] - world.fence[0, index]) / world.fence[1, index] - 1
            leverage[lane] += _FENCE * max(beyond, 0.0) ** 2
    for probe in out[size : size + PROBES]:
        for lane in range(lanes):
            leverage[lane] += probe[lane] * probe[lane]

    usual, unit, lowest, highest, lowest_last, highest_last = world.rewards
    predict(world.reward, rows, activity, out)
    for lane in range(lanes):
        rewards[lane] = min(max(usual + unit * out[0, lane], lowest), highest)
    if len(world.ending.weights):
        predict(world.ending, rows, activity, out)
        for lane in range(lanes):
            endings[lane] = 0.5 + 0.5 * tanh(0.5 * out[0, lane])
            last_rewards[lane] = min(max(out[1, lane], lowest_last), highest_last)


@kernel(fastmath=True)
def _draw_discrete(world: World, observation: np.ndarray, uniform: np.ndarray, draws: np.ndarray) -> None:
    """Predictions of discrete values are chances. Slight ones are least squares' spill, and are dropped."""
    centre, scale = world.scaling[0], world.scaling[1]
    for part in range(len(world.one_hot)):
        first, last = world.one_hot[part]
        for lane in range(len(draws)):
            total = 0.0
            for index in range(first, last):
                total += max(centre[index] + scale[index] * observation[index, lane] - 0.03, 1e-9)
            left = uniform[draws[lane], first] * total
            for index in range(first, last):
                chance = max(centre[index] + scale[index] * observation[index, lane] - 0.03, 1e-9)
                observation[index, lane], left = ((0 <= left < chance) - centre[index]) / scale[index], left - chance
    for index in range(len(observation)):
        if world.switches[index]:
            off, on = -centre[index] / scale[index], (1 - centre[index]) / scale[index]
            for lane in range(len(draws)):
                bar = off + (on - off) * (0.05 + 0.9 * uniform[draws[lane], index])
                observation[index, lane] = on if observation[index, lane] > bar else off
