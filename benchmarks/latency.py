"""How long `act` plus `observe` keep a control loop, with reflections inline and in the background."""

import time

import gymnasium as gym
import numpy as np

from plasticnets import SAPIN
from plasticnets.experiments.evaluation import returns_of

STEPS, PERIOD = 10_000, 0.002


def latencies(agent, env, steps, period):
    observation, seconds = env.reset(seed=0)[0], np.empty(steps)
    for step in range(steps):
        began = time.perf_counter()
        action = agent.act(observation)
        acted = time.perf_counter()
        observation, *rest = env.step(action)
        time.sleep(period)
        answered = time.perf_counter()
        agent.observe(observation, *rest)
        seconds[step] = time.perf_counter() - answered + acted - began
        if rest[1] or rest[2]:
            observation = env.reset()[0]
    return seconds


def main(_):
    for task in ("CartPole-v1", "Pendulum-v1"):
        for reflection in ("inline", "background"):
            agent = SAPIN(task, seed=0, reflection=reflection)
            seconds = latencies(agent, gym.make(task), STEPS, PERIOD)
            middle, high, longest = 1e3 * np.percentile(seconds, [50, 99.9, 100])
            mean = returns_of(agent, lambda task=task: gym.make(task), 20, 0).mean()
            print(
                f"{task}, {reflection}: median {middle:.3f} ms, 99.9% {high:.2f}, most {longest:.1f}; return {mean:.0f}"
            )
