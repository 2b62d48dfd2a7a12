"""What a launch adds to its config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import index
from typing import Any

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.words import quoted

SIZES = ("samples", "gpus", "batch_size", "epochs")
_COUNTS = (*SIZES, "classes", "resume_epoch")
# The options that `--before` and `--sweep` take by name.
_NAMED = (*_COUNTS, "trainer_version")


@dataclass(frozen=True)
class Options:
    samples: int | None = None
    gpus: int | None = None
    batch_size: int | None = None
    epochs: int | None = None
    classes: int | None = None
    set: Mapping[str, Any] = field(default_factory=dict)
    resume_epoch: int | None = None
    before: Mapping[str, Any] = field(default_factory=dict)
    trainer: str | None = None
    trainer_version: str | None = None

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, _count(name, value))
        if self.trainer_version is not None:
            object.__setattr__(self, "trainer_version", str(self.trainer_version))
        if self.before and self.resume_epoch is None:
            raise LrvizError(
                "--before describes the first launch of a resumed run",
                "add --resume-epoch with the number of epochs that it finished",
            )

    def changed(self, changes: Mapping[str, Any]) -> Options:
        """These options with others in their place: run options by name, else dotted keys."""
        named = {n: v for name, v in changes.items() if (n := name.replace("-", "_")) in _NAMED}
        keys = {key: v for key, v in changes.items() if key.replace("-", "_") not in _NAMED}
        return replace(self, **named, set={**self.set, **keys})

    def unlike(self, other: Options) -> dict[str, int]:
        """The sizes given here that `other` does not share, by their names as options."""
        sizes = ((name, getattr(self, name)) for name in SIZES)
        return {name.replace("_", "-"): n for name, n in sizes if n and n != getattr(other, name)}

    def batch_per_gpu(self, gpus: int) -> int | None:
        """The share of --batch-size, if that is given."""
        total = self.batch_size
        if total and total % gpus:
            message = f"--batch-size {total} is the total, and does not divide among {gpus} GPUs"
            raise LrvizError(message, f"use a multiple of {gpus}")
        return total and total // gpus

    def first_launch(self) -> Options:
        return replace(self.changed(self.before), resume_epoch=None, before={})


def _count(name: str, value: Any) -> int:
    least = 0 if name == "resume_epoch" else 1
    if hasattr(value, "__index__") and least <= value <= limits.ITERATIONS:
        return index(value)
    raise LrvizError(
        f"--{name.replace('_', '-')} takes a whole number "
        f"from {least} to {limits.ITERATIONS:.0e}, not {quoted(value)}"
    )
