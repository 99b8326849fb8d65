import copy

import gymnasium as gym
import numpy as np

from plasticnets.experiments.evaluation import returns_of


def same(first, second):
    """Whether two trees of arrays and values are equal."""
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second, strict=True))
    return np.array_equal(first, second)


def mind(agent):
    """All that an agent has learned, with its random state."""
    return copy.deepcopy([agent._learner.state(), agent._rng.bit_generator.state, agent.num_timesteps])


def play(agent, env, steps, seed=None):
    observation = env.reset(seed=seed)[0]
    for _ in range(steps):
        result = env.step(agent.act(observation))
        agent.observe(*result)
        observation = env.reset()[0] if isinstance(env, gym.Env) and any(result[2:4]) else result[0]


def score(agent, env, episodes=10, **arguments):
    return returns_of(agent, lambda: gym.make(env, **arguments), episodes, 0).mean()


def logged_steps(env, steps, seed=0, policy=None):
    """The six columns of `remember`, from `policy` or from random actions."""
    env.action_space.seed(seed)
    observation, rows = env.reset(seed=seed)[0], []
    for _ in range(steps):
        action = policy(observation) if policy else env.action_space.sample()
        following, reward, terminated, truncated, _ = env.step(action)
        rows.append((observation, action, reward, following, terminated, truncated))
        observation = env.reset()[0] if terminated or truncated else following
    return [list(column) for column in zip(*rows, strict=True)]
