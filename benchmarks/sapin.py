"""SAPIN on CartPole, against the bare environment, PPO and ARS."""

from functools import partial
from statistics import median

import gymnasium as gym
import numpy as np

from benchmarks.timing import compare, pretty
from plasticnets import SAPIN
from plasticnets.experiments import control
from plasticnets.sapin.grid.wave import decide
from plasticnets_baselines.agents import Baseline

TASK, STEPS, SEEDS = "CartPole-v1", 4096, 20


def bare(env, steps):
    """Balancing by a fixed rule, so that resets are as rare as for an agent that has learned."""
    observation = env.reset()[0]
    for _ in range(steps):
        observation, _, terminated, truncated, _ = env.step(int(observation[2] > -observation[3]))
        if terminated or truncated:
            observation = env.reset()[0]


def main(_):
    env, make = gym.make(TASK), partial(gym.make, TASK)
    observation = env.reset(seed=0)[0]
    agents = {
        "default": SAPIN(TASK, seed=0).learn(10_000),
        "paper": SAPIN(TASK, preset="paper", seed=0, auto_lock=False),
    }
    peers = {name: Baseline(name, TASK, make, 0).model for name in ("ars", "ppo")}
    stepping = {"the bare environment": (partial(bare, env, STEPS), STEPS)}

    grid, wave = agents["paper"].grid, agents["paper"].wave(observation)
    one_wave = partial(decide, grid, observation.astype(float), wave, np.empty(2))
    compare("a wave on the 9x9 grid, called from Python", {"wave": one_wave} | stepping)

    peers["ars"].learn(20_000)  # from then on its episodes are whole, and 4,000 steps are exactly two updates
    learning = {name: (partial(peers[name].learn, steps), steps) for name, steps in [("ars", 4000), ("ppo", STEPS)]}
    for preset, agent in agents.items():
        compare(f"a step of learn, {preset}", {"SAPIN": (partial(agent.learn, STEPS), STEPS)} | learning | stepping)
    predicting = {"default": agents["default"]} | peers
    compare(
        "predict on one observation",
        {n: partial(a.predict, observation, deterministic=True) for n, a in predicting.items()},
    )

    runs = [
        {name: control.train(seed, name, TASK, 475, None, True).measures for name in ("sapin", "ars")}
        for seed in range(SEEDS)
    ]
    times = {name: [run[name]["seconds to solve"] or np.inf for run in runs] for name in runs[0]}
    draws = np.random.default_rng(0).integers(SEEDS, size=(2000, SEEDS))
    ratios = np.median(np.take(times["ars"], draws), 1) / np.median(np.take(times["sapin"], draws), 1)
    print(
        f"median time to solve, warm, {SEEDS} seeds:", {name: pretty(median(values)) for name, values in times.items()}
    )
    interval = np.percentile(ratios, [2.5, 97.5]).round(2)
    print(f"  {median(times['ars']) / median(times['sapin']):.3g}x, bootstrap 95% {interval}")
