"""A linear layer's products through oneDNN, which on AMD processors is much faster than torch's default, MKL."""

from typing import Any

import torch
from torch import Tensor, nn

_WORTHWHILE = 10_000_000  # multiply-adds


class _InOneDNN(torch.overrides.TorchFunctionMode):
    """Only the product sees oneDNN's layout, so the layer's hooks and parametrisations work as ever."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.linear:
            return function(args[0].flatten(0, -2).to_mkldnn(), *args[1:]).to_dense().unflatten(0, args[0].shape[:-1])
        return function(*args, **kwargs or {})


def linear(layer: Any, x: Tensor) -> Tensor:
    """`layer(x)`"""
    plain = x.is_cpu and x.dtype == torch.float32 and type(layer) is nn.Linear and not torch.compiler.is_compiling()
    worthwhile = plain and x.numel() * layer.out_features >= _WORTHWHILE and torch.backends.mkl.is_available()
    if not worthwhile or torch.is_autocast_enabled("cpu"):
        return layer(x)
    with _InOneDNN():
        return layer(x)
