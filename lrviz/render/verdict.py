"""What `verify` prints: the launches, the findings and the verdict."""

import math
import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from click import style

from lrviz.render import terminal
from lrviz.render.diagnostics import in_brief
from lrviz.schedule import Schedule
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.verifier import Outcome, Verification
from lrviz.verifier.tally import Divergence
from lrviz.words import count, listed, rate

_COLOURS = {"match": "green", "mismatch": "red", "no-data": "yellow"}


def show_verification(result: Verification, outputs: Sequence[str]) -> None:
    launches = f" · {len(result.outcomes)} launches" if len(result.outcomes) > 1 else ""
    title = f"{result.name} · {result.trainer.title}{launches}"
    notes = [f"--{name} is not used: the log settles it." for name in result.unused_options]
    colour = _COLOURS[result.verdict]
    blocks = [
        terminal.said(title, whole=[result.name], bold=True),
        list(_launches(result.outcomes)),
        list(in_brief(result.findings)),
        terminal.tagged(f"{result.verdict}: ", conclusion(result), fg=colour, bold=True)
        + [line for text in particulars(result) for line in terminal.said(text, "  ")],
        [line for text in notes for line in terminal.said(text)] + terminal.wrote(outputs),
    ]
    terminal.echo([line for block in blocks if block for line in ("", *block)][1:])


def _launches(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Folders collect launches that died at start. Those get one line together."""

    def is_false_start(item: tuple[int, Outcome]) -> bool:
        return not item[1].trained and item[0] < len(outcomes)

    margin = " " * (len(str(len(outcomes))) + 2)
    before: list[str] = []
    for is_brief, group in groupby(enumerate(outcomes, 1), is_false_start):
        members = list(group)
        if is_brief and len(members) > 1:
            yield style(f"{members[0][0]} to {members[-1][0]} show no training", dim=True)
            continue
        for number, outcome in members:
            resumed = f", resumed at epoch {outcome.resumed_at}" if outcome.resumed_at else ""
            name = os.path.basename(outcome.launch.name) + resumed
            yield from terminal.wrapped(name, f"{number:<{len(margin)}}", margin)
            # What holds for the launch before need not be said again.
            setting = list(_setting(outcome))
            for text in (*(text for text in setting if text not in before), _course(outcome)):
                yield from terminal.said(text, margin)
            before = setting or before


def _setting(outcome: Outcome) -> Iterator[str]:
    launch = outcome.launch
    if launch.plan and outcome.reached is not None:
        if not launch.by_epoch:
            yield from (launch.plan.arithmetic, *launch.plan.details)
        yield from (f"inferred: {text}" for text in launch.inferred)
        if launch.lacks and not (outcome.checked or outcome.divergence):
            yield launch.lacks


def _course(outcome: Outcome) -> str:
    launch, tally, reached = outcome.launch, outcome.tally, outcome.reached
    if outcome.obstacle:
        return f"not checked: {outcome.obstacle.message}"
    if launch.plan and (idle := launch.plan.reported(trains_nothing)):
        return f"trains nothing: {idle[0].message}"
    if tally is None or reached is None:
        return launch.lacks or "shows no training"
    schedule = tally.schedule
    parts = [] if launch.by_epoch else [f"iterations {schedule.start:,} to {reached:,}"]
    if outcome.finished:
        parts.append("finished")
    else:
        parts.append(
            f"as far as {_epoch(schedule, reached + 1)}" if schedule.by_epoch else "unfinished"
        )
    differing = f", {tally.differing:,} off" if tally.differing else ""
    return f"{', '.join(parts)}: {count(tally.checked, 'rate')} checked{differing}"


def _epoch(schedule: Schedule, t: int) -> str:
    """As a share of the run that is done: 2.5 is half way through the third."""
    return f"epoch {math.floor(schedule.epochs.position(t) * 10) / 10:,.10g}"


def _place(outcome: Outcome, t: int) -> str:
    schedule = outcome.schedule
    if not (schedule and schedule.by_epoch):
        return f"iteration {t:,}"
    epoch = _epoch(schedule, t)
    return epoch if outcome.launch.by_epoch else f"iteration {t:,} ({epoch})"


def conclusion(result: Verification) -> str:
    if result.verdict == "no-data":
        return "the log holds no rate to compare."
    if result.differing:
        verb = "differs" if result.differing == 1 else "differ"
        return f"{result.differing:,} of {count(result.checked, 'logged rate')} {verb}."
    if result.verdict == "mismatch":
        return "the log departs from the simulated schedule."
    unchecked = sum(outcome.obstacle is not None for outcome in result.outcomes)
    rest = f"; {unchecked} of the launches could not be checked" if unchecked else ""
    return f"{count(result.checked, 'logged rate')} checked, and none differs{rest}."


def particulars(result: Verification, *, with_file: bool = True) -> Iterator[str]:
    if (outcome := result.first_mismatch) and (first := outcome.divergence):
        yield f"First at {_place(outcome, first.iteration)}: {_both_values(first)}"
        if with_file:
            yield first.file + (f":{first.line}" if first.line else "")
        if outcome.cause:
            yield f"Likely cause: {outcome.cause}."
    if (last := result.unfinished) and last.schedule and last.reached is not None:
        yield _outlook(last, last.schedule, last.reached)


def _both_values(first: Divergence) -> str:
    group = f"for {first.group}, " if first.group else ""
    verb = "the log implies" if first.implied else "logged"
    if first.simulated is None:
        return f"{group}{verb} {rate(first.logged)}, outside the simulated run."
    logged, simulated = rate(first.logged), rate(first.simulated)
    if logged == simulated:
        logged, simulated = (
            f"{v:.9e}".replace("e-0", "e-") for v in (first.logged, first.simulated)
        )
    return f"{group}{verb} {logged}, simulated {simulated}."


def _outlook(last: Outcome, schedule: Schedule, t: int) -> str:
    ahead = schedule.lr.within(t, schedule.stop)
    turns = []
    if t < (peak := ahead.peak()) < ahead.stop - 1:
        turns.append(f"rises to {rate(ahead.at(peak))} at {_place(last, peak)}")
    turns += [f"drops to {rate(ahead.at(d))} at {_place(last, d)}" for d in ahead.drops()[:1]]
    end = (
        _epoch(schedule, schedule.stop) if schedule.by_epoch else f"iteration {schedule.stop - 1:,}"
    )
    turns.append(f"ends at {rate(ahead.at(ahead.stop - 1))} at {end}")
    share = int(100 * schedule.epochs.position(t + 1) / schedule.epochs.position(schedule.stop))
    return (
        f"In progress, or stopped: {share}% done, at {_place(last, t)}. "
        f"The scheduled rate is {rate(ahead.at(t))}; it {listed(turns)}."
    )


def show_verification_json(result: Verification) -> None:
    from lrviz.render.machine import finding_data, show_json

    mismatch, last = result.first_mismatch, result.unfinished
    show_json(
        {
            "verdict": result.verdict,
            "checked": result.checked,
            "differing": result.differing,
            "run": result.name,
            "trainer": result.trainer.name,
            "first_mismatch": mismatch and _mismatch_data(mismatch),
            "in_progress": last and _progress_data(last),
            "launches": [_launch_data(outcome) for outcome in result.outcomes],
            "unused_options": result.unused_options,
            "findings": [finding_data(finding) for finding in result.findings],
        }
    )


def _mismatch_data(outcome: Outcome) -> dict[str, Any] | None:
    first, schedule = outcome.divergence, outcome.schedule
    if not (first and schedule):
        return None
    return {
        **first._asdict(),
        "iteration": None if outcome.launch.by_epoch else first.iteration,
        "epoch": schedule.epochs.of(first.iteration),
        "logged": first.logged if math.isfinite(first.logged) else str(first.logged),
        "cause": outcome.cause or None,
    }


def _progress_data(outcome: Outcome) -> dict[str, Any] | None:
    schedule, t = outcome.schedule, outcome.reached
    if schedule is None or t is None:
        return None
    return {
        "iteration": None if outcome.launch.by_epoch else t,
        "epoch": schedule.epochs.of(t),
        "lr": schedule.lr.at(t),
        "lr_end": schedule.lr.at(schedule.stop - 1),
    }


def _launch_data(outcome: Outcome) -> dict[str, Any]:
    launch = outcome.launch
    counted = None if launch.by_epoch else outcome.schedule
    reason = outcome.obstacle.message if outcome.obstacle else launch.lacks
    return {
        "files": list(dict.fromkeys([launch.name, *launch.also])),
        "checked": outcome.checked,
        "finished": outcome.finished,
        "resumed_at_epoch": outcome.resumed_at or None,
        "first_iteration": counted and counted.start,
        "last_iteration": counted and outcome.reached,
        "iterations_per_epoch": counted and counted.epochs.length,
        "inferred": launch.inferred,
        "not_checked": (reason or None) if not outcome.checked else None,
        "first_mismatch": _mismatch_data(outcome),
    }
