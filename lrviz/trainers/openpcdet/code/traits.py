"""The code that will run a config, and what it does otherwise than upstream's.

An answer is read when it is asked for. The modules that parse code are imported only then.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Basis, Launch, Origin, Tree
from lrviz.trainers.openpcdet.code import versions
from lrviz.trainers.openpcdet.code.versions import NEWEST, StartedPcdetScript, Version
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout, checkout_around

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.code.dataset_code import DatasetClass
    from lrviz.trainers.openpcdet.code.training import PcdetTraining


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """Without a checkout, the answers are those of upstream's `version`."""

    version: Version
    label: str  # the version's name, and how it was chosen
    is_named: bool  # by the user, or by a log
    is_read: bool  # the version is the checkout's own
    _checkout: Checkout | None
    _config: Node
    _launch: Launch

    @property
    def has_checkout(self) -> bool:
        return self._checkout is not None

    @property
    def basis(self) -> Basis:
        return Basis.PROVEN if self.is_read else Basis.STOCK

    # The schedule

    @cached_property
    def training(self) -> PcdetTraining | None:
        """What the script does: the one that the command starts, or else the checkout's own."""
        if self.is_named:
            return None
        started = self._launch.record(StartedPcdetScript)
        if started and os.path.isfile(started.path):
            from lrviz.trainers.openpcdet.code.scripts import follow_started

            return follow_started(started, self._config, self._launch)
        return next(self._follow_scripts(), None)

    def _follow_scripts(self) -> Iterator[PcdetTraining]:
        if self._checkout and not self.is_named:
            from lrviz.trainers.openpcdet.code.scripts import follow_script, list_scripts

            for name in list_scripts(self._checkout):
                if training := follow_script(self._checkout, name, self._config, self._launch):
                    yield training

    def find_training_of(self, section: str) -> PcdetTraining | None:
        """Find the script that takes its optimizer from this section of the config."""
        if self.training is None or not self.training.sections:
            return self.training
        is_started = self._launch.record(StartedPcdetScript)
        for training in chain([self.training], () if is_started else self._follow_scripts()):
            if section in training.sections:
                return training.with_section(section)
        return None

    def find_rival(self, fork_keys: Set[str]) -> PcdetTraining | None:
        """Find another script that may be the one for this config, since it names its keys."""
        if self._launch.record(StartedPcdetScript) or not (
            self._checkout and self.training and fork_keys
        ):
            return None
        from lrviz.trainers.openpcdet.code.scripts import find_rival, follow_script

        name = find_rival(self._checkout, self.training.script, fork_keys)
        return follow_script(self._checkout, name, self._config, self._launch) if name else None

    @property
    def builds_own_scheduler(self) -> bool:
        return bool(self.training and not self.training.has_stock_scheduler)

    @property
    def has_unfollowed_builders(self) -> bool:
        """Whether the checkout builds its own scheduler, and no script shows how that is used."""
        if self.training or not (self._checkout and self.is_read):
            return False
        files = (path for path in self._checkout.code if path.parent.name == "optimization")
        return any(
            syntax.definitions(syntax.statements(self._checkout, str(file))) for file in files
        )

    def builds(self, optimizer: str) -> bool:
        """Whether this code has one of the optimizers that lrviz knows."""
        if self._checkout and self.is_read and (names := versions.list_optimizers(self._checkout)):
            return optimizer in names
        return optimizer != COSINE or self.version.has_cosine

    def refuses_optimizer(self, optimizer: str) -> bool:
        """Whether the config's own optimizer, which is one of upstream's, is sure to be refused."""
        if self.training and self.builds_own_scheduler:
            return self.training.stops_before_training and not self.builds(optimizer)
        return not self.builds(optimizer)

    def has_own_optimizer(self, optimizer: str) -> bool:
        """Whether the checkout may build the config's optimizer, which upstream lacks."""
        if self.training and self.builds_own_scheduler:
            return not self.training.stops_before_training
        return self._checkout is not None and self._checkout.names(optimizer)

    @property
    def crashes_stepped(self) -> bool:
        """Whether the loop passes this config's scheduler more than it takes."""
        if self.training and self.builds_own_scheduler:
            return self.training.has_type_error(in_loop=True)
        return self.version.crashes_stepped

    @property
    def crashes_on_warmup(self) -> bool:
        """Whether building this config's warm-up raises an exception."""
        if self.training and self.builds_own_scheduler:
            return self.training.has_type_error(in_loop=False)
        return not self.has_unfollowed_builders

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

    def does_without(self, key: str) -> bool:
        """Whether the code may get by without a key that upstream needs."""
        if self.training and self.builds_own_scheduler:
            return key not in self.training.missing_keys
        return self.has_unfollowed_builders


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
    return Traits(
        version=version,
        label=label,
        is_named=is_named,
        is_read=bool(own),
        _checkout=checkout,
        _config=tree.root,
        _launch=launch,
    )
