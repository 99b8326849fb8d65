"""Gymnasium's spaces as the flat vectors that the grid works on, and as JSON."""

import itertools
import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from plasticnets.sapin.env.actions import LARGEST_VALUE, actions_of, outputs_of
from plasticnets.sapin.env.units import Normaliser

MAX_OBSERVATION_SIZE = 512


class Codec:
    """Flattens and checks observations, and knows the form of the actions."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.size = _observation_size(observation_space)
        self.spans: dict[str | None, slice] = {None: slice(None)}  # of the whole, and of each key of a Dict
        for key, part in observation_space.items() if isinstance(observation_space, spaces.Dict) else ():
            first = [*self.spans.values()][-1].stop or 0
            self.spans[key] = slice(first, first + spaces.flatdim(part))
        self.one_hot = np.array(_one_hot_spans(observation_space), np.int64).reshape(-1, 2)
        self.normaliser = Normaliser(self.spans)
        self.box_shape = observation_space.shape if isinstance(observation_space, spaces.Box) else None
        self.actions = actions = actions_of(action_space)
        self.discrete, self.action_size, self.outputs = len(actions.runs) > 0, actions.size, outputs_of(actions)
        self.splits = sum(1 << (first - 1) for first in actions.runs[1:-1].tolist())
        # Whether the winning output's index is the action as it stands.
        self.plain = self.discrete and not actions.shape and not actions.low[0] and actions.dtype == "int64"

    def flatten(self, observation: Any, undo: bool = True) -> tuple[np.ndarray, bool]:
        """A copy of one observation or a batch as (n, size), and whether it was a batch. It can `undo` a normaliser."""
        try:
            if self.box_shape is not None:
                values = np.asarray(observation)
                if values.dtype.kind not in "fiub":
                    raise ValueError(f"it holds {values.dtype}, not numbers")
                batched = values.shape != self.box_shape
                if batched and (values.ndim == 0 or values.shape[1:] != self.box_shape):
                    raise ValueError(f"its shape is {values.shape}")
                rows = values.astype(np.float64, order="C").reshape(-1, self.size)
            else:
                rows, batched = self._flatten_structured(observation)
        except (ValueError, TypeError, LookupError, OverflowError) as error:
            raise ValueError(f"the observation does not fit {self.observation_space}: {error}") from error
        largest = np.abs(rows).max(initial=0) if batched else math.hypot(*rows.tolist()[0])
        if not largest < LARGEST_VALUE:
            raise ValueError(f"the observation holds NaN, infinity or a value past 1e30: {reprlib.repr(observation)}")
        if undo and self.normaliser.matters:
            self.normaliser.undo(rows)
        return rows, batched

    def _flatten_structured(self, observation: Any) -> tuple[np.ndarray, bool]:
        space = self.observation_space
        count = _batch_length(space, observation)
        if count is None:
            items = [observation]
        else:
            items = list(iterate(batch_space(space, count), observation)) if count else []
        for item in items:
            _check_fit(space, item)
        rows = np.array([spaces.flatten(space, item) for item in items], np.float64)
        return rows.reshape(-1, self.size), count is not None


def _observation_size(space: spaces.Space) -> int:
    if not isinstance(space, spaces.Space) or not space.is_np_flattenable:
        raise ValueError(f"unsupported observation space {space}: Gymnasium cannot flatten it to a vector")
    size = spaces.flatdim(space)
    image = isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8
    if image or not 0 < size <= MAX_OBSERVATION_SIZE:
        raise ValueError(
            f"unsupported observation space of {size:,} values: SAPIN takes up to {MAX_OBSERVATION_SIZE}, "
            "and no images; reduce an image to a few features first"
        )
    return size


def _one_hot_spans(space: spaces.Space, first: int = 0) -> list[tuple[int, int]]:
    """Where each discrete part of the flattened observation begins and ends."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return list(itertools.pairwise((first + np.cumsum([0, *sizes])).tolist()))
    spans = []
    for part in space.values() if isinstance(space, spaces.Dict) else space if isinstance(space, spaces.Tuple) else ():
        spans += _one_hot_spans(part, first)
        first += spaces.flatdim(part)
    return spans


def _parts(space: spaces.Space, value: Any) -> list[tuple[spaces.Space, Any]]:
    if isinstance(space, spaces.Dict):
        return [leaf for key, part in space.items() for leaf in _parts(part, value[key])]
    if isinstance(space, spaces.Tuple):
        return [leaf for pair in zip(space.spaces, value, strict=True) for leaf in _parts(*pair)]
    return [(space, value)]


def _batch_length(space: spaces.Space, observation: Any) -> int | None:
    leaf, value = _parts(space, observation)[0]
    if leaf.shape is None:  # Text and OneOf are batched as tuples
        return None if leaf.contains(value) else len(value)
    return len(value) if np.ndim(value) > len(leaf.shape) else None


def _check_fit(space: spaces.Space, observation: Any) -> None:
    for leaf, value in _parts(space, observation):
        # Environments overstep their Box bounds as a matter of course, so only the shape counts there.
        if isinstance(leaf, spaces.Discrete) and np.ndim(value) == 0 and np.asarray(value).dtype.kind in "iu":
            value = int(value)  # of whichever width
        if not (np.shape(value) == leaf.shape if isinstance(leaf, spaces.Box) else leaf.contains(value)):
            raise ValueError(f"{reprlib.repr(value)} is not in {leaf}")


def names_of(space: spaces.Space, path: str = "obs") -> list[str]:
    """A name for each flattened value."""
    if isinstance(space, spaces.Dict):
        prefix = "" if path == "obs" else f"{path}."
        return [name for key, part in space.items() for name in names_of(part, f"{prefix}{key}")]
    if isinstance(space, spaces.Tuple):
        return [name for index, part in enumerate(space) for name in names_of(part, f"{path}[{index}]")]
    if isinstance(space, spaces.Discrete):
        return [f"{path}={int(space.start) + index}" for index in range(space.n)]
    size = spaces.flatdim(space)
    return [path] if size == 1 else [f"{path}[{index}]" for index in range(size)]


def layout_of(space: spaces.Space) -> Any:
    """What decides the meaning of each flattened value. A Box's bounds and type do not."""
    if isinstance(space, spaces.Dict):
        return [(key, layout_of(part)) for key, part in space.items()]
    if isinstance(space, spaces.Tuple):
        return list(map(layout_of, space))
    return space.shape if isinstance(space, spaces.Box) else space


def space_state(space: Any) -> list[Any]:
    """The name of the space's class, and the arguments that rebuild it."""
    match space:
        case spaces.Box():
            return ["Box", {"low": space.low, "high": space.high, "dtype": space.dtype.name}]
        case spaces.Discrete():
            return ["Discrete", {"n": space.n, "start": space.start, "dtype": space.dtype.name}]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", {"nvec": space.nvec, "start": space.start, "dtype": space.dtype.name}]
        case spaces.MultiBinary():
            return ["MultiBinary", {"n": space.n}]
        case spaces.Text():
            lengths = {"min_length": space.min_length, "max_length": space.max_length}
            return ["Text", lengths | {"charset": "".join(space.character_list)}]
        case spaces.Dict():
            return ["Dict", [[key, space_state(part)] for key, part in space.items()]]
        case spaces.Tuple() | spaces.OneOf():
            return ["Tuple" if isinstance(space, spaces.Tuple) else "OneOf", list(map(space_state, space.spaces))]
    raise ValueError(f"cannot save the space {space}: it is not one of Gymnasium's own")


def restore_space(state: list[Any]) -> spaces.Space:
    name, arguments = state
    if name == "Dict":
        return spaces.Dict([(key, restore_space(part)) for key, part in arguments])
    if name in ("Tuple", "OneOf"):
        return getattr(spaces, name)(list(map(restore_space, arguments)))
    if name in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Text"):
        return getattr(spaces, name)(**arguments)
    raise ValueError(f"unknown space {name!r}")
