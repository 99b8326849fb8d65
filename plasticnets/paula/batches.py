"""The inputs, and only the inputs, of whatever `fit` is given."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from plasticnets.tensors import as_tensor


def batches_of(data: Any, batch_size: int) -> Iterator[Any]:
    if isinstance(data, Tensor | np.ndarray):
        if not data.ndim:
            raise ValueError("fit takes a batch of inputs, not a single number")
        yield from (data[start : start + batch_size] for start in range(0, len(data), batch_size))
    elif isinstance(data, Dataset):
        # With a generator of its own, the loader leaves torch's global random state alone.
        yield from DataLoader(data, batch_size, collate_fn=_stack_inputs, generator=torch.Generator())
    elif isinstance(data, Iterable) and not isinstance(data, str | Mapping):
        yield from map(_without_labels, data)
    else:
        raise ValueError(f"fit takes a tensor, an array, a Dataset or a DataLoader, not {type(data).__name__}")


def _without_labels(item: Any) -> Any:
    if isinstance(item, Mapping):
        raise ValueError(f"fit cannot tell which of {list(item)} is the input: yield it alone, or first in a tuple")
    return item[0] if isinstance(item, tuple | list) and item else item


def _stack_inputs(items: list[Any]) -> Tensor:
    inputs = [as_tensor("input", _without_labels(item)) for item in items]
    if len({x.shape for x in inputs}) > 1:
        raise ValueError(f"the Dataset's inputs differ in shape: {sorted({tuple(x.shape) for x in inputs})}")
    return torch.stack(inputs)
