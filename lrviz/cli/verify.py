from pathlib import Path
from typing import Any

import click

from lrviz.cli.figure_options import figure_options, pop_figure_options, refuse_unused
from lrviz.cli.options import INPUT, format_option, output_option, run_options, single_option


@click.command(short_help="Compare the rates in a training log with its config.")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=INPUT)
@single_option(
    "--config",
    type=INPUT,
    metavar="FILE",
    help="List the keys in which FILE differs from the config that the run used.",
)
@run_options(
    {
        "--samples": "The number of training samples, if the log does not have it.",
        "--gpus": "The number of GPUs, if the log does not have it.",
        "--batch-size": "The batch size of all GPUs together, if the log does not have it.",
        "--epochs": "The number of epochs, if the log does not have it.",
        "--set": "Change a key of the logged config, to test a guess. May repeat.",
        "--resume-epoch": "The run resumed after N finished epochs, "
        "and the log does not show that.",
        "--trainer-version": "The trainer's version.  [default: from the log]",
    }
)
@output_option("Write a .png, .svg, .pdf or .csv file. Use - to print the CSV. May repeat.")
@figure_options
@format_option("json")
def verify(
    runs: tuple[str, ...],
    config: str | None,
    outputs: tuple[str, ...],
    format: str,
    **options: Any,
) -> None:
    """Compare every learning rate in a training log with the simulated schedule.

    RUN is an output folder, a log or a TensorBoard event file. lrviz takes the config from the log.
    Several runs, or a folder of runs, get one row each. The exit status is 1 if a rate differs or
    there is an error, and 2 if a run cannot be read or simulated.

    \b
      lrviz verify output/kitti_models/second/default
      lrviz verify nohup.out -o run.png
      lrviz verify work_dirs/my_run --config configs/my_model.py
      lrviz verify runs/detect
    """
    from lrviz import api, verifier
    from lrviz.render import terminal, verdict
    from lrviz.render.look import Look
    from lrviz.render.machine import show_json
    from lrviz.render.progress import progress

    if format == "json" and terminal.STDOUT in outputs:
        raise click.UsageError("--format json and -o - both need standard output; use one")
    figure_keywords = pop_figure_options(options)
    refuse_unused(Look.of(**figure_keywords), outputs, has_chart=False)
    checked_options = api.begin_call(options)
    document = None if config is None else api.load(config)
    with progress("Verifying") as advance:
        results = verifier.verify_each([*map(Path, runs)], checked_options, document, advance)
    verified = [result for result in results if isinstance(result, verifier.Verification)]
    is_one_run = len(runs) == len(results) == 1
    if is_one_run and isinstance(results[0], verifier.UnverifiedRun):
        raise results[0].error
    if not verified:
        outputs = ()
    if outputs:
        api.save(verified, *outputs, **figure_keywords)
    if format == "json":
        data = [verdict.verification_to_json(result) for result in results]
        show_json(data[0] if is_one_run else {"runs": data})
    elif is_one_run:
        verdict.show_verification(verified[0], outputs)
    else:
        verdict.show_verifications(results, outputs)
    raise SystemExit(max(result.status for result in results))
