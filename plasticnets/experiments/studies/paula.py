"""PAULA's studies. Each gives its conditions, its number of seeds and its measures."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from plasticnets.experiments import data, vision
from plasticnets.experiments.declaration import Condition, Measure
from plasticnets.experiments.options import Study
from plasticnets.experiments.studies import paula_dynamics, paula_lesions, paula_rhythm, paula_switching, paula_time
from plasticnets.experiments.studies.readout import Task
from plasticnets.experiments.studies.sapin import Declared
from plasticnets.paula.layers import Conv, Dense, Partition
from plasticnets.paula.module import PAULA
from plasticnets.paula.settings import ABLATIONS

DENSE, FROZEN = {"preset": "paper-dense"}, {"ablations": ("frozen_weights",)}
ARCHITECTURES: dict[str, dict] = {
    "density 100%": DENSE | {"layers": (Partition(100), Dense(44))},
    "density 50%": DENSE | {"layers": (Partition(100), Dense(44, 0.5))},
    "density 25%": DENSE,
    "80 neurons": DENSE | {"layers": (Partition(56), Dense(24, 0.25))},
}
ACCURACY = Measure("accuracy %", 2)


def _task(options: Study, train_size: int, test_size: int, epochs: int, dataset: str = "mnist") -> Task:
    if options.quick:
        images, train_size, test_size, epochs = (
            data.load("sample" if options.data is None else dataset, options.data or Path()),
            100,
            100,
            1,
        )
    else:
        images = data.load(dataset, options.data or Path("data"))
    tested = images._replace(test_images=images.test_images[:test_size], test_labels=images.test_labels[:test_size])
    return Task(tested, train_size, epochs)


def _declared(options: Study, conditions: list[Condition], measures: list[Measure]) -> Declared:
    return conditions, 1 if options.quick else 3, measures


def _classifying(
    name: str, task: Task, extractor: dict | None, control: str | None, published: str = "", **more: Any
) -> Condition:
    return Condition(name, vision.classify, task._asdict() | {"extractor": extractor} | more, control, published)


def neuron(options: Study) -> Declared:
    shared, one = {"task": _task(options, 5000, 2000, 6)}, {"preset": "paper-neuron"}
    conditions = [
        Condition(
            "plastic", paula_time.take_time, shared | {"settings": one}, "frozen", "24.1 at ×1, 38.1 label-assisted"
        ),
        Condition("frozen", paula_time.take_time, shared | {"settings": one | FROZEN}, published="near chance"),
    ]
    names = [f"×{factor}" for factor in paula_time.FACTORS] + ["label-assisted ×7"]
    return _declared(options, conditions, [Measure(name) for name in names])


def thinking(options: Study) -> Declared:
    arguments = {"task": _task(options, 6000, 5000, 6), "settings": DENSE, "adaptive": True}
    names = ["×1", "×7", "thinking", "fixed, equal mean", "label-assisted ×7", "top-3", "ticks", "stability %"]
    conditions = [
        Condition("paper-dense", paula_time.take_time, arguments, published="71.6 to 76.1 at ×1, 86.8 label-assisted")
    ]
    return _declared(options, conditions, [Measure(name, 2) for name in names])


def density(options: Study) -> Declared:
    task, published = _task(options, 10_000, 10_000, 12), ("64.2", "70.6", "76.1", "81.3")
    conditions = [
        _classifying(name, task, settings, "raw pixels" if name == "density 100%" else "density 100%", figure)
        for (name, settings), figure in zip(ARCHITECTURES.items(), published, strict=True)
    ]
    return _declared(options, [*conditions, _classifying("raw pixels", task, None, None)], [ACCURACY])


def conv(options: Study) -> Declared:
    conditions, network = [], {"preset": "paper-conv"}
    sets = {"mnist": "96.55"} | ({} if options.quick and options.data is None else {"fashion-mnist": "87.1"})
    for name, figure in sets.items():
        task = _task(options, 10_000, 10_000, 12, name)
        conditions += [
            _classifying(name, task, network, f"{name}, frozen", figure),
            _classifying(f"{name}, three-layer decoder", task, network, name, decoder={"hidden": (512, 512, 512)}),
            _classifying(f"{name}, frozen", task, network | FROZEN, None),
            _classifying(f"{name}, raw pixels", task, None, None),
        ]
    return _declared(options, conditions, [ACCURACY])


def ablations(options: Study) -> Declared:
    task, conditions = _task(options, 5000, 5000, 5), []
    variants = {"baseline": (), **{name: (name,) for name in ABLATIONS}, "all": ABLATIONS}
    published = dict(zip(variants, ("84.3", "80.4", "83.7", "83.3", "84.1", "82.4", "82.2"), strict=True))
    for ticks in (50, 240):
        for name, ablated in variants.items():
            arguments = {"task": task, "settings": DENSE | {"ticks": ticks}, "ablations": ablated}
            control = f"baseline, {ticks} ticks" if ablated else None
            conditions.append(
                Condition(f"{name}, {ticks} ticks", paula_time.ablate, arguments, control, published[name])
            )
    others = ["top-3 %", "per-digit variance", "ticks to decide", "images with another spike %"]
    return _declared(options, conditions, [ACCURACY, *map(Measure, others)])


def damage(options: Study) -> Declared:
    shared = {"task": _task(options, 5000, 5000, 12)}
    conditions = [
        Condition("paper-dense", paula_lesions.remove, shared | {"settings": DENSE}, published="graceful"),
        Condition("raw pixels", paula_lesions.remove, shared | {"settings": None}),
        Condition("state bleed", paula_lesions.bleed, shared | {"settings": DENSE}, "paper-dense", "about 45"),
    ]
    return _declared(options, conditions, [ACCURACY, *[Measure(f"{share}% removed") for share in paula_lesions.SHARES]])


def forgetting(options: Study) -> Declared:
    task, conditions = _task(options, 3000, 5000, 6), []
    for learner in paula_lesions.LEARNERS:
        shared, control = {"task": task, "learner": learner}, f"{learner}, shuffled"
        conditions.append(
            Condition(f"{learner}, in sequence", paula_lesions.forget, shared | {"in_sequence": True}, control)
        )
        conditions.append(Condition(control, paula_lesions.forget, shared | {"in_sequence": False}))
    return _declared(options, conditions, [ACCURACY, Measure("first five digits %", 2)])


def assemblies(options: Study) -> Declared:
    shared = {"task": _task(options, 1000, 1, 1)}
    conditions = [
        Condition("plastic", paula_dynamics.organise, shared | {"settings": DENSE}, "frozen", "4 to 6 assemblies"),
        Condition("frozen", paula_dynamics.organise, shared | {"settings": DENSE | FROZEN}),
    ]
    measures = [Measure(name, 2) for name in ("landscape separation", "with shuffled labels", "silhouette")]
    counts = [Measure(name, 0, "median") for name in ("assemblies", "classes preferred")]
    return _declared(options, conditions, measures + counts)


def stability(options: Study) -> Declared:
    arguments = {
        "task": _task(options, 5000, 5000, 10),
        "architectures": ARCHITECTURES,
        "ticks": 500 if options.quick else 20_000,
    }
    names = [
        f"{measure}, {name}" for measure in ("limit cycles %", "regularity") for name in ("density 25%", "density 100%")
    ]
    conditions = [
        Condition("four architectures", paula_dynamics.settle, arguments, published="cycles when sparse only")
    ]
    return _declared(options, conditions, [Measure(name, 2) for name in (*names, "rank correlation with accuracy")])


def rhythm(options: Study) -> Declared:
    variants = {"fixed": (False, 0), "regulated τ": (True, 0), "adaptive delays": (False, 0.03), "both": (True, 0.03)}
    conditions = [
        Condition(
            name,
            paula_rhythm.follow,
            {"regulated": regulated, "eta_delay": eta, "cycles": 3 if options.quick else 40},
            None if name == "fixed" else "fixed",
        )
        for name, (regulated, eta) in variants.items()
    ]
    measures = [Measure("cycles marked %"), *[Measure(f"{name} cycles %") for name in paula_rhythm.PERIODS]]
    measures += [Measure(f"τ when {name}", 0, "median") for name in paula_rhythm.PERIODS]
    return conditions, 1 if options.quick else 10, measures


def switching(options: Study) -> Declared:
    gated = {"settings": {"reward_sensitivity": (1, 0)}}
    variants: dict[str, dict] = {
        "gated": gated,
        "gated, equal reward and punishment": gated | {"praise": 1},
        "gated, random reward": gated | {"shuffled": True},
        "not gated": {"settings": {}},
        "frozen": {"settings": FROZEN},
    }
    shared = {"blocks": 2 if options.quick else 7}
    conditions = [
        Condition(name, paula_switching.sort_cards, shared | arguments, None if name == "not gated" else "not gated")
        for name, arguments in variants.items()
    ]
    names = "accuracy %", "first 20 trials %", "last 50 trials %"
    return conditions, 1 if options.quick else 10, [Measure(name) for name in names]


def _redrawn(task: Task, change: Callable[[np.ndarray], np.ndarray]) -> Task:
    train, test = (
        change(each).round().astype(np.uint8) for each in (task.images.train_images, task.images.test_images)
    )
    return task._replace(images=task.images._replace(train_images=train, test_images=test))


def variance(options: Study) -> Declared:
    """The flat network has as many neurons as the layered one."""
    digits, conditions = _task(options, 4000, 2000, 6), []
    tasks = {"digits": digits, "faint digits": _redrawn(digits, lambda x: 112 + x * np.float32(1 / 8))}
    for name, task in (
        tasks | ({} if options.quick else {"cifar-10": _task(options, 4000, 2000, 6, "cifar10")})
    ).items():
        neurons = PAULA(task.images.train_images.shape[1:], preset="paper-conv").neurons
        flat = DENSE | {"layers": (Partition(neurons - 144), Dense(144, 0.25))}
        conditions += [
            _classifying(f"{name}, layered", task, {"preset": "paper-conv"}, f"{name}, flat"),
            _classifying(f"{name}, flat", task, flat, None),
            _classifying(f"{name}, paper-dense", task, DENSE, None),
            _classifying(f"{name}, raw pixels", task, None, None),
        ]
    return _declared(options, conditions, [ACCURACY])


def grey(options: Study) -> Declared:
    """The article gives no layers. These are `paper-conv`'s, thinned to 600 neurons on 32×32 pixels."""
    task = _redrawn(_task(options, 10_000, 10_000, 6, "cifar10"), lambda x: x.mean(1, np.float32, keepdims=True))
    network = {"preset": "paper-conv", "layers": (Conv(2, 4, 2), Conv(3, 4, 2, 0.8), Dense(42, 0.25))}
    conditions = [
        _classifying("600 neurons", task, network, "frozen", "about 50"),
        _classifying("frozen", task, network | FROZEN, None),
        _classifying("raw pixels", task, None, None),
    ]
    return _declared(options, conditions, [ACCURACY])
