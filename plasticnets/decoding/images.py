"""Image files as the uint8 arrays that an extractor takes."""

import numpy as np
from PIL import Image, ImageOps

from plasticnets.checkpoint import FilePath
from plasticnets.paula.module import PAULA


def read_for(extractor: PAULA, path: FilePath) -> np.ndarray:
    """The image as this extractor takes it, if it was fitted on plain pixels."""
    if extractor.preset == "default":
        mean, variance = extractor.network.tensors["moments"]
        if (variance > mean * (1 - mean) + 1e-3).any():  # which no values from 0 to 1 can have
            raise ValueError(
                "the extractor was fitted on values outside 0 to 1, so an image file's pixels would mislead it: "
                "prepare the image as in training, and call the model on it"
            )
    return read_image(path, extractor.input_shape)


def read_image(path: FilePath, shape: tuple[int, ...]) -> np.ndarray:
    """The picture as a viewer shows it (upright, on white), resized to (1 or 3 channels, height, width)."""
    channels, height, width = (1, 1, *shape)[-3:]
    if len(shape) < 2 or channels not in (1, 3):
        raise ValueError(f"an image file cannot be read into shape {shape}: it needs 1 or 3 channels")
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip rather than scale
                image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
            elif image.mode == "F":
                raise ValueError("its pixels are floats, whose range is unknown; save it with 8 or 16 bits")
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {path}: {error}") from error
    image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).reshape(shape).copy()
