"""Rules on a run that goes on from a checkpoint, shared by all trainers."""

from __future__ import annotations

import math
from collections.abc import Iterator

from lrviz.findings import Finding
from lrviz.schedule import Schedule
from lrviz.trainers.common.run import Run, short
from lrviz.words import count, listed, number, rate

NOTICEABLE = 0.01
_USUAL_CHANGES = ("its batch size", "GPUs", "data")


def resume_changes_schedule(run: Run) -> Iterator[Finding]:
    """A resumed run leaves the curve that the first launch was on.

    A checkpoint keeps the iteration count, while the curve is rebuilt from the new settings. So
    the rate can jump, the run can pass the schedule's end, where a cosine climbs again, or it can
    stop while the rate is still high. Differences under 1% are not reported.

    Example: --samples 3712 --batch-size 8 --resume-epoch 26 --before batch-size=4
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}

    Instead: --samples 3712 --batch-size 4 --resume-epoch 26
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}
    """
    # Without the earlier launch's log, the checkpoint's count can still show a misfit.
    is_orphan = run.history and not run.history.previous
    if not (run.schedule and run.is_resumed and (run.before or is_orphan)):
        return
    first = run.first_launch if run.before else None
    jump = _jump(run, run.schedule, first.schedule) if first and first.schedule else ()
    if effects := [*jump, *_misfit(run, run.schedule)]:
        earlier = [f"{name} {value}" for name, value in run.before.items()]
        message = f"after the resume at epoch {run.resumed_at}, {'; '.join(effects)}"
        remedy = (
            f"resume with the first launch's settings ({listed(earlier or _USUAL_CHANGES)}), "
            "or load only the weights and start a fresh schedule"
        )
        yield run.finding("warning", "", message, remedy, span=run.place(run.rate_key))


def _jump(run: Run, resumed: Schedule, unbroken: Schedule) -> Iterator[str]:
    """Compares the two launches at the checkpoint, or after a replayed warm-up."""
    checkpoint = unbroken.epochs.start_of(run.resumed_at or 0)
    if (saved := run.history and run.history.start) and unbroken.epochs.of(saved) == run.resumed_at:
        checkpoint = saved  # it may lie inside the epoch
    before = unbroken.lr.at(min(checkpoint, unbroken.stop - 1))
    skipped = run.warmup.iterations if run.warmup and run.warmup.replayed else 0
    after = resumed.lr.at(int(min(resumed.start + skipped, resumed.stop - 1)))
    if skipped and resumed.epochs.of(resumed.start + skipped) < unbroken.epochs.of(unbroken.stop):
        position = resumed.epochs.position(resumed.start + skipped)
        before = unbroken.lr.at(round(position * unbroken.epochs.length))
    if skipped < resumed.iterations and not math.isclose(before, after, rel_tol=NOTICEABLE):
        ratio = after / before if before > 0 else 0
        fold = f" ({number(round(ratio))}-fold)" if 2 <= ratio < math.inf else ""
        yield f"the rate jumps from {rate(before)} to {rate(after)}{fold}"


def _misfit(run: Run, resumed: Schedule) -> Iterator[str]:
    """Compares the run with the length that its schedule was sized for."""
    planned = run.planned
    if planned is None or resumed.stop == planned.stop:
        return
    end, meant = resumed.lr.at(resumed.stop - 1), planned.at(planned.stop - 1)
    gap = count(abs(resumed.stop - planned.stop), "iteration")
    if not math.isclose(end, meant, rel_tol=NOTICEABLE):
        how = "past the end of" if resumed.stop > planned.stop else "short of the end of"
        yield f"the run stops {gap} {how} its schedule, at {rate(end)} instead of {rate(meant)}"
    elif early := [t for t in planned.drops() if resumed.start < t < resumed.stop]:
        real, written = resumed.epochs.position(early[0]), early[0] / resumed.epochs.length
        yield f"the decay set for epoch {written:.4g} comes at epoch {real:.4g}"


def resume_restarted(run: Run) -> Iterator[Finding]:
    """A checkpoint failed to load, and training began again at iteration 0.

    OpenPCDet's automatic resume hides the error. The usual cause is torch 2.6 or later, whose
    `torch.load` refuses the optimizer's state by default. The new launch then overwrites the
    checkpoints, one by one. Only a log shows this, so only `lrviz verify` reports it.
    """
    lost = run.history.lost if run.history else None
    if lost is None:
        return
    message = "the checkpoint failed to load, and training began again at iteration 0"
    if run.schedule:
        message += f", at a rate of {rate(run.schedule.lr.at(run.schedule.start))}"
    remedy = (
        "copy the checkpoints before they are overwritten, and name one on the trainer's command "
        "line to see the error; with torch 2.6 or later, set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
    )
    yield run.finding("warning", "", message, remedy, span=lost)


def resume_replays_warmup(run: Run) -> Iterator[Finding]:
    """The warm-up counts from the start of the process, so a resumed run goes through it again.

    It runs at the undecayed warm-up rate, even where the schedule is already below that.

    Example:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: true, warmup_step: 1000}

    Instead:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: false}
    """
    warmup = run.warmup
    if not (warmup and warmup.replayed and run.resumed_at) or run.idle:
        return
    message = (
        f"the resume at epoch {run.resumed_at} replays the warm-up: "
        f"{count(warmup.iterations, 'iteration')} at {rate(warmup.rate)}"
    )
    if run.schedule and warmup.iterations < run.schedule.iterations:
        scheduled = run.schedule.lr.at(run.schedule.start + int(warmup.iterations))
        if math.isclose(scheduled, warmup.rate, rel_tol=NOTICEABLE):
            message += ", which changes nothing, since that is the scheduled rate too"
            yield run.finding("note", warmup.replayed, message)
            return
        message += f", before the rate goes to {rate(scheduled)}"
    remedy = f"set {short(warmup.replayed)} to false for this launch"
    yield run.finding("warning", warmup.replayed, message, remedy)


RULES = (resume_changes_schedule, resume_restarted, resume_replays_warmup)
