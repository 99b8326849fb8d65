"""What the default networks share: they are fitted, and remember the extent and origin of their data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from plasticnets import checks
from plasticnets.paula.competitive.tick import SIGNALS
from plasticnets.paula.drivers import Driven
from plasticnets.paula.settings import DefaultSettings
from plasticnets.paula.values import Extent, exact, origin_of, without_outliers

_THREAD_POOLS = ThreadpoolController()  # finding them takes milliseconds


def one_blas_thread() -> Any:
    """For the same sums whatever the thread count."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")


class Fitted(Driven):
    signals, signed = SIGNALS, True
    positive: tuple[str, ...]  # the learned arrays by which it divides

    def __init__(self, settings: DefaultSettings, shape: tuple[int, ...], channels: int, seed: int) -> None:
        super().__init__(settings, shape)
        self.settings, self.channels, self.seed = settings, channels, seed
        unlearned = self._unlearned()
        self.learned_names = unlearned._fields
        self.keep(unlearned._asdict() | {"origin": np.zeros(channels, np.float32)})
        self.register_load_state_dict_pre_hook(type(self)._check_state)

    def _unlearned(self) -> Any:
        """A named tuple of arrays, of which the first counts what has been seen."""
        raise NotImplementedError

    def _learned(self, old: Any, batches: Iterable[Tensor], rng: np.random.Generator) -> dict[str, Any]:
        """The arrays that change."""
        raise NotImplementedError

    @property
    def seen(self) -> int:
        return abs(self.tensors[self.learned_names[0]].tolist()[0])

    def _check_fitted(self) -> None:
        if not self.seen:
            raise ValueError("this PAULA has not been fitted: call fit(data) first, or use a paper-* preset")

    def _check_state(self, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
        for name in (*self.learned_names, "origin", "extent"):
            if prefix + name in state_dict:
                value = checks.array(name, state_dict[prefix + name].cpu().double(), tuple(self.tensors[name].shape))
                if (name in self.positive and value.min() <= 0) or (name == "scaling" and value[1].min() <= 0):
                    raise ValueError(f"{name} must be positive")

    def learn(self, batches: Iterable[Tensor], afresh: bool) -> None:
        """`batches` are (batch, ticks or 1, input size)."""
        old = self._unlearned()
        old = old if afresh else old._make(self.tensors[name].cpu().numpy() for name in old._fields)
        rng = np.random.default_rng([self.seed, 0 if afresh else self.seen, 1])
        with one_blas_thread():
            self.update(self._learned(old, batches, rng))

    def update(self, learned: dict[str, Any]) -> None:
        for name, array in learned.items():
            self.tensors[name].copy_(torch.as_tensor(array))

    def _surveyed(self, values: np.ndarray, first: bool) -> tuple[np.ndarray, dict[str, Any]]:
        """`values` (rows, channels, ...) ready to learn from, and their extent and origin: none for a lone sentinel."""
        values, others = without_outliers(values), (0, *range(2, values.ndim))
        extent, origin = Extent.of(values), self.tensors["origin"].cpu().numpy()
        if first:
            origin = origin_of(values.mean(others, np.float64), values.std(others, np.float64))
        elif extent.low == extent.high and self.fitted_extent.is_far_from(extent.low):
            return values, {}
        else:
            extent = self.fitted_extent.joined(extent)
        values = (values - np.expand_dims(origin, others)).astype(np.float32, copy=False)
        return values, {"extent": np.array(extent, np.float32), "origin": origin}

    def centred(self, inputs: Tensor) -> Tensor:
        origin = self.tensors["origin"]
        if not np.count_nonzero(origin.numpy(force=True)):
            return inputs
        return (exact(inputs).unflatten(-1, (len(origin), -1)) - origin[:, None]).flatten(-2)

    def resting(self, batch: int) -> Any:
        """The state before the first tick, as tensors."""
        parts = [torch.from_numpy(part).to(self.device) for part in self._at_rest()]
        return self.state_type(*[part.repeat_interleave(batch, 0) for part in parts])
