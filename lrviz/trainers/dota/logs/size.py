"""The sample count of a launch, which its log does not state."""

from collections.abc import Iterable, Iterator, Mapping

from lrviz.trainers.common import Given, Launch, Origin, Plan
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs.text import DotaLog

_DATASET = ("dataset.dataset", "dataset.image_set", "dataset.dataset_path")


def of_launches(
    plans: Mapping[DotaLog, Plan[Settings]], given: Given[int] | None
) -> dict[DotaLog, Launch]:
    """Where its own log does not give it, another launch on the same images may."""
    own = {
        log: _stated(log, plan) or given or inferred(log, plan, ()).samples
        for log, plan in plans.items()
    }
    images = {log: [plan.root.get(name) for name in _DATASET] for log, plan in plans.items()}
    sizes = {}
    for log, plan in plans.items():
        others = (n.value for other, n in own.items() if n and images[other] == images[log])
        sizes[log] = Launch(samples=own[log]) if own[log] else inferred(log, plan, others)
    return sizes


def inference(launch: Launch) -> list[str]:
    """What the user is told of a size that the log does not state."""
    size = launch.samples or launch.epoch_length
    return [size.source] if size and size.origin is Origin.ASSUMED else []


def _stated(log: DotaLog, plan: Plan[Settings]) -> Given[int] | None:
    settings = plan.reading.settings
    samples = log.images // settings.loader.copies if log.images and settings else log.listed
    return Given(samples, Origin.LOG, "the log") if samples else None


def inferred(log: DotaLog, plan: Plan[Settings], others: Iterable[int]) -> Launch:
    """From the decays, else from another launch, so long as the batch numbers allow it."""
    if not (settings := plan.reading.settings):
        return Launch()
    stage, loader = settings.stages[0], settings.loader
    highest, gap = (log.batches.highest, log.batches.gap) if log.batches else (0, 0)
    longest = highest + gap if _shows_an_end(log) else 10**12  # of an epoch

    def is_allowed(samples: int) -> bool:
        return highest < samples * loader.copies // loader.batch <= longest

    def explained(samples: int) -> int:
        logged = [update.iteration for update in log.updates]
        logged += log.arguments.decays if log.arguments else ()
        return len({*logged} & {*stage.decays(samples * loader.copies, loader.devices)})

    fits = list(filter(is_allowed, _by_decays(log, settings)))
    # A few pasted lines that no count explains may be of a resume: a guess would raise an alarm.
    if fits and (log.document or any(map(explained, fits))):
        source = "the sample count, from the iterations of the decays"
        return Launch(samples=Given(max(fits, key=explained), Origin.ASSUMED, source))
    if known := next(filter(is_allowed, others), None):
        source = "the sample count, from another launch on the same images"
        return Launch(samples=Given(known, Origin.ASSUMED, source))
    if not _shows_an_end(log):
        return Launch()
    # The longest makes the decays as late as can be, so none is wrongly missed.
    source = f"{highest + 1:,} to {longest:,} iterations an epoch, from the batch numbers"
    return Launch(epoch_length=Given(longest, Origin.ASSUMED, source))


def _shows_an_end(log: DotaLog) -> bool:
    return bool(log.done and log.batches and log.batches.gap)


def _by_decays(log: DotaLog, settings: Settings) -> Iterator[int]:
    """The counts near those that would put each milestone where the log has its decay."""
    stage, loader = settings.stages[0], settings.loader
    # A decay inside the warm-up is logged when that ends.
    seen = [u.iteration if u.iteration > settings.warmup else 0 for u in log.updates]
    ahead = stage.ahead
    if seen and not (log.arguments or log.has_every_decay(stage.begin)):
        # The first rate tells how many decays came before it.
        share = float(log.updates[0].rate) / (settings.rate_at_start() or 1)
        errors = [abs(min(abs(settings.factor), 1) ** (n + 1) - share) for n in range(len(ahead))]
        ahead = ahead[min(range(len(ahead)), key=errors.__getitem__, default=0) :]
    decays = log.arguments.decays if log.arguments else seen
    for milestone, decay in zip(ahead, decays, strict=False):
        per_sample = (milestone - stage.begin) * loader.copies / loader.devices
        if decay and per_sample > 1e-9:
            first, last = int(decay / per_sample), int((decay + 1) / per_sample)
            yield from (first + 1, first, last, last - 1)
