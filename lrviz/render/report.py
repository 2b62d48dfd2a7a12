"""The outcome of an audit, for people."""

from click import style

from lrviz.auditor import Report
from lrviz.findings import tally
from lrviz.render import terminal
from lrviz.render.diagnostics import in_full
from lrviz.words import format_count, join_words


def show_failures(report: Report) -> None:
    terminal.echo(in_full(report.failures, name_files=True), err=True)


def show_findings(report: Report, fixable: int, *, offers_prune: bool) -> None:
    """Print the findings and their count. `fixable` counts the edits that --fix would make."""
    findings = [*report.findings, *report.skipped]
    terminal.echo(in_full(findings, name_files=len(report.checked) + report.left_out > 1))
    show_failures(report)
    if report.checked:
        closing = _tally(report, fixable, offers_prune=offers_prune)
        terminal.echo(style(line, bold=True) for line in terminal.wrapped(closing))


def _tally(report: Report, fixable: int, *, offers_prune: bool) -> str:
    found = [format_count(amount, kind) for kind, amount in tally(report.findings).items()]
    is_fragments = all(config.file.is_fragment for config in report.checked)
    checked = format_count(len(report.checked), "fragment" if is_fragments else "config")
    sentences = [f"{checked} checked: {join_words(found or ['nothing to report'])}."]
    if report.unsimulated:
        sentences.append(
            f"{format_count(len(report.unsimulated), 'schedule')} could not be simulated."
        )
    if report.left_out:
        sentences.append(f"{format_count(report.left_out, 'file')} could not be checked.")
    named = (config for config in report.checked if not config.file.folder)
    if fixable:
        sentences.append(f"--fix may mend {fixable}; --diff shows how.")
    elif offers_prune and any(finding.prunable for each in named for finding in each.findings):
        sentences.append("--prune turns dead keys into comments.")
    return " ".join(sentences)
