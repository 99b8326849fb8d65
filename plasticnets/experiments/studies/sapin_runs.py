"""Single runs of SAPIN on CartPole, for the studies."""

import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from plasticnets.experiments.control import PAPER_SCALES
from plasticnets.experiments.declaration import Outcome
from plasticnets.experiments.evaluation import returns_of
from plasticnets.experiments.world_pictures import pictures_of_proposals
from plasticnets.plots import sapin
from plasticnets.plots.rendering import png
from plasticnets.sapin.agent import SAPIN
from plasticnets.sapin.grid.rules import punish
from plasticnets.sapin.learners.paper import EPICENTRES
from plasticnets_envs import PoleDanger

TASK, FULL_EPISODE, THRESHOLD = "CartPole-v1", 500, 475
VIEWS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "reordered, rescaled and shifted": lambda x, _: x[[3, 0, 2, 1]] * (0.02, -40, 300, 1) + (7, 0, -100, 2000),
    "noisy": lambda x, rng: x + rng.normal(0, 0.01, 4),
}
PHYSICS = {
    "a long pole and a weak push": {"length": 1.5, "force_mag": 5.0},
    "swapped actions and more gravity": {"force_mag": -10.0, "gravity": 15.0},
}


def balance(seed: int, settings: dict[str, Any], pictures: bool, patience: int = 100, later: int = 0) -> Outcome:
    """Up to `patience` episodes until one lasts 500 steps, then `later` more."""
    env = PoleDanger(gym.make("LivingPole-v0" if settings.get("embodied") else TASK))
    env.reset(seed=seed)
    agent = SAPIN(env, preset="paper", seed=seed, observation_scale=PAPER_SCALES[TASK], **settings)
    start, lengths = agent.grid.positions.copy(), list[int]()
    while len(lengths) < patience and FULL_EPISODE not in lengths[-1:]:
        lengths.append(_episode(agent, env))
    first = len(lengths) if lengths[-1] == FULL_EPISODE else None
    outcome = Outcome({"episodes to first success": first, "ever succeeded %": first is not None})
    outcome.measures["within 10 %"] = first is not None and first <= 10
    outcome.measures["success within 100 episodes %"] = first is not None and first <= 100
    if first and later:
        lengths += [_episode(agent, env) for _ in range(later)]
        outcome.measures["later episodes that succeed %"] = 100 * lengths[first:].count(FULL_EPISODE) / later
        outcome.measures["shortest later episode"] = min(lengths[first:])
    outcome.curves["episode/length"] = list(enumerate(lengths, 1))
    if pictures and seed == 0:
        shock = punish(agent.grid.copy(), EPICENTRES, 0.0, np.random.default_rng(seed))
        outcome.files = {
            "strengths.png": png(sapin.strengths, agent.grid),
            "wave.png": png(sapin.firing_order, agent.grid, agent.wave([0.8, -1.0, 0.1, 1.5])),
            "migrations.png": png(sapin.migrations, start, agent.grid),
            "punishment.png": png(sapin.firing_order, *shock, punishment=True),
        } | pictures_of_proposals(agent)
    return outcome


def _episode(agent: SAPIN, env: gym.Env) -> int:
    observation, steps, ended = env.reset()[0], 0, False
    while not ended:
        result = env.step(agent.act(observation))
        agent.observe(*result)
        observation, steps, ended = result[0], steps + 1, result[2] or result[3]
    return steps


def cope(
    seed: int, steps: int, episodes: int, view: str | None = None, physics: dict | None = None, change_at: int = 0
) -> Outcome:
    """The default preset, `steps` after the physics took hold."""

    def make(at: int = 0) -> gym.Env:
        env = gym.make("ChangingCartPole-v0", changes={at: physics or {}})
        if view is None:
            return env
        space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
        return gym.wrappers.TransformObservation(env, lambda x: VIEWS[view](x, env.np_random), space)

    agent = SAPIN(make(change_at), seed=seed)
    score = functools.partial(returns_of, agent, make, episodes)
    measures: dict[str, Any] = {}
    if change_at:
        agent.learn(change_at)
        measures["broken by the change %"] = score([seed, 0]).mean() < THRESHOLD
    agent.learn(steps)
    final = score([seed, 1]).mean()
    return Outcome(measures | {"solved %": final >= THRESHOLD, "return": final, "return, ceiling": FULL_EPISODE})
