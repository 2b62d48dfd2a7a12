"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from lrviz.trainers.common import Launch, Tree
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout, folders_above, remembered

DEFAULTS = "config.py"  # names every key, and reads none
_SCHEDULER = "lib/utils/lr_scheduler.py"
_STOCK_SCHEDULER = 0x57B45AC1  # see syntax.checksum
# How all 32 stock scripts set the scheduler up, blanks aside.
_SET_UP = re.compile(rb"\n\s*((?:lr_iters|lr_epoch_diff|lr_scheduler|batch_size) *=[^\n#]*)")
_STOCK_SET_UP = re.compile(
    rb"lr_iters=\[int\(epoch\*len\(\w+db\)/batch_size\)forepochinlr_epoch_diff\]"
    rb"|lr_epoch_diff=\[epoch-begin_epochforepochinlr_epochifepoch>begin_epoch\]"
    rb"|lr_scheduler=WarmupMultiFactorScheduler\(lr_iters,lr_factor,.*|batch_size=len\(ctx\)"
)


class Code(NamedTuple):
    checkout: Checkout
    top_level: set[str] | None  # None if it takes any key
    symbols_folder: str
    symbols: list[str]
    single_image: bool  # a loader asserts it
    changed: str  # a file in which the schedule is not upstream's


def code_for(tree: Tree, launch: Launch) -> Code | None:
    for folder in folders_above(tree.document.source.path):
        root = folder.parent.parent
        defaults = root / folder.name / "config" / DEFAULTS
        if folder.parent.name == "experiments" and defaults.is_file():
            return _code(launch.checkouts.at(root), folder.name)
    return None


@remembered
def _code(checkout: Checkout, folder: str) -> Code:
    defaults = checkout.text(f"{folder}/config/{DEFAULTS}")
    top_level = set(re.findall(r"(?m)^config\.(\w+)\s*=", defaults))
    is_strict = re.search(r"(?m)^\s*(raise|assert)\b", defaults)
    symbols = sorted(path.stem for path in (checkout.root / folder / "symbols").glob("*.py"))
    single_image = any(b"db) == 1, 'Single batch" in code for code in checkout.code.values())
    changed = _changed_file(checkout, checkout.root / folder)
    return Code(
        checkout,
        top_level if is_strict else None,
        f"{folder}/symbols",
        symbols,
        single_image,
        changed,
    )


def _changed_file(checkout: Checkout, folder: Path) -> str:
    found = syntax.checksum_of(checkout, _SCHEDULER, "WarmupMultiFactorScheduler")
    if checkout.text(_SCHEDULER) and found != _STOCK_SCHEDULER:
        return _SCHEDULER
    for path, code in sorted(checkout.code.items()):
        if path.name.startswith("train") and folder in path.parents:
            lines = (b"".join(line.split()) for line in _SET_UP.findall(code))
            if not all(map(_STOCK_SET_UP.fullmatch, lines)):
                return path.relative_to(checkout.root).as_posix()
    return ""
