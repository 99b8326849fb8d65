"""The comparison on images: its files, its augmentation and its readouts."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plasticnets.cli import main
from plasticnets.experiments import data, vision
from plasticnets.experiments.augmentation import augmented
from plasticnets.paula.layers import Maps


@pytest.fixture
def arrays():
    rng, labels = np.random.default_rng(0), np.arange(48) % 3
    x = rng.integers(0, 100, (48, 6, 7, 3), np.uint8)
    x[np.arange(48), :3, :, labels] += 150
    return {"x_train": x[:36], "y_train": labels[:36], "x_test": x[36:], "y_test": labels[36:]}


def loaded(arrays, folder):
    np.savez(folder / "set.npz", **arrays)
    return data.load(str(folder / "set.npz"))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (lambda x: x.transpose(0, 3, 1, 2), lambda y: y[:, None]),
        (lambda x: x.astype(">f8"), lambda y: y.astype(float)),
        (np.asfortranarray, lambda y: np.eye(3)[y]),
        (lambda x: x.astype(int), lambda y: y.astype("S")),
    ],
)
def test_an_npz_file_reads_the_same_however_it_was_saved(arrays, images, labels, tmp_path):
    other = {name.upper(): (images if name[0] == "x" else labels)(array) for name, array in arrays.items()}
    np.testing.assert_equal(tuple(loaded(other, tmp_path)), tuple(expected := loaded(arrays, tmp_path)))
    assert expected.train_images.shape == (36, 3, 6, 7) and expected.classes == ("0", "1", "2")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("x_test", lambda x: x[:, 1:], "one shape"),
        ("x_train", lambda x: x * np.nan, "image 0 in x_train"),
        ("y_train", lambda y: y[1:], "a label for each"),
        ("y_train", lambda y: 0 * y, "only one class"),
        ("y_test", lambda y: y + 1, "class '3'"),
    ],
)
def test_a_bad_npz_file_is_refused_by_name(arrays, name, change, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        loaded(arrays | {name: change(arrays[name])}, tmp_path)


@given(st.booleans(), st.integers(0, 2))
def test_augmentation_gives_every_flip_and_shift_and_nothing_else(flips, shifts):
    image = torch.arange(2 * 5 * 6.0).view(1, 2, 5, 6)
    padded, reach = torch.nn.functional.pad(image, [shifts] * 4, mode="replicate"), range(2 * shifts + 1)
    moved = torch.cat([padded[..., y : y + 5, x : x + 6] for y in reach for x in reach])
    found = augmented(image.expand(500, -1, -1, -1), flips, shifts, torch.Generator().manual_seed(0))
    assert torch.equal(found.unique(dim=0), torch.cat([moved, moved.flip(3)][: 1 + flips]).unique(dim=0))


def test_all_contenders_get_the_same_augmented_images(arrays, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(vision, "augmented", lambda *given: seen.append(augmented(*given)) or seen[-1])
    monkeypatch.setitem(vision.EXTRACTORS, "paula", {"layers": (Maps(8, 3), Maps(8, 3))})
    loaded(arrays, tmp_path)
    command = "vision --contenders paula twin pixels --flips --shifts 1 --seeds 1 --jobs 1 --epochs 2"
    assert main([*command.split(), "--dataset", str(tmp_path / "set.npz"), "--out", str(tmp_path)]) == 0
    first, second, third = torch.cat(seen).view(3, 2, -1)
    assert torch.equal(first, second) and torch.equal(first, third) and not torch.equal(*first.sort()[0])
    [model] = tmp_path.glob("*/vision/paula/seed-0/model.safetensors")
    assert main(["show", str(model), "--out", str(tmp_path)]) == 0 and len([*tmp_path.rglob("layer-2.png")]) == 2


def test_ridge_regression_reads_the_features(arrays, tmp_path):
    loaded(arrays, tmp_path)
    command = f"vision --contenders paula --readout ridge --seeds 1 --dataset {tmp_path / 'set.npz'} --out {tmp_path}"
    assert main(command.split()) == 0 and main([*command.split(), "--flips"]) == 1
    [found] = [json.loads(path.read_text()) for path in tmp_path.glob("*/results.json")]
    assert found["vision"]["conditions"]["paula"]["estimates"]["accuracy %"]["value"] == 100


@given(st.data())
def test_a_damaged_npz_file_is_read_or_refused(tmp_path_factory, drawn):
    path, x = tmp_path_factory.getbasetemp() / "damaged.npz", np.arange(64).reshape(4, 4, 4)
    drawn.draw(st.sampled_from([np.savez, np.savez_compressed]))(
        path, x_train=x, x_test=x, y_train=x[0, 0], y_test=x[0, 0]
    )
    content = np.fromfile(path, np.uint8)
    content[drawn.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=3))] = drawn.draw(
        st.integers(0, 255)
    )
    content.tofile(path)
    try:
        assert (data.load(str(path)).train_images[:, 0] == x).all()
    except ValueError as error:
        assert "damaged.npz" in str(error)
