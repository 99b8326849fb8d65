"""snnTorch's leaky neuron over many ticks, with a backward pass that spares autograd a dozen steps a tick."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def _through_spike(excess: Tensor, gradient: Tensor) -> Tensor:
    return (math.pi * excess).square_().add_(1).reciprocal_().mul_(gradient)


class _Spike(torch.autograd.Function):
    """A step with the arctangent's slope, as snnTorch's ATan gives, but quicker, and it pickles."""

    @staticmethod
    def forward(context: Any, excess: Tensor) -> Tensor:
        context.save_for_backward(excess)
        return torch.gt(excess, 0, out=torch.empty_like(excess))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _through_spike(context.saved_tensors[0], gradient)


def _tick_through(neuron: Any, currents: Tensor, ticks: int, membrane: Tensor) -> tuple[Tensor, list[Tensor]]:
    spikes, membranes = membrane.new_empty(len(membrane), ticks, membrane.shape[1]), []
    neuron.mem = membrane  # quicker than passing it at each tick
    for tick, current in enumerate(currents.unbind(1) if currents.ndim == 3 else [currents] * ticks):
        spikes[:, tick], membrane = neuron(current)
        membranes.append(membrane)
    # The neuron would otherwise hold on to this batch and its graph.
    neuron.mem = neuron.reset = membrane.new_zeros(0)
    return spikes, membranes


class _AllTicks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, neuron: Any, currents: Tensor, ticks: int, membrane: Tensor) -> tuple[Tensor, Tensor]:
        spikes, membranes = _tick_through(neuron, currents, ticks, membrane)
        context.shape = currents.shape
        context.save_for_backward(neuron.beta, neuron.threshold, *membranes)
        return spikes, membranes[-1]

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_spikes: Tensor, of_membrane: Tensor) -> tuple[None, Tensor, None, Tensor]:
        """snnTorch detaches the reset, so a membrane reaches the next only through its decay."""
        beta, threshold, *membranes = context.saved_tensors
        constant = len(context.shape) == 2
        of_currents = (of_membrane.new_zeros if constant else of_membrane.new_empty)(context.shape)
        for tick, membrane in reversed(list(enumerate(membranes))):
            of_membrane = _through_spike(membrane - threshold, of_spikes[:, tick]).add_(of_membrane)
            if constant:
                of_currents += of_membrane
            else:
                of_currents[:, tick] = of_membrane
            of_membrane *= beta
        return None, of_currents, None, of_membrane


def fire(neuron: Any, currents: Tensor, ticks: int, membrane: Tensor) -> tuple[Tensor, Tensor]:
    """The spikes, and the last membrane, for `currents` (batch, ticks, width) or a constant (batch, width)."""
    if not torch.compiler.is_compiling():
        return _AllTicks.apply(neuron, currents, ticks, membrane)
    spikes, membranes = _tick_through(neuron, currents, ticks, membrane)
    return spikes, membranes[-1]
