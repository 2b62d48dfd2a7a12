"""One call of `train()` in a script, and the records of a launch that decide how it is read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, Node, UnknownValue
from lrviz.source import Span
from lrviz.trainers.common import Problem
from lrviz.workspace.command import Command


class StartedByCommand(NamedTuple):
    """A record of the launch: the command that starts it. A config that is read alone has none."""

    command: Command
    package_root: Path | None  # the folder that holds the package which the command imports


class LaterStage(NamedTuple):
    """A record of the launch: it stands for a later call of `train()`, and not for the first."""

    number: int  # counted from 1


class Trial(NamedTuple):
    """A record of the launch: other surroundings, to see which of a script's values they move."""

    flags: tuple[tuple[str, Any], ...] = ()  # values of the script's own flags, by their `dest`
    hides_variables: bool = False  # the environment is not known
    has_gpu: bool = False  # torch finds one GPU


@dataclass(frozen=True)
class Unfollowed(UnknownValue):
    """A value of a script that lrviz cannot compute. `reason` names what it comes from."""

    span: Span = field(compare=False, repr=False)  # the line that makes it unknown
    is_one_device: bool = False  # in every branch it names one GPU, or the CPU

    def explain(self, subject: str) -> str:
        """Write the message that names the line to blame.

        `subject` begins the sentence and ends in its verb, as in "`epochs` comes".
        """
        place = f"{self.span.source.name}:{self.span.line}"
        return f"{place}: {subject} from what lrviz cannot follow ({self.reason})"


class Disk(NamedTuple):
    """What a script has done to the files by the time that it trains."""

    folder: Path = Path()  # the working folder
    # By absolute path: each file and folder that it has made, with the content if that is known.
    made: Mapping[str, Document | None] = {}
    is_changed: bool = False  # it has downloaded, copied or unpacked files that lrviz cannot name
    moves_files: Span | None = None  # a line that moves or copies files in a loop
    has_trained: bool = False  # an earlier stage has written its weights

    def find_document(self, path: str | Path) -> Document | None:
        """Return the YAML file that the script writes at this path, or None if it is not known."""
        return self.made.get(os.path.abspath(path))

    def writes_into(self, path: str | Path) -> bool:
        """Tell whether the script makes this file or folder, or something inside it."""
        absolute = os.path.abspath(path)
        return any(Path(made_path).is_relative_to(absolute) for made_path in self.made)

    def may_make(self, path: str | Path) -> bool:
        """Tell whether a file or a folder that is missing now may be there when training starts."""
        if self.is_changed or self.writes_into(path):
            return True
        # The script may fill a folder above it, if it has had to make that folder.
        parents = Path(os.path.abspath(path)).parents
        return any(str(parent) in self.made and not os.path.exists(parent) for parent in parents)


class TrainingStage(NamedTuple):
    """One call of `train()` in a script."""

    keywords: Node  # as the trainer gets them. Paths count from lrviz's own working folder
    call: Span
    disk: Disk
    problems: Sequence[Problem] = ()
    settings: Sequence[Document] = ()  # the YAML files that hold some of the keywords
    is_fallback: bool = False  # it is made only in an `except` block
    is_conditional: bool = False  # the first stage can be made without it
    previous: "TrainingStage | None" = None  # the last earlier stage that trained the same model
