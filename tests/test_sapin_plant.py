"""SAPIN on a real plant: logs, reflection in the background, the diagnosis, parameters and export."""

import copy
import os
import runpy
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import check_env
from helpers import logged_steps, mind, play, same, score
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_sapin_actions import AskedMenu
from test_sapin_interface import ACTION_SPACES, OBSERVATION_SPACES, each_learner

from plasticnets import SAPIN
from plasticnets.experiments.world_pictures import pictures_of_world
from plasticnets.sapin.learners.worker import Worker
from plasticnets.sapin.world.memory import CAPACITY
from plasticnets_envs import HeatedTank

TASK, QUICK = "CartPole-v1", {"seed": 0, "imagination": 20}
COLUMNS = "observations", "actions", "rewards", "next_observations", "terminated", "truncated"


@pytest.fixture(scope="module")
def from_logs():
    return SAPIN(TASK, seed=0).remember(*logged_steps(gym.make(TASK), 3000)).reflect(rounds=2)


def test_it_solves_cartpole_from_random_steps_and_goes_on_online(from_logs):
    assert score(from_logs, TASK) >= 475 and from_logs.num_timesteps == 0
    assert score(copy.deepcopy(from_logs).learn(600), TASK) >= 475


class Ledge(gym.Env):
    """Further right pays more, up to an edge at 1.3. A push beyond 0.6 breaks the motor."""

    observation_space, action_space = spaces.Box(-9, 9, (1,), np.float64), spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 0.5, 1)
        return self.x, {}

    def step(self, action):
        self.x = self.x + 0.2 * action
        return self.x, float(self.x[0]), bool(self.x[0] > 1.3 or abs(action[0]) > 0.6), False, {}


def test_offline_it_stays_where_the_logs_support_it():
    env, rng = wrappers.TimeLimit(Ledge(), 50), np.random.default_rng(0)
    log = logged_steps(env, 1500, policy=lambda x: rng.uniform(-0.4, 0.4 if x[0] < 0.9 else 0, 1))
    agent = SAPIN(env, seed=0, imagination=1000).remember(*log).reflect(rounds=3)
    played = logged_steps(env, 250, 1, lambda x: agent.predict(x)[0])
    assert not any(played[4]) and 0.6 < played[3][-1][0] < 1.15


def test_a_log_is_remembered_as_if_it_had_been_lived():
    env = gym.make(TASK, max_episode_steps=15)
    lived, told = SAPIN(env, seed=0), SAPIN(env, seed=0)
    log = logged_steps(env, 60)
    for observation, action, reward, following, *flags in zip(*log, strict=True):
        lived.act(observation)
        lived.observe(following, reward, *flags, action=action)
    for part in (slice(7), slice(7, 8), slice(8, None)):
        told.remember(*[column[part] for column in log])
    assert same(told._learner.memory.state(), lived._learner.memory.state()) and told._learner.horizon == 15


@given(st.integers(0, 5), st.integers(0, 39), st.sampled_from([np.nan, np.inf, "text", None, [1, 2, 3]]))
def test_a_bad_row_is_refused_by_index_and_nothing_is_added(column, row, bad):
    agent, log = SAPIN(TASK, seed=0), logged_steps(gym.make(TASK), 40)
    before, log[column][row] = mind(agent), bad
    with pytest.raises(ValueError, match=f"^row {row} of {COLUMNS[column]}"):
        agent.remember(*log)
    assert same(mind(agent), before)


def test_what_cannot_be_remembered_or_reflected_on_is_refused():
    agent, log = SAPIN(TASK), logged_steps(gym.make(TASK), 30)
    for cause, call in {
        "same number of rows": lambda: agent.remember(*log[:5], log[5][1:]),
        "one row for each": lambda: agent.remember(*log[:5], False),
        "row 0 of actions.*from 0 to 1": lambda: agent.remember(log[0], np.full(30, 2), *log[2:]),
        "its mask forbids": lambda: agent.remember(*log, action_masks=[[True, False]] * 30),
        "needs 20 steps": agent.reflect,
        "seconds": lambda: agent.reflect(-1),
        "needs a world model": SAPIN(TASK, preset="paper").reflect,
        "unlock": lambda: agent.lock() or agent.remember(*log),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()


def test_a_long_log_is_sampled_from_end_to_end():
    time_ = np.arange(10 * CAPACITY, dtype=float)
    agent = SAPIN(observation_space=spaces.Box(0, np.inf), action_space=spaces.Box(-1, 1), seed=0)
    seen = agent.remember(time_, 0 * time_, time_, time_ + 1, time_ == 77, 0 * time_)._learner.memory.latest()
    assert seen.rewards.mean() == pytest.approx(time_.mean(), rel=0.03) and seen.terminated.sum() == 1


def test_structured_observations_come_as_rows_or_as_columns():
    space = OBSERVATION_SPACES[4]
    batch = gym.vector.utils.batch_space(space, 5).sample()
    forms = batch, list(gym.vector.utils.iterate(gym.vector.utils.batch_space(space, 5), batch))
    agents = [SAPIN(observation_space=space, action_space=spaces.Discrete(2), seed=0) for _ in forms]
    zeros = np.zeros(5)
    assert same(*[mind(a.remember(f, zeros, zeros, f, zeros, zeros)) for a, f in zip(agents, forms, strict=True)])


def until(condition, action=lambda: None):
    deadline = time.monotonic() + 300  # the other process may have to compile
    while not condition():
        assert time.monotonic() < deadline
        action()
        time.sleep(0.01)


def test_in_the_background_it_learns_and_survives_saving_locking_and_a_failure(tmp_path):
    env, agent = gym.make(TASK), SAPIN(TASK, reflection="background", **QUICK)
    play(agent, env, 30)
    worker = agent._learner.worker
    assert worker.busy and not agent.imagined_steps
    agent.save(tmp_path / "agent")
    assert same(mind(SAPIN.load(tmp_path / "agent")), mind(agent)) and same(mind(copy.deepcopy(agent)), mind(agent))
    agent.lock()
    until(worker._future.done)
    play(agent, env, 5)
    assert not agent.imagined_steps
    agent.unlock()
    play(agent, env, 1)
    assert agent.imagined_steps and agent._learner.unreflected == agent._learner.memory.count - 24
    worker.submit(os._exit, 1)
    with pytest.raises(RuntimeError, match="in the background failed"):
        until(lambda: False, lambda: play(agent, env, 1))
    imagined = agent.imagined_steps
    until(lambda: agent.imagined_steps > imagined, lambda: play(agent, env, 5))


def test_a_worker_reports_the_cause_of_an_error():
    worker = Worker()
    worker.submit(int, "text")
    with pytest.raises(RuntimeError, match="invalid literal"):
        until(worker.collect)


def test_a_script_without_a_main_guard_exits_at_once_and_leaves_no_process(tmp_path):
    script = """
import os, time
from plasticnets.sapin.learners.worker import Worker
worker = Worker()
worker.submit(os.getpid)
while not (pid := worker.collect()):
    time.sleep(0.01)
worker.submit(time.sleep, 1000)
print(pid)
"""
    (tmp_path / "script.py").write_text(script)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=variables, capture_output=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, b"")
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)


def viewed(task, view, size):
    env = gym.make(task)
    return wrappers.TransformObservation(env, lambda x: view(x, env.np_random), spaces.Box(-9, 9, (size,), float))


def examined(env, steps=600):
    return SAPIN(env, **QUICK).remember(*logged_steps(env, steps)).reflect(rounds=1).diagnose()


def test_a_healthy_run_gets_no_warning_and_is_not_disturbed(from_logs):
    before, report = mind(from_logs), from_logs.diagnose()
    assert report.warnings == [] and report.errors.max() < 0.05 and report.imagined_return > 400
    assert same(mind(from_logs), before) and "obs[3]" in str(report)
    assert pictures_of_world(from_logs, report).keys() == {"diagnosis.png", "world-cells.png", "world-migration.gif"}


@pytest.mark.parametrize(
    ("env", "warning"),
    [
        (viewed(TASK, lambda x, _: x[::2], 2), "hidden state"),
        (gym.make("MountainCar-v0"), "No reward"),
        (gym.make("MountainCarContinuous-v0"), "only charged"),
        (wrappers.TransformAction(gym.make("Pendulum-v1"), np.zeros_like, None), "no effect"),
    ],
)
def test_a_fault_is_named(env, warning):
    (found,) = examined(env).warnings
    assert warning in found


def test_a_useless_sensor_is_told_apart():
    report = examined(viewed(TASK, lambda x, rng: np.append(x, rng.normal()), 5))
    assert report.warnings == [] and report.relevance[4] < 0.1 < report.relevance[:4].min() and report.errors[4] > 0.5


def test_a_model_of_another_plant_flatters(from_logs):
    agent = copy.deepcopy(from_logs)
    play(agent, gym.make("ChangingCartPole-v0", changes={0: {"force_mag": -10.0}}), 40)
    assert any("flatters" in warning for warning in agent.diagnose().warnings)


def test_an_agent_without_a_model_says_so():
    assert "no model yet" in str(SAPIN(TASK).diagnose()) and "no world model" in str(
        SAPIN(TASK, preset="paper").diagnose()
    )


def test_the_diagnosis_goes_to_tensorboard_and_changes_nothing(tmp_path):
    agent = SAPIN(TASK, tensorboard_log=tmp_path, **QUICK).learn(150)
    tags = EventAccumulator(str(tmp_path / "SAPIN_1")).Reload().Tags()["scalars"]
    assert {"diagnosis/imagined_return", "diagnosis/reward_error", "error/obs[0]", "influence/obs[3]"} <= set(tags)
    assert same(mind(agent), mind(SAPIN(TASK, **QUICK).learn(150)))


@each_learner
def test_parameters_move_a_policy_between_agents(settings, tmp_path):
    giver, observations = SAPIN(TASK, seed=0, **settings).learn(100), np.random.default_rng(0).normal(size=(99, 4)) / 9
    giver.save(tmp_path / "agent")
    for source in (giver.get_parameters(), tmp_path / "agent"):
        taker = SAPIN(TASK, seed=1, **settings)
        taker.set_parameters(source)
        assert np.array_equal(taker.predict(observations)[0], giver.predict(observations)[0]) and taker.learn(50)
    giver.get_parameters()["policy"]["gains"].fill(np.nan)
    for cause, bad in {
        "lack": {},
        "gains": giver.get_parameters()["policy"] | {"gains": [1]},
        "'gain'": {"gain": 1},
    }.items():
        with pytest.raises(ValueError, match=cause):
            giver.set_parameters({"policy": bad})
    giver.set_parameters({"policy": {"scaling": np.ones((2, 4))}}, exact_match=False)
    assert (giver.grid.scaling == 1).all() and np.isfinite(giver.grid.gains).all()


def exported(agent, folder):
    agent.export(folder / "policy.py")
    return runpy.run_path(str(folder / "policy.py"))["predict"]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("index", range(5))
def test_an_exported_policy_gives_the_same_actions(index, preset, tmp_path):
    observed = spaces.Dict({"'\"\n\\": OBSERVATION_SPACES[index]}) if index == 2 else OBSERVATION_SPACES[index]
    agent = SAPIN(observation_space=observed, action_space=ACTION_SPACES[index], preset=preset, seed=index)
    agent.grid.readout[:] = np.random.default_rng(0).normal(size=agent.grid.readout.shape)
    predict = exported(agent, tmp_path)
    for space in (observed, gym.vector.utils.batch_space(observed, 9)):
        space.seed(0)
        observation = space.sample()
        np.testing.assert_allclose(predict(observation), agent.predict(observation)[0], atol=1e-6, strict=True)


def test_an_exported_policy_keeps_masks_and_units_and_needs_numpy_alone(tmp_path):
    agent, cues = SAPIN(AskedMenu(), seed=0, imagination=200).learn(150), np.arange(3)
    predict = exported(agent, tmp_path)
    assert predict(cues).tolist() == agent.predict(cues)[0].tolist() and predict(0, [0, 1, 0]) == 1
    check = "import policy, sys; policy.predict(1); print(*{'numba', 'gymnasium', 'plasticnets'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", check], cwd=tmp_path, capture_output=True, check=True).stdout.isspace()
    agent = SAPIN(wrappers.NormalizeObservation(gym.make("Pendulum-v1")), **QUICK).learn(60)
    predict, observations = exported(agent, tmp_path), np.random.default_rng(0).normal(size=(20, 3))
    np.testing.assert_allclose(predict(observations), agent.predict(observations)[0], atol=1e-6)
    for bad in (np.zeros(4), np.full(3, np.nan)):
        with pytest.raises(ValueError, match="observation"):
            predict(bad)


def test_the_tank_is_a_sound_environment():
    check_env(HeatedTank(), skip_render_check=True)
