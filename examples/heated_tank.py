"""From a log file to an exported controller: a heated tank that a hand-tuned PID controller has been running."""

import runpy
import tempfile
from pathlib import Path

import numpy as np

from plasticnets import SAPIN
from plasticnets_baselines.pid import BY_HAND, TUNED, TankPID, episode, mean_return
from plasticnets_envs import HeatedTank

with tempfile.TemporaryDirectory() as folder:
    log_file, policy_file = Path(folder, "log.csv"), Path(folder, "policy.py")

    # Your plant's log goes here. The noise on the actions is what shows their effect.
    steps = [np.hstack(step) for run in range(25) for step in episode(TankPID(BY_HAND), run, dither=0.2)]
    np.savetxt(log_file, steps, delimiter=",")

    # Five sensors, two actions, the reward, the five sensors a step later, and the two flags.
    columns = np.hsplit(np.loadtxt(log_file, delimiter=","), [5, 7, 8, 13, 14])
    agent = SAPIN(observation_space=HeatedTank().observation_space, action_space=HeatedTank().action_space, seed=0)
    agent.remember(*columns).reflect(rounds=6)
    print(agent.diagnose())

    agent.export(policy_file)
    predict = runpy.run_path(str(policy_file))["predict"]  # on the plant's computer: from policy import predict

old, tuned, new = map(mean_return, [lambda: TankPID(BY_HAND), lambda: TankPID(TUNED), lambda: predict])
print(f"Mean return: {old:.0f} for the logged PID, {tuned:.0f} for a tuned one, and {new:.0f} for the exported policy")
print(f"It saves {max(1 - new / old, 0):.0%} of the logged controller's cost")
