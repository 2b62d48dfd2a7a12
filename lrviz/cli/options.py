"""The options that commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


def _assignments(template: str) -> Callable[..., dict[str, Any]]:
    def parse(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, Any]:
        values = {}
        for text in texts:
            from lrviz.config import parse_value

            name, equals, value = text.partition("=")
            if not (name and equals):
                raise click.BadParameter(f"{text!r} is not {param.metavar}")
            values[name.strip()] = parse_value(template.format(value))
        return values

    return parse


def assignment(
    name: str, metavar: str, help: str, template: str = "{}"
) -> Callable[[Command], Command]:
    return click.option(
        name, metavar=metavar, multiple=True, callback=_assignments(template), help=help
    )


def _count(name: str, help: str) -> Callable[[Command], Command]:
    # Options checks the range, for the Python API as well.
    return click.option(name, type=int, metavar="N", help=help)


def run_options(command: Command) -> Command:
    options: list[Callable[[Command], Command]] = [
        _count("--samples", "The dataset's length. Leave it out to be told what to count."),
        _count("--gpus", "Devices.  [default: the config's, else 1]"),
        _count("--batch-size", "The total over all GPUs.  [default: the config's]"),
        _count("--epochs", "Replaces the config's last epoch."),
        _count("--classes", "The class count, where the rate depends on it."),
        assignment("--set", "KEY=VALUE", "As though the file had been edited. KEY is dotted."),
        _count("--resume-epoch", "Go on from the checkpoint after N finished epochs."),
        assignment(
            "--before",
            "NAME=VALUE",
            "What the first launch had instead: samples, gpus, batch-size, epochs or a key.",
        ),
        click.option("--trainer", metavar="NAME", help="[default: recognised from the file]"),
        click.option(
            "--trainer-version", metavar="V", help="[default: the checkout's, else the newest]"
        ),
        click.option(
            "--section", metavar="NAME", help="Of several optimizers' sections, this one."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def format_option(*machine_formats: str) -> Callable[[Command], Command]:
    choice = click.Choice(("text", *machine_formats))
    return click.option("--format", type=choice, default="text", help="What to print.")


def output_option(help: str) -> Callable[[Command], Command]:
    path = click.Path(allow_dash=True, readable=False)
    return click.option(
        "-o", "--output", "outputs", type=path, metavar="FILE", multiple=True, help=help
    )


log_option = click.option("--log", is_flag=True, help="Draw the rate on a log axis.")
# Gives the shell file completion; lrviz's own reader says what is wrong with a path.
INPUT = click.Path(allow_dash=True, readable=False)
