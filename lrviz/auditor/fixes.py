"""`--fix` and `--prune`: which files may change, and the proof that an edit does no harm."""

import codecs
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.auditor.dependents import why_keys_may_be_needed
from lrviz.auditor.edits import prune_key
from lrviz.auditor.report import AuditedFile, Report
from lrviz.auditor.selection import RuleSelection
from lrviz.config import Document, Node, parse
from lrviz.config.splicing import splice_edits
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.trainers import TRAINERS, plan_of
from lrviz.trainers.common import Options, Trainer, list_findings
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.workspace.records import is_saved_config

_OUTPUT_FOLDERS = {"output", "runs", "work_dirs", "vis_data"}
_WRITE_PERMISSIONS = 0o222  # of the owner, the group and others

EditsByKey = Mapping[str, list[Edit]]
ProposedEdits = Iterator[tuple[str, list[Edit]]]  # each dotted key with its edits
Proposer = Callable[[Document, Options, RuleSelection], ProposedEdits]


class Repair(NamedTuple):
    """A file's new text after `--fix` and `--prune`."""

    original: Source
    text: str
    fixed: list[str]  # keys
    pruned: list[str]
    obstacle: str  # why it can only be shown as a diff

    def encode_new_text(self, stored: bytes) -> bytes:
        """Encode the new text as the file is encoded, given the bytes that it has now.

        Raise LrvizError if those bytes are no longer the ones that were audited.
        """
        encoding = self.original.encoding
        byte_order_mark = b""
        if stored.startswith((codecs.BOM_UTF32_BE, codecs.BOM_UTF16_BE)) and "-be" not in encoding:
            encoding += "-be"  # which Python would write the other way round
            byte_order_mark = "\ufeff".encode(encoding)
        old = byte_order_mark + self.original.text.encode(encoding, "surrogateescape")
        new = byte_order_mark + self.text.encode(encoding, "surrogateescape")
        if stored != old:
            message = f"{self.original.name} has changed since it was read"
            raise LrvizError(message, "run the command again")
        return new


class SparedFile(NamedTuple):
    """A file that was left as it is, wholly or in part, and why."""

    name: str
    reason: str


class Fixes(NamedTuple):
    repairs: list[Repair]
    spared: list[SparedFile]


def plan_fixes(report: Report, *, fix: bool, prune: bool) -> Fixes:
    """Work out what `--fix` and `--prune` would do to the audited files. Nothing is written."""
    # Only the files that the user has named are pruned, and not those found in a folder.
    configs_to_prune = {
        real_path: config
        for real_path, config in report.audited.items()
        if prune and config.file.folder is None
    }
    repairs = []
    spared = [
        SparedFile(config.file.name, "a fork or a flag may still use its ignored keys")
        for config in configs_to_prune.values()
        if _has_only_unprunable_keys(config)
    ]
    for source in _list_files_to_edit(report, configs_to_prune, fix=fix):
        prunes_file = source.real_path in configs_to_prune
        repair, reason = _plan_repair(source, report, fix=fix, prune=prunes_file)
        if repair:
            repairs.append(repair)
        if reason:
            spared.append(SparedFile(source.name, reason))
    return Fixes(repairs, spared)


def _has_only_unprunable_keys(config: AuditedFile) -> bool:
    """Tell whether a config has unused keys, and none of them is safe to prune."""
    unused = [finding for finding in config.findings if finding.rule == "unused-key"]
    return bool(unused) and not any(finding.prunable for finding in unused)


def _list_files_to_edit(
    report: Report, configs_to_prune: Mapping[str, AuditedFile], *, fix: bool
) -> list[Source]:
    """List each file once that has a fix, if `fix` is set, or that has a key to prune.

    `configs_to_prune` goes by real path. A key that stands in such a config's base is left out.
    """
    sources = []
    if fix:
        sources += [finding.span.source for finding in report.findings if finding.fix]
    for real_path, config in configs_to_prune.items():
        for finding in config.findings:
            if finding.prunable and finding.span.source.real_path == real_path:
                sources.append(finding.span.source)
    by_real_path = {source.real_path: source for source in sources if source.path}
    return list(by_real_path.values())


def _plan_repair(
    source: Source, report: Report, *, fix: bool, prune: bool
) -> tuple[Repair | None, str]:
    """Return the repair of one file, or None, and the reason for what is left undone, or "".

    There are both if the file can be fixed but not pruned.
    """
    real_path = source.real_path
    if reason := _explain_untouchable(source, report.audited.get(real_path)):
        return None, reason
    edited = source
    fixed: list[str] = []
    pruned: list[str] = []
    if fix:
        edited, fixed = _apply_harmless_edits(edited, _propose_fixes, report)
    if prune:
        reason = _explain_not_prunable(report.audited[real_path], real_path, report)
        if not reason:
            edited, pruned = _apply_harmless_edits(edited, _propose_prunings, report)
    if not (fixed or pruned):
        return None, reason or "lrviz could not prove that any edit is safe"
    obstacle = _explain_not_replaceable(Path(real_path))
    repair = Repair(
        original=source, text=edited.text, fixed=fixed, pruned=pruned, obstacle=obstacle
    )
    return repair, reason


def _explain_untouchable(source: Source, config: AuditedFile | None) -> str:
    """Say why a file must not be edited at all. Empty if it may be.

    `config` is the file's own audit, and None if it was read only as the base of another.
    """
    path = Path(source.real_path)
    if config is None:
        return "it is a base file; to edit it, name it in the command too"
    if is_saved_config(path):
        return "a trainer saved it as the record of a run; edit a copy"
    if config.file.folder and not _OUTPUT_FOLDERS.isdisjoint(Path(config.file.name).parts):
        return "it is in an output folder; to edit it anyway, name it in the command"
    if config.file.folder and not re.search(TRAINERS[config.trainer].sure_pattern, source.text):
        return "it may belong to another program; to edit it anyway, name it in the command"
    # The superuser may write anything, but means it no more than others do.
    if path.exists() and not (
        os.access(path, os.W_OK) and path.stat().st_mode & _WRITE_PERMISSIONS
    ):
        return "it is read-only"
    return ""


def _explain_not_prunable(config: AuditedFile, real_path: str, report: Report) -> str:
    """Say why other configs may need this one's unused keys. Empty if none can."""
    if config.file.is_fragment or real_path in report.bases:
        return "other configs may need its keys"
    return why_keys_may_be_needed(Path(config.file.name))


def _explain_not_replaceable(path: Path) -> str:
    """Say what stands against putting a new file in this one's place. Empty if nothing does."""
    status = path.stat()
    if status.st_nlink > 1:
        return "a new file would break its hard link"
    if hasattr(os, "geteuid") and os.geteuid() not in (0, status.st_uid):
        return "a new file would have another owner"
    if not os.access(path.parent, os.W_OK):
        return "its folder is read-only"
    return ""


def _apply_harmless_edits(
    source: Source, propose: Proposer, report: Report
) -> tuple[Source, list[str]]:
    """Apply those edits of `propose` that keep the curve. Return the new source and their keys."""
    options = report.options
    default_options = Options(trainer=options.trainer, section=options.section)
    try:
        document = parse(source)
        # An edit must hold with this call's options and without them.
        proposed = dict(propose(document, options, report.selection))
        if options != default_options:
            by_default = dict(propose(document, default_options, report.selection))
            proposed = {
                key: edits for key, edits in proposed.items() if edits == by_default.get(key)
            }
    except LrvizError:
        return source, []
    if not proposed:
        return source, []
    probe = _make_probe_options(options, plan_of(document, default_options).trainer)
    harmless = _pick_harmless_edits(document, proposed, probe)
    return _apply_edits(source, harmless), list(harmless)


def _make_probe_options(options: Options, trainer: Trainer[Any]) -> Options:
    """Fill in made-up sizes where the options lack them, so that there is a curve to compare."""
    probe = replace(
        options, samples=options.samples or PROBE_COUNT, classes=options.classes or PROBE_COUNT
    )
    if trainer.stand_ins:  # its config has the batch size and the epochs
        return probe
    return replace(probe, batch_size=options.batch_size or 1, epochs=options.epochs or PROBE_COUNT)


def _pick_harmless_edits(document: Document, proposed: EditsByKey, probe: Options) -> EditsByKey:
    """Return all the edits if they are harmless together, and else those that pass one by one."""
    if _is_harmless(document, proposed, probe):
        return proposed
    harmless: dict[str, list[Edit]] = {}
    for key, edits in proposed.items():
        if _is_harmless(document, {**harmless, key: edits}, probe):
            harmless[key] = edits
    return harmless


def _propose_fixes(document: Document, options: Options, selection: RuleSelection) -> ProposedEdits:
    """Yield the key and the edit of each selected finding that has a fix in this very file."""
    for finding in selection.of(list_findings(plan_of(document, options))):
        edit = finding.fix
        # A comment, an anchor or a tag inside the value would be lost.
        if edit and edit.span.source is document.source and set(edit.span.text).isdisjoint("#&!"):
            yield finding.key, [edit]


def _propose_prunings(
    document: Document, options: Options, selection: RuleSelection
) -> ProposedEdits:
    """Yield each ignored key of this file that may be pruned, with the edits that prune it.

    A key is `prunable` if nothing could give it an effect. If it is also `removable`, it becomes a
    comment. Otherwise the trainer requires it, and it gets an empty value.
    """
    plan = plan_of(document, options)
    findings = list_findings(plan)
    error_spans = {finding.span for finding in findings if finding.severity == "error"}
    for finding in selection.of(findings):
        node = plan.root.find(finding.key)
        if not (finding.prunable and node and node.span.source is document.source):
            continue
        # A key that is ignored because of a faulty one may be needed once that is fixed.
        if finding.related and finding.related.span in error_spans:
            continue
        edits = prune_key(node, must_stay=not finding.removable)
        if not edits:
            continue
        if finding.removable:  # or an earlier duplicate would take the key's place
            for duplicate in document.duplicates:
                if duplicate.key == finding.key:
                    edits += prune_key(duplicate.earlier, must_stay=False)
        yield finding.key, edits


def _apply_edits(source: Source, edits: EditsByKey) -> Source:
    return splice_edits(source, (edit for key_edits in edits.values() for edit in key_edits))


def _is_harmless(document: Document, edits: EditsByKey, probe: Options) -> bool:
    """Tell whether the edits keep the curve and all other keys, when run with `probe`."""
    try:
        before = plan_of(document, probe)
        after = plan_of(parse(_apply_edits(document.source, edits)), probe)
    except LrvizError:
        return False
    same_curve = before.schedule is not None and before.schedule == after.schedule
    return same_curve and _describe_other_keys(before.root, edits) == _describe_other_keys(
        after.root, edits
    )


def _describe_other_keys(root: Node, edits: EditsByKey) -> dict[str, Any]:
    """Map each dotted key that the edits do not cover to its value's repr, or a section to None."""
    edited_prefixes = tuple(f"{key}." for key in edits)
    return {
        key: None if node.entries else repr(node.value)
        for key, node in root.walk()
        if not f"{key}.".startswith(edited_prefixes)
    }
