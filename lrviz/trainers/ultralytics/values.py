"""Reads a key as the trainer checks it. It checks every key at start, in use or not."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from lrviz.trainers.common.keys import Flaw, Keys, as_number
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.vocabulary import (
    CHECKED_SINCE,
    COUNTS,
    DEFAULTS,
    NUMBERS,
    OPTIONAL,
    SHARES,
    SWITCHES,
    WHOLE_NUMBERS,
)
from lrviz.words import number, quoted

if TYPE_CHECKING:
    from lrviz.trainers.ultralytics.run import UltralyticsRun

_SPELLINGS = {"true": True, "1": True, "false": False, "0": False}
_RANGE_HELP = {"lrf": "it is a share of lr0: 0.01 ends the run near a hundredth of it"}


def is_empty(value: Any) -> bool:
    return value is None or value == "None"


def read(run: UltralyticsRun, key: str, *, needed: bool = True) -> Any:
    """The value that was meant. Where that is not plain: None, or the default if not `needed`."""
    keys, default = run.keys, DEFAULTS.get(key, 0)
    written = run.root.get(key, default)
    lenient = run.release < releases.EMPTY_REFUSED and (key in SWITCHES or not needed)
    if is_empty(written) and (key in OPTIONAL or lenient):
        return default
    value: Any
    if key in SWITCHES:
        value = keys.read(key, "true or false", _as_switch, default, needed=needed)
    elif key in WHOLE_NUMBERS:
        value = _read_whole(run, key, written, needed)
    else:
        value = keys.number(key, default, needed=needed)
        _check_share(run, key, written)
        value = None if math.isnan(value) else value
    return default if value is None and not needed else value


def _as_switch(value: Any) -> tuple[Any, Flaw | None]:
    if isinstance(value, bool):
        return value, None
    return _SPELLINGS.get(str(value).lower()), Flaw.TYPE


def _read_whole(run: UltralyticsRun, key: str, written: Any, needed: bool) -> int | None:
    value = run.keys.integer(key, DEFAULTS.get(key, 0), needed=needed)
    if value is not None and isinstance(written, float) and run.release >= releases.WHOLE_FLOATS:
        run.keys.faults.pop()
    is_checked = key in ("epochs", "nbs") or run.release >= releases.NEWEST
    if key in COUNTS and is_checked and value is not None and value < 1:
        run.reject(key, f"{key} is {value}", "set it to 1 or more", blocks=needed)
        return None
    return value


def _check_share(run: UltralyticsRun, key: str, written: Any) -> None:
    value = written if isinstance(written, float) else as_number(written)
    if key in SHARES and value is not None and not 0 <= value <= 1:
        remedy = _RANGE_HELP.get(key, "use a value in that range")
        run.reject(key, f"{key} is {number(value)}, and must be from 0 to 1", remedy, blocks=False)


def read_fraction(run: UltralyticsRun) -> float:
    """The share of the images that are trained on or, if it is above 1, their number."""
    written = run.root.get("fraction", 1)
    takes_counts = run.release >= releases.FRACTION_MAY_BE_COUNT
    if is_empty(written) and run.release < releases.EMPTY_REFUSED:
        return 1
    is_per_split = takes_counts and isinstance(written, list) and written
    value = run.keys.number("fraction.0" if is_per_split else "fraction", 1)
    first = written[0] if is_per_split else written
    if value <= 0 or (value > 1 and not (takes_counts and isinstance(first, int))):
        remedy = "give a share above 0 and up to 1" + ", or a count of images" * takes_counts
        run.reject("fraction", f"fraction is {quoted(first)}", remedy)
    return value if value > 0 else 1


def check_the_rest(run: UltralyticsRun) -> None:
    """The keys that the schedule does not read, and that no option replaces."""
    schedule_keys, run.keys = run.keys, Keys(run.root)
    kinds = (SHARES | NUMBERS | WHOLE_NUMBERS | SWITCHES) - {*schedule_keys.used, "epochs"}
    for key, node in run.root.entries.items():
        is_range = key == "scale" and isinstance(node.value, list)
        if is_range and run.release >= releases.SCALE_MAY_BE_RANGE:
            continue
        if key in kinds and run.release >= CHECKED_SINCE.get(key, releases.OLDEST):
            read(run, key, needed=False)
    schedule_keys.faults += run.keys.faults
    run.keys = schedule_keys
