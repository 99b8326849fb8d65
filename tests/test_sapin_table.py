"""Where few observations recur, the world model is a table."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from helpers import logged_steps, mind, play, same, score
from hypothesis import given
from hypothesis import strategies as st

from plasticnets import SAPIN
from plasticnets.experiments.evaluation import returns_of
from plasticnets.sapin.grid.wave import decide_all
from plasticnets.sapin.search.planning import grid_for
from plasticnets.sapin.world.table import no_table

FORMS = {
    "number": lambda env: env,
    "one-hot": wrappers.FlattenObservation,
    "place": lambda env: wrappers.TransformObservation(
        env, lambda at: np.float32(divmod(at, 12)), spaces.Box(0, 11, (2,))
    ),
    "parts": lambda env: wrappers.TransformObservation(
        env, lambda at: np.array(divmod(at, 12)), spaces.MultiDiscrete([4, 12])
    ),
}


def cliff(form="number"):
    return FORMS[form](gym.make("CliffWalking-v1", max_episode_steps=100))


@pytest.mark.parametrize("form", FORMS)
def test_it_finds_the_shortest_way_along_a_cliff(form):
    assert returns_of(SAPIN(cliff(form), seed=0).learn(1000), lambda: cliff(form), 1, 0) == -13


def test_it_crosses_slippery_ice_and_knows_what_to_expect():
    agent = SAPIN("FrozenLake-v1", seed=0).learn(8000)
    report = agent.diagnose()
    assert score(agent, "FrozenLake-v1", 200) > 0.65 and 0.6 < report.imagined_return < 0.85 and not report.warnings


def test_it_plans_from_a_log():
    agent = SAPIN(cliff(), seed=0)
    agent.remember(*logged_steps(gym.make("CliffWalking-v1"), 10_000, seed=1))
    agent.reflect()
    assert returns_of(agent, cliff, 1, 0) > -20


def test_it_finds_a_goal_that_has_moved():
    before, after = (
        lambda row=row: gym.make("FrozenLake-v1", desc=[row], is_slippery=False) for row in ("GFSFF", "FFSFG")
    )
    agent = SAPIN(before(), seed=0).learn(1000)
    assert returns_of(agent, after, 1, 0) == 0
    agent.set_env(after())
    assert returns_of(agent.learn(1000), after, 1, 0) == 1


def test_a_saved_agent_goes_on_as_the_original_does(tmp_path):
    agent = SAPIN("Blackjack-v1", seed=0).learn(333)
    agent.save(tmp_path / "agent")
    loaded = SAPIN.load(tmp_path / "agent")
    for each in (agent, loaded):
        play(each, gym.make("Blackjack-v1"), 100, seed=1)
    assert same(mind(agent), mind(loaded))


@pytest.mark.parametrize("step", [1, 0.5])
def test_cells_take_over_when_observations_stop_recurring(step):
    agent = SAPIN(observation_space=spaces.Box(0, 999, (1,)), action_space=spaces.Discrete(2), seed=0, imagination=1)
    for now in range(600):
        agent.act([max(now - 100, 0) * step])
        agent.observe([max(now - 99, 0) * step], 0, False, False)
        assert now != 99 or agent._learner.known.explorer
    assert agent._learner.world and not agent._learner.known.explorer


@given(st.integers(0, 999), st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(1, 5))
def test_the_grid_takes_the_best_allowed_action_in_each_state(seed, sizes, actions):
    rng = np.random.default_rng(seed)
    states = np.unique(rng.integers(sizes, size=(50, len(sizes))) - rng.choice([0, 1000], len(sizes)), axis=0).astype(
        float
    )
    values, barred = rng.normal(size=(len(states), actions)), rng.random((len(states), actions)) < 0.3
    barred[:, 0] = False
    table = no_table(len(sizes), actions)._replace(states=states, allowed=np.ones(values.shape, bool))
    chosen = decide_all(grid_for(table, values, rng), states, np.empty(values.shape), barred)
    np.testing.assert_array_equal(chosen, np.where(barred, -np.inf, values).argmax(axis=1))
