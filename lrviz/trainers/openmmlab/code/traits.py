"""What the code around a Python config does. Det3D, mmcv and MMEngine share this record."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.openmmlab.code import dataset_code, mmyolo, runner_setup
from lrviz.trainers.openmmlab.code.classes import Class, find_definition
from lrviz.trainers.openmmlab.code.dataset_arguments import Arguments, read_arguments
from lrviz.trainers.openmmlab.code.runner_setup import Det3dSetup, Edit, MmcvSetup, MmengineSetup
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered

_SCRIPTS = ("tools/train.py", "train.py")
_IMPORT = re.compile(r"^ *(?:from|import) (mm[a-z3]+|det3d)\b", re.MULTILINE)
# A script imports its own library and those below it: MMRotate's imports mmdet too.
_GENERAL = ("mmseg", "mmdet", "mmcv", "mmengine")


@dataclass(frozen=True)
class Traits:
    """Answers about a checkout. Each is read when it is first asked for.

    `Traits()` stands for a config outside any checkout, where the stock code is assumed.
    """

    _checkout: Checkout | None = None
    script_name: str = ""  # the train script's path in the checkout

    @property
    def has_checkout(self) -> bool:
        return self._checkout is not None

    @property
    def root(self) -> Path | None:
        return self._checkout.root if self._checkout else None

    @cached_property
    def library(self) -> str:
        """The package that the train script is for, such as mmrotate. Empty if it shows none."""
        imported: list[str] = _IMPORT.findall(self._script)
        special = [name for name in imported if name not in _GENERAL]
        return next(iter(special or [name for name in _GENERAL[:2] if name in imported]), "")

    @cached_property
    def mmcv(self) -> MmcvSetup | None:
        return runner_setup.read_mmcv_setup(self._setup) if self._checkout else None

    @cached_property
    def mmengine(self) -> MmengineSetup | None:
        return runner_setup.read_mmengine_setup(self._setup) if self._checkout else None

    @cached_property
    def det3d(self) -> Det3dSetup | None:
        return runner_setup.read_det3d_setup(self._setup) if self._checkout else None

    @cached_property
    def det3d_changes(self) -> list[str]:
        """The definitions and files of Det3D's schedule that differ from CenterPoint's."""
        return runner_setup.find_det3d_changes(self._checkout) if self._checkout else []

    @property
    def sets_gpus_in_one_process(self) -> bool:
        """Whether the train script sets cfg.gpus also for a run that is not distributed."""
        return bool(re.search(r"cfg\.gpus = (1|args)", self._script))

    def script_reads(self, name: str) -> bool:
        """Tell whether the train script reads this top-level key."""
        return bool(re.search(rf"cfg\.(get\(.)?{re.escape(name)}\b", self._script))

    def reads(self, section: str, name: str) -> bool:
        """Tell whether any code of the checkout takes this key from this section."""
        return self._checkout is not None and self._checkout.reads(section, name)

    def edits_of(self, keys: Collection[str]) -> list[Edit]:
        """List where the training code sets one of these keys, or a key inside them."""
        inside = tuple(f"{key}." for key in keys)
        return [edit for edit in self._edits if f"{edit.key}.".startswith(inside)]

    def find_class(self, name: str, stock: Collection[str] = ()) -> Class | None:
        """Find a class of the checkout. Those in `stock` count as a library's, even if here."""
        if self._checkout is None:
            return None
        definition = find_definition(self._checkout, name, stock)
        return definition.summary if definition else None

    def changed_in_mmyolo(self, name: str) -> list[str]:
        """Name what the checkout has edited of one of MMYOLO's hooks or optimizer constructors."""
        return mmyolo.find_changes(self._checkout, name) if self._checkout else []

    def stock_dataset(self, name: str, known: Collection[str]) -> str:
        """Name the one of `known` whose way of loading this class keeps, or '' if there is none."""
        if self._checkout is None:
            return name if name in known else ""
        return dataset_code.find_stock_class(self._checkout, name, known)

    def dataset_arguments(self, name: str, stock: Collection[str]) -> Arguments:
        """Read what the checkout's class of this name decides about the images that it takes."""
        return read_arguments(self._checkout, name, stock) if self._checkout else Arguments()

    def filter_ignores(self, stock: str, attribute: str) -> bool:
        """Tell whether the checkout's release of a dataset filters without this attribute."""
        if self._checkout is None:
            return False
        return dataset_code.filter_ignores(self._checkout, stock, attribute)

    def changed_loading(self, *stock: str, resampled: str = "") -> list[str]:
        """Name the edited methods with which these stock classes find their samples.

        `resampled` is the class of a dataset that CBGS resamples.
        """
        if self._checkout is None:
            return []
        return dataset_code.changed_methods(self._checkout, stock, resampled)

    @cached_property
    def _script(self) -> str:
        return self._checkout.text(self.script_name) if self._checkout else ""

    @cached_property
    def _setup(self) -> str:
        if self._checkout is None:
            return ""
        return runner_setup.read_setup_text(self._checkout, self.script_name)

    @cached_property
    def _edits(self) -> list[Edit]:
        return runner_setup.find_edits(self._checkout, self.script_name) if self._checkout else []


def read_traits(tree: Tree, launch: Launch) -> Traits:
    return find_traits(tree.document.source.path)


def find_traits(config: Path | None) -> Traits:
    """Take the nearest folder above the config that has a train script of this family."""
    return next(filter(None, map(_traits_at, folders_above(config))), Traits())


@remembered
def _traits_at(folder: Path) -> Traits | None:
    checkout = checkout_at(folder)
    scripts = (name for name in _SCRIPTS if _IMPORT.search(checkout.text(name)))
    return next((Traits(checkout, name) for name in scripts), None)
