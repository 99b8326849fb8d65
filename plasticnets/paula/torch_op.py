"""PAULA as one operator, so that torch.compile and torch.export pass through it without looking inside."""

import json

import torch
from torch import Tensor

from plasticnets.paula.base import Network
from plasticnets.paula.blueprint import Blueprint

_TWINS: dict[str, Network] = {}
_MOST_TWINS = 8


@torch.library.custom_op("plasticnets::features", mutates_args=())
def features(x: Tensor, buffers: list[Tensor], description: str, ticks: int, width: int, each_tick: bool) -> Tensor:
    """What the PAULA with this description and these buffers gives. An exported program needs nothing else."""
    if (twin := _TWINS.get(description)) is None:
        if len(_TWINS) == _MOST_TWINS:
            _TWINS.clear()
        described = json.loads(description)
        arrays = {name: buffer.numpy(force=True) for name, buffer in zip(described["buffers"], buffers, strict=True)}
        twin = _TWINS[description] = Blueprint.read(described).build(
            None if described["preset"] == "default" else arrays
        )
    return twin.with_buffers(buffers).features(x, ticks, each_tick)


@features.register_fake
def _(x: Tensor, buffers: list[Tensor], description: str, ticks: int, width: int, each_tick: bool) -> Tensor:
    return x.new_empty((x.shape[0], ticks, width) if each_tick else (x.shape[0], width), dtype=torch.float32)
