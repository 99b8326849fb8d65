"""A CartPole whose physics change during a run."""

import math
from collections.abc import Mapping
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv

PHYSICS = ("length", "force_mag", "gravity")
DEFAULT_CHANGES = {
    5_000: {"length": 1.5, "force_mag": 5.0},
    10_000: {"length": 0.3, "force_mag": -10.0, "gravity": 15.0},
}


class ChangingCartPole(CartPoleEnv):
    """`changes` maps a number of steps, counted over all episodes, to the physics that hold from then on.

    `length` is half the pole's length, as in CartPole. A negative `force_mag` swaps left and right.
    """

    def __init__(
        self, changes: Mapping[int, Mapping[str, float]] = DEFAULT_CHANGES, render_mode: str | None = None
    ) -> None:
        super().__init__(render_mode=render_mode)
        for step, physics in changes.items():
            if not isinstance(step, int) or step < 0:
                raise ValueError(f"the keys of changes must be numbers of steps, not {step!r}")
            _check(physics)
        self.changes, self.total_steps = dict(changes), 0

    def set_physics(self, **physics: float) -> None:
        _check(physics)
        vars(self).update(physics)
        self.polemass_length = self.masspole * self.length

    def step(self, action: Any) -> Any:
        if self.total_steps in self.changes:
            self.set_physics(**self.changes[self.total_steps])
        self.total_steps += 1
        return super().step(action)

    def current_arguments(self) -> dict[str, Any]:
        """Arguments for `gymnasium.make` that give the physics of this moment for good, as evaluation needs."""
        return {"changes": {0: {name: getattr(self, name) for name in PHYSICS}}}


def _check(physics: Mapping[str, float]) -> None:
    for name, value in physics.items():
        if name not in PHYSICS:
            raise ValueError(f"unknown physics {name!r}: choose from {', '.join(PHYSICS)}")
        if not math.isfinite(value) or (name == "length" and value <= 0):
            raise ValueError(f"{name} cannot be {value}")
