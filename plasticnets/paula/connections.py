"""What the default networks' synapses get, laid open for counting them and for exporting them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets.paula.competitive.layer import normalised, standardised
from plasticnets.paula.competitive.network import CompetitiveNetwork
from plasticnets.paula.competitive.series.learning import patches_at
from plasticnets.paula.competitive.series.network import SeriesNetwork
from plasticnets.paula.competitive.series.tick import follows_shape
from plasticnets.paula.competitive.stack import Stack


def layers_of(network: CompetitiveNetwork | Stack) -> list[Any]:
    return list(network.layers) if isinstance(network, Stack) else [network]


def channels_of(network: SeriesNetwork, series: Tensor) -> np.ndarray:
    """Checked `series` (batch, ticks, channels), standardised."""
    return standardised(series, *network.tensors["scaling"]).numpy(force=True)


def patches_of(network: SeriesNetwork, series: Tensor) -> Iterator[Tensor]:
    """What each branch's filters get, (batch, ticks, taps)."""
    (batch, ticks, _), x = series.shape, np.ascontiguousarray(np.concatenate(channels_of(network, series)).T)
    parts = (network.tensors[name].numpy(force=True) for name in ("mixing", "time_constants", "delays"))
    for branch, (mixing, tau, delays) in enumerate(zip(*parts, strict=True)):
        patches = patches_at(branch, mixing, tau, delays, x, ticks * np.arange(batch + 1), np.arange(batch * ticks))
        yield torch.from_numpy(normalised(patches, True) if follows_shape(branch) else patches).view(batch, ticks, -1)
