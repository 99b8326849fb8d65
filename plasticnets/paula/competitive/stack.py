"""Layers of maps, one upon another. Each listens to the latest spike counts of the one below.

The ticks are divided into rounds, and at the start of each the somas return to rest. So under constant input the first
layer's counts hold still after one round, the second's after two, and so on, at the very values that `forward` gives.
"""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from plasticnets import checks
from plasticnets.paula import equations as eq
from plasticnets.paula.chunks import CHUNK_VALUES, Chunked
from plasticnets.paula.competitive import reduction
from plasticnets.paula.competitive.fitted import one_blas_thread
from plasticnets.paula.competitive.learning import Reservoir
from plasticnets.paula.competitive.network import CompetitiveNetwork
from plasticnets.paula.competitive.plans import Plan
from plasticnets.paula.competitive.pooling import pooled, pools, to_features
from plasticnets.paula.competitive.tick import SIGNALS, MapState
from plasticnets.paula.drivers import Recording
from plasticnets.paula.settings import DefaultSettings
from plasticnets.paula.values import Extent

_IMAGES, _IMAGE_VALUES = 2000, 2**25  # learning needs no more, however much data there is
_PLACES = 100_000  # which are plenty to find the components


class StackState(NamedTuple):
    """The states of the layers, joined along the last axis."""

    potential: Any
    since: Any
    modulators: Any
    recent: Any
    clock: Any  # (batch,): the ticks since the round began


class Storey(CompetitiveNetwork):
    """A layer in a stack. Unless it is the last, it also has components for the next, and coarser pools to be read."""

    haste, passes = 5, 8  # each of its many filters wins few patches

    def __init__(self, settings: DefaultSettings, plan: Plan, above: Plan | None, seed: int) -> None:
        super().__init__(settings, plan, seed)
        self.read_area, self.takes_pictures = self.pool_area, not plan.deep
        if above is not None:
            rows, columns = (pools(side, plan.read_pools, 1.25) for side in plan.pooled_shape[:2])
            self.read_area *= float(rows[0].sum() * columns[0].sum())
            self.keep({"read_rows": rows, "read_columns": columns}, persistent=False)
            self.keep(reduction.unlearned(plan.pooled_shape[2], above.image_shape[0], np.random.default_rng(seed)))

    def read(self, counts: Tensor) -> Tensor:
        """Its part of the features, from (..., pooled counts)."""
        fused, flat = self.is_fused(counts), counts.flatten(0, -2)
        if self.plan.read_pools:
            by_place = flat.unflatten(1, self.plan.pooled_shape)
            flat = pooled(self.tensors["read_rows"], self.tensors["read_columns"], by_place, fused)
        return to_features(flat, self.read_area, fused).unflatten(0, counts.shape[:-1])

    def passed_on(self, counts: Tensor) -> Tensor:
        """The input of the next layer, from (..., pooled counts)."""
        components = reduction.reduced(self.tensors["axes"], counts.flatten(0, -2), self.is_fused(counts))
        return components.unflatten(0, counts.shape[:-1])


class Stack(Chunked):
    signals, state_type = SIGNALS, StackState
    layers: Any

    def __init__(self, settings: DefaultSettings, plans: list[Plan], seed: int) -> None:
        super().__init__()
        self.settings, self.plans, self.seed, self.driver = settings, plans, seed, settings.driver
        seeds = [seed, *np.random.default_rng(seed).integers(2**31, size=len(plans) - 1).tolist()]
        each = zip(plans, [*plans[1:], None], seeds, strict=True)
        self.layers = nn.ModuleList(Storey(settings, *parts) for parts in each)
        self.span, self.neurons = plans[0].span, sum(layer.neurons for layer in self.layers)
        self.out_features, self._counts = sum(p.features for p in plans), sum(e.out_features for e in self.layers)
        self.state_shapes = [(self.neurons,), (self.neurons,), (2 * len(plans),), (self.span, self._counts), ()]
        recent = max((layer.state_dtypes[3] for layer in self.layers), key=lambda dtype: dtype.itemsize)
        self.state_dtypes = *Chunked.state_dtypes[:3], recent, torch.float32

    @property
    def first(self) -> Storey:
        return self.layers[0]

    @property
    def tensors(self) -> dict[str, Any]:
        return dict(self.named_buffers())

    def with_buffers(self, buffers: list[Tensor]) -> Self:
        twin, given = copy.copy(self), iter(buffers)
        layers = [layer.with_buffers([*itertools.islice(given, len(layer.tensors))]) for layer in self.layers]
        twin._modules = {"layers": nn.ModuleList(layers)}
        return twin

    @property
    def device(self) -> torch.device:
        return self.first.device

    @property
    def seen(self) -> int:
        return self.first.seen

    @property
    def fitted_extent(self) -> Extent:
        return self.first.fitted_extent

    def checked(self, inputs: Tensor) -> Tensor:
        return self.first.checked(inputs)

    def learn(self, batches: Iterable[Tensor], afresh: bool) -> None:
        """One layer after another, from one sample of the images. Nothing changes until all have learned."""
        afresh, images = afresh or not self.seen, self._sample(batches, afresh or not self.seen)
        twin = Stack(self.settings, self.plans, self.seed).to(self.device) if afresh else copy.deepcopy(self)
        for depth, layer in enumerate(tqdm(twin.layers, "learning", unit="layer", delay=1, leave=False)):
            layer.learn(twin._inputs(images, depth), afresh)
            if not twin.first.seen > (0 if afresh else self.seen):  # it passed over a lone sentinel
                return
            if layer is not twin.layers[-1]:
                *sides, maps = layer.plan.pooled_shape
                inputs = twin._inputs(images[: 1 + _PLACES // math.prod(sides)], depth)
                counts = (layer.count(layer.checked(x)).view(-1, maps).cpu().numpy() for x in inputs)
                old = {name: layer.tensors[name].cpu().numpy() for name in ("places_seen", "products", "axes")}
                with one_blas_thread():
                    layer.update(reduction.learn(old, counts))
        self.load_state_dict(twin.state_dict())

    def _sample(self, batches: Iterable[Tensor], afresh: bool) -> Tensor:
        rng, size = np.random.default_rng([self.seed, 0 if afresh else self.seen]), math.prod(self.plans[0].image_shape)
        reservoir = Reservoir(min(_IMAGES, 1 + _IMAGE_VALUES // size))
        for images in self.first.images(batches, afresh):
            keys = rng.random(len(images))
            reservoir.add(keys[keys < reservoir.cutoff], images[keys < reservoir.cutoff])
        return torch.from_numpy(reservoir.sample().reshape(-1, 1, size))

    def _inputs(self, images: Tensor, depth: int) -> Iterator[Tensor]:
        """What the layer at this depth gets, in batches."""
        for x in images.split(1 + CHUNK_VALUES // self._counts):
            x = self.checked(x.to(self.device)) if depth else x.to(self.device)
            for layer in self.layers[:depth]:
                x = layer.passed_on(layer.count(x))[:, None]
            yield x

    def working_values(self, inputs: Tensor, ticks: int, each_tick: bool) -> int:
        if each_tick or not self._is_constant(inputs, ticks):
            return 4 * self.neurons + 2 * self.span * self._counts
        return self._counts if self.is_fused(inputs) else self.neurons

    def _is_constant(self, inputs: Tensor, ticks: int) -> bool:
        return inputs.shape[1] == 1 and ticks == self.settings.ticks

    def _climb(self, inputs: Tensor) -> Iterator[tuple[Storey, Tensor]]:
        """Each layer's pooled counts under constant input."""
        for layer in self.layers:
            yield layer, (counts := layer.count(inputs))
            if layer is not self.layers[-1]:
                inputs = layer.passed_on(counts)

    def maps_of(self, inputs: Tensor) -> list[Tensor]:
        return [layer.as_maps(counts.clone()) for layer, counts in self._climb(inputs)]

    def simulate(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...], carry: bool
    ) -> tuple[dict[str, Tensor], Any]:
        if record == ("summary",) and self._is_constant(inputs, ticks):
            return {"summary": _joined([layer.read(counts) for layer, counts in self._climb(inputs)])}, None
        recording, now = Recording(self, record, len(inputs), ticks), 0
        states, clock = self._parts(state, len(inputs))
        totals = [inputs.new_zeros(len(inputs), layer.out_features) for layer in self.layers]
        # A layer's summary leaves out the rounds before its input can have settled, as far as there are others.
        starts = [self.span * min(depth, max(0, ticks // self.span - 1)) for depth in range(len(self.layers))]
        while now < ticks:
            length = min(ticks - now, self.span - int(max(clock.tolist(), default=0)))
            x, given = (part[:, now : now + length] if part.shape[1] > 1 else part for part in (inputs, modulators))
            pieces: list[dict[str, Tensor]] = []
            for depth, layer in enumerate(self.layers):
                wanted, old = tuple(dict.fromkeys([*record, "features"])), _rested(states[depth], clock == 0)
                piece, states[depth] = layer.simulate(x.contiguous(), given.contiguous(), length, old, wanted, True)
                if "summary" in record and now >= starts[depth]:
                    totals[depth] += piece["summary"] * (length / self.span)
                counts = piece["features"]
                pieces.append(piece | ({"features": layer.read(counts)} if "features" in record else {}))
                x = x if layer is self.layers[-1] else layer.passed_on(counts)
            for name, trace in recording.traces.items():
                trace[:, now : now + length] = _joined([piece[name] for piece in pieces])
            now, clock = now + length, (clock + length) % self.span
        if "summary" in record:
            shares = [total * (self.span / (ticks - start)) for total, start in zip(totals, starts, strict=True)]
            return {
                "summary": _joined([layer.read(share) for layer, share in zip(self.layers, shares, strict=True)])
            }, None
        return recording.traces, StackState(*map(_joined, zip(*states, strict=True)), clock)  # type: ignore[call-arg]

    def _parts(self, state: StackState | None, batch: int) -> tuple[list[MapState], Tensor]:
        """The state of each layer, and the clock."""
        if state is None:
            return [layer.resting(batch) for layer in self.layers], torch.zeros(batch, device=self.device)
        checks.array("the clock of the state", state.clock.cpu(), (batch,), low=0, high=self.span - 1)
        widths = zip(*[[shape[-1] for shape in layer.state_shapes] for layer in self.layers], strict=True)
        parts = zip(*[part.split(width, -1) for part, width in zip(state, widths, strict=False)], strict=True)
        each = zip(self.layers, parts, strict=True)
        return [layer.checked_state(MapState(*part), batch, self.device) for layer, part in each], state.clock


def _rested(state: MapState, resting: Tensor) -> MapState:
    if not resting.any():
        return state
    rest = resting[:, None]
    return state._replace(potential=state.potential.masked_fill(rest, 0), since=state.since.masked_fill(rest, eq.NEVER))


def _joined(parts: Any) -> Tensor:
    """Along the last axis. On the CPU, torch's threads would go on spinning beside the kernels'."""
    if parts[0].is_cpu:
        return torch.from_numpy(np.concatenate([part.numpy() for part in parts], -1))
    return torch.cat(list(parts), -1)
