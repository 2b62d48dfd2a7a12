"""A launch with new settings that finds an earlier run's checkpoints in its output folder.

The trainer resumes that run unasked. The user most likely means a second run, in a new folder.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lrviz.findings import Proposal
from lrviz.trainers.common import Checkpoint, Launch, Plan, Problem, Reader, UnusedKey, value_of
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.trainers.common.rules.launch_kinds import unexpected_start
from lrviz.trainers.openpcdet.checkpoints.changes import ChangedKey, describe_changes
from lrviz.trainers.openpcdet.curve.modes import OPTIONAL
from lrviz.words import format_count, short_key

_REMEDY = (
    "for a separate run, use a new --extra_tag; to start it from the old weights, "
    "also pass the checkpoint as --pretrained_model"
)
# They do not make another experiment. Flags can replace the last two, so the real sizes count.
_NOT_SETTINGS = {"DATA_PATH", "POST_PROCESSING", "NUM_EPOCHS", "BATCH_SIZE_PER_GPU"}
# People change these to get the same run past a crash.
_SAFEGUARDS = {"USE_AMP", "LOSS_SCALE_FP16", "GRAD_NORM_CLIP"}


class EarlierRun(NamedTuple):
    """The run that the trainer finds in the output folder, as its log shows it."""

    checkpoint: Checkpoint
    launch: Launch
    changes: Sequence[ChangedKey]  # from its config to this launch's
    new_tag: Proposal  # this command, with an output folder of its own
    is_future: bool = False  # an earlier launch of the same shell script will write it

    @property
    def changed_settings(self) -> list[ChangedKey]:
        """The changed keys that make this launch another experiment than the earlier run."""
        return [
            change for change in self.changes if _NOT_SETTINGS.isdisjoint(change.key.split("."))
        ]


def find_earlier_run(launch: Launch) -> EarlierRun | None:
    """Return the run whose checkpoint a launch resumes unasked, or None if there is no such run."""
    return launch.record(EarlierRun) if launch.checkpoint else None


def explain_no_epochs_left(
    run: EarlierRun, epochs_key: str, epochs: int, batch: int | None
) -> Problem | None:
    """Report a launch with new settings whose epochs the earlier run has already finished.

    `epochs` and `batch`, the total batch size, are the new launch's. Return None if some epochs
    are left, or if no setting has changed.
    """
    finished = run.checkpoint.epochs
    if epochs > finished:
        return None
    changes = run.changed_settings
    old_epochs = value_of(run.launch.epochs)
    if old_epochs and old_epochs != epochs:
        changes.append(ChangedKey("the number of epochs", old_epochs, epochs))
    # Without the number of GPUs, the log shows only one GPU's share of the batch.
    old_batch = value_of(run.launch.batch_size) if run.launch.gpus else None
    if old_batch and batch and old_batch != batch:
        changes.append(ChangedKey("the total batch size", old_batch, batch))
    if not changes:
        return None
    found = "the output folder holds a run"
    if run.is_future:
        found = "an earlier launch uses the same output folder, for a run"
    cause = (
        f"{found} in which {describe_changes(changes)}; "
        f"its checkpoint has finished {format_count(finished, 'epoch')} of {epochs}"
    )
    return trains_nothing(epochs_key, cause, _REMEDY, proposal=run.new_tag)


def explain_mixed_run(run: EarlierRun, keys: Reader) -> Problem | None:
    """Report a launch that trains on from the earlier run with new settings, if it has any."""
    changes = [change for change in run.changed_settings if not _is_ignored(change.key, keys)]
    old_epochs = value_of(run.launch.epochs)
    if not old_epochs or run.checkpoint.epochs < old_epochs:
        # An interrupted run is often resumed with small edits, so only the optimizer's count.
        changes = [change for change in changes if _is_optimizer_setting(change.key, keys)]
    if not changes:
        return None
    message = (
        f"the trainer resumes the run in the output folder, in which {describe_changes(changes)}"
    )
    span = keys.tree.place(changes[0].key)
    return unexpected_start(span, message, _REMEDY, proposal=run.new_tag, is_of_shared_folder=True)


def _is_ignored(key: str, keys: Reader) -> bool:
    """Tell whether a key has no effect under this optimizer, so that editing it changes nothing.

    The key may be gone from the config, as after `audit --prune`.
    """
    if any(isinstance(fact, UnusedKey) and fact.key == key for fact in keys.facts):
        return True
    is_deleted = keys.root.find(key) is None
    return is_deleted and short_key(key) in OPTIONAL and key not in keys.used


def _is_optimizer_setting(key: str, keys: Reader) -> bool:
    """Tell whether the optimizer reads a key, other than one that only guards against a crash."""
    return key in keys.used and _SAFEGUARDS.isdisjoint(key.split("."))


def spoils_second_run(proposal: Proposal, plan: Plan[Any]) -> bool:
    """Tell whether a remedy would undo the new settings, or start them from the old weights."""
    run = find_earlier_run(plan.launch)
    if run is None or not any(problem.proposal is run.new_tag for problem in plan.problems):
        return False
    old_values = {change.key: change.old for change in run.changed_settings}
    undoes_change = any(old_values.get(key) == new for key, new in proposal.keys.items())
    return proposal.starts_new_schedule or undoes_change
