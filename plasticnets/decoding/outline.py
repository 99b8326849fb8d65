"""A model of this package's parts as plain values, from which a Lightning checkpoint can make it again."""

import json
from typing import Any

import numpy as np
import torch
from torch import nn

from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.leaky import is_stock
from plasticnets.paula.module import PAULA

Outline = dict
_FREE_TO_CHANGE = {"dropout", "driver"}


def of(model: Any) -> Outline | None:
    """None if it has other parts."""
    if type(model) is SpikingDecoder and is_stock(model.neuron):
        return {"decoder": model.settings}
    if type(model) is PAULA:
        state = model.state()
        arrays = {name: torch.from_numpy(array) for name, array in state.pop("arrays").items()}
        return {"extractor": json.dumps(state, default=np.generic.item), "arrays": arrays}
    if type(model) is nn.Sequential:
        parts = {name: of(part) for name, part in model.named_children()}
        return None if None in parts.values() else {"parts": parts}
    return None


def built(outline: Outline) -> Any:
    match outline:
        case {"decoder": settings}:
            return SpikingDecoder(**settings, seed=0)
        case {"extractor": text, "arrays": arrays}:
            return PAULA.restore(json.loads(text) | {"arrays": {k: v.numpy(force=True) for k, v in arrays.items()}})
        case {"parts": parts}:
            model = nn.Sequential()
            for name, part in parts.items():
                model.add_module(name, built(part))
            return model
    return None


def settings_of(model: nn.Module) -> dict[str, str]:
    """What decides the answers of its extractors and decoders, besides their weights."""
    found: dict[str, Any] = {}
    for path, part in model.named_modules(prefix="model"):
        if isinstance(part, PAULA | SpikingDecoder):
            settings = vars(part.settings) if isinstance(part, PAULA) else part.settings
            learned = {"beta"} if isinstance(part, SpikingDecoder) and not is_stock(part.neuron) else set()
            found |= {f"{path}.{name}": settings[name] for name in settings.keys() - _FREE_TO_CHANGE - learned}
    return {name: f"{value:.4g}" if isinstance(value, int | float) else repr(value) for name, value in found.items()}
