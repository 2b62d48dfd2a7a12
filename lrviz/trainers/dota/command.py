"""`python experiments/NAME/SCRIPT.py --cfg FILE`: the config says all the rest."""

import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Checkpoint, Launch, Origin, Problem, Tree, value_of
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import without_gpu
from lrviz.trainers.common.command.starter import Starter, read_config
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.dota.checkpoints import saved_under, stem_of
from lrviz.trainers.dota.code.traits import Traits, read_started, read_traits
from lrviz.trainers.dota.config.loading import load
from lrviz.trainers.dota.config.scripts import ALTERNATE, script_of
from lrviz.trainers.dota.config.values import as_devices, as_milestones
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count, join_words, quote_value
from lrviz.workspace.command import Command, flag_values, without_flag
from lrviz.workspace.flags import Flags, flag

_FLAGS = (flag("--cfg", required=True), flag("--frequent", type=int))

_WITHOUT_STATES = (
    "that file holds only the optimizer's state. To keep the weights without it, delete the "
    "`if` that sets mod._preload_opt_states in the training script; the momentum then starts "
    "from nothing. Do not use network.pretrained for this, since it resets the heads"
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    document = read_config(command, flags.values.get("cfg"), "add --cfg FILE")
    tree = load(document, given)
    launch = Launch(records=[read_started(str(command.program), tree, given)])
    script = script_of(tree, launch)
    traits = read_traits(tree, given.over(launch))
    problems = list(_check_command(command, flags, tree, given, traits))
    # Away from its code, the config is not on the machine that trains.
    if traits.is_read and not (given.checkpoint or tree.root.get(key("RESUME"))):
        problems += _check_backbone(tree)
    checkpoint = None
    if not given.checkpoint and script is not ALTERNATE:
        saved, begin = saved_under(stem_of(tree), script), _epoch(tree, "begin_epoch")
        end = value_of(given.epochs) or _epoch(tree, "end_epoch")
        problems += _check_overwriting(tree, saved, end)
        is_found = tree.root.get(key("RESUME")) and begin in saved
        if tree.checkpoint or is_found:  # the reading reports a resume from no checkpoint 0
            skips_states = traits.resumes_without_states(str(command.program))
            needs_states = script.loads_states and not skips_states
            problems += _check_resume(tree, saved, needs_states=needs_states)
        if is_found:
            checkpoint = Checkpoint(begin, Origin.DISK, path=str(saved[begin]))
    output = Destination(stem_of(tree).parent, tree.place("output_path"), "output_path")
    return document, Launch(
        records=[*launch.records, output], checkpoint=checkpoint, problems=problems
    )


def _check_command(
    command: Command, flags: Flags, tree: Tree, given: Launch, traits: Traits
) -> Iterator[Problem]:
    # A script in experiments/ declares no flag itself. Those that it imports do.
    unknown = flags.unknown if flags.is_stock and traits.is_read else ()
    for word in (word.partition("=")[0] for word in unknown if word.startswith("--")):
        if traits.lacks_flag(word):
            message, remedy = f"no script of this checkout takes {word}", "set it in the config"
            yield refused_command(command.span(word), message, remedy, basis=Basis.PROVEN)
    if unknown and not any(word.startswith("-") for word in unknown):
        message = f"the scripts take no {quote_value(unknown[0])} without a flag before it"
        yield refused_command(command.span(unknown[0]), message, "set it in the config")
    yield from without_gpu(command, given)
    # The test script is among them, and parses the same command.
    has_frequent = flag_values(command.tail, "--frequent")
    if has_frequent and traits.test_half_refuses(str(command.program), "--frequent"):
        yield refused_command(
            command.span("--frequent"),
            "this script's test half does not take --frequent",
            "write default.frequent in the config",
            proposal=Proposal(words=command.with_tail(without_flag(command.tail, "--frequent"))),
        )
    ids, visible = as_devices(tree.root.get("gpus"))[0], command.visible_gpus
    if ids and visible and not given.gpus and (last := max(map(int, ids.split(",")))) >= visible:
        message = f"gpus names device {last}, but the launch sees {format_count(visible, 'GPU')}"
        renumbered = ",".join(map(str, range(min(visible, ids.count(",") + 1))))
        remedy = f"the visible ones are numbered from 0: write gpus: '{renumbered}'"
        change = Proposal({"gpus": renumbered})
        yield refused_command(
            tree.place("gpus"), message, remedy, basis=Basis.VALUE, proposal=change
        )


def _check_backbone(tree: Tree) -> Iterator[Problem]:
    epoch = as_number(tree.root.get("network.pretrained_epoch")) or 0
    path = f"{tree.root.get('network.pretrained', '')}-{epoch:04.0f}.params"
    if tree.root.get("network.pretrained") and not _has_content(Path(path)):
        message, remedy = (
            f"the backbone {path} is missing or empty",
            "download it, or correct its path",
        )
        yield unusable_checkpoint(tree.place("network.pretrained"), message, remedy, blocks=False)


def _check_resume(tree: Tree, saved: dict[int, Path], *, needs_states: bool) -> Iterator[Problem]:
    begin, newest = _epoch(tree, "begin_epoch"), max(saved, default=0)
    params = saved.get(begin, Path(f"{stem_of(tree)}{begin:04}.params"))
    needed = [params, params.with_suffix(".states")] if needs_states else [params]
    if absent := [path for path in needed if not _has_content(path)]:
        remedy = "copy the checkpoint there, or write RESUME: false and begin_epoch: 0"
        if params not in absent:
            remedy = _WITHOUT_STATES
        elif newest not in (0, begin):
            remedy = f"the newest is {saved[newest].name}; {_way_on(tree, newest)}"
        place, message = tree.place(key("begin_epoch")), f"{absent[0]} is missing or empty"
        yield unusable_checkpoint(place, message, remedy, blocks=False)


def _check_overwriting(tree: Tree, saved: dict[int, Path], end: int) -> Iterator[Problem]:
    begin = _epoch(tree, "begin_epoch")
    if not (last := max((epoch for epoch in saved if begin < epoch <= end), default=0)):
        return
    remedy = f"to keep it, change model_prefix; {_way_on(tree, max(saved))}"
    if not tree.root.get(key("RESUME")):
        message = f"RESUME is off, so the run starts afresh and overwrites {saved[last]}"
        yield unexpected_start(tree.place(key("RESUME")), message, remedy)
    elif begin in saved:
        loaded, lost = saved[begin].name, saved[last].name
        message = f"the run resumes {loaded}, and will overwrite the newer {lost}"
        remedy = f"to keep it, copy {loaded} and its .states under another model_prefix"
        remedy += f"; {_way_on(tree, max(saved))}" if begin else ""
        yield unexpected_start(tree.place(key("begin_epoch")), message, remedy)


def _way_on(tree: Tree, epoch: int) -> str:
    """All that a resume from this checkpoint needs, if it is to train and not crash."""
    edits = [f"begin_epoch: {epoch}", "RESUME: true"]
    if _epoch(tree, "end_epoch") <= epoch:
        edits.append(f"an end_epoch above {epoch}")
    steps = as_milestones(tree.root.find(key("lr_step")))[0]
    if steps and max(map(float, steps.split(","))) <= epoch:
        edits.append(f"a further milestone in lr_step above {epoch}")
    return f"to go on from epoch {epoch}, write {join_words(edits)}"


def _has_content(path: Path) -> bool:
    return os.path.isfile(path) and path.stat().st_size > 0


def _epoch(tree: Tree, name: str) -> int:
    return int(as_number(tree.root.get(key(name))) or 0)


STARTER = Starter(read, lambda command, plan, proposal: None, _FLAGS, needs=())
