"""Which findings the user wants to hear of."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lrviz.findings import Finding, one_per_key

_INLINE = re.compile(r"#\s*lrviz:\s*ignore(?:\[([^\]]*)\]|\s*$)")


class Selection(NamedTuple):
    select: Collection[str] = ()
    ignore: Collection[str] = ()

    def of(self, findings: Iterable[Finding]) -> list[Finding]:
        return one_per_key(filter(self._wants, findings))

    def _wants(self, finding: Finding) -> bool:
        if finding.rule in self.ignore or (self.select and finding.rule not in self.select):
            return False
        if "lrviz:" not in finding.span.source.text:
            return True
        comment = _INLINE.search(finding.span.source.line(finding.line).text)
        if comment is None:
            return True
        return comment[1] is not None and finding.rule not in re.split(r"[,\s]+", comment[1])
