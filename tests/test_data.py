from functools import partial

import numpy as np
import pytest
from PIL import Image

from plasticnets.decoding.images import read_picture
from plasticnets.experiments import data

PICTURE = np.array([[0, 51], [102, 255]], np.uint8)


def test_the_sample_and_its_splits_are_balanced(sample):
    assert (
        np.bincount(sample.train_labels).tolist() == [500] * 10
        and np.bincount(sample.test_labels).tolist() == [100] * 10
    )
    first, second = sample.split(70, 0), sample.split(70, 1)
    assert first[1].bincount().tolist() == [7] * 10 and not np.array_equal(first[0], second[0])


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(path, exif=exif)


@pytest.mark.parametrize(
    "save",
    [
        *[Image.fromarray(PICTURE).convert(mode).save for mode in ("L", "P", "RGB", "RGBA")],
        Image.fromarray(PICTURE.astype(np.uint16) * 257).save,
        Image.fromarray(np.dstack([0 * PICTURE, 255 - PICTURE])).save,  # black ink on nothing
        Image.fromarray(np.dstack([0 * PICTURE + 255, PICTURE])).save,  # white ink on nothing
        Image.fromarray((PICTURE / 255 * 4095).astype(np.uint16)).save,
        *[
            partial(Image.fromarray((PICTURE / 255 * white).astype(dtype)).save, format="tiff")
            for white, dtype in [(255, np.int32), (2**31 - 1, np.int32), (1, np.float32)]
        ],
        partial(Image.fromarray(PICTURE).save, exif=b"Exif\0\0damaged"),
        rotated,
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(save, tmp_path):
    save(tmp_path / "picture.png")
    for channels in (1, 3):
        pixels = read_picture(tmp_path / "picture.png", (channels, 2, 2)).scaled(255)
        assert pixels.round().tolist() == [PICTURE.tolist()] * channels


def write_classes(root, count=5, picture=Image.fromarray, suffix="png"):
    for name in ("train", "car"):
        (root / name).mkdir(parents=True)
        for index in range(count):
            picture(np.full((4, 4), 10 * index + (name == "car"), np.uint8)).save(root / name / f"{index}.{suffix}")


@pytest.mark.parametrize(
    "names",
    [
        ("train", "test"),
        ("training_set/training_set", "test_set/test_set"),
        ("seg_train", "seg_test", "seg_pred"),
        ("TrainData", "Validation Data"),
        ("Training", "Testing", "valid"),
    ],
)
def test_split_folders_are_splits(names, tmp_path):
    for name, count in zip(names, (5, 3, 1), strict=False):
        write_classes(tmp_path / name, count)
    images = data.load(str(tmp_path), image_size=4)
    assert images.classes == ("car", "train") and (len(images.train_labels), len(images.test_labels)) == (10, 6)
    assert np.array_equal(images.test_images[:, 0, 0, 0] % 10, 1 - images.test_labels)


def test_splits_that_do_not_match_are_refused(tmp_path):
    for name in ("train", "test"):
        write_classes(tmp_path / name)
    (tmp_path / "test/car").rename(tmp_path / "test/Cars")
    with pytest.raises(ValueError, match="train lacks: Cars"):
        data.load(str(tmp_path))


def test_links_are_followed_and_other_files_are_named(tmp_path, capsys):
    write_classes(tmp_path / "set")
    write_classes(tmp_path / "elsewhere")
    (tmp_path / "set/car/more").symlink_to(tmp_path / "elsewhere/car")
    (tmp_path / "set/car/circle").symlink_to(tmp_path / "set")
    (tmp_path / "set/car/photo.HEIC").touch()
    images = data.load(str(tmp_path / "set"))
    assert np.bincount([*images.train_labels, *images.test_labels]).tolist() == [10, 5]
    assert ".HEIC" in capsys.readouterr().err


@pytest.mark.parametrize(("dtype", "factor"), [("uint16", 4), ("int32", 2**20), ("float32", -0.125)])
def test_a_folder_of_deep_pictures_keeps_its_values(dtype, factor, tmp_path):
    write_classes(tmp_path, picture=lambda x: Image.fromarray(x.astype(dtype) * factor), suffix="tif")
    images = data.load(str(tmp_path), image_size=4)
    values = np.unique(np.concatenate([images.train_images, images.test_images]) / factor)
    assert values.tolist() == [0, 1, 10, 11, 20, 21, 30, 31, 40, 41]


def test_a_folder_as_people_keep_it(tmp_path):
    files = {"cats/a.PNG": "L", "cats/more/b.jpeg": "RGB", "dogs é/c.BMP": "RGB", "dogs é/d.tif": "CMYK"}
    for index, (name, mode) in enumerate(files.items()):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5 + index, 20), "red").convert(mode).save(tmp_path / name)
    for stray in (
        "notes.txt",
        "cats/Thumbs.db",
        "cats/._a.PNG",
        ".ipynb_checkpoints/x.png",
        "__MACOSX/y.png",
        "docs/z.txt",
    ):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_text("stray")
    images = data.load(str(tmp_path), image_size=8)
    assert images.classes == ("cats", "dogs é") and images.train_images.shape == images.test_images.shape == (
        2,
        3,
        8,
        8,
    )
    (tmp_path / "cats/broken.png").write_text("not a picture")
    with pytest.raises(ValueError, match="broken.png"):
        data.load(str(tmp_path))
    with pytest.raises(ValueError, match="two subfolders"):
        data.load(str(tmp_path / "cats"))


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "KMNIST"])
def test_torchvision_sets_load_from_a_folder(name, sample, tmp_path):
    (raw := tmp_path / name / "raw").mkdir(parents=True)
    for part in ("train", "t10k"):
        for kind, array in [
            ("images-idx3", sample.test_images[:5, 0]),
            ("labels-idx1", sample.test_labels[:5].astype("u1")),
        ]:
            header = np.array([0x800 + array.ndim, *array.shape], ">i4")
            (raw / f"{part}-{kind}-ubyte").write_bytes(header.tobytes() + array.tobytes())
    images = data.load(name, tmp_path)
    assert np.array_equal(images.train_images, sample.test_images[:5]) and images.test_labels.tolist() == [
        7,
        2,
        1,
        0,
        4,
    ]


def test_cifar_is_turned_channels_first_and_a_failed_download_says_what_to_do(monkeypatch, tmp_path):
    class Cifar:
        data, targets, classes = np.arange(24, dtype=np.uint8).reshape(2, 2, 2, 3), [1, 0], ["ship", "frog"]

        def __init__(self, root, train, download):
            if not root.exists():
                raise OSError("no route")

    monkeypatch.setattr("torchvision.datasets.CIFAR10", Cifar)
    assert data.load("cifar-10", tmp_path).train_images[0, 1].tolist() == [[1, 4], [7, 10]]
    with pytest.raises(ValueError, match="could not be downloaded.*--data"):
        data.load("cifar-10", tmp_path / "missing")
