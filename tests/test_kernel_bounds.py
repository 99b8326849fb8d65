"""Compiled code checks no bounds, so the same kernels also run here as plain Python, where NumPy does."""

import contextlib
import sys

import numpy as np
import pytest
import torch
from numba.core.dispatcher import Dispatcher

from plasticnets import PAULA, SAPIN
from plasticnets.paula import equations, fused, maps
from plasticnets.paula.layers import Conv, Dense

SCALAR_FORMS = {
    "where": lambda condition, yes, no: np.float32(yes if condition else no),
    "clip": lambda value, low, high: np.float32(min(max(value, low), high)),
    "sqrt": np.sqrt,
    "floor": np.floor,
}


def for_scalars_too(on_tensors, on_scalars):
    return lambda first, *rest: (on_tensors if isinstance(first, torch.Tensor) else on_scalars)(first, *rest)


@contextlib.contextmanager
def interpreted():
    with pytest.MonkeyPatch.context() as patch:
        for module in [module for name, module in sys.modules.items() if name.startswith("plasticnets.")]:
            for name, value in list(vars(module).items()):
                if isinstance(value, Dispatcher):
                    patch.setattr(module, name, value.py_func)
                elif module in (equations, maps) and name in SCALAR_FORMS:
                    patch.setattr(module, name, for_scalars_too(value, SCALAR_FORMS[name]))
                elif name == "uint64":
                    patch.setattr(module, name, int)
        patch.setattr(fused, "to_fixed_tuple", lambda values, _: tuple(values))
        yield


@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"preset": "paper", "punishment": "failure", "grid_size": (4, 4), "cells": 8}),
        ("CartPole-v1", {"preset": "paper", "move_rule": "least-variance", "grid_size": (4, 4)}),
        ("CartPole-v1", {"imagination": 60}),
        ("Pendulum-v1", {"imagination": 10}),
    ],
)
def test_sapin(env, settings):
    def learned():
        return SAPIN(env, seed=0, **settings).learn(210).grid

    compiled = learned()
    with interpreted():
        np.testing.assert_allclose(learned().strengths, compiled.strengths, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [{"preset": "paper-dense", "layers": [Conv(1, 3, 2), Dense(3, 1, 0.5)]}, {"maps": 4, "kernel_size": 3}],
)
def test_paula(settings):
    images = torch.rand(3, 2, 5, 6, generator=torch.Generator().manual_seed(0))

    def outputs():
        extractor = PAULA((2, 5, 6), **settings).fit(images[:1].round())
        return extractor(images), extractor.run(images, record=["spikes", "features"]).features

    compiled = outputs()
    assert compiled[0].std() > 0
    with interpreted():
        torch.testing.assert_close(outputs(), compiled, atol=1e-3, rtol=1e-3)
