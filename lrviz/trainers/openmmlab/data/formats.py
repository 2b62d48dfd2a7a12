"""Which format a dataset class reads. Libraries use the same name for different classes."""

from collections.abc import Callable

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.openmmlab.code.dataset_code import COCO, CUSTOM
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import labels

Loader = Callable[[labels.Selection], labels.Found]

_3D = "Custom3D Det3D Kitti Lyft NuScenes S3DIS ScanNet SUNRGBD Waymo"
# What each name means in the libraries of detectors.
FORMATS: dict[str, Loader] = {
    CUSTOM: labels.images,
    **{f"{name}Dataset": labels.coco for name in ("Coco", "YOLOv5Coco")},
    **{f"{name}Dataset": labels.dota for name in ("DOTA", "DOTAv15", "DOTAv2", "SAR")},
    **{f"{name}Dataset": labels.frames for name in _3D.split()},
}
_CLASSIFIERS = ("mmpretrain", "mmcls", "mmselfsup")


def find_loader(
    stock: str, dataset: Node, root: Node, traits: Traits, *, is_mmengine: bool
) -> Loader:
    """Choose the reader for a stock class. Raise LrvizError if the name means another class."""
    library = _find_library(dataset, root, traits)
    if stock == COCO and (library == "mmpose" or dataset.find("data_mode")):
        raise LrvizError(f"lrviz cannot count the {COCO} of MMPose")
    if stock != CUSTOM:
        return FORMATS[stock]
    if library in _CLASSIFIERS or "Classifier" in type_of(root.find("model")):
        return labels.image_list
    # MMDetection's class takes img_prefix, and MMSegmentation's takes img_dir.
    if not is_mmengine and dataset.find("data_prefix"):
        return labels.image_list
    # MMDetection 3 has no class of this name, so there it is the user's own.
    if is_mmengine or dataset.find("img_dir"):
        raise LrvizError(f"lrviz cannot count this library's {CUSTOM}")
    return labels.images


def _find_library(dataset: Node, root: Node, traits: Traits) -> str:
    """Name the library in which the trainer looks the class up, or '' if nothing shows it."""
    prefix = str(dataset.get("type")).rpartition(".")[0]
    scope = prefix or dataset.get("_scope_") or root.get("default_scope")
    if isinstance(scope, str):
        return scope.partition(".")[0]
    return traits.library
