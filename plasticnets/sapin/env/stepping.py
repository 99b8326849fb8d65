"""One way of stepping a Gymnasium env, a Gymnasium vector env or a Stable-Baselines3 VecEnv."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from plasticnets.sapin.env.masks import announced, asked, offers_masks
from plasticnets.sapin.env.units import reward_normaliser


def make_env(name: str, **arguments: Any) -> gym.Env:
    try:
        return gym.make(name, **arguments)
    except (gym.error.Error, ImportError) as error:
        raise ValueError(f"cannot make the environment {name!r}: {error}") from error


class Driver:
    """Keeps the observation to act on next, and resets what does not reset itself."""

    def __init__(self, env: Any, seed: int) -> None:
        named = env if isinstance(env, str) else None  # with any module: prefix, which the environment does not know
        env = make_env(named) if named else env
        self.env, self.mode, self._left_as = env, None, ""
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
        self.name: str | None = named or (spec and spec.id)
        self.reward_normaliser = reward_normaliser(env)
        self.count = 1 if self.single else env.num_envs
        self._has_masks = not isinstance(self.spaces[1], gym.spaces.Box) and offers_masks(env, self.sb3)
        self._info: Any = {}  # that came with `observation`
        self._resetting: Any = ()  # the lanes whose next action is ignored

    def masks(self) -> list[Any] | None:
        """For `observation`, each lane's action mask or None: from `action_masks()`, or else from the info."""
        if self.single and not self._has_masks:
            return [self._info["action_mask"]] if self._info and "action_mask" in self._info else None
        masks = asked(self.env, self.sb3) if self._has_masks else announced(self._info, self.count)
        return masks and [None if lane in self._resetting else mask for lane, mask in enumerate(masks)]

    def embody(self, places: np.ndarray) -> None:
        """Tell the environment where the agent's cells are."""
        try:
            if self.single:
                self.env.get_wrapper_attr("embody")(places)
            else:
                (self.env.env_method if self.sb3 else self.env.unwrapped.call)("embody", places)
        except AttributeError as error:
            raise ValueError(f"embodied=True needs an environment with a method embody(places): {error}") from error

    def was_seeded(self) -> bool:
        """Whether the environment already has a random state, which its owner may have set with care."""
        return not self.single or self.env.unwrapped._np_random is not None

    def _fingerprint(self) -> list[Any]:
        """What a reset or a step by someone else would change: random states and time limits' counters."""
        marks = []
        for name in ("np_random", "_elapsed_steps"):
            if self.single:
                marks += [self.env.get_wrapper_attr(name)] if self.env.has_wrapper_attr(name) else []
            elif self.sb3:
                marks += self.env.get_attr(name) if self.env.has_attr(name) else []
            elif name == "np_random":
                marks += np.ravel(self.env.unwrapped.np_random).tolist()
        return [mark.bit_generator.state if isinstance(mark, np.random.Generator) else mark for mark in marks]

    def leave(self) -> None:
        self._left_as = repr(self._fingerprint())

    def was_used_by_another(self) -> bool:
        """Since `leave`, say for an evaluation. The observation kept here would then be of another episode."""
        return repr(self._fingerprint()) != self._left_as

    def reset(self) -> Any:
        if self.sb3 and self.seed is not None:
            self.env.seed(self.seed)
        observation, self._info = (
            (self.env.reset(), self.env.unwrapped.reset_infos) if self.sb3 else self.env.reset(seed=self.seed)
        )
        self.seed, self._resetting = None, ()
        return observation

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, Any]:
        """Gymnasium's five values. The observation to act on next is left in `observation`: None asks for a reset."""
        if self.sb3:
            self.observation, rewards, dones, infos = self.env.step(action)
            begun = self.env.unwrapped.reset_infos
            self._info = [begun[lane] if done else infos[lane] for lane, done in enumerate(dones)]
            truncated = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
            return self.observation, rewards, dones & ~truncated, truncated, infos
        result = self.observation, rewards, terminated, truncated, info = self.env.step(action)
        self._info = info
        if self.single:
            if terminated or truncated:
                self.observation = None
        elif self.mode == AutoresetMode.NEXT_STEP:
            self._resetting = np.flatnonzero(terminated | truncated).tolist()
        elif self.mode == AutoresetMode.DISABLED and (ended := terminated | truncated).any():
            # Answer as an env that resets in the same step would. The reset may overwrite the arrays.
            last, rewards, terminated, truncated = copy.deepcopy(result[:4])
            lanes = zip(lane_infos(info, self.count), iterate(self.env.observation_space, last), strict=True)
            info = [item | {"final_obs": observation} for item, observation in lanes]
            self.observation, begun = self.env.reset(options={"reset_mask": ended})
            begun = lane_infos(begun, self.count)
            self._info = [begun[lane] if done else info[lane] for lane, done in enumerate(ended)]
            return self.observation, rewards, terminated, truncated, info
        return result


def lane_infos(info: Any, count: int) -> list[dict[str, Any]]:
    """One info an environment, from a list or Gymnasium's dict of arrays. An ending's goes before a reset's."""
    if isinstance(info, list | tuple) and len(info) == count and all(isinstance(item, dict) for item in info):
        return [item | item["final_info"] if "final_info" in item else item for item in info]
    if not isinstance(info, dict):
        raise ValueError("observing a batch needs the vector env's info, which says how episodes ended")
    infos: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        if f"_{key}" in info:
            values = lane_infos(values, count) if isinstance(values, dict) else values
            for lane in np.flatnonzero(info[f"_{key}"][:count]):
                infos[lane][key] = values[lane]
    return lane_infos(infos, count)
