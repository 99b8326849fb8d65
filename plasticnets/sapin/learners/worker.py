"""A process that runs one job at a time beside its owner. A thread would keep the GIL from the control loop."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class Worker:
    """Unlike multiprocessing, it does not run the user's script again, and exit does not wait for it."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue | None = None  # until a process is needed
        self._future: Future | None = None

    def __reduce__(self) -> tuple[type, tuple]:
        return Worker, ()

    @property
    def busy(self) -> bool:
        """Until the result has been collected."""
        return self._future is not None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> None:
        """The arguments are read later, so they must not change."""
        if self._jobs is None:
            self._jobs, processes = SimpleQueue(), list[subprocess.Popen]()
            self._stop = weakref.finalize(self, _stop, self._jobs, processes)
            threading.Thread(target=_relay, args=(self._jobs, processes), daemon=True).start()
        self._future = Future()
        self._jobs.put((self._future, function, arguments))

    def collect(self) -> Any:
        """The job's result if it is ready, and else None. After a failure, the next job gets a new process."""
        if self._future is None or not self._future.done():
            return None
        future, self._future = self._future, None
        if future.exception():
            self.close()
        return future.result()

    def close(self) -> None:
        """End the process, and with it any job."""
        if self._jobs is not None:
            self._stop()
        self._jobs = self._future = None


def _stop(jobs: SimpleQueue, processes: list[subprocess.Popen]) -> None:
    jobs.put(None)
    for process in processes:
        process.kill()
        process.wait()


def _relay(jobs: SimpleQueue, processes: list[subprocess.Popen]) -> None:
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        for future, *job in iter(jobs.get, None):
            try:
                if not processes:
                    processes.append(stack.enter_context(_start()))
                pipes: Any = processes[0]
                pickle.dump(job, pipes.stdin)
                pipes.stdin.flush()
                result, failure = pickle.load(pipes.stdout)
            except Exception as error:
                result, failure = None, f"its process ended or could not start ({error!r})"
            if failure:
                future.set_exception(RuntimeError(f"the work in the background failed, and will be redone: {failure}"))
            else:
                future.set_result(result)


def _start() -> subprocess.Popen:
    """In a session of its own, so that Ctrl-C reaches the owner alone."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables, start_new_session=True
    )


def serve() -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):  # the owner has gone
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = function(*arguments), ""
            except Exception:
                reply = None, traceback.format_exc()
            pickle.dump(reply, replies)
            replies.flush()
    os._exit(0)  # with nothing left to flush into a broken pipe
