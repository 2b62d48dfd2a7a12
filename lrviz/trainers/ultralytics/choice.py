"""Which release runs a config, and what the others that might would do instead."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common.checkout import Checkout, find_checkout
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.recipe import Recipe, auto_optimizer
from lrviz.trainers.ultralytics.releases import NEWEST, Release, Releases, release_named
from lrviz.trainers.ultralytics.vocabulary import ADAMS, is_complete, releases_for
from lrviz.words import count

_PACKAGE = "ultralytics/__init__.py"
DEFAULT_FILES = ("ultralytics/cfg/default.yaml", "ultralytics/yolo/cfg/default.yaml")


class Choice(NamedTuple):
    possible: Releases  # the last of them is simulated
    label: str
    checkout: Checkout | None = None


def choose(document: Document, named: str | None) -> Choice:
    names = document.root.entries.keys()
    by_keys = releases_for(names)
    checkout = find_checkout(document.source.path, _is_checkout)
    if named:
        return _single(release_named(named), "", checkout)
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
    newer = f", taken as {NEWEST}, the newest known" * (release > NEWEST)
    return Choice(Releases(release, release), f"{release}{source}{newer}", checkout)


def disagreement(recipe: Recipe, possible: Releases, is_long: bool) -> str:
    """How the other possible releases would differ from the simulated one, or ''."""

    def difference(stretch: Releases) -> str:
        optimizer = auto_optimizer(stretch.last, is_long) if recipe.is_auto else recipe.optimizer
        if not is_long and possible.first < releases.MUSGD:
            optimizer = recipe.optimizer  # eight releases chose otherwise: too few to doubt for
        other = recipe._replace(release=stretch.last, optimizer=optimizer)
        can_run = optimizer != "MuSGD" or stretch.last >= releases.MUSGD
        return next(_differences(recipe, other), "") if can_run else ""

    clauses = []
    for what, group in groupby(possible.split(), difference):
        newest, *older = group
        if what:
            clauses.append(f"{Releases((older or [newest])[-1].first, newest.last)} {what}")
    return "; ".join(clauses)


def _differences(ours: Recipe, theirs: Recipe) -> Iterator[str]:
    if theirs.warmup != ours.warmup:
        yield f"would warm up for {count(theirs.warmup, 'iteration')}, not {ours.warmup:,}"
    if (theirs.release < releases.DECAY_ON_TIME) != (ours.release < releases.DECAY_ON_TIME):
        yield "would decay one epoch later"
    if theirs.optimizer != ours.optimizer:
        yield f"would pick {theirs.optimizer}"
    # The start of an epoch sets the rate anew, but never the momentum.
    shows = ours.optimizer not in ADAMS or ours.warmup % ours.epochs.length
    if theirs.last_warm != ours.last_warm and shows:
        way = "earlier" if theirs.last_warm < ours.last_warm else "later"
        yield f"would end the warm-up one iteration {way}"
