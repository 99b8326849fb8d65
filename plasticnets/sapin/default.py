"""The `default` preset's learner: it remembers, reflects now and then, and notices when the world has changed."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from plasticnets import checks
from plasticnets.sapin import preference, temporal
from plasticnets.sapin.consolidation import PROOF, Roster
from plasticnets.sapin.episode import Episode
from plasticnets.sapin.grid import Grid, grid_state, rescaled, restore_grid
from plasticnets.sapin.imagination import World
from plasticnets.sapin.memory import CAPACITY, Memory, Transitions
from plasticnets.sapin.preference import EXPLORE, FINISH, REWARD, STAY
from plasticnets.sapin.proposals import Proposer, P
from plasticnets.sapin.search import Search
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.spaces import Codec
from plasticnets.sapin.wave import decide, new_wave

STRETCH = 1000  # this many steps count as an episode where there is no time limit
MAX_HORIZON = 500
RANDOM_ACTION_CHANCE = 0.02
_PATIENCE = 200  # steps after which the agent reflects without waiting for the episode's end
_OPENING = 20  # the model's error is watched on these first steps, which are alike from episode to episode


class DefaultLearner:
    def __init__(self, settings: DefaultSettings, codec: Codec, rng: np.random.Generator) -> None:
        if isinstance(settings.preference, tuple) and len(settings.preference) != codec.size:
            raise ValueError(f"preference has {len(settings.preference)} values, and the observation {codec.size}")
        self.settings, self.codec, self.rng, self.locked = settings, codec, rng, False
        self.proposer = Proposer(settings, codec, rng)
        self.roster = Roster(self.proposer.regrow(np.stack([np.zeros(codec.size), np.ones(codec.size)])))
        self.wave = new_wave(len(self.grid.positions))
        self.memory = Memory(codec.size, codec.action_size)
        self.elite: list[Grid] = []
        self.horizon, self.imagined_steps = MAX_HORIZON, 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.model: temporal.TemporalModel | None = None
        self.aim = EXPLORE
        self.experience = self.unreflected = self.unchecked = 0  # steps since a change, a reflection, an episode's end
        self.usual_errors = np.zeros((0, self.codec.size + 1))
        self.recent_returns: list[float] = []

    @property
    def grid(self) -> Grid:
        return self.roster.best.grid

    @property
    def _content(self) -> bool:
        """Nothing is better than lasting to the end."""
        return self.aim == STAY and self.roster.proven and not self.roster.best.failures and not self.roster.challenger

    def act(self, episode: Episode) -> int:
        player = self.roster.player
        if episode.steps % STRETCH == 0:
            episode.player, episode.stretch_began = player if self.model else None, episode.reward
        if self.model is None or (not self.roster.proven and self.rng.random() < RANDOM_ACTION_CHANCE):
            return self.codec.draw(self.rng, episode.action)
        return decide(player.grid, episode.observation, self.wave, episode.action)

    def observe(
        self, episode: Episode, following: np.ndarray, reward: float, terminated: bool, ended: bool, _: float
    ) -> None:
        self.memory.add(episode.observation, episode.action, following, reward, terminated, episode.steps - 1)
        self.unreflected += 1
        self.unchecked += 1
        if ended or episode.steps % STRETCH == 0:
            if ended and not terminated:
                self.horizon = min(episode.steps, MAX_HORIZON)
            self._conclude(episode, terminated)
        elif self.unreflected < _PATIENCE or (self.aim == STAY and self.model):
            return
        if self.unreflected >= max(self.codec.size + self.codec.action_size + 4, self.experience // 10):
            self._reflect()

    def _conclude(self, episode: Episode, terminated: bool) -> None:
        total, fresh = episode.reward - episode.stretch_began, min(self.unchecked, self.memory.count)
        succeeded = self.aim == REWARD or self.aim == (FINISH if terminated else STAY)
        if episode.player is self.roster.player:
            self.roster.score(total, succeeded)
        disappointed = bool(self.recent_returns) and total < np.median(self.recent_returns)
        self.recent_returns, self.unchecked = [*self.recent_returns, total][-5:], 0
        if (self._errors_jumped(self.memory.latest(fresh)) and disappointed) or self.roster.best.failures >= PROOF:
            self.memory.keep(self.memory.rows[self.memory.count - min(fresh, episode.steps) : self.memory.count])
            self.roster = Roster(self.grid)
            self._start_afresh()
        elif self._content:
            # Steps that went as expected would only crowd out the informative ones.
            self.memory.count -= fresh if fresh < self.memory.count else 0
            self.unreflected = 0

    def _errors_jumped(self, fresh: Transitions) -> bool:
        opening = (fresh.ages % STRETCH < _OPENING) & (fresh.terminated == 0)
        if self.model is None or self.aim == EXPLORE or opening.sum() < 5:
            return False
        errors = temporal.errors(self.model, Transitions(*[column[opening] for column in fresh]))
        slight = 0.05 * np.append((fresh.following - fresh.observations).std(axis=0), np.abs(fresh.rewards).mean())
        if len(self.usual_errors):
            excessive = (errors > 5 * self.usual_errors.max(axis=0) + slight + 1e-9).any(axis=1)
            if excessive.mean() > 0.5:
                return bool((excessive & self._familiar(fresh.observations[opening], self.model)).sum() >= 5)
        errors = np.median(errors, axis=0)
        self.usual_errors = np.vstack([self.usual_errors, errors])[-4:]
        return False

    def _familiar(self, observations: np.ndarray, model: temporal.TemporalModel) -> np.ndarray:
        """Which observations lie among those that the model was fitted to. Elsewhere an error is mere novelty."""
        known = self.memory.latest().observations[: max(0, self.memory.count - self.unreflected)] / model.scaling[1]
        distances, _ = KDTree(known).query(observations / model.scaling[1], k=[3])
        return distances[:, 0] < 0.25 * np.sqrt(self.codec.size)

    def _reflect(self) -> None:
        seen, roster = self.memory.latest(), self.roster
        self.model = temporal.fit(seen, self.rng)
        preferred = preference.infer(seen, self.model.scaling[1], self.horizon, self.settings.preference)
        if preferred.aim != self.aim:
            self.aim, self.roster = preferred.aim, Roster(self.grid)
            roster = self.roster
        search = Search(World(self.model, preferred, self.horizon), seen, self.proposer)
        budget = self.settings.imagination * min(self.unreflected, _PATIENCE * 2)
        incumbent = (roster.challenger or roster.best).grid
        self.elite = search.improve([incumbent, *self.elite], budget // 5 if self.aim == EXPLORE else budget)
        better = search.challenger(self.elite, incumbent, margin=0.1 if self.aim == STAY else 0.01)
        if better is not None:
            roster.nominate(better)
        self.imagined_steps += search.steps
        self.experience, self.unreflected = self.experience + self.unreflected, 0

    _COUNTERS = ("horizon", "imagined_steps", "aim", "experience", "unreflected", "unchecked")

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._COUNTERS, "usual_errors", "recent_returns")} | {
            "roster": self.roster.state(),
            "elite": [grid_state(grid) for grid in self.elite],
            "memory": self.memory.rows[: self.memory.count],
            "model": self.model and self.model._asdict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        codec = self.codec
        for name in self._COUNTERS:
            setattr(self, name, checks.integer(name, state[name]))
        checks.integer("horizon", self.horizon, 1, MAX_HORIZON)
        self.usual_errors = checks.array("usual_errors", state["usual_errors"], (None, codec.size + 1))
        self.recent_returns = checks.array("recent_returns", state["recent_returns"], (None,)).tolist()
        self.elite = [restore_grid(grid, self.grid) for grid in state["elite"]]
        self.roster.restore(state["roster"])
        self.memory.keep(checks.array("memory", state["memory"], (None, self.memory.rows.shape[1])))
        self.model = None if state["model"] is None else temporal.restore_model(state["model"], codec.size, codec.action_size)
