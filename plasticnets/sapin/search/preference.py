"""What the agent prefers, read from its experience unless the user states it."""

from typing import NamedTuple

import numpy as np

from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import TemporalModel

REWARD, STAY, EXPLORE, FINISH = range(4)


class Preference(NamedTuple):
    aim: int
    point: np.ndarray  # (size,): the set point to stay near, or the start to get away from
    weights: np.ndarray  # (size,): of each squared difference from the point
    heeds_endings: bool
    lowest_reward: float
    highest_reward: float
    highest_ending_reward: float


def aim_of(seen: Transitions, horizon: int, stated: str | tuple | None) -> int:
    ended = seen.terminated > 0
    if stated is not None:
        return {"reward": REWARD, "finish": FINISH if ended.any() else EXPLORE}.get(str(stated), STAY)
    running, final = seen.rewards[~ended], seen.rewards[ended]
    if not running.size or (final.size and _varies(final, seen.actions[ended])):
        return REWARD
    if _varies(running, seen.actions[~ended]):
        return REWARD
    if not final.size:
        return STAY if running.min() > 0 else EXPLORE
    going_on = running.mean() * horizon / 2
    return EXPLORE if final.mean() == going_on else FINISH if final.mean() > going_on else STAY


def _varies(rewards: np.ndarray, actions: np.ndarray) -> bool:
    """Whether there is more to the rewards than a constant and a small cost of effort."""
    if np.ptp(rewards) == 0:
        return False
    terms = np.column_stack([np.ones(len(rewards)), np.square(actions).sum(axis=1)])
    return bool((rewards - terms @ np.linalg.lstsq(terms, rewards)[0]).std() > 1e-3 * rewards.std())


def starts_of(seen: Transitions) -> np.ndarray:
    return seen.observations[seen.ages == seen.ages.min()]


def infer(seen: Transitions, model: TemporalModel, horizon: int, stated: str | tuple | None) -> Preference:
    scale = model.scaling[1]
    # What cannot be predicted cannot be steered, and so hardly counts.
    point, counted = starts_of(seen).mean(axis=0), np.maximum(1 - model.noise / scale, 0.01) ** 2
    if isinstance(stated, tuple):
        point = np.array([value or 0.0 for value in stated], float)
        counted = np.array([value is not None for value in stated], float)
    ended = seen.terminated > 0
    running = seen.rewards if ended.all() else seen.rewards[~ended]
    weights = counted / counted.sum() / np.square(scale)
    rewards = float(running.min()), float(running.max()), float(seen.rewards[ended].max(initial=0))
    aim = aim_of(seen, horizon, stated)
    # A few failures give a poor picture of where episodes end, and the set point is guide enough.
    return Preference(aim, point, weights, bool(ended.sum() >= (12 if aim == STAY else 1)), *rewards)
