"""`verify --config`: the keys of the schedule in which a file differs from what a run used."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers import recognise
from lrviz.trainers.common import Given, Launch, Origin, Plan, make_plan, value_of
from lrviz.trainers.common.launch import PROBE_COUNT


class EditedKey(NamedTuple):
    """A key of the schedule that has another value in the file than in the run."""

    key: str
    in_file: Any  # None where the key is absent
    in_run: Any
    place: str  # "model.yaml:12"; empty if the file lacks the key


class ConfigComparison(NamedTuple):
    """How a config file differs from the config that a run was launched with."""

    file: str
    changed_keys: list[EditedKey]
    overrides: list[str]  # "epochs: 80 in the file, but the run was launched with 6"


def compare_config(document: Document, launched: Plan[Any]) -> ConfigComparison:
    """Compare a config file with the config of a logged launch."""
    trainer = launched.trainer
    name = document.source.name
    if not trainer.recognises(document.root) and recognise(document) is not trainer:
        message = f"{name} is not a config of {trainer.title}, which trained this run"
        raise LrvizError(message, "give --config the file that the run was launched with")
    # Under one launch without options, only the keys can make the two differ.
    probe = Given(PROBE_COUNT, Origin.ASSUMED)
    neutral = Launch(
        samples=probe,
        classes=probe,
        trainer_version=launched.launch.trainer_version,
        section=launched.launch.section,
        edits=trainer.fresh_start,
    )
    written = make_plan(trainer, document, neutral)
    logged = make_plan(trainer, launched.document, neutral)
    changed_keys: list[EditedKey] = []
    ignored_keys = logged.ignored_keys & written.ignored_keys
    for key in dict.fromkeys([*logged.used, *written.used]):
        if key in ignored_keys:
            continue
        in_file = written.root.get(key)
        in_run = logged.root.get(key)
        is_part_of_reported = any(key.startswith(f"{change.key}.") for change in changed_keys)
        if is_part_of_reported or _is_same(in_file, in_run) or _are_sections(in_file, in_run):
            continue
        if _has_effect(written, key, in_run) or _has_effect(logged, key, in_file):
            place = _locate(written, key)
            changed_keys.append(EditedKey(key=key, in_file=in_file, in_run=in_run, place=place))
    return ConfigComparison(name, changed_keys, _list_overrides(written, launched, changed_keys))


def _is_same(first: Any, second: Any) -> bool:
    """Tell whether two values are equal. A log may print a tuple as a list."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_is_same, first, second))
    return bool(first == second)


def _are_sections(first: Any, second: Any) -> bool:
    """Tell whether both values hold keys, which are then compared one by one."""
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_sections, first, second))
    return isinstance(first, dict) and isinstance(second, dict)


def _has_effect(plan: Plan[Any], key: str, value: Any) -> bool:
    """Tell whether the trainer would read another schedule if a key had this value.

    That passes over paths and names, and over a key that only spells out its default.
    """
    if value is None:  # the opposite comparison adds the key
        return False
    try:
        edited = plan.under(replace(plan.launch, edits={**plan.launch.edits, key: value}))
    except LrvizError:
        return True
    if plan.schedule is None or edited.schedule is None:
        return True
    # A milestone past the end of this trial run changes the settings, but not its curve.
    return edited.schedule != plan.schedule or edited.reading.settings != plan.reading.settings


def _locate(plan: Plan[Any], key: str) -> str:
    """Say where a key stands, as in "model.yaml:12". Return "" if the config lacks it."""
    if plan.root.find(key) is None:
        return ""
    span = plan.tree.place(key)
    return f"{os.path.basename(span.source.name)}:{span.line}"


def _list_overrides(
    written: Plan[Any], launched: Plan[Any], changed_keys: list[EditedKey]
) -> list[str]:
    """Name the file's keys that an option of the launch replaced, such as --epochs.

    `written` is the file, and `launched` the run. The `changed_keys` are reported already.
    """
    overrides = []
    changed = {change.key for change in changed_keys}
    gpus = value_of(launched.launch.gpus) or 1
    for key, option in launched.trainer.stand_ins.items():
        in_file = written.root.get(key)
        given = getattr(launched.launch, option, None)
        if in_file is None or given is None or given.origin is not Origin.LOG or key in changed:
            continue
        if option == "batch_size" and in_file * gpus != given.value:
            overrides.append(f"{key} is {in_file}, but the run had a total batch of {given.value}")
        elif option == "epochs" and in_file != given.value:
            overrides.append(f"{key} is {in_file}, but the run was launched for {given.value}")
    return overrides
