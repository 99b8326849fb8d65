"""The paper's rules, on grids small enough to work out by hand."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import mind, same
from hypothesis import given
from hypothesis import strategies as st

from plasticnets import SAPIN
from plasticnets.sapin.grid.cells import board_of
from plasticnets.sapin.grid.rules import migrate, migrate_to_least_variance, punish
from plasticnets.sapin.grid.wave import tanh
from plasticnets.sapin.learners import paper

UP, RIGHT, DOWN, LEFT = range(4)
NO_WHIM = NOT_RANDOM = 0.9


def agent_with(*cells, **settings):
    """A 5x5 grid with the input at (0, 2), the output at (4, 2), and cells of strength 1 that expect 0."""
    agent = SAPIN(
        observation_space=spaces.Box(-1, 1, (1,)),
        action_space=spaces.Discrete(1),
        preset="paper",
        grid_size=(5, 5),
        cells=len(cells),
        observation_scale=[1],
        seed=0,
        **settings,
    )
    grid = agent.grid
    grid.positions[grid.processing], grid.strengths[grid.processing], grid.expectations[:] = cells, 1, 0
    grid.board[:] = board_of(grid.positions, grid.size)
    return agent


def moved(cells, influx, activation, draws=(NO_WHIM, NOT_RANDOM, 0.5)):
    grid = agent_with(*cells).grid
    means = np.zeros((len(grid.positions), 5))
    means[grid.processing, :4], means[grid.processing, 4] = influx, activation
    migrate(grid, means, np.tile(draws, (len(means), 1)))
    assert np.array_equal(grid.board, board_of(grid.positions, grid.size))
    return [tuple(place) for place in grid.positions[grid.processing]]


def test_a_wave_by_hand():
    wave = agent_with((2, 2)).wave([0.5])
    cell = 0.25 * math.tanh(0.5)
    np.testing.assert_allclose(wave.activation, [0.5, cell, 0.25 * math.tanh(cell)])
    np.testing.assert_allclose(wave.influx[1], [0, 0, 0, cell])


@pytest.mark.parametrize(
    ("side", "towards", "away"),
    [(UP, (2, 1), (2, 3)), (RIGHT, (3, 2), (1, 2)), (DOWN, (2, 3), (2, 1)), (LEFT, (1, 2), (3, 2))],
)
def test_under_activated_cells_approach_and_over_activated_ones_retreat(side, towards, away):
    assert moved([(2, 2)], np.eye(4)[side], -0.5) == [towards]
    assert moved([(2, 2)], np.eye(4)[side], 0.5) == [away]


@pytest.mark.parametrize(
    ("desire", "whim", "place"), [(0.099, 0.025, (2, 2)), (0.1, 0.9, (2, 1)), (0.01, 0.024, (2, 1))]
)
def test_a_cell_moves_from_desire_or_whim(desire, whim, place):
    assert moved([(2, 2)], [1, 0, 0, 0], -desire, (whim, NOT_RANDOM, 0.5)) == [place]


@pytest.mark.parametrize(("draw", "place"), [(0.0, (2, 1)), (0.24, (2, 1)), (0.26, (1, 2)), (0.999, (1, 2))])
def test_the_side_is_drawn_in_proportion_to_absolute_influx(draw, place):
    assert moved([(2, 2)], [1, 0, 0, -3], -0.5, (NO_WHIM, NOT_RANDOM, draw)) == [place]


@pytest.mark.parametrize(("influx", "chance"), [([1, 0, 0, 0], 0.049), ([0, 0, 0, 0], NOT_RANDOM)])
def test_the_side_is_uniform_by_chance_or_without_influx(influx, chance):
    places = [moved([(2, 2)], influx, -0.5, (NO_WHIM, chance, draw))[0] for draw in (0.1, 0.3, 0.6, 0.9)]
    assert places == [(2, 1), (3, 2), (2, 3), (1, 2)]


@pytest.mark.parametrize(("place", "side"), [((2, 0), UP), ((4, 0), RIGHT), ((1, 2), LEFT), ((3, 2), RIGHT)])
def test_edges_inputs_and_outputs_block_a_move(place, side):
    assert moved([place], np.eye(4)[side], -0.5) == [place]


def test_the_keener_cell_moves_first():
    rivals, inward = [(2, 1), (2, 3)], np.eye(4)[[DOWN, UP]]
    assert moved(rivals, inward, [-0.3, -0.6]) == [(2, 1), (2, 2)]
    assert moved(rivals, inward, [-0.6, -0.3]) == [(2, 2), (2, 3)]


def test_a_vacated_place_is_free_for_a_later_mover_only():
    queue, upward = [(2, 2), (2, 3)], [1, 0, 0, 0]
    assert moved(queue, upward, [-0.6, -0.3]) == [(2, 1), (2, 2)]
    assert moved(queue, upward, [-0.3, -0.6]) == [(2, 1), (2, 3)]


def one_step_episodes(agent, count, terminated=True, info=None):
    for _ in range(count):
        agent.act([1.0])
        agent.observe([1.0], 1.0, terminated, not terminated, info)


def test_cells_move_after_four_episodes_and_forget_their_influx():
    agent = agent_with((1, 2))
    one_step_episodes(agent, 3)
    assert tuple(agent.grid.positions[1]) == (1, 2) and agent._learner.totals.any()
    one_step_episodes(agent, 1)
    assert tuple(agent.grid.positions[1]) == (2, 2) and not agent._learner.totals.any()


def test_a_macro_episode_without_steps_moves_nothing():
    agent = agent_with((1, 2))
    agent._learner.episodes = 3
    agent.lock()
    agent.act([1.0])
    agent.unlock()
    agent.observe([1.0], 1.0, True, False)
    assert tuple(agent.grid.positions[1]) == (1, 2) and agent._learner.episodes == 0


def test_reaching_the_time_limit_locks_and_a_locked_grid_never_changes():
    agent = agent_with((1, 2), punishment="both")
    one_step_episodes(agent, 1, terminated=False)
    assert agent.locked and not agent._learner.totals.any()
    before = mind(agent)[:2]
    one_step_episodes(agent, 8)
    assert same(mind(agent)[:2], before)
    agent.unlock()
    one_step_episodes(agent, 1)
    assert not same(mind(agent)[:2], before)


def test_the_least_variance_rule_leaves_the_reach_of_a_varying_input():
    grid = agent_with((1, 1)).grid  # of its neighbouring places, (1, 0) is the first beyond the input's reach
    grid.expectations[1] = 1
    seen = np.array([[-1.0], [1.0]])
    migrate_to_least_variance(grid, np.zeros((3, 5)), np.ones((3, 3)), seen)
    assert tuple(grid.positions[1]) == (1, 0)


def test_a_punishment_wave_by_hand():
    class Fixed:
        def random(self, shape):
            return np.array([[0.3, 0.5]])  # the place (1, 2)

        def uniform(self, *_):
            return 0.5

    grid = agent_with((2, 2)).grid
    grid.strengths[1] = 0
    punish(grid, 1, 0.02, Fixed())
    step = 0.01 * 0.75 * math.tanh(0.5)
    np.testing.assert_allclose([grid.expectations[1], *grid.strengths[1]], [step, 0, 0, 0, step], atol=1e-15)


@pytest.mark.parametrize(("setting", "failures", "chance"), [("none", 0, 0), ("failure", 1, 0), ("both", 1, 0.055)])
def test_when_punishment_strikes(monkeypatch, setting, failures, chance):
    sizes = []
    monkeypatch.setattr(paper, "punish", lambda grid, epicentres, *_: sizes.append(epicentres))
    agent = agent_with((2, 2), punishment=setting)
    one_step_episodes(agent, 1)
    assert sizes == [10] * failures
    sizes.clear()
    for danger in [0.0, 0.5] * 4000:
        agent.act([0.0])
        agent.observe([0.0], 1.0, False, False, {"danger": danger})
    assert len(sizes) / 4000 == pytest.approx(chance, abs=0.012) and set(sizes) == ({1, 2, 3} if chance else set())


def test_the_published_layout():
    grid = SAPIN("CartPole-v1", preset="paper").grid
    assert grid.size == (9, 9) and len(grid.positions) == 36
    assert grid.positions[:4].tolist() == [[0, 1], [0, 3], [0, 5], [0, 7]]
    assert grid.positions[-2:].tolist() == [[8, 2], [8, 6]]


@given(
    st.integers(0, 999),
    st.integers(2, 7),
    st.integers(4, 7),
    st.floats(0, 1),
    st.sampled_from(["desire", "least-variance"]),
)
def test_cells_never_collide_or_leave_and_values_stay_bounded(seed, width, height, fill, rule):
    cells = int(fill * (width * height - 6))
    settings = {"punishment": "failure", "learning_rate": 0.5, "move_rule": rule, "auto_lock": False}
    agent = SAPIN(
        gym.make("CartPole-v1", max_episode_steps=12),
        preset="paper",
        seed=seed,
        grid_size=(width, height),
        cells=cells,
        **settings,
    )
    grid = agent.learn(200).grid
    assert len(np.unique(grid.positions, axis=0)) == cells + 6
    assert (grid.positions >= 0).all() and (grid.positions < (width, height)).all()
    assert np.abs(grid.strengths).max() <= 1 and np.abs(grid.expectations).max() <= 1


@given(st.floats(-1e3, 1e3))
def test_the_quick_tanh_is_the_true_one(x):
    assert tanh(x) == pytest.approx(math.tanh(x), rel=1e-11, abs=1e-300)
