"""Which actions an observation rules out, learned from the masks that came with real ones."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.sapin.world.cells import Layer, activities
from plasticnets.sapin.world.regression import regress

_CELLS = 48
SURE = 0.8  # least squares spills, so a chance beyond this counts as 1, and one as far from 0 as 0


class Masks(NamedTuple):
    scaling: np.ndarray  # (2, size)
    layer: Layer  # from (1, scaled observation), the chance that each action is barred; no outputs if none ever was


def _blank(size: int) -> Layer:
    return Layer(*[np.zeros(shape, np.float32) for shape in ((1 + size, 0), (0, 0), (0, 1 + size))])


NO_MASKS = Masks(np.zeros((2, 0)), _blank(0))


def fit_masks(observations: np.ndarray, barred: np.ndarray, scaling: np.ndarray, rng: np.random.Generator) -> Masks:
    if not barred.any():
        return NO_MASKS
    count, size = observations.shape
    rows = _rows(scaling, observations)
    return Masks(scaling, regress(_blank(size), rows, barred, np.ones(count), min(_CELLS, count // 8), True, rng).layer)


def _rows(scaling: np.ndarray, observations: np.ndarray) -> np.ndarray:
    rows = np.ones((len(observations), 1 + scaling.shape[1]), np.float32)
    rows[:, 1:] = ((observations - scaling[0]) / scaling[1]).clip(-1e6, 1e6)
    return rows


def surely_barred(masks: Masks, observations: np.ndarray) -> np.ndarray | None:
    """For `predict` without a mask: a grid has had no reason to avoid what it was never allowed."""
    if not len(masks.layer.weights):
        return None
    return activities(masks.layer, _rows(masks.scaling, observations)) @ masks.layer.weights.T > SURE


def masks_state(masks: Masks) -> dict[str, Any] | None:
    return {"scaling": masks.scaling} | masks.layer._asdict() if len(masks.layer.weights) else None


def restore_masks(state: dict[str, Any] | None, size: int, actions: int) -> Masks:
    if state is None:
        return NO_MASKS
    fields = checks.array("mask fields", state["fields"], (1 + size, None), np.float32)
    weights = checks.array("mask weights", state["weights"], (actions, sum(fields.shape)), np.float32)
    layer = Layer(fields, np.zeros((0, fields.shape[1]), np.float32), weights)
    return Masks(checks.array("mask scaling", state["scaling"], (2, size)), layer)
