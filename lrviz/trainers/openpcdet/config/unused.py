"""The keys that the reading of a run left untouched."""

from collections.abc import Iterator
from itertools import product

from lrviz.config import Node
from lrviz.trainers.common import Milestones, Reader, UnknownKey, UnusedKey
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.openpcdet.code import versions
from lrviz.trainers.openpcdet.code.traits import Code
from lrviz.trainers.openpcdet.config import loading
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


def note_unknown_keys(keys: Reader, code: Code) -> None:
    """Without a checkout only OPTIMIZATION can be judged; with one, every section."""
    root, checkout = keys.root, code.checkout
    # Empty if the package is installed from elsewhere.
    package = checkout.code_beside("tools") if checkout else []
    found = {
        each.key: each for each in (*_misplaced(root, package, code), *_in_section(root, code))
    }
    for unnamed, meant in checkout.unnamed_keys(root) if checkout and package else ():
        section, _, name = unnamed.rpartition(".")
        if not (section.startswith(SECTION) and name in KNOWN) and name != BASE:
            found.setdefault(unnamed, UnknownKey(unnamed, meant, True, name in _SHIPPED_DEAD))
    keys.note(*(unknown for name, unknown in found.items() if name not in keys.used))
    if checkout:
        others = (name for name in code.fork_keys if name not in code.scheduler_keys)
        keys.report(*(fork_reads_key(key) for key in map(code.key, others) if key not in keys.used))


def _misplaced(root: Node, package: list[bytes], code: Code) -> Iterator[UnknownKey]:
    """What stands outside OPTIMIZATION and was meant for it."""
    for name, node in root.entries.items():
        if name in KNOWN and not isinstance(node.value, dict):
            yield UnknownKey(name, code.key(name))
    for section, name in product(("MODEL", "DATA_CONFIG"), _OWN):
        if root.find(f"{section}.{name}") and not any(name.encode() in code for code in package):
            yield UnknownKey(f"{section}.{name}", code.key(name))
    if SECTION not in root.entries and (name := loading.section_in_wrong_case(root)):
        yield UnknownKey(name, SECTION)


def _in_section(root: Node, code: Code) -> Iterator[UnknownKey]:
    section = root.find(code.section)
    inner = (name.partition(".")[0] for name in code.subsections)
    accounted_for = (
        *KNOWN,
        BASE,
        *inner,
        *(code.fork_keys if code.checkout else code.scheduler_keys),
    )
    for name in section.value if section and isinstance(section.value, dict) else ():
        if name not in accounted_for:
            meant = meant_by(name)
            yield UnknownKey(
                code.key(name), meant and code.key(meant), bool(code.checkout) and not meant
            )


def note_unused_keys(keys: Reader, code: Code, optimizer: str) -> None:
    """Call when the optimizer's keys are read: what it did not read, it ignores."""
    has_milestones = any(isinstance(fact, Milestones) for fact in keys.facts)
    steps = keys.root.get(code.key("DECAY_STEP_LIST"))
    for name in (name for name in OPTIONAL if keys.root.find(code.key(name))):
        required = name == "DECAY_STEP_LIST" and not has_milestones
        if code.key(name) in keys.used and not required:
            continue
        if name == "LR_DECAY" and has_milestones and steps != []:
            continue  # the fault lies with the milestones
        unused, checkout = _unused(name, code, optimizer, has_milestones), code.checkout
        if unused.because and checkout and versions.fork_reads(checkout, name, code.version):
            keys.report(fork_reads_key(code.key(name)))
        else:
            value = keys.root.get(code.key(name))
            stock = value in STOCK.get(name, ()) or as_number(value) in STOCK.get(name, ())
            keys.note(unused._replace(required=required, stock=stock))


def _unused(name: str, code: Code, optimizer: str, has_milestones: bool) -> UnusedKey:
    if name == "LOSS_SCALE_FP16":
        instead = "it counts with USE_AMP: true, or the trainer's --use_amp"
        return UnusedKey(
            code.key(name), "unless mixed precision is on", instead=instead, certain=False
        )
    if name == "USE_AMP" or (name == "BETAS" and not has_milestones):
        return UnusedKey(
            code.key(name), "in this version of the trainer", instead="update the trainer"
        )
    if name == "LR_DECAY" and has_milestones:
        return UnusedKey(code.key(name), "without milestones", code.key("DECAY_STEP_LIST"))
    instead = MODES[optimizer].instead.get(PURPOSE.get(name, ""), "")
    return UnusedKey(code.key(name), f"under {optimizer}", code.key("OPTIMIZER"), instead)
