"""A launch command, judged before it is started."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile

from lrviz.checker.corrections import check_with_corrections
from lrviz.checker.launches import unread_launch
from lrviz.checker.own_options import find_misplaced_options
from lrviz.checker.request import Request
from lrviz.checker.unknowns import check_despite_unknowns, soften_checkpoint_errors
from lrviz.checker.verdict import CANNOT_TELL, STOP, CheckedLaunch, CheckResult, Correction
from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.trainers.common.command.starter import EarlierLaunch
from lrviz.workspace.command import Command
from lrviz.workspace.launchers import read_commands

__all__ = ["CheckResult", "Request", "check"]

_REDIRECTION = re.compile(r"[\d&]?>|[|&]$")


def check(typed: str | Sequence[str], request: Request) -> CheckResult:
    """Check every launch that a command would start."""
    request.validate()
    try:
        commands = read_commands(_split_into_words(typed), os.environ)
    except LrvizError as error:
        return CheckResult([unread_launch(error)])
    launches = []
    may_lack_checkpoints = False  # that an earlier launch writes, and lrviz cannot foresee
    for command in commands:
        checked = check_despite_unknowns(command, request, check_with_corrections)
        if misplaced := _find_misplaced(command, request, checked):
            words = misplaced.proposal.words if misplaced.proposal else ()
            checked = CheckedLaunch([misplaced], correction=Correction(words, is_enough=True))
        if may_lack_checkpoints:
            checked = soften_checkpoint_errors(checked)
        launches.append(checked._replace(command=command))
        if checked.is_training and (checked.status() == CANNOT_TELL or command.condition):
            may_lack_checkpoints = True
        if checked.plan and checked.status() != STOP and command.condition is None:
            earlier = EarlierLaunch(checked.plan, command.folder)
            request = request._replace(earlier=(*request.earlier, earlier))
    # A script also prepares its data and evaluates, with other programs.
    return CheckResult([launch for launch in launches if launch.is_training] or launches[:1])


def _find_misplaced(command: Command, request: Request, checked: CheckedLaunch) -> Finding | None:
    if command.is_dead or command.folder != command.typed_in:
        return None
    return find_misplaced_options(command, request, checked.status())


def _split_into_words(typed: str | Sequence[str]) -> Sequence[str]:
    if not isinstance(typed, str):
        return list(map(str, typed))
    try:
        return list(takewhile(lambda word: not _REDIRECTION.match(word), shlex.split(typed)))
    except ValueError as error:
        raise LrvizError(f"the command cannot be split into words: {error}") from None
