"""The one way in which functions are compiled by numba."""

import functools
import inspect
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _source_digest(folder: Path) -> str:
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in sorted(folder.glob('*.py')))):08x}"


def kernel(*, allocates: bool = False, inline: bool = True, fastmath: bool | set[str] = False) -> Callable[[F], F]:
    """Compile a function, serial and without the GIL, and cache it on disk where that is possible.

    Unless it `allocates` arrays, it runs without reference counting, which would dominate short calls,
    and becomes part of its callers. `inline=False` keeps a large or seldom used one apart, which compiles sooner.
    """

    def decorate(function: F) -> F:
        # numba misses an edit to a callee in another file, so the cache's name covers the whole folder.
        function.__qualname__ += "_" + _source_digest(Path(inspect.getfile(function)).parent)
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": fastmath,
            "_nrt": allocates,
            "forceinline": inline and not allocates,
        }
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # no cache folder is writable
            return numba.njit(**options)(function)

    return decorate
