"""Checkpoints: one safetensors file, with everything but the arrays as JSON in its metadata."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 3

type FilePath = str | os.PathLike[str]


def write_atomically(path: FilePath, content: bytes) -> None:
    """Whatever happens, `path` holds either its old content or all of the new."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def save(path: FilePath, kind: str, tree: dict[str, Any]) -> None:
    """Save nested dicts and lists of arrays and JSON values."""
    arrays: dict[str, np.ndarray] = {}

    def without_arrays(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            arrays[name] = np.asarray(node, order="C")
            return {"$array": name}
        if isinstance(node, dict):
            return {key: without_arrays(child, f"{name}/{key}") for key, child in node.items()}
        if isinstance(node, list | tuple):
            return [without_arrays(child, f"{name}/{index}") for index, child in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    content = json.dumps(without_arrays(tree, kind), allow_nan=False)
    metadata = {"format_version": str(FORMAT_VERSION), "kind": kind, "content": content}
    metadata |= {"library": "plasticnets", "sha256": _digest(content, arrays)}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def kind_of(path: FilePath) -> str:
    """The name of the class that saved this file."""
    return _read(path)[0]["kind"]


def load[Model](path: FilePath, kind: str, build: Callable[[dict[str, Any]], Model]) -> Model:
    """Hand the saved tree to `build`, which checks it. Whatever is wrong with the file becomes a ValueError."""
    metadata, arrays = _read(path)
    if metadata["kind"] != kind:
        raise ValueError(f"{path} holds a {metadata['kind']!r}, not a {kind}")
    try:
        return build(json.loads(metadata["content"], object_hook=lambda node: arrays.get(node.get("$array", ""), node)))
    except (ValueError, TypeError, LookupError, AttributeError, AssertionError, ArithmeticError) as error:
        raise ValueError(f"{path} is inconsistent: {type(error).__name__}: {error}") from error


def _read(path: FilePath) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    path = Path(path).expanduser()
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a checkpoint")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("library") != "plasticnets" or not {"kind", "content"} <= metadata.keys():
                raise ValueError(f"{path} is a safetensors file, but plasticnets did not write it")
            if metadata.get("format_version") not in [str(version + 1) for version in range(FORMAT_VERSION)]:
                raise ValueError(
                    f"{path} has format version {metadata.get('format_version')!r}, and this release reads "
                    f"up to {FORMAT_VERSION}: a newer file needs a newer plasticnets"
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:  # the latter: a dtype that NumPy lacks
        raise ValueError(f"{path} is truncated, damaged or not a safetensors file: {error}") from error
    if metadata.get("sha256") != _digest(metadata["content"], arrays):
        raise ValueError(f"{path} is damaged: its content does not match its checksum")
    return metadata, arrays


def _digest(content: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(content.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
