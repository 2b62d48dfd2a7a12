"""An audit's report for programs: JSON, SARIF and GitHub's workflow commands."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from lrviz.auditor import Report
from lrviz.findings import Finding
from lrviz.render import terminal
from lrviz.render.machine import finding_data
from lrviz.version import __version__
from lrviz.words import make_printable

if TYPE_CHECKING:
    from lrviz.catalog import Manual

_ITEMS = "\0"
_IN_MESSAGE = "%\r\n"
_IN_PROPERTY = _IN_MESSAGE + ":,"


def _show_listing(frame: dict[str, Any], items: Iterable[dict[str, Any]]) -> None:
    """JSON with the items in place of `_ITEMS`, a line each: there may be a hundred thousand."""
    head, tail = json.dumps(frame, indent=2).split(json.dumps(_ITEMS))
    indent = re.findall(r"\n *", head)[-1]
    sys.stdout.write(f"{head}[")
    for index, item in enumerate(items):
        sys.stdout.write(f"{',' if index else ''}{indent}  {json.dumps(item)}")
    terminal.echo([f"{indent}]{tail}"])


def _show_findings(report: Report) -> None:
    _show_listing({"findings": _ITEMS}, map(finding_data, report.everything))


def _with_help(finding: Finding) -> str:
    message = make_printable(finding.message)
    return f"{message}\nhelp: {make_printable(finding.help)}" if finding.help else message


def _show_github(report: Report) -> None:
    def escaped(text: str, special: str) -> str:
        return "".join(
            f"%{ord(char):02X}" if char in special else make_printable(char) for char in text
        )

    for finding in report.everything:
        level = "notice" if finding.severity == "note" else finding.severity
        place = {"file": finding.file, "line": finding.line, "col": finding.column}
        is_in_file = os.path.lexists(finding.file)
        named = {**(place if is_in_file else {}), "title": f"lrviz ({finding.rule})"}
        properties = ",".join(f"{k}={escaped(str(v), _IN_PROPERTY)}" for k, v in named.items())
        print(f"::{level} {properties}::{escaped(_with_help(finding), _IN_MESSAGE)}")
    sys.stdout.flush()


def _show_sarif(report: Report) -> None:
    from lrviz.catalog import manuals

    findings = report.everything
    used = {finding.rule for finding in findings}
    said: dict[str, list[Manual]] = {}
    for manual in manuals():
        if manual.id in used:
            said.setdefault(manual.id, []).append(manual)
    driver = {"name": "lrviz", "version": __version__, "rules": [*map(_sarif_rule, said.values())]}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": _ITEMS}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    # GitHub refuses a result without a place, so one in an option goes to the config it was for.
    configs = {
        finding.message: config.file.name
        for config in reversed(report.checked)
        for finding in config.findings
        if finding.span.source.is_override
    }
    uri = cache(_uri)  # a file has many findings
    results = (_sarif_result(f, configs.get(f.message), uri) for f in findings)
    _show_listing({"$schema": schema, "version": "2.1.0", "runs": [run]}, results)


def _sarif_rule(manuals: Sequence[Manual]) -> dict[str, Any]:
    first = manuals[0]
    forms = (f"{manual.scope}: {' '.join(manual.paragraphs)}" for manual in manuals)
    help = "\n\n".join((*forms, f"`lrviz rules {first.id}` shows examples."))
    return {
        "id": first.id,
        "shortDescription": {"text": first.id.replace("-", " ").capitalize()},
        "fullDescription": {"text": first.paragraphs[0]},  # GitHub takes 1,024 characters
        "help": {"text": help, "markdown": help},
    }


def _uri(file: str) -> str:
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))


def _sarif_result(
    finding: Finding, config: str | None, uri: Callable[[str], str]
) -> dict[str, Any]:
    file, line, column = finding.file, finding.line, finding.column
    if finding.span.source.path is None and config:
        file, line, column = config, 1, 1
    region = {"startLine": line, "startColumn": column}
    place = {"artifactLocation": {"uri": uri(file)}, "region": region}
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": _with_help(finding)},
        "locations": [{"physicalLocation": place}],
        "properties": {"key": finding.key, "crash": finding.crash},
    }


REPORTS: dict[str, Callable[[Report], None]] = {
    "json": _show_findings,
    "github": _show_github,
    "sarif": _show_sarif,
}
