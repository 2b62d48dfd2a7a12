"""The keys that the reading of a run left untouched."""

from collections.abc import Iterator
from itertools import product

from lrviz.config import Node
from lrviz.trainers.common import Milestones, Reader, UnknownKey, UnusedKey
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config import loading
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES, OPTIONAL, find_intended_key
from lrviz.trainers.openpcdet.rules import fork_reads_key
from lrviz.trainers.openpcdet.vocabulary import BASE, PURPOSE, SECTION, STOCK

# Keys outside OPTIMIZATION that upstream's own configs have and its code never reads.
_SHIPPED_DEAD = {
    *("DENSE_REG", "GRID_3D_IOU_LOSS", "NUM_CLASSES", "NUM_FRAME", "PRE_MLP", "SAVE_BBOX"),
    *("STRICT_MASK", "USE_BOX_ENCODING", "USE_CLUSTER_XYZ", "USE_FAST_NMS", "pos_hidden_dim"),
    "rcnn_iou3d_weight",
}
# A model can have a momentum or a rate of its own; these make sense only in OPTIMIZATION.
_OPTIMIZATION_ONLY = [
    name for name in KNOWN if name not in ("MOMENTUM", "BETAS", "LR", "WEIGHT_DECAY")
]


def note_unknown_keys(keys: Reader, sections: Sections, traits: Traits) -> None:
    """Note the config's keys that the trainer does not know, and report those of a fork.

    Without a checkout only OPTIMIZATION can be judged. With one, every section is.
    """
    root = keys.root
    misplaced = _find_misplaced_keys(root, sections, traits)
    in_section = _find_unknown_in_section(root, sections, traits)
    unknown_by_key = {unknown.key: unknown for unknown in (*misplaced, *in_section)}
    for key, similar in traits.find_unnamed_keys(root):
        section, _, name = key.rpartition(".")
        if name == BASE or (section.startswith(SECTION) and name in KNOWN):
            continue
        unknown = UnknownKey(key, similar, proven=True, stock=name in _SHIPPED_DEAD)
        unknown_by_key.setdefault(key, unknown)
    keys.note(*(unknown for key, unknown in unknown_by_key.items() if key not in keys.used))
    if not traits.has_checkout:
        return
    for name in sections.fork_keys:
        if name not in sections.scheduler_keys and sections.key(name) not in keys.used:
            keys.report(fork_reads_key(sections.key(name)))


def _find_misplaced_keys(root: Node, sections: Sections, traits: Traits) -> Iterator[UnknownKey]:
    """Yield the keys that stand outside OPTIMIZATION and belong in it, with their proper place."""
    for name, node in root.entries.items():
        if name in KNOWN and not isinstance(node.value, dict):
            yield UnknownKey(name, sections.key(name))
    for section, name in product(("MODEL", "DATA_CONFIG"), _OPTIMIZATION_ONLY):
        if root.find(f"{section}.{name}") and not traits.package_names_key(name):
            yield UnknownKey(f"{section}.{name}", sections.key(name))
    if SECTION not in root.entries and (name := loading.find_section_in_wrong_case(root)):
        yield UnknownKey(name, SECTION)


def _find_unknown_in_section(
    root: Node, sections: Sections, traits: Traits
) -> Iterator[UnknownKey]:
    """Yield the keys of the optimizer's section that are neither upstream's nor a fork's."""
    section = root.find(sections.section)
    if not (section and isinstance(section.value, dict)):
        return
    subsections = (name.partition(".")[0] for name in sections.subsections)
    fork_keys = sections.fork_keys if traits.has_checkout else sections.scheduler_keys
    accounted_for = (*KNOWN, BASE, *subsections, *fork_keys)
    for name in section.value:
        if name in accounted_for:
            continue
        intended = find_intended_key(name)
        if intended:
            yield UnknownKey(sections.key(name), sections.key(intended))
        else:
            yield UnknownKey(sections.key(name), proven=traits.has_checkout)


def note_unused_keys(keys: Reader, sections: Sections, traits: Traits, optimizer: str) -> None:
    """Note the stock keys that an optimizer ignores. Call this once it has read its own."""
    has_milestones = any(isinstance(fact, Milestones) for fact in keys.facts)
    milestones = keys.root.get(sections.key("DECAY_STEP_LIST"))
    for name in OPTIONAL:
        if not keys.root.find(sections.key(name)):
            continue
        # The trainer needs this list under every optimizer, even where it has no effect.
        is_required = name == "DECAY_STEP_LIST" and not has_milestones
        if sections.key(name) in keys.used and not is_required:
            continue
        if name == "LR_DECAY" and has_milestones and milestones != []:
            continue  # the fault lies with the milestones
        unused = _explain_unused_key(name, sections, optimizer, has_milestones)
        _note_unused_key(keys, traits, name, unused._replace(required=is_required))


def note_untouched_keys(keys: Reader, sections: Sections, traits: Traits, schedule: str) -> None:
    """Note the stock keys that a fork's own schedule, named `schedule`, never looks at."""
    for name in OPTIONAL:
        key = sections.key(name)
        if keys.root.find(key) and key not in keys.used:
            unused = UnusedKey(key, f"under {schedule}", because=sections.key("OPTIMIZER"))
            _note_unused_key(keys, traits, name, unused)


def _note_unused_key(keys: Reader, traits: Traits, name: str, unused: UnusedKey) -> None:
    """Note that the stock key `name` is unused, or else report that a fork's code may read it."""
    if unused.because and traits.fork_reads(name):
        keys.report(fork_reads_key(unused.key))
        return
    value = keys.root.get(unused.key)
    shipped_values = STOCK.get(name, ())
    is_as_shipped = value in shipped_values or as_number(value) in shipped_values
    keys.note(unused._replace(stock=is_as_shipped))


def _explain_unused_key(
    name: str, sections: Sections, optimizer: str, has_milestones: bool
) -> UnusedKey:
    """Say why a stock key has no effect. `has_milestones` is true under a step decay."""
    key = sections.key(name)
    if name == "LOSS_SCALE_FP16":
        instead = "it is used only with USE_AMP: true, or the trainer's --use_amp"
        return UnusedKey(key, "unless mixed precision is on", instead=instead, certain=False)
    if name == "USE_AMP" or (name == "BETAS" and not has_milestones):
        return UnusedKey(key, "in this version of the trainer", instead="update the trainer")
    if name == "LR_DECAY" and has_milestones:
        return UnusedKey(key, "without milestones", because=sections.key("DECAY_STEP_LIST"))
    instead = MODES[optimizer].instead.get(PURPOSE.get(name, ""), "")
    return UnusedKey(key, f"under {optimizer}", because=sections.key("OPTIMIZER"), instead=instead)
