"""The classical controller for the heated tank, and episodes under any controller."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from plasticnets_envs.heated_tank import LEVEL

# Rows: P, I and D for each step. Columns: the valve on the level's error, and the heater on the temperature's.
BY_HAND = ((3.0, 0.05), (0.1, 0.002), (0.0, 0.0))
TUNED = ((9.29, 1.27), (0.43, 0.006), (0.886, 1.183))  # by `python -m benchmarks tank`
TEST_SEEDS = range(1000, 1030)

type Controller = Callable[[np.ndarray], np.ndarray]


class TankPID:
    """Two PID loops for one episode. Each differentiates its measurement, and stops integrating at a limit."""

    def __init__(self, gains: Any = TUNED) -> None:
        self.gains, self.integral = np.reshape(gains, (3, 2)), np.full(2, 0.5)
        self.last: np.ndarray | None = None

    def __call__(self, observation: np.ndarray) -> np.ndarray:
        measured, (proportional, integral, derivative) = observation[:2], self.gains
        errors, fall = (LEVEL, observation[4]) - measured, 0 if self.last is None else self.last - measured
        wanted = proportional * errors + self.integral + derivative * fall
        action, self.last = wanted.clip(0, 1), measured
        self.integral = np.clip(self.integral + integral * errors * (action == wanted), 0, 1)
        return action.astype(np.float32)


def episode(controller: Controller, seed: int, dither: float = 0.0) -> Iterator[tuple]:
    """Each step's observation, action, reward, next observation and two flags. `dither` is noise on the actions."""
    env, rng = gym.make("HeatedTank-v0", disable_env_checker=True), np.random.default_rng([seed, 1])
    observation, truncated = env.reset(seed=seed)[0], False
    while not truncated:
        action = np.clip(controller(observation) + rng.normal(0, dither, 2), 0, 1)
        following, reward, terminated, truncated, _ = env.step(action)
        yield observation, action, reward, following, terminated, truncated
        observation = following


def mean_return(new_controller: Callable[[], Controller], seeds: Iterable[int] = TEST_SEEDS) -> float:
    return float(np.mean([sum(step[2] for step in episode(new_controller(), seed)) for seed in seeds]))
