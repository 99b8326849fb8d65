import os
import signal

import hypothesis
import matplotlib
import pytest
import torch

from plasticnets import PAULA
from plasticnets.experiments import data
from plasticnets.paula.layers import Maps

matplotlib.use("agg")
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    torch.set_num_threads(1)
hypothesis.settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def sample():
    return data.load("sample")


@pytest.fixture(scope="session")
def digits(sample):
    return sample.split(300, seed=0)[0] / 255


def _fitted(name, digits):
    layers = {"single": [], "stack": [Maps(8, 3, 2), Maps(20, 3)]}
    settings = {"layers": layers[name]} if name in layers else {"preset": name}
    return PAULA(seed=1, **settings).fit(digits[:20])


@pytest.fixture(params=["single", "stack", "paper-neuron", "paper-dense", "paper-conv"])
def extractor(request, digits):
    return _fitted(request.param, digits)


@pytest.fixture(params=["single", "stack", "paper-dense"])
def either(request, digits):
    """One of each kind of network."""
    return _fitted(request.param, digits)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def interruptible():
    """A shell's background job ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
