"""Which findings the user wants to hear of."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lrviz.findings import Finding, one_per_key

_INLINE = re.compile(r"# *lrviz: *ignore(?:\[([\w, -]+)\]|(?= *(?:[#\r\n]|$)))")


class RuleSelection(NamedTuple):
    select: Collection[str] = ()
    ignore: Collection[str] = ()

    def of(self, findings: Iterable[Finding]) -> list[Finding]:
        return one_per_key(filter(self._wants, findings))

    def _wants(self, finding: Finding) -> bool:
        if finding.rule in self.ignore or (self.select and finding.rule not in self.select):
            return False
        source = finding.span.source
        comment = "lrviz:" in source.text and _INLINE.search(source.line(finding.line).text)
        return not comment or bool(comment[1] and finding.rule not in re.split("[, ]+", comment[1]))
