"""A config read under the launch that it was made for, and under the new one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.adapter.sizes import Size, recipe_of, sizes
from lrviz.adapter.stretch import Stretch
from lrviz.config import Document, Unknown
from lrviz.errors import LrvizError
from lrviz.simulation import Simulation, simulation_of
from lrviz.trainers import plan_of
from lrviz.trainers.common import Options, Plan, Warmup, value_of
from lrviz.trainers.common.kinds import cannot_simulate, needs_samples
from lrviz.trainers.common.options import is_option
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.common.recipe import Recipe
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


def launches_of(document: Document, options: Options, before: Mapping[str, Any]) -> Launches:
    written = plan_of(document, _unsized(options))
    if written.reported(needs_samples):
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
    supplied = {k: v for k, v in options.set.items() if isinstance(written.root.get(k), Unknown)}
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
    is_guessed = bool(was.reported(needs_samples))
    if is_guessed:
        # Shares of the run do not depend on the count, and with this one no epoch is rounded.
        count = old.batch * new.batch * 10_000
        first, second = replace(first, samples=count), replace(second, samples=count)
    run = simulation_of(plan_of(document, old.given_to(first)))
    unadapted, recipe = plan_of(document, new.given_to(second)), recipe_of(run.plan)
    remaining = replace(
        second,
        set={},
        trainer=written.trainer.name,
        gpus=new.gpus,
        batch_size=None if recipe.batch_key else new.batch,
        epochs=None if recipe.epoch_keys else new.epochs,
    )
    stretch = _stretch(run, unadapted, recipe, old, new)
    return Launches(written, run, unadapted, recipe, stretch, afresh, remaining, is_guessed)


def _unsized(options: Options) -> Options:
    return replace(options, gpus=None, batch_size=None, epochs=None, set={})


def _is_declined(plan: Plan[Any]) -> bool:
    return any(problem.key for problem in plan.reported(cannot_simulate))


def _stretch(run: Simulation, second: Plan[Any], recipe: Recipe, old: Size, new: Size) -> Stretch:
    length, root = second.reading.length, run.plan.root
    iterations = length.total if length else simulation_of(second).iterations
    if recipe.iterations_key and iterations == run.iterations:
        iterations = round(iterations * old.batch / new.batch)
    in_iterations = {timing.key for timing in recipe.timings if not timing.by_epoch}
    warmups = (fact.key for fact in run.plan.noted(Warmup) if fact.key in in_iterations)
    warmup = max((as_number(root.get(key)) or 0 for key in warmups), default=0)
    return Stretch(old, new, run.iterations, iterations, warmup)
