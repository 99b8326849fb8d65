"""Labelled series: generated ones, or sets in .npz, UCR .tsv and .ts files."""

import csv
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from plasticnets.decoding.images import files_in
from plasticnets.experiments.archives import read_npz
from plasticnets.paula.lengths import without_trailing_nan

SUFFIXES = (".npz", ".tsv", ".ts", ".csv", ".txt")  # of a set in several forms, the first is read
_MISSING = {"", "?", "na", "n/a"}


class Split(NamedTuple):
    series: list[np.ndarray]  # each (channels, time)
    labels: np.ndarray  # text


class SeriesSet(NamedTuple):
    train: Split
    test: Split


def load(name: str) -> dict[str, SeriesSet]:
    if name == "sample":
        return {name: SeriesSet(_waves(120, 0), _waves(300, 1))}
    path = Path(name).expanduser()
    if not path.exists():
        raise ValueError(f"{name} is neither a file nor a folder, nor the generated set called sample")
    if not path.is_dir():
        return {_set_name(path): _read_set(path)}
    found: dict[Path, Path] = {}
    files = [file for file in files_in(path) if file.suffix.lower() in SUFFIXES]
    for file in sorted(files, key=lambda file: SUFFIXES.index(file.suffix.lower())):
        if file.suffix.lower() == ".npz" or re.search(r"(^|[_ -])train$", file.stem, re.I):
            found.setdefault(file.with_name(_set_name(file)).relative_to(path), file)
    if not found:
        raise ValueError(f"{path} holds no .npz file, and none with a name such as NAME_TRAIN.tsv or NAME_TRAIN.ts")
    names = [each.name for each in found]
    return {
        key.name if names.count(key.name) == 1 else str(key): _read_set(file) for key, file in sorted(found.items())
    }


def held_out(split: Split, share: float) -> SeriesSet:
    """That share of each class becomes the test set, but never all of a class."""
    order, tested = np.random.default_rng(0).permutation(len(split.labels)), np.zeros(len(split.labels), bool)
    for label in np.unique(split.labels):
        members = order[split.labels[order] == label]
        tested[members[1 : 1 + max(1, round(share * len(members)))]] = True
    if not tested.any():
        raise ValueError("no class has two series, so none is left for testing: is the label in the first column?")
    parts = [Split([split.series[i] for i in np.flatnonzero(rows)], split.labels[rows]) for rows in (~tested, tested)]
    return SeriesSet(*parts)


def _waves(count: int, seed: int) -> Split:
    """Noisy waves of four shapes, at any phase and at many speeds."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 4
    phase = (np.arange(128) / rng.uniform(12, 40, (count, 1)) + rng.random((count, 1))) % 1
    shapes = np.stack([phase, 1 - phase, abs(2 * phase - 1), 0.6 * (phase < 0.5) + 0.2])
    values = shapes[labels, np.arange(count)] + 0.25 * rng.standard_normal(phase.shape)
    return Split(list(values[:, None]), np.array(["rising", "falling", "triangle", "square"])[labels])


def _set_name(path: Path) -> str:
    return re.sub(r"[_ -](train|test)$", "", path.stem, flags=re.I)


def _read_set(path: Path) -> SeriesSet:
    if path.suffix.lower() == ".npz":
        splits = _read_npz(path)
    elif named := re.fullmatch(r"(.*[_ -]|)(train|test)", path.stem, re.I):
        beside = {file.name.lower(): file for file in path.parent.iterdir()}
        names = [f"{named[1]}{part}{path.suffix}" for part in ("TRAIN", "TEST")]
        if missing := [name for name in names if name.lower() not in beside]:
            raise ValueError(f"{path} is half of a set, and {missing[0]} is not beside it")
        splits = [_read_text(beside[name.lower()]) for name in names]
    else:
        splits = list(held_out(_read_text(path), 0.3))
    if len(channels := {len(series) for split in splits for series in split.series}) > 1:
        raise ValueError(f"the series of {path} differ in their number of channels: {sorted(channels)}")
    if len(set(splits[0].labels)) < 2 or not set(splits[0].labels) & set(splits[1].labels):
        raise ValueError(f"{path} needs two classes or more to train on, and the same labels to test on")
    return SeriesSet(*splits)


def _read_npz(path: Path) -> list[Split]:
    splits = []
    for part, (x, labels) in read_npz(path).items():
        if x.ndim not in (2, 3):
            raise ValueError(f"x_{part} of {path} must have shape (n, channels, time), not {x.shape}")
        splits.append(_split(f"{path}, x_{part}", x if x.ndim == 3 else x[:, None], labels))
    return splits


def _read_text(path: Path) -> Split:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: save it as that") from error
    return _split(str(path), *(_read_ts if path.suffix.lower() == ".ts" else _read_rows)(path, lines))


def _read_ts(path: Path, lines: list[str]) -> tuple[Any, Any]:
    try:
        from aeon.datasets import load_from_ts_file
    except ImportError as error:
        raise ValueError(f'{path} needs aeon\'s reader: install plasticnets with its "series" extra') from error
    with tempfile.TemporaryDirectory() as folder:
        tidy = Path(folder, "series.ts")  # that reader takes an empty line for a series
        tidy.write_text("".join(f"{line}\n" for line in lines if line.strip()), "utf-8")
        try:
            series, labels, header = load_from_ts_file(str(tidy), return_meta_data=True)
        except (OSError, ValueError, IndexError) as error:
            raise ValueError(f"cannot read {path}: {error}") from error
    if not header["classlabel"]:
        raise ValueError(f"{path} has no class labels")
    return series, labels


def _read_rows(path: Path, lines: list[str]) -> tuple[Any, Any]:
    """A label, then the values. A first row of names or of column numbers is a header."""
    last = next((line for line in reversed(lines) if line.strip()), "")
    delimiter = next((mark for mark in "\t;,|" if mark in last), " ")
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    if len(rows) > 1 and _is_header(rows[0][1], {row[0] for _, row in rows[1:]}):
        del rows[0]
    series = []
    for line, (label, *cells) in rows:
        values = [np.nan if cell.lower() in _MISSING else _number(cell) for cell in cells]
        if None in values:
            raise ValueError(f"{path}, line {line}: {cells[values.index(None)]!r} is not a number such as -1234.5")
        if not label or np.isnan(np.array(values, float)).all():
            raise ValueError(
                f"{path}, line {line}: a row needs a label and then values, not only {label or cells!r:.40}"
            )
        series.append(np.array([values], float))
    return series, [row[0] for _, row in rows]


def _is_header(row: list[str], labels: set[str]) -> bool:
    numbers = [_number(cell) for cell in row[1:]]
    counts = any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))
    return row[0] not in labels and len(row) > 1 and (counts or set(numbers) == {None})


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _split(source: str, padded: Any, labels: Any) -> Split:
    series = [without_trailing_nan(each.T).T for each in padded]
    if not series:
        raise ValueError(f"{source} holds no series")
    for index, each in enumerate(series):
        for tick, _ in np.argwhere(~np.isfinite(each.T))[:1]:
            raise ValueError(f"{source}: series {index + 1} has no finite number as its value {tick + 1}; fill the gap")
    numbers = [_number(label) for label in labels]  # 1, 1.0 and 1e0 are one class
    return Split(
        series,
        np.array([str(label).strip() if n is None else f"{n:.17g}" for label, n in zip(labels, numbers, strict=True)]),
    )
