"""The audit of many paths. Of each config only its findings are kept, so memory stays small."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.auditor.discovery import AuditTarget, Candidate, find_candidates, read_candidate
from lrviz.auditor.rules import FailedFile, SkippedFile, not_checked, unreadable_file
from lrviz.auditor.selection import RuleSelection
from lrviz.config import Document, UnknownValue, detect_language
from lrviz.errors import LrvizError
from lrviz.findings import Finding, apply_rules, rule_id
from lrviz.trainers import plan_of, recognise, trainer_named
from lrviz.trainers.common import Options, Plan, list_findings
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.rules.kinds import cannot_simulate, missing_key, needs_samples
from lrviz.words import format_count, join_words

_RULES_OF_INCOMPLETENESS = (missing_key.id, cannot_simulate.id, needs_samples.id)


class AuditedFile(NamedTuple):
    """What is kept of one file's audit."""

    file: Candidate
    trainer: str
    findings: Sequence[Finding]
    obstacle: str  # the rule that says why it has no schedule, unless an error does
    is_partial: bool  # it lacks keys
    bases: tuple[str, ...]  # real paths
    is_foreign: bool  # it is for a kindred trainer, so no key of it was read


# None is for a file in a folder that is no config, or a fragment that is not audited on its own.
_FileOutcome = AuditedFile | FailedFile | SkippedFile | None


class Report(NamedTuple):
    """The result of an audit."""

    options: Options
    selection: RuleSelection
    audited: Mapping[str, AuditedFile]  # by real path, fragments included
    bases: frozenset[str]  # the files that an audited config builds on
    checked: Sequence[AuditedFile]  # those that were judged in their own right
    findings: Sequence[Finding]
    failures: Sequence[Finding]  # why the audit is not whole
    skipped: Sequence[Finding]  # a note for each other file that was left out
    left_out: int  # files, be they failures or skipped

    @property
    def configs_without_schedule(self) -> list[AuditedFile]:
        """The configs whose schedule lrviz cannot follow, even if given their missing numbers."""
        harmless_obstacles = ("", needs_samples.id, missing_key.id)
        return [config for config in self.checked if config.obstacle not in harmless_obstacles]

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.failures, *self.findings, *self.skipped]

    def status(self, strict: bool) -> int:
        """Return the exit status: 2 for an incomplete audit, 1 for an error, and else 0.

        With `strict` a warning counts as an error.
        """
        if self.failures:
            return 2
        failing = ("error", "warning") if strict else ("error",)
        return 1 if any(finding.severity in failing for finding in self.findings) else 0


def audit_paths(
    targets: Sequence[AuditTarget],
    options: Options,
    selection: RuleSelection,
    advance: Callable[[int, int], None] | None = None,
) -> Report:
    """Audit configs, and the configs under folders.

    `advance` moves a progress bar: after each file it gets 1 and the number of all files.
    """
    files = find_candidates(targets)
    outcomes: dict[str, _FileOutcome] = {}
    for real_path, file in files.items():
        if not file.is_audited_through_users:
            outcomes[real_path] = _audit_file(file, options, selection)
        if advance:
            advance(1, len(files))
    audited = {
        path: outcome for path, outcome in outcomes.items() if isinstance(outcome, AuditedFile)
    }
    failed = [outcome for outcome in outcomes.values() if isinstance(outcome, FailedFile)]
    skipped = [outcome for outcome in outcomes.values() if isinstance(outcome, SkippedFile)]
    bases = frozenset(base for config in audited.values() for base in config.bases)
    skipped += _find_unused_fragments(files, bases, failed)
    checked, foreign = _split_checked_and_foreign(audited, bases)
    left_out = len(failed) + len(skipped) + len(foreign)

    failures = apply_rules([unreadable_file], failed)
    failures += _to_findings(_find_unused_options(options, checked))
    if not (checked or failures):
        failures += _to_findings([_explain_nothing_checked(targets, left_out)])
    notes = _to_findings([*skipped, *_find_broken_by_bases(failed)])
    notes = RuleSelection(ignore=selection.ignore).of(notes)
    return Report(
        options=options,
        selection=selection,
        audited=audited,
        bases=bases,
        checked=checked,
        findings=_merge_sample_requests(_drop_repeats(_gather_findings(checked))),
        failures=_drop_repeats(failures),
        skipped=[*_gather_findings(foreign), *notes],
        left_out=left_out,
    )


def _split_checked_and_foreign(
    audited: Mapping[str, AuditedFile], bases: frozenset[str]
) -> tuple[list[AuditedFile], list[AuditedFile]]:
    """Return the configs that were judged in their own right, and those of unsupported trainers.

    `audited` and `bases` go by real path. A base that is not a whole config is in neither list,
    since it is judged through the configs that build on it.
    """
    checked = []
    foreign = []
    for real_path, config in audited.items():
        if config.is_partial and real_path in bases:
            continue
        if config.is_foreign:
            foreign.append(config)
        else:
            checked.append(config)
    return checked, foreign


def _gather_findings(configs: Iterable[AuditedFile]) -> list[Finding]:
    return [finding for config in configs for finding in config.findings]


def _audit_file(file: Candidate, options: Options, selection: RuleSelection) -> _FileOutcome:
    """Read and audit one file. Return None if it was found in a folder and is no config."""
    try:
        document = read_candidate(file)
        if document is None:
            return None
        if file.folder is None:
            return _audit_plan(file, plan_of(document, options), options, selection)
        trainer = recognise(document)
        if trainer is None:
            return _skip_for_missing_base(file, document) if document.missing else None
        if options.trainer not in (None, trainer.name):
            message = f"a config of {trainer.title} was not checked"
            return SkippedFile(file.name, message, f"leave out --trainer {options.trainer}")
        plan = plan_with_edits(trainer, document, options.launch())
        return _audit_plan(file, plan, options, selection)
    except LrvizError as error:
        if file.folder and rule_id(unreadable_file) in selection.ignore:
            return SkippedFile(file.name, "a file that cannot be read was not checked")
        return FailedFile(file.name, error.with_traceback(None))


def _skip_for_missing_base(file: Candidate, document: Document) -> SkippedFile:
    """Skip a config whose trainer only its missing base could show.

    Raise LrvizError instead if that base is a plain path to a Python file, which must be wrong.
    """
    name, span, reason = document.missing[0]
    if name.endswith(".py") and "::" not in name:
        raise LrvizError(f"the base {name} {reason}", "correct the path", span)
    # The base is in a package, which the trainer's environment may well have.
    return SkippedFile(file.name, f"a config was not checked: its base {name} {reason}")


def _audit_plan(
    file: Candidate, plan: Plan[Any], options: Options, selection: RuleSelection
) -> AuditedFile:
    """Apply the rules to a file's plan, and keep only what the report needs."""
    document = plan.document
    is_fragment = file.is_fragment
    if options.trainer and not (is_fragment or document.bases or _has_trainer_keys(plan)):
        message = f"{file.name} has none of the keys that {plan.trainer.title} reads"
        raise LrvizError(message, "name the training config, or leave out --trainer")
    findings = list_findings(plan)
    if is_fragment:  # what it lacks, the configs that use it supply
        findings = [finding for finding in findings if not _is_about_absence(finding, plan)]
    is_judged = is_fragment or any(finding.severity == "error" for finding in findings)
    obstacle = plan.obstacle.rule if plan.obstacle and not is_judged else ""
    # A Python config has at least been held against its trainer's loader.
    is_read = plan.used or detect_language(document.source) == "python"
    return AuditedFile(
        file=file,
        trainer=plan.trainer.name,
        findings=selection.of(findings),
        obstacle=obstacle,
        is_partial=is_fragment or any(finding.rule == missing_key.id for finding in findings),
        bases=tuple(source.real_path for source in plan.sources[1:]),
        is_foreign=obstacle == cannot_simulate.id and not is_read,
    )


def _is_about_absence(finding: Finding, plan: Plan[Any]) -> bool:
    """Tell whether a finding is about something that the config lacks."""
    if finding.rule in _RULES_OF_INCOMPLETENESS:
        return True
    return bool(finding.key) and plan.root.find(finding.key) is None


def _has_trainer_keys(plan: Plan[Any]) -> bool:
    """Tell whether the file has a key that its trainer reads or recognises.

    --trainer alone does not make a config of a script, or of another program's file.
    """
    nodes = filter(None, map(plan.root.find, plan.used))
    is_read = any(not isinstance(node.value, UnknownValue) for node in nodes)
    return is_read or plan.trainer.recognises(plan.document.root)


def _find_unused_fragments(
    files: Mapping[str, Candidate], bases: frozenset[str], failed: Iterable[FailedFile]
) -> Iterator[SkippedFile]:
    """Yield a note for each fragment that is neither among `bases` nor the cause of a failure."""
    used = bases | {error.span.source.real_path for _, error in failed if error.span}
    for real_path, file in files.items():
        if (
            real_path not in used
            and file.is_audited_through_users
            and not real_path.endswith("__init__.py")
        ):
            yield SkippedFile(
                file.name,
                "a partial config was not checked, because no checked config inherits from it",
            )


def _find_broken_by_bases(failed: Iterable[FailedFile]) -> Iterator[SkippedFile]:
    """Yield a note for each config that failed in a base, since its error names only the base."""
    for name, error in failed:
        if error.span and error.span.source.path and error.span.source.name != name:
            yield SkippedFile(name, "a config whose base cannot be read was not checked")


def _find_unused_options(options: Options, checked: Sequence[AuditedFile]) -> Iterator[SkippedFile]:
    """Yield an error where --resume-epoch or --classes was given and could not be used."""
    for config in checked:
        if options.resume_epoch is not None and config.obstacle:
            message = "the resume was not checked, because there is no curve"
            remedy = "pass --samples N" if config.obstacle == needs_samples.id else ""
            yield SkippedFile(config.file.name, message, remedy, "error")
    trainer_names = dict.fromkeys(config.trainer for config in checked)
    trainers = [trainer_named(name) for name in trainer_names]
    if options.classes and trainers and not any("classes" in trainer.takes for trainer in trainers):
        titles = join_words((trainer.title for trainer in trainers), "or")
        message = f"--classes does not apply to {titles}"
        yield SkippedFile(checked[0].file.name, message, "leave it out", "error")


def _explain_nothing_checked(targets: Sequence[AuditTarget], left_out: int) -> SkippedFile:
    """Make the error for an audit that checked no config, and left out this many files."""
    names = [
        target.source.name if isinstance(target, Document) else str(target) for target in targets
    ]
    if left_out:
        message = f"nothing was checked: {format_count(left_out, 'file')} left out"
        return SkippedFile(names[0], message, severity="error")
    where = join_words("this folder" if name == "." else name for name in names)
    message = f"nothing was checked: no training config was found in {where}"
    return SkippedFile(
        names[0], message, "name the config file, or the folder that holds it", "error"
    )


def _to_findings(skips: Iterable[SkippedFile]) -> list[Finding]:
    return apply_rules([not_checked], skips)


def _drop_repeats(findings: Iterable[Finding]) -> list[Finding]:
    """Keep each finding once. One in a base comes from every inclusion of that base."""
    distinct: dict[tuple[str, int, str], Finding] = {}
    for finding in findings:
        file = finding.span.source.real_path or finding.file
        distinct.setdefault((file, finding.span.start, finding.message), finding)
    return list(distinct.values())


def _merge_sample_requests(findings: list[Finding]) -> list[Finding]:
    """Replace all the configs' requests for --samples by a single one, at the end."""
    requests = [finding for finding in findings if finding.rule == needs_samples.id]
    if len({request.help for request in requests}) > 1:
        requests[0] = replace(
            requests[0],
            help="audit one of the files alone, and lrviz says where to find its --samples",
        )
    return [finding for finding in findings if finding.rule != needs_samples.id] + requests[:1]
