"""A launch from a shell script that leaves a value, a condition or a file open."""

import os
from collections.abc import Callable
from dataclasses import replace

from lrviz.checker.launches import unread_launch
from lrviz.checker.request import Request
from lrviz.checker.verdict import CheckedLaunch
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.trainers.common.rules.launch_kinds import unusable_checkpoint
from lrviz.workspace.command import Command, UnknownWord, has_unknown

CheckOne = Callable[[Command, Request], CheckedLaunch]
# Each passes for a number, a name or a path, and no limit is likely to make the two the same.
_FILLERS = ("2", "96")
_REMEDY = "write the value in the script, or put `lrviz check --run` before this line's program"


def check_despite_unknowns(command: Command, request: Request, check: CheckOne) -> CheckedLaunch:
    """A value that is not known matters only if the answer depends on it, so two are tried."""
    unknown = None if command.is_dead else command.find_unknown()
    if unknown is None:
        return _weigh_condition(command, check(command, request))
    if has_unknown(f"{command.folder}{command.program}") and not command.faults:
        return _cannot_tell(unknown)
    one, other = (check(command.filled(filler), request) for filler in _FILLERS)
    if one.is_training and _summarise(one) != _summarise(other):
        return _cannot_tell(_find_cause(command, request, check) or unknown)
    return _weigh_condition(command, one)


def _summarise(checked: CheckedLaunch) -> object:
    schedule = checked.plan.schedule if checked.plan else None
    errors = [finding.message for finding in checked.findings if finding.severity == "error"]
    return schedule, errors


def _find_cause(command: Command, request: Request, check: CheckOne) -> UnknownWord | None:
    """Find the first value that changes the answer by itself."""
    usual = _summarise(check(command.filled(_FILLERS[0]), request))
    for unknown in command.list_unknowns():
        tried = command.filled(_FILLERS[1], only=unknown).filled(_FILLERS[0])
        if _summarise(check(tried, request)) != usual:
            return unknown
    return None


def _cannot_tell(unknown: UnknownWord) -> CheckedLaunch:
    line = f"{os.path.basename(unknown.span.source.name)}:{unknown.span.line}"
    message = f"the launch depends on a value in {line}, which comes from {unknown.what}"
    return unread_launch(LrvizError(message, _REMEDY, unknown.span), is_about_command=True)


def _weigh_condition(command: Command, checked: CheckedLaunch) -> CheckedLaunch:
    """An error is certain only if the launch is."""
    if command.condition is None or checked.plan is None:
        return checked
    return checked._replace(findings=list(map(_soften, checked.findings)))


def soften_checkpoint_errors(checked: CheckedLaunch) -> CheckedLaunch:
    """A checkpoint that cannot be loaded now may be written by a launch that is not known."""
    findings = [
        _soften(finding) if finding.rule == unusable_checkpoint.id else finding
        for finding in checked.findings
    ]
    return checked._replace(findings=findings)


def _soften(finding: Finding) -> Finding:
    is_error = finding.severity == "error"
    return replace(finding, severity="warning", crash=False) if is_error else finding
