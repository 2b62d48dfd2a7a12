"""The outcome of an audit, for people."""

from click import style

from lrviz.auditor import Report
from lrviz.findings import count_by_severity
from lrviz.render import terminal
from lrviz.render.diagnostics import format_in_full
from lrviz.words import format_count, join_words


def show_failures(report: Report) -> None:
    """Print to standard error why the audit is incomplete, such as an unreadable file."""
    terminal.echo(format_in_full(report.failures, name_files=True), err=True)


def show_findings(report: Report, fixable: int, *, offers_prune: bool) -> None:
    """Print the findings and their count. `fixable` counts the edits that --fix would make.

    `offers_prune` lets the last line suggest --prune.
    """
    findings = [*report.findings, *report.skipped]
    has_several_files = len(report.checked) + report.left_out > 1
    terminal.echo(format_in_full(findings, name_files=has_several_files))
    show_failures(report)
    if report.checked:
        closing = _summarise_audit(report, fixable, offers_prune=offers_prune)
        terminal.echo(style(line, bold=True) for line in terminal.wrap(closing))


def _summarise_audit(report: Report, fixable: int, *, offers_prune: bool) -> str:
    """Count the configs and the findings, and suggest --fix if any are `fixable`, or --prune."""
    counts = [
        format_count(count, severity)
        for severity, count in count_by_severity(report.findings).items()
    ]
    are_all_fragments = all(config.file.is_fragment for config in report.checked)
    checked = format_count(len(report.checked), "fragment" if are_all_fragments else "config")
    sentences = [f"{checked} checked: {join_words(counts or ['nothing to report'])}."]
    if without_schedule := report.configs_without_schedule:
        sentences.append(
            f"{format_count(len(without_schedule), 'schedule')} could not be simulated."
        )
    if report.left_out:
        sentences.append(f"{format_count(report.left_out, 'file')} could not be checked.")
    if fixable:
        sentences.append(f"--fix can fix {fixable}; --diff shows the edits.")
    elif offers_prune and _has_prunable_keys(report):
        sentences.append("--prune turns ignored keys into comments.")
    return " ".join(sentences)


def _has_prunable_keys(report: Report) -> bool:
    """Tell whether --prune would edit a config. It leaves alone those found in a folder."""
    named_configs = (config for config in report.checked if not config.file.folder)
    return any(finding.prunable for config in named_configs for finding in config.findings)
