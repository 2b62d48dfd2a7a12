"""What the training script does between loading the config and training with it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from lrviz.workspace.command import Command


class Family(Enum):
    MMENGINE = auto()
    MMCV = auto()
    DET3D = auto()


@dataclass(frozen=True)
class StartedMmScript:
    """A launch's record of the script that its command starts."""

    script: str
    words: tuple[str, ...]
    variables: Mapping[str, str]

    @classmethod
    def of(cls, command: Command) -> "StartedMmScript":
        return cls(str(command.program), tuple(map(str, command.arguments)), command.variables)


@dataclass(frozen=True)
class SavedConfig:
    """A launch's record that its config comes from a log or a checkpoint, and not from a file."""


class ScriptKeys(NamedTuple):
    """The keys that a trainer takes its schedule from."""

    family: Family
    watched: tuple[str, ...]  # dotted; * stands for any name
    batch_key: str  # the one that this config has
    length_key: str
    aliases: tuple[str, ...] = ()  # other keys for the batch or the length


class Question(NamedTuple):
    """All that decides the reading of a script, but for the config and the number of GPUs."""

    family: Family
    watched: tuple[str, ...]
    script: str
    root: str  # of its checkout
    words: tuple[str, ...] | None = None  # None if no command is given
    flags: tuple[tuple[str, Any], ...] = ()  # by argparse's dest: values that replace the words'
    variables: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()  # the keys that --cfg-options sets
    is_shared: bool = False  # a launcher starts it in several processes
    is_saved: bool = False  # the config is one that the script has already edited and saved


class Removed(Enum):
    """The value of a key that the script takes out."""

    KEY = auto()


class ScriptEdit(NamedTuple):
    """A key for which the trainer gets another value than the config has."""

    key: str
    value: Any
    place: str  # file:line
    depends_on_gpus: bool = False


class UncertainKey(NamedTuple):
    """Something in the script that may change the schedule, and that lrviz cannot follow."""

    key: str
    message: str


class ScriptCrash(NamedTuple):
    place: str
    missing_key: str = ""  # of the config, if its lack is the cause


class MmTraining(NamedTuple):
    """`Training()` stands for a script that is absent or a stub, which counts as the stock one."""

    is_followed: bool = False  # the script loads a config
    edits: Sequence[ScriptEdit] = ()
    uncertain_keys: Sequence[UncertainKey] = ()
    crashes: Sequence[ScriptCrash] = ()  # that no branch avoids
    stop: str = ""  # the place of an exception that ends the script before it trains
    keys_read: Set[str] = frozenset()  # the top-level ones
    runner_class: str = ""  # if the script names one itself
    hook_classes: Sequence[tuple[str, str]] = ()  # that it registers itself, each with its place
    trainer_file: str = ""  # in Det3D: the file of the Trainer class that it uses
    devices: int | None = None  # how many it has listed in cfg.gpu_ids
    # These hold only where the checkout sets the runner up, and does not leave that to a library.
    setup_file: str = ""  # the file that does so
    scales: bool = False  # it applies auto_scale_lr as MMDetection does, and `edits` lack that
    reads_runner: bool = True
    reads_momentum: bool = True

    def find_edit(self, key: str) -> ScriptEdit | None:
        return next((edit for edit in self.edits if edit.key == key), None)


@cache
def bears_on(key: str, watched: tuple[str, ...]) -> bool:
    """Tell whether a key is one of the watched ones, lies inside one, or holds one."""
    names = key.split(".")
    for pattern in watched:
        pairs = zip(names, pattern.split("."), strict=False)
        if all(wanted in (name, "*") for name, wanted in pairs):
            return True
    return False
