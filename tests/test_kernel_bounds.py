"""Compiled code checks no bounds, so the same kernels also run here as plain Python, where NumPy does."""

import contextlib
import sys

import numpy as np
import pytest
import torch
from numba.core.dispatcher import Dispatcher

from plasticnets import PAULA, SAPIN, SpikingDecoder
from plasticnets.paula import equations
from plasticnets.paula.layers import Conv, Dense, Maps
from plasticnets.paula.simd.lanes import WIDTH
from plasticnets.sapin.search import rollouts
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import objective_of
from plasticnets.sapin.search.planning import plan
from plasticnets.sapin.world.fitting import errors_of


def grouped(array, lanes):
    whole = array.shape[-1] // len(lanes)
    assert array.flags.c_contiguous and (array.ndim == 1 or whole * len(lanes) == array.shape[-1])
    return array if len(lanes) == 1 else array[..., : whole * WIDTH].reshape(*array.shape[:-1], whole, WIDTH)


def entries(array, at, count):
    return array[np.arange(at * count, (at + 1) * count)]


def accumulated(sums, value, weights):
    if value.dtype == np.float32:
        return sums + value * weights
    return sums + weights.view(np.uint8).reshape(WIDTH, 4).astype(int) @ np.array([value]).view(np.int8)


def on_arrays_too(on_tensors, on_arrays):
    return lambda first, *rest: (on_tensors if isinstance(first, torch.Tensor) else on_arrays)(first, *rest)


# What compiled code has built in, as NumPy says it.
PLAIN = {
    "uint64": int,
    "to_fixed_tuple": lambda values, count: tuple(values[:count]),
    "grouped": grouped,
    "registers": lambda count: np.empty((count, WIDTH), np.float32),
    "bits": lambda flags: int(np.ravel(flags) @ 2 ** np.arange(np.size(flags))),
    "flags": lambda number, lanes: (int(number) >> np.array(lanes) & 1 == 1).squeeze(),
    "count_bits": np.bitwise_count,
    "filled": lambda array, at, lanes: entries(array, at, WIDTH // len(lanes)).repeat(len(lanes)),
    "taken": lambda array, indices, at: array[entries(indices, at, WIDTH // array[0].size)].ravel(),
    "accumulated": accumulated,
    "settled": lambda sums, _: sums,
    "part": lambda vector, at, lanes: grouped(vector, lanes)[at],
    "where": on_arrays_too(equations.where, lambda *values: np.float32(np.where(*values))),
    "at_least": on_arrays_too(equations.at_least, lambda *values: np.float32(np.maximum(*values))),
    "clip": on_arrays_too(equations.clip, lambda *values: np.float32(np.clip(*values))),
    "sqrt": on_arrays_too(equations.sqrt, np.sqrt),
    "floor": on_arrays_too(equations.floor, np.floor),
}


@contextlib.contextmanager
def interpreted():
    with pytest.MonkeyPatch.context() as patch:
        for module in [module for name, module in sys.modules.items() if name.startswith("plasticnets.")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher):
                    patch.setattr(module, name, value.py_func)
                elif name == "uint64" or (name in PLAIN and module.__name__.startswith("plasticnets.paula.")):
                    patch.setattr(module, name, PLAIN[name])
        yield


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"preset": "paper", "punishment": "failure", "grid_size": (4, 4), "cells": 8}),
        ("CartPole-v1", {"preset": "paper", "move_rule": "least-variance", "grid_size": (4, 4)}),
    ],
)
def test_sapin(env, settings):
    def learned():
        return SAPIN(env, seed=0, **settings).learn(210).grid

    compiled = learned()
    with interpreted():
        np.testing.assert_allclose(learned().strengths, compiled.strengths, atol=1e-4)


@pytest.mark.parametrize(
    ("env", "settings"), [("CartPole-v1", {}), ("Pendulum-v1", {}), ("FrozenLake-v1", {"cells": 3})]
)
def test_sapins_imagination(env, settings, monkeypatch):
    learner, rng = SAPIN(env, seed=0, imagination=1, **settings).learn(110)._learner, np.random.default_rng(0)
    seen, grid, world = learner.memory.latest(), learner.grid, learner.world
    noise, objective = rng.normal(size=(len(grid.readout), 3, 4)), objective_of(world, seen, 110, 3, 0.5)

    def imagined():
        imagination = Imagination(world, objective, seen, np.random.default_rng(0))
        starts = imagination.starts(2, 0.5)
        scores = rollouts.race(imagination, grid, grid.readout[None], starts, imagination.luck())
        return scores, *rollouts.practise(imagination, grid, starts, noise), errors_of(world, seen.select(slice(3)))

    compiled = imagined()
    monkeypatch.setattr(rollouts, "LANES", 1)  # so that it also takes a second run
    with interpreted():
        for plain, expected in zip(imagined(), compiled, strict=True):
            np.testing.assert_allclose(plain, expected, atol=1e-2, rtol=1e-2)


def test_sapins_planning():
    table = SAPIN("FrozenLake-v1", seed=0).learn(200)._learner.known.explorer.table
    compiled = plan(table, 3)
    with interpreted():
        np.testing.assert_allclose(plan(table, 3).hopeful, compiled.hopeful)


PUBLISHED = {"preset": "paper-dense", "layers": [Conv(2, 2, 1), Dense(3, 0.5, 0.5)], "ticks": 30, "cooldown": 4}
LAYERED = PUBLISHED | {"layers": [Conv(2, 2, 1), Dense(19, 0.3), Dense(3)], "ticks": 33, "cooldown": 10}


@pytest.mark.parametrize(
    ("settings", "batch"),
    [
        (PUBLISHED, 2),
        (PUBLISHED, 19),
        (LAYERED, 16),
        (PUBLISHED | {"ticks": 16, "eta_delay": 0.5, "reward_sensitivity": (9, 0), "tau_sensitivity": (-9, 0)}, 2),
        ({"maps": 19, "kernel_size": 3, "ticks": 9}, 3),
        ({"layers": [Maps(5, 3, 2, 3), Maps(35, 2)], "ticks": 6, "tau": 2}, 1),
    ],
)
def test_paula(settings, batch):
    images = torch.randn(batch, 2, 4, 7, generator=torch.Generator().manual_seed(0)).relu()

    def outputs():
        extractor = PAULA((2, 4, 7), **settings).fit(images[:1].round())
        trace = extractor.run(images, record=["spikes", "features"])
        return extractor(images), trace.features, extractor.run(images, state=trace.state, record=()).state

    compiled = outputs()
    assert compiled[0].std() > 0
    with interpreted():
        torch.testing.assert_close(outputs(), compiled, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("channels", [1, 4])
def test_paula_on_series(channels, monkeypatch):
    x = torch.randn(2, 21, channels, generator=torch.Generator().manual_seed(0)).cumsum(1)
    monkeypatch.setattr("plasticnets.paula.competitive.series.learning._PRESENTATIONS", 2)

    def outputs():
        extractor = PAULA((channels,), maps=512).fit(x)
        trace = extractor.run(x, record=["spikes", "r", "features"])
        return extractor(x), trace.features, trace.r, *extractor.step(x[:, 0], trace.state)[1]

    compiled = outputs()
    with interpreted():
        monkeypatch.setattr("plasticnets.paula.competitive.series.cpu._CHUNK", 8)
        for plain, expected in zip(outputs(), compiled, strict=True):
            assert plain.isclose(expected, atol=1e-3).float().mean() > 0.99


@pytest.mark.parametrize("shape", [(3, 5), (3, 4, 5)])
def test_decoder(shape):
    decoder, x = SpikingDecoder(5, hidden=[7, 2]).eval(), torch.randn(shape, requires_grad=True)
    compiled = torch.autograd.grad(decoder(x).sum(), x)
    assert compiled[0].any()
    with interpreted():
        torch.testing.assert_close(torch.autograd.grad(decoder(x).sum(), x), compiled)
