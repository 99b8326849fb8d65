"""A tank of water to keep at a level and a temperature, while others draw from it."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

SECONDS = 10.0  # of one step
AREA, HEIGHT = 0.05, 1.0  # m², m
MOST_INFLOW, OUTLET = 2e-4, 2e-4  # m³/s: through the open valve, and out of a full tank at full demand
MOST_HEAT = 25e3  # W
HEATER_LAG, LOSS = 30.0, 15.0  # s; W/K
INLET, ROOM, HEAT_CAPACITY = 12.0, 20.0, 4.18e6  # °C, °C, J/(m³ K)
LEVEL, LEVEL_BAND, TEMPERATURE_BAND = 0.5, 0.1, 2.0  # an error of one band costs about 0.4 a step
CHANGE_CHANCE = 1 / 60  # at each step, of a new demand, and of a new set point
_NOISE = np.array([0.001, 0.02])  # of the level's sensor and the thermometer


class HeatedTank(gym.Env):
    """Cold water flows in through a valve, a slow heater warms it, and it drains as fast as demand and level allow.

    Observed: level (m), temperature (°C), heater output (0 to 1), demand (0 to 1) and the wanted temperature (°C).
    Actions: valve and heater, from 0 to 1. A step costs the distance from a level of 0.5 m and the wanted temperature.
    """

    def __init__(self) -> None:
        high = np.array([HEIGHT, 100, 1, 1, 100], np.float32)
        self.observation_space, self.action_space = gym.spaces.Box(0 * high, high), gym.spaces.Box(0, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.level, self.temperature, self.heat = self.np_random.uniform((0.3, 35, 0), (0.7, 50, 1))
        self.orders = self._new_orders()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        valve, heater = np.clip(action, 0, 1).tolist()
        inflow, outflow = MOST_INFLOW * valve, OUTLET * self.orders[0] * math.sqrt(self.level / HEIGHT)
        self.heat += (heater - self.heat) * (1 - math.exp(-SECONDS / HEATER_LAG))
        power = MOST_HEAT * self.heat - LOSS * (self.temperature - ROOM)
        warming = (power / HEAT_CAPACITY + inflow * (INLET - self.temperature)) / (AREA * self.level)
        self.temperature = min(self.temperature + SECONDS * warming, 100.0)
        self.level = min(max(self.level + SECONDS * (inflow - outflow) / AREA, 0.1), HEIGHT)  # the outlet; the overflow
        errors = (self.level - LEVEL) / LEVEL_BAND, (self.temperature - self.orders[1]) / TEMPERATURE_BAND
        self.orders = np.where(self.np_random.random(2) < CHANGE_CHANCE, self._new_orders(), self.orders)
        return self._observation(), sum(1 - math.hypot(1, error) for error in errors), False, False, {}

    def _new_orders(self) -> np.ndarray:
        """A demand and a wanted temperature."""
        return self.np_random.uniform((0.3, 35), (1, 55))

    def _observation(self) -> np.ndarray:
        measured = (self.level, self.temperature) + _NOISE * self.np_random.normal(size=2)
        return np.clip([*measured, self.heat, *self.orders], 0, (HEIGHT, 100, 1, 1, 100)).astype(np.float32)
