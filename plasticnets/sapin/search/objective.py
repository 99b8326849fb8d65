"""The one objective: predicted return, plus a drive for what is new that fades with experience."""

from typing import NamedTuple

import numpy as np

from plasticnets.compiled import kernel
from plasticnets.sapin.world.memory import Transitions
from plasticnets.sapin.world.model import MOST_TOLERANCE, Room, World

# Each pair is for no caution and for full caution.
_SLIPS = 0.002, 0.02  # however well the model fits, a new step is lost this often: of two safe ways, the known one wins
_BOLDNESS = 4, 0.7  # the leverage at which trust fails; without caution, times the model's own tolerance
_DRIVE, _OVER_COSTS = 0.2, 10  # in spreads of the reward
_HALF_CURIOUS = 1000  # steps after which the drive has halved
_DISCOUNT = 0.99  # nearer to 1, a linear critic tells advantages poorly


class Objective(NamedTuple):
    """Where the model cannot be trusted, an episode is lost to it, and taken to go on as real ones have on average."""

    drive: float  # for a step that is wholly new
    lost_reward: float
    lost_ending: float  # the chance that a lost episode ends, at each step
    horizon: int
    slip: float  # the chance that a wholly new step is lost
    tolerance: float  # the leverage beyond which most steps are lost


def discount_of(horizon: int) -> float:
    return min(_DISCOUNT, 1 - 1 / (1 + horizon))


def _first_drive(world: World, seen: Transitions) -> float:
    """Where rewards are only the cost of acting, the drive must outweigh them, or nothing would be tried."""
    going = seen.select(seen.terminated == 0) if not seen.terminated.all() else seen
    costs = np.column_stack([np.ones(len(going.actions)), going.actions, np.square(going.actions)])
    rest = going.rewards - costs @ np.linalg.lstsq(costs, going.rewards)[0]
    return float(world.rewards[1]) * (_OVER_COSTS if rest.std() < 0.05 * going.rewards.std() else _DRIVE)


def objective_of(world: World, seen: Transitions, experience: int, horizon: int, caution: float) -> Objective:
    """With a `caution` of 1 the search keeps close to what it has met, and with 0 it seeks what is new."""
    caution *= 1 - world.tolerance / MOST_TOLERANCE  # a model that is all but exact flatters only by chance
    drive = _first_drive(world, seen) * (1 - caution) / (1 + experience / _HALF_CURIOUS)
    slip, boldness = (bold * (wary / bold) ** caution for bold, wary in (_SLIPS, _BOLDNESS))
    lost = float(seen.rewards.mean()) + drive, float(seen.terminated.mean())
    return Objective(drive, *lost, horizon, slip, boldness * world.tolerance ** (1 - caution))


def credulous(horizon: int) -> Objective:
    """The predicted return alone, wherever the model leads."""
    return Objective(0.0, 0.0, 0.0, horizon, 0.0, 1e30)


@kernel(fastmath=True)
def valued(objective: Objective, room: Room, lane: int) -> tuple[float, float, float]:
    """The expected gain of a lane's last step, and the chances that the episode goes on and that it is lost."""
    reward, ending = room.outcome[0, lane], room.outcome[1, lane]
    last_reward, leverage = room.outcome[2, lane], room.outcome[3, lane]
    novelty = leverage / (1 + leverage)
    lost = (1 - objective.slip) * (leverage / (leverage + objective.tolerance)) ** 4 + objective.slip * novelty
    gain = (1 - ending) * (reward + objective.drive * novelty) + ending * last_reward
    return (1 - lost) * gain, (1 - lost) * (1 - ending), lost
