"""The sample count of a launch, which its log does not state."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lrviz.trainers.dota.logs.text import Transcript
from lrviz.trainers.dota.run import DotaRun


class Size(NamedTuple):
    samples: int
    inferred: str = ""  # from what, unless the log states it
    exact: bool = True  # to the iteration


def stated(log: Transcript, run: DotaRun) -> Size | None:
    samples = log.images // _copies(run) if log.images else log.listed
    return Size(samples) if samples else None


def inferred(log: Transcript, run: DotaRun, others: Iterable[int]) -> Size | None:
    """From the decays, else from another launch, so long as the batch numbers allow it."""
    if not (run.recipes and run.devices):
        return None
    copies = _copies(run)
    batch = run.devices * (1 if run.script.single_image else run.batch_images or 1)
    least = math.ceil((log.highest + 1) * batch / copies)
    most = ((log.highest + log.gap + 1) * batch - 1) // copies if log.done and log.gap else None

    def within(samples: int) -> bool:
        return least <= samples <= (most or 10**12)

    if fits := [samples for samples in _by_decays(log, run) if within(samples)]:
        logged = {update.iteration for update in log.updates} | {*(log.plan or (0, ()))[1]}

        def explained(samples: int) -> int:
            return len(logged & {*run.recipes[0].decay_iterations(samples * copies, run.devices)})

        return Size(max(fits, key=explained), "the sample count, from the iterations of the decays")
    if known := next(filter(within, others), None):
        return Size(known, "the sample count, from another launch on the same images")
    if most is None:
        return None
    # The most makes the decays as late as can be, so none is wrongly missed.
    lengths = f"{log.highest + 1:,} to {log.highest + log.gap:,}"
    return Size(most, f"{lengths} iterations an epoch, from the batch numbers", exact=False)


def _by_decays(log: Transcript, run: DotaRun) -> Iterator[int]:
    """The counts near those that would put each milestone where the log has its decay."""
    recipe, copies = run.recipes[0], _copies(run)
    warm = run.warmup.iterations if run.warmup else 0
    # A decay inside the warm-up is logged when that ends.
    seen = [update.iteration if update.iteration > warm else 0 for update in log.updates]
    for epoch, decay in zip(recipe.ahead, log.plan.decays if log.plan else seen, strict=False):
        per_sample = (epoch - recipe.begin) * copies / run.devices
        if decay and per_sample > 1e-9:
            first, last = int(decay / per_sample), int((decay + 1) / per_sample)
            yield from (first + 1, first, last, last - 1)


def _copies(run: DotaRun) -> int:
    return 2 if run.flips else 1
