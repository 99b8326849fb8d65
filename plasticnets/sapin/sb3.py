"""Stable-Baselines3's callbacks and logger around `learn`. They need torch, so this is imported late."""

import time
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import configure_logger

from plasticnets.sapin.env.stepping import lane_infos


def new_logger(verbose: int, tensorboard_log: Any, name: str) -> Logger:
    if not verbose and tensorboard_log is None:
        return Logger(None, [])
    return configure_logger(verbose, tensorboard_log and str(tensorboard_log), name)


class Hooks:
    """Calls a callback as an SB3 algorithm does, with each episode as a rollout."""

    def __init__(self, agent: Any, callback: Any, total_timesteps: int) -> None:
        given = callback if isinstance(callback, list | tuple) else [callback]
        if not all(isinstance(item, BaseCallback) or callable(item) for item in given):
            raise ValueError(f"callback must be an SB3 callback, a function or a list of them, not {callback!r}")
        items = [item if isinstance(item, BaseCallback) else ConvertCallback(item) for item in given]
        self.agent, self.callback = agent, items[0] if len(items) == 1 else CallbackList(items)
        self.started = time.time()
        self.callback.init_callback(agent)
        self.callback.on_training_start({"self": agent, "total_timesteps": total_timesteps}, {})
        self.callback.on_rollout_start()

    def step(self, single: bool, action: Any, result: tuple, finished: list[tuple[float, int]]) -> bool:
        """False if the callback asks to stop. `finished` has the return and length of the episodes that just ended."""
        observation, reward, terminated, truncated, info = result
        space, dones = self.agent.observation_space, np.atleast_1d(terminated | truncated)
        infos, ended = lane_infos([info] if single else info, len(dones)), dones.any()
        for lane, (total, length) in zip(np.flatnonzero(dones), finished, strict=False):
            last = observation if single else [*iterate(batch_space(space, len(dones)), observation)][lane]
            infos[lane] = {
                "episode": {"r": total, "l": length, "t": time.time() - self.started},
                "terminal_observation": infos[lane].get("final_obs", last),
                "TimeLimit.truncated": not np.atleast_1d(terminated)[lane],
            } | infos[lane]
        if single:
            room: Any = create_empty_array(space, 1)
            observation, action, reward = (
                concatenate(space, [observation], room),
                np.array([action]),
                np.array([reward]),
            )
        self.callback.update_locals(
            {"actions": action, "new_obs": observation, "rewards": reward, "dones": dones, "infos": infos}
        )
        going_on = self.callback.on_step()
        if ended:
            self.callback.on_rollout_end()
            self.callback.on_rollout_start()
        return going_on

    def close(self) -> None:
        self.callback.on_rollout_end()
        self.callback.on_training_end()
