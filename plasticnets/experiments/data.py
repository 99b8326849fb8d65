"""Labelled images: the bundled sample, torchvision's sets, an .npz file or a folder of classes."""

from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from plasticnets import checks
from plasticnets.decoding.images import SUFFIXES, read_picture
from plasticnets.experiments.archives import read_npz
from plasticnets.experiments.folders import splits_of
from plasticnets.paula.shapes import has_channels_last

TORCHVISION = {"mnist": "MNIST", "fashionmnist": "FashionMNIST", "kmnist": "KMNIST", "cifar10": "CIFAR10"}


class Images(NamedTuple):
    """Images are uint8, or float32 if they have more bits: (n, channels, height, width)."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    classes: tuple[str, ...]

    def split(self, train_size: int | None, seed: int) -> tuple[Tensor, ...]:
        """Training images and labels, drawn by the seed with classes in proportion, then the test ones."""
        chosen = _stratified_order(self.train_labels, seed)[:train_size]
        parts = self.train_images[chosen], self.train_labels[chosen], self.test_images, self.test_labels
        return tuple(torch.from_numpy(np.array(part)) for part in parts)


def load(name: str, root: Path = Path("data"), image_size: int = 32) -> Images:
    key = name.lower().replace("-", "").replace("_", "")
    if key == "sample":
        with (resources.files(__package__) / "mnist_sample.npz").open("rb") as file, np.load(file) as arrays:
            images, labels = (
                [arrays[f"{part}_images"] for part in ("train", "test")],
                [arrays[f"{part}_labels"].astype(int) for part in ("train", "test")],
            )
        return Images(images[0], labels[0], images[1], labels[1], tuple("0123456789"))
    if key in TORCHVISION:
        if Path(name).is_dir() and Path(name).resolve() != root.resolve() and not (Path(name) / "raw").is_dir():
            raise ValueError(f"{name} names both a data set and a folder here: write ./{name} for the folder")
        return _from_torchvision(TORCHVISION[key], root.expanduser())
    if Path(name).expanduser().is_file():
        return _from_npz(Path(name).expanduser())
    if not Path(name).expanduser().is_dir():
        raise ValueError(f"{name} is no file or folder, nor one of sample, mnist, fashion-mnist, kmnist and cifar-10")
    return _from_folder(Path(name).expanduser(), checks.integer("--image-size", image_size, 4, 512))


def held_out(images: np.ndarray, labels: np.ndarray, classes: tuple[str, ...], share: float) -> Images:
    """A share of each class, at least one image, becomes the test set. It is the same for every seed."""
    order, tested = np.random.default_rng(0).permutation(len(labels)), np.zeros(len(labels), bool)
    for label, name in enumerate(classes):
        members = order[labels[order] == label]
        if len(members) < 2:
            raise ValueError(f"the class {name!r} needs at least 2 images, one to train on and one to test")
        tested[members[: max(1, round(share * len(members)))]] = True
    test = order[tested[order]]
    return Images(images[~tested], labels[~tested], images[test], labels[test], classes)


def _stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """A random order, of which every beginning holds the classes in proportion."""
    rng, progress = np.random.default_rng(seed), np.empty(len(labels))
    for label in np.unique(labels):
        count = (labels == label).sum()
        progress[labels == label] = rng.permutation(count) / count
    return np.argsort(progress + 1e-9 * rng.random(len(labels)))


def _from_torchvision(name: str, root: Path) -> Images:
    import torchvision  # slow, and needed only here

    try:
        sets = [getattr(torchvision.datasets, name)(root, train=train, download=True) for train in (True, False)]
    except (RuntimeError, OSError) as error:
        raise ValueError(
            f"{name} is not under {root} and could not be downloaded ({str(error).splitlines()[0]}). "
            "Fetch it with torchvision elsewhere, copy that folder here and name it with --data"
        ) from error
    images = [np.asarray(part.data) for part in sets]
    images = [np.ascontiguousarray(x[:, None] if x.ndim == 3 else x.transpose(0, 3, 1, 2)) for x in images]
    classes = tuple(label.split(" - ")[0] for label in sets[0].classes)
    return Images(images[0], np.asarray(sets[0].targets), images[1], np.asarray(sets[1].targets), classes)


def _from_npz(path: Path) -> Images:
    (train, names), (test, test_names) = read_npz(path).values()
    if train.ndim not in (3, 4) or train.shape[1:] != test.shape[1:]:
        raise ValueError(
            f"{path} needs images of one shape, (n, height, width) with or without channels: "
            f"not {train.shape} and {test.shape}"
        )
    classes = sorted(set(names.tolist()), key=lambda name: (len(name) * name.isdigit(), name))  # 2 before 10
    if len(classes) < 2 or (unknown := set(test_names.tolist()) - set(classes)):
        cause = "only one class" if len(classes) < 2 else f"no training image of the class {min(unknown)!r}"
        raise ValueError(f"{path} has {cause}")
    images = [
        x[:, None] if x.ndim == 3 else np.moveaxis(x, 3, 1) if has_channels_last(x.shape[1:]) else x
        for x in (train, test)
    ]
    images = [
        np.ascontiguousarray(x, np.uint8 if train.dtype == test.dtype == np.uint8 else np.float32) for x in images
    ]
    for name, x in zip(("x_train", "x_test"), images, strict=True):
        if len(bad := np.flatnonzero(~np.isfinite(x).all((1, 2, 3)))):
            raise ValueError(f"image {bad[0]} in {name} of {path} holds NaN or infinity")
    index, order = {name: at for at, name in enumerate(classes)}, np.random.default_rng(0).permutation(len(test))
    labels, test_labels = (np.array([index[name] for name in part]) for part in (names, test_names))
    return Images(images[0], labels, images[1][order], test_labels[order], tuple(classes))  # the first are watched


def _from_folder(root: Path, size: int) -> Images:
    splits = splits_of(root, SUFFIXES)
    classes = tuple(splits[0])
    paths = [path for split in splits for files in split.values() for path in files]
    labels = np.array([classes.index(name) for split in splits for name, files in split.items() for _ in files])
    pictures = [read_picture(path, (3, size, size)) for path in tqdm(paths, "reading", unit="image", delay=1)]
    # Pictures with more than 8 bits keep their values, unless they have to share a scale with others.
    deep = all(picture.pixels.dtype != np.uint8 for picture in pictures)
    images = np.stack([each.pixels if deep else each.scaled(255).round().astype(np.uint8) for each in pictures])
    if (images == images[:, :1]).all():
        images = images[:, :1].copy()
    if len(splits) == 1:
        return held_out(images, labels, classes, 0.2)
    count = sum(map(len, splits[0].values()))
    test = count + np.random.default_rng(0).permutation(len(paths) - count)  # its beginning is watched in training
    return Images(images[:count], labels[:count], images[test], labels[test], classes)
