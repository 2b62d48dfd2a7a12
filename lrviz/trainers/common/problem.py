"""What is amiss with a launch, as data. `diagnosis` weighs it, places it and words it."""

from collections.abc import Callable
from enum import Enum, auto
from functools import update_wrapper
from typing import Any, Generic, NamedTuple, ParamSpec

from lrviz.findings import Label, Proposal, Severity, rule_id
from lrviz.source import Span

AT_START = "at start"

P = ParamSpec("P")


class Basis(Enum):
    """What the claim of a crash rests on, and so which signs of other code weaken it."""

    STOCK = auto()  # the stock trainer's code: any sign
    VALUE = auto()  # a value that no code can compute with: only a sign that names its key
    PROVEN = auto()  # the code that will run, which lrviz has read: none


class Problem(NamedTuple):
    severity: Severity
    key: str
    message: str
    remedy: str = ""
    proposal: Proposal | None = None  # the remedy as data
    effect: str = ""  # completes "…, so …", for what is no crash
    crashes_when: str = ""  # completes "the trainer crashes …"; empty if it does not
    basis: Basis = Basis.STOCK
    depends_on: str = ""  # completes "… crashes at start if …", where lrviz cannot tell
    is_absent_here: bool = False  # it is about a missing file, which another machine may have
    is_of_shared_folder: bool = False  # a new run resumes another, whose folder it has
    blocks: bool = False  # there is no curve to draw
    on_curve: bool = False  # it is about the curve, so the figure shows it
    span: Span | None = None  # where it stands, if not at its key
    related: Label | None = None
    removable: bool | None = None  # set for keys that have no effect
    deletes_key: bool = False  # the remedy is to delete the key
    prunable: bool = False  # and that no flag and no fork could bring to life
    heading: str = ""  # under which it folds with its like, being minor
    rule: str = ""


def error(key: str, message: str, remedy: str = "", **more: Any) -> Problem:
    """It ruins the run."""
    return Problem("error", key, message, remedy, **more)


def crash(
    key: str, message: str, remedy: str = "", *, when: str = AT_START, **more: Any
) -> Problem:
    return Problem("error", key, message, remedy, crashes_when=when, **more)


def warning(key: str, message: str, remedy: str = "", **more: Any) -> Problem:
    return Problem("warning", key, message, remedy, **more)


def note(key: str, message: str, remedy: str = "", **more: Any) -> Problem:
    return Problem("note", key, message, remedy, **more)


class Kind(Generic[P]):
    """Decorates a rule that is reported while reading: a function that words one problem."""

    __name__: str

    def __init__(self, worded: Callable[P, Problem]):
        update_wrapper(self, worded)
        self.worded = worded
        self.id = rule_id(worded)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Problem:
        return self.worded(*args, **kwargs)._replace(rule=self.id)
