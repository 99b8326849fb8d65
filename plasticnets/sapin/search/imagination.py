"""One bout of imagining: a world, what is sought in it, and where episodes begin."""

import numpy as np

from plasticnets.sapin.search.objective import Objective
from plasticnets.sapin.search.rollouts import Luck
from plasticnets.sapin.world.memory import Transitions, starts_of
from plasticnets.sapin.world.model import World


class Imagination:
    def __init__(self, world: World, objective: Objective, seen: Transitions, rng: np.random.Generator) -> None:
        self.world, self.objective, self.rng, self.steps = world, objective, rng, 0
        self.beginnings, self.visited = starts_of(seen), seen.observations
        size = len(world.noise)
        self._luck = Luck(rng.normal(size=(2048, size)), rng.random((2048, len(world.masks.layer.weights) + size + 1)))

    def remembered(self, count: int) -> np.ndarray:
        """Observations that were met, the later ones more often."""
        return self.visited[(len(self.visited) * np.sqrt(self.rng.random(count))).astype(int)]

    def starts(self, count: int, real_share: float) -> np.ndarray:
        """That share is real starts, and the rest remembered observations, evenly mixed."""
        real = self.beginnings[np.resize(self.rng.permutation(len(self.beginnings)), count)]
        return np.where((np.arange(count) * real_share % 1 < real_share)[:, None], real, self.remembered(count))

    def luck(self) -> Luck:
        first = self.rng.integers(1024)
        return Luck(self._luck.normal[first:], self._luck.uniform[first:])
