"""The default preset really learns."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from helpers import score

import plasticnets_envs  # noqa: F401
from plasticnets import SAPIN
from plasticnets.experiments.evaluation import returns_of
from plasticnets.sapin.learners.roster import PROOF, Roster


@pytest.mark.parametrize("seed", range(3))
def test_it_solves_cartpole_and_stays_solved_without_further_thought(seed):
    agent = SAPIN("CartPole-v1", seed=seed).learn(2000)
    assert score(agent, "CartPole-v1") >= 475
    imagined = agent.learn(4000).imagined_steps
    assert score(agent.learn(10_000), "CartPole-v1") >= 475 and agent.imagined_steps == imagined


def test_it_swings_a_pendulum_up_whatever_is_added_to_the_reward():
    env = wrappers.TransformReward(gym.make("Pendulum-v1"), lambda reward: reward - 1000)
    assert score(SAPIN(env, seed=0, imagination=1500).learn(3000), "Pendulum-v1") > -350


def test_the_drive_finds_a_goal_that_noisy_rewards_give_no_hint_of():
    rng = np.random.default_rng(0)
    env = wrappers.TransformReward(gym.make("MountainCar-v0"), lambda reward: reward + 1e-6 * rng.normal())
    assert score(SAPIN(env, seed=0, imagination=1000).learn(1500), "MountainCar-v0") > -170


def test_the_drive_outweighs_the_cost_of_acting():
    assert score(SAPIN("MountainCarContinuous-v0", seed=0).learn(1000), "MountainCarContinuous-v0", 3) > 80


def test_cells_cross_a_grid_world_too():
    def make():
        return gym.make("FrozenLake-v1", is_slippery=False)

    agent = SAPIN(make(), seed=0, cells=4, imagination=500).learn(1000)
    assert agent._learner.world is not None and returns_of(agent, make, 1, 0) == 1


def test_the_largest_spaces_run():
    observed, actions = spaces.Box(-1, 1, (512,), seed=0), spaces.Box(-1, 1, (32,))
    agent = SAPIN(observation_space=observed, action_space=actions, seed=0, imagination=1)
    for step in range(201):
        action = agent.act(observed.sample())
        agent.observe(observed.sample(), float(action[0]), step % 50 == 49, False)
    assert agent.imagined_steps and agent.predict(observed.sample())[0] in actions


def test_an_agent_of_format_1_goes_on_learning_from_its_memory():
    agent = SAPIN.load(Path(__file__).parent / "checkpoints/v1/sapin-default.safetensors")
    remembered = agent._learner.memory.state().copy()
    agent.set_env(agent.env_id)
    assert agent.learn(1)._learner.world is not None
    np.testing.assert_array_equal(agent._learner.memory.state()[:-1], remembered)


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


@pytest.mark.parametrize("point", [-1.5, 1.5])
def test_real_trials_heed_a_stated_preference(point):
    agent = SAPIN(wrappers.TimeLimit(Slider(), 30), seed=0, preference=[point], temporal_model=False).learn(6000)
    observation = agent.env.reset()[0]
    for _ in range(30):
        observation = agent.env.step(agent.predict(observation)[0])[0]
    assert observation[0] == pytest.approx(point, abs=0.7)


def test_real_trials_alone_also_learn():
    agent = SAPIN("CartPole-v1", seed=0, temporal_model=False).learn(20_000)
    assert score(agent, "CartPole-v1") > 150 and agent.imagined_steps == 0


def test_a_proven_champion_falls_only_to_a_challenger_that_does_as_well():
    roster = Roster("newborn")
    roster.nominate("champion", False)
    for total in (90, 110):
        roster.score(total, PROOF // 2)
    for name, total, winner in [
        ("worse", 80, "champion"),
        ("doubted", 105, "champion"),
        ("as good", 95, "as good"),
        ("better", 120, "better"),
    ]:
        reigning = roster.champion.grid
        roster.nominate(name, name == "doubted")
        assert (roster.champion.grid, roster.player.grid) == (reigning, name)
        roster.score(total, PROOF)
        assert roster.champion.grid == winner
