"""How the world model's cells move to where it errs: new ones grow there, and as many of the least useful go."""

import numpy as np

from plasticnets.sapin.world.cells import Layer

_SAMPLE = 2000  # rows that suffice to place a cell
_TENSES = np.array([(1, 0, -1), (0, 1, 1)], np.float32)  # before a step, after it, and the difference


def balanced(fields: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Scaled so that one penalty suits all cells."""
    spread = (inputs[-_SAMPLE:] @ fields).std(axis=0) + 0.05 * np.linalg.norm(fields, axis=0)
    return (fields / (spread + 1e-20)).astype(np.float32)


def newcomers(layer: Layer, rows: np.ndarray, errors: np.ndarray | None, count: int, rng: np.random.Generator) -> Layer:
    """Cells at rows drawn in proportion to their `errors`, (rows, outputs). Without errors, at any rows.

    Each faces along a few inputs, or towards its row, or the way in which the model's slope changes there; or it buds
    from an old cell, displaced by the Hebbian product of that cell's input and one output's error.
    """
    size, old = layer.fields.shape
    guided = errors is not None and old > 0
    squares = np.ones((len(rows), 1)) if errors is None else np.square(errors, dtype=float) + 1e-30
    chances = np.sqrt(squares.sum(axis=1))
    at = rng.choice(len(rows), count, p=chances / chances.sum())
    outputs = (squares[at] * rng.exponential(size=(count, squares.shape[1]))).argmax(axis=1)
    kinds, tenses = (
        rng.integers(4 if guided else 2, size=count),
        _TENSES[: len(layer.tenses), rng.integers(3, size=count)],
    )
    places = np.where(tenses[1:].any(axis=0)[:, None], rows[at, -size:], rows[at, :size])
    weights, sample = layer.weights[:, layer.linear :], rng.permutation(len(rows))[:_SAMPLE]
    inputs = rows[sample, :size]

    use = np.square(layer.fields) @ np.square(weights).sum(axis=0) if guided else np.ones(size)
    use = np.sqrt(use[1:] / (use[1:].max() + 1e-30))[:, None] + 0.02
    ranks = (rng.exponential(size=(size - 1, count)) / use).argsort(axis=0).argsort(axis=0)
    widths = (min(size, 17) ** rng.random(count)).astype(int)
    fields = np.zeros((size, count), np.float32)
    fields[1:] = np.where(kinds == 1, places.T[1:] * use, rng.normal(size=ranks.shape) * (ranks < widths))
    if guided:
        chosen = kinds == 2
        others = inputs[rng.integers(len(inputs), size=chosen.sum())]
        switched = np.subtract(places[chosen] @ layer.fields > 0, others @ layer.fields > 0, dtype=np.float32)
        fields[:, chosen] = layer.fields @ (switched * weights[outputs[chosen]]).T + 1e-6 * fields[:, chosen]
    fields[0] = -(places.T * fields)[1:].sum(axis=0) * np.where(kinds == 1, rng.uniform(0.3, 1, count), 1)
    if guided and errors is not None:
        chosen = kinds == 3
        parents = (np.abs(weights[outputs[chosen]]) * rng.exponential(size=(chosen.sum(), old))).argmax(axis=1)
        hebbian = inputs.T @ ((inputs @ layer.fields[:, parents] > 0) * errors[sample][:, outputs[chosen]])
        shifts = balanced(np.linalg.solve(inputs.T @ inputs / len(inputs) + 0.01 * np.eye(size), hebbian), inputs)
        reach = rng.choice((-1, 1), len(parents)) * np.exp(rng.uniform(-2.5, 0, len(parents)))
        fields[:, chosen], tenses[:, chosen] = layer.fields[:, parents] + reach * shifts, layer.tenses[:, parents]
    fields *= np.where((inputs @ fields > 0).mean(axis=0) > 0.5, -1, 1)  # the linear part has the other side
    return Layer(balanced(fields, inputs), np.ascontiguousarray(tenses), np.zeros((0, count), np.float32))


def survivors(inverse: np.ndarray, weights: np.ndarray, linear: int, cells: int) -> np.ndarray:
    """Drop, one by one, the cell whose loss the rest make up for best. Updates `weights`, (features, outputs)."""
    kept, diagonal = np.ones(len(inverse), bool), inverse.diagonal().copy()
    downdates = np.zeros((max(len(inverse) - linear - cells, 0), len(inverse)))
    for done, downdate in enumerate(downdates):
        losses = np.einsum("ij,ij->i", weights, weights) / np.maximum(diagonal, 1e-30)
        worst = linear + np.where(kept, losses, np.inf)[linear:].argmin()
        root = np.sqrt(max(diagonal[worst], 1e-30))
        downdate[:] = (inverse[worst] - downdates[:done, worst] @ downdates[:done]) / root
        weights -= np.outer(downdate, weights[worst] / root)
        diagonal -= np.square(downdate)
        kept[worst] = False
    return kept
