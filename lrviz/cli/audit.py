from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

from lrviz.cli.options import INPUT, format_option, run_options


def _rule_ids(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[str]:
    return [name for text in texts for name in text.replace(",", " ").split()]


@click.command(short_help="Find what would crash, ruin the run or be ignored.")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=INPUT)
@run_options
@click.option("--select", metavar="RULES", multiple=True, callback=_rule_ids, help="Only these.")
@click.option("--ignore", metavar="RULES", multiple=True, callback=_rule_ids, help="All but these.")
@click.option("--strict", is_flag=True, help="Exit with 1 on a warning too.")
@click.option("--fix", is_flag=True, help="Make the edits that leave the intended curve as it is.")
@click.option("--diff", is_flag=True, help="Print those edits, and change nothing.")
@format_option("json", "github", "sarif")
def audit(
    paths: tuple[str, ...],
    select: list[str],
    ignore: list[str],
    strict: bool,
    fix: bool,
    diff: bool,
    format: str,
    **options: Any,
) -> None:
    """Check configs, or the folders that hold them (default: this one), before a launch.

    Exits with 1 on an error, and with 2 if a file cannot be read.

    \b
      lrviz audit config.yaml --samples 3712 && python train.py ...
      lrviz audit cfgs/ --diff
    """
    from lrviz import api
    from lrviz.render.report import show_report

    if diff and format != "text":
        raise click.UsageError(f"--diff and --format {format} both need standard output; use one")
    if (fix or diff) and "-" in paths:
        raise click.UsageError("--fix and --diff need a file, not standard input")
    arguments: Any = (paths, select, ignore, options)
    report = api.report(*arguments)
    if fix or diff:
        from lrviz.auditor import Selection
        from lrviz.auditor.fixes import repairs
        from lrviz.render.repairs import show_diffs, write_repairs

        found = list(repairs(report, Selection(select, ignore)))
        if diff:
            show_diffs(found)
        elif write_repairs(found):
            report = api.report(*arguments)
    show_report(report, format, findings=not diff)
    raise SystemExit(report.status(strict))
