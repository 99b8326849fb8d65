"""Runs in which one published neuron has to mark each cycle of a wave whose frequency shifts."""

import itertools
from typing import Any

import numpy as np

from plasticnets.experiments.declaration import Outcome
from plasticnets.paula.module import PAULA

PERIODS = {"fast": 24, "slow": 96}  # in ticks; they take turns
_CHANNELS, _LONGEST_DELAY = 32, 32
_SPREAD, _JITTER, _NEAR = 0.3, 0.04, 0.1  # in cycles: between channels, of a pulse, and of a spike that marks its cycle
_NOISE = 2  # stray pulses for each one of the wave
_TAUS, _THRESHOLDS = (2, 4, 8, 16, 32, 64), np.geomspace(1.5, 24, 60)


def _stream(lags: np.ndarray, cycles: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Four stretches of (ticks, channels). In each cycle, each channel pulses once at its own lag."""
    stretches = []
    for period in [*PERIODS.values()] * 2:
        pulses = rng.random((cycles * period, _CHANNELS)) < _NOISE / period
        times = period * (np.arange(cycles)[:, None] + lags + rng.normal(0, _JITTER, (cycles, _CHANNELS)))
        pulses[times.round().astype(int) % len(pulses), np.arange(_CHANNELS)] = True
        stretches.append(pulses * period / PERIODS["fast"])  # so that the mean current does not shift too
    return stretches


def _marked(spikes: np.ndarray, period: int) -> np.ndarray:
    """Each neuron's F1 score in per cent, for firing once a cycle near its usual phase, from (ticks, neurons)."""
    by_cycle, phases = spikes.reshape(-1, period, spikes.shape[1]), np.exp(2j * np.pi * np.arange(period) / period)
    near = abs(np.angle(phases[:, None] * np.conj(phases @ by_cycle.sum(0)))) <= 2 * np.pi * _NEAR
    return 200 * (by_cycle * near).any(1).sum(0) / (len(by_cycle) + spikes.sum(0))


def _scores(stream: list[np.ndarray], delays: np.ndarray, taus: tuple[int, ...], eta_delay: float) -> np.ndarray:
    """(periods, thresholds). Every pulse brings some modulator, which regulates τ to `taus` at the two periods."""
    pulse_rates = [(1 + _NOISE) * _CHANNELS / period for period in PERIODS.values()]
    slope, tau = np.polyfit([rate - pulse_rates[1] for rate in pulse_rates], taus, 1)
    count, ones = len(_THRESHOLDS), np.ones(len(_THRESHOLDS) * _CHANNELS)
    graph: dict[str, Any] = {
        "synapse_neuron": np.arange(count).repeat(_CHANNELS),
        "synapse_input": np.tile(np.arange(_CHANNELS), count),
        "synapse_delay": np.tile(delays, count),
        "synapse_receptors": np.outer(ones, [1 / _CHANNELS, 0]),
        "synapse_weight": ones,
        "synapse_offset": 0 * ones,
        "r_base": _THRESHOLDS,
        "b_base": _THRESHOLDS,
    }
    neurons: Any = PAULA.from_graph(
        tau=max(1, tau),
        tau_sensitivity=(slope, 0),
        eta_delay=eta_delay,
        attenuation=1,
        ablations=("frozen_weights", "frozen_thresholds"),
        **graph,
    )
    x = np.concatenate(stream)
    released = np.outer((x > 0).sum(1) - pulse_rates[1], [1, 0])
    spikes = neurons.run(x[None], modulators=released[None], record="spikes").spikes[0].numpy()
    stretches = np.split(spikes, np.cumsum([len(stretch) for stretch in stream[:-1]]))
    return np.array([_marked(each, period) for each, period in zip(stretches[2:], PERIODS.values(), strict=True)])


def follow(seed: int, regulated: bool, eta_delay: float, cycles: int) -> Outcome:
    """The time constants and the threshold are the best on one stream, and the score is from another."""
    rng = np.random.default_rng(seed)
    lags, delays = rng.uniform(0, _SPREAD, _CHANNELS), rng.integers(2, 9, _CHANNELS)
    delays[0] = _LONGEST_DELAY  # no delay grows beyond the graph's longest
    tuning, test = _stream(lags, cycles, rng), _stream(lags, cycles, rng)
    choices = [taus for taus in itertools.product(_TAUS, repeat=2) if regulated or taus[0] == taus[1]]
    tried = np.array([_scores(tuning, delays, taus, eta_delay).mean(0) for taus in choices])
    choice, threshold = np.unravel_index(tried.argmax(), tried.shape)
    scores = _scores(test, delays, choices[choice], eta_delay)[:, threshold]
    measures = {"cycles marked %": scores.mean()}
    for name, score, tau in zip(PERIODS, scores, choices[choice], strict=True):
        measures |= {f"{name} cycles %": score, f"τ when {name}": tau}
    return Outcome(measures)
