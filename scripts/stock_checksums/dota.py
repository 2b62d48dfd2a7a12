"""The MXNet family: its one scheduler, and what its DOTA classes do to pick files and labels."""

from upstream import Upstream

from lrviz.trainers.dota.code import definitions, labels

_PATHS = (definitions.SCHEDULER_FILE, "lib/dataset/DOTA.py")
UPSTREAMS = (
    Upstream("msracver/Deformable-ConvNets", _PATHS, ("6aeda87",)),
    Upstream("jessemelpolio/Faster_RCNN_for_DOTA", _PATHS, ("499b32c",)),
    Upstream("dingjiansw101/RoITransformer_DOTA", _PATHS, ("9125055",)),
)


def list_checksums(checkout, upstream):
    yield from definitions.list_checksums(checkout)
    yield from labels.list_checksums(checkout)
