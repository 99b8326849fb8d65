"""The temporal model: least squares from an observation and an action to what follows."""

import functools
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from plasticnets import checks
from plasticnets.compiled import kernel
from plasticnets.sapin import quadratic
from plasticnets.sapin.memory import Transitions

MAX_SINES = 256
from plasticnets.sapin.proposals import P
_PENALTIES = 10.0 ** np.arange(-6, 3)


class TemporalModel(NamedTuple):
    """Its input is the scaled observation, the action and 1. Its output is the observation's change and the reward."""

    scaling: np.ndarray  # (2, size): centre and scale of the observation
    bounds: np.ndarray  # (2, size): imagined observations, scaled, are held within these
    linear: np.ndarray  # (size + 1, inputs)
    frequencies: np.ndarray  # (inputs, sines), in turns; float32
    amplitudes: np.ndarray  # (size + 1, sines); float32
    ending: np.ndarray  # (size + 1, size + 1): the episode ends where this quadratic form of (scaled, 1) is positive
    ending_reward: np.ndarray  # (size + 1,): linear in (scaled, 1)
    invariants: np.ndarray  # (n, size + 1, size + 1): forms that are zero for every real observation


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


def errors(model: TemporalModel, seen: Transitions) -> np.ndarray:
    """Absolute prediction errors, (transitions, size + 1), in the environment's own units."""
    return np.abs(_predict_rows(model, _design(model.scaling, seen.observations, seen.actions)) - _targets(seen))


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
    if not ended.all():
        targets[ended, -1] = np.median(seen.rewards[~ended])  # a prize at the end has its own model
    low = np.minimum(seen.observations.min(axis=0), seen.following.min(axis=0))
    high = np.maximum(seen.observations.max(axis=0), seen.following.max(axis=0))
    bounds = (np.stack([low - 0.1 * (high - low), high + 0.1 * (high - low)]) - scaling[0]) / scaling[1]
    after = _design(scaling, seen.following)
    # One thread is faster at these sizes, and gives the same sums whatever the caller's thread count.
    with _blas().limit(limits=1, user_api="blas"):
        linear, frequencies, amplitudes = _regress(inputs, targets, rng)
        ending, invariants = quadratic.separate(after, ended), quadratic.invariants(after)
        ending_reward = quadratic.ridge(after[ended], seen.rewards[ended], 0.1)
    return TemporalModel(scaling, bounds, linear, frequencies, amplitudes, ending, ending_reward, invariants)


def _regress(inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """A linear fit, plus sines for what it leaves, each output with the penalty of least leave-one-out error."""
    rows, size = inputs.shape
    solver = np.linalg.solve(inputs.T @ inputs + P.get('lin',1e-6) * np.eye(size), inputs.T)
    linear = solver @ targets
    residuals = targets - inputs @ linear
    curved = residuals.var(axis=0) > np.maximum(1e-3 * targets.var(axis=0), 1e-12 * np.square(targets).mean(axis=0))
    count = min(P.get('F',MAX_SINES), rows // P.get('rows',100) * 64) if curved.any() else 0
    frequencies = rng.normal(size=(size, count)) * np.exp(rng.uniform(np.log(P.get('f0',0.04)), np.log(P.get('f1',0.5)), count))
    frequencies *= rng.random((size, count)) < np.maximum(rng.uniform(P.get('sp0',0.3), P.get('sp1',1), count) * min(1, 8 / size), 2 / size)
    frequencies /= np.sqrt(np.maximum(1, (frequencies[:-1] != 0).sum(axis=0)))
    frequencies[-1] = rng.random(count)
    frequencies = frequencies.astype(np.float32)
    amplitudes = np.zeros((count, targets.shape[1]))
    if count:
        sines = _sines_of_rows(frequencies, inputs).astype(np.float64)
        linear_part = solver @ sines
        sines -= inputs @ linear_part
        variances, axes = np.linalg.eigh(sines.T @ sines)
        rotated = sines @ axes
        moments, squares = rotated.T @ residuals, np.square(rotated)
        slack = 1 - np.einsum("ij,ji->i", inputs, solver)
        least = np.abs(residuals / np.maximum(slack, 1e-6)[:, None]).mean(axis=0)
        for penalty in _PENALTIES[P.get('pen',0):]:
            shrink = 1 / (np.maximum(variances, 0) + penalty)
            weights = moments * shrink[:, None]
            left_out = (residuals - rotated @ weights) / np.maximum(slack - squares @ shrink, 1e-6)[:, None]
            error = np.abs(left_out).mean(axis=0)
            better = curved & (error < least)
            least[better], amplitudes[:, better] = error[better], axes @ weights[:, better]
        linear -= linear_part @ amplitudes
    return np.ascontiguousarray(linear.T), frequencies, np.ascontiguousarray(amplitudes.T, np.float32)


def restore_model(state: dict[str, Any], size: int, action_size: int) -> TemporalModel:
    inputs, sines = size + action_size + 1, np.shape(state["frequencies"])[-1]
    shapes: list[tuple] = [(2, size), (2, size), (size + 1, inputs), (inputs, sines), (size + 1, sines)]
    shapes += [(size + 1, size + 1), (size + 1,), (None, size + 1, size + 1)]
    return TemporalModel(
        *[
            checks.array(name, state[name], shape, np.float32 if name in ("frequencies", "amplitudes") else np.float64)
            for name, shape in zip(TemporalModel._fields, shapes, strict=True)
        ]
    )
