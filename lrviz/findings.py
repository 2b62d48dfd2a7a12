"""What a rule reports."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

from lrviz.source import Edit, Span

Severity = Literal["error", "warning", "note"]


class Label(NamedTuple):
    """A second place that explains a finding."""

    span: Span
    text: str


class Proposal(NamedTuple):
    """A remedy as data: applied to the launch, it makes its finding go."""

    keys: Mapping[str, Any] = {}  # dotted keys and their new values
    options: Mapping[str, Any] = {}  # run options by name: {"batch_size": 16}
    starts_new_schedule: bool = (
        False  # load only the checkpoint's weights, and start a new schedule
    )
    weights: str = ""  # the file that `afresh` loads, where the launch cannot resume from it
    keeps_curve: bool = False  # it writes what was plainly meant, so `--fix` may do it
    words: tuple[str, ...] = ()  # under `check`: the corrected launch command


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem as users are told of it."""

    severity: Severity
    key: str
    span: Span
    message: str
    help: str = ""
    crash: bool = False
    removable: bool | None = None  # set for keys that have no effect
    prunable: bool = False  # and that no flag and no fork could bring to life
    heading: str = ""  # under which it folds with its like, being minor
    on_curve: bool = False  # it is about the curve, so the figure shows it
    proposal: Proposal | None = None
    related: Label | None = None
    fix: Edit | None = None
    rule: str = ""

    @property
    def file(self) -> str:
        return self.span.source.name

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column


# A rule is a function whose name is its id, and whose docstring is its manual.
Rule = Callable[..., Any]


def rule_id(rule: Rule) -> str:
    return rule.__name__.replace("_", "-")


def apply_rules(rules: Iterable[Rule], subject: object) -> list[Finding]:
    return [replace(found, rule=rule_id(rule)) for rule in rules for found in rule(subject)]


def tally(findings: Iterable[Finding]) -> Counter[Severity]:
    """Minor findings that are folded into one block count as one."""
    blocks = {(f.severity, f.heading or index) for index, f in enumerate(findings)}
    return Counter(sorted((severity for severity, _ in blocks), key=get_args(Severity).index))


def one_per_key(findings: Iterable[Finding]) -> list[Finding]:
    """The weightiest finding of each key, in the order of the files."""
    kept: dict[object, Finding] = {}
    for finding in sorted(findings, key=_weight):
        kept.setdefault(finding.key or (finding.message, finding.span), finding)
    return sorted(kept.values(), key=lambda f: (not f.key, f.file, f.span.start, f.rule))


def _weight(finding: Finding) -> tuple[bool, ...]:
    # That a key is not in use outweighs any remark on its value, short of an error.
    return (
        not finding.crash,
        finding.severity != "error",
        finding.removable is None,
        finding.severity != "warning",
    )
