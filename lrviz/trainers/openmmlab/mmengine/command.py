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
from lrviz.trainers.openmmlab.command import (
    FLAGS,
    read_started_config,
    restart_in_new_folder,
    with_options,
)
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
from lrviz.workspace.installed import parse_version_numbers

_SWITCHES = ("--amp", "--ceph", "--no-validate", "--no-pin-memory", "--no-persistent-workers")
_FLAGS = (
    *FLAGS,
    flag("--resume", nargs="?", const="auto"),
    flag("--sync_bn"),
    flag("--local_rank", "--local-rank", type=int),
    *(flag(name, action="store_true") for name in _SWITCHES),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    """Load the command's config, and collect what its flags say about the launch."""
    schedule_keys = (RATE, BATCH, EPOCHS, ITERATIONS)
    start = read_started_config(command, flags, given, schedule_keys, accumulates=True)
    document = start.document
    root = start.root
    launch = start.launch

    overrides = dict(launch.overrides)
    if flags.values["auto_scale_lr"]:
        overrides[f"{SCALING}.enable"] = True
    resume_flag = flags.values["resume"]
    problems = list(launch.problems)
    has_script = os.path.isfile(command.program)
    if not has_script and root.get("default_scope") == "mmrotate":
        problems += _check_mmrotate_flags(command, resume_flag, value_of(given.torch))
        resume_flag = bool(resume_flag)  # MMRotate's --resume is a switch
    elif has_script and not document.missing:
        problems += _check_flags_in_script(command, flags, document, root, given.over(launch))
    launch = replace(launch, overrides=overrides, problems=problems)

    skips_validation = flags.values["no_validate"] or read_program(command).changes_validation
    if root.get("val_cfg") is not None and not skips_validation:
        skipping = "to train without it, set val_cfg, val_dataloader and val_evaluator to None"
        launch = launch.over(Launch(records=[Validates(skipping)]))
    if given.checkpoint:
        return document, launch
    return document, launch.over(search.read(command, given, start, resume_flag))


def _check_mmrotate_flags(
    command: Command, resume_flag: object, torch: str | None
) -> Iterator[Problem]:
    """Report flags that MMRotate's stock script refuses, although MMDetection's takes them."""
    if resume_flag not in (None, "auto"):
        message = "MMRotate's --resume takes no path"
        yield refused_command(command.span("--resume"), message, "add --cfg-options load_from=PATH")
    if command.passes_local_rank and torch and parse_version_numbers(torch) >= (2,):
        message = "torch.distributed.launch passes --local-rank, which MMRotate does not take"
        yield refused_command(command.span(), message, "start tools/train.py with torchrun")


def _check_flags_in_script(
    command: Command, flags: Flags, document: Document, root: Node, launch: Launch
) -> Iterator[Problem]:
    """Report --auto-scale-lr or --amp if the script crashes on a key that the flag needs."""
    traits = find_traits(document.source.path, launch)

    def find_crash(dest: str) -> str:
        """Give the line at which the script fails with this flag, and not without."""
        if not flags.values[dest]:
            return ""
        crashes_without_flag = traits.follow(root, launch, SCRIPT_KEYS, **{dest: False}).crashes
        for crash in traits.follow(root, launch, SCRIPT_KEYS).crashes:
            if crash not in crashes_without_flag:
                return crash.place
        return ""

    absent = [key for key in ("enable", "base_batch_size") if not root.find(f"{SCALING}.{key}")]
    if absent == ["enable"] and (place := find_crash("auto_scale_lr")):
        message = f"--auto-scale-lr needs the key {SCALING}.enable at {place}"
        span = command.span("--auto-scale-lr")
        yield refused_command(span, message, "add enable=False", basis=Basis.PROVEN)
    has_stock_wrapper = root.get("optim_wrapper.type") in ("OptimWrapper", "AmpOptimWrapper")
    if not has_stock_wrapper and (place := find_crash("amp")):
        message = f"--amp needs type='OptimWrapper' in optim_wrapper at {place}"
        yield refused_command(command.span("--amp"), message, "add that key", basis=Basis.PROVEN)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    """Rewrite the script's arguments so that they apply a remedy. None if they cannot."""
    tail = list[str](command.tail)
    if weights := find_weights(plan, proposal):
        keys = {**proposal.keys, "load_from": weights}
        if plan.document.root.get("resume") or "resume" in plan.launch.overrides:
            keys["resume"] = False
        tail = restart_in_new_folder(tail, plan, proposal, "--resume")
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
