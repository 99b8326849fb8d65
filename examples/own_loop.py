"""SAPIN in a loop of your own, on a CartPole whose pole grows longer and whose push weakens halfway."""

import gymnasium as gym

from plasticnets import SAPIN

env = gym.make("plasticnets_envs:ChangingCartPole-v0", changes={3_000: {"length": 1.5, "force_mag": 5.0}})
agent = SAPIN(observation_space=env.observation_space, action_space=env.action_space, seed=0)

observation, _ = env.reset(seed=0)
total = 0.0
for step in range(1, 6_001):
    observation, reward, terminated, truncated, info = env.step(agent.act(observation))
    agent.observe(observation, reward, terminated, truncated, info)
    total += float(reward)
    if terminated or truncated:
        print(f"step {step}: return {total:.0f}")
        observation, _ = env.reset()
        total = 0.0
