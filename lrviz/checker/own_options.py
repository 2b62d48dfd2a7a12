"""Finds lrviz's own options where users append them to the trainer's command."""

from collections.abc import Collection, Sequence

from lrviz.workspace.command import flag_name

# --gpus, --batch-size, --epochs and --set are left out: there they are meant for the trainer.
_WITH_VALUE = (
    *("--samples", "--classes", "--resume-epoch", "--before", "--section"),
    *("--trainer", "--trainer-version", "--torch", "--format", "-o"),
)
_SWITCHES = ("--run", "--strict")
_KEYS_OF_YOLO = ("--classes", "--format")


def split_own_options(
    words: Sequence[str], declared: Collection[str], *, is_script: bool
) -> tuple[list[str], list[str]]:
    """Split a program's arguments into lrviz's options and the rest.

    A flag that the script has `declared` is its own, and so is the beginning of such a flag.
    """

    def is_ours(name: str) -> bool:
        if not is_script and name in _KEYS_OF_YOLO:
            return False
        return name in _WITH_VALUE + _SWITCHES and not any(f.startswith(name) for f in declared)

    ours: list[str] = []
    others: list[str] = []
    awaits_value = False
    for word in words:
        if awaits_value or is_ours(flag_name(word)):
            ours.append(word)
            awaits_value = not awaits_value and word in _WITH_VALUE
        else:
            others.append(word)
    return ours, others
