"""One reflection, as a function: fit the model to memory, and search it for a better grid. It may run elsewhere."""

import functools
import importlib
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from plasticnets.sapin.grid.cells import Grid
from plasticnets.sapin.learners.explorer import Explorer
from plasticnets.sapin.search.caution import adjusted, cautious, flattery, imitating
from plasticnets.sapin.search.imagination import Imagination
from plasticnets.sapin.search.objective import credulous, objective_of
from plasticnets.sapin.search.planning import grid_for, plan
from plasticnets.sapin.search.preference import preferred
from plasticnets.sapin.search.proposals import Nursery
from plasticnets.sapin.search.rollouts import race
from plasticnets.sapin.search.selection import is_worse, search
from plasticnets.sapin.search.synaptic_rule import MOST_NOISE, Practice
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.fitting import contradicted, fit, relevance_of
from plasticnets.sapin.world.masks import fit_masks
from plasticnets.sapin.world.memory import STRETCH, Memory, Transitions
from plasticnets.sapin.world.model import World
from plasticnets.sapin.world.table import no_table, tabulated

_USUAL_WEIGHTS = 4500  # a larger model gets fewer imagined steps, so that a reflection takes no longer
_OPENING = 20  # the model's error is watched on these first steps, which are alike from episode to episode
_STARTS = 32


class Knowledge(NamedTuple):
    """What one reflection hands on to the next."""

    world: World | None
    noise: np.ndarray  # on the outputs, to explore
    caution: float  # from 0 to 1; it rises while imagination flatters
    experience: int  # real steps that have been reflected on
    explorer: Explorer | None = None  # in place of the `world`, while a table can hold it


def no_knowledge(action_size: int) -> Knowledge:
    return Knowledge(None, np.full(action_size, MOST_NOISE), 0.0, 0)


class Question(NamedTuple):
    """All that a reflection reads. It changes none of it."""

    settings: DefaultSettings
    nursery: Nursery
    one_hot: np.ndarray
    memory: Memory
    fresh: int  # its latest steps, which are new since the last reflection
    horizon: int
    known: Knowledge
    player: Grid
    parent: Grid
    champion: Grid
    budget: float  # of imagined steps
    offline: bool  # no real episode will judge the result


class Insight(NamedTuple):
    known: Knowledge
    grid: Grid
    doubted: bool  # in imagination it earns less than the champion
    crowned: bool  # it replaces the champion without a real episode
    imagined_steps: int
    reflected: int  # the question's fresh steps
    still_true: int  # if the world has changed, how many of the latest steps came after that; else 0


@functools.cache
def _blas() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # compiled code multiplies with SciPy's BLAS, so that must be found too
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    """Faster at these sizes, and the sums are the same whatever the caller's thread count."""
    return _blas().limit(limits=1, user_api="blas")


def reflect(question: Question, rng: np.random.Generator) -> Insight:
    with one_thread():
        return _plan(question, rng) or _reflect(question, rng)


def imagined_returns(question: Question, seen: Transitions, rng: np.random.Generator) -> np.ndarray:
    """What the model expects the champion to earn from a few real starts, with the drive left out."""
    world, grid = question.known.world, question.champion
    assert world is not None
    imagination = Imagination(world, credulous(question.horizon), seen, rng)
    starts = imagination.starts(_STARTS, 1)
    return race(imagination, grid, grid.readout[None], starts, imagination.luck(), question.horizon)[0]


def _first_since_a_change(world: World | None, seen: Transitions, fresh: int) -> int:
    known = len(seen.ages) - fresh
    opening = np.flatnonzero((seen.ages % STRETCH < _OPENING) & (seen.terminated == 0))
    opening = opening[opening >= known][-_OPENING:]
    changed = world and known >= 30 and contradicted(world, seen.select(slice(known)), seen.select(opening))
    return int(opening[0]) if changed else 0


def _plan(question: Question, rng: np.random.Generator) -> Insight | None:
    """None unless the world is one for a table."""
    memory, known, champion = question.memory, question.known, question.champion
    if known.world or not question.nursery.may_tabulate or champion.splits:
        return None
    seen, experience = preferred(memory.latest(), question.settings.preference), known.experience + question.fresh
    fresh = slice(max(memory.count - question.fresh, 0) if known.explorer else 0, memory.count)
    table = known.explorer.table if known.explorer else no_table(memory.size, champion.outputs)
    grown = tabulated(table, seen.select(fresh), memory.barred[fresh], experience)
    if grown is None:
        return None
    sober, hopeful, steps = plan(grown, question.horizon)
    known = known._replace(experience=experience, explorer=Explorer(grown, hopeful))
    return Insight(known, grid_for(grown, sober, rng), False, True, steps, question.fresh, 0)


def _reflect(question: Question, rng: np.random.Generator) -> Insight:
    settings, memory, known, parent = question.settings, question.memory, question.known, question.parent
    seen, experience = preferred(memory.latest(), settings.preference), known.experience + question.fresh
    first = 0 if question.offline else _first_since_a_change(known.world, seen, question.fresh)
    if first:
        known, parent, experience = no_knowledge(len(known.noise)), question.champion, memory.count - first
        seen = preferred(memory.latest(experience), settings.preference)
    caution = known.caution
    if known.world and question.fresh and not question.offline:
        replay = Imagination(known.world, credulous(question.horizon), seen, rng)
        fresh = seen.select(slice(-question.fresh, None))
        caution = adjusted(caution, flattery(replay, question.player, known.noise, fresh))
    world = fit(seen, question.one_hot, known.world, settings.migration, rng)
    world = world._replace(masks=fit_masks(seen.observations, memory.barred[first : memory.count], world.scaling, rng))
    setting = world, objective_of(world, seen, experience, question.horizon, caution)
    imagination = Imagination(*(cautious(*setting, seen) if question.offline else setting), seen, rng)
    scaling = np.stack([world.scaling[0], world.scaling[1] / relevance_of(world)])
    grid = question.nursery.refitted(parent, scaling, imagination.remembered(3000))._replace(splits=parent.splits)
    if question.offline and not grid.readout.any():
        grid = imitating(grid, seen)
    practice = Practice(imagination, grid, known.noise, settings.learning_rate) if settings.synaptic_rule else None
    budget = question.budget * min(1, _USUAL_WEIGHTS / world.motion.weights.size)
    grid = search(imagination, grid, practice, budget)
    doubted = is_worse(imagination, grid, question.champion)
    crowned = question.offline and not doubted and is_worse(imagination, question.champion, grid)
    known = Knowledge(world, practice.noise if practice else known.noise, caution, experience)
    return Insight(known, grid, doubted, crowned, imagination.steps, question.fresh, first and memory.count - first)
