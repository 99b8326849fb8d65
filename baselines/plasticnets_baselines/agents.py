"""Baseline agents, each with `learn`, `predict` and `save`."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import safetensors.numpy
from sb3_contrib import ARS, TQC
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from plasticnets_baselines.zoo import RECIPES, Recipe

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "a2c": A2C, "dqn": DQN, "ars": ARS, "sac": SAC, "tqc": TQC}


class Baseline:
    """An SB3 algorithm, set up as tuned for `task`, or else with SB3's defaults."""

    def __init__(self, algorithm: str, task: str, make_env: Callable[[], gym.Env], seed: int) -> None:
        self.recipe = recipe = RECIPES.get((algorithm, task), Recipe())
        env: Any = DummyVecEnv([lambda: Monitor(make_env())] * recipe.envs)
        if recipe.normalise:
            env = VecNormalize(env, norm_reward=recipe.normalise == "all", gamma=recipe.settings.get("gamma", 0.99))
        policy = "MultiInputPolicy" if isinstance(env.observation_space, gym.spaces.Dict) else recipe.policy
        self.model = ALGORITHMS[algorithm](policy, env, seed=seed, device="cpu", **copy.deepcopy(recipe.settings))
        self.normaliser = self.model.get_vec_normalize_env()

    def learn(self, total_timesteps: int) -> Baseline:
        """DQN explores for as many steps as it was tuned to, however long the run."""
        model = self.model
        if isinstance(model, DQN):
            share = model.exploration_fraction * self.recipe.budget / total_timesteps
            model.exploration_schedule = LinearSchedule(
                model.exploration_initial_eps, model.exploration_final_eps, share
            )
        model.learn(total_timesteps)
        return self

    def predict(self, observation: Any, deterministic: bool = True, **_: Any) -> tuple[Any, None]:
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        return self.model.predict(observation, deterministic=deterministic)[0], None

    def save(self, path: Path) -> None:
        """The policy's weights, and the observation statistics that they expect."""
        arrays = {name: value.contiguous().numpy() for name, value in self.model.policy.state_dict().items()}
        if self.normaliser is not None:
            arrays |= {"observation_mean": self.normaliser.obs_rms.mean, "observation_var": self.normaliser.obs_rms.var}
        safetensors.numpy.save_file(arrays, path)


class RandomAgent:
    """Acts at random, whatever it sees. Its `predict` takes batches only."""

    def __init__(self, env: gym.Env, seed: int) -> None:
        self.env, self.seed = env, seed
        self.spaces = [copy.deepcopy(env.action_space) for _ in range(2)]  # predicting must not disturb acting
        for offset, space in enumerate(self.spaces):
            space.seed(2 * seed + offset)

    def learn(self, total_timesteps: int) -> RandomAgent:
        self.env.reset(seed=self.seed)
        for _ in range(total_timesteps):
            if any(self.env.step(self.spaces[0].sample())[2:4]):
                self.env.reset()
        return self

    def predict(self, observation: Any, **_: Any) -> tuple[Any, None]:
        while isinstance(observation, dict | tuple):
            observation = next(iter(observation.values())) if isinstance(observation, dict) else observation[0]
        return np.array([self.spaces[1].sample() for _ in observation]), None
