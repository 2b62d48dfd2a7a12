"""What the training script does between loading the config and training with it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from lrviz.workspace.command import Command


class Family(Enum):
    """The trainers that read Python configs. Each is started by its own kind of script."""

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
        """Make the record from a command's program, arguments and environment variables."""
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


class ScriptRequest(NamedTuple):
    """All that decides the reading of a script, but for the config and the number of GPUs."""

    family: Family
    watched: tuple[str, ...]
    script: str
    root: str  # of its checkout
    words: tuple[str, ...] | None = None  # None if no command is given
    flags: tuple[tuple[str, Any], ...] = ()  # by argparse's dest: values that replace the words'
    variables: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()  # the keys that --cfg-options sets
    is_distributed: bool = False  # a launcher starts it in several processes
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
    """A line at which the script raises an exception."""

    place: str
    missing_key: str = ""  # of the config, if its lack is the cause


class RegisteredHook(NamedTuple):
    """A hook that the script itself registers with the runner."""

    class_name: str
    place: str  # file:line


class ScriptClasses(NamedTuple):
    """The classes that the script chooses itself, whatever the config names."""

    runner: str = ""
    hooks: Sequence[RegisteredHook] = ()
    trainer_file: str = ""  # in Det3D: the file of the Trainer class that it uses


class OwnSetup(NamedTuple):
    """What a checkout does where it sets the runner up, and does not leave that to a library."""

    file: str  # that registers the training hooks
    scales: bool  # it applies auto_scale_lr as MMDetection does, which is not listed as an edit
    reads_runner: bool  # the config's `runner` section
    reads_momentum: bool  # the config's `momentum_config`


class MmTraining(NamedTuple):
    """What a training script does with one config.

    `MmTraining()` stands for a script that is absent or a stub, which counts as the stock one.
    """

    is_followed: bool = False  # the script loads a config
    edits: Sequence[ScriptEdit] = ()
    uncertain_keys: Sequence[UncertainKey] = ()
    keys_read: Set[str] = frozenset()  # the top-level ones
    crashes: Sequence[ScriptCrash] = ()  # that no branch avoids
    stop_place: str = ""  # file:line of an exception that ends the script before it trains
    devices: int | None = None  # how many it has listed in cfg.gpu_ids
    classes: ScriptClasses = ScriptClasses()
    own_setup: OwnSetup | None = None  # None if a library sets the runner up

    @property
    def runner_class(self) -> str:
        """The name of the runner's class if the script chooses it, else ''."""
        return self.classes.runner

    def find_edit(self, key: str) -> ScriptEdit | None:
        """Return the script's edit of this dotted key, or None if it leaves the key alone."""
        return next((edit for edit in self.edits if edit.key == key), None)


@cache
def is_related_key(key: str, watched: tuple[str, ...]) -> bool:
    """Tell whether a dotted key is a watched one, lies inside one, or holds one.

    In a watched key, * stands for any name.
    """
    names = key.split(".")
    for pattern in watched:
        pairs = zip(names, pattern.split("."), strict=False)
        if all(wanted in (name, "*") for name, wanted in pairs):
            return True
    return False
