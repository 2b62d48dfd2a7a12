"""`adapt`: a recipe on other hardware, or for another length. It knows no trainer."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.adapter import editing, proof
from lrviz.adapter.launches import Launches, read_launches, simulate
from lrviz.adapter.scaling import SCALES, Change, Scaling, choose_scaling
from lrviz.adapter.sizes import Size
from lrviz.auditor import RuleSelection
from lrviz.config import Document, Node
from lrviz.config.writing import relocate_config
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal
from lrviz.simulation import Simulation
from lrviz.trainers import has_job, plan_of
from lrviz.trainers.common import Options, Plan, list_findings
from lrviz.trainers.common.adapt import Recipe
from lrviz.trainers.starting import starter_of
from lrviz.words import join_words
from lrviz.workspace.command import Command


class Alternative(NamedTuple):
    """A way to keep the recipe's total batch, and so its rate: options to add."""

    batch_size: int | None
    set: Mapping[str, Any]


@dataclass(frozen=True, repr=False)
class Adaptation:
    """The result of `adapt`: the new config, what changed in it, and both curves."""

    config: Document  # the new one
    changes: Sequence[Change]
    alternatives: Sequence[Alternative]
    overrides: Sequence[str]  # the trainer's own words for the same changes; none if it has none
    findings: Sequence[Finding]  # of the new config
    curves: Sequence[Simulation]  # the recipe's and the new one; none without a sample count
    made_for: Size
    size: Size
    rates: Scaling
    iteration_keys: Sequence[str] = ()  # lengths whose share of the run depends on the samples
    borrowed_samples: int | None = None  # the user's count, if it was taken for the recipe's too

    def __repr__(self) -> str:
        changes = ", ".join(f"{change.key}={change.new}" for change in self.changes)
        return f"<Adaptation: {changes}>"

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def text(self) -> str:
        """The text of the new config."""
        return self.config.source.text


def adapt(
    document: Document,
    options: Options,
    before: Mapping[str, Any],
    scale: str | None = None,
    path: str | None = None,
) -> Adaptation:
    """Adapt a config to the launch that `options` describe. No file is written.

    `before` describes the launch that the config was made for. `scale` names the rule by which
    the rate follows the batch, and `path` is where the new config will lie. Raises LrvizError if
    the result would be worse than the recipe.
    """
    _check_arguments(options, scale)
    launches = read_launches(document, options, before)
    old = launches.stretch.old
    new = launches.stretch.new
    if scale:
        _check_scale_applies(launches.recipe, old, new)
    scaling = choose_scaling(launches.recipe, old, new, scale)
    planned = editing.plan_changes(launches, scaling)
    config = editing.write_copy(launches, {change.key: change.new for change in planned})
    adapted = _simulate_beside_recipe(launches, config, document.source.name)
    proof.check_adapted(launches, adapted)

    real_options = launches.remaining_options
    if launches.samples.is_stand_in:
        real_options = replace(real_options, samples=None)
    in_place = plan_of(config, real_options)
    if path:
        final = editing.move_config(adapted.plan, real_options, path)
        findings = RuleSelection().of(
            [*list_findings(final), *_find_hidden_errors(in_place, final)]
        )
    else:
        final = in_place
        # Until it is written, the new text stands under the recipe's name, and its batch.
        findings = RuleSelection(ignore=[proof.BATCH_MISFIT_RULE]).of(list_findings(final))
    changes = [*planned, *editing.find_side_effects(launches, config, planned)]
    return Adaptation(
        config=final.document,
        changes=[*changes, *_find_path_changes(config, final.document)],
        alternatives=list(_find_alternatives(launches.recipe, old, new, scaling)),
        overrides=_spell_overrides(launches, adapted.plan.root, changes),
        findings=findings,
        curves=_list_curves(launches, adapted),
        made_for=old,
        size=new,
        rates=scaling,
        iteration_keys=list(launches.iteration_lengths),
        borrowed_samples=real_options.samples if launches.samples.is_borrowed else None,
    )


def _check_arguments(options: Options, scale: str | None) -> None:
    """Raise LrvizError for an unknown --scale, or an option that `adapt` cannot take."""
    if scale not in (None, *SCALES):
        raise LrvizError(f"there is no scale '{scale}'", f"use {join_words(SCALES, 'or')}")
    if options.resume_epoch is not None:
        message = "adapt writes a config for a new run, so it does not take --resume-epoch"
        raise LrvizError(message, "to see what a resume does, use lrviz plot")


def _check_scale_applies(recipe: Recipe, old: Size, new: Size) -> None:
    """Raise LrvizError if --scale would do nothing."""
    if old.batch == new.batch and old.accumulation == new.accumulation:
        message = "the total batch stays as it is, so --scale has nothing to scale"
        raise LrvizError(message, "leave it out, or pass your --gpus or --batch-size")
    if not recipe.rates.keys:
        message = f"--scale has no rate to scale: {recipe.rates.reason_not_to_scale}"
        raise LrvizError(message, "leave it out")


def _simulate_beside_recipe(launches: Launches, config: Document, recipe_path: str) -> Simulation:
    """Simulate the new config as though it lay in the recipe's folder, under a neutral name.

    The checkout is in sight from there, and no name such as 8xb2 tells of the old batch.
    """
    folder, name = os.path.split(recipe_path)
    _, suffix = os.path.splitext(name)
    beside_recipe = relocate_config(config, os.path.join(folder, f"adapted{suffix}"))
    plan = plan_of(beside_recipe, launches.remaining_options)
    return simulate(plan, has_stand_in_count=launches.samples.is_stand_in)


def _find_hidden_errors(in_place: Plan[Any], moved: Plan[Any]) -> Iterator[Finding]:
    """Yield the errors that the new text has in the recipe's folder, placed in the new file.

    A wrong path stays wrong, though lrviz may not see the checkout from the new folder.
    """
    skipped_rules = {
        finding.rule for finding in list_findings(moved) if finding.severity == "error"
    }
    skipped_rules.add(proof.BATCH_MISFIT_RULE)
    for finding in list_findings(in_place):
        if finding.severity != "error" or finding.rule in skipped_rules:
            continue
        value_in_place = in_place.document.root.get(finding.key)
        node = moved.document.root.find(finding.key)
        if node is None:
            yield finding
        elif node.plain() == value_in_place:  # else the path was rewritten for the new folder
            yield replace(finding, span=node.place)


def _find_path_changes(in_place: Document, moved: Document) -> Iterator[Change]:
    """Yield the relative paths that were rewritten when a config moved to another folder."""
    for key, old_value, node in editing.find_changed_values(in_place.root, moved.root):
        yield Change(
            key=key,
            new=node.value,
            reason="the same file, from the new config's folder",
            old=old_value,
        )


def _list_curves(launches: Launches, adapted: Simulation) -> list[Simulation]:
    """List the recipe's run and the adapted one, unless they rest on a made-up sample count."""
    curves = []
    if launches.samples.has_recipe_curve:
        curves.append(replace(launches.original, name="recipe"))
    if not launches.samples.is_stand_in:
        curves.append(replace(adapted, name="adapted"))
    return curves


def _find_alternatives(
    recipe: Recipe, old: Size, new: Size, scaling: Scaling
) -> Iterator[Alternative]:
    """Yield the ways to keep the old batch on the new GPUs: more per GPU, or accumulation."""
    if old.per_update == new.per_update or recipe.batch.is_fixed or scaling.trainer_keeps_batch:
        return
    batch, remainder = divmod(old.per_update, new.accumulation)
    if not remainder and batch % new.gpus == 0:
        yield Alternative(batch_size=batch, set={})
    batches_per_update, remainder = divmod(old.per_update, new.batch)
    if recipe.accumulation.key and not remainder:
        edits = {**recipe.accumulation.required_edits, recipe.accumulation.key: batches_per_update}
        yield Alternative(batch_size=None, set=edits)


def _spell_overrides(
    launches: Launches, new_root: Node, changes: Sequence[Change]
) -> Sequence[str]:
    """Spell the changes as arguments of the trainer's own command. Return () if it takes none.

    `new_root` is the adapted config.
    """
    plan = launches.unadapted
    if not has_job(plan.trainer.name, "command"):
        return ()
    # A variable cannot be overridden.
    variables = {*plan.document.names_read} - {*plan.used, *launches.recipe.length.epoch_keys}
    keys = {}
    for change in changes:
        key = re.sub(r"(\.\d+)+$", "", change.key)  # a list is overridden as a whole
        if key not in variables:
            keys[key] = new_root.get(key)
    remaining = launches.remaining_options
    sizes = {"batch_size": remaining.batch_size, "epochs": remaining.epochs}
    options = {name: size for name, size in sizes.items() if size}
    bare_command = Command.of([launches.recipe.editing.program], {}, Path())
    return starter_of(plan.trainer.name).retype(bare_command, plan, Proposal(keys, options)) or ()
