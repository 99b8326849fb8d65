"""Serial kernels spread over threads. numba's own threads would upset torch's, and hang a forked DataLoader worker."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

_WORTH_A_THREAD = 1_000_000  # in multiply-adds or synapse-ticks: a tenth of a millisecond or more
_LONG = 100 * _WORTH_A_THREAD
_NEVER_HALTED = np.zeros(1, np.bool_)


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One a process, since a forked child inherits the pool but none of its threads."""
    return ThreadPoolExecutor(thread_name_prefix="plasticnets")


def in_parallel(work: Callable[..., None], samples: int, cost_of_each: int, *arguments: Any) -> None:
    """Call `work(start, stop, halted, *arguments)` over all samples, on as many threads as torch uses.

    A thread in a kernel cannot hear Ctrl-C. So in a long job this one only waits, and `work` ends once `halted[0]`.
    """
    cost = samples * cost_of_each
    if cost < 2 * _WORTH_A_THREAD:
        work(0, samples, _NEVER_HALTED, *arguments)
        return
    threads, halted = min(samples, cost // _WORTH_A_THREAD, torch.get_num_threads()), _NEVER_HALTED.copy()
    spans = list(itertools.pairwise(samples * part // threads for part in range(threads + 1)))
    own = spans.pop() if cost < _LONG else None
    try:
        others = _pool(os.getpid()).map(lambda span: work(*span, halted, *arguments), spans)
        if own:
            work(*own, halted, *arguments)
        list(others)
    finally:
        halted[0] = True
