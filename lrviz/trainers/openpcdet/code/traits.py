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
from lrviz.workspace.checkout import Checkout, find_checkout_around

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.code.dataset_code import DatasetClass
    from lrviz.trainers.openpcdet.code.training import PcdetTraining


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What the user's OpenPCDet does. Without a checkout, the answers are those of `version`."""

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
        """What the claim of a crash rests on: the checkout's own code, or else upstream's."""
        return Basis.PROVEN if self.is_read else Basis.STOCK

    # The schedule

    @cached_property
    def training(self) -> PcdetTraining | None:
        """What the script does: the one that the command starts, or else the checkout's likeliest.

        None if no script can be followed, or if the user has named a version of upstream.
        """
        if self.is_named:
            return None
        started = self._launch.record(StartedPcdetScript)
        if started and os.path.isfile(started.path):
            from lrviz.trainers.openpcdet.code.scripts import follow_started

            return follow_started(started, self._config, self._launch)
        return next(self._follow_scripts(), None)

    def _follow_scripts(self) -> Iterator[PcdetTraining]:
        """Follow each script of the checkout that trains, the likeliest first."""
        if self._checkout and not self.is_named:
            from lrviz.trainers.openpcdet.code.scripts import follow_script, list_scripts

            for name in list_scripts(self._checkout):
                if training := follow_script(self._checkout, name, self._config, self._launch):
                    yield training

    def find_training_of(self, section: str) -> PcdetTraining | None:
        """Find the script that takes its optimizer from this section of the config."""
        if self.training is None or not self.training.sections:
            return self.training
        has_command = self._launch.record(StartedPcdetScript) is not None
        other_scripts = () if has_command else self._follow_scripts()
        for training in chain([self.training], other_scripts):
            if section in training.sections:
                return training.with_section(section)
        return None

    def find_rival(self, fork_keys: Set[str]) -> PcdetTraining | None:
        """Find another script that may be the one for this config, since it names its `fork_keys`.

        Return None if there is none, or if the launch's command says which script runs.
        """
        if self._launch.record(StartedPcdetScript):
            return None
        if not (self._checkout and self.training and fork_keys):
            return None
        from lrviz.trainers.openpcdet.code.scripts import find_rival, follow_script

        name = find_rival(self._checkout, self.training.script, fork_keys)
        return follow_script(self._checkout, name, self._config, self._launch) if name else None

    @property
    def builds_own_scheduler(self) -> bool:
        """Whether a script was followed through the checkout's own code for the scheduler."""
        return bool(self.training and not self.training.has_stock_scheduler)

    @property
    def has_unfollowed_builders(self) -> bool:
        """Whether the checkout builds its own scheduler, and no script shows how that is used."""
        if self.training or not (self._checkout and self.is_read):
            return False
        files = (path for path in self._checkout.code if path.parent.name == "optimization")
        from lrviz.workspace import syntax  # only a checkout needs it

        return any(
            syntax.index_definitions(syntax.parse_statements(self._checkout, str(file)))
            for file in files
        )

    def builds(self, optimizer: str) -> bool:
        """Tell whether the user's code can build one of upstream's optimizers, given by name."""
        if self._checkout and self.is_read:
            names = versions.list_optimizers(self._checkout)
            if names:
                return optimizer in names
        return optimizer != COSINE or self.version.has_cosine

    def refuses_optimizer(self, optimizer: str) -> bool:
        """Tell whether the user's code is sure to refuse the config's optimizer, a stock one."""
        if self.training and self.builds_own_scheduler:
            return self.training.stops_before_training and not self.builds(optimizer)
        return not self.builds(optimizer)

    def has_own_optimizer(self, optimizer: str) -> bool:
        """Tell whether the checkout may build the config's optimizer, which upstream lacks."""
        if self.training and self.builds_own_scheduler:
            return not self.training.stops_before_training
        return self._checkout is not None and self._checkout.names(optimizer)

    @property
    def crashes_stepped(self) -> bool:
        """Whether the loop crashes by passing `scheduler.step` more arguments than it takes."""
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
        """Compare the dataset class `name` with upstream's classes, whose names are `known`."""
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
        """Tell whether any code of the checkout names this config key, and so could read it."""
        return self._checkout is not None and self._checkout.names(name)

    def package_names_key(self, name: str) -> bool:
        """Tell whether the code outside tools/, of the model and the datasets, names this key."""
        package = self._checkout.list_code_outside("tools") if self._checkout else []
        return any(name.encode() in code for code in package)

    def find_unnamed_keys(self, config: Node) -> Iterable[tuple[str, str]]:
        """Find each dotted key that the checkout's code never names, with a similar one or ""."""
        # A package that is installed from elsewhere may name any key.
        if not (self._checkout and self._checkout.list_code_outside("tools")):
            return ()
        return self._checkout.unnamed_keys(config)

    def fork_reads(self, name: str) -> bool:
        """Tell whether the checkout names a stock key elsewhere than upstream, or more often."""
        if self._checkout is None:
            return False
        return versions.fork_reads(self._checkout, name, self.version)

    def does_without(self, key: str) -> bool:
        """Tell whether the user's code may run without a key that upstream needs."""
        if self.training and self.builds_own_scheduler:
            return key not in self.training.missing_keys
        return self.has_unfollowed_builders


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """Find the code that will run a config.

    Its version is the first of these: the one that the user names, that of the checkout around
    the config, the installed one, and the newest.
    """
    checkout = find_checkout_around(tree.document.source.path, versions.is_checkout)
    given = launch.trainer_version
    is_named = given is not None and given.origin is not Origin.DISK
    checkout_version = versions.read_version(checkout) if checkout and not is_named else None
    if checkout_version:
        version = checkout_version
        label = f"this checkout, {versions.describe(version)}"
    elif given and (is_named or versions.look_up_version(given.value)):
        version = versions.parse_version(given.value)
        label = version.label
    else:
        version = NEWEST
        label = f"{NEWEST.label}, the newest known"
    return Traits(
        version=version,
        label=label,
        is_named=is_named,
        is_read=bool(checkout_version),
        _checkout=checkout,
        _config=tree.root,
        _launch=launch,
    )
