"""Whether a checkout's copy of MMYOLO sets the rates as upstream's does."""

from lrviz.trainers.openmmlab.code.classes import find_definition
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.syntax import checksum_of

# Each class of MMYOLO 0.6.0, with the checksums of the definitions in its file that set rates.
STOCK = {
    "YOLOv5ParamSchedulerHook": {
        "YOLOv5ParamSchedulerHook": 0x3EAC9534,
        "linear_fn": 0x9056DD9B,
        "cosine_fn": 0xB8312322,
    },
    "PPYOLOEParamSchedulerHook": {"PPYOLOEParamSchedulerHook": 0x00DB7634},
    "YOLOv5OptimizerConstructor": {"YOLOv5OptimizerConstructor": 0xD037C097},
    "YOLOv7OptimWrapperConstructor": {"YOLOv7OptimWrapperConstructor": 0x05B582D4},
}


def find_changes(checkout: Checkout, name: str) -> list[str]:
    """Name the edited definitions of a class in STOCK. There are none if the class is not here."""
    own = find_definition(checkout, name)
    if own is None:
        return []
    file = own.summary.file
    return [each for each, crc in STOCK[name].items() if checksum_of(checkout, file, each) != crc]
