"""PAULA as a torch module: the door through which all input passes."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from plasticnets import checkpoint, checks
from plasticnets.paula import torch_op
from plasticnets.paula.base import Network
from plasticnets.paula.batches import batches_of
from plasticnets.paula.blueprint import Blueprint
from plasticnets.paula.chunks import CHUNK_VALUES
from plasticnets.paula.competitive.stack import Stack
from plasticnets.paula.cost import Cost, cost_of
from plasticnets.paula.lengths import by_length, is_list_of_series, naming_gaps, unpadded
from plasticnets.paula.published.graph import ARRAYS
from plasticnets.paula.settings import MAX_TICKS, PRESETS, Arguments
from plasticnets.paula.shapes import check_batch_first
from plasticnets.tensors import arrays_of, as_float, as_tensor, check_values, load_arrays

MAX_INPUT_SIZE = 2**24
MAX_RESULT_VALUES = 2**32  # 16 GiB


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


def _checked(batches: Iterable[tuple[Tensor, bool]], timed: bool) -> Iterator[Tensor]:
    count = 0
    for batch, has_ticks in tqdm(batches, "reading", unit=" batches", delay=1, leave=False):
        if timed and not has_ticks:
            raise ValueError("this PAULA learns from series, and a batch has no time axis: fit afresh for vectors")
        with naming_gaps(batch, count):
            for part in batch.split(1 + CHUNK_VALUES // max(1, batch[:, :1].numel()), 1):
                check_values("input", as_float(part))
        count += len(batch)
        yield batch


class PAULA(nn.Module):
    """Spiking neurons as a feature extractor, with buffers and no parameters.

    Args:
        input_shape: (channels, height, width), (height, width, channels), (height, width) or (n,).
        preset: "default", "paper-neuron", "paper-dense" or "paper-conv". Other keywords replace single settings of it.
        seed: Decides the first weights. None draws one.
        graph: The arrays of a paper-* network, in place of `layers`. See `from_graph`.
        ticks: How long a constant input is shown. Layers of Maps share them.
        cooldown: The ticks after a spike in which a neuron cannot fire. Not used on series of vectors.
        tau: The soma's time constant, in ticks. On series of vectors it is always 2.
        gamma: The share of each modulator's state that a tick keeps.
        r_sensitivity: How each modulator moves the resting threshold.
        eta_post: The synapses' learning rate.
        ablations: Parts to switch off: "frozen_weights" and "frozen_thresholds"; on series also "frozen_delays" and
            "frozen_time_constants"; in paper-* also "frozen_window", "no_retrograde" and "no_stdp".
        driver: "auto" is fused on the CPU and compiled on CUDA, "torch" the eager tick, "compiled" its torch.compile.
        channels_last: Whether images are (height, width, channels). None is yes where only the last size is 4 or less.
        layers: From `plasticnets.paula.layers`. For the default preset a list of Maps: None chooses them for the
            input, and [] is the single layer that the next three describe. For paper-*, of Partition, Dense and Conv.
        maps: Default preset. The number of filters; None is 64 for images and 512 for vectors. On series it is
            the number of neurons, rounded up to a multiple of 128 and at least 512; None is 5,120.
        kernel_size: Default preset. The side of a patch.
        pooled_size: Default preset. The side of the grid of pools.
        inhibition: Default preset. The multiple of the mean positive current that each neuron loses.
        read_layers: paper-*. The indices of the layers that give features; None is all.
        terminals: paper-*. How many each neuron has.
        input_gain: paper-*. A factor on the input.
        attenuation: paper-*. The share of a signal that survives each tick of its delay.
        rate_decay: paper-*. The share of the mean rate that a tick keeps.
        eta_retro: paper-*. The terminals' learning rate.
        b_sensitivity: paper-*. How each modulator moves the threshold just after a spike.
        window_sensitivity: paper-*. How each modulator moves the window of plasticity.
        rule: paper-*. The synapses' rule, "multiplicative" or "error_correcting".
        tau_sensitivity: paper-*. How each modulator moves a neuron's time constant, which stays at least 1.
        reward_sensitivity: paper-*. Unless both are 0, the modulators so weighted are a reward that multiplies all
            learning of weights and terminals: none without it, and the opposite for a negative one.
        eta_delay: paper-*. The rate at which delays move, so that signals arrive as their neuron fires.
    """

    @checks.keywords_of(Arguments, PRESETS)
    def __init__(self, *positional: Any, **keywords: Any) -> None:
        super().__init__()
        given, settings = checks.split(Arguments, positional, keywords)
        self.input_shape = tuple(checks.array("input_shape", given.input_shape, (None,), np.int64, 1).tolist())
        checks.integer("the length of input_shape", len(self.input_shape), 1, 3)
        self.input_size = checks.integer("the size of input_shape", math.prod(self.input_shape), 1, MAX_INPUT_SIZE)
        self.preset, self.settings = given.preset, checks.configure(PRESETS, given.preset, settings)
        self.seed = checks.seed(given.seed)
        blueprint = Blueprint(self.input_shape, self.preset, self.seed, self.settings)
        self._adopt(blueprint, blueprint.build(given.graph))

    def _adopt(self, blueprint: Blueprint, network: Any) -> None:
        self._blueprint, self.layout, self.network = blueprint, blueprint.layout, network
        self.out_features, self.neurons, self.takes_series = network.out_features, network.neurons, blueprint.timed
        self._description = torch_op.description_of(blueprint, network)

    def _network_for(self, timed: bool) -> tuple[Blueprint, Any]:
        """Its own, or a new one if the data differs in having a time axis."""
        blueprint = self._blueprint._replace(timed=timed and self.preset == "default" and len(self.input_shape) == 1)
        same = blueprint.timed == self.takes_series
        return blueprint, self.network if same else blueprint.build(None).to(self.network.device)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if f"{prefix}network.filters" in state_dict:
            if isinstance(self.network, Stack) and self.settings.layers is None:  # format 1 had one layer for any image
                self.settings = dataclasses.replace(self.settings, layers=())
                blueprint = self._blueprint._replace(settings=self.settings)
                self._adopt(blueprint, blueprint.build(None).to(self.network.device))
            self._adopt(*self._network_for(f"{prefix}network.delays" in state_dict))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    @classmethod
    def from_graph(cls, input_shape: tuple[int, ...] | None = None, **arrays_and_settings: Any) -> Self:
        """Any network of published neurons. The arrays are those of `ARRAYS`; missing ones are drawn."""
        graph = {name: arrays_and_settings.pop(name) for name in ARRAYS if name in arrays_and_settings}
        if input_shape is None:
            sources = checks.array("synapse_input", graph.get("synapse_input", []), (None,), np.int64)
            input_shape = (int(sources.max(initial=0)) + 1,)
        settings: dict[str, Any] = {"preset": "paper-dense", "layers": ()} | arrays_and_settings
        return cls(input_shape, graph=graph, **settings)

    def fit(self, data: Any, *, lengths: Any = None) -> Self:
        """Learn afresh from a tensor, an array, a table, a list, a Dataset or a DataLoader.

        Series are (batch, ticks, *input_shape), with the batch first and perhaps padded beyond their `lengths`, or a
        list of (ticks, *input_shape). Series of vectors get a network with delays, which changes `out_features`.
        The paper-* presets keep nothing.
        """
        return self._learn(data, lengths, afresh=True)

    def partial_fit(self, data: Any, *, lengths: Any = None) -> Self:
        """Go on learning from more data."""
        return self._learn(data, lengths, afresh=False)

    def _learn(self, data: Any, lengths: Any, afresh: bool) -> Self:
        if self.preset != "default":
            return self
        if lengths is not None:
            data = unpadded(data, lengths, self.input_shape)
        elif isinstance(data, Tensor | np.ndarray) and data.ndim == len(self.input_shape) + 2:
            check_batch_first(data)
        listed = is_list_of_series(data, self.input_shape) and len(self.input_shape) == 1
        batches = (self.layout.read(batch, not listed) for batch in batches_of(data, max(2, len(self.input_shape))))
        if (first := next(batches, None)) is None:
            raise ValueError("there is no data to fit")
        blueprint, network = self._network_for(first[1] if afresh or not self.network.seen else self.takes_series)
        network.learn(_checked(itertools.chain([first], batches), blueprint.timed), afresh)
        self._adopt(blueprint, network)
        return self

    def forward(self, x: Tensor | list[Tensor], lengths: Any = None) -> Tensor:
        """A summary over time, (batch, out_features), of (batch, *input_shape) or (batch, ticks, *input_shape).

        Series of unequal lengths come as a list of (ticks, *input_shape), or padded with anything and with `lengths`.
        """
        if lengths is None and not (len(self.input_shape) != 2 and is_list_of_series(x, self.input_shape)):
            return self._features(*self._series(x, whole=not self.takes_series), False)
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.forward)(x, lengths)
        series = unpadded(x, lengths, self.input_shape)
        result = torch.empty(len(series), self.out_features, dtype=torch.float32, device=self.network.device)
        with naming_gaps(series):
            for indices, batch in by_length(series):
                features = self.network.features(self.layout.read(batch, False)[0], batch.shape[1], False)
                if len(indices) == len(series):  # a copy would add a tenth to the time of short series
                    return features
                result[indices] = features
        return result

    def cost(self, x: Tensor | list[Tensor], lengths: Any = None) -> Cost:
        """The spikes, effective synaptic operations and dense multiply-adds of `forward`, (batch,) each."""
        if lengths is None and not (len(self.input_shape) != 2 and is_list_of_series(x, self.input_shape)):
            return cost_of(self.network, *self._series(x, whole=not self.takes_series))
        series = unpadded(x, lengths, self.input_shape)
        counts = torch.empty(len(Cost._fields), len(series), dtype=torch.int64, device=self.network.device)
        with naming_gaps(series):
            for indices, batch in by_length(series):
                counts[:, indices] = torch.stack(
                    cost_of(self.network, self.layout.read(batch, False)[0], batch.shape[1])
                )
        return Cost(*counts)

    def sequence(self, x: Tensor, ticks: int | None = None) -> Tensor:
        """The features at each tick, (batch, ticks, out_features)."""
        return self._features(*self._series(x, ticks, whole=len(self.input_shape) == 2), True)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """What each layer of the default preset makes of images, after its pooling: (batch, maps, height, width)."""
        if self.preset != "default" or len(self.input_shape) == 1:
            raise ValueError("only the default preset has feature maps, and only for images")
        series, timed = self.layout.read(images, True)
        if timed:
            raise ValueError("feature_maps takes images, not series of them: join the batch and the ticks first")
        network = self.network
        network.check_device(series)
        with naming_gaps(series):
            chunks = series.split(1 + CHUNK_VALUES // self.neurons)
            parts = [network.maps_of(network.checked(chunk)) for chunk in chunks]
        return [torch.cat(each) for each in zip(*parts, strict=True)]

    def _features(self, series: Tensor, ticks: int, each_tick: bool) -> Tensor:
        network: Network = self.network
        width = self.out_features
        if torch.compiler.is_compiling():
            return torch_op.features(
                series.detach(), list(network.tensors.values()), self._description, ticks, width, each_tick
            )
        checks.integer(
            "the number of values in the result", len(series) * width * ticks**each_tick, 0, MAX_RESULT_VALUES
        )
        with naming_gaps(series):
            return network.features(series, ticks, each_tick)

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
        given = self._modulators(modulators, series, ticks)
        with naming_gaps(series):
            traces, state = self.network.advance(series, given, ticks, state, names)
        return Trace(state, **traces)

    def step(self, x: Tensor, state: Any = None, modulators: Tensor | None = None) -> tuple[Tensor, Any]:
        """One tick of a stream: the features, (batch, out_features), and the state to pass to the next call."""
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self.step)(x, state, modulators)
        series = self._series(x, 1)[0]
        traces, state = self.network.advance(series, self._modulators(modulators, series, 1), 1, state, ("features",))
        return traces["features"].squeeze_(1), state

    def _series(self, x: Any, ticks: int | None = None, whole: bool = False) -> tuple[Tensor, int]:
        """`x` as (batch, ticks or 1, input size), and the number of ticks to run."""
        series, timed = self.layout.read(x, whole)
        length = series.shape[1]
        if timed and length == 1 and len(self.input_shape) == 2:
            if ticks is None:
                raise ValueError("an axis of length 1 before an image could be its channel or one tick: give `ticks`")
            timed = False
        if not timed and ticks is None and self.takes_series:
            raise ValueError(
                f"this PAULA was fitted on series, so input must have shape (batch, ticks, {self.input_size}): "
                "give one series a batch axis, or fit on vectors if they are what it will get"
            )
        if not timed:
            return series, self.settings.ticks if ticks is None else checks.integer("ticks", ticks, 1, MAX_TICKS)
        if ticks not in (None, length) or not length:
            raise ValueError(f"the input is a series of {length} ticks, not {ticks or 'one or more'}")
        return series, length

    def _modulators(self, given: Any, series: Tensor, ticks: int) -> Tensor | None:
        """(batch or 1, ticks or 1, 2)"""
        if given is None:
            return None
        values, batch = as_float(as_tensor("modulators", given)).to(series.device), len(series)
        if values.shape not in ((2,), (batch, 2), (batch, ticks, 2), (1, ticks, 2)):
            raise ValueError(
                f"modulators must have shape (2,), ({batch}, 2) or ({batch}, {ticks}, 2), not {tuple(values.shape)}"
            )
        check_values("modulators", values)
        return values if values.ndim == 3 else values.reshape(-1, 1, 2)

    @property
    def graph(self) -> dict[str, np.ndarray]:
        """A copy of a paper-* network's arrays, as `from_graph` takes them."""
        if self.preset == "default":
            raise ValueError("the default preset has no graph, but filters: only the paper-* presets have one")
        return {name: self.network.tensors[name].cpu().numpy().copy() for name in ARRAYS}

    @property
    def filters(self) -> Tensor:
        """The default preset's first filters, (maps, channels, size, size). On series the channels are the taps."""
        if self.preset != "default":
            raise ValueError(f"{self.preset} has no filters, but a graph: only the default preset has them")
        network: Any = self.network
        if self.takes_series:
            return network.filters.mT.flatten(0, 2)[:, :, None, None].clone()
        plan, filters = network.first.plan, network.first.filters.T
        filters = torch.cat([filters, -filters])[: plan.maps]
        return filters.reshape(plan.maps, -1, plan.kernel_size, plan.kernel_size)[:, : plan.image_shape[0]]

    @property
    def delays(self) -> Tensor:
        """After a fit on series, each neuron's delays in ticks, (neurons, taps)."""
        return self._of_each_neuron("delays")

    @property
    def time_constants(self) -> Tensor:
        """After a fit on series, the time constant of each neuron's dendrite in ticks, (neurons,)."""
        return self._of_each_neuron("time_constants")

    def _of_each_neuron(self, name: str) -> Tensor:
        if not self.takes_series:
            raise ValueError(f"only the default preset has {name}, and only after a fit on series of vectors")
        return self.network.tensors[name].repeat_interleave(self.neurons // self.network.branches, 0)

    def extra_repr(self) -> str:
        return f"{self.input_shape}, preset={self.preset!r}, neurons={self.neurons}, out_features={self.out_features}"

    def state(self) -> dict[str, Any]:
        """What `save` writes and `restore` reads."""
        return self._blueprint.describe() | {"arrays": arrays_of(self.network)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        input_shape, preset, seed, settings, timed = Blueprint.read(state)
        graph = None if preset == "default" else {name: state["arrays"][name] for name in ARRAYS}
        module = cls(input_shape, preset=preset, seed=seed, graph=graph, **vars(settings))
        module._adopt(*module._network_for(timed))
        load_arrays(module.network, state["arrays"])
        return module

    def save(self, path: checkpoint.FilePath) -> None:
        checkpoint.save(path, "PAULA", self.state())

    @classmethod
    def load(cls, path: checkpoint.FilePath) -> Self:
        return checkpoint.load(path, "PAULA", cls.restore)
