"""python -m benchmarks.migration [TASK ...]: a world model whose cells migrate, against as many fixed random cells."""

import argparse
import time

import gymnasium as gym
import numpy as np

from benchmarks.tasks import TASKS, score
from plasticnets import SAPIN
from plasticnets.experiments.statistics import estimate
from plasticnets.sapin.world.fitting import errors_of


def fresh_steps(agents, task, count=2000):
    """Played by each agent in turn, so that neither model is scored only where it is at home."""
    env, rows = gym.make(task), []
    for agent in agents:
        observation = env.reset(seed=2**32)[0]
        for left in reversed(range(count)):
            action = agent.predict(observation)[0]
            following, reward, terminated, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following, terminated, truncated or not left))
            observation = env.reset()[0] if terminated or truncated else following
    return SAPIN(task).remember(*map(np.array, zip(*rows, strict=True)))._learner.memory.latest()


def model_error(agent, steps):
    """The root mean square error, in per cent of the spread of each value's change."""
    world, spread = agent._learner.world, (steps.following - steps.observations).std(0)
    errors = errors_of(world, steps)[:, :-1] * world.changes * world.scaling[1]
    return 100 * np.sqrt(np.square(errors[:, spread > 0] / spread[spread > 0]).mean())


def run(task, seed):
    started = time.process_time()
    agents = [SAPIN(task, seed=seed, migration=migration).learn(TASKS[task][0]) for migration in (True, False)]
    steps = fresh_steps(agents, task)
    found = [[model_error(agent, steps) for agent in agents], [score(agent, task, seed) for agent in agents]]
    print(f"  seed {seed}: {np.round(found, 2).tolist()}, {time.process_time() - started:.0f} s", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["Reacher-v5", "HalfCheetah-v5"])
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    for task in options.tasks:
        results = np.transpose([run(task, seed) for seed in range(options.seeds)], (1, 2, 0))
        for measure, (moving, fixed) in zip(("model error %", "return"), results, strict=True):
            columns = {"migrating": moving, "fixed": fixed, "difference": moving - fixed}
            shown = {name: np.round(estimate(values, "mean")[:3], 2).tolist() for name, values in columns.items()}
            print(f"{task}, {measure}, mean with its 95% interval: {shown}")
