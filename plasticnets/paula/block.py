"""The fused driver's working memory: a block of samples, one in each lane, and their way in and out of it."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula.lanes import WIDTH, Lanes, copy, grouped, room
from plasticnets.paula.tick import State
from plasticnets.paula.topology import Circuit

SPAN = 64  # the most ticks by which the first stage runs ahead

# Rows of `cells`: those of `State.neurons`, those that start at zero, and those that a tick overwrites.
POTENTIAL, RATE, M_0, M_1, SINCE = range(5)
BOUND_0, BOUND_1, SPIKE_SUM, POTENTIAL_SUM, SHORTENING_SUM = range(5, 10)
STEP, R, B, WINDOW_SHIFT, SPIKE, WINDOW, SHORTENING, ROWS = range(10, 18)  # STEP is η times the direction
R_BASE, B_BASE, WINDOW_MIN, WINDOW_MAX, RECEPTORS_0, RECEPTORS_1 = range(6)  # of `fixed`


class Block(NamedTuple):
    """In the first four, the lanes of each item lie side by side. Neurons are padded to whole vectors."""

    cells: Any  # (ROWS, neurons)
    line: Any  # (longest delay + 1, neurons): a ring of the currents that will arrive
    terminals: Any  # (3, terminals)
    weights: Any  # (1, synapses)
    ring: Any  # `line`, flattened
    fixed: Any  # (6, neurons), shared by the lanes
    fired: Any  # (SPAN + 1, vectors of neurons): a bit for each spike of the tick before
    late: Any  # (vectors of neurons,): a bit for each neuron that is outside its window


@kernel(allocates=True)
def make_block(circuit: Circuit, state: State, lanes: int) -> Block:
    neurons, receptors = circuit.stages[-1, 0], circuit.external_receptors
    fixed, line = np.zeros((6, neurons), np.float32), room(state.in_flight.shape[1] + 1, neurons * lanes)
    rows = circuit.r_base, circuit.b_base, circuit.window_min, circuit.window_max, receptors[0], receptors[1]
    for row, values in enumerate(rows):
        copy(values, fixed[row])
    return Block(
        room(ROWS, neurons * lanes),
        line,
        room(3, state.terminals.shape[2] * lanes),
        room(1, state.weights.shape[1] * lanes),
        line.reshape(-1),
        fixed,
        np.empty((SPAN + 1, neurons * lanes // WIDTH), np.uint16),
        np.empty(neurons * lanes // WIDTH, np.uint16),
    )


@kernel()
def lanes_of(record: np.ndarray, neuron: int, lanes: Lanes) -> Any:
    """A neuron's bits in `late`, or in a row of `fired`."""
    at = uint64(neuron) * uint64(len(lanes))
    return uint64(record[at // uint64(WIDTH)]) >> at % uint64(WIDTH) & uint64(2 ** len(lanes) - 1)


@kernel()
def deliver(block: Block, head: int, slot: int, sent: Any, lanes: Lanes) -> None:
    """Add to the delay line, whose row `head` arrives in this tick."""
    ring = grouped(block.ring, lanes)
    at = uint64(head * block.line.shape[1] // len(lanes)) + uint64(slot)
    ring[at - uint64(len(ring)) if at >= uint64(len(ring)) else at] += sent


@kernel(inline=False)
def to_lanes(source: np.ndarray, samples: np.ndarray, row: int, target: np.ndarray, lanes: Lanes) -> None:
    """From `source[samples, row]`, or from its only sample. Spare lanes repeat the last, and padding is zero."""
    items, count = grouped(target, lanes), source.shape[2]
    if len(source) == 1 or len(lanes) == 1:
        copy(source[min(samples[0], len(source) - 1), row], items)
    else:
        for at in range(count):
            for lane in range(len(lanes)):
                target[uint64(at * len(lanes) + lane)] = source[uint64(samples[min(lane, len(samples) - 1)]), row, at]
    items[count:] = 0


@kernel()
def from_lane(source: np.ndarray, lane: int, target: np.ndarray, lanes: Lanes) -> None:
    for at in range(len(target)):
        target[at] = source[uint64(at * len(lanes) + lane)]


@kernel()
def _parts(state: State) -> tuple[np.ndarray, ...]:
    return state.neurons, state.in_flight, state.terminals, state.weights.reshape(-1, 1, state.weights.shape[1])


@kernel()
def enter(state: State, samples: np.ndarray, block: Block, lanes: Lanes) -> None:
    for row in range(BOUND_0, STEP):
        block.cells[row][:] = 0
    block.line[-1][:] = 0
    for index, part in enumerate(_parts(state)):
        for row in range(part.shape[1]):
            to_lanes(part, samples, row, block[:4][index][row], lanes)


@kernel()
def leave(block: Block, ticks: int, state: State, samples: np.ndarray, lanes: Lanes) -> None:
    """One lane has its terminals and weights in `state` already."""
    for index in range(2 if len(lanes) == 1 else 4):
        part, rows, turn = _parts(state)[index], block[:4][index], (0, ticks, 0, 0)[index]
        for row in range(part.shape[1]):
            for lane, sample in enumerate(samples):
                from_lane(rows[(turn + row) % len(rows)], lane, part[sample, row], lanes)


@kernel()
def read_out(readout: np.ndarray, cells: np.ndarray, rows: Any, lane: int, out: np.ndarray, lanes: Lanes) -> None:
    for part, row in enumerate(rows):
        source, target = cells[row], out[part * len(readout) :]
        for index in range(len(readout)):
            target[index] = source[uint64(readout[index] * len(lanes) + lane)]
