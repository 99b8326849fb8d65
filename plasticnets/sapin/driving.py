"""One way of stepping a Gymnasium env, a Gymnasium vector env or a Stable-Baselines3 VecEnv."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv


def make_env(name: str, **arguments: Any) -> gym.Env:
    try:
        return gym.make(name, **arguments)
    except (gym.error.Error, ImportError) as error:
        raise ValueError(f"cannot make the environment {name!r}: {error}") from error


class Driver:
    """Keeps the observation to act on next, and resets what does not reset itself."""

    def __init__(self, env: Any, seed: int) -> None:
        env = make_env(env) if isinstance(env, str) else env
        self.env, self.mode = env, None
        self.seed: int | None = seed
        self.observation: Any = None
        self.single, self.sb3 = isinstance(env, gym.Env), hasattr(env, "step_wait") and not isinstance(env, VectorEnv)
        if isinstance(env, VectorEnv):
            self.spaces = env.single_observation_space, env.single_action_space
            self.mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        elif self.single or self.sb3:
            self.spaces = env.observation_space, env.action_space
        else:
            raise ValueError(f"env must be an id, a Gymnasium Env or VectorEnv or an SB3 VecEnv, not {type(env)}")
        spec = None if self.sb3 else env.unwrapped.spec
        self.name: str | None = spec and spec.id
        self.count = 1 if self.single else env.num_envs

    def was_seeded(self) -> bool:
        """Whether the environment already has a random state, which its owner may have set with care."""
        return not self.single or self.env.unwrapped._np_random is not None

    def reset(self) -> None:
        if self.sb3:
            if self.seed is not None:
                self.env.seed(self.seed)
            self.observation = self.env.reset()
        else:
            self.observation = self.env.reset(seed=self.seed)[0]
        self.seed = None

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        """Gymnasium's five values. The observation to act on next is left in `observation`."""
        if self.sb3:
            self.observation, rewards, dones, infos = self.env.step(action)
            truncated = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
            return self.observation, rewards, dones & ~truncated, truncated, infos
        result = self.observation, _, terminated, truncated, _ = self.env.step(action)
        if self.single:
            if terminated or truncated:
                result = _detached(result)
                self.observation = self.env.reset()[0]
        elif self.mode == AutoresetMode.DISABLED and (terminated | truncated).any():
            result = _detached(result)
            self.observation = self.env.reset(options={"reset_mask": terminated | truncated})[0]
        return result


def _detached(result: tuple) -> tuple:
    """An environment may write its next observation into the array that held the last one."""
    return copy.deepcopy(result[0]), *[copy.copy(part) for part in result[1:]]


def lane_infos(info: Any, count: int) -> list[dict[str, Any]]:
    """One info an environment, from SB3's list or Gymnasium's dict of arrays."""
    if isinstance(info, list | tuple) and len(info) == count and all(isinstance(item, dict) for item in info):
        return list(info)
    if not isinstance(info, dict):
        raise ValueError("observing a batch needs the vector env's info, which says how episodes ended")
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        if f"_{key}" in info and not isinstance(values, dict):
            for lane in np.flatnonzero(info[f"_{key}"][:count]):
                infos[lane][key] = values[lane]
    return infos
