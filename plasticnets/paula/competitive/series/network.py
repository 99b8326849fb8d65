"""The default network for series: the competitive layer on delay lines of many time scales."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plasticnets import checks
from plasticnets.paula.chunks import CHUNK_VALUES
from plasticnets.paula.competitive.fitted import Fitted
from plasticnets.paula.competitive.series import cpu, learning, tick
from plasticnets.paula.competitive.series.learning import LONGEST_DELAY, Learned
from plasticnets.paula.competitive.series.tick import NEURONS, Branches, LineState
from plasticnets.paula.drivers import Recording, driver_of
from plasticnets.paula.settings import DefaultSettings
from plasticnets.paula.values import exact

_DEFAULT_NEURONS = 5120  # as many as fit into MiniRocket's time; more add little accuracy
_FEWEST_BRANCHES = 4  # one of each kind


class SeriesNetwork(Fitted):
    state_type, viewed, positive = LineState, Branches._fields[:-1], ("handicaps", "time_constants", "grading")
    state_dtypes = (torch.float32,) * len(LineState._fields)

    def __init__(self, settings: DefaultSettings, channels: int, seed: int) -> None:
        self.branches = max(_FEWEST_BRANCHES, math.ceil((settings.maps or _DEFAULT_NEURONS) / NEURONS))
        super().__init__(settings, (channels,), channels, seed)
        self.takes_pictures = False
        self.neurons = self.out_features = self.tick_cost = self.branches * NEURONS
        self.torch_values = tick.TAPS * self.neurons

    def _unlearned(self) -> Learned:
        return learning.unlearned(self.channels, self.branches, np.random.default_rng(self.seed))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + "delays" in state_dict:  # format 2 had no grading
            state_dict.setdefault(prefix + "grading", torch.from_numpy(learning.grading(0)))
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def _check_state(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        super()._check_state(state_dict, prefix, *rest)
        delays = state_dict.get(prefix + "delays", self.tensors["delays"]).cpu()
        if (np.diff(checks.array("delays", delays, delays.shape, np.int64, 0, LONGEST_DELAY)) < 0).any():
            raise ValueError("the delays of each branch must rise")
        grading = state_dict.get(prefix + "grading", self.tensors["grading"]).cpu()
        checks.array("grading", grading, (3, NEURONS), high=1)

    def _learned(self, old: Learned, batches: Iterable[Tensor], rng: np.random.Generator) -> dict[str, Any]:
        stretches, ticks = learning.sample_stretches(self._stretches(batches), rng)
        values, surveyed = self._surveyed(np.concatenate(stretches), first=not old.ticks_seen)
        lengths = np.array([len(stretch) for stretch in stretches])
        return surveyed and surveyed | learning.learn(old, values, lengths, ticks, self.settings, rng)._asdict()

    def _stretches(self, batches: Iterable[Tensor]) -> Iterator[np.ndarray]:
        longest = min(2 * LONGEST_DELAY, 1 + CHUNK_VALUES // 8 // self.channels)
        for batch in batches:
            pieces = [exact(part.cpu()).numpy() for part in batch.tensor_split(math.ceil(batch.shape[1] / longest), 1)]
            yield from (piece[sample] for sample in range(len(batch)) for piece in pieces)

    def _branches(self, parts: dict[str, Any]) -> Branches:
        return Branches._make([*[parts[name] for name in self.viewed], float(self.settings.inhibition)])

    def _view(self, arrays: dict[str, np.ndarray]) -> tuple[tuple]:
        return (tuple(self._branches(arrays)),)

    @property
    def state_shapes(self) -> list[tuple[int, ...]]:  # type: ignore[override]
        """Read afresh, since the delays can change in ways that no hook sees."""
        lines, held = self.tensors["mixing"].shape[1], sum(self.tensors["delays"].numpy(force=True)[:, -1].tolist())
        return [(self.neurons,), (2, self.neurons), (self.branches, lines), (2,), (lines, held + self.branches)]

    def _at_rest(self) -> LineState:
        state = self._zero_state()
        state.smoothed.fill(np.nan)
        return state

    def simulate(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...], carry: bool
    ) -> tuple[dict[str, Tensor], Any]:
        """The summary is the root of each neuron's share of the ticks in which it fired."""
        self._check_fitted()
        if not self.is_fused(inputs):
            traces, state = self._tick_through(inputs, modulators, ticks, state, record)
            return traces | ({"summary": traces["summary"].div_(ticks).sqrt_()} if "summary" in record else {}), state
        traces, state = self.drive(cpu.simulate, inputs.numpy(), modulators, ticks, state, record, carry)
        if "summary" in record:
            counts = traces["summary"].numpy()
            np.sqrt(np.divide(counts, ticks, out=counts), out=counts)
        return traces, state

    def _tick_through(
        self, inputs: Tensor, modulators: Tensor, ticks: int, state: Any, record: tuple[str, ...]
    ) -> tuple[dict[str, Tensor], LineState]:
        """The torch driver."""
        batch, branches = len(inputs), self._branches(self.tensors)
        state, step = state or self.resting(batch), driver_of(tick.tick, self.driver, inputs.device)
        inputs, modulators = inputs.expand(-1, ticks, -1), modulators.expand(batch, ticks, 2)
        recording, total = Recording(self, record, batch, ticks), torch.zeros_like(state.potential)
        for now in range(ticks):
            given = inputs[:, now].contiguous(), modulators[:, now].contiguous()
            state, signals = step(self.constants, branches, state, *given)
            total += signals[0]
            recording.add(now, dict(zip((*self.signals, "features"), signals, strict=True)))
        return recording.traces | ({"summary": total} if "summary" in record else {}), state
