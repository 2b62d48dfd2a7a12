"""What is amiss with a launch, as data. `rules/diagnosis.py` turns a problem into a finding."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from functools import partial, update_wrapper
from typing import Generic, NamedTuple, ParamSpec

from lrviz.findings import Label, Proposal, Severity, rule_id
from lrviz.source import Span

AT_START = "at start"

P = ParamSpec("P")


class Basis(Enum):
    """What the claim of a crash rests on, and so which evidence of a fork makes it uncertain."""

    STOCK = auto()  # the stock trainer's code: any evidence of a fork
    VALUE = auto()  # a value that no code can compute with: only evidence that names its key
    PROVEN = auto()  # the code that will run, which lrviz has read: none


class Crash(NamedTuple):
    """When the trainer dies of a problem, and how sure lrviz is of that."""

    when: str = AT_START  # completes "the trainer crashes …"
    basis: Basis = Basis.STOCK
    depends_on: str = ""  # completes "… crashes at start if …", where lrviz cannot tell
    is_absent_here: bool = False  # it is about a missing file, which another machine may have


class Deletion(NamedTuple):
    """What is known about deleting the key of a problem."""

    is_advised: bool = False  # the remedy is to delete the key
    is_safe: bool | None = None  # the run would stay the same; None unless the key has no effect
    is_prunable: bool = False  # no flag and no fork could give the key an effect


class Problem(NamedTuple):
    """One thing that is amiss. Make it with `error`, `warning`, `note` or `crash`."""

    severity: Severity
    key: str
    message: str
    remedy: str = ""
    proposal: Proposal | None = None  # the remedy as data
    effect: str = ""  # completes "…, so …", for what is no crash
    explanation: str = ""  # a second sentence, which the verdict of `check` leaves out
    crash: Crash | None = None
    deletion: Deletion = Deletion()
    is_of_shared_folder: bool = False  # a new run resumes another, whose folder it has
    blocks: bool = False  # there is no curve to draw
    on_curve: bool = False  # it is about the curve, so the figure shows it
    span: Span | None = None  # where it stands, if not at its key
    related: Label | None = None
    heading: str = ""  # minor problems with the same heading are printed as one block
    rule: str = ""

    def crashing_only_if(self, condition: str) -> Problem:
        """Copy the problem, with a condition that its crash depends on. An empty one is none."""
        if self.crash is None:
            return self
        return self._replace(crash=self.crash._replace(depends_on=condition))

    def with_basis(self, basis: Basis) -> Problem:
        """Copy the problem, with other evidence for its crash."""
        if self.crash is None:
            return self
        return self._replace(crash=self.crash._replace(basis=basis))

    def as_warning(self, effect: str) -> Problem:
        """Copy the problem as a warning that has this effect, and claims no crash."""
        return self._replace(severity="warning", crash=None, effect=effect)


# Each takes a key, a message, a remedy, and any other field of Problem by keyword.
error = partial(Problem, "error")  # the run is wasted, although nothing crashes
warning = partial(Problem, "warning")
note = partial(Problem, "note")


def crash(
    key: str,
    message: str,
    remedy: str = "",
    *,
    when: str = AT_START,
    basis: Basis = Basis.STOCK,
    depends_on: str = "",
    is_absent_here: bool = False,
    proposal: Proposal | None = None,
    deletes_key: bool = False,
    blocks: bool = False,
    span: Span | None = None,
    related: Label | None = None,
) -> Problem:
    """Make an error that the trainer dies of. `Crash` explains the first four keywords."""
    return error(
        key,
        message,
        remedy,
        crash=Crash(when=when, basis=basis, depends_on=depends_on, is_absent_here=is_absent_here),
        proposal=proposal,
        deletion=Deletion(is_advised=deletes_key),
        blocks=blocks,
        span=span,
        related=related,
    )


class Kind(Generic[P]):
    """Decorates a function that words one kind of problem, and gives the problem its rule id.

    The function's name is that id, and its docstring is the rule's manual.
    """

    __name__: str

    def __init__(self, describe: Callable[P, Problem]):
        update_wrapper(self, describe)
        self.describe = describe
        self.id = rule_id(describe)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Problem:
        problem = self.describe(*args, **kwargs)
        return problem._replace(rule=self.id)
