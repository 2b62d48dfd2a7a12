"""The rules on the audit itself: what it could not check."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.findings import Finding, Severity
from lrviz.source import Source, Span


class FailedFile(NamedTuple):
    """A file whose audit ended in an error."""

    name: str
    error: LrvizError


class SkippedFile(NamedTuple):
    """A file, or a part of its audit, that was left out."""

    name: str
    message: str
    help: str = ""
    severity: Severity = "note"


def unreadable_file(files: Iterable[FailedFile]) -> Iterator[Finding]:
    """The file cannot be read as a training config, or the options do not fit it.

    The message names the cause, such as a tab, a special space, a full-width colon, ragged
    indentation or merge-conflict markers. The other files are still audited; the exit status is 2.
    `--ignore` makes it a `not-checked` note, but only for files that were found in a folder.

    Example:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR：0.003

    Instead:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0.003
    """
    for name, error in files:
        span = error.span or _make_file_span(name)
        yield Finding("error", "", span, error.message, error.help, crash=error.stops_trainer)


def not_checked(skips: Iterable[SkippedFile]) -> Iterator[Finding]:
    """lrviz did not check something.

    This is a note for a partial config that no other config inherits from. It is also a note if a
    config's base cannot be read, or if `--trainer` names another trainer. It is an error, with exit
    status 2, if no config was checked at all. It is also an error if an option could not be used:
    `--resume-epoch` without `--samples`, or `--classes` for a trainer that does not need it.

    `lrviz check` reports it for a launch that it cannot follow, with the same status.

    Example: --resume-epoch 2
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}

    Instead: --resume-epoch 2 --samples 9873
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}
    """
    for skip in skips:
        yield Finding(skip.severity, "", _make_file_span(skip.name), skip.message, skip.help)


def _make_file_span(name: str) -> Span:
    """Make a span that names a file and no line in it."""
    return Span(Source(name, ""), 0, 0)


RULES = (unreadable_file, not_checked)
