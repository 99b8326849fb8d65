"""What all networks share: input is checked and taken in chunks, and buffers stay float32."""

import copy
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets.tensors import is_plain

CHUNK_VALUES = 2**22  # samples are taken in chunks of about this many values, so that working memory stays flat
_ROOMIER = 32  # a GPU needs larger chunks to be busy
_NO_MODULATORS = torch.zeros(1, 1, 2, dtype=torch.float32, device="cpu")


class Chunked(nn.Module):
    """A `Network`, given `simulate` and `checked`."""

    driver: str
    signals: tuple[str, ...]
    state_type: Any
    checked: Callable[[Tensor], Tensor]  # the input as `simulate` takes it
    simulate: Callable[..., tuple[dict[str, Tensor], Any]]  # with the arguments of `Driven.drive`, less the first
    state_shapes: list[tuple[int, ...]]  # of each part of the state, for one sample
    state_dtypes: tuple[torch.dtype, ...] = (torch.float32,) * 4
    neurons: int
    out_features: int
    torch_values: int  # roughly how many the torch driver holds for each sample, besides its input and result

    def keep(self, arrays: dict[str, np.ndarray], persistent: bool = True, device: Any = "cpu") -> None:
        with torch.inference_mode(False):
            for name, array in arrays.items():
                self.register_buffer(name, torch.tensor(np.asarray(array, order="C"), device=device), persistent)

    @property
    def tensors(self) -> dict[str, Any]:
        return self._buffers  # the public ways would add half to a `step`

    def with_buffers(self, buffers: list[Tensor]) -> Self:
        twin = copy.copy(self)
        twin._buffers = dict(zip(self.tensors, buffers, strict=True))
        return twin

    @property
    def device(self) -> torch.device:
        return next(iter(self.tensors.values())).device

    def is_fused(self, inputs: Tensor) -> bool:
        return self.driver == "auto" and inputs.is_cpu

    def working_values(self, inputs: Tensor, ticks: int, each_tick: bool) -> int:
        return 0 if self.is_fused(inputs) else self.torch_values

    def check_device(self, inputs: Tensor) -> None:
        if inputs.device != self.device:
            raise ValueError(f"input is on {inputs.device}, and the network on {self.device}")

    def _no_modulators(self, inputs: Tensor) -> Tensor:
        self.check_device(inputs)
        return _NO_MODULATORS if inputs.is_cpu else _NO_MODULATORS.to(inputs.device)

    def features(self, inputs: Tensor, ticks: int, each_tick: bool) -> Tensor:
        modulators, kind = self._no_modulators(inputs), ("summary", "features")[each_tick]
        shape = (len(inputs), *[ticks] * each_tick, self.out_features)
        working = self.working_values(inputs, ticks, each_tick)
        room = CHUNK_VALUES * (1 if inputs.is_cpu else _ROOMIER)
        chunk = room // (math.prod(inputs.shape[1:]) + working + math.prod(shape[1:]))
        chunk = max(torch.get_num_threads(), chunk)

        def simulated(part: Tensor) -> Tensor:
            return self.simulate(self.checked(part), modulators, ticks, None, (kind,), False)[0][kind]

        if len(inputs) <= chunk or (not working and is_plain(inputs, torch.float32)):  # the latter needs no copy
            return self.finished(simulated(inputs))
        # NumPy asks for huge pages, and wakes none of torch's threads, which would go on spinning beside ours.
        result: Any = np.empty(shape, np.float32) if inputs.is_cpu else modulators.new_empty(shape)
        for first in range(0, len(inputs), chunk):
            result[first : first + chunk] = simulated(inputs[first : first + chunk])
        return self.finished(torch.as_tensor(result, device=inputs.device))

    def advance(
        self, inputs: Tensor, modulators: Tensor | None, ticks: int, state: Any, record: tuple[str, ...]
    ) -> tuple[dict[str, Tensor], Any]:
        silence = self._no_modulators(inputs)
        modulators = silence if modulators is None else modulators
        state = None if state is None else self.checked_state(state, inputs.shape[0], inputs.device)
        traces, state = self.simulate(self.checked(inputs), modulators, ticks, state, record, True)
        if "features" in traces:
            self.finished(traces["features"])
        return traces, state

    def checked_state(self, state: Any, batch: int, device: torch.device) -> Any:
        if type(state) is not self.state_type:
            raise ValueError(f"state must be None or come from this network, not {type(state).__name__}")
        parts = []
        for part, shape, dtype in zip(state, self.state_shapes, self.state_dtypes, strict=True):
            if not isinstance(part, Tensor) or part.shape != (batch, *shape) or part.device != device:
                raise ValueError(f"state must come from this network, on {device}, and a batch of {batch}")
            parts.append(part if is_plain(part, dtype) else part.detach().to(dtype).contiguous())
        return state._make(parts)

    def finished(self, features: Tensor) -> Tensor:
        """The last step from what `simulate` gives to the features, in place."""
        return features

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a move to another device, but no change of precision, which would change the spikes."""

        def move(buffer: Tensor) -> Tensor:
            moved = fn(buffer)
            return moved if moved.dtype == buffer.dtype else buffer.to(moved.device)

        with torch.inference_mode(False):
            return super()._apply(move, recurse)
