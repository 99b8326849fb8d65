import csv
import json
import sys
from pathlib import Path

import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from plasticnets import PAULA, SAPIN, Classifier, SpikingDecoder
from plasticnets.cli import main
from plasticnets.experiments import control
from plasticnets.experiments.options import STUDIES


def results(out):
    [path] = out.glob("*/results.json")
    return path.parent, json.loads(path.read_text())


def test_demo(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(control, "EPISODES", 5)
    assert main(["demo", "--quick", "--jobs", "1", "--out", str(tmp_path)]) == 0
    folder, found = results(tmp_path)
    assert f"tensorboard --logdir {folder}" in capsys.readouterr().out
    assert found["vision"]["conditions"]["paula"]["estimates"]["accuracy %"]["value"] > 50
    waves = {name: entry["estimates"]["accuracy %"]["value"] for name, entry in found["series"]["conditions"].items()}
    assert waves["paula"] > 80 > 50 > waves["raw"]
    for experiment, tag in [("control", "eval/mean_reward"), ("vision", "eval/accuracy")]:
        for name in found[experiment]["conditions"]:
            run = folder / experiment / name / "seed-0"
            assert EventAccumulator(str(run)).Reload().Scalars(tag)
            assert (run / "model.safetensors").exists() == (name != "random")
    assert set(EventAccumulator(str(folder / "vision/paula/seed-0")).Reload().Tags()["images"]) == {
        "pictures/confusion",
        "pictures/filters",
        "pictures/layer-2",
    }


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_fills_its_table(name, tmp_path):
    assert main(["study", name, "--quick", "--seeds", "1", "--jobs", "1", "--out", str(tmp_path)]) == 0
    conditions = results(tmp_path)[1][name]["conditions"].values()
    assert all(list(entry["runs"]) == ["0"] for entry in conditions)
    assert any(found["value"] is not None for entry in conditions for found in entry["estimates"].values())


def test_studies_are_listed(capsys):
    assert main(["study"]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if line[0] != " "] == list(STUDIES)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("sapin-paper", "at-work.gif"),
        ("paula-paper", "graph.png"),
        ("classifier", "beliefs.png"),
        ("decoder", "readout.png"),
        ("../v2/regressor", "delays.png"),
    ],
)
def test_show(name, picture, tmp_path, monkeypatch):
    monkeypatch.setattr("plasticnets.experiments.show._FRAMES", 2)
    assert (
        main(["show", str(Path(__file__).parent / "checkpoints/v1" / f"{name}.safetensors"), "--out", str(tmp_path)])
        == 0
    )
    assert len(list(tmp_path.rglob(picture))) == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("control --env Nope-v0", "Nope"),
        ("control --agents sapn", "did you mean 'sapin'"),
        ("control --agents sac", "Box"),
        ("control --agents json:Agent", "cannot find the agent"),
        ("control --env Pendulum-v1 --threshold -200 --agents dqn", "Discrete"),
        ("control --seeds 0", "--seeds"),
        ("control --seeds many", "many"),
        ("control --sedes 1", "--sedes"),
        ("vision --dataset nowhere\x1b[2J", r"nowhere\x1b[2J"),
        ("vision --train-size 99999", "--train-size"),
        ("study nope", "unknown study"),
        ("show missing.safetensors", "missing.safetensors"),
    ],
)
def test_a_mistake_gives_one_line(command, cause, tmp_path, capsys):
    assert main([*command.split(), "--out", str(tmp_path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and not list(tmp_path.iterdir())


def test_an_environment_in_this_folder_is_found_and_an_edit_to_it_is_noticed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    source = "import gymnasium, my_physics\ngymnasium.register('Mine-v0', gymnasium.spec('CartPole-v1').entry_point)\n"
    for own, imported, folders in [("", "", 1), ("", "", 1), ("# edited", "", 2), ("# edited", "GRAVITY = 1", 3)]:
        Path("my_own_env.py").write_text(source + own)
        Path("my_physics.py").write_text(imported)
        command = "control --env my_own_env:Mine-v0 --threshold 100 --agents random --seeds 1 --steps 10"
        assert main(command.split()) == 0
        assert len(list(Path("runs").iterdir())) == folders


def test_predict_gives_each_file_a_row_that_stays_text(sample, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    extractor = PAULA(maps=4).fit(sample.test_images[:9])
    model = Classifier(nn.Sequential(extractor, SpikingDecoder(extractor.out_features)), classes="=abcdefghi")
    model.model[1](extractor(sample.test_images[:70]))
    model.save("~/model")
    Path("folder").mkdir()
    names = ["=1+1.png", *[f"folder/{index:02}é,.png" for index in range(69)]]
    for name, image in zip(names, sample.test_images, strict=False):
        Image.fromarray(image[0]).save(name)
    Path("folder/00broken.png").write_text("no picture")
    assert main(["predict", "model", names[0], "folder", "missing.png", "--out", "rows.csv"]) == 0
    assert "2 of 72 files" in capsys.readouterr().err
    rows = list(csv.DictReader(Path("rows.csv").read_text("utf-8").splitlines()))
    assert [row["file"] for row in rows if row["error"] and not row["class"]] == ["folder/00broken.png", "missing.png"]
    expected = {name.replace("=", "./="): model.classify(name).replace("=", "'=") for name in names}
    assert {row["file"]: row["class"] for row in rows if not row["error"]} == expected and len({*expected.values()}) > 1


def test_show_names_the_module_that_it_will_not_import(tmp_path, capsys):
    agent = SAPIN("CartPole-v1", preset="paper")
    agent.env_id = "my_world:Mine-v0"
    agent.save(tmp_path / "agent")
    assert main(["show", str(tmp_path / "agent"), "--out", str(tmp_path)]) == 0
    assert "--env my_world:Mine-v0" in capsys.readouterr().out


def test_an_agent_of_your_own_runs_on_a_task_without_a_threshold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    monkeypatch.setattr(control, "EPISODES", 3)
    source = "from stable_baselines3 import A2C\ndef make(env, seed): return A2C('MlpPolicy', env, seed=seed)\n"
    Path("my_own_agent.py").write_text(source)
    assert (
        main(["control", "--env", "Pendulum-v1", "--agents", "my_own_agent:make", "--seeds", "1", "--steps", "9"]) == 0
    )
    found = results(Path("runs"))[1]["control"]["conditions"]["my_own_agent:make"]["estimates"]
    assert "solved %" not in found and -2000 < found["final return"]["value"] < -500
