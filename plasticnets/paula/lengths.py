"""Series of unequal lengths, and the place of a gap in one."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets import checks
from plasticnets.tensors import NotFiniteError, as_tensor


def is_list_of_series(data: Any, shape: tuple[int, ...]) -> bool:
    return isinstance(data, list) and len(data) > 0 and np.ndim(data[0]) == len(shape) + 1


def unpadded(data: Any, lengths: Any, shape: tuple[int, ...]) -> list[Tensor]:
    """Each series, (ticks, *shape), of a list or a padded batch."""
    series = [as_tensor("input", each) for each in data] if isinstance(data, list) else list(as_tensor("input", data))
    for index, each in enumerate(series):
        if each.shape[1:] != shape or not len(each):
            raise ValueError(
                f"series {index} must have shape (ticks, {str(shape)[1:-1].rstrip(',')}), not {tuple(each.shape)}"
            )
    if lengths is None:
        return series
    lengths = checks.array("lengths", as_tensor("lengths", lengths).cpu(), (len(series),), np.int64, 1)
    for index, (each, length) in enumerate(zip(series, lengths, strict=True)):
        checks.integer(f"the length of series {index}", length, 1, len(each))
    return [each[:length] for each, length in zip(series, lengths, strict=True)]


def without_trailing_nan(series: np.ndarray) -> np.ndarray:
    """`series` is (ticks, channels)."""
    if series.size and series[-1, 0] == series[-1, 0]:
        return series
    present = np.flatnonzero((series == series).any(axis=1))
    return series[: present[-1] + 1 if len(present) else None]


def by_length(series: list[Tensor]) -> Iterator[tuple[list[int], Tensor]]:
    """The indices and the batch of the series that have each length."""
    groups = defaultdict(list)
    for index, each in enumerate(series):
        groups[len(each)].append(index)
    return ((indices, torch.stack([series[index] for index in indices])) for indices in groups.values())


@contextlib.contextmanager
def naming_gaps(samples: Iterable[Tensor], first: int = 0) -> Iterator[None]:
    """Say where NaN or infinity is, among `samples` of (ticks or 1, ...) that are numbered from `first`."""
    try:
        yield
    except NotFiniteError as error:
        for index, sample in enumerate(samples, first):
            for tick, value in (~sample.reshape(len(sample), -1).float().isfinite()).nonzero()[:1].tolist():
                place = f"series {index}, tick {tick}, channel" if len(sample) > 1 else f"sample {index}, value"
                remedy = "fill the gap" + (" or, if it is padding, give `lengths`" if len(sample) > 1 else "")
                raise ValueError(f"{error} at {place} {value}: {remedy}") from None
        raise
