"""Fresh episodes, played by `predict` alone."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

LONGEST_EPISODE = 10_000  # for environments with no time limit
_FIRST_SEED = 2**32  # beyond every seed that training uses


def returns_of(agent: Any, make_env: Callable[[], gym.Env], episodes: int, seed: int | list[int]) -> np.ndarray:
    envs = [make_env() for _ in range(episodes)]
    seeds = _FIRST_SEED + np.random.default_rng(seed).integers(2**31, size=episodes)
    playing = {index: env.reset(seed=int(seeds[index]))[0] for index, env in enumerate(envs)}
    space, returns = envs[0].observation_space, np.zeros(episodes)
    for _ in range(LONGEST_EPISODE):
        room: Any = create_empty_array(space, len(playing))
        batch = concatenate(space, list(playing.values()), room)
        for index, action in zip(list(playing), agent.predict(batch, deterministic=True)[0], strict=True):
            playing[index], reward, terminated, truncated, _ = envs[index].step(action)
            returns[index] += float(reward)
            if terminated or truncated:
                del playing[index]
        if not playing:
            break
    for env in envs:
        env.close()
    return returns
