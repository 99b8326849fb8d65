"""The loop of the torch drivers. On CUDA a tick's kernels take less time than launching them, so they are replayed."""

import functools
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from plasticnets.paula.chunks import Chunked

_FEWEST_REPLAYED = 4  # ticks, which repay the capture
_latest = threading.local()  # for each GPU, a stream and the graph whose memory the next one takes over


class Recording:
    """Room for what a torch driver was asked to record."""

    def __init__(self, network: Chunked, record: tuple[str, ...], batch: int, ticks: int) -> None:
        widths = dict.fromkeys(network.signals, network.neurons) | {"features": network.out_features}
        self.traces = {
            name: torch.empty(batch, ticks, widths[name], dtype=torch.float32, device=network.device)
            for name in record
            if name != "summary"
        }

    def add(self, now: Tensor, values: dict[str, Tensor]) -> None:
        for name, trace in self.traces.items():
            trace.index_copy_(1, now, values[name].expand_as(trace[:, 0])[:, None])


def at(series: Tensor, now: Tensor, batch: int) -> Tensor:
    """One tick of (batch or 1, ticks or 1, values)."""
    return (series if series.shape[1] == 1 else series.index_select(1, now))[:, 0].expand(batch, -1).contiguous()


compiled = functools.cache(torch.compile)


def driver_of(function: Callable, driver: str, device: torch.device) -> Callable:
    fuse = driver == "compiled" or (driver == "auto" and device.type == "cuda" and find_spec("triton") is not None)
    return compiled(function) if fuse else function


def repeated(advance: Callable[[Any, Tensor], Any], state: Any, ticks: int, driver: str) -> Any:
    """The state after `ticks` calls of `advance`. It gets the tick's number as a tensor, and must not look at it."""
    now = torch.zeros(1, dtype=torch.int64, device=state[0].device)
    if driver == "torch" or not now.is_cuda or ticks < _FEWEST_REPLAYED or not len(state[0]):
        for _ in range(ticks):
            state = advance(state, now)
            now += 1
        return state
    state = state._make([part.clone() for part in state])

    def in_place() -> None:
        for old, new in zip(state, advance(state, now), strict=True):
            old.copy_(new)
        now.add_(1)

    _replay(in_place, ticks, now.device)
    return state


def _replay(work: Callable[[], None], times: int, device: torch.device) -> None:
    """`torch.cuda.graph` would collect garbage and empty the cache each time, which takes longer than most calls."""
    stream, latest = vars(_latest).get(str(device)) or (torch.cuda.Stream(device), None)
    graph, own = torch.cuda.CUDAGraph(), torch.cuda.current_stream(device)
    stream.wait_stream(own)
    try:
        with torch.cuda.stream(stream):
            work()  # any compiling has to come before the capture
            graph.capture_begin(latest and latest.pool(), capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
            setattr(_latest, str(device), (stream, graph))
            for _ in range(times - 1):
                graph.replay()
    finally:
        own.wait_stream(stream)
