"""Running normalisers drift, so SAPIN undoes them and learns in the environment's own units."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plasticnets import checks


def _wrappers(env: Any) -> Iterator[Any]:
    while env is not None:
        yield env
        env = vars(env).get("venv", vars(env).get("env"))


def reward_normaliser(env: Any) -> Any:
    """An SB3 VecNormalize or a Gymnasium NormalizeReward that scales the rewards of `env`, or None."""
    return next((each for each in _wrappers(env) if vars(each).get("norm_reward", "return_rms" in vars(each))), None)


def own_reward(normaliser: Any, reward: Any) -> Any:
    if hasattr(normaliser, "get_original_reward"):
        return normaliser.get_original_reward()
    return reward * np.sqrt(normaliser.return_rms.var + normaliser.epsilon)


class Normaliser:
    """The live statistics of an SB3 VecNormalize or a Gymnasium NormalizeObservation around `env`, if it has one."""

    def __init__(self, spans: dict[str | None, slice]) -> None:
        self.spans = spans
        self.wrapper: Any = None
        self.saved: list[dict[str, Any]] = []  # a loaded agent's statistics, until it has an environment
        self.ignored = False  # an agent of format 1 learned on observations as they came

    @property
    def matters(self) -> bool:
        return self.wrapper is not None or bool(self.saved)

    def attach(self, env: Any) -> None:
        """A wrapper that has seen nothing yet goes on from the statistics so far."""
        if self.ignored:
            return
        found = (each for each in _wrappers(env) if vars(each).get("norm_obs", "obs_rms" in vars(each)))
        wrapper = next(found, None)
        for part, saved in zip(_parts(wrapper).values(), self.state() or (), strict=False):
            if part.count < 1:
                part.mean, part.var = (checks.array(name, saved[name], np.shape(part.var)) for name in ("mean", "var"))
                part.count = checks.number("count", saved["count"], 0)
        self.wrapper, self.saved = wrapper, []

    def undo(self, rows: np.ndarray) -> None:
        if self.saved:
            raise ValueError(
                "this agent learned behind a normalising wrapper, and cannot tell whether these observations are "
                "normalised: give the environment that they come from, wrapped or not, to SAPIN.load or set_env"
            )
        for key, part in _parts(self.wrapper).items():
            values = rows[:, self.spans[key]]
            values *= np.resize(np.sqrt(part.var + self.wrapper.epsilon), values.shape[1])  # frames may be stacked
            values += np.resize(part.mean, values.shape[1])

    def state(self) -> list[dict[str, Any]] | None:
        return None if self.ignored else [vars(part) for part in _parts(self.wrapper).values()] or self.saved

    def restore(self, state: list[dict[str, Any]] | None) -> None:
        self.saved, self.ignored = state or [], state is None


def _parts(wrapper: Any) -> dict[Any, Any]:
    statistics = {} if wrapper is None else wrapper.obs_rms
    return statistics if isinstance(statistics, dict) else {None: statistics}
