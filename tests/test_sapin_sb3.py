"""SAPIN in the calls of Stable-Baselines3's examples and guides, and behind Gymnasium's wrappers."""

import copy
import signal
import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.vector import AutoresetMode
from helpers import mind, play, same, score
from stable_baselines3.common import callbacks
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor, VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plasticnets import SAPIN

TASK, QUICK = "CartPole-v1", {"seed": 0, "imagination": 1}


def logged(folder, tag):
    return [event.value for event in EventAccumulator(str(folder)).Reload().Scalars(tag)]


def making(_):
    made = [
        SAPIN("MlpPolicy", TASK, device="cpu", **QUICK),
        SAPIN("MlpPolicy", env=gym.make(TASK), **QUICK),
        SAPIN(policy="MultiInputPolicy", env=TASK, **QUICK),
    ]
    assert all(same(mind(agent.learn(20, None, 4)), mind(SAPIN(TASK, **QUICK).learn(20))) for agent in made)
    with pytest.raises(ValueError, match="unknown policy 'CnnPolicy'"):
        SAPIN("CnnPolicy", TASK)
    with pytest.raises(ValueError, match="log_interval"):
        made[0].learn(1, None, True)


def saving_and_loading(folder):
    (folder / "zipped").mkdir()
    for saved, asked in [("zipped.zip", "zipped"), ("plain", "plain.zip")]:
        SAPIN(TASK, **QUICK).learn(len(saved)).save(folder / saved)
        assert SAPIN.load(folder / asked, env=gym.make(TASK), device="cpu").num_timesteps == len(saved)


def enjoying(_):
    agent = SAPIN("MlpPolicy", TASK, **QUICK).learn(10, progress_bar=True)
    env, state = agent.get_env(), None
    observations = env.reset()
    for _ in range(30):
        actions, state = agent.predict(observations, state=state, episode_start=np.ones(1), deterministic=True)
        observations = env.step(actions)[0]
    assert actions.shape == (1,) and evaluate_policy(agent, VecMonitor(env), 2)[0] > 5


def naming_runs(folder):
    agent = SAPIN(TASK, tensorboard_log=folder, **QUICK)
    for name, reset in [("first", False), ("first", False), ("second", False), ("second", True)]:
        agent.learn(60, tb_log_name=name, reset_num_timesteps=reset)
    assert sorted(path.name for path in folder.iterdir()) == ["first_1", "second_1", "second_2"]
    assert agent.num_timesteps == 60 and copy.deepcopy(agent).learn(5).num_timesteps == 65


class Succeeding(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, info | {"is_success": True}


def logging_what_monitor_saw(folder):
    env = Monitor(Succeeding(gym.make(TASK, max_episode_steps=5)))
    agent = SAPIN(wrappers.TransformReward(env, lambda reward: -reward), tensorboard_log=folder, **QUICK)
    agent.learn(40, log_interval=4)
    assert logged(folder / "SAPIN_1", "rollout/ep_rew_mean") == [5, 5] == [e["r"] for e in agent.ep_info_buffer[:2]]
    assert logged(folder / "SAPIN_1", "rollout/success_rate") == [1, 1]


def watching_episodes_end(_):
    for env in (
        gym.make(TASK),
        make_vec_env(TASK, 2),
        *[gym.make_vec(TASK, 2, "sync", {"autoreset_mode": mode}) for mode in AutoresetMode],
    ):
        ended = []

        def watch(seen, _, ended=ended):
            ended += [info for info, done in zip(seen["infos"], seen["dones"], strict=True) if done]
            return True

        agent = SAPIN(env, preset="paper", seed=0).learn(200, callback=watch)
        assert ended and [info["episode"]["l"] for info in ended] == [each["l"] for each in agent.ep_info_buffer]
        assert all(max(abs(info["terminal_observation"][::2]) / (2.4, 0.209)) > 1 for info in ended)


def periodic_callbacks(folder):
    saving = callbacks.CheckpointCallback(1, folder, save_vecnormalize=True)
    evaluating = callbacks.EvalCallback(VecNormalize(make_vec_env(TASK)), eval_freq=50, n_eval_episodes=1, verbose=0)
    chosen = [callbacks.EveryNTimesteps(60, saving), callbacks.LogEveryNTimesteps(30), evaluating]
    SAPIN(VecNormalize(make_vec_env(TASK)), **QUICK).learn(100, callbacks.CallbackList(chosen))
    assert len(list(folder.glob("*_60_steps.*"))) == 2 and evaluating.last_mean_reward > 5


def seeding(_):
    agents = [SAPIN(TASK, preset="paper", seed=0).learn(30) for _ in range(3)]
    for agent, seed in zip(agents, (1, 1, 2), strict=True):
        agent.set_random_seed(seed)
    first, second, third = (mind(agent.learn(60)) for agent in agents)
    assert same(first, second) and not same(first, third)


@pytest.mark.parametrize(
    "example",
    [
        making,
        saving_and_loading,
        enjoying,
        naming_runs,
        logging_what_monitor_saw,
        watching_episodes_end,
        periodic_callbacks,
        seeding,
    ],
)
def test_the_contract_with_sb3(example, tmp_path):
    example(tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: VecNormalize(make_vec_env(TASK)),
        lambda: wrappers.NormalizeReward(wrappers.NormalizeObservation(gym.make(TASK))),
        lambda: wrappers.vector.NormalizeReward(wrappers.vector.NormalizeObservation(gym.make_vec(TASK, 2))),
    ],
)
def test_it_learns_in_the_environments_own_units_behind_a_normaliser(make, tmp_path):
    agent = SAPIN(make(), seed=0).learn(1500)
    seen = agent._learner.memory.latest()
    np.testing.assert_allclose((seen.following - seen.observations)[:, 0], 0.02 * seen.observations[:, 1], atol=1e-5)
    np.testing.assert_allclose(seen.rewards, 1, rtol=1e-5)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="normalis.*set_env"):
        SAPIN.load(tmp_path / "agent").predict(np.zeros(4))
    assert score(SAPIN.load(tmp_path / "agent", env=TASK), TASK) >= 475
    loaded, observations = SAPIN.load(tmp_path / "agent", env=make()), np.random.default_rng(0).normal(size=(99, 4))
    assert np.array_equal(loaded.predict(observations)[0], agent.predict(observations)[0])


def test_a_normaliser_of_some_keys_or_under_stacked_frames_is_undone():
    def keyed():
        space = spaces.Dict({"a": spaces.Discrete(2), "b": spaces.Box(-9, 9, (4,))})
        return wrappers.TransformObservation(gym.make(TASK), lambda x: {"a": 1, "b": x}, space)

    for env in (
        VecNormalize(make_vec_env(keyed), norm_obs_keys=["b"]),
        VecFrameStack(VecNormalize(make_vec_env(TASK)), 2),
    ):
        seen = SAPIN(env, **QUICK).learn(25)._learner.memory.latest()
        moved = (seen.following - seen.observations)[:, -4]
        np.testing.assert_allclose(moved, 0.02 * seen.observations[:, -3], atol=1e-5)


def test_a_loop_around_autoreset_does_not_learn_the_reset():
    env, agent = wrappers.Autoreset(gym.make(TASK, max_episode_steps=3)), SAPIN(TASK, **QUICK)
    observation = env.reset(seed=0)[0]
    for _ in range(12):
        observation, *rest = env.step(agent.act(observation))
        agent.observe(observation, *rest)
    assert agent._learner.memory.latest().ages.tolist() == [0, 1, 2] * 3


@pytest.mark.parametrize("mode", AutoresetMode)
def test_infos_as_a_list_change_nothing(mode):
    envs = [gym.make_vec(TASK, 2, "sync", {"autoreset_mode": mode}) for _ in range(2)]
    agents = SAPIN(envs[0], **QUICK), SAPIN(wrappers.vector.DictInfoToList(envs[1]), **QUICK)
    assert same(*[mind(agent.learn(50).learn(50)) for agent in agents])


def test_spaces_are_told_apart_by_their_keys_and_keep_their_types():
    def keyed(*keys):
        space = spaces.Dict(dict.fromkeys(keys, spaces.Discrete(2, dtype=np.int8)))
        env = wrappers.TransformObservation(gym.make(TASK), lambda _: dict.fromkeys(keys, np.int64(1)), space)
        return wrappers.TransformAction(env, int, spaces.Discrete(2, dtype=np.int8))

    agent = SAPIN(keyed("a", "b"), preset="paper")
    play(agent, keyed("a", "b"), 3)
    assert agent.act({"a": 0, "b": 1}).dtype == agent.predict({"a": 0, "b": 1})[0].dtype == np.int8
    with pytest.raises(ValueError, match="not the agent's"):
        agent.set_env(keyed("a", "c"))


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_ctrl_c_raises_keyboard_interrupt_and_leaves_the_agent_usable(preset, tmp_path):
    agent = SAPIN("Pendulum-v1", preset=preset, seed=0, **{"auto_lock": False} if preset == "paper" else {}).learn(250)
    for delay in np.linspace(0.01, 0.05, 12):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
            agent.learn(10**7)
    agent.save(tmp_path / "agent")
    assert SAPIN.load(tmp_path / "agent", "Pendulum-v1").learn(5).num_timesteps == agent.learn(5).num_timesteps


def test_an_id_keeps_its_module():
    assert SAPIN("plasticnets_envs:ChangingCartPole-v0").env_id == "plasticnets_envs:ChangingCartPole-v0"
