"""`--set`, `--sweep` and `--before`: each must name something, or it would pass unnoticed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from lrviz.config import Document, Node
from lrviz.errors import LrvizError
from lrviz.trainers.common.config.facts import UnknownKey, UnusedKey
from lrviz.trainers.common.config.resume import require_checkpoint
from lrviz.trainers.common.launch import PROBE_COUNT, SIZES, Given, Launch, Origin, value_of
from lrviz.trainers.common.options import changed, is_option
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.trainers.common.rules.kinds import needs_samples
from lrviz.trainers.common.trainer import Trainer
from lrviz.words import find_intended_name, join_words, short_key, shorten

S = TypeVar("S")

_PROBE = Given(PROBE_COUNT, Origin.ASSUMED)
_NAMES_OF_THE_RATE = ("lr", "lr0", "base_lr", "max_lr", "lr_max", "learning_rate")


def plan_with_edits(trainer: Trainer[S], document: Document, launch: Launch) -> Plan[S]:
    """The plan, with short names written out. Refuses a key that would change nothing."""
    if launch.section and "section" not in trainer.takes:
        raise LrvizError(f"--section does not apply to {trainer.title}", "leave it out")
    checkpoint = launch.checkpoint
    before = checkpoint.before if checkpoint and checkpoint.origin is Origin.OPTION else {}
    if launch.edits or before:
        written = trainer.load_tree(document, replace(launch, edits={}))
        counted = Launch(samples=_PROBE, classes=_PROBE)
        fresh = replace(launch, checkpoint=None).over(counted)
        edits = _resolved("--set", launch.edits, make_plan(trainer, document, fresh), written.root)
        launch = replace(launch, edits=edits)
        if checkpoint and before:
            first = make_plan(trainer, document, changed(replace(fresh, edits=edits), before))
            before = _resolved("--before", before, first, written.root)
            if first.schedule and "epochs" in (trainer.stand_ins.get(key, key) for key in before):
                require_checkpoint(first.schedule, checkpoint.epochs)
            before = _through_variables(before, first)
            launch = replace(launch, checkpoint=checkpoint._replace(before=before))
    return make_plan(trainer, document, launch)


def _through_variables(before: Mapping[str, Any], first: Plan[Any]) -> dict[str, Any]:
    """Make `--before epochs=N` edit the config's variable, so that its other keys follow.

    Raises LrvizError, naming the variable, where the option does not give that variable's value.
    """
    sizes = {name.replace("-", "_"): value for name, value in before.items() if is_option(name)}
    edits = {}
    for key, option in first.trainer.stand_ins.items():
        node = first.root.find(key)
        if node is None or option not in sizes:
            continue
        variables = [use.variable for use in node.made_from]
        if key in first.document.names_read:
            variables.append(key)  # such as total_epochs, which is a key and a variable
        if any(variable in before for variable in variables):
            continue
        shared = [variable for variable in variables if _feeds_other_keys(variable, option, first)]
        if not shared:
            continue
        is_one_to_one = option == "epochs" or (value_of(first.launch.gpus) or 1) == 1
        if not (is_one_to_one and first.root.get(shared[0]) == node.value):
            raise LrvizError(
                f"other keys of the schedule are computed from {join_words(shared)}, as {key} is",
                f"give the first launch's value with --before {shared[0]}=N",
            )
        edits[shared[0]] = sizes[option]
    return {**before, **edits}


def _feeds_other_keys(variable: str, option: str, plan: Plan[Any]) -> bool:
    """Tell whether the schedule uses a variable in a key that the run option does not replace."""
    others = [key for key in plan.used if plan.trainer.stand_ins.get(key) != option]
    for key, node in plan.root.walk():
        if plan.trainer.stand_ins.get(key) == option:
            continue
        if any(use.variable == variable for use in node.made_from) and any(
            f"{key}.".startswith(f"{used}.") for used in others
        ):
            return True
    return False


def _resolved(
    option: str, changes: Mapping[str, Any], plan: Plan[Any], written: Node
) -> dict[str, Any]:
    resolved: dict[str, Any] = {}
    for name, value in changes.items():
        is_run_option = option == "--before" and is_option(name)
        key = name if is_run_option or written.find(name) else _meant(option, name, plan, written)
        if key in resolved:
            raise LrvizError(f"{option} gives {key} twice", "keep one of them")
        resolved[key] = value
    return resolved


def _meant(option: str, name: str, plan: Plan[Any], written: Node) -> str:
    """The key that is meant by a name which the file lacks."""
    if plan.trainer.knows(name) or any(f"{key}.".startswith(f"{name}.") for key in plan.used):
        return name
    unused = [fact.key for fact in plan.facts_of(UnusedKey) if written.find(fact.key)]
    known = list(dict.fromkeys((*plan.used, *plan.trainer.stand_ins, *unused)))
    alike = [key for key in known if short_key(key) == name]
    alike = [key for key in alike if written.find(key)] or alike
    if len(alike) == 1:
        return alike[0]
    # A reading that was cut short does not show all that the trainer reads.
    is_cut_short = plan.obstacle and plan.obstacle.rule != needs_samples.id
    if (is_cut_short and plan.obstacle and plan.obstacle.key != name) or _matters(name, plan):
        return name
    message = f"{option} {shorten(name)} names nothing that the schedule depends on"
    remedy = f"write {join_words(alike, 'or')}" if alike else _hint(option, name, plan, known)
    raise LrvizError(message, remedy)


def _matters(name: str, plan: Plan[Any]) -> bool:
    def outcome(plan: Plan[Any]) -> tuple[Any, ...]:
        # That the trainer would refuse the name does not make it one that is read.
        said = [(p.rule, p.key) for p in plan.problems if p.key != name or not p.crash]
        return plan.schedule, plan.terms, plan.details, plan.reading.version, said

    others = {key: value for key, value in plan.launch.edits.items() if key != name}
    try:
        return outcome(plan.under(replace(plan.launch, edits=others))) != outcome(plan)
    except LrvizError:
        return True


def _hint(option: str, name: str, plan: Plan[Any], known: list[str]) -> str:
    for fact in plan.facts:
        if isinstance(fact, UnusedKey) and fact.key == name:
            return f"it has no effect {fact.reason}" + (f": {fact.instead}" if fact.instead else "")
        if isinstance(fact, UnknownKey) and fact.key == name and fact.meant:
            return f"did you mean {fact.meant}?" + (
                "" if fact.meant in known else " This run does not read that key either"
            )
    prefix = "" if option == "--before" else "--"
    by_name = {size: prefix + size.replace("_", "-") for size in SIZES}
    by_name |= {short_key(key): key for key in reversed(known)}
    meant = find_intended_name(short_key(name), by_name)
    if not meant and short_key(name).lower() in _NAMES_OF_THE_RATE:
        meant = next((each for each in by_name if each.lower() in _NAMES_OF_THE_RATE), "")
    if meant:
        return f"did you mean {by_name[meant]}?"
    return "give a key of the file, dotted as it is nested there"
