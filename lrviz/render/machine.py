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


def finding_to_json(finding: Finding) -> dict[str, Any]:
    """Return a finding as data for JSON. Fields that only some findings have are left out."""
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
    """Print one run as a JSON object, or several in a list beside all their distinct findings."""
    runs = [run_to_json(simulation) for simulation in simulations]
    if len(runs) == 1:
        show_json(runs[0])
        return
    findings = {json.dumps(finding): finding for run in runs for finding in run["findings"]}
    show_json({"runs": runs, "findings": list(findings.values())})


def run_to_json(run: Run) -> dict[str, Any]:
    """Return a run's length, key points, phases and findings as data for JSON."""
    plan = run.plan
    schedule = run.schedule
    return {
        "name": run.name,
        "trainer": run.trainer.name,
        "trainer_version": plan.reading.version if plan else None,
        "certain": run.logged or not (plan and plan.uncertainties),
        "logged": run.logged,
        "arithmetic": run.arithmetic,
        "iterations": schedule.iterations,
        "first_iteration": schedule.start,
        "iterations_per_epoch": schedule.epochs.length,
        "key_points": {name: point._asdict() for name, point in run.key_points.items()},
        "phases": [stage._asdict() for stage in schedule.lr.stages()],
        "findings": [finding_to_json(finding) for finding in run.findings],
    }
