"""Which section of a config holds the optimizer, and which of its keys are a fork's."""

import re
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.curve.modes import KNOWN, meant_by
from lrviz.trainers.openpcdet.vocabulary import BASE, SECTION
from lrviz.words import join_words, shorten

# What a sub-section may leave to one above it, under these names.
_SHARED = {
    "NUM_EPOCHS": ("NUM_EPOCHS",),
    "BATCH_SIZE_PER_GPU": ("BATCH_SIZE_PER_GPU", "LD_BATCH_SIZE_PER_GPU"),
}


class Sections(NamedTuple):
    """Where the schedule's keys stand in a config."""

    section: str  # the dotted key that holds the optimizer
    subsections: list[str]  # of OPTIMIZATION, each with an optimizer of its own
    inherited: dict[str, str]  # the keys that stand above the section
    fork_keys: list[str]  # in the section: those that upstream lacks and the code may read
    scheduler_keys: list[str]  # those of them that may choose another schedule

    def key(self, name: str) -> str:
        return self.inherited.get(name, f"{self.section}.{name}")


def find_sections(root: Node, launch: Launch, traits: Traits) -> Sections:
    subsections = _subsections(root)
    section = _chosen(root, subsections, launch.section)
    if not root.find(SECTION) and traits.training:
        section = traits.training.section or section  # the first releases had it inside MODEL
    node = root.find(section)
    entries = node.value if node and isinstance(node.value, dict) else {}
    extra = [name for name in entries if name not in (*KNOWN, BASE) and _may_read(traits, name)]
    schedulers = [
        name
        for name in extra
        if re.search("SCHED|POLICY", name.upper()) and entries[name].value not in (None, "None")
    ]
    return Sections(
        section=section,
        subsections=subsections,
        inherited=_inherited(root, section),
        fork_keys=extra,
        scheduler_keys=schedulers,
    )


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
    remedy = (
        f"use {join_words(subsections, 'or')}" if subsections else "this config has one optimizer"
    )
    raise LrvizError(f"--section {shorten(asked)} does not name one optimizer's section", remedy)


def _inherited(root: Node, section: str) -> dict[str, str]:
    parts = section.split(".")
    above = [".".join(parts[:depth]) for depth in range(len(parts), 0, -1) if len(parts) > 1]
    found = {}
    for name, spellings in _SHARED.items():
        candidates = (f"{place}.{spelling}" for place in above for spelling in spellings)
        if key := next(filter(root.find, candidates), None):
            found[name] = key
    return found


def _may_read(traits: Traits, name: str) -> bool:
    if not traits.has_checkout:
        return not meant_by(name)
    # Lower-case names such as `lr` occur in any code, so they prove nothing.
    return traits.names_key(name) and (name.isupper() or not meant_by(name))
