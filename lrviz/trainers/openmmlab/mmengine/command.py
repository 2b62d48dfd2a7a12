"""The command line of tools/train.py in MMDetection 3 and its relatives."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lrviz.config import Document, Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Launch, Plan, Problem, value_of
from lrviz.trainers.common.command.starter import Starter, find_weights
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.openmmlab.code.program import read_program
from lrviz.trainers.openmmlab.code.traits import find_traits, has_followed_script
from lrviz.trainers.openmmlab.command import FLAGS, in_new_folder, read_start, with_options
from lrviz.trainers.openmmlab.mmengine.checkpoints import search
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    BATCH,
    EPOCHS,
    ITERATIONS,
    RATE,
    SCALING,
    SCRIPT_KEYS,
)
from lrviz.trainers.openmmlab.saving import read_mmengine_saving
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags, flag
from lrviz.workspace.installed import release

_SWITCHES = ("--amp", "--ceph", "--no-validate", "--no-pin-memory", "--no-persistent-workers")
_FLAGS = (
    *FLAGS,
    flag("--resume", nargs="?", const="auto"),
    flag("--sync_bn"),
    flag("--local_rank", "--local-rank", type=int),
    *(flag(name, action="store_true") for name in _SWITCHES),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    known = (RATE, BATCH, EPOCHS, ITERATIONS)
    start = read_start(command, flags, given, known, accumulates=True)
    document, root, found = start.document, start.root, start.launch
    overrides = dict(found.overrides)
    if flags.values["auto_scale_lr"]:
        overrides[f"{SCALING}.enable"] = True
    typed = flags.values["resume"]
    problems = list(found.problems)
    if not os.path.isfile(command.program) and root.get("default_scope") == "mmrotate":
        problems += _refused_by_mmrotate(command, typed, value_of(given.torch))
        typed = bool(typed)
    elif os.path.isfile(command.program) and not document.missing:
        problems += _refused_by_script(command, flags, document, root, given.over(found))
    found = replace(found, overrides=overrides, problems=problems)
    is_off = flags.values["no_validate"] or read_program(command).changes_validation
    if root.get("val_cfg") is not None and not is_off:
        skipping = "to train without it, set val_cfg, val_dataloader and val_evaluator to None"
        found = found.over(Launch(records=[Validates(skipping)]))
    if given.checkpoint:
        return document, found
    return document, found.over(search.read(command, given, start, typed))


def _refused_by_mmrotate(command: Command, resume: object, torch: str | None) -> Iterator[Problem]:
    """Where its script is not there to be read: how its flags differ from MMDetection's."""
    if resume not in (None, "auto"):
        message, remedy = "MMRotate's --resume takes no path", "add --cfg-options load_from=PATH"
        yield refused_command(command.span("--resume"), message, remedy)
    if command.passes_local_rank and torch and release(torch) >= (2,):
        message = "torch.distributed.launch passes --local-rank, which MMRotate does not take"
        yield refused_command(command.span(), message, "start tools/train.py with torchrun")


def _refused_by_script(
    command: Command, flags: Flags, document: Document, root: Node, launch: Launch
) -> Iterator[Problem]:
    """The checks that some train scripts make of a flag."""
    traits = find_traits(document.source.path, launch)

    def find_crash(dest: str) -> str:
        """Give the line at which the script fails with this flag, and not without."""
        if not flags.values[dest]:
            return ""
        anyway = traits.follow(root, launch, SCRIPT_KEYS, **{dest: False}).crashes
        crashes = traits.follow(root, launch, SCRIPT_KEYS).crashes
        return next((crash.place for crash in crashes if crash not in anyway), "")

    absent = [key for key in ("enable", "base_batch_size") if not root.find(f"{SCALING}.{key}")]
    if absent == ["enable"] and (place := find_crash("auto_scale_lr")):
        message = f"--auto-scale-lr needs the key {SCALING}.enable at {place}"
        span = command.span("--auto-scale-lr")
        yield refused_command(span, message, "add enable=False", basis=Basis.PROVEN)
    is_plain = root.get("optim_wrapper.type") in ("OptimWrapper", "AmpOptimWrapper")
    if not is_plain and (place := find_crash("amp")):
        message = f"--amp needs type='OptimWrapper' in optim_wrapper at {place}"
        yield refused_command(command.span("--amp"), message, "add that key", basis=Basis.PROVEN)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    tail = list[str](command.tail)
    if weights := find_weights(plan, proposal):
        keys = {**proposal.keys, "load_from": weights}
        if plan.document.root.get("resume") or "resume" in plan.launch.overrides:
            keys["resume"] = False
        tail = in_new_folder(tail, plan, proposal, "--resume")
        proposal = proposal._replace(keys=keys)
    return with_options(tail, plan, proposal)


STARTER = Starter(
    read,
    retype=retype,
    flags=_FLAGS,
    packages=("mmengine", "mmengine-lite"),
    has_followed_script=has_followed_script,
    read_saving=read_mmengine_saving,
)
