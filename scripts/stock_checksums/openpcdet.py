"""OpenPCDet: what its dataset classes do to find and count their frames."""

from upstream import Upstream

from lrviz.trainers.openpcdet.code import dataset_code
from lrviz.trainers.openpcdet.data import DATASETS

UPSTREAMS = (Upstream("open-mmlab/OpenPCDet", ("pcdet/datasets",), ("v0.3.0..HEAD",)),)


def list_checksums(checkout, upstream):
    yield from dataset_code.list_checksums(checkout, DATASETS)
