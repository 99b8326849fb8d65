"""The cost of any torch module, PAULA and the spiking decoder among them."""

import contextlib
from typing import Any

import snntorch
import torch
from torch import Tensor, nn

from plasticnets.decoding.modes import evaluating
from plasticnets.paula.cost import Cost
from plasticnets.paula.module import PAULA

_COUNTED = PAULA, snntorch.SpikingNeuron, nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
_UNCOUNTED = nn.RNNBase, nn.RNNCellBase, nn.MultiheadAttention, nn.Bilinear, nn.modules.conv._ConvTransposeNd


def cost(model: nn.Module, x: Tensor | list[Tensor]) -> Cost:
    """The work of `model(x)` for each sample, in its PAULAs, linear layers, convolutions and snnTorch neurons.

    Each of those must get the batch on its first axis.
    """
    parts: list[Cost] = []

    def count(part: Any, inputs: tuple, keywords: dict[str, Any], output: Any) -> None:
        if isinstance(part, PAULA):
            parts.append(part.cost(*inputs, **keywords))
        elif isinstance(part, snntorch.SpikingNeuron):
            parts.append(
                Cost.of_spikes((output[0] if isinstance(output, tuple) else output).flatten(1).count_nonzero(1))
            )
        elif isinstance(part, nn.Linear):
            parts.append(Cost.of_product(inputs[0], part.weight.T))
        else:
            parts.append(_of_convolution(part, inputs[0]))
        if len(parts[-1].spikes) != len(x):
            raise ValueError(f"a {type(part).__name__} got {len(parts[-1].spikes)} rows for a batch of {len(x)}")

    with contextlib.ExitStack() as hooks, evaluating(model):
        for part in model.modules():
            if isinstance(part, _UNCOUNTED):
                raise ValueError(f"cost cannot count the operations of a {type(part).__name__}")
            if isinstance(part, _COUNTED):
                hooks.enter_context(part.register_forward_hook(count, with_kwargs=True))
        model(x)
    return Cost.total(parts or [Cost.of_spikes(torch.zeros(len(x)))])


def _of_convolution(layer: Any, signals: Tensor) -> Cost:
    """Zeros of padding count for nothing."""

    def meetings(present: Tensor, weights: Tensor) -> Tensor:
        fan_out = weights.unflatten(0, (layer.groups, -1)).count_nonzero(1)  # one filter for each group
        return layer._conv_forward(present.double(), fan_out.double(), None).round().flatten(1).sum(1)

    dense = meetings(signals.new_ones(1, *signals.shape[1:]), torch.ones_like(layer.weight))
    return Cost.of_synapses(signals, meetings(signals != 0, layer.weight), int(dense))
