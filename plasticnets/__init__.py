"""SAPIN and PAULA: two learners that need no backpropagation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from plasticnets.decoding.classifier import Classifier
    from plasticnets.decoding.decoder import SpikingDecoder
    from plasticnets.decoding.regressor import Regressor
    from plasticnets.decoding.thinking import think
    from plasticnets.neuromorphic.export import to_nir
    from plasticnets.paula.module import PAULA
    from plasticnets.paula.transformer import PAULATransformer
    from plasticnets.sapin.agent import SAPIN

__all__ = ["PAULA", "SAPIN", "Classifier", "PAULATransformer", "Regressor", "SpikingDecoder", "think", "to_nir"]

# Loaded on first use: torch and Lightning take seconds to import, and SAPIN needs neither.
_MODULES = {
    "PAULA": "paula.module",
    "SAPIN": "sapin.agent",
    "Classifier": "decoding.classifier",
    "PAULATransformer": "paula.transformer",
    "Regressor": "decoding.regressor",
    "SpikingDecoder": "decoding.decoder",
    "think": "decoding.thinking",
    "to_nir": "neuromorphic.export",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'plasticnets' has no attribute {name!r}")
    return getattr(import_module(f"plasticnets.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
