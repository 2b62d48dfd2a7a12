"""The keys that the reading of a run left untouched."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrviz.trainers.common import Ignored, Stranger, nearest
from lrviz.trainers.common.checkout import Checkout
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
    root, checkout = run.root, run.checkout
    found = {
        name: Stranger(name, key(name))
        for name, node in root.entries.items()
        if name in KNOWN and not isinstance(node.value, dict)
    }
    for name, node in root.entries.items():
        if name != SECTION and node.span.source.name == "--set" and nearest(name, [SECTION]):
            found[name] = Stranger(name, SECTION)
    for section in ("MODEL", "DATA_CONFIG"):
        for name in filter(lambda name: root.find(f"{section}.{name}"), _OWN):
            if not (checkout and any(name.encode() in code for code in _model_code(checkout))):
                found[f"{section}.{name}"] = Stranger(f"{section}.{name}", key(name))
    if SECTION not in root.entries and (name := loading.section_in_wrong_case(root)):
        found[name] = Stranger(name, SECTION)
    for name in root.entries[SECTION].entries if SECTION in root.entries else ():
        if name in KNOWN or name == BASE or isinstance(root.value[SECTION].value, list):
            continue
        meant = SYNONYMS.get(name.upper()) or nearest(name, KNOWN)
        # Lower-case names such as `lr` occur in any code, so they prove nothing.
        if checkout and checkout.names(name) and (name.isupper() or not meant):
            run.fork_keys.append(key(name))
            continue
        if not (checkout or meant):
            run.fork_keys.append(key(name))
        found[key(name)] = Stranger(
            key(name), meant and key(meant), proven=bool(checkout) and not meant
        )
    if checkout and _model_code(checkout):
        for stranger in checkout.unnamed_keys(root):
            section, _, name = stranger.key.rpartition(".")
            if not (section == SECTION and name in KNOWN) and name != BASE:
                found.setdefault(stranger.key, stranger._replace(stock=name in _SHIPPED_DEAD))
    run.strangers += found.values()


def _model_code(checkout: Checkout) -> list[bytes]:
    """The package's files: none if it is installed from elsewhere."""
    inner = ((path.relative_to(checkout.root).parts, code) for path, code in checkout.code.items())
    return [code for parts, code in inner if len(parts) > 1 and parts[0] != "tools"]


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
