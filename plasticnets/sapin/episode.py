"""The episode under way in one environment."""

from dataclasses import dataclass

import numpy as np


@dataclass(slots=True)
class Episode:
    action: np.ndarray  # the last action, as `decide` encodes it
    observation: np.ndarray  # the one on which that action was chosen
    steps: int = 0
    reward: float = 0.0
    player: object = None  # who began this stretch of it; its result counts for nobody if another took over
    stretch_began: float = 0.0  # the reward until then
