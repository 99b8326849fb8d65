import json
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plasticnets.experiments import report, runner
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.options import Sweep
from plasticnets.experiments.statistics import estimate
from plasticnets.experiments.workers import workers_for

CALLS, TROUBLE = [], {}


def toss(seed, offset):
    CALLS.append((seed, offset))
    if (seed, offset) in TROUBLE:
        raise TROUBLE[seed, offset]
    value = torch.rand(()).item() + offset
    return Outcome({"value": value}, {"curve": [(1, value), (2, 0.0)]}, {"process": str(os.getpid()).encode()})


def sweep(out, offset=1, name="high", **options):
    conditions = [Condition("low", toss, {"offset": 0}), Condition(name, toss, {"offset": offset}, control="low")]
    folder = runner.run(
        "toss",
        [Experiment("toss", "Tosses", conditions, range(3), [Measure("value", 3)])],
        Sweep(out=out, **{"jobs": 1} | options),
    )
    return folder, json.loads((folder / "results.json").read_text())["toss"]["conditions"]


@pytest.fixture(autouse=True)
def untroubled():
    CALLS.clear()
    TROUBLE.clear()


def test_results_are_paired_logged_and_never_overwritten(tmp_path):
    folder, results = sweep(tmp_path)
    assert [results["high"]["gain"][key] for key in ("value", "low", "high")] == pytest.approx([1, 1, 1])
    logged = EventAccumulator(str(folder / "toss/high/seed-2")).Reload().Scalars("curve")
    assert [event.value for event in logged] == pytest.approx([results["high"]["runs"]["2"]["value"], 0])
    other, changed = sweep(tmp_path, offset=2)
    assert other != folder and changed["high"]["gain"]["value"] == pytest.approx(2)
    CALLS.clear()
    assert sweep(tmp_path) == (folder, results) and not CALLS


@pytest.mark.parametrize(
    ("trouble", "raised", "redone"),
    [(KeyboardInterrupt(), KeyboardInterrupt, 3), (KeyError("lost"), ChildProcessError, 1)],
)
def test_a_stopped_or_failed_sweep_resumes_with_what_is_missing(tmp_path, trouble, raised, redone):
    TROUBLE[1, 1] = trouble
    with pytest.raises(raised):
        sweep(tmp_path / "broken")
    [partial] = tmp_path.glob("broken/*/results.json")
    assert 1 in json.loads(partial.read_text())["toss"]["conditions"]["high"]["missing_seeds"]
    TROUBLE.clear()
    CALLS.clear()
    resumed = sweep(tmp_path / "broken")[1]
    assert len(CALLS) == redone and resumed == sweep(tmp_path / "whole")[1]


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_workers_give_the_same_results_under_every_start_method(method, tmp_path):
    multiprocessing.set_start_method(method, force=True)
    try:
        folder, results = sweep(tmp_path / "two", jobs=2)
    finally:
        multiprocessing.set_start_method(None, force=True)
    assert (folder / "toss/low/seed-0/process").read_text() != str(os.getpid())
    assert results == sweep(tmp_path / "one")[1]


def test_names_stay_text(tmp_path, capsys):
    folder, _ = sweep(tmp_path, name="../[bold]x\x1b[2J")
    assert r"../[bold]x\x1b[2J" in capsys.readouterr().out
    assert {path.name for path in (folder / "toss").iterdir()} == {"low", "bold-x-2J"}


def test_estimates_against_textbook_values():
    assert estimate([1, 2, 3], "mean") == pytest.approx((2, 2 - 2.4841, 2 + 2.4841, 3), abs=1e-3)
    assert estimate([1] * 10, "share") == pytest.approx((100, 72.25, 100, 10), abs=0.01)
    assert estimate(np.arange(1, 101), "median") == (50.5, 40, 61, 100)
    assert estimate([5], "mean") == (5, None, None, 1)


def test_unsolved_runs_count_against_the_median():
    assert estimate([10, 20, None], "median") == (20, 10, None, 3)
    assert estimate([10, None, None], "median") == (None, 10, None, 3)


def test_names_with_the_same_slug_keep_their_own_results(tmp_path):
    offsets = {"gain 1": 1, "gain -1": -1, "Gain 1": 5}
    conditions = [Condition(name, toss, {"offset": offset}) for name, offset in offsets.items()]
    folder = runner.run(
        "toss", [Experiment("toss", "", conditions, [0], [Measure("value")])], Sweep(out=tmp_path, jobs=1)
    )
    found = json.loads((folder / "results.json").read_text())["toss"]["conditions"]
    assert {name: entry["runs"]["0"]["value"] // 1 for name, entry in found.items()} == offsets


def test_a_killed_worker_loses_only_its_own_run(tmp_path):
    calls = [(-1,), (2,), (3,), (4,)]
    with workers_for(Sweep(jobs=2), len(calls)) as workers:
        futures = dict(workers.complete(lambda number: os._exit(9) if number < 0 else number, calls))
    assert futures.pop(0).exception() and {index: each.result() for index, each in futures.items()} == {
        1: 2,
        2: 3,
        3: 4,
    }


def test_the_same_command_twice_at_once_does_each_run_once(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(sweep, [tmp_path] * 2)
    assert first == second and len(CALLS) == 6


def test_a_wide_table_fits_80_columns_with_every_figure_whole(capsys):
    measures = [Measure(f"quite a long heading {index}", 0) for index in range(7)]
    experiment = Experiment("wide", "Wide", [Condition("a condition", toss)], range(2), measures)
    runs = {("a condition", s): {m.name: 1e5 * (i + 1) + s for i, m in enumerate(measures)} for s in range(2)}
    report.print_table(experiment, report.summarise(experiment, runs))
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert all(f"{i},000 [{i - 1},994, {i},007]" in printed for i in range(100, 800, 100))
