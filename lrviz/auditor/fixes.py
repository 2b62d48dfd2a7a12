"""`--fix` and `--prune`: which files may change, and the proof that an edit does no harm."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.auditor.dependents import why_keys_may_be_needed
from lrviz.auditor.edits import pruning
from lrviz.auditor.report import Audited, Report
from lrviz.auditor.selection import RuleSelection
from lrviz.config import Document, Node, parse
from lrviz.config.splicing import spliced
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.trainers import TRAINERS, plan_of
from lrviz.trainers.common import Options, findings_of
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.workspace.records import is_saved_config

_OUTPUT_FOLDERS = {"output", "runs", "work_dirs", "vis_data"}

EditsByFile = Mapping[str, list[Edit]]  # by key
Proposed = Iterator[tuple[str, list[Edit]]]
Proposer = Callable[[Document, Options, RuleSelection], Proposed]


class Repair(NamedTuple):
    original: Source
    text: str
    fixed: list[str]  # keys
    pruned: list[str]
    obstacle: str  # why it can only be shown as a diff

    def encoded(self, stored: bytes) -> bytes:
        """The new text in the file's own encoding, given the bytes that it has now."""
        name, encoding = self.original.name, self.original.encoding
        mark = b""
        if stored.startswith((codecs.BOM_UTF32_BE, codecs.BOM_UTF16_BE)) and "-be" not in encoding:
            encoding += "-be"  # which Python would write the other way round
            mark = "\ufeff".encode(encoding)
        texts = (self.original.text, self.text)
        old, new = (mark + text.encode(encoding, "surrogateescape") for text in texts)
        if stored != old:
            raise LrvizError(f"{name} has changed since it was read", "run the command again")
        return new


class Spared(NamedTuple):
    name: str
    reason: str


class Fixes(NamedTuple):
    repairs: list[Repair]
    spared: list[Spared]


def plan_fixes(report: Report, *, fix: bool, prune: bool) -> Fixes:
    """What `--fix` and `--prune` would do. Nothing is written."""
    named = {real: each for real, each in report.audited.items() if each.file.folder is None}
    sources = [f.span.source for f in report.findings if fix and f.fix]
    sources += (
        finding.span.source
        for real, config in named.items()
        for finding in config.findings
        if prune and finding.prunable and finding.span.source.real_path == real
    )
    found = Fixes([], [])
    for config in named.values() if prune else ():
        dead = [finding for finding in config.findings if finding.rule == "unused-key"]
        if dead and not any(finding.prunable for finding in dead):
            found.spared.append(Spared(config.file.name, "a fork or a flag may use its dead keys"))
    for real, source in {source.real_path: source for source in sources if source.path}.items():
        if reason := _why_spared(source, report.audited.get(real)):
            found.spared.append(Spared(source.name, reason))
            continue
        edited, fixed = _proven(source, _fixes, report) if fix else (source, [])
        pruned: list[str] = []
        if prune and real in named:
            reason = _why_not_pruned(named[real], real, report)
            if not reason:
                edited, pruned = _proven(edited, _prunings, report)
        if fixed or pruned:
            obstacle = _why_not_replaceable(Path(real))
            found.repairs.append(Repair(source, edited.text, fixed, pruned, obstacle))
        if reason or not (fixed or pruned):
            found.spared.append(Spared(source.name, reason or "no edit could be proven safe"))
    return found


def _why_spared(source: Source, config: Audited | None) -> str:
    path = Path(source.real_path)
    if config is None:
        return "it is a base; name it too"
    if is_saved_config(path):
        return "it is the record of a run; edit a copy"
    if config.file.folder and not _OUTPUT_FOLDERS.isdisjoint(Path(config.file.name).parts):
        return "it lies among the outputs of runs; name it, if it is no record"
    if config.file.folder and not re.search(TRAINERS[config.trainer].sure_pattern, source.text):
        return "it may be another program's; name it, if it is a training config"
    # The superuser may write anything, but means it no more than others do.
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        return "it is read-only"
    return ""


def _why_not_pruned(config: Audited, real_path: str, report: Report) -> str:
    if config.file.is_fragment or real_path in report.bases:
        return "other configs may need its keys"
    return why_keys_may_be_needed(Path(config.file.name))


def _why_not_replaceable(path: Path) -> str:
    """Say what would be lost if a new file took this one's place."""
    status = path.stat()
    if status.st_nlink > 1:
        return "a new file would break its hard link"
    if hasattr(os, "geteuid") and os.geteuid() not in (0, status.st_uid):
        return "a new file would have another owner"
    if not os.access(path.parent, os.W_OK):
        return "its folder is read-only"
    return ""


def _proven(source: Source, propose: Proposer, report: Report) -> tuple[Source, list[str]]:
    """The text after those of the proposed edits that are harmless, and their keys."""
    options = report.options
    bare = Options(trainer=options.trainer, section=options.section)
    try:
        document = parse(source)
        # An edit must hold with this call's options and without them.
        asked = dict(propose(document, options, report.selection))
        unasked = asked if options == bare else dict(propose(document, bare, report.selection))
    except LrvizError:
        return source, []
    kept = wanted = {key: edits for key, edits in asked.items() if edits == unasked.get(key)}
    probe = replace(
        options, samples=options.samples or PROBE_COUNT, classes=options.classes or PROBE_COUNT
    )
    if wanted and not plan_of(document, bare).trainer.stand_ins:  # only its command has its sizes
        probe = replace(
            probe, batch_size=options.batch_size or 1, epochs=options.epochs or PROBE_COUNT
        )
    if wanted and not _is_harmless(document, wanted, probe):
        kept = {}
        for key, edits in wanted.items():
            if _is_harmless(document, {**kept, key: edits}, probe):
                kept[key] = edits
    return _edited(source, kept), list(kept)


def _fixes(document: Document, options: Options, selection: RuleSelection) -> Proposed:
    for finding in selection.of(findings_of(plan_of(document, options))):
        edit = finding.fix
        # A comment, an anchor or a tag inside the value would be lost.
        if edit and edit.span.source is document.source and set(edit.span.text).isdisjoint("#&!"):
            yield finding.key, [edit]


def _prunings(document: Document, options: Options, selection: RuleSelection) -> Proposed:
    plan = plan_of(document, options)
    found = findings_of(plan)
    # A key that is dead because of a faulty one may be needed once that is mended.
    faulty = {finding.span for finding in found if finding.severity == "error"}
    for finding in selection.of(found):
        node = plan.root.find(finding.key)
        if not (finding.prunable and node and node.span.source is document.source):
            continue
        is_doubtful = finding.related and finding.related.span in faulty
        edits = [] if is_doubtful else pruning(node, must_stay=not finding.removable)
        if edits and finding.removable:  # or an earlier twin would take the key's place
            twins = (twin.earlier for twin in document.duplicates if twin.key == finding.key)
            edits += (edit for twin in twins for edit in pruning(twin, must_stay=False))
        if edits:
            yield finding.key, edits


def _edited(source: Source, edits: EditsByFile) -> Source:
    return spliced(source, (edit for each in edits.values() for edit in each))


def _is_harmless(document: Document, edits: EditsByFile, probe: Options) -> bool:
    """Whether the intended curve and all other keys stay as they are."""
    try:
        before = plan_of(document, probe)
        after = plan_of(parse(_edited(document.source, edits)), probe)
    except LrvizError:
        return False
    same_curve = before.schedule is not None and before.schedule == after.schedule
    return same_curve and _others(before.root, edits) == _others(after.root, edits)


def _others(root: Node, edits: EditsByFile) -> dict[str, Any]:
    edited = tuple(f"{key}." for key in edits)
    return {
        key: repr(node.value) if not node.entries else None
        for key, node in root.walk()
        if not f"{key}.".startswith(edited)
    }
