"""The rules' manuals, for the terminal and for docs/rules.md."""

import textwrap
from collections.abc import Iterable
from itertools import groupby

from click import style

from lrviz.catalog import Manual, RuleExample
from lrviz.render import terminal

_PREFACE = """\
# Rules

`lrviz rules RULE` prints the same text. This page is made from the rules' docstrings by
`make docs`, and its examples run as tests."""


def show_index(manuals: Iterable[Manual]) -> None:
    lines = []
    for scope, group in groupby(manuals, lambda manual: manual.scope):
        lines.append(style(scope, bold=True))
        for manual in group:
            lead = f"  {manual.id:26} "
            lines += terminal.wrapped(manual.paragraphs[0].replace("`", ""), lead, " " * len(lead))
        lines.append("")
    terminal.echo([*lines, "`lrviz rules RULE` explains one."])


def show_rule(manuals: Iterable[Manual]) -> None:
    blocks = []
    for manual in manuals:
        blocks.append(f"{style(manual.id, bold=True)} ({manual.scope})")
        blocks += ("\n".join(terminal.wrapped(paragraph)) for paragraph in manual.paragraphs)
        for sample in manual.samples:
            caption = style("\n".join(terminal.wrapped(_caption(sample))), bold=True)
            blocks.append(f"{caption}\n{textwrap.indent(sample.text.rstrip(), '  ')}")
    terminal.echo(["\n\n".join(blocks)])


def show_markdown(manuals: Iterable[Manual]) -> None:
    blocks = [_PREFACE]
    for scope, group in groupby(manuals, lambda manual: manual.scope):
        blocks.append(f"## {scope}")
        for manual in group:
            blocks += [
                f"### {manual.id}",
                *(textwrap.fill(p, 100, break_on_hyphens=False) for p in manual.paragraphs),
            ]
            for sample in manual.samples:
                blocks += [_caption(sample), f"```{sample.language}\n{sample.text}```"]
    terminal.echo(["\n\n".join(blocks)])


def _caption(sample: RuleExample) -> str:
    return f"{sample.kind}, with `{sample.options}`:" if sample.options else f"{sample.kind}:"
