"""The fused driver's working memory: a block of samples, one in each lane, and their way in and out of it."""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from plasticnets.compiled import kernel
from plasticnets.paula.published.tick import State
from plasticnets.paula.published.wiring import Circuit
from plasticnets.paula.simd.lanes import WIDTH, Lanes, copy, grouped, room

SPAN = 10  # the most ticks by which a stage runs ahead of the next
RECORD = 16  # room for a span, and a spare place

# Rows of `cells`: those of `State.neurons`, those that start at zero, and those that a tick overwrites.
POTENTIAL, RATE, M_0, M_1, SINCE = range(5)
SPIKE_SUM, POTENTIAL_SUM, SHORTENING_SUM = range(5, 8)
STEP, R, B, SPIKE, WINDOW, SHORTENING, ROWS = range(8, 15)  # STEP is η times the direction
R_BASE, B_BASE, WINDOW_MIN, WINDOW_MAX, RECEPTORS_0, RECEPTORS_1 = range(6)  # of `fixed`


class Block(NamedTuple):
    """In the first four, the lanes of each item lie side by side. Neurons are padded to whole vectors."""

    cells: Any  # (ROWS, neurons)
    line: Any  # (longest delay + 1, neurons): a ring of the currents that will arrive
    terminals: Any  # (3, terminals)
    weights: Any  # (1, synapses)
    ring: Any  # `line`, flattened
    fixed: Any  # (6, neurons), shared by the lanes
    bound: Any  # (2, neurons): the modulators that spikes bring
    fired: Any  # for each vector of neurons and each tick of the span, a bit for each spike of the tick before
    late: Any  # likewise, a bit for each neuron that is outside its window


class Span(NamedTuple):
    """Ticks under constant input."""

    start: int
    ticks: int
    horizon: int  # a current that arrives this many ticks after the start is never seen
    resumes: bool  # whether it goes on from a span with the same input
    pauses: bool  # whether another goes on from it
    watched: bool  # whether its signals are recorded
    m_0: Any  # the external modulators
    m_1: Any


@kernel(allocates=True)
def make_block(circuit: Circuit, state: State, lanes: int) -> Block:
    """It is one allocation, which malloc keeps for the next call."""
    neurons, receptors = circuit.stages[-1, 0], circuit.external_receptors
    fixed, record = np.zeros((6, neurons), np.float32), np.zeros((2, neurons * lanes // WIDTH * RECORD), np.uint16)
    rows = circuit.r_base, circuit.b_base, circuit.window_min, circuit.window_max, receptors[0], receptors[1]
    for row, values in enumerate(rows):
        copy(values, fixed[row])
    width, terminals, synapses = neurons * lanes, state.terminals.shape[2] * lanes, state.weights.shape[1] * lanes
    line_end = ROWS + state.in_flight.shape[1] + 1
    rest = (line_end + 2) * width
    whole = room(1, rest + 3 * terminals + synapses)[0]
    by_neuron = whole[:rest].reshape(-1, width)
    by_neuron[line_end:] = 0
    return Block(
        by_neuron[:ROWS],
        by_neuron[ROWS:line_end],
        whole[rest : rest + 3 * terminals].reshape(3, terminals),
        whole[rest + 3 * terminals :].reshape(1, synapses),
        whole[ROWS * width : line_end * width],
        fixed,
        by_neuron[line_end:],
        record[0],
        record[1],
    )


@kernel()
def moment(vector: Any, tick: int) -> Any:
    """The place of a vector of neurons and a tick in `fired` and `late`."""
    return uint64(vector) * uint64(RECORD) + uint64(tick)


@kernel()
def lanes_of(record: np.ndarray, neuron: int, tick: int, lanes: Lanes) -> Any:
    """A neuron's bits in `fired` or `late`."""
    at = uint64(neuron) * uint64(len(lanes))
    return uint64(record[moment(at // uint64(WIDTH), tick)]) >> at % uint64(WIDTH) & uint64(2 ** len(lanes) - 1)


@kernel()
def head_at(block: Block, span: Span, tick: int) -> int:
    """The row of the delay line that arrives."""
    return (span.start + tick) % len(block.line)


@kernel()
def deliver(block: Block, head: int, slot: int, sent: Any, lanes: Lanes) -> None:
    """Add the current of an input or a spike to its slot of the delay line, of which row `head` arrives now."""
    ring, at = grouped(block.ring, lanes), uint64(head * block.line.shape[1] // len(lanes)) + uint64(slot)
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
    for row in range(SPIKE_SUM, STEP):
        block.cells[row][:] = 0
    for row in range(state.in_flight.shape[1], len(block.line)):
        block.line[row][:] = 0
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
