"""Acting and observing: checks what the environment says, and hands the learner true transitions only."""

import math
import numbers
from collections import deque
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode, Learner
from plasticnets.sapin.env.actions import LARGEST_VALUE, encoded
from plasticnets.sapin.env.masks import announced, barred_by
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.env.stepping import lane_infos
from plasticnets.sapin.grid.wave import decide_all


class Interaction:
    """The episodes under way, one for each lane of a vector env, and the counts of what is past."""

    def __init__(self, codec: Codec, learner: Learner) -> None:
        self.codec, self.learner = codec, learner
        self.total_steps = self.total_episodes = 0
        self.finished: deque[tuple[float, int]] = deque(maxlen=100)  # return and length
        self.successes: deque[bool] = deque(maxlen=100)
        self.acted = self._batched = False
        self._may_autoreset = True  # a single env may be wrapped in Autoreset, until a step shows that it is not
        # The last observations of the lanes whose next step is only their reset, not a transition.
        self._resetting: dict[int, np.ndarray] = {}
        # The masks in the last info, and the observations for which they hold.
        self._announced: tuple[list[Any], np.ndarray] | None = None
        self.abandon_episodes(1)

    def abandon_episodes(self, lanes: int) -> None:
        self.episodes = [Episode(np.zeros(self.codec.action_size), np.zeros(self.codec.size)) for _ in range(lanes)]
        self._resetting, self.acted = {}, False

    def predict(self, rows: np.ndarray, barred: np.ndarray | None, vectors: np.ndarray) -> np.ndarray:
        """Fills `vectors`, and returns the winning outputs."""
        return decide_all(self.learner.grid, rows, vectors, self.learner.foreseen(rows) if barred is None else barred)

    def act(self, observation: Any, masks: Any = None, lane_masks: list[Any] | None = None) -> Any:
        """`masks` come from the user and `lane_masks` from a driver. Without either, the last info's count."""
        codec, learner = self.codec, self.learner
        rows, batched = codec.flatten(observation)
        if lane_masks is None and self._announced and self._announced[1].shape == rows.shape:
            held = (self._announced[1] == rows).all(axis=1)
            lane_masks = [mask if holds else None for mask, holds in zip(self._announced[0], held, strict=True)]
        barred = barred_by(codec.actions, lane_masks) if masks is None else codec.actions.barred(masks, len(rows))
        if len(rows) != len(self.episodes) or self.acted:
            self.abandon_episodes(len(rows))
        choice = 0
        for lane, episode in enumerate(self.episodes):
            row = episode.observation = rows[lane]
            episode.barred = None if barred is None else barred[lane]
            if lane in self._resetting and not np.array_equal(row, self._resetting[lane]):
                del self._resetting[lane]  # the caller has reset it
            if learner.locked or lane in self._resetting:
                mask = None if barred is None else barred[lane : lane + 1]
                choice = int(self.predict(row[None], mask, episode.action[None])[0])
            else:
                choice = learner.act(episode)
        self.acted, self._batched = True, batched
        if codec.plain and not batched:
            return choice
        actions = codec.actions.decode(np.array([episode.action for episode in self.episodes]))
        return actions if batched else actions[0]

    def observe(self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any, applied: Any) -> None:
        if not self.acted:
            raise ValueError("observe needs an action to learn from: call act first, once before each observe")
        rows, batched = self.codec.flatten(observation)
        if batched != self._batched or len(rows) != len(self.episodes):
            raise ValueError(f"observe got observations of shape {rows.shape}, unlike those that act got")
        vectors = None if applied is None else encoded(self.codec.actions, applied, len(rows))
        if batched:
            self._observe_batch(rows, reward, terminated, truncated, info, vectors)
        else:
            if not (isinstance(reward, float) and abs(reward) < LARGEST_VALUE):
                reward = _rewards(reward, ())
            if not (isinstance(terminated, bool) and isinstance(truncated, bool)):
                terminated, truncated = _flags("terminated", terminated, ()), _flags("truncated", truncated, ())
            if info and not isinstance(info, dict):
                raise ValueError(f"info must be a dict, not {type(info).__name__}")
            ended = terminated or truncated
            mask = info.get("action_mask") if info and not ended else None
            self._announced = None if mask is None else ([mask], rows)
            if vectors is not None:
                self._override(vectors)
            if self._resetting and (reward or ended):
                self._may_autoreset, self._resetting = False, {}
            if not self._resetting:
                self._learn_from(0, rows[0], reward, terminated, truncated, info)
            self._resetting = {0: rows[0]} if ended and self._may_autoreset else {}
        self.acted = False

    def _override(self, vectors: np.ndarray) -> None:
        """An applied action that is the chosen one, as the environment got it, changes nothing."""
        actions, chosen = self.codec.actions, np.array([episode.action for episode in self.episodes])
        differs = (np.abs(vectors - encoded(actions, actions.decode(chosen), len(chosen))) > 1e-6).any(axis=1)
        for lane in np.flatnonzero(differs):
            episode = self.episodes[lane]
            episode.action[:], episode.overridden = vectors[lane], episode.overridden + 1
            if episode.barred is not None:
                episode.barred = episode.barred & (episode.action == 0)

    def _observe_batch(
        self, rows: np.ndarray, rewards: Any, terminated: Any, truncated: Any, info: Any, vectors: np.ndarray | None
    ) -> None:
        count = len(rows)
        rewards, infos = _rewards(rewards, (count,)), lane_infos(info, count)
        terminated, truncated = _flags("terminated", terminated, (count,)), _flags("truncated", truncated, (count,))
        resetting, masks, shown = {}, announced(info, count), rows.copy()
        for lane, item in enumerate(infos):
            if terminated[lane] or truncated[lane]:
                last = item.get("final_obs", item.get("terminal_observation"))
                if last is None:
                    resetting[lane] = rows[lane]
                else:
                    rows[lane] = self.codec.flatten(last)[0][0]
        masks = masks and [None if lane in resetting else mask for lane, mask in enumerate(masks)]
        self._announced = (masks, shown) if masks else None
        if vectors is not None:
            self._override(vectors)
        for lane in range(count):
            if lane not in self._resetting:
                self._learn_from(lane, rows[lane], rewards[lane], terminated[lane], truncated[lane], infos[lane])
        self._resetting = resetting

    def _learn_from(
        self, lane: int, following: np.ndarray, reward: float, terminated: bool, truncated: bool, info: Any
    ) -> None:
        episode, ended = self.episodes[lane], terminated or truncated
        episode.steps += 1
        episode.reward += reward
        self.total_steps += 1
        if not self.learner.locked:
            self.learner.observe(episode, following, reward, terminated, ended, _danger(info) if info else 0.0)
        if ended:
            self.episodes[lane] = Episode(episode.action, following)
            info = info or {}
            monitored = info["episode"] if isinstance(info.get("episode"), dict) else {}  # as SB3, which trusts Monitor
            self.finished.append((float(monitored.get("r", episode.reward)), int(monitored.get("l", episode.steps))))
            if info.get("is_success") is not None:
                self.successes.append(bool(info["is_success"]))
            self.total_episodes += 1


def _rewards(value: Any, shape: tuple[int, ...]) -> Any:
    plain = isinstance(value, np.ndarray | np.generic) and value.shape == shape and value.dtype.kind == "f"
    if plain and math.hypot(*value.ravel().tolist()) < LARGEST_VALUE:
        return value.tolist()
    return checks.array("reward", value, shape, low=-LARGEST_VALUE, high=LARGEST_VALUE).tolist()


def _flags(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    flags = np.asarray(value)
    if flags.dtype != bool or flags.shape != shape:
        flags = checks.array(name, value, shape, low=0, high=1) > 0
    return flags.tolist()


def _danger(info: Any) -> float:
    danger = info.get("danger")
    return min(float(danger), 1.0) if isinstance(danger, numbers.Real) and float(danger) > 0 else 0.0
