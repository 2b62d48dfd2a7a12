"""What `adapt` prints, and how its files are written."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from lrviz.adapter import Adaptation, Alternative
from lrviz.adapter.sizes import Size
from lrviz.comparison import named
from lrviz.config import Document, language_of
from lrviz.errors import LrvizError
from lrviz.findings import tally
from lrviz.quoting import printable_line
from lrviz.render import terminal
from lrviz.render.diagnostics import in_brief, in_full
from lrviz.render.export import PICTURES, export
from lrviz.render.look import Look
from lrviz.render.summary import summary
from lrviz.words import format_count, join_words, make_printable, shorten

_SUFFIXES = {"python": (".py",), "yaml": (".yaml", ".yml")}


def config_among(paths: Sequence[str], recipe: Document) -> str | None:
    """The one of the outputs that is to hold the new config."""
    own = _SUFFIXES[language_of(recipe.source)]
    configs = [path for path in paths if path.lower().endswith((".py", ".yaml", ".yml"))]
    if len(configs) > 1:
        raise LrvizError(f"-o names {len(configs)} configs", "keep one of them")
    if configs and not configs[0].lower().endswith(own):
        message = f"{configs[0]} would not be of the format of {recipe.source.name}"
        raise LrvizError(message, f"end it in {own[0]}")
    for path in paths:
        if path not in (*configs, terminal.STDOUT) and not path.lower().endswith(
            (*PICTURES, "csv")
        ):
            remedy = f"end it in {own[0]} for the config, or in .png, .svg, .pdf or .csv"
            raise LrvizError(f"cannot tell a format from the name '{path}'", remedy)
    for path in filter(os.path.lexists, paths):
        raise LrvizError(f"{path} exists, and adapt writes over no file", "choose another name")
    return configs[0] if configs else None


def write(adaptation: Adaptation, paths: Sequence[str], config: str | None, look: Look) -> None:
    """All of the files, or none."""
    others = [path for path in paths if path != config]
    if others and not adaptation.curves:
        message = f"{others[0]} needs the curves, which depend on the number of training samples"
        raise LrvizError(message, "pass --samples N")
    source = adaptation.config.source
    text = source.text.encode(source.encoding, "surrogateescape")
    curves = named(adaptation.curves, look.names([run.name for run in adaptation.curves]))
    export(curves, others, look, {config: text} if config else {})


def show_adaptation(adaptation: Adaptation, outputs: Sequence[str], look: Look) -> None:
    blocks = (
        _launches(adaptation),
        _alternatives(adaptation),
        _changes(adaptation),
        summary(adaptation.curves, log=look.log, x=look.x) if adaptation.curves else (),
        _samples(adaptation),
        in_brief(f for f in adaptation.findings if f.severity == "warning" and not f.heading),
        _overrides(adaptation),
        in_full(adaptation.errors),
        _failure(adaptation, outputs) if adaptation.errors else _files(adaptation, outputs),
    )
    texts = ("\n".join(block).rstrip() for block in blocks)
    terminal.echo(["\n\n".join(filter(None, texts))], err=terminal.STDOUT in outputs)


def _launches(adaptation: Adaptation) -> Iterator[str]:
    old, new = adaptation.made_for, adaptation.size
    source = f" ({old.source})" if old.source else ""
    yield from terminal.wrapped(f"{_described(old)}{source}", "Made for  ", " " * 10)
    assumption = ""
    if not new.knows_gpus and (old.knows_gpus or old.batch != new.batch):
        assumption = " (on 1 GPU, unless you pass --gpus)"
    yield from terminal.wrapped(f"{_described(new)}{assumption}", "Now for   ", " " * 10)


def _described(size: Size) -> str:
    parts = [format_count(size.epochs, "epoch")] if size.epochs else []
    if size.source and not size.knows_gpus:
        parts.append(f"a batch of {size.batch}")
    elif size.source:
        each = size.batch // size.gpus
        parts.append(f"{format_count(size.gpus, 'GPU')} × {each} = a batch of {size.batch}")
    if size.accumulation > 1:
        parts.append(f"{size.accumulation} batches to an update")
    return ", ".join(parts) or "its own batch"


def _alternatives(adaptation: Adaptation) -> Iterator[str]:
    if adaptation.alternatives:
        total = adaptation.made_for.per_update
        yield from terminal.said(
            f"The exact way is to keep the batch of {total}, and so the rate", bold=True
        )
    for alternative in adaptation.alternatives:
        yield from terminal.said(_worded(alternative, adaptation.size), "  ")


def _worded(alternative: Alternative, size: Size) -> str:
    if batch := alternative.batch_size:
        return f"with --batch-size {batch}: {batch // size.gpus} per GPU, if that fits in memory"
    options = " ".join(f"--set {key}={value}" for key, value in alternative.set.items())
    return f"with {options}: gradients accumulate, and only batch norm sees the smaller batch"


def _changes(adaptation: Adaptation) -> Iterator[str]:
    rates, changes = adaptation.rates, adaptation.changes
    heading = f"With a batch of {adaptation.size.batch}" if adaptation.alternatives else "Changes"
    idle = "No key changes for these --gpus, --batch-size and --epochs"
    yield from terminal.said(heading if changes else idle, bold=True)
    rows = [
        (make_printable(c.key), f"{_shown(c.old)} → {_shown(c.new)}", c.reason) for c in changes
    ]
    yield from terminal.table(rows)
    modes = dict.fromkeys(run.plan.reading.mode for run in adaptation.curves)
    if len(modes) > 1:
        yield from terminal.wrapped(f"The schedule is of another kind: {' → '.join(modes)}.")
    if rates.factor != 1 and adaptation.made_for.per_update != adaptation.size.per_update:
        yield from terminal.wrapped(
            "Scaling the rate is a rule of thumb: watch the first epochs. --scale picks another."
        )
    elif rates.factor == 1 and rates.reason:
        yield from terminal.wrapped(f"The rate stays: {rates.reason}.")


def _shown(value: Any) -> str:
    return "none" if value is None else make_printable(shorten(repr(value), 40))


def _samples(adaptation: Adaptation) -> Iterator[str]:
    """Say what was assumed or left unchecked, for lack of a sample count."""
    keys = join_words(adaptation.iteration_keys) if adaptation.iteration_keys else ""
    if not adaptation.curves:
        check = f", and to check {keys} against the length of your run" if keys else ""
        yield from terminal.wrapped(f"Pass --samples N to see both curves{check}.")
    elif keys and adaptation.borrowed_samples:
        yield from terminal.wrapped(
            f"For {keys}, lrviz assumes that the recipe was made for your "
            f"{format_count(adaptation.borrowed_samples, 'sample')}. If not, pass --before samples=N."
        )


def _overrides(adaptation: Adaptation) -> Iterator[str]:
    if adaptation.overrides:
        yield from terminal.wrapped("The same with no new file, as the trainer's own arguments:")
        yield f"  {printable_line(adaptation.overrides)}"  # on one line, to be pasted


def _failure(adaptation: Adaptation, outputs: Sequence[str]) -> Iterator[str]:
    """End the report of a new config that has errors."""
    name = adaptation.config.source.name
    errors = format_count(tally(adaptation.errors)["error"], "error")
    yield from terminal.wrote([path for path in outputs if path != name])
    if name in outputs:
        verdict = f"Do not train with {name} yet: it has {errors}."
    else:
        verdict = f"The new config would have {errors}. Fix the recipe, and adapt it again."
    yield from terminal.said(verdict, bold=True)


def _files(adaptation: Adaptation, outputs: Sequence[str]) -> Iterator[str]:
    source = adaptation.config.source
    yield from terminal.wrote(outputs)
    if adaptation.changes and source.name not in outputs:
        yield f"To write the new config, add -o mine{_SUFFIXES[language_of(source)][0]}"
