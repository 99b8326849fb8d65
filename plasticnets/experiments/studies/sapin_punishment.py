"""The paper guesses that punishment is too weak beside the ordinary updates, or too noisy. These runs vary both."""

import gymnasium as gym
import numpy as np

from plasticnets.experiments.control import PAPER_SCALES
from plasticnets.experiments.declaration import Outcome
from plasticnets.experiments.studies.sapin_runs import TASK
from plasticnets.sapin.agent import SAPIN
from plasticnets.sapin.grid.rules import adapt, punish
from plasticnets.sapin.learners.paper import EPICENTRES


def _change(agent: SAPIN, kind: str, rate: float, last: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a punishment would add to each processing cell's four strengths and its expectation."""
    grid = agent.grid.copy()
    if kind == "aimed":  # unlearn the wave that chose the last action
        adapt(grid, agent.wave(last), -rate, np.zeros((len(grid.positions), 5)))
    elif kind != "none":
        punish(grid, EPICENTRES, rate, rng)
    change = np.column_stack([grid.strengths - agent.grid.strengths, grid.expectations - agent.grid.expectations])
    change = change[grid.processing]
    if kind == "noise":  # the same sizes, on any synapse and with any sign
        return rng.permutation(change.ravel()).reshape(change.shape) * rng.choice((-1, 1), change.shape)
    return change


def punished(seed: int, patience: int, kind: str = "wave", strength: float = 1, homeostasis: bool = True) -> Outcome:
    """The agent itself is never punished: this does it from outside, after each failure."""
    env, rng = gym.make(TASK), np.random.default_rng([seed, 2])
    env.reset(seed=seed)
    agent = SAPIN(env, preset="paper", seed=seed, observation_scale=PAPER_SCALES[TASK], synaptic_rule=homeostasis)
    grid = agent.grid
    strengths, expectations = grid.strengths[grid.processing], grid.expectations[grid.processing]
    rate, ordinary, by_punishment, agreements = strength * agent.settings.learning_rate, 0.0, 0.0, []
    while agent.num_episodes < patience and not agent.locked:
        before, observation, failed = np.column_stack([strengths, expectations]), env.reset()[0], False
        while not (failed or agent.locked):
            last, result = observation, env.step(agent.act(observation))
            observation, failed = result[0], result[2]
            if failed:  # before the agent hears of it, since its cells may then move
                ordinary += np.abs(np.column_stack([strengths, expectations]) - before).sum()
                change, other = (_change(agent, kind, rate, last, rng) for _ in range(2))
                strengths[:] = np.clip(strengths + change[:, :4], -1, 1)
                expectations[:] = np.clip(expectations + change[:, 4], -1, 1)
                by_punishment += np.abs(change).sum()
                if change.any() and other.any():
                    agreements.append((change * other).sum() / np.linalg.norm(change) / np.linalg.norm(other))
            agent.observe(*result)
    total = ordinary + by_punishment
    return Outcome(
        {
            "success within 100 episodes %": agent.locked,
            "share of synaptic change %": 100 * by_punishment / total if total else None,
            "agreement of two punishments": float(np.mean(agreements)) if agreements else None,
        }
    )
