"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Launch, Tree
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered

if TYPE_CHECKING:
    from lrviz.trainers.dota.code.labels import LabelRules

_DEFAULTS = "config.py"  # names every key, and reads none
_SCHEDULER = "lib/utils/lr_scheduler.py"
_STOCK_SCHEDULER = 0x57B45AC1  # see syntax.checksum
# How the stock scripts set the schedule up, blanks aside.
_SET_UP = re.compile(
    rb"(?:\n\s*(?:lr_(?:iters|epoch_diff|scheduler|factor)|batch_size) *=|\boptimizer=['\"])[^\n#]*"
)
_FIXED_FACTOR = b"lr_factor=0.1"
_STOCK_SET_UP = re.compile(
    rb"lr_iters=\[int\(epoch\*len\(\w+db\)/batch_size\)forepochinlr_epoch_diff\]"
    rb"|lr_epoch_diff=\[epoch-begin_epochforepochinlr_epochifepoch>begin_epoch\]"
    rb"|lr_scheduler=WarmupMultiFactorScheduler\(lr_iters,lr_factor,.*|batch_size=len\(ctx\)"
    rb"|lr_factor=(0\.1|\w+\.TRAIN\.lr_factor)|optimizer=.sgd.*"
)


@dataclass(frozen=True, eq=False, repr=False)
class Traits:
    """What the checkout around a config does. The defaults stand for upstream's code."""

    _checkout: Checkout | None = None
    top_level: Collection[str] = ()  # the keys that it allows there; none if it takes any key
    symbols_folder: str = ""
    symbols: Sequence[str] = ()
    single_image: bool = True  # a loader asserts it
    fixed_factor: bool | None = None  # it decays by 0.1 whatever lr_factor says; None if unclear
    changed: str = ""  # a file in which the schedule is not upstream's

    @property
    def is_read(self) -> bool:
        """Whether there is a checkout."""
        return self._checkout is not None

    @property
    def root(self) -> Path | None:
        """The checkout's top folder."""
        return self._checkout.root if self._checkout else None

    def reads_key(self, section: str, name: str) -> bool:
        return self._checkout is not None and self._checkout.reads(section, name)

    def find_unnamed_keys(self, config: Node) -> Iterable[tuple[str, str]]:
        """Find each key that the checkout's code never names, with its look-alike."""
        return self._checkout.unnamed_keys(config, _DEFAULTS) if self._checkout else ()

    def lacks_flag(self, flag: str) -> bool:
        """Tell whether there is a checkout, and none of its scripts names this flag."""
        if self._checkout is None:
            return False
        return not any(os.fsencode(flag) in code for code in self._checkout.code.values())

    def read_label_rules(self, dataset_class: str) -> LabelRules:
        """Raises LrvizError for a class that lrviz cannot follow."""
        from lrviz.trainers.dota.code.labels import label_rules

        return label_rules(dataset_class, self._checkout)


def read_traits(tree: Tree, launch: Launch) -> Traits:
    for folder in folders_above(tree.document.source.path):
        if folder.parent.name == "experiments":
            return _read_checkout(checkout_at(folder.parent.parent), folder.name)
    return Traits()


@remembered
def _read_checkout(checkout: Checkout, name: str) -> Traits:
    folders = [path.parent.parent.name for path in checkout.root.glob(f"*/config/{_DEFAULTS}")]
    if name not in folders and len(folders) != 1:
        return Traits()
    folder = name if name in folders else folders[0]
    defaults = checkout.text(f"{folder}/config/{_DEFAULTS}")
    is_strict = re.search(r"(?m)^\s*(raise|assert)\b", defaults)
    set_up = {
        b"".join(line.split()): path.relative_to(checkout.root).as_posix()
        for path, code in sorted(checkout.code.items())
        if path.name.startswith("train") and checkout.root / folder in path.parents
        for line in _SET_UP.findall(code)
    }
    changed = [path for line, path in set_up.items() if not _STOCK_SET_UP.fullmatch(line)]
    scheduler = syntax.checksum_of(checkout, _SCHEDULER, "WarmupMultiFactorScheduler")
    if checkout.text(_SCHEDULER) and scheduler != _STOCK_SCHEDULER:
        changed.append(_SCHEDULER)
    fixed = {line == _FIXED_FACTOR for line in set_up if line.startswith(b"lr_factor")}
    return Traits(
        checkout,
        top_level=set(re.findall(r"(?m)^config\.(\w+)\s*=", defaults)) if is_strict else (),
        symbols_folder=f"{folder}/symbols",
        symbols=sorted(path.stem for path in (checkout.root / folder / "symbols").glob("*.py")),
        single_image=any(b"db) == 1, 'Single batch" in code for code in checkout.code.values()),
        fixed_factor=fixed.pop() if len(fixed) == 1 else None,
        changed=changed[-1] if changed else "",
    )
