"""PAULA on series: its speed beside aeon's transforms, and its forecasts beside ReservoirPy's echo state network."""

import itertools
import statistics
import time

import numpy as np
import torch
from aeon.transformations.collection.convolution_based import HydraTransformer, MiniRocket, MultiRocket
from reservoirpy.datasets import mackey_glass
from reservoirpy.nodes import Reservoir

from plasticnets import PAULA, PAULATransformer

POINTS, ROUNDS, UNITS = 400_000, 7, 1024
WASHOUT, TRAINED, VALIDATED = 500, 4500, 6000  # the ticks after these are the test


def seconds(call, *arguments):
    started = time.process_time()
    call(*arguments)
    return time.process_time() - started


def speed():
    values = np.random.default_rng(0).standard_normal(POINTS, np.float32)
    quick = {"paula": PAULATransformer(random_state=0), "small": PAULATransformer(2048, random_state=0)}
    quick["MiniRocket"] = MiniRocket(n_jobs=1)
    for length in (100, 500, 2000):
        x = values.reshape(-1, 1, length).cumsum(2)
        slow = {"MultiRocket": MultiRocket(n_jobs=1), "Hydra": HydraTransformer(n_jobs=1)} if length == 500 else {}
        for each in (quick | slow).values():
            each.fit_transform(x[:4])
        rounds = [{name: seconds(each.fit_transform, x) for name, each in quick.items()} for _ in range(ROUNDS)]
        found = {name: statistics.median(each[name] for each in rounds) for name in quick}
        found |= {name: seconds(each.fit_transform, x) for name, each in slow.items()}
        print(f"{len(x)} series of {length}:", ", ".join(f"{name} {value:.2f} s" for name, value in found.items()))
    for length, maps in itertools.product((100, 2000), (2048, None)):
        x = torch.from_numpy(values.reshape(-1, length, 1)[:20].cumsum(1))
        sensor, tick, times = PAULA((1,), maps=maps).fit(x), x[:1, 0].clone(), []
        state = sensor.step(tick)[1]
        for _ in range(5000):
            started = time.perf_counter()
            state = sensor.step(tick, state)[1]
            times.append(time.perf_counter() - started)
        print(f"a step of {sensor.neurons} neurons fitted on length {length}: {1e6 * statistics.median(times):.0f} µs")


def narma(ticks):
    u, y = np.random.default_rng(0).uniform(0, 0.5, ticks), np.zeros(ticks + 1)
    for t in range(9, ticks):
        y[t + 1] = 0.3 * y[t] + 0.05 * y[t] * y[t - 9 : t + 1].sum() + 1.5 * u[t - 9] * u[t] + 0.1
    return u, y[1:]


def errors(features, targets):
    """The root mean square error, in standard deviations, on validation and test ticks under the best ridge penalty."""
    x, y = (np.asarray(each, float) - np.mean(each[WASHOUT:TRAINED], 0, float) for each in (features, targets))
    known = x[WASHOUT:TRAINED]
    variances, axes = np.linalg.eigh(known.T @ known)
    penalties = 10.0 ** np.arange(-10, 3)
    guesses = x @ (axes @ ((axes.T @ (known.T @ y[WASHOUT:TRAINED]))[:, None] / (variances[:, None] + penalties)))
    misses = np.square(guesses - y[:, None]) / y.var()
    return min(zip(misses[TRAINED:VALIDATED].mean(0) ** 0.5, misses[VALIDATED:].mean(0) ** 0.5, strict=True))


def forecasts():
    ticks, chaos = 7500, mackey_glass(8100, seed=0).ravel()[500:]
    tasks = {f"Mackey-Glass, {ahead} ahead": (chaos[:ticks], chaos[ahead : ticks + ahead]) for ahead in (10, 84)}
    for name, (u, y) in (tasks | {"NARMA-10": narma(ticks)}).items():
        x, bias = (u[:, None] - u.mean()) / u.std(), np.random.default_rng(0).uniform(-0.3, 0.3, UNITS)
        ours = [
            errors(PAULA((1,), maps=UNITS, seed=seed).fit([x[:TRAINED]]).sequence(x[None])[0].numpy(), y)[1]
            for seed in range(3)
        ]
        tried = [
            Reservoir(UNITS, lr=leak, sr=radius, input_scaling=gain, input_connectivity=1.0, bias=bias, seed=0)
            for (leak, radius), gain in itertools.product([(1, 0.9), (0.6, 1.1), (0.3, 1.25)], (0.03, 0.15, 0.6))
        ]
        theirs = min(errors(reservoir.run(x), y) for reservoir in tried)[1]
        print(f"{name}: PAULA {statistics.median(ours):.2g}, echo state network {theirs:.2g}")


def main(options):
    speed()
    forecasts()
