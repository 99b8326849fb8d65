"""One bout of imagining: a world, what is sought in it, and where episodes begin."""

import numpy as np

from plasticnets.sapin.search.objective import Objective
from plasticnets.sapin.world.memory import Transitions, starts_of
from plasticnets.sapin.world.model import Luck, World

_START_SPREAD = 2


class Imagination:
    def __init__(self, world: World, objective: Objective, seen: Transitions, rng: np.random.Generator) -> None:
        self.world, self.objective, self.rng, self.steps = world, objective, rng, 0
        self.beginnings, self.visited = starts_of(seen), seen.observations
        size, masks = len(world.noise), len(world.masks.layer.weights)
        self._luck = Luck(
            rng.standard_normal((4096, size), np.float32), rng.random((4096, size + masks + 1), np.float32)
        )

    def remembered(self, count: int) -> np.ndarray:
        """Observations that were met, the later ones more often."""
        return self.visited[(len(self.visited) * np.sqrt(self.rng.random(count))).astype(int)]

    def starts(self, count: int, real_share: float) -> np.ndarray:
        """That share is real starts, and the rest remembered observations, evenly mixed."""
        real = self.beginnings[np.resize(self.rng.permutation(len(self.beginnings)), count)]
        # A few starts understate where the next may lie, so they are spread along their own differences.
        one, other = self.beginnings[self.rng.integers(len(self.beginnings), size=(2, count))]
        spread = self.rng.normal(size=(count, 1)) * _START_SPREAD / np.sqrt(len(self.beginnings))
        real = real + spread * (one - other) * ~self.world.switches
        return np.where((np.arange(count) * real_share % 1 < real_share)[:, None], real, self.remembered(count))

    def luck(self) -> Luck:
        first = self.rng.integers(2048)
        return Luck(self._luck.normal[first:], self._luck.uniform[first:])
