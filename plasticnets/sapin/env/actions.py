"""Actions and their masks, between an environment's form and the vector that the grid fills."""

import itertools
import math
import reprlib
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

MAX_OUTPUTS = 64
LARGEST_VALUE = 1e30  # squares of it still fit a float
_ROUNDING = 1e-5  # of a Box's range: a logged action may pass a bound by this much


class Actions(NamedTuple):
    """A vector holds a value in [-1, 1] for each value of a Box, or else a one-hot run for each choice."""

    shape: tuple[int, ...]
    dtype: str
    low: np.ndarray  # (values,)
    high: np.ndarray
    runs: np.ndarray  # (values + 1,): where each run begins, and the last one ends; empty for a Box

    @property
    def size(self) -> int:
        return int(self.runs[-1]) if len(self.runs) else len(self.low)

    def decode(self, vectors: np.ndarray) -> np.ndarray:
        if len(self.runs):
            values = vectors.nonzero()[1].reshape(-1, len(self.low)) - self.runs[:-1] + self.low
        else:
            values = np.minimum(self.low + (vectors + 1) / 2 * (self.high - self.low), self.high)
            values = values if self.dtype.startswith("float") else values.round()
        return values.astype(self.dtype).reshape(-1, *self.shape)

    def barred(self, masks: Any, count: int) -> np.ndarray:
        """What one mask, or one for each of `count` observations, forbids: (count, size)."""
        if not len(self.runs):
            raise ValueError("action masks need Discrete, MultiDiscrete or MultiBinary actions")
        if isinstance(masks, tuple) and [np.shape(part)[-1:] for part in masks] == [(n,) for n in np.diff(self.runs)]:
            masks = np.concatenate(masks, axis=-1)  # Gymnasium's form for a MultiDiscrete
        masks = np.asarray(masks)
        barred = masks == 0
        if masks.shape not in ((self.size,), (count, self.size)) or not (barred | (masks == 1)).all():
            raise ValueError(f"an action mask must be {self.size} flags, True where allowed: {reprlib.repr(masks)}")
        barred = np.resize(barred, (count, self.size))
        stuck = np.logical_and.reduceat(barred, self.runs[:-1], axis=1).any(axis=1)
        if stuck.any():
            raise ValueError(f"the action mask of row {stuck.argmax()} allows no action")
        return barred


def actions_of(space: Any) -> Actions:
    shape: Any = getattr(space, "shape", None)
    match space:
        case spaces.Box():
            low, high, runs = space.low.astype(float).ravel(), space.high.astype(float).ravel(), np.zeros(0, int)
            if not (np.maximum(-low, high) < LARGEST_VALUE).all():
                raise ValueError(f"the action space needs finite bounds, but is {space}")
        case spaces.Discrete() | spaces.MultiDiscrete() | spaces.MultiBinary():
            sizes: Any = np.full(shape, getattr(space, "nvec", space.n if isinstance(space, spaces.Discrete) else 2))
            low = np.broadcast_to(getattr(space, "start", 0), shape).astype(int).ravel()
            high, runs = low + sizes.astype(int).ravel() - 1, np.cumsum([0, *sizes.ravel().tolist()])
        case _:
            raise ValueError(
                f"unsupported action space {space}: SAPIN acts in Discrete, MultiDiscrete, MultiBinary and Box spaces"
            )
    actions = Actions(shape, np.dtype(space.dtype).name, low, high, runs)
    if not 0 < outputs_of(actions) <= MAX_OUTPUTS:
        raise ValueError(f"the action space needs {outputs_of(actions)} output cells; the limit is {MAX_OUTPUTS}")
    return actions


def outputs_of(actions: Actions) -> int:
    """A value of a Box is the difference of two output cells."""
    return actions.size if len(actions.runs) else 2 * actions.size


def encoded(actions: Actions, given: Any, count: int) -> np.ndarray:
    """The vectors of `count` actions that come from outside."""
    low, high, runs, values = actions.low, actions.high, actions.runs, np.asarray(given)
    if values.dtype.kind not in "fiub" or values.size != count * len(low) or (count > 1 and len(values) != count):
        raise ValueError(f"an action must be numbers of shape {actions.shape}, not {reprlib.repr(given)}")
    values = values.reshape(count, -1).astype(float)
    slack = 0 if len(runs) else _ROUNDING * (high - low) + 1e-7 * np.abs(high)
    fits = (low - slack <= values) & (values <= high + slack) & ((values == values.round()) | (not len(runs)))
    if not fits.all():
        row, at = np.argwhere(~fits)[0]
        kind = "whole number" if len(runs) else "number"
        raise ValueError(f"the action holds {values[row, at]:g}, which is no {kind} from {low[at]:g} to {high[at]:g}")
    if not len(runs):
        return np.clip(2 * (values - low) / np.where(high > low, high - low, math.inf) - 1, -1, 1)
    vectors = np.zeros((count, actions.size))
    np.put_along_axis(vectors, values.astype(int) - low + runs[:-1], 1, axis=1)
    return vectors


def draw(actions: Actions, rng: np.random.Generator, vector: np.ndarray, barred: np.ndarray | None) -> int:
    """Fill `vector` with a uniformly random action among those allowed, as `decide` would."""
    choice, vector[:] = 0, 0 if len(actions.runs) else rng.uniform(-1, 1, len(vector))
    for first, end in itertools.pairwise(actions.runs.tolist()):
        allowed = [output for output in range(first, end) if barred is None or not barred[output]]
        choice = allowed[int(rng.random() * len(allowed))]
        vector[choice] = 1
    return choice
