"""The work that a network does for each sample, counted as NeuroBench does."""

import math
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from plasticnets.paula.chunks import CHUNK_VALUES
from plasticnets.paula.competitive.currents import levels_of, sensed
from plasticnets.paula.competitive.series.network import SeriesNetwork
from plasticnets.paula.competitive.stack import Stack
from plasticnets.paula.connections import channels_of, layers_of, patches_of
from plasticnets.paula.published.network import PublishedNetwork


class Cost(NamedTuple):
    """Whole numbers, (batch,) each."""

    spikes: Tensor
    synaptic_operations: Tensor  # effective ones, in which neither the signal nor the weight is zero
    multiply_adds: Tensor  # dense ones: all that hardware does if it passes over no zero
    accumulates: Tensor  # those of the effective ones whose signals are all 0 or ±1, and so need no multiplication

    @classmethod
    def of_spikes(cls, spikes: Tensor) -> Self:
        return cls(spikes.long(), *torch.zeros(3, len(spikes), dtype=torch.int64, device=spikes.device))

    @classmethod
    def of_synapses(cls, signals: Tensor, effective: Tensor, dense: int) -> Self:
        """Of one layer that gets `signals` (batch, ...)."""
        binary, effective = ((signals == 0) | (signals.abs() == 1)).flatten(1).all(1), effective.long()
        return cls(0 * effective, effective, torch.full_like(effective, dense), effective * binary)

    @classmethod
    def of_product(cls, signals: Tensor, weights: Tensor) -> Self:
        """Of `signals` (batch, ..., inputs) @ `weights` (inputs, outputs)."""
        rows = signals.unsqueeze(1).flatten(1, -2)
        effective = (rows.count_nonzero(1) * weights.count_nonzero(1)).sum(1)
        return cls.of_synapses(signals, effective, rows.shape[1] * weights.numel())

    @classmethod
    def total(cls, parts: list[Self]) -> Self:
        return cls(*[sum(counts[1:], counts[0]) for counts in zip(*parts, strict=True)])

    @classmethod
    def joined(cls, batches: list[Self]) -> Self:
        return cls(*[torch.cat(counts) for counts in zip(*batches, strict=True)])


def cost_of(network: Any, inputs: Tensor, ticks: int) -> Cost:
    """`inputs` are (batch, ticks or 1, input size)."""
    network.check_device(inputs)
    if not len(inputs):
        return Cost.of_spikes(inputs.new_zeros(0))
    count: Any = {PublishedNetwork: _of_graph, SeriesNetwork: _of_lines}.get(type(network), _of_maps)
    held = inputs[0].numel() + network.neurons * inputs.shape[1] + sum(map(math.prod, network.state_shapes))
    return Cost.joined([count(network, part, ticks) for part in inputs.split(1 + CHUNK_VALUES // held)])


def _spikes(network: Any, inputs: Tensor, ticks: int) -> tuple[Tensor, Tensor]:
    """How often each neuron fires, and whether it does at the last tick. In pieces, so that memory stays flat."""
    piece, state, counts = 1 + CHUNK_VALUES // (len(inputs) * network.neurons), None, torch.tensor(0)
    for now in range(0, ticks, piece):
        given = inputs[:, now : now + piece] if inputs.shape[1] > 1 else inputs
        traces, state = network.advance(given, None, min(piece, ticks - now), state, ("spikes",))
        counts = counts + traces["spikes"].sum(1).long()
    return counts, traces["spikes"][:, -1].long()


def _of_graph(network: PublishedNetwork, inputs: Tensor, ticks: int) -> Cost:
    """Weights adapt, so each synapse works at every tick. Those that start at zero count as absent."""
    graph, (spikes, latest), signals = network.tensors, _spikes(network, inputs, ticks), network.checked(inputs)
    present = graph["source"][graph["synapse_weight"] + graph["synapse_offset"] != 0]
    listeners = present.bincount(minlength=network.inputs + len(graph["terminal_neuron"]))
    active = signals.count_nonzero(1) * (ticks // inputs.shape[1])
    external = Cost.of_synapses(signals, (active * listeners[: network.inputs]).sum(1), ticks * len(graph["source"]))
    sent = (spikes - latest)[:, graph["terminal_neuron"]] * (graph["terminal_strength"] > 0)
    recurrent = Cost.of_synapses(latest, (sent * listeners[network.inputs :]).sum(1), 0)
    return Cost.total([Cost.of_spikes(spikes.sum(1)), external, recurrent])


def _of_lines(network: SeriesNetwork, inputs: Tensor, ticks: int) -> Cost:
    spikes, series = _spikes(network, inputs, ticks)[0].sum(1).cpu(), network.checked(inputs)
    mixing, filters = network.tensors["mixing"].cpu().flatten(0, 1).T, network.tensors["filters"].cpu()
    parts = [Cost.of_spikes(spikes), Cost.of_product(torch.from_numpy(channels_of(network, series)), mixing)]
    for patches, weights in zip(patches_of(network, series), filters, strict=True):
        parts.append(Cost.of_product(patches, weights.transpose(0, 1).flatten(1)))
    return Cost(*[counts.to(inputs.device) for counts in Cost.total(parts)])


def _of_maps(network: Any, inputs: Tensor, ticks: int) -> Cost:
    """As `forward` works: each layer's currents are found once for an image, and it runs for its share of the ticks."""
    layers, constant = layers_of(network), inputs.shape[1] == 1 and ticks == network.settings.ticks
    if isinstance(network, Stack) and not constant:
        raise ValueError("cost counts a network of several layers on single images, not on a series of them")
    parts = [] if constant else [Cost.of_spikes(_spikes(network, inputs, ticks)[0].sum(1))]
    x = network.checked(inputs)
    for layer in layers:
        bank, images = layer.bank(layer.tensors), x.reshape(-1, *layer.plan.image_shape)
        parts.append(Cost(*[counts.view(len(x), -1).sum(1) for counts in _of_filters(bank, images)]))
        if constant:
            pooled = layer.count(x)
            parts.append(Cost.of_spikes(layer.tensors["counts"].long()[levels_of(bank, images).int()].sum((1, 2, 3))))
        if layer is not layers[-1]:
            axes, x = layer.tensors["axes"], layer.passed_on(pooled)
            parts.append(Cost.of_product(pooled.unflatten(1, (-1, len(axes))), axes))
    return Cost.total(parts)


def _of_filters(bank: Any, images: Tensor) -> Cost:
    """A flat patch is normalised to zeros. An on and an off neuron share one product."""
    images, filters, gain, _ = sensed(bank, images)
    fan_out = filters.count_nonzero(0)[None].double()
    by_place = functional.conv2d((images != 0).double(), fan_out, stride=bank.stride).round() * (gain != 0)
    effective = by_place.sum((1, 2, 3)).long()
    return Cost(0 * effective, effective, torch.full_like(effective, gain[0].numel() * filters.numel()), 0 * effective)
