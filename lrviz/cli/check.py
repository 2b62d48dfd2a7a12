import os
import signal
from collections.abc import Mapping, Sequence
from typing import Any

import click

from lrviz.cli.figure_options import figure_options, pop_figure_options, refuse_unused
from lrviz.cli.options import INPUT, format_option, output_option, parse_rule_ids, run_options
from lrviz.errors import LrvizError


class _CommandKeepingWords(click.Command):
    """Remembers the words as they were typed, so that a corrected line can repeat them."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = tuple(args)
        return super().parse_args(ctx, args)


def _complete_file(ctx: click.Context, param: click.Parameter, typed: str) -> list[Any]:
    """Ask the shell to complete a word of the launch command as a file's name."""
    return INPUT.shell_complete(ctx, param, typed)


@click.command(
    cls=_CommandKeepingWords,
    short_help="Check a whole launch command before you run it.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument(
    "command", metavar="COMMAND...", nargs=-1, required=True, shell_complete=_complete_file
)
@run_options(
    {
        "--samples": "The number of training samples.  [default: counted from your data]",
        "--gpus": "Assume this number of GPUs.  [default: from the command]",
        "--batch-size": "Assume this batch size for all GPUs together.  [default: "
        "from the command or the config]",
        "--epochs": "Assume this number of epochs.  [default: from the command or the config]",
        "--set": "Assume another value for a key of the config. May repeat.",
        "--resume-epoch": "Assume a resume after N finished epochs.  [default: "
        "from the checkpoint that the trainer would load]",
        "--trainer-version": "The trainer's version.  [default: "
        "the one that the command would use]",
    }
)
@click.option(
    "--torch",
    metavar="V",
    help="The version of torch, if the job will run in another environment than this one.",
)
@click.option("--strict", is_flag=True, help="Stop on a warning too.")
@click.option(
    "--run",
    is_flag=True,
    help="After the check, start the command, unless the verdict is Stop. "
    "The options that begin with 'Assume' cannot be used with it.",
)
@click.option(
    "--ignore",
    metavar="RULES",
    multiple=True,
    callback=parse_rule_ids,
    help="Accept the findings of these rules. Separate them by commas.",
)
@click.option(
    "-v", "--verbose", is_flag=True, help="Also print the chart, the tables and the notes."
)
@output_option("Write the curve to a .png, .svg, .pdf or .csv file. May repeat.")
@figure_options
@format_option("json")
@click.pass_obj
def check(
    environment: Mapping[str, str] | None,
    /,
    command: tuple[str, ...],
    strict: bool,
    run: bool,
    ignore: list[str],
    verbose: bool,
    outputs: tuple[str, ...],
    format: str,
    torch: str | None,
    **options: Any,
) -> None:
    """Check a launch command before you run it, and say Go or Stop.

    Type your usual command after `lrviz check`, in the folder and the environment that you train
    in. lrviz reads the command, the script, the config, the data and the checkpoint.

    Put lrviz's own options before the command. They are not passed to the trainer. The exit status
    is 0 for Go, 1 for Stop, and 2 if lrviz cannot tell.

    \b
      lrviz check python train.py --cfg_file cfgs/kitti_models/pv_rcnn.yaml
      lrviz check yolo obb train data=aerial.yaml epochs=100
      lrviz check sbatch job.sh
      lrviz check --run bash tools/dist_train.sh cfg.py 4 --resume
    """
    from lrviz import api, checker
    from lrviz.checker.verdict import CANNOT_TELL, GO
    from lrviz.render.launch import STARTS_UNCHECKED, show_check, show_check_as_json
    from lrviz.render.look import Look
    from lrviz.render.progress import progress

    if "-" in outputs:
        raise click.UsageError("check prints its verdict on standard output; give -o a file")
    figure_keywords = pop_figure_options(options)
    look = Look.of(**figure_keywords)
    refuse_unused(look, outputs, has_chart=True)
    words_before_command = click.get_current_context().meta["words"][: -len(command)]
    lrviz_words = [word for word in words_before_command if word != "--"]
    accepted = api.select_rules((), ignore).ignore
    request = checker.Request(api.begin_call(options), torch, run, lrviz_words, accepted)
    with progress("Reading the data and the checkpoint", total=None):
        checked = checker.check(command, request)
    if outputs and checked.simulation:
        api.save(checked.simulation, *outputs, **figure_keywords)
    status = checked.status(strict)
    # A launch that lrviz cannot read may well be valid, and it has waited in the queue.
    starts_unchecked = run and status == CANNOT_TELL and not strict
    if format == "json":
        show_check_as_json(checked, strict=strict)
        if starts_unchecked:
            click.echo(STARTS_UNCHECKED, err=True)
    else:
        show_check(
            checked,
            outputs,
            strict=strict,
            look=look,
            verbose=verbose,
            starts_unchecked=starts_unchecked,
        )
    if starts_unchecked or (run and status == GO):
        _replace_process(command, environment or os.environ)
    raise SystemExit(status)


def _replace_process(command: Sequence[str], environment: Mapping[str, str]) -> None:
    """Replace lrviz's process by the command, which may start with NAME=value words."""
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command would inherit that
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_DFL)
    words = ["env", *command] if "=" in command[0] else list(command)
    try:
        os.execvpe(words[0], words, environment)
    except OSError as error:
        raise LrvizError(f"cannot start {words[0]}: {error.strerror}") from None
