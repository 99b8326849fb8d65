"""Which parts of a model NIR can hold. The rest is refused by name."""

from typing import Any

import torch
from torch import Tensor, nn

from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.leaky import is_stock
from plasticnets.paula import equations as eq
from plasticnets.paula.competitive.currents import LEVELS, STEPS_A_THRESHOLD
from plasticnets.paula.module import PAULA

_PUBLISHED = "its plasticity at every tick, its retrograde signal, its adaptive window or its neuromodulators"


def parts_of(model: Any) -> tuple[PAULA | None, SpikingDecoder | None]:
    model = model.model if isinstance(model, Classifier) else model
    given: list[Any] = list(model) if isinstance(model, nn.Sequential) else [model]
    extractor = given.pop(0) if given and isinstance(given[0], PAULA) else None
    decoder = given.pop(0) if given and isinstance(given[0], SpikingDecoder) else None
    if given or (extractor is None and decoder is None):
        names = ", ".join(type(part).__name__ for part in given or [model])
        raise ValueError(f"NIR export takes a PAULA, a SpikingDecoder or a Classifier of the two, not {names}")
    if extractor is not None and decoder is not None and extractor.out_features != decoder.in_features:
        raise ValueError("the decoder does not fit the extractor's features")
    if extractor is not None and extractor.preset != "default":
        raise ValueError(f"NIR cannot express {extractor.preset}: it has nothing for {_PUBLISHED}")
    if extractor is not None and not extractor.network.seen:
        raise ValueError("this PAULA has not been fitted: call fit(data) first")
    if decoder is not None and not is_stock(decoder.neuron):
        raise ValueError("NIR export knows only the decoder's own neuron, and this one was changed")
    return extractor, decoder


def highest_level(layer: Any) -> Tensor:
    """NIR's neurons have no cooldown. With their current held to this level, they fire as often as if they had."""
    k, counts = layer.constants._replace(cooldown=0.0), layer.tensors["counts"].cpu()
    current = torch.arange(LEVELS) / STEPS_A_THRESHOLD
    potential, since, free = torch.zeros(3, LEVELS)
    for _ in range(layer.plan.span):
        potential, since = eq.soma(potential, since, current, 1.0, 1.0, k)
        free = free + eq.spike(since)
    highest = (free <= counts).cumprod(0).sum() - 1
    if counts[-1] > free[highest] + 1:  # a neuron that fires at the first tick may fit in one spike more
        raise ValueError(f"NIR cannot express a cooldown of {layer.settings.cooldown} with tau={k.tau:g}")
    return highest
