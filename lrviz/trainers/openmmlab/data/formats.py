"""Which format a dataset class reads. Libraries use the same name for different classes."""

from collections.abc import Callable
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.openmmlab.code.dataset_code import COCO, CUSTOM
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import labels

LabelCounter = Callable[[labels.LabelRequest], labels.LabelCounts]

_3D = "Custom3D Det3D Kitti Lyft NuScenes S3DIS ScanNet SUNRGBD Waymo"
# What each name means in the libraries of detectors.
FORMATS: dict[str, LabelCounter] = {
    CUSTOM: labels.count_image_list,
    **{f"{name}Dataset": labels.count_coco for name in ("Coco", "YOLOv5Coco")},
    **{f"{name}Dataset": labels.count_dota for name in ("DOTA", "DOTAv15", "DOTAv2", "SAR")},
    **{f"{name}Dataset": labels.count_frames for name in _3D.split()},
}
IMAGENET = "ImageNet"
CLASSIFICATION = (CUSTOM, IMAGENET, "ImageNet21k")
_BASE_SEG = "BaseSegDataset"
_JPG = "ADE20K BDD100K COCOStuff FaceOccluded LIP PascalContext PascalVOC Synapse"
_PNG = "ChaseDB1 DRIVE HRF iSAID ISPRS LoveDA Potsdam REFUGE STARE"
# MMSegmentation's classes, and the img_suffix that each has by default.
SEGMENTATION = {
    **dict.fromkeys((CUSTOM, _BASE_SEG, "PascalContextDataset59"), ".jpg"),
    **dict.fromkeys(("MapillaryDataset_v1", "MapillaryDataset_v2"), ".jpg"),
    **dict.fromkeys(("CityscapesDataset", "NightDrivingDataset"), "_leftImg8bit.png"),
    "DarkZurichDataset": "_rgb_anon.png",
    **{f"{name}Dataset": ".jpg" for name in _JPG.split()},
    **{f"{name}Dataset": ".png" for name in _PNG.split()},
}
_CLASSIFIERS = ("mmpretrain", "mmcls", "mmselfsup")
# MMClassification's classes that have CustomDataset's keys, and find their images in other ways.
_CLASSES_WITH_OWN_FORMAT = (
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "CUB",
    "StanfordCars",
    "InShop",
)
_NOT_LISTS = (".json", ".pkl", ".pickle", ".yaml", ".yml", ".mat", ".csv")


class ImageClass(NamedTuple):
    """The stock class of a classifier or of MMSegmentation as which a dataset is counted."""

    stock: str
    is_guess: bool  # the dataset's own class may find other images
    suffix: str | None = None  # of the images, in MMSegmentation only


def choose_label_counter(
    stock: str, dataset: Node, root: Node, traits: Traits, *, is_mmengine: bool
) -> LabelCounter:
    """Return the function that counts the labels of the detectors' dataset class `stock`.

    Raise LrvizError if, in the config `root`, that name means a class of another format.
    """
    library = _find_library(dataset, root, traits)
    if stock == COCO and (library == "mmpose" or dataset.find("data_mode")):
        raise LrvizError(f"lrviz cannot count the {COCO} of MMPose")
    # MMDetection 3 has no class of this name, so there it is the user's own.
    if stock == CUSTOM and (is_mmengine or dataset.find("img_dir")):
        raise LrvizError(f"lrviz cannot count this library's {CUSTOM}")
    return FORMATS[stock]


def find_image_class(
    dataset: Node, root: Node, traits: Traits, *, is_mmengine: bool
) -> ImageClass | None:
    """Return the stock class as which a classifier's or MMSegmentation's dataset is counted.

    It goes by the library and the keys. Return None for other datasets, such as a detector's.
    """
    if traits.find_stock_dataset(type_of(dataset), FORMATS) not in ("", CUSTOM):
        return None
    library = _find_library(dataset, root, traits)
    if _has_segmentation_keys(dataset, library, is_mmengine=is_mmengine):
        return _find_segmentation_class(dataset, traits, is_mmengine=is_mmengine)
    # Before MMEngine, only the classifiers call their folder data_prefix.
    has_prefix = not is_mmengine and dataset.find("data_prefix")
    if library in _CLASSIFIERS or has_prefix or "Classifier" in type_of(root.find("model")):
        return _find_classifier_class(dataset, traits)
    return None


def _has_segmentation_keys(dataset: Node, library: str, *, is_mmengine: bool) -> bool:
    """Tell whether a dataset's section has the keys of MMSegmentation's datasets."""
    if not is_mmengine:
        return bool(dataset.find("img_dir")) and not dataset.find("ann_file")
    has_maps = library == "mmseg" or dataset.find("data_prefix.seg_map_path")
    return bool(has_maps and dataset.find("data_prefix.img_path"))


def _find_segmentation_class(
    dataset: Node, traits: Traits, *, is_mmengine: bool
) -> ImageClass | None:
    """Return the stock class and the image suffix by which MMSegmentation's dataset is counted.

    Return None for an unknown class whose ann_file is no plain list.
    """
    name = type_of(dataset)
    base = _BASE_SEG if is_mmengine else CUSTOM
    other_generations_base = CUSTOM if is_mmengine else _BASE_SEG
    known = SEGMENTATION.keys() - {other_generations_base}
    stock = traits.find_stock_dataset(name, known)
    if not (stock or _may_list_images_as_text(dataset)):
        return None
    arguments = traits.read_dataset_arguments(name, known)
    # In the order in which they win.
    suffixes = (
        arguments.fixed_suffix,
        dataset.get("img_suffix"),
        arguments.default_suffix,
        SEGMENTATION[stock or base],
    )
    suffix = next(suffix for suffix in suffixes if suffix is not None)
    if not isinstance(suffix, str):
        raise LrvizError(
            "lrviz cannot count the samples with this value of the dataset's img_suffix"
        )
    return ImageClass(stock or base, is_guess=not stock or arguments.is_unclear, suffix=suffix)


def _find_classifier_class(dataset: Node, traits: Traits) -> ImageClass | None:
    """Choose the MMPreTrain class by whose rules the images of a `dataset` section are counted.

    `traits` tells what the user's checkout defines. Return None if no such class fits.
    """
    name = type_of(dataset)
    stock = traits.find_stock_dataset(name, CLASSIFICATION)
    # lrviz knows what `split` means for ImageNet, but not for a custom or an unknown class.
    if dataset.get("split") and stock in ("", CUSTOM):
        return None
    if stock:
        arguments = traits.read_dataset_arguments(name, CLASSIFICATION)
        return ImageClass(stock, is_guess=arguments.is_unclear)
    has_source = any(map(dataset.get, ("ann_file", "data_prefix", "data_root")))
    if has_source and _may_list_images_as_text(dataset) and name not in _CLASSES_WITH_OWN_FORMAT:
        return ImageClass(CUSTOM, is_guess=True)
    return None


def _may_list_images_as_text(dataset: Node) -> bool:
    """Tell whether the ann_file, if there is one, may be text with an image on each line."""
    return not str(dataset.get("ann_file")).endswith(_NOT_LISTS)


def _find_library(dataset: Node, root: Node, traits: Traits) -> str:
    """Name the library in which the trainer looks the class up, or '' if nothing shows it."""
    prefix = str(dataset.get("type")).rpartition(".")[0]
    scope = prefix or dataset.get("_scope_") or root.get("default_scope")
    if isinstance(scope, str):
        return scope.partition(".")[0]
    return traits.library
