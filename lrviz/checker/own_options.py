"""Finds lrviz's own options where users append them to the trainer's command."""

from collections.abc import Collection, Sequence

from lrviz.auditor.rules import not_checked
from lrviz.checker.request import Request
from lrviz.checker.verdict import CANNOT_TELL, GO
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal, rule_id
from lrviz.workspace.command import Command, flag_name
from lrviz.workspace.flags import read_flags

# --gpus, --batch-size, --epochs and --set are left out: there they are meant for the trainer.
_WITH_VALUE = (
    *("--samples", "--classes", "--resume-epoch", "--before", "--section"),
    *("--trainer", "--trainer-version", "--torch", "--format", "-o", "--ignore"),
)
_SWITCHES = ("--run", "--strict")
_KEYS_OF_YOLO = ("--classes", "--format")


def find_misplaced_options(command: Command, request: Request, status: int) -> Finding | None:
    """Report options of lrviz that stand among the trainer's, with the line that was meant.

    `status` is the verdict on the launch as it is typed. Return None if that is Go, or if no
    option is misplaced.
    """
    if status == GO:
        return None
    try:
        flags = read_flags(command, ())
    except LrvizError:
        return None
    is_script = command.program.endswith(".py")
    if is_script and not flags.is_strict and status != CANNOT_TELL:
        return None  # the script may declare such a flag where lrviz does not look
    own_words, others = _split_own_options(command.tail, flags.names, is_script=is_script)
    if not own_words:
        return None
    name = flag_name(own_words[0])
    intended_words = ("lrviz", "check", *request.own_words, *own_words, *command.with_tail(others))
    return Finding(
        severity="error",
        key="",
        span=command.span(name),
        message=f"{name} is an option of lrviz, but it comes after the trainer's command",
        help="put lrviz's options right after `lrviz check`, before the command",
        # --run starts what lrviz cannot tell, and must not start this.
        crash=request.runs_here and status != CANNOT_TELL,
        proposal=Proposal(words=intended_words),
        rule=rule_id(not_checked),
    )


def _split_own_options(
    words: Sequence[str], declared: Collection[str], *, is_script: bool
) -> tuple[list[str], list[str]]:
    """Split a program's arguments into lrviz's options and the rest.

    A flag that the script has `declared` is its own, and so is the beginning of such a flag.
    A program that is no script is yolo, which also has keys with the names of two options.
    """

    def is_lrviz_option(name: str) -> bool:
        if not is_script and name in _KEYS_OF_YOLO:
            return False
        if any(flag.startswith(name) for flag in declared):
            return False
        return name in _WITH_VALUE + _SWITCHES

    own_words: list[str] = []
    others: list[str] = []
    awaits_value = False
    for word in words:
        if awaits_value:
            own_words.append(word)
            awaits_value = False
        elif is_lrviz_option(flag_name(word)):
            own_words.append(word)
            awaits_value = word in _WITH_VALUE  # which --samples=5 is not
        else:
            others.append(word)
    return own_words, others
