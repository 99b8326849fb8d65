"""A saved model, described and drawn at work."""

import copy
import shlex
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

import plasticnets_envs  # noqa: F401  (it registers its environments)
from plasticnets import checkpoint, checks
from plasticnets.decoding.classifier import Classifier
from plasticnets.decoding.decoder import SpikingDecoder
from plasticnets.decoding.images import read_for
from plasticnets.decoding.modes import evaluating
from plasticnets.decoding.regressor import Regressor
from plasticnets.experiments import data
from plasticnets.experiments.declaration import Condition, Experiment, Measure, Outcome
from plasticnets.experiments.options import Show
from plasticnets.experiments.pictures import pictures_of
from plasticnets.experiments.world_pictures import pictures_of_proposals, pictures_of_world
from plasticnets.paula.module import PAULA
from plasticnets.plots import classes, paula, sapin
from plasticnets.plots.rendering import png
from plasticnets.sapin.agent import SAPIN
from plasticnets.sapin.env.stepping import make_env
from plasticnets.terminal import printable

MODELS: dict[str, Any] = {
    "SAPIN": SAPIN,
    "PAULA": PAULA,
    "SpikingDecoder": SpikingDecoder,
    "Classifier": Classifier,
    "Regressor": Regressor,
}
_FRAMES, _MOST_STEPS = 50, 1000


def declare(options: Show) -> list[Experiment]:
    kind = checkpoint.kind_of(options.file)
    checks.one_of("kind of model", kind, MODELS)
    model = MODELS[kind].load(options.file)
    arguments: dict[str, Any] = {"file": options.file}
    run: Any
    if isinstance(model, SAPIN):
        description = f"SAPIN, preset {model.preset!r}, after {model.num_timesteps:,} steps\n{model.settings}"
        # An id from a file may not name a module to import, as one from the command line may.
        module = (model.env_id or "").rpartition(":")[0]
        arguments["env"] = options.env or (model.env_id if not module or module in sys.modules else None)
        if module and not arguments["env"]:
            description += (
                f"\nTo import its environment and see it at work, add: --env {shlex.quote(model.env_id or '')}"
            )
        if options.env:
            model.set_env(options.env)
        run, names = _show_agent, ["cells", "return"]
    else:
        description, run, names = str(model), _show_network, ["neurons", "spikes", "predicted class"]
        extractor = _parts(model)[0]
        if extractor is not None:
            arguments["image"] = read_for(extractor, options.image) if options.image else _stand_in(extractor)
            extractor(torch.from_numpy(arguments["image"][None]))  # refuses if it was never fitted
    print("\n".join(map(printable, description.splitlines())))
    conditions, measures = [Condition(kind, run, arguments)], [Measure(name, 0) for name in names]
    return [Experiment("show", str(options.file), conditions, [0], measures, [options.file])]


def _stand_in(extractor: PAULA) -> np.ndarray:
    """A bundled digit where the shape allows, and noise otherwise."""
    if extractor.takes_series:
        centre, scale = extractor.network.scaling.numpy()
        return (
            extractor.network.origin.numpy() + centre + scale * np.random.default_rng(0).normal(size=(100, len(scale)))
        )
    if len(extractor.input_shape) == 1 or extractor.layout.channels_last:
        return np.random.default_rng(0).random(extractor.input_shape, np.float32)
    digit = torch.from_numpy(data.load("sample").test_images[:1]) / 255
    return (
        torch.nn.functional.interpolate(digit, extractor.input_shape[-2:])[0, 0]
        .expand(extractor.input_shape)
        .numpy()
        .copy()
    )


def _parts(model: Any) -> tuple[PAULA | None, SpikingDecoder | None]:
    if isinstance(model, Classifier | Regressor):
        return model.parts()
    return (model, None) if isinstance(model, PAULA) else (None, model)


def _show_agent(seed: int, file: Path, env: str | None) -> Outcome:
    agent = SAPIN.load(file)
    outcome = Outcome({"cells": len(agent.grid.positions)}, files={"strengths.png": png(sapin.strengths, agent.grid)})
    outcome.files |= pictures_of_proposals(agent)
    report = agent.diagnose()
    if pictures := pictures_of_world(agent, report):
        outcome.files |= pictures
        print("\n".join(map(printable, str(report).splitlines())))
    try:
        world = None if env is None else make_env(env)
    except ValueError as error:
        print(printable(f"{error} Name the environment with --env."))
        world = None
    if world is None:
        agent.observation_space.seed(seed)
        wave = agent.wave(agent.observation_space.sample())
        outcome.files["wave.png"] = png(sapin.firing_order, agent.grid, wave)
        return outcome
    if "rgb_array" in world.metadata.get("render_modes", ()):
        world = make_env(str(env), render_mode="rgb_array")
    agent.set_env(world)
    observation, total, moments = world.reset(seed=seed)[0], 0.0, list[Any]()
    for step in range(_MOST_STEPS):
        if step % 3 == 0 and len(moments) < _FRAMES:
            moments.append((agent.wave(observation), copy.copy(world.render()) if world.render_mode else None))
        observation, reward, terminated, truncated, _ = world.step(agent.predict(observation)[0])
        total += float(reward)
        if terminated or truncated:
            break
    world.close()
    outcome.measures["return"] = total
    outcome.files["wave.png"] = png(sapin.firing_order, agent.grid, moments[-1][0])
    outcome.files["at-work.gif"] = sapin.animation(agent.grid, moments)
    return outcome


def _show_network(seed: int, file: Path, image: np.ndarray | None = None) -> Outcome:
    model = MODELS[checkpoint.kind_of(file)].load(file)
    extractor, decoder = _parts(model)
    if extractor is None or image is None:
        assert decoder is not None
        weights: Any = decoder.layers[-1].weight
        picture = png(paula.filters, weights.detach().numpy()[:, :, None, None])
        return Outcome({"neurons": sum(decoder.hidden)}, files={"readout.png": picture})
    x = torch.from_numpy(image[None])
    outcome = Outcome({"neurons": extractor.neurons, "spikes": extractor.run(x, record="spikes").spikes.sum()})
    outcome.files = pictures_of(extractor, x)
    if decoder is not None and isinstance(model, Classifier):
        with evaluating(decoder):
            beliefs = decoder.beliefs(extractor(x))[0][0].softmax(1).numpy()
        names = model.hparams["classes"] or [*map(str, range(decoder.num_classes))]
        outcome.measures["predicted class"] = beliefs[-1].argmax()
        outcome.files["beliefs.png"] = png(classes.beliefs, beliefs, names)
        print(printable(f"It takes the input for: {names[beliefs[-1].argmax()]}"))
    return outcome
