"""How networks are driven: by a fused kernel over threads or by the torch tick."""

import functools
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets.paula.chunks import Chunked
from plasticnets.paula.equations import constants_of
from plasticnets.paula.settings import NeuronSettings
from plasticnets.paula.simd.threads import in_parallel
from plasticnets.paula.values import FEWEST_PIXELS, Extent, on_fitted_scale
from plasticnets.tensors import as_float, check_values

_IN_NUMPY = {torch.float32: np.float32, torch.uint8: np.uint8}


@functools.cache
def _signals_in(record: tuple[str, ...], signals: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    names = [name for name in record if name in signals]
    return names, np.array([signals.index(name) for name in names], np.int64)


class Driven(Chunked):
    """A network with a fused driver, whose kernels read NumPy views of its buffers."""

    signed: bool  # whether it takes negative input
    viewed: tuple[str, ...]  # the buffers that the fused driver reads
    tick_cost: int  # of one sample, in the units of `in_parallel`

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


class Recording:
    """Room for what a torch driver was asked to record, filled tick by tick."""

    def __init__(self, network: Chunked, record: tuple[str, ...], batch: int, ticks: int) -> None:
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
