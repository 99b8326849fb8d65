"""What a host does before, between and after the stages of an exported graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from plasticnets.neuromorphic.parts import highest_level, parts_of
from plasticnets.paula.competitive.currents import STEPS_A_THRESHOLD, levels_after, sensed
from plasticnets.paula.competitive.layer import inhibited
from plasticnets.paula.competitive.pooling import pooled
from plasticnets.paula.competitive.series.tick import PAIRS
from plasticnets.paula.competitive.stack import Storey
from plasticnets.paula.connections import layers_of, patches_of
from plasticnets.tensors import as_float, as_tensor

Simulate = Callable[[str, Tensor], Tensor]


@torch.no_grad()
def run(model: nn.Module, x: Any, simulate: Simulate) -> Tensor:
    """`model(x)` on the CPU, with each stage of `to_nir(model)` left to a simulator or a chip.

    `simulate(name, inputs)` runs the stage of that name from rest on (batch, ticks, ...), and returns its output at
    each tick. The graph of a lone decoder is the stage "decoder".
    """
    extractor, decoder = parts_of(model)
    if extractor is not None:
        network, (inputs, timed) = extractor.network, extractor.layout.read(x, not extractor.takes_series)
        if timed != extractor.takes_series:
            wanted = "series (batch, ticks, channels)" if extractor.takes_series else "single images or vectors"
            raise ValueError(f"the graph of this PAULA takes {wanted}")
        x = (_series if timed else _maps)(network, network.checked(inputs), simulate)
    if decoder is None:
        return x
    x = as_float(as_tensor("features", x))
    return simulate("decoder", _held(x, decoder.ticks) if x.ndim == 2 else x).mean(1)


def _held(x: Tensor, ticks: int) -> Tensor:
    return x[:, None].expand(-1, ticks, *x.shape[1:])


def _maps(network: Any, x: Tensor, simulate: Simulate) -> Tensor:
    layers, features = layers_of(network), []
    for number, layer in enumerate(layers, 1):
        bank = layer.bank(layer.tensors)
        images, _, gain, brightness = sensed(bank, x.reshape(-1, *layer.plan.image_shape))
        levels = levels_after(bank, simulate(f"filters_{number}", images[:, None])[:, 0], gain, brightness)
        currents = levels.clamp(max=highest_level(layer)).movedim(3, 1) / STEPS_A_THRESHOLD
        spikes = simulate(f"somas_{number}", _held(currents, layer.plan.span)).sum(1)
        counts = pooled(bank.row_pools, bank.column_pools, spikes.movedim(1, 3))
        x = x if layer is layers[-1] else layer.passed_on(counts)
        features.append(layer.read(counts) if isinstance(layer, Storey) else layer.finished(counts))
    return torch.cat(features, 1)


def _series(network: Any, series: Tensor, simulate: Simulate) -> Tensor:
    currents = simulate("filters_1", torch.cat([*patches_of(network, series)], 2))
    currents = currents.unflatten(2, (network.branches, PAIRS, -1))
    currents = inhibited(torch.cat([currents, -currents], 3), network.settings.inhibition, 3)
    return simulate("somas_1", currents.flatten(2)).mean(1).sqrt()
