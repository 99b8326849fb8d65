import numpy as np
import pytest
from PIL import Image

from plasticnets.decoding.images import read_image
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
        rotated,
    ],
)
def test_a_picture_reads_the_same_however_it_was_saved(save, tmp_path):
    save(tmp_path / "picture.png")
    assert read_image(tmp_path / "picture.png", (1, 2, 2)).tolist() == [PICTURE.tolist()]
    assert read_image(tmp_path / "picture.png", (3, 2, 2)).tolist() == [PICTURE.tolist()] * 3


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
