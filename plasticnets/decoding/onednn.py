"""A linear layer's products through oneDNN, which on AMD processors is twice as fast as torch's default, MKL."""

from typing import Any

import torch
from torch import Tensor

_WORTHWHILE = 10_000_000  # multiply-adds


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The operator that torch.compile emits for a linear layer. It has no gradient of its own."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        rows, weight = context.saved_tensors
        of_rows = _product(gradient, weight.T) if context.needs_input_grad[0] else None
        return of_rows, _product(gradient.T, rows.T), gradient.sum(0)


def linear(layer: Any, x: Tensor) -> Tensor:
    """`layer(x)`"""
    plain = (
        x.is_cpu
        and x.dtype == torch.float32
        and not (torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"))
    )
    if not (plain and torch.backends.mkl.is_available() and x.numel() * layer.out_features >= _WORTHWHILE):
        return layer(x)
    return _Linear.apply(x.flatten(0, -2), layer.weight, layer.bias).unflatten(0, x.shape[:-1])
