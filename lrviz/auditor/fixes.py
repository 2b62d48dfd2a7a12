"""`--fix`: an edit is kept only if reading the file again proves it harmless."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.auditor.report import SUFFIXES, Report
from lrviz.auditor.selection import Selection
from lrviz.config import Document, parse, read_source
from lrviz.config.folders import BULK, files_under
from lrviz.errors import LrvizError
from lrviz.findings import Edit, Finding
from lrviz.source import Source, Span
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, findings_of

# Stands in for --samples and --classes when two curves are compared; any count would do.
_PROBE = 10_007


class Repair(NamedTuple):
    original: Source
    fixed: Source
    keys: list[str]

    def encoded(self, stored: bytes) -> bytes:
        """The fixed text in the file's own encoding, given the bytes that it has now."""
        marks = {codecs.BOM_UTF32_BE: "utf-32-be", codecs.BOM_UTF16_BE: "utf-16-be"}
        for mark, big_endian in marks.items():  # which Python's utf-16 would write the other way
            if stored.startswith(mark):
                return mark + self.fixed.text.encode(big_endian)
        return self.fixed.text.encode(self.fixed.encoding, "surrogateescape")


def repairs(report: Report, selection: Selection) -> Iterator[Repair]:
    bases = report.bases
    fixable = {
        finding.span.source for finding in report.findings if finding.fix or finding.prunable
    }
    includers = cache(_includers)
    for run in report.runs:
        source = run.document.source
        if source in fixable and source.path:
            others = includers(_project_of(source.path)).items()
            is_named = any(source.path.name in text for path, text in others if path != source.path)
            may_delete = not (is_named or source.real_path in bases)
            document = run.document
            keys: list[str] = []
            # Deleting a repeated key uncovers its twin, so go on until nothing changes.
            while step := _step(document, report.options, selection, may_delete):
                document, keys = step[0], [*keys, *step[1]]
            if keys:
                yield Repair(source, document.source, keys)


def _step(
    document: Document, options: Options, selection: Selection, may_delete: bool
) -> tuple[Document, list[str]] | None:
    """The document after every edit that is safe in it, and their keys."""
    bare = Options(trainer=options.trainer, checkouts=options.checkouts)
    try:
        # An edit must hold with this call's options and without them.
        with_options = _edits(plan_of(document, options), selection)
        without = with_options if options == bare else _edits(plan_of(document, bare), selection)
    except LrvizError:
        return None
    probe = replace(options, samples=options.samples or _PROBE, classes=options.classes or _PROBE)
    edits = {
        k: e for k, e in with_options.items() if e == without.get(k) and (e.text or may_delete)
    }
    if result := _proven(document, edits, probe):
        return result, list(edits)
    kept: dict[str, Edit] = {}
    for key, edit in edits.items():
        if edited := _proven(document, {**kept, key: edit}, probe):
            kept[key], result = edit, edited
    return (result, list(kept)) if result else None


def _edits(run: Plan[Any], selection: Selection) -> dict[str, Edit]:
    found = findings_of(run)
    # A key that is dead because of a faulty one may be needed once that is mended.
    faulty = {finding.span for finding in found if finding.severity == "error"}
    return {
        finding.key: edit
        for finding in selection.of(found)
        if not (finding.related and finding.related.span in faulty)
        if (edit := edit_for(run, finding)) and edit.span.source is run.document.source
        if set(edit.span.text).isdisjoint("#&!")  # a comment, an anchor or a tag would be lost
    }


def edit_for(run: Plan[Any], finding: Finding) -> Edit | None:
    """A dead entry's lines are dropped, but for a comment at their end."""
    node = run.root.find(finding.key)
    if not (node and finding.prunable and finding.removable):
        return finding.fix
    key, source = node.key_span, node.span.source
    if key is None or key.source is not source or node.span.start < key.start:
        return None
    end = node.span.end
    first, last = source.line(key.line), source.line(Span(source, end, end).line)
    indent, rest = source.text[first.start : key.start], source.text[end : last.end].lstrip(" ")
    if indent.strip():
        return None
    if rest.startswith("#"):
        return Edit(Span(source, key.start, last.end - len(rest)), "")
    return None if rest.strip() else Edit(Span(source, first.start, last.end), "")


def _proven(document: Document, edits: dict[str, Edit], probe: Options) -> Document | None:
    """The edited document, if its curve and all its other keys are as they were."""
    source, text = document.source, document.source.text
    for edit in sorted(edits.values(), key=lambda edit: -edit.span.start):
        text = text[: edit.span.start] + edit.text + text[edit.span.end :]
    if text == source.text:
        return None
    try:
        edited = parse(Source(source.name, text, source.path, source.encoding))
        before, after = plan_of(document, probe), plan_of(edited, probe)
    except LrvizError:
        return None
    same_curve = before.schedule is not None and before.schedule == after.schedule
    return edited if same_curve and _others(before, edits) == _others(after, edits) else None


def _others(run: Plan[Any], edits: dict[str, Edit]) -> dict[str, Any]:
    edited = tuple(f"{key}." for key in edits)
    return {
        key: repr(node.value) if not node.entries else None
        for key, node in run.root.walk()
        if not f"{key}.".startswith(edited)
    }


def _project_of(path: Path) -> Path:
    """Where the configs lie that may use this one as a base."""
    here = Path.cwd()
    top = next((f.parent for f in path.parents if f.name in ("cfgs", "configs")), None)
    return top or (here if path.is_relative_to(here) and here != here.parent else path.parent)


def _includers(top: Path) -> dict[Path, str]:
    """The texts of the files that name a base."""
    texts = {}
    for path in files_under(top, SUFFIXES, BULK):
        with suppress(LrvizError):
            texts[path] = read_source(path).text
    return {path: text for path, text in texts.items() if "_base_" in text.lower()}
