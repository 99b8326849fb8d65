"""Logged transitions: checked row by row, and put in the form that a learner remembers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from plasticnets import checks
from plasticnets.sapin.env.actions import LARGEST_VALUE, encoded
from plasticnets.sapin.env.spaces import Codec


class Log(NamedTuple):
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    barred: np.ndarray


def read_log(codec: Codec, columns: dict[str, Any], masks: Any) -> Log:
    """`columns` has the first six of `Log`'s, as the user gave them. Observations are in their own units."""
    space = codec.observation_space

    def observations(column: Any, count: int) -> np.ndarray:
        if isinstance(space, spaces.Box) and codec.size == 1:
            column = np.reshape(column, (-1, *space.shape))
        if isinstance(space, spaces.Dict | spaces.Tuple) and not isinstance(column, Mapping | tuple):
            rows = np.concatenate([codec.flatten(item, undo=False)[0] for item in column])
        else:
            rows = codec.flatten(column, undo=False)[0]
        if len(rows) != count:
            raise ValueError(f"a row must hold one observation of {space}")
        return rows

    def numbers(column: Any, count: int) -> np.ndarray:
        values = np.asarray(column)
        return checks.array("it", values[:, 0] if values.shape == (count, 1) else values, (count,), float, *bounds)

    def flags(column: Any, count: int) -> np.ndarray:
        values = numbers(column, count)
        if not np.isin(values, (0, 1)).all():
            raise ValueError("it must be True or False")
        return values > 0

    bounds = -LARGEST_VALUE, LARGEST_VALUE
    readers: list[Any] = [observations, partial(encoded, codec.actions), numbers, observations, flags, flags]
    if masks is not None:
        columns, readers = columns | {"action_masks": masks}, [*readers, codec.actions.barred]
    columns = {name: _indexable(name, column, isinstance(space, spaces.Tuple)) for name, column in columns.items()}
    lengths = {name: _length(column) for name, column in columns.items()}
    count = lengths["rewards"]
    if set(lengths.values()) != {count} or not count:
        raise ValueError(f"a log needs the same number of rows in each column, and at least one, not {lengths}")
    read = [_read(name, columns[name], reader, count) for name, reader in zip(columns, readers, strict=True)]
    log = Log(*read, *[np.zeros(read[1].shape, bool)] * (masks is None))
    if (forbidden := (log.barred & (log.actions > 0)).any(axis=1)).any():
        raise ValueError(f"row {forbidden.argmax()} of actions is one that its mask forbids")
    return log


def _indexable(name: str, column: Any, tuples_are_parts: bool) -> Any:
    """Rows are counted by position, whatever the index of a data frame says."""
    if isinstance(column, Mapping):
        return {key: _indexable(name, part, True) for key, part in column.items()}
    if isinstance(column, tuple) and tuples_are_parts and "observations" in name:
        return tuple(_indexable(name, part, True) for part in column)
    if not isinstance(column, list | tuple):
        column = np.asarray(column)
        if not column.ndim:
            raise ValueError(f"{name} must have one row for each transition, not be a single {column.dtype}")
        if column.dtype != object:
            return column
        column = column.tolist()
    return list(column)


def _length(column: Any) -> int:
    if isinstance(column, dict | tuple):
        return max(map(_length, column.values() if isinstance(column, dict) else column), default=0)
    return len(column)


def _rows(column: Any, rows: slice) -> Any:
    if isinstance(column, dict):
        return {key: _rows(part, rows) for key, part in column.items()}
    return tuple(_rows(part, rows) for part in column) if isinstance(column, tuple) else column[rows]


def _read(name: str, column: Any, reader: Callable[[Any, int], np.ndarray], count: int, first: int = 0) -> np.ndarray:
    """All rows at once, and if that fails each half, down to the first row that is at fault."""
    try:
        return reader(_rows(column, slice(first, first + count)), count)
    except (ValueError, TypeError) as error:
        if count == 1:
            raise ValueError(f"row {first} of {name}: {str(error).replace(' of row 0', '')}") from None
    halves = (count // 2, first), (count - count // 2, first + count // 2)
    return np.concatenate([_read(name, column, reader, *half) for half in halves])
