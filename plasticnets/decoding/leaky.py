"""snnTorch's leaky neuron over many ticks, with a backward pass that spares autograd a dozen steps a tick."""

import contextlib
import math
import threading
from typing import Any

import numpy as np
import snntorch
import torch
from numba.extending import register_jitable
from torch import Tensor
from torch.autograd.function import once_differentiable

from plasticnets.compiled import kernel

_PI, _ONE = np.float32(np.pi), np.float32(1)  # in compiled code, Python numbers would widen a float32
_NEURON_IN_USE = threading.Lock()  # it keeps its membrane on itself, where another thread would overwrite it


@register_jitable(error_model="numpy")
def _slope(excess: Any, pi: Any = np.pi, one: Any = 1) -> Any:
    scaled = pi * excess
    return one / (scaled * scaled + one)


class Spike(torch.autograd.Function):
    """A step with the arctangent's slope, as snnTorch's ATan gives, but quicker, and it pickles."""

    @staticmethod
    def forward(context: Any, excess: Tensor) -> Tensor:
        context.save_for_backward(excess)
        return torch.gt(excess, 0, out=torch.empty_like(excess))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _slope(context.saved_tensors[0]) * gradient


def _tick_through(neuron: Any, currents: Tensor, ticks: int, membrane: Tensor) -> tuple[Tensor, list[Tensor]]:
    spikes, membranes = [], []
    neuron.mem = membrane  # quicker than passing it at each tick
    for current in currents.unbind(1) if currents.ndim == 3 else [currents] * ticks:
        spike, membrane = neuron(current)
        spikes.append(spike)
        membranes.append(membrane)
    # The neuron would otherwise hold on to this batch and its graph.
    neuron.mem = neuron.reset = membrane.new_zeros(0)
    return torch.stack(spikes, 1), membranes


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
        beta, threshold, *membranes = (saved.detach().numpy() for saved in context.saved_tensors)
        given, carried = of_spikes.contiguous().numpy(), of_membrane.numpy().copy()
        of_currents = torch.zeros(context.shape, dtype=torch.float32, device="cpu")
        each_tick = of_currents.numpy() if of_currents.ndim == 3 else of_currents.numpy()[:, None]
        for tick in reversed(range(len(membranes))):
            _step_back(membranes[tick], beta[()], threshold[()], given, tick, carried, each_tick)
        return None, of_currents, None, torch.from_numpy(carried)


@kernel()
def _step_back(
    membrane: np.ndarray,
    beta: float,
    threshold: float,
    of_spikes: np.ndarray,
    tick: int,
    of_membrane: np.ndarray,
    of_currents: np.ndarray,
) -> None:
    """snnTorch detaches the reset, so a membrane reaches the next only through its decay."""
    for sample in range(len(membrane)):
        potential, carried, of_spike = membrane[sample], of_membrane[sample], of_spikes[sample, tick]
        of_current = of_currents[sample, min(tick, of_currents.shape[1] - 1)]
        for n in range(len(potential)):
            gradient = _slope(potential[n] - threshold, _PI, _ONE) * of_spike[n] + carried[n]
            of_current[n] += gradient
            carried[n] = beta * gradient


def is_stock(neuron: Any) -> bool:
    """Whether it is the neuron that the decoder makes, with any one beta."""
    return (
        type(neuron) is snntorch.Leaky
        and (neuron.spike_grad, neuron.state_function) == (Spike.apply, neuron._base_sub)
        and neuron.reset_delay
        and not (neuron.state_quant or neuron.inhibition or neuron._parameters)
        and neuron.beta.ndim == neuron.threshold.ndim == neuron.graded_spikes_factor.ndim == 0
        and 0 <= neuron.beta.item() <= 1
        and math.isclose(neuron.threshold.item(), 1, rel_tol=1e-4)  # weight averaging rounds it
        and math.isclose(neuron.graded_spikes_factor.item(), 1, rel_tol=1e-4)
    )


def fire(neuron: Any, currents: Tensor, ticks: int, membrane: Tensor) -> tuple[Tensor, Tensor]:
    """The spikes, and the last membrane, for `currents` (batch, ticks, width) or a constant (batch, width)."""
    compiling = torch.compiler.is_compiling()
    plain = currents.is_cpu and currents.dtype is membrane.dtype is neuron.beta.dtype is torch.float32
    with contextlib.nullcontext() if compiling else _NEURON_IN_USE:
        if plain and not compiling and is_stock(neuron) and not (neuron._forward_hooks or neuron._forward_pre_hooks):
            return _AllTicks.apply(neuron, currents, ticks, membrane)
        spikes, membranes = _tick_through(neuron, currents, ticks, membrane)
    return spikes, membranes[-1]
