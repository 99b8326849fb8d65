"""The temporal model: least squares from an observation and an action to what follows."""

import functools
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from plasticnets import checks
from plasticnets.compiled import kernel
from plasticnets.sapin.world import quadratic
from plasticnets.sapin.world.memory import Transitions

MAX_SINES = 256
_PENALTIES = 10.0 ** np.arange(-6, 3)


class TemporalModel(NamedTuple):
    """Its input is the scaled observation, the action and 1. Its output is the observation's change and the reward."""

    scaling: np.ndarray  # (2, size): centre and scale of the observation
    bounds: np.ndarray  # (2, size): imagined observations, scaled, are held within these
    linear: np.ndarray  # (size + 1, inputs)
    frequencies: np.ndarray  # (inputs, sines), in turns; float32
    amplitudes: np.ndarray  # (size + 1, sines); float32
    cost: np.ndarray  # (inputs, inputs), or empty: a quadratic form of the input, which the reward loses
    cost_is_distance: bool  # it loses the form's square root instead
    ending: np.ndarray  # (size + 1, size + 1): the episode ends where this quadratic form of (scaled, 1) is positive
    ending_reward: np.ndarray  # (size + 1,): what an ending adds to the reward; linear in (scaled, 1)
    invariants: np.ndarray  # (n, size + 1, size + 1): forms that are zero for every real observation
    noise: np.ndarray  # (size,): the part of each observed value that nothing predicts, as a standard deviation


@kernel(fastmath=True)
def _sines(frequencies: np.ndarray, inputs: np.ndarray, sines: np.ndarray) -> None:
    for feature in range(len(sines)):
        sines[feature] = 0
    for index in range(len(inputs)):
        value = np.float32(inputs[index])
        for feature in range(len(sines)):
            sines[feature] += value * frequencies[index, feature]
    for feature in range(len(sines)):
        # A polynomial for sin(2πu), since the C library's sine does not vectorise.
        u = sines[feature] - np.rint(sines[feature])
        square = u * u
        tail = np.float32(-64.797901) + square * (np.float32(66.229093) - square * np.float32(32.442848))
        sines[feature] = u * (np.float32(0.25) - square) * (np.float32(25.132479) + square * tail)


@kernel(fastmath=True)
def predict(model: TemporalModel, inputs: np.ndarray, sines: np.ndarray, outputs: np.ndarray) -> None:
    """Fill `outputs`; `sines` is room to work in."""
    if len(sines):
        _sines(model.frequencies, inputs, sines)
    for output in range(len(outputs)):
        curved, straight = np.float32(0), 0.0
        for feature in range(len(sines)):
            curved += model.amplitudes[output, feature] * sines[feature]
        for index in range(len(inputs)):
            straight += model.linear[output, index] * inputs[index]
        outputs[output] = straight + curved
    cost = 0.0
    for first in range(len(model.cost)):
        for second in range(len(model.cost)):
            cost += model.cost[first, second] * inputs[first] * inputs[second]
    outputs[-1] -= np.sqrt(max(cost, 0.0)) if model.cost_is_distance else cost


@kernel(allocates=True)
def _sines_of_rows(frequencies: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    sines = np.empty((len(inputs), frequencies.shape[1]), np.float32)
    for row in range(len(inputs)):
        _sines(frequencies, inputs[row], sines[row])
    return sines


@kernel(allocates=True)
def _predict_rows(model: TemporalModel, inputs: np.ndarray) -> np.ndarray:
    sines, outputs = np.empty(model.frequencies.shape[1], np.float32), np.empty((len(inputs), len(model.linear)))
    for row in range(len(inputs)):
        predict(model, inputs[row], sines, outputs[row])
    return outputs


def _design(scaling: np.ndarray, observations: np.ndarray, *more: np.ndarray) -> np.ndarray:
    return np.column_stack([(observations - scaling[0]) / scaling[1], *more, np.ones(len(observations))])


def _targets(seen: Transitions) -> np.ndarray:
    return np.column_stack([seen.following - seen.observations, seen.rewards])


def errors_of(model: TemporalModel, seen: Transitions) -> np.ndarray:
    """Absolute prediction errors, (transitions, size + 1), in the environment's own units."""
    return np.abs(_predict_rows(model, _design(model.scaling, seen.observations, seen.actions)) - _targets(seen))


def contradicted(model: TemporalModel, known: Transitions, fresh: Transitions, slight: np.ndarray) -> bool:
    """Whether the model fails on `fresh` where it fits `known`. Far from what it knows, an error is mere novelty."""
    places = _design(model.scaling, known.observations, known.actions)
    failures = 0
    for place, error in zip(
        _design(model.scaling, fresh.observations, fresh.actions), errors_of(model, fresh), strict=True
    ):
        distances = np.square(places - place).mean(axis=1)
        nearest = np.argsort(distances)[:3]
        if len(nearest) and distances[nearest].max() < (0.03 if model.frequencies.size else 0.3):
            failures += (error > 10 * errors_of(model, known.select(nearest)).max(axis=0) + slight).any()
    return failures >= max(3, len(fresh.ages) // 4)


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def scaling_of(seen: Transitions) -> np.ndarray:
    visited = np.concatenate([seen.observations, seen.following])
    centre, spread = visited.mean(axis=0), visited.std(axis=0)
    return np.stack([centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0)])


def fit(seen: Transitions, rng: np.random.Generator) -> TemporalModel:
    scaling = scaling_of(seen)
    inputs, targets, ended = _design(scaling, seen.observations, seen.actions), _targets(seen), seen.terminated > 0
    low = np.minimum(seen.observations.min(axis=0), seen.following.min(axis=0))
    high = np.maximum(seen.observations.max(axis=0), seen.following.max(axis=0))
    after = _design(scaling, seen.following)
    # One thread is faster at these sizes, and gives the same sums whatever the caller's thread count.
    with _blas().limit(limits=1, user_api="blas"):
        cost, is_distance, targets[~ended, -1] = quadratic.explain_rewards(inputs[~ended], targets[~ended, -1])
        if not ended.all():
            targets[ended, -1] = np.median(targets[~ended, -1])  # a prize at the end has its own model
        linear, frequencies, amplitudes = _regress(inputs, targets, rng)
        ending, invariants = quadratic.separate(after, ended), quadratic.invariants(after)
    # Sines say nothing beyond the range seen, but a linear law is likely to hold there too.
    margin = (high - low) * (0.1 if frequencies.size else 2.0)
    bounds = (np.stack([low - margin, high + margin]) - scaling[0]) / scaling[1]
    fitted = linear, frequencies, amplitudes, cost, is_distance, ending
    model = TemporalModel(scaling, bounds, *fitted, after[0], invariants, low)
    left = _targets(seen) - _predict_rows(model, inputs)  # its ending reward and noise are stand-ins until now
    ending_reward = quadratic.ridge(after[ended], left[ended, -1], 0.1)
    return model._replace(ending_reward=ending_reward, noise=1.48 * np.median(np.abs(left[:, :-1]), axis=0))


def _regress(inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A linear fit and, for the outputs that it does not explain, sines."""
    linear = quadratic.ridge(inputs, targets, 1e-6)
    left = (targets - inputs @ linear).var(axis=0)
    curved = left > np.maximum(quadratic.NEGLIGIBLE * targets.var(axis=0), 1e-12 * np.square(targets).mean(axis=0))
    frequencies = _draw_frequencies(inputs.shape[1], min(MAX_SINES, len(inputs) // 80 * 64) * curved.any(), rng)
    amplitudes = np.zeros((frequencies.shape[1], targets.shape[1]))
    if frequencies.size:
        sines = _sines_of_rows(frequencies, inputs).astype(np.float64)
        trust = _trust(np.hstack([sines, inputs]), targets[:, curved])[:, None]
        linear[:, curved], amplitudes[:, curved] = _fit_sines(inputs * trust, sines * trust, targets[:, curved] * trust)
    if not amplitudes.any():
        frequencies, amplitudes = frequencies[:, :0].copy(), amplitudes[:0]
    return np.ascontiguousarray(linear.T), frequencies, np.ascontiguousarray(amplitudes.T, np.float32)


def _draw_frequencies(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of mixed scales, each along a few of the inputs. The row of the constant input holds the phases."""
    frequencies = rng.normal(size=(size, count)) * np.exp(rng.uniform(np.log(0.04), np.log(0.5), count))
    frequencies *= rng.random((size, count)) < np.maximum(rng.uniform(0.3, 1, count) * min(1, 8 / size), 2 / size)
    frequencies /= np.sqrt(np.maximum(1, (frequencies[:-1] != 0).sum(axis=0)))
    frequencies[-1] = rng.random(count)
    return frequencies.astype(np.float32)


def _trust(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A weight for each row, low where no smooth function fits, so that a collision does not spoil the rest."""
    trust = np.ones(len(features))
    for _ in range(3):
        weights = quadratic.ridge(features * trust[:, None], targets * trust[:, None], 0.01)
        error = np.linalg.norm((targets - features @ weights) / targets.std(axis=0), axis=1)
        trust = 1 / np.hypot(1, error / (2 * np.quantile(error, 0.9) + 1e-9))
    return trust


def _fit_sines(inputs: np.ndarray, sines: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ridge regression that penalises the sines alone, each output as much as gives the least leave-one-out error."""
    solver = np.linalg.solve(inputs.T @ inputs + 1e-6 * np.eye(inputs.shape[1]), inputs.T)
    linear, linear_part = solver @ targets, solver @ sines
    residuals, sines = targets - inputs @ linear, sines - inputs @ linear_part
    variances, axes = np.linalg.eigh(sines.T @ sines)
    rotated = sines @ axes
    moments, squares = rotated.T @ residuals, np.square(rotated)
    slack = 1 - np.einsum("ij,ji->i", inputs, solver)
    least = 0.95 * np.abs(residuals / np.maximum(slack, 1e-6)[:, None]).mean(axis=0)
    amplitudes = np.zeros((sines.shape[1], targets.shape[1]))
    for penalty in _PENALTIES:
        shrink = 1 / (np.maximum(variances, 0) + penalty)
        weights = moments * shrink[:, None]
        left_out = (residuals - rotated @ weights) / np.maximum(slack - squares @ shrink, 1e-6)[:, None]
        error = np.abs(left_out).mean(axis=0)
        better = error < least
        least[better], amplitudes[:, better] = error[better], axes @ weights[:, better]
    return linear - linear_part @ amplitudes, amplitudes


def restore_model(state: dict[str, Any], size: int, action_size: int) -> TemporalModel:
    inputs, sines = size + action_size + 1, np.shape(state["frequencies"])[-1]
    shapes: dict[str, tuple] = {
        "scaling": (2, size),
        "bounds": (2, size),
        "linear": (size + 1, inputs),
        "frequencies": (inputs, sines),
        "amplitudes": (size + 1, sines),
        "cost": (inputs, inputs) if np.size(state["cost"]) else (0, 0),
        "ending": (size + 1, size + 1),
        "ending_reward": (size + 1,),
        "invariants": (None, size + 1, size + 1),
        "noise": (size,),
    }
    arrays = {
        name: checks.array(
            name, state[name], shape, np.float32 if name in ("frequencies", "amplitudes") else np.float64
        )
        for name, shape in shapes.items()
    }
    checks.integer("the number of invariants", len(arrays["invariants"]), 0, quadratic.MOST_INVARIANTS)
    return TemporalModel(**arrays, cost_is_distance=checks.flag("cost_is_distance", state["cost_is_distance"]))
