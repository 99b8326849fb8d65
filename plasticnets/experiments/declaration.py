"""What an experiment is made of: conditions, seeds and measures."""

import math
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Outcome:
    """All that one run gives back. It travels whole, so that a worker needs no folder in common with the caller."""

    measures: dict[str, float | None]  # None: the event measured never happened
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # pictures among them also go to TensorBoard

    def attach_model(self, save: Callable[[Path], Any]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.safetensors")
            save(path)
            self.files[path.name] = path.read_bytes()


@dataclass(frozen=True)
class Condition:
    name: str
    run: Callable[..., Outcome]  # called with the seed and the arguments
    arguments: dict[str, Any] = field(default_factory=dict)
    control: str | None = None  # the condition with which the first measure is compared, seed by seed
    published: str = ""


@dataclass(frozen=True)
class Measure:
    name: str
    digits: int = 1
    statistic: str = "mean"  # "mean" leaves out None; "median" ranks it last; "share" is of ones, in per cent

    def bounds(self, runs: Collection[dict[str, Any]]) -> tuple[float, float]:
        """What no interval may pass: 0 and 100%, or what the runs give as "NAME, floor" and "NAME, ceiling"."""
        low, high = (0, 100) if "%" in self.name else (-math.inf, math.inf)
        floors = [run.get(f"{self.name}, floor", low) for run in runs]
        ceilings = [run.get(f"{self.name}, ceiling", high) for run in runs]
        return min(floors, default=low), max(ceilings, default=high)


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    conditions: Sequence[Condition]
    seeds: Sequence[int]
    measures: Sequence[Measure]
    files: Sequence[Path] = ()  # that the runs read: with other content, it is another experiment
