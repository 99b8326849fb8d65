"""The world model, on laws that are known."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from plasticnets.sapin.env.spaces import Codec
from plasticnets.sapin.grid.wave import decide_all
from plasticnets.sapin.search.crowd import hear, new_crowd, settle
from plasticnets.sapin.search.proposals import Nursery
from plasticnets.sapin.settings import DefaultSettings
from plasticnets.sapin.world.fitting import contradicted, errors_of, fit, relevance_of
from plasticnets.sapin.world.memory import CAPACITY, Memory, Transitions
from plasticnets.sapin.world.migration import survivors
from plasticnets.sapin.world.model import Luck, new_room, scaled, step

ACTIONS = [spaces.Discrete(3), spaces.MultiDiscrete([2, 3]), spaces.Box(-1, 1, (2,))]
NO_PARTS = np.zeros((0, 2), np.int64)


def steps_of(law, size=1, count=1000, seed=0):
    rng = np.random.default_rng(seed)
    observations, actions, zeros = rng.uniform(-1, 1, (count, size)), rng.uniform(-1, 1, (count, 1)), np.zeros(count)
    return Transitions(observations, actions, law(observations, actions), zeros, zeros, np.arange(count))


def fitted(seen, migration=True, one_hot=NO_PARTS, times=3):
    world, rng = None, np.random.default_rng(0)
    for _ in range(times):
        world = fit(seen, one_hot, world, migration, rng)
    return world


def imagined(world, observation, action, uniform=0.5):
    room, size = new_room(world, 1), len(world.noise)
    room.observation[:, 0], room.action[:] = scaled(world, np.array(observation)), action
    step(world, room, Luck(np.zeros((1, size), np.float32), np.full((1, size + 1), uniform, np.float32)))
    return *room.outcome[:, 0], (world.scaling[0] + world.scaling[1] * room.observation[:, 0]).round(5)


def curved(observations, actions):
    return observations + np.sin(3 * observations) + 0.1 * actions


def test_it_learns_a_curved_law_despite_collisions():
    seen = steps_of(curved)
    collided = seen._replace(following=np.where(np.arange(1000)[:, None] % 50 == 0, 0, seen.following))
    assert np.median(np.abs(errors_of(fitted(collided), seen)[:, 0])) < 0.01


def test_migrating_cells_beat_as_many_fixed_ones():
    def contact(observations, actions):
        return observations + np.maximum(observations[:, :5].sum(axis=1, keepdims=True) - 1, 0) * actions

    seen, unseen = steps_of(contact, 10), steps_of(contact, 10, seed=1)
    moved, fixed = (fitted(seen, migration) for migration in (True, False))
    assert moved.motion.fields.shape == fixed.motion.fields.shape
    assert errors_of(moved, unseen).std() < 0.5 * errors_of(fixed, unseen).std()


def test_it_knows_where_it_is_unsure_and_which_sensors_are_useless():
    def law(observations, actions):
        return np.column_stack([curved(observations[:, :1], actions), np.random.default_rng(9).uniform(-1, 1, 1000)])

    world = fitted(steps_of(law, 2))
    assert imagined(world, [0.2, 0], 0)[3] < 0.5 and imagined(world, [6, 0], 0)[3] > 10
    assert relevance_of(world)[0] == 1 and relevance_of(world)[1] < 0.05


def test_a_bonus_at_the_end_is_paid_only_there():
    seen = steps_of(lambda observations, actions: observations + 0.1 * actions)
    ended = seen.following[:, 0] > 0.8
    world = fitted(seen._replace(terminated=1.0 * ended, rewards=np.where(ended, 100.0, -1.0)))
    assert imagined(world, 0.9, 1)[:3] == pytest.approx((-1, 1, 100), abs=0.02) and imagined(world, 0, 1)[1] < 0.01


def test_discrete_outcomes_are_drawn_at_their_chances():
    rng, zeros = np.random.default_rng(0), np.zeros(3000)
    states = rng.integers(3, size=3000)
    following = np.eye(3)[(states + (rng.random(3000) < 0.25)) % 3]
    seen = Transitions(np.eye(3)[states], np.ones((3000, 1)), following, zeros, zeros, zeros)
    world = fitted(seen, one_hot=np.array([[0, 3]]), times=1)
    drawn = np.array([imagined(world, [0, 1, 0], 1, uniform)[4] for uniform in np.linspace(0.01, 0.99, 100)])
    assert (drawn.sum(axis=1) == 1).all() and drawn.mean(axis=0) == pytest.approx([0, 0.75, 0.25], abs=0.05)


def test_a_changed_law_contradicts_the_model_and_a_new_place_does_not():
    seen, fresh = steps_of(curved), steps_of(curved, count=20, seed=1)
    world, far = fitted(seen), fresh._replace(observations=fresh.observations + 5)
    assert contradicted(world, seen, fresh._replace(following=fresh.following + fresh.actions))
    assert not contradicted(world, seen, fresh) and not contradicted(world, seen, far)


@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 9))
def test_dropping_cells_leaves_the_least_squares_fit_of_the_rest(seed, linear, cells):
    features, targets = np.hsplit(np.random.default_rng(seed).normal(size=(40, 14)), [12])
    inverse = np.linalg.inv(features.T @ features)
    weights = inverse @ features.T @ targets
    kept = survivors(inverse, weights, linear, cells)
    assert kept.sum() == linear + cells and kept[:linear].all()
    np.testing.assert_allclose(weights[kept], np.linalg.lstsq(features[:, kept], targets)[0], atol=1e-9)


def test_memory_is_bounded_and_keeps_rare_endings():
    memory, zero = Memory(1, 1), np.zeros(1)
    for age in range(5 * CAPACITY):
        memory.add(zero, zero, zero, age, age == 10, age)
    seen = memory.latest()
    assert seen.rewards[seen.terminated > 0].tolist() == [10] and seen.rewards[-1] == age


@given(st.integers(0, 999), st.sampled_from(["once", "repeat"]), st.sampled_from(ACTIONS), st.integers(0, 8))
def test_a_crowd_of_waves_acts_as_each_does_alone(seed, wave, action_space, cells):
    rng, codec = np.random.default_rng(seed), Codec(spaces.Box(-9, 9, (3,)), action_space)
    observations, scaling = rng.normal(2, 3, (20, 3)), np.array([[1.0, 2, 3], [2, 3, 4]])
    nursery = Nursery(DefaultSettings(wave=wave, cells=cells), codec, rng)
    grid = nursery.refitted(nursery.newborn, scaling, observations)
    grid = grid._replace(readout=0.2 * rng.normal(size=grid.readout.shape), splits=codec.splits)
    crowd, alone = new_crowd(grid, 2 * scaling, 20), np.empty((20, codec.action_size))
    hear(crowd, ((observations - 2 * scaling[0]) / (2 * scaling[1])).T.astype(np.float32, order="C"))
    outputs = grid.readout.astype(np.float32) @ crowd.heard
    settle(crowd, outputs)
    decide_all(grid, observations, alone, None)
    assert np.isclose(outputs.T, alone, atol=1e-3).all(axis=1).sum() >= 19  # rounding may break a near tie


@pytest.mark.parametrize("size", [1, 3])
def test_every_model_fits_the_kernels_that_were_compiled_for_the_first(size):
    world = fitted(steps_of(lambda x, a: x + a, size, 100), times=1)
    assert all(part.flags.c_contiguous for layer in (world.motion, world.reward) for part in layer)
