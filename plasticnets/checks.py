"""Checks at the door. Compiled kernels trust their arguments, so everything from outside passes through here."""

import dataclasses
import difflib
import inspect
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, Concatenate

import numpy as np


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if isinstance(value, str) and value in choices:
        return
    close = difflib.get_close_matches(str(value), choices, n=1)
    hint = f"did you mean {close[0]!r}? " if close else ""
    raise ValueError(f"unknown {name} {reprlib.repr(value)}: {hint}choose from {', '.join(choices)}")


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {reprlib.repr(value)}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def integer(name: str, value: Any, low: int = 0, high: int = 2**63 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be an integer from {low:,} to {high:,}, not {reprlib.repr(value)}")
    return int(value)


def seed(value: Any) -> int:
    return int(np.random.default_rng().integers(2**31)) if value is None else integer("seed", value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be True or False, not {reprlib.repr(value)}")
    return value


def array(
    name: str, value: Any, shape: tuple[int | None, ...], dtype: type = np.float64, low: Any = None, high: Any = None
) -> np.ndarray:
    """A finite C-ordered copy of `value` with this shape (None: any length) and within these bounds."""
    try:
        given = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from error
    whole = np.issubdtype(dtype, np.integer)
    if given.size and given.dtype.kind not in ("iu" if whole else "biuf"):
        raise ValueError(f"{name} must hold {'integers' if whole else 'numbers'}, not {given.dtype}")
    if given.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, given.shape, strict=True)):
        raise ValueError(f"{name} must have shape {str(shape).replace('None', 'n')}, not {given.shape}")
    with np.errstate(over="ignore", invalid="ignore"):
        result: np.ndarray = np.array(given, dtype, order="C")
    if not np.isfinite(result).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if given.size and low is not None and (given < low).any():
        raise ValueError(f"{name} must be at least {low}, but holds {given.min()}")
    if given.size and high is not None and (given > high).any():
        raise ValueError(f"{name} must be at most {high}, but holds {given.max()}")
    return result


def keywords_of[**P](
    arguments: Callable[P, object], presets: Mapping[str, Any]
) -> Callable[[Callable[..., None]], Callable[Concatenate[Any, P], None]]:
    """Give a constructor the signature of the dataclass `arguments`, for editors and `help`."""

    def decorate(constructor: Any) -> Any:
        signature = constructor.__signature__ = inspect.signature(arguments.__init__)
        constructor.__doc__ = "The other presets have defaults of their own:\n"
        for name, preset in presets.items():
            own = [f"{k}={v!r}" for k, v in vars(preset).items() if v != signature.parameters[k].default]
            constructor.__doc__ += f"\n{name}: {', '.join(own)}" if own else ""
        return constructor

    return decorate


def configure[Settings](presets: Mapping[str, Settings], preset: str, overrides: Mapping[str, Any]) -> Settings:
    """The frozen settings of a preset, with some of them replaced."""
    one_of("preset", preset, presets)
    base: Any = presets[preset]
    for name in overrides:
        one_of(f"setting of the {preset!r} preset", name, vars(base))
    return dataclasses.replace(base, **{name: _frozen(value) for name, value in overrides.items()})


def split[T](arguments: type[T], positional: tuple, keywords: dict[str, Any]) -> tuple[T, dict[str, Any]]:
    """The arguments that this dataclass adds to the settings from which it derives, and the keywords that remain."""
    own = {name: keywords.pop(name) for name in inspect.get_annotations(arguments) if name in keywords}
    return arguments(*positional, **own), keywords


def _frozen(value: Any) -> Any:
    """Arrays, lists and NumPy scalars as tuples and Python scalars, which hash and go into JSON."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
