"""How OpenMMLab's and Det3D's datasets find their samples, and the schedules that they define."""

from upstream import Upstream, Wheels

from lrviz.trainers.openmmlab.code import det3d, mmyolo
from lrviz.trainers.openmmlab.code.dataset_code import (
    LOADING_CODE,
    SAMPLERS,
    list_loading_checksums,
    list_resampling_checksums,
)
from lrviz.trainers.openmmlab.config.datasets import CBGS, REPEAT
from lrviz.trainers.openmmlab.data.formats import CLASSIFICATION, FORMATS, SEGMENTATION

MMYOLO = ("mmyolo/datasets", "mmyolo/engine")
MMSEGMENTATION = Wheels("mmsegmentation", ("0.30.0", "1.2.2"))
CENTERPOINT = ("det3d/datasets", det3d.SCHEDULERS, det3d.TRAINER)
UPSTREAMS = (
    Wheels("mmdet", ("2.3.0", "2.6.0", "2.11.0", "2.28.2", "3.3.0")),
    Upstream("open-mmlab/mmrotate", ("mmrotate/datasets",), ("v0.1.0", "v0.3.4", "v1.0.0rc1")),
    Upstream(
        "open-mmlab/mmdetection3d",
        ("mmdet3d/datasets",),
        ("v0.17.1", "v1.0.0rc6", "v1.1.0", "v1.4.0"),
    ),
    Upstream("open-mmlab/mmyolo", MMYOLO, ("v0.6.0",)),
    Upstream(
        "open-mmlab/mmpretrain", ("mmcls/datasets", "mmpretrain/datasets"), ("v0.25.0", "v1.2.0")
    ),
    MMSEGMENTATION,
    Upstream("tianweiy/CenterPoint", CENTERPOINT, ("3cf7d87",)),
)
# Checksums of further stock releases, such as MMDetection 1.x and the first Det3D.
_OTHERS = """
07692b92 0dd8d993 21f41014 25fdac30 349d207d 369bffeb 40044dca 7b0455e6 878c2f3f a77c02a5 c39138aa
d75ebef2 efdb290d f4b8c36c
"""
KEPT = {LOADING_CODE: _OTHERS.split()}


def list_checksums(checkout, upstream):
    # MMDetection's CityscapesDataset is another class than the one that lrviz counts.
    images = SEGMENTATION if upstream is MMSEGMENTATION else CLASSIFICATION
    found = list(list_resampling_checksums(checkout, "NuScenesDataset"))
    for name in (*FORMATS, *images, CBGS, REPEAT, *SAMPLERS):
        found += list_loading_checksums(checkout, name)
    yield from ((LOADING_CODE, checksum) for _, checksum in found)
    yield from det3d.list_checksums(checkout)
    for name in mmyolo.HELPERS:
        yield from mmyolo.list_checksums(checkout, name)
