"""PAULA's equations, element by element. Every driver calls these, on tensors, float32 scalars or lanes."""

from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite.ir import IRBuilder
from numba.extending import overload, register_jitable
from numba.np.unsafe.ndarray import to_fixed_tuple

from plasticnets.compiled import kernel
from plasticnets.paula.settings import NeuronSettings, PaperSettings
from plasticnets.paula.simd.lanes import llvm_function, lower

NEVER = 1e9  # ticks since the last spike, for a neuron that has not fired

Values = Any  # a tensor or, in compiled code, a scalar or a vector of lanes
equation: Any = register_jitable(error_model="numpy", forceinline=True)


class Constants(NamedTuple):
    """The settings as the equations read them. An ablation is a choice of constants."""

    cooldown: float
    tau: float
    keep_0: float  # γ and 1 − γ of the two modulators
    take_0: float
    keep_1: float
    take_1: float
    r_0: float  # sensitivities to the two modulators
    r_1: float
    eta: float
    b_0: float = 0.0
    b_1: float = 0.0
    window_0: float = 0.0
    window_1: float = 0.0
    window_rate: float = 0.0
    keep_rate: float = 1.0
    take_rate: float = 0.0
    eta_retro: float = 0.0
    late: float = -1.0  # the direction of learning outside the window
    error_correcting: float = 1.0
    input_gain: float = 1.0
    tau_0: float = 0.0
    tau_1: float = 0.0
    reward_0: float = 0.0
    reward_1: float = 0.0
    gated: float = 0.0  # whether a reward gates learning
    eta_delay: float = 0.0
    # True with any of the article's proposals. None has a type of its own, so their code is then not even compiled.
    extended: Any = None


_NUMBERS = len(Constants._fields) - 1


@kernel()
def unpack(constants: np.ndarray, extended: Any = None) -> Constants:
    """Kernels get them as an array, which numba takes in more quickly than a tuple."""
    return Constants(*to_fixed_tuple(constants, _NUMBERS), extended)  # type: ignore[call-arg]


def constants_of(settings: NeuronSettings) -> Constants:
    def unless(ablation: str, *values: float) -> list[float]:
        return [0.0 if ablation in settings.ablations else value for value in values]

    first, second = settings.gamma
    values = [settings.cooldown, settings.tau, first, 1 - first, second, 1 - second]
    values += unless("frozen_thresholds", *settings.r_sensitivity) + unless("frozen_weights", settings.eta_post)
    if isinstance(settings, PaperSettings):
        values += unless("frozen_thresholds", *settings.b_sensitivity)
        values += unless("frozen_window", *settings.window_sensitivity, settings.cooldown)
        values += [settings.rate_decay, 1 - settings.rate_decay, *unless("no_retrograde", settings.eta_retro)]
        values += [
            1 if "no_stdp" in settings.ablations else -1,
            settings.rule == "error_correcting",
            settings.input_gain,
        ]
        proposed = *settings.tau_sensitivity, *settings.reward_sensitivity, any(settings.reward_sensitivity)
        values += [*proposed, settings.eta_delay]
        return Constants._make([*map(float, values), any(proposed) or settings.eta_delay > 0 or None])
    return Constants(*map(float, values))


def where(condition: Values, yes: Values, no: Values) -> Values:
    return torch.where(condition, yes, no)


def at_least(value: Values, low: Values) -> Values:
    return torch.clamp(value, low)


def clip(value: Values, low: Values, high: Values) -> Values:
    return torch.clamp(value, low, high)


def sqrt(value: Values) -> Values:
    return torch.sqrt(value)


def floor(value: Values) -> Values:
    return torch.floor(value)


def real(literal: float) -> Values:
    """A literal that does not widen compiled float32 arithmetic to float64."""
    return literal


def _at_least(builder: IRBuilder, value: Values, low: Values) -> Values:
    return builder.select(builder.fcmp_ordered(">", value, low), value, low)


def _clip(builder: IRBuilder, value: Values, low: Values, high: Values) -> Values:
    value = _at_least(builder, value, low)
    return builder.select(builder.fcmp_ordered("<", value, high), value, high)


lower(where, IRBuilder.select, on_scalars=True)
lower(at_least, _at_least, on_scalars=True)
lower(clip, _clip, on_scalars=True)
lower(sqrt, llvm_function("sqrt"), on_scalars=True)
lower(floor, llvm_function("floor"), on_scalars=True)
overload(real)(lambda literal: lambda literal: np.float32(literal))


@equation
def modulator_state(m_0: Values, m_1: Values, bound_0: Values, bound_1: Values, k: Constants) -> tuple[Values, Values]:
    """M = γ·M + (1 − γ)·Σ m·ρ"""
    return k.keep_0 * m_0 + k.take_0 * bound_0, k.keep_1 * m_1 + k.take_1 * bound_1


@equation
def mean_rate(rate: Values, since: Values, k: Constants) -> Values:
    """F = β·F + (1 − β)·O"""
    return k.keep_rate * rate + where(since == real(0), k.take_rate, 0.0)


@equation
def shift(m_0: Values, m_1: Values, k_0: float, k_1: float) -> Values:
    """What the modulators add to a threshold, the window or the time constant, or their worth as a reward."""
    return k_0 * m_0 + k_1 * m_1


@equation
def threshold(base: Values, m_0: Values, m_1: Values, k_0: float, k_1: float) -> Values:
    return base + shift(m_0, m_1, k_0, k_1)


@equation
def plasticity_window(rate: Values, shifted: Values, low: Values, high: Values, k: Constants) -> Values:
    return clip(high - (high - low) * clip(rate * k.window_rate, 0.0, 1.0) + shifted, low, high)


@equation
def shortening(window: Values, low: Values, high: Values) -> Values:
    """The window as a feature: 0 at its longest, 30 at its shortest, so that it varies about as much as S does."""
    return real(30) * (high - window) / at_least(high - low, 1.0)


@equation
def dendrite(signal: Values, weight: Values, offset: Values, transmission: Values) -> Values:
    """The current that a synapse delivers, of an input or a spike. Only a positive signal makes it active."""
    return at_least(signal, 0.0) * (weight + offset) * transmission


@equation
def time_constant(m_0: Values, m_1: Values, k: Constants) -> Values:
    return at_least(k.tau + shift(m_0, m_1, k.tau_0, k.tau_1), 1.0) if k.extended else k.tau


@equation
def soma(
    potential: Values, since: Values, current: Values, r: Values, b: Values, k: Constants
) -> tuple[Values, Values]:
    return regulated_soma(potential, since, current, r, b, k.tau, k)


@equation
def regulated_soma(
    potential: Values, since: Values, current: Values, r: Values, b: Values, tau: Values, k: Constants
) -> tuple[Values, Values]:
    """The new potential and the ticks since the last spike, which is 0 where the neuron fires now."""
    since = since + real(1)
    potential = clip(potential + (current - potential) / tau, -1000.0, 1000.0)
    needed = where((since <= k.cooldown) & (abs(potential) >= real(0.005)), b, r)
    fires = (potential >= needed) & (since >= k.cooldown)
    return where(fires, 0.0, potential), where(fires, 0.0, since)


@equation
def spike(since: Values) -> Values:
    return where(since == real(0), 1.0, 0.0)


@equation
def is_late(since: Values, window: Values) -> Values:
    return since > window


@equation
def direction(late: Values, k: Constants) -> Values:
    return where(late, k.late, 1.0)


@equation
def is_gated(k: Constants) -> bool:
    return bool(k.extended) and k.gated > 0


@equation
def rewarded(direction: Values, m_0: Values, m_1: Values, k: Constants) -> Values:
    """The direction times the reward, which counts up to 1 either way."""
    return direction * clip(shift(m_0, m_1, k.reward_0, k.reward_1), -1.0, 1.0) if is_gated(k) else direction


@equation
def corrected(value: Values, error: Values, step: Values) -> Values:
    """The error-correcting rule, and the retrograde one."""
    return value + step * error


@equation
def adapted(weight: Values, error: Values, u_squared: Values, m_squared: Values, step: Values, k: Constants) -> Values:
    """The weight of an active synapse after one tick. u is its offset, and `step` is η times the direction."""
    if k.error_correcting:
        return clip(corrected(weight, error, step), -100.0, 100.0)
    change = step * sqrt(error * error + u_squared + m_squared) * weight
    change = where(change > real(0), change * at_least(real(1) - weight * real(0.1), 0.0), change)
    decay = real(0.02) * abs(step) if is_gated(k) else real(0.02) * k.eta
    return clip(weight + (change - decay * weight), -100.0, 100.0)


@equation
def retimed(
    delay: Values, age: Values, active: Values, since: Values, longest: float, k: Constants
) -> tuple[Values, Values]:
    """A synapse's delay, and the ticks since it was active. A spike draws the delay towards those, if it can reach."""
    age = where(active, 0.0, age + real(1))
    return where((since == real(0)) & (age <= longest), corrected(delay, age - delay, k.eta_delay), delay), age


@equation
def whole(delay: Values) -> Values:
    return floor(delay + real(0.5))


@equation
def bounded_terminal(strength: Values, m_0: Values, m_1: Values) -> tuple[Values, Values, Values]:
    return clip(strength, -100.0, 100.0), clip(m_0, -2.0, 2.0), clip(m_1, -2.0, 2.0)
