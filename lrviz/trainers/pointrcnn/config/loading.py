"""lib/config.py: a file is laid over defaults, whose names and types it must keep."""

import re
from collections.abc import Mapping
from typing import Any

from lrviz.config import Document, Node
from lrviz.trainers.common import Basis, Launch, OtherCode, Problem, Reader, Tree
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.rules.kinds import number_as_text, refused_key, wrong_type
from lrviz.trainers.pointrcnn.code.traits import Traits
from lrviz.words import find_intended_name, format_literal, shorten

SECTION = "TRAIN"
DEFAULTS: dict[str, Any] = {
    "OPTIMIZER": "adam",
    "LR": 0.002,
    "WEIGHT_DECAY": 0.0,
    "MOMENTUM": 0.9,
    "GRAD_NORM_CLIP": 1.0,
    "MOMS": [0.95, 0.85],
    "DIV_FACTOR": 10.0,
    "PCT_START": 0.4,
    "DECAY_STEP_LIST": [50, 100, 150, 200, 250, 300],
    "LR_DECAY": 0.5,
    "LR_CLIP": 1e-5,
    "LR_WARMUP": False,
    "WARMUP_MIN": 0.0002,
    "WARMUP_EPOCH": 5,
}
_OTHER_KEYS = re.compile(r"(VAL_)?SPLIT|(BNM?|RPN)_\w+")
_TELLING = {"DIV_FACTOR", "PCT_START", "MOMS", "BN_DECAY_STEP_LIST", "BNM_CLIP", "WARMUP_MIN"}


def key(name: str) -> str:
    return f"{SECTION}.{name}"


def recognises(root: Node) -> bool:
    section = root.find(SECTION)
    is_a_detector = {"RPN", "RCNN"} <= root.entries.keys() and root.find(key("DECAY_STEP_LIST"))
    return bool(section and (is_a_detector or len(_TELLING & section.entries.keys()) > 1))


def load(document: Document, launch: Launch) -> Tree:
    return Tree(document, document.root).with_edits(launch)


def defaults_for(traits: Traits) -> Mapping[str, Any]:
    return {**DEFAULTS, **traits.own_defaults}


def check_merge(keys: Reader, traits: Traits) -> None:
    """The merge refuses a key that the defaults lack, and a value of another type."""
    defaults, section = defaults_for(traits), keys.root.find(SECTION)
    is_read = bool(traits.own_defaults)
    basis = Basis.PROVEN if is_read else Basis.STOCK
    if traits.merges_differently:
        basis = Basis.STOCK
        keys.note(OtherCode("lib/config.py merges a config in its own way"))
    elif traits.root and not is_read:
        keys.note(OtherCode("lrviz cannot list the defaults in lib/config.py"))
    for name, node in section.entries.items() if section else ():
        if name in defaults:
            if defaults[name] is not None and type(node.plain()) is not type(defaults[name]):
                keys.report(_mismatch(key(name), node, defaults[name]).with_basis(basis))
        elif is_read or not _OTHER_KEYS.fullmatch(name):
            meant = find_intended_name(
                name, defaults.keys() - (section.entries.keys() if section else ())
            )
            remedy = f"did you mean {meant}?" if meant else "delete it, or add it to lib/config.py"
            message = f"{shorten(name)} is not among the defaults of lib/config.py"
            keys.report(refused_key(key(name), message, remedy, basis=basis, deletes_key=not meant))
            if not (meant or is_read):
                keys.note(OtherCode(f"{shorten(name)} may be a fork's key"))


def _mismatch(name: str, node: Node, default: Any) -> Problem:
    number = as_number(node.value) if type(default) is float else None
    expected = {float: "a number with a dot", int: "a whole number", bool: "True or False"}
    kind = number_as_text if number is not None and isinstance(node.value, str) else wrong_type
    return kind(name, node, expected.get(type(default), f"like {format_literal(default)}"), number)
