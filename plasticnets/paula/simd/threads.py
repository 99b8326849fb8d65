"""Serial kernels spread over threads. numba's own threads would upset torch's, and hang a forked DataLoader worker."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_WORTH_A_THREAD = 1_000_000  # in multiply-adds or synapse-ticks: a tenth of a millisecond or more


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One a process, since a forked child inherits the pool but none of its threads."""
    return ThreadPoolExecutor(thread_name_prefix="plasticnets")


def in_parallel(work: Callable[..., None], samples: int, cost_of_each: int, *arguments: Any) -> None:
    """Call `work(start, stop, *arguments)` over all samples, on as many threads as torch uses."""
    threads = min(samples, samples * cost_of_each // _WORTH_A_THREAD)
    if threads <= 1 or (threads := min(threads, torch.get_num_threads())) == 1:
        work(0, samples, *arguments)
        return
    edges = [samples * part // threads for part in range(threads + 1)]
    others = _pool(os.getpid()).map(lambda *span: work(*span, *arguments), edges[1:-1], edges[2:])
    work(edges[0], edges[1], *arguments)
    list(others)
