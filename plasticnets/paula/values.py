"""What a value means: itself, whatever its dtype. Only pictures have two usual scales, 0 to 1 and 0 to 255."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from plasticnets.tensors import as_float, is_plain, is_within

FEWEST_PIXELS = 64  # a shorter vector could hold whole numbers by chance
_DIMMEST = 32  # whole numbers that all stay below this are counts, not pixels
_OVERSHOOT = 0.25  # which resizing can give to pixels from 0 to 1
_FAR = 20  # times the typical deviation: a normal or exponential sample has nothing beyond it
_SURVEYED = 20_000  # rows, which are plenty for a quantile


class Extent(NamedTuple):
    """Of the values that were fitted. The defaults are the published networks', which are made for 0 to 1."""

    low: float = 0.0
    high: float = 1.0
    finest: float = _DIMMEST / 255  # the least positive value
    whole: float = False
    divides_bytes: float = False  # format 1 reads any uint8 as 0 to 1, and nothing else

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        high = values.max()
        return cls(
            values.min(), high, values.min(where=values > 0, initial=abs(high)), (values == values.round()).all()
        )

    def joined(self, other: Self) -> Self:
        return self._replace(
            low=min(self.low, other.low),
            high=max(self.high, other.high),
            finest=min(self.finest or other.finest, other.finest or self.finest),
            whole=self.whole and other.whole,
        )

    def is_far_from(self, value: float) -> bool:
        return abs(value - self.low) > _FAR * (self.high - self.low) > 0

    @property
    def white(self) -> int | None:
        """1 or 255 if the values could be pixels on that scale."""
        if self.low >= -_OVERSHOOT and self.high <= 1 + _OVERSHOOT:
            return 1
        return 255 if self.low >= -255 * _OVERSHOOT and _DIMMEST <= self.high <= 255 * (1 + _OVERSHOOT) else None


def exact(values: Tensor) -> Tensor:
    """As floats that lose nothing."""
    wide = values.element_size() >= 4 and values.dtype != torch.float32
    return values.detach().double() if wide else as_float(values)


def on_fitted_scale(frames: Tensor, extent: Extent) -> Tensor:
    """Rescale each picture, a row of the last axis, that has the other usual scale and could not have been fitted."""
    white = extent.white
    if white is None or (white == 255 and not extent.whole):
        return frames
    if white == 1 and is_plain(frames, torch.float32) and is_within(frames, -np.inf, 1.0):  # usual, and quickly told
        return frames
    # On the CPU, torch's threads would go on spinning beside the kernels'.
    arrays: Any = np if frames.is_cpu else torch
    values: Any = frames if frames.dtype is torch.uint8 else as_float(frames)
    values = values.numpy() if frames.is_cpu else values
    top = arrays.amax(values, -1)
    other = (top > max(1, 255 * extent.finest - 0.5)) & (top <= 255) if white == 1 else (top > 0) & (top <= 1)
    if not other.any():
        return frames
    whole = frames.dtype is torch.uint8 or (values == values.round()).all(-1)
    other &= (arrays.amin(values, -1) >= 0) & (whole if white == 1 else (top < extent.finest) | (whole ^ True))
    factors = arrays.asarray(arrays.where(other, 255, 1), dtype=arrays.float32)[..., None]
    return torch.as_tensor(values / factors if white == 1 else values * factors)


def without_outliers(values: np.ndarray) -> np.ndarray:
    """`values` (rows, channels, ...), with the median in place of sentinels and glitches, which would set the scale."""
    columns = np.moveaxis(values[: 1 + _SURVEYED // values[0, 0].size], 1, 0).reshape(values.shape[1], -1)
    middle = np.quantile(columns, 0.5, 1, method="lower")
    limit = np.array([_FAR * _typical(deviations) for deviations in abs(columns - middle[:, None])])
    middle, limit = (np.expand_dims(part, tuple(range(1, values.ndim - 1))) for part in (middle, limit))
    return np.where(abs(values - middle) > limit, middle, values)


def _typical(deviations: np.ndarray) -> float:
    """Zeros are left out, or sparse data would have no scale. Among distinct values, a sentinel counts only once."""
    moved = np.sort(deviations[deviations > 0])
    if not len(moved):
        return np.inf
    return min(each[int(0.95 * (len(each) - 1))] for each in (moved, np.unique(moved)))


def origin_of(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What to take from each channel before it is rounded to float32, which would lose a small spread far from zero."""
    return np.where(abs(mean) > 1000 * spread, mean, 0).astype(np.float32)
