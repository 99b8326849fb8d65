"""PAULA as one operator, so that torch.compile and torch.export pass through it without looking inside."""

import copy
import json
from typing import Any

import torch
from torch import Tensor

_TWINS: dict[str, Any] = {}
_MOST_TWINS = 8


@torch.library.custom_op("plasticnets::features", mutates_args=())
def features(x: Tensor, buffers: list[Tensor], description: str, ticks: int, width: int, each_tick: bool) -> Tensor:
    """What the PAULA with this description and these buffers gives. An exported program needs nothing else."""
    from plasticnets.paula.module import PAULA

    described = json.loads(description)
    tensors = dict(zip(described["buffers"], buffers, strict=False))  # an older pickle names fewer than it now has
    if description not in _TWINS:
        if len(_TWINS) == _MOST_TWINS:
            _TWINS.clear()
        _TWINS[description] = PAULA.restore(described | {"arrays": {k: v.cpu().numpy() for k, v in tensors.items()}})
    twin = copy.copy(_TWINS[description])
    twin._modules = {"network": copy.copy(twin.network)}
    twin.network.__setstate__({"_buffers": tensors})
    return twin.sequence(x, ticks) if each_tick else twin(x)


@features.register_fake
def _(x: Tensor, buffers: list[Tensor], description: str, ticks: int, width: int, each_tick: bool) -> Tensor:
    return x.new_empty((x.shape[0], ticks, width) if each_tick else (x.shape[0], width), dtype=torch.float32)
