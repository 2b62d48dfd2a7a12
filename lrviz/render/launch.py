"""What `check` prints: the summary, the findings and the verdict."""

from collections.abc import Sequence
from typing import Any

from click import style

from lrviz.checker import Check
from lrviz.checker.verdict import CheckedLaunch
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.render.summary import summary
from lrviz.words import printable, rate

_COLOURS = ("green", "red", "yellow")  # by status


def show_check(check: Check, outputs: Sequence[str], *, strict: bool, log: bool) -> None:
    lines = summary([check.simulation], log=log) if check.simulation else []
    if check.plan and (torch := check.plan.launch.torch):
        lines += [*terminal.wrapped(f"torch {torch.value} ({torch.source})"), ""]
    lines += _list_launches(check, strict)
    lines += in_full(check.findings)
    if check.simulation:
        lines += terminal.wrote(outputs)
    elif outputs:
        lines.append("No file was written, as there is no curve.")
    # On one line, for whoever reads only the end of a job's log.
    verdict = style(printable(check.verdict(strict)), fg=_COLOURS[check.status(strict)], bold=True)
    terminal.echo([*lines, verdict])


def _list_launches(check: Check, strict: bool) -> list[str]:
    """Give a line for each of several launches. The summary above them is the first one's."""
    if len(check.launches) == 1:
        return []
    lines = []
    width = len(str(len(check.launches))) + 2
    for number, launch in enumerate(check.launches, 1):
        parts = [f"{launch.place.source.name}:{launch.place.line}"] if launch.place else []
        if launch.simulation:
            parts.append(f"lr_max {rate(launch.simulation.key_points['lr_max'].lr)}")
        text = f"{', '.join(parts)}. {launch.verdict(strict)}"
        lines += terminal.wrapped(printable(text), f"{number:<{width}}", " " * width)
    return [*lines, ""]


def show_check_as_json(check: Check, *, strict: bool) -> None:
    from lrviz.render import machine

    def describe(launch: CheckedLaunch) -> dict[str, Any]:
        return {
            **(machine.simulation_data(launch.simulation) if launch.simulation else {}),
            "findings": [machine.finding_data(finding) for finding in launch.findings],
            "samples": launch.samples,
            "resumes_from": launch.resumes_from,
            "verdict": launch.verdict(strict),
        }

    launches = list(map(describe, check.launches))
    of_all = {
        "findings": [machine.finding_data(finding) for finding in check.findings],
        "verdict": check.verdict(strict),
    }
    machine.show_json({**launches[0], **of_all, "launches": launches})
