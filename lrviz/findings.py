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
    starts_new_schedule: bool = False  # by loading only the checkpoint's weights
    weights: str = ""  # the file to load for that, where the launch cannot resume from it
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
    headline: str = ""  # the message's first sentence, if it has several
    crash: bool = False
    removable: bool | None = None  # the key can be deleted; None unless it has no effect
    prunable: bool = False  # no flag and no fork could give the key an effect
    heading: str = ""  # minor findings with the same heading are printed as one block
    on_curve: bool = False  # it is about the curve, so the figure shows it
    proposal: Proposal | None = None
    related: Label | None = None
    fix: Edit | None = None
    stage: int = 1  # which call of train() it is about, in a script that trains several times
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
    """Return the id that users know a rule by: "unused-key" for the function `unused_key`."""
    return rule.__name__.replace("_", "-")


def apply_rules(rules: Iterable[Rule], subject: object) -> list[Finding]:
    """Call each rule on the subject, and return all their findings, marked with the rule's id."""
    return [replace(finding, rule=rule_id(rule)) for rule in rules for finding in rule(subject)]


def count_by_severity(findings: Iterable[Finding]) -> Counter[Severity]:
    """Count the findings by severity, errors first. Those under one heading count as one."""
    blocks = {
        (finding.severity, finding.heading or index) for index, finding in enumerate(findings)
    }
    severities = [severity for severity, _ in blocks]
    return Counter(sorted(severities, key=get_args(Severity).index))


def keep_gravest_per_key(findings: Iterable[Finding]) -> list[Finding]:
    """Keep the gravest finding of each key, and sort them by place. Those without a key go last."""
    gravest: dict[object, Finding] = {}
    for finding in sorted(findings, key=_rank_by_gravity):
        subject = (finding.key, finding.stage) if finding.key else (finding.message, finding.span)
        gravest.setdefault(subject, finding)
    return sorted(
        gravest.values(),
        key=lambda finding: (not finding.key, finding.file, finding.span.start, finding.rule),
    )


def _rank_by_gravity(finding: Finding) -> tuple[bool, ...]:
    """Return a sort key that puts crashes first, then errors, unused keys, warnings and notes."""
    # That a key is not in use outweighs any remark on its value, short of an error.
    return (
        not finding.crash,
        finding.severity != "error",
        finding.removable is None,
        finding.severity != "warning",
    )
