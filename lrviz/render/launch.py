"""What `check` prints: the summary, the findings and the verdict."""

from collections.abc import Sequence

from click import style

from lrviz.checker import Check
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.render.summary import summary
from lrviz.words import printable

_COLOURS = ("green", "red", "yellow")  # by status


def show_check(check: Check, outputs: Sequence[str], *, strict: bool, log: bool) -> None:
    lines = summary([check.simulation], log=log) if check.simulation else []
    if check.plan and (torch := check.plan.launch.torch):
        lines += [*terminal.wrapped(f"torch {torch.value} ({torch.source})"), ""]
    lines += in_full(check.findings)
    if check.simulation:
        lines += terminal.wrote(outputs)
    elif outputs:
        lines.append("No file was written, as there is no curve.")
    # On one line, for whoever reads only the end of a job's log.
    verdict = style(printable(check.verdict(strict)), fg=_COLOURS[check.status(strict)], bold=True)
    terminal.echo([*lines, verdict])


def show_check_as_json(check: Check, *, strict: bool) -> None:
    from lrviz.render import machine

    findings = {"findings": [machine.finding_data(finding) for finding in check.findings]}
    known = machine.simulation_data(check.simulation) if check.simulation else findings
    launch = {"samples": check.samples, "resumes_from": check.resumes_from}
    machine.show_json({**known, **launch, "verdict": check.verdict(strict)})
