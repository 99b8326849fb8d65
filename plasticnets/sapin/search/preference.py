"""A preference that the user states takes the place of the reward."""

import numpy as np

from plasticnets.sapin.world.memory import Transitions, scaling_of, starts_of

type Preference = str | tuple[float | None, ...] | None


def _rewards(seen: Transitions, stated: Preference, following: np.ndarray, scale: np.ndarray) -> np.ndarray:
    if stated == "finish":
        return np.full(len(following), -1.0)
    point = starts_of(seen).mean(axis=0) if stated == "stay" else np.array(stated, float)  # None becomes NaN
    distances = np.sqrt(np.square((following - point) / scale)[:, ~np.isnan(point)].mean(axis=1))
    return 1 / (1 + distances)  # positive, so that ending an episode is no way out


def preferred(seen: Transitions, stated: Preference) -> Transitions:
    """These steps, with the rewards that the preference implies."""
    if stated in (None, "reward"):
        return seen
    return seen._replace(rewards=_rewards(seen, stated, seen.following, scaling_of(seen)[1]))


def earned(seen: Transitions, stated: Preference, steps: int, reward: float, scale: np.ndarray | None = None) -> float:
    """The return of the latest `steps`, in which the environment gave this `reward`. A known `scale` makes it quick."""
    if stated in (None, "reward"):
        return reward
    return float(_rewards(seen, stated, seen.following[-steps:], scaling_of(seen)[1] if scale is None else scale).sum())
