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


@kernel(fastmath=True)
def _respond(fields: np.ndarray, inputs: np.ndarray, out: np.ndarray) -> None:
    count, whole = fields.shape[1], (len(fields) - 1) // 4 * 4 + 1
    for cell in range(count):
        out[cell] = fields[0, cell]
    for at in range(1, whole, 4):  # four at a time, so that the sums make fewer trips through memory
        a, b, c, d = inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]
        f, g, h, i = fields[at], fields[at + 1], fields[at + 2], fields[at + 3]
        for cell in range(count):
            out[cell] += a * f[cell] + b * g[cell] + c * h[cell] + d * i[cell]
    for at in range(whole, len(fields)):
        a, f = inputs[at], fields[at]
        for cell in range(count):
            out[cell] += a * f[cell]
    for cell in range(count):
        out[cell] = max(out[cell], np.float32(0))


@kernel(fastmath=True)
def _activity(layer: Layer, row: np.ndarray, room: np.ndarray) -> None:
    """`room`, which is as long as the linear part and twice the cells, begins with what the weights weigh."""
    count = layer.fields.shape[1]
    linear = layer.weights.shape[1] - count
    for index in range(linear):
        room[index] = row[index]
    before, after = room[linear:], room[linear + count :]
    _respond(layer.fields, row, before)
    if len(layer.tenses):
        _respond(layer.fields, row[len(row) - len(layer.fields) :], after)
        for cell in range(count):
            before[cell] = layer.tenses[0, cell] * before[cell] + layer.tenses[1, cell] * after[cell]


@kernel(fastmath=True)
def predict(layer: Layer, row: np.ndarray, room: np.ndarray, out: np.ndarray) -> None:
    _activity(layer, row, room)
    for output in range(len(layer.weights)):
        total, weights = np.float32(0), layer.weights[output]
        for index in range(len(weights)):
            total += weights[index] * room[index]
        out[output] = total


@kernel(allocates=True)
def activities(layer: Layer, rows: np.ndarray) -> np.ndarray:
    """What the weights weigh, for each row."""
    result = np.empty((len(rows), layer.weights.shape[1]), np.float32)
    room = np.empty(2 * result.shape[1], np.float32)
    for at in range(len(rows)):
        _activity(layer, rows[at], room)
        for index in range(result.shape[1]):
            result[at, index] = room[index]
    return result
