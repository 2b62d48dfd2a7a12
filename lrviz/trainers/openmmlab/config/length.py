"""The length of a run that counts iterations and has no epochs."""

from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Length, LengthTerm, Reader
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.words import short_key


def refuse_epochs(launch: Launch, key: str) -> None:
    """Raise LrvizError if an option counts epochs, since this run counts iterations.

    `key` is the config's key for max_iters.
    """
    if launch.epochs:
        raise LrvizError(
            "--epochs does not apply: this run counts iterations", f"pass --set {key}=N"
        )
    if launch.checkpoint and launch.checkpoint.epochs and launch.checkpoint.iteration is None:
        raise LrvizError(
            "--resume-epoch does not apply: this run counts iterations",
            "put `lrviz check` before the command, and it reads the checkpoint",
        )


def make_iteration_length(keys: Reader, launch: Launch, key: str, max_iters: int) -> Length | None:
    """Return the length of a run of `max_iters` iterations, which the config's `key` sets.

    If nothing is left to train, report that and return None.
    """
    finished = (launch.checkpoint.iteration or 0) if launch.checkpoint else 0
    if max_iters > finished:
        terms = [LengthTerm("", max_iters, "iterations", short_key(key))]
        return Length(max_iters, terms=terms, by_epoch=False)
    if finished:
        cause = f"the checkpoint has finished {finished:,} iterations of {max_iters:,}"
    else:
        cause = f"{short_key(key)} is {max_iters}"
    keys.report(trains_nothing(key, cause, f"raise {short_key(key)}"))
    return None
