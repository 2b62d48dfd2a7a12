"""What `plot` prints: the arithmetic, the key points, the phases and the findings."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle, groupby

from click import style

from lrviz.comparison import findings_by_run, remarks
from lrviz.render import terminal
from lrviz.render.diagnostics import in_brief
from lrviz.render.look import Look
from lrviz.runs import Run
from lrviz.schedule import Curve, Schedule, Stage
from lrviz.words import format_number, format_rate, make_printable

_MOST_PHASES = 14


def show_summary(
    simulations: Sequence[Run],
    outputs: Sequence[str],
    *,
    log: bool = False,
    x: str | None = None,
    chart: bool = False,
) -> None:
    err = terminal.STDOUT in outputs
    lines = summary(simulations, log=log, x=x, chart=terminal.takes_chart(err=err, asked=chart))
    found = list(in_brief(findings_by_run(simulations)))
    files = terminal.wrote(outputs)
    terminal.echo([*lines, *found, *([""] if found and files else []), *files], err=err)


def summary(
    simulations: Sequence[Run],
    *,
    log: bool = False,
    x: str | None = None,
    chart: bool | None = None,
) -> list[str]:
    """All but the findings. By default there is a chart if standard output is a terminal."""
    drawn: list[str] = []
    names = [make_printable(simulation.name) for simulation in simulations]
    if terminal.takes_chart() if chart is None else chart:
        from lrviz.render import chart as charts

        drawn = [*charts.chart(simulations, terminal.width(), Look(log, x=x)), ""]
        keyed = zip(names, charts.LETTERS, cycle(charts.COLOURS))
        names = [style(f"{letter}  {name}", colour) for name, letter, colour in keyed]
    if len(simulations) == 1:
        return [*_setting(simulations[0]), *drawn, *_course_of(simulations[0])]
    return [*drawn, *_comparison(simulations, names)]


def _setting(run: Run) -> Iterator[str]:
    plan = run.plan
    yield from terminal.said(run.name, whole=[run.name], bold=True)
    yield from terminal.said(" · ".join(filter(None, (_name_trainer(run), run.mode))))
    for reservation in run.reservations():
        yield from terminal.said(reservation, fg="yellow")
    yield ""
    lines = []
    if plan and run.arithmetic:
        lines += terminal.said(run.arithmetic, bold=True)
        terms = [
            [format_number(t.value), t.noun, make_printable(t.source)]
            for t in plan.terms
            if t.source
        ]
        lines += terminal.table(terms, right=[0])
        for detail in plan.details:
            lines += terminal.said(detail)
    for sentence in run.history:
        lines += terminal.said(sentence)
    if lines:
        yield from (*lines, "")


def _name_trainer(run: Run) -> str:
    return f"{run.trainer.title} ({run.plan.reading.version})" if run.plan else run.trainer.title


def _course_of(run: Run) -> Iterator[str]:
    schedule = run.schedule

    def table(rows: list[list[str]], epochs: int, right: Sequence[int] = ()) -> list[str]:
        """Without the column of epochs, for a run that has none."""
        if not schedule.by_epoch:
            rows = [[*row[:epochs], "", *row[epochs + 1 :]] for row in rows]
        return [*terminal.table(rows, right, has_header=True), ""]

    def name_epoch(epoch: int) -> str:
        if not run.first_epoch:
            return format_number(epoch)
        return f"{format_number(epoch)} (log: {format_number(epoch + run.first_epoch)})"

    points = [["key point", "rate", "iteration", "epoch", "origin"]]
    for name, point in run.key_points.items():
        title = style(name, "red", bold=True)
        epoch = name_epoch(point.epoch)
        points.append(
            [title, format_rate(point.lr), format_number(point.iteration), epoch, point.origin]
        )
    yield from table(points, 3, [2] if run.first_epoch else [2, 3])
    yield from table([["phase", "epochs", "iterations", "rate", "set by"], *_phases(schedule)], 1)
    for name, curve in schedule.groups.items():
        key = schedule.group_keys.get(name)
        source = f", set by {key}" if key else ""
        yield from terminal.said(f"  {name} rate: {_course(curve, format_rate)}{source}")
    others = {schedule.momentum_name: schedule.momentum, "weight decay": schedule.weight_decay}
    for name, other in others.items():
        if other:
            yield from terminal.said(f"  {name}: {_course(other, '{:.4g}'.format)}")
    if schedule.groups or any(others.values()):
        yield ""


def _phases(schedule: Schedule) -> list[list[str]]:
    def row(stage: Stage) -> list[str]:
        ends = stage.start, stage.stop - 1
        epochs, iterations = (
            " to ".join(dict.fromkeys(map(format_number, each)))
            for each in (map(schedule.epochs.of, ends), ends)
        )
        course = _course(schedule.lr.within(stage.start, stage.stop), format_rate)
        return [stage.name, epochs, iterations, course, make_printable(stage.keys)]

    stages = schedule.lr.stages()
    if len(stages) <= _MOST_PHASES:
        return list(map(row, stages))
    gap = [f"{len(stages) - _MOST_PHASES + 1:,} more", "", "", "", ""]
    return [*map(row, stages[: _MOST_PHASES - 2]), gap, row(stages[-1])]


def _course(curve: Curve, spell: Callable[[float], str]) -> str:
    """The first value, any extreme on the way, and the last: 0.95 → 0.85 → 0.95."""
    corners = list(curve.corners())
    extremes = (pick(corners, key=lambda corner: corner[1]) for pick in (min, max))
    values = (spell(value) for _, value in sorted({corners[0], *extremes, corners[-1]}))
    return " → ".join(text for text, _ in groupby(values))


def _comparison(simulations: Sequence[Run], names: Sequence[str]) -> Iterator[str]:
    rows = [
        [
            name,
            format_number(s.iterations),
            *(format_rate(point.lr) for point in s.key_points.values()),
            format_number(s.key_points["lr_max"].iteration),
        ]
        for name, s in zip(names, simulations, strict=True)
    ]
    header = ["run", "iterations", "low_lr", "lr_max", "lr_end", "peak at"]
    yield from terminal.table([header, *rows], [1, 5], has_header=True)
    yield ""

    def facts(run: Run) -> list[str]:
        # A simulated resume shows in its row, and is not worth a line for each swept value.
        history = [] if run.first_launch else run.history
        return [*filter(None, (_name_trainer(run), run.arithmetic, *history, *run.reservations()))]

    for line in remarks(simulations, facts):
        yield from terminal.said(line, whole=[s.name for s in simulations])
    yield ""
