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

    def __init__(self, env: Any, spans: dict[str | None, slice]) -> None:
        found = (each for each in _wrappers(env) if vars(each).get("norm_obs", "obs_rms" in vars(each)))
        self.wrapper: Any = next(found, None)
        self.spans = spans

    def _parts(self) -> dict[Any, Any]:
        statistics = self.wrapper.obs_rms
        return statistics if isinstance(statistics, dict) else {None: statistics}

    def undo(self, rows: np.ndarray) -> None:
        for key, part in self._parts().items():
            values = rows[:, self.spans[key]]
            values *= np.resize(np.sqrt(part.var + self.wrapper.epsilon), values.shape[1])  # frames may be stacked
            values += np.resize(part.mean, values.shape[1])

    def state(self) -> list[dict[str, Any]]:
        return [vars(part) for part in self._parts().values()] if self.wrapper else []

    def restore(self, state: list[dict[str, Any]]) -> None:
        """A wrapper that has seen nothing yet goes on from the saved statistics."""
        for part, saved in zip(self._parts().values() if self.wrapper else (), state, strict=False):
            if part.count < 1:
                part.mean, part.var = (checks.array(name, saved[name], np.shape(part.var)) for name in ("mean", "var"))
                part.count = checks.number("count", saved["count"], 0)
