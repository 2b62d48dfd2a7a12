"""The keys that the reading of a run left untouched."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

from lrviz.config import Node
from lrviz.trainers.common import Ignored, Stranger, nearest
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.openpcdet import loading, versions
from lrviz.trainers.openpcdet.vocabulary import (
    BASE,
    KNOWN,
    SECTION,
    STEPPED,
    STOCK,
    SYNONYMS,
    instead_of,
    key,
)

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.run import OpenPCDetRun

# Keys outside OPTIMIZATION that upstream's own configs have and its code never reads.
_SHIPPED_DEAD = {
    *("DENSE_REG", "GRID_3D_IOU_LOSS", "NUM_CLASSES", "NUM_FRAME", "PRE_MLP", "SAVE_BBOX"),
    *("STRICT_MASK", "USE_BOX_ENCODING", "USE_CLUSTER_XYZ", "USE_FAST_NMS", "pos_hidden_dim"),
    "rcnn_iou3d_weight",
}
# A model can have a momentum or a rate of its own; these make sense only in OPTIMIZATION.
_OWN = [name for name in KNOWN if name not in ("MOMENTUM", "BETAS", "LR", "WEIGHT_DECAY")]


def find_strangers(run: OpenPCDetRun) -> None:
    """Without a checkout only OPTIMIZATION can be judged; with one, every section."""
    checkout = run.checkout
    # Empty if the package is installed from elsewhere.
    package = checkout.code_beside("tools") if checkout else []
    found = {each.key: each for each in (*_misplaced(run.root, package), *_in_section(run))}
    for stranger in checkout.unnamed_keys(run.root) if checkout and package else ():
        section, _, name = stranger.key.rpartition(".")
        if not (section == SECTION and name in KNOWN) and name != BASE:
            found.setdefault(stranger.key, stranger._replace(stock=name in _SHIPPED_DEAD))
    run.strangers += found.values()


def _misplaced(root: Node, package: list[bytes]) -> Iterator[Stranger]:
    """What stands outside OPTIMIZATION and was meant for it."""
    for name, node in root.entries.items():
        if name in KNOWN and not isinstance(node.value, dict):
            yield Stranger(name, key(name))
        elif name != SECTION and node.span.source.is_override and nearest(name, [SECTION]):
            yield Stranger(name, SECTION)
    for section, name in product(("MODEL", "DATA_CONFIG"), _OWN):
        if root.find(f"{section}.{name}") and not any(name.encode() in code for code in package):
            yield Stranger(f"{section}.{name}", key(name))
    if SECTION not in root.entries and (name := loading.section_in_wrong_case(root)):
        yield Stranger(name, SECTION)


def _in_section(run: OpenPCDetRun) -> Iterator[Stranger]:
    """The unknown keys of OPTIMIZATION. Notes those that may be a fork's."""
    section, checkout = run.root.find(SECTION), run.checkout
    for name in section.value if section and isinstance(section.value, dict) else ():
        if name in KNOWN or name == BASE:
            continue
        meant = SYNONYMS.get(name.upper()) or nearest(name, KNOWN)
        # Lower-case names such as `lr` occur in any code, so they prove nothing.
        is_read = checkout and checkout.names(name) and (name.isupper() or not meant)
        if is_read or not (checkout or meant):
            run.fork_keys.append(key(name))
        if not is_read:
            yield Stranger(key(name), meant and key(meant), proven=bool(checkout) and not meant)


def find_ignored(run: OpenPCDetRun) -> None:
    present = (name for name in STOCK if run.root.find(key(name)))
    for name in present:
        required = name == "DECAY_STEP_LIST" and run.optimizer not in STEPPED
        if (required or key(name) not in run.keys.used) and (ignored := _ignored(run, name)):
            value = run.root.get(key(name))
            stock = value in STOCK[name] or as_number(value) in STOCK[name]
            run.ignored.append(ignored._replace(required=required, stock=stock))


def _ignored(run: OpenPCDetRun, name: str) -> Ignored | None:
    revision, stepped = run.revision, run.optimizer in STEPPED
    if name == "LR_DECAY" and stepped and run.root.get(key("DECAY_STEP_LIST")) != []:
        return None  # the fault lies with the milestones
    if name == "LOSS_SCALE_FP16":
        instead = "it counts with USE_AMP: true, or the trainer's --use_amp"
        return Ignored(key(name), "unless mixed precision is on", instead=instead, certain=False)
    if name == "USE_AMP" or (name == "BETAS" and not stepped):
        return Ignored(key(name), "in this version of the trainer", instead="update the trainer")
    reason, because = f"under {run.optimizer}", key("OPTIMIZER")
    if name == "LR_DECAY" and stepped:
        reason, because = "without milestones", key("DECAY_STEP_LIST")
    if run.checkout and versions.fork_reads(run.checkout, name, revision):
        run.read_by_fork.append(key(name))
        return None
    return Ignored(key(name), reason, because, instead_of(name, run.optimizer))
