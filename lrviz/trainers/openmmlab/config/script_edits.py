"""Lays over a config what its training script does to it, and says so."""

from dataclasses import replace
from typing import Any

from lrviz.config import Node, with_overrides
from lrviz.errors import LrvizError
from lrviz.trainers.common import Detail, Launch, OtherCode, Plan, Reader, Tree
from lrviz.trainers.openmmlab.code.training import Removed, ScriptEdit, ScriptKeys, is_related_key
from lrviz.trainers.openmmlab.code.traits import Traits, find_traits
from lrviz.trainers.openmmlab.config.other_code import report_custom_hook
from lrviz.words import format_count, quote_value

_TOTAL = "total_epochs"
_EPOCHS = "runner.max_epochs"
_REMEDY = "to test this curve, train briefly and run `lrviz verify`"


def apply_script(tree: Tree, launch: Launch, keys: ScriptKeys) -> Tree:
    """Apply the train script's edits to a config, and attach the traits of its checkout."""
    traits = find_traits(tree.document.source.path, launch)
    training = traits.follow(tree.root, launch, keys)
    # --batch-size and --epochs give what the run really has, whatever the script sets.
    options = {keys.batch_key: launch.batch_size, keys.length_key: launch.epochs}
    edits = [edit for edit in training.edits if not options.get(edit.key)]
    training = training._replace(edits=edits)
    root = tree.root
    for edit in training.edits:
        # The script has compared these two keys before its edit, if it does that at all.
        if edit.key == _EPOCHS and root.get(_TOTAL, Removed.KEY) == root.get(_EPOCHS):
            root = with_overrides(root, {_TOTAL: edit.value})
        root = _with_edit(root, edit.key.split("."), edit.value)
    return tree._replace(root=root, traits=replace(traits, training=training))


def _with_edit(section: Node, names: list[str], value: Any) -> Node:
    """Copy a section with `value` at the path `names`. Removed.KEY deletes the key.

    Findings about the key still point at the config, where the user looks first.
    """
    name, *rest = names
    entries = dict(section.entries)
    old = entries.get(name)
    if rest and old:
        entries[name] = _with_edit(old, rest, value)
    elif value is Removed.KEY:
        entries.pop(name, None)
    else:
        only_new_key = with_overrides(Node({}, section.span), {".".join(names): value})
        entries[name] = only_new_key.entries[name]
    items = list(entries.values()) if isinstance(section.value, list) else entries
    return Node(items, section.span, section.key_span)


def note_script(keys: Reader, launch: Launch, traits: Traits, watched: tuple[str, ...]) -> None:
    """Name each line of the script that changes the schedule, or may do so. Call this last."""
    training = traits.training
    for edit in training.edits:
        keys.note(OtherCode(f"{edit.place} sets it", [edit.key]))
        if is_related_key(edit.key, watched):
            keys.note(Detail(_describe_edit(edit, launch)))
    for key, _ in training.uncertain_keys:
        keys.note(OtherCode("the training script may change it", [key] if key else []))
    # One line that cannot be followed often spoils many keys, so the first stands for all.
    if training.uncertain_keys:
        keys.report_uncertain(*training.uncertain_keys[0], _REMEDY)
    for name, place in training.classes.hooks:
        report_custom_hook(keys, "", name, traits.find_class(name), f", and {place} registers it")
    # A crash that the config's own keys explain has been reported already.
    if training.stop_place and not any(problem.crash for problem in keys.problems):
        message = (
            f"{training.stop_place} stops this launch, so lrviz cannot follow the script further"
        )
        keys.report_uncertain(
            "", message, "put `lrviz check` before the command, with all of its flags"
        )


def _describe_edit(edit: ScriptEdit, launch: Launch) -> str:
    """Write a sentence that says which line of the script sets which key, and to what."""
    if edit.value is Removed.KEY:
        return f"{edit.place} takes {edit.key} out."
    shown = f"{edit.value:.6g}" if isinstance(edit.value, float) else quote_value(edit.value)
    if edit.depends_on_gpus:
        gpus = launch.gpus.value if launch.gpus else 1
        return f"{edit.place} sets {edit.key} to {shown}, for {format_count(gpus, 'GPU')}."
    return f"{edit.place} sets {edit.key} to {shown}."


def refuse_edited(plan: Plan[Any]) -> None:
    """Raise LrvizError if the train script edits a key of the schedule.

    `adapt` writes the config's keys, and the trainer would then not get those values.
    """
    for edit in plan.traits_as(Traits).training.edits:
        if not edit.key.startswith("custom_hooks"):
            raise LrvizError(
                f"{edit.place} sets {edit.key}, so the config alone does not decide the schedule",
                "move that value into the config, and delete the line",
            )
