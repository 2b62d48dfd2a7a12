"""Which findings the user wants to hear of."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from lrviz.findings import Finding, keep_gravest_per_key

_IGNORE_COMMENT = re.compile(r"# *lrviz: *ignore(?:\[([\w, -]+)\]|(?= *(?:[#\r\n]|$)))")


class RuleSelection(NamedTuple):
    """The rule ids of `--select` and `--ignore`. An empty `select` stands for all rules."""

    select: Collection[str] = ()
    ignore: Collection[str] = ()

    def of(self, findings: Iterable[Finding]) -> list[Finding]:
        """Return the selected findings that no comment ignores: the gravest one of each key."""
        return keep_gravest_per_key(filter(self._is_wanted, findings))

    def _is_wanted(self, finding: Finding) -> bool:
        """Tell whether the finding's rule is selected, and no comment on its line ignores it."""
        if finding.rule in self.ignore or (self.select and finding.rule not in self.select):
            return False
        source = finding.span.source
        if "lrviz:" not in source.text:  # far quicker than finding the line
            return True
        comment = _IGNORE_COMMENT.search(source.line(finding.line).text)
        if comment is None:
            return True
        ignored_rules = comment[1]
        if not ignored_rules:  # a bare "ignore" is for every rule
            return False
        return finding.rule not in re.split("[, ]+", ignored_rules)
