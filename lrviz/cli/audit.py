from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from lrviz.cli.options import INPUT, format_option, parse_rule_ids, run_options

if TYPE_CHECKING:
    from lrviz.auditor import Report
    from lrviz.auditor.fixes import Fixes


@click.command(short_help="Find keys that are ignored, crash the trainer or waste the run.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=INPUT)
@run_options(
    {
        "--samples": "The number of training samples. Without it, "
        "the checks that count iterations are skipped."
    }
)
@click.option(
    "--select",
    metavar="RULES",
    multiple=True,
    callback=parse_rule_ids,
    help="Report only these rules. Separate them by commas.",
)
@click.option(
    "--ignore",
    metavar="RULES",
    multiple=True,
    callback=parse_rule_ids,
    help="Do not report these rules.",
)
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@click.option("--fix", is_flag=True, help="Correct values that YAML misreads, such as 3e-3.")
@click.option(
    "--prune", is_flag=True, help="Turn the ignored keys of the named files into comments."
)
@click.option(
    "--diff", is_flag=True, help="Print the edits of --fix or --prune, and change no file."
)
@format_option("json", "github", "sarif")
def audit(
    paths: tuple[str, ...],
    select: list[str],
    ignore: list[str],
    strict: bool,
    fix: bool,
    prune: bool,
    diff: bool,
    format: str,
    **options: Any,
) -> None:
    """Find keys that are ignored, that crash the trainer, or that waste the run.

    PATH is a config or a folder of configs. The default is the current folder. The exit status is 1
    if there is an error, and 2 if a file cannot be read or no config was found.

    \b
      lrviz audit config.yaml --samples 3712 && python train.py ...
      lrviz audit cfgs/ --fix --diff
      lrviz audit config.yaml --prune
    """
    from lrviz import api
    from lrviz.render.progress import progress
    from lrviz.render.report import show_failures, show_findings

    if diff and not prune:
        fix = True  # --diff alone stands for --fix --diff
    if diff and format != "text":
        raise click.UsageError(f"--diff and --format {format} both need standard output; use one")
    if (fix or prune) and "-" in paths:
        raise click.UsageError("--fix, --prune and --diff need a file, not standard input")
    if prune and all(map(os.path.isdir, paths)):
        raise click.UsageError("--prune does not take a folder; name each file to edit")

    def run_audit() -> Report:
        with progress("Auditing") as advance:
            return api.make_report(paths, select, ignore, options, advance)

    report = run_audit()
    is_written = True
    if fix or prune:
        from lrviz.render.repairs import show_diffs, show_spared, write_repairs

        flags = " ".join(flag for flag, is_on in (("--fix", fix), ("--prune", prune)) if is_on)
        repairs, spared = _plan_fixes(report, fix=fix, prune=prune)
        show_spared(spared)
        if diff:
            show_diffs(repairs, flags)
        else:
            is_written = write_repairs(repairs, flags)
            if repairs:
                report = run_audit()
    if format != "text":
        from lrviz.render.formats import REPORTS

        REPORTS[format](report)
    if format != "text" or diff:
        show_failures(report)
    else:
        fixable = 0 if fix else _count_fixable_keys(report)
        show_findings(report, fixable, offers_prune=not prune)
    raise SystemExit(report.status(strict) if is_written else 2)


def _count_fixable_keys(report: Report) -> int:
    """Count the keys that --fix would rewrite."""
    if not any(finding.fix for finding in report.findings):
        return 0
    repairs = _plan_fixes(report, fix=True, prune=False).repairs
    return sum(len(repair.fixed) for repair in repairs if not repair.obstacle)


def _plan_fixes(report: Report, *, fix: bool, prune: bool) -> Fixes:
    """Work out what --fix and --prune would do, behind a progress bar."""
    from lrviz.auditor.fixes import plan_fixes
    from lrviz.render.progress import progress

    with progress("Trying the edits"):
        return plan_fixes(report, fix=fix, prune=prune)
