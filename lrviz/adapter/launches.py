"""A config read under the launch that it was made for, and under the new one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.adapter.scaling import as_numbers
from lrviz.adapter.sizes import Size, find_sizes, read_recipe
from lrviz.adapter.stretch import Stretch
from lrviz.config import Document, UnknownValue
from lrviz.errors import LrvizError
from lrviz.simulation import Simulation, make_simulation
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, Warmup, value_of
from lrviz.trainers.common.adapt import Recipe
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.options import is_option
from lrviz.trainers.common.rules.kinds import cannot_simulate, needs_samples, trains_nothing
from lrviz.trainers.starting import plan_with_counted_samples

_STAND_IN_MULTIPLE = 10_000  # makes the stand-in for a sample count as large as a real dataset


class SampleAssumptions(NamedTuple):
    """What lrviz had to assume about the number of training samples."""

    is_stand_in: bool  # no count is known, so both runs are simulated on a made-up one
    is_borrowed: bool  # the recipe's count is not given, so it is taken to be the user's
    has_recipe_curve: bool  # the recipe's run rests on no made-up count, and may be shown


class Launches(NamedTuple):
    """All that is known of both launches, before any key is adapted."""

    written: Plan[Any]  # the file as it stands
    original: Simulation  # under the launch that it was made for
    unadapted: Plan[Any]  # under the new launch
    recipe: Recipe
    stretch: Stretch
    fresh_start: Mapping[str, Any]  # edits that undo the keys by which the file resumes
    remaining_options: Options  # what the new launch still needs once its config holds the rest
    samples: SampleAssumptions
    # The lengths in iterations whose share of the recipe's run depends on its sample count.
    iteration_lengths: Mapping[str, float]


def read_launches(document: Document, options: Options, before: Mapping[str, Any]) -> Launches:
    """Read a config under the launch that it was made for (old), and under the new one.

    `options` describe the new launch. `before` has the options and keys that differed in the old.
    """
    written, options = _read_with_counts(document, options)
    fresh_start = _find_fresh_start(written, options)
    before = _resolve_keys(document, options, before)
    old_options = _make_old_options(written, options, fresh_start).with_changes(before)
    new_options = replace(options, set={**fresh_start, **options.set})
    old_plan = _reread(written, options, old_options)
    new_plan = _reread(written, options, replace(_drop_sizes(options), set=new_options.set))
    _refuse_open_sizes(document, old_plan, new_options)
    old, new = find_sizes(old_plan, new_plan, old_options, new_options)

    is_stand_in = bool(old_plan.problems_of_kind(needs_samples))
    is_borrowed = bool(old_options.samples) and "samples" not in before
    # Shares of the run do not depend on the count, and with this one no epoch is rounded.
    stand_in = old.batch * new.batch * _STAND_IN_MULTIPLE
    if is_stand_in:
        old_options = replace(old_options, samples=stand_in)
        new_options = replace(new_options, samples=stand_in)
    original_plan = plan_of(document, old.apply_to(old_options))
    recipe = read_recipe(original_plan)
    iteration_lengths = _find_iteration_lengths(original_plan, recipe, options)
    has_recipe_curve = not is_stand_in
    if is_borrowed and original_plan.problems_of_kind(trains_nothing):
        # The user's data does not fill one of the recipe's batches.
        if iteration_lengths:
            raise ask_for_recipe_samples(next(iter(iteration_lengths)), old_options.samples)
        original_plan = plan_of(document, old.apply_to(replace(old_options, samples=stand_in)))
        has_recipe_curve = False

    original = simulate(original_plan, has_stand_in_count=not has_recipe_curve)
    unadapted = plan_of(document, new.apply_to(new_options))
    return Launches(
        written=written,
        original=original,
        unadapted=unadapted,
        recipe=recipe,
        stretch=_make_stretch(original, unadapted, recipe, old, new),
        fresh_start=fresh_start,
        remaining_options=_find_remaining_options(written.trainer.name, recipe, new_options, new),
        samples=SampleAssumptions(
            is_stand_in=is_stand_in, is_borrowed=is_borrowed, has_recipe_curve=has_recipe_curve
        ),
        iteration_lengths=iteration_lengths,
    )


def _drop_sizes(options: Options) -> Options:
    """Copy the options without what only the new launch has: GPUs, batch, epochs and --set."""
    return replace(options, gpus=None, batch_size=None, epochs=None, set={})


def _read_with_counts(document: Document, options: Options) -> tuple[Plan[Any], Options]:
    """Read a config as it is written, and count its samples on the disk if it needs them.

    Return the plan, and the options with the samples and classes that could be counted.
    """
    written = plan_of(document, _drop_sizes(options))
    if written.problems_of_kind(needs_samples):
        with suppress(LrvizError):  # a recipe is often adapted far from its data
            launch = plan_with_counted_samples(written).launch
            counts = {"samples": value_of(launch.samples), "classes": value_of(launch.classes)}
            options = options.with_changes(counts)
            written = plan_of(document, _drop_sizes(options))
    return written, options


def _find_fresh_start(written: Plan[Any], options: Options) -> dict[str, Any]:
    """Find the edits that stop a config from resuming, except for keys that the user has set."""
    edits = {**written.trainer.fresh_start, **read_recipe(written).editing.fresh_start}
    return {
        key: value
        for key, value in edits.items()
        if written.root.get(key) and key not in options.set
    }


def _resolve_keys(
    document: Document, options: Options, before: Mapping[str, Any]
) -> Mapping[str, Any]:
    """Return the values of --before, with each config key checked and written out in full."""
    if all(map(is_option, before)):
        return before
    # Reading the config as for a resume does both.
    as_resume = replace(_drop_sizes(options), resume_epoch=0, before=before)
    checkpoint = plan_of(document, as_resume).launch.checkpoint
    return checkpoint.before if checkpoint else before


def _make_old_options(
    written: Plan[Any], new_options: Options, fresh_start: Mapping[str, Any]
) -> Options:
    """Keep those of the new launch's options that also hold for the recipe's own launch.

    Of --set, that is each value which the file leaves open. The edits `fresh_start` are added.
    """
    edits = dict(fresh_start)
    for key, value in new_options.set.items():
        if isinstance(written.root.get(key), UnknownValue):
            edits[key] = value
    return replace(_drop_sizes(new_options), set=edits)


def _reread(written: Plan[Any], options: Options, other_options: Options) -> Plan[Any]:
    """Read a config under other options, unless `written` has been read under just those."""
    if other_options == _drop_sizes(options):
        return written
    return plan_of(written.document, other_options)


def _refuse_open_sizes(document: Document, old_plan: Plan[Any], new_options: Options) -> None:
    """Raise LrvizError if a key keeps lrviz from simulating the launch of the recipe itself."""
    if not _has_unsupported_key(old_plan):
        return
    new_plan = plan_of(document, new_options)
    if _has_unsupported_key(new_plan):  # so the sizes are not what is missing
        make_simulation(new_plan)  # raises the reason
    remedy = "give its values, as in --before batch-size=N or --before epochs=N"
    raise LrvizError(f"{document.source.name} does not say its own batch size or length", remedy)


def _has_unsupported_key(plan: Plan[Any]) -> bool:
    """Tell whether the value of some key keeps lrviz from simulating the plan."""
    return any(problem.key for problem in plan.problems_of_kind(cannot_simulate))


def _find_remaining_options(trainer: str, recipe: Recipe, options: Options, size: Size) -> Options:
    """Reduce the options of the new launch to those that its config has no key for."""
    return replace(
        options,
        set={},
        trainer=trainer,
        gpus=size.gpus,
        batch_size=None if recipe.batch.key else size.batch,
        epochs=None if recipe.length.epoch_keys else size.epochs,
    )


def simulate(plan: Plan[Any], *, has_stand_in_count: bool) -> Simulation:
    """Simulate the plan, or raise an error that holds no number from a made-up sample count."""
    if has_stand_in_count and plan.schedule is None:
        plan = plan.under(plan.launch.without("samples"))
    return make_simulation(plan)


def ask_for_recipe_samples(key: str, samples: int | None) -> LrvizError:
    """Make the error for a key that counts more iterations than the user's `samples` allow."""
    return LrvizError(
        f"{key} counts iterations, and does not fit a run on your {samples:,} samples. "
        "To scale it, lrviz needs the size of the dataset that the recipe was made for",
        f"pass --before samples=N, or choose the value with --set {key}=VALUE",
    )


def _find_iteration_lengths(plan: Plan[Any], recipe: Recipe, options: Options) -> dict[str, float]:
    """Find the keys that count iterations in a run of epochs, each with its largest value.

    A key that the user has set is left out, since lrviz does not choose its value.
    """
    if recipe.length.iterations_key:
        return {}
    lengths = {}
    for timing in recipe.length.timings:
        longest = max(as_numbers(plan.root.get(timing.key)), default=0)
        if longest > 0 and not timing.by_epoch and timing.key not in options.set:
            lengths[timing.key] = longest
    return lengths


def _make_stretch(
    original: Simulation, unadapted: Plan[Any], recipe: Recipe, old: Size, new: Size
) -> Stretch:
    """Make the mapping from the recipe's run to the new one.

    `original` is the config under the old size, and `unadapted` the same config under the new.
    """
    length = unadapted.reading.length
    new_iterations = length.total if length else make_simulation(unadapted).iterations
    if recipe.length.iterations_key and new_iterations == original.iterations:
        # The user has set no other length, so the run keeps its number of samples.
        new_iterations = round(new_iterations * old.batch / new.batch)
    keys_in_iterations = {timing.key for timing in recipe.length.timings if not timing.by_epoch}
    warmups = [
        as_number(original.plan.root.get(warmup.key)) or 0
        for warmup in original.plan.facts_of(Warmup)
        if warmup.key in keys_in_iterations
    ]
    return Stretch(
        old=old,
        new=new,
        old_iterations=original.iterations,
        new_iterations=new_iterations,
        warmup_iterations=max(warmups, default=0),
    )
