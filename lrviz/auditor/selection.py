"""Which findings the user wants to hear of."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from lrviz.findings import Finding, one_per_key
from lrviz.source import Source, Span

_INLINE = re.compile(r"# *lrviz: *ignore(?:\[([\w, -]+)\]|(?= *(?:[#\r\n]|$)))")


class Selection(NamedTuple):
    select: Collection[str] = ()
    ignore: Collection[str] = ()

    def of(self, findings: Iterable[Finding]) -> list[Finding]:
        return one_per_key(filter(self._wants, findings))

    def _wants(self, finding: Finding) -> bool:
        if finding.rule in self.ignore or (self.select and finding.rule not in self.select):
            return False
        silenced = _silenced(finding.span.source).get(finding.line, [])
        return silenced is not None and finding.rule not in silenced


@lru_cache(maxsize=16)
def _silenced(source: Source) -> dict[int, list[str] | None]:
    """The rules that each line's comment silences; None for all."""
    return {
        Span(source, *comment.span()).line: re.split("[, ]+", comment[1]) if comment[1] else None
        for comment in _INLINE.finditer(source.text)
    }
