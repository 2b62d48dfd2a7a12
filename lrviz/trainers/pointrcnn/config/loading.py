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
_DISTINCTIVE_KEYS = {
    "DIV_FACTOR",
    "PCT_START",
    "MOMS",
    "BN_DECAY_STEP_LIST",
    "BNM_CLIP",
    "WARMUP_MIN",
}


def key(name: str) -> str:
    """Return the dotted key of a name in the section TRAIN: TRAIN.LR for LR."""
    return f"{SECTION}.{name}"


def recognises(root: Node) -> bool:
    """Tell whether a config is PointRCNN's, by its sections or by its typical keys in TRAIN."""
    section = root.find(SECTION)
    if section is None:
        return False
    if {"RPN", "RCNN"} <= root.entries.keys() and root.find(key("DECAY_STEP_LIST")):
        return True
    return len(_DISTINCTIVE_KEYS & section.entries.keys()) > 1


def load(document: Document, launch: Launch) -> Tree:
    return Tree(document, document.root).with_edits(launch)


def merge_defaults(traits: Traits) -> Mapping[str, Any]:
    """Return the defaults of TRAIN: upstream's, with those of the user's checkout over them."""
    return {**DEFAULTS, **traits.own_defaults}


def check_merge(keys: Reader, traits: Traits) -> None:
    """Report the keys of TRAIN that lib/config.py refuses: unknown ones, and wrong types."""
    knows_all_defaults = bool(traits.own_defaults)
    basis = Basis.PROVEN if knows_all_defaults else Basis.STOCK
    if traits.merges_differently:
        basis = Basis.STOCK
        keys.note(OtherCode("lib/config.py merges a config in its own way"))
    elif traits.root and not knows_all_defaults:
        keys.note(OtherCode("lrviz cannot list the defaults in lib/config.py"))

    section = keys.root.find(SECTION)
    if section is None:
        return
    defaults = merge_defaults(traits)
    for name, node in section.entries.items():
        if name in defaults:
            default = defaults[name]
            if default is not None and type(node.plain()) is not type(default):
                keys.report(_report_wrong_type(key(name), node, default).with_basis(basis))
        elif knows_all_defaults or not _OTHER_KEYS.fullmatch(name):
            intended = find_intended_name(name, defaults.keys() - section.entries.keys())
            keys.report(_report_unknown_key(name, intended, basis))
            if not (intended or knows_all_defaults):
                keys.note(OtherCode(f"{shorten(name)} may be a fork's key"))


def _report_unknown_key(name: str, intended: str, basis: Basis) -> Problem:
    """Report a key of TRAIN that has no default. `intended` is the one it resembles, or ""."""
    message = f"{shorten(name)} is not among the defaults of lib/config.py"
    remedy = f"did you mean {intended}?" if intended else "delete it, or add it to lib/config.py"
    return refused_key(key(name), message, remedy, basis=basis, deletes_key=not intended)


def _report_wrong_type(name: str, node: Node, default: Any) -> Problem:
    """Report a key whose value has another type than its default, such as 1 for 1.0."""
    type_names = {float: "a number with a dot", int: "a whole number", bool: "True or False"}
    expected = type_names.get(type(default), f"like {format_literal(default)}")
    number = as_number(node.value) if type(default) is float else None
    if number is not None and isinstance(node.value, str):
        return number_as_text(name, node, expected, number)
    return wrong_type(name, node, expected, number)
