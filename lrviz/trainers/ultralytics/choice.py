"""Which release runs a config, and what the others that might would do instead."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.auto import optimizer_for
from lrviz.trainers.ultralytics.curves import Settings
from lrviz.trainers.ultralytics.releases import NEWEST, Release, Releases, release_named
from lrviz.trainers.ultralytics.vocabulary import ADAMS, is_complete, releases_for
from lrviz.words import count
from lrviz.workspace.checkout import Checkout

_PACKAGE = "ultralytics/__init__.py"
DEFAULT_FILES = ("ultralytics/cfg/default.yaml", "ultralytics/yolo/cfg/default.yaml")


class Choice(NamedTuple):
    possible: Releases
    label: str
    checkout: Checkout | None

    @property
    def release(self) -> Release:
        """The one that is simulated."""
        return self.possible.last


def choose(tree: Tree, launch: Launch) -> Choice:
    names = tree.document.root.entries.keys()
    by_keys = releases_for(names)
    checkout = launch.checkouts.around(tree.document.source.path, _is_checkout)
    if launch.trainer_version:
        return _single(release_named(launch.trainer_version.value), "", checkout)
    found = re.search(
        r"__version__ = .(8\.\d{1,3}\.\d{1,4})", checkout.text(_PACKAGE) if checkout else ""
    )
    if found:
        release = release_named(found[1])
        # A run's folder can outlast the release that wrote it.
        if not is_complete(names) or by_keys.first <= min(release, NEWEST) <= by_keys.last:
            return _single(release, ", this checkout", checkout)
    if is_complete(names):
        return Choice(by_keys, f"{by_keys}, by the file's keys", checkout)
    # Nobody writes a new config for the first releases.
    possible = by_keys._replace(first=max(by_keys.first, releases.DECAY_ON_TIME))
    return Choice(possible, f"{NEWEST}, the newest known", checkout)


def _is_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / _PACKAGE)


def _single(release: Release, source: str, checkout: Checkout | None) -> Choice:
    newer = f", taken as {NEWEST}, the newest known" if release > NEWEST else ""
    return Choice(Releases(release, release), f"{release}{source}{newer}", checkout)


def disagreement(ours: Settings, length: int, possible: Releases) -> str:
    """How the other possible releases would differ from the simulated one, or ''."""

    def difference(stretch: Releases) -> str:
        theirs, pick = ours._replace(release=stretch.last), ours.pick
        # For a short run eight releases chose otherwise: too few to doubt for in a wide span.
        if pick and (pick.is_long or possible.first >= releases.MUSGD):
            optimizer = optimizer_for(stretch.last, pick.is_long)
            theirs = theirs._replace(pick=pick._replace(optimizer=optimizer))
        can_run = theirs.chosen != "MuSGD" or stretch.last >= releases.MUSGD
        return next(_differences(ours, theirs, length), "") if can_run else ""

    clauses = []
    for what, group in groupby(possible.split(), difference):
        newest, *older = group
        if what:
            clauses.append(f"{Releases((older or [newest])[-1].first, newest.last)} {what}")
    return "; ".join(clauses)


def _differences(ours: Settings, theirs: Settings, length: int) -> Iterator[str]:
    warmup, other = ours.warmup(length), theirs.warmup(length)
    if other != warmup:
        yield f"would warm up for {count(other, 'iteration')}, not {warmup:,}"
    if theirs.lag != ours.lag:
        yield "would decay one epoch later"
    if theirs.chosen != ours.chosen:
        yield f"would pick {theirs.chosen}"
    # The start of an epoch sets the rate anew, but never the momentum.
    shows = ours.chosen not in ADAMS or warmup % length
    if shows and (shift := theirs.last_warm(length) - ours.last_warm(length)):
        yield f"would end the warm-up one iteration {'earlier' if shift < 0 else 'later'}"
