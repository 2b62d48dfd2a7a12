"""`python experiments/NAME/SCRIPT.py --cfg FILE`: the config says all the rest."""

import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Checkpoint, Launch, Origin, Problem, Tree, value_of
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import check_has_gpu
from lrviz.trainers.common.command.starter import Starter, read_config
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.dota.checkpoints import find_checkpoint_stem, list_checkpoints
from lrviz.trainers.dota.code.traits import Traits, read_started, read_traits
from lrviz.trainers.dota.config.loading import load
from lrviz.trainers.dota.config.scripts import ALTERNATE, identify_script
from lrviz.trainers.dota.config.values import as_devices, as_milestones
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count, join_words, quote_value
from lrviz.workspace.command import Command, list_flag_values, without_flag
from lrviz.workspace.flags import Flags, flag

_FLAGS = (flag("--cfg", required=True), flag("--frequent", type=int))

_WITHOUT_STATES = (
    "that file holds only the optimizer's state. To keep the weights without it, delete the "
    "`if` that sets mod._preload_opt_states in the training script; the momentum then "
    "starts from zero. Do not use network.pretrained for this, since it resets the heads"
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    """Read a training command. Return the config that it names, and what it says of the launch.

    `given` holds what is known from lrviz's own options.
    """
    document = read_config(command, flags.values.get("cfg"), "add --cfg FILE")
    tree = load(document, given)
    started = read_started(str(command.program), tree, given)
    launch = Launch(records=[started])
    script = identify_script(tree, launch)
    traits = read_traits(tree, given.over(launch))
    problems = [
        *_check_unknown_arguments(command, flags, traits),
        *check_has_gpu(command, given),
        *_check_frequent_flag(command, traits),
        *_check_device_ids(command, tree, given),
    ]
    resumes = bool(tree.root.get(key("RESUME")))
    # Away from its code, the config is not on the machine that trains.
    if traits.is_read and not (given.checkpoint or resumes):
        problems += _check_backbone(tree)
    stem = find_checkpoint_stem(tree)
    checkpoint = None
    if not given.checkpoint and script is not ALTERNATE:
        saved = list_checkpoints(stem, script)
        begin = _get_epoch(tree, "begin_epoch")
        end = value_of(given.epochs) or _get_epoch(tree, "end_epoch")
        problems += _check_overwriting(tree, saved, end)
        if resumes and begin in saved:
            checkpoint = Checkpoint(begin, Origin.DISK, path=str(saved[begin]))
        if tree.checkpoint or checkpoint:  # the reading reports a resume from no checkpoint 0
            skips_states = traits.resumes_without_states(str(command.program))
            needs_states = script.loads_states and not skips_states
            problems += _check_resume(tree, saved, needs_states=needs_states)
    output = Destination(stem.parent, tree.place("output_path"), "output_path")
    return document, Launch(records=[started, output], checkpoint=checkpoint, problems=problems)


def _check_unknown_arguments(command: Command, flags: Flags, traits: Traits) -> Iterator[Problem]:
    """Report the words of a command that no script of the checkout accepts."""
    # A script in experiments/ declares no flag itself. Those that it imports do.
    if not (flags.is_stock and traits.is_read and flags.unknown):
        return
    remedy = "set it in the config"
    for word in flags.unknown:
        name = word.partition("=")[0]
        if name.startswith("--") and traits.lacks_flag(name):
            message = f"no script of this checkout takes {name}"
            yield refused_command(command.span(name), message, remedy, basis=Basis.PROVEN)
    if not any(word.startswith("-") for word in flags.unknown):
        first = flags.unknown[0]
        message = f"the scripts take no {quote_value(first)} without a flag before it"
        yield refused_command(command.span(first), message, remedy)


def _check_frequent_flag(command: Command, traits: Traits) -> Iterator[Problem]:
    """Report --frequent for a script that also tests: its test module parses the same command."""
    has_frequent = bool(list_flag_values(command.tail, "--frequent"))
    if has_frequent and traits.test_half_refuses(str(command.program), "--frequent"):
        yield refused_command(
            command.span("--frequent"),
            "this script's test half does not take --frequent",
            "write default.frequent in the config",
            proposal=Proposal(words=command.with_tail(without_flag(command.tail, "--frequent"))),
        )


def _check_device_ids(command: Command, tree: Tree, given: Launch) -> Iterator[Problem]:
    """Report an id in the config's `gpus` that lies beyond the GPUs which the command can see."""
    written, _ = as_devices(tree.root.get("gpus"))
    visible = command.visible_gpus
    if not (written and visible) or given.gpus:
        return
    ids = [int(part) for part in written.split(",")]
    if max(ids) < visible:
        return
    message = f"gpus names device {max(ids)}, but the launch sees {format_count(visible, 'GPU')}"
    renumbered = ",".join(map(str, range(min(visible, len(ids)))))
    remedy = f"the visible ones are numbered from 0: write gpus: '{renumbered}'"
    proposal = Proposal({"gpus": renumbered})
    yield refused_command(tree.place("gpus"), message, remedy, basis=Basis.VALUE, proposal=proposal)


def _check_backbone(tree: Tree) -> Iterator[Problem]:
    """Report a config whose pretrained weights are missing or empty."""
    epoch = as_number(tree.root.get("network.pretrained_epoch")) or 0
    path = f"{tree.root.get('network.pretrained', '')}-{epoch:04.0f}.params"
    if tree.root.get("network.pretrained") and not _has_content(Path(path)):
        message = f"the backbone {path} is missing or empty"
        remedy = "download it, or correct its path"
        yield unusable_checkpoint(tree.place("network.pretrained"), message, remedy, blocks=False)


def _check_resume(tree: Tree, saved: dict[int, Path], *, needs_states: bool) -> Iterator[Problem]:
    """Report a resume whose checkpoint is missing or empty.

    `saved` has the checkpoints on the disk, by their epochs. `needs_states` means that the script
    also loads the optimizer's state, from a .states file beside the weights.
    """
    begin = _get_epoch(tree, "begin_epoch")
    newest = max(saved, default=0)
    params = saved.get(begin, Path(f"{find_checkpoint_stem(tree)}{begin:04}.params"))
    needed = [params, params.with_suffix(".states")] if needs_states else [params]
    absent = [path for path in needed if not _has_content(path)]
    if not absent:
        return
    if params not in absent:
        remedy = _WITHOUT_STATES
    elif newest not in (0, begin):
        remedy = f"the newest is {saved[newest].name}; {_explain_how_to_resume(tree, newest)}"
    else:
        remedy = "copy the checkpoint there, or write RESUME: false and begin_epoch: 0"
    message = f"{absent[0]} is missing or empty"
    yield unusable_checkpoint(tree.place(key("begin_epoch")), message, remedy, blocks=False)


def _check_overwriting(tree: Tree, saved: dict[int, Path], end: int) -> Iterator[Problem]:
    """Warn if a run up to epoch `end` will overwrite one of the `saved` checkpoints, by epoch."""
    begin = _get_epoch(tree, "begin_epoch")
    last_overwritten = max((epoch for epoch in saved if begin < epoch <= end), default=0)
    if not last_overwritten:
        return
    overwritten = saved[last_overwritten]
    how_to_resume = _explain_how_to_resume(tree, max(saved))
    if not tree.root.get(key("RESUME")):
        message = f"RESUME is off, so the run starts from scratch and overwrites {overwritten}"
        remedy = f"to keep it, change model_prefix; {how_to_resume}"
        yield unexpected_start(tree.place(key("RESUME")), message, remedy)
    elif begin in saved:
        loaded = saved[begin].name
        message = f"the run resumes {loaded}, and will overwrite the newer {overwritten.name}"
        remedy = f"to keep it, copy {loaded} and its .states under another model_prefix"
        if begin:
            remedy += f"; {how_to_resume}"
        yield unexpected_start(tree.place(key("begin_epoch")), message, remedy)


def _explain_how_to_resume(tree: Tree, epoch: int) -> str:
    """Name every edit that a config needs to resume after `epoch`, train on and not crash."""
    edits = [f"begin_epoch: {epoch}", "RESUME: true"]
    if _get_epoch(tree, "end_epoch") <= epoch:
        edits.append(f"an end_epoch above {epoch}")
    milestones, _ = as_milestones(tree.root.find(key("lr_step")))
    if milestones and max(map(float, milestones.split(","))) <= epoch:
        edits.append(f"a further milestone in lr_step above {epoch}")
    return f"to resume from epoch {epoch}, write {join_words(edits)}"


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def _get_epoch(tree: Tree, name: str) -> int:
    """Return a key of the TRAIN section as an int, or 0 if it is absent or no number."""
    return int(as_number(tree.root.get(key(name))) or 0)


STARTER = Starter(read, lambda command, plan, proposal: None, _FLAGS, needs=())
