"""Fitting a layer: least squares, between rounds in which its cells migrate."""

from typing import NamedTuple

import numpy as np

from plasticnets.sapin.world.cells import Layer, activities
from plasticnets.sapin.world.migration import newcomers, survivors

_ROUNDS = 3
_PENALTIES = 0.03, 1, 30, 1e3, 1e7  # times the usual one; the last leaves the linear part alone


class Fit(NamedTuple):
    layer: Layer
    precision: np.ndarray  # of the weights: the penalised Gram matrix
    errors: np.ndarray  # (rows, outputs)
    held_out: np.ndarray  # each output's mean square error on rows that a trial fit did not see


def _penalised(gram: np.ndarray, linear: int, penalty: float) -> np.ndarray:
    jitter = 1e-4 * gram.diagonal() + 1e-6 * gram[0, 0]  # the sums were taken in float32
    return gram + np.diag(jitter + penalty * (np.arange(len(gram)) >= linear))


def regress(
    layer: Layer,
    rows: np.ndarray,
    targets: np.ndarray,
    trust: np.ndarray,
    cells: int,
    migration: bool,
    rng: np.random.Generator,
) -> Fit:
    """Go on from `layer` to one of this many `cells`. Each row counts as much as its `trust`."""
    linear, root, usual = layer.linear, np.sqrt(trust, dtype=np.float32)[:, None], 0.05 + 1e-4 * len(rows)
    features, targets = activities(layer, rows) * root, targets.astype(np.float32) * root
    gram, moments = (features.T @ features).astype(float), (features.T @ targets).astype(float)
    weights = np.linalg.solve(_penalised(gram, linear, usual), moments).astype(np.float32)
    for _ in range(_ROUNDS):
        count = max(cells - layer.fields.shape[1], -(-cells // 4) * migration)
        if not count:
            break
        errors = targets - features @ weights if migration else None
        new = newcomers(layer._replace(weights=weights.T), rows, errors, count, rng)
        more = activities(new, rows) * root
        across = features.T @ more
        gram, moments = np.block([[gram, across], [across.T, more.T @ more]]), np.vstack([moments, more.T @ targets])
        inverse = np.linalg.inv(_penalised(gram, linear, usual))
        weights = inverse @ moments
        kept = survivors(inverse, weights, linear, cells)
        gram, moments, weights = gram[np.ix_(kept, kept)], moments[kept], weights[kept].astype(np.float32)
        features = np.hstack([features, more]).compress(kept, axis=1)
        fields, tenses = np.hstack([layer.fields, new.fields]), np.hstack([layer.tenses, new.tenses])
        layer = Layer(fields, tenses, inverse[:0]).only(kept[linear:])

    # Each output gets the penalty that does best on a fifth of the rows, in runs, since neighbours are alike.
    out = np.arange(len(rows))[::-1] * 20 // len(rows) % 5 == 0
    unseen, wanted = features[out], targets[out]
    rest = gram - unseen.T @ unseen, moments - unseen.T @ wanted
    losses = []
    for rank, factor in enumerate(_PENALTIES):
        trial = np.linalg.solve(rest[0] + _penalised(gram, linear, usual * factor) - gram, rest[1]).astype(np.float32)
        losses.append(np.square(unseen @ trial - wanted).mean(axis=0) * (1 - 0.02 * rank))
    best = np.argmin(losses, axis=0)
    for rank in np.unique(best):
        penalised = _penalised(gram, linear, usual * _PENALTIES[rank])
        weights[:, best == rank] = np.linalg.solve(penalised, moments[:, best == rank])
    errors, held_out = (targets - features @ weights) / root, np.min(losses, axis=0)
    return Fit(layer._replace(weights=weights.T.copy()), _penalised(gram, linear, usual), errors, held_out)


def chance_of(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds.clip(-30, 30)))


def odds(features: np.ndarray, linear: int, happened: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Logistic regression, by reweighted least squares. Each row stands for `counts` of its kind."""
    weights, penalties = np.zeros(features.shape[1]), np.where(np.arange(features.shape[1]) < linear, 0.3, 0.01)
    penalties[0] = 1e-4
    for _ in range(12):
        chances = chance_of(features @ weights)
        curvature = (features.T * (counts * (chances * (1 - chances) + 1e-5))) @ features + np.diag(penalties)
        weights += np.linalg.solve(curvature, features.T @ (counts * (happened - chances)) - penalties * weights)
    return weights
