import json
import os
import socket
import sys

import pytest

from plasticnets.cli import main
from plasticnets.experiments.options import Sweep
from plasticnets.experiments.workers import workers_for


def test_a_ray_cluster_gives_the_results_of_this_process(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv(
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"
    )  # on any system, this keeps Ray on the loopback address
    found = []
    for name, options in {"cluster": ["--ray", "local"], "here": ["--jobs", "1"]}.items():
        assert main(["study", "sapin-move-rule", "--quick", "--out", str(tmp_path / name), *options]) == 0
        found += [json.loads(path.read_text()) for path in (tmp_path / name).glob("*/results.json")]
    assert found[0] == found[1] and len(found[0]["sapin-move-rule"]["conditions"]["desire"]["runs"]) == 3


def test_one_job_runs_on_the_cluster_too(monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with workers_for(Sweep(ray="local", jobs=1), 1) as workers:
        assert next(workers.complete(os.getpid, [()]))[1].result() != os.getpid()


def test_a_cluster_that_does_not_answer_is_named(tmp_path, capsys):
    pytest.importorskip("ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert main(["study", "sapin-move-rule", "--quick", "--out", str(tmp_path), "--ray", address]) == 1
    assert f"no Ray cluster answers at {address}" in capsys.readouterr().err
