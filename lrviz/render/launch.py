"""What `check` prints: the parts of a launch, the findings, one command and the verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from lrviz.checker import CheckResult
from lrviz.checker.parts import part_of, says_curve_may_differ
from lrviz.checker.verdict import CheckedLaunch
from lrviz.findings import Finding
from lrviz.quoting import printable_line, shell_line
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.render.look import Look
from lrviz.schedule import Schedule
from lrviz.words import format_count, format_number, format_rate, make_printable, shorten

# By status.
_COLOURS = ("green", "red", "yellow")
_VERDICTS = ("go", "stop", "cannot tell")
_PART_COLOURS = {"ok": "green", "warning": "yellow", "error": "red", "unchecked": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"
_BARS_IN_CURVE = 10
_NAME_COLUMN = 10
STARTS_UNCHECKED = "lrviz could not check this launch, and starts it all the same."


def show_check(
    check: CheckResult,
    outputs: Sequence[str],
    *,
    strict: bool,
    look: Look,
    verbose: bool,
    starts_unchecked: bool,
) -> None:
    lines = list(_name_trainer(check))
    if len(check.launches) == 1:
        lines += _list_parts(check.launches[0])
    else:
        lines += _list_launches(check, strict)
    lines.append("")
    if verbose and check.simulation:
        from lrviz.render.summary import summary

        lines += summary([check.simulation], log=look.log, x=look.x)
    lines += in_full(check.findings if verbose else _select_findings(check))
    lines += _offer_correction(check)
    if check.simulation:
        lines += terminal.wrote(outputs)
    elif outputs:
        lines.append("No file was written, as there is no curve.")
    if starts_unchecked:
        lines.append(STARTS_UNCHECKED)
    # On one line, for whoever reads only the end of a job's log.
    verdict = style(
        make_printable(check.verdict(strict)), fg=_COLOURS[check.status(strict)], bold=True
    )
    terminal.echo([*lines, verdict])


def _name_trainer(check: CheckResult) -> Iterator[str]:
    if plan := check.plan:
        names = [f"{plan.trainer.title} ({plan.reading.version})", plan.reading.mode]
        if plan.launch.torch:
            names.append(f"torch {plan.launch.torch.value}")
        yield from terminal.said(" · ".join(filter(None, names)), bold=True)
        yield ""


def _list_parts(launch: CheckedLaunch) -> Iterator[str]:
    parts = launch.parts
    status_column = max(len(part.status) for part in parts.values())
    indent = " " * (status_column + 4 + _NAME_COLUMN)
    for name, part in parts.items():
        status = style(f"{part.status:<{status_column}}", fg=_PART_COLOURS[part.status])
        first, *others = terminal.wrapped(part.text, indent, indent)
        yield f"  {status}  {name:<{_NAME_COLUMN}}{first[len(indent) :]}"
        yield from others
    if launch.simulation:
        points = launch.simulation.key_points
        named = [f"{name} {format_rate(point.lr)}" for name, point in points.items()]
        text = ", ".join(named)
        if terminal.takes_chart(asked=True):
            text = f"{_draw_bars(launch.simulation.schedule)}  {text}"
        yield from terminal.wrapped(text, indent, indent, whole=named)


def _draw_bars(schedule: Schedule) -> str:
    """Draw the rate at evenly spaced iterations, from the first to the last."""
    highest = schedule.lr.bounds()[1]
    bars = []
    for step in range(_BARS_IN_CURVE):
        iteration = schedule.start + (schedule.iterations - 1) * step // (_BARS_IN_CURVE - 1)
        share = max(schedule.lr.at(iteration), 0) / highest if highest > 0 else 0
        bars.append(_BARS[round(min(share, 1) * (len(_BARS) - 1))])
    return "".join(bars)


def _list_launches(check: CheckResult, strict: bool) -> Iterator[str]:
    """Give a row for each launch, with the arguments in which it differs from the others."""
    commands = [_pair_arguments(launch) for launch in check.launches]
    shared = set(commands[0]).intersection(*commands)
    rows = [["launch", "verdict", "iterations", "lr_max", "differs in"]]
    for position, (launch, arguments) in enumerate(zip(check.launches, commands, strict=True), 1):
        status = launch.status(strict)
        simulation = launch.simulation
        own = " ".join(argument for argument in arguments if argument not in shared)
        rows.append(
            [
                str(position),
                style(_VERDICTS[status], fg=_COLOURS[status]),
                format_number(simulation.iterations) if simulation else "",
                format_rate(simulation.key_points["lr_max"].lr) if simulation else "",
                shorten(make_printable(own), terminal.width() * 2),
            ]
        )
    return terminal.table(rows, right=[0, 2], has_header=True)


def _pair_arguments(launch: CheckedLaunch) -> list[str]:
    """Keep each value together with the flag or the key before it."""
    command = launch.command
    if command is None:
        return []
    pairs: list[str] = []
    awaits_value = False
    for word in (command.program, *command.filled("?").arguments):
        is_assignment = "=" in word
        is_name = word.startswith("--") or word.isupper()  # OpenPCDet's keys are in capitals
        if awaits_value and not (is_name or is_assignment):
            pairs[-1] += f" {word}"
        else:
            pairs.append(word)
        awaits_value = is_name and not is_assignment
    return pairs


def _select_findings(check: CheckResult) -> list[Finding]:
    """Show a fault that several launches have once, although its numbers may differ."""
    shown: list[Finding] = []
    earlier_faults: set[tuple[str, ...]] = set()
    for launch in check.launches:
        findings = _leave_out_notes(launch)
        shown += (each for each in findings if _identify_fault(each) not in earlier_faults)
        earlier_faults.update(map(_identify_fault, findings))
    return shown


def _identify_fault(finding: Finding) -> tuple[str, ...]:
    return finding.rule, finding.key, str(finding.span), finding.help


def _leave_out_notes(launch: CheckedLaunch) -> list[Finding]:
    """Keep only those notes that say why a part is unchecked, or why the curve is uncertain."""
    unchecked = launch.unchecked_parts
    return [
        finding
        for finding in launch.findings
        if finding.severity != "note"
        or says_curve_may_differ(finding)
        or part_of(finding) in unchecked
    ]


def _offer_correction(check: CheckResult) -> list[str]:
    if check.correction is None:
        return []
    words, is_enough, warnings = check.correction
    if not is_enough:
        heading = "Corrected command, to be checked again:"
    elif warnings:
        heading = f"Corrected command, which still has {format_count(warnings, 'warning')}:"
    else:
        heading = "Corrected command:"
    # It is never folded, so that it can be pasted.
    return [style(heading, fg="green"), f"  {printable_line(words)}", ""]


def show_check_as_json(check: CheckResult, *, strict: bool) -> None:
    from lrviz.render import machine

    def describe(launch: CheckedLaunch) -> dict[str, Any]:
        return {
            **(machine.simulation_data(launch.simulation) if launch.simulation else {}),
            "findings": [machine.finding_data(finding) for finding in launch.findings],
            "samples": launch.samples,
            "resumes_from": launch.resumes_from,
            "parts": {name: part._asdict() for name, part in launch.parts.items()},
            "verdict": launch.verdict(strict),
        }

    launches = list(map(describe, check.launches))
    of_all = {
        "findings": [machine.finding_data(finding) for finding in check.findings],
        "command": shell_line(check.correction.words) if check.correction else None,
        "verdict": check.verdict(strict),
    }
    machine.show_json({**launches[0], **of_all, "launches": launches})
