"""The outcome of an audit, for people."""

from click import style

from lrviz.auditor import Report
from lrviz.findings import tally
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.words import count, listed


def show_failures(report: Report) -> None:
    terminal.echo(in_full(report.failures, name_files=True), err=True)


def show_findings(report: Report, mendable: int) -> None:
    """`mendable` is the number of edits that --fix would make."""
    findings = [*report.findings, *report.skipped]
    terminal.echo(in_full(findings, name_files=len(report.checked) + report.left_out > 1))
    show_failures(report)
    if report.checked:
        terminal.echo(style(line, bold=True) for line in terminal.wrapped(_tally(report, mendable)))


def _tally(report: Report, mendable: int) -> str:
    found = [count(amount, kind) for kind, amount in tally(report.findings).items()]
    is_fragments = all(config.file.is_fragment for config in report.checked)
    checked = count(len(report.checked), "fragment" if is_fragments else "config")
    sentences = [f"{checked} checked: {listed(found or ['nothing to report'])}."]
    if report.declined:
        sentences.append(f"{count(len(report.declined), 'schedule')} could not be simulated.")
    if report.left_out:
        sentences.append(f"{count(report.left_out, 'file')} could not be checked.")
    if mendable:
        sentences.append(f"--fix may mend {mendable}; --diff shows how.")
    elif any(f.prunable for c in report.checked if not c.file.folder for f in c.findings):
        sentences.append("--prune turns dead keys into comments.")
    return " ".join(sentences)
