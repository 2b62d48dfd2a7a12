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
from lrviz.checker.verdict import Check, CheckedLaunch
from lrviz.errors import LrvizError
from lrviz.workspace.launchers import read_commands

__all__ = ["Check", "Request", "check"]

_REDIRECTION = re.compile(r"[\d&]?>|[|&]$")


def check(typed: str | Sequence[str], request: Request) -> Check:
    """Check every launch that a command would start."""
    request.validate()
    try:
        commands = read_commands(_split_into_words(typed), os.environ)
    except LrvizError as error:
        return Check([unread_launch(error)])
    launches = []
    for command in commands:
        checked = check_with_corrections(command, request)
        if misplaced := find_misplaced_options(command, request, checked.status()):
            checked = CheckedLaunch([misplaced])
        launches.append(checked)
    return Check(launches)


def _split_into_words(typed: str | Sequence[str]) -> Sequence[str]:
    if not isinstance(typed, str):
        return list(map(str, typed))
    try:
        return list(takewhile(lambda word: not _REDIRECTION.match(word), shlex.split(typed)))
    except ValueError as error:
        raise LrvizError(f"the command cannot be split into words: {error}") from None
