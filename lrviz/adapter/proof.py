"""An adapted config is read and simulated again, and given out only if it is what was meant."""

from collections.abc import Collection
from dataclasses import replace

from lrviz.adapter.launches import Launches, ask_for_recipe_samples
from lrviz.errors import LrvizError
from lrviz.findings import Finding, rule_id
from lrviz.simulation import Simulation
from lrviz.trainers.common import list_findings, value_of
from lrviz.trainers.common.options import change_launch
from lrviz.trainers.common.rules.advice import batch_misfits_recipe
from lrviz.words import short_key

# Adapting fixes what this rule reports, though the file's name may still tell of the old batch.
BATCH_MISFIT_RULE = rule_id(batch_misfits_recipe)
# How far a turn of the curve may lie from where it is due, beyond one epoch.
_TURN_TOLERANCE = 0.02  # of the run: the rounding of a repeated length adds up
_ROUNDING_ITERATIONS = 2  # takes the place of that epoch, in a run that has no epochs


def check_adapted(launches: Launches, adapted: Simulation) -> None:
    """Raise LrvizError if the adapted config has new faults, or its curve has another shape."""
    recipe = launches.recipe
    keys_set_by_user = launches.unadapted.launch.edits.keys() - launches.fresh_start.keys()
    if launches.samples.is_borrowed:
        _check_borrowed_samples(launches, adapted)
    _check_findings(launches, adapted, keys_set_by_user)
    size_keys = {
        *recipe.length.epoch_keys,
        recipe.length.iterations_key,
        recipe.batch.key,
        recipe.accumulation.key,
    }
    if keys_set_by_user <= size_keys:  # any other key may move the turns on purpose
        _check_turns(launches, adapted)


def _check_borrowed_samples(launches: Launches, adapted: Simulation) -> None:
    """Ask for the recipe's sample count if a length in iterations does not fit the user's data.

    The recipe would seem to have the same fault, but only because it is simulated on that data.
    """
    if not launches.iteration_lengths:
        return
    for run in (launches.original, adapted):
        uncounted = run.plan.under(run.plan.launch.without("samples"))
        on_any_data = {(finding.rule, finding.key) for finding in list_findings(uncounted)}
        for finding in run.findings:
            if finding.severity == "note" or (finding.rule, finding.key) in on_any_data:
                continue
            for key in launches.iteration_lengths:
                if f"{finding.key}.".startswith(f"{key}."):  # that key, or one of its items
                    raise ask_for_recipe_samples(key, launches.remaining_options.samples)


def _check_findings(
    launches: Launches, adapted: Simulation, keys_set_by_user: Collection[str]
) -> None:
    """Raise LrvizError if the adapted config has a warning or an error that the recipe lacks.

    A warning on a key that the user set is theirs to weigh.
    """
    for finding in adapted.findings:
        is_set_by_user = finding.key in keys_set_by_user
        is_users_choice = is_set_by_user and finding.severity != "error"
        is_minor = finding.severity == "note" or finding.rule == BATCH_MISFIT_RULE
        if is_users_choice or is_minor or _is_inherited(finding, launches.original):
            continue
        _refuse_crashing_recipe(launches)  # which is then the likelier cause
        choice = f"choose {short_key(finding.key)} with --set {finding.key}=VALUE"
        if launches.samples.is_stand_in and _depends_on_sample_count(finding, adapted):
            raise LrvizError(
                f"the adapted config may be worse than the recipe: {finding.rule} at {finding.key}",
                f"pass --samples N to check it, or {choice}",
            )
        raise LrvizError(
            f"the adapted config would be worse than the recipe: {finding.message}",
            finding.help if is_set_by_user else choice,
        )


def _refuse_crashing_recipe(launches: Launches) -> None:
    """Raise LrvizError if the recipe itself crashes, unless a made-up sample count causes that."""
    original = launches.original
    for finding in original.findings:
        if not finding.crash:
            continue
        if launches.samples.has_recipe_curve or not _depends_on_sample_count(finding, original):
            raise LrvizError(f"fix the recipe first: {finding.message}", finding.help, finding.span)


def _is_inherited(finding: Finding, original: Simulation) -> bool:
    """Tell whether the recipe's own run has the same finding, and at least as severe."""
    for old in original.findings:
        is_same_fault = old.rule == finding.rule and old.key == finding.key
        if is_same_fault and old.severity in (finding.severity, "error"):
            return True
    return False


def _depends_on_sample_count(finding: Finding, run: Simulation) -> bool:
    """Tell whether a finding of a run would go, or be another, with twice the samples."""
    launch = run.plan.launch
    doubled = change_launch(launch, {"samples": 2 * (value_of(launch.samples) or 1)})
    for other in list_findings(run.plan.under(doubled)):
        # Each plan loads its files anew, so the places in two plans are never equal.
        if replace(other, span=finding.span, related=finding.related) == finding:
            return False
    return True


def _check_turns(launches: Launches, adapted: Simulation) -> None:
    """Raise LrvizError unless the new curve turns at each share of the run where the old did.

    A turn is a drop, or the start of a stage. Those up to the peak are exempt, since a warm-up
    need not keep its share.
    """
    old = launches.original.schedule
    new = adapted.schedule
    warmup = launches.stretch.warmup_iterations
    # The share at which a point in iterations lies is unknown without the sample count.
    has_late_points = any(length > warmup for length in launches.iteration_lengths.values())
    knows_shares = not (launches.samples.is_stand_in and has_late_points)
    old_turns = {*(stage.start for stage in old.lr.stages()[1:]), *old.lr.drops()}
    new_turns = [phase.start for phase in new.lr.phases]
    rounding = new.epochs.length if new.by_epoch else _ROUNDING_ITERATIONS
    tolerance = rounding + _TURN_TOLERANCE * new.iterations
    for turn in sorted(old_turns):
        share = turn / old.iterations
        due = share * new.iterations
        is_rising = turn <= max(old.lr.peak() + 1, warmup) or due <= new.lr.peak()
        if not is_rising and min(abs(new_turn - due) for new_turn in new_turns) > tolerance:
            where = f"at {share:.0%} of the run" if knows_shares else "within the run"
            raise LrvizError(
                f"the recipe's rate changes course {where}, but the adapted rate would not",
                f"choose {old.lr.phase_at(turn).keys or 'its keys'} with --set KEY=VALUE",
            )
