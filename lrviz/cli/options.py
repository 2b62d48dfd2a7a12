"""The options that commands share."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])

_RUN_HELPS = {
    "--samples": "The number of training samples. Without it, lrviz counts your data, or says "
    "where to find the number.",
    "--gpus": "The number of GPUs.  [default: from the config, or 1]",
    "--batch-size": "The batch size of all GPUs together.  [default: from the config]",
    "--epochs": "The number of epochs.  [default: from the config]",
    "--classes": "The number of classes. Only YOLO's optimizer=auto needs it.",
    "--set": "Use another value for a key, such as OPTIMIZATION.LR=0.01. The file is not changed. "
    "May repeat.",
    "--resume-epoch": "Simulate a resume after N finished epochs.",
    "--before": "With --resume-epoch: what the first launch had, such as gpus=4. NAME is samples, "
    "gpus, batch-size, epochs or a key. May repeat.",
    "--trainer": "openpcdet, dota, ultralytics, mmengine, mmcv, det3d or pointrcnn.  "
    "[default: recognised automatically]",
    "--trainer-version": "The trainer's version.  [default: your checkout's, or the newest]",
    "--section": "If an OpenPCDet fork has several optimizers: "
    "the config section of the one to use.",
}
_ASSIGNMENT_METAVARS = {"--set": "KEY=VALUE", "--before": "NAME=VALUE"}
_TEXT_METAVARS = {"--trainer": "NAME", "--trainer-version": "V", "--section": "NAME"}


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


def run_options(
    helps: Mapping[str, str] | None = None, *, refused: Collection[str] = (), for_each: bool = False
) -> Callable[[Callback], Callback]:
    """Make a decorator that adds the options which describe a run to a click command.

    `helps` replaces the help of some options, by name. A `refused` option is left out of the help,
    but is still parsed, so that the command can say why it does not apply. With `for_each`, an
    option may be given once for each config.
    """
    texts = {**_RUN_HELPS, **(helps or {})}

    def make_option(name: str) -> Callable[[Callback], Callback]:
        if name in _ASSIGNMENT_METAVARS:
            metavar = _ASSIGNMENT_METAVARS[name]
            return assignment_option(name, metavar, texts[name], for_each=for_each)
        return single_option(
            name,
            for_each=for_each,
            type=str
            if name in _TEXT_METAVARS
            else int,  # Options checks the range, for the API too
            metavar=_TEXT_METAVARS.get(name, "N"),
            help=texts[name],
            hidden=name in refused,
        )

    def add_options(command: Callback) -> Callback:
        for name in reversed(_RUN_HELPS):
            command = make_option(name)(command)
        return command

    return add_options


def format_option(*machine_formats: str) -> Callable[[Callback], Callback]:
    """Make the --format option, which offers "text" and these formats."""
    choice = click.Choice(("text", *machine_formats))
    return single_option(
        "--format", type=choice, default=["text"], help="The output's format.  [default: text]"
    )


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
