"""The options that commands share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])


def once(name: str, *, for_each: bool = False, **settings: Any) -> Callable[[Callback], Callback]:
    """click would keep only the last of several values. With `for_each` they make a list."""

    def gather(ctx: click.Context, param: click.Parameter, values: Sequence[Any]) -> Any:
        if len(values) > 1 and not for_each:
            raise click.UsageError(f"{name} is given {len(values)} times; give it once")
        return list(values) if len(values) > 1 else next(iter(values), None)

    return click.option(name, multiple=True, callback=gather, **settings)


def assignment(
    name: str, metavar: str, help: str, template: str = "{}", *, for_each: bool = False
) -> Callable[[Callback], Callback]:
    """Gives a dict. With `for_each` a key may repeat, which makes a list of dicts."""

    def gather(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> Any:
        given: dict[str, list[Any]] = {}
        for text in texts:
            from lrviz.config import parse_value

            key, equals, value = text.partition("=")
            if not (key and equals):
                raise click.BadParameter(f"{text!r} is not {metavar}")
            given.setdefault(key.strip(), []).append(parse_value(template.format(value)))
        most = max(map(len, given.values()), default=1) if for_each else 1
        for key, values in given.items():
            if len(values) not in (1, most):
                remedy = "give it once, or once for each config" if for_each else "give it once"
                raise click.UsageError(f"{name} {key} is given {len(values)} times; {remedy}")
        each = [{key: vs[index % len(vs)] for key, vs in given.items()} for index in range(most)]
        return each if most > 1 else each[0]

    return click.option(name, metavar=metavar, multiple=True, callback=gather, help=help)


def run_options(command: Callback, *, for_each: bool = False) -> Callback:
    single, keys = partial(once, for_each=for_each), partial(assignment, for_each=for_each)
    count = partial(single, type=int, metavar="N")  # Options checks the range, for the API as well
    options: list[Callable[[Callback], Callback]] = [
        count("--samples", help="The dataset's length, before any fraction. Omit it for advice."),
        count("--gpus", help="Devices.  [default: the config's, else 1]"),
        count("--batch-size", help="The total over all GPUs.  [default: the config's]"),
        count("--epochs", help="Replaces the config's last epoch."),
        count("--classes", help="The class count, where the rate depends on it."),
        keys("--set", "KEY=VALUE", "As though the file had been edited. KEY is dotted."),
        count("--resume-epoch", help="Go on from the checkpoint after N finished epochs."),
        keys(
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
    choice = click.Choice(("text", *machine_formats))
    return once("--format", type=choice, default=["text"], help="What to print.")


def output_option(help: str) -> Callable[[Callback], Callback]:
    path = click.Path(allow_dash=True, readable=False)
    return click.option(
        "-o", "--output", "outputs", type=path, metavar="FILE", multiple=True, help=help
    )


# Gives the shell file completion; lrviz's own reader says what is wrong with a path.
INPUT = click.Path(allow_dash=True, readable=False)


def rule_ids(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[str]:
    names = [name for text in texts for name in text.replace(",", " ").split()]
    if texts and not names:
        raise click.BadParameter("it names no rule; `lrviz rules` lists them")
    return names
