"""What `plot` prints: the arithmetic, the key points, the phases and the findings."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, groupby
from operator import itemgetter

from click import style

from lrviz.comparison import merge_findings, merge_remarks
from lrviz.render import terminal
from lrviz.render.diagnostics import format_briefly
from lrviz.render.look import Look
from lrviz.runs import Run
from lrviz.schedule import Curve, Schedule, Stage
from lrviz.words import format_number, format_rate, make_printable

_MAX_PHASE_ROWS = 14


def show_summary(
    runs: Sequence[Run],
    outputs: Sequence[str],
    *,
    log: bool = False,
    x: str | None = None,
    chart: bool = False,
) -> None:
    """Print the summary of the runs, their findings and the names of the files written.

    A terminal also gets a chart, whose axes follow `log` and `x`; with `chart`, so does a pipe.
    It all goes to standard error if a CSV takes standard output.
    """
    err = terminal.STDOUT in outputs
    has_chart = terminal.can_show_chart(err=err, even_if_piped=chart)
    lines = format_summary(runs, Look(log=log, x=x), has_chart=has_chart)
    finding_lines = list(format_briefly(merge_findings(runs)))
    file_lines = terminal.list_written_files(outputs)
    if finding_lines and file_lines:
        finding_lines.append("")
    terminal.echo([*lines, *finding_lines, *file_lines], err=err)


def format_summary(runs: Sequence[Run], look: Look, *, has_chart: bool) -> list[str]:
    """Return the lines that describe one run or compare several, without the findings."""
    chart_lines: list[str] = []
    names = [make_printable(run.name) for run in runs]
    if has_chart:
        from lrviz.render import chart

        chart_lines = [*chart.draw_chart(runs, terminal.measure_width(), look), ""]
        # The names double as the chart's legend.
        legend = zip(names, chart.LETTERS, cycle(chart.COLOURS))
        names = [style(f"{letter}  {name}", colour) for name, letter, colour in legend]
    if len(runs) > 1:
        return [*chart_lines, *_compare_runs(runs, names)]
    (run,) = runs
    return [
        *_introduce_run(run),
        *_explain_length(run),
        *chart_lines,
        *_tabulate_key_points(run),
        *_tabulate_phases(run.schedule),
        *_describe_other_curves(run.schedule),
    ]


def _introduce_run(run: Run) -> Iterator[str]:
    """Yield the lines with a run's name, its trainer and mode, and any reservations about it."""
    yield from terminal.wrap_hanging(run.name, unbroken=[run.name], bold=True)
    yield from terminal.wrap_hanging(" · ".join(filter(None, (_name_trainer(run), run.mode))))
    for reservation in run.reservations():
        yield from terminal.wrap_hanging(reservation, fg="yellow")
    yield ""


def _name_trainer(run: Run) -> str:
    """Return the trainer's title, with its version if the run's config is known."""
    return f"{run.trainer.title} ({run.plan.reading.version})" if run.plan else run.trainer.title


def _explain_length(run: Run) -> list[str]:
    """Return the lines on how a run's length comes about and how it was resumed, if any."""
    lines = []
    if run.plan and run.arithmetic:
        lines += terminal.wrap_hanging(run.arithmetic, bold=True)
        terms = [
            [format_number(term.value), term.noun, make_printable(term.source)]
            for term in run.plan.terms
            if term.source
        ]
        lines += terminal.format_table(terms, right_aligned=[0])
        for detail in run.plan.details:
            lines += terminal.wrap_hanging(detail)
    for sentence in run.history:
        lines += terminal.wrap_hanging(sentence)
    return [*lines, ""] if lines else []


def _tabulate_key_points(run: Run) -> list[str]:
    """Return a table of the key points. An epoch also has the log's number where that differs."""
    by_epoch = run.schedule.by_epoch  # a table leaves out an empty column
    header = ["key point", "rate", "iteration", "epoch" if by_epoch else "", "origin"]
    rows = [header]
    for name, point in run.key_points.items():
        epoch = format_number(point.epoch)
        if run.first_epoch:
            epoch += f" (log: {format_number(point.epoch + run.first_epoch)})"
        rows.append(
            [
                style(name, "red", bold=True),
                format_rate(point.lr),
                format_number(point.iteration),
                epoch if by_epoch else "",
                point.origin,
            ]
        )
    numeric = ["iteration"] if run.first_epoch else ["iteration", "epoch"]
    right_aligned = [index for index, name in enumerate(header) if name in numeric]
    return [*terminal.format_table(rows, right_aligned, has_header=True), ""]


def _tabulate_phases(schedule: Schedule) -> list[str]:
    """Return a table of the rate's stages. Of too many, it shows the first ones and the last."""
    header = ["phase", "epochs" if schedule.by_epoch else "", "iterations", "rate", "set by"]
    stages = schedule.lr.stages()
    if len(stages) <= _MAX_PHASE_ROWS:
        rows = [_make_phase_row(schedule, stage) for stage in stages]
    else:
        *first_stages, last_stage = stages
        shown = first_stages[: _MAX_PHASE_ROWS - 2]
        rows = [_make_phase_row(schedule, stage) for stage in shown]
        rows.append([f"{len(first_stages) - len(shown):,} more", "", "", "", ""])
        rows.append(_make_phase_row(schedule, last_stage))
    return [*terminal.format_table([header, *rows], has_header=True), ""]


def _make_phase_row(schedule: Schedule, stage: Stage) -> list[str]:
    """Return a stage's name, epochs (empty if the run has none), iterations, rates and keys."""
    last = stage.stop - 1
    epochs = ""
    if schedule.by_epoch:
        epochs = _format_range(schedule.epochs.of(stage.start), schedule.epochs.of(last))
    iterations = _format_range(stage.start, last)
    rates = _describe_curve(schedule.lr.within(stage.start, stage.stop), format_rate)
    return [stage.name, epochs, iterations, rates, make_printable(stage.keys)]


def _format_range(first: int, last: int) -> str:
    """Return "1 to 5", or "1" if both ends read the same."""
    return " to ".join(dict.fromkeys([format_number(first), format_number(last)]))


def _describe_other_curves(schedule: Schedule) -> list[str]:
    """Return a line for each parameter group's rate, for the momentum and for the weight decay."""
    sentences = []
    for group, curve in schedule.groups.items():
        key = schedule.group_keys.get(group)
        source = f", set by {key}" if key else ""
        sentences.append(f"  {group} rate: {_describe_curve(curve, format_rate)}{source}")
    others = {schedule.momentum_name: schedule.momentum, "weight decay": schedule.weight_decay}
    for name, other in others.items():
        if other:
            sentences.append(f"  {name}: {_describe_curve(other, '{:.4g}'.format)}")
    lines = [line for sentence in sentences for line in terminal.wrap_hanging(sentence)]
    return [*lines, ""] if lines else []


def _describe_curve(curve: Curve, format_value: Callable[[float], str]) -> str:
    """List a curve's first value, any extreme on the way, and its last: "0.95 → 0.85 → 0.95"."""
    corners = list(curve.corners())  # pairs of an iteration and its value
    lowest = min(corners, key=itemgetter(1))
    highest = max(corners, key=itemgetter(1))
    in_order = sorted({corners[0], lowest, highest, corners[-1]})
    texts = [format_value(value) for _, value in in_order]
    return " → ".join(text for text, _ in groupby(texts))  # equal neighbours come once


def _compare_runs(runs: Sequence[Run], names: Sequence[str]) -> Iterator[str]:
    """Yield a table with a row for each run under its name, and then remarks on the runs."""
    header = ["run", "iterations", "low_lr", "lr_max", "lr_end", "peak at"]
    rows = [header]
    for name, run in zip(names, runs, strict=True):
        rates = [format_rate(point.lr) for point in run.key_points.values()]
        peak_at = format_number(run.key_points["lr_max"].iteration)
        rows.append([name, format_number(run.iterations), *rates, peak_at])
    right_aligned = [header.index("iterations"), header.index("peak at")]
    yield from terminal.format_table(rows, right_aligned, has_header=True)
    yield ""
    for sentence in merge_remarks(runs, _list_remarks):
        yield from terminal.wrap_hanging(sentence, unbroken=[run.name for run in runs])
    yield ""


def _list_remarks(run: Run) -> list[str]:
    """List what a comparison says of one run: its trainer, length, history and reservations."""
    # A simulated resume shows in its row, and is not worth a line for each swept value.
    history = [] if run.first_launch else run.history
    sentences = (_name_trainer(run), run.arithmetic, *history, *run.reservations())
    return [sentence for sentence in sentences if sentence]
