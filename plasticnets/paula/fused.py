"""The fused CPU driver: all ticks of one sample while its state is in cache, touching only the active synapses."""

from typing import Any

import numpy as np
from numba import uint64
from numba.np.unsafe.ndarray import to_fixed_tuple

from plasticnets.compiled import kernel
from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.tick import State
from plasticnets.paula.topology import Wiring

_CONSTANTS = len(Constants._fields)
_SPARE_ROWS = 16  # of the delay line, which slides along them and is moved back when they run out

# Rows of the work arrays. Loops are short and touch few rows, or the compiler would not vectorise them.
SPIKE, POTENTIAL, WINDOW, RATE, R, B, SHORTENING, SIGN, BOUND_0, BOUND_1, SUMS = range(11)
SIGNAL, WEIGHT, OFFSET, TRANSMISSION, M_SQUARED, SCRATCH, ERROR, CARRIED_0, CARRIED_1 = range(9)
SYNAPSE, OWNER, SLOT, SOURCE = range(4)  # the columns of `places` and of `Wiring.links`


@kernel(allocates=True)
def simulate(
    wiring: Wiring,
    constants: np.ndarray,
    inputs: np.ndarray,
    modulators: np.ndarray,
    ticks: int,
    before: State,
    after: State,
    recorded: np.ndarray,
    traces: np.ndarray,
    features: np.ndarray,
    summary: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Run samples `start` to `stop`. An axis of length 1 stands for all samples or ticks; empty outputs are skipped.

    inputs (batch, ticks, inputs); modulators (batch, ticks, 2); traces (recorded, batch, ticks, neurons);
    features (batch, ticks, 3 × readout); summary (batch, 3 × readout).
    """
    k = unpack(constants)
    _, depth, neurons = before.in_flight.shape
    work, line = np.empty((SUMS + 3, neurons), np.float32), np.empty((depth + 1 + _SPARE_ROWS) * neurons, np.float32)
    fired = np.empty(neurons + 1, np.uint32)
    # The active synapses, packed: first the external ones, then those whose sender has just fired.
    values, places = np.empty((9, len(wiring.source) + 1), np.float32), np.empty((len(wiring.source) + 1, 4), np.uint32)
    for sample in range(start, stop):
        old, new = min(sample, len(before.weights) - 1), min(sample, len(after.weights) - 1)
        cells, weights, terminals = after.neurons[new], after.weights[new], after.terminals[new]
        copy(before.neurons[old].ravel(), cells.ravel())
        copy(before.weights[old], weights)
        copy(before.terminals[old].ravel(), terminals.ravel())
        copy(before.in_flight[old].ravel(), line)
        line[depth * neurons : (depth + min(ticks, 1 + _SPARE_ROWS)) * neurons] = 0
        work[SUMS:] = 0
        now = _run(
            wiring, k, inputs[sample], modulators[min(sample, len(modulators) - 1)], ticks, cells, weights, terminals,
            line, work, fired, values, places, recorded, traces, features, sample,
        )  # fmt: skip
        copy(line[now : now + depth * neurons], after.in_flight[new].ravel())
        if len(summary):
            work[SUMS:] /= np.float32(ticks)
            _read_out(wiring.readout, work[SUMS], work[SUMS + 1], work[SUMS + 2], summary[sample])


@kernel()
def _run(
    wiring: Wiring,
    k: Constants,
    inputs: np.ndarray,
    modulators: np.ndarray,
    ticks: int,
    cells: np.ndarray,
    weights: np.ndarray,
    terminals: np.ndarray,
    line: np.ndarray,
    work: np.ndarray,
    fired: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    recorded: np.ndarray,
    traces: np.ndarray,
    features: np.ndarray,
    sample: int,
) -> int:
    """Returns where in `line` the next tick's current lies."""
    neurons, now, external = cells.shape[1], 0, 0
    for tick in range(ticks):
        m_0, m_1 = modulators[min(tick, len(modulators) - 1)]
        if tick < len(inputs):
            _unpack_weights(values, places, external, weights)
            external = _pack_external(wiring, k, inputs[tick], weights, values, places)
        if tick < max(len(inputs), len(modulators)):
            values[M_SQUARED, :external] = m_0 * m_0 + m_1 * m_1
        _scale(wiring.external_receptors[0], m_0, work[BOUND_0])
        _scale(wiring.external_receptors[1], m_1, work[BOUND_1])
        active = _pack_internal(wiring, cells[4], weights, terminals, fired, work, values, places, external)
        if now > _SPARE_ROWS * neurons:
            copy(line[now:], line)
            line[len(line) - now :] = 0
            now = 0
        _send(values, places, active, line[now:])
        _update_neurons(wiring, k, cells, line[now : now + neurons], work)
        now += neurons
        _adapt(k, work[SIGN], values, places, active)
        _feed_back(k, values, places, external, active, weights, terminals)
        for trace in range(len(recorded)):
            row = recorded[trace]
            copy(cells[0] if row == POTENTIAL else cells[1] if row == RATE else work[row], traces[trace, sample, tick])
        if len(features):
            _read_out(wiring.readout, work[SPIKE], cells[0], work[SHORTENING], features[sample, tick])
    _unpack_weights(values, places, external, weights)
    return now


@kernel()
def unpack(constants: np.ndarray) -> Constants:
    """They come as an array, which numba takes in more quickly than a tuple."""
    return Constants(*to_fixed_tuple(constants, _CONSTANTS))  # type: ignore[call-arg]


@kernel()
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@kernel()
def _scale(source: np.ndarray, factor: float, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index] * factor


@kernel()
def _pack_external(
    wiring: Wiring, k: Constants, inputs: np.ndarray, weights: np.ndarray, values: np.ndarray, places: np.ndarray
) -> int:
    count = uint64(0)
    for link in range(wiring.first_of_sender[0]):
        signal = inputs[wiring.links[link, SOURCE]] * k.input_gain
        if signal > 0:
            _pack(wiring, link, signal, weights, values, places, count)
            count += uint64(1)
    return int(np.int64(count))


@kernel()
def _pack(
    wiring: Wiring, link: int, signal: float, weights: np.ndarray, values: np.ndarray, places: np.ndarray, at: Any
) -> None:
    row, place = wiring.links[link], places[at]
    synapse, owner, slot, source = row[0], row[1], row[2], row[3]  # read before any write, so that they move as one
    weight, offset, transmission = weights[synapse], wiring.link_values[link, 0], wiring.link_values[link, 1]
    place[0], place[1], place[2], place[3] = synapse, owner, slot, source
    values[SIGNAL, at], values[WEIGHT, at], values[OFFSET, at] = signal, weight, offset
    values[TRANSMISSION, at] = transmission


@kernel()
def _pack_internal(
    wiring: Wiring,
    since: np.ndarray,
    weights: np.ndarray,
    terminals: np.ndarray,
    fired: np.ndarray,
    work: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    external: int,
) -> int:
    """Also binds the modulators that these synapses carry, active or not."""
    senders, count = uint64(0), uint64(external)
    for neuron in range(len(since)):
        fired[senders] = neuron
        senders += uint64(since[neuron] == 0)
    for sender in fired[:senders]:
        for link in range(uint64(wiring.first_of_sender[sender]), uint64(wiring.first_of_sender[sender + 1])):
            terminal, owner = wiring.links[link, SOURCE], wiring.links[link, OWNER]
            signal, m_0, m_1 = terminals[0, terminal], terminals[1, terminal], terminals[2, terminal]
            work[BOUND_0, owner] += m_0 * wiring.link_values[link, 2]
            work[BOUND_1, owner] += m_1 * wiring.link_values[link, 3]
            if signal > 0:
                _pack(wiring, link, signal, weights, values, places, count)
                values[CARRIED_0, count], values[CARRIED_1, count] = m_0, m_1
                values[M_SQUARED, count] = m_0 * m_0 + m_1 * m_1
                count += uint64(1)
    return int(np.int64(count))


@kernel()
def _send(values: np.ndarray, places: np.ndarray, count: int, line: np.ndarray) -> None:
    for at in range(count):
        values[SCRATCH, at] = eq.dendrite(
            values[SIGNAL, at], values[WEIGHT, at], values[OFFSET, at], values[TRANSMISSION, at]
        )
    for at in range(count):
        line[places[at, SLOT]] += values[SCRATCH, at]


@kernel()
def _update_neurons(wiring: Wiring, k: Constants, cells: np.ndarray, current: np.ndarray, work: np.ndarray) -> None:
    potential, rate, m_0, m_1, since = cells[0], cells[1], cells[2], cells[3], cells[4]
    low, high, neurons = wiring.window_min, wiring.window_max, len(current)
    for n in range(neurons):
        m_0[n], m_1[n] = eq.modulator_state(m_0[n], m_1[n], work[BOUND_0, n], work[BOUND_1, n], k)
    for n in range(neurons):
        rate[n] = eq.mean_rate(rate[n], since[n], k)
    for n in range(neurons):
        work[R, n] = eq.threshold(wiring.r_base[n], m_0[n], m_1[n], k.r_0, k.r_1)
    for n in range(neurons):
        work[B, n] = eq.threshold(wiring.b_base[n], m_0[n], m_1[n], k.b_0, k.b_1)
    for n in range(neurons):
        work[WINDOW, n] = eq.plasticity_window(rate[n], m_0[n], m_1[n], low[n], high[n], k)
    for n in range(neurons):
        potential[n], since[n] = eq.soma(potential[n], since[n], current[n], work[R, n], work[B, n], k)
    for n in range(neurons):
        work[SIGN, n] = eq.direction(since[n], work[WINDOW, n], k)
    for n in range(neurons):
        work[SPIKE, n] = eq.spike(since[n])
        work[SUMS, n] += work[SPIKE, n]
    for n in range(neurons):
        work[SUMS + 1, n] += potential[n]
    for n in range(neurons):
        work[SHORTENING, n] = eq.shortening(work[WINDOW, n], low[n], high[n])
        work[SUMS + 2, n] += work[SHORTENING, n]


@kernel()
def _adapt(k: Constants, signs: np.ndarray, values: np.ndarray, places: np.ndarray, count: int) -> None:
    for at in range(count):
        values[SCRATCH, at] = signs[places[at, OWNER]]
    for at in range(count):
        weight = values[WEIGHT, at]
        error = values[ERROR, at] = values[SIGNAL, at] - weight
        values[WEIGHT, at] = eq.adapted(
            weight, error, values[OFFSET, at], values[M_SQUARED, at], values[SCRATCH, at], k
        )


@kernel()
def _unpack_weights(values: np.ndarray, places: np.ndarray, count: int, weights: np.ndarray) -> None:
    for at in range(count):
        weights[places[at, SYNAPSE]] = values[WEIGHT, at]


@kernel()
def _feed_back(
    k: Constants,
    values: np.ndarray,
    places: np.ndarray,
    start: int,
    stop: int,
    weights: np.ndarray,
    terminals: np.ndarray,
) -> None:
    within_bounds = True
    for at in range(uint64(start), uint64(stop)):
        weights[places[at, SYNAPSE]] = values[WEIGHT, at]
        t, step = places[at, SOURCE], k.eta_retro * values[SCRATCH, at]
        strength = terminals[0, t] = eq.corrected(terminals[0, t], values[ERROR, at], step)
        m_0 = terminals[1, t] = eq.corrected(terminals[1, t], values[CARRIED_0, at], step)
        m_1 = terminals[2, t] = eq.corrected(terminals[2, t], values[CARRIED_1, at], step)
        within_bounds &= eq.bounded_terminal(strength, m_0, m_1) == (strength, m_0, m_1)
    if within_bounds:
        return
    for at in range(uint64(start), uint64(stop)):
        t = places[at, SOURCE]
        terminals[0, t], terminals[1, t], terminals[2, t] = eq.bounded_terminal(
            terminals[0, t], terminals[1, t], terminals[2, t]
        )


@kernel()
def _read_out(
    readout: np.ndarray, spikes: np.ndarray, potential: np.ndarray, window: np.ndarray, out: np.ndarray
) -> None:
    count = len(readout)
    for part, source in enumerate((spikes, potential, window)):
        target = out[part * count :]
        for index in range(count):
            target[index] = source[uint64(readout[index])]
