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
from lrviz.render.machine import finding_to_json
from lrviz.version import __version__
from lrviz.words import make_printable

if TYPE_CHECKING:
    from lrviz.catalog import Manual

_ITEMS = "\0"  # stands in a JSON document for its one long list
# The characters that GitHub's workflow commands must escape.
_SPECIAL_IN_MESSAGE = "%\r\n"
_SPECIAL_IN_PROPERTY = _SPECIAL_IN_MESSAGE + ":,"


def _stream_json(document: dict[str, Any], items: Iterable[dict[str, Any]]) -> None:
    """Print a JSON document, with a list of the items in place of the value `_ITEMS`.

    Each item is written at once, on a line of its own, since there may be a hundred thousand.
    """
    before, after = json.dumps(document, indent=2).split(json.dumps(_ITEMS))
    newline_and_indent = re.findall(r"\n *", before)[-1]
    sys.stdout.write(f"{before}[")
    separator = ""
    for item in items:
        sys.stdout.write(f"{separator}{newline_and_indent}  {json.dumps(item)}")
        separator = ","
    terminal.echo([f"{newline_and_indent}]{after}"])


def _show_json(report: Report) -> None:
    """Print all findings of an audit as one JSON object."""
    _stream_json({"findings": _ITEMS}, map(finding_to_json, report.all_findings))


def _join_message_and_help(finding: Finding) -> str:
    message = make_printable(finding.message)
    return f"{message}\nhelp: {make_printable(finding.help)}" if finding.help else message


def _show_github(report: Report) -> None:
    """Print each finding as a workflow command, which GitHub Actions turns into an annotation."""
    for finding in report.all_findings:
        level = "notice" if finding.severity == "note" else finding.severity
        properties: dict[str, object] = {}
        if os.path.lexists(finding.file):
            properties = {"file": finding.file, "line": finding.line, "col": finding.column}
        properties["title"] = f"lrviz ({finding.rule})"
        assignments = ",".join(
            f"{name}={_percent_encode(str(value), _SPECIAL_IN_PROPERTY)}"
            for name, value in properties.items()
        )
        message = _percent_encode(_join_message_and_help(finding), _SPECIAL_IN_MESSAGE)
        print(f"::{level} {assignments}::{message}")
    sys.stdout.flush()


def _percent_encode(text: str, special: str) -> str:
    """Write each character that is in `special` as %XX, and make the others safe to print."""
    return "".join(
        f"%{ord(char):02X}" if char in special else make_printable(char) for char in text
    )


def _show_sarif(report: Report) -> None:
    """Print an audit as a SARIF log, with the manuals of the rules that have findings."""
    findings = report.all_findings
    rules = _describe_sarif_rules({finding.rule for finding in findings})
    driver = {"name": "lrviz", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": _ITEMS}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"

    # GitHub refuses a result without a place, so one in an option goes to the config it was for.
    # The report keeps one copy of equal findings, so each is traced to the first config with it.
    config_by_message: dict[str, str] = {}
    for config in report.checked:
        for finding in config.findings:
            if finding.span.source.is_override:
                config_by_message.setdefault(finding.message, config.file.name)
    to_uri = cache(_to_uri)  # a file has many findings
    results = (
        _make_sarif_result(finding, config_by_message.get(finding.message), to_uri)
        for finding in findings
    )
    _stream_json({"$schema": schema, "version": "2.1.0", "runs": [run]}, results)


def _describe_sarif_rules(rule_ids: set[str]) -> list[dict[str, Any]]:
    """Return SARIF's description of each of these rules, in the catalog's order."""
    from lrviz.catalog import list_manuals

    manuals_by_id: dict[str, list[Manual]] = {}
    for manual in list_manuals():
        if manual.id in rule_ids:
            manuals_by_id.setdefault(manual.id, []).append(manual)
    return [_describe_sarif_rule(manuals_of_rule) for manuals_of_rule in manuals_by_id.values()]


def _describe_sarif_rule(manuals: Sequence[Manual]) -> dict[str, Any]:
    """Return SARIF's description of one rule, from the manuals that it has for its trainers."""
    first = manuals[0]
    paragraphs = [f"{manual.scope}: {' '.join(manual.paragraphs)}" for manual in manuals]
    help_text = "\n\n".join((*paragraphs, f"`lrviz rules {first.id}` shows examples."))
    return {
        "id": first.id,
        "shortDescription": {"text": first.id.replace("-", " ").capitalize()},
        "fullDescription": {"text": first.paragraphs[0]},  # GitHub takes 1,024 characters
        "help": {"text": help_text, "markdown": help_text},
    }


def _to_uri(file: str) -> str:
    """Return a file's URI, which is relative if the file is inside the working folder."""
    path = Path(file)
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))


def _make_sarif_result(
    finding: Finding, config_file: str | None, to_uri: Callable[[str], str]
) -> dict[str, Any]:
    """Return a finding as a SARIF result. One in no file goes to the top of `config_file`."""
    if finding.span.source.path is None and config_file:
        file = config_file
        region = {"startLine": 1, "startColumn": 1}
    else:
        file = finding.file
        region = {"startLine": finding.line, "startColumn": finding.column}
    place = {"artifactLocation": {"uri": to_uri(file)}, "region": region}
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": _join_message_and_help(finding)},
        "locations": [{"physicalLocation": place}],
        "properties": {"key": finding.key, "crash": finding.crash},
    }


REPORTS: dict[str, Callable[[Report], None]] = {
    "json": _show_json,
    "github": _show_github,
    "sarif": _show_sarif,
}
