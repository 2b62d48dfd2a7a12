"""Reads a training script once, and keeps of its trace what can matter to any config."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.trainers.openmmlab.code.script.models import STEPS, WHOLE, HandedSection, Models
from lrviz.trainers.openmmlab.code.training import (
    Family,
    MmTraining,
    Question,
    ScriptCrash,
    UncertainKey,
)
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.terms import Input, Place, Unknown, terms_in
from lrviz.workspace.tracing.tracer import Trace, trace

# Attributes and keys by which a script can change the schedule on the runner's own objects.
_SCHEDULE_FIELDS = {
    *("lr", "initial_lr", "max_epochs", "_max_epochs", "max_iters", "_max_iters"),
    *("total_epochs", "param_schedulers", "lr_scheduler"),
}
# A script that calls one of these trains, so it is no stub.
_TRAINS = ("backward", "fit", "run", "step", "train")
# The parts that a checkout hands over itself if it sets the runner up.
_NEEDED = {Family.MMCV: ("optimizer", "lr_config"), Family.DET3D: (STEPS,), Family.MMENGINE: ()}


class ScriptReading(NamedTuple):
    trace: Trace | None
    parts: Sequence[tuple[HandedSection, Place | None]] = ()
    devices: Any = None
    facts: MmTraining = MmTraining()  # without the edits, which depend on the config's values
    is_forked: bool = False  # its branches set the runner up in different files


def read_script(question: Question, read_input: Callable[[Any], Any]) -> ScriptReading:
    models = Models(question)
    try:
        traced = trace(read_source(question.script), models.make_world(read_input))
    except LrvizError:
        message = f"lrviz cannot read {show_path(question.script)} as Python"
        return ScriptReading(None, facts=MmTraining(uncertain_keys=[UncertainKey("", message)]))
    starts = traced.find("start")
    families = {event.value.family or Family.MMCV for event in starts}
    if families and (Family.MMENGINE in families) != (question.family is Family.MMENGINE):
        return ScriptReading(
            traced
        )  # the script is for another trainer, and says nothing of this one
    runners = [event.value.runner for event in starts]
    given = [
        each for each in traced.find("given") if each.value.runner in (None, *runners) or not starts
    ]
    parts = [(event.value, event.place) for event in given]
    if not (parts or traced.raised) and models.run:
        # The script is a stub after its edits, and the rest counts as the stock one.
        parts = [(HandedSection(WHOLE, models.list_all_edits(models.run, models.config)), None)]
    keys = {part.key for part, _ in parts}
    hooks = traced.find("hooks")
    trainer = traced.replaced.get("Trainer")
    keys_read = _list_keys_read(traced)
    facts = MmTraining(
        is_followed=models.config is not None,
        uncertain_keys=list(_find_doubts(question, traced, starts, keys)),
        crashes=list(_list_crashes(traced)),
        stop=show_place(traced.raised.place) if traced.raised and not starts else "",
        keys_read=keys_read,
        runner_class=next((event.value for event in traced.find("runner class")), ""),
        trainer_file=trainer.program.source.name if trainer else "",
        hook_classes=[(each.value, show_place(each.place)) for each in traced.find("hook class")],
        setup_file=hooks[0].place.program.source.name if hooks and hooks[0].place else "",
        scales="auto_scale_lr" in keys_read,
        reads_runner="runner" in keys_read | keys,
        reads_momentum="momentum_config" in keys,
    )
    setups = {event.place.program for event in hooks if event.place}
    is_forked = len(setups) + (None in runners) > 1
    return ScriptReading(
        traced, parts, starts[0].value.devices if starts else None, facts, is_forked
    )


def show_path(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative


def show_place(place: Place | None) -> str:
    if place is None:
        return "the training script"
    path, _, line = str(place).rpartition(":")
    return f"{show_path(path)}:{line}"


def describe_unknown_key(key: str, why: Unknown, place: Place | None = None) -> UncertainKey:
    """`place` is the line that sets the key, if there is one."""
    subject = key or "the config"
    where = show_place(why.place or place)
    if place is None or show_place(place) == where:
        return UncertainKey(
            key, f"{where} may change {subject}, and lrviz cannot follow {why.what}"
        )
    reason = f"lrviz cannot follow {why.what} ({where})"
    return UncertainKey(key, f"{show_place(place)} may change {subject}, and {reason}")


def _list_keys_read(traced: Trace) -> frozenset[str]:
    terms = terms_in(*(asked for asked, _ in traced.decisions))
    names = (term.name for term in terms if isinstance(term, Input))
    return frozenset(name.path[0] for name in names if isinstance(name, Key) and name.path)


def _list_crashes(traced: Trace) -> Iterator[ScriptCrash]:
    errors = [event.value for event in traced.find("error") if not event.assumptions]
    for error in (*errors, *filter(None, [traced.raised])):
        yield ScriptCrash(show_place(error.place), error.missing_key)


def _find_doubts(
    question: Question, traced: Trace, starts: Sequence[Event], keys: set[str]
) -> Iterator[UncertainKey]:
    if traced.stopped:
        yield describe_unknown_key("", traced.stopped)
    for event in (*traced.find("write"), *traced.find("blind write")):
        if isinstance(name := event.value[1], str) and name in _SCHEDULE_FIELDS:
            yield UncertainKey(
                "", f"{show_place(event.place)} sets {name} in an object that lrviz does not follow"
            )
    again = [second for first, second in combinations(starts, 2) if not _exclude(first, second)]
    for event in (*again, *(each for each in starts if each.loops)):
        yield UncertainKey("", f"{show_place(event.place)} trains again, and only one run is drawn")
    for event in starts:
        needed = _NEEDED[question.family] if event.value.runner else ()
        if absent := [key for key in needed if key not in keys]:
            what = "the scheduler" if absent[0] == STEPS else absent[0]
            where = show_place(event.place)
            yield UncertainKey("", f"{where} trains, and lrviz did not find where it gets {what}")
    trains = any(name.rpartition(".")[2] in _TRAINS for name in traced.called)
    if trains and not (keys - {WHOLE} or traced.find("given") or traced.raised):
        script = show_path(question.script)
        yield UncertainKey("", f"lrviz did not find where {script} hands the config to the runner")


def _exclude(first: Event, second: Event) -> bool:
    """Tell whether two events stand on the two sides of one condition."""
    sides = {each.condition: each.holds for each in first.assumptions}
    return any(sides.get(each.condition, each.holds) != each.holds for each in second.assumptions)
