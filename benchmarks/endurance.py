"""Long runs with flat memory, kills during saving, and damaged files and inputs. Needs Linux."""

import collections
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import digits
from plasticnets import PAULA, SAPIN, SpikingDecoder, checkpoint
from plasticnets.experiments.show import MODELS

FIXTURES = sorted((Path(__file__).parents[1] / "tests/checkpoints").glob("v*/*.safetensors"))
ODD_VALUES = [
    None,
    -1,
    0,
    10**12,
    0.5,
    1e300,
    "x",
    [],
    [[]],
    {},
    True,
    np.zeros(0),
    np.full((2, 2), np.nan),
    np.arange(5) - 2,
]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 10**6


def long_runs():
    network, image, state, sizes = PAULA(preset="paper-dense"), digits(1), None, []
    for _ in range(10):
        state = network.run(image, 100_000, state=state, record=()).state
        sizes.append(resident_megabytes())
    print("a million ticks, MB after each tenth:", sizes, "finite:", all(part.isfinite().all() for part in state))
    agent = SAPIN("CartPole-v1", seed=0)
    print("a million steps, MB after each tenth:", [agent.learn(100_000) and resident_megabytes() for _ in range(10)])


def save_for_ever(model, path):
    while True:
        model.save(path)


def kills(folder, rng):
    model, path = SAPIN("CartPole-v1", seed=0).learn(500), folder / "agent"
    model.save(path)
    for _ in range(200):
        saver = multiprocessing.get_context("fork").Process(target=save_for_ever, args=(model, path))
        saver.start()
        time.sleep(rng.uniform(0.01, 0.04))
        saver.kill()
        saver.join()
        assert SAPIN.load(path).num_timesteps == 500
    interrupted = len(list(folder.glob(".*.partial")))
    print(f"200 kills, {interrupted} of them in the middle of a write: the file loaded every time")


def outcome(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return type(error).__name__
    return "accepted"


def use(kind, path, inputs):
    model = MODELS[kind].load(path)
    if isinstance(model, SAPIN):
        for step in range(3):
            model.act(model.observation_space.sample())
            model.observe(model.observation_space.sample(), 1.0, step == 2, False)
    else:
        model(torch.from_numpy(inputs))


def spoil(node, rng):
    """Replace one value somewhere in a tree."""
    key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.9:
        spoil(node[key], rng)
    elif isinstance(node[key], np.ndarray) and node[key].size and rng.random() < 0.7:
        node[key].reshape(-1).view(np.uint8)[rng.integers(node[key].nbytes)] = rng.integers(256)
    else:
        node[key] = ODD_VALUES[rng.integers(len(ODD_VALUES))]


def damaged_files(folder, rng):
    raw, resealed, path = collections.Counter(), collections.Counter(), folder / "damaged"
    for attempt in range(1000):
        source = FIXTURES[attempt % len(FIXTURES)]
        kind, content = checkpoint.kind_of(source), np.fromfile(source, np.uint8)
        inputs = np.load(source.with_suffix(".npz"))["inputs"]
        content[rng.integers(len(content), size=rng.integers(1, 4))] ^= rng.integers(1, 256, dtype=np.uint8)
        content[: rng.integers(len(content)) if attempt % 3 == 0 else None].tofile(path)
        raw[outcome(use, kind, path, inputs)] += 1
        tree = checkpoint.load(source, kind, lambda tree: tree)
        spoil(tree, rng)
        checkpoint.save(path, kind, tree)
        resealed[outcome(use, kind, path, inputs)] += 1
    print("1,000 files with damaged bytes:", dict(raw))
    print("1,000 files with one value changed and a checksum to match:", dict(resealed))


def malformed_inputs(rng):
    agent, default, dense = (
        SAPIN("CartPole-v1", seed=0),
        PAULA((4,)).fit(torch.rand(9, 4)),
        PAULA((4,), preset="paper-dense"),
    )
    good, results = torch.rand(2, 4), collections.Counter()
    calls = [agent.predict, agent.act, default, dense, default.partial_fit, dense.step, SpikingDecoder(4)]
    calls += [lambda value: (agent.act(good[0]), agent.observe(good[0], value, False, False))]
    calls += [lambda value: dense.step(good, value), lambda value: default.run(good, 2, modulators=value)]
    calls += [
        lambda value: PAULA.from_graph(synapse_neuron=[0, 1], synapse_input=value),
        lambda value: SAPIN("CartPole-v1", cells=value),
    ]
    for attempt in range(1000):
        value = rng.choice([0, 1, -1, 1e38, np.nan, np.inf], rng.integers(5, size=rng.integers(4)))
        value = value.astype(rng.choice(["f2", "f4", "f8", "i8", "u1", "?", "c8", "O", "U3", ">f4"]))
        results[
            outcome(calls[attempt % len(calls)], value if attempt % 5 else ODD_VALUES[rng.integers(len(ODD_VALUES))])
        ] += 1
    print("1,000 odd inputs:", dict(results))


def main(_):
    rng = np.random.default_rng(0)
    long_runs()
    with tempfile.TemporaryDirectory() as folder:
        kills(Path(folder), rng)
        damaged_files(Path(folder), rng)
    malformed_inputs(rng)
