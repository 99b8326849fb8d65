"""What the axes of an input mean. A shape with two likely readings is refused."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from plasticnets.tensors import as_tensor

COLOURS = (3, 4)
_SURVEYED = 64  # samples, ticks and values


def has_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] <= max(COLOURS) < min(shape[:2])


class Layout(NamedTuple):
    shape: tuple[int, ...]  # of one input, as the user has it
    channels_last: bool

    @property
    def channels_first(self) -> tuple[int, ...]:
        return (self.shape[-1], *self.shape[:-1]) if self.channels_last else self.shape

    def read(self, x: Any, whole: bool) -> tuple[Tensor, bool]:
        """`x` as (batch, ticks or 1, size), and whether it has a time axis.

        A `whole` input is no piece of a stream, so an axis of length 1 before a shape without channels is a channel.
        """
        x, inner = as_tensor("input", x), self.shape
        leading = x.ndim - len(inner)
        if leading not in (1, 2) or x.shape[leading:] != inner:
            named = ", ".join(map(str, inner))
            swapped = x.ndim == 3 and x.shape[1:2] == inner
            raise ValueError(
                f"input must have shape (batch, {named}) or (batch, ticks, {named}), not {tuple(x.shape)}"
                + (": for (batch, channels, ticks), swap the last two axes" if swapped else "")
            )
        ticks = x.shape[1] if leading == 2 else 1
        if whole and len(inner) == 2 and ticks in COLOURS:
            raise ValueError(
                f"the {ticks} in shape {tuple(x.shape)} could be colours or ticks: make input_shape {(ticks, *inner)} "
                f"for colours, or {(1, *inner)} for a series of grey images"
            )
        timed = leading == 2 and not (whole and ticks == 1 and len(inner) < 3)
        return (x.movedim(-1, -3) if self.channels_last else x).reshape(len(x), ticks, math.prod(inner)), timed


def check_batch_first(series: Tensor | np.ndarray) -> None:
    """Refuse series in which each tick is unrelated to the last, while each sample continues the last."""
    if min(series.shape[:2]) < 8:
        return
    corner = as_tensor("input", series[:_SURVEYED, :_SURVEYED]).flatten(2)
    x = corner[..., :: 1 + corner.shape[2] // _SURVEYED].detach().cpu().double().numpy()

    def change(axis: int, lag: int) -> float:
        along = np.moveaxis(x, axis, 0)
        return float(np.median(np.square(along[lag:] - along[:-lag]).mean((1, 2))))

    next_tick, next_sample = change(1, 1), change(0, 1)
    unrelated = next_tick > 0.7 * max(change(1, lag) for lag in (2, 3, x.shape[1] // 2))
    # Samples that are merely sorted by class neither drift apart step by step, nor are all alike.
    continues = change(0, 4) > 2 * next_sample or change(0, len(x) // 2) < 0.5 * next_tick and len(series) <= _SURVEYED
    if unrelated and next_sample < 0.5 * next_tick and continues:
        raise ValueError(
            f"series of shape {tuple(series.shape)} look like (ticks, batch, n), but the batch comes first here: "
            "swap the first two axes or, if they are right, pass list(series)"
        )
