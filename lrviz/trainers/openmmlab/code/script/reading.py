"""Reads a training script once, and keeps of its trace what can matter to any config."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.trainers.openmmlab.code.script.models import STEPS, WHOLE, HandedSection, LibraryModels
from lrviz.trainers.openmmlab.code.training import (
    Family,
    MmTraining,
    OwnSetup,
    RegisteredHook,
    ScriptClasses,
    ScriptCrash,
    ScriptRequest,
    UncertainKey,
)
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.sections import Key
from lrviz.workspace.tracing.terms import Input, Place, Unknown, walk_terms
from lrviz.workspace.tracing.tracer import Trace, trace

# Attributes and keys by which a script can change the schedule on the runner's own objects.
_SCHEDULE_FIELDS = {
    *("lr", "initial_lr", "max_epochs", "_max_epochs", "max_iters", "_max_iters"),
    *("total_epochs", "param_schedulers", "lr_scheduler"),
}
# A script that calls one of these trains, so it is no stub.
_TRAINING_CALLS = ("backward", "fit", "run", "step", "train")
# The parts that a checkout hands over itself if it sets the runner up.
_NEEDED_SECTIONS = {
    Family.MMCV: ("optimizer", "lr_config"),
    Family.DET3D: (STEPS,),
    Family.MMENGINE: (),
}


class ScriptReading(NamedTuple):
    """What a script does, in terms of a config whose values are yet to be put in."""

    trace: Trace | None  # None if the script cannot be read
    sections: Sequence[tuple[HandedSection, Place | None]] = ()  # each with the line that takes it
    devices: Any = None  # the traced length of cfg.gpu_ids
    facts: MmTraining = MmTraining()  # without the edits, which depend on the config's values
    has_several_setups: bool = False  # its branches set the runner up in different files


def read_script(request: ScriptRequest, read_input: Callable[[Any], Any]) -> ScriptReading:
    """Trace the requested script. `read_input` gives the config's keys and the number of GPUs."""
    models = LibraryModels(request)
    try:
        traced = trace(read_source(request.script), models.make_world(read_input))
    except LrvizError:
        message = f"lrviz cannot read {show_path(request.script)} as Python"
        return ScriptReading(None, facts=MmTraining(uncertain_keys=[UncertainKey("", message)]))
    starts = traced.find("start")
    families = {start.value.family or Family.MMCV for start in starts}
    if families and (Family.MMENGINE in families) != (request.family is Family.MMENGINE):
        # The script is for another trainer, and says nothing of this one.
        return ScriptReading(traced)
    sections = _list_handed_sections(traced, starts, models)
    handed_keys = {section.key for section, _ in sections}
    keys_read = _list_keys_read(traced)
    facts = MmTraining(
        is_followed=models.config is not None,
        uncertain_keys=list(_find_uncertain_keys(request, traced, starts, handed_keys)),
        keys_read=keys_read,
        crashes=list(_list_crashes(traced)),
        stop_place=show_place(traced.raised.place) if traced.raised and not starts else "",
        classes=_read_classes(traced),
        own_setup=_read_own_setup(traced, keys_read, handed_keys),
    )
    return ScriptReading(
        trace=traced,
        sections=sections,
        devices=starts[0].value.devices if starts else None,
        facts=facts,
        has_several_setups=_count_setups(traced, starts) > 1,
    )


def _list_handed_sections(
    traced: Trace, starts: Sequence[Event], models: LibraryModels
) -> list[tuple[HandedSection, Place | None]]:
    """List the parts of the config that the script hands to a runner that trains, with their lines.

    `starts` are the calls that train. If there are none, every runner counts.
    """
    runners = (None, *(start.value.runner for start in starts))
    sections = [
        (event.value, event.place)
        for event in traced.find("given")
        if event.value.runner in runners or not starts
    ]
    if not (sections or traced.raised) and models.run:
        # The script is a stub after its edits, and the rest counts as the stock one.
        return [(HandedSection(WHOLE, models.list_all_edits(models.run, models.config)), None)]
    return sections


def _read_classes(traced: Trace) -> ScriptClasses:
    """Collect the runner, the hooks and Det3D's Trainer that a traced script chooses itself."""
    hooks = traced.find("hook class")
    trainer_place = traced.replaced.get("Trainer")
    return ScriptClasses(
        runner=next((event.value for event in traced.find("runner class")), ""),
        hooks=[RegisteredHook(event.value, show_place(event.place)) for event in hooks],
        trainer_file=trainer_place.program.source.name if trainer_place else "",
    )


def _read_own_setup(
    traced: Trace, keys_read: frozenset[str], handed_keys: set[str]
) -> OwnSetup | None:
    """Describe how the checkout sets the runner up. Return None if it leaves that to a library.

    `keys_read` are the config's keys that it looks at, and `handed_keys` those that it passes on.
    """
    registrations = traced.find("hooks")
    if not (registrations and registrations[0].place):
        return None
    return OwnSetup(
        file=registrations[0].place.program.source.name,
        scales="auto_scale_lr" in keys_read,
        reads_runner="runner" in keys_read | handed_keys,
        reads_momentum="momentum_config" in handed_keys,
    )


def _count_setups(traced: Trace, starts: Sequence[Event]) -> int:
    """Count the files that set a runner up. A library that one of `starts` calls counts as one."""
    files = {event.place.program for event in traced.find("hooks") if event.place}
    uses_library = None in [start.value.runner for start in starts]
    return len(files) + uses_library


def show_path(path: str) -> str:
    """Write a path relative to the working folder, unless it lies outside that."""
    relative = os.path.relpath(path)
    return path if relative.startswith(os.pardir) else relative


def show_place(place: Place | None) -> str:
    """Write a line of a script as `file:line` for a message."""
    if place is None:
        return "the training script"
    path, _, line = str(place).rpartition(":")
    return f"{show_path(path)}:{line}"


def describe_unknown_key(key: str, cause: Unknown, place: Place | None = None) -> UncertainKey:
    """Say that the script may change a key, because of code that lrviz cannot follow.

    An empty `key` is the whole config. `place` is the line that sets the key, if there is one.
    """
    subject = key or "the config"
    where = show_place(cause.place or place)
    if place is None or show_place(place) == where:
        return UncertainKey(
            key, f"{where} may change {subject}, and lrviz cannot follow {cause.what}"
        )
    reason = f"lrviz cannot follow {cause.what} ({where})"
    return UncertainKey(key, f"{show_place(place)} may change {subject}, and {reason}")


def _list_keys_read(traced: Trace) -> frozenset[str]:
    """Return the config's top-level keys that have decided a branch of the traced script."""
    terms = walk_terms(*(condition for condition, _ in traced.decisions))
    names = (term.name for term in terms if isinstance(term, Input))
    return frozenset(name.path[0] for name in names if isinstance(name, Key) and name.path)


def _list_crashes(traced: Trace) -> Iterator[ScriptCrash]:
    """Yield the exceptions that the traced script raises whichever branches it takes."""
    errors = [event.value for event in traced.find("error") if not event.assumptions]
    if traced.raised:
        errors.append(traced.raised)
    for error in errors:
        yield ScriptCrash(show_place(error.place), error.missing_key)


def _find_uncertain_keys(
    request: ScriptRequest, traced: Trace, starts: Sequence[Event], handed_keys: set[str]
) -> Iterator[UncertainKey]:
    """Yield each reason, whatever the config, why the script may train with another schedule.

    `starts` are its calls that train, and `handed_keys` the config's parts that they get.
    """
    if traced.stopped:
        yield describe_unknown_key("", traced.stopped)
    yield from _find_direct_writes(traced)
    yield from _find_repeated_training(starts)
    yield from _find_absent_sections(request.family, starts, handed_keys)
    trains = any(name.rpartition(".")[2] in _TRAINING_CALLS for name in traced.called)
    hands_config_over = handed_keys - {WHOLE} or traced.find("given")
    if trains and not hands_config_over and not traced.raised:
        script = show_path(request.script)
        yield UncertainKey("", f"lrviz did not find where {script} hands the config to the runner")


def _find_direct_writes(traced: Trace) -> Iterator[UncertainKey]:
    """Report each line that sets a field such as `lr` on an object that lrviz does not follow."""
    for event in (*traced.find("write"), *traced.find("blind write")):
        name = event.value[1]  # after the object that is written to
        if isinstance(name, str) and name in _SCHEDULE_FIELDS:
            where = show_place(event.place)
            yield UncertainKey("", f"{where} sets {name} in an object that lrviz does not follow")


def _find_repeated_training(starts: Sequence[Event]) -> Iterator[UncertainKey]:
    """Report each of the calls that train which may follow another one, or stands in a loop."""
    pairs = combinations(starts, 2)
    later = [second for first, second in pairs if not first.excludes(second)]
    looped = [start for start in starts if start.loops]
    for start in (*later, *looped):
        yield UncertainKey("", f"{show_place(start.place)} trains again, and only one run is drawn")


def _find_absent_sections(
    family: Family, starts: Sequence[Event], handed_keys: set[str]
) -> Iterator[UncertainKey]:
    """Report each call that trains a runner of the script's own which lacks part of a schedule.

    `handed_keys` are the parts of the config that lrviz has seen the script pass on.
    """
    absent = [key for key in _NEEDED_SECTIONS[family] if key not in handed_keys]
    for start in starts:
        if start.value.runner and absent:
            part = "the scheduler" if absent[0] == STEPS else absent[0]
            where = show_place(start.place)
            yield UncertainKey("", f"{where} trains, and lrviz did not find where it gets {part}")
