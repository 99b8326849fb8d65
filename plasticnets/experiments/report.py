"""Results as JSON, as tables in the terminal and as TensorBoard logs."""

import io
import shlex
from pathlib import Path
from typing import Any

from PIL import Image
from rich.box import SIMPLE_HEAD
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter

from plasticnets.experiments.declaration import Experiment, Measure, Outcome
from plasticnets.experiments.statistics import estimate
from plasticnets.terminal import printable

_WIDTH, _WIDEST, _GAP = 80, 34, 2  # of a table that goes to no terminal, of a column, and between columns


def summarise(experiment: Experiment, finished: dict[tuple[str, int], dict[str, Any]]) -> dict[str, Any]:
    """Each condition's runs, its estimates, and its gain over its control."""
    first, conditions = experiment.measures[0], {}
    for condition in experiment.conditions:
        runs = {seed: finished[condition.name, seed] for seed in experiment.seeds if (condition.name, seed) in finished}
        entry: dict[str, Any] = {"runs": runs, "missing_seeds": [seed for seed in experiment.seeds if seed not in runs]}
        entry["estimates"] = {
            measure.name: estimate(
                [run[measure.name] for run in runs.values() if measure.name in run],
                measure.statistic,
                measure.bounds(runs.values()),
            )._asdict()
            for measure in experiment.measures
        }
        if condition.published:
            entry["published"] = condition.published
        if condition.control is not None:
            pairs = [(run, finished.get((condition.control, seed), {})) for seed, run in runs.items()]
            values = [(run.get(first.name), control.get(first.name)) for run, control in pairs]
            unit = 100 if first.statistic == "share" else 1
            gains = [unit * (own - other) for own, other in values if own is not None and other is not None]
            entry["gain"] = estimate(gains, "mean")._asdict() | {"measure": first.name, "control": condition.control}
        conditions[condition.name] = entry
    return {"title": experiment.title, "seeds": list(experiment.seeds), "conditions": conditions}


def _cell(found: dict[str, Any], measure: Measure) -> str:
    def number(value: float | None) -> str:
        return "never" if value is None else f"{value:,.{measure.digits}f}"

    if not found["runs"]:
        return ""
    if found["runs"] == 1 or found["low"] == found["high"]:
        return number(found["value"])
    return f"{number(found['value'])} [{number(found['low'])}, {number(found['high'])}]"


def print_table(experiment: Experiment, summary: dict[str, Any]) -> None:
    rows = []
    for name, entry in summary["conditions"].items():
        row = {"": name} | {m.name: _cell(entry["estimates"][m.name], m) for m in experiment.measures}
        gain = entry.get("gain")
        row["gain"] = _cell(gain, experiment.measures[0]) if gain else ""
        row["over"], row["published"] = gain["control"] if gain else "", entry.get("published", "")
        row["failed runs"] = str(len(entry["missing_seeds"]) or "")
        rows.append(row)
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    seeds = len(experiment.seeds)
    note = f"{seeds} seeds, with 95% intervals" if seeds > 1 else "one seed"
    console = Console() if Console().is_terminal else Console(width=_WIDTH)
    console.print(Text(printable(f"{experiment.title} ({note})"), "bold"))
    widths = {
        column: min(_WIDEST, max(map(cell_len, [*column.split(), *[printable(row[column]) for row in rows]])))
        for column in columns
    }
    for group in _side_by_side(columns[1:], widths, console.width - widths[""]):
        table = Table(box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for column in ("", *group):
            table.add_column(Text(column), width=widths[column], overflow="fold")  # digits are never cut off
        for row in rows:
            table.add_row(*[Text(printable(row[column])) for column in ("", *group)])
        console.print(table)


def _side_by_side(columns: list[str], widths: dict[str, int], room: int) -> list[list[str]]:
    """Columns that do not fit go into a further table."""
    groups: list[list[str]] = [[]]
    for column in columns:
        if groups[-1] and _GAP + sum(widths[name] + _GAP for name in (*groups[-1], column)) > room:
            groups.append([])
        groups[-1].append(column)
    return groups


def print_directions(folder: Path) -> None:
    print(printable(f"Results and models: {folder}"))
    print(printable(f"Curves and pictures: tensorboard --logdir {shlex.quote(str(folder))}"))


def write_tensorboard(place: Path, outcome: Outcome) -> None:
    results = {f"result/{name}": [(0, value)] for name, value in outcome.measures.items() if value is not None}
    with SummaryWriter(place, max_queue=1000) as writer:
        for tag, curve in (outcome.curves | results).items():
            for step, value in curve:
                writer.add_scalar(tag, value, step)
        for name, content in outcome.files.items():
            if Path(name).suffix in (
                ".png",
                ".gif",
            ):  # as they are: add_image takes no GIF, and add_video needs moviepy
                width, height = Image.open(io.BytesIO(content)).size
                image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=content)
                writer.file_writer.add_summary(
                    Summary(value=[{"tag": f"pictures/{Path(name).stem}", "image": image}]), 0
                )
