"""The code that will run a config, and what it does otherwise than upstream's."""

import re
from typing import NamedTuple

from lrviz.trainers.common import Basis
from lrviz.trainers.openpcdet.code import versions
from lrviz.trainers.openpcdet.code.versions import BUILDERS, LOADERS, LOOP, Version
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered


class Code(NamedTuple):
    version: Version
    label: str  # and how it was chosen
    checkout: Checkout | None
    is_named: bool  # by the user, or by a log
    is_read: bool  # the version is the checkout's own
    section: str  # the dotted key that holds the optimizer
    subsections: list[str]  # of OPTIMIZATION, each with an optimizer of its own
    inherited: dict[str, str]  # the keys that stand above the section
    fork_keys: list[str]  # in the section: those that upstream lacks and this code may read
    scheduler_keys: list[str]  # those of them that may choose another schedule

    def key(self, name: str) -> str:
        return self.inherited.get(name, f"{self.section}.{name}")

    @property
    def basis(self) -> Basis:
        return Basis.PROVEN if self.is_read else Basis.STOCK

    def _text(self, name: str) -> str:
        return self.checkout.uncommented(name) if self.checkout and self.is_read else ""

    def builds(self, optimizer: str) -> bool:
        """Whether this code has one of the optimizers that lrviz knows."""
        if self.checkout and self._text(BUILDERS):
            return self.checkout.names(optimizer)
        return optimizer != COSINE or self.version.has_cosine

    @property
    def mends_warmup(self) -> bool:
        """Whether a fork has rewritten the line on which LR_WARMUP crashes."""
        builders = self._text(BUILDERS)
        return bool(builders) and "len(total_iters_each" not in builders

    @property
    def odd_steps(self) -> list[str]:
        """The loop's steps of the scheduler that do not pass it the iteration count."""
        steps = re.findall(r"scheduler\.step\([^()\n]*\)?", self._text(LOOP))
        plain = [step for step in steps if re.match(r"[\w.]+\((\w*_)?it(er)?\w* *[,)]", step)]
        return [] if plain else steps[:1]

    @property
    def drops_last(self) -> bool | None:
        if not (self.checkout and re.search("drop_last *= *[^F ]", self._text(LOADERS))):
            return False
        from lrviz.trainers.openpcdet.code.scripts import drops_last

        return drops_last(self.checkout)

    @property
    def has_other_scripts(self) -> bool:
        return bool(self.checkout and self.is_read and _has_other_scripts(self.checkout))

    def does_without(self, name: str) -> bool:
        """Whether a checkout that holds the builders lacks this key, or has a default for it."""
        if not (self.checkout and self._text(BUILDERS)):
            return False
        return not self.checkout.names(name) or _has_default(self.checkout, name)


@remembered
def _has_default(checkout: Checkout, name: str) -> bool:
    optional = re.compile(rb"(get\(|attr\(\w+, *)['\"]%b['\"]" % name.encode())
    return any(map(optional.search, checkout.code.values()))


@remembered
def _has_other_scripts(checkout: Checkout) -> bool:
    """Whether any script sizes its scheduler otherwise than upstream's does."""
    sized = re.compile(rb"total_iters_each_epoch *=(?! *len\(train_loader\) *,)")
    return any(map(sized.search, versions.scripts_in(checkout).values()))
