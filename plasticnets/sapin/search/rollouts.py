"""Episodes imagined in the world model."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import Wave, choose, new_wave, wire
from plasticnets.sapin.search.objective import Objective, valued_step
from plasticnets.sapin.world.masks import foresee
from plasticnets.sapin.world.model import Room, World, new_room

_LONGEST, _TAIL = 400, 100  # the rest of a longer episode is taken to go as the last of these steps did
_TRACES = 0.95, 0.6  # long traces see past a poor value estimate, and short ones are less noisy


class Luck(NamedTuple):
    """Random numbers, (any length, size). Rivals get the same ones, so that only their own differences show."""

    normal: np.ndarray
    uniform: np.ndarray  # with more columns: one for each action if there are masks, and whether the episode goes on


@kernel(fastmath=True)
def act(grid: Grid, world: World, room: Room, wave: Wave, uniform: np.ndarray) -> None:
    """Choose among the actions that the model takes to be allowed."""
    if len(world.masks.layer.weights):
        foresee(world.masks, room.observation, room.masking, uniform[len(room.observation) :], wave.barred)
    choose(grid, room.observation, wave, room.action)


@kernel(allocates=True, fastmath=True)
def race(
    grid: Grid,
    readouts: np.ndarray,
    world: World,
    objective: Objective,
    starts: np.ndarray,
    luck: Luck,
    bar: np.ndarray,
) -> tuple[np.ndarray, int]:
    """The objective of each readout from each start, and the steps imagined.

    A readout is given up, with minus infinity for the rest, once its sum up to a start is below that start's `bar`.
    """
    wave, room, steps = new_wave(grid), new_room(world), 0
    scores = np.full((len(readouts), len(starts)), -1e300)
    wire(grid, wave)
    for rival in range(len(readouts)):
        playing, total = Grid(*grid[:7], readouts[rival], *grid[8:]), 0.0  # type: ignore[arg-type]
        for start in range(len(starts)):
            for index in range(starts.shape[1]):
                room.observation[index] = starts[start, index]
            score, alive, lost, before_tail, mass = 0.0, 1.0, 0.0, 0.0, 1.0
            for now in range(min(objective.horizon, _LONGEST)):
                if now == _LONGEST - _TAIL:
                    before_tail, mass = score, alive + lost
                lost *= 1 - objective.lost_ending
                if alive > 1e-3:
                    at, steps = (97 * start + now) % len(luck.normal), steps + 1
                    act(playing, world, room, wave, luck.uniform[at])
                    gain, going_on, straying = valued_step(world, objective, room, luck.normal[at], luck.uniform[at])
                    score, lost, alive = score + alive * gain, lost + alive * straying, alive * going_on
                    if alive <= 1e-3:  # what is left must not vanish, which would pass for an ending
                        lost, alive = lost + alive, 0.0
                score += lost * objective.lost_reward
            score += (
                (score - before_tail) * max(objective.horizon - _LONGEST, 0) / _TAIL * (alive + lost) / max(mass, 1e-9)
            )
            scores[rival, start], total = score, total + score
            if total < bar[start]:
                break
    return scores, steps


@kernel(fastmath=True)
def _appraise(wave: Wave, sources: int, critic: np.ndarray, features: np.ndarray) -> float:
    """The critic reads what the readout does, and the squares of the cells' signals."""
    squared, value = wave.heard[2 * sources - len(critic) :], 0.0
    for index in range(sources):
        features[index] = wave.heard[index]
    for index in range(len(critic) - sources):
        features[sources + index] = squared[index] * squared[index]
    for index in range(len(critic)):
        value += critic[index] * features[index]
    return value


@kernel(allocates=True, fastmath=True)
def practise(
    grid: Grid,
    critic: np.ndarray,
    world: World,
    objective: Objective,
    discount: float,
    starts: np.ndarray,
    luck: Luck,
    noise: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Two short runs from each start, with opposite `noise` (starts, steps, action size) on the outputs.

    Returns for each step the critic's features, the noise, and (advantage over each trace, value, start's index);
    and which starts have been moved to where a run that is still going has stopped.
    Values count from that of getting the usual reward for ever, which keeps them small.
    """
    pairs, length, actions = noise.shape
    wave, room, sources, rows = new_wave(grid), new_room(world), grid.readout.shape[1], 0
    features = np.empty((2 * pairs * length + 1, len(critic)), np.float32)
    tried, advantages = np.empty((len(features), actions), np.float32), np.empty((len(features), 4), np.float32)
    usual, going = world.rewards[0], np.zeros(pairs, np.bool_)
    over = -usual / (1 - discount)
    if_lost = over + objective.lost_reward / (1 - discount * (1 - objective.lost_ending))
    lowest = min(over + world.rewards[2] / (1 - discount), over + world.rewards[4])
    highest = max(over + (world.rewards[3] + objective.drive) / (1 - discount), over + world.rewards[5])
    wire(grid, wave)
    for run in range(2 * pairs):
        pair, first, on, going_on = run // 2, rows, True, 0.0
        for index in range(starts.shape[1]):
            room.observation[index] = starts[pair, index]
        for now in range(length + 1):
            for index in range(actions):
                wave.noise[index] = tried[rows, index] = (1 - 2 * (run % 2)) * noise[pair, now % length, index]
            at = (pair * length + now) % len(luck.normal)
            act(grid, world, room, wave, luck.uniform[at])
            value = min(max(_appraise(wave, sources, critic, features[rows]), lowest), highest)
            if now:
                advantages[rows - 1, 0] += discount * going_on * value
            if now == length or not on:
                break
            gain, going_on, lost = valued_step(world, objective, room, luck.normal[at], luck.uniform[at])
            ending = max(1 - going_on - lost, 0.0)
            advantages[rows, 0] = gain - going_on * usual + ending * over + lost * if_lost - value
            advantages[rows, 2], advantages[rows, 3] = value, pair
            on, rows = luck.uniform[at, -1] < going_on, rows + 1
        long = short = 0.0
        for row in range(rows - 1, first - 1, -1):
            surprise = advantages[row, 0]
            long, short = surprise + discount * _TRACES[0] * long, surprise + discount * _TRACES[1] * short
            advantages[row, 0], advantages[row, 1] = long, short
        if on and run % 2:
            going[pair] = True
            for index in range(starts.shape[1]):
                starts[pair, index] = room.observation[index]
    return features[:rows], tried[:rows], advantages[:rows], going
