"""Checks the keys that `--set`, `--sweep` and `--before` name, so that no typo passes unnoticed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from lrviz.config import Document, Node
from lrviz.errors import LrvizError
from lrviz.trainers.common.config.dotted_keys import is_within
from lrviz.trainers.common.config.facts import UnknownKey, UnusedKey
from lrviz.trainers.common.config.resume import require_checkpoint
from lrviz.trainers.common.launch import PROBE_COUNT, SIZES, Given, Launch, Origin, value_of
from lrviz.trainers.common.options import change_launch, is_option
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.trainers.common.rules.kinds import needs_samples
from lrviz.trainers.common.trainer import Trainer
from lrviz.words import find_intended_name, join_words, short_key, shorten

S = TypeVar("S")

_ASSUMED_COUNT = Given(PROBE_COUNT, Origin.ASSUMED)
_NAMES_OF_THE_RATE = ("lr", "lr0", "base_lr", "max_lr", "lr_max", "learning_rate")


class _EditOption(NamedTuple):
    """One of lrviz's options that take NAME=VALUE."""

    flag: str
    takes_run_options: bool  # NAME may be a run option, such as `epochs`, as well as a key


_SET = _EditOption("--set", takes_run_options=False)
_BEFORE = _EditOption("--before", takes_run_options=True)


def plan_with_edits(trainer: Trainer[S], document: Document, launch: Launch) -> Plan[S]:
    """Make the plan of a launch, after expanding the names in --set and --before to dotted keys.

    Raises LrvizError for a name that would change nothing.
    """
    if launch.section and "section" not in trainer.takes:
        raise LrvizError(f"--section does not apply to {trainer.title}", "leave it out")
    checkpoint = launch.checkpoint
    before = checkpoint.before if checkpoint and checkpoint.origin is Origin.OPTION else {}
    if not (launch.edits or before):
        return make_plan(trainer, document, launch)

    # A trial plan shows which keys the trainer reads. Any count of samples will do for that.
    unedited_root = trainer.load_tree(document, replace(launch, edits={})).root
    assumed_counts = Launch(samples=_ASSUMED_COUNT, classes=_ASSUMED_COUNT)
    from_scratch = replace(launch, checkpoint=None).over(assumed_counts)
    trial_plan = make_plan(trainer, document, from_scratch)
    edits = _expand_names(_SET, launch.edits, trial_plan, unedited_root)
    launch = replace(launch, edits=edits)

    if checkpoint and before:
        first_launch = change_launch(replace(from_scratch, edits=edits), before)
        first_plan = make_plan(trainer, document, first_launch)
        before = _expand_names(_BEFORE, before, first_plan, unedited_root)
        sets_epochs = any(trainer.stand_ins.get(name, name) == "epochs" for name in before)
        if first_plan.schedule and sets_epochs:
            require_checkpoint(first_plan.schedule, checkpoint.epochs)
        before = _add_variable_edits(before, first_plan)
        launch = replace(launch, checkpoint=checkpoint._replace(before=before))
    return make_plan(trainer, document, launch)


def _add_variable_edits(before: Mapping[str, Any], first_plan: Plan[Any]) -> dict[str, Any]:
    """Return the --before values, plus edits of the config's variables that they stand for.

    A Python config may compute several keys from one variable, such as `max_epochs`. Then
    `--before epochs=N` has to edit that variable, so that the other keys follow.
    Raises LrvizError, naming the variable, where the option does not give that variable's value.
    """
    options = {name.replace("-", "_"): value for name, value in before.items() if is_option(name)}
    edits = {}
    for key, option in first_plan.trainer.stand_ins.items():
        node = first_plan.root.find(key)
        if node is None or option not in options:
            continue
        variables = [use.variable for use in node.made_from]
        if key in first_plan.document.names_read:
            variables.append(key)  # such as total_epochs, which is a key and a variable
        if any(variable in before for variable in variables):
            continue
        shared = [name for name in variables if _feeds_other_keys(name, option, first_plan)]
        if not shared:
            continue
        # The batch option is a total, while the key holds the batch of one GPU.
        has_same_unit = option == "epochs" or (value_of(first_plan.launch.gpus) or 1) == 1
        if not (has_same_unit and first_plan.root.get(shared[0]) == node.value):
            raise LrvizError(
                f"other keys of the schedule are computed from {join_words(shared)}, as {key} is",
                f"give the first launch's value with --before {shared[0]}=N",
            )
        edits[shared[0]] = options[option]
    return {**before, **edits}


def _feeds_other_keys(variable: str, option: str, plan: Plan[Any]) -> bool:
    """Tell whether the schedule uses a variable in a key that the run option does not replace."""
    other_used_keys = [key for key in plan.used if plan.trainer.stand_ins.get(key) != option]
    for key, node in plan.root.walk():
        if plan.trainer.stand_ins.get(key) == option:
            continue
        uses_variable = any(use.variable == variable for use in node.made_from)
        if uses_variable and any(is_within(key, used) for used in other_used_keys):
            return True
    return False


def _expand_names(
    option: _EditOption, changes: Mapping[str, Any], plan: Plan[Any], unedited_root: Node
) -> dict[str, Any]:
    """Return the values given with --set or --before, with short names expanded to dotted keys."""
    expanded: dict[str, Any] = {}
    for name, value in changes.items():
        is_run_option = option.takes_run_options and is_option(name)
        if is_run_option or unedited_root.find(name):
            key = name
        else:
            key = _find_intended_key(option, name, plan, unedited_root)
        if key in expanded:
            raise LrvizError(f"{option.flag} gives {key} twice", "keep one of them")
        expanded[key] = value
    return expanded


def _find_intended_key(option: _EditOption, name: str, plan: Plan[Any], unedited_root: Node) -> str:
    """Return the dotted key that the user means by a name which is not in the config file.

    Raises LrvizError if the name is ambiguous, or if the schedule does not depend on it.
    """
    if plan.trainer.knows(name) or any(is_within(key, name) for key in plan.used):
        return name
    unused_keys = [fact.key for fact in plan.facts_of(UnusedKey) if unedited_root.find(fact.key)]
    known_keys = list(dict.fromkeys((*plan.used, *plan.trainer.stand_ins, *unused_keys)))
    candidates = [key for key in known_keys if short_key(key) == name]
    candidates_in_file = [key for key in candidates if unedited_root.find(key)]
    if candidates_in_file:
        candidates = candidates_in_file
    if len(candidates) == 1:
        return candidates[0]
    # If another key has stopped the reading, the plan does not show all that the trainer reads.
    obstacle = plan.obstacle
    if obstacle and obstacle.rule != needs_samples.id and obstacle.key != name:
        return name
    if _has_effect(name, plan):
        return name
    if candidates:
        remedy = f"write {join_words(candidates, 'or')}"
    else:
        remedy = _suggest_other_name(option, name, plan, known_keys)
    message = f"{option.flag} {shorten(name)} is not a key that the schedule depends on"
    raise LrvizError(message, remedy)


def _has_effect(edited_key: str, plan: Plan[Any]) -> bool:
    """Tell whether the plan would come out differently without the launch's edit of this key."""

    def summarize(compared: Plan[Any]) -> tuple[Any, ...]:
        # That the trainer would crash on the key does not make it a key that is read.
        problems = [
            (problem.rule, problem.key)
            for problem in compared.problems
            if not (problem.crash and problem.key == edited_key)
        ]
        version = compared.reading.version
        return compared.schedule, compared.terms, compared.details, version, problems

    other_edits = {key: value for key, value in plan.launch.edits.items() if key != edited_key}
    try:
        without_edit = plan.under(replace(plan.launch, edits=other_edits))
        return summarize(without_edit) != summarize(plan)
    except LrvizError:
        return True


def _suggest_other_name(
    option: _EditOption, name: str, plan: Plan[Any], known_keys: list[str]
) -> str:
    """Word the remedy for a name in --set or --before that the schedule does not depend on."""
    for fact in plan.facts:
        if isinstance(fact, UnusedKey) and fact.key == name:
            alternative = f": {fact.instead}" if fact.instead else ""
            return f"it has no effect {fact.reason}{alternative}"
        if isinstance(fact, UnknownKey) and fact.key == name and fact.intended_key:
            if fact.intended_key in known_keys:
                return f"did you mean {fact.intended_key}?"
            return f"did you mean {fact.intended_key}? This run does not read that key either"
    # What the user would type for each short name. Of keys with one short name, the first wins.
    dashes = "" if option.takes_run_options else "--"
    spellings = {size: dashes + size.replace("_", "-") for size in SIZES}
    spellings |= {short_key(key): key for key in reversed(known_keys)}
    intended = find_intended_name(short_key(name), spellings)
    if not intended and short_key(name).lower() in _NAMES_OF_THE_RATE:
        intended = next((known for known in spellings if known.lower() in _NAMES_OF_THE_RATE), "")
    if intended:
        return f"did you mean {spellings[intended]}?"
    return "give a key of the file with its sections, joined by dots"
