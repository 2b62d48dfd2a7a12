"""See the exact learning-rate schedule of a training config, and catch its mistakes.

>>> import lrviz
>>> run = lrviz.simulate("sample_configs/openpcdet_onecycle.yaml", samples=100)
>>> run.iterations, run.key_points["lr_max"].iteration
(2000, 600)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrviz.version import __version__ as __version__

if TYPE_CHECKING:
    from lrviz.api import (
        Config,
        Finding,
        LrvizError,
        adapt,
        audit,
        check,
        compare,
        figure,
        load,
        save,
        simulate,
        verify,
    )
    from lrviz.simulation import Simulation

__all__ = [
    "Config",
    "Finding",
    "LrvizError",
    "Simulation",
    "adapt",
    "audit",
    "check",
    "compare",
    "figure",
    "load",
    "save",
    "simulate",
    "verify",
]


def __getattr__(name: str) -> Any:
    # Lazily, so that the command line imports only what a command needs.
    if name not in __all__:
        raise AttributeError(f"module 'lrviz' has no attribute '{name}'")
    return getattr(import_module("lrviz.simulation" if name == "Simulation" else "lrviz.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
