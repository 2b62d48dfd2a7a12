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
    """Import a public name on first use, so that a command imports only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'lrviz' has no attribute '{name}'")
    module = "lrviz.simulation" if name == "Simulation" else "lrviz.api"
    return getattr(import_module(module), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
