"""What `verify` prints: the launches, the findings and the verdict."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from click import style

from lrviz.render import terminal
from lrviz.render.diagnostics import format_briefly
from lrviz.schedule import Schedule
from lrviz.trainers.common.rules.continuity import describe_resume_point
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.verifier import LaunchOutcome, UnverifiedRun, Verification
from lrviz.verifier.rounding import describe_rounding
from lrviz.verifier.tally import Divergence
from lrviz.words import format_count, format_rate, join_words, make_printable, shorten

_COLOURS = {"match": "green", "mismatch": "red", "no-data": "yellow", "not-checked": "yellow"}


def show_verification(result: Verification, outputs: Sequence[str]) -> None:
    """Print the report on one run. It goes to standard error if a CSV takes standard output."""
    launch_count = f" · {len(result.outcomes)} launches" if len(result.outcomes) > 1 else ""
    title = f"{result.name} · {result.trainer.title}{launch_count}"
    notes = [
        f"--{name} is not used, because the log has that value." for name in result.unused_options
    ]
    verdict = terminal.wrap_after_tag(
        f"{result.verdict}: ", state_conclusion(result), fg=_COLOURS[result.verdict], bold=True
    )
    blocks = [
        terminal.wrap_hanging(title, unbroken=[result.name], bold=True),
        list(_list_launches(result.outcomes)),
        _wrap_each(_list_explanations(result)),
        list(format_briefly(result.findings)),
        list(_compare_config(result)),
        verdict + _wrap_each(list_verdict_details(result), indent="  "),
        _wrap_each(notes) + terminal.list_written_files(outputs),
    ]
    paragraphs = ["\n".join(block) for block in blocks if block]
    terminal.echo(["\n\n".join(paragraphs)], err=terminal.STDOUT in outputs)


def _wrap_each(sentences: Iterable[str], indent: str = "") -> list[str]:
    """Wrap the sentences to the terminal, each starting on a new line."""
    return [line for sentence in sentences for line in terminal.wrap_hanging(sentence, indent)]


def _list_explanations(result: Verification) -> list[str]:
    """List the sentences that explain the numbers in the logs, each once."""
    sentences: list[str] = []
    for outcome in result.outcomes:
        if outcome.tally and outcome.checked:
            sentences += [*outcome.launch.explanations, *describe_rounding(outcome.tally)]
    return list(dict.fromkeys(sentences))


def _compare_config(result: Verification) -> Iterator[str]:
    """Yield the lines on how the file of `--config`, if one was given, differs from the run."""
    comparison = result.compared_config
    if comparison is None:
        return
    name = os.path.basename(comparison.file)
    if comparison.changed_keys:
        keys = format_count(len(comparison.changed_keys), "key")
        heading = f"{name} differs from the run's config in {keys} of the schedule:"
        yield from terminal.wrap_hanging(heading, fg="red", bold=True)
        rows = [["key", "in the run", "in the file", "at"]]
        for change in comparison.changed_keys:
            values = [_format_value(change.in_run), _format_value(change.in_file)]
            rows.append([make_printable(change.key), *values, make_printable(change.place)])
        yield from terminal.format_table(rows, has_header=True)
        yield from terminal.wrap_hanging("The file was edited later, or the launch overrode it.")
    else:
        yield from terminal.wrap_hanging(
            f"{name} has the run's value in every key of the schedule."
        )
    for override in comparison.overrides:
        yield from terminal.wrap_hanging(f"{override}.")


def _format_value(value: object) -> str:
    """Write a config's value for a table: short, safe to print, and "not set" for None."""
    return "not set" if value is None else make_printable(shorten(repr(value), 40))


def _list_launches(outcomes: Sequence[LaunchOutcome]) -> Iterator[str]:
    """Yield a numbered paragraph for each launch of a run.

    Launches that died at start pile up in a folder, so several in a row get one line together.
    """

    def is_false_start(number: int) -> bool:
        return number < len(outcomes) and not outcomes[number - 1].has_trained

    indent = " " * len(f"{len(outcomes)}  ")
    earlier_setup: list[str] = []
    for are_false_starts, group in groupby(range(1, len(outcomes) + 1), is_false_start):
        numbers = list(group)
        if are_false_starts and len(numbers) > 1:
            yield style(f"{numbers[0]} to {numbers[-1]} show no training", dim=True)
            continue
        for number in numbers:
            outcome = outcomes[number - 1]
            name = os.path.basename(outcome.launch.name) + _describe_resume(outcome)
            yield from terminal.wrap(name, str(number).ljust(len(indent)), indent)
            # What holds for the launch before need not be said again.
            setup = list(_describe_setup(outcome))
            news = [sentence for sentence in setup if sentence not in earlier_setup]
            yield from _wrap_each([*news, _describe_progress(outcome)], indent)
            earlier_setup = setup or earlier_setup


def _describe_resume(outcome: LaunchOutcome) -> str:
    """Return ", resumed after …" to follow a launch's name, or "" if it did not resume."""
    plan = outcome.launch.plan
    if not (plan and plan.is_resumed):
        return ""
    return f", resumed after {describe_resume_point(plan)}"


def _describe_config(outcome: LaunchOutcome) -> str:
    """Say where the launch's config was read from."""
    file = outcome.config_file or ""
    is_in_log = file in (outcome.launch.name, *outcome.launch.other_files)
    source = "the copy in this log" if is_in_log else os.path.basename(file)
    plan = outcome.launch.plan
    if plan and plan.launch.edits:
        return f"config: {source}, with your --set"
    return f"config: {source}"


def _describe_setup(outcome: LaunchOutcome) -> Iterator[str]:
    """Yield sentences on a launch's config, its length and what was inferred, if it trained."""
    launch = outcome.launch
    if not launch.plan or outcome.last_iteration is None:
        return
    yield _describe_config(outcome)
    if not launch.by_epoch:
        yield launch.plan.arithmetic
        yield from launch.plan.details
    for inference in launch.inferred:
        yield f"inferred: {inference}"
    if launch.missing_rates_reason and not (outcome.checked or outcome.divergence):
        yield launch.missing_rates_reason


def _describe_progress(outcome: LaunchOutcome) -> str:
    """Say how far a launch got and how many of its rates were checked, or why none was."""
    launch = outcome.launch
    tally = outcome.tally
    if outcome.obstacle:
        return f"not checked: {outcome.obstacle.message}"
    if launch.plan and (problems := launch.plan.problems_of_kind(trains_nothing)):
        return f"trains nothing: {problems[0].message}"
    if tally is None or outcome.last_iteration is None:
        return launch.missing_rates_reason or "shows no training"

    schedule = tally.schedule
    if outcome.is_finished:
        progress = "finished"
    elif schedule.by_epoch:
        progress = f"as far as {_format_epoch(schedule, outcome.last_iteration + 1)}"
    else:
        progress = "unfinished"
    if not launch.by_epoch:
        progress = f"iterations {schedule.start:,} to {outcome.last_iteration:,}, {progress}"
    differing = f", {tally.differing:,} off" if tally.differing else ""
    return f"{progress}: {format_count(tally.checked, 'rate')} checked{differing}"


def _format_epoch(schedule: Schedule, iteration: int) -> str:
    """Count the epochs done at an iteration, down to a tenth: "epoch 2.5" is amid the third."""
    return f"epoch {math.floor(schedule.epochs.position(iteration) * 10) / 10:,.10g}"


def _format_time(outcome: LaunchOutcome, iteration: int) -> str:
    """Name a moment of a launch in the units that it has: "iteration 50 (epoch 2.5, log: 3)".

    The log's own number of the epoch is added if the trainer does not count from 0.
    """
    schedule = outcome.schedule
    if not (schedule and schedule.by_epoch):
        return f"iteration {iteration:,}"
    names = [] if outcome.launch.by_epoch else [f"iteration {iteration:,}"]
    names.append(_format_epoch(schedule, iteration))
    if outcome.first_epoch:
        names.append(f"log: {schedule.epochs.of(iteration) + outcome.first_epoch:,}")
    first, *others = names
    return f"{first} ({', '.join(others)})" if others else first


def state_conclusion(result: Verification) -> str:
    """Return the sentence that follows the verdict: how many rates were checked or differ."""
    if result.verdict == "no-data":
        return "the log holds no rate to compare."
    if result.differing:
        verb = "differs" if result.differing == 1 else "differ"
        return f"{result.differing:,} of {format_count(result.checked, 'logged rate')} {verb}."
    if result.verdict == "mismatch":
        return "the log differs from the simulated schedule."
    unchecked = _count_unchecked_launches(result)
    caveat = f"; {unchecked} of the launches could not be checked" if unchecked else ""
    return f"{format_count(result.checked, 'logged rate')} checked, and none differs{caveat}."


def _count_unchecked_launches(result: Verification) -> int:
    return sum(outcome.obstacle is not None for outcome in result.outcomes)


def list_verdict_details(result: Verification, *, with_file: bool = True) -> Iterator[str]:
    """Yield sentences on a run's first wrong rate, and on what is left of an unfinished run.

    `with_file` adds the log's file and line that hold the wrong rate.
    """
    mismatch = result.first_mismatch
    if mismatch and mismatch.divergence:
        divergence = mismatch.divergence
        time = _format_time(mismatch, divergence.iteration)
        yield f"First at {time}: {_compare_rates(divergence)}"
        if with_file:
            yield f"{divergence.file}:{divergence.line}" if divergence.line else divergence.file
        if mismatch.cause:
            yield f"Likely cause: {mismatch.cause}."
    unfinished = result.unfinished_launch
    if unfinished and unfinished.schedule and unfinished.last_iteration is not None:
        yield _describe_remainder(unfinished, unfinished.schedule, unfinished.last_iteration)


def _compare_rates(divergence: Divergence) -> str:
    """State a logged rate and the simulated one, with enough digits to tell them apart."""
    group = f"for {divergence.group}, " if divergence.group else ""
    verb = "the log implies" if divergence.implied else "logged"
    logged = format_rate(divergence.logged)
    if divergence.simulated is None:
        return f"{group}{verb} {logged}, outside the simulated run."
    simulated = format_rate(divergence.simulated)
    if logged == simulated:
        logged = _format_ten_digits(divergence.logged)
        simulated = _format_ten_digits(divergence.simulated)
    return f"{group}{verb} {logged}, simulated {simulated}."


def _format_ten_digits(rate: float) -> str:
    return f"{rate:.9e}".replace("e-0", "e-")


def _describe_remainder(outcome: LaunchOutcome, schedule: Schedule, reached: int) -> str:
    """Say where an unfinished launch is, at iteration `reached`, and what its rate does next."""
    remainder = schedule.lr.within(reached, schedule.stop)

    def describe_rate_at(iteration: int) -> str:
        return f"{format_rate(remainder.at(iteration))} at {_format_time(outcome, iteration)}"

    events = []
    peak = remainder.peak()
    if reached < peak < remainder.stop - 1:
        events.append(f"rises to {describe_rate_at(peak)}")
    if drops := remainder.drops():
        events.append(f"drops to {describe_rate_at(drops[0])}")
    if schedule.by_epoch:
        end = _format_epoch(schedule, schedule.stop)
    else:
        end = f"iteration {schedule.stop - 1:,}"
    events.append(f"ends at {format_rate(remainder.at(remainder.stop - 1))} at {end}")
    now = _format_time(outcome, reached)
    return (
        f"In progress, or stopped: {outcome.percent_done}% done, at {now}. "
        f"The scheduled rate is {format_rate(remainder.at(reached))}; it {join_words(events)}."
    )


def show_verifications(
    results: Sequence[Verification | UnverifiedRun], outputs: Sequence[str]
) -> None:
    """Print a row for each of several runs, a count of their verdicts, and the files written."""
    rows = [["verdict", "rates", "run"]]
    for result in results:
        verdict = style(result.verdict, fg=_COLOURS[result.verdict])
        checked = f"{result.checked:,}" if isinstance(result, Verification) else ""
        description = " · ".join(filter(None, (result.name, _summarise_run(result))))
        rows.append([verdict, checked, description])
    verdicts = Counter(result.verdict for result in results)
    total = join_words(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    lines = [*terminal.format_table(rows, right_aligned=[1], has_header=True), ""]
    lines += terminal.wrap_hanging(f"{format_count(len(results), 'run')}: {total}.", bold=True)
    if any(_summarise_run(result) for result in results):
        lines += terminal.wrap_hanging("For details, run lrviz verify on one of them.")
    terminal.echo([*lines, *terminal.list_written_files(outputs)], err=terminal.STDOUT in outputs)


def _summarise_run(result: Verification | UnverifiedRun) -> str:
    """Say in a few words what there is to know of a run beyond its verdict."""
    if isinstance(result, UnverifiedRun):
        return result.error.message
    remarks = []
    mismatch = result.first_mismatch
    if mismatch and mismatch.divergence:
        remarks.append(f"first at {_format_time(mismatch, mismatch.divergence.iteration)}")
    if result.compared_config and result.compared_config.changed_keys:
        keys = join_words(change.key for change in result.compared_config.changed_keys)
        remarks.append(f"--config differs in {keys}")
    remarks += dict.fromkeys(
        finding.rule for finding in result.findings if finding.severity != "note"
    )
    if unchecked := _count_unchecked_launches(result):
        remarks.append(f"{unchecked} of {len(result.outcomes)} launches not checked")
    if result.unfinished_launch:
        remarks.append(f"{result.unfinished_launch.percent_done}% done")
    return "; ".join(remarks)


def verification_to_json(result: Verification | UnverifiedRun) -> dict[str, Any]:
    """Return a run's verdict, launches and findings as data for JSON, or why it has none."""
    from lrviz.render.machine import finding_to_json

    if isinstance(result, UnverifiedRun):
        error = {"message": result.error.message, "help": result.error.help}
        return {"verdict": result.verdict, "run": result.name, "error": error}
    mismatch = result.first_mismatch
    unfinished = result.unfinished_launch
    return {
        "verdict": result.verdict,
        "checked": result.checked,
        "differing": result.differing,
        "run": result.name,
        "trainer": result.trainer.name,
        "first_mismatch": _mismatch_to_json(mismatch) if mismatch else None,
        "in_progress": _progress_to_json(unfinished) if unfinished else None,
        "launches": [_launch_to_json(outcome) for outcome in result.outcomes],
        "explanations": _list_explanations(result),
        "changed_keys": _changed_keys_to_json(result),
        "unused_options": result.unused_options,
        "findings": [finding_to_json(finding) for finding in result.findings],
    }


def _changed_keys_to_json(result: Verification) -> list[dict[str, str]] | None:
    """List the keys in which the file of `--config` differs from the run; None without a file."""
    if result.compared_config is None:
        return None
    # As text, since a config's values need not be JSON's.
    return [
        {"key": change.key, "in_run": repr(change.in_run), "in_file": repr(change.in_file)}
        for change in result.compared_config.changed_keys
    ]


def _mismatch_to_json(outcome: LaunchOutcome) -> dict[str, Any] | None:
    """Return a launch's first wrong rate as data for JSON, or None if it has none."""
    divergence = outcome.divergence
    schedule = outcome.schedule
    if not (divergence and schedule):
        return None
    return {
        **divergence._asdict(),
        "iteration": None if outcome.launch.by_epoch else divergence.iteration,
        "epoch": schedule.epochs.of(divergence.iteration),
        "logged": divergence.logged if math.isfinite(divergence.logged) else str(divergence.logged),
        "cause": outcome.cause or None,
    }


def _progress_to_json(outcome: LaunchOutcome) -> dict[str, Any] | None:
    """Return where a launch has got to, and its rate there and at the end; None if unknown."""
    schedule = outcome.schedule
    reached = outcome.last_iteration
    if schedule is None or reached is None:
        return None
    return {
        "iteration": None if outcome.launch.by_epoch else reached,
        "epoch": schedule.epochs.of(reached),
        "lr": schedule.lr.at(reached),
        "lr_end": schedule.lr.at(schedule.stop - 1),
    }


def _launch_to_json(outcome: LaunchOutcome) -> dict[str, Any]:
    """Return one launch as data for JSON. Its iterations are None if its log has only epochs."""
    launch = outcome.launch
    schedule = None if launch.by_epoch else outcome.schedule
    reason = outcome.obstacle.message if outcome.obstacle else launch.missing_rates_reason
    return {
        "files": list(dict.fromkeys([launch.name, *launch.other_files])),
        "config": outcome.config_file,
        "checked": outcome.checked,
        "finished": outcome.is_finished,
        "resumed_at_epoch": outcome.resumed_at or None,
        "first_iteration": schedule.start if schedule else None,
        "last_iteration": outcome.last_iteration if schedule else None,
        "iterations_per_epoch": schedule.epochs.length if schedule else None,
        "inferred": launch.inferred,
        "not_checked": reason if reason and not outcome.checked else None,
        "first_mismatch": _mismatch_to_json(outcome),
    }
