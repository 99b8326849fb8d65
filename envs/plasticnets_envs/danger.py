"""The degree of danger that drives SAPIN's probabilistic punishment."""

import math
from typing import Any

import gymnasium as gym

SAFE_DEGREES, FALLEN_DEGREES = 4.0, 12.0


class PoleDanger(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Puts `danger` into CartPole's info: 0 up to a pole angle of 4°, rising to 1 at 12°."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        danger = (abs(math.degrees(observation[2])) - SAFE_DEGREES) / (FALLEN_DEGREES - SAFE_DEGREES)
        return observation, reward, terminated, truncated, info | {"danger": min(max(danger, 0.0), 1.0)}
