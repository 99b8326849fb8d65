"""The default preset's maps: from an image to the current into each neuron."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from plasticnets.paula.competitive.layer import contrast_gain, inhibited, standardised
from plasticnets.paula.equations import Values, clip, equation, floor, real

# Currents come in whole steps, so that a table gives exactly the spike counts that ticking would.
STEPS_A_THRESHOLD = 32
LEVELS = 1024
BRIGHTNESS_MAPS = 2  # on and off, since zero-mean filters are blind to brightness


class Maps(NamedTuple):
    """A vector counts as an image of one pixel, with a constant channel added."""

    scaling: Any  # (2, channels): centre and scale of the input
    filters: Any  # (patch size, maps), with whitening and thresholds folded in
    row_pools: Any  # (pools, height)
    column_pools: Any  # (pools, width)
    kernel_size: int
    inhibition: float


@equation
def level(current: Values) -> Values:
    return floor(clip(current * real(STEPS_A_THRESHOLD), 0.0, LEVELS - 1.0))


@equation
def brightness_levels(mean: Values) -> tuple[Values, Values]:
    return level(real(1) + real(2) * mean), level(real(1) - real(2) * mean)


def prepared(images: Tensor, scaling: Tensor, kernel_size: int) -> Tensor:
    """Standardised, and a vector with its constant channel."""
    images = standardised(images, *scaling[..., None, None])
    return functional.pad(images, (0, 0, 0, 0, 0, 1), value=1.0) if kernel_size == 1 else images


def levels_of(maps: Maps, images: Tensor) -> Tensor:
    """The torch driver: (batch, channels, height, width) to (batch, height, width, maps + 2)."""
    size = maps.kernel_size
    images = functional.pad(prepared(images, maps.scaling, size), ((size - 1) // 2, size // 2) * 2, mode="replicate")
    mean, mean_square = (functional.avg_pool2d(x.mean(1, keepdim=True), size, 1) for x in (images, images**2))
    exact = torch.float64 if images.is_cuda else torch.float32  # a GPU may round float32 to TF32, which flips spikes
    currents = functional.conv2d(images.to(exact), maps.filters.T.reshape(-1, images.shape[1], size, size).to(exact))
    currents = inhibited(currents.float() * contrast_gain(mean, mean_square, size > 1), maps.inhibition, 1)
    return torch.cat([level(currents), *brightness_levels(mean)], 1).permute(0, 2, 3, 1).contiguous()
