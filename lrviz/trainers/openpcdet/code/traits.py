"""The code that will run a config, and what it does otherwise than upstream's.

An answer is read when it is asked for. The modules that parse code are imported only then.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Basis, Launch, Origin, Tree
from lrviz.trainers.openpcdet.code import versions
from lrviz.trainers.openpcdet.code.versions import BUILDERS, LOADERS, LOOP, NEWEST, Version
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.workspace.checkout import Checkout, checkout_around
from lrviz.workspace.memory import remembered

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.code.dataset_code import DatasetClass
    from lrviz.trainers.openpcdet.code.scripts import Sizing


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """Without a checkout, the answers are those of upstream's `version`."""

    version: Version
    label: str  # the version's name, and how it was chosen
    is_named: bool  # by the user, or by a log
    is_read: bool  # the version is the checkout's own
    _checkout: Checkout | None

    @property
    def has_checkout(self) -> bool:
        return self._checkout is not None

    @property
    def basis(self) -> Basis:
        return Basis.PROVEN if self.is_read else Basis.STOCK

    def _text(self, name: str) -> str:
        return self._checkout.uncommented(name) if self._checkout and self.is_read else ""

    # The schedule

    def builds(self, optimizer: str) -> bool:
        """Whether this code has one of the optimizers that lrviz knows."""
        if self._checkout and self._text(BUILDERS):
            return self._checkout.names(optimizer)
        return optimizer != COSINE or self.version.has_cosine

    def has_own_optimizer(self, optimizer: str) -> bool:
        """Whether the checkout compares OPTIMIZER with this name, which upstream lacks."""
        if self._checkout is None:
            return False
        name = re.escape(ascii(optimizer)[1:-1].encode())
        compared = re.compile(rb"(OPTIMIZER|optim\w*)\b[^\n]*['\"]%b['\"]" % name)
        return any(map(compared.search, self._checkout.code.values()))

    @property
    def mends_warmup(self) -> bool:
        """Whether a fork has rewritten the line on which LR_WARMUP crashes."""
        builders = self._text(BUILDERS)
        return bool(builders) and "len(total_iters_each" not in builders

    def find_changed_parts(self, optimizer: str, definitions: tuple[str, ...]) -> list[str]:
        """Name the parts of this optimizer's schedule code that are not upstream's."""
        if not (self._checkout and self.is_read and self.builds(optimizer)):
            return []
        from lrviz.trainers.openpcdet.code.stock_code import changed_parts

        return [*changed_parts(self._checkout, optimizer, definitions), *self._odd_steps()]

    def _odd_steps(self) -> list[str]:
        """The loop's steps of the scheduler that do not pass it the iteration count."""
        steps = re.findall(r"scheduler\.step\([^()\n]*\)?", self._text(LOOP))
        plain = [step for step in steps if re.match(r"[\w.]+\((\w*_)?it(er)?\w* *[,)]", step)]
        return [] if plain else steps[:1]

    # The length of an epoch

    @property
    def drops_last(self) -> bool | None:
        """Whether the training loader drops a last part batch. None if a variable decides."""
        if not (self._checkout and re.search("drop_last *= *[^F ]", self._text(LOADERS))):
            return False
        from lrviz.trainers.openpcdet.code.scripts import drops_last

        return drops_last(self._checkout)

    @property
    def has_other_scripts(self) -> bool:
        """Whether any script sizes its scheduler otherwise than upstream's does."""
        return bool(self._checkout and self.is_read and _has_other_scripts(self._checkout))

    def find_script_sizing(self, started: str | None, fork_keys: Set[str]) -> Sizing | None:
        """Find how the config's script sizes an epoch, if that is not by a loader's batches."""
        if not (self._checkout and self.has_other_scripts):
            return None
        from lrviz.trainers.openpcdet.code.scripts import find_sizing

        return find_sizing(self._checkout, started, fork_keys)

    # The data

    def read_dataset_class(self, name: str, known: tuple[str, ...]) -> DatasetClass:
        """Compare the class that a config names with upstream's, which `known` names."""
        from lrviz.trainers.openpcdet.code.dataset_code import DatasetClass, read_dataset_class

        if self._checkout is None:
            return DatasetClass(name if name in known else "")
        return read_dataset_class(self._checkout, name, known)

    @property
    def finds_databases_as_stock(self) -> bool:
        """Whether gt_sampling looks for DB_INFO_PATH in the dataset's folder."""
        from lrviz.trainers.openpcdet.code.dataset_code import finds_databases_as_stock

        return self._checkout is None or finds_databases_as_stock(self._checkout)

    # The keys

    def names_key(self, name: str) -> bool:
        """Whether any code of the checkout could read this key."""
        return self._checkout is not None and self._checkout.names(name)

    def package_names_key(self, name: str) -> bool:
        """The same for the code outside tools/, which builds the model and the datasets."""
        package = self._checkout.code_beside("tools") if self._checkout else []
        return any(name.encode() in code for code in package)

    def find_unnamed_keys(self, config: Node) -> Iterable[tuple[str, str]]:
        """Find each key that the checkout's code never names, with its look-alike."""
        # A package that is installed from elsewhere may name any key.
        if not (self._checkout and self._checkout.code_beside("tools")):
            return ()
        return self._checkout.unnamed_keys(config)

    def fork_reads(self, name: str) -> bool:
        """Whether the checkout names a stock key elsewhere than upstream does, or more often."""
        if self._checkout is None:
            return False
        return versions.fork_reads(self._checkout, name, self.version)

    def does_without(self, name: str) -> bool:
        """Whether a checkout that holds the builders lacks this key, or has a default for it."""
        if not (self._checkout and self._text(BUILDERS)):
            return False
        return not self._checkout.names(name) or _has_default(self._checkout, name)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """Choose the version: the named one, the checkout's, the installed one, or the newest."""
    checkout = checkout_around(tree.document.source.path, versions.is_checkout)
    given = launch.trainer_version
    is_named = given is not None and given.origin is not Origin.DISK
    own = versions.version_of(checkout) if checkout and not is_named else None
    if own:
        version = own
        label = f"this checkout, {versions.describe(own)}"
    elif given and (is_named or versions.known(given.value)):
        version = versions.version_named(given.value)
        label = version.label
    else:
        version = NEWEST
        label = f"{NEWEST.label}, the newest known"
    return Traits(version, label, is_named=is_named, is_read=bool(own), _checkout=checkout)


@remembered
def _has_default(checkout: Checkout, name: str) -> bool:
    optional = re.compile(rb"(get\(|attr\(\w+, *)['\"]%b['\"]" % name.encode())
    return any(map(optional.search, checkout.code.values()))


@remembered
def _has_other_scripts(checkout: Checkout) -> bool:
    sized = re.compile(rb"total_iters_each_epoch *=(?! *len\(train_loader\) *,)")
    return any(map(sized.search, versions.scripts_in(checkout).values()))
