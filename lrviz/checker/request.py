"""What the user tells `check` beside the command."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common import Options
from lrviz.trainers.common.command.starter import EarlierLaunch
from lrviz.words import join_words, quote_value
from lrviz.workspace.installed import parse_version_numbers


class Request(NamedTuple):
    """The options of one call of `check`."""

    options: Options
    torch: str | None = None  # the version that the job will run with, if not the installed one
    runs_here: bool = False  # the command starts on this machine as soon as it passes
    own_words: Sequence[str] = ()  # what was typed between `lrviz check` and the command
    ignore: Collection[str] = ()  # the rules whose findings the user accepts
    earlier: Sequence[EarlierLaunch] = ()  # the launches that the same script starts before

    def validate(self) -> None:
        """Raise LrvizError for options that make no sense together."""
        if self.torch and not parse_version_numbers(self.torch):
            raise LrvizError(
                f"--torch takes a version such as 2.5.1, not {quote_value(self.torch)}"
            )
        if self.runs_here:
            _refuse_launch_changes(self.options)


def _refuse_launch_changes(options: Options) -> None:
    """Raise an error for run options that change the launch, since --run does not pass them on."""
    given = {
        "--gpus": options.gpus is not None,
        "--batch-size": options.batch_size is not None,
        "--epochs": options.epochs is not None,
        "--set": bool(options.set),
        "--resume-epoch": options.resume_epoch is not None,
    }
    if names := [name for name, is_given in given.items() if is_given]:
        raise LrvizError(
            f"--run does not pass {join_words(names, 'or')} to the trainer, "
            "so lrviz would check one launch and start another",
            "put the change in the trainer's command or in its config, or leave out --run",
        )
