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
    """Print each rule's id and first paragraph, under the trainers that it is for."""
    lines = []
    for scope, group in groupby(manuals, lambda manual: manual.scope):
        lines.append(style(scope, bold=True))
        for manual in group:
            prefix = f"  {manual.id:26} "
            lines += terminal.wrap(manual.paragraphs[0].replace("`", ""), prefix, " " * len(prefix))
        lines.append("")
    terminal.echo([*lines, "`lrviz rules RULE` explains one."])


def show_rule(manuals: Iterable[Manual]) -> None:
    """Print one rule in full, with its examples. It may have a manual for each trainer."""
    blocks = []
    for manual in manuals:
        blocks.append(f"{style(manual.id, bold=True)} ({manual.scope})")
        blocks += ("\n".join(terminal.wrap(paragraph)) for paragraph in manual.paragraphs)
        for sample in manual.samples:
            caption = style("\n".join(terminal.wrap(_make_caption(sample))), bold=True)
            blocks.append(f"{caption}\n{textwrap.indent(sample.text.rstrip(), '  ')}")
    terminal.echo(["\n\n".join(blocks)])


def show_markdown(manuals: Iterable[Manual]) -> None:
    """Print all manuals as the page docs/rules.md."""
    blocks = [_PREFACE]
    for scope, group in groupby(manuals, lambda manual: manual.scope):
        blocks.append(f"## {scope}")
        for manual in group:
            blocks.append(f"### {manual.id}")
            for paragraph in manual.paragraphs:
                blocks.append(textwrap.fill(paragraph, width=100, break_on_hyphens=False))
            for sample in manual.samples:
                blocks += [_make_caption(sample), f"```{sample.language}\n{sample.text}```"]
    terminal.echo(["\n\n".join(blocks)])


def _make_caption(sample: RuleExample) -> str:
    """Return the line above an example, such as "Instead, with `--samples 100`:"."""
    return f"{sample.kind}, with `{sample.options}`:" if sample.options else f"{sample.kind}:"
