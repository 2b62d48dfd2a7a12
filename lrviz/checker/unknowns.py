"""A launch from a shell script that leaves a value, a condition or a file open."""

import os
from collections.abc import Callable
from dataclasses import replace

from lrviz.checker.launches import report_unread_launch
from lrviz.checker.request import Request
from lrviz.checker.verdict import CheckedLaunch
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.trainers.common.rules.launch_kinds import unusable_checkpoint
from lrviz.workspace.command import Command, UnknownWord, has_unknown

LaunchChecker = Callable[[Command, Request], CheckedLaunch]
# Each passes for a number, a name or a path, and no limit is likely to make the two the same.
_FIRST_GUESS = "2"
_SECOND_GUESS = "96"
_REMEDY = (
    "write the value in the script, or put `lrviz check --run` before the program on this line"
)


def check_despite_unknowns(
    command: Command, request: Request, check: LaunchChecker
) -> CheckedLaunch:
    """Check a launch with `check`, although its shell script may leave some values unknown.

    Two guesses are tried for those values. If the results differ, lrviz cannot tell.
    """
    unknown = None if command.is_dead else command.find_unknown()
    if unknown is None:
        return _soften_if_conditional(command, check(command, request))
    if has_unknown(f"{command.folder}{command.program}") and not command.faults:
        return _report_unknown(unknown)
    first = check(command.with_unknowns_filled(_FIRST_GUESS), request)
    second = check(command.with_unknowns_filled(_SECOND_GUESS), request)
    if first.is_training and not _is_same_result(first, second):
        return _report_unknown(_find_deciding_unknown(command, request, check) or unknown)
    return _soften_if_conditional(command, first)


def _is_same_result(first: CheckedLaunch, second: CheckedLaunch) -> bool:
    """Tell whether two checks found the same schedule and the same errors."""
    first_schedule = first.plan.schedule if first.plan else None
    second_schedule = second.plan.schedule if second.plan else None
    return first_schedule == second_schedule and _list_errors(first) == _list_errors(second)


def _list_errors(checked: CheckedLaunch) -> list[str]:
    return [finding.message for finding in checked.findings if finding.severity == "error"]


def _find_deciding_unknown(
    command: Command, request: Request, check: LaunchChecker
) -> UnknownWord | None:
    """Find the first unknown value for which another guess alone changes the check's result."""
    baseline = check(command.with_unknowns_filled(_FIRST_GUESS), request)
    for unknown in command.list_unknowns():
        with_one_filled = command.with_unknowns_filled(_SECOND_GUESS, only=unknown)
        varied = with_one_filled.with_unknowns_filled(_FIRST_GUESS)
        if not _is_same_result(check(varied, request), baseline):
            return unknown
    return None


def _report_unknown(unknown: UnknownWord) -> CheckedLaunch:
    """Return the result "cannot tell" for a launch that depends on this unknown value."""
    line = f"{os.path.basename(unknown.span.source.name)}:{unknown.span.line}"
    message = f"the launch depends on a value in {line}, which comes from {unknown.what}"
    return report_unread_launch(LrvizError(message, _REMEDY, unknown.span), is_about_command=True)


def _soften_if_conditional(command: Command, checked: CheckedLaunch) -> CheckedLaunch:
    """Turn a launch's errors into warnings if a script's condition may keep it from starting."""
    if command.condition is None or checked.plan is None:
        return checked
    return checked._replace(findings=list(map(_soften_error, checked.findings)))


def soften_checkpoint_errors(checked: CheckedLaunch) -> CheckedLaunch:
    """Turn errors on an unusable checkpoint into warnings, as an earlier launch may write it."""
    findings = [
        _soften_error(finding) if finding.rule == unusable_checkpoint.id else finding
        for finding in checked.findings
    ]
    return checked._replace(findings=findings)


def _soften_error(finding: Finding) -> Finding:
    """Turn an error into a warning that claims no crash, and return any other finding as it is."""
    is_error = finding.severity == "error"
    return replace(finding, severity="warning", crash=False) if is_error else finding
