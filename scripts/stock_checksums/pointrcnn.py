"""PointRCNN: its dataset's length, what its config's merge refuses, and OptimWrapper."""

from upstream import Upstream

from lrviz.trainers.pointrcnn.code import definitions

_PATHS = ("lib/datasets", definitions.DEFAULTS_FILE, definitions.WRAPPER_FILE)
UPSTREAMS = (Upstream("sshaoshuai/PointRCNN", _PATHS, ("1d0dee9",)),)


def list_checksums(checkout, upstream):
    yield from definitions.list_checksums(checkout)
