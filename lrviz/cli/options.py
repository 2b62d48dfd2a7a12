"""The options that commands share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])


def single_option(
    name: str, *, for_each: bool = False, **settings: Any
) -> Callable[[Callback], Callback]:
    """Make a click option that refuses a second value, where click would keep only the last.

    With `for_each` it may be given once for each config, and several values make a list.
    `settings` go to `click.option`.
    """

    def gather(ctx: click.Context, param: click.Parameter, values: Sequence[Any]) -> Any:
        if not values:
            return None
        if len(values) == 1:
            return values[0]
        if not for_each:
            raise click.UsageError(f"{name} is given {len(values)} times; give it once")
        return list(values)

    return click.option(name, multiple=True, callback=gather, **settings)


def assignment_option(
    name: str, metavar: str, help: str, template: str = "{}", *, for_each: bool = False
) -> Callable[[Callback], Callback]:
    """Make a click option that collects KEY=VALUE texts into a dict.

    Each value is put into `template` before it is parsed, so "[{}]" makes it a list. With
    `for_each` a key may be given once for each config, which makes a list of dicts.
    """

    def gather(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> Any:
        values_by_key = _parse_assignments(texts, metavar, template)
        config_count = max(map(len, values_by_key.values()), default=1) if for_each else 1
        dicts: list[dict[str, Any]] = [{} for _ in range(config_count)]
        for key, values in values_by_key.items():
            if len(values) not in (1, config_count):
                remedy = "give it once, or once for each config" if for_each else "give it once"
                raise click.UsageError(f"{name} {key} is given {len(values)} times; {remedy}")
            for index, assignments in enumerate(dicts):
                assignments[key] = values[0] if len(values) == 1 else values[index]
        return dicts if config_count > 1 else dicts[0]

    return click.option(name, metavar=metavar, multiple=True, callback=gather, help=help)


def _parse_assignments(texts: Sequence[str], metavar: str, template: str) -> dict[str, list[Any]]:
    """Parse KEY=VALUE texts into each key's values, after putting each value into `template`.

    `metavar` names the expected form in the error for a text that does not have it.
    """
    values_by_key: dict[str, list[Any]] = {}
    for text in texts:
        from lrviz.config import parse_value  # most commands have no such text

        key, equals, value = text.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{text!r} is not {metavar}")
        values_by_key.setdefault(key.strip(), []).append(parse_value(template.format(value)))
    return values_by_key


def run_options(command: Callback, *, for_each: bool = False) -> Callback:
    """Add the options that describe a run to a click command.

    With `for_each`, an option may be given once for each config.
    """
    single = partial(single_option, for_each=for_each)
    assignments = partial(assignment_option, for_each=for_each)
    count = partial(single, type=int, metavar="N")  # Options checks the range, for the API as well
    options: list[Callable[[Callback], Callback]] = [
        count("--samples", help="The dataset's length, before any fraction. Omit it for advice."),
        count("--gpus", help="Devices.  [default: the config's, else 1]"),
        count("--batch-size", help="The total over all GPUs.  [default: the config's]"),
        count("--epochs", help="Replaces the config's last epoch."),
        count("--classes", help="The class count, where the rate depends on it."),
        assignments("--set", "KEY=VALUE", "As though the file had been edited. KEY is dotted."),
        count("--resume-epoch", help="Go on from the checkpoint after N finished epochs."),
        assignments(
            "--before",
            "NAME=VALUE",
            "What the first launch had instead: samples, gpus, batch-size, epochs or a key.",
        ),
        single("--trainer", metavar="NAME", help="[default: recognised from the file]"),
        single("--trainer-version", metavar="V", help="[default: the checkout's, else the newest]"),
        single("--section", metavar="NAME", help="Of several optimizers' sections, this one."),
    ]
    for option in reversed(options):
        command = option(command)
    return command


run_options_for_each = partial(run_options, for_each=True)


def format_option(*machine_formats: str) -> Callable[[Callback], Callback]:
    """Make the --format option, which offers "text" and these formats."""
    choice = click.Choice(("text", *machine_formats))
    return single_option("--format", type=choice, default=["text"], help="What to print.")


def output_option(help: str) -> Callable[[Callback], Callback]:
    """Make the -o option, which may repeat and gives the command its `outputs`."""
    path = click.Path(allow_dash=True, readable=False)
    return click.option(
        "-o", "--output", "outputs", type=path, metavar="FILE", multiple=True, help=help
    )


# Gives the shell file completion; lrviz's own reader says what is wrong with a path.
INPUT = click.Path(allow_dash=True, readable=False)


def parse_rule_ids(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[str]:
    """Split an option's texts into rule ids, at commas and spaces. It is a click callback."""
    names = [name for text in texts for name in text.replace(",", " ").split()]
    if texts and not names:
        raise click.BadParameter("it names no rule; `lrviz rules` lists them")
    return names
