"""Gymnasium environments and wrappers. Importing this package registers them."""

import gymnasium

from plasticnets_envs.changing_cartpole import ChangingCartPole
from plasticnets_envs.danger import PoleDanger
from plasticnets_envs.heated_tank import HeatedTank
from plasticnets_envs.living_pole import LivingPole

__all__ = ["ChangingCartPole", "HeatedTank", "LivingPole", "PoleDanger"]

gymnasium.register(
    "ChangingCartPole-v0", "plasticnets_envs:ChangingCartPole", max_episode_steps=500, reward_threshold=475.0
)
gymnasium.register("HeatedTank-v0", "plasticnets_envs:HeatedTank", max_episode_steps=200)
gymnasium.register("LivingPole-v0", "plasticnets_envs:LivingPole", max_episode_steps=500, reward_threshold=475.0)
