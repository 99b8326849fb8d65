"""The one runner: it spreads runs over workers, keeps each as it finishes, and resumes."""

import contextlib
import json
import re
import shutil
import traceback
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

import plasticnets
import plasticnets_baselines
import plasticnets_envs
from plasticnets.checkpoint import write_atomically
from plasticnets.compiled import source_digest
from plasticnets.experiments import report
from plasticnets.experiments.declaration import Condition, Experiment, Outcome
from plasticnets.experiments.options import Sweep

Run = tuple[Path, Condition, int]


def run(name: str, experiments: Sequence[Experiment], sweep: Sweep) -> Path:
    """Do what is missing of these experiments, print their tables, and return their folder under `sweep.out`.

    The folder's name depends on all settings, the data and the code, so other runs are neither reused nor overwritten.
    """
    declared: list[Any] = [
        [(c.name, c.run.__name__, c.arguments, list(e.seeds)) for c in e.conditions] for e in experiments
    ]
    declared += [[zlib.crc32(path.read_bytes()) for path in e.files] for e in experiments]
    code = [source_digest(Path(each.__path__[0])) for each in (plasticnets, plasticnets_envs, plasticnets_baselines)]
    folder = sweep.out / f"{_slug(name)}-{_fingerprint((declared, sweep.threads, code))[:8]}"
    folder.mkdir(parents=True, exist_ok=True)
    results, failures = {}, []
    try:
        for experiment in experiments:
            runs = [
                (folder / experiment.name / _slug(condition.name) / f"seed-{seed}", condition, seed)
                for seed in experiment.seeds
                for condition in experiment.conditions
            ]
            try:
                failures += _complete(runs, experiment.name, sweep)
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


def _complete(runs: list[Run], title: str, sweep: Sweep) -> list[str]:
    missing, failures = [run for run in runs if not _is_done(run[0])], []
    if not missing:
        return []
    with (
        _backend(sweep, len(missing)),
        tqdm(desc=title, total=len(runs), initial=len(runs) - len(missing), unit="run") as bar,
    ):
        calls = (joblib.delayed(_attempt)(index, *run[1:], sweep.threads) for index, run in enumerate(missing))
        for index, result in joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls):
            place = missing[index][0]
            shutil.rmtree(place, ignore_errors=True)  # what a killed attempt left
            if isinstance(result, Outcome):
                _keep(place, result)
            else:
                write_atomically(place / "error.txt", result[1].encode())
                failures.append(f"{result[0]} (see {place / 'error.txt'})")
            bar.update()
    return failures


def _attempt(index: int, condition: Condition, seed: int, threads: int) -> tuple[int, Outcome | tuple[str, str]]:
    """Sums depend on the number of threads, so it is fixed here, wherever the run lands."""
    before = torch.get_num_threads()
    try:
        with torch.random.fork_rng([]), threadpool_limits(threads):
            torch.set_num_threads(threads)
            torch.default_generator.manual_seed(seed)
            outcome = condition.run(seed, **condition.arguments)
        outcome.measures = {name: None if value is None else float(value) for name, value in outcome.measures.items()}
        json.dumps(outcome.measures, allow_nan=False)
        return index, outcome
    except Exception as error:
        return index, (f"{type(error).__name__}: {error}", traceback.format_exc())
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def _backend(sweep: Sweep, runs: int) -> Iterator[None]:
    if sweep.ray is None:
        with joblib.parallel_config(n_jobs=min(runs, sweep.jobs or max(1, joblib.cpu_count() // sweep.threads))):
            yield
        return
    try:
        import ray
        from ray.util.joblib.ray_backend import RayBackend
    except ImportError as error:
        raise ValueError('--ray needs Ray: install plasticnets with its "ray" extra') from error
    with ray.init(sweep.ray, log_to_driver=False):
        backend = RayBackend(ray_remote_args={"num_cpus": sweep.threads})
        backend.supports_return_generator = True  # results do arrive one by one; its base class only denies it
        workers = sweep.jobs or int(ray.cluster_resources()["CPU"]) // sweep.threads
        with joblib.parallel_config(backend, n_jobs=max(1, workers)):
            yield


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
