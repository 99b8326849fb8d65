"""PAULA as one operator, so that torch.compile and torch.export pass through it without looking inside."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets.paula.base import Network
from plasticnets.paula.blueprint import Blueprint

_TWINS: dict[bytes, Network] = {}
_MOST_TWINS = 64
_PAGE = 4096  # bytes


def description_of(blueprint: Blueprint, network: Network) -> Tensor:
    """JSON in a tensor of a round size. Dynamo would compile afresh for each other string, up to its limit."""
    described: dict[str, Any] = blueprint.describe() | {"buffers": list(network.tensors)}
    text = json.dumps(described, default=np.generic.item).encode()
    with torch.inference_mode(False):
        return torch.frombuffer(bytearray(text + b" " * (-len(text) % _PAGE)), dtype=torch.uint8).clone()


@torch.library.custom_op("plasticnets::features", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def features(x: Tensor, buffers: list[Tensor], description: Tensor, ticks: int, width: int, each_tick: bool) -> Tensor:
    """What the PAULA with this description and these buffers gives. An exported program needs nothing else."""
    text = description.numpy(force=True).tobytes()
    if (twin := _TWINS.get(text)) is None:
        if len(_TWINS) == _MOST_TWINS:
            _TWINS.clear()
        described = json.loads(text)
        arrays = {name: buffer.numpy(force=True) for name, buffer in zip(described["buffers"], buffers, strict=True)}
        twin = _TWINS[text] = Blueprint.read(described).build(None if described["preset"] == "default" else arrays)
    return twin.with_buffers(buffers).features(x, ticks, each_tick)


@features.register_fake
def _(x: Tensor, buffers: list[Tensor], description: Tensor, ticks: int, width: int, each_tick: bool) -> Tensor:
    return x.new_empty((x.shape[0], ticks, width) if each_tick else (x.shape[0], width), dtype=torch.float32)
