"""Comparing agents: one protocol for all, held by a wrapper around every environment that they learn in."""

import contextlib
import functools
import math
import pkgutil
import site
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

import plasticnets_envs
from plasticnets import checks
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.evaluation import returns_of
from plasticnets.experiments.options import Control
from plasticnets.sapin.agent import SAPIN
from plasticnets.sapin.env.stepping import make_env
from plasticnets_baselines.agents import ALGORITHMS, Baseline, RandomAgent
from plasticnets_baselines.zoo import RECIPES

PAPER_SCALES = {"CartPole-v1": (2.4, 4.0, 0.209, 4.0)}
FROZEN = {"synaptic_rule": False, "migration": False}
GRIDS: dict[str, dict[str, Any]] = {
    "sapin": {},
    "paper": {"preset": "paper"},
    "frozen": {"preset": "paper", **FROZEN},
    "redrawn": {"preset": "paper", "redraw": True, **FROZEN},
    "linear": {"policy": "linear"},
    "no-model": {"temporal_model": False},
    "no-migration": {"migration": False},
    "no-synaptic-rule": {"synaptic_rule": False},
    "random-proposals": FROZEN,
}
AGENTS = (*GRIDS, *ALGORITHMS, "random")
_NEEDS = {"dqn": gym.spaces.Discrete, "sac": gym.spaces.Box, "tqc": gym.spaces.Box}
EPISODES, SCREENING_EPISODES = 100, 10
FIRST_EVALUATION, SPACING = 32, 2 ** (1 / 3)


def declare(options: Control) -> list[Experiment]:
    for agent in options.agents or ("",):
        if ":" in agent:
            _own_agent(agent)
        else:
            checks.one_of("agent", agent, AGENTS)
    with make_env(options.env) as env:
        assert env.spec is not None
        task, threshold = env.spec.id, env.spec.reward_threshold if options.threshold is None else options.threshold
        for agent, space in _NEEDS.items():
            if agent in options.agents and not isinstance(env.action_space, space):
                raise ValueError(f"{agent} needs {space.__name__} actions, and {task} has {env.action_space}")
        if set(options.agents) & set(GRIDS):
            SAPIN(env)
        sources = _sources_of(env, options.env.rpartition(":")[0])
    shared = {
        "env": options.env,
        "threshold": math.inf if threshold is None else checks.number("--threshold", threshold),
        "steps": options.steps,
    }
    conditions = [
        Condition(
            f"{agent} (untuned)" if agent in ALGORITHMS and (agent, task) not in RECIPES else agent,
            train,
            shared | {"agent": agent, "stop_when_solved": options.stop_when_solved},
        )
        for agent in dict.fromkeys(options.agents)
    ]
    measures = [
        Measure("solved %", 0, "share"),
        Measure("steps to solve", 0, "median"),
        Measure("seconds to solve", 2, "median"),
        Measure("imagined steps to solve", 0, "median"),
        Measure("final return"),
        Measure("seconds", 1, "median"),
        Measure("steps taken", 0, "median"),
    ]
    title, measures = (task, measures[4:]) if threshold is None else (f"{task}, solved at {threshold:g}", measures)
    return [Experiment("control", title, conditions, range(options.seeds), measures, sources)]


def _own_agent(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot find the agent {name!r}: {error}") from error


def _sources_of(env: gym.Env, registered_by: str) -> list[Path]:
    """The environment's packages, and every imported module that is neither installed nor plasticnets' own."""
    env.reset(seed=0)
    env.step(env.action_space.sample())  # some import only when they run
    packages = {name.partition(".")[0] for name in (registered_by, type(env.unwrapped).__module__)}
    installed, files = [sys.prefix, sys.base_prefix, site.getusersitepackages()], set[Path]()
    for name, module in sys.modules.copy().items():
        names = vars(module) if isinstance(module, ModuleType) else {}
        if name in packages:
            files.update(file for folder in names.get("__path__", ()) for file in Path(folder).rglob("*.py"))
        file = Path(names.get("__file__") or "")
        if name in packages or not (name.startswith("plasticnets") or any(map(file.is_relative_to, installed))):
            files.add(file)
    return sorted(filter(Path.is_file, files))


def build(agent: str, env: str, make: Callable[[], gym.Env], seed: int) -> Any:
    task = env.rpartition(":")[2]
    if agent in ALGORITHMS:
        return Baseline(agent, task, make, seed)
    if ":" in agent:
        return _own_agent(agent)(make(), seed=seed)
    if agent == "random":
        return RandomAgent(make(), seed)
    scale: dict[str, Any] = {"observation_scale": PAPER_SCALES.get(task)} if "preset" in GRIDS[agent] else {}
    return SAPIN(make(), seed=seed, **GRIDS[agent], **scale)


@functools.cache
def _warm_up(agent: str, env: str) -> None:
    """Compiling and importing are not part of learning."""
    with contextlib.suppress(_Stop):
        protocol = Protocol(env, 0, math.inf, 450, False, first_evaluation=math.inf)
        build(agent, env, protocol.make_env, 0).learn(450)


def train(seed: int, agent: str, env: str, threshold: float, steps: int | None, stop_when_solved: bool) -> Outcome:
    _warm_up(agent, env)
    protocol = Protocol(env, seed, threshold, steps or math.inf, stop_when_solved)
    learner = protocol.agent = build(agent, env, protocol.make_env, seed)
    # A baseline's schedules span the budget that it was tuned for, even when it is stopped earlier.
    budget = max(learner.recipe.budget, steps or 0) if agent in ALGORITHMS else steps or 10_000
    protocol.started = time.perf_counter()
    with contextlib.suppress(_Stop):
        learner.learn(budget)
    protocol.evaluate()
    final = returns_of(learner, protocol.make_test_env, EPISODES, [seed, 0, 2])
    protocol.judge(final)
    solved = protocol.solved or (None, None, None)
    measures = {"solved %": protocol.solved is not None, "steps to solve": solved[0], "seconds to solve": solved[1]}
    measures |= {
        "final return": final.mean(),
        "seconds": protocol.seconds,
        "steps taken": protocol.steps,
        "solved at the end": final.mean() >= threshold,
    }
    if length := protocol.training_env.spec.max_episode_steps:
        measures["final return, floor"] = min(length * protocol.lowest_reward, final.min())
        measures["final return, ceiling"] = max(length * protocol.highest_reward, final.max())
    if getattr(learner, "imagined_steps", 0):
        measures["imagined steps to solve"] = solved[2]
    if isinstance(learner, SAPIN):
        learner.env_id = env  # with any module: prefix, which the environment itself does not know
    outcome = Outcome(measures, protocol.curves)
    if isinstance(learner, SAPIN | Baseline):
        outcome.attach_model(learner.save)
    return outcome


class _Stop(Exception):
    """Ends any agent's `learn`, even one that ignores its callbacks."""


class Protocol:
    """Counts every real step, and evaluates off the clock at geometrically spaced counts."""

    def __init__(
        self,
        env: str,
        seed: int,
        threshold: float,
        limit: float,
        stop_when_solved: bool,
        first_evaluation: float = FIRST_EVALUATION,
    ) -> None:
        self.env, self.seed, self.threshold, self.limit = env, seed, threshold, limit
        self.stop_when_solved, self.due = stop_when_solved, first_evaluation
        self.steps, self.evaluated_at, self.started = 0, -1, 0.0
        self.seconds = self.lowest_reward = self.highest_reward = 0.0
        self.agent: Any = None
        self.training_env: Any = None
        self.solved: tuple[int, float, int] | None = None
        self.recent: deque[float] = deque(maxlen=100)
        self.curves: dict[str, list[tuple[int, float]]] = {"eval/mean_reward": [], "rollout/ep_rew_mean": []}

    def make_env(self) -> gym.Env:
        self.training_env = _Watched(make_env(self.env), self)
        return self.training_env

    def make_test_env(self) -> gym.Env:
        live = self.training_env.unwrapped
        arguments = live.current_arguments() if isinstance(live, plasticnets_envs.ChangingCartPole) else {}
        return gym.make(self.env, disable_env_checker=True, **arguments)

    def before_step(self) -> None:
        if self.steps >= self.due:
            self.evaluate()
            self.due *= SPACING
        if self.steps >= self.limit or (self.solved and self.stop_when_solved):
            raise _Stop
        self.steps += 1

    def evaluate(self) -> None:
        if self.evaluated_at == self.steps:
            return
        self.seconds, self.evaluated_at = time.perf_counter() - self.started, self.steps
        returns = returns_of(self.agent, self.make_test_env, SCREENING_EPISODES, [self.seed, self.steps, 0])
        # The full evaluation is spared only where a few episodes already rule success out.
        if not self.solved and returns.mean() + 3 * returns.std(ddof=1) / math.sqrt(len(returns)) >= self.threshold * (
            0.95 if self.threshold > 0 else 1.05
        ):
            returns = returns_of(self.agent, self.make_test_env, EPISODES, [self.seed, self.steps, 1])
            self.judge(returns)
        self.curves["eval/mean_reward"].append((self.steps, returns.mean()))
        if self.recent:
            self.curves["rollout/ep_rew_mean"].append((self.steps, float(np.mean(self.recent))))
        self.started = time.perf_counter() - self.seconds

    def judge(self, returns: np.ndarray) -> None:
        if not self.solved and returns.mean() >= self.threshold:
            self.solved = self.steps, self.seconds, getattr(self.agent, "imagined_steps", 0)


class _Watched(gym.Wrapper):
    def __init__(self, env: gym.Env, protocol: Protocol) -> None:
        super().__init__(env)
        self.protocol, self.total = protocol, 0.0

    def step(self, action: Any) -> Any:
        protocol = self.protocol
        protocol.before_step()
        result = self.env.step(action)
        reward = float(result[1])
        self.total += reward
        protocol.lowest_reward = min(protocol.lowest_reward, reward)
        protocol.highest_reward = max(protocol.highest_reward, reward)
        if result[2] or result[3]:
            protocol.recent.append(self.total)
            self.total = 0.0
        return result
