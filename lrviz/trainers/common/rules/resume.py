"""Rules on a run that goes on from a checkpoint."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.config.facts import HighEnd, Rate, Warmup
from lrviz.trainers.common.launch import Checkpoint, Origin
from lrviz.trainers.common.options import change_launch
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.trainers.common.problem import Problem, note, warning
from lrviz.trainers.common.rules.continuity import (
    NOTICEABLE,
    count_epochs,
    describe_resume_point,
    get_total_batch,
    list_resume_effects,
    measure_replayed_warmup,
)
from lrviz.trainers.common.rules.kinds import checkpoint_overrides_key, trains_nothing
from lrviz.trainers.common.rules.resume_remedies import propose_continuation
from lrviz.words import format_count, format_rate, short_key


def resume_changes_schedule(plan: Plan[Any]) -> Iterator[Problem]:
    """A resumed run does not continue the curve of the first launch.

    A checkpoint keeps the iteration count, while the curve is rebuilt from the new settings. So
    the rate can jump, the run can pass the schedule's end, where a cosine climbs again, or it can
    stop while the rate is still high. Differences under 1% are not reported.

    In `lrviz check` it is an error if the run ends above a fifth of its peak rate, and would have
    ended at least five times lower without the resume. An uncertain curve stays a warning.

    A smaller batch is usually meant to save memory, so the corrected command keeps it, and starts a
    new schedule from the checkpoint's weights. If another iteration count in the checkpoint would
    keep the run on its curve, lrviz gives that count too.

    Example: --samples 3712 --batch-size 8 --resume-epoch 26 --before batch-size=4
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}

    Instead: --samples 3712 --batch-size 4 --resume-epoch 26
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}
    """
    if plan.fact(HighEnd):
        return  # `check` has reported it as an error
    if effects := list_resume_effects(plan):
        message = f"on the resume after {describe_resume_point(plan)}, {'; '.join(effects)}"
        remedy = propose_continuation(plan)
        span = locate_rate_key(plan)
        yield warning("", message, remedy.text, proposal=remedy.proposal, span=span, on_curve=True)


def first_launch_assumed(plan: Plan[Any]) -> Iterator[Problem]:
    """lrviz does not know the first launch's settings, and assumes that they were the same.

    This is a warning if an option differs from the file, and the curve would be different had the
    first launch used the file's value. Give the first launch's values with `--before`. Or use
    `lrviz check`, which reads them from the checkpoint and its log, and warns if that log is
    missing.

    Example: --samples 3712 --epochs 100 --resume-epoch 80
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, BATCH_SIZE_PER_GPU: 4, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}

    Instead: --samples 3712 --epochs 100 --resume-epoch 80 --before epochs=100
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, BATCH_SIZE_PER_GPU: 4, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}
    """
    checkpoint = plan.launch.checkpoint
    if not (plan.schedule and checkpoint):
        return
    is_from_option = checkpoint.origin is Origin.OPTION and plan.earlier is not None
    lacks_log = checkpoint.origin is Origin.DISK and not (checkpoint.earlier or checkpoint.before)
    if not (is_from_option or (lacks_log and checkpoint.epochs > 0)):
        return
    file_values = _find_replaced_file_values(plan, checkpoint.before)
    if lacks_log:
        file_values.pop("batch-size", None)  # the checkpoint's iteration count shows that
    effects = _describe_other_first_launch(plan, checkpoint, file_values) if file_values else ""
    if effects:
        options = " ".join(
            f"--before {name}={_format_for_shell(value)}" for name, value in file_values.items()
        )
        message = f"if the first launch used the file's values, {effects}"
        remedy = (
            f"tell lrviz what the first launch used: {options}, "
            "or --before with this launch's values"
        )
        if lacks_log:
            message = f"the first launch's log is not beside the checkpoint; {message}"
            remedy = (
                "put that log into the run's folder, "
                "or accept this with --ignore first-launch-assumed"
            )
        yield warning("", message, remedy, span=locate_rate_key(plan), on_curve=True)
    elif is_from_option and not checkpoint.before:
        message = "lrviz assumes that the first launch had the same data, GPUs and settings"
        yield note("", message, "if not, give its values with --before, as in --before gpus=4")


def _format_for_shell(value: Any) -> str:
    """Write a value as one word of a shell command."""
    return shlex.quote(value if isinstance(value, str) else str(value).replace(" ", ""))


def _find_replaced_file_values(plan: Plan[Any], before: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config file's values that this launch's --set, --epochs or --batch-size replace.

    They are named as in --before. Those for which `before` already gives a value are left out.
    """
    stand_ins = plan.trainer.stand_ins
    given_names = {stand_ins.get(name, name.replace("-", "_")) for name in before}
    # The records go too, since one of them has the command's words, with its own --epochs.
    bare_launch = replace(
        plan.launch.without("epochs", "batch_size"), edits={}, checkpoint=None, records=()
    )
    try:
        file_plan = plan.under(change_launch(bare_launch, before))
    except LrvizError:
        return {}
    file_values = {}
    for key in plan.launch.edits:
        if key in plan.trainer.fresh_start or stand_ins.get(key, key) in given_names:
            continue
        if file_plan.root.find(key) and file_plan.root.get(key) != plan.root.get(key):
            file_values[key] = file_plan.root.get(key)
    for option, measure in (("epochs", count_epochs), ("batch_size", get_total_batch)):
        if getattr(plan.launch, option) and option not in given_names:
            file_size = measure(file_plan)
            if file_size and file_size != measure(plan):
                file_values[option.replace("_", "-")] = file_size
    return file_values


def _describe_other_first_launch(
    plan: Plan[Any], checkpoint: Checkpoint, first_values: Mapping[str, Any]
) -> str:
    """Word what would go differently on this resume if the first launch had had these values.

    Returns "" if nothing would.
    """
    other_checkpoint = checkpoint._replace(before={**checkpoint.before, **first_values})
    other_launch = replace(plan.launch, checkpoint=other_checkpoint)
    try:
        other_plan = make_plan(plan.trainer, plan.document, other_launch)
    except LrvizError:  # such a launch saves no such checkpoint
        return ""
    if other_plan.obstacle:
        return other_plan.obstacle.message
    undone_edits = [
        problem.message
        for problem in other_plan.problems_of_kind(checkpoint_overrides_key)
        if problem not in plan.problems
    ]
    if undone_edits:
        return "; ".join(undone_edits)
    effects = list_resume_effects(other_plan)
    return "; ".join(effects) if effects != list_resume_effects(plan) else ""


def locate_rate_key(plan: Plan[Any]) -> Span:
    """Locate the key that sets the rate, or the start of the config if there is none."""
    rate = plan.fact(Rate)
    return plan.tree.place(rate.key if rate else "")


def resume_replays_warmup(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up counts from the start of the process, so a resumed run goes through it again.

    It runs at the undecayed warm-up rate, even where the schedule is already below that.

    Example:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: true, warmup_step: 1000}

    Instead:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: false}
    """
    warmup = plan.fact(Warmup)
    if not (warmup and warmup.replay_switch and plan.resumed_at):
        return
    if plan.problems_of_kind(trains_nothing):
        return
    message = (
        f"the resume after {describe_resume_point(plan)} replays the warm-up: "
        f"{format_count(warmup.iterations, 'iteration')} at {format_rate(warmup.rate)}"
    )
    factor = measure_replayed_warmup(plan)
    if factor is not None and factor <= 1 + NOTICEABLE:
        message += ", which changes nothing, because that is also the scheduled rate"
        yield note(warmup.replay_switch, message)
        return
    if plan.schedule and warmup.iterations < plan.schedule.iterations:
        scheduled = plan.schedule.lr.at(plan.schedule.start + int(warmup.iterations))
        message += f", before the rate goes to {format_rate(scheduled)}"
    remedy = f"set {short_key(warmup.replay_switch)} to false for this launch"
    proposal = Proposal({warmup.replay_switch: False})
    yield warning(warmup.replay_switch, message, remedy, proposal=proposal, on_curve=True)


RULES = (resume_changes_schedule, first_launch_assumed, resume_replays_warmup)
