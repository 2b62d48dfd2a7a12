"""Whether a checkout's dataset class arrives at its length as upstream's does."""

import re
from typing import Any

from lrviz.trainers.common import Plan
from lrviz.trainers.openpcdet.versions import is_checkout

# Without spaces, each statement by which upstream fills or measures a list of frames.
_STOCK_SIZING = re.compile(
    r"[\w.]+=\[\]|infos=pickle\.loads?\(.*|[\w.]+\.extend\(\w*infos(\[:\])?\)"
    r"|returnlen\([\w.]+\)(\*self\.total_epochs)?|once_infos=list\(filter\(check_annos,\w+\)\)"
    r"|self\.infos=(self\.balanced_infos_resampling\(self\.infos\)|sampled_waymo_infos)"
    r"|sampled_waymo_infos\.append\(self\.infos\[k\]\)"
)
_SIZING = re.compile(r"return |(self\.)?(?!seq_name|num_)\w*infos( [+*]?= |\.(extend|append)\()")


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
