"""The classes of image files, as CSV."""

import contextlib
import csv
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.images import check_takes_pictures, files_in, read_for
from plasticnets.experiments.options import Predict
from plasticnets.terminal import printable

_BATCH_SIZE = 64
_FORMULA = tuple("=+-@")


def run(options: Predict) -> None:
    model = Classifier.load(options.model)
    check_takes_pictures(model.parts()[0])
    given = [path.expanduser() for path in options.files]
    paths = [path for each in given for path in (files_in(each) if each.is_dir() else [each])]
    if not paths:
        raise ValueError("there are no files to classify: name some, or folders that hold them")
    unread = 0
    with contextlib.ExitStack() as files:
        stream = sys.stdout
        if options.out is not None:
            out = options.out.expanduser()
            out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
            out.parent.mkdir(parents=True, exist_ok=True)
            stream = files.enter_context(out.open("w", encoding="utf-8", newline=""))
            print(printable(f"Writing {out}"), file=sys.stderr)
        writer = csv.writer(stream, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
        writer.writerow(["file", "class", "confidence", "error"])
        for batch in itertools.batched(tqdm(paths, "classifying", unit="file"), _BATCH_SIZE, strict=False):
            for path, name, confidence, error in _classified(model, batch):
                writer.writerow([_file_cell(path), _text_cell(name), confidence, printable(error)])
                unread += bool(error)
    if unread:
        print(f"{unread} of {len(paths)} files could not be read. Their rows say why.", file=sys.stderr)


@torch.no_grad()
def _classified(model: Classifier, paths: tuple[Path, ...]) -> Iterator[tuple[Path, str, float | None, str]]:
    extractor, decoder = model.parts()
    images, errors = [], {}
    for path in paths:
        try:
            images.append(read_for(extractor, path))
        except ValueError as error:
            errors[path] = str(error)
    beliefs = iter(model(torch.from_numpy(np.stack(images))).softmax(1) if images else ())
    names = model.hparams["classes"] or range(decoder.num_classes)
    for path in paths:
        if path in errors:
            yield path, "", None, errors[path]
        else:
            confidence, index = next(beliefs).max(0)
            yield path, str(names[int(index)]), round(confidence.item(), 4), ""


def _file_cell(path: Path) -> str:
    """With ./ before it, no spreadsheet takes a name for a formula, a number or a date, and it is still the path."""
    name = printable(str(path))
    plain = not name.lstrip().startswith(_FORMULA) and path.suffix[1:].isalpha()
    return name if plain or path.is_absolute() else f"./{name}"


def _text_cell(text: str) -> str:
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) and not text[1:].isdigit() else text
