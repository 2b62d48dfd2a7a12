"""The releases at which something changed, each found by comparing those on both sides of it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.words import quote_value

_LAST_PATCH = (239, 47, 103, 253, 190)  # of 8.0 to 8.4


class Release(NamedTuple):
    """A release of Ultralytics, numbered 8.minor.patch."""

    minor: int
    patch: int

    def __str__(self) -> str:
        return f"8.{self.minor}.{self.patch}"

    def previous(self) -> Release:
        """Return the release just before this one: 8.3.253 for 8.4.0."""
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
SINGLE_CLS_REPLACES_NAMES = Release(3, 79)  # from it, auto counts one class
MUSGD = Release(4, 0)
MUSGD_FOR_SHORT_RUNS = (Release(4, 0), Release(4, 8))  # from, and until before
MUSGD_FOR_LONG_RUNS = Release(4, 3)
BIASES_THIRD = Release(4, 3)  # before it, they are the first parameter group
NO_WARMUP_FLOOR = Release(4, 103)
WARMUP_STOPS_SHORT = (Release(4, 103), Release(4, 183))

# Resuming and logging.
RESUME_TAKES_BATCH = Release(0, 155)
ROWS_FROM_ONE = Release(0, 162)
FINISHED_RUN_RESTARTS = (Release(0, 206), Release(0, 236))  # a resume trains all its epochs again
RESUME_REPEATS_RATE = (Release(0, 228), DECAY_ON_TIME)
RESUME_IN_ARGS = Release(1, 41)  # at the latest; before it, args.yaml says resume: false
RESUME_KEEPS_CHOICE = Release(4, 172)
HALVES_BATCH = Release(4, 13)  # up to three times, if one GPU runs out of memory in the first epoch

# The command.
CFG_KEEPS_KEYWORDS = Release(0, 165)  # before it, train(cfg=…) drops all other keywords
STAGE_FORGETS_ARGUMENTS = Release(3, 205)  # before it, a second train() inherits from the first
CFG_GIVES_DATA = Release(2, 0)
CFG_KEEPS_EARLIER = Release(4, 144)  # before it, cfg= drops the arguments that stand before it
JOINS_BRACKETS = Release(3, 17)  # before it, a space inside them splits the argument
UNMATCHED_BRACKET_REFUSED = Release(4, 175)
PRETRAINED_FOR_YAML = Release(2, 16)  # before it, only `yolo` loads a path in `pretrained`
PRETRAINED_FOR_ANY = Release(3, 160)  # also over the weights of a .pt model
LOADS_ANY_PICKLE = Release(2, 64)  # before it, torch 2.6 refuses its checkpoints
OBEYS_VISIBLE_DEVICES = Release(4, 87)  # before it, `device` overwrites CUDA_VISIBLE_DEVICES
PROJECT_UNDER_RUNS = Release(4, 7)  # before it, a relative project counts from the working folder
RESUME_TAKES_DEVICE = Release(1, 41)
RESUME_TAKES_TIME = Release(3, 237)
RESUME_MAY_RESTART = Release(4, 29)  # a finished model starts a new run, and does not crash
RESUME_TAKES_PATH = Release(4, 105)  # before it, any resume= means the model
RESUME_TAKES_DATA = Release(4, 164)  # before it, only if the checkpoint's data file is gone

# The data.
CLASS_BELOW_COUNT = Release(3, 66)  # before it, a class equal to the count passes the scan
SINGLE_CLS_TAKES_ANY = Release(3, 92)
PATH_FROM_HERE = Release(3, 134)  # before it, a relative path always lies under datasets_dir
BOXES_MAY_OVERHANG = Release(3, 163)
DATA_MAY_BE_FOLDER = Release(4, 35)
LABELS_REQUIRED = DATA_MAY_LACK_SUFFIX = Release(4, 85)
NC_IS_CONVERTED = Release(4, 85)  # before it, '2' crashes, and so does 2.0 without names
NAMES_MAY_BE_EMPTY = Release(4, 114)  # `names:` without a value, beside nc
NAMES_AS_TEXT_REFUSED = Release(4, 136)  # before it, each character is a class
SPLIT_REQUIRED = Release(4, 159)
MIXED_ROWS_REFUSED = Release(4, 117)
WHOLE_CLASSES = BOXES_FROM_POSES = Release(4, 164)
LABELS_MAY_HAVE_SPACES = Release(4, 165)  # on a line of their own
NEGATIVE_SIZE_REFUSED = Release(4, 182)
LABELS_MAY_HAVE_BOM = Release(4, 183)
CACHE_HASHES_SETTINGS = Release(4, 155)  # the class count, single_cls and the keypoints
CACHE_HASHES_TIMES = Release(4, 160)  # before it, only the paths and the sum of the sizes
CACHE_MAY_BE_DAMAGED = Release(4, 172)  # before it, a cache that does not load is a crash

# The values that it accepts.
AUTOBATCH_FALLS_BACK = (Release(0, 165), Release(2, 29))  # to 16 on several GPUs; else it crashes
SIZE_MAY_BE_TEXT = Release(1, 34)
BATCH_MAY_BE_SHARE = Release(2, 29)
BATCH_MAY_BE_INDIVISIBLE = Release(3, 204)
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


def is_during(release: Release, period: tuple[Release, Release]) -> bool:
    """Tell whether a release lies in a period, which includes its start but not its end."""
    start, end = period
    return start <= release < end


class Releases(NamedTuple):
    """The range of releases from `first` to `last`, both included."""

    first: Release
    last: Release

    def __str__(self) -> str:
        if self.first == self.last:
            return str(self.last)
        return f"up to {self.last}" if self.first == OLDEST else f"{self.first} to {self.last}"

    def split(self, cuts: Iterable[Release] = CHANGES) -> list[Releases]:
        """Split the range so that each cut inside it begins a new part. The newest comes first."""
        inner_cuts = sorted({cut for cut in cuts if self.first < cut <= self.last})
        firsts = (self.first, *inner_cuts)
        lasts = (*(cut.previous() for cut in inner_cuts), self.last)
        parts = [Releases(first, last) for first, last in zip(firsts, lasts, strict=True)]
        return parts[::-1]


def parse_release(text: str) -> Release | None:
    """Return the release that a text begins with, or None. 8.3 means the last of that series."""
    match = re.match(r"v?8\.(?P<minor>\d{1,3})(?:\.(?P<patch>\d{1,4}))?", text)
    if match is None:
        return None
    minor = int(match["minor"])
    if match["patch"]:
        return Release(minor, int(match["patch"]))
    return Release(minor, _LAST_PATCH[minor] if minor <= NEWEST.minor else 0)


def require_release(name: str) -> Release:
    """Parse a version that the user gave. Raise LrvizError if there was never such a release."""
    release = parse_release(name.strip())
    is_version = re.fullmatch(r"v?[\d.]{3,10}([.+-]?[a-z+][\w.]*)?", name.strip())
    if release and is_version and (release > NEWEST or release.patch <= _LAST_PATCH[release.minor]):
        return release
    raise LrvizError(
        f"{quote_value(name)} is not a release of Ultralytics 8",
        f"give the one that `yolo version` prints, such as {NEWEST}",
    )
