"""Labelled sets in .npz files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np


def read_npz(path: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The inputs and the labels, as text, under "train" and "test"."""
    try:
        with np.load(path) as file:
            arrays = {name.lower(): file[name] for name in file}
    except (ValueError, TypeError, EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not an .npz file of plain arrays: {error}") from error
    if missing := {"x_train", "y_train", "x_test", "y_test"} - arrays.keys():
        raise ValueError(f"{path} lacks {', '.join(sorted(missing))}")
    splits = {}
    for part in ("train", "test"):
        x, y = arrays[f"x_{part}"], arrays[f"y_{part}"]
        if x.ndim and y.ndim == 2 and y.shape[1] > 1 and (y != 0).sum() == (y == 1).any(1).sum() == len(y):  # one-hot
            y = y.argmax(1)
        if not x.ndim or y.size != len(x) or x.dtype.kind not in "biuf" or not x.size:
            raise ValueError(f"{path} needs numbers in x_{part} and a label for each, not {x.shape} and {y.shape}")
        if y.dtype.kind == "f" and not np.isfinite(y).all():
            raise ValueError(f"y_{part} of {path} holds NaN or infinity")
        whole = y.dtype.kind == "f" and (y == y.round()).all()
        splits[part] = x, (y.astype(np.int64) if whole else y).ravel().astype(str)
    return splits
