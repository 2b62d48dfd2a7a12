"""The sample count of a launch, which its log does not state."""

from collections.abc import Iterable, Iterator, Mapping

from lrviz.trainers.common import Given, Launch, Origin, Plan
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.logs.text import DotaLog

_DATASET_KEYS = ("dataset.dataset", "dataset.image_set", "dataset.dataset_path")
_UNBOUNDED_LENGTH = 10**12  # iterations; no epoch is longer
_NEGLIGIBLE = 1e-9  # iterations per sample, for a milestone at the very start


def find_sizes(
    plans: Mapping[DotaLog, Plan[Settings]], given_samples: Given[int] | None
) -> dict[DotaLog, Launch]:
    """Find each launch's sample count or epoch length, as a Launch that holds nothing else.

    The log's own count comes first, then the user's, and then one that is inferred from the
    decays. Failing those, another launch on the same images may give it.
    """
    counts = {}
    datasets = {}
    for log, plan in plans.items():
        counts[log] = _read_samples(log, plan) or given_samples or infer_size(log, plan).samples
        datasets[log] = [plan.root.get(key) for key in _DATASET_KEYS]
    sizes = {}
    for log, plan in plans.items():
        if counts[log]:
            sizes[log] = Launch(samples=counts[log])
            continue
        other_counts = [
            count.value
            for other, count in counts.items()
            if count and datasets[other] == datasets[log]
        ]
        sizes[log] = infer_size(log, plan, other_counts)
    return sizes


def describe_inferred_size(launch: Launch) -> list[str]:
    """List what the user is told of a size that lrviz has inferred; [] for a known one."""
    size = launch.samples or launch.epoch_length
    return [size.source] if size and size.origin is Origin.ASSUMED else []


def _read_samples(log: DotaLog, plan: Plan[Settings]) -> Given[int] | None:
    """Return the image count that the standard output has printed, without flipped copies."""
    settings = plan.reading.settings
    samples = log.listed_images
    if log.filtered_images and settings:
        samples = log.filtered_images // settings.loader.copies
    return Given(samples, Origin.LOG, "the log") if samples else None


def infer_size(log: DotaLog, plan: Plan[Settings], other_counts: Iterable[int] = ()) -> Launch:
    """Infer a launch's sample count or epoch length, as a Launch that holds at most that.

    The iterations of the decays are tried first, and then `other_counts`, those of other launches.
    Either must agree with the logged batch numbers, which at least bound an epoch's length.
    """
    settings = plan.reading.settings
    if not settings:
        return Launch()
    highest_batch = log.batches.highest_batch if log.batches else 0
    longest_epoch = _bound_epoch_length(log)

    def fits_batch_numbers(samples: int) -> bool:
        epoch_length = samples * settings.loader.copies // settings.loader.batch
        return highest_batch < epoch_length <= (longest_epoch or _UNBOUNDED_LENGTH)

    def count_explained_decays(samples: int) -> int:
        logged = {change.iteration for change in log.rate_changes}
        if log.scheduler:
            logged.update(log.scheduler.decay_iterations)
        images = samples * settings.loader.copies
        return len(logged.intersection(settings.stages[0].decays(images, settings.loader.devices)))

    candidates = list(filter(fits_batch_numbers, _propose_sample_counts(log, settings)))
    # A few pasted lines that no count explains may be of a resume: a guess would raise an alarm.
    if candidates and (log.document or any(map(count_explained_decays, candidates))):
        best = max(candidates, key=count_explained_decays)
        source = "the sample count, from the iterations of the decays"
        return Launch(samples=Given(best, Origin.ASSUMED, source))
    if other_count := next(filter(fits_batch_numbers, other_counts), None):
        source = "the sample count, from another launch on the same images"
        return Launch(samples=Given(other_count, Origin.ASSUMED, source))
    if longest_epoch is None:
        return Launch()
    # The longest makes the decays as late as can be, so none is wrongly missed.
    lengths = f"{highest_batch + 1:,} to {longest_epoch:,}"
    source = f"{lengths} iterations per epoch, from the batch numbers"
    return Launch(epoch_length=Given(longest_epoch, Origin.ASSUMED, source))


def _bound_epoch_length(log: DotaLog) -> int | None:
    """Return the most iterations that an epoch can have, or None until the log shows one end.

    In a longer epoch, one more batch line would have been printed.
    """
    if not (log.finished_epochs and log.batches and log.batches.interval):
        return None
    return log.batches.highest_batch + log.batches.interval


def _propose_sample_counts(log: DotaLog, settings: Settings) -> Iterator[int]:
    """Yield the sample counts near those that would put each milestone at its logged decay."""
    stage = settings.stages[0]
    loader = settings.loader
    milestones = stage.ahead
    if log.scheduler:
        decays = log.scheduler.decay_iterations
    else:
        # A decay inside the warm-up is logged when that ends, so it tells nothing: 0 marks it.
        iterations = (change.iteration for change in log.rate_changes)
        decays = [iteration if iteration > settings.warmup else 0 for iteration in iterations]
        if decays and not log.has_every_decay(stage.begin):
            first_rate = float(log.rate_changes[0].rate)
            milestones = milestones[_count_earlier_decays(first_rate, settings) :]
    for milestone, decay in zip(milestones, decays, strict=False):
        iterations_per_sample = (milestone - stage.begin) * loader.copies / loader.devices
        if decay and iterations_per_sample > _NEGLIGIBLE:
            fewest = int(decay / iterations_per_sample)
            most = int((decay + 1) / iterations_per_sample)
            yield from (fewest + 1, fewest, most, most - 1)


def _count_earlier_decays(rate: float, settings: Settings) -> int:
    """Estimate how many decays of a launch came before the one that led to this rate."""
    share = rate / (settings.compute_start_rate() or 1)
    factor = min(abs(settings.factor), 1)
    counts = range(len(settings.stages[0].ahead))
    return min(counts, key=lambda earlier: abs(factor ** (earlier + 1) - share), default=0)
