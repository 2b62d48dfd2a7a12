"""What `plot` prints: the arithmetic, the key points, the phases and the findings."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table
from rich.text import Text

from lrviz.render import terminal
from lrviz.render.diagnostics import in_brief
from lrviz.render.export import STDOUT
from lrviz.schedule import Curve, Schedule, Stage
from lrviz.simulation import Simulation
from lrviz.words import listed, number, printable, rate

_MOST_PHASES = 14


def show_summary(simulations: Sequence[Simulation], outputs: Sequence[str], *, log: bool) -> None:
    err = STDOUT in outputs
    console = Console(
        file=sys.stderr if err else sys.stdout, width=terminal.width(), highlight=False
    )
    if len(simulations) == 1:
        _show_run(console, simulations[0], log)
    else:
        _show_comparison(console, simulations, log)
    lines = list(in_brief(finding for s in simulations for finding in s.findings))
    if written := [name for name in dict.fromkeys(outputs) if name != STDOUT]:
        lines += [""] * bool(lines) + terminal.wrapped(f"Wrote {listed(written)}")
    terminal.echo(lines, err=err)


def _show_run(console: Console, simulation: Simulation, log: bool) -> None:
    plan, schedule = simulation.plan, simulation.schedule
    _say(console, simulation.name, "bold")
    _say(console, f"{plan.trainer.title} ({plan.reading.version}) · {plan.reading.mode}")
    for reservation in simulation.reservations():
        _say(console, reservation, "yellow")
    console.line()
    _say(console, plan.arithmetic, "bold")
    sourced = (term for term in plan.terms if term.source)
    _table(console, ((number(t.value), t.noun, t.source) for t in sourced), right=(0,))
    for detail in plan.details:
        _say(console, detail)
    if plan.resumed_at:
        _say(console, simulation.resumption)
    console.line()
    _show_chart(console, [schedule], log)
    points = (
        (Text(name, "bold red"), rate(p.lr), number(p.iteration), number(p.epoch), p.origin)
        for name, p in simulation.key_points.items()
    )
    _table(console, points, ("key point", "rate", "iteration", "epoch", "origin"), (2, 3))
    console.line()
    _table(console, _phase_rows(schedule), ("phase", "iterations", "rate", "set by"))
    console.line()
    for name, curve in schedule.groups.items():
        _say(console, f"  {name} rate: {_course(curve, rate)}")
    if schedule.momentum:
        _say(console, f"  {schedule.momentum_name}: {_course(schedule.momentum, '{:.4g}'.format)}")
    console.line()


def _phase_rows(schedule: Schedule) -> list[tuple[str, ...]]:
    def row(stage: Stage) -> tuple[str, ...]:
        course = _course(schedule.lr.within(stage.start, stage.stop), rate)
        return stage.name, f"{stage.start:,} to {stage.stop - 1:,}", course, stage.keys

    stages = schedule.lr.stages()
    if len(stages) <= _MOST_PHASES:
        return list(map(row, stages))
    gap = (f"{len(stages) - _MOST_PHASES + 1:,} more", "", "", "")
    return [*map(row, stages[: _MOST_PHASES - 2]), gap, row(stages[-1])]


def _course(curve: Curve, spell: Callable[[float], str]) -> str:
    """The first value, any extreme on the way, and the last: 0.95 → 0.85 → 0.95."""
    corners = list(curve.corners())
    extremes = (pick(corners, key=lambda corner: corner[1]) for pick in (min, max))
    values = (spell(value) for _, value in sorted({corners[0], *extremes, corners[-1]}))
    return " → ".join(text for text, _ in groupby(values))


def _show_comparison(console: Console, simulations: Sequence[Simulation], log: bool) -> None:
    colours = _show_chart(console, [simulation.schedule for simulation in simulations], log)
    rows: Iterable[Sequence[str | Text]] = (
        (
            Text(printable(s.name), colours[index % len(colours)]),
            number(s.iterations),
            *(rate(point.lr) for point in s.key_points.values()),
            number(s.key_points["lr_max"].iteration),
        )
        for index, s in enumerate(simulations)
    )
    _table(console, rows, ("run", "iterations", "low_lr", "lr_max", "lr_end", "peak at"), (1, 5))
    console.line()
    said: dict[str, list[str]] = {}
    for s in simulations:
        for line in (
            f"{s.plan.trainer.title} ({s.plan.reading.version})",
            s.plan.arithmetic,
            *s.reservations(),
        ):
            said.setdefault(line, []).append(s.name)
    for line, names in said.items():
        _say(console, line if len(names) == len(simulations) else f"{listed(names)}: {line}")
    console.line()


def _show_chart(console: Console, schedules: Sequence[Schedule], log: bool) -> Sequence[str]:
    """Draws on a terminal that has block characters, and gives the colours of its lines."""
    if not (console.file.isatty() and console.encoding.startswith("utf")):
        return ("",)
    from lrviz.render.chart import COLOURS, chart

    console.print(Text.from_ansi(chart(schedules, console.width, log=log).rstrip()), no_wrap=True)
    console.line()
    return COLOURS


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text("\n".join(terminal.wrapped(text, "", "  ")), style), soft_wrap=True)


def _table(
    console: Console,
    rows: Iterable[Sequence[str | Text]],
    headers: Sequence[str] = (),
    right: Sequence[int] = (),
) -> None:
    cells = [[c if isinstance(c, Text) else Text(printable(c)) for c in row] for row in rows]
    table = Table(box=None, show_header=bool(headers), header_style="dim", padding=(0, 0, 0, 2))
    for index, header in enumerate(headers or [""] * len(cells[0]) if cells else ()):
        table.add_column(header, justify="right" if index in right else "left", overflow="fold")
    for row in cells:
        table.add_row(*row)
    console.print(table)
