"""The length of a run that counts iterations and has no epochs."""

from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Length, LengthTerm, Reader
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.words import short_key


def refuse_epochs(launch: Launch, key: str) -> None:
    """`key` holds max_iters."""
    if launch.epochs:
        raise LrvizError(
            "--epochs does not apply: this run counts iterations", f"pass --set {key}=N"
        )
    if launch.checkpoint and launch.checkpoint.epochs and launch.checkpoint.iteration is None:
        raise LrvizError(
            "--resume-epoch does not apply: this run counts iterations",
            "put `lrviz check` before the command, and it reads the checkpoint",
        )


def iteration_run(keys: Reader, launch: Launch, key: str, max_iters: int) -> Length | None:
    """None if nothing is left to train, which it reports."""
    done = (launch.checkpoint and launch.checkpoint.iteration) or 0
    if max_iters > done:
        terms = [LengthTerm("", max_iters, "iterations", short_key(key))]
        return Length(max_iters, terms=terms, by_epoch=False)
    cause = f"the checkpoint has finished {done:,} iterations of {max_iters:,}"
    cause = cause if done else f"{short_key(key)} is {max_iters}"
    keys.report(trains_nothing(key, cause, f"raise {short_key(key)}"))
    return None
