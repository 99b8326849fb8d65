"""Folders of classes, alone or under folders for training and testing."""

import re
import sys
from collections.abc import Collection
from pathlib import Path

from plasticnets.decoding.images import files_in
from plasticnets.terminal import printable

type Classes = dict[str, list[Path]]

_ROLES = {"train": "train(ing)?|learn(ing)?", "test": "test(ing)?|holdout", "val": "val(id|idation)?|dev|eval(uation)?"}


def splits_of(root: Path, suffixes: Collection[str]) -> list[Classes]:
    """The training files of each class and, if there is a folder for them, the test files."""
    found = list(files_in(root))
    files = [path for path in found if path.suffix.lower() in suffixes]
    if others := sorted({path.suffix or path.name for path in set(found) - set(files)}):
        _tell(f"Passed over {len(found) - len(files)} files in {root} of other kinds: {' '.join(others[:9])}")
    folders = _subfolders(root, files)
    roles = {name: _role(name) for name in folders}
    inner = {name: _subfolders(_common(paths, root / name), paths) for name, paths in folders.items()}
    # A class may be called "train" too, but then it has no classes within it, or no test folder beside it.
    if not any(roles[name] == "train" and len(inner[name]) > 1 for name in folders) or (
        len(folders) > 1 and not {"test", "val"} & set(roles.values())
    ):
        if len(folders) < 2:
            raise ValueError(
                f"{root} needs at least two subfolders with images, one for each class; it has {len(folders)}"
            )
        if all(roles.values()):
            raise ValueError(f"the subfolders of {root} look like splits: each needs a subfolder for each class")
        return [folders]
    named = {role: [name for name in folders if roles[name] == role and inner[name]] for role in _ROLES}
    chosen = [names for names in (named["train"], named["test"] or named["val"]) if names]
    if several := [names for names in chosen if len(names) > 1]:
        raise ValueError(f"{root} has several folders for one split, {' and '.join(several[0])}: keep one there")
    used = [names[0] for names in chosen]
    if unused := [name for name in folders if name not in used]:
        _tell(f"Using {' and '.join(used)} in {root}, and not {' or '.join(unused)}.")
    if unknown := inner[used[-1]].keys() - inner[used[0]].keys():
        raise ValueError(f"{root / used[-1]} has classes that {used[0]} lacks: {', '.join(sorted(unknown))}")
    return [inner[name] for name in used]


def _role(name: str) -> str | None:
    """Of names such as train, Training Set, seg_test and valData2."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    patterns = {role: re.compile(f"({names})(set|data|images)?") for role, names in _ROLES.items()}
    return next((role for role, pattern in patterns.items() if any(map(pattern.fullmatch, words))), None)


def _subfolders(folder: Path, files: list[Path]) -> Classes:
    groups: Classes = {}
    for path in files:
        if path.parent != folder:
            groups.setdefault(path.relative_to(folder).parts[0], []).append(path)
    return groups


def _common(files: list[Path], folder: Path) -> Path:
    """Past the second folder of the same name, which unpacking an archive often makes."""
    return folder / folder.name if all(path.is_relative_to(folder / folder.name) for path in files) else folder


def _tell(text: str) -> None:
    print(printable(text), file=sys.stderr)
