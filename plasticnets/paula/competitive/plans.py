"""From the settings and the input's shape to each layer's geometry. Sizes were chosen on held-out training images."""

import math
from typing import NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.paula.competitive.currents import BRIGHTNESS_MAPS
from plasticnets.paula.competitive.layer import Leading
from plasticnets.paula.layers import MAX_KERNEL_SIZE, Maps
from plasticnets.paula.settings import DefaultSettings

MAX_PATCH_SIZE = 4096
MOST_FEATURES = 19_999
_MOST_NEURONS = 2**26  # in a layer of a stack
_LEAST_SIDE = 16  # of an image that gets more than one layer
_SMALL = 1024  # values in an image, up to which narrower layers do
_WIDEST_GRID, _LAST_GRID = 64, 16  # a side: strides keep the first layer within it, and depth the last
_SHRINK = 2.3  # of a side, from a layer to the next
_COMPONENTS = 64  # of the maps below, that a deeper layer listens to
_PACKED = 4  # of them fill a word of any processor
_POOLS, _LOWER_POOLS = 4, 6  # the most a side, for the features of the last layer and of the others


class Plan(NamedTuple):
    image_shape: tuple[int, ...]  # (channels, height, width) of its input
    maps: int
    filters: int  # the maps beyond these are their opposites
    kernel_size: int
    stride: int
    pools: tuple[int, ...]  # along each side
    overlap: float  # a pool's length over the distance between pools
    span: int  # the ticks over which spikes are counted
    inhibition: float
    leading: Leading
    deep: bool = False  # whether its input is components of a layer below, which like its weights come in bytes
    read_pools: int = 0  # a side, if its features are pooled once more

    @property
    def has_constant(self) -> bool:
        """Whether a constant channel joins the input, without which a patch of one pixel would lose its size."""
        return self.kernel_size == 1 and not self.deep

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(math.ceil(side / self.stride) for side in self.image_shape[1:])

    @property
    def pooled_shape(self) -> tuple[int, ...]:
        return *np.minimum(self.pools, self.grid).tolist(), self.maps + BRIGHTNESS_MAPS * (not self.deep)

    @property
    def features(self) -> int:
        *sides, depth = self.pooled_shape
        return depth * math.prod(min(side, self.read_pools or side) for side in sides)


def single(settings: DefaultSettings, shape: tuple[int, ...]) -> Plan:
    """A vector counts as an image of one pixel."""
    image_shape = (*shape, 1, 1) if len(shape) == 1 else (1, *shape)[-3:]
    size = settings.kernel_size if math.prod(image_shape[1:]) > 1 else 1
    maps, pools = settings.maps or (64 if size > 1 else 512), (settings.pooled_size,) * 2
    return _checked(Plan(image_shape, maps, maps, size, 1, pools, 1.25, settings.ticks, settings.inhibition, Leading()))


def plans_for(settings: DefaultSettings, shape: tuple[int, ...]) -> list[Plan]:
    """The layers of a stack, or none for a single layer."""
    if len(shape) == 1 and settings.layers:
        raise ValueError(f"layers of Maps need an image, and {shape} is the shape of a vector")
    image_shape, layers = (1, *shape)[-3:], settings.layers
    if layers is None:
        layers = () if len(shape) == 1 or settings.describe_one_layer else _default_layers(image_shape)
    checks.integer("the number of layers, which share the ticks,", len(layers), 0, settings.ticks)
    plans: list[Plan] = []
    for index, layer in enumerate(layers):
        plan = Plan(
            image_shape,
            layer.maps,
            filters=math.ceil(layer.maps / 2),
            kernel_size=layer.kernel_size,
            stride=layer.stride,
            pools=(),
            overlap=1.75,
            span=settings.ticks // len(layers),
            inhibition=settings.inhibition,
            leading=Leading(256, -0.3) if index else Leading(96, -0.5),
            deep=index > 0,
            read_pools=1,
        )
        if index < len(layers) - 1:
            plan = plan._replace(pools=tuple(layer.pooled_size or math.ceil(side / _SHRINK) for side in plan.grid))
            checks.integer("the number of maps below another layer", layer.maps, 1, MAX_PATCH_SIZE)
            *sides, depth = plan.pooled_shape
            most = min(_COMPONENTS, depth, MAX_PATCH_SIZE // layers[index + 1].kernel_size ** 2)
            image_shape = most // _PACKED * _PACKED, *sides
        else:
            room = MOST_FEATURES - sum(each.features for each in plans)
            side = layer.pooled_size or _side_within(room, layer.maps + BRIGHTNESS_MAPS, _POOLS)
            plan = plan._replace(pools=(side, side), overlap=1.5, read_pools=0)
        checks.integer("the number of neurons in a layer", layer.maps * math.prod(plan.grid), 1, _MOST_NEURONS)
        plans.append(_checked(plan))
    if len(plans) < 2:
        return plans
    side = _side_within(MOST_FEATURES - plans[-1].features, sum(each.features for each in plans[:-1]), _LOWER_POOLS)
    return [*[plan._replace(read_pools=side) for plan in plans[:-1]], plans[-1]]


def _side_within(features: int, maps: int, most: int) -> int:
    return min(math.isqrt(max(1, features // maps)), most)


def _default_layers(image_shape: tuple[int, ...]) -> tuple[Maps, ...]:
    channels, height, width = image_shape
    if height * width < _LEAST_SIDE**2 or min(height, width) < _LEAST_SIDE // 2:
        return ()
    side, widest = math.sqrt(height * width), min(MAX_KERNEL_SIZE, max(1, math.isqrt(MAX_PATCH_SIZE // channels)))
    stride = min(math.ceil(side / _WIDEST_GRID), widest)
    between = max(0, math.ceil(math.log(min(side / stride, _WIDEST_GRID) / _LAST_GRID, _SHRINK)) - 1)
    first, last = (128, 512) if math.prod(image_shape) <= _SMALL else (256, 2048)
    return Maps(first, min(3 + 2 * stride, widest), stride), *[Maps(512, 3)] * between, Maps(last, 3)


def _checked(plan: Plan) -> Plan:
    checks.integer("the size of a vector or a patch", plan.image_shape[0] * plan.kernel_size**2, 1, MAX_PATCH_SIZE)
    return plan
