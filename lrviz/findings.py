"""What a rule reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from lrviz.source import Span

Severity = Literal["error", "warning", "note"]


class Label(NamedTuple):
    """A second place that explains a finding."""

    span: Span
    text: str


class Edit(NamedTuple):
    """A replacement that mends a finding. `--fix` tries it, and keeps it only if it is safe."""

    span: Span
    text: str


@dataclass(frozen=True)
class Finding:
    severity: Severity
    key: str
    span: Span
    message: str
    help: str = ""
    crash: bool = False
    removable: bool | None = None  # set for keys that have no effect
    prunable: bool = False  # no fork and no flag can bring such a key to life
    gist: str = ""  # a heading under which this finding folds with its like, being minor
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


# A rule is a generator of findings. Its name is its id, and its docstring is its manual.
Rule = Callable[[Any], Iterable[Finding]]


def rule_id(rule: Rule) -> str:
    return rule.__name__.replace("_", "-")


def apply_rules(rules: Iterable[Rule], subject: object) -> list[Finding]:
    return [replace(found, rule=rule_id(rule)) for rule in rules for found in rule(subject)]


def one_per_key(findings: Iterable[Finding]) -> list[Finding]:
    """The weightiest finding of each key, in the order of the files."""
    kept: dict[str, Finding] = {}
    for finding in sorted(findings, key=_weight):
        kept.setdefault(finding.key or f"{finding.rule} {finding.span}", finding)
    return sorted(kept.values(), key=lambda f: (not f.key, f.file, f.span.start, f.rule))


def _weight(finding: Finding) -> tuple[bool, ...]:
    # That a key is not in use outweighs any remark on its value, short of an error.
    return (
        not finding.crash,
        finding.severity != "error",
        finding.removable is None,
        finding.severity != "warning",
    )
