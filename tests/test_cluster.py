import json
import os
import sys

import pytest

from plasticnets.cli import main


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
