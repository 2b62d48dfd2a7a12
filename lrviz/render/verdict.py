"""What `verify` prints: the launches, the findings and the verdict."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from click import style

from lrviz.render import terminal
from lrviz.render.diagnostics import in_brief
from lrviz.schedule import Schedule
from lrviz.trainers.common.rules.continuity import describe_resume_point
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.verifier import LaunchOutcome, UnverifiedRun, Verification
from lrviz.verifier.rounding import describe_rounding
from lrviz.verifier.tally import Divergence
from lrviz.words import format_count, format_rate, join_words, make_printable, shorten

_COLOURS = {"match": "green", "mismatch": "red", "no-data": "yellow", "not-checked": "yellow"}


def show_verification(result: Verification, outputs: Sequence[str]) -> None:
    launches = f" · {len(result.outcomes)} launches" if len(result.outcomes) > 1 else ""
    title = f"{result.name} · {result.trainer.title}{launches}"
    notes = [f"--{name} is not used: the log settles it." for name in result.unused_options]
    colour = _COLOURS[result.verdict]
    blocks = [
        terminal.said(title, whole=[result.name], bold=True),
        list(_launches(result.outcomes)),
        list(_explain_numbers(result)),
        list(in_brief(result.findings)),
        list(_compare_config(result)),
        terminal.tagged(f"{result.verdict}: ", conclusion(result), fg=colour, bold=True)
        + [line for text in particulars(result) for line in terminal.said(text, "  ")],
        [line for text in notes for line in terminal.said(text)] + terminal.wrote(outputs),
    ]
    lines = [line for block in blocks if block for line in ("", *block)][1:]
    terminal.echo(lines, err=terminal.STDOUT in outputs)


def _list_explanations(result: Verification) -> list[str]:
    """List the sentences that explain the numbers in the logs, each once."""
    sentences: list[str] = []
    for outcome in result.outcomes:
        if outcome.tally and outcome.checked:
            sentences += [*outcome.launch.explanations, *describe_rounding(outcome.tally)]
    return list(dict.fromkeys(sentences))


def _explain_numbers(result: Verification) -> Iterator[str]:
    for sentence in _list_explanations(result):
        yield from terminal.said(sentence)


def _compare_config(result: Verification) -> Iterator[str]:
    comparison = result.compared_config
    if comparison is None:
        return
    name = os.path.basename(comparison.file)
    if comparison.changed_keys:
        keys = format_count(len(comparison.changed_keys), "key")
        heading = f"{name} differs from the run's config in {keys} of the schedule:"
        yield from terminal.said(heading, fg="red", bold=True)
        rows = [["key", "in the run", "in the file", "at"]]
        for change in comparison.changed_keys:
            values = [_spell_value(change.in_run), _spell_value(change.in_file)]
            rows.append([make_printable(change.key), *values, make_printable(change.place)])
        yield from terminal.table(rows, has_header=True)
        yield from terminal.said("The file was edited later, or the launch overrode it.")
    else:
        yield from terminal.said(f"{name} has the run's value in every key of the schedule.")
    for override in comparison.overrides:
        yield from terminal.said(f"{override}.")


def _spell_value(value: object) -> str:
    return "not set" if value is None else make_printable(shorten(repr(value), 40))


def _launches(outcomes: Sequence[LaunchOutcome]) -> Iterator[str]:
    """Folders collect launches that died at start. Those get one line together."""

    def is_false_start(item: tuple[int, LaunchOutcome]) -> bool:
        return not item[1].trained and item[0] < len(outcomes)

    margin = " " * (len(str(len(outcomes))) + 2)
    before: list[str] = []
    for is_brief, group in groupby(enumerate(outcomes, 1), is_false_start):
        members = list(group)
        if is_brief and len(members) > 1:
            yield style(f"{members[0][0]} to {members[-1][0]} show no training", dim=True)
            continue
        for number, outcome in members:
            name = os.path.basename(outcome.launch.name) + _describe_resume(outcome)
            yield from terminal.wrapped(name, f"{number:<{len(margin)}}", margin)
            # What holds for the launch before need not be said again.
            setting = list(_setting(outcome))
            for text in (*(text for text in setting if text not in before), _course(outcome)):
                yield from terminal.said(text, margin)
            before = setting or before


def _describe_resume(outcome: LaunchOutcome) -> str:
    plan = outcome.launch.plan
    if not (plan and plan.is_resumed):
        return ""
    return f", resumed after {describe_resume_point(plan)}"


def _describe_config(outcome: LaunchOutcome) -> str:
    """Say where the launch's config was read from."""
    file = outcome.config_file or ""
    is_in_log = file in (outcome.launch.name, *outcome.launch.also)
    source = "the copy in this log" if is_in_log else os.path.basename(file)
    is_edited = outcome.launch.plan and outcome.launch.plan.launch.edits
    return f"config: {source}, with your --set" if is_edited else f"config: {source}"


def _setting(outcome: LaunchOutcome) -> Iterator[str]:
    launch = outcome.launch
    if launch.plan and outcome.reached is not None:
        yield _describe_config(outcome)
        if not launch.by_epoch:
            yield from (launch.plan.arithmetic, *launch.plan.details)
        yield from (f"inferred: {text}" for text in launch.inferred)
        if launch.lacks and not (outcome.checked or outcome.divergence):
            yield launch.lacks


def _course(outcome: LaunchOutcome) -> str:
    launch, tally, reached = outcome.launch, outcome.tally, outcome.reached
    if outcome.obstacle:
        return f"not checked: {outcome.obstacle.message}"
    if launch.plan and (idle := launch.plan.problems_of_kind(trains_nothing)):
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
    return f"{', '.join(parts)}: {format_count(tally.checked, 'rate')} checked{differing}"


def _epoch(schedule: Schedule, t: int) -> str:
    """As a share of the run that is done: 2.5 is half way through the third."""
    return f"epoch {math.floor(schedule.epochs.position(t) * 10) / 10:,.10g}"


def _place(outcome: LaunchOutcome, t: int) -> str:
    schedule = outcome.schedule
    if not (schedule and schedule.by_epoch):
        return f"iteration {t:,}"
    epoch = _epoch(schedule, t)
    if not outcome.first_epoch:
        return epoch if outcome.launch.by_epoch else f"iteration {t:,} ({epoch})"
    in_log = f"log: {schedule.epochs.of(t) + outcome.first_epoch:,}"
    if outcome.launch.by_epoch:
        return f"{epoch} ({in_log})"
    return f"iteration {t:,} ({epoch}, {in_log})"


def conclusion(result: Verification) -> str:
    if result.verdict == "no-data":
        return "the log holds no rate to compare."
    if result.differing:
        verb = "differs" if result.differing == 1 else "differ"
        return f"{result.differing:,} of {format_count(result.checked, 'logged rate')} {verb}."
    if result.verdict == "mismatch":
        return "the log departs from the simulated schedule."
    unchecked = sum(outcome.obstacle is not None for outcome in result.outcomes)
    rest = f"; {unchecked} of the launches could not be checked" if unchecked else ""
    return f"{format_count(result.checked, 'logged rate')} checked, and none differs{rest}."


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
        return f"{group}{verb} {format_rate(first.logged)}, outside the simulated run."
    logged, simulated = format_rate(first.logged), format_rate(first.simulated)
    if logged == simulated:
        logged, simulated = (
            f"{v:.9e}".replace("e-0", "e-") for v in (first.logged, first.simulated)
        )
    return f"{group}{verb} {logged}, simulated {simulated}."


def _outlook(last: LaunchOutcome, schedule: Schedule, t: int) -> str:
    ahead = schedule.lr.within(t, schedule.stop)
    turns = []
    if t < (peak := ahead.peak()) < ahead.stop - 1:
        turns.append(f"rises to {format_rate(ahead.at(peak))} at {_place(last, peak)}")
    turns += [
        f"drops to {format_rate(ahead.at(d))} at {_place(last, d)}" for d in ahead.drops()[:1]
    ]
    end = (
        _epoch(schedule, schedule.stop) if schedule.by_epoch else f"iteration {schedule.stop - 1:,}"
    )
    turns.append(f"ends at {format_rate(ahead.at(ahead.stop - 1))} at {end}")
    return (
        f"In progress, or stopped: {last.percent_done}% done, at {_place(last, t)}. "
        f"The scheduled rate is {format_rate(ahead.at(t))}; it {join_words(turns)}."
    )


def show_verifications(
    results: Sequence[Verification | UnverifiedRun], outputs: Sequence[str]
) -> None:
    """Print a row for each of several runs."""
    rows = [["verdict", "rates", "run"]]
    for result in results:
        verdict = style(result.verdict, fg=_COLOURS[result.verdict])
        checked = f"{result.checked:,}" if isinstance(result, Verification) else ""
        rows.append([verdict, checked, " · ".join(filter(None, (result.name, _remark(result))))])
    verdicts = Counter(result.verdict for result in results)
    total = join_words(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    lines = [*terminal.table(rows, right=[1], has_header=True), ""]
    lines += terminal.said(f"{format_count(len(results), 'run')}: {total}.", bold=True)
    if any(_remark(result) for result in results):
        lines += terminal.said("For the details of a run, give it to lrviz verify alone.")
    terminal.echo([*lines, *terminal.wrote(outputs)], err=terminal.STDOUT in outputs)


def _remark(result: Verification | UnverifiedRun) -> str:
    """Say in a few words what there is to know of a run beyond its verdict."""
    if isinstance(result, UnverifiedRun):
        return result.error.message
    remarks = []
    if (outcome := result.first_mismatch) and outcome.divergence:
        remarks.append(f"first at {_place(outcome, outcome.divergence.iteration)}")
    if result.compared_config and result.compared_config.changed_keys:
        keys = join_words(change.key for change in result.compared_config.changed_keys)
        remarks.append(f"--config differs in {keys}")
    remarks += dict.fromkeys(f.rule for f in result.findings if f.severity != "note")
    if unchecked := sum(outcome.obstacle is not None for outcome in result.outcomes):
        remarks.append(f"{unchecked} of {len(result.outcomes)} launches not checked")
    if result.unfinished:
        remarks.append(f"{result.unfinished.percent_done}% done")
    return "; ".join(remarks)


def verification_data(result: Verification | UnverifiedRun) -> dict[str, Any]:
    """Give one run as JSON data."""
    from lrviz.render.machine import finding_data

    if isinstance(result, UnverifiedRun):
        error = {"message": result.error.message, "help": result.error.help}
        return {"verdict": result.verdict, "run": result.name, "error": error}
    mismatch = result.first_mismatch
    last = result.unfinished
    return {
        "verdict": result.verdict,
        "checked": result.checked,
        "differing": result.differing,
        "run": result.name,
        "trainer": result.trainer.name,
        "first_mismatch": mismatch and _mismatch_data(mismatch),
        "in_progress": last and _progress_data(last),
        "launches": [_launch_data(outcome) for outcome in result.outcomes],
        "explanations": _list_explanations(result),
        "changed_keys": _changed_keys_data(result),
        "unused_options": result.unused_options,
        "findings": [finding_data(finding) for finding in result.findings],
    }


def _changed_keys_data(result: Verification) -> list[dict[str, str]] | None:
    if result.compared_config is None:
        return None
    # As text, since a config's values need not be JSON's.
    return [
        {"key": change.key, "in_run": repr(change.in_run), "in_file": repr(change.in_file)}
        for change in result.compared_config.changed_keys
    ]


def _mismatch_data(outcome: LaunchOutcome) -> dict[str, Any] | None:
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


def _progress_data(outcome: LaunchOutcome) -> dict[str, Any] | None:
    schedule, t = outcome.schedule, outcome.reached
    if schedule is None or t is None:
        return None
    return {
        "iteration": None if outcome.launch.by_epoch else t,
        "epoch": schedule.epochs.of(t),
        "lr": schedule.lr.at(t),
        "lr_end": schedule.lr.at(schedule.stop - 1),
    }


def _launch_data(outcome: LaunchOutcome) -> dict[str, Any]:
    launch = outcome.launch
    counted = None if launch.by_epoch else outcome.schedule
    reason = outcome.obstacle.message if outcome.obstacle else launch.lacks
    return {
        "files": list(dict.fromkeys([launch.name, *launch.also])),
        "config": outcome.config_file,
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
