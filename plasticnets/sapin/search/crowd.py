"""The default grid's wave for many observations at once, each in a lane. Imagination spends its time here."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import new_wave, tanh, wire
from plasticnets.sapin.world.cells import multiply


class Crowd(NamedTuple):
    """A grid as matrices, and what passes through it. Lanes are the last axis."""

    rescaling: np.ndarray  # (2, size): the offset and the factor from the world's scale to the grid's
    fields: np.ndarray  # (2 * inputs, 1 + size): each input cell's error, and then each one's gate times its gain
    feeds: np.ndarray  # (processing cells, inputs): the links from the input cells
    links: np.ndarray  # (processing cells, processing cells): from each of the first axis to each of the second
    tuning: np.ndarray  # (2, processing cells): expectations and gains
    heard: np.ndarray  # what the readout weighs: 1, the scaled observation, and each cell's signal
    sensed: np.ndarray  # what `fields` gives
    drive: np.ndarray
    activation: np.ndarray
    best: np.ndarray  # (2, lanes): the winner's |V|, and what it sends
    winners: np.ndarray
    runs: np.ndarray  # where the outputs of each choice begin, and the last ones end; empty for a Box
    kept: float  # the share of a round's drive that is sent again


def new_crowd(grid: Grid, scaling: np.ndarray, lanes: int) -> Crowd:
    """For observations that come in this `scaling`."""
    wave, cells, inputs, inner = new_wave(grid), len(grid.positions), len(grid.receptors), grid.processing
    wire(grid, wave)
    links, senders = np.zeros((cells, cells)), np.repeat(np.arange(cells), np.diff(wave.first_link).astype(int))
    links[senders, wave.links[: len(senders), 0]] = wave.weights[: len(senders)]
    errors = np.column_stack([-grid.expectations[:inputs], grid.receptors])
    fields = np.vstack([errors, np.roll(grid.gates, 1, axis=1) * grid.gains[:inputs, None]])
    rescaling = np.stack([scaling[0] - grid.scaling[0], scaling[1]]) / grid.scaling[1]
    tuning = np.stack([grid.expectations[inner], grid.gains[inner]])
    fixed = rescaling, fields, links[:inputs, inner].T, links[inner, inner], tuning
    count, splits = inner.stop - inner.start, [at + 1 for at in range(grid.outputs) if grid.splits >> at & 1]
    heights = grid.readout.shape[1], 2 * inputs, count, count, 2
    arrays = [np.ascontiguousarray(part, np.float32) for part in fixed]
    arrays += [np.ones((height, lanes), np.float32) for height in heights]
    runs = np.array([0, *splits, grid.outputs] if len(grid.readout) == grid.outputs else [], int)
    return Crowd._make([*arrays, np.zeros(lanes, np.uint32), runs, float(grid.repeat)])


@kernel(fastmath=True, inline=False)
def hear(crowd: Crowd, observations: np.ndarray) -> None:
    """Fill `crowd.heard`, as `sense` and `propagate` do."""
    (size, lanes), inputs = observations.shape, len(crowd.fields) // 2
    scaled, signals, errors, gates = crowd.heard[1:], crowd.heard[1 + size :], crowd.sensed, crowd.sensed[inputs:]
    for index in range(size):
        offset, factor = crowd.rescaling[0, index], crowd.rescaling[1, index]
        for lane in range(lanes):
            scaled[index, lane] = offset + factor * observations[index, lane]
    if not inputs:
        return
    multiply(crowd.fields, crowd.heard[: 1 + size], crowd.sensed)
    for cell in range(inputs):
        for lane in range(lanes):
            signals[cell, lane] = tanh(errors[cell, lane] * gates[cell, lane])
    if len(crowd.links):
        multiply(crowd.feeds, signals[:inputs], crowd.drive)
        _take_turns(crowd, signals[inputs:])


@kernel(fastmath=True)
def _take_turns(crowd: Crowd, signals: np.ndarray) -> None:
    """In each lane, the waiting cell with the largest |V| becomes active next. A waiting cell's signal is 2."""
    drive, activation, winners, kept = crowd.drive, crowd.activation, crowd.winners, np.float32(crowd.kept)
    count, lanes = drive.shape
    largest, sent, waiting = crowd.best[0], crowd.best[1], np.float32(2)
    for cell in range(count):
        for lane in range(lanes):
            activation[cell, lane], signals[cell, lane] = 0, waiting
    for _ in range(count):
        for lane in range(lanes):
            largest[lane] = -1
        for cell in range(count):
            expectation, gain, name = crowd.tuning[0, cell], crowd.tuning[1, cell], np.uint32(cell)
            for lane in range(lanes):
                value = activation[cell, lane] + drive[cell, lane]
                wins = (signals[cell, lane] == waiting) & (abs(value) > largest[lane])
                activation[cell, lane] = value
                largest[lane] = abs(value) if wins else largest[lane]
                winners[lane] = name if wins else winners[lane]
                sent[lane] = gain * (value - expectation) if wins else sent[lane]
        for lane in range(lanes):
            sent[lane] = tanh(sent[lane])
        for cell in range(count):
            for lane in range(lanes):
                signals[cell, lane] = sent[lane] if winners[lane] == cell else signals[cell, lane]
                drive[cell, lane] *= kept
        for sender in range(count):
            for cell in range(count):
                weight = crowd.links[sender, cell]
                if weight != 0:
                    for lane in range(lanes):
                        if winners[lane] == sender:
                            drive[cell, lane] += weight * sent[lane]


@kernel(fastmath=True)
def settle(crowd: Crowd, outputs: np.ndarray) -> None:
    """Turn what the readout gives into actions, as `choose` does."""
    if not len(crowd.runs):
        for index in range(len(outputs)):
            for lane in range(outputs.shape[1]):
                outputs[index, lane] = tanh(outputs[index, lane])
    largest, winners = crowd.best[0], crowd.winners
    for run in range(len(crowd.runs) - 1):
        rivals = outputs[crowd.runs[run] : crowd.runs[run + 1]]
        for index in range(len(rivals)):
            for lane in range(outputs.shape[1]):
                wins = (index == 0) | (rivals[index, lane] >= largest[lane])
                winners[lane] = np.uint32(index) if wins else winners[lane]
                largest[lane] = rivals[index, lane] if wins else largest[lane]
        for index in range(len(rivals)):
            for lane in range(outputs.shape[1]):
                rivals[index, lane] = winners[lane] == index
