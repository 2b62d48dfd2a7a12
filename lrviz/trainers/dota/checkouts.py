"""The checkout around a config: experiments/NAME/cfgs/ is trained by the code in NAME/."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lrviz.trainers.common.checkout import Checkout, changed_code, checkout_at, folders_above

if TYPE_CHECKING:
    from lrviz.trainers.dota.run import DotaRun

DEFAULTS = "config.py"  # names every key, and reads none
_SCHEDULER = "lib/utils/lr_scheduler.py"
_STOCK_SCHEDULER = {0x57B45AC1}  # see Checkout.fingerprints


class Code(NamedTuple):
    checkout: Checkout
    folder: str

    @property
    def top_level(self) -> set[str]:
        defaults = self.checkout.text(f"{self.folder}/config/{DEFAULTS}")
        return set(re.findall(r"^config\.(\w+)\s*=", defaults, re.MULTILINE))

    @property
    def symbols(self) -> list[str]:
        files = (self.checkout.root / self.folder / "symbols").glob("*.py")
        return sorted(path.stem for path in files)


def code_for(config: Path | None) -> Code | None:
    for folder in folders_above(config):
        root = folder.parent.parent
        if (
            folder.parent.name == "experiments"
            and (root / folder.name / "config" / DEFAULTS).is_file()
        ):
            return Code(checkout_at(root), folder.name)
    return None


def find_doubts(run: DotaRun) -> None:
    found = run.code.checkout.fingerprints(_SCHEDULER) if run.code else {}
    if found and found.get("WarmupMultiFactorScheduler") not in _STOCK_SCHEDULER:
        run.doubts.append(changed_code(_SCHEDULER))
