"""A preference that the user states takes the place of the reward."""

import numpy as np

from plasticnets.sapin.world.memory import Transitions, scaling_of, starts_of

type Preference = str | tuple[float | None, ...] | None


def preferred(seen: Transitions, stated: Preference) -> Transitions:
    """These steps, with the rewards that the preference implies."""
    if stated in (None, "reward"):
        return seen
    if stated == "finish":
        return seen._replace(rewards=np.full(len(seen.rewards), -1.0))
    point = starts_of(seen).mean(axis=0) if stated == "stay" else np.array(stated, float)  # None becomes NaN
    distances = np.sqrt(np.nanmean(np.square((seen.following - point) / scaling_of(seen)[1]), axis=1))
    return seen._replace(rewards=1 / (1 + distances))  # positive, so that ending an episode is no way out


def earned(seen: Transitions, stated: Preference, steps: int, reward: float) -> float:
    """The return of the latest of these preferred `steps`, in which the environment gave this `reward`."""
    return reward if stated in (None, "reward") else float(seen.rewards[-steps:].sum())
