"""The one objective: predicted return, plus a drive for what is new that fades with experience."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import Room, World, step

_SLIP = 0.002  # however well the model fits, a new step is lost this often: of two safe ways, the known one wins
_HALF_CURIOUS = 1000  # steps after which the drive is half the rewards' spread


class Objective(NamedTuple):
    """Where the model cannot be trusted, an episode is lost to it, and taken to go on as real ones have on average."""

    drive: float  # for a step that is wholly new
    lost_reward: float
    lost_ending: float  # the chance that a lost episode ends, at each step
    horizon: int


def objective_of(world: World, seen: Transitions, experience: int, horizon: int) -> Objective:
    drive = float(world.rewards[1]) / (1 + experience / _HALF_CURIOUS)
    return Objective(drive, float(seen.rewards.mean()) + drive, float(seen.terminated.mean()), horizon)


@kernel(fastmath=True)
def valued_step(
    world: World, objective: Objective, room: Room, normal: np.ndarray, uniform: np.ndarray
) -> tuple[float, float, float]:
    """The expected gain of one imagined step, and the chances that the episode goes on and that it is lost."""
    reward, ending, last_reward, leverage = step(world, room, normal, uniform)
    novelty = leverage / (1 + leverage)
    lost = (1 - _SLIP) * (leverage / (leverage + world.tolerance)) ** 4 + _SLIP * novelty
    gain = (1 - ending) * (reward + objective.drive * novelty) + ending * last_reward
    return (1 - lost) * gain, (1 - lost) * (1 - ending), lost
