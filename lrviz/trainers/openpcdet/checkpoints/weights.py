"""Which changes of a config give the model other weights, by the code in pcdet/models.

A resume loads strictly, and then loads the optimizer's state. So it fails if a weight has been
added, removed, renamed or resized.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lrviz.config import Node
from lrviz.trainers.openpcdet.checkpoints.changes import ChangedKey

_HEADS = ("DENSE_HEAD", "POINT_HEAD", "ROI_HEAD")
# Nothing in these sections has weights, but two of their keys can set the width of a head's output.
_WEIGHTLESS = re.compile(
    r"\.(POST_PROCESSING|LOSS\w*|NMS_CONFIG|TARGET_\w*CONFIG)\.(?!BOX_CODER|.*use_sigmoid)"
)


class WeightKeys(NamedTuple):
    """Keys that bear on the weights in the same way."""

    pattern: str
    is_decisive: bool  # any change of the measure changes a weight; else only some do
    measure: Callable[[Any], Any] = lambda value: value  # the part of a value that matters


class Misfit(NamedTuple):
    """Why a checkpoint does not fit this launch's model, or may not."""

    changes: Sequence[ChangedKey]
    is_certain: bool


def _count_anchors(anchor_sets: Any) -> int:
    """Count the anchors at one location. Their sizes and thresholds are not weights."""
    return sum(
        len(anchors["anchor_sizes"])
        * len(anchors["anchor_rotations"])
        * len(anchors["anchor_bottom_heights"])
        for anchors in anchor_sets
    )


def _count_classes_by_head(heads: Any) -> list[int]:
    return [len(names) for names in heads]


def _drop_class_names(heads: Any) -> list[Any]:
    """Copy the configs of the heads, with each list of class names replaced by its length."""
    return [{**head, "HEAD_CLS_NAME": len(head["HEAD_CLS_NAME"])} for head in heads]


_MODULE = r"MODEL\.\w+\."
_ANYWHERE = r"MODEL\.(.+\.)?"
# The first row that matches a key counts. A key that none matches is taken not to matter.
_WEIGHT_KEYS = (
    WeightKeys(r"CLASS_NAMES", True, len),
    WeightKeys(r"DATA_CONFIG\.POINT_FEATURE_ENCODING\.used_feature_list", True, len),
    WeightKeys(r"MODEL\.BACKBONE_2D\.(LAYER_NUMS|NUM_(UPSAMPLE_)?FILTERS)", True),
    WeightKeys(r"MODEL\.VFE\.NUM_FILTERS", True),
    WeightKeys(r"MODEL\.VFE\.(USE_NORM|WITH_DISTANCE|USE_ABSLOTE_XYZ)", True, bool),
    WeightKeys(r"MODEL\.DENSE_HEAD\.ANCHOR_GENERATOR_CONFIG", True, _count_anchors),
    WeightKeys(r"MODEL\.DENSE_HEAD\.CLASS_NAMES_EACH_HEAD", True, _count_classes_by_head),
    WeightKeys(r"MODEL\.DENSE_HEAD\.(SHARED_CONV_(CHANNEL|NUM_FILTER)|NUM_HM_CONV)", True),
    WeightKeys(r"MODEL\.DENSE_HEAD\.SEPARATE_HEAD_CFG\.HEAD_DICT\..+", True),
    WeightKeys(_MODULE + r"(NUM_(BEV|OUTPUT)_FEATURES|FP_MLPS|(SHARED|CLS|REG|IOU|PART)_FC)", True),
    # Two classes can have the same weights, as PointPillar and SECONDNet do.
    WeightKeys(_ANYWHERE + r"(BACKBONE_)?NAME", False),
    WeightKeys(r"MODEL\.DENSE_HEAD\.RPN_HEAD_CFGS", False, _drop_class_names),
    # The anchor heads build this layer even if the key is False.
    WeightKeys(_MODULE + r"USE_DIRECTION_CLASSIFIER", False, lambda value: value is None),
    # A dropout layer shifts the numbers in the names of the layers after it.
    WeightKeys(_MODULE + r"DP_RATIO", False, lambda ratio: ratio > 0),
    WeightKeys(
        _ANYWHERE + r"(CLASS_AGNOSTIC|USE_(BN|BIAS_BEFORE_NORM|IMG|CONV_FOR_NO_STRIDE)|use_sigmoid"
        r"|USE_POINT_FEATURES_BEFORE_FUSION|SEPARATE_MULTIHEAD|encode_angle_by_sincos)",
        False,
        bool,
    ),
    WeightKeys(
        _ANYWHERE + r"(UPSAMPLE_STRIDES|NUM_DIR_BINS|NUM_CLASSES|FEATURES_SOURCE|REG_LIST|USE_BIAS"
        r"|(GRID|POOL)_SIZE|NUM_LOCAL_VOXEL|NUM_MIDDLE_CONV|XYZ_UP_LAYER|TRANS_INPUT|DEPTHS"
        r"|MLP_RATIO|BOX_CODER|code_size|d_model|num_bins|enc_layers|(SPCONV_)?KERNEL_SIZE\w*)",
        False,
    ),
    # The usual words for a layer's size, which also find the keys of a fork's own modules.
    WeightKeys(
        _ANYWHERE + r"(?i:(\w+_)?(filters?|channels?|mlps|fc|dims?|num_(features|layers|blocks))"
        r"|(input_features|dim_feedforward|num_channels\w+|layer_nums))",
        False,
    ),
)


def find_misfit(changes: Sequence[ChangedKey], config: Node) -> Misfit | None:
    """Pick out the config changes that bear on the weights, or return None if none does.

    The changes that are certain to alter a weight come first.
    """
    certain = []
    possible = []
    for change in changes:
        keys = _find_weight_keys(change.key, config)
        if keys is None or _measure(keys, change.old) == _measure(keys, change.new):
            continue
        if keys.is_decisive and _surely_reaches_layer(change, config):
            certain.append(change)
        else:
            possible.append(change)
    if not (certain or possible):
        return None
    return Misfit([*certain, *possible], is_certain=bool(certain))


def _find_weight_keys(key: str, config: Node) -> WeightKeys | None:
    """Return the row of _WEIGHT_KEYS for a dotted key, or None if it has no bearing on weights."""
    if _WEIGHTLESS.search(key):
        return None
    is_vfe_setting = key.startswith("MODEL.VFE.") and key != "MODEL.VFE.NAME"
    if is_vfe_setting and str(config.get("MODEL.VFE.NAME")).endswith("MeanVFE"):
        return None  # it only averages the points of a voxel
    return next((keys for keys in _WEIGHT_KEYS if re.fullmatch(keys.pattern, key)), None)


def _measure(keys: WeightKeys, value: Any) -> Any:
    """Reduce a key's value to the part that shapes the weights, such as the length of a list."""
    try:
        return keys.measure(value)
    except (LookupError, TypeError):  # a fork's value can have another form
        return value


def _surely_reaches_layer(change: ChangedKey, config: Node) -> bool:
    """Tell whether a decisive key's change is sure to reach a layer of this model."""
    if change.old is None or change.new is None:
        return False  # the other value may be the module's default
    if change.key == "CLASS_NAMES":
        return any(config.get(f"MODEL.{head}.CLASS_AGNOSTIC") is False for head in _HEADS)
    return True
