"""What the deeper neurons of the default preset respond to."""

import math

import numpy as np
from torch import Tensor

from plasticnets.paula.competitive.stack import Stack
from plasticnets.paula.module import PAULA


def favourites(extractor: PAULA, images: Tensor, maps: int = 16, each: int = 8) -> list[np.ndarray]:
    """For each layer, the parts of `images` that drive its first maps most: (maps, each, channels, height, width)."""
    *lower, last = plans = extractor.network.plans
    # Small pools show the place, whereas single neurons would tie at their highest count.
    last = last._replace(pools=tuple(max(1, side - 2) for side in last.grid), overlap=2)
    finer = Stack(extractor.network.settings, [*lower, last], 0).to(images.device)
    finer.load_state_dict(extractor.network.state_dict())
    inputs = finer.checked(extractor.layout.read(images, True)[0])
    parts = [[layer[:, :maps].clone() for layer in finer.maps_of(part)] for part in inputs.split(16)]
    pixels = inputs.reshape(-1, *plans[0].image_shape).numpy(force=True)
    sides = np.array(pixels.shape[2:])
    field, spacing, found = np.ones(2), np.ones(2), []
    for plan, *pieces in zip(plans, *parts, strict=True):
        responses = np.concatenate([piece.numpy(force=True) for piece in pieces])
        pooled = sides / responses.shape[2:]
        field, spacing = field + (plan.kernel_size - 1) * spacing + pooled - spacing, pooled
        height, width = size = np.minimum(np.ceil(field), sides).astype(int)
        tiles = []
        for response in responses.swapaxes(0, 1):
            for image in np.argsort(-response.max((1, 2)), stable=True)[:each]:
                centre = (np.array(divmod(response[image].argmax(), response.shape[2])) + 0.5) * spacing
                top, left = np.clip((centre - size / 2).round(), 0, sides - size).astype(int)
                tiles.append(pixels[image, :, top : top + height, left : left + width])
        found.append(np.reshape(tiles, (responses.shape[1], -1, pixels.shape[1], height, width)))
    return found


def scattered_shapes(shape: tuple[int, ...], count: int, rng: np.random.Generator) -> np.ndarray:
    """Stimuli from 0 to 1, (count, *shape): overlapping ellipses of all sizes, whose edges are like those of photos."""
    channels, height, width = shape
    places = (np.arange(height)[:, None] + 1j * np.arange(width)) / max(height, width)
    images = rng.random((count, channels, 1, 1), np.float32)
    for radius in np.geomspace(1, 0.06, 24):
        centre = rng.choice(places.ravel(), (count, 1, 1, 1))
        turned = (places - centre) * np.exp(1j * math.pi * rng.random(centre.shape))
        inside = np.hypot(turned.real, turned.imag * rng.uniform(1, 5, centre.shape)) < radius
        colour = 0.6 * rng.random(centre.shape, np.float32) + 0.4 * rng.random((count, channels, 1, 1), np.float32)
        images = np.where(inside, colour, images)
    return images
