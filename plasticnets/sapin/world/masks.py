"""Which actions an observation rules out, learned from the masks that came with real ones."""

from typing import Any, NamedTuple

import numpy as np

from plasticnets import checks
from plasticnets.compiled import kernel
from plasticnets.sapin.world.cells import Layer
from plasticnets.sapin.world.cells import predict as respond
from plasticnets.sapin.world.regression import regress

_CELLS = 48
_SURE = 0.8  # least squares spills, so a chance beyond this counts as 1, and one as far from 0 as 0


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
    rows = np.column_stack([np.ones(count), (observations - scaling[0]) / scaling[1]]).astype(np.float32)
    return Masks(scaling, regress(_blank(size), rows, barred, np.ones(count), min(_CELLS, count // 8), True, rng).layer)


@kernel(allocates=True)
def mask_room(masks: Masks) -> np.ndarray:
    return np.empty((3, 2 * max(masks.layer.weights.shape)), np.float32)


@kernel(fastmath=True, inline=False)
def foresee(masks: Masks, observation: np.ndarray, room: np.ndarray, uniform: np.ndarray, barred: np.ndarray) -> None:
    """Draw the mask of an observation, with a random number for each action. Ones bar only what is sure."""
    row, chances, activity = room[0], room[1, : len(masks.layer.weights)], room[2]
    row[0] = 1
    for index in range(len(observation)):
        row[1 + index] = min(max((observation[index] - masks.scaling[0, index]) / masks.scaling[1, index], -1e6), 1e6)
    respond(masks.layer, row, activity, chances)
    for action in range(len(chances)):
        barred[action] = chances[action] > 1 - _SURE + (2 * _SURE - 1) * uniform[action]


def surely_barred(masks: Masks, observations: np.ndarray) -> np.ndarray | None:
    """For `predict` without a mask: a grid has had no reason to avoid what it was never allowed."""
    if not len(masks.layer.weights):
        return None
    barred = np.zeros((len(observations), len(masks.layer.weights)), bool)
    for observation, row in zip(observations, barred, strict=True):
        foresee(masks, observation, mask_room(masks), np.ones(len(row)), row)
    return barred


def masks_state(masks: Masks) -> dict[str, Any] | None:
    return {"scaling": masks.scaling} | masks.layer._asdict() if len(masks.layer.weights) else None


def restore_masks(state: dict[str, Any] | None, size: int, actions: int) -> Masks:
    if state is None:
        return NO_MASKS
    fields = checks.array("mask fields", state["fields"], (1 + size, None), np.float32)
    weights = checks.array("mask weights", state["weights"], (actions, sum(fields.shape)), np.float32)
    layer = Layer(fields, np.zeros((0, fields.shape[1]), np.float32), weights)
    return Masks(checks.array("mask scaling", state["scaling"], (2, size)), layer)
