"""Ultralytics: each assignment in engine/trainer.py that sets the schedule.

Its repository is gigabytes large, so the releases are taken from their wheels.
"""

from upstream import Wheels

from lrviz.trainers.ultralytics.code.package import find_schedule_code
from lrviz.workspace.syntax import compute_checksum

RELEASES = (
    *(
        "8.0.100",
        "8.0.113",
        "8.0.120",
        "8.0.200",
        "8.0.239",
        "8.1.47",
        "8.2.103",
        "8.3.40",
        "8.3.253",
    ),
    *("8.4.0", "8.4.2", "8.4.6", "8.4.50", "8.4.103", "8.4.150", "8.4.190"),
)
UPSTREAMS = [Wheels("ultralytics", RELEASES)]


def list_checksums(checkout, upstream):
    for target, assignment in find_schedule_code(checkout):
        yield target, compute_checksum([assignment])
