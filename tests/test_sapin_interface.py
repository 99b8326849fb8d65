"""SAPIN as a drop-in agent."""

import copy
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import mind, play, same
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plasticnets import SAPIN

LEARNERS = [{"imagination": 100}, {"preset": "paper", "punishment": "both"}, {"temporal_model": False}]
each_learner = pytest.mark.parametrize("settings", LEARNERS, ids=["default", "paper", "trials"])


@each_learner
@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_learn_in_one_go_in_pieces_and_by_hand_agree(task, settings):
    whole, pieces = SAPIN(task, seed=3, **settings).learn(400), SAPIN(task, seed=3, **settings)
    for steps in (1, 149, 250):
        pieces.learn(steps).predict(pieces.observation_space.sample(), deterministic=False)
    env = gym.make(task)
    by_hand = SAPIN(observation_space=env.observation_space, action_space=env.action_space, seed=3, **settings)
    play(by_hand, env, 400, seed=3)
    assert same(mind(whole), mind(pieces)) and same(mind(whole), mind(by_hand))
    assert not same(mind(whole)[0], mind(SAPIN(task, seed=4, **settings).learn(400))[0])


@each_learner
def test_a_saved_agent_goes_on_as_if_it_had_never_stopped(settings, tmp_path):
    agent = SAPIN("CartPole-v1", seed=0, **settings).learn(200)
    agent.learn(1000, callback=lambda seen, _: not seen["dones"][0])
    agent.save(tmp_path / "agent")
    loaded, observations = SAPIN.load(tmp_path / "agent"), np.random.default_rng(0).normal(size=(200, 4)) / 10
    assert np.array_equal(loaded.predict(observations)[0], agent.predict(observations)[0])
    twins = [loaded, copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    for each in (agent, *twins):
        play(each, gym.make("CartPole-v1"), 700, seed=9)
    assert all(same(mind(twin), mind(agent)) for twin in twins)
    assert SAPIN.load(tmp_path / "agent", env="CartPole-v1").learn(10).num_timesteps == agent.num_timesteps - 690


def test_a_loaded_agent_learns_on_identically_in_a_copy_of_the_environment(tmp_path):
    agent = SAPIN("CartPole-v1", seed=0).learn(100).learn(1000, callback=lambda seen, _: not seen["dones"][0])
    agent.save(tmp_path / "agent")
    loaded = SAPIN.load(tmp_path / "agent", env=copy.deepcopy(agent.env))
    assert same(mind(loaded.learn(700)), mind(agent.learn(700)))


@pytest.mark.parametrize("kind", ["single", "sb3", "sync", "async", "vector_entry_point"])
def test_an_environment_used_between_calls_yields_no_false_transition(kind):
    makers = {"single": gym.make, "sb3": make_vec_env}
    env = makers[kind]("CartPole-v1") if kind in makers else gym.make_vec("CartPole-v1", 1, kind)
    agent = SAPIN(env, seed=0).learn(2).learn(1)
    env.reset()
    seen = agent.learn(3)._learner.memory.latest()
    env.close()
    assert seen.ages.tolist() == [0, 1, 2, 0, 1, 2]
    np.testing.assert_allclose((seen.following - seen.observations)[:, 0], 0.02 * seen.observations[:, 1], atol=1e-6)


def test_the_global_random_state_is_left_alone():
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    SAPIN("CartPole-v1").learn(100)
    assert same(before, (random.getstate(), np.random.get_state()))  # noqa: NPY002


class Counter(gym.Env):
    """Counts to 3 in one array that it reuses, and ends by termination and truncation in turn."""

    observation_space, action_space = spaces.Box(0, 3, (1,), np.float64), spaces.Discrete(2)

    def __init__(self):
        self.count, self.episodes = np.zeros(1), 0

    def reset(self, seed=None, options=None):
        self.count, self.episodes = np.zeros(1), self.episodes + 1
        return self.count, {}

    def step(self, action):
        self.count += 1
        over, odd = bool(self.count[0] == 3), self.episodes % 2 == 1
        return self.count, 1.0, over and odd, over and not odd, {}


@pytest.mark.parametrize(
    "make",
    [Counter, lambda: DummyVecEnv([Counter] * 2)]
    + [lambda mode=mode: SyncVectorEnv([Counter] * 2, autoreset_mode=mode, copy=False) for mode in AutoresetMode],
    ids=["single", "sb3", *[mode.name for mode in AutoresetMode]],
)
def test_only_true_transitions_are_learned(make):
    agent = SAPIN(make(), seed=0, imagination=1, preference="reward").learn(24)
    seen = agent._learner.memory.latest()
    assert len(seen.rewards) == agent.num_timesteps == 24 and agent.num_episodes == 8
    assert (seen.following == seen.observations + 1).all() and (seen.ages == seen.observations[:, 0]).all()
    assert seen.following[seen.terminated > 0].tolist() == [[3]] * 4


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_loop_of_your_own_learns_as_learn_does(mode):
    def make():
        return gym.make_vec("CartPole-v1", 3, "sync", {"autoreset_mode": mode})

    env, calls = make(), []
    agent = SAPIN(make(), seed=1, imagination=50).learn(300, callback=lambda *_: not calls.append(0))
    by_hand = SAPIN(
        observation_space=env.single_observation_space, action_space=env.single_action_space, seed=1, imagination=50
    )
    play(by_hand, env, len(calls), seed=1)
    assert same(mind(agent), mind(by_hand))


@pytest.mark.parametrize("make", [lambda: gym.make_vec("CartPole-v1", 4), lambda: make_vec_env("CartPole-v1", 4)])
def test_it_solves_cartpole_in_vector_envs(make):
    agent = SAPIN(make(), seed=0).learn(4000)
    assert evaluate_policy(agent, make_vec_env("CartPole-v1", 2, seed=0), 4)[0] >= 475


OBSERVATION_SPACES = [
    spaces.Box(-np.inf, np.inf, (8, 8)),
    spaces.Box(0, 1, ()),
    spaces.Discrete(4, start=-2),
    spaces.MultiBinary(3),
    spaces.Dict({"z": spaces.MultiDiscrete([2, 3]), "a": spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(2)])}),
    spaces.Text(3),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (2,))]),
]
ACTION_SPACES = [
    spaces.Discrete(5, start=10),
    spaces.Box(np.float32([[0, -3]]), np.float32([[1, 7]])),
    spaces.Box(-2, 2, (1,), int),
    spaces.MultiDiscrete([[2, 1], [3, 4]], np.int8, start=[[0, 5], [-1, 0]]),
    spaces.MultiBinary(32),
]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("index", range(len(OBSERVATION_SPACES)))
def test_every_flattenable_space(index, preset, tmp_path):
    observed, actions = OBSERVATION_SPACES[index], ACTION_SPACES[index % 5]
    agent = SAPIN(
        observation_space=observed,
        action_space=actions,
        preset=preset,
        **{"default": {"imagination": 5}}.get(preset, {}),
    )
    observed.seed(0)
    for step in range(230):
        assert agent.act(observed.sample()) in actions
        agent.observe(observed.sample(), step % 3, step % 20 == 19, np.False_)
    agent.save(tmp_path / "agent")
    loaded, batch = SAPIN.load(tmp_path / "agent"), gym.vector.utils.batch_space(observed, 5)
    assert (loaded.observation_space, loaded.action_space) == (observed, actions)
    many = batch.sample()
    one_by_one = [agent.predict(one)[0] for one in gym.vector.utils.iterate(batch, many)]
    assert np.array_equal(loaded.predict(many)[0], one_by_one)


def test_sb3_callbacks_and_logger(tmp_path):
    agent = SAPIN("CartPole-v1", seed=0)
    agent.set_logger(configure(str(tmp_path), ["csv"]))
    stop = callbacks.StopTrainingOnRewardThreshold(475)
    evaluation = callbacks.EvalCallback(
        Monitor(gym.make("CartPole-v1")), stop, eval_freq=200, best_model_save_path=tmp_path, verbose=0
    )
    agent.learn(
        5000,
        callback=[evaluation, callbacks.CheckpointCallback(200, tmp_path), callbacks.StopTrainingOnMaxEpisodes(99)],
        progress_bar=True,
    )
    assert agent.num_timesteps < 5000 and evaluation.best_mean_reward >= 475
    assert SAPIN.load(tmp_path / "best_model").num_timesteps == agent.num_timesteps
    assert SAPIN.load(tmp_path / "rl_model_200_steps.zip").num_timesteps == 200
    assert "eval/mean_reward" in (tmp_path / "progress.csv").read_text()
    assert same(mind(agent), mind(SAPIN("CartPole-v1", seed=0).learn(agent.num_timesteps)))


def test_tensorboard_log(tmp_path):
    agent = SAPIN("CartPole-v1", preset="paper", seed=0, tensorboard_log=tmp_path).learn(200)
    assert (
        len(EventAccumulator(str(tmp_path / "SAPIN_1")).Reload().Scalars("rollout/ep_rew_mean"))
        == agent.num_episodes
        > 0
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"preset": "papr"}, "did you mean 'paper'"),
        ({"cels": 3}, "did you mean 'cells'"),
        ({"cells": 99}, "free places"),
        ({"grid_size": (9, 10**9)}, "grid_size"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"preference": [0, 0]}, "preference has 2"),
        ({"preset": "paper", "observation_scale": [1, 2]}, "observation_scale"),
        ({"preset": "paper", "output_positions": [(0, 1), (8, 8)]}, "different places"),
        ({"seed": -1}, "seed"),
        ({"env": "Nope-v0"}, "Nope"),
        ({"env": 5}, "env must be"),
        ({"env": None}, "needs either"),
        ({"observation_space": spaces.Box(0, 255, (4, 4, 3), np.uint8)}, "no images"),
        ({"observation_space": spaces.Box(0, 1, (513,))}, "up to 512"),
        ({"observation_space": spaces.Sequence(spaces.Discrete(2))}, "cannot flatten"),
        ({"action_space": spaces.Text(2)}, "unsupported action space"),
        ({"action_space": spaces.MultiBinary(33)}, "66 output cells"),
        ({"reflection": "later"}, "unknown reflection"),
        ({"action_space": spaces.Box(-np.inf, np.inf)}, "finite bounds"),
    ],
)
def test_bad_settings_are_refused_by_name(arguments, cause):
    plain = {"observation_space": spaces.Discrete(2), "action_space": spaces.Discrete(2)}
    with pytest.raises(ValueError, match=cause):
        SAPIN(**(plain if arguments.keys() & plain.keys() else {"env": "CartPole-v1"}) | arguments)


@each_learner
def test_bad_steps_are_refused_and_change_nothing(settings):
    agent, good = SAPIN("CartPole-v1", seed=0, **settings).learn(50), np.zeros(4)

    def refused(cause, call, *arguments):
        before = mind(agent)
        with pytest.raises(ValueError, match=cause):
            call(*arguments)
        assert same(mind(agent), before)

    refused("call act first", agent.observe, good, 1.0, False, False)
    for call in (agent.act, agent.predict):
        refused("shape is", call, np.zeros(5))
        refused("NaN", call, [0, np.nan, 0, 0])
        refused("NaN", call, np.full((2, 4), np.inf))
        refused("not numbers", call, "left")
    agent.act(good)
    refused("NaN", agent.observe, good + np.nan, 1.0, False, False)
    refused("reward holds NaN", agent.observe, good, np.nan, False, False)
    refused("truncated", agent.observe, good, 1.0, False, {})
    refused("unlike", agent.observe, np.zeros((2, 4)), 1.0, False, False)
    refused("spaces", agent.set_env, "Pendulum-v1")
    refused("total_timesteps", agent.learn, -1)
    agent.observe(good, 1, False, False)
    assert agent.num_timesteps == 51
