"""The releases at which something changed, each found by running those on both sides of it."""

from __future__ import annotations

import re
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.words import quoted

_LAST_PATCH = (239, 47, 103, 253, 190)  # of 8.0 to 8.4


class Release(NamedTuple):
    """8.minor.patch"""

    minor: int
    patch: int

    def __str__(self) -> str:
        return f"8.{self.minor}.{self.patch}"

    def previous(self) -> Release:
        if self.patch:
            return Release(self.minor, self.patch - 1)
        return Release(self.minor - 1, _LAST_PATCH[self.minor - 1])


OLDEST = Release(0, 0)
NEWEST = Release(len(_LAST_PATCH) - 1, _LAST_PATCH[-1])

# The curve.
AUTO = Release(0, 114)  # the release before it had an auto with other rules
WARMUP_OPTIONAL = Release(0, 119)  # before it, warmup_epochs: 0 warms up all the same
DECAY_ON_TIME = Release(1, 42)  # before it, each epoch ran at the rate due the epoch before
AUTO_READS_DATA = Release(3, 66)  # before it, auto took the class count from the model
MUSGD = Release(4, 0)
MUSGD_FOR_SHORT_RUNS = (Release(4, 0), Release(4, 8))  # from, and until before
MUSGD_FOR_LONG_RUNS = Release(4, 3)
BIASES_THIRD = Release(4, 3)  # before it, they are the first parameter group
NO_WARMUP_FLOOR = Release(4, 103)
WARMUP_STOPS_SHORT = (Release(4, 103), Release(4, 183))

# Resuming and logging.
RESUME_TAKES_BATCH = Release(0, 155)
ROWS_FROM_ONE = Release(0, 162)
RESUME_REPEATS_RATE = (Release(0, 228), DECAY_ON_TIME)
RESUME_IN_ARGS = Release(1, 41)  # at the latest; before it, args.yaml says resume: false
RESUME_KEEPS_CHOICE = Release(4, 172)

# The values that it accepts.
BATCH_MAY_BE_SHARE = Release(2, 29)
NO_EPOCHS_MEANS_DEFAULT = (Release(3, 27), Release(4, 155))
ANY_CASE = Release(3, 26)
AUTO_IN_ANY_CASE = Release(4, 107)
ANY_MOMENTUM = Release(4, 0)
EMPTY_REFUSED = Release(4, 91)
FRACTION_MAY_BE_COUNT = Release(4, 130)
WHOLE_FLOATS = Release(4, 172)

# Releases between two of these draw the same curves and write the same logs.
CHANGES = (
    *(AUTO, WARMUP_OPTIONAL, ROWS_FROM_ONE, *RESUME_REPEATS_RATE, *MUSGD_FOR_SHORT_RUNS),
    *(MUSGD_FOR_LONG_RUNS, BIASES_THIRD, *WARMUP_STOPS_SHORT),
)


def during(release: Release, period: tuple[Release, Release]) -> bool:
    return period[0] <= release < period[1]


class Releases(NamedTuple):
    """From `first` to `last`, both included."""

    first: Release
    last: Release

    def __str__(self) -> str:
        if self.first == self.last:
            return str(self.last)
        return f"up to {self.last}" if self.first == OLDEST else f"{self.first} to {self.last}"

    def split(self, cuts: tuple[Release, ...] = CHANGES) -> list[Releases]:
        """The stretches that begin at the cuts, newest first."""
        inner = sorted({cut for cut in cuts if self.first < cut <= self.last})
        lasts = (*(cut.previous() for cut in inner), self.last)
        return list(map(Releases, (self.first, *inner), lasts))[::-1]


def release_named(name: str) -> Release:
    """8.3.40, or 8.3 for the last of that series."""
    match = re.fullmatch(r"v?8\.(\d{1,3})(?:\.(\d{1,4}))?", name.strip())
    if match is None:
        raise LrvizError(
            f"{quoted(name)} is not a release of Ultralytics 8",
            f"give the one that `yolo version` prints, such as {NEWEST}",
        )
    minor = int(match[1])
    last = _LAST_PATCH[minor] if minor < len(_LAST_PATCH) else 0
    return Release(minor, int(match[2] or last))
