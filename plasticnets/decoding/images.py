"""Pictures, from files or memory, as the arrays that an extractor takes."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from plasticnets.checkpoint import FilePath
from plasticnets.paula.module import PAULA
from plasticnets.tensors import as_tensor

SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
SUFFIXES |= {".pbm", ".pgm", ".ppm", ".pnm"}
_CLUTTER = {"__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini"}
_LIGHT = 200  # a drawing this bright would hardly show on white
_USUAL_BITS = (8, 10, 12, 16, 24, 31, 32)


class Picture(NamedTuple):
    pixels: np.ndarray  # (channels, height, width): uint8, or the float32 values of a picture with more bits
    white: float | None  # None if its values fit no usual scale

    def scaled(self, white: int) -> np.ndarray:
        if self.white is None:
            raise ValueError("its values are negative or too large for pixels, so their scale is unknown")
        return self.pixels if white == self.white else np.divide(self.pixels, self.white / white, dtype=np.float32)


def is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name not in _CLUTTER


def files_in(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """All visible files in order, through links too, except those that lead in a circle."""
    if folder.resolve() not in above:
        for path in sorted(filter(is_visible, folder.iterdir())):
            yield from files_in(path, (*above, folder.resolve())) if path.is_dir() else [path]


def check_takes_pictures(extractor: PAULA) -> None:
    shape = extractor.layout.channels_first
    if len(shape) < 2 or (1, *shape)[-3] not in (1, 3):
        raise ValueError(f"a picture cannot be read into shape {extractor.input_shape}: it needs 1 or 3 channels")


def input_for(extractor: PAULA, source: Any) -> Tensor:
    """A series or an array in the extractor's shape as it is, and anything else as a picture."""
    if not isinstance(source, str | os.PathLike | Image.Image):
        x, shape = as_tensor("image", source), extractor.input_shape
        if extractor.takes_series:
            return x
        if x.squeeze().shape == tuple(size for size in shape if size > 1):
            return x.reshape(shape)
        pixels = (x.movedim(0, 2) if x.ndim == 3 and len(x) <= 4 < x.shape[2] else x).squeeze().numpy(force=True)
        if pixels.ndim != 2 and not (pixels.ndim == 3 and pixels.shape[2] <= 4):
            raise ValueError(f"this takes one input of shape {shape}, or one picture, not shape {tuple(x.shape)}")
        if pixels.dtype != np.uint8:
            pixels = Picture(pixels, _white_of(pixels.astype(np.float32))).scaled(255).round().astype(np.uint8)
        source = Image.fromarray(pixels)
    return torch.from_numpy(read_for(extractor, source))


def read_for(extractor: PAULA, source: FilePath | Image.Image) -> np.ndarray:
    """The picture in the extractor's shape, and on the scale of the pixels that it was fitted on."""
    check_takes_pictures(extractor)
    picture = read_picture(source, (1, *extractor.layout.channels_first)[-3:])
    white = extractor.network.fitted_extent.white
    if white is None and picture.pixels.dtype == np.uint8:
        raise ValueError(
            "the extractor was fitted on values outside 0 to 1 and 0 to 255, so a picture's pixels would mislead it: "
            "prepare the picture as in training, and call the model on it"
        )
    pixels = (picture.pixels if white is None else picture.scaled(white)).astype(np.float32)
    return (np.moveaxis(pixels, 0, 2) if extractor.layout.channels_last else pixels).reshape(extractor.input_shape)


def read_picture(source: FilePath | Image.Image, shape: tuple[int, ...]) -> Picture:
    """As a viewer shows it, upright and opaque, resized to (1 or 3 channels, height, width)."""
    channels, height, width = shape
    try:
        with contextlib.ExitStack() as files:
            image = (
                source
                if isinstance(source, Image.Image)
                else files.enter_context(Image.open(Path(source).expanduser()))
            )
            image.load()
            with contextlib.suppress(Exception):  # damaged EXIF data says nothing about the pixels
                image = ImageOps.exif_transpose(image)
            deep = image.mode.startswith(("I", "F"))
            image = Image.fromarray(np.asarray(image, np.float32)) if deep else _opaque(image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {source}: {error}") from error
    if deep and not np.isfinite(np.asarray(image)).all():
        raise ValueError(f"the image {source} holds NaN or infinity")
    white = _white_of(np.asarray(image)) if deep else 255
    image = image if deep else image.convert("L" if channels == 1 else "RGB")
    pixels = np.atleast_3d(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))).transpose(2, 0, 1)
    return Picture(np.broadcast_to(pixels, shape).copy(), white)


def _opaque(image: Image.Image) -> Image.Image:
    """On white, or on black if what is drawn is light."""
    if image.getchannel("A").getextrema() == (255, 255):
        return image
    light, alpha = np.asarray(image.convert("LA"), np.float32).reshape(-1, 2).T
    ground = "black" if light @ alpha > _LIGHT * alpha.sum() else "white"
    return Image.alpha_composite(Image.new("RGBA", image.size, ground), image)


def _white_of(values: np.ndarray) -> float | None:
    """Cameras put 10 or 12 bits into 16, and programs put 8 into 32, so the values tell more than the format."""
    whites = [1] * bool((values != values.round()).any() or values.max() == 1) + [2**bits - 1 for bits in _USUAL_BITS]
    return next((white for white in whites if values.min() >= 0 and values.max() <= np.float32(white)), None)
