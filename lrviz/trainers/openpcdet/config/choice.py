"""Which code will run a config, and which of its sections, by the options, checkout and keys."""

import re

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Origin, Tree
from lrviz.trainers.openpcdet.code import versions
from lrviz.trainers.openpcdet.code.traits import Code
from lrviz.trainers.openpcdet.code.versions import NEWEST
from lrviz.trainers.openpcdet.curve.modes import KNOWN, meant_by
from lrviz.trainers.openpcdet.vocabulary import BASE, SECTION
from lrviz.words import listed, shortened
from lrviz.workspace.checkout import Checkout, checkout_around

# What a sub-section may leave to one above it, under these names.
_SHARED = {
    "NUM_EPOCHS": ("NUM_EPOCHS",),
    "BATCH_SIZE_PER_GPU": ("BATCH_SIZE_PER_GPU", "LD_BATCH_SIZE_PER_GPU"),
}


def code_for(tree: Tree, launch: Launch) -> Code:
    checkout = checkout_around(tree.document.source.path, versions.is_checkout)
    given = launch.trainer_version
    is_named = given is not None and given.origin is not Origin.DISK
    own = versions.version_of(checkout) if checkout and not is_named else None
    if own:
        version, label = own, f"this checkout, {versions.describe(own)}"
    elif given and (is_named or versions.known(given.value)):
        version = versions.version_named(given.value)
        label = version.label
    else:
        version, label = NEWEST, f"{NEWEST.label}, the newest known"
    subsections = _subsections(tree.root)
    section = _chosen(tree.root, subsections, launch.section)
    node = tree.root.find(section)
    entries = node.value if node and isinstance(node.value, dict) else {}
    extra = [name for name in entries if name not in (*KNOWN, BASE) and _may_read(checkout, name)]
    schedulers = [
        name
        for name in extra
        if re.search("SCHED|POLICY", name.upper()) and entries[name].value not in (None, "None")
    ]
    places = (section, subsections, _inherited(tree.root, section))
    return Code(version, label, checkout, is_named, bool(own), *places, extra, schedulers)


def _subsections(root: Node) -> list[str]:
    section = root.find(SECTION)
    keys = (key for key, _ in section.walk()) if section else ()
    return [key.removesuffix(".OPTIMIZER") for key in keys if key.endswith(".OPTIMIZER")]


def _chosen(root: Node, subsections: list[str], asked: str) -> str:
    """OPTIMIZATION, unless --section picks another, or the only optimizer stands in one."""
    if not asked or asked == SECTION:
        is_sole = len(subsections) == 1 and not root.find(f"{SECTION}.OPTIMIZER")
        return f"{SECTION}.{subsections[0]}" if is_sole else SECTION
    whole = [f"{SECTION}.{name}" for name in subsections]
    matching = [name for name in whole if f".{asked}." in f".{name}."]
    if len(matching) == 1:
        return matching[0]
    remedy = f"use {listed(subsections, 'or')}" if subsections else "this config has one optimizer"
    raise LrvizError(f"--section {shortened(asked)} does not name one optimizer's section", remedy)


def _inherited(root: Node, section: str) -> dict[str, str]:
    parts = section.split(".")
    above = [".".join(parts[:depth]) for depth in range(len(parts), 0, -1) if len(parts) > 1]
    found = {}
    for name, spellings in _SHARED.items():
        candidates = (f"{place}.{spelling}" for place in above for spelling in spellings)
        if key := next(filter(root.find, candidates), None):
            found[name] = key
    return found


def _may_read(checkout: Checkout | None, name: str) -> bool:
    if checkout is None:
        return not meant_by(name)
    # Lower-case names such as `lr` occur in any code, so they prove nothing.
    return checkout.names(name) and (name.isupper() or not meant_by(name))
