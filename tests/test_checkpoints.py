import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from plasticnets import SAPIN, checkpoint
from plasticnets.experiments.show import MODELS

FIXTURES = Path(__file__).parent / "checkpoints"
SAVED = sorted(FIXTURES.glob("v*/*.safetensors"))
each_file = pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")


def load(path):
    return MODELS[checkpoint.kind_of(path)].load(path)


def answers(model, inputs):
    if isinstance(model, SAPIN):
        return model.predict(inputs)[0]
    return model(torch.tensor(inputs)).detach().numpy()


@each_file
def test_files_of_every_format_version_open_whole(path, tmp_path):
    recorded, model = np.load(path.with_suffix(".npz")), load(path)
    np.testing.assert_allclose(answers(model, recorded["inputs"]), recorded["outputs"], atol=1e-4)
    model.save(tmp_path / "again")
    old, new = safetensors.numpy.load_file(path), safetensors.numpy.load_file(tmp_path / "again")
    if path.parent.name == "v1" and path.stem == "sapin-default":  # its model is fitted afresh, to the same memory
        old = {name.replace("/best/", "/champion/"): old[name] for name in old if "/best/" in name or "memory" in name}
    np.testing.assert_equal({name: new[name] for name in old}, old)
    np.testing.assert_equal(answers(load(tmp_path / "again"), recorded["inputs"]), answers(model, recorded["inputs"]))
    if isinstance(model, SAPIN):
        model.set_env(model.env_id)
        assert model.learn(20).num_timesteps == load(path).num_timesteps + 20


def test_there_is_a_file_of_every_kind():
    assert {checkpoint.kind_of(path) for path in SAVED} == set(MODELS)


@settings(max_examples=300)
@given(st.sampled_from(SAVED), st.data())
def test_damage_is_noticed(tmp_path_factory, path, data):
    content, damaged = bytearray(path.read_bytes()), tmp_path_factory.getbasetemp() / "damaged"
    place = int(data.draw(st.floats(0, 1, exclude_max=True)) * len(content))
    content[place] ^= 0x80
    damaged.write_bytes(content[: place if data.draw(st.booleans()) else None])
    with pytest.raises(ValueError, match="damaged"):
        MODELS[checkpoint.kind_of(path)].load(damaged)


def rewritten(path, target, change):
    """The same file with another content and a checksum to match."""
    kind = checkpoint.kind_of(path)
    tree = checkpoint.load(path, kind, lambda tree: tree)
    change(tree)
    checkpoint.save(target, kind, tree)
    return target


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("sapin-paper", lambda tree: tree["learner"]["grid"]["positions"].__setitem__(5, 99), "positions"),
        ("sapin-paper", lambda tree: tree["learner"]["grid"]["positions"].fill(1), "share a place"),
        ("sapin-paper", lambda tree: tree["settings"].update(cells=3), "shape"),
        ("sapin-default", lambda tree: tree["learner"].update(memory=np.zeros((1, 1))), "memory"),
        ("sapin-default", lambda tree: tree.pop("random_state"), "random_state"),
        ("paula-paper", lambda tree: tree["arrays"]["synapse_terminal"].__setitem__(-1, 10**6), "synapse_terminal"),
        ("paula-default", lambda tree: tree["arrays"]["filters"].fill(np.nan), "filters"),
        ("paula-default", lambda tree: tree.update(input_shape=[2, 8, 8]), "shape"),
        ("decoder", lambda tree: tree["settings"].update(num_classes=99), "shape"),
    ],
)
def test_inconsistent_files_are_refused(name, change, cause, tmp_path):
    with pytest.raises(ValueError, match=f"inconsistent.*{cause}"):
        load(rewritten(FIXTURES / "v1" / f"{name}.safetensors", tmp_path / "file", change))


def test_foreign_newer_and_other_files_are_refused(tmp_path):
    path, decoder = tmp_path / "file", FIXTURES / "v1" / "decoder.safetensors"
    safetensors.numpy.save_file({"x": np.zeros(1)}, path)
    for file, cause in [
        (path, "did not write"),
        (tmp_path, "folder"),
        (decoder, "holds a 'SpikingDecoder'"),
        (__file__, "not a safetensors"),
    ]:
        with pytest.raises(ValueError, match=cause):
            SAPIN.load(file)
    path.write_bytes(decoder.read_bytes().replace(b'"format_version":"1"', b'"format_version":"9"'))
    with pytest.raises(ValueError, match="newer plasticnets"):
        load(path)


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    agent, path = SAPIN("CartPole-v1", preset="paper"), tmp_path / "agent"
    agent.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        agent.learn(10).save(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == before


def in_new_process(code, **environment):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=os.environ | paths | environment))


USE_SAPIN = """
import json, sys
from plasticnets import SAPIN
from plasticnets.sapin.grid.wave import decide_all as kernel
SAPIN("CartPole-v1", preset="paper").predict([0, 0, 0, 0])
stats = kernel.stats
print(json.dumps({"torch": "torch" in sys.modules, "compiled": len(stats.cache_misses), "cache": stats.cache_path}))
"""


def test_a_second_process_compiles_nothing_and_sapin_needs_no_torch():
    SAPIN("CartPole-v1", preset="paper").predict(np.zeros(4))
    found = in_new_process(USE_SAPIN)
    assert not found["torch"] and not found["compiled"]


def test_it_runs_where_no_cache_folder_is_writable():
    read_only = "import tempfile\ndef refuse(*_, **__): raise PermissionError\ntempfile.TemporaryFile = refuse"
    found = in_new_process(read_only + USE_SAPIN)
    assert found["compiled"] and found["cache"] is None


def test_help_imports_neither_torch_nor_numba():
    code = """
import contextlib, io, json, sys
from plasticnets.cli import main
with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
    main(["--help"])
print(json.dumps(["torch" in sys.modules, "numba" in sys.modules, "demo" in text.getvalue()]))
"""
    assert in_new_process(code) == [False, False, True]


def test_an_edit_in_another_folder_reaches_a_cached_kernel(tmp_path):
    package = tmp_path / "plasticnets"
    (package / "near").mkdir(parents=True)
    (package / "far/away").mkdir(parents=True)
    (package / "__init__.py").touch()
    Path(checkpoint.__file__).with_name("compiled.py").copy_into(package)
    (package / "near/uses.py").write_text(
        "from plasticnets.compiled import kernel\nfrom plasticnets.far.away.holds import VALUE\n"
        "@kernel()\ndef value(): return VALUE\nprint(value())"
    )
    for value in (1, 22):
        (package / "far/away/holds.py").write_text(f"VALUE = {value}")
        assert int(subprocess.check_output([sys.executable, "-m", "plasticnets.near.uses"], cwd=tmp_path)) == value
