"""Environments, baselines and the protocol that compares agents."""

import math
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from gymnasium.utils.env_checker import check_env
from helpers import mind, same
from stable_baselines3.common.env_checker import check_env as check_sb3_env

from plasticnets import SAPIN
from plasticnets.experiments import control, report
from plasticnets.experiments.options import Control
from plasticnets_baselines.agents import Baseline
from plasticnets_baselines.zoo import RECIPES
from plasticnets_envs import PoleDanger


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("check", [lambda env: check_env(env, skip_render_check=True), check_sb3_env])
def test_the_environments_pass_both_checkers(check):
    for env in (gym.make("plasticnets_envs:ChangingCartPole-v0").unwrapped, PoleDanger(gym.make("CartPole-v1"))):
        check(env)
        assert env.reset(seed=0)[0] in env.observation_space


def test_physics_change_at_the_stated_step():
    env, speeds = gym.make("ChangingCartPole-v0", changes={2: {"force_mag": -10.0, "length": 1.0}}), []
    for _ in range(4):
        start = env.reset(seed=0)[0]
        speeds.append(np.sign(env.step(1)[0][1] - start[1]))
    assert speeds == [1, 1, -1, -1] and env.unwrapped.polemass_length == 0.1
    with pytest.raises(ValueError, match="unknown physics 'lenght'"):
        gym.make("ChangingCartPole-v0", changes={1: {"lenght": 1}})


@pytest.mark.parametrize(("degrees", "danger"), [(3, 0), (-8, 0.5), (13, 1)])
def test_danger_follows_the_angle(degrees, danger):
    env = PoleDanger(gym.make("CartPole-v1"))
    env.reset()
    env.unwrapped.state = np.array([0, 0, math.radians(degrees), 0])
    assert env.step(0)[4]["danger"] == pytest.approx(danger, abs=1e-6)


@pytest.mark.parametrize("agent", control.AGENTS)
def test_every_agent_keeps_the_contract(agent, monkeypatch):
    monkeypatch.setattr(control, "EPISODES", 3)
    monkeypatch.setattr(control, "_warm_up", lambda *_: None)
    task = "Pendulum-v1" if agent in ("sac", "tqc") else "CartPole-v1"
    first, second = (control.train(5, agent, task, 501, 40, False) for _ in range(2))
    assert first.measures.pop("seconds") and second.measures.pop("seconds")
    assert first.measures == second.measures and first.curves == second.curves
    assert (first.measures["steps taken"], first.measures["steps to solve"]) == (40, None)
    assert [step for step, _ in first.curves["eval/mean_reward"]] == [32, 40]


@pytest.mark.parametrize(("algorithm", "task"), RECIPES)
def test_every_recipe_builds_and_saves(algorithm, task, tmp_path):
    needs_physics = any(engine in gym.spec(task).entry_point for engine in ("mujoco", "box2d"))
    make = partial(gym.make, "Pendulum-v1" if needs_physics else task)
    agent, env = Baseline(algorithm, task, make, 0), make()
    assert agent.predict(env.reset()[0][None])[0][0] in env.action_space
    agent.save(tmp_path / "policy")
    expected = {name: value.numpy() for name, value in agent.model.policy.state_dict().items()}
    if agent.recipe.normalise:
        expected |= {"observation_mean": agent.normaliser.obs_rms.mean, "observation_var": agent.normaliser.obs_rms.var}
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "policy"), expected)


@pytest.mark.parametrize("steps", [40, 80])
def test_dqn_explores_as_tuned_however_long_the_run(steps):
    agent = Baseline("dqn", "CartPole-v1", lambda: gym.make("CartPole-v1"), 0).learn(steps)
    assert agent.model.exploration_rate == pytest.approx(1 - 0.96 * agent.model.num_timesteps / 8_000)


def test_a_run_that_is_solved_at_the_end_counts_as_solved(monkeypatch):
    monkeypatch.setattr(control, "returns_of", lambda _, __, count, seed: np.full(count, 500.0 * (seed[2] == 2)))
    measures = control.train(0, "random", "CartPole-v1", 475, 40, False).measures
    assert measures["solved at the end"] and measures["solved %"] and measures["steps to solve"] == 40


@pytest.mark.parametrize(("task", "bounds"), [("CartPole-v1", (0, 500)), ("MountainCar-v0", (-200, 0))])
def test_an_interval_stays_within_the_possible_returns(task, bounds, monkeypatch):
    monkeypatch.setattr(control, "EPISODES", 2)
    [experiment] = control.declare(Control(env=task, agents=("random",), seeds=2))
    measures = control.train(0, "random", task, 501, 10, False).measures
    finished = {("random", seed): measures | {"final return": value} for seed, value in enumerate(bounds)}
    found = report.summarise(experiment, finished)["conditions"]["random"]["estimates"]["final return"]
    assert (found["low"], found["high"]) == bounds


def test_evaluation_never_feeds_back_and_every_step_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "EPISODES", 10)
    outcome = control.train(0, "sapin", "CartPole-v1", 100, 400, False)
    (tmp_path / "agent").write_bytes(outcome.files["model.safetensors"])
    assert same(mind(SAPIN.load(tmp_path / "agent")), mind(SAPIN("CartPole-v1", seed=0).learn(400)))
    solved = next(step for step, value in outcome.curves["eval/mean_reward"] if value >= 100)
    assert outcome.measures["steps to solve"] == solved and outcome.measures["imagined steps to solve"] > 0


def test_an_untuned_baseline_is_labelled():
    [experiment] = control.declare(Control(env="MountainCarContinuous-v0", agents=("ppo",)))
    assert experiment.conditions[0].name == "ppo (untuned)"
