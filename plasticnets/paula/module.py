"""PAULA as a torch module: the door through which all input passes."""

import dataclasses
import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from plasticnets import checkpoint, checks
from plasticnets.paula import opaque, topology
from plasticnets.paula.batches import batches_of
from plasticnets.paula.competitive import CompetitiveNetwork
from plasticnets.paula.layers import LAYERS
from plasticnets.paula.published import PublishedNetwork
from plasticnets.paula.settings import MAX_TICKS, PRESETS, DefaultSettings, PaperSettings
from plasticnets.tensors import arrays_of, as_float, as_tensor, check_values, load_arrays

MAX_INPUT_SIZE = 2**24
MAX_RESULT_VALUES = 2**32  # 16 GiB
_CHUNK_VALUES = 2**22  # samples are taken in chunks of about this many values, so that working memory stays flat
_NO_MODULATORS = torch.zeros(1, 1, 2, dtype=torch.float32, device="cpu")


class Trace(NamedTuple):
    """What `run` recorded, each (batch, ticks, neurons) or None, and the state from which it can go on."""

    state: Any
    features: Any = None  # (batch, ticks, out_features)
    spikes: Any = None
    potential: Any = None
    window: Any = None
    rate: Any = None
    r: Any = None
    b: Any = None


class PAULA(nn.Module):
    """Spiking neurons as a feature extractor, with buffers and no parameters.

    `input_shape` is (channels, height, width), (height, width) or (n,). `preset` is "default", "paper-neuron",
    "paper-dense" or "paper-conv"; other keywords replace single settings of it.
    """

    network: Any

    def __init__(
        self,
        input_shape: tuple[int, ...] = (1, 28, 28),
        *,
        preset: str = "default",
        seed: int | None = 0,
        graph: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.input_shape = tuple(checks.array("input_shape", input_shape, (None,), np.int64, 1).tolist())
        checks.integer("the length of input_shape", len(self.input_shape), 1, 3)
        self.input_size = checks.integer("the size of input_shape", math.prod(self.input_shape), 1, MAX_INPUT_SIZE)
        self.preset, self.settings = preset, checks.configure(PRESETS, preset, settings)
        self.seed = int(np.random.default_rng().integers(2**31)) if seed is None else checks.integer("seed", seed)
        if isinstance(self.settings, PaperSettings):
            rng = np.random.default_rng(self.seed)
            graph = topology.stack(self.settings, self.input_shape, rng) if graph is None else graph
            self.network = PublishedNetwork(self.settings, self.input_size, graph, rng)
        elif isinstance(self.settings, DefaultSettings) and graph is None:
            self.network = CompetitiveNetwork(self.settings, self.input_shape, self.seed)
        else:
            raise ValueError("a graph needs a paper-* preset: use PAULA.from_graph")
        self.out_features: int = self.network.out_features
        self.neurons: int = self.network.neurons
        self._description = json.dumps(self._describe() | {"buffers": list(self.network.tensors)})

    @property
    def _network(self) -> Any:
        return self._modules["network"]  # several times quicker than the attribute

    @classmethod
    def from_graph(cls, input_shape: tuple[int, ...] | None = None, **arrays_and_settings: Any) -> Self:
        """Any network of published neurons. The arrays are those of `topology.ARRAYS`; missing ones are drawn."""
        graph = {name: arrays_and_settings.pop(name) for name in topology.ARRAYS if name in arrays_and_settings}
        if input_shape is None:
            sources = checks.array("synapse_input", graph.get("synapse_input", []), (None,), np.int64)
            input_shape = (int(sources.max(initial=0)) + 1,)
        settings: dict[str, Any] = {"preset": "paper-dense", "layers": ()} | arrays_and_settings
        return cls(input_shape, graph=graph, **settings)

    def fit(self, data: Any) -> Self:
        """Learn afresh from a tensor, an array, a Dataset or a DataLoader. The paper-* presets keep nothing."""
        return self._learn(data, afresh=True)

    def partial_fit(self, data: Any) -> Self:
        """Go on learning from more data."""
        return self._learn(data, afresh=False)

    def _learn(self, data: Any, afresh: bool) -> Self:
        if isinstance(self.network, CompetitiveNetwork):
            batches = batches_of(data, min(512, 1 + _CHUNK_VALUES // self.input_size))
            self.network.learn((self._checked(self._series(batch)[0].cpu()).numpy() for batch in batches), afresh)
        return self

    def forward(self, x: Tensor) -> Tensor:
        """A summary over time, (batch, out_features), of (batch, *input_shape) or (batch, ticks, *input_shape)."""
        return self._features(x, None, "summary")

    def sequence(self, x: Tensor, ticks: int | None = None) -> Tensor:
        """The features at each tick, (batch, ticks, out_features)."""
        return self._features(x, ticks, "features")

    def _features(self, x: Tensor, ticks: int | None, kind: str) -> Tensor:
        series, ticks = self._series(x, ticks)
        network, width = self._network, self.out_features
        if torch.compiler.is_compiling():
            buffers = list(network.buffers())
            return opaque.features(x.detach(), buffers, self._description, ticks, width, kind == "features")
        shape = (len(series), ticks, width) if kind == "features" else (len(series), width)
        checks.integer("the number of values in the result", math.prod(shape), 0, MAX_RESULT_VALUES)
        modulators = self._modulators(None, series, ticks)
        values_a_sample = series.shape[1] * self.input_size + network.working_size(series)
        chunk = max(torch.get_num_threads(), _CHUNK_VALUES // (values_a_sample + math.prod(shape[1:])))
        ready = network.is_fused(series) and series.dtype is torch.float32 and series.is_contiguous()  # needs no copy

        def simulated(part: Tensor) -> Tensor:
            return network.simulate(self._checked(part), modulators, ticks, None, (kind,), False)[0][kind]

        if ready or len(series) <= chunk:
            return network.finished(simulated(series))
        # NumPy asks for huge pages, and wakes none of torch's threads, which would go on spinning beside ours.
        result: Any = np.empty(shape, np.float32) if series.is_cpu else modulators.new_empty(shape)
        for first in range(0, len(series), chunk):
            result[first : first + chunk] = simulated(series[first : first + chunk])
        return network.finished(torch.as_tensor(result, device=series.device))

    def run(
        self,
        x: Tensor,
        ticks: int | None = None,
        *,
        state: Any = None,
        modulators: Tensor | None = None,
        record: Iterable[str] | None = None,
    ) -> Trace:
        """Tick through a constant input or a series, from rest or from `state`, which is left as it was.

        `modulators` is (2,), (batch, 2) or (batch, ticks, 2). `record` names the fields of `Trace` to fill:
        by default the spikes, the potential and, where there is one, the window.
        """
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.run)(x, ticks, state=state, modulators=modulators, record=record)
        series, ticks = self._series(x, ticks)
        offered = (*self.network.signals, "features")
        if record is None:
            record = [name for name in ("spikes", "potential", "window") if name in offered]
        names = tuple(dict.fromkeys([record] if isinstance(record, str) else record))
        for name in names:
            checks.one_of("name in record", name, offered)
        width = sum(self.out_features if name == "features" else self.neurons for name in names)
        checks.integer("the number of recorded values", len(series) * ticks * width, 0, MAX_RESULT_VALUES)
        traces, state = self._advance(series, ticks, state, modulators, names)
        return Trace(state, **traces)

    def step(self, x: Tensor, state: Any = None, modulators: Tensor | None = None) -> tuple[Tensor, Any]:
        """One tick of a stream: the features, (batch, out_features), and the state to pass to the next call."""
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.step)(x, state, modulators)
        traces, state = self._advance(self._series(x, 1)[0], 1, state, modulators, ("features",))
        return traces["features"].squeeze_(1), state

    def _advance(self, series: Tensor, ticks: int, state: Any, modulators: Any, record: tuple[str, ...]) -> Any:
        network = self._network
        modulators = self._modulators(modulators, series, ticks)
        state = None if state is None else network.checked_state(state, series.shape[0], series.device)
        traces, state = network.simulate(self._checked(series), modulators, ticks, state, record, True)
        if "features" in traces:
            network.finished(traces["features"])
        return traces, state

    def _series(self, x: Any, ticks: int | None = None) -> tuple[Tensor, int]:
        """`x` as (batch, ticks or 1, input size), and the number of ticks to run."""
        x = as_tensor("input", x)
        shape = tuple(x.shape)
        leading = len(shape) - len(self.input_shape)
        if leading not in (1, 2) or shape[leading:] != self.input_shape:
            inner = ", ".join(map(str, self.input_shape))
            raise ValueError(f"input must have shape (batch, {inner}) or (batch, ticks, {inner}), not {shape}")
        if leading == 1:
            ticks = self.settings.ticks if ticks is None else checks.integer("ticks", ticks, 1, MAX_TICKS)
            return x.reshape(shape[0], 1, self.input_size), ticks
        if ticks not in (None, shape[1]) or not shape[1]:
            raise ValueError(f"input of shape {shape} is a series of {shape[1]} ticks, not {ticks or 'one or more'}")
        return x.reshape(*shape[:2], self.input_size), shape[1]

    def _checked(self, series: Tensor) -> Tensor:
        series = as_float(series)
        check_values("input", series, self._network.signed)
        return series

    def _modulators(self, given: Any, series: Tensor, ticks: int) -> Tensor:
        """(batch or 1, ticks or 1, 2)"""
        device = self._network.device
        if series.device != device:
            raise ValueError(f"input is on {series.device}, and the network on {device}")
        if given is None:
            return _NO_MODULATORS if series.is_cpu else _NO_MODULATORS.to(device)
        values, batch = as_float(as_tensor("modulators", given)).to(device), len(series)
        if values.shape not in ((2,), (batch, 2), (batch, ticks, 2), (1, ticks, 2)):
            raise ValueError(
                f"modulators must have shape (2,), ({batch}, 2) or ({batch}, {ticks}, 2), not {tuple(values.shape)}"
            )
        check_values("modulators", values)
        return values if values.ndim == 3 else values.reshape(-1, 1, 2)

    @property
    def graph(self) -> dict[str, np.ndarray]:
        """A copy of a paper-* network's arrays, as `from_graph` takes them."""
        return {name: getattr(self.network, name).cpu().numpy().copy() for name in topology.ARRAYS}

    @property
    def filters(self) -> Tensor:
        """The default preset's filters, (maps, channels, size, size)."""
        network = self.network
        size, channels = network.kernel_size, network.image_shape[0]
        return network.filters.T.reshape(network.maps, -1, size, size)[:, :channels].clone()

    def extra_repr(self) -> str:
        return f"{self.input_shape}, preset={self.preset!r}, neurons={self.neurons}, out_features={self.out_features}"

    def _describe(self) -> dict[str, Any]:
        settings = dataclasses.asdict(self.settings)
        if isinstance(self.settings, PaperSettings):
            settings["layers"] = [
                [type(layer).__name__, *map(_plain, dataclasses.astuple(layer))] for layer in self.settings.layers
            ]
        return {"input_shape": self.input_shape, "preset": self.preset, "seed": self.seed, "settings": settings}

    def state(self) -> dict[str, Any]:
        """What `save` writes and `restore` reads."""
        return self._describe() | {"arrays": arrays_of(self.network)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        settings, graph = dict(state["settings"]), None
        if "layers" in settings:
            settings["layers"] = [LAYERS[name](*arguments) for name, *arguments in settings["layers"]]
            graph = {name: state["arrays"][name] for name in topology.ARRAYS}
        module = cls(state["input_shape"], preset=state["preset"], seed=state["seed"], graph=graph, **settings)
        if graph is None:
            load_arrays(module.network, state["arrays"])
        return module

    def save(self, path: checkpoint.FilePath) -> None:
        checkpoint.save(path, "PAULA", self.state())

    @classmethod
    def load(cls, path: checkpoint.FilePath) -> Self:
        return checkpoint.load(path, "PAULA", cls.restore)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
