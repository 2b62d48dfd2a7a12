"""Reads a Python script, and gives each call of `YOLO(…).train(…)` in it as a stage."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, Node, located
from lrviz.config.formats import parse
from lrviz.config.python.program import unfilled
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
from lrviz.workspace.memory import remembered
from lrviz.workspace.parser import Flag
from lrviz.workspace.tracing.files import Dumped
from lrviz.workspace.tracing.interpreter import Event, World
from lrviz.workspace.tracing.objects import Class, Foreign
from lrviz.workspace.tracing.terms import Place, Term
from lrviz.workspace.tracing.tracer import Trace, trace

_MOST_STAGES = 20  # a sweep repeats itself, and each stage may count its images


class YoloScript(NamedTuple):
    stages: Sequence[TrainingStage] = ()  # in order, with the fallbacks last
    flags: Sequence[Flag] = ()
    is_test: bool = False  # it trains only inside a test
    unreached: LrvizError | None = None  # why it has a call of train(), and yet no stage


def read_script(source: Source, launch: Launch) -> YoloScript:
    started = launch.record(StartedByCommand)
    words = tuple(map(str, started.command.arguments)) if started else None
    variables = tuple(started.command.variables.items()) if started else None
    runs_elsewhere = bool(launch.samples and launch.samples.origin is Origin.OPTION)
    return _read_script(source, words, variables, launch.record(Trial) or Trial(), runs_elsewhere)


def find_stage(source: Source, launch: Launch) -> TrainingStage:
    """Give the stage that a launch stands for."""
    script = read_script(source, launch)
    stages = script.stages
    if not stages:
        message = f"lrviz finds no call of YOLO(…).train(…) in {source.name}"
        raise script.unreached or LrvizError(message)
    later = launch.record(LaterStage)
    return stages[later.number - 1 if later else 0]


@remembered
def _read_script(
    source: Source,
    words: tuple[str, ...] | None,
    variables: tuple[tuple[str, str], ...] | None,
    trial: Trial,
    runs_elsewhere: bool,
) -> YoloScript:
    world = make_world(words, None if variables is None else dict(variables), trial)
    found, problems = _trace_to_training(source, world, runs_elsewhere)
    groups = _group_branches(found.find(TRAINING))[:_MOST_STAGES]
    if not groups:
        has_call = syntax_facts.names_training(unfilled(source))
        return YoloScript(unreached=_explain_unreached(found) if has_call else None)
    problems += _find_schedule_writes(found, source)
    first = _make_stage(groups[0], found, [])
    stages = [first._replace(problems=[*problems, *first.problems])]
    for group in groups[1:]:
        stages.append(_make_stage(group, found, list(zip(groups, stages, strict=False))))
    parsers = found.find("arguments")
    return YoloScript(
        stages=stages,
        flags=parsers[-1].value.flags if parsers else (),
        is_test=syntax_facts.is_in_test(*_place_of(groups[0][0])),
    )


def _trace_to_training(
    source: Source, world: World, runs_elsewhere: bool
) -> tuple[Trace, list[Problem]]:
    """Read the script as it would run here. If it does not train then, assume more."""
    here = trace(source, world)
    if here.find(TRAINING):
        return (_without_resumes(here) if world.words is None else here), []
    world = world._replace(knows_disk=False)
    with_files = _without_resumes(trace(source, world))
    if events := with_files.find(TRAINING):
        if world.words is None:
            return with_files, []
        guards = (each.place for each in events[0].assumptions)
        place = (here.raised and here.raised.place) or next(guards, None) or _place_of(events[0])
        message = "the script gives up here, as it misses a file that it looks for"
        doubt = "it runs on this machine" if runs_elsewhere else ""
        remedy = "check the paths that it tests; they count from the working directory"
        problem = refused_command(place.span, message, remedy, basis=Basis.PROVEN, depends_on=doubt)
        return with_files, [problem]
    uncalled = trace(source, world._replace(sought=TRAINING))
    events = uncalled.find(TRAINING)
    if not events or world.words is None:
        return uncalled, []
    span = _place_of(events[0]).span
    if here.raised or here.find("arguments"):
        message = "with this command, lrviz does not see the script reach its call of train()"
        problem = cannot_simulate("", message, "check the script's arguments")
    else:
        problem = uncertain_schedule("", "lrviz finds no line that calls this function")
    return uncalled, [problem._replace(span=span)]


def _explain_unreached(found: Trace) -> LrvizError:
    """Name the exception that keeps a script from training, if the reader has met one."""
    caught = [each.value for each in found.find("caught")]
    error = found.raised or next(reversed(caught), None)
    if error is None or error.place is None:
        return LrvizError("lrviz does not see the script reach its call of train()")
    what = f"{error.kind} ({error.message})" if error.message else error.kind
    return LrvizError(f"{error.place}: this line raises {what}, before the script reaches train()")


def _without_resumes(found: Trace) -> Trace:
    """Keep only the calls that start a run, if there are any, where no checkpoint is read."""

    def resumes(event: Event) -> bool:
        resume = event.value.arguments.get("resume") if event.kind == TRAINING else None
        return resume is not None and resume.value is True

    fresh = found._replace(events=[each for each in found.events if not resumes(each)])
    return fresh if fresh.find(TRAINING) else found


def _place_of(event: Event) -> Place:
    assert event.place, "a call of train() stands in the user's code"
    return event.place


def _group_branches(events: Sequence[Event]) -> list[list[Event]]:
    """Put together the calls of which the script makes only one. Each group is a stage."""
    usual = [each for each in events if not each.is_fallback]
    places = {each.place for each in usual}
    fallbacks = [each for each in events if each.is_fallback and each.place not in places]
    groups: list[list[Event]] = []
    for event in usual:
        fitting = (group for group in groups if all(_excludes(event, each) for each in group))
        if group := next(fitting, None):
            group.append(event)
        else:
            groups.append([event])
    return groups + [[each] for each in fallbacks]


def _excludes(one: Event, other: Event) -> bool:
    sides = {each.condition: each.holds for each in one.assumptions}
    return any(sides.get(each.condition, each.holds) != each.holds for each in other.assumptions)


def _make_stage(
    branches: Sequence[Event],
    found: Trace,
    earlier: Sequence[tuple[Sequence[Event], TrainingStage]],
) -> TrainingStage:
    event = branches[0]
    training: TrainCall = event.value
    program, code = _place_of(event)
    span = program.span(code)
    keywords = read_keywords(branches, span)
    places = [node.place for node in keywords.values() if node.place.source is program.source]
    if training.is_by_overrides and places:
        span = syntax_facts.find_mapping_around(program, places[0]) or span
    for calls, stage in reversed(earlier):
        data = stage.keywords.find("data")
        if data and calls[0].value.owner is training.owner:
            keywords.setdefault("data", data)  # a model keeps that of its last training
    sources = {node.span.source for node in keywords.values()}
    first_assumptions = set(earlier[0][0][0].assumptions if earlier else event.assumptions)
    return TrainingStage(
        keywords=Node(keywords, span),
        call=_place_of(event).span,
        disk=_read_disk(training, has_trained=bool(earlier)),
        problems=list(dict.fromkeys(problem for each in branches for problem in _judge_call(each))),
        settings=[each.value for each in found.find("settings") if each.value.source in sources],
        is_fallback=event.is_fallback,
        is_conditional=not first_assumptions.issuperset(event.assumptions),
    )


def _read_disk(training: TrainCall, *, has_trained: bool) -> Disk:
    is_folder_known = isinstance(training.folder, str)
    return Disk(
        folder=Path(os.path.relpath(training.folder)) if is_folder_known else Path(),
        made={path: _read_content(path, content) for path, content in training.files.items()},
        is_changed=training.changes_disk or not is_folder_known,
        moves_files=training.moves_files.span if training.moves_files else None,
        has_trained=has_trained,
    )


def _read_content(path: str, content: Any) -> Document | None:
    """Give a YAML file that the script has written, if all of it is known."""
    if not is_yaml(path):
        return None
    name = os.path.relpath(path)
    if isinstance(content, Dumped) and not isinstance(content.value, Term):
        source = Source(name, f"# as the script writes it\n{content.value}\n")
        return Document(source, located(content.value, source.line(2)))
    try:
        return parse(Source(name, content)) if isinstance(content, str) and content else None
    except LrvizError:
        return None


def _judge_call(event: Event) -> Iterator[Problem]:
    training: TrainCall = event.value
    span = _place_of(event).span
    if why := training.unread:
        unknown = Unfollowed(why.what, why.place.span if why.place else span)
        message = unknown.explain("the arguments of train() come")
        remedy = "write them in the call, or give lrviz the YAML file that holds them"
        yield cannot_simulate("", message, remedy)._replace(span=span)
    for key in training.repeated:
        message = f"train() gets {key} twice, by its name and from a ** dict"
        yield refused_key(key, message, "delete one of the two", basis=Basis.PROVEN)
    for kind in training.classes:
        if place := _find_own_schedule(kind, span):
            message = "the script brings its own trainer, which may change the schedule"
            yield uncertain_schedule("", message)._replace(span=place)


def _find_own_schedule(kind: Any, call: Span) -> Span | None:
    """Find the place at which a class of a trainer or of a model may leave the stock schedule."""
    if type(kind) is Class:
        for each in kind.lineage:
            for member in each.code.body:
                if getattr(member, "name", "") in syntax_facts.SCHEDULE_METHODS:
                    return Place(each.module.program, member).span
        kind = kind.foreign_base
    if not (isinstance(kind, Foreign) and kind.name.startswith("ultralytics.")):
        return call
    module, _, name = kind.name.rpartition(".")
    if not name.endswith("Trainer"):
        return None
    # A script imports the package that lies beside it.
    checkout = checkout_at((call.source.path or Path()).absolute().parent)
    return None if package.has_stock_schedule(checkout, module, name) else call


def _find_schedule_writes(found: Trace, source: Source) -> Iterator[Problem]:
    callbacks = [each.value for each in found.find(CALLBACK)]
    programs = [each.place.program for each in found.events if each.place]
    programs += [each.closure.module.program for each in callbacks]
    for program in dict.fromkeys([unfilled(source), *programs]):
        if span := syntax_facts.find_schedule_write(program, (each.code for each in callbacks)):
            message = "the script changes the trainer's settings outside the call of train()"
            yield uncertain_schedule("", message)._replace(span=span)
            return
