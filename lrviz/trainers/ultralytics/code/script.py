"""Reads a Python script, and gives each call of `YOLO(…).train(…)` in it as a stage."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, Node, locate_value
from lrviz.config.formats import parse
from lrviz.config.python.program import parse_as_written
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.trainers.common import Basis, Launch, Origin, Problem
from lrviz.trainers.common.rules.kinds import cannot_simulate, refused_key, uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.ultralytics.code import package, syntax_facts
from lrviz.trainers.ultralytics.code.keywords import read_keywords
from lrviz.trainers.ultralytics.code.stage import (
    Disk,
    LaterStage,
    StartedByCommand,
    TrainingStage,
    Trial,
    Unfollowed,
)
from lrviz.trainers.ultralytics.code.world import CALLBACK, TRAINING, TrainCall, make_world
from lrviz.trainers.ultralytics.vocabulary import is_yaml
from lrviz.workspace.checkout import checkout_at
from lrviz.workspace.memory import remember
from lrviz.workspace.parser import Flag
from lrviz.workspace.tracing.files import Dumped
from lrviz.workspace.tracing.interpreter import Event, World
from lrviz.workspace.tracing.objects import Class, Foreign
from lrviz.workspace.tracing.terms import Place, Term
from lrviz.workspace.tracing.tracer import Trace, trace

_MOST_STAGES = 20  # a sweep repeats itself, and each stage may count its images


class YoloScript(NamedTuple):
    """What lrviz has found out about a training script."""

    stages: Sequence[TrainingStage] = ()  # in order, with the fallbacks last
    flags: Sequence[Flag] = ()
    is_test: bool = False  # it trains only inside a test
    unreached: LrvizError | None = None  # why it has a call of train(), and yet no stage


class _TracedStage(NamedTuple):
    """A stage, with the first of the traced calls that it was made from."""

    event: Event
    stage: TrainingStage


def read_script(source: Source, launch: Launch) -> YoloScript:
    """Follow a script under the launch's command, if it has one, and find its `train()` calls."""
    started = launch.record(StartedByCommand)
    words = tuple(map(str, started.command.arguments)) if started else None
    variables = tuple(started.command.variables.items()) if started else None
    trial = launch.record(Trial) or Trial()
    # With --samples, the data may be on another machine.
    may_run_elsewhere = bool(launch.samples and launch.samples.origin is Origin.OPTION)
    return _read_script(source, words, variables, trial, may_run_elsewhere)


def find_stage(source: Source, launch: Launch) -> TrainingStage:
    """Return the call of `train()` that a launch stands for. Raise LrvizError if there is none."""
    script = read_script(source, launch)
    if not script.stages:
        message = f"lrviz finds no call of YOLO(…).train(…) in {source.name}"
        raise script.unreached or LrvizError(message)
    later = launch.record(LaterStage)
    index = later.number - 1 if later else 0
    return script.stages[index]


@remember
def _read_script(
    source: Source,
    words: tuple[str, ...] | None,
    variables: tuple[tuple[str, str], ...] | None,
    trial: Trial,
    may_run_elsewhere: bool,
) -> YoloScript:
    """Follow a script, and find its `train()` calls. The arguments are hashable for the cache.

    `words` and `variables` are the command's arguments and environment, or None without one.
    """
    world = make_world(words, None if variables is None else dict(variables), trial)
    traced, problems = _trace_to_training(source, world, may_run_elsewhere)
    groups = _group_branches(traced.find(TRAINING))[:_MOST_STAGES]
    if not groups:
        has_call = syntax_facts.has_train_call(parse_as_written(source))
        return YoloScript(unreached=_explain_unreached(traced) if has_call else None)
    problems += _find_schedule_writes(traced, source)

    finished: list[_TracedStage] = []
    for branches in groups:
        finished.append(_TracedStage(branches[0], _make_stage(branches, traced, finished)))
    first, *later = (stage for _, stage in finished)
    parsers = traced.find("arguments")
    return YoloScript(
        stages=[first._replace(problems=[*problems, *first.problems]), *later],
        flags=parsers[-1].value.flags if parsers else (),
        is_test=syntax_facts.is_in_test(*_require_place(finished[0].event)),
    )


def _trace_to_training(
    source: Source, world: World, may_run_elsewhere: bool
) -> tuple[Trace, list[Problem]]:
    """Trace a script up to its calls of `train()`, and report what had to be assumed for that.

    First read it as it would run here. If it does not train then, assume that the files which it
    looks for may exist. At last, also enter the functions that nothing calls. Without a command,
    these assumptions are no problem.
    """
    has_command = world.words is not None
    as_it_runs = trace(source, world)
    if as_it_runs.find(TRAINING):
        return (as_it_runs if has_command else _drop_resuming_calls(as_it_runs)), []

    world = world._replace(knows_disk=False)
    with_files = _drop_resuming_calls(trace(source, world))
    if calls := with_files.find(TRAINING):
        if not has_command:
            return with_files, []
        return with_files, [_report_missing_file(as_it_runs, calls[0], may_run_elsewhere)]

    with_uncalled = trace(source, world._replace(sought=TRAINING))
    calls = with_uncalled.find(TRAINING)
    if not (calls and has_command):
        return with_uncalled, []
    if as_it_runs.raised or as_it_runs.find("arguments"):
        message = "with this command, lrviz does not see the script reach its call of train()"
        problem = cannot_simulate("", message, "check the script's arguments")
    else:
        problem = uncertain_schedule("", "lrviz finds no line that calls this function")
    return with_uncalled, [problem._replace(span=_require_place(calls[0]).span)]


def _report_missing_file(as_it_runs: Trace, call: Event, may_run_elsewhere: bool) -> Problem:
    """Report a script that would reach this `train()` call only if some file were there.

    Point at the line that raises, or else at the first condition before the call.
    """
    raised_at = as_it_runs.raised.place if as_it_runs.raised else None
    first_condition = call.assumptions[0].place if call.assumptions else None
    place = raised_at or first_condition or _require_place(call)
    message = "the script exits here, because a file that it needs is missing"
    remedy = "check the paths that it tests; they are relative to the working directory"
    condition = "it runs on this machine" if may_run_elsewhere else ""
    return refused_command(place.span, message, remedy, basis=Basis.PROVEN, depends_on=condition)


def _explain_unreached(traced: Trace) -> LrvizError:
    """Make the error for a script that never trains. It names the last exception, if any."""
    caught = [event.value for event in traced.find("caught")]
    error = traced.raised or next(reversed(caught), None)
    if error is None or error.place is None:
        return LrvizError("lrviz does not see the script reach its call of train()")
    name = f"{error.kind} ({error.message})" if error.message else error.kind
    return LrvizError(f"{error.place}: this line raises {name}, before the script reaches train()")


def _drop_resuming_calls(traced: Trace) -> Trace:
    """Drop the calls of `train(resume=True)` from a trace, unless it has no others.

    This is for a reading that opens no checkpoint, and so cannot follow a resume.
    """

    def resumes(event: Event) -> bool:
        resume = event.value.arguments.get("resume") if event.kind == TRAINING else None
        return resume is not None and resume.value is True

    from_scratch = traced._replace(events=[event for event in traced.events if not resumes(event)])
    return from_scratch if from_scratch.find(TRAINING) else traced


def _require_place(event: Event) -> Place:
    """Return the place of a `train()` event, which always has one."""
    assert event.place, "a call of train() stands in the user's code"
    return event.place


def _group_branches(calls: Sequence[Event]) -> list[list[Event]]:
    """Group the calls of `train()` of which the script makes only one. Each group is a stage.

    A call that is made only in an `except` block is a group of its own, after the others.
    """
    usual_calls = [call for call in calls if not call.is_fallback]
    groups: list[list[Event]] = []
    for call in usual_calls:
        for group in groups:
            if all(call.excludes(member) for member in group):
                group.append(call)
                break
        else:
            groups.append([call])
    usual_places = {call.place for call in usual_calls}
    fallbacks = [[call] for call in calls if call.is_fallback and call.place not in usual_places]
    return groups + fallbacks


def _make_stage(
    branches: Sequence[Event], traced: Trace, earlier: Sequence[_TracedStage]
) -> TrainingStage:
    """Make one stage from alternative calls of `train()`, which follow the `earlier` stages."""
    event = branches[0]
    call: TrainCall = event.value
    place = _require_place(event)
    program = place.program
    span = program.span(place.node)  # all lines of the call
    keywords = read_keywords(branches, span)
    in_script = [node.place for node in keywords.values() if node.place.source is program.source]
    if call.is_by_overrides and in_script:
        span = syntax_facts.find_mapping_around(program, in_script[0]) or span
    of_same_model = [other.stage for other in earlier if other.event.value.owner is call.owner]
    previous = of_same_model[-1] if of_same_model else None
    if previous and (data := previous.keywords.find("data")):
        keywords.setdefault("data", data)  # in every release, a model keeps its last data

    sources = {node.span.source for node in keywords.values()}
    yaml_files = [loaded.value for loaded in traced.find("settings")]
    problems = [problem for branch in branches for problem in _judge_call(branch)]
    first_event = earlier[0].event if earlier else event
    return TrainingStage(
        keywords=Node(keywords, span),
        call=place.span,
        disk=_read_disk(call, has_trained=bool(earlier)),
        problems=list(dict.fromkeys(problems)),
        settings=[file for file in yaml_files if file.source in sources],
        is_fallback=event.is_fallback,
        is_conditional=not set(first_event.assumptions).issuperset(event.assumptions),
        previous=None if event.is_fallback else previous,  # a training that failed leaves nothing
    )


def _read_disk(call: TrainCall, *, has_trained: bool) -> Disk:
    """Describe what the script has done to the files by this call of `train()`."""
    is_folder_known = isinstance(call.folder, str)
    return Disk(
        folder=Path(os.path.relpath(call.folder)) if is_folder_known else Path(),
        made={path: _read_content(path, content) for path, content in call.files.items()},
        is_changed=call.changes_disk or not is_folder_known,
        moves_files=call.moves_files.span if call.moves_files else None,
        has_trained=has_trained,
    )


def _read_content(path: str, content: Any) -> Document | None:
    """Parse what a script writes to a YAML file. None for another file, or for unknown content.

    `content` is the traced text, or the value that the script dumps.
    """
    if not is_yaml(path):
        return None
    name = os.path.relpath(path)
    if isinstance(content, Dumped) and not isinstance(content.value, Term):
        source = Source(name, f"# as the script writes it\n{content.value}\n")
        return Document(source, locate_value(content.value, source.line(2)))
    try:
        return parse(Source(name, content)) if isinstance(content, str) and content else None
    except LrvizError:
        return None


def _judge_call(event: Event) -> Iterator[Problem]:
    """Report a `train()` call with unknown or repeated arguments, or with a trainer of its own."""
    call: TrainCall = event.value
    span = _require_place(event).span
    if cause := call.unread:
        unknown = Unfollowed(cause.what, cause.place.span if cause.place else span)
        message = unknown.explain("the arguments of train() come")
        remedy = "write them in the call, or give lrviz the YAML file that holds them"
        yield cannot_simulate("", message, remedy)._replace(span=span)
    for key in call.repeated:
        message = f"train() gets {key} twice, by its name and from a ** dict"
        yield refused_key(key, message, "delete one of the two", basis=Basis.PROVEN)
    for used_class in call.classes:
        if place := _find_own_schedule(used_class, span):
            message = "the script uses its own trainer class, which may change the schedule"
            yield uncertain_schedule("", message)._replace(span=place)


def _find_own_schedule(used_class: Any, call: Span) -> Span | None:
    """Find the place at which a trainer's or a model's class may leave the stock schedule.

    Return None if it keeps that schedule, and the span of the `call` if lrviz cannot read it.
    """
    if type(used_class) is Class:
        for ancestor in used_class.lineage:
            for member in ancestor.code.body:
                if getattr(member, "name", "") in syntax_facts.SCHEDULE_METHODS:
                    return Place(ancestor.module.program, member).span
        used_class = used_class.foreign_base
    if not (isinstance(used_class, Foreign) and used_class.name.startswith("ultralytics.")):
        return call
    module, _, name = used_class.name.rpartition(".")
    if not name.endswith("Trainer"):
        return None
    # A script imports the package that lies beside it.
    checkout = checkout_at((call.source.path or Path()).absolute().parent)
    return None if package.has_stock_schedule(checkout, module, name) else call


def _find_schedule_writes(traced: Trace, source: Source) -> Iterator[Problem]:
    """Report the first line of the script or its imports that changes the trainer's settings."""
    callbacks = [event.value for event in traced.find(CALLBACK)]
    callback_code = [callback.code for callback in callbacks]
    programs = [parse_as_written(source)]
    programs += [event.place.program for event in traced.events if event.place]
    programs += [callback.closure.module.program for callback in callbacks]
    for program in dict.fromkeys(programs):
        if span := syntax_facts.find_schedule_write(program, callback_code):
            message = "the script changes the trainer's settings outside the call of train()"
            yield uncertain_schedule("", message)._replace(span=span)
            return
