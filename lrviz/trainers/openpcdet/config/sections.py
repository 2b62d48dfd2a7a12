"""Which section of a config holds the optimizer, and which of its keys are a fork's."""

import re
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.curve.modes import KNOWN, find_intended_key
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
        """Return the dotted key of a name such as LR, in the optimizer's section or above it."""
        return self.inherited.get(name, f"{self.section}.{name}")


def find_sections(root: Node, launch: Launch, traits: Traits) -> Sections:
    """Find the section of a config that holds the optimizer, and the keys that a fork has added."""
    subsections = _list_subsections(root)
    section = _choose_section(root, subsections, launch.section)
    if not root.find(SECTION) and traits.training:
        section = traits.training.section or section  # the first releases had it inside MODEL
    node = root.find(section)
    entries = node.value if node and isinstance(node.value, dict) else {}
    unknown_names = [name for name in entries if name not in (*KNOWN, BASE)]
    fork_keys = [name for name in unknown_names if _is_fork_key(traits, name)]
    scheduler_keys = [
        name
        for name in fork_keys
        if re.search("SCHED|POLICY", name.upper()) and entries[name].value not in (None, "None")
    ]
    return Sections(
        section=section,
        subsections=subsections,
        inherited=_find_inherited_keys(root, section),
        fork_keys=fork_keys,
        scheduler_keys=scheduler_keys,
    )


def _list_subsections(root: Node) -> list[str]:
    """List the sections inside OPTIMIZATION that have an OPTIMIZER, by their keys within it."""
    section = root.find(SECTION)
    if not section:
        return []
    keys = (key for key, _ in section.walk())
    return [key.removesuffix(".OPTIMIZER") for key in keys if key.endswith(".OPTIMIZER")]


def _choose_section(root: Node, subsections: list[str], requested: str) -> str:
    """Return the dotted key of the section whose optimizer is drawn.

    That is OPTIMIZATION, unless the only optimizer stands in a sub-section, or `requested`, the
    value of --section, picks one. Raise LrvizError if that does not pick exactly one.
    """
    if not requested or requested == SECTION:
        is_only_in_subsection = len(subsections) == 1 and not root.find(f"{SECTION}.OPTIMIZER")
        return f"{SECTION}.{subsections[0]}" if is_only_in_subsection else SECTION
    dotted_keys = [f"{SECTION}.{name}" for name in subsections]
    matching = [key for key in dotted_keys if f".{requested}." in f".{key}."]
    if len(matching) == 1:
        return matching[0]
    message = f"--section {shorten(requested)} does not name one optimizer's section"
    if not subsections:
        raise LrvizError(message, "this config has one optimizer")
    raise LrvizError(message, f"use {join_words(subsections, 'or')}")


def _find_inherited_keys(root: Node, section: str) -> dict[str, str]:
    """Find a sub-section's epochs and batch size, in itself or in the nearest section above it.

    Return their dotted keys by their stock names. A top-level section inherits nothing.
    """
    parts = section.split(".")
    if len(parts) == 1:
        return {}
    nearest_first = [".".join(parts[:depth]) for depth in range(len(parts), 0, -1)]
    inherited = {}
    for name, spellings in _SHARED.items():
        candidates = (f"{outer}.{spelling}" for outer in nearest_first for spelling in spellings)
        if key := next(filter(root.find, candidates), None):
            inherited[name] = key
    return inherited


def _is_fork_key(traits: Traits, name: str) -> bool:
    """Tell whether a fork's code may read a key that upstream lacks, so that it is no typo."""
    if not traits.has_checkout:
        return not find_intended_key(name)
    # Lower-case names such as `lr` occur in any code, so they prove nothing.
    return traits.names_key(name) and (name.isupper() or not find_intended_key(name))
