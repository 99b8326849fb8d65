"""The default preset really learns, and its parts do what they say."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from helpers import score

import plasticnets_envs  # noqa: F401
from plasticnets import SAPIN
from plasticnets.sapin.learners.roster import Roster
from plasticnets.sapin.search import preference
from plasticnets.sapin.world import model as temporal
from plasticnets.sapin.world import quadratic
from plasticnets.sapin.world.memory import CAPACITY, Memory, Transitions


@pytest.mark.parametrize("seed", range(3))
def test_it_solves_cartpole_and_stays_solved_without_further_thought(seed):
    agent = SAPIN("CartPole-v1", seed=seed).learn(2000)
    assert score(agent, "CartPole-v1") >= 475
    imagined = agent.learn(4000).imagined_steps
    assert score(agent.learn(10_000), "CartPole-v1") >= 475 and agent.imagined_steps == imagined


@pytest.mark.parametrize(
    ("task", "steps", "least"),
    [("MountainCar-v0", 2000, -160), ("Acrobot-v1", 1000, -200), ("Pendulum-v1", 2400, -800)],
)
def test_it_learns_from_each_kind_of_reward(task, steps, least):
    assert score(SAPIN(task, seed=0).learn(steps), task) > least


def test_it_recovers_when_the_world_changes():
    swapped = {"force_mag": -10.0}
    agent = SAPIN(gym.make("ChangingCartPole-v0", changes={3000: swapped}), seed=0).learn(3000)
    assert score(agent, "ChangingCartPole-v0", changes={0: swapped}) < 50
    assert score(agent.learn(2000), "ChangingCartPole-v0", changes={0: swapped}) >= 475


class Slider(gym.Env):
    """A point to push along a line, for ever."""

    observation_space, action_space = spaces.Box(-9, 9, (1,), np.float64), spaces.Box(-1, 1, (1,))

    def __init__(self, goal=None):
        self.goal = goal

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(1)
        return self.x, {}

    def step(self, action):
        self.x = np.clip(self.x + 0.2 * action, -9, 9)
        return self.x, 0.0 if self.goal is None else -abs(self.x[0] - self.goal), False, False, {}


@pytest.mark.parametrize(("goal", "stated", "expected"), [(2.0, None, 2.0), (None, [-1.5], -1.5), (2.0, "stay", 0.0)])
def test_it_learns_without_a_time_limit_and_heeds_a_stated_preference(goal, stated, expected):
    agent, env = SAPIN(Slider(goal), seed=0, preference=stated, imagination=600).learn(1200), Slider()
    observation = env.reset()[0]
    for _ in range(100):
        observation = env.step(agent.predict(observation)[0])[0]
    assert observation[0] == pytest.approx(expected, abs=0.4)


def test_it_learns_one_step_episodes():
    class Guess(gym.Env):
        observation_space, action_space = spaces.Discrete(3, start=5), spaces.Discrete(3, start=-1)

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            self.cue = int(self.np_random.integers(3))
            return self.cue + 5, {}

        def step(self, action):
            return self.cue + 5, float(action + 1 == self.cue), True, False, {}

    agent = SAPIN(Guess(), seed=0, imagination=500).learn(400)
    assert agent.predict(np.array([5, 6, 7]))[0].tolist() == [-1, 0, 1]


def test_real_trials_alone_also_learn():
    agent = SAPIN("CartPole-v1", seed=0, temporal_model=False).learn(20_000)
    assert score(agent, "CartPole-v1") > 150 and agent.imagined_steps == 0


def transitions(rewards, ended=()):
    count, rng = len(rewards), np.random.default_rng(0)
    terminated = np.isin(np.arange(count), ended).astype(float)
    return Transitions(*rng.uniform(-1, 1, (3, count, 1)), np.array(rewards, float), terminated, np.arange(count))


@pytest.mark.parametrize(
    ("rewards", "ended", "aim"),
    [
        ([1] * 9, [8], preference.STAY),
        ([0] * 8 + [-1], [8], preference.STAY),
        ([-1] * 9, [], preference.EXPLORE),
        ([0] * 9, [8], preference.EXPLORE),
        ([-1] * 9, [8], preference.FINISH),
        ([0] * 8 + [1], [8], preference.FINISH),
        ([3, 1, 4, 1, 5, 9, 2, 6], [], preference.REWARD),
    ],
)
def test_the_aim_follows_from_the_rewards(rewards, ended, aim):
    assert preference.aim_of(transitions(rewards, ended), 100, None) == aim


def test_the_model_learns_a_curved_law_despite_collisions():
    seen = transitions(np.zeros(1000))
    law = seen.observations + np.sin(3 * seen.observations) + 0.1 * seen.actions
    collided = np.where(np.arange(1000)[:, None] % 50 == 0, 0, law)
    model = temporal.fit(seen._replace(following=collided), np.random.default_rng(0))
    assert np.median(temporal.errors_of(model, seen._replace(following=law))[:, 0]) < 1e-3


def test_an_invariant_is_found_and_restored():
    angles, noise = np.random.default_rng(0).uniform(-3, 3, (2, 200))
    forms = quadratic.invariants(np.column_stack([np.cos(angles), np.sin(angles), noise, np.ones(200)]))
    point = np.array([0.7, 0.8, 2.0])
    quadratic.project(forms, point, np.empty((1, 3)))
    assert len(forms) == 1 and np.hypot(*point[:2]) == pytest.approx(1, abs=0.005) and point[2] == pytest.approx(2)
    assert not len(quadratic.invariants(np.column_stack([angles, noise, np.ones(200)])))


def test_a_champion_falls_only_to_a_proven_challenger():
    roster = Roster("champion")
    for _ in range(3):
        roster.score(100, True)
    for name, results, winner in [
        ("fails", [(200, True), (0, False)], "champion"),
        ("worse", [(90, True)] * 3, "champion"),
        ("as good", [(100, True)] * 3, "as good"),
        ("far better", [(110, True)] * 2, "far better"),
    ]:
        reigning = roster.best.grid
        roster.nominate(name)
        for result in results:
            assert (roster.best.grid, roster.player.grid) == (reigning, name)
            roster.score(*result)
        assert roster.best.grid == roster.player.grid == winner


def test_memory_is_bounded_and_keeps_rare_endings():
    memory, zero = Memory(1, 1), np.zeros(1)
    for step in range(5 * CAPACITY):
        memory.add(zero, zero, zero, step, step == 10, step)
    seen = memory.latest()
    assert seen.rewards[seen.terminated > 0].tolist() == [10] and seen.rewards[-1] == step


@pytest.mark.parametrize("power", [1, 2])
def test_a_distance_to_a_goal_is_predicted_where_the_agent_has_never_been(power):
    rng = np.random.default_rng(0)

    def transitions(offset):
        goals, actions = rng.normal(size=(300, 2)), rng.uniform(-1, 1, (300, 1))
        observations = np.hstack([goals + offset, goals])
        rewards = -(np.linalg.norm(offset, axis=1) ** power)
        return Transitions(observations, actions, observations + 0.1 * actions, rewards, np.zeros(300), np.arange(300))

    model = temporal.fit(transitions(rng.uniform(-6, 6, (300, 2)) + (8, 0)), rng)
    assert temporal.errors_of(model, transitions(rng.uniform(-1, 1, (300, 2))))[:, -1].mean() < 0.05


def test_a_change_is_noticed_before_any_grid_is_proven():
    swapped = {"force_mag": -10.0}
    agent = SAPIN(gym.make("ChangingCartPole-v0", changes={1300: swapped}), seed=2).learn(1300)
    assert not agent._learner.roster.proven
    assert score(agent.learn(1200), "ChangingCartPole-v0", changes={0: swapped}) > 400
