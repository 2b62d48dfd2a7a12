"""The family's training scripts. A config does not name its own, but its keys give it away."""

from typing import NamedTuple

from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.dota.vocabulary import ALTERNATE_STAGES, SECTION, Purpose, key


class StartedDotaScript(NamedTuple):
    """A record of a launch that has a command: the script that it starts."""

    path: str
    purpose: Purpose | None  # None if the script does not show it


class DotaScript(NamedTuple):
    """How one of upstream's training scripts treats a config."""

    title: str
    purpose: Purpose = Purpose.END_TO_END
    stages: tuple[str, ...] = ("",)  # runs in a row, by the prefix of their keys
    default_batch: int = 2  # of BATCH_IMAGES
    single_image: bool = True  # its loader takes one image per device
    needs_end2end: bool = False  # it crashes unless END2END is on
    has_fixed_factor: bool = False  # it decays by 0.1 whatever lr_factor says
    sums_gradients: bool = True  # over the devices, where others average them
    loads_states: bool = True  # a resume needs the optimizer's file beside the weights
    top_level: tuple[str, ...] = ()  # keys of its own
    never_read: tuple[str, ...] = ()  # dotted keys that other scripts read


END_TO_END = DotaScript("end-to-end script", needs_end2end=True)
FPN = DotaScript(
    "FPN script",
    needs_end2end=True,
    sums_gradients=False,
    never_read=("TRAIN.CXX_PROPOSAL", "TEST.CXX_PROPOSAL"),
)
DEEPLAB = DotaScript(
    "DeepLab script",
    default_batch=1,
    has_fixed_factor=True,
    loads_states=False,
    never_read=("TRAIN.ENABLE_OHEM",),
)
FCIS = DotaScript(
    "FCIS script",
    has_fixed_factor=True,
    loads_states=False,
    top_level=("MASK_SIZE", "BINARY_THRESH"),
)
SECOND_STAGE = DotaScript("second-stage script", Purpose.SECOND_STAGE, single_image=False)
ALTERNATE = DotaScript(
    "alternate R-FCN script",
    Purpose.ALTERNATE,
    ALTERNATE_STAGES,
    single_image=False,
)
SNIPER = DotaScript("SNIPER script", single_image=False)


def identify_script(tree: Tree, launch: Launch) -> DotaScript:
    """Choose the upstream script that trains a config: by its keys, and by the command if any."""
    root = tree.root
    started = launch.record(StartedDotaScript)
    purpose = started.purpose if started else None
    symbol = str(root.get("symbol", "")).lower()
    train = root.find(SECTION)
    train_keys = train.entries.keys() if train else set()
    if symbol.endswith("_e2e") or not train_keys.isdisjoint(("CPP_CHIPS", "VALID_RANGES")):
        return SNIPER
    if "deeplab" in symbol or ("ENABLE_CROP" in train_keys and "END2END" not in train_keys):
        return DEEPLAB
    if "fcis" in symbol or root.find("MASK_SIZE"):
        return FCIS
    is_fpn = "fpn" in symbol or isinstance(root.get("network.RPN_FEAT_STRIDE"), list)
    end_to_end = FPN if is_fpn else END_TO_END
    if purpose is Purpose.ALTERNATE:
        return ALTERNATE
    if purpose is Purpose.SECOND_STAGE:
        return SECOND_STAGE
    is_excerpt = bool(tree.partial)  # then END2END may be on, outside it
    if purpose is Purpose.END_TO_END or root.get(key("END2END"), is_excerpt):
        return end_to_end
    if root.get(key("ALTERNATE.rpn1_epoch")):
        return ALTERNATE
    # The second-stage scripts read dataset.proposal, which has no default.
    return SECOND_STAGE if is_excerpt or root.find("dataset.proposal") else end_to_end
