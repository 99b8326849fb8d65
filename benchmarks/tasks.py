"""python -m benchmarks.tasks [TASK ...]: the default SAPIN's return after a fixed number of steps, beside chance."""

import argparse
import time
from functools import partial

import gymnasium as gym
import numpy as np
from joblib import Parallel, delayed

from plasticnets import SAPIN
from plasticnets.experiments.evaluation import returns_of
from plasticnets_baselines.agents import RandomAgent

# Real steps, and episodes to score. No setting was chosen on the last four.
TASKS = {
    "InvertedDoublePendulum-v5": (5_000, 10),
    "Reacher-v5": (10_000, 100),
    "Pusher-v5": (10_000, 50),
    "HalfCheetah-v5": (20_000, 5),
    "Hopper-v5": (20_000, 5),
    "Swimmer-v5": (20_000, 5),
    "LunarLander-v3": (20_000, 20),
    "LunarLanderContinuous-v3": (20_000, 20),
    "FrozenLake-v1": (10_000, 300),
    "CliffWalking-v1": (10_000, 1),
    "Walker2d-v5": (20_000, 5),
    "BipedalWalker-v3": (20_000, 5),
    "Blackjack-v1": (20_000, 2000),
    "Taxi-v4": (20_000, 30),
}


def score(agent, task, seed):
    make = partial(gym.make, task, max_episode_steps=gym.spec(task).max_episode_steps or 1000)
    return returns_of(agent, make, TASKS[task][1], seed).mean()


def run(task, seed):
    SAPIN("CartPole-v1", imagination=1).learn(50)  # compiling is off the clock
    started = time.process_time()
    agent = SAPIN(task, seed=seed).learn(TASKS[task][0])
    seconds = time.process_time() - started
    return score(agent, task, seed), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    jobs = (delayed(run)(task, seed) for task in options.tasks for seed in range(options.seeds))
    results = Parallel(-1, return_as="generator")(jobs)
    for task in options.tasks:
        returns, seconds = np.transpose([next(results) for _ in range(options.seeds)])
        chance = score(RandomAgent(gym.make(task), 0), task, 0)
        print(
            f"{task}: {np.median(returns):.5g} of {returns.round(2)}, random {chance:.4g}, {np.median(seconds):.0f} s",
            flush=True,
        )
