"""The one way in which functions are compiled by numba."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from tqdm import tqdm


class _Progress(event.Listener):
    """A sign of life while a kernel compiles, with all that it calls. numba compiles in one thread at a time."""

    depth, bar = 0, None

    def on_start(self, started: Any) -> None:
        if not self.depth and started.data["dispatcher"].py_func.__module__.startswith("plasticnets."):
            self.bar = tqdm(desc="compiling, only this once", unit=" functions", delay=0.5, leave=False)
        self.depth += 1

    def on_end(self, _: Any) -> None:
        self.depth -= 1
        if self.bar is not None:
            self.bar.update()
            if not self.depth:
                self.bar = self.bar.close()


event.register("numba:compile", _Progress())


@functools.cache
def source_digest(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(folder.rglob('*.py')))):08x}"


def interruptible[F: Callable[..., Any]](function: F) -> F:
    """Ctrl-C on the way into or out of a kernel comes wrapped in SystemErrors. This raises it as itself."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except SystemError as error:
            cause = error.__cause__
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise

    return call  # type: ignore[return-value]


def kernel[F: Callable[..., Any]](
    *, allocates: bool = False, inline: bool = True, fastmath: bool | set[str] = False
) -> Callable[[F], F]:
    """Compile a function, serial and without the GIL, and cache it on disk where that is possible.

    Unless it `allocates` arrays, it runs without reference counting, which would dominate short calls,
    and becomes part of its callers. `inline=False` keeps a large or seldom used one apart, which compiles sooner.
    """

    def decorate(function: F) -> F:
        # numba misses an edit to a callee or a constant in another file, so the cache's name covers the whole package.
        function.__qualname__ += "_" + source_digest(Path(__file__).parent)
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": fastmath, "_nrt": allocates}
        options["forceinline"] = inline and not allocates
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no cache folder is writable
            return numba.njit(**options)(function)

    return decorate
