"""The paper's proposals for future work, each a setting of the one grid."""

import math
import runpy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from helpers import mind, play, same
from hypothesis import given
from hypothesis import strategies as st
from test_kernel_bounds import interpreted
from test_sapin_rules import LEFT, NO_WHIM, NOT_RANDOM, UP, agent_with

from plasticnets import SAPIN
from plasticnets.experiments.studies.sapin_punishment import punished
from plasticnets.experiments.world_pictures import pictures_of_proposals
from plasticnets.sapin.grid.cells import board_of
from plasticnets.sapin.grid.rules import migrate
from plasticnets_envs import LivingPole, living_pole

OFF_LATTICE = {"move_size": 0.4, "bins": 2}  # always with tables, so that the kernels are compiled once
ALL = {"bins": 4, "move_size": 0.3, "cylinder": True, "evolution": 10, "embodied": True, "punishment": "failure"}


def paper(env="CartPole-v1", seed=0, **settings):
    return SAPIN(env, preset="paper", seed=seed, **settings)


def pull(grid, side, size):
    means = np.zeros((len(grid.positions), 5))
    means[1, side], means[1, 4] = 1, -1
    migrate(grid, means, np.tile((NO_WHIM, NOT_RANDOM, 0.5), (len(means), 1)), size)
    assert np.array_equal(grid.board, board_of(grid.positions, grid.size))
    return grid.places[1].tolist()


@given(st.integers(0, 999))
def test_continuous_cells_on_whole_places_give_the_plain_wave(seed):
    observation = np.random.default_rng(seed).uniform(-1, 1, 4)
    plain, free = (paper(seed=seed, **settings).wave(observation) for settings in ({}, OFF_LATTICE))
    np.testing.assert_allclose(free.activation, plain.activation, atol=1e-9)
    np.testing.assert_allclose(free.influx, plain.influx, atol=1e-9)


def test_small_moves_add_up_fade_smoothly_and_stop_at_a_taken_place():
    agent = agent_with((2, 2), **OFF_LATTICE)
    assert pull(agent.grid, LEFT, 0.4) == pytest.approx([1.6, 2])
    assert agent.wave([0.5]).activation[1] == pytest.approx((0.75 - 0.6 * 0.5) * math.tanh(0.5))
    assert [pull(agent.grid, LEFT, 0.4)[0] for _ in range(3)] == pytest.approx([1.2, 0.8, 0.8])


def test_signals_and_cells_cross_a_cylinders_seam():
    flat, round_ = (agent_with((0, 4), input_positions=[(0, 0)], cylinder=on, **OFF_LATTICE) for on in (False, True))
    assert flat.wave([0.5]).activation[1] == 0
    np.testing.assert_allclose(round_.wave([0.5]).influx[1], [0, 0, 0.75 * math.tanh(0.5), 0])
    grids = [agent_with((2, 0), cylinder=on, **OFF_LATTICE).grid for on in (False, True)]
    assert [pull(grid, UP, 1) for grid in grids] == [[2, 0], [2, 4]]


def test_a_table_learns_an_expectation_for_each_bin():
    agent = agent_with((1, 2), learning_rate=1, **OFF_LATTICE)
    agent.grid.tables[:] = 0
    for value in [0.5, -0.2] * 30:
        agent.act([value])
    np.testing.assert_allclose(agent.grid.tables[1], 0.75 * np.tanh([-0.2, 0.5]), atol=1e-6)


def test_evolution_climbs_then_hands_its_best_to_plasticity():
    agent = paper(evolution=150, auto_lock=False)
    strengths, totals = agent.grid.strengths.copy(), []
    for _ in range(150):
        totals.append(agent.grid.positions[agent.grid.processing, 0].mean())
        agent.act(np.ones(4))
        agent.observe(np.zeros(4), totals[-1], True, False)
    assert np.array_equal(agent.grid.strengths, strengths) and len(np.unique(agent.grid.positions, axis=0)) == 36
    assert agent.grid.positions[agent.grid.processing, 0].mean() == max(totals) > 5.3
    assert not np.array_equal(agent.learn(20).grid.strengths, strengths)


def test_the_living_pole_is_cartpole_until_it_carries_cells():
    def swing(env, places):
        env.reset(seed=0)
        if places is not None:
            env.embody(places)
        env.state = np.array([0, 0, 0.1, 0])
        return env.step(1)[0]

    np.testing.assert_allclose(swing(LivingPole(), np.zeros((0, 2))), swing(CartPoleEnv(), None), rtol=1e-6)
    mass = 30 * living_pole.CELL_MASS  # at the tip; Lagrange's equations give the accelerations
    moment, inertia, cosine = 0.05 + mass, 0.1 / 3 + mass, math.cos(0.1)
    matrix = [[1.1 + mass, moment * cosine], [moment * cosine, inertia]]
    expected = 0.02 * np.linalg.solve(matrix, [10, moment * 9.8 * math.sin(0.1)])
    np.testing.assert_allclose(swing(LivingPole(), np.ones((30, 2)))[1::2], expected, rtol=1e-5)


def test_embodied_cells_move_the_pole():
    agent = paper("LivingPole-v0", embodied=True, auto_lock=False)
    pole = agent.env.unwrapped
    before = pole.length
    assert agent.learn(400) and pole.length != before
    np.testing.assert_allclose(pole.places * 9 - 0.5, agent.grid.positions[agent.grid.processing], atol=1e-12)
    with pytest.raises(ValueError, match="embody"):
        paper(embodied=True)


@pytest.mark.parametrize("steps", [100, 600], ids=["evolving", "afterwards"])
def test_all_together_are_saved_drawn_and_exported(steps, tmp_path):
    agent = paper("LivingPole-v0", auto_lock=False, **ALL).learn(steps)
    agent.learn(1000, callback=lambda seen, _: not seen["dones"][0]).save(tmp_path / "agent")
    loaded, observations = SAPIN.load(tmp_path / "agent"), np.random.default_rng(0).normal(size=(20, 4))
    for each in (agent, loaded):
        play(each, gym.make("CartPole-v1"), 300, seed=1)
    assert same(mind(loaded), mind(agent)) and (steps == 100 or agent.grid.shifts.any())
    assert pictures_of_proposals(agent).keys() == {"tables.png", "evolution.png"}
    agent.export(tmp_path / "policy.py")
    predict = runpy.run_path(str(tmp_path / "policy.py"))["predict"]
    assert np.array_equal(predict(observations), agent.predict(observations)[0])


def test_their_kernels_keep_within_their_arrays():
    def learned():
        return paper("LivingPole-v0", grid_size=(4, 5), cells=12, **ALL | {"evolution": 1}).learn(150).grid.tables

    compiled = learned()
    with interpreted():
        np.testing.assert_allclose(learned(), compiled, atol=1e-4)


def test_the_punishment_study_measures_strength_and_noise():
    weak, strong, aimed = (punished(0, 5, *run).measures for run in [("wave", 1), ("wave", 50), ("aimed", 1)])
    assert weak["share of synaptic change %"] < strong["share of synaptic change %"]
    assert weak["agreement of two punishments"] < 0.9 and aimed["agreement of two punishments"] == pytest.approx(1)
