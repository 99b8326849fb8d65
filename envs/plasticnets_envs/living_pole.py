"""A CartPole whose pole carries the agent's cells."""

from typing import Any

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

ROD_MASS, ROD_LENGTH = 0.1, 1.0  # as CartPole's pole
CELL_MASS = 0.01  # thirty weigh three times as much as the rod
_CART_TOP, _DOT, _CELL_COLOUR = 107.5, 3, (0, 114, 178)  # in the pixels of CartPole's picture


class LivingPole(CartPoleEnv):
    """Each cell is a weight on the pole, so the pole's mass, centre and inertia follow from where the cells are."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        self.places = np.zeros((0, 2))

    def embody(self, places: Any) -> None:
        """`places` is (cells, 2), from 0 to 1. The first column runs along the pole from its hinge."""
        places = np.array(places, float)
        if places.shape[1:] != (2,) or not ((places >= 0) & (places <= 1)).all():
            raise ValueError("places must have shape (cells, 2), with values from 0 to 1")
        self.places, arms = places, ROD_LENGTH * places[:, 0]
        moment = ROD_MASS * ROD_LENGTH / 2 + CELL_MASS * arms.sum()
        inertia = ROD_MASS * ROD_LENGTH**2 / 3 + CELL_MASS * np.square(arms).sum()
        # CartPole's equations are for an even rod. This one has the same moment and inertia; the cart takes the rest.
        self.length, self.polemass_length = 3 * inertia / (4 * moment), moment
        self.masspole, self.total_mass = moment / self.length, self.masscart + ROD_MASS + CELL_MASS * len(arms)

    def render(self) -> Any:
        length, self.length = self.length, ROD_LENGTH / 2
        picture, self.length = super().render(), length
        if picture is None or self.state is None:
            return picture
        picture, scale = picture.copy(), self.screen_width / (2 * self.x_threshold)
        sine, cosine = np.sin(self.state[2]), np.cos(self.state[2])
        for along, across in (self.places - (0, 0.5)) * (scale * ROD_LENGTH, 10 * _DOT):
            x = int(self.screen_width / 2 + scale * self.state[0] + along * sine + across * cosine)
            y = int(self.screen_height - _CART_TOP - along * cosine + across * sine)
            picture[y - 1 : y - 1 + _DOT, max(x - 1, 0) : max(x - 1 + _DOT, 0)] = _CELL_COLOUR
        return picture
