"""Whether a checkout's copy of MMYOLO sets the rates as upstream's does."""

from collections.abc import Iterator

from lrviz.trainers.openmmlab.code.classes import find_definition
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.stock import find_changed
from lrviz.workspace.syntax import compute_definition_checksum

# Each class, with the functions in its file that it computes rates with.
HELPERS = {
    "YOLOv5ParamSchedulerHook": ("linear_fn", "cosine_fn"),
    "PPYOLOEParamSchedulerHook": (),
    "YOLOv5OptimizerConstructor": (),
    "YOLOv7OptimWrapperConstructor": (),
}


def find_changes(checkout: Checkout, name: str) -> list[str]:
    """Name the edited definitions of one of the classes. There are none if it is not here."""
    return find_changed("openmmlab", list_checksums(checkout, name))


def list_checksums(checkout: Checkout, name: str) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of one of MMYOLO's classes and its helpers, if it is here."""
    if definition := find_definition(checkout, name):
        for part in (name, *HELPERS[name]):
            yield part, compute_definition_checksum(checkout, definition.summary.file, part)
