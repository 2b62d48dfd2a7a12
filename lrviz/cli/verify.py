from pathlib import Path
from typing import Any

import click

from lrviz.cli.options import INPUT, format_option, log_option, output_option, run_options
from lrviz.errors import LrvizError


@click.command(short_help="Check the rates that a run logged against its config.")
@click.argument("run", type=INPUT)
@run_options
@output_option("A .png, .svg or .pdf file of the logged rates over the simulation. May repeat.")
@log_option
@format_option("json")
def verify(run: str, outputs: tuple[str, ...], log: bool, format: str, **options: Any) -> None:
    """Compare every rate in an output folder, a log or an event file with the simulated one.

    The config and the options come from the log; run options fill in what it lacks. Exits with 1
    on a mismatch or an error, and with 2 if the run cannot be read or simulated.

    \b
      lrviz verify output/kitti_models/second/default
      lrviz verify nohup.out -o run.png
    """
    from lrviz import api, verifier
    from lrviz.render import verdict
    from lrviz.render.progress import progress

    if log and not outputs:
        raise LrvizError("--log is for the figure, and none is asked for", "add -o run.png")
    with progress("Verifying") as advance:
        result = verifier.verify(Path(run), api.begin_call(options), advance)
        if outputs:
            api.save(result, *outputs, log=log)
    if format == "json":
        verdict.show_verification_json(result)
    else:
        verdict.show_verification(result, outputs)
    raise SystemExit(result.status)
