"""The demo: all comparisons, small enough for a laptop."""

from plasticnets.experiments import control, series, vision
from plasticnets.experiments.declaration import Experiment
from plasticnets.experiments.options import Control, Demo, Series, Vision


def declare(options: Demo) -> list[Experiment]:
    agents = Control(
        agents=("sapin", "paper", "redrawn", "ppo", "ars", "random"),
        seeds=1 if options.quick else 3,
        steps=300 if options.quick else 25_000,
        stop_when_solved=True,
    )
    extractors = Vision(
        dataset="sample" if options.data is None else "mnist",
        data=options.data or Vision.data,
        contenders=("paula", "frozen", "paper-dense", "pixels", "mlp", "cnn"),
        train_size=100 if options.quick else 1_000,
        epochs=2 if options.quick else 8,
        seeds=1,
    )
    waves = Series(epochs=2 if options.quick else 20, seeds=1)
    return control.declare(agents) + vision.declare(extractors) + series.declare(waves)
