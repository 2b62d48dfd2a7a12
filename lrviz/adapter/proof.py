"""An adapted config is read and simulated again, and given out only if it is what was meant."""

from collections.abc import Collection

from lrviz.adapter.launches import Launches, ask_for_recipe_samples
from lrviz.errors import LrvizError
from lrviz.findings import Finding, rule_id
from lrviz.simulation import Simulation
from lrviz.trainers.common import findings_of, value_of
from lrviz.trainers.common.options import changed
from lrviz.trainers.common.rules.advice import batch_misfits_recipe
from lrviz.words import short_key

MISFIT = rule_id(batch_misfits_recipe)  # what adapting is for, though a name may still tell of it
_SLACK = 0.02  # of the run, beyond one epoch: the rounding of a repeated length adds up


def check(launches: Launches, adapted: Simulation) -> None:
    recipe = launches.recipe
    own = launches.second.launch.edits.keys() - launches.afresh.keys()
    if launches.borrows_samples:
        _check_borrowed_samples(launches, adapted)
    _check_findings(launches, adapted, own)
    sizes = {*recipe.epoch_keys, recipe.iterations_key, recipe.batch_key, recipe.accumulation_key}
    if own <= sizes:  # any other key may move the bends on purpose
        _check_bends(launches, adapted)


def _check_borrowed_samples(launches: Launches, adapted: Simulation) -> None:
    """Ask for the recipe's sample count if a length in iterations does not fit the user's data.

    The recipe would seem to have the same fault, but only because it is simulated on that data.
    """
    if not launches.iteration_lengths:
        return
    for run in (launches.first, adapted):
        uncounted = run.plan.under(run.plan.launch.without("samples"))
        on_any_data = {(found.rule, found.key) for found in findings_of(uncounted)}
        for found in run.findings:
            if found.severity == "note" or (found.rule, found.key) in on_any_data:
                continue
            for key in launches.iteration_lengths:
                if f"{found.key}.".startswith(f"{key}."):
                    raise ask_for_recipe_samples(key, launches.remaining.samples)


def _check_findings(launches: Launches, adapted: Simulation, own_keys: Collection[str]) -> None:
    """Refuse a warning or an error that the recipe lacks.

    A warning on a key that the user set is theirs to weigh.
    """
    recipe = launches.first
    for found in adapted.findings:
        is_chosen = found.key in own_keys and found.severity != "error"
        is_minor = found.severity == "note" or found.rule == MISFIT
        if is_chosen or is_minor or _is_inherited(found, recipe):
            continue
        for fault in recipe.findings:
            if fault.crash and (launches.has_recipe_curve or _holds_for_any_count(fault, recipe)):
                raise LrvizError(f"fix the recipe first: {fault.message}", fault.help, fault.span)
        choice = f"choose {short_key(found.key)} with --set {found.key}=VALUE"
        if launches.is_guessed and not _holds_for_any_count(found, adapted):
            raise LrvizError(
                f"the adapted config may be worse than the recipe: {found.rule} at {found.key}",
                f"pass --samples N to check it, or {choice}",
            )
        raise LrvizError(
            f"the adapted config would be worse than the recipe: {found.message}",
            found.help if found.key in own_keys else choice,
        )


def _is_inherited(found: Finding, recipe: Simulation) -> bool:
    """Say whether the recipe has the same finding, and at least as severe."""
    return any(
        (old.rule, old.key) == (found.rule, found.key) and old.severity in (found.severity, "error")
        for old in recipe.findings
    )


def _holds_for_any_count(found: Finding, run: Simulation) -> bool:
    """Say whether a finding has the same words under another stand-in for the sample count."""
    launch = run.plan.launch
    doubled = changed(launch, {"samples": 2 * (value_of(launch.samples) or 1)})
    others = findings_of(run.plan.under(doubled))
    return any((other.message, other.help) == (found.message, found.help) for other in others)


def _check_bends(launches: Launches, adapted: Simulation) -> None:
    """Each turn after the first rise has one at the same share of the new run."""
    old = launches.first.schedule
    new = adapted.schedule
    stretch = launches.stretch
    # The share at which a point in iterations lies is unknown without the sample count.
    has_late_points = any(length > stretch.warmup for length in launches.iteration_lengths.values())
    knows_shares = not (launches.is_guessed and has_late_points)
    turns = {*(stage.start for stage in old.lr.stages()[1:]), *old.lr.drops()}
    found = [phase.start for phase in new.lr.phases]
    slack = (new.epochs.length if new.by_epoch else 2) + _SLACK * new.iterations
    for turn in sorted(turns):
        share = turn / old.iterations
        due = share * new.iterations
        is_rising = turn <= max(old.lr.peak() + 1, stretch.warmup) or due <= new.lr.peak()
        if not is_rising and min(abs(start - due) for start in found) > slack:
            where = f"at {share:.0%} of the run" if knows_shares else "within the run"
            raise LrvizError(
                f"the recipe's rate turns {where}, and the adapted one would not turn there",
                f"choose {old.lr.phase_at(turn).keys or 'its keys'} with --set KEY=VALUE",
            )
