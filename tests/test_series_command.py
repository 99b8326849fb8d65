import json

import numpy as np
import pytest

from plasticnets.cli import main
from plasticnets.experiments import series_data

ROWS = "1\t0.5\t-1\t2\n2\t3\t4\tNaN\n"
TS = "@univariate true\r\n@equalLength false\r\n@classLabel true 1 2\r\n@data\r\n0.5,-1,2:1\r\n\r\n3,4:2\r\n"


def read(folder, text, suffix="tsv"):
    (folder / f"Set_TRAIN.{suffix}").write_bytes(text.encode())
    (folder / f"set_test.{suffix}").write_bytes(text.encode())
    return series_data.load(str(folder / f"Set_TRAIN.{suffix}"))["Set"].test


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        ROWS.replace("\t", ","),
        ROWS.replace("\t", ";").replace("NaN", ""),
        "\ufeff" + ROWS.replace("\n", "\r\n\t\t\t\r\n\r\n"),
        ROWS.replace("\n", "\r"),
        "  1.0000000e+00   5.0e-01  -1  2\n  2.0000000e+00  3  4\n",
        'label,a,b,c\n"1", 0.5, -1, 2\n"2", 3, 4,\n',
        "class\t0\t1\t2\n" + ROWS,
        TS,
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text, tmp_path):
    if text == TS:
        pytest.importorskip("aeon")
    split = read(tmp_path, text, "ts" if text == TS else "tsv")
    assert [each.tolist() for each in split.series] == [[[0.5, -1, 2]], [[3, 4]]] and list(split.labels) == ["1", "2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROWS.replace("0.5", "0,5"), "line 1: '0,5' is not a number"),
        (ROWS.replace("-1", ""), "series 1 has no finite number as its value 2"),
        ("My data\n" + ROWS, "line 1: a row needs a label and then values"),
        (ROWS.replace("2\t3", "1\t3"), "two classes"),
        ("", "no series"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, text)


@pytest.mark.parametrize("contenders", [["small", "raw"], ["minirocket", "hydra"]])
def test_a_folder_of_sets_gives_each_score_and_their_mean(contenders, tmp_path):
    if "hydra" in contenders:
        pytest.importorskip("aeon")
    (sets := tmp_path / "sets/Levels").mkdir(parents=True)
    rng, labels = np.random.default_rng(0), np.arange(20) % 2
    x = rng.normal(size=(2, 20, 2, 30)) + 9 * labels[:, None, None] * np.sin(np.arange(30))
    x[:, ::3, :, 25:] = np.nan
    np.savez(sets.parent / "Swapped.npz", x_train=x[0], y_train=labels, x_test=x[1], y_test=1 - labels)
    for part, values in zip(("TRAIN", "TEST"), x[:, :, 0], strict=True):
        rows = [",".join([["low é", "high"][label], *map(str, row)]) for label, row in zip(labels, values, strict=True)]
        (sets / f"Levels_{part}.tsv").write_text("\n".join(rows), "utf-8")
    command = ["series", "--dataset", str(sets.parent), "--seeds", "1", "--jobs", "1", "--out", str(tmp_path / "runs")]
    assert main([*command, "--contenders", *contenders]) == 0
    [results] = tmp_path.glob("runs/*/results.json")
    for entry in json.loads(results.read_text())["series"]["conditions"].values():
        assert [entry["runs"]["0"][f"{name}accuracy %"] for name in ("Levels: ", "Swapped: ", "")] == [100, 0, 50]
