"""How both networks are driven: in chunks, by a fused kernel over threads or by the torch tick."""

import copy
import functools
import math
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets.paula.equations import constants_of
from plasticnets.paula.settings import NeuronSettings
from plasticnets.paula.simd.threads import in_parallel
from plasticnets.paula.values import FEWEST_PIXELS, Extent, on_fitted_scale
from plasticnets.tensors import as_float, check_values, is_plain

CHUNK_VALUES = 2**22  # samples are taken in chunks of about this many values, so that working memory stays flat
_NO_MODULATORS = torch.zeros(1, 1, 2, dtype=torch.float32, device="cpu")
_IN_NUMPY = {torch.float32: np.float32, torch.uint8: np.uint8}


@functools.cache
def _signals_in(record: tuple[str, ...], signals: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    names = [name for name in record if name in signals]
    return names, np.array([signals.index(name) for name in names], np.int64)


class Driven(nn.Module):
    """A `Network` whose buffers stay float32, with NumPy views of them for the kernels."""

    signals: tuple[str, ...]
    signed: bool  # whether it takes negative input
    state_type: Any
    simulate: Callable[..., tuple[dict[str, Tensor], Any]]  # with the arguments of `drive`, less the first
    viewed: tuple[str, ...]  # the buffers that the fused driver reads
    state_shapes: list[tuple[int, ...]]  # of each part of the state, for one sample
    state_dtypes: tuple[torch.dtype, ...] = (torch.float32,) * 4
    neurons: int
    out_features: int
    tick_cost: int  # of one sample, in the units of `in_parallel`
    torch_values: int  # roughly how many the torch driver holds for each sample, besides its input and result

    def __init__(self, settings: NeuronSettings, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.driver, self.constants = settings.driver, constants_of(settings)
        self._constant_array = np.array(self.constants, np.float32)
        self._viewed: tuple[list[int], Any] = ([], None)
        self.takes_pictures = len(shape) > 1 or shape[0] >= FEWEST_PIXELS
        self.keep({"extent": np.array(Extent(), np.float32)})

    @property
    def fitted_extent(self) -> Extent:
        return Extent(*self.tensors["extent"].tolist())

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        held = {name: state_dict[prefix + name] for name in self.tensors if prefix + name in state_dict}
        if held and "extent" not in held:
            state_dict |= {prefix + name: value for name, value in self._lacking_in_format_1(held).items()}
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _lacking_in_format_1(self, held: dict[str, Tensor]) -> dict[str, Tensor]:
        return {"extent": torch.tensor(Extent(divides_bytes=True))}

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

    def rescaled(self, inputs: Tensor) -> Tensor:
        if not self.takes_pictures and inputs.dtype is not torch.uint8:
            return inputs
        extent = self.fitted_extent
        if extent.divides_bytes:
            return as_float(inputs) / 255 if inputs.dtype is torch.uint8 else inputs
        return on_fitted_scale(inputs, extent) if self.takes_pictures else inputs

    def centred(self, inputs: Tensor) -> Tensor:
        return inputs

    def checked(self, inputs: Tensor) -> Tensor:
        inputs = as_float(self.centred(self.rescaled(inputs)))
        check_values("input", inputs, self.signed)
        return inputs

    def _no_modulators(self, inputs: Tensor) -> Tensor:
        if inputs.device != self.device:
            raise ValueError(f"input is on {inputs.device}, and the network on {self.device}")
        return _NO_MODULATORS if inputs.is_cpu else _NO_MODULATORS.to(inputs.device)

    def features(self, inputs: Tensor, ticks: int, each_tick: bool) -> Tensor:
        modulators, fused, kind = self._no_modulators(inputs), self.is_fused(inputs), ("summary", "features")[each_tick]
        shape = (len(inputs), *[ticks] * each_tick, self.out_features)
        working = 0 if fused else self.torch_values // (1 if inputs.is_cpu else 16)
        chunk = CHUNK_VALUES // (math.prod(inputs.shape[1:]) + working + math.prod(shape[1:]))
        chunk = max(torch.get_num_threads(), chunk)

        def simulated(part: Tensor) -> Tensor:
            return self.simulate(self.checked(part), modulators, ticks, None, (kind,), False)[0][kind]

        if len(inputs) <= chunk or (fused and is_plain(inputs, torch.float32)):  # the latter needs no copy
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

    def _zero_state(self) -> Any:
        parts = zip(self.state_shapes, self.state_dtypes, strict=True)
        return self.state_type(*[np.zeros((1, *shape), _IN_NUMPY[dtype]) for shape, dtype in parts])

    def drive(
        self,
        simulate: Callable[..., None],
        inputs: np.ndarray,
        modulators: Tensor,
        ticks: int,
        state: Any,
        record: tuple[str, ...],
        carry: bool,
    ) -> tuple[dict[str, Tensor], Any]:
        """Run a fused driver over threads. Returns what is in `record` and, if asked to `carry` it, the state."""
        batch, (signals, recorded) = len(inputs), _signals_in(record, self.signals)
        traces = np.empty((len(signals), batch, ticks, self.neurons), np.float32)
        features = np.empty((batch * ("features" in record), ticks, self.out_features), np.float32)
        summary = np.zeros((batch * ("summary" in record), self.out_features), np.float32)
        # Plain tuples, which numba takes in more quickly than named ones.
        before = tuple(self._at_rest() if state is None else map(Tensor.numpy, state))
        after = tuple([np.empty((batch * carry, *part.shape[1:]), part.dtype) for part in before])
        given = inputs, ticks, before, self.fused()[0], self._constant_array, modulators.numpy(), after
        in_parallel(simulate, batch, ticks * self.tick_cost, *given, recorded, traces, features, summary)
        results = {"features": features, "summary": summary}
        for row, name in enumerate(signals):
            results[name] = traces[row]
        state = self.state_type._make(map(torch.from_numpy, after)) if carry else None
        return {name: torch.from_numpy(results[name]) for name in record}, state

    def finished(self, features: Tensor) -> Tensor:
        """The last step from what `simulate` gives to the features, in place."""
        return features

    def fused(self) -> Any:
        """What the fused driver reads, structure first. It shares the buffers' memory, and is renewed if they move."""
        addresses = list(map(Tensor.data_ptr, map(self.tensors.__getitem__, self.viewed)))
        if addresses != self._viewed[0]:
            self._viewed = addresses, self._view({name: self.tensors[name].numpy() for name in self.viewed})
        return self._viewed[1]

    def _view(self, arrays: dict[str, np.ndarray]) -> Any:
        raise NotImplementedError

    def _at_rest(self) -> Any:
        """The state of one sample before its first tick, as arrays."""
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

    def __init__(self, network: Driven, record: tuple[str, ...], batch: int, ticks: int) -> None:
        widths = dict.fromkeys(network.signals, network.neurons) | {"features": network.out_features}
        self.traces = {
            name: torch.empty(batch, ticks, widths[name], dtype=torch.float32, device=network.device)
            for name in record
            if name != "summary"
        }

    def add(self, tick: int, values: dict[str, Tensor]) -> None:
        for name, trace in self.traces.items():
            trace[:, tick] = values[name]


@functools.cache
def compiled(function: Callable, device_type: str) -> Callable:
    """A tick fused by torch.compile and, on CUDA, replayed as a CUDA graph."""
    if device_type != "cuda":
        return torch.compile(function)
    graphed = torch.compile(function, mode="reduce-overhead")

    def replay(*arguments: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        state, signals = graphed(*arguments)
        # The next replay overwrites the graph's outputs.
        return type(state)(*[part.clone() for part in state]), tuple(signal.clone() for signal in signals)

    return replay


def driver_of(function: Callable, driver: str, device: torch.device) -> Callable:
    fuse = driver == "compiled" or (driver == "auto" and device.type == "cuda" and find_spec("triton") is not None)
    return compiled(function, device.type) if fuse else function
