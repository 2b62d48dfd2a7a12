from __future__ import annotations

from typing import Any

import click

from lrviz.cli.options import (
    INPUT,
    assignment,
    format_option,
    log_option,
    output_option,
    run_options,
)


@click.command(short_help="Draw the schedule of a config, or compare several.")
@click.argument("configs", metavar="CONFIG...", nargs=-1, required=True, type=INPUT)
@run_options
@assignment("--sweep", "KEY=V1,V2", "Overlay several values of a key or a run option.", "[{}]")
@output_option("A .png, .svg, .pdf or .csv file; - streams CSV. May repeat.")
@click.option("--no-file", is_flag=True, help="Do not write the default CONFIG_lr.png.")
@log_option
@click.option("--show", is_flag=True, help="Open the figure in a window.")
@format_option("json")
def plot(
    configs: tuple[str, ...],
    outputs: tuple[str, ...],
    no_file: bool,
    log: bool,
    show: bool,
    format: str,
    **options: Any,
) -> None:
    """Draw the rate and momentum that the trainer would run. Several configs are overlaid.

    \b
      lrviz plot pointpillar.yaml --samples 3712
      lrviz plot DOTA.yaml --samples 9873 --log -o lr.pdf -o lr.csv
      lrviz plot pointpillar.yaml --samples 3712 --sweep gpus=1,4,8
    """
    from lrviz import api
    from lrviz.render import export

    is_json = format == "json"
    if is_json and export.STDOUT in outputs:
        raise click.UsageError("--format json and -o - both need standard output; use one")
    simulations = api.compare(*configs, **options)
    if not (outputs or no_file or is_json):
        outputs = (export.default_name(simulations),)
    if show:
        from lrviz.render.figure import window

        window.require_display()
    api.save(simulations, *outputs, log=log)
    if is_json:
        from lrviz.render.machine import show_simulations

        show_simulations(simulations)
    else:
        from lrviz.render.summary import show_summary

        show_summary(simulations, outputs, log=log)
    if show:
        window.show(api.figure(*simulations, log=log))
