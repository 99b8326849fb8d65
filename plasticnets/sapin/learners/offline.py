"""The default learner without an environment: logged steps go into its memory, and it reflects on demand."""

import itertools
import math
import time

import numpy as np

from plasticnets.sapin.env.logs import Log
from plasticnets.sapin.learners.default import WORTH_IMAGINING, DefaultLearner
from plasticnets.sapin.learners.reflection import reflect
from plasticnets.sapin.world.memory import CAPACITY, RARE, STRETCH

USUAL_ROUNDS = 20
LEAST_STEPS = 20
_RUN = 4  # a long log is sampled in runs, since the diagnosis compares a step with the one before
_FIRST_EFFORT = 10  # in real steps' worth: a short round, which shows how much fits into the time


def remember(learner: DefaultLearner, log: Log) -> None:
    memory, count = learner.memory, len(log.rewards)
    last = memory.latest(1)
    goes_on = np.empty(count, bool)
    goes_on[0] = memory.count and not last.terminated[0] and np.array_equal(last.following[0], log.observations[0])
    goes_on[1:] = (log.observations[1:] == log.next_observations[:-1]).all(axis=1)
    goes_on[1:] &= ~(log.terminated | log.truncated)[:-1]
    rows = np.arange(count)
    began = -int(last.ages[0]) - 1 if goes_on[0] else 0
    ages = rows - np.maximum.accumulate(np.where(goes_on, began, rows))
    # Only the longest episode can show a time limit: others were cut with the log. Shuffled rows show nothing.
    longest = max(ages.max(), memory.latest().ages.max(initial=0))
    if goes_on.mean() > 0.5 and (log.truncated & ~log.terminated)[ages == longest].any():
        learner.horizon = min(int(longest) + 1, STRETCH)
    ages %= STRETCH  # a plant that never stops would give imagination a single start
    room = max(CAPACITY - memory.count, CAPACITY // 2)
    if count > room:  # a sample of the whole log, where memory by itself would keep mostly its end
        turns = learner.rng.random(count // _RUN + 1)[rows // _RUN]
        for rare in (ages == 0, log.terminated):
            turns[learner.rng.permutation(np.flatnonzero(rare))[:RARE]] = 0
        rows = np.sort(turns.argsort()[:room])
    columns = log.observations, log.actions, log.next_observations, log.rewards, log.terminated, ages, log.barred
    for row in rows:
        memory.add(*[column[row] for column in columns])
    learner.unreflected, learner.content = learner.unreflected + len(rows), False


def reflect_for(learner: DefaultLearner, seconds: float, rounds: float) -> None:
    """Until either runs out, and at least once. Each round is kept, so an interrupt loses only the last."""
    if learner.memory.count < LEAST_STEPS:
        raise ValueError(f"reflect needs {LEAST_STEPS} steps from remember or learn, and has {learner.memory.count}")
    learner.worker.close()
    deadline, quickest = time.perf_counter() + seconds, math.inf
    effort: float = _FIRST_EFFORT if seconds < math.inf else WORTH_IMAGINING
    for done in itertools.count(1):
        began = time.perf_counter()
        learner.adopt(reflect(learner.question(effort, offline=True), learner.rng))
        now = time.perf_counter()
        quickest = min(quickest, now - began)
        if done >= rounds or learner.known.explorer or deadline - now < quickest:
            return
        effort = min(effort * (deadline - now) / (now - began), WORTH_IMAGINING)
