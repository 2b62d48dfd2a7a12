"""A config read under the launch that it was made for, and under the new one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.adapter.scaling import as_numbers
from lrviz.adapter.sizes import Size, recipe_of, sizes
from lrviz.adapter.stretch import Stretch
from lrviz.config import Document, UnknownValue
from lrviz.errors import LrvizError
from lrviz.simulation import Simulation, simulation_of
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, Warmup, value_of
from lrviz.trainers.common.adapt import Recipe
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.options import is_option
from lrviz.trainers.common.rules.kinds import cannot_simulate, needs_samples, trains_nothing
from lrviz.trainers.starting import counted


class Launches(NamedTuple):
    written: Plan[Any]  # the file as it stands
    first: Simulation  # as it was meant to be run
    second: Plan[Any]  # under the new launch, with nothing adapted yet
    recipe: Recipe
    stretch: Stretch
    afresh: Mapping[str, Any]  # undoes the keys by which the file resumes
    remaining: Options  # what the new launch still needs once the new config holds the rest
    is_guessed: bool  # the sample count is only a stand-in
    borrows_samples: bool  # the recipe's sample count is not given, so it is taken to be the user's
    has_recipe_curve: bool  # `first` rests on no stand-in, and may be shown
    # The lengths in iterations whose share of the recipe's run depends on its sample count.
    iteration_lengths: Mapping[str, float]


def launches_of(document: Document, options: Options, before: Mapping[str, Any]) -> Launches:
    written = plan_of(document, _unsized(options))
    if written.problems_of_kind(needs_samples):
        with suppress(LrvizError):  # a recipe is often adapted far from its data
            found = counted(written).launch
            counts = {"samples": value_of(found.samples), "classes": value_of(found.classes)}
            options = options.changed(counts)
            written = plan_of(document, _unsized(options))
    unsized = _unsized(options)
    undone = {**written.trainer.fresh_start, **recipe_of(written).afresh}
    afresh = {k: v for k, v in undone.items() if written.root.get(k) and k not in options.set}
    if not all(map(is_option, before)):  # its keys are checked and written out as a resume's are
        launch = plan_of(document, replace(unsized, resume_epoch=0, before=before)).launch
        before = launch.checkpoint.before if launch.checkpoint else before
    # A value that the file leaves open holds for the recipe too.
    supplied = {
        k: v for k, v in options.set.items() if isinstance(written.root.get(k), UnknownValue)
    }
    first = replace(unsized, set={**afresh, **supplied}).changed(before)
    second = replace(options, set={**afresh, **options.set})
    was = written if first == unsized else plan_of(document, first)
    asked = plan_of(document, replace(unsized, set=second.set)) if second.set else written
    if _is_declined(was):
        if _is_declined(now := plan_of(document, second)):
            simulation_of(now)  # raises the reason
        remedy = "say what it ran with, as in --before batch-size=N or --before epochs=N"
        raise LrvizError(f"{document.source.name} leaves its own batch or length open", remedy)
    old, new = sizes(was, asked, first, second)
    is_guessed = bool(was.problems_of_kind(needs_samples))
    borrows_samples = bool(first.samples) and "samples" not in before
    # Shares of the run do not depend on the count, and with this one no epoch is rounded.
    stand_in = old.batch * new.batch * 10_000
    if is_guessed:
        first = replace(first, samples=stand_in)
        second = replace(second, samples=stand_in)
    meant = plan_of(document, old.given_to(first))
    recipe = recipe_of(meant)
    lengths = _find_iteration_lengths(meant, recipe, options)
    is_too_small = borrows_samples and bool(meant.problems_of_kind(trains_nothing))
    if is_too_small:  # the user's data does not fill one of the recipe's batches
        if lengths:
            raise ask_for_recipe_samples(next(iter(lengths)), first.samples)
        meant = plan_of(document, old.given_to(replace(first, samples=stand_in)))
    run = simulate(meant, is_guessed=is_guessed or is_too_small)
    unadapted = plan_of(document, new.given_to(second))
    remaining = replace(
        second,
        set={},
        trainer=written.trainer.name,
        gpus=new.gpus,
        batch_size=None if recipe.batch_key else new.batch,
        epochs=None if recipe.epoch_keys else new.epochs,
    )
    return Launches(
        written=written,
        first=run,
        second=unadapted,
        recipe=recipe,
        stretch=_stretch(run, unadapted, recipe, old, new),
        afresh=afresh,
        remaining=remaining,
        is_guessed=is_guessed,
        borrows_samples=borrows_samples,
        has_recipe_curve=not (is_guessed or is_too_small),
        iteration_lengths=lengths,
    )


def simulate(plan: Plan[Any], *, is_guessed: bool) -> Simulation:
    """Simulate the plan, or raise an error that holds no number made from a stand-in count."""
    if is_guessed and plan.schedule is None:
        plan = plan.under(plan.launch.without("samples"))
    return simulation_of(plan)


def ask_for_recipe_samples(key: str, samples: int | None) -> LrvizError:
    return LrvizError(
        f"{key} counts iterations, and does not fit a run on your {samples:,} samples. "
        "To scale it, lrviz needs the size of the dataset that the recipe was made for",
        f"pass --before samples=N, or choose the value with --set {key}=VALUE",
    )


def _find_iteration_lengths(plan: Plan[Any], recipe: Recipe, options: Options) -> dict[str, float]:
    """Find the keys that count iterations in a run of epochs, each with its largest value.

    A key that the user has set is left out, since lrviz does not choose its value.
    """
    if recipe.iterations_key:
        return {}
    lengths = {}
    for timing in recipe.timings:
        longest = max(as_numbers(plan.root.get(timing.key)), default=0)
        if longest > 0 and not timing.by_epoch and timing.key not in options.set:
            lengths[timing.key] = longest
    return lengths


def _unsized(options: Options) -> Options:
    return replace(options, gpus=None, batch_size=None, epochs=None, set={})


def _is_declined(plan: Plan[Any]) -> bool:
    return any(problem.key for problem in plan.problems_of_kind(cannot_simulate))


def _stretch(run: Simulation, second: Plan[Any], recipe: Recipe, old: Size, new: Size) -> Stretch:
    length, root = second.reading.length, run.plan.root
    iterations = length.total if length else simulation_of(second).iterations
    if recipe.iterations_key and iterations == run.iterations:
        iterations = round(iterations * old.batch / new.batch)
    in_iterations = {timing.key for timing in recipe.timings if not timing.by_epoch}
    warmups = (fact.key for fact in run.plan.facts_of(Warmup) if fact.key in in_iterations)
    warmup = max((as_number(root.get(key)) or 0 for key in warmups), default=0)
    return Stretch(old, new, run.iterations, iterations, warmup)
