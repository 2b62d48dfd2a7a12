"""The keys that the reading of a run left untouched."""

from collections.abc import Iterator
from itertools import product

from lrviz.config import Node
from lrviz.trainers.common import Milestones, Reader, UnknownKey, UnusedKey
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config import loading
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES, OPTIONAL, meant_by
from lrviz.trainers.openpcdet.rules import fork_reads_key
from lrviz.trainers.openpcdet.vocabulary import BASE, PURPOSE, SECTION, STOCK

# Keys outside OPTIMIZATION that upstream's own configs have and its code never reads.
_SHIPPED_DEAD = {
    *("DENSE_REG", "GRID_3D_IOU_LOSS", "NUM_CLASSES", "NUM_FRAME", "PRE_MLP", "SAVE_BBOX"),
    *("STRICT_MASK", "USE_BOX_ENCODING", "USE_CLUSTER_XYZ", "USE_FAST_NMS", "pos_hidden_dim"),
    "rcnn_iou3d_weight",
}
# A model can have a momentum or a rate of its own; these make sense only in OPTIMIZATION.
_OWN = [name for name in KNOWN if name not in ("MOMENTUM", "BETAS", "LR", "WEIGHT_DECAY")]


def note_unknown_keys(keys: Reader, sections: Sections, traits: Traits) -> None:
    """Without a checkout only OPTIMIZATION can be judged; with one, every section."""
    root = keys.root
    strays = (*_misplaced(root, sections, traits), *_in_section(root, sections, traits))
    found = {each.key: each for each in strays}
    for unnamed, meant in traits.find_unnamed_keys(root):
        section, _, name = unnamed.rpartition(".")
        if not (section.startswith(SECTION) and name in KNOWN) and name != BASE:
            found.setdefault(unnamed, UnknownKey(unnamed, meant, True, name in _SHIPPED_DEAD))
    keys.note(*(unknown for name, unknown in found.items() if name not in keys.used))
    if traits.has_checkout:
        others = (name for name in sections.fork_keys if name not in sections.scheduler_keys)
        unread = (key for key in map(sections.key, others) if key not in keys.used)
        keys.report(*map(fork_reads_key, unread))


def _misplaced(root: Node, sections: Sections, traits: Traits) -> Iterator[UnknownKey]:
    """What stands outside OPTIMIZATION and was meant for it."""
    for name, node in root.entries.items():
        if name in KNOWN and not isinstance(node.value, dict):
            yield UnknownKey(name, sections.key(name))
    for section, name in product(("MODEL", "DATA_CONFIG"), _OWN):
        if root.find(f"{section}.{name}") and not traits.package_names_key(name):
            yield UnknownKey(f"{section}.{name}", sections.key(name))
    if SECTION not in root.entries and (name := loading.section_in_wrong_case(root)):
        yield UnknownKey(name, SECTION)


def _in_section(root: Node, sections: Sections, traits: Traits) -> Iterator[UnknownKey]:
    section = root.find(sections.section)
    inner = (name.partition(".")[0] for name in sections.subsections)
    accounted_for = (
        *KNOWN,
        BASE,
        *inner,
        *(sections.fork_keys if traits.has_checkout else sections.scheduler_keys),
    )
    for name in section.value if section and isinstance(section.value, dict) else ():
        if name not in accounted_for:
            meant = meant_by(name)
            yield UnknownKey(
                sections.key(name), meant and sections.key(meant), traits.has_checkout and not meant
            )


def note_unused_keys(keys: Reader, sections: Sections, traits: Traits, optimizer: str) -> None:
    """Call when the optimizer's keys are read: what it did not read, it ignores."""
    has_milestones = any(isinstance(fact, Milestones) for fact in keys.facts)
    steps = keys.root.get(sections.key("DECAY_STEP_LIST"))
    for name in (name for name in OPTIONAL if keys.root.find(sections.key(name))):
        required = name == "DECAY_STEP_LIST" and not has_milestones
        if sections.key(name) in keys.used and not required:
            continue
        if name == "LR_DECAY" and has_milestones and steps != []:
            continue  # the fault lies with the milestones
        unused = _unused(name, sections, optimizer, has_milestones)
        _note_unused(keys, traits, name, unused._replace(required=required))


def note_untouched_keys(keys: Reader, sections: Sections, traits: Traits, schedule: str) -> None:
    """For a fork's own schedule: upstream's keys that its script never looks at."""
    for name in OPTIONAL:
        key = sections.key(name)
        if keys.root.find(key) and key not in keys.used:
            _note_unused(
                keys, traits, name, UnusedKey(key, f"under {schedule}", sections.key("OPTIMIZER"))
            )


def _note_unused(keys: Reader, traits: Traits, name: str, unused: UnusedKey) -> None:
    if unused.because and traits.fork_reads(name):
        keys.report(fork_reads_key(unused.key))
    else:
        value = keys.root.get(unused.key)
        stock = value in STOCK.get(name, ()) or as_number(value) in STOCK.get(name, ())
        keys.note(unused._replace(stock=stock))


def _unused(name: str, sections: Sections, optimizer: str, has_milestones: bool) -> UnusedKey:
    if name == "LOSS_SCALE_FP16":
        instead = "it counts with USE_AMP: true, or the trainer's --use_amp"
        return UnusedKey(
            sections.key(name), "unless mixed precision is on", instead=instead, certain=False
        )
    if name == "USE_AMP" or (name == "BETAS" and not has_milestones):
        return UnusedKey(
            sections.key(name), "in this version of the trainer", instead="update the trainer"
        )
    if name == "LR_DECAY" and has_milestones:
        return UnusedKey(sections.key(name), "without milestones", sections.key("DECAY_STEP_LIST"))
    instead = MODES[optimizer].instead.get(PURPOSE.get(name, ""), "")
    return UnusedKey(sections.key(name), f"under {optimizer}", sections.key("OPTIMIZER"), instead)
