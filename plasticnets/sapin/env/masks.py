"""Where environments keep their action masks: in sb3-contrib's `action_masks()`, or in `info["action_mask"]`."""

from typing import Any

import gymnasium as gym
import numpy as np

from plasticnets.sapin.env.actions import Actions

_METHOD, _KEY = "action_masks", "action_mask"


def offers_masks(env: Any, sb3: bool) -> bool:
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr(_METHOD)
    if sb3:
        return env.has_attr(_METHOD)
    env = env.unwrapped
    return all(env.call("has_wrapper_attr", _METHOD)) if hasattr(env, "call") else hasattr(env, _METHOD)


def asked(env: Any, sb3: bool) -> list[Any]:
    if isinstance(env, gym.Env):
        return [env.get_wrapper_attr(_METHOD)()]
    if sb3:
        return env.env_method(_METHOD)
    env = env.unwrapped
    return list(env.call(_METHOD) if hasattr(env, "call") else env.action_masks())


def announced(info: Any, count: int) -> list[Any] | None:
    """Each lane's mask or None, from a vector env's info. SB3's, at an ending, has that of the episode that is over."""
    if isinstance(info, dict):
        given = info.get(f"_{_KEY}", [True] * count)
        return [info[_KEY][lane] if given[lane] else None for lane in range(count)] if _KEY in info else None
    masks = [None if "terminal_observation" in item else item.get(_KEY) for item in info]
    return masks if any(mask is not None for mask in masks) else None


def barred_by(actions: Actions, masks: list[Any] | None) -> np.ndarray | None:
    """What the lanes' masks forbid. An entry of that name means nothing to Box actions."""
    if not masks or not len(actions.runs) or all(mask is None for mask in masks):
        return None
    try:
        return np.concatenate([actions.barred(np.ones(actions.size) if mask is None else mask, 1) for mask in masks])
    except ValueError as error:
        raise ValueError(f"bad mask from the environment, which use_masking=False ignores: {error}") from None
