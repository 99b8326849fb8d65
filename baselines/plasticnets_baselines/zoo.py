"""Settings tuned for each task, as RL Baselines3 Zoo gives them."""

from dataclasses import dataclass, field
from typing import Any

from stable_baselines3.common.utils import LinearSchedule


@dataclass(frozen=True)
class Recipe:
    budget: int = 100_000
    settings: dict[str, Any] = field(default_factory=dict)
    envs: int = 1
    normalise: str = ""  # "observations", or "all" for the rewards too
    policy: str = "MlpPolicy"


def _falling(start: float) -> LinearSchedule:
    return LinearSchedule(start, 0.0, 1.0)


def _dqn(budget: int, *values: float) -> Recipe:
    names = "learning_rate batch_size buffer_size learning_starts gamma target_update_interval train_freq"
    names += " gradient_steps exploration_fraction exploration_final_eps"
    return Recipe(budget, dict(zip(names.split(), values, strict=True), policy_kwargs={"net_arch": [256, 256]}))


def _ars(budget: int, directions: int) -> Recipe:
    settings = {"learning_rate": 0.018, "n_delta": directions, "n_top": 1, "delta_std": 0.1, "zero_policy": False}
    return Recipe(budget, settings | {"policy_kwargs": {"net_arch": [16]}}, normalise="observations")


_PPO_CARTPOLE = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
_PPO_PENDULUM = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4}
_A2C_PENDULUM = {"n_steps": 8, "gae_lambda": 0.9, "vf_coef": 0.4, "gamma": 0.9, "learning_rate": _falling(7e-4)}
_A2C_PENDULUM |= {"use_sde": True, "policy_kwargs": {"log_std_init": -2, "ortho_init": False}}
_OFF_POLICY: dict[str, Any] = {"learning_starts": 10_000}
_WIDE = _OFF_POLICY | {"policy_kwargs": {"net_arch": [400, 300]}}
_WALKER = _OFF_POLICY | {"learning_rate": 7.3e-4, "buffer_size": 300_000, "gamma": 0.98, "tau": 0.02, "use_sde": True}
_WALKER |= {"train_freq": 64, "gradient_steps": 64, "policy_kwargs": {"log_std_init": -3, "net_arch": [400, 300]}}
_SAC_AND_TQC = {
    "Pendulum-v1": Recipe(20_000, {"learning_rate": 1e-3}),
    "LunarLanderContinuous-v3": Recipe(500_000, _WIDE | {"learning_rate": _falling(7.3e-4), "tau": 0.01}),
    "BipedalWalker-v3": Recipe(500_000, _WALKER),
    "Swimmer-v5": Recipe(1_000_000, _OFF_POLICY | {"gamma": 0.9999}),
    **{f"{name}-v5": Recipe(1_000_000, _OFF_POLICY) for name in ("HalfCheetah", "Walker2d", "Ant")},
}

RECIPES = {
    **{(algorithm, task): recipe for algorithm in ("sac", "tqc") for task, recipe in _SAC_AND_TQC.items()},
    ("sac", "Hopper-v5"): Recipe(1_000_000, _OFF_POLICY),
    ("tqc", "Hopper-v5"): Recipe(1_000_000, _OFF_POLICY | {"top_quantiles_to_drop_per_net": 5}),
    ("ppo", "CartPole-v1"): Recipe(
        100_000, _PPO_CARTPOLE | {"learning_rate": _falling(1e-3), "clip_range": _falling(0.2)}, 8
    ),
    ("ppo", "Acrobot-v1"): Recipe(1_000_000, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}, 16, "all"),
    ("ppo", "MountainCar-v0"): Recipe(1_000_000, {"n_steps": 16, "gae_lambda": 0.98, "n_epochs": 4}, 16, "all"),
    ("ppo", "Pendulum-v1"): Recipe(100_000, _PPO_PENDULUM, 4),
    ("a2c", "CartPole-v1"): Recipe(500_000, envs=8),
    ("a2c", "Acrobot-v1"): Recipe(500_000, envs=16, normalise="all"),
    ("a2c", "MountainCar-v0"): Recipe(1_000_000, envs=16, normalise="all"),
    ("a2c", "Pendulum-v1"): Recipe(1_000_000, _A2C_PENDULUM, 8, "all"),
    ("dqn", "CartPole-v1"): _dqn(50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    ("dqn", "Acrobot-v1"): _dqn(100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    ("dqn", "MountainCar-v0"): _dqn(120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    ("ars", "CartPole-v1"): Recipe(50_000, {"n_delta": 2}, policy="LinearPolicy"),
    ("ars", "Acrobot-v1"): _ars(500_000, 4),
    ("ars", "MountainCar-v0"): _ars(500_000, 8),
    ("ars", "Pendulum-v1"): _ars(2_000_000, 4),
}
