"""`python experiments/NAME/SCRIPT.py --cfg FILE`: the config says all the rest."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Checkpoint, Launch, Origin, Problem, Tree
from lrviz.trainers.common.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.common.starter import Starter
from lrviz.trainers.dota.checkouts import code_for
from lrviz.trainers.dota.checkpoints import saved_under, stem_of
from lrviz.trainers.dota.datasets import count_samples
from lrviz.trainers.dota.loading import load
from lrviz.trainers.dota.scripts import ALTERNATE, PROGRAM, Script, script_of
from lrviz.trainers.dota.values import as_devices
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import count
from lrviz.workspace.command import Command, flag_values, without_flag
from lrviz.workspace.flags import Flags, flag

_FLAGS = (flag("--cfg", required=True), flag("--frequent", type=int))


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    if not flags.values.get("cfg"):
        raise LrvizError("the command names no config", "add --cfg FILE")
    document, program = read_document(flags.values["cfg"]), Path(command.program).name
    launch = Launch(flags={PROGRAM: program})
    tree = load(document, given)
    script, problems = script_of(tree, launch), [*_check_command(command, flags, tree, given)]
    # Away from its code, the config is not on the machine that trains.
    if code_for(tree, given) and not (given.checkpoint or tree.root.get(key("RESUME"))):
        problems += _check_backbone(tree)
    checkpoint = None
    if not given.checkpoint and script is not ALTERNATE:
        stem = stem_of(tree)
        saved = saved_under(stem, script)
        problems += _check_start(tree, stem, saved, script)
        begin = tree.checkpoint.epochs if tree.checkpoint else 0
        if tree.root.get(key("RESUME")) and begin in saved:
            checkpoint = Checkpoint(begin, Origin.DISK, path=str(saved[begin]))
    return document, Launch(flags=launch.flags, checkpoint=checkpoint, problems=problems)


def _check_command(command: Command, flags: Flags, tree: Tree, given: Launch) -> Iterator[Problem]:
    # A script in experiments/ declares no flag itself. Those that it imports do.
    code = code_for(tree, given) if flags.is_stock else None
    for word in (word.partition("=")[0] for word in flags.unknown if word.startswith("--")):
        if code and not any(os.fsencode(word) in text for text in code.checkout.code.values()):
            message, remedy = f"no script of this checkout takes {word}", "set it in the config"
            yield refused_command(command.span(word), message, remedy, basis=Basis.PROVEN)
    # The test script is among them, and parses the same command.
    if flag_values(command.tail, "--frequent") and not Path(command.program).match("train*"):
        yield refused_command(
            command.span("--frequent"),
            "this script's test half does not take --frequent",
            "write default.frequent in the config",
            proposal=Proposal(command=command.retyped(without_flag(command.tail, "--frequent"))),
        )
    ids, visible = as_devices(tree.root.get("gpus"))[0], command.visible_gpus
    if ids and visible and not given.gpus and (last := max(map(int, ids.split(",")))) >= visible:
        message = f"gpus names device {last}, but the launch sees {count(visible, 'GPU')}"
        renumbered = ",".join(map(str, range(min(visible, ids.count(",") + 1))))
        remedy = f"the visible ones are numbered from 0: write gpus: '{renumbered}'"
        change = Proposal({"gpus": renumbered})
        yield refused_command(
            tree.place("gpus"), message, remedy, basis=Basis.VALUE, proposal=change
        )


def _check_backbone(tree: Tree) -> Iterator[Problem]:
    epoch = as_number(tree.root.get("network.pretrained_epoch")) or 0
    path = f"{tree.root.get('network.pretrained', '')}-{epoch:04.0f}.params"
    if tree.root.get("network.pretrained") and not os.path.isfile(path):
        message, remedy = f"the backbone {path} is missing", "download it, or correct its path"
        yield unusable_checkpoint(tree.place("network.pretrained"), message, remedy, blocks=False)


def _check_start(
    tree: Tree, stem: Path, saved: dict[int, Path], script: Script
) -> Iterator[Problem]:
    newest, place = max(saved, default=0), tree.place(key("begin_epoch"))
    go_on = f"to go on from it, write begin_epoch: {newest} and RESUME: true"
    if not tree.checkpoint:
        if saved and not tree.root.get(key("RESUME")):
            message = f"RESUME is off, so the run starts afresh and overwrites {saved[newest]}"
            yield unexpected_start(
                tree.place(key("RESUME")), message, f"{go_on}; to keep it, change model_prefix"
            )
        return
    begin = tree.checkpoint.epochs
    params = saved.get(begin, Path(f"{stem}{begin:04}.params"))
    needed = [params, params.with_suffix(".states")] if script.loads_states else [params]
    if absent := [path for path in needed if not (path.is_file() and path.stat().st_size)]:
        remedy = "copy the checkpoint there, or write RESUME: false and begin_epoch: 0"
        if newest not in (0, begin):
            remedy = f"the newest is {saved[newest].name}; {go_on}"
        yield unusable_checkpoint(place, f"{absent[0]} is missing or empty", remedy, blocks=False)
    elif newest > begin:
        message = (
            f"the run resumes {params.name}, and will overwrite the newer {saved[newest].name}"
        )
        yield unexpected_start(place, message, go_on)


STARTER = Starter(read, count_samples, lambda command, plan, proposal: None, _FLAGS)
