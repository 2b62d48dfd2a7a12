"""The code that will run a config, and what it does otherwise than a stock release."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from lrviz.config import Document, detect_language
from lrviz.source import Source
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.ultralytics.code import package
from lrviz.trainers.ultralytics.code.stage import Disk, LaterStage, StartedByCommand, TrainingStage
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.workspace.checkout import Checkout, checkout_at, find_checkout_around


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What lrviz can read from the user's script, and from the package that will run it.

    Each answer is read when it is asked for. Without the package at hand, it is the stock one.
    """

    _checkout: Checkout | None  # it holds the package, cloned or installed
    _config: Source  # it may be the training script
    _launch: Launch

    @property
    def root(self) -> Path | None:
        """The folder that holds the package."""
        return self._checkout.root if self._checkout else None

    @property
    def release(self) -> Release | None:
        """The package's `__version__`, or None if the package is not at hand."""
        return package.read_release(self._checkout) if self._checkout else None

    @property
    def defaults(self) -> Document | None:
        """The package's default.yaml."""
        return package.read_defaults(self._checkout) if self._checkout else None

    @property
    def checked_keys(self) -> Set[str]:
        """The keys and tasks that the package's check of a config names."""
        return package.list_checked_keys(self._checkout) if self._checkout else frozenset()

    @property
    def changed_line(self) -> int | None:
        """The first line of trainer.py that sets the schedule as no stock release does."""
        return package.find_changed_line(self._checkout) if self._checkout else None

    @property
    def stages(self) -> Sequence[TrainingStage]:
        """The script's calls of `train()`. There are none for a YAML file or a `yolo` command."""
        if detect_language(self._config) != "python":
            return ()
        from lrviz.trainers.ultralytics.code.script import read_script

        return read_script(self._config, self._launch).stages

    @property
    def disk(self) -> Disk:
        """What the script does to the files before it trains."""
        later = self._launch.record(LaterStage)
        stages = self.stages
        if not stages:
            return Disk()
        index = later.number - 1 if later else 0
        return stages[index].disk

    @property
    def download_texts(self) -> Set[str]:
        """The texts in the package's code for downloads, where a fork names its own weights."""
        return package.list_download_texts(self._checkout) if self._checkout else frozenset()

    @property
    def yaml_files(self) -> Set[str]:
        """The names of the YAML files in the package."""
        return package.list_yaml_files(self._checkout) if self._checkout else frozenset()

    def lets_through(self, key: str) -> bool:
        """Tell whether a fork has added a key, handles it itself, or no longer checks the keys."""
        return self._checkout is not None and package.lets_through(self._checkout, key)

    def names_optimizer(self, name: str) -> bool:
        """Tell whether the package's trainer.py has this optimizer's name as a string."""
        return self._checkout is not None and package.names_optimizer(self._checkout, name)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    return find_traits(tree.document.source, launch)


def find_traits(config: Source, launch: Launch) -> Traits:
    """Find the package that will run a config: the command's, or else a checkout around it.

    This needs no loaded config, since loading depends on the result.
    """
    started = launch.record(StartedByCommand)
    if started and started.package_root:
        return Traits(checkout_at(started.package_root), config, launch)
    return Traits(find_checkout_around(config.path, package.holds_package), config, launch)
