"""SAPIN's studies. Each gives its conditions, its number of seeds and its measures."""

from typing import Any

from plasticnets.experiments.control import FROZEN
from plasticnets.experiments.declaration import Condition, Measure
from plasticnets.experiments.options import Study
from plasticnets.experiments.studies import sapin_punishment, sapin_runs

Declared = tuple[list[Condition], int, list[Measure]]

SUCCESS = [
    Measure("success within 100 episodes %", 0, "share"),
    Measure("within 10 %", 0, "share"),
    Measure("episodes to first success", 0, "median"),
]
CONTROLS = {"frozen grid": FROZEN, "redrawn grid": FROZEN | {"redraw": True}}


def _balancing(
    options: Study, variants: dict[str, dict], control: str, measures: list[Measure], published: str, **protocol: Any
) -> Declared:
    """`published` belongs to the first variant."""
    if options.quick:
        protocol = {name: min(value, 5) for name, value in protocol.items() if name != "patience"}
    conditions = [
        Condition(
            name,
            sapin_runs.balance,
            protocol | {"settings": settings, "pictures": not index},
            control=None if name == control else control,
            published="" if index else published,
        )
        for index, (name, settings) in enumerate(variants.items())
    ]
    return conditions, 3 if options.quick else 100, measures


def first_success(options: Study) -> Declared:
    variants: dict[str, dict] = {"paper rules": {}, "each cell sends once": {"wave": "once"}, **CONTROLS}
    measures = [SUCCESS[1], SUCCESS[0], SUCCESS[2]]
    return _balancing(options, variants, "frozen grid", measures, "frequently within 10")


def instability(options: Study) -> Declared:
    variants: dict[str, dict] = {"no lock": {"auto_lock": False}, "locked": {}}
    measures = [Measure("later episodes that succeed %"), Measure("shortest later episode", 0, "median")]
    return _balancing(options, variants, "locked", measures, "often unstable", later=20, patience=1000)


def locking(options: Study) -> Declared:
    measures = [Measure("later episodes that succeed %"), Measure("ever succeeded %", 0, "share")]
    variants = {"paper rules": {}, "redrawn grid": CONTROLS["redrawn grid"]}
    return _balancing(options, variants, "redrawn grid", measures, "82", later=100, patience=2000)


def punishment(options: Study) -> Declared:
    variants = {"on failure": {"punishment": "failure"}, "and probabilistic": {"punishment": "both"}, "none": {}}
    return _balancing(options, variants, "none", SUCCESS, "all three alike")


def move_rule(options: Study) -> Declared:
    variants = {"least variance": {"move_rule": "least-variance"}, "desire": {}}
    return _balancing(options, variants, "desire", SUCCESS, "less successful")


def rules(options: Study) -> Declared:
    alone = {"synaptic rule alone": {"migration": False}, "migration alone": {"synaptic_rule": False}}
    return _balancing(options, {"both rules": {}, **alone, **CONTROLS}, "frozen grid", SUCCESS, "")


def proposals(options: Study) -> Declared:
    variants: dict[str, dict] = {
        "plain grid": {},
        "tables of 8 bins": {"bins": 8},
        "moves of a quarter place": {"move_size": 0.25},
        "cylinder": {"cylinder": True},
        "50 episodes of evolution, then plasticity": {"evolution": 50},
        "50 episodes of evolution, then frozen": {"evolution": 50} | FROZEN,
        "cells on the pole": {"embodied": True},
        "cells on the pole, redrawn": {"embodied": True} | CONTROLS["redrawn grid"],
        "redrawn grid": CONTROLS["redrawn grid"],
    }
    measures = [*SUCCESS[:2], Measure("later episodes that succeed %")]
    return _balancing(options, variants, "plain grid", measures, "", later=10)


def why_punishment(options: Study) -> Declared:
    runs: dict[str, dict[str, Any]] = {
        "none": {"kind": "none"},
        "as published": {},
        "10 times as strong": {"strength": 10},
        "50 times as strong": {"strength": 50},
        "with no other synaptic change": {"homeostasis": False},
        "none, and no other synaptic change": {"kind": "none", "homeostasis": False},
        "noise as large as the published": {"kind": "noise"},
        "noise as large as 50 times": {"kind": "noise", "strength": 50},
        "aimed at the last step": {"kind": "aimed"},
        "aimed, 50 times as strong": {"kind": "aimed", "strength": 50},
    }
    patience = {"patience": 5 if options.quick else 100}
    conditions = [
        Condition(name, sapin_punishment.punished, run | patience, control=None if name == "none" else "none")
        for name, run in runs.items()
    ]
    measures = [SUCCESS[0], Measure("share of synaptic change %"), Measure("agreement of two punishments", 2)]
    return conditions, 3 if options.quick else 100, measures


def robustness(options: Study) -> Declared:
    shrink, episodes = (10, 3) if options.quick else (1, 100)
    runs: dict[str, dict[str, Any]] = {"plain, 50,000 steps": {"steps": 50_000 // shrink}}
    runs |= {f"{view} observations": {"view": view, "steps": 5000 // shrink} for view in sapin_runs.VIEWS}
    for name, physics in sapin_runs.PHYSICS.items():
        runs[name] = {"physics": physics, "steps": 5000 // shrink}
        runs[f"2,000 steps after a change to {name}"] = {
            "physics": physics,
            "change_at": 3000 // shrink,
            "steps": 2000 // shrink,
        }
    conditions = [Condition(name, sapin_runs.cope, run | {"episodes": episodes}) for name, run in runs.items()]
    measures = [Measure("solved %", 0, "share"), Measure("return"), Measure("broken by the change %", 0, "share")]
    return conditions, 1 if options.quick else 20, measures
