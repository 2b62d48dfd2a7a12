"""The outcome of an audit, in the chosen format."""

from __future__ import annotations

from collections import Counter

from click import style

from lrviz.auditor import Report
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.words import count, listed


def show_report(report: Report, format: str, *, findings: bool = True) -> None:
    terminal.echo(in_full(report.unreadable), err=True)
    if format != "text":
        from lrviz.render import machine

        machine.FINDINGS[format]([*report.unreadable, *report.findings])
    elif findings and (report.runs or not report.unreadable):
        terminal.echo([*in_full(report.findings), *_tally(report)])


def _tally(report: Report) -> list[str]:
    if not report.runs:
        return ["No training config was found."]
    tally = Counter(finding.severity for finding in report.findings)
    found = [count(tally[kind], kind) for kind in ("error", "warning", "note") if tally[kind]]
    text = f"{count(len(report.runs), 'config')} checked: {listed(found or ['nothing to report'])}."
    if report.unreadable:
        text += f" {count(len(report.unreadable), 'file')} could not be read."
    if fixable := sum(bool(f.fix or (f.prunable and f.removable)) for f in report.findings):
        text += f" --fix may mend {fixable}; --diff shows how."
    return [style(line, bold=True) for line in terminal.wrapped(text)]
