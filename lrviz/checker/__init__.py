"""A launch command, judged before it is started."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

from lrviz.auditor import Selection
from lrviz.auditor.rules import Failed, not_checked, unreadable_file
from lrviz.checker.own_options import split_own_options
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal, apply_rules, rule_id, tally
from lrviz.simulation import Simulation
from lrviz.source import Span
from lrviz.trainers.common import Checkpoint, Options, Plan, findings_of, value_of
from lrviz.trainers.common.config.facts import Subset
from lrviz.trainers.common.rules.kinds import needs_samples, trains_nothing
from lrviz.trainers.starting import plan_of_command, starter_of
from lrviz.words import count, listed, quoted
from lrviz.workspace.command import Command, flag_name, shell_line
from lrviz.workspace.flags import Flag, read_flags
from lrviz.workspace.installed import release
from lrviz.workspace.launchers import read_command

GO, STOP, CANNOT_TELL = range(3)
_MENDS = 8  # more than a command has errors: it ends a circle of remedies
_REDIRECTION = re.compile(r"[\d&]?>|[|&]$")


@dataclass(frozen=True, repr=False)
class Check:
    findings: list[Finding]
    plan: Plan[Any] | None = None  # None if the command could not be read

    def __repr__(self) -> str:
        return f"<Check: {self.verdict()}>"

    @property
    def simulation(self) -> Simulation | None:
        if not (self.plan and self.plan.schedule):
            return None
        return Simulation(
            self.plan.document.source.name, self.plan, self.plan.schedule, self.findings
        )

    @property
    def samples(self) -> int | None:
        if self.plan is None:
            return None
        subset = self.plan.fact(Subset)
        return subset.samples if subset else value_of(self.plan.launch.samples)

    @property
    def resumes_from(self) -> str | None:
        return (self._checkpoint and self._checkpoint.path) or None

    @property
    def _checkpoint(self) -> Checkpoint | None:
        return self.plan.launch.checkpoint if self.plan else None

    def status(self, strict: bool = False) -> int:
        found = tally(self.findings)
        if self.plan and found["error"]:
            return STOP
        if self.simulation is None:
            return CANNOT_TELL
        return STOP if strict and found["warning"] else GO

    def verdict(self, strict: bool = False) -> str:
        status, found = self.status(strict), tally(self.findings)
        if status == CANNOT_TELL or self.plan is None:
            cause = (self.plan and self.plan.obstacle) or self.findings[0]
            return f"Cannot tell: {cause.message}."
        if any(finding.crash for finding in self.findings):
            return "Stop: this launch crashes."
        course = f"this {self._start()}"
        if self.plan.schedule:
            trains = "probably trains" if any(d.on_curve for d in self.plan.doubts) else "trains"
            course += f", and {trains} {count(self.plan.schedule.iterations, 'iteration')}"
        elif self.plan.reported(trains_nothing):
            return f"Stop: {course}, and trains nothing."
        warnings = count(found["warning"], "warning")
        if found["error"]:
            return f"Stop, for {count(found['error'], 'error')}: {course}."
        if status == STOP:
            return f"Stop, for {warnings} under --strict: {course}."
        return f"Go, with {warnings}: {course}." if found["warning"] else f"Go: {course}."

    def _start(self) -> str:
        checkpoint = self._checkpoint
        if not (checkpoint and self.plan and self.plan.is_resumed):
            is_loaded = checkpoint and checkpoint.path
            return (
                f"starts a new schedule from {self.resumes_from}" if is_loaded else "starts afresh"
            )
        resumes = f"resumes {checkpoint.path}" if checkpoint.path else "resumes"
        if self.plan.reading.length and not self.plan.reading.length.by_epoch:
            return f"{resumes} at iteration {checkpoint.iteration or 0:,}"
        return f"{resumes} at epoch {checkpoint.epochs}"


class Request(NamedTuple):
    """What the user tells lrviz beside the command."""

    options: Options
    torch: str | None = None
    runs_here: bool = False  # the command starts on this machine as soon as it passes
    own_words: Sequence[str] = ()  # these, as they were typed between `lrviz check` and the command


def check(typed: str | Sequence[str], request: Request) -> Check:
    if request.torch and not release(request.torch):
        raise LrvizError(f"--torch takes a version such as 2.5.1, not {quoted(request.torch)}")
    if request.runs_here:
        _refuse_other_launch(request.options)
    checked = _with_errors_mended(typed, request, _MENDS)
    if misplaced := _misplaced_options(typed, request, checked):
        return Check([misplaced])
    return _without_refused_commands(checked)


def _misplaced_options(
    typed: str | Sequence[str], request: Request, checked: Check
) -> Finding | None:
    """Report options of lrviz that stand among the trainer's, with the line that was meant."""
    if checked.status() == GO:
        return None
    try:
        command = read_command(_words(typed), os.environ)
        flags = read_flags(command, ())
    except LrvizError:
        return None
    is_script = command.program.endswith(".py")
    if is_script and not flags.is_strict and checked.status() != CANNOT_TELL:
        return None  # the script may declare such a flag where lrviz does not look
    own_words, others = split_own_options(command.tail, flags.names, is_script=is_script)
    if not own_words:
        return None
    name = flag_name(own_words[0])
    line = f"{shell_line(['lrviz', 'check', *request.own_words, *own_words])} "
    return Finding(
        severity="error",
        key="",
        span=command.span(name),
        message=f"{name} is an option of lrviz, and it stands among the trainer's arguments",
        help="put lrviz's options right after `lrviz check`, before the command",
        proposal=Proposal(command=line + command.retyped(others)),
        rule=rule_id(not_checked),
    )


def _without_refused_commands(checked: Check) -> Check:
    """Withdraw each corrected command that the script's own parser would refuse."""
    if checked.plan is None:
        return checked
    stock_flags = starter_of(checked.plan.trainer.name).flags
    findings = []
    for finding in checked.findings:
        line = finding.proposal.command if finding.proposal else ""
        if line and stock_flags and _is_refused(line, stock_flags):
            finding = _with_command(finding, "")
        findings.append(finding)
    return Check(findings, checked.plan)


def _is_refused(line: str, stock_flags: Sequence[Flag]) -> bool:
    try:
        flags = read_flags(read_command(shlex.split(line), os.environ), stock_flags)
    except LrvizError:
        return True
    return bool(flags.refusal) and (flags.is_strict or not flags.is_stock)


def _refuse_other_launch(options: Options) -> None:
    """Refuse the run options that change the checked launch, since the trainer never gets them."""
    given = {
        "--gpus": options.gpus is not None,
        "--batch-size": options.batch_size is not None,
        "--epochs": options.epochs is not None,
        "--set": bool(options.set),
        "--resume-epoch": options.resume_epoch is not None,
    }
    if names := [name for name, is_given in given.items() if is_given]:
        raise LrvizError(
            f"--run does not pass {listed(names, 'or')} to the trainer, "
            "so lrviz would check one launch and start another",
            "put the change in the trainer's command or in its config, or leave out --run",
        )


def _with_errors_mended(typed: str | Sequence[str], request: Request, mends: int) -> Check:
    """The corrected command is checked in turn, so that the one that is offered mends all."""
    checked = _as_typed(typed, request)
    errors = _mendable(checked)
    if not (errors and mends):
        return checked
    first, proposal = max(errors, key=lambda error: error[1].keeps_curve)
    mended = _with_errors_mended(shlex.split(proposal.command), request, mends - 1)
    if mended.plan is None:
        return checked
    whole = next((later.command for _, later in _mendable(mended)), proposal.command)
    if proposal.keeps_curve:  # a slip: all else is said of the launch that was plainly meant
        return Check([_with_command(first, whole), *mended.findings], mended.plan)
    # A warning's remedy is a matter of choice, so only its own command takes it up.
    offered = {_gist(f): f.proposal.command for f in mended.findings if f.proposal}
    offered |= {_gist(error): whole for error, _ in errors}
    findings = [_with_command(f, offered.get(_gist(f), "")) for f in checked.findings]
    return Check(findings, checked.plan)


def _mendable(checked: Check) -> list[tuple[Finding, Proposal]]:
    errors = (f for f in checked.findings if f.severity == "error")
    return [(f, f.proposal) for f in errors if f.proposal and f.proposal.command]


def _gist(finding: Finding) -> tuple[str, str, str]:
    return finding.rule, finding.key, finding.span.text


def _with_command(finding: Finding, command: str) -> Finding:
    proposal = finding.proposal
    return replace(finding, proposal=proposal and proposal._replace(command=command))


def _as_typed(typed: str | Sequence[str], request: Request) -> Check:
    try:
        command = read_command(_words(typed), os.environ)
        command, plan = plan_of_command(
            command, request.options, request.torch, runs_here=request.runs_here
        )
        findings = Selection().of(findings_of(plan))
    except LrvizError as error:
        (failure,) = apply_rules([unreadable_file], [Failed("", error)])
        is_in_file = error.span and error.span.source.path
        return Check([failure if is_in_file else replace(failure, rule=rule_id(not_checked))])
    placed = (_in_command(finding, command, plan) for finding in findings)
    return Check([_as_command(finding, command, plan) for finding in placed], plan)


def _words(typed: str | Sequence[str]) -> Sequence[str]:
    if not isinstance(typed, str):
        return list(map(str, typed))
    try:
        return list(takewhile(lambda word: not _REDIRECTION.match(word), shlex.split(typed)))
    except ValueError as error:
        raise LrvizError(f"the command cannot be split into words: {error}") from None


def _in_command(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """A value that the command overrides stands there, and not in an option of lrviz's."""

    def placed(span: Span) -> Span:
        key = span.source.text.partition("=")[0]
        if not (span.source.is_override and key in plan.launch.overrides):
            return span
        is_typed = any(word.startswith(key) for word in command.words)
        return command.span(key if is_typed else f"--{key.partition('.')[0].replace('_', '-')}")

    related = finding.related and finding.related._replace(span=placed(finding.related.span))
    return replace(finding, span=placed(finding.span), related=related)


def _as_command(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """With its remedy as the corrected command. A slip in the file is mended in the file."""
    if finding.rule == trains_nothing.id and plan.is_resumed and not finding.proposal:
        remedy = f"to train on from its weights, {plan.trainer.afresh}"
        finding = replace(finding, help=remedy, proposal=Proposal(afresh=True))
    if finding.rule == needs_samples.id:
        finding = replace(finding, help=f"{finding.help}. Put it right after `lrviz check`")
    proposal = finding.proposal
    if proposal is None or proposal.command or proposal.keeps_curve:
        return finding
    tail = starter_of(plan.trainer.name).retype(command, plan, proposal)
    if tail is None or tuple(tail) == command.tail:
        return finding
    return _with_command(finding, command.retyped(tail))
