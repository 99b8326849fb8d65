"""A layer of rectified cells that watch a step, and the least-squares readout that predicts from them."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel


class Layer(NamedTuple):
    """It reads a row that begins with (1, observation, action) and ends with (1, next observation, action)."""

    fields: np.ndarray  # (1 + size + action size, cells): where each cell sits, and which way it faces
    tenses: np.ndarray  # (2, cells): its response before the step and after it count this much; empty for before only
    weights: np.ndarray  # (outputs, linear + cells): on the row's first values, then on the cells

    @property
    def linear(self) -> int:
        return self.weights.shape[1] - self.fields.shape[1]

    def only(self, cells: np.ndarray) -> Layer:
        """With these cells, and room for their weights."""
        fields, tenses = (np.ascontiguousarray(part[:, cells]) for part in self[:2])
        return Layer(fields, tenses, np.zeros((0, self.linear + fields.shape[1]), np.float32))


@kernel(allocates=True)
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """numba's `dot` needs reference counting, which its callers can then do without."""
    np.dot(left, right, out)


@kernel(fastmath=True, inline=False)
def _activity(layer: Layer, columns: np.ndarray, room: np.ndarray) -> None:
    """Rows stand as `columns`. `room`, as tall as the linear part and twice the cells, begins with what is weighed."""
    inputs, count = layer.fields.shape
    linear, lanes = layer.weights.shape[1] - count, columns.shape[1]
    for index in range(linear):
        for lane in range(lanes):
            room[index, lane] = columns[index, lane]
    if not count:
        return
    before, after, zero = room[linear : linear + count], room[linear + count : linear + 2 * count], np.float32(0)
    multiply(layer.fields.T, columns[:inputs], before)
    if not len(layer.tenses):
        for cell in range(count):
            for lane in range(lanes):
                before[cell, lane] = max(before[cell, lane], zero)
        return
    multiply(layer.fields.T, columns[len(columns) - inputs :], after)
    for cell in range(count):
        past, future = layer.tenses[0, cell], layer.tenses[1, cell]
        for lane in range(lanes):
            before[cell, lane] = past * max(before[cell, lane], zero) + future * max(after[cell, lane], zero)


@kernel(inline=False)
def predict(layer: Layer, columns: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    _activity(layer, columns, room)
    multiply(layer.weights, room[: layer.weights.shape[1]], out[: len(layer.weights)])


def activities(layer: Layer, rows: np.ndarray) -> np.ndarray:
    """What the weights weigh, for each row."""
    room = np.empty((layer.linear + 2 * layer.fields.shape[1], len(rows)), np.float32)
    _activity(layer, np.ascontiguousarray(rows.T), room)
    return room[: layer.weights.shape[1]].T
