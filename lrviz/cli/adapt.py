from typing import Any

import click

from lrviz.cli.figure_options import figure_options, pop_figure_options, refuse_unused
from lrviz.cli.options import INPUT, output_option, run_options, single_option


@click.command(short_help="Change a config for your GPUs, batch size or epochs.")
@click.argument("config", type=INPUT)
@run_options(
    {
        "--samples": "The number of your training samples. It is needed only to draw the curves.",
        "--gpus": "The number of GPUs that you will train on.",
        "--batch-size": "Your batch size, for all GPUs together.",
        "--epochs": "The number of epochs that you want.",
        "--set": "Write this value into the new config, as it is. May repeat.",
        "--before": "What the recipe was made for, such as gpus=8, if the file does not say. "
        "NAME is samples, gpus, batch-size, epochs or a key. May repeat.",
    },
    refused=["--resume-epoch"],
)
@single_option(
    "--scale",
    type=click.Choice(("linear", "sqrt", "none")),
    help="How to scale the rate with the batch size.  [default: linear for SGD, sqrt for Adam, "
    "none if the trainer does it]",
)
@output_option(
    "Write the new config, or both curves as a .png, .svg, .pdf or .csv file. May repeat."
)
@figure_options
def adapt(config: str, outputs: tuple[str, ...], **options: Any) -> None:
    """Change a config for your GPUs, batch size or number of epochs.

    CONFIG is the recipe: a config that was made for other hardware or for another length. lrviz
    lists the keys to change, and -o writes them to a new file. The recipe is never changed. The
    exit status is 1 if the new config has an error.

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
