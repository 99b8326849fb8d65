"""The `default` preset's learner: it remembers, reflects now and then, and notices when the world has changed."""

import math
from typing import Any

import numpy as np

from plasticnets import checks
from plasticnets.sapin.base import Episode
from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.cells import Grid, grid_state, restore_grid
from plasticnets.sapin.grid.wave import decide, new_wave
from plasticnets.sapin.learners.roster import PROOF, Roster
from plasticnets.sapin.search import preference
from plasticnets.sapin.search.preference import EXPLORE, FINISH, REWARD, STAY
from plasticnets.sapin.search.proposals import Proposer
from plasticnets.sapin.search.rollouts import World
from plasticnets.sapin.search.selection import Search
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.memory import Memory, Transitions
from plasticnets.sapin.world.model import TemporalModel, contradicted, errors_of, fit, restore_model

STRETCH = 1000  # this many steps count as an episode where there is no time limit
MAX_HORIZON = 500
RANDOM_ACTION_CHANCE = 0.02
_PATIENCE = 200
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
        self.model: TemporalModel | None = None
        self.aim, self.branching, self.stalls = EXPLORE, 0, 0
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
        chance = 0.0 if self.roster.proven else RANDOM_ACTION_CHANCE
        if self.aim == REWARD:  # an action that is never tried may be the one that pays
            chance = max(chance, 30 / (100 + self.experience))
        if self.model is None or (chance and self.rng.random() < chance):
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
        elif self.unreflected < self._patience():
            return
        # Ever more seldom, so that thinking grows only with the logarithm of experience.
        enough = 4 * (self.codec.size + self.codec.action_size) - self.experience
        if self.unreflected >= max(min(enough, _PATIENCE), 10, self.experience // 10):
            self._reflect()

    def _patience(self) -> float:
        """After how many steps to reflect without waiting for the episode's end."""
        if self.experience < _PATIENCE // 2:
            return max(self.experience, 30) if self.aim == STAY or self.model is None else _PATIENCE
        return math.inf if self.aim == STAY else max(_PATIENCE, self.experience // 5)

    def _conclude(self, episode: Episode, terminated: bool) -> None:
        total, fresh = episode.reward - episode.stretch_began, min(self.unchecked, self.memory.count)
        succeeded = self.aim == REWARD or self.aim == (FINISH if terminated else STAY)
        if episode.player is self.roster.player:
            self.roster.score(total, succeeded)
        disappointed = bool(self.recent_returns) and total < np.median(self.recent_returns)
        self.recent_returns, self.unchecked = [*self.recent_returns, total][-5:], 0
        if (self._errors_jumped(self.memory.latest(fresh)) and disappointed) or self._collapsed():
            self.memory.keep(self.memory.state()[-min(fresh, episode.steps) :])
            self.roster = Roster(self.grid)
            self._start_afresh()
        elif self._content:
            # Steps that went as expected would only crowd out the informative ones.
            self.memory.count -= fresh if fresh < self.memory.count else 0
            self.unreflected = 0

    def _collapsed(self) -> bool:
        """Whether what worked has stopped working, be it the proven grid or each of those on trial."""
        earlier, latest = max(self.recent_returns[:-PROOF], default=0), max(self.recent_returns[-PROOF:])
        seasoned = self.aim == STAY and self.experience > STRETCH
        return self.roster.best.failures >= PROOF or (seasoned and earlier > 5 * latest > 0)

    def _errors_jumped(self, fresh: Transitions) -> bool:
        opening = fresh.select((fresh.ages % STRETCH < _OPENING) & (fresh.terminated == 0))
        if self.model is None or self.aim == EXPLORE or len(opening.ages) < 5:
            return False
        errors = errors_of(self.model, opening)
        slight = 1e-9 + 0.05 * np.append(
            (fresh.following - fresh.observations).std(axis=0), np.abs(fresh.rewards).mean()
        )
        if len(self.usual_errors) and (errors > 5 * self.usual_errors.max(axis=0) + slight).any(axis=1).mean() > 0.5:
            known = self.memory.latest().select(slice(max(0, self.memory.count - self.unreflected)))
            return contradicted(self.model, known, opening, slight)
        self.usual_errors = np.vstack([self.usual_errors, np.median(errors, axis=0)])[-4:]
        return False

    def _reflect(self) -> None:
        seen = self.memory.latest()
        second, model = self.model, fit(seen, self.rng)
        self.model = model
        if not model.frequencies.size:
            second = model
        elif second is None or self.unreflected > self.experience / 5 or seen.terminated[-self.unreflected :].any():
            second = fit(seen, self.rng)  # otherwise the last model knows almost as much
        preferred = preference.infer(seen, model, self.horizon, self.settings.preference)
        if preferred.aim != self.aim:
            self.aim, self.roster = preferred.aim, Roster(self.grid)
            self.branching = self.stalls = 0
        budget = self.settings.imagination * min(self.unreflected, 3 * _PATIENCE)
        self.proposer.gating = self.aim != STAY  # near one point gates are needless, and risky
        if self.aim == EXPLORE or (self.aim == STAY and self.experience < _PATIENCE):  # a rough answer will do
            budget //= 3
        noise = model.noise * self.rng.normal(size=(256, self.codec.size))
        horizon = min(self.horizon, 2 * int(seen.ages.max() + 1)) if self.aim == REWARD else self.horizon
        search = Search(World((model, second), preferred, max(horizon, 1), noise), seen, self.proposer, budget)
        self._seek_better(search)
        self.imagined_steps += search.steps
        self.experience, self.unreflected = self.experience + self.unreflected, 0

    def _seek_better(self, search: Search) -> None:
        record = self.roster.challenger or self.roster.best
        parents = [record.grid, *self.elite]
        if self.branching:
            parents = self.elite or [self.proposer.regrow(search.world.models[0].scaling)]
        examined = sorted(((search.examine(grid), grid) for grid in search.improve(parents)), key=lambda pair: pair[0])
        (surprise, best), self.elite = examined[0], [grid for _, grid in examined]
        # A grid that is doing well in its real trial is unseated only by a clearly better one.
        on_trial = record.returns and (record is self.roster.challenger or not self.roster.proven)
        incumbent = search.examine(record.grid)
        stalled = surprise > 0.95 * (search.examine(parents[0]) if self.branching else incumbent)
        self.stalls = self.stalls + 1 if stalled and self.aim in (REWARD, FINISH) else 0
        margins = (0.9, 0.7) if self.aim == STAY else (0.99, 0.9)
        if surprise < margins[bool(on_trial)] * incumbent:
            self.roster.nominate(best)
            self.stalls, self.branching = 0 if self.branching else self.stalls, 0
        if self.stalls + self.branching >= 2 + (self.aim == FINISH and not self.branching):
            # A local optimum: follow an unrelated line of grids until that is stuck too.
            self.elite, self.branching, self.stalls = [], 1 - self.branching, 0

    _COUNTERS = ("horizon", "imagined_steps", "aim", "branching", "stalls", "experience", "unreflected", "unchecked")

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*self._COUNTERS, "usual_errors", "recent_returns")} | {
            "roster": self.roster.state(),
            "elite": [grid_state(grid) for grid in self.elite],
            "memory": self.memory.state(),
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
        self.memory.restore(state["memory"])
        self.model = None if state["model"] is None else restore_model(state["model"], codec.size, codec.action_size)
