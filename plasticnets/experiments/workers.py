"""Where calls run: in this process, in local worker processes or on a Ray cluster."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import joblib
from joblib.externals.loky import ProcessPoolExecutor

from plasticnets.experiments.options import Sweep

_PATIENCE = 5  # seconds in which a cluster has to answer; Ray itself would try for many minutes


class Workers(NamedTuple):
    size: int
    submit: Callable[..., Future]  # takes the worker's number, a function and its arguments

    def complete(self, function: Callable, calls: list[tuple]) -> Iterator[tuple[int, Future]]:
        """The index and the future of each call, as it ends."""
        waiting, idle = list(enumerate(calls))[::-1], list(range(self.size))[::-1]
        running: dict[Future, tuple[int, int]] = {}
        while waiting or running:
            while waiting and idle:
                (index, arguments), worker = waiting.pop(), idle.pop()
                running[self.submit(worker, function, *arguments)] = index, worker
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                idle.append(worker)
                yield index, future


@contextlib.contextmanager
def workers_for(sweep: Sweep, calls: int) -> Iterator[Workers]:
    count = min(calls, sweep.jobs or max(1, joblib.cpu_count() // sweep.threads))
    if sweep.ray is None and count <= 1 or not calls:
        yield Workers(1, _here)
    else:
        with _processes(count) if sweep.ray is None else _cluster(sweep.ray, sweep) as workers:
            yield workers


def _here(_: int, function: Callable, *arguments: Any) -> Future:
    future: Future = Future()
    future.set_result(function(*arguments))
    return future


@contextlib.contextmanager
def _processes(count: int) -> Iterator[Workers]:
    """A pool for each worker, since one that is killed takes its whole pool along."""
    pools: dict[int, ProcessPoolExecutor] = {}
    latest: dict[int, Future] = {}

    def submit(worker: int, function: Callable, *arguments: Any) -> Future:
        if worker not in pools or latest[worker].exception():
            pools[worker] = ProcessPoolExecutor(1)
        latest[worker] = pools[worker].submit(function, *arguments)
        return latest[worker]

    try:
        yield Workers(count, submit)
    finally:
        for worker, pool in pools.items():  # a killed worker leaves a warning of leaks, so only busy ones are
            pool.shutdown(kill_workers=worker not in latest or not latest[worker].done())


@contextlib.contextmanager
def _cluster(address: str, sweep: Sweep) -> Iterator[Workers]:
    try:
        import ray
    except ImportError as error:
        raise ValueError('--ray needs Ray: install plasticnets with its "ray" extra') from error
    head = urlsplit(address if "://" in address else f"//{address}")
    if head.port:
        try:
            socket.create_connection((head.hostname, head.port), _PATIENCE).close()
        except OSError as error:
            raise ValueError(f"no Ray cluster answers at {address} ({error}): start one with `ray start`") from error
    with ray.init(address, log_to_driver=False):
        remote: Any = ray.remote(num_cpus=sweep.threads)(lambda function, *arguments: function(*arguments))
        count = sweep.jobs or max(1, int(ray.cluster_resources()["CPU"]) // sweep.threads)
        yield Workers(count, lambda _, *call: remote.remote(*call).future())
