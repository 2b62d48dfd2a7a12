"""What `check` prints: the parts of a launch, the findings, one command and the verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from lrviz.checker import CheckResult
from lrviz.checker.parts import part_of, says_curve_may_differ
from lrviz.checker.verdict import CANNOT_TELL, GO, STOP, CheckedLaunch
from lrviz.findings import Finding
from lrviz.quoting import printable_line, shell_line
from lrviz.render import terminal
from lrviz.render.diagnostics import format_in_full
from lrviz.render.look import Look
from lrviz.schedule import Schedule
from lrviz.words import format_count, format_number, format_rate, make_printable, shorten

_COLOURS = {GO: "green", STOP: "red", CANNOT_TELL: "yellow"}
_VERDICTS = {GO: "go", STOP: "stop", CANNOT_TELL: "cannot tell"}
_PART_COLOURS = {"ok": "green", "warning": "yellow", "error": "red", "unchecked": "yellow"}
_BARS = "▁▂▃▄▅▆▇█"
_BARS_IN_CURVE = 10
_NAME_WIDTH = 10
STARTS_UNCHECKED = "lrviz could not check this launch, and starts it anyway."


def show_check(
    check: CheckResult,
    outputs: Sequence[str],
    *,
    strict: bool,
    look: Look,
    verbose: bool,
    starts_unchecked: bool,
) -> None:
    """Print the report of `check`, whose last line is the verdict.

    With `strict`, a warning is a stop. `verbose` adds the schedule's summary and every note.
    `starts_unchecked` says that `--run` will start a launch that lrviz could not read.
    """
    lines = list(_name_trainer(check))
    if len(check.launches) == 1:
        lines += _list_parts(check.launches[0])
    else:
        lines += _list_launches(check, strict)
    lines.append("")
    if verbose and check.simulation:
        from lrviz.render.summary import format_summary

        lines += format_summary([check.simulation], look, has_chart=terminal.can_show_chart())
    lines += format_in_full(check.findings if verbose else _select_findings(check))
    lines += _offer_correction(check)
    if check.simulation:
        lines += terminal.list_written_files(outputs)
    elif outputs:
        lines.append("No file was written, because there is no curve.")
    if starts_unchecked:
        lines.append(STARTS_UNCHECKED)
    # On one line, for whoever reads only the end of a job's log.
    verdict = style(
        make_printable(check.verdict(strict)), fg=_COLOURS[check.status(strict)], bold=True
    )
    terminal.echo([*lines, verdict])


def _name_trainer(check: CheckResult) -> Iterator[str]:
    """Yield a heading with the first launch's trainer, mode and torch, if it could be read."""
    if plan := check.plan:
        names = [f"{plan.trainer.title} ({plan.reading.version})", plan.reading.mode]
        if plan.launch.torch:
            names.append(f"torch {plan.launch.torch.value}")
        yield from terminal.wrap_hanging(" · ".join(filter(None, names)), bold=True)
        yield ""


def _list_parts(launch: CheckedLaunch) -> Iterator[str]:
    """Yield a row for each part of a launch with its status, and then the curve's key points."""
    parts = launch.parts
    status_width = max(len(part.status) for part in parts.values())
    indent = f"  {'':{status_width}}  {'':{_NAME_WIDTH}}"
    for name, part in parts.items():
        status = style(f"{part.status:<{status_width}}", fg=_PART_COLOURS[part.status])
        first, *others = terminal.wrap(part.text, indent, indent)
        yield f"  {status}  {name:<{_NAME_WIDTH}}{first[len(indent) :]}"
        yield from others
    if launch.simulation:
        points = launch.simulation.key_points
        rates = [f"{name} {format_rate(point.lr)}" for name, point in points.items()]
        text = ", ".join(rates)
        if terminal.can_show_chart(even_if_piped=True):
            text = f"{_draw_bars(launch.simulation.schedule)}  {text}"
        yield from terminal.wrap(text, indent, indent, unbroken=rates)


def _draw_bars(schedule: Schedule) -> str:
    """Draw the rate as a row of bar characters, at even steps from the run's start to its end."""
    _, highest = schedule.lr.bounds()
    bars = []
    for step in range(_BARS_IN_CURVE):
        iteration = schedule.start + (schedule.iterations - 1) * step // (_BARS_IN_CURVE - 1)
        share = max(schedule.lr.at(iteration), 0) / highest if highest > 0 else 0
        bars.append(_BARS[round(min(share, 1) * (len(_BARS) - 1))])
    return "".join(bars)


def _list_launches(check: CheckResult, strict: bool) -> Iterator[str]:
    """Return a table of the launches, with the arguments in which each differs from the others."""
    commands = [_pair_arguments(launch) for launch in check.launches]
    shared = set(commands[0]).intersection(*commands)
    header = ["launch", "verdict", "iterations", "lr_max", "differs in"]
    rows = [header]
    for position, (launch, arguments) in enumerate(zip(check.launches, commands, strict=True), 1):
        status = launch.status(strict)
        simulation = launch.simulation
        differences = " ".join(argument for argument in arguments if argument not in shared)
        rows.append(
            [
                str(position),
                style(_VERDICTS[status], fg=_COLOURS[status]),
                format_number(simulation.iterations) if simulation else "",
                format_rate(simulation.key_points["lr_max"].lr) if simulation else "",
                shorten(make_printable(differences), terminal.measure_width() * 2),
            ]
        )
    right_aligned = [header.index("launch"), header.index("iterations")]
    return terminal.format_table(rows, right_aligned, has_header=True)


def _pair_arguments(launch: CheckedLaunch) -> list[str]:
    """List a launch's words, with each value joined to its flag or key, as in "--epochs 80"."""
    command = launch.command
    if command is None:
        return []
    pairs: list[str] = []
    awaits_value = False
    for word in (command.program, *command.with_unknowns_filled("?").arguments):
        is_assignment = "=" in word
        is_name = word.startswith("--") or word.isupper()  # OpenPCDet's keys are in capitals
        if awaits_value and not (is_name or is_assignment):
            pairs[-1] += f" {word}"
        else:
            pairs.append(word)
        awaits_value = is_name and not is_assignment
    return pairs


def _select_findings(check: CheckResult) -> list[Finding]:
    """Pick the findings worth printing. A fault that several launches have comes only once."""
    shown: list[Finding] = []
    earlier_faults: set[tuple[str, ...]] = set()
    for launch in check.launches:
        findings = _leave_out_notes(launch)
        shown += [finding for finding in findings if _identify_fault(finding) not in earlier_faults]
        earlier_faults.update(map(_identify_fault, findings))
    return shown


def _identify_fault(finding: Finding) -> tuple[str, ...]:
    """Return what is equal for one fault in two launches, whose messages may differ in numbers."""
    return finding.rule, finding.key, str(finding.span), finding.help


def _leave_out_notes(launch: CheckedLaunch) -> list[Finding]:
    """Return a launch's findings, without notes unless they say what is unchecked or uncertain."""
    unchecked = launch.unchecked_parts
    return [
        finding
        for finding in launch.findings
        if finding.severity != "note"
        or says_curve_may_differ(finding)
        or part_of(finding) in unchecked
    ]


def _offer_correction(check: CheckResult) -> list[str]:
    """Return the lines with the corrected command under its heading, or none if there is none."""
    correction = check.correction
    if correction is None:
        return []
    if not correction.is_sufficient:
        heading = "Corrected command (check it again before you launch):"
    elif correction.warning_count:
        warnings = format_count(correction.warning_count, "warning")
        heading = f"Corrected command, which still has {warnings}:"
    else:
        heading = "Corrected command:"
    # It is never wrapped, so that it can be pasted.
    return [style(heading, fg="green"), f"  {printable_line(correction.words)}", ""]


def show_check_as_json(check: CheckResult, *, strict: bool) -> None:
    """Print a check as JSON: the first launch's fields, the overall verdict, and every launch."""
    from lrviz.render import machine

    def describe(launch: CheckedLaunch) -> dict[str, Any]:
        return {
            **(machine.run_to_json(launch.simulation) if launch.simulation else {}),
            "findings": [machine.finding_to_json(finding) for finding in launch.findings],
            "samples": launch.samples,
            "resumes_from": launch.resumes_from,
            "parts": {name: part._asdict() for name, part in launch.parts.items()},
            "verdict": launch.verdict(strict),
        }

    launches = list(map(describe, check.launches))
    overall = {
        "findings": [machine.finding_to_json(finding) for finding in check.findings],
        "command": shell_line(check.correction.words) if check.correction else None,
        "verdict": check.verdict(strict),
    }
    machine.show_json({**launches[0], **overall, "launches": launches})
