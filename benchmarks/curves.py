"""python -m benchmarks.curves: the README's picture, from the protocol of `plasticnets control`."""

import math

import numpy as np
import torch
from matplotlib.figure import Figure

from plasticnets.experiments import control
from plasticnets.plots.rendering import COLOURS

SEEDS = range(3)
STEPS = {
    "CartPole-v1": {"sapin": 2_000, "ppo": 20_000, "ars": 20_000},
    "Pendulum-v1": {"sapin": 4_000, "ppo": 30_000, "ars": 30_000, "sac": 5_000},
}

torch.set_num_threads(1)
control.EPISODES = 10
figure, colours = Figure((9, 3.2), layout="constrained"), dict(zip(STEPS["Pendulum-v1"], COLOURS, strict=False))
for ax, (env, budgets) in zip(figure.subplots(1, len(STEPS)), STEPS.items(), strict=True):
    for agent, budget in budgets.items():
        steps = np.geomspace(32, budget)
        runs = [control.train(seed, agent, env, math.inf, budget, False).curves["eval/mean_reward"] for seed in SEEDS]
        low, middle, high = np.quantile([np.interp(steps, *np.transpose(run)) for run in runs], (0, 0.5, 1), 0)
        ax.plot(steps, middle, color=colours[agent], label=agent.upper())
        ax.fill_between(steps, low, high, color=colours[agent], alpha=0.15, linewidth=0)
    ax.set(title=env, xscale="log", xlabel="real steps", ylabel=f"return: median and range of {len(SEEDS)} seeds")
    ax.legend(loc="upper left")
figure.savefig("docs/images/curves.png", dpi=110)
