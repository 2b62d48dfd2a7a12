"""What the code around a Python config does. Det3D, mmcv and MMEngine share this record."""

import ast
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lrviz.config import Node, with_overrides
from lrviz.trainers.common import Launch, Origin, Plan, Tree, value_of
from lrviz.trainers.openmmlab.code import dataset_code, det3d, mmyolo
from lrviz.trainers.openmmlab.code.classes import CheckoutClass, find_definition
from lrviz.trainers.openmmlab.code.dataset_arguments import DatasetArguments, read_arguments
from lrviz.trainers.openmmlab.code.runner_setup import SetupFacts, read_setup
from lrviz.trainers.openmmlab.code.training import (
    Family,
    MmTraining,
    SavedConfig,
    ScriptKeys,
    ScriptRequest,
    StartedMmScript,
)
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.command import Command
from lrviz.workspace.folders import list_folders_above
from lrviz.workspace.installed import list_search_path
from lrviz.workspace.memory import remember
from lrviz.workspace.syntax import nodes_in, parse_statements

_SCRIPTS = ("tools/train.py", "train.py")
# A script imports its own library and those below it: MMRotate's imports mmdet too.
_GENERAL_LIBRARIES = ("mmseg", "mmdet", "mmcv", "mmengine")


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
        if self._checkout is None:
            return ""
        imported = _list_libraries(self._checkout, self.script_name)
        for name in imported:
            if name not in _GENERAL_LIBRARIES:
                return name
        return next((name for name in ("mmseg", "mmdet") if name in imported), "")

    @property
    def lacks_runner(self) -> bool:
        """Whether the script imports a library of this family, yet never uses a runner."""
        if self._checkout is None or self.training.is_followed or self.setup.names_runner:
            return False
        return bool(_list_libraries(self._checkout, self.script_name))

    @property
    def setup(self) -> SetupFacts:
        """Facts from the train script, and from the checkout's file that sets the runner up."""
        if self._checkout is None:
            return SetupFacts()
        files = [self.script_name]
        if self.training.own_setup:
            files.append(self.training.own_setup.file)
        elif self.library == "det3d":
            files.append(det3d.SETUP)
        return read_setup(self._checkout, tuple(files))

    @property
    def det3d_changes(self) -> list[str]:
        """The definitions of Det3D's schedule that differ from CenterPoint's."""
        if self._checkout is None:
            return []
        return det3d.find_changes(self._checkout, self.training.classes.trainer_file)

    def follow(self, root: Node, launch: Launch, keys: ScriptKeys, **flags: Any) -> MmTraining:
        """Find what the train script does to the config `root` in this launch.

        `flags` replace the values of the command's flags, by argparse's dest. The result is empty
        if there is no script, or if it is for another trainer than `keys` are.
        """
        is_saved = launch.record(SavedConfig) is not None
        if self._checkout is None:
            return MmTraining()
        is_det3d_script = self.library == "det3d"
        is_det3d_config = keys.family is Family.DET3D
        if self.library and is_det3d_script != is_det3d_config:
            return MmTraining()
        if is_saved and keys.family is Family.MMENGINE:
            return MmTraining()  # the Runner saves the config as it gets it
        from lrviz.trainers.openmmlab.code.script.edits import follow_script

        started = launch.record(StartedMmScript)
        gpus = value_of(launch.gpus) or 1
        # Where lrviz is told the GPUs, the command does not show how they are started.
        if gpus > 1 and launch.gpus and launch.gpus.origin is not Origin.COMMAND:
            flags = {"launcher": "pytorch", **flags}
        request = ScriptRequest(
            family=keys.family,
            watched=keys.watched,
            script=os.path.join(self._checkout.root, self.script_name),
            root=str(self._checkout.root),
            words=started.words if started else None,
            flags=tuple(flags.items()),
            variables=tuple(started.variables.items()) if started else (),
            options=tuple(launch.overrides),
            is_distributed=gpus > 1,
            is_saved=is_saved,
        )
        return follow_script(request, _with_run_options(root, launch, keys), keys, gpus)

    def reads(self, section: str, name: str) -> bool:
        """Tell whether any code of the checkout takes this key from this section."""
        return self._checkout is not None and self._checkout.reads(section, name)

    def find_class(self, name: str, stock: Collection[str] = ()) -> CheckoutClass | None:
        """Find a class of the checkout. Those in `stock` count as a library's, even if here."""
        if self._checkout is None:
            return None
        definition = find_definition(self._checkout, name, stock)
        return definition.summary if definition else None

    def list_mmyolo_changes(self, name: str) -> list[str]:
        """Name what the checkout has edited of one of MMYOLO's hooks or optimizer constructors."""
        return mmyolo.find_changes(self._checkout, name) if self._checkout else []

    def find_stock_dataset(self, name: str, known: Collection[str]) -> str:
        """Return the stock class in `known` that loads as the class `name` does, or ''."""
        if self._checkout is None:
            return name if name in known else ""
        return dataset_code.find_stock_class(self._checkout, name, known)

    def read_dataset_arguments(self, name: str, stock: Collection[str]) -> DatasetArguments:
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

    def list_changed_loading(self, *stock: str, resampled: str = "") -> list[str]:
        """Name the edited methods with which these stock classes find their samples.

        `resampled` is the class of a dataset that CBGS resamples.
        """
        if self._checkout is None:
            return []
        return dataset_code.list_changed_methods(self._checkout, stock, resampled)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """Return the traits that the loading of the config has found already."""
    assert isinstance(tree.traits, Traits)
    return tree.traits


def find_traits(config: Path | None, launch: Launch) -> Traits:
    """Find the train script and its checkout: the command's, else the nearest above the config."""
    around_config = _find_nearest_traits(list_folders_above(config)) or Traits()
    started = launch.record(StartedMmScript)
    if started is None or not os.path.isfile(started.script):
        return around_config
    script = Path(os.path.abspath(started.script))
    folders = (folder for folder in script.parents if folder.name != "tools")
    around_script = _find_nearest_traits(folders)
    if around_script is None and around_config.root in script.parents:
        around_script = around_config
    root = around_script.root if around_script and around_script.root else Path.cwd()
    return Traits(checkout_at(root), os.path.relpath(script, root))


def find_installed(command: Command, package: str) -> Traits:
    """Give the traits of the datasets in the package that the command would import."""
    folders = (folder / package / "datasets" for folder in list_search_path(command))
    datasets = next(filter(os.path.isdir, folders), None)
    return Traits(checkout_at(datasets)) if datasets else Traits()


def _find_nearest_traits(folders: Iterable[Path]) -> Traits | None:
    """Return the traits of the first folder that has a train script of this family."""
    for folder in folders:
        if traits := _read_traits_at(folder):
            return traits
    return None


@remember
def _read_traits_at(folder: Path) -> Traits | None:
    """Return the traits of a folder as a checkout. None if it has no script of this family."""
    checkout = checkout_at(folder)
    for script in _SCRIPTS:
        if _list_libraries(checkout, script):
            return Traits(checkout, script)
    return None


@remember
def _list_libraries(checkout: Checkout, script: str) -> list[str]:
    """List the packages of this family that a script imports."""
    modules = []
    for node in nodes_in(parse_statements(checkout, script)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.append(node.module)
    packages = (module.partition(".")[0] for module in modules)
    return [name for name in packages if name == "det3d" or (name[:2] == "mm" and name != "mmap")]


def _with_run_options(root: Node, launch: Launch, keys: ScriptKeys) -> Node:
    """Copy the config `root` with --batch-size and --epochs written into the keys that it has.

    The script must see them, since it may compute other keys from them.
    """
    options = {}
    if launch.batch_size:
        options[keys.batch_key] = launch.batch_size.value // (value_of(launch.gpus) or 1)
    if launch.epochs:
        lengths = (keys.length_key, *keys.aliases)
        options |= {key: launch.epochs.value for key in lengths if key.endswith("epochs")}
    return with_overrides(root, {key: value for key, value in options.items() if root.find(key)})


def has_followed_script(plan: Plan[Any]) -> bool:
    """Tell whether lrviz has followed the user's train script as it loads the config."""
    return plan.traits_as(Traits).training.is_followed
