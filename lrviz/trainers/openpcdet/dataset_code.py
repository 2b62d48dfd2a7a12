"""Whether a checkout's dataset class sizes itself as upstream's does, and what else it opens."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrviz.trainers.common import Basis, Plan, Problem
from lrviz.trainers.common.launch_kinds import unusable_data
from lrviz.trainers.openpcdet.versions import is_checkout

_AUGMENTOR, _SAMPLER = "DATA_CONFIG.DATA_AUGMENTOR", "pcdet/datasets/augmentor/database_sampler.py"
# Without spaces, each statement by which upstream fills or measures a list of frames.
_STOCK_SIZING = re.compile(
    r"[\w.]+=\[\]|infos=pickle\.loads?\(.*|[\w.]+\.extend\(\w*infos(\[:\])?\)"
    r"|returnlen\([\w.]+\)(\*self\.total_epochs)?|once_infos=list\(filter\(check_annos,\w+\)\)"
    r"|self\.infos=(self\.balanced_infos_resampling\(self\.infos\)|sampled_waymo_infos)"
    r"|sampled_waymo_infos\.append\(self\.infos\[k\]\)"
)
_SIZING = re.compile(r"return |(self\.)?(?!seq_name|num_)\w*infos( [+*]?= |\.(extend|append)\()")


def lost_databases(plan: Plan[Any], root: Path) -> Iterator[Problem]:
    """gt_sampling loads the infos of its objects as the dataset is built."""
    checkout = plan.launch.checkouts.around(plan.document.source.path, is_checkout)
    if checkout and "self.root_path.resolve() / db_info_path" not in checkout.text(_SAMPLER):
        return
    steps = plan.root.find(f"{_AUGMENTOR}.AUG_CONFIG_LIST")
    if "gt_sampling" in str(plan.root.get(f"{_AUGMENTOR}.DISABLE_AUG_LIST")) or not steps:
        return
    for step in (each for each in steps.entries.values() if each.get("NAME") == "gt_sampling"):
        named, backup = step.find("DB_INFO_PATH"), step.get("BACKUP_DB_INFO.DB_INFO_PATH")
        for file in named.entries.values() if named else ():
            if not any(os.path.exists(root / str(name)) for name in (file.value, backup)):
                message = f"gt_sampling needs {root / str(file.value)}, which is not there"
                remedy = "the dataset's create_*_infos makes it, with the gt_database folder"
                yield unusable_data(file.place, message, remedy, basis=Basis.STOCK, blocks=False)


def own_sizing(plan: Plan[Any], name: str) -> str:
    """A statement of the checkout's class that bears on its length, and that upstream lacks."""
    checkout = plan.launch.checkouts.around(plan.document.source.path, is_checkout)
    opening = f"\nclass {name}(".encode()
    code = (
        next((text for text in checkout.code.values() if opening in text), b"") if checkout else b""
    )
    body = re.split(r"\n(?=\w)", code.partition(opening)[2].decode(errors="replace"))[0]
    for method in re.split(r"\n    def ", body):
        lines = (line.partition("#")[0].strip() for line in method.splitlines())
        for line in filter(_SIZING.match, lines):
            if line.startswith("return"):
                matters = method.startswith("__len__")
            else:
                matters = method.startswith(("__init__", "include_"))
            if matters and not _STOCK_SIZING.fullmatch(line.replace(" ", "")):
                return line
    return ""
