"""The default network for images and vectors: maps of PAULA somas that inhibit each other."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets import checks
from plasticnets.paula import equations as eq
from plasticnets.paula.competitive import learning, tick
from plasticnets.paula.competitive.currents import BRIGHTNESS_MAPS, LEVELS, STEPS_A_THRESHOLD, Maps, levels_of
from plasticnets.paula.competitive.filtering import count_spikes
from plasticnets.paula.competitive.fitted import Fitted
from plasticnets.paula.competitive.learning import Learned
from plasticnets.paula.competitive.pooling import pooled, pools, to_features
from plasticnets.paula.competitive.tick import MapState
from plasticnets.paula.drivers import CHUNK_VALUES, Driven, Recording, driver_of
from plasticnets.paula.settings import DefaultSettings
from plasticnets.paula.simd.threads import in_parallel
from plasticnets.paula.values import Extent, exact

MAX_PATCH_SIZE = 4096
_MOST_FRAMES = 8192


class CompetitiveNetwork(Fitted):
    state_type, positive = MapState, ("thresholds",)
    viewed = *Maps._fields[:4], "counts"

    def __init__(self, settings: DefaultSettings, input_shape: tuple[int, ...], seed: int) -> None:
        self.image_shape = (*input_shape, 1, 1) if len(input_shape) == 1 else (1, *input_shape)[-3:]
        channels, height, width = self.image_shape
        self.kernel_size = settings.kernel_size if height * width > 1 else 1
        self.maps = settings.maps or (64 if self.kernel_size > 1 else 512)
        checks.integer("the size of a vector or a patch", channels * self.kernel_size**2, 1, MAX_PATCH_SIZE)
        super().__init__(settings, input_shape, channels, seed)
        rows, columns = pools(height, settings.pooled_size), pools(width, settings.pooled_size)
        self.pooled_shape = (len(rows), len(columns), self.maps + BRIGHTNESS_MAPS)
        self.neurons, self.out_features = height * width * self.pooled_shape[2], math.prod(self.pooled_shape)
        self.state_shapes = [(self.neurons,), (self.neurons,), (2,), (settings.ticks, self.out_features)]
        self.tick_cost, self.torch_values = self.neurons, self.neurons + settings.ticks * self.out_features
        self.pool_area = float(rows[0].sum() * columns[0].sum())
        self.keep({"row_pools": rows, "column_pools": columns, "counts": self._count_spikes()}, persistent=False)

    def _unlearned(self) -> Learned:
        channels = self.image_shape[0]
        patch_size = channels * self.kernel_size**2 + (self.kernel_size == 1)
        return learning.unlearned(channels, patch_size, self.maps, np.random.default_rng(self.seed))

    def _count_spikes(self) -> np.ndarray:
        """The spikes in a presentation for each level of constant current."""
        current = torch.arange(LEVELS, dtype=torch.float32, device="cpu") / STEPS_A_THRESHOLD
        potential, since, counts = 0 * current, 0 * current + eq.NEVER, 0 * current
        for _ in range(self.settings.ticks):
            potential, since = eq.soma(potential, since, current, 1.0, 1.0, self.constants)
            counts += eq.spike(since)
        return counts.numpy()

    def _lacking_in_format_1(self, held: dict[str, Tensor]) -> dict[str, Tensor]:
        mean, variance = held.get("moments", self.tensors["moments"])
        signed = bool((variance > mean * (1 - mean) + 1e-3).any())  # which no values from 0 to 1 can have
        return {"extent": torch.tensor(Extent(-signed, divides_bytes=True)), "origin": torch.zeros_like(mean)}

    def _learned(self, old: Learned, batches: Iterable[Tensor], rng: np.random.Generator) -> dict[str, Any]:
        first = not old.patches_seen[0]
        patches = learning.sample_patches(self._images(batches, first), self.kernel_size, rng)
        patches, surveyed = self._surveyed(patches, first)
        presentations = min(learning.PATCHES // 2, 200 * len(patches)) if first else 0
        recipe = self.constants.eta, self.settings.inhibition, presentations
        return surveyed and surveyed | learning.learn(old, patches, *recipe)._asdict()

    def _images(self, batches: Iterable[Tensor], first: bool) -> Iterator[np.ndarray]:
        """In chunks, so that a long series needs no more memory than a short one."""
        for batch in batches:
            for chunk in batch.flatten(0, 1).split(min(_MOST_FRAMES, 1 + CHUNK_VALUES // batch.shape[2])):
                chunk = exact(chunk.cpu() if first else self.rescaled(chunk.cpu()))
                yield chunk.numpy().reshape(-1, *self.image_shape)

    def _maps(self, parts: dict[str, Any]) -> Maps:
        arrays = [parts[name] for name in Maps._fields[:4]]
        return Maps(*arrays, self.kernel_size, float(self.settings.inhibition))  # type: ignore[call-arg]

    @functools.cached_property
    def state_dtypes(self) -> tuple[torch.dtype, ...]:  # type: ignore[override]
        return *Driven.state_dtypes[:3], torch.uint8 if self.pool_area < 256 else torch.float32

    def _at_rest(self) -> MapState:
        state = self._zero_state()
        state.since.fill(eq.NEVER)
        return state

    def _view(self, arrays: dict[str, np.ndarray]) -> tuple[tuple, np.ndarray]:
        return tuple(self._maps(arrays)), arrays["counts"]

    def _pooled(self, values: Tensor) -> Tensor:
        by_place = values.view(len(values), *self.image_shape[1:], self.pooled_shape[2])
        return pooled(self.tensors["row_pools"], self.tensors["column_pools"], by_place)

    def _count(self, inputs: Tensor) -> Tensor:
        """The pooled spike counts under constant input, from the table."""
        images = inputs.reshape(-1, *self.image_shape)
        if not self.is_fused(inputs):
            with torch.autocast(inputs.device.type, enabled=False):
                return self._pooled(self.tensors["counts"][levels_of(self._maps(self.tensors), images).long()])
        maps, table = self.fused()
        pixels, out = images.numpy(), np.empty((len(images), self.out_features), np.float32)
        cost = self.neurons * self.tensors["filters"].shape[0] // 8
        in_parallel(count_spikes, len(out), cost, maps, pixels, table, out)
        return torch.from_numpy(out)

    def finished(self, counts: Tensor) -> Tensor:
        return to_features(counts, self.pool_area, self.is_fused(counts))

    def simulate(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...], carry: bool
    ) -> tuple[dict[str, Tensor], Any]:
        """Its features and summary are pooled spike counts until they are `finished`."""
        self._check_fitted()
        span = self.settings.ticks
        if record == ("summary",) and inputs.shape[1] == 1 and ticks == span:
            return {"summary": self._count(inputs)}, None
        if self.is_fused(inputs):
            images = inputs.numpy().reshape(*inputs.shape[:2], *self.image_shape)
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
        batch, span, maps = len(inputs), self.settings.ticks, self._maps(self.tensors)
        state = state or self._resting(batch)
        step, modulators = driver_of(tick.tick, self.driver, inputs.device), modulators.expand(batch, ticks, 2)
        recording = Recording(self, record, batch, ticks)
        recent, counts = state.recent.clone(), state.recent.sum(1, dtype=torch.float32)
        state, total = state._replace(recent=inputs.new_zeros(0)), torch.zeros_like(counts)
        for now in range(ticks):
            if now < inputs.shape[1]:
                current = levels_of(maps, inputs[:, now].reshape(-1, *self.image_shape)).flatten(1) / STEPS_A_THRESHOLD
            state, signals = step(self.constants, state, current, modulators[:, now].contiguous())
            spikes = self._pooled(signals[0])
            counts += spikes - recent[:, now % span]
            recent[:, now % span] = spikes
            total += spikes
            recording.add(now, dict(zip(self.signals, signals, strict=True), features=counts))
        summary = {"summary": total} if "summary" in record else {}
        return recording.traces | summary, state._replace(recent=recent.roll(-ticks, 1))
