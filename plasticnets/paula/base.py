"""What `PAULA` asks of a network."""

from typing import Any, Protocol, Self

import torch
from torch import Tensor


class Network(Protocol):
    """Inputs are (batch, ticks or 1, input size), and modulators (batch or 1, ticks or 1, 2)."""

    neurons: int
    out_features: int

    @property
    def signals(self) -> tuple[str, ...]: ...  # what it can record at each tick, besides "features"

    @property
    def device(self) -> torch.device: ...

    @property
    def tensors(self) -> dict[str, Tensor]: ...

    def with_buffers(self, buffers: list[Tensor]) -> Self: ...

    def features(self, inputs: Tensor, ticks: int, each_tick: bool) -> Tensor: ...

    def advance(
        self, inputs: Tensor, modulators: Tensor | None, ticks: int, state: Any, record: tuple[str, ...]
    ) -> tuple[dict[str, Tensor], Any]: ...
