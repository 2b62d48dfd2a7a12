"""Makes each corrected command one that works: it fixes every error, and the script takes it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lrviz.checker.launches import check_launch, unread_launch
from lrviz.checker.parts import part_of
from lrviz.checker.request import Request
from lrviz.checker.verdict import GO, CheckedLaunch, Correction
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal, tally
from lrviz.trainers.starting import starter_of
from lrviz.workspace.command import Command
from lrviz.workspace.flags import read_flags
from lrviz.workspace.folders import working_in
from lrviz.workspace.launchers import read_edited
from lrviz.workspace.parser import Flag

_MOST_ROUNDS = 8  # more than a command has errors: it ends a circle of remedies
# A rate is worked out from the batch and the checkpoint, so these are settled before it.
_REMEDY_ORDER = ("command", "start", "data", "config", "schedule")

CommandWords = tuple[str, ...]


def check_with_corrections(command: Command, request: Request) -> CheckedLaunch:
    checked = _correct_in_rounds(command, request, _MOST_ROUNDS)
    checked = _withdraw_refused_commands(checked, command)
    return _join_corrections(checked, command, request)


def _join_corrections(checked: CheckedLaunch, command: Command, request: Request) -> CheckedLaunch:
    """Make one command of the fix for the errors and those for the warnings.

    Two commands that each fix a part are a trap: one may lack the other's --resume.
    """
    errors = _fixable_errors(checked)
    words = errors[0][1].words if errors else ()
    corrected = _check_words(command, words, request) if words else checked
    for _ in range(_MOST_ROUNDS):
        better = _fix_a_warning(corrected, command, request, may_start_afresh=not words)
        if better is None:
            break
        words, corrected = better
    if not words:
        return checked
    left = set(map(_identify, corrected.findings))
    findings = [
        _offer(each, words) if _find_words(each) and _identify(each) not in left else each
        for each in checked.findings
    ]
    correction = Correction(
        words, is_enough=corrected.status() == GO, warnings=tally(corrected.findings)["warning"]
    )
    return checked._replace(findings=findings, correction=correction)


def _fix_a_warning(
    checked: CheckedLaunch, command: Command, request: Request, *, may_start_afresh: bool
) -> tuple[CommandWords, CheckedLaunch] | None:
    """Apply the first remedy that brings no new fault."""
    warnings = [each for each in checked.findings if each.severity == "warning"]
    for warning in sorted(warnings, key=lambda each: _REMEDY_ORDER.index(part_of(each))):
        proposal = warning.proposal
        if not (proposal and proposal.words) or (
            proposal.starts_new_schedule and not may_start_afresh
        ):
            continue
        corrected = _check_words(command, proposal.words, request)
        if corrected.plan and _list_faults(corrected) < _list_faults(checked):
            return proposal.words, corrected
    return None


def _list_faults(checked: CheckedLaunch) -> Counter[tuple[str, str, str]]:
    faults = (each for each in checked.findings if each.severity != "note")
    return Counter((each.severity, each.rule, each.key) for each in faults)


def _find_words(finding: Finding) -> CommandWords:
    return finding.proposal.words if finding.proposal else ()


def _check_words(command: Command, words: CommandWords, request: Request) -> CheckedLaunch:
    try:
        edited = read_edited(command, words)
    except LrvizError as error:
        return unread_launch(error)
    return _withdraw_refused_commands(check_launch(edited, request), edited)


def _correct_in_rounds(command: Command, request: Request, rounds_left: int) -> CheckedLaunch:
    """Check a launch, and then its corrected command, so that the one on offer fixes all."""
    checked = check_launch(command, request)
    errors = _fixable_errors(checked)
    if not (errors and rounds_left):
        return checked
    # A typo goes first, since the other errors may only follow from it.
    first, proposal = max(errors, key=lambda error: error[1].keeps_curve)
    try:
        edited = read_edited(command, proposal.words)
        corrected = _correct_in_rounds(edited, request, rounds_left - 1)
    except LrvizError as error:
        corrected = unread_launch(error)
    if corrected.plan is None and not _fixable_errors(corrected):
        return checked
    later_errors = _fixable_errors(corrected)
    final_words = later_errors[0][1].words if later_errors else proposal.words
    if proposal.keeps_curve:
        # After a typo, all else is said of the launch that was plainly meant.
        return CheckedLaunch([_offer(first, final_words), *corrected.findings], corrected.plan)
    # A warning's remedy is a matter of choice, so only its own command takes it up.
    offers = {_identify(each): each.proposal.words for each in corrected.findings if each.proposal}
    offers |= {_identify(error): final_words for error, _ in errors}
    findings = [_offer(each, offers.get(_identify(each), ())) for each in checked.findings]
    return CheckedLaunch(findings, checked.plan)


def _fixable_errors(checked: CheckedLaunch) -> list[tuple[Finding, Proposal]]:
    errors = (finding for finding in checked.findings if finding.severity == "error")
    return [(error, error.proposal) for error in errors if error.proposal and error.proposal.words]


def _identify(finding: Finding) -> tuple[str, str, str]:
    """Give what stays the same about a finding when other words of the command change."""
    return finding.rule, finding.key, finding.span.text


def _offer(finding: Finding, words: CommandWords) -> Finding:
    proposal = finding.proposal
    return replace(finding, proposal=proposal and proposal._replace(words=words))


def _withdraw_refused_commands(checked: CheckedLaunch, command: Command) -> CheckedLaunch:
    """Take back each corrected command that the script's own parser would refuse."""
    if checked.plan is None:
        return checked
    stock_flags = starter_of(checked.plan.trainer.name).flags
    findings = []
    for finding in checked.findings:
        words = _find_words(finding)
        if words and _is_refused(command, words, stock_flags):
            finding = _offer(finding, ())
        findings.append(finding)
    return CheckedLaunch(findings, checked.plan)


def _is_refused(command: Command, words: CommandWords, stock_flags: Sequence[Flag]) -> bool:
    """Tell whether a corrected command is of no use: the launch refuses it, or never gets it."""
    try:
        edited = read_edited(command, words)
        if command.shell_scripts and _describe(edited) == _describe(command):
            return True
        with working_in(edited.folder):
            flags = read_flags(edited, stock_flags)
    except (LrvizError, OSError):
        return True
    return bool(stock_flags and flags.refusal) and (flags.is_strict or not flags.is_stock)


def _describe(command: Command) -> object:
    return (
        command.arguments,
        command.variables,
        command.launcher,
        command.processes,
        len(command.faults),
    )
