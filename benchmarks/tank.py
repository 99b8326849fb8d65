"""The heated tank: SAPIN from a log, beside a PID controller whose gains are searched for, and SAC."""

import time
from functools import partial

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize
from stable_baselines3 import SAC

from plasticnets import SAPIN
from plasticnets_baselines.pid import BY_HAND, TUNED, TankPID, episode, mean_return

TASK, EPISODES, STEPS = "HeatedTank-v0", 25, 5000
TUNING_SEEDS, SEEDS = range(2000, 2010), range(3)


def score(agent, scaled=np.asarray):
    return mean_return(lambda: lambda observation: agent.predict(scaled(observation), deterministic=True)[0])


def tuned_gains():
    def cost(logarithms):
        return -mean_return(partial(TankPID, np.exp(logarithms)), TUNING_SEEDS)

    start = np.log([5, 0.3, 0.2, 0.01, 1, 0.5])
    simplex = np.vstack([start, start + np.eye(6)])
    return np.exp(minimize(cost, start, method="Nelder-Mead", options={"maxfev": 300, "initial_simplex": simplex}).x)


def sapin(seed, dither):
    log = [step for day in range(EPISODES) for step in episode(TankPID(BY_HAND), EPISODES * seed + day, dither)]
    began = time.process_time()
    agent = SAPIN(TASK, seed=seed).remember(*zip(*log, strict=True)).reflect()
    seconds = time.process_time() - began
    print(f"SAPIN, seed {seed}, dither {dither}: {score(agent):.1f} from the log, in {seconds:.0f} s of CPU")
    return agent


def sac(seed):
    def scaled(observation):
        return np.float32((observation - (0.5, 45, 0.5, 0.65, 45)) / (0.2, 8, 0.3, 0.2, 8))

    env = gym.wrappers.TransformObservation(gym.make(TASK), scaled, gym.spaces.Box(-9, 9, (5,)))
    model = SAC("MlpPolicy", env, 1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=seed)
    for _ in range(2):
        model.learn(STEPS, reset_num_timesteps=False)
        print(f"SAC, seed {seed}: {score(model, scaled):.1f} after {model.num_timesteps:,} steps")


def main(_):
    print("the gains found:", tuned_gains().round(4))
    for name, gains in {"by hand": BY_HAND, "tuned": TUNED}.items():
        print(f"PID, {name}: {mean_return(partial(TankPID, gains)):.1f}")
    for seed in SEEDS:
        sapin(seed, 0.0)
        print(f"  and {score(sapin(seed, 0.2).learn(STEPS)):.1f} after {STEPS:,} steps of its own")
        sac(seed)
