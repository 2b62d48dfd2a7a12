"""OpenPCDet: what its dataset classes do to find and count their frames, and OptimWrapper."""

from upstream import Upstream

from lrviz.trainers.openpcdet.code import dataset_code
from lrviz.trainers.openpcdet.code.training import list_wrapper_checksums
from lrviz.trainers.openpcdet.data import DATASETS
from lrviz.workspace import syntax

WRAPPER = "tools/train_utils/optimization/fastai_optim.py"
UPSTREAMS = (Upstream("open-mmlab/OpenPCDet", ("pcdet/datasets", WRAPPER), ("v0.3.0..HEAD",)),)


def list_checksums(checkout, upstream):
    yield from dataset_code.list_checksums(checkout, DATASETS)
    wrapper = syntax.index_definitions(syntax.parse_statements(checkout, WRAPPER))["OptimWrapper"]
    yield from list_wrapper_checksums(wrapper)
