"""How well an agent understands its plant, in figures and in plain sentences."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from plasticnets.sapin.env.spaces import names_of
from plasticnets.sapin.env.transitions import Interaction
from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.grid.wave import decide_all
from plasticnets.sapin.learners.default import DefaultLearner
from plasticnets.sapin.learners.reflection import Question, imagined_returns, one_thread
from plasticnets.sapin.search.planning import expected_returns
from plasticnets.sapin.search.preference import preferred
from plasticnets.sapin.world.fitting import errors_of, fit, relevance_of
from plasticnets.sapin.world.memory import STRETCH, Transitions
from plasticnets.sapin.world.model import World
from plasticnets.sapin.world.table import Table, key_of, numbers_of

_ENOUGH = 200  # remembered steps, below which the figures are too noisy to warn about
_NOTABLE_ERROR = 0.08  # of a change's spread, on steps that the model was fitted to: elsewhere it may merely be new
_EXPLAINED = 0.6  # of an error's variance, by the step before; measurement noise alone gives at most a half
_FLATTERY = 0.3  # of the spread of a step's reward, at each step
_SAMPLE, _ROWS_SHOWN, _LATEST = 128, 30, 3


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Arrays have an entry for each observed value. A figure that cannot be known yet is NaN.

    Attributes:
        names: Of the observed values.
        steps: Those in memory.
        errors: The model's error on steps held out of its fit, as a share of the spread of that value's change.
        reward_error: The same, as a share of the reward's spread.
        relevance: From 0 to 1, how much the model finds in a value: it can be predicted, or bears on what follows.
        influence: From 0 to 1, how much the action changes when that value is taken from another step.
        imagined_return: What the model expects of `predict`'s grid, from real starts.
        real_return: Its mean in real episodes, with exploration; until it has played one, that of the latest three.
        warnings: A sentence for each thing that is wrong.
    """

    names: list[str]
    steps: int
    errors: np.ndarray
    reward_error: float
    relevance: np.ndarray
    influence: np.ndarray
    imagined_return: float
    real_return: float
    warnings: list[str]

    def leading(self) -> np.ndarray:
        """The values to show: all, or of many those with the most influence."""
        return np.sort(np.argsort(-self.influence, kind="stable")[:_ROWS_SHOWN])

    def scalars(self) -> dict[str, float]:
        figures = {"imagined_return": self.imagined_return, "real_return": self.real_return}
        figures |= {"reward_error": self.reward_error, "warnings": len(self.warnings)}
        scalars = {f"diagnosis/{name}": value for name, value in figures.items()}
        for group, values in {"error": self.errors, "relevance": self.relevance, "influence": self.influence}.items():
            scalars |= {f"{group}/{self.names[index]}": float(values[index]) for index in self.leading()}
        return {name: value for name, value in scalars.items() if math.isfinite(value)}

    def __repr__(self) -> str:
        def shown(value: float, form: str) -> str:
            return format(value, form) if math.isfinite(value) else "unknown"

        rows = [("value", "model error", "relevance", "influence")]
        for index in self.leading():
            figures = self.errors[index], self.relevance[index], self.influence[index]
            rows.append((self.names[index], *[shown(figure, ".2f") for figure in figures]))  # type: ignore[arg-type]
        rows.append(("reward", shown(self.reward_error, ".2f"), "", ""))
        width = max(len(row[0]) for row in rows)
        lines = [f"{self.steps:,} steps in memory"]
        lines += [(name.ljust(width) + "".join(cell.rjust(13) for cell in cells)).rstrip() for name, *cells in rows]
        if len(self.names) > _ROWS_SHOWN:
            lines.append(f"({len(self.names) - _ROWS_SHOWN} values with less influence are left out)")
        lines.append(f"Return: {shown(self.imagined_return, '.5g')} imagined, {shown(self.real_return, '.5g')} real")
        return "\n".join(lines + ([f"Warning: {warning}" for warning in self.warnings] or ["No warnings."]))


def examination(interaction: Interaction) -> Callable[[], Diagnosis]:
    """The diagnosis of this moment, as a job that may run later and elsewhere."""
    learner, names = interaction.learner, names_of(interaction.codec.observation_space)
    if not isinstance(learner, DefaultLearner):
        return partial(_unknown, names, 0, "This agent has no world model to examine: only the default preset has one.")
    if learner.known.explorer:
        return partial(_diagnose_table, learner.question(0), learner.known.explorer.table, names)
    if learner.world is None:
        return partial(_unknown, names, learner.memory.count, "There is no model yet: learn, or remember and reflect.")
    own, rewarded = learner.roster.champion.returns, learner.settings.preference in (None, "reward")
    latest = [total for total, _ in interaction.finished if rewarded][-_LATEST:]
    return partial(_diagnose, learner.question(0), learner.world, own, own or latest or [math.nan], names)


def _unknown(names: list[str], steps: int, why: str) -> Diagnosis:
    unknown = np.full(len(names), math.nan)
    return Diagnosis(names, steps, unknown, math.nan, unknown, unknown, math.nan, math.nan, [why])


def _diagnose(question: Question, world: World, own: list[float], real: list[float], names: list[str]) -> Diagnosis:
    """`own` are the champion's real returns. It has random numbers of its own, so that learning is not disturbed."""
    rng = np.random.default_rng(0)
    seen = preferred(question.memory.latest(), question.settings.preference)
    count = len(seen.ages)
    held_out = np.arange(count)[::-1] * 50 // count % 5 == 0  # in runs, since neighbours are alike
    with one_thread():
        trial = fit(seen.select(~held_out), question.one_hot, world, False, rng)
        errors, imagined = errors_of(trial, seen), imagined_returns(question, seen, rng)
        sizes = np.sqrt(np.square(errors[held_out]).mean(axis=0))
        warnings = _no_reward(seen)
        if count >= _ENOUGH:
            warnings += _hidden_state(trial, seen, errors, held_out, [*names, "the reward"])
            warnings += _idle_actions(trial, seen.select(held_out), errors[held_out], rng)
            warnings += _flattery(imagined, np.array(own), seen, question.horizon)
    figures = sizes[:-1], float(sizes[-1]), relevance_of(world), _influence(question.champion, seen, rng)
    return Diagnosis(names, count, *figures, float(imagined.mean()), float(np.mean(real)), warnings)


def _diagnose_table(question: Question, table: Table, names: list[str]) -> Diagnosis:
    """A step's error is its distance from the mean of the other steps with its observation and action."""
    seen, numbers = preferred(question.memory.latest(), question.settings.preference), numbers_of(table)
    states = np.array([numbers.get(key_of(row), -1) for row in seen.observations])
    pairs = states * seen.actions.shape[1] + seen.actions.argmax(axis=1)
    _, pairs, tries = np.unique(pairs, return_inverse=True, return_counts=True)
    results = np.column_stack([seen.following - seen.observations, seen.rewards])
    sums, repeated = np.zeros((len(tries), results.shape[1])), tries[pairs] > 1
    np.add.at(sums, pairs, results)
    errors = (results - (sums[pairs] - results) / np.maximum(tries[pairs, None] - 1, 1))[repeated]
    sizes = np.sqrt(np.square(errors).sum(axis=0) / max(len(errors), 1)) / (results.std(axis=0) + 1e-12)
    began = np.flatnonzero(seen.ages % STRETCH == 0)
    imagined = expected_returns(table, question.horizon)[states[began][states[began] >= 0]]
    real = np.add.reduceat(seen.rewards, began)[-_SAMPLE:-1]
    returns = [float(np.mean(part.tolist() or math.nan)) for part in (imagined, real)]
    influence = _influence(question.champion, seen, np.random.default_rng(0))
    figures = sizes[:-1], float(sizes[-1]), (results[:, :-1].any(axis=0) | (influence > 0)).astype(float), influence
    return Diagnosis(names, len(states), *figures, returns[0], returns[1], _no_reward(seen))


def _influence(grid: Grid, seen: Transitions, rng: np.random.Generator) -> np.ndarray:
    """As a share of how much the action differs between two steps altogether."""

    def actions(observations: np.ndarray) -> np.ndarray:
        vectors = np.empty((_SAMPLE, seen.actions.shape[1]))
        decide_all(grid, observations, vectors, None)
        return vectors

    own, others = seen.observations[rng.integers(len(seen.ages), size=(2, _SAMPLE))]
    usual, changes = actions(own), np.zeros(own.shape[1])
    for index in np.flatnonzero((own != others).any(axis=0)):
        changes[index] = np.abs(actions(np.where(np.arange(len(changes)) == index, others, own)) - usual).mean()
    return np.minimum(changes / (np.abs(actions(others) - usual).mean() + 1e-12), 1)


def _no_reward(seen: Transitions) -> list[str]:
    rewards, costs = seen.rewards, np.column_stack([np.ones(len(seen.ages)), seen.actions, np.square(seen.actions)])
    if rewards.any() and seen.terminated.any():  # then it pays to end sooner, or later
        return []
    if np.ptp(rewards) <= 1e-4 * abs(rewards[0]):
        paid = f"paid {rewards[0]:.3g}"
    elif rewards.max() <= 0 and (rewards - costs @ np.linalg.lstsq(costs, rewards)[0]).std() < 1e-4 * rewards.std():
        paid = "only charged for their action"
    else:
        return []
    return [
        f"No reward has been met yet: all {len(rewards):,} steps {paid}, so only curiosity guides the agent. "
        "Run longer, remember a demonstration, or state a preference."
    ]


def _hidden_state(
    world: World, seen: Transitions, errors: np.ndarray, held_out: np.ndarray, names: list[str]
) -> list[str]:
    """If the observation told the state, the step before could add nothing to a forecast."""
    now = 1 + np.flatnonzero((seen.observations[1:] == seen.following[:-1]).all(axis=1) & (seen.ages[1:] > 0))
    testing, smooth = held_out[now], np.flatnonzero(~world.switches)
    present = np.column_stack([np.ones(len(errors)), (seen.observations - world.scaling[0]) / world.scaling[1]])
    present = np.column_stack([present[:, [0, *1 + smooth]], seen.actions])[now]
    changes = (seen.following - seen.observations)[:, smooth] / world.scaling[1, smooth]
    past = np.column_stack([changes, seen.actions, errors[:, [*smooth, -1]]])[now - 1]
    if min(testing.sum(), (~testing).sum() - past.shape[1] - present.shape[1]) < _ENOUGH / 10:
        return []

    def left_by(features: np.ndarray) -> np.ndarray:
        weights = np.linalg.lstsq(features[~testing], errors[now][~testing], 1e-4)[0]
        return np.square(errors[now][testing] - features[testing] @ weights).mean(axis=0)

    alone, helped = np.minimum(left_by(present), left_by(present[:, :1])), left_by(np.hstack([present, past]))
    hidden = (errors[~held_out].std(axis=0) > _NOTABLE_ERROR) & (helped < (1 - _EXPLAINED) * alone)
    hidden[:-1] &= relevance_of(world) > 0.5
    if not hidden.any():
        return []
    return [
        f"There seems to be hidden state: the step before explains much of the model's error in "
        f"{', '.join(np.array(names)[hidden][:5])}. Add the missing sensor, or stack the last observations and actions."
    ]


def _idle_actions(world: World, seen: Transitions, errors: np.ndarray, rng: np.random.Generator) -> list[str]:
    confused = errors_of(world, seen._replace(actions=rng.permutation(seen.actions)))
    effects = np.square(confused).mean(axis=0) / (np.square(errors).mean(axis=0) + 1e-12)
    if effects.max() > 1.02 or seen.terminated.any():
        return []
    return [
        "The actions have no effect that the model can find. Check that they reach the plant, that they vary in the "
        "logs, and that a step is long enough for them to show."
    ]


def _flattery(imagined: np.ndarray, real: np.ndarray, seen: Transitions, horizon: int) -> list[str]:
    # Where episodes end early, a step may also pay nothing at all.
    spread = math.hypot(seen.rewards.std(), seen.rewards.mean() * seen.terminated.any())
    length = horizon if seen.ages.max() + 1 >= horizon else seen.ages.max() + 1
    if len(real) < 2 and len(real) * length < _ENOUGH:
        return []
    chance = 2 * math.sqrt(max(imagined.var(), real.var()) * (1 / len(real) + 1 / len(imagined)))
    if imagined.mean() - real.mean() <= chance + _FLATTERY * spread * length:
        return []
    return [
        f"Imagination flatters the policy: the model expects a return of {imagined.mean():.4g}, and real episodes gave "
        f"{real.mean():.4g}. Let it learn on, so that real steps correct the model; if this stays, a sensor is missing."
    ]
