"""Which release runs a config, and what the others that might would do instead."""

from itertools import groupby
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common import Launch, Origin, Problem
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import optimizer_for
from lrviz.trainers.ultralytics.config.releases import NEWEST, Release, Releases, release_named
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, is_complete, is_record, releases_for
from lrviz.words import format_count


class ChosenRelease(NamedTuple):
    possible: Releases
    label: str
    traits: Traits  # of the code that will run

    @property
    def release(self) -> Release:
        """The one that is simulated."""
        return self.possible.last

    def if_since(self, change: Release) -> str:
        """What a crash depends on that came with a change, if the release may be older."""
        if self.possible.first >= change:
            return ""
        return f"its release is {change} or later (tell lrviz with --trainer-version)"

    def if_before(self, change: Release) -> str:
        """The same for a crash that ended with one."""
        if self.release < change:
            return ""
        return f"its release is older than {change} (tell lrviz with --trainer-version)"


def choose(document: Document, launch: Launch, traits: Traits) -> ChosenRelease:
    names, named = document.root.entries.keys(), launch.trainer_version
    by_keys = releases_for(names)
    found = traits.release
    if named and not (found and named.origin is Origin.DISK):
        source = f", {named.source}" if named.origin is Origin.DISK else ""
        return _single(release_named(named.value), source, traits)
    # A run's folder can outlast the release that wrote it.
    if found and (not is_record(document) or by_keys.first <= min(found, NEWEST) <= by_keys.last):
        is_installed = traits.root and traits.root.name.endswith("-packages")
        return _single(found, ", installed" if is_installed else ", this checkout", traits)
    if is_complete(names):
        return ChosenRelease(by_keys, f"{by_keys}, by the file's keys", traits)
    # Nobody writes a new config for the first releases.
    possible = by_keys._replace(first=max(by_keys.first, releases.DECAY_ON_TIME))
    return ChosenRelease(possible, f"{NEWEST}, the newest known", traits)


def _single(release: Release, source: str, traits: Traits) -> ChosenRelease:
    newer = f", taken as {NEWEST}, the newest known" if release > NEWEST else ""
    return ChosenRelease(Releases(release, release), f"{release}{source}{newer}", traits)


def disagreement(ours: Settings, length: int, possible: Releases) -> Problem | None:
    """The doubt that the other possible releases cast on the simulated one's curve."""

    def difference(stretch: Releases) -> _Difference | None:
        theirs, pick = ours._replace(release=stretch.last), ours.pick
        # For a short run eight releases chose otherwise: too few to doubt for in a wide span.
        if pick and (pick.is_long or possible.first >= releases.MUSGD):
            optimizer = optimizer_for(stretch.last, pick.is_long)
            theirs = theirs._replace(pick=pick._replace(optimizer=optimizer))
        can_run = theirs.chosen != "MuSGD" or stretch.last >= releases.MUSGD
        return _difference(ours, theirs, length) if can_run else None

    clauses, is_minor = [], True
    for found, group in groupby(possible.split(), difference):
        alike = list(group)
        if found:
            clauses.append(f"{Releases(alike[-1].first, alike[0].last)} would {found.what}")
            is_minor = is_minor and found.is_minor
    if not clauses:
        return None
    remedy = "pass --trainer-version with what `yolo version` prints"
    return uncertain_schedule("", f"releases {'; '.join(clauses)}", remedy, minor=is_minor)


class _Difference(NamedTuple):
    what: str
    is_minor: bool = False


def _difference(ours: Settings, theirs: Settings, length: int) -> _Difference | None:
    warmup, other = ours.warmup(length), theirs.warmup(length)
    if other != warmup:
        return _Difference(f"warm up for {format_count(other, 'iteration')}, not {warmup:,}")
    if theirs.lag != ours.lag:
        return _Difference("decay one epoch later")
    if theirs.chosen != ours.chosen:
        return _Difference(f"pick {theirs.chosen}")
    # The start of an epoch sets the rate anew, but never the momentum.
    shows = ours.chosen not in ADAMS or warmup % length
    if shows and (shift := theirs.last_warm(length) - ours.last_warm(length)):
        way = "earlier" if shift < 0 else "later"
        return _Difference(f"end the warm-up one iteration {way}", is_minor=True)
    return None
