from typing import Any

import click

from lrviz.cli.figure_options import figure_options, pop_figure_options, refuse_unused
from lrviz.cli.options import (
    INPUT,
    assignment_option,
    format_option,
    output_option,
    run_options,
)


@click.command(short_help="Draw the schedule of a config or a finished run, or compare several.")
@click.argument("configs", metavar="CONFIG_OR_RUN...", nargs=-1, required=True, type=INPUT)
@run_options(for_each=True)
@assignment_option(
    "--sweep",
    "KEY=V1,V2",
    "Draw one curve for each value of a key, or of gpus, batch-size or epochs. May repeat.",
    "[{}]",
)
@output_option("Write a .png, .svg, .pdf or .csv file. Use - to print the CSV. May repeat.")
@click.option(
    "--no-file", is_flag=True, help="Print only the summary, and do not write CONFIG_lr.png."
)
@figure_options
@click.option("--show", is_flag=True, help="Open the figure in a window.")
@format_option("json")
def plot(
    configs: tuple[str, ...],
    outputs: tuple[str, ...],
    no_file: bool,
    show: bool,
    format: str,
    **options: Any,
) -> None:
    """Draw the learning rate and the momentum that the trainer would run.

    The summary marks three points. low_lr is the rate of the first iteration, not the lowest rate.
    lr_max is the highest rate, and lr_end is the rate of the last iteration.

    Give several configs to compare them. You can also give the output folder or the log of a run.
    An option such as --samples applies to all configs, or you can give it once for each config.

    \b
      lrviz plot pointpillar.yaml --samples 3712
      lrviz plot DOTA.yaml --samples 9873 --log -o lr.pdf -o lr.csv
      lrviz plot pointpillar.yaml --samples 3712 --sweep gpus=1,4,8
      lrviz plot output/first_try output/second_try next.yaml --samples 3712
      lrviz plot a.yaml b.py --samples 3712 --samples 28130 --x progress \\
          --label ours --label baseline --style paper -o lr.pdf
    """
    from lrviz import api, comparison
    from lrviz.render import export, terminal
    from lrviz.render.look import Look
    from lrviz.render.progress import progress

    is_json = format == "json"
    if is_json and terminal.STDOUT in outputs:
        raise click.UsageError("--format json and -o - both need standard output; use one")
    look = Look.of(**pop_figure_options(options))
    writes_default_file = not (outputs or no_file or is_json)
    has_figure = show or writes_default_file or any(map(export.is_picture, outputs))
    if not has_figure:
        refuse_unused(look, outputs, has_chart=not is_json)
    with progress("Simulating"):
        runs = api.compare(*configs, **options)
    labels = look.choose_names([run.name for run in runs])
    runs = comparison.rename_runs(runs, labels)
    look.check([run.schedule for run in runs])
    if writes_default_file:
        outputs = (export.name_default_picture(runs),)
    if show:
        from lrviz.render.figure import draw, window

        window.require_display()
        figure = draw(runs, look)
    export.export(runs, outputs, look)
    if is_json:
        from lrviz.render.machine import show_simulations

        show_simulations(runs)
    else:
        from lrviz.render.summary import show_summary

        shows_chart = not has_figure and bool(look.log or look.x)
        show_summary(runs, outputs, log=look.log, x=look.x, chart=shows_chart)
    if show:
        window.show(figure)
