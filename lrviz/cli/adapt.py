from typing import Any

import click

from lrviz.cli.figure_options import figure_options, pop_figure_options, refuse_unused
from lrviz.cli.options import INPUT, output_option, run_options, single_option


@click.command(short_help="Rewrite a recipe for other hardware, or for another length.")
@click.argument("config", type=INPUT)
@run_options
@single_option(
    "--scale",
    type=click.Choice(("linear", "sqrt", "none")),
    help="How the rate follows the batch.  [default: by the optimizer and the trainer]",
)
@output_option("The new config, or a .png, .svg, .pdf or .csv of both curves. May repeat.")
@figure_options
def adapt(config: str, outputs: tuple[str, ...], **options: Any) -> None:
    """Say what to write for your GPUs, batch and epochs, and write it with -o.

    The run options describe your launch. --before says what the recipe was made for, where the
    file does not. Exits with 1 if the new config has an error.

    \b
      lrviz adapt pv_rcnn.yaml --before gpus=8 --gpus 1 --epochs 40 -o mine.yaml
      lrviz adapt retinanet_r50_fpn_1x_coco.py --gpus 2 --epochs 36 --samples 5000
    """
    from lrviz import api
    from lrviz.render.adaptation import show_adaptation
    from lrviz.render.look import Look
    from lrviz.render.progress import progress

    figure_keywords = pop_figure_options(options)
    look = Look.of(**figure_keywords)
    curve_files = [path for path in outputs if not path.lower().endswith((".py", ".yaml", ".yml"))]
    refuse_unused(look, curve_files, has_chart=True)
    with progress("Adapting"):
        adaptation = api.adapt(config, *outputs, **figure_keywords, **options)
    show_adaptation(adaptation, outputs, look)
    if adaptation.errors:
        raise SystemExit(1)
