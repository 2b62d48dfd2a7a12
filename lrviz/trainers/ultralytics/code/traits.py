"""The code that will run a config, and what it does otherwise than a stock release."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document
from lrviz.source import Source
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.ultralytics.code import package
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.workspace.checkout import Checkout, checkout_around, checkout_at


class StartedByCommand(NamedTuple):
    """A record of a launch that has a command."""

    package_root: Path | None  # the folder that holds the package which the command imports


class ScriptFlags(NamedTuple):
    """A record of the launch: the values of the script's own flags, by their `dest`."""

    values: Mapping[str, Any] | None


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """An answer is read when it is asked for. Without the package at hand, it is the stock one."""

    _checkout: Checkout | None  # it holds the package, cloned or installed
    _config: Source  # it may be the training script

    @property
    def root(self) -> Path | None:
        """The folder that holds the package."""
        return self._checkout.root if self._checkout else None

    @property
    def release(self) -> Release | None:
        return package.release_of(self._checkout) if self._checkout else None

    @property
    def defaults(self) -> Document | None:
        """The package's default.yaml."""
        return package.defaults_of(self._checkout) if self._checkout else None

    @property
    def checked_keys(self) -> Set[str]:
        """The keys and tasks that the package's check of a config names."""
        return package.checked_keys(self._checkout) if self._checkout else frozenset()

    @property
    def changed_line(self) -> int | None:
        """The first line of trainer.py that sets the schedule as no stock release does."""
        return package.changed_line(self._checkout) if self._checkout else None

    @property
    def changes_folder(self) -> bool:
        """Whether the script may change its working folder."""
        return "chdir(" in self._config.text

    def lets_through(self, key: str) -> bool:
        """Whether a fork has added a key, handles it itself, or no longer checks the keys."""
        return self._checkout is not None and package.lets_through(self._checkout, key)

    def names_optimizer(self, name: str) -> bool:
        return self._checkout is not None and package.names_optimizer(self._checkout, name)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    return find_traits(tree.document.source, launch)


def find_traits(config: Source, launch: Launch) -> Traits:
    """Give the traits before the config is loaded, since loading depends on them."""
    started = launch.record(StartedByCommand)
    if started and started.package_root:
        return Traits(checkout_at(started.package_root), config)
    return Traits(checkout_around(config.path, package.holds_package), config)
