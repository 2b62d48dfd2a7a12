"""A launch command, judged before it is started."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from lrviz.checker.corrections import check_with_corrections
from lrviz.checker.launches import report_unread_launch
from lrviz.checker.own_options import find_misplaced_options
from lrviz.checker.request import Request
from lrviz.checker.unknowns import check_despite_unknowns, soften_checkpoint_errors
from lrviz.checker.verdict import CANNOT_TELL, STOP, CheckedLaunch, CheckResult, Correction
from lrviz.errors import LrvizError
from lrviz.trainers.common.command.starter import EarlierLaunch
from lrviz.workspace.command import Command
from lrviz.workspace.launchers import read_commands

__all__ = ["CheckResult", "Request", "check"]

_REDIRECTION = re.compile(r"[\d&]?>|[|&]$")


def check(typed: str | Sequence[str], request: Request) -> CheckResult:
    """Check every launch that a command would start. It is given as one line or as its words."""
    request.validate()
    try:
        commands = read_commands(_split_into_words(typed), os.environ)
    except LrvizError as error:
        return CheckResult([report_unread_launch(error)])
    launches = []
    has_unforeseen_launch = False  # an earlier one may write checkpoints that lrviz cannot know
    for command in commands:
        checked = check_despite_unknowns(command, request, check_with_corrections)
        checked = _report_misplaced_options(command, request, checked) or checked
        if has_unforeseen_launch:
            checked = soften_checkpoint_errors(checked)
        launches.append(checked._replace(command=command))

        is_conditional = command.condition is not None
        if checked.is_training and (checked.status() == CANNOT_TELL or is_conditional):
            has_unforeseen_launch = True
        if checked.plan and checked.status() != STOP and not is_conditional:
            earlier = EarlierLaunch(checked.plan, command.folder)
            request = request._replace(earlier=(*request.earlier, earlier))
    # A script also prepares its data and evaluates, with other programs.
    trainings = [launch for launch in launches if launch.is_training]
    return CheckResult(trainings or launches[:1])


def _report_misplaced_options(
    command: Command, request: Request, checked: CheckedLaunch
) -> CheckedLaunch | None:
    """Return a result to replace `checked` if lrviz's own options stand among the trainer's."""
    if command.is_dead or command.folder != command.typed_in:
        return None
    finding = find_misplaced_options(command, request, checked.status())
    if finding is None:
        return None
    words = finding.proposal.words if finding.proposal else ()
    return CheckedLaunch([finding], correction=Correction(words, is_sufficient=True))


def _split_into_words(typed: str | Sequence[str]) -> Sequence[str]:
    """Split a line as a shell would, up to any redirection or pipe. A list of words is kept."""
    if not isinstance(typed, str):
        return list(map(str, typed))
    try:
        return list(takewhile(lambda word: not _REDIRECTION.match(word), shlex.split(typed)))
    except ValueError as error:
        raise LrvizError(f"the command cannot be split into words: {error}") from None
