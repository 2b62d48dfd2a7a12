"""The audit of many paths."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lrviz.auditor.selection import Selection
from lrviz.config import Document, parse, read_document, read_source
from lrviz.config.folders import files_under
from lrviz.errors import LrvizError
from lrviz.findings import Finding, apply_rules, rule_id
from lrviz.source import Source, Span
from lrviz.trainers import looks_like_config, plan_of, recognise
from lrviz.trainers.common import Options, Plan, findings_of

SUFFIXES = (".yaml", ".yml", ".py")
_INCOMPLETE = ("missing-key", "cannot-simulate", "needs-samples")

Target = str | os.PathLike[str] | Document


@dataclass
class Report:
    options: Options
    runs: list[Plan[Any]] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    unreadable: list[Finding] = field(default_factory=list)

    @property
    def bases(self) -> set[str]:
        """The files that an audited config builds on."""
        return {_real(source) for run in self.runs for source in run.sources[1:]}

    def status(self, strict: bool) -> int:
        failing = ("error", "warning") if strict else ("error",)
        return 2 if self.unreadable else int(any(f.severity in failing for f in self.findings))


def unreadable_file(failure: tuple[str, LrvizError]) -> Iterator[Finding]:
    """The file cannot be read as a training config, or the options do not fit it.

    The message names the cause, such as a tab, a special space, a full-width colon, ragged
    indentation or merge-conflict markers. The other files are still audited; the exit status is 2.
    `--ignore` silences it only for files that were found in a folder.

    Example:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR：0.003

    Instead:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0.003
    """
    name, error = failure
    span = error.span or Span(Source(name, ""), 0, 0)
    is_placed = error.span or name in error.message
    message = error.message if is_placed else f"{name}: {error.message}"
    yield Finding("error", "", span, message, error.help, crash=error.stops_trainer)


def audit_paths(targets: Iterable[Target], options: Options, selection: Selection) -> Report:
    report = Report(options)
    checked: list[list[Finding]] = []
    for target, is_named in _files(targets):
        try:
            document = _document(target, is_named, options)
            if document:
                run = plan_of(document, options)
                checked.append(findings_of(run))
                report.runs.append(run)
        except LrvizError as error:
            if is_named or rule_id(unreadable_file) not in selection.ignore:
                report.unreadable += apply_rules([unreadable_file], (_name(target), error))
    bases = report.bases
    found: dict[object, Finding] = {}
    for run, findings in zip(report.runs, checked, strict=True):
        # What a base lacks, the configs that build on it may supply; they are audited for it.
        excused = _INCOMPLETE if _real(run.document.source) in bases else ()
        for finding in selection.of(f for f in findings if f.rule not in excused):
            same = (_real(finding.span.source), finding.span.start, finding.key, finding.message)
            found.setdefault(same, finding)
    report.findings = _asking_once(list(found.values()))
    return report


def _asking_once(findings: list[Finding]) -> list[Finding]:
    """One request for --samples stands for all the configs."""
    requests = [finding for finding in findings if finding.rule == "needs-samples"]
    if len({request.help for request in requests}) > 1:
        requests[0] = replace(requests[0], help="audit one file to see how to find its --samples")
    return [finding for finding in findings if finding.rule != "needs-samples"] + requests[:1]


def _files(targets: Iterable[Target]) -> Iterable[tuple[Target, bool]]:
    """Each file once, and whether the user named it."""
    files: dict[str, tuple[Target, bool]] = {}
    for target in targets:
        if not isinstance(target, Document) and os.path.isdir(target):
            for path in files_under(Path(target), SUFFIXES):
                files.setdefault(os.path.realpath(path), (path, False))
        else:
            files[os.path.realpath(_name(target))] = (target, True)
    return files.values()


def _document(target: Target, is_named: bool, options: Options) -> Document | None:
    """None for a file in a folder that is no training config."""
    if isinstance(target, Document):
        return target
    if is_named:
        return read_document(target)
    try:
        source = read_source(target)
    except LrvizError:
        if os.access(target, os.R_OK):  # too large for a config, or not text
            return None
        raise
    if not looks_like_config(source):
        return None
    document = parse(source)
    trainer = recognise(document)
    return document if trainer and options.trainer in (None, trainer.name) else None


def _name(target: Target) -> str:
    return target.source.name if isinstance(target, Document) else os.fspath(target)


def _real(source: Source) -> str:
    return source.real_path or source.name
