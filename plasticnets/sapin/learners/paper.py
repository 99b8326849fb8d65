"""The `paper` preset's learner: Algorithms 1 to 3 applied to one grid as it acts."""

import math
from collections import deque
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.compiled import kernel
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid, grid_state, grow, lay_out, restore_grid
from plasticnets.sapin.grid.rules import adapt, migrate, migrate_to_least_variance, punish
from plasticnets.sapin.grid.wave import Wave, decide, new_wave
from plasticnets.sapin.learners.evolution import Evolution
from plasticnets.sapin.settings import PaperSettings

MACRO_EPISODE = 4  # episodes between migrations
EPICENTRES = 10
REPLAY_LENGTH = 2000


class PaperLearner:
    imagined_steps = 0

    def __init__(self, settings: PaperSettings, codec: Codec, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.locked = settings, rng, False
        size = (9, max(9, codec.size, codec.outputs))
        self.layout = lay_out(settings, codec.size, codec.outputs, size, fill=0.4)
        scaling = np.stack([np.zeros(codec.size), np.ones(codec.size)])
        # Rows: count, mean and summed squared deviation. No columns when the scale is given.
        self.moments = np.zeros((3, codec.size if settings.observation_scale is None else 0))
        if settings.observation_scale is not None:
            scaling[1] = checks.array("observation_scale", settings.observation_scale, (codec.size,))
        self.grid, self.evolution = self._grown(scaling, codec.splits), Evolution(self.layout, settings.evolution, rng)
        self.wave = new_wave(self.grid)
        self.totals = np.zeros((len(self.grid.positions), 5))
        self.steps = self.episodes = 0  # in this macro-episode
        self.seen: deque[np.ndarray] = deque(maxlen=REPLAY_LENGTH if settings.move_rule == "least-variance" else 0)

    def _grown(self, scaling: np.ndarray, splits: int) -> Grid:
        grid = grow(self.layout, self.settings.wave, scaling, self.rng)._replace(splits=splits)
        if self.settings.move_size < 1:
            grid = grid._replace(shifts=np.zeros(grid.positions.shape))
        if self.settings.bins > 1:
            grid = grid._replace(tables=np.repeat(grid.expectations[:, None], self.settings.bins, axis=1))
        return grid

    @property
    def learning_rate(self) -> float:
        """Plasticity waits until evolution is over."""
        return float(self.settings.learning_rate) if self.settings.synaptic_rule and not self.evolution.left else 0.0

    def install(self, grid: Grid) -> None:
        self.grid, self.evolution.left = grid, 0

    def foreseen(self, _: np.ndarray) -> None:
        return None

    def act(self, episode: Episode) -> int:
        self.wave.barred[:] = False if episode.barred is None else episode.barred
        self.steps += 1
        self.seen.append(episode.observation)
        return _act_and_adapt(
            self.grid, episode.observation, self.wave, episode.action, self.moments, self.learning_rate, self.totals
        )

    def observe(self, episode: Episode, _: np.ndarray, __: float, terminated: bool, ended: bool, danger: float) -> None:
        settings = self.settings
        if terminated and settings.punishment != "none":
            punish(self.grid, EPICENTRES, self.learning_rate, self.rng)
        elif danger and settings.punishment == "both" and self.rng.random() < 0.01 + 0.09 * danger:
            punish(self.grid, math.ceil(EPICENTRES * self.rng.uniform(0.01, 0.3)), self.learning_rate, self.rng)
        if not ended:
            return
        self.episodes += 1
        if not terminated and settings.auto_lock:
            self.locked = True
        elif self.evolution.left:
            self.grid = self.evolution.after(self.grid, episode.reward)
        elif settings.redraw:
            self.grid = self._grown(self.grid.scaling, self.grid.splits)
        elif self.episodes < MACRO_EPISODE:
            return
        elif settings.migration and self.steps:
            means, draws = self.totals / self.steps, self.rng.random((len(self.totals), 3))
            if settings.move_rule == "desire":
                migrate(self.grid, means, draws, settings.move_size)
            else:
                migrate_to_least_variance(self.grid, means, draws, np.array(self.seen))
        self.totals[:] = self.steps = self.episodes = 0
        self.seen.clear()

    def state(self) -> dict[str, Any]:
        arrays = {"moments": self.moments, "totals": self.totals, "evolution": self.evolution.state()}
        seen = np.reshape(self.seen, (-1, len(self.grid.receptors)))
        return arrays | {"grid": grid_state(self.grid), "seen": seen, "steps": self.steps, "episodes": self.episodes}

    def restore(self, state: dict[str, Any]) -> None:
        self.grid = restore_grid(state["grid"], self.grid)
        if self.settings.evolution:
            self.evolution.restore(state["evolution"])
        self.moments = checks.array("moments", state["moments"], self.moments.shape)
        self.totals = checks.array("totals", state["totals"], self.totals.shape)
        self.seen.extend(checks.array("seen", state["seen"], (None, len(self.grid.receptors))))
        self.steps = checks.integer("steps", state["steps"])
        self.episodes = checks.integer("episodes", state["episodes"])


@kernel()
def _act_and_adapt(
    grid: Grid,
    observation: np.ndarray,
    wave: Wave,
    action: np.ndarray,
    moments: np.ndarray,
    learning_rate: float,
    totals: np.ndarray,
) -> int:
    for index in range(moments.shape[1]):
        deviation = observation[index] - moments[1, index]
        moments[0, index] += 1
        moments[1, index] += deviation / moments[0, index]
        moments[2, index] += deviation * (observation[index] - moments[1, index])
        grid.scaling[0, index] = moments[1, index]
        grid.scaling[1, index] = 3 * math.sqrt(moments[2, index] / moments[0, index]) if moments[2, index] > 0 else 1.0
    choice = decide(grid, observation, wave, action)
    adapt(grid, wave, learning_rate, totals)
    return choice
