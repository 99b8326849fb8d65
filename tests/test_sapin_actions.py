"""Actions of several choices, masks, and actions that something else applied."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import mind, same
from hypothesis import given
from hypothesis import strategies as st
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.env_util import make_vec_env

from plasticnets import SAPIN
from plasticnets.sapin.env.actions import actions_of, encoded


class Menu(gym.Env):
    """A higher choice pays more, but the observed one is off the menu, and choosing it is an error."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(2, 6))
        return self._next()

    def _next(self):
        self.off = int(self.np_random.integers(3))
        self.mask = (np.arange(3) != self.off) & (self.left > 0)
        return self.off, {"action_mask": self.mask.astype(np.int8)}

    def step(self, action):
        assert self.mask[action]
        self.left -= 1
        observation, info = self._next()
        return observation, float(action), False, not self.left, info


class AskedMenu(Menu):
    def _next(self):
        return super()._next()[0], {}

    def action_masks(self):
        return self.mask


@pytest.mark.parametrize("kind", [Menu, AskedMenu])
@pytest.mark.parametrize("wrapping", ["single", "sb3", *AutoresetMode])
def test_learn_never_takes_a_masked_action(kind, wrapping):
    makers = {"single": kind, "sb3": lambda: make_vec_env(kind, 3)}
    make = makers.get(wrapping, lambda: SyncVectorEnv([kind] * 3, autoreset_mode=wrapping))
    for settings in ({"imagination": 1}, {"preset": "paper"}, {"temporal_model": False}):
        assert SAPIN(make(), seed=0, **settings).learn(40).learn(20).num_timesteps >= 60
    with pytest.raises(AssertionError):
        SAPIN(make(), seed=0, imagination=1).learn(60, use_masking=False)


def test_it_imagines_under_the_masks_and_keeps_to_them_when_none_is_given(tmp_path):
    SAPIN(AskedMenu(), seed=0, imagination=200).learn(300).save(tmp_path / "agent")
    agent, cues = SAPIN.load(tmp_path / "agent"), np.arange(3)
    assert agent.predict(cues, action_masks=np.eye(3) == 0)[0].tolist() == agent.predict(cues)[0].tolist() == [2, 2, 1]
    assert agent.predict(cues, action_masks=[True, False, False])[0].tolist() == [0, 0, 0]
    assert evaluate_policy(agent, make_vec_env(AskedMenu, 2, seed=0), 20)[0] > 4


def test_a_loop_of_your_own_heeds_the_mask_in_the_info():
    env, agent = Menu(), SAPIN(Menu(), seed=0, imagination=1)
    for episode in range(30):
        (observation, info), ended = env.reset(seed=episode), False
        action = agent.act(observation, action_masks=info["action_mask"])
        while not ended:
            observation, reward, _, ended, info = env.step(action)
            agent.observe(observation, reward, False, ended, info)
            action = None if ended else agent.act(observation)
    assert agent.num_episodes == 30


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5), st.integers(0, 99), st.sampled_from(["default", "paper"]))
def test_each_choice_keeps_to_its_part_of_a_mask(sizes, seed, preset):
    space, rng = spaces.MultiDiscrete(sizes, start=[7] * len(sizes)), np.random.default_rng(seed)
    agent = SAPIN(observation_space=spaces.Box(-1, 1, (2,)), action_space=space, preset=preset, seed=seed)
    parts = tuple((rng.random(size) < 0.4) | (np.arange(size) == rng.integers(size)) for size in sizes)
    for mask in (parts, np.concatenate(parts)):
        for action in (agent.act(rng.random(2), mask), agent.predict(rng.random(2), action_masks=mask)[0]):
            assert action in space and all(part[choice - 7] for part, choice in zip(parts, action, strict=True))
    assert np.array_equal(actions_of(space).decode(encoded(actions_of(space), action, 1))[0], action)


@pytest.mark.parametrize(
    ("mask", "cause"), [([0, 0], "allows no action"), ([1, 1, 1], "2 flags"), ([1, 0.5], "2 flags"), ("ab", "2 flags")]
)
def test_a_bad_mask_is_refused(mask, cause):
    with pytest.raises(ValueError, match=cause):
        SAPIN("CartPole-v1").act(np.zeros(4), mask)
    with pytest.raises(ValueError, match="need Discrete"):
        SAPIN("Pendulum-v1").predict(np.zeros(3), action_masks=mask)


@pytest.mark.parametrize("space", [spaces.MultiBinary(3), spaces.MultiDiscrete([3, 2, 4])], ids=str)
def test_it_learns_each_of_several_choices(space):
    agent, rng = (
        SAPIN(observation_space=spaces.MultiBinary(3), action_space=space, seed=0),
        np.random.default_rng(0),
    )
    for cue in rng.integers(2, size=(800, 3)):
        agent.observe(cue, float((agent.act(cue) == cue).sum()), False, True)
    cues = np.array([[0, 1, 0], [1, 0, 1], [1, 1, 0]])
    assert np.array_equal(agent.predict(cues)[0], cues)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_the_applied_action_is_what_is_learned(task):
    def driven(report):
        env, agent = gym.make(task), SAPIN(task, seed=0, imagination=1)
        observation = env.reset(seed=0)[0]
        for _ in range(8):
            action = agent.act(observation)
            observation, *rest = env.step(action)
            agent.observe(observation, *rest, action=report(action))
        return agent

    assert same(mind(driven(lambda _: None)), mind(driven(lambda action: action)))
    agent = driven(lambda _: 1)
    assert agent._learner.memory.latest().actions.tolist() == [[0, 1] if task == "CartPole-v1" else [0.5]] * 8
    observation, before = agent.observation_space.sample(), mind(agent)[0]
    agent.act(observation)
    for bad in (3, np.nan, [1, 1], "left"):
        with pytest.raises(ValueError, match="action"):
            agent.observe(observation, 0.0, False, False, action=bad)
    assert same(mind(agent)[0], before)


def test_a_demonstration_is_not_credited_to_the_grid():
    env, agent = gym.make("CartPole-v1"), SAPIN("CartPole-v1", seed=0, imagination=1)
    observation = env.reset(seed=0)[0]
    for _ in range(1000):
        agent.act(observation)
        shown = int(observation @ (0.1, 0.5, 5, 1) > 0)
        observation, *rest = env.step(shown)
        agent.observe(observation, *rest, action=shown)
        observation = env.reset()[0] if rest[2] else observation
    assert agent.num_episodes == 2 and not agent._learner.roster.champion.returns
