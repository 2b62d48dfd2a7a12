"""Which release runs a config, and what the others that might would do instead."""

from itertools import groupby
from typing import NamedTuple

from lrviz.config import Document
from lrviz.trainers.common import Launch, Origin, Problem
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import pick_optimizer
from lrviz.trainers.ultralytics.config.releases import NEWEST, Release, Releases, require_release
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.vocabulary import (
    ADAMS,
    infer_releases,
    is_written_by_run,
    lists_every_key,
)
from lrviz.words import format_count


class ChosenRelease(NamedTuple):
    """The releases of Ultralytics that may run a config. The newest of them is simulated."""

    possible: Releases
    label: str  # the release, and how lrviz chose it
    traits: Traits  # of the code that will run

    @property
    def release(self) -> Release:
        """The release that is simulated."""
        return self.possible.last

    def condition_since(self, change: Release) -> str:
        """Word the condition of a crash that only releases from `change` on have.

        Return "" if every possible release has the crash.
        """
        if self.possible.first >= change:
            return ""
        return f"its release is {change} or later (tell lrviz with --trainer-version)"

    def condition_before(self, change: Release) -> str:
        """Word the condition of a crash that only releases before `change` have.

        Return "" if every possible release has the crash.
        """
        if self.release < change:
            return ""
        return f"its release is older than {change} (tell lrviz with --trainer-version)"


def choose_release(document: Document, launch: Launch, traits: Traits) -> ChosenRelease:
    """Decide which releases may run a config.

    The evidence, strongest first: --trainer-version, the package on this machine, a checkpoint's
    version, and the config's keys.
    """
    package_release = traits.release
    version = launch.trainer_version
    if version and version.origin is not Origin.DISK:
        return _choose_exactly(require_release(version.value), "", traits)
    if version and not package_release:
        return _choose_exactly(require_release(version.value), f", {version.source}", traits)

    keys = document.root.entries.keys()
    by_keys = infer_releases(keys)
    if package_release:
        fits_keys = by_keys.first <= min(package_release, NEWEST) <= by_keys.last
        # A run's folder can outlast the release that wrote it.
        if fits_keys or not is_written_by_run(document):
            is_installed = traits.root is not None and traits.root.name.endswith("-packages")
            source = ", installed" if is_installed else ", this checkout"
            return _choose_exactly(package_release, source, traits)
    if lists_every_key(keys):
        return ChosenRelease(by_keys, f"{by_keys}, by the file's keys", traits)
    # Nobody writes a new config for the first releases.
    possible = by_keys._replace(first=max(by_keys.first, releases.DECAY_ON_TIME))
    return ChosenRelease(possible, f"{NEWEST}, the newest known", traits)


def _choose_exactly(release: Release, source: str, traits: Traits) -> ChosenRelease:
    """Choose one release as the only possible one. `source` follows its number in the label."""
    label = f"{release}{source}"
    if release > NEWEST:
        label += f", assumed to act as {NEWEST}, the newest known"
    return ChosenRelease(Releases(release, release), label, traits)


def report_disagreement(simulated: Settings, per_epoch: int, possible: Releases) -> Problem | None:
    """Report the possible releases that would give another curve than the simulated one."""

    def compare_with(part: Releases) -> _Difference | None:
        other = simulated._replace(release=part.last)
        pick = simulated.pick
        # Only eight releases pick otherwise for a short run: too few to mention in a wide range.
        if pick and (pick.is_long or possible.first >= releases.MUSGD):
            optimizer = pick_optimizer(part.last, pick.is_long)
            other = other._replace(pick=pick._replace(optimizer=optimizer))
        if other.effective_optimizer == "MuSGD" and part.last < releases.MUSGD:
            return None  # these releases cannot run the config at all
        return _find_difference(simulated, other, per_epoch)

    clauses = []
    is_minor = True
    for difference, group in groupby(possible.split(), compare_with):
        if difference is None:
            continue
        newest_first = list(group)
        alike = Releases(newest_first[-1].first, newest_first[0].last)
        clauses.append(f"{alike} would {difference.behaviour}")
        is_minor = is_minor and difference.is_minor
    if not clauses:
        return None
    remedy = "pass --trainer-version with what `yolo version` prints"
    return uncertain_schedule("", f"releases {'; '.join(clauses)}", remedy, minor=is_minor)


class _Difference(NamedTuple):
    """What another release does differently from the simulated one."""

    behaviour: str  # completes "that release would …"
    is_minor: bool = False


def _find_difference(simulated: Settings, other: Settings, per_epoch: int) -> _Difference | None:
    """Name the main way in which another release's curve differs. None if it is the same.

    `simulated` and `other` are the same config under two releases of Ultralytics.
    """
    warmup = simulated.count_warmup_iterations(per_epoch)
    other_warmup = other.count_warmup_iterations(per_epoch)
    if other_warmup != warmup:
        return _Difference(f"warm up for {format_count(other_warmup, 'iteration')}, not {warmup:,}")
    if other.lag != simulated.lag:  # the epochs by which the decay is behind its formula
        direction = "later" if other.lag > simulated.lag else "earlier"
        return _Difference(f"decay one epoch {direction}")
    if other.effective_optimizer != simulated.effective_optimizer:
        return _Difference(f"pick {other.effective_optimizer}")
    # Where the warm-up ends with an epoch, the next epoch sets the rate again. Then only SGD's
    # momentum shows where it ended, since Adam's is not warmed up.
    is_end_visible = simulated.effective_optimizer not in ADAMS or warmup % per_epoch != 0
    last_warmup = simulated.find_last_warmup_iteration(per_epoch)
    shift = other.find_last_warmup_iteration(per_epoch) - last_warmup
    if is_end_visible and shift:
        direction = "earlier" if shift < 0 else "later"
        return _Difference(f"end the warm-up one iteration {direction}", is_minor=True)
    return None
