"""What `adapt` prints, and how its files are written."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from lrviz.adapter import Adaptation, Alternative
from lrviz.adapter.sizes import Size
from lrviz.comparison import rename_runs
from lrviz.config import Document, detect_language
from lrviz.errors import LrvizError
from lrviz.findings import count_by_severity
from lrviz.quoting import printable_line
from lrviz.render import terminal
from lrviz.render.diagnostics import format_briefly, format_in_full
from lrviz.render.export import FORMATS, export
from lrviz.render.look import Look
from lrviz.render.summary import format_summary
from lrviz.words import format_count, join_words, make_printable, shorten

_SUFFIXES = {"python": (".py",), "yaml": (".yaml", ".yml")}


def pick_config_output(paths: Sequence[str], recipe: Document) -> str | None:
    """Check the names given to `-o`, and return the one for the new config, if there is one.

    The new config has the format of `recipe`, and no output may exist yet.
    """
    suffixes = _SUFFIXES[detect_language(recipe.source)]
    configs = [path for path in paths if path.lower().endswith((".py", ".yaml", ".yml"))]
    if len(configs) > 1:
        raise LrvizError(f"-o names {len(configs)} configs", "keep one of them")
    config = configs[0] if configs else None
    if config and not config.lower().endswith(suffixes):
        message = f"{config} would not have the format of {recipe.source.name}"
        raise LrvizError(message, f"end it in {suffixes[0]}")
    for path in paths:
        is_picture_or_table = path == terminal.STDOUT or path.lower().endswith(FORMATS)
        if path != config and not is_picture_or_table:
            remedy = f"end it in {suffixes[0]} for the config, or in .png, .svg, .pdf or .csv"
            raise LrvizError(f"cannot tell a format from the name '{path}'", remedy)
    for path in paths:
        if os.path.lexists(path):
            raise LrvizError(
                f"{path} already exists, and adapt never overwrites a file", "choose another name"
            )
    return config


def write_adaptation(
    adaptation: Adaptation, paths: Sequence[str], config: str | None, look: Look
) -> None:
    """Write all of the files or none. `config` is the one of `paths` that gets the new config."""
    curve_paths = [path for path in paths if path != config]
    if curve_paths and not adaptation.curves:
        raise LrvizError(
            f"{curve_paths[0]} needs the curves, which depend on the number of training samples",
            "pass --samples N",
        )
    source = adaptation.config.source
    content = source.text.encode(source.encoding, "surrogateescape")
    curves = rename_runs(
        adaptation.curves, look.choose_names([run.name for run in adaptation.curves])
    )
    export(curves, curve_paths, look, other_files={config: content} if config else {})


def show_adaptation(adaptation: Adaptation, outputs: Sequence[str], look: Look) -> None:
    """Print the report of `adapt`. It goes to standard error if a CSV takes standard output."""
    summary = []
    if adaptation.curves:
        summary = format_summary(adaptation.curves, look, has_chart=terminal.can_show_chart())
    major_warnings = [
        finding
        for finding in adaptation.findings
        if finding.severity == "warning" and not finding.heading
    ]
    conclude = _conclude_with_errors if adaptation.errors else _conclude_with_files
    blocks = (
        _compare_launches(adaptation),
        _list_alternatives(adaptation),
        _list_changes(adaptation),
        summary,
        _remark_on_samples(adaptation),
        format_briefly(major_warnings),
        _offer_overrides(adaptation),
        format_in_full(adaptation.errors),
        conclude(adaptation, outputs),
    )
    paragraphs = ("\n".join(block).rstrip() for block in blocks)
    terminal.echo(["\n\n".join(filter(None, paragraphs))], err=terminal.STDOUT in outputs)


def _compare_launches(adaptation: Adaptation) -> Iterator[str]:
    """Yield the lines with the epochs and the batch that the recipe was for, and is now for."""
    old = adaptation.made_for
    new = adaptation.size
    indent = " " * len("Made for  ")
    source = f" ({old.source})" if old.source else ""
    yield from terminal.wrap(f"{_describe_size(old)}{source}", "Made for  ", indent)
    assumption = ""
    if not new.knows_gpus and (old.knows_gpus or old.batch != new.batch):
        assumption = " (on 1 GPU, unless you pass --gpus)"
    yield from terminal.wrap(f"{_describe_size(new)}{assumption}", "Now for   ", indent)


def _describe_size(size: Size) -> str:
    """Word what is known of a launch's size, as in "80 epochs, 8 GPUs × 4 = a batch of 32"."""
    parts = [format_count(size.epochs, "epoch")] if size.epochs else []
    is_batch_known = bool(size.source)
    if is_batch_known and size.knows_gpus:
        per_gpu = size.batch // size.gpus
        parts.append(f"{format_count(size.gpus, 'GPU')} × {per_gpu} = a batch of {size.batch}")
    elif is_batch_known:
        parts.append(f"a batch of {size.batch}")
    if size.accumulation > 1:
        parts.append(f"{size.accumulation} batches per update")
    return ", ".join(parts) or "its own batch"


def _list_alternatives(adaptation: Adaptation) -> Iterator[str]:
    """Yield the lines on the ways to keep the recipe's batch, if there are any."""
    if adaptation.alternatives:
        batch = adaptation.made_for.per_update
        heading = f"The safest way is to keep the total batch of {batch} and the rate. Run adapt"
        yield from terminal.wrap_hanging(heading, bold=True)
    for alternative in adaptation.alternatives:
        yield from terminal.wrap_hanging(_describe_alternative(alternative, adaptation.size), "  ")


def _describe_alternative(alternative: Alternative, size: Size) -> str:
    """Word one way to keep the recipe's batch in a launch of this size, with its options."""
    if batch := alternative.batch_size:
        return f"with --batch-size {batch}: {batch // size.gpus} per GPU, if that fits in memory"
    options = " ".join(f"--set {key}={value}" for key, value in alternative.set.items())
    return f"with {options}: gradients accumulate, and only batch norm sees the smaller batch"


def _list_changes(adaptation: Adaptation) -> Iterator[str]:
    """Yield a table of the changed keys, and remarks on the kind of schedule and on the rate."""
    if not adaptation.changes:
        heading = "No key changes for these --gpus, --batch-size and --epochs"
    elif adaptation.alternatives:
        heading = f"With a batch of {adaptation.size.batch}"
    else:
        heading = "Changes"
    yield from terminal.wrap_hanging(heading, bold=True)
    rows = []
    for change in adaptation.changes:
        values = f"{_format_value(change.old)} → {_format_value(change.new)}"
        rows.append([make_printable(change.key), values, change.reason])
    yield from terminal.format_table(rows)

    modes = dict.fromkeys(run.plan.reading.mode for run in adaptation.curves)
    if len(modes) > 1:
        yield from terminal.wrap(f"The kind of schedule has changed: {' → '.join(modes)}.")
    rates = adaptation.rates
    if rates.factor != 1 and adaptation.made_for.per_update != adaptation.size.per_update:
        yield from terminal.wrap(
            "The scaled rate is only an estimate, so watch the loss in the first epochs. "
            "--scale chooses another rule."
        )
    elif rates.factor == 1 and rates.reason:
        yield from terminal.wrap(f"The rate stays: {rates.reason}.")


def _format_value(value: Any) -> str:
    """Write a config's value for a table: short, safe to print, and "none" for None."""
    return "none" if value is None else make_printable(shorten(repr(value), 40))


def _remark_on_samples(adaptation: Adaptation) -> Iterator[str]:
    """Yield the lines on what was assumed or left unchecked, for lack of a sample count."""
    keys = join_words(adaptation.iteration_keys) if adaptation.iteration_keys else ""
    if not adaptation.curves:
        check = f", and to check {keys} against the length of your run" if keys else ""
        yield from terminal.wrap(f"Pass --samples N to see both curves{check}.")
    elif keys and adaptation.borrowed_samples:
        samples = format_count(adaptation.borrowed_samples, "sample")
        yield from terminal.wrap(
            f"For {keys}, lrviz assumes that the recipe was made for your {samples}. "
            "If not, pass --before samples=N."
        )


def _offer_overrides(adaptation: Adaptation) -> Iterator[str]:
    """Yield the lines that give the changes as the trainer's own arguments, if it takes such."""
    if adaptation.overrides:
        yield from terminal.wrap("To use the old file instead, add this to the trainer's command:")
        yield f"  {printable_line(adaptation.overrides)}"  # on one line, to be pasted


def _conclude_with_errors(adaptation: Adaptation, outputs: Sequence[str]) -> Iterator[str]:
    """Yield the last lines for a new config that has errors: the other files, and a warning."""
    name = adaptation.config.source.name
    errors = format_count(count_by_severity(adaptation.errors)["error"], "error")
    yield from terminal.list_written_files([path for path in outputs if path != name])
    if name in outputs:
        verdict = f"Do not train with {name} yet: it has {errors}."
    else:
        verdict = f"The new config would have {errors}. Fix the recipe, and adapt it again."
    yield from terminal.wrap_hanging(verdict, bold=True)


def _conclude_with_files(adaptation: Adaptation, outputs: Sequence[str]) -> Iterator[str]:
    """Yield the last lines: the files written, and how to write the config if it was not."""
    source = adaptation.config.source
    yield from terminal.list_written_files(outputs)
    if adaptation.changes and source.name not in outputs:
        usual_suffix = _SUFFIXES[detect_language(source)][0]
        yield f"To write the new config, add -o mine{usual_suffix}"
