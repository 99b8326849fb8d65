"""The commands' options. Their docstrings are the command line's help, so this file imports nothing slow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro

from plasticnets import checks

STUDIES = {
    "sapin-first-success": "How many episodes until the published rules first balance the pole?",
    "sapin-instability": "Does that success last without a lock?",
    "sapin-locking": "How often does a locked network succeed?",
    "sapin-punishment": "Does punishment matter?",
    "sapin-move-rule": "Is the least-variance move rule worse?",
    "sapin-rules": "What does each rule do alone, against frozen and redrawn grids?",
    "sapin-proposals": "Do the paper's proposals for future work help?",
    "sapin-why-punishment": "Is punishment too weak, or too noisy?",
    "sapin-robustness": "Does the default preset stay solved, and cope with other observations and physics?",
    "paula-neuron": "What can one neuron tell apart, at each thinking time?",
    "paula-thinking": "Does thinking longer help, when confidence alone decides?",
    "paula-density": "Are sparser networks better?",
    "paula-conv": "How good is the convolutional network?",
    "paula-ablations": "Which mechanisms matter, at 50 and at 240 ticks?",
    "paula-damage": "What do state bleed and the loss of neurons cost?",
    "paula-forgetting": "Is anything forgotten when digits come one after another?",
    "paula-assemblies": "Do cell assemblies and class-specific attractors emerge?",
    "paula-stability": "Does the window settle into a limit cycle, and does that predict accuracy?",
    "paula-rhythm": "Do a regulated time constant and adaptive delays help when the input's frequency shifts?",
    "paula-switching": "Can learning that a reward gates follow a switch between two tasks?",
    "paula-variance": "Does a flat network fail on input of low variance, where a layered one does not?",
    "paula-grey": "Do 600 neurons reach 50% on grey CIFAR-10?",
}


@dataclass(frozen=True, kw_only=True)
class Sweep:
    out: Path = Path("runs")
    """Where results go. Each set of options gets its own folder in it, and a repeated command resumes."""
    jobs: int | None = None
    """Runs at a time. By default, as many as there are cores for."""
    threads: int = 1
    """Threads in each run."""
    ray: str | None = None
    """The address of a Ray cluster on which to run."""

    def __post_init__(self) -> None:
        for name, high in {
            "jobs": 10_000,
            "threads": 1024,
            "seeds": 10_000,
            "steps": 10**10,
            "epochs": 10_000,
            "train_size": 10**9,
        }.items():
            if getattr(self, name, None) is not None:
                checks.integer(f"--{name.replace('_', '-')}", getattr(self, name), 1, high)


@dataclass(frozen=True, kw_only=True)
class Demo(Sweep):
    """Both models beside their published versions and the baselines, offline."""

    jobs: int | None = 2
    """Runs at a time. Each takes up to 2 GB."""
    data: Path | None = None
    """A torchvision folder with the full MNIST, to use in place of the bundled sample."""
    quick: bool = False
    """A much smaller run, to check an installation."""


@dataclass(frozen=True, kw_only=True)
class Control(Sweep):
    """Compare agents on a Gymnasium environment."""

    env: str = "CartPole-v1"
    """A Gymnasium id, or module:id for one that your own module registers."""
    agents: tuple[str, ...] = ("sapin", "linear", "ppo", "ars", "random")
    """Any of: sapin, paper; ppo, a2c, dqn, ars, sac, tqc; random, frozen, redrawn, linear;
    no-model, no-migration, no-synaptic-rule, random-proposals; or module:name for your own,
    a callable that takes an environment and seed=, and gives an object with SB3's learn and predict."""
    seeds: int = 5
    """Runs of each agent."""
    steps: int | None = None
    """The most real steps in a run. By default 10,000, and for a baseline the budget that it was tuned for."""
    threshold: float | None = None
    """The mean return that counts as solved. By default the environment's own, if it has one."""
    stop_when_solved: bool = False
    """End each run as soon as it is solved."""


@dataclass(frozen=True, kw_only=True)
class Vision(Sweep):
    """Compare feature extractors and backpropagation on images."""

    dataset: str = "sample"
    """sample (bundled), mnist, fashion-mnist, kmnist, cifar-10, an .npz file, or a folder with a subfolder a class."""
    data: Path = Path("data")
    """Where torchvision keeps its data sets."""
    contenders: tuple[str, ...] = ("paula", "frozen", "paper-dense", "paper-conv", "pixels", "mlp", "cnn")
    """Any of these, paper-neuron, and twin: backpropagation through layers of the same sizes as PAULA's."""
    readout: Literal["spiking", "ridge"] = "spiking"
    """What reads the features and the pixels. Beside the spiking decoder, a linear readout learns too."""
    flips: bool = False
    """Mirror half of the training images, afresh in each epoch and alike for every contender."""
    shifts: int = 0
    """Likewise, move each training image by up to this many pixels."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where features are computed and networks trained."""
    train_size: int | None = None
    """How many training images to use. By default all."""
    seeds: int = 3
    """Runs of each contender."""
    epochs: int | None = None
    """The same for all contenders. By default 12, or more for small sets: up to 60."""
    image_size: int = 32
    """The side to which the images of a folder are resized."""
    validation: bool = False
    """Score on a sixth of the training set, held out, and leave the test set alone. For choosing settings."""


@dataclass(frozen=True, kw_only=True)
class Series(Sweep):
    """Compare feature extractors and backpropagation on labelled series."""

    dataset: str = "sample"
    """sample (generated); an .npz file with x_train, y_train, x_test and y_test; a UCR .tsv or .ts file, with any
    NAME_TEST beside NAME_TRAIN; or a folder of such sets."""
    contenders: tuple[str, ...] = ("paula", "frozen", "raw", "cnn")
    """Any of these; small, frozen-delays, frozen-time-constants, frozen-thresholds; and, with the series extra,
    minirocket and hydra."""
    seeds: int = 3
    """Runs of each contender."""
    epochs: int | None = None
    """For cnn. By default 12, or more for small sets: up to 60."""
    validation: bool = False
    """Score on a quarter of the training set, held out, and leave the test set alone. For choosing settings."""


@dataclass(frozen=True)
class Study(Sweep):
    """Run one of the papers' experiments; with no name, list them."""

    name: Annotated[str | None, tyro.conf.Positional] = None
    """The study."""
    data: Path | None = None
    """Where torchvision keeps its data sets. By default ./data, and with --quick the bundled sample."""
    seeds: int | None = None
    """Runs of each condition. By default the study's own number."""
    quick: bool = False
    """A small run, in under a minute."""


@dataclass(frozen=True)
class Show:
    """Describe a saved model and draw it at work."""

    file: Annotated[Path, tyro.conf.Positional]
    """A file written by a model's save method."""
    out: Path = Path("runs")
    """Where the pictures go, in a folder of their own."""
    env: str | None = None
    """For SAPIN, the environment to act in. By default the one it learned in."""
    image: Path | None = None
    """For PAULA, an image file to show it. By default a bundled digit."""


@dataclass(frozen=True)
class Predict:
    """Classify pictures with a saved Classifier, into a CSV."""

    model: Annotated[Path, tyro.conf.Positional]
    """A file written by Classifier.save, or by the vision command."""
    files: Annotated[tuple[Path, ...], tyro.conf.Positional]
    """Image files, and folders to search for them."""
    out: Path | None = None
    """The .csv file to write, or a folder for predictions.csv. By default the rows go to standard output."""
