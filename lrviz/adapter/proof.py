"""An adapted config is read and simulated again, and given out only if it is what was meant."""

from collections.abc import Collection

from lrviz.adapter.launches import Launches
from lrviz.adapter.stretch import Stretch
from lrviz.errors import LrvizError
from lrviz.findings import rule_id
from lrviz.simulation import Simulation
from lrviz.trainers.common.rules.advice import batch_misfits_recipe
from lrviz.words import short

MISFIT = rule_id(batch_misfits_recipe)  # what adapting is for, though a name may still tell of it
_SLACK = 0.02  # of the run, beyond one epoch: the rounding of a repeated length adds up


def check(launches: Launches, adapted: Simulation) -> None:
    recipe, own = launches.recipe, launches.second.launch.edits.keys() - launches.afresh.keys()
    _check_findings(launches.first, adapted, own)
    sizes = {*recipe.epoch_keys, recipe.iterations_key, recipe.batch_key, recipe.accumulation_key}
    if own <= sizes:  # any other key may move the bends on purpose
        _check_bends(launches.first, adapted, launches.stretch)


def _check_findings(recipe: Simulation, adapted: Simulation, own_keys: Collection[str]) -> None:
    """A warning on a key that the user set is theirs to weigh."""
    known = {(found.rule, found.key) for found in recipe.findings}
    for found in adapted.findings:
        is_chosen = found.key in own_keys and found.severity != "error"
        is_new = (found.rule, found.key) not in known and not is_chosen
        if is_new and found.severity != "note" and found.rule != MISFIT:
            for fault in (each for each in recipe.findings if each.crash):
                raise LrvizError(f"mend the recipe first: {fault.message}", fault.help, fault.span)
            raise LrvizError(
                f"the adapted config would be worse than the recipe: {found.message}",
                found.help
                if found.key in own_keys
                else f"choose {short(found.key)} with --set {found.key}=VALUE",
            )


def _check_bends(recipe: Simulation, adapted: Simulation, stretch: Stretch) -> None:
    """Each turn after the first rise has one at the same share of the new run."""
    old, new = recipe.schedule, adapted.schedule
    turns = {*(stage.start for stage in old.lr.stages()[1:]), *old.lr.drops()}
    found = [phase.start for phase in new.lr.phases]
    slack = (new.epochs.length if new.by_epoch else 2) + _SLACK * new.iterations
    for turn in sorted(turns):
        share = turn / old.iterations
        due = share * new.iterations
        is_rising = turn <= max(old.lr.peak() + 1, stretch.warmup) or due <= new.lr.peak()
        if not is_rising and min(abs(start - due) for start in found) > slack:
            raise LrvizError(
                f"the recipe's rate turns at {share:.0%} of the run, and the adapted one would not",
                f"choose {old.lr.phase_at(turn).keys or 'its keys'} with --set KEY=VALUE",
            )
