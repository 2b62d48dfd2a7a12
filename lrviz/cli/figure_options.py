"""The options of every command that draws."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from lrviz.cli.options import Callback, single_option

if TYPE_CHECKING:
    from lrviz.render.look import Look

_NAMES = ("log", "style", "mplstyle", "size", "title", "label", "x", "panels")


def figure_options(command: Callback) -> Callback:
    """Add the options of the figure to a click command."""
    styles = click.Choice(("screen", "paper", "slide"))
    axes = click.Choice(("epoch", "iteration", "progress"))
    options: list[Callable[[Callback], Callback]] = [
        click.option("--log", is_flag=True, help="Draw the rate on a log axis."),
        single_option("--style", type=styles, help="The figure's style.  [default: screen]"),
        single_option(
            "--mplstyle",
            type=click.Path(readable=False),
            metavar="FILE",
            help="A matplotlib style file, for fonts and colours.",
        ),
        single_option(
            "--size", metavar="WxH", help="The figure's size in inches, such as 3.3x2.4."
        ),
        single_option("--title", metavar="TEXT", help="The figure's title. Use '' for no title."),
        click.option(
            "--label",
            metavar="NAME",
            multiple=True,
            help="A curve's name in the legend. Give one for each curve.",
        ),
        single_option("--x", type=axes, help="The horizontal axis.  [default: epoch]"),
        single_option(
            "--panels", metavar="NAMES", help="The panels to draw, from lr,momentum,weight_decay."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def pop_figure_options(options: dict[str, Any]) -> dict[str, Any]:
    """Take the figure's options out of a command's keywords, which leaves the run options."""
    return {name: options.pop(name) for name in _NAMES}


def refuse_unused(look: "Look", outputs: Sequence[str], *, has_chart: bool) -> None:
    """Raise a usage error for a figure option if no output would show its effect.

    `has_chart` says that the command prints a chart of characters, which follows --log and --x.
    """
    default_look = type(look)()
    if look == default_look:
        return
    from lrviz.render.export import is_picture

    if any(map(is_picture, outputs)):
        return
    unused = ["style", "mplstyle", "size", "title"]
    if not has_chart:
        unused += ["log", "x"]
    if not (outputs and "weight_decay" in look.panels):
        unused.append("panels")
    for name in unused:
        if getattr(look, name) not in (None, False, ()):
            raise click.UsageError(f"--{name} is for the figure, and none is drawn; add -o lr.png")
