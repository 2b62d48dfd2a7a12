"""What the code around a Python config does. Det3D, mmcv and MMEngine share this record."""

import ast
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lrviz.config import Node, with_overrides
from lrviz.trainers.common import Launch, Origin, Plan, Tree, value_of
from lrviz.trainers.openmmlab.code import dataset_code, det3d, mmyolo
from lrviz.trainers.openmmlab.code.classes import CheckoutClass, find_definition
from lrviz.trainers.openmmlab.code.dataset_arguments import DatasetArguments, read_arguments
from lrviz.trainers.openmmlab.code.runner_setup import Setup, read_setup
from lrviz.trainers.openmmlab.code.training import (
    Family,
    MmTraining,
    Question,
    SavedConfig,
    ScriptKeys,
    StartedMmScript,
)
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.command import Command
from lrviz.workspace.folders import folders_above
from lrviz.workspace.installed import search_path
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import nodes_in, statements

_SCRIPTS = ("tools/train.py", "train.py")
# A script imports its own library and those below it: MMRotate's imports mmdet too.
_GENERAL = ("mmseg", "mmdet", "mmcv", "mmengine")


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """Answers about a checkout. What does not depend on the config is read once for all.

    `Traits()` stands for a config outside any checkout, where the stock code is assumed.
    """

    _checkout: Checkout | None = None
    script_name: str = ""  # the train script's path in the checkout
    training: MmTraining = field(default_factory=MmTraining)  # what it does with this config

    @property
    def has_checkout(self) -> bool:
        return self._checkout is not None

    @property
    def root(self) -> Path | None:
        return self._checkout.root if self._checkout else None

    @property
    def library(self) -> str:
        """The package that the train script is for, such as mmrotate. Empty if it shows none."""
        imported = _list_libraries(self._checkout, self.script_name) if self._checkout else []
        special = [name for name in imported if name not in _GENERAL]
        return next(iter(special or [name for name in _GENERAL[:2] if name in imported]), "")

    @property
    def lacks_runner(self) -> bool:
        """Whether the script is for this family, and yet shows no sign of MMEngine's Runner."""
        if self._checkout is None or self.training.is_followed or self.setup.names_runner:
            return False
        return bool(_list_libraries(self._checkout, self.script_name))

    @property
    def setup(self) -> Setup:
        if self._checkout is None:
            return Setup()
        own = self.training.setup_file or (det3d.SETUP if self.library == "det3d" else "")
        return read_setup(self._checkout, (self.script_name, own) if own else (self.script_name,))

    @property
    def det3d_changes(self) -> list[str]:
        """The definitions of Det3D's schedule that differ from CenterPoint's."""
        if self._checkout is None:
            return []
        return det3d.find_changes(self._checkout, self.training.trainer_file)

    def follow(self, root: Node, launch: Launch, keys: ScriptKeys, **flags: Any) -> MmTraining:
        """Follow the script as it trains with a config. `flags` replace the command's, by dest."""
        is_saved = launch.record(SavedConfig) is not None
        is_for_det3d = self.library == "det3d"
        if self._checkout is None or (
            self.library and is_for_det3d != (keys.family is Family.DET3D)
        ):
            return MmTraining()
        if is_saved and keys.family is Family.MMENGINE:
            return MmTraining()  # the Runner saves the config as it gets it
        from lrviz.trainers.openmmlab.code.script.edits import follow_script

        started = launch.record(StartedMmScript)
        gpus = value_of(launch.gpus) or 1
        # Where lrviz is told the GPUs, the command does not show how they are started.
        if gpus > 1 and launch.gpus and launch.gpus.origin is not Origin.COMMAND:
            flags = {"launcher": "pytorch", **flags}
        question = Question(
            family=keys.family,
            watched=keys.watched,
            script=os.path.join(self._checkout.root, self.script_name),
            root=str(self._checkout.root),
            words=started.words if started else None,
            flags=tuple(flags.items()),
            variables=tuple(started.variables.items()) if started else (),
            options=tuple(launch.overrides),
            is_shared=gpus > 1,
            is_saved=is_saved,
        )
        return follow_script(question, _with_run_options(root, launch, keys), keys, gpus)

    def reads(self, section: str, name: str) -> bool:
        """Tell whether any code of the checkout takes this key from this section."""
        return self._checkout is not None and self._checkout.reads(section, name)

    def find_class(self, name: str, stock: Collection[str] = ()) -> CheckoutClass | None:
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

    def dataset_arguments(self, name: str, stock: Collection[str]) -> DatasetArguments:
        """Read what the checkout's class of this name decides about the images that it takes."""
        return read_arguments(self._checkout, name, stock) if self._checkout else DatasetArguments()

    def filter_ignores(self, stock: str, attribute: str) -> bool:
        """Tell whether the checkout's release of a dataset filters without this attribute."""
        if self._checkout is None:
            return False
        return dataset_code.filter_ignores(self._checkout, stock, attribute)

    def refuses_unknown_labels(self, name: str) -> bool:
        """Tell whether a class for DOTA's format looks each label up as MMRotate's does."""
        return self._checkout is None or dataset_code.refuses_unknown_labels(self._checkout, name)

    def changed_loading(self, *stock: str, resampled: str = "") -> list[str]:
        """Name the edited methods with which these stock classes find their samples.

        `resampled` is the class of a dataset that CBGS resamples.
        """
        if self._checkout is None:
            return []
        return dataset_code.changed_methods(self._checkout, stock, resampled)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    assert isinstance(tree.traits, Traits)
    return tree.traits


def find_traits(config: Path | None, launch: Launch) -> Traits:
    """Take the script that the command starts, else the nearest one above the config."""
    around = next(filter(None, map(_traits_at, folders_above(config))), Traits())
    started = launch.record(StartedMmScript)
    if started is None or not os.path.isfile(started.script):
        return around
    script = Path(os.path.abspath(started.script))
    folders = (folder for folder in script.parents if folder.name != "tools")
    own = next(filter(None, map(_traits_at, folders)), None)
    if own is None and around.root in script.parents:
        own = around
    root = own.root if own and own.root else Path.cwd()
    return Traits(checkout_at(root), os.path.relpath(script, root))


def find_installed(command: Command, package: str) -> Traits:
    """Give the traits of the datasets in the package that the command would import."""
    folders = (folder / package / "datasets" for folder in search_path(command))
    found = next(filter(os.path.isdir, folders), None)
    return Traits(checkout_at(found)) if found else Traits()


@remembered
def _traits_at(folder: Path) -> Traits | None:
    checkout = checkout_at(folder)
    scripts = (name for name in _SCRIPTS if _list_libraries(checkout, name))
    return next((Traits(checkout, name) for name in scripts), None)


@remembered
def _list_libraries(checkout: Checkout, script: str) -> list[str]:
    """List the packages of this family that a script imports."""
    modules = []
    for node in nodes_in(statements(checkout, script)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    packages = (module.partition(".")[0] for module in modules)
    return [name for name in packages if name == "det3d" or (name[:2] == "mm" and name != "mmap")]


def _with_run_options(root: Node, launch: Launch, keys: ScriptKeys) -> Node:
    """Let the script see --batch-size and --epochs, since it may compute other keys from them."""
    options = {}
    if launch.batch_size:
        options[keys.batch_key] = launch.batch_size.value // (value_of(launch.gpus) or 1)
    if launch.epochs:
        lengths = (keys.length_key, *keys.aliases)
        options |= {key: launch.epochs.value for key in lengths if key.endswith("epochs")}
    return with_overrides(root, {key: value for key, value in options.items() if root.find(key)})


def has_followed_script(plan: Plan[Any]) -> bool:
    return plan.traits_as(Traits).training.is_followed
