"""The default network for images and vectors: maps of PAULA somas that inhibit each other."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from plasticnets.paula import equations as eq
from plasticnets.paula.chunks import CHUNK_VALUES
from plasticnets.paula.competitive import learning, tick
from plasticnets.paula.competitive.currents import LEVELS, STEPS_A_THRESHOLD, Bank, levels_of
from plasticnets.paula.competitive.filtering import count_spikes
from plasticnets.paula.competitive.fitted import Fitted
from plasticnets.paula.competitive.learning import Learned
from plasticnets.paula.competitive.plans import Plan
from plasticnets.paula.competitive.pooling import pooled, pools, to_features
from plasticnets.paula.competitive.tick import MapState
from plasticnets.paula.drivers import Driven, Recording, driver_of
from plasticnets.paula.settings import DefaultSettings
from plasticnets.paula.simd.threads import in_parallel
from plasticnets.paula.values import Extent, exact

_MOST_FRAMES = 8192


def _counts_of(bank: Bank, table: Tensor, images: Tensor) -> Tensor:
    return pooled(bank.row_pools, bank.column_pools, table[levels_of(bank, images).int()])


class CompetitiveNetwork(Fitted):
    state_type, positive = MapState, ("thresholds",)
    haste, passes = 1, 200  # it learns at this multiple of η, and sees a patch at most so often
    viewed = *Bank._fields[:4], "counts"

    def __init__(self, settings: DefaultSettings, plan: Plan, seed: int) -> None:
        self.plan, self.plans, (channels, *sides) = plan, [plan], plan.image_shape
        super().__init__(settings, plan.image_shape if math.prod(sides) > 1 else (channels,), channels, seed)
        rows, columns = (pools(side, count, plan.overlap) for side, count in zip(plan.grid, plan.pools, strict=True))
        self.neurons, self.out_features = math.prod(plan.grid) * plan.pooled_shape[2], math.prod(plan.pooled_shape)
        self.state_shapes = [(self.neurons,), (self.neurons,), (2,), (plan.span, self.out_features)]
        self.tick_cost, self.torch_values = self.neurons, self.neurons + plan.span * self.out_features
        self.pool_area = float(rows[0].sum() * columns[0].sum())
        self.state_dtypes = *Driven.state_dtypes[:3], torch.uint8 if self.pool_area < 256 else torch.float32
        self.keep({"row_pools": rows, "column_pools": columns, "counts": self._count_spikes()}, persistent=False)

    @property
    def first(self) -> Self:
        return self

    def _unlearned(self) -> Learned:
        plan, channels = self.plan, self.plan.image_shape[0]
        patch_size = channels * plan.kernel_size**2 + plan.has_constant
        return learning.unlearned(channels, patch_size, plan.filters, np.random.default_rng(self.seed))

    def _count_spikes(self) -> np.ndarray:
        """The spikes in a presentation for each level of constant current."""
        current = torch.arange(LEVELS, dtype=torch.float32, device="cpu") / STEPS_A_THRESHOLD
        potential, since, counts = 0 * current, 0 * current + eq.NEVER, 0 * current
        for _ in range(self.plan.span):
            potential, since = eq.soma(potential, since, current, 1.0, 1.0, self.constants)
            counts += eq.spike(since)
        return counts.numpy()

    def _lacking_in_format_1(self, held: dict[str, Tensor]) -> dict[str, Tensor]:
        mean, variance = held.get("moments", self.tensors["moments"])
        signed = bool((variance > mean * (1 - mean) + 1e-3).any())  # which no values from 0 to 1 can have
        return {"extent": torch.tensor(Extent(-signed, divides_bytes=True)), "origin": torch.zeros_like(mean)}

    def _learned(self, old: Learned, batches: Iterable[Tensor], rng: np.random.Generator) -> dict[str, Any]:
        first = not old.patches_seen[0]
        patches = learning.sample_patches(self.images(batches, first), self.plan, rng)
        patches, surveyed = (patches, {}) if self.plan.deep else self._surveyed(patches, first)
        if not (surveyed or self.plan.deep):
            return {}
        presentations = min(learning.PATCHES // 2, self.passes * len(patches)) if first else 0
        eta = min(1, self.haste * self.constants.eta)
        return surveyed | learning.learn(old, patches, self.plan, eta, presentations)._asdict()

    def images(self, batches: Iterable[Tensor], first: bool) -> Iterator[np.ndarray]:
        """In chunks, so that a long series needs no more memory than a short one."""
        for batch in batches:
            for chunk in batch.flatten(0, 1).split(min(_MOST_FRAMES, 1 + CHUNK_VALUES // batch.shape[2])):
                chunk = exact(chunk.cpu() if first else self.rescaled(chunk.cpu()))
                yield chunk.numpy().reshape(-1, *self.plan.image_shape)

    def bank(self, parts: dict[str, Any]) -> Bank:
        plan, arrays = self.plan, [parts[name] for name in Bank._fields[:4]]
        return Bank._make([*arrays, plan.kernel_size, plan.stride, plan.maps, float(plan.inhibition), plan.deep])

    def _at_rest(self) -> MapState:
        state = self._zero_state()
        state.since.fill(eq.NEVER)
        return state

    def _view(self, arrays: dict[str, np.ndarray]) -> tuple[tuple, np.ndarray]:
        levels = np.flatnonzero(np.diff(arrays["counts"], prepend=-1))
        return tuple(self.bank(arrays)), np.column_stack([levels, arrays["counts"][levels]]).astype(np.float32)

    def count(self, inputs: Tensor) -> Tensor:
        """The pooled spike counts under constant input, from the table."""
        self._check_fitted()
        images = inputs.reshape(-1, *self.plan.image_shape)
        if not self.is_fused(inputs):
            with torch.autocast(inputs.device.type, enabled=False):
                return _counts_of(self.bank(self.tensors), self.tensors["counts"], images)
        bank, steps = self.fused()
        pixels, out = images.numpy(), np.empty((len(images), self.out_features), np.float32)
        cost = self.neurons * self.tensors["filters"].shape[0] // (64 if self.plan.deep else 8)
        in_parallel(count_spikes, len(out), cost, bank, pixels, steps, out)
        return torch.from_numpy(out)

    def as_maps(self, counts: Tensor) -> Tensor:
        """(batch, maps, rows, columns), without the brightness maps."""
        return self.finished(counts).unflatten(1, self.plan.pooled_shape)[..., : self.plan.maps].movedim(3, 1)

    def maps_of(self, inputs: Tensor) -> list[Tensor]:
        return [self.as_maps(self.count(inputs))]

    def finished(self, counts: Tensor) -> Tensor:
        return to_features(counts, self.pool_area, self.is_fused(counts))

    def simulate(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...], carry: bool
    ) -> tuple[dict[str, Tensor], Any]:
        """Its features and summary are pooled spike counts until they are `finished`."""
        self._check_fitted()
        span = self.plan.span
        if record == ("summary",) and inputs.shape[1] == 1 and ticks == span and not carry:
            return {"summary": self.count(inputs)}, None
        if self.is_fused(inputs):
            images = inputs.numpy().reshape(*inputs.shape[:2], *self.plan.image_shape)
            traces, state = self.drive(tick.simulate, images, modulators, ticks, state, record, carry)
        else:
            with torch.autocast(inputs.device.type, enabled=False):
                traces, state = self._tick_through(inputs, modulators, ticks, state, record)
        if "summary" in traces:
            traces["summary"].mul_(span / ticks)
        return traces, state

    def _tick_through(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...]
    ) -> tuple[dict[str, Tensor], MapState]:
        """The torch driver."""
        batch, span, bank = len(inputs), self.plan.span, self.bank(self.tensors)
        state = state or self.resting(batch)
        step, modulators = driver_of(tick.tick, self.driver, inputs.device), modulators.expand(batch, ticks, 2)
        recording = Recording(self, record, batch, ticks)
        recent, counts = state.recent.clone(), state.recent.sum(1, dtype=torch.float32)
        state, total = state._replace(recent=inputs.new_zeros(0)), torch.zeros_like(counts)
        for now in range(ticks):
            if now < inputs.shape[1]:
                levels = levels_of(bank, inputs[:, now].reshape(-1, *self.plan.image_shape))
                current = levels.flatten(1) / STEPS_A_THRESHOLD
            state, signals = step(self.constants, state, current, modulators[:, now].contiguous())
            spikes = pooled(bank.row_pools, bank.column_pools, signals[0].view(levels.shape))
            counts += spikes - recent[:, now % span]
            recent[:, now % span] = spikes
            total += spikes
            recording.add(now, dict(zip(self.signals, signals, strict=True), features=counts))
        summary = {"summary": total} if "summary" in record else {}
        return recording.traces | summary, state._replace(recent=recent.roll(-ticks, 1))
