"""Findings and simulations as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from lrviz.findings import Finding
from lrviz.quoting import shell_line
from lrviz.render import terminal
from lrviz.runs import Run


def show_json(data: dict[str, Any]) -> None:
    terminal.echo([json.dumps(data, indent=2, allow_nan=False)])


def finding_data(finding: Finding) -> dict[str, Any]:
    names = ("rule", "severity", "key", "file", "line", "column", "message", "help", "crash")
    data = {name: getattr(finding, name) for name in names}
    if finding.removable is not None:
        data["removable"] = finding.removable
    if finding.proposal and finding.proposal.words:
        data["command"] = shell_line(finding.proposal.words)
        data["help"] += f": {data['command']}"
    if finding.related:
        span, text = finding.related
        place = {"file": span.source.name, "line": span.line, "column": span.column}
        data["related"] = {**place, "message": text}
    return data


def show_simulations(simulations: Sequence[Run]) -> None:
    runs = [simulation_data(simulation) for simulation in simulations]
    findings = {json.dumps(found): found for run in runs for found in run["findings"]}
    show_json(runs[0] if len(runs) == 1 else {"runs": runs, "findings": list(findings.values())})


def simulation_data(simulation: Run) -> dict[str, Any]:
    plan = simulation.plan
    schedule = simulation.schedule
    return {
        "name": simulation.name,
        "trainer": simulation.trainer.name,
        "trainer_version": plan.reading.version if plan else None,
        "certain": simulation.logged or not (plan and plan.uncertainties),
        "logged": simulation.logged,
        "arithmetic": simulation.arithmetic,
        "iterations": schedule.iterations,
        "first_iteration": schedule.start,
        "iterations_per_epoch": schedule.epochs.length,
        "key_points": {name: point._asdict() for name, point in simulation.key_points.items()},
        "phases": [stage._asdict() for stage in schedule.lr.stages()],
        "findings": [finding_data(finding) for finding in simulation.findings],
    }
