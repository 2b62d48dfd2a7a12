"""The family's training scripts. A config does not name its own, but shows signs."""

from typing import NamedTuple

from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.dota.vocabulary import ALTERNATE_STAGES, SECTION, Purpose, key


class StartedDotaScript(NamedTuple):
    """A record of a launch that has a command: the script that it starts."""

    path: str
    purpose: Purpose | None  # None if the script does not show it


class DotaScript(NamedTuple):
    title: str
    purpose: Purpose = Purpose.END_TO_END
    stages: tuple[str, ...] = ("",)  # runs in a row, by the prefix of their keys
    default_batch: int = 2
    single_image: bool = True  # its loader takes one image a device
    needs_end2end: bool = False
    fixed_factor: bool = False  # it decays by 0.1 whatever lr_factor says
    sums_gradients: bool = True  # over the devices, where others average them
    loads_states: bool = True  # a resume needs the optimizer's file beside the weights
    top_level: tuple[str, ...] = ()  # keys of its own
    never_read: tuple[str, ...] = ()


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
    fixed_factor=True,
    loads_states=False,
    never_read=("TRAIN.ENABLE_OHEM",),
)
FCIS = DotaScript(
    "FCIS script", fixed_factor=True, loads_states=False, top_level=("MASK_SIZE", "BINARY_THRESH")
)
SECOND_STAGE = DotaScript("second-stage script", Purpose.SECOND_STAGE, single_image=False)
ALTERNATE = DotaScript(
    "alternate R-FCN script",
    Purpose.ALTERNATE,
    ALTERNATE_STAGES,
    single_image=False,
)
SNIPER = DotaScript("SNIPER script", single_image=False)


def script_of(tree: Tree, launch: Launch) -> DotaScript:
    root = tree.root
    started = launch.record(StartedDotaScript)
    purpose = started.purpose if started else None
    symbol, train = str(root.get("symbol", "")).lower(), root.find(SECTION)
    names = train.entries.keys() if train else set()
    if symbol.endswith("_e2e") or not names.isdisjoint(("CPP_CHIPS", "VALID_RANGES")):
        return SNIPER
    if "deeplab" in symbol or ("ENABLE_CROP" in names and "END2END" not in names):
        return DEEPLAB
    if "fcis" in symbol or root.find("MASK_SIZE"):
        return FCIS
    is_fpn = "fpn" in symbol or isinstance(root.get("network.RPN_FEAT_STRIDE"), list)
    end_to_end = FPN if is_fpn else END_TO_END
    if purpose is Purpose.ALTERNATE:
        return ALTERNATE
    if purpose is Purpose.SECOND_STAGE:
        return SECOND_STAGE
    if purpose is Purpose.END_TO_END or root.get(key("END2END"), tree.partial):
        return end_to_end
    if root.get(key("ALTERNATE.rpn1_epoch")):
        return ALTERNATE
    # The second-stage scripts read dataset.proposal, which has no default.
    return SECOND_STAGE if tree.partial or root.find("dataset.proposal") else end_to_end
