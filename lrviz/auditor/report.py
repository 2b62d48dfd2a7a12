"""The audit of many paths. Of each config only its findings are kept, so memory stays small."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.auditor.discovery import AuditTarget, Candidate, candidates, document_of
from lrviz.auditor.rules import Failed, Skip, not_checked, unreadable_file
from lrviz.auditor.selection import RuleSelection
from lrviz.config import Document, UnknownValue, language_of
from lrviz.errors import LrvizError
from lrviz.findings import Finding, apply_rules, rule_id
from lrviz.trainers import plan_of, recognise, trainer_named
from lrviz.trainers.common import Options, Plan, findings_of
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.rules.kinds import cannot_simulate, missing_key, needs_samples
from lrviz.words import format_count, join_words

_LACKS = (missing_key.id, cannot_simulate.id, needs_samples.id)


class Audited(NamedTuple):
    """What is kept of one file's audit."""

    file: Candidate
    trainer: str
    findings: Sequence[Finding]
    obstacle: str  # the rule that says why it has no schedule, unless an error does
    is_partial: bool  # it lacks keys
    bases: tuple[str, ...]  # real paths
    is_foreign: bool  # it is for a kindred trainer, so no key of it was read


class Report(NamedTuple):
    options: Options
    selection: RuleSelection
    audited: Mapping[str, Audited]  # by real path, fragments included
    bases: frozenset[str]  # the files that an audited config builds on
    checked: Sequence[Audited]  # those that were judged in their own right
    findings: Sequence[Finding]
    failures: Sequence[Finding]  # why the audit is not whole
    skipped: Sequence[Finding]  # a note for each other file that was left out
    left_out: int  # files, be they failures or skipped

    @property
    def unsimulated(self) -> list[Audited]:
        """The configs whose schedule lrviz cannot follow."""
        followed = ("", needs_samples.id, missing_key.id)
        return [each for each in self.checked if each.obstacle not in followed]

    @property
    def everything(self) -> list[Finding]:
        return [*self.failures, *self.findings, *self.skipped]

    def status(self, strict: bool) -> int:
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
    files = candidates(targets)
    outcomes: dict[str, Audited | Failed | Skip | None] = {}
    for real, file in files.items():
        outcomes[real] = None if file.awaits_users else _outcome(file, options, selection)
        if advance:
            advance(1, len(files))
    audited = {real: each for real, each in outcomes.items() if isinstance(each, Audited)}
    bases = frozenset(base for config in audited.values() for base in config.bases)
    # A base that is not a whole config is judged through the configs that build on it.
    whole = [each for real, each in audited.items() if not (each.is_partial and real in bases)]
    checked = [config for config in whole if not config.is_foreign]
    foreign = [finding for config in whole if config.is_foreign for finding in config.findings]
    failed = [each for each in outcomes.values() if isinstance(each, Failed)]
    skips = [each for each in outcomes.values() if isinstance(each, Skip)]
    skips += _unused_fragments(files, bases, failed)
    left_out = len(failed) + len(skips) + len(whole) - len(checked)
    notes = RuleSelection(ignore=selection.ignore).of(_noted([*skips, *_broken_by_bases(failed)]))
    failures = apply_rules([unreadable_file], failed)
    failures += _noted(_unused_options(options, checked))
    if not (checked or failures):
        failures += _noted([_nothing_checked(targets, left_out)])
    return Report(
        options,
        selection,
        audited,
        bases,
        checked,
        findings=_asking_once(_once(f for config in checked for f in config.findings)),
        failures=_once(failures),
        skipped=[*foreign, *notes],
        left_out=left_out,
    )


def _outcome(
    file: Candidate, options: Options, selection: RuleSelection
) -> Audited | Failed | Skip | None:
    """None for a file in a folder that is no training config."""
    try:
        document = document_of(file)
        if document is None:
            return None
        if file.folder is None:
            return _audited(file, plan_of(document, options), options, selection)
        trainer = recognise(document)
        if trainer is None:
            return _without_base(file, document) if document.missing else None
        if options.trainer not in (None, trainer.name):
            message = f"a config of {trainer.title} was not checked"
            return Skip(file.name, message, f"leave out --trainer {options.trainer}")
        plan = plan_with_edits(trainer, document, options.launch())
        return _audited(file, plan, options, selection)
    except LrvizError as error:
        if file.folder and rule_id(unreadable_file) in selection.ignore:
            return Skip(file.name, "a file that cannot be read was not checked")
        return Failed(file.name, error.with_traceback(None))


def _without_base(file: Candidate, document: Document) -> Skip:
    """For a config that has no key of its own to show its trainer."""
    name, span, reason = document.missing[0]
    if name.endswith(".py") and "::" not in name:
        raise LrvizError(f"the base {name} {reason}", "mend the path", span)
    # The base is in a package, which the trainer's environment may well have.
    return Skip(file.name, f"a config was not checked: its base {name} {reason}")


def _audited(
    file: Candidate, plan: Plan[Any], options: Options, selection: RuleSelection
) -> Audited:
    document = plan.document
    is_fragment = file.is_fragment
    if options.trainer and not (is_fragment or document.bases or _shows_trainer(plan)):
        message = f"{file.name} has none of the keys that {plan.trainer.title} reads"
        raise LrvizError(message, "name the training config, or leave out --trainer")
    found = findings_of(plan)
    if is_fragment:  # what it lacks, the configs that use it supply
        found = [f for f in found if f.rule not in _LACKS and (not f.key or plan.root.find(f.key))]
    is_judged = is_fragment or any(finding.severity == "error" for finding in found)
    obstacle = plan.obstacle.rule if plan.obstacle and not is_judged else ""
    # A Python config has at least been held against its trainer's loader.
    is_read = plan.used or language_of(document.source) == "python"
    return Audited(
        file,
        plan.trainer.name,
        selection.of(found),
        obstacle,
        is_partial=is_fragment or any(finding.rule == missing_key.id for finding in found),
        bases=tuple(source.real_path for source in plan.sources[1:]),
        is_foreign=obstacle == cannot_simulate.id and not is_read,
    )


def _shows_trainer(plan: Plan[Any]) -> bool:
    """--trainer does not make a config of a script, or of another program's file."""
    nodes = filter(None, map(plan.root.find, plan.used))
    is_read = any(not isinstance(node.value, UnknownValue) for node in nodes)
    return is_read or plan.trainer.recognises(plan.document.root)


def _unused_fragments(
    files: Mapping[str, Candidate], bases: frozenset[str], failed: Iterable[Failed]
) -> Iterator[Skip]:
    used = bases | {error.span.source.real_path for _, error in failed if error.span}
    for real, file in files.items():
        if real not in used and file.awaits_users and not real.endswith("__init__.py"):
            yield Skip(file.name, "a fragment that no checked config uses was not checked")


def _broken_by_bases(failed: Iterable[Failed]) -> Iterator[Skip]:
    """Their errors name only the base."""
    for name, error in failed:
        if error.span and error.span.source.path and error.span.source.name != name:
            yield Skip(name, "a config whose base cannot be read was not checked")


def _unused_options(options: Options, checked: Sequence[Audited]) -> Iterator[Skip]:
    for config in checked:
        if options.resume_epoch is not None and config.obstacle:
            message = "the resume was not checked, as there is no schedule to check it on"
            remedy = "pass --samples N" if config.obstacle == needs_samples.id else ""
            yield Skip(config.file.name, message, remedy, "error")
    trainers = [trainer_named(name) for name in dict.fromkeys(each.trainer for each in checked)]
    if options.classes and trainers and not any("classes" in each.takes for each in trainers):
        message = (
            f"--classes does not apply to {join_words((each.title for each in trainers), 'or')}"
        )
        yield Skip(checked[0].file.name, message, "leave it out", "error")


def _nothing_checked(targets: Sequence[AuditTarget], left_out: int) -> Skip:
    names = [each.source.name if isinstance(each, Document) else str(each) for each in targets]
    if left_out:
        message = f"nothing was checked: {format_count(left_out, 'file')} left out"
        return Skip(names[0], message, severity="error")
    where = join_words("this folder" if name == "." else name for name in names)
    message = f"nothing was checked: no training config was found in {where}"
    return Skip(names[0], message, "name the config file, or the folder that holds it", "error")


def _noted(skips: Iterable[Skip]) -> list[Finding]:
    return apply_rules([not_checked], skips)


def _once(findings: Iterable[Finding]) -> list[Finding]:
    """A finding in a base comes from every config that includes it, and from each inclusion."""
    found: dict[tuple[str, int, str], Finding] = {}
    for finding in findings:
        file = finding.span.source.real_path or finding.file
        found.setdefault((file, finding.span.start, finding.message), finding)
    return list(found.values())


def _asking_once(findings: list[Finding]) -> list[Finding]:
    """One request for --samples stands for all the configs."""
    requests = [finding for finding in findings if finding.rule == needs_samples.id]
    if len({request.help for request in requests}) > 1:
        requests[0] = replace(requests[0], help="audit one file to see how to find its --samples")
    return [finding for finding in findings if finding.rule != needs_samples.id] + requests[:1]
