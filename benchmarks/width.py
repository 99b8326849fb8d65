"""Every interface, small and large."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from benchmarks.timing import digits, pretty, seconds
from plasticnets import PAULA, SAPIN, SpikingDecoder
from plasticnets.paula.layers import Partition


def row(title, calls):
    """Each entry is a call and how many items it handles. Times are for one item, warm."""
    cells = []
    for name, (call, items) in calls.items():
        call()  # which may compile
        first = seconds(call)
        best = first if first > 1 else min(seconds(call, max(1, int(0.02 / first))) for _ in range(2))
        cells.append(f"{name} {pretty(best / items)}")
    print(f"{title:<44}" + "; ".join(cells))


def own_loop(agent, env, steps):
    observation = env.reset(seed=0)[0]
    for _ in range(steps):
        result = env.step(agent.act(observation))
        agent.observe(*result)
        observation = env.reset()[0] if isinstance(env, gym.Env) and (result[2] or result[3]) else result[0]


def paula():
    for kind, images in {"digits": digits(4096), "colour noise": torch.rand(4096, 3, 32, 32)}.items():
        for preset in ("default", "paper-dense", "paper-conv"):
            network = PAULA(images.shape[1:], preset=preset).fit(images[:64])
            sizes = (1, 64) if preset == "paper-conv" else (1, 64, 4096)
            calls = {f"forward {n}:": (partial(network, images[:n]), n) for n in sizes}
            for n in (1, 64):
                calls[f"run {n}:"] = partial(network.run, images[:n], record="features"), n
                calls[f"step {n}:"] = partial(network.step, images[:n], network.step(images[:n])[1]), n
            calls |= {f"fit {n}:": (partial(network.fit, images[:n]), n) for n in (64, 4096) if preset == "default"}
            row(f"{preset}, {kind}, an image", calls)
    networks = {n: PAULA((max(n, 784),), preset="paper-dense", layers=[Partition(n)]) for n in (1, 1000, 100_000)}
    row(
        "an image, by neurons",
        {f"{n}:": (partial(each, torch.rand(4, each.input_size)), 4) for n, each in networks.items()},
    )


def sapin():
    for cells, side in [(30, 9), (200, 21), (1000, 48)]:
        agent = SAPIN("CartPole-v1", preset="paper", seed=0, cells=cells, grid_size=(side, side), auto_lock=False)
        calls = {f"predict {n}:": (partial(agent.predict, np.full((n, 4), 0.1)), n) for n in (1, 64)}
        row(f"paper, {cells} cells, a step", calls | {"learn:": (partial(agent.learn, 500), 500)})
    for count in (1, 8, 64):
        env = gym.make("CartPole-v1") if count == 1 else gym.make_vec("CartPole-v1", count, "sync")
        agent = SAPIN(env, seed=0).learn(3000 * count**0.7)
        calls = {
            "learn:": (partial(agent.learn, 6400), 6400),
            "act with observe:": (partial(own_loop, agent, env, 6400 // count), 6400),
        }
        row(f"default, {count} environments, a step", calls)
    row("default, predict", {f"{n}:": (partial(agent.predict, np.full((n, 4), 0.1)), n) for n in (1, 64, 4096)})


def main(_):
    paula()
    sapin()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for model in (SAPIN("CartPole-v1").learn(500), PAULA(preset="paper-conv"), SpikingDecoder(2376)):
            row(
                type(model).__name__,
                {"save": (partial(model.save, path), 1), "load": (partial(type(model).load, path), 1)},
            )
        launch = partial(subprocess.run, check=True, capture_output=True)
        names = "SAPIN", "PAULA", "Classifier"
        row(
            "import, with Python's start",
            {n: (partial(launch, [sys.executable, "-c", f"from plasticnets import {n}"]), 1) for n in names},
        )
        commands = [
            "--help",
            f"show {path}",
            "control --agents sapin --seeds 1 --steps 500",
            "study sapin-rules --quick --jobs 1",
        ]
        for command in [*commands, "vision --contenders paula --seeds 1 --train-size 100 --epochs 1"]:
            whole = [Path(sys.executable).with_name("plasticnets"), *command.split(), "--out", folder]
            row("command", {command.replace(str(path), "FILE") + ":": (partial(launch, whole), 1)})
