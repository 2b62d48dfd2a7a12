"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.dota.config.scripts import StartedDotaScript, script_of
from lrviz.trainers.dota.vocabulary import Purpose
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered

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
    refuses_otherwise: bool = False  # its scheduler has other checks of its arguments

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
        return self._checkout is not None and self._checkout.reads(section, name)

    def find_unnamed_keys(self, config: Node) -> Iterable[tuple[str, str]]:
        """Find each key that the checkout's code never names, with its look-alike."""
        return self._checkout.unnamed_keys(config, _DEFAULTS) if self._checkout else ()

    def lacks_flag(self, flag: str) -> bool:
        """Tell whether there is a checkout, and none of its scripts names this flag."""
        from lrviz.trainers.dota.code.scripts import spells_flag

        return self._checkout is not None and not spells_flag(self._checkout, flag)

    def test_half_refuses(self, script: str, flag: str) -> bool:
        """Tell whether a script imports a module that parses the command, and lacks this flag.

        A script or a module that is not at hand is taken for upstream's of that name.
        """
        from lrviz.trainers.dota.code.scripts import list_imports, refuses_on_import

        modules = list_imports(script)
        if modules is None:
            return not Path(script).match("train*")
        folders = [Path(script).parent, *([self.root / self.folder] if self.root else [])]
        answers = {module: refuses_on_import(module, folders, flag) for module in modules}
        absent = (module for module, refuses in answers.items() if refuses is None)
        return any(answers.values()) or any(module.startswith("test") for module in absent)

    def resumes_without_states(self, script: str) -> bool:
        """Tell whether a script that is at hand resumes from the weights alone."""
        from lrviz.trainers.dota.code.scripts import resumes_without_states

        folders = [Path(script).parent, *([self.root / self.folder] if self.root else [])]
        return resumes_without_states(script, folders)

    def tests_after_training(self, script: str) -> bool:
        """Tell whether a script that is at hand ends in a test half."""
        from lrviz.trainers.dota.code.scripts import calls_test_half

        return calls_test_half(script)

    def read_label_rules(self, dataset_class: str) -> LabelRules:
        """Raises LrvizError for a class that lrviz cannot follow."""
        from lrviz.trainers.dota.code.labels import label_rules

        return label_rules(dataset_class, self._checkout)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    """With a command, the script that it starts counts. Else all that the config may be for."""
    started = launch.record(StartedDotaScript)
    traits = _find_checkout(tree, started.path if started else "")
    if traits._checkout is None:
        return traits
    own = _follow_started(traits, started.path, tree, launch) if started else None
    set_ups = [own] if own else _follow_all(traits, tree, launch)
    followed = [each for each in set_ups if each.trains]
    factors = {each.factor for each in followed}
    differences = [each.difference for each in set_ups if each.difference]
    if len(factors) > 1:
        differences.append(f"the scripts in {traits.folder} decay by different factors")
    return replace(
        traits,
        is_followed=len(factors) == 1,
        fixed_factor=factors.pop() if len(factors) == 1 else None,
        changed=traits.changed or next(iter(differences), ""),
    )


def read_started(script: str, tree: Tree, launch: Launch) -> StartedDotaScript:
    """Find what a command's script is for. Names count only where its code is not at hand."""
    own = _follow_started(_find_checkout(tree, script), script, tree, launch)
    if own:
        return StartedDotaScript(script, own.purpose)
    from lrviz.trainers.dota.code.scripts import list_imports

    imported = [name for name in list_imports(script) or () if name.startswith("train")]
    names = " ".join(imported) or Path(script).name
    if "alternate" in names:
        return StartedDotaScript(script, Purpose.ALTERNATE)
    is_end_to_end = "end2end" in names or "e2e" in names
    return StartedDotaScript(script, Purpose.END_TO_END if is_end_to_end else None)


def _follow_started(traits: Traits, script: str, tree: Tree, launch: Launch) -> SetUp | None:
    if traits._checkout is None or not os.path.isfile(script):
        return None
    from lrviz.trainers.dota.code.set_up import ConfigInputs, read_set_up

    path = Path(os.path.abspath(script))
    found = read_set_up(traits._checkout, traits.folder, path, ConfigInputs(tree.root, launch))
    return found if found.trains else None


def _follow_all(traits: Traits, tree: Tree, launch: Launch) -> list[SetUp]:
    from lrviz.trainers.dota.code.scripts import find_scripts

    assert traits._checkout
    scripts = find_scripts(traits._checkout, traits.folder)
    if not scripts:
        return []
    from lrviz.trainers.dota.code.set_up import ConfigInputs, read_set_up

    inputs = ConfigInputs(tree.root, launch)
    wanted = script_of(tree, launch).purpose
    set_ups: list[SetUp] = []
    for script, calls_fit in sorted(scripts.items(), key=lambda each: not each[1]):
        if set_ups and not calls_fit and wanted is Purpose.END_TO_END:
            break  # the others are upstream's scripts for single stages
        found = read_set_up(traits._checkout, traits.folder, script, inputs, wanted)
        if calls_fit and not (found.trains or found.purpose):
            name = script.relative_to(traits._checkout.root).as_posix()
            difference = found.difference or f"lrviz cannot follow {name} to its call of fit()"
            set_ups.append(found._replace(difference=difference))
        elif found.trains:
            set_ups.append(found)
    return set_ups


def _find_checkout(tree: Tree, script: str) -> Traits:
    """Look around the config, and else around the script."""
    started = folders_above(Path(script)) if script and os.path.isfile(script) else []
    for folder in (*folders_above(tree.document.source.path), *started):
        if folder.parent.name == "experiments":
            return _read_checkout(checkout_at(folder.parent.parent), folder.name)
    return Traits()


@remembered
def _read_checkout(checkout: Checkout, name: str) -> Traits:
    from lrviz.trainers.dota.code import definitions

    folders = [path.parent.parent.name for path in checkout.root.glob(f"*/config/{_DEFAULTS}")]
    if name not in folders and len(folders) != 1:
        return Traits()
    folder = name if name in folders else folders[0]
    defaults = f"{folder}/config/{_DEFAULTS}"
    other_rates, refuses_otherwise = definitions.compare_scheduler(checkout)
    return Traits(
        checkout,
        folder=folder,
        top_level=definitions.list_top_level(checkout, defaults),
        symbols=sorted(path.stem for path in (checkout.root / folder / "symbols").glob("*.py")),
        changed=other_rates or definitions.find_schedule_edit(checkout, defaults),
        refuses_otherwise=refuses_otherwise,
    )
