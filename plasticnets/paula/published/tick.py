"""The torch tick: the definition of the published network, on any device."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from plasticnets.paula import equations as eq
from plasticnets.paula.equations import Constants
from plasticnets.paula.published.wiring import Wiring

SIGNALS = ("spikes", "potential", "window", "rate", "r", "b")


class State(NamedTuple):
    """All that passes. Each sample has weights and terminals of its own, so samples never affect each other."""

    neurons: Any  # (batch, 5, neurons): potential, mean rate, two modulator states, ticks since the last spike
    in_flight: Any  # (batch, longest delay, neurons): the current that arrives in 1, 2, ... ticks
    weights: Any  # (batch, synapses)
    terminals: Any  # (batch, 3, terminals): strength and two modulators


class TimedState(NamedTuple):
    """A `State` whose delays adapt."""

    neurons: Any
    in_flight: Any
    weights: Any
    terminals: Any
    timing: Any  # (batch, 2, synapses): the delay, not yet rounded, and the ticks since the synapse was active


def tick(
    wiring: Wiring, k: Constants, state: State | TimedState, inputs: Tensor, modulators: Tensor
) -> tuple[State | TimedState, tuple[Tensor, ...]]:
    """One tick for `inputs` (batch, inputs) and `modulators` (batch, 2). Also returns the `SIGNALS`."""
    potential, rate, m_0, m_1, since = state.neurons.unbind(1)
    owners, count = wiring.synapse_neuron, inputs.shape[1]

    def per_source(external: Tensor, row: int) -> Tensor:
        sources = torch.cat([external.expand(-1, count), state.terminals[:, row] * emitting], 1)
        return sources.index_select(1, wiring.source)

    def per_neuron(values: Tensor) -> Tensor:
        return torch.zeros_like(rate).index_add_(1, owners, values)

    def fed_back(row: int, error: Tensor) -> Tensor:
        sources = torch.nn.functional.pad(state.terminals[:, row], (count, 0))
        return sources.index_add_(1, wiring.source, eq.corrected(0.0, error, retrograde))[:, count:]

    emitting = eq.spike(since).index_select(1, wiring.terminal_neuron)
    signal = per_source(inputs * k.input_gain, 0)
    carried_0, carried_1 = per_source(modulators[:, :1], 1), per_source(modulators[:, 1:], 2)
    receptors_0, receptors_1 = wiring.synapse_receptors.unbind(1)
    m_0, m_1 = eq.modulator_state(m_0, m_1, per_neuron(carried_0 * receptors_0), per_neuron(carried_1 * receptors_1), k)
    rate = eq.mean_rate(rate, since, k)
    r, b = eq.threshold(wiring.r_base, m_0, m_1, k.r_0, k.r_1), eq.threshold(wiring.b_base, m_0, m_1, k.b_0, k.b_1)
    shift = eq.shift(m_0, m_1, k.window_0, k.window_1)
    window = eq.plasticity_window(rate, shift, wiring.window_min, wiring.window_max, k)

    slot, transmission = wiring.slot.expand_as(signal), wiring.transmission
    if isinstance(state, TimedState):
        delays = eq.whole(state.timing[:, 0]).long().clamp(0, len(wiring.transmissions) - 1)
        slot, transmission = delays * rate.shape[1] + owners, wiring.transmissions[delays]
    active, sent = signal > 0, eq.dendrite(signal, state.weights, wiring.synapse_offset, transmission)
    line = torch.nn.functional.pad(state.in_flight, (0, 0, 0, 1))
    line = line.flatten(1).scatter_add(1, slot, sent).view_as(line)
    potential, since = eq.regulated_soma(potential, since, line[:, 0], r, b, eq.time_constant(m_0, m_1, k), k)

    sign = eq.rewarded(eq.direction(eq.is_late(since, window), k), m_0, m_1, k).index_select(1, owners)
    error = signal - state.weights
    weights = eq.adapted(state.weights, error, wiring.synapse_offset**2, carried_0**2 + carried_1**2, k.eta * sign, k)
    retrograde = k.eta_retro * sign * active
    terminals = eq.bounded_terminal(fed_back(0, error), fed_back(1, carried_0), fed_back(2, carried_1))

    neurons = torch.stack([potential, rate, m_0, m_1, since], 1)
    parts = neurons, line[:, 1:].contiguous(), weights.where(active, state.weights), torch.stack(terminals, 1)
    signals = eq.spike(since), potential, window, rate, r, b
    if isinstance(state, State):
        return State(*parts), signals
    since, longest = since.index_select(1, owners), len(wiring.transmissions) - 1
    return TimedState(*parts, torch.stack(eq.retimed(*state.timing.unbind(1), active, since, longest, k), 1)), signals
