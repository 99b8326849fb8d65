"""PAULA as the features extractor of a Stable-Baselines3 policy. PPO trains only the layers after it."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from plasticnets import PAULA


class PaulaFeatures(BaseFeaturesExtractor):
    def __init__(self, observation_space, extractor):
        super().__init__(observation_space, extractor.out_features)
        self.extractor = extractor

    def forward(self, observations):
        return self.extractor(observations)


def random_observations(env, count):
    env.action_space.seed(0)
    seen = [env.reset(seed=0)[0]]
    while len(seen) < count:
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(env.reset()[0] if terminated or truncated else observation)
    return np.array(seen)


env = gym.make("CartPole-v1")
paula = PAULA(env.observation_space.shape, maps=64).fit(random_observations(env, 2_000))
policy = {"features_extractor_class": PaulaFeatures, "features_extractor_kwargs": {"extractor": paula}}
model = PPO("MlpPolicy", env, n_steps=512, policy_kwargs=policy, seed=0, device="cpu").learn(4_096)
mean_return, _ = evaluate_policy(model, model.get_env(), n_eval_episodes=5)
print(f"mean return after 4,096 steps: {mean_return:.0f}")
