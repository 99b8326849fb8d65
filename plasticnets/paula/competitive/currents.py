"""A layer of maps: from an image to the current into each neuron."""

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
LARGEST_BYTE = 127
BYTE_UNIT = 1 / 24  # of a standardised component, so that a byte reaches five deviations


class Bank(NamedTuple):
    """A layer's filters, with what its `Plan` says of their use. A vector has a constant channel added."""

    scaling: Any  # (2, channels): centre and scale of the input
    filters: Any  # (patch size, filters), with whitening and thresholds folded in
    row_pools: Any  # (pools, rows)
    column_pools: Any  # (pools, columns)
    kernel_size: int
    stride: int
    maps: int
    inhibition: float
    deep: bool


@equation
def level(current: Values) -> Values:
    return floor(clip(current * real(STEPS_A_THRESHOLD), 0.0, LEVELS - 1.0))


@equation
def brightness_levels(mean: Values) -> tuple[Values, Values]:
    return level(real(1) + real(2) * mean), level(real(1) - real(2) * mean)


@equation
def in_bytes(value: Values, per_unit: Values) -> Values:
    return floor(clip(value * per_unit, -LARGEST_BYTE, LARGEST_BYTE) + real(0.5))


@equation
def byte_gain(mean_square: Values, weight_per_unit: Values) -> Values:
    """The contrast gain for sums of products of bytes."""
    return contrast_gain(mean_square, mean_square * real(BYTE_UNIT**2), False) * real(BYTE_UNIT) / weight_per_unit


def without_tf32(values: Tensor) -> Tensor:
    """A GPU may round float32 to TF32, which flips spikes."""
    return values.double() if values.is_cuda else values


def prepared(images: Tensor, scaling: Tensor, constant: bool) -> Tensor:
    """Standardised, and perhaps with a `constant` channel."""
    images = standardised(images, *scaling[..., None, None])
    return functional.pad(images, (0, 0, 0, 0, 0, 1), value=1.0) if constant else images


def sensed(bank: Bank, images: Tensor) -> tuple[Tensor, Tensor, Tensor, tuple[Tensor, ...]]:
    """The padded images and the filters, ready for a convolution; each place's gain; and its levels of brightness."""
    size, filters = bank.kernel_size, bank.filters
    images = prepared(images, bank.scaling, size == 1 and not bank.deep)
    images = in_bytes(images, 1 / BYTE_UNIT) if bank.deep else images
    images = functional.pad(images, ((size - 1) // 2, size // 2) * 2, mode="replicate")
    mean, mean_square = (functional.avg_pool2d(x.mean(1, True), size, bank.stride) for x in (images, images**2))
    if bank.deep:
        per_unit = LARGEST_BYTE / filters.abs().max().clamp(min=1e-30)
        filters, gain, brightness = in_bytes(filters, per_unit), byte_gain(mean_square, per_unit), ()
    else:
        images, filters = without_tf32(images), without_tf32(filters)
        gain, brightness = contrast_gain(mean, mean_square, size > 1), brightness_levels(mean)
    return images, filters.T.reshape(-1, images.shape[1], size, size), gain, brightness


def levels_of(bank: Bank, images: Tensor) -> Tensor:
    """The torch driver: (batch, channels, height, width) to (batch, rows, columns, maps and brightness maps)."""
    images, filters, gain, brightness = sensed(bank, images)
    return levels_after(bank, functional.conv2d(images, filters, stride=bank.stride).float(), gain, brightness)


def levels_after(bank: Bank, currents: Tensor, gain: Tensor, brightness: tuple[Tensor, ...]) -> Tensor:
    """From the convolution's `currents`."""
    currents = torch.cat([currents, -currents[:, : bank.maps - currents.shape[1]]], 1)
    return torch.cat([level(inhibited(currents, bank.inhibition, 1) * gain), *brightness], 1).permute(0, 2, 3, 1)
