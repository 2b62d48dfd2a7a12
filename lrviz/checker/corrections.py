"""Makes each corrected command one that works: it fixes every error, and the script takes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lrviz.checker.launches import check_launch, report_unread_launch
from lrviz.checker.parts import part_of
from lrviz.checker.request import Request
from lrviz.checker.verdict import GO, CheckedLaunch, Correction
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal, count_by_severity
from lrviz.trainers.starting import starter_of
from lrviz.workspace.command import Command
from lrviz.workspace.flags import read_flags
from lrviz.workspace.folders import working_in
from lrviz.workspace.launchers import read_edited
from lrviz.workspace.parser import Flag

_MAX_ROUNDS = 8  # more than a command has errors: it ends a circle of remedies
# A rate is worked out from the batch and the checkpoint, so these are settled before it.
_REMEDY_ORDER = ("command", "start", "data", "config", "schedule")

CommandWords = tuple[str, ...]


class _FixableError(NamedTuple):
    """An error, and its remedy, which holds a corrected command."""

    finding: Finding
    proposal: Proposal


class _CheckedCommand(NamedTuple):
    """A corrected command, and what a check of it found."""

    words: CommandWords
    checked: CheckedLaunch


def check_with_corrections(command: Command, request: Request) -> CheckedLaunch:
    """Check a launch, and add one corrected command that fixes as much as a command can."""
    checked = _correct_in_rounds(command, request, _MAX_ROUNDS)
    checked = _withdraw_refused_commands(checked, command)
    return _join_corrections(checked, command, request)


def _correct_in_rounds(command: Command, request: Request, rounds_left: int) -> CheckedLaunch:
    """Check a launch, and give its fixable errors one command that fixes them all.

    It applies one error's remedy, and calls itself on the corrected command to find the next.
    """
    checked = check_launch(command, request)
    errors = _list_fixable_errors(checked)
    if not errors or rounds_left == 0:
        return checked
    # A typo goes first, since the other errors may only follow from it.
    typos = [error for error in errors if error.proposal.keeps_curve]
    first = typos[0] if typos else errors[0]
    try:
        edited = read_edited(command, first.proposal.words)
        corrected = _correct_in_rounds(edited, request, rounds_left - 1)
    except LrvizError as error:
        corrected = report_unread_launch(error)
    later_errors = _list_fixable_errors(corrected)
    if corrected.plan is None and not later_errors:
        return checked
    final_words = later_errors[0].proposal.words if later_errors else first.proposal.words
    if typos:
        # After a typo, all else is said of the launch that was plainly meant.
        findings = [_offer_command(first.finding, final_words), *corrected.findings]
        return CheckedLaunch(findings, corrected.plan)

    # A warning's remedy is a matter of choice, so only its own command takes it up.
    commands = {
        _identify(finding): finding.proposal.words
        for finding in corrected.findings
        if finding.proposal
    }
    commands |= {_identify(error.finding): final_words for error in errors}
    findings = [
        _offer_command(finding, commands.get(_identify(finding), ()))
        for finding in checked.findings
    ]
    return CheckedLaunch(findings, checked.plan)


def _join_corrections(checked: CheckedLaunch, command: Command, request: Request) -> CheckedLaunch:
    """Add one corrected command to a result, made of the fixes for its errors and its warnings.

    Two commands that each fix a part are a trap: one may lack the other's --resume.
    """
    errors = _list_fixable_errors(checked)
    words = errors[0].proposal.words if errors else ()
    corrected = _check_edited(command, words, request) if words else checked
    for _ in range(_MAX_ROUNDS):
        # A new schedule would undo what an earlier fix did to keep the resume.
        improved = _fix_one_warning(corrected, command, request, may_start_new_schedule=not words)
        if improved is None:
            break
        words = improved.words
        corrected = improved.checked
    if not words:
        return checked

    unfixed = {_identify(finding) for finding in corrected.findings}
    findings = []
    for finding in checked.findings:
        if _get_offered_command(finding) and _identify(finding) not in unfixed:
            finding = _offer_command(finding, words)
        findings.append(finding)
    correction = Correction(
        words=words,
        is_sufficient=corrected.status() == GO,
        warning_count=count_by_severity(corrected.findings)["warning"],
    )
    return checked._replace(findings=findings, correction=correction)


def _fix_one_warning(
    checked: CheckedLaunch, command: Command, request: Request, *, may_start_new_schedule: bool
) -> _CheckedCommand | None:
    """Return the first command offered by a warning that removes a fault and adds none, if any."""
    warnings = [finding for finding in checked.findings if finding.severity == "warning"]
    warnings.sort(key=lambda warning: _REMEDY_ORDER.index(part_of(warning)))
    for warning in warnings:
        proposal = warning.proposal
        if not (proposal and proposal.words):
            continue
        if proposal.starts_new_schedule and not may_start_new_schedule:
            continue
        corrected = _check_edited(command, proposal.words, request)
        # For Counters, < means a proper subset.
        if corrected.plan and _count_faults(corrected) < _count_faults(checked):
            return _CheckedCommand(proposal.words, corrected)
    return None


def _count_faults(checked: CheckedLaunch) -> Counter[tuple[str, str, str]]:
    """Count a launch's errors and warnings by their severity, rule and key."""
    faults = (finding for finding in checked.findings if finding.severity != "note")
    return Counter((fault.severity, fault.rule, fault.key) for fault in faults)


def _check_edited(command: Command, words: CommandWords, request: Request) -> CheckedLaunch:
    """Check the same launch as `command`, as it would be if the user had typed `words` instead."""
    try:
        edited = read_edited(command, words)
    except LrvizError as error:
        return report_unread_launch(error)
    return _withdraw_refused_commands(check_launch(edited, request), edited)


def _list_fixable_errors(checked: CheckedLaunch) -> list[_FixableError]:
    """List the errors of a launch that offer a corrected command."""
    return [
        _FixableError(finding, finding.proposal)
        for finding in checked.findings
        if finding.severity == "error" and finding.proposal and finding.proposal.words
    ]


def _identify(finding: Finding) -> tuple[str, str, str]:
    """Return what stays the same about a finding when other words of the command change."""
    return finding.rule, finding.key, finding.span.text


def _get_offered_command(finding: Finding) -> CommandWords:
    """Return the words of the corrected command that a finding offers, or () if it has none."""
    return finding.proposal.words if finding.proposal else ()


def _offer_command(finding: Finding, words: CommandWords) -> Finding:
    """Copy a finding that has a remedy, with this corrected command. () withdraws the offer."""
    if finding.proposal is None:
        return finding
    return replace(finding, proposal=finding.proposal._replace(words=words))


def _withdraw_refused_commands(checked: CheckedLaunch, command: Command) -> CheckedLaunch:
    """Take back each corrected command that the script's own parser would refuse."""
    if checked.plan is None:
        return checked
    stock_flags = starter_of(checked.plan.trainer.name).flags
    findings = []
    for finding in checked.findings:
        words = _get_offered_command(finding)
        if words and _is_useless(command, words, stock_flags):
            finding = _offer_command(finding, ())
        findings.append(finding)
    return CheckedLaunch(findings, checked.plan)


def _is_useless(command: Command, words: CommandWords, stock_flags: Sequence[Flag]) -> bool:
    """Tell whether typing `words` instead of the command would be refused, or change nothing.

    `stock_flags` are those of the trainer's own script, for where the user's declares none.
    """
    try:
        edited = read_edited(command, words)
        if command.shell_scripts and _is_same_launch(edited, command):
            return True  # the shell script does not pass the change on
        with working_in(edited.folder):
            flags = read_flags(edited, stock_flags)
    except (LrvizError, OSError):
        return True
    if not (stock_flags and flags.refusal):
        return False
    # A script that declares its flags out of sight may accept what the stock flags refuse.
    return flags.is_strict or not flags.is_stock


def _is_same_launch(first: Command, second: Command) -> bool:
    """Tell whether two commands start their program in the same way, however they were typed."""
    return (
        first.arguments == second.arguments
        and first.variables == second.variables
        and first.launcher == second.launcher
        and first.processes == second.processes
        and len(first.faults) == len(second.faults)
    )
