"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.dota.config.scripts import StartedDotaScript, identify_script
from lrviz.trainers.dota.vocabulary import Purpose
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import list_folders_above
from lrviz.workspace.memory import remember

if TYPE_CHECKING:
    from lrviz.trainers.dota.code.labels import LabelRules
    from lrviz.trainers.dota.code.set_up import SetUp

_DEFAULTS = "config.py"  # names every key, and reads none


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What the checkout around a config does. The defaults stand for upstream's code."""

    _checkout: Checkout | None = None
    folder: str = ""  # that holds the scripts, config/ and symbols/
    top_level: Collection[str] = ()  # the keys that it allows there; none if it takes any key
    symbols: Sequence[str] = ()
    is_followed: bool = False  # lrviz has followed a script to its scheduler
    fixed_factor: float | None = None  # by which that script decays whatever lr_factor says
    changed: str = ""  # where the schedule is not upstream's: a file and a line, and often how
    has_other_checks: bool = False  # its scheduler has other checks of its arguments

    @property
    def is_read(self) -> bool:
        """Whether there is a checkout."""
        return self._checkout is not None

    @property
    def root(self) -> Path | None:
        """The checkout's top folder."""
        return self._checkout.root if self._checkout else None

    @property
    def symbols_folder(self) -> str:
        return f"{self.folder}/symbols"

    @property
    def single_image(self) -> bool:
        """Whether a loader asserts that it gets one image a device."""
        if self._checkout is None:
            return True
        from lrviz.trainers.dota.code.definitions import asserts_single_image

        return asserts_single_image(self._checkout)

    def reads_key(self, section: str, name: str) -> bool:
        """Tell whether there is a checkout, and its code reads this key of a config's section."""
        return self._checkout is not None and self._checkout.reads(section, name)

    def find_unnamed_keys(self, config: Node) -> Iterable[tuple[str, str]]:
        """Find each dotted key that the checkout's code never names, with a similar one or ""."""
        return self._checkout.unnamed_keys(config, _DEFAULTS) if self._checkout else ()

    def lacks_flag(self, flag: str) -> bool:
        """Tell whether there is a checkout, and none of its scripts names this flag."""
        from lrviz.trainers.dota.code.scripts import spells_flag

        return self._checkout is not None and not spells_flag(self._checkout, flag)

    def test_half_refuses(self, script: str, flag: str) -> bool:
        """Tell whether a script imports a module that parses the command, and lacks this flag.

        A script or a module that is not at hand is taken for upstream's of that name. There, the
        test module refuses it, and only the scripts named train* do without that module.
        """
        from lrviz.trainers.dota.code.scripts import list_imports, refuses_on_import

        modules = list_imports(script)
        if modules is None:
            return not Path(script).match("train*")
        folders = self._list_import_folders(script)
        refusals = {module: refuses_on_import(module, folders, flag) for module in modules}
        absent = (module for module, refuses in refusals.items() if refuses is None)
        return any(refusals.values()) or any(module.startswith("test") for module in absent)

    def resumes_without_states(self, script: str) -> bool:
        """Tell whether a script that is at hand resumes from the weights alone."""
        from lrviz.trainers.dota.code.scripts import resumes_without_states

        return resumes_without_states(script, self._list_import_folders(script))

    def _list_import_folders(self, script: str) -> list[Path]:
        """List the folders in which a script's imports are looked for."""
        folders = [Path(script).parent]
        if self.root:
            folders.append(self.root / self.folder)
        return folders

    def tests_after_training(self, script: str) -> bool:
        """Tell whether a script that is at hand goes on to evaluate the model."""
        from lrviz.trainers.dota.code.scripts import calls_test_half

        return calls_test_half(script)

    def read_label_rules(self, dataset_class: str) -> LabelRules:
        """Read which labels a dataset class keeps. Raise LrvizError if that is not clear."""
        from lrviz.trainers.dota.code.labels import read_label_rules

        return read_label_rules(dataset_class, self._checkout)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """Read what the checkout around a config does with it.

    With a command, the script that it starts counts. Without one, every script that the config may
    be for does.
    """
    started = launch.record(StartedDotaScript)
    traits = _read_surrounding_checkout(tree, started.path if started else "")
    if traits._checkout is None:
        return traits
    started_set_up = _follow_started(traits, started.path, tree, launch) if started else None
    set_ups = [started_set_up] if started_set_up else _follow_all(traits, tree, launch)
    factors = {set_up.factor for set_up in set_ups if set_up.trains}
    differences = [set_up.difference for set_up in set_ups if set_up.difference]
    if len(factors) > 1:
        differences.append(f"the scripts in {traits.folder} decay by different factors")
    is_followed = len(factors) == 1
    return replace(
        traits,
        is_followed=is_followed,
        fixed_factor=factors.pop() if is_followed else None,
        changed=traits.changed or next(iter(differences), ""),
    )


def read_started(script: str, tree: Tree, launch: Launch) -> StartedDotaScript:
    """Find what a command's script trains: from its code, or failing that from names."""
    set_up = _follow_started(_read_surrounding_checkout(tree, script), script, tree, launch)
    if set_up:
        return StartedDotaScript(script, set_up.purpose)
    from lrviz.trainers.dota.code.scripts import list_imports

    train_modules = [name for name in list_imports(script) or () if name.startswith("train")]
    names = " ".join(train_modules) or Path(script).name
    if "alternate" in names:
        return StartedDotaScript(script, Purpose.ALTERNATE)
    is_end_to_end = "end2end" in names or "e2e" in names
    return StartedDotaScript(script, Purpose.END_TO_END if is_end_to_end else None)


def _follow_started(traits: Traits, script: str, tree: Tree, launch: Launch) -> SetUp | None:
    """Follow the script that a command starts. Return None unless that leads to a call of `fit`."""
    if traits._checkout is None or not os.path.isfile(script):
        return None
    from lrviz.trainers.dota.code.set_up import ConfigInputs, read_set_up

    path = Path(os.path.abspath(script))
    set_up = read_set_up(traits._checkout, traits.folder, path, ConfigInputs(tree.root, launch))
    return set_up if set_up.trains else None


def _follow_all(traits: Traits, tree: Tree, launch: Launch) -> list[SetUp]:
    """Follow each script of the checkout that the config may be for.

    One that calls `fit` and cannot be followed is listed too, with the reason as its difference.
    """
    from lrviz.trainers.dota.code.scripts import find_scripts

    assert traits._checkout
    calls_fit = find_scripts(traits._checkout, traits.folder)
    if not calls_fit:
        return []
    from lrviz.trainers.dota.code.set_up import ConfigInputs, read_set_up

    inputs = ConfigInputs(tree.root, launch)
    wanted = identify_script(tree, launch).purpose
    set_ups: list[SetUp] = []
    callers_first = sorted(calls_fit, key=lambda script: not calls_fit[script])
    for script in callers_first:
        if set_ups and not calls_fit[script] and wanted is Purpose.END_TO_END:
            break  # the others are upstream's scripts for single stages
        set_up = read_set_up(traits._checkout, traits.folder, script, inputs, wanted)
        if set_up.trains:
            set_ups.append(set_up)
        elif calls_fit[script] and not set_up.purpose:
            name = script.relative_to(traits._checkout.root).as_posix()
            difference = set_up.difference or f"lrviz cannot follow {name} to its call of fit()"
            set_ups.append(set_up._replace(difference=difference))
    return set_ups


def _read_surrounding_checkout(tree: Tree, script: str) -> Traits:
    """Read the checkout whose experiments/NAME/ holds the config, or else the script, if not "".

    Without such a checkout, return upstream's traits. No script is followed yet.
    """
    above_script = list_folders_above(Path(script)) if script and os.path.isfile(script) else []
    for folder in (*list_folders_above(tree.document.source.path), *above_script):
        if folder.parent.name == "experiments":
            return _read_checkout(checkout_at(folder.parent.parent), folder.name)
    return Traits()


@remember
def _read_checkout(checkout: Checkout, experiment: str) -> Traits:
    """Read the code that trains the configs in a checkout's experiments/EXPERIMENT/.

    It lies in the top-level folder of that name, or else in the only one with a config/config.py.
    If there is neither, return upstream's traits.
    """
    from lrviz.trainers.dota.code import definitions

    folders = [path.parent.parent.name for path in checkout.root.glob(f"*/config/{_DEFAULTS}")]
    if experiment not in folders and len(folders) != 1:
        return Traits()
    folder = experiment if experiment in folders else folders[0]
    defaults = f"{folder}/config/{_DEFAULTS}"
    scheduler = definitions.compare_scheduler(checkout)
    return Traits(
        _checkout=checkout,
        folder=folder,
        top_level=definitions.list_top_level(checkout, defaults),
        symbols=sorted(path.stem for path in (checkout.root / folder / "symbols").glob("*.py")),
        changed=scheduler.other_rates_at or definitions.find_schedule_edit(checkout, defaults),
        has_other_checks=scheduler.has_other_checks,
    )
