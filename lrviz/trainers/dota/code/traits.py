"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

import re
from typing import NamedTuple

from lrviz.trainers.common import Launch, Tree
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.folders import folders_above
from lrviz.workspace.memory import remembered

DEFAULTS = "config.py"  # names every key, and reads none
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


class Code(NamedTuple):
    checkout: Checkout
    top_level: set[str] | None  # None if it takes any key
    symbols_folder: str
    symbols: list[str]
    single_image: bool  # a loader asserts it
    fixed_factor: bool | None  # its scripts decay by 0.1 whatever lr_factor says; None if unclear
    changed: str  # a file in which the schedule is not upstream's


def code_for(tree: Tree, launch: Launch) -> Code | None:
    for folder in folders_above(tree.document.source.path):
        if folder.parent.name == "experiments":
            return _code(checkout_at(folder.parent.parent), folder.name)
    return None


@remembered
def _code(checkout: Checkout, name: str) -> Code | None:
    folders = [path.parent.parent.name for path in checkout.root.glob(f"*/config/{DEFAULTS}")]
    if name not in folders and len(folders) != 1:
        return None
    folder = name if name in folders else folders[0]
    defaults = checkout.text(f"{folder}/config/{DEFAULTS}")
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
    return Code(
        checkout,
        set(re.findall(r"(?m)^config\.(\w+)\s*=", defaults)) if is_strict else None,
        f"{folder}/symbols",
        sorted(path.stem for path in (checkout.root / folder / "symbols").glob("*.py")),
        single_image=any(b"db) == 1, 'Single batch" in code for code in checkout.code.values()),
        fixed_factor=fixed.pop() if len(fixed) == 1 else None,
        changed=changed[-1] if changed else "",
    )
