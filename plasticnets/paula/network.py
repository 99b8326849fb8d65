"""What the two kinds of network share: buffers that stay float32, and NumPy views of them for the kernels."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets.paula.equations import constants_of
from plasticnets.paula.settings import NeuronSettings


class Network(nn.Module):
    signals: tuple[str, ...]  # what `simulate` can record at each tick, besides "features"
    signed: bool  # whether it takes negative input
    state_shapes: list[tuple[int, ...]]  # of each part of the state, for one sample
    neurons: int
    out_features: int

    def __init__(self, settings: NeuronSettings) -> None:
        super().__init__()
        self.driver, self.constants = settings.driver, constants_of(settings)
        self._viewed: tuple[list[int], Any] = ([], None)

    def keep(self, arrays: dict[str, np.ndarray], persistent: bool = True, device: Any = "cpu") -> None:
        with torch.inference_mode(False):
            for name, array in arrays.items():
                self.register_buffer(name, torch.tensor(np.asarray(array, order="C"), device=device), persistent)

    @property
    def tensors(self) -> dict[str, Any]:
        return self._buffers

    @property
    def device(self) -> torch.device:
        return next(iter(self._buffers.values())).device  # type: ignore[union-attr]

    def fused(self) -> Any:
        """What the fused driver reads. It shares the buffers' memory, and is made anew when they move."""
        addresses = list(map(Tensor.data_ptr, self.tensors.values()))
        if addresses != self._viewed[0]:
            self._viewed = addresses, self._view({name: buffer.numpy() for name, buffer in self.tensors.items()})
        return self._viewed[1]

    def _view(self, arrays: dict[str, np.ndarray]) -> Any:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_viewed": ([], None)}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move to another device, but no change of precision, which would change the spikes."""

        def move(buffer: Tensor) -> Tensor:
            moved = fn(buffer)
            return moved if moved.dtype == buffer.dtype else buffer.to(moved.device)

        with torch.inference_mode(False):
            return super()._apply(move, recurse)


class Recording:
    """Room for what a torch driver was asked to record, filled tick by tick."""

    def __init__(self, network: Network, record: tuple[str, ...], batch: int, ticks: int) -> None:
        widths = dict.fromkeys(network.signals, network.neurons) | {"features": network.out_features}
        self.traces = {
            name: torch.empty(batch, ticks, widths[name], dtype=torch.float32, device=network.device)
            for name in record
            if name != "summary"
        }

    def add(self, tick: int, values: dict[str, Tensor]) -> None:
        for name, trace in self.traces.items():
            trace[:, tick] = values[name]
