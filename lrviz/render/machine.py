"""Output for programs: JSON, SARIF and GitHub's workflow commands."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lrviz.findings import Finding
from lrviz.render import terminal
from lrviz.simulation import Simulation
from lrviz.version import __version__
from lrviz.words import printable


def show_json(data: dict[str, Any]) -> None:
    terminal.echo([json.dumps(data, indent=2, allow_nan=False)])


def finding_data(finding: Finding) -> dict[str, Any]:
    names = ("rule", "severity", "key", "file", "line", "column", "message", "help", "crash")
    data = {name: getattr(finding, name) for name in names}
    if finding.removable is not None:
        data["removable"] = finding.removable
    if finding.related:
        span, text = finding.related
        place = {"file": span.source.name, "line": span.line, "column": span.column}
        data["related"] = {**place, "message": text}
    return data


def show_simulations(simulations: Sequence[Simulation]) -> None:
    runs = [_simulation_data(simulation) for simulation in simulations]
    findings = {json.dumps(found): found for run in runs for found in run["findings"]}
    show_json(runs[0] if len(runs) == 1 else {"runs": runs, "findings": list(findings.values())})


def _simulation_data(simulation: Simulation) -> dict[str, Any]:
    plan, schedule = simulation.plan, simulation.schedule
    return {
        "name": simulation.name,
        "trainer": plan.trainer.name,
        "trainer_version": plan.reading.version,
        "certain": not plan.doubts,
        "arithmetic": plan.arithmetic,
        "iterations": schedule.iterations,
        "first_iteration": schedule.start,
        "iterations_per_epoch": schedule.epochs.length,
        "key_points": {name: point._asdict() for name, point in simulation.key_points.items()},
        "phases": [stage._asdict() for stage in schedule.lr.stages()],
        "findings": [finding_data(finding) for finding in simulation.findings],
    }


def _show_findings(findings: Sequence[Finding]) -> None:
    show_json({"findings": [finding_data(finding) for finding in findings]})


def _with_help(finding: Finding) -> str:
    lines = (finding.message, f"help: {finding.help}" * bool(finding.help))
    return "\n".join(map(printable, filter(None, lines)))


def _show_github(findings: Sequence[Finding]) -> None:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(char):02X}" if char in special else printable(char) for char in text)

    def command(finding: Finding) -> str:
        level = "notice" if finding.severity == "note" else finding.severity
        place = {"file": finding.file, "line": finding.line, "col": finding.column}
        named = {**(place if _is_in_file(finding) else {}), "title": f"lrviz ({finding.rule})"}
        properties = ",".join(f"{k}={escaped(str(v), _IN_PROPERTY)}" for k, v in named.items())
        return f"::{level} {properties}::{escaped(_with_help(finding), _IN_MESSAGE)}"

    terminal.echo(map(command, findings))


_IN_MESSAGE = "%\r\n"
_IN_PROPERTY = _IN_MESSAGE + ":,"


def _is_in_file(finding: Finding) -> bool:
    return os.path.lexists(finding.file)


def _show_sarif(findings: Sequence[Finding]) -> None:
    from lrviz.catalog import manuals

    said: dict[str, list[str]] = {}
    for manual in manuals():
        said.setdefault(manual.id, []).append(f"{manual.scope}: {' '.join(manual.paragraphs)}")
    rules = [
        {
            "id": name,
            "shortDescription": {"text": name.replace("-", " ").capitalize()},
            "fullDescription": {"text": "\n".join(said[name])},
        }
        for name in sorted({finding.rule for finding in findings})
    ]
    run = {
        "tool": {"driver": {"name": "lrviz", "version": __version__, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(finding) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    show_json({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _sarif_result(finding: Finding) -> dict[str, Any]:
    from urllib.parse import quote

    path = Path(finding.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": finding.line, "startColumn": finding.column}
    location = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": _with_help(finding)},
        "locations": [location] if _is_in_file(finding) else [],
        "properties": {"key": finding.key, "crash": finding.crash},
    }


FINDINGS: dict[str, Callable[[Sequence[Finding]], None]] = {
    "json": _show_findings,
    "github": _show_github,
    "sarif": _show_sarif,
}
