"""The inputs, and only the inputs, of whatever `fit` is given."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from plasticnets.paula.chunks import CHUNK_VALUES
from plasticnets.tensors import as_tensor

_MOST_SAMPLES = 512


def is_array(data: Any) -> bool:
    return hasattr(data, "__array__")


def batches_of(data: Any, sample_ndim: int) -> Iterator[Any]:
    """Batches of a bounded number of values, or of one sample. A list holds samples if they have few enough axes."""
    if is_array(data):
        data = data if isinstance(data, Tensor) else np.asarray(data)
        if not data.ndim:
            raise ValueError("fit takes a batch of inputs, not a single number")
        size = min(_MOST_SAMPLES, 1 + CHUNK_VALUES // max(1, int(np.prod(data.shape[1:]))))
        yield from (data[start : start + size] for start in range(0, len(data), size))
    elif isinstance(data, Dataset):
        # With a generator of its own, the loader leaves torch's global random state alone.
        yield from _stacked(DataLoader(data, None, collate_fn=_without_labels, generator=torch.Generator()))
    elif isinstance(data, list) and data and np.ndim(_without_labels(data[0])) <= sample_ndim:
        yield from _stacked(map(_without_labels, data))
    elif isinstance(data, Iterable) and not isinstance(data, str | Mapping):
        yield from map(_without_labels, data)
    else:
        raise ValueError(f"fit takes a tensor, an array, a list, a Dataset or a DataLoader, not {type(data).__name__}")


def _without_labels(item: Any) -> Any:
    if isinstance(item, Mapping):
        raise ValueError(f"fit cannot tell which of {list(item)} is the input: yield it alone, or first in a tuple")
    labelled = isinstance(item, tuple | list) and item and is_array(item[0]) and np.ndim(item[0])
    return item[0] if labelled else item


def _stacked(samples: Iterable[Any]) -> Iterator[Tensor]:
    batch: list[Tensor] = []
    for sample in (as_tensor("input", each) for each in samples):
        full = len(batch) == _MOST_SAMPLES or len(batch) * sample.numel() > CHUNK_VALUES
        if batch and (full or sample.shape != batch[0].shape):
            yield torch.stack(batch)
            batch = []
        batch.append(sample)
    if batch:
        yield torch.stack(batch)
