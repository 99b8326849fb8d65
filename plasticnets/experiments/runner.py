"""The one runner: it spreads runs over workers, keeps each as it finishes, and resumes."""

import contextlib
import json
import re
import shutil
import sys
import traceback
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import torch
from filelock import FileLock, Timeout
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import plasticnets
import plasticnets_baselines
import plasticnets_envs
from plasticnets.checkpoint import write_atomically
from plasticnets.compiled import interruptible, source_digest
from plasticnets.experiments import report
from plasticnets.experiments.declaration import Condition, Experiment, Outcome
from plasticnets.experiments.options import Sweep
from plasticnets.experiments.workers import Workers, workers_for
from plasticnets.terminal import printable

Run = tuple[Path, Condition, int]


def run(name: str, experiments: Sequence[Experiment], sweep: Sweep) -> Path:
    """Do what is missing of these experiments, print their tables, and return their folder under `sweep.out`.

    The folder's name depends on all settings, the data and the code, so other runs are neither reused nor overwritten.
    """
    declared: list[Any] = [
        [(c.name, c.run.__name__, c.arguments, list(e.seeds)) for c in e.conditions] for e in experiments
    ]
    declared += [[zlib.crc32(path.expanduser().read_bytes()) for path in e.files] for e in experiments]
    code = [source_digest(Path(each.__path__[0])) for each in (plasticnets, plasticnets_envs, plasticnets_baselines)]
    folder = sweep.out.expanduser() / f"{_slug(name)}-{_fingerprint((declared, sweep.threads, code))[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    plans, results, failures = [_runs(experiment, folder) for experiment in experiments], {}, []
    with _alone_in(folder), workers_for(sweep, max(len(_missing(runs)) for runs in plans)) as workers:
        try:
            for experiment, runs in zip(experiments, plans, strict=True):
                try:
                    failures += _complete(runs, experiment.name, workers, sweep.threads)
                finally:
                    finished = {(c.name, seed): _measures(place) for place, c, seed in runs if _is_done(place)}
                    results[experiment.name] = report.summarise(experiment, finished)
                report.print_table(experiment, results[experiment.name])
        finally:
            write_atomically(folder / "results.json", json.dumps(results, indent=1, allow_nan=False).encode())
    report.print_directions(folder)
    if failures:
        raise ChildProcessError(
            f"{len(failures)} of the runs failed, and the same command retries them. First: {failures[0]}"
        )
    return folder


def _runs(experiment: Experiment, folder: Path) -> list[Run]:
    names: dict[str, str] = {}
    for condition in experiment.conditions:
        name = _slug(condition.name) or "_"
        while name.casefold() in names:  # "gain 1" and "gain -1" have the same slug
            name += "_"
        names[name.casefold()] = name
    return [
        (folder / experiment.name / name / f"seed-{seed}", condition, seed)
        for seed in experiment.seeds
        for name, condition in zip(names.values(), experiment.conditions, strict=True)
    ]


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(printable(f"Waiting for the same command, which is at work in {folder}"), file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _missing(runs: list[Run]) -> list[Run]:
    return [run for run in runs if not _is_done(run[0])]


def _complete(runs: list[Run], title: str, workers: Workers, threads: int) -> list[str]:
    missing, failures = _missing(runs), []
    if not missing:
        return []
    with tqdm(desc=title, total=len(runs), initial=len(runs) - len(missing), unit="run") as bar:
        for index, future in workers.complete(_attempt, [(*run[1:], threads) for run in missing]):
            place, lost = missing[index][0], future.exception()
            if isinstance(lost, KeyboardInterrupt):
                raise lost
            result = ("its worker died, perhaps for lack of memory", repr(lost)) if lost else future.result()
            shutil.rmtree(place, ignore_errors=True)  # what a killed attempt left
            if isinstance(result, Outcome):
                _keep(place, result)
            else:
                write_atomically(place / "error.txt", result[1].encode())
                failures.append(f"{result[0]} (see {place / 'error.txt'})")
            bar.update()
    return failures


def _attempt(condition: Condition, seed: int, threads: int) -> Outcome | tuple[str, str]:
    """Sums depend on the number of threads, so it is fixed here, wherever the run lands."""
    before = torch.get_num_threads()
    try:
        with torch.random.fork_rng([]), threadpool_limits(threads):
            torch.set_num_threads(threads)
            torch.default_generator.manual_seed(seed)
            outcome = interruptible(condition.run)(seed, **condition.arguments)
        outcome.measures = {name: None if value is None else float(value) for name, value in outcome.measures.items()}
        json.dumps(outcome.measures, allow_nan=False)
        return outcome
    except Exception as error:
        return f"{type(error).__name__}: {error}", traceback.format_exc()
    finally:
        torch.set_num_threads(before)


def _keep(place: Path, outcome: Outcome) -> None:
    for name, content in outcome.files.items():
        write_atomically(place / name, content)
    report.write_tensorboard(place, outcome)
    write_atomically(place / "measures.json", json.dumps(outcome.measures).encode())  # last: it marks the run as done


def _is_done(place: Path) -> bool:
    return (place / "measures.json").exists()


def _measures(place: Path) -> dict[str, Any]:
    return json.loads((place / "measures.json").read_bytes())


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")[:60]


def _fingerprint(value: Any) -> str:
    """Unlike a pickle's hash, this does not depend on which equal values are the same object."""
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        return joblib.hash(" ".join(map(_fingerprint, value)))
    return joblib.hash(value if hasattr(value, "tobytes") else repr(value))
