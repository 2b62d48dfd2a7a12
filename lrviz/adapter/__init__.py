"""`adapt`: a recipe on other hardware, or for another length. It knows no trainer."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.adapter import editing, proof
from lrviz.adapter.launches import Launches, launches_of, simulate
from lrviz.adapter.scaling import SCALES, Change, Scaling, scaling
from lrviz.adapter.sizes import Size
from lrviz.auditor import RuleSelection
from lrviz.config import Document, Node
from lrviz.config.writing import relocated
from lrviz.errors import LrvizError
from lrviz.findings import Finding, Proposal
from lrviz.simulation import Simulation
from lrviz.trainers import has_job, plan_of
from lrviz.trainers.common import Options, Plan, findings_of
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
        return f"<Adaptation: {', '.join(f'{c.key}={c.new}' for c in self.changes)}>"

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def text(self) -> str:
        return self.config.source.text


def adapt(
    document: Document,
    options: Options,
    before: Mapping[str, Any],
    scale: str | None = None,
    path: str | None = None,
) -> Adaptation:
    """`options` describe the new launch, and `path` is where the new config will lie."""
    if scale not in (None, *SCALES):
        raise LrvizError(f"there is no scale '{scale}'", f"use {join_words(SCALES, 'or')}")
    if options.resume_epoch is not None:
        message = "adapt writes the config of a new run, so --resume-epoch does not apply"
        raise LrvizError(message, "see what a resume does with lrviz plot")
    launches = launches_of(document, options, before)
    recipe, old, new = launches.recipe, launches.stretch.old, launches.stretch.new
    if scale and (old.batch, old.accumulation) == (new.batch, new.accumulation):
        message = "the total batch stays as it is, so --scale has nothing to scale"
        raise LrvizError(message, "leave it out, or pass your --gpus or --batch-size")
    if scale and not recipe.rates:
        raise LrvizError(f"--scale has no rate to scale: {recipe.sums_gradients}", "leave it out")
    rates = scaling(recipe, old, new, scale)
    planned = editing.planned_changes(launches, rates)
    config = editing.written_copy(launches, {change.key: change.new for change in planned})
    # Proven beside the recipe, where its checkout is in sight, but not under a name such as 8xb2.
    folder, name = os.path.split(document.source.name)
    beside = os.path.join(folder, f"adapted{os.path.splitext(name)[1]}")
    plan = plan_of(relocated(config, beside), launches.remaining)
    adapted = simulate(plan, is_guessed=launches.is_guessed)
    proof.check(launches, adapted)
    launch = launches.remaining
    if launches.is_guessed:
        launch = replace(launch, samples=None)
    in_place = plan_of(config, launch)
    if path:
        moved = editing.moved_to(adapted.plan, launch, path)
        findings = RuleSelection().of([*findings_of(moved), *_find_hidden_errors(in_place, moved)])
    else:
        moved = in_place
        # Until it is written, the new text stands under the recipe's name, and its batch.
        findings = RuleSelection(ignore=[proof.MISFIT]).of(findings_of(moved))
    changes = [*planned, *editing.side_effects(launches, config, planned)]
    paths = (
        Change(key, node.value, "as it is from the new place", was)
        for key, was, node in editing.differences(config.root, moved.document.root)
    )
    curves = []
    if launches.has_recipe_curve:
        curves.append(replace(launches.first, name="recipe"))
    if not launches.is_guessed:
        curves.append(replace(adapted, name="adapted"))
    return Adaptation(
        config=moved.document,
        changes=[*changes, *paths],
        alternatives=list(_alternatives(recipe, old, new, rates)),
        overrides=_overrides(launches, adapted.plan.root, changes),
        findings=findings,
        curves=curves,
        made_for=old,
        size=new,
        rates=rates,
        iteration_keys=list(launches.iteration_lengths),
        borrowed_samples=launch.samples if launches.borrows_samples else None,
    )


def _find_hidden_errors(in_place: Plan[Any], moved: Plan[Any]) -> Iterator[Finding]:
    """Yield the errors that the new text has in the recipe's folder, placed in the new file.

    A wrong path stays wrong, though lrviz may not see the checkout from the new folder.
    """
    seen = {found.rule for found in findings_of(moved) if found.severity == "error"}
    for found in findings_of(in_place):
        if found.severity != "error" or found.rule in (*seen, proof.MISFIT):
            continue
        old = in_place.document.root.get(found.key)
        node = moved.document.root.find(found.key)
        if node is None:
            yield found
        elif node.plain() == old:  # else the path was rewritten for the new folder
            yield replace(found, span=node.place)


def _alternatives(recipe: Recipe, old: Size, new: Size, rates: Scaling) -> Iterator[Alternative]:
    if old.per_update == new.per_update or recipe.is_fixed or rates.is_made_up_for:
        return
    batch, rest = divmod(old.per_update, new.accumulation)
    if not rest and batch % new.gpus == 0:
        yield Alternative(batch, {})
    steps, rest = divmod(old.per_update, new.batch)
    if recipe.accumulation_key and not rest:
        yield Alternative(None, {**recipe.accumulation_needs, recipe.accumulation_key: steps})


def _overrides(launches: Launches, root: Node, changes: Sequence[Change]) -> Sequence[str]:
    """A variable cannot be overridden, nor can one number of a list."""
    plan, remaining = launches.second, launches.remaining
    variables = {*plan.document.names_read} - {*plan.used, *launches.recipe.epoch_keys}
    whole = (re.sub(r"(\.\d+)+$", "", change.key) for change in changes)
    keys = {key: root.get(key) for key in whole if key not in variables}
    sizes = {"batch_size": remaining.batch_size, "epochs": remaining.epochs}
    options = {name: size for name, size in sizes.items() if size}
    if not has_job(plan.trainer.name, "command"):
        return ()
    bare = Command.of([launches.recipe.program], {}, Path())
    return starter_of(plan.trainer.name).retype(bare, plan, Proposal(keys, options)) or ()
