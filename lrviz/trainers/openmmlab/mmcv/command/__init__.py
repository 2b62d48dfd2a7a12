"""The command line of tools/train.py in MMDetection 1.x and 2.x and their relatives."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.config import Document, Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem, value_of
from lrviz.trainers.common.command.foresight import foresee
from lrviz.trainers.common.command.starter import Starter, find_weights
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import (
    misleading_command,
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.openmmlab.checkpoints import Output, start_of
from lrviz.trainers.openmmlab.code.program import read_program, takes_flag
from lrviz.trainers.openmmlab.code.torch_load import MMCV
from lrviz.trainers.openmmlab.code.traits import Traits, find_traits, has_followed_script
from lrviz.trainers.openmmlab.command import (
    FLAGS,
    OPTIONS,
    has_second_workflow,
    in_new_folder,
    read_start,
    with_options,
)
from lrviz.trainers.openmmlab.config.resuming import RESUME
from lrviz.trainers.openmmlab.foresight import LATEST
from lrviz.trainers.openmmlab.mmcv.command.autoscale import read_autoscale
from lrviz.trainers.openmmlab.mmcv.config.scripts import SharedProcess, list_script_keys, script_of
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    BATCH,
    EPOCHS,
    ITERS,
    LR,
    SCALING,
    TOTAL,
    batch_key,
)
from lrviz.trainers.openmmlab.saving import read_mmcv_saving
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags, flag
from lrviz.workspace.installed import release

_SWITCHES = "auto-resume autoscale-lr no-validate validate deterministic diff-seed"
_FLAGS = (
    *FLAGS,
    flag("--work_dir"),
    flag("--resume-from", "--resume_from", "--resume"),  # argparse takes the start of a name
    flag("--options", nargs="+"),
    flag("--gpu-ids", type=int, nargs="+"),
    *(flag(name, type=int) for name in ("--gpus", "--gpu-id", "--seed", "--local_rank")),
    *(flag(f"--{name}", action="store_true") for name in _SWITCHES.split()),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    known = (LR, BATCH, EPOCHS, TOTAL, ITERS)
    document, root, work_dir, found = read_start(command, flags, given, known, accumulates=False)
    values = flags.values
    program = read_program(command)
    named = len(values["gpu_ids"] or ()) or values["gpus"] or 1
    traits = find_traits(document.source.path, found)
    if named > 1 and values["launcher"] == "none":
        found = _one_process(command, traits, root, given.over(found), named).over(found)
    if values["auto_scale_lr"]:
        found = found.over(_auto_scaled(command, root))
    if values["autoscale_lr"]:
        found = found.over(read_autoscale(command, flags, root, given.over(found), traits))
    if release(value_of(given.trainer_version) or "") >= (2,):
        message = f"mmcv {value_of(given.trainer_version)} is installed, which has no runner"
        lack = refused_command(command.span(), message, "install mmcv-full 1.x", basis=Basis.PROVEN)
        found = found.over(Launch(problems=[lack]))
    if not program.changes_validation:
        found = found.over(_read_validation(flags, root))
    path = values["resume_from"] or root.get(RESUME)
    is_absent = values["resume_from"] and not (os.path.isfile(path) or foresee(path, given))
    if is_absent and program.skips_absent_checkpoint:
        message = f"there is no {path}, and this script then starts afresh without a word"
        lost = unexpected_start(
            command.span("--resume-from", "--resume_from"), message, "correct the path"
        )
        return document, found.over(Launch(problems=[lost]))
    is_automatic = root.get("auto_resume") and program.reads_auto_resume_key
    if not path and (values["auto_resume"] or is_automatic):
        path = _latest(work_dir, command, given)
    if isinstance(path, Problem):
        return document, found.over(Launch(problems=[path]))
    has_hyphen = "--resume-from" in flags.names or "--resume_from" not in flags.names
    output = Output(work_dir, "--resume-from" if has_hyphen else "--resume_from")
    start = start_of(path, root.get("load_from"), output, command, given, MMCV)
    return document, start.over(found)


def _read_validation(flags: Flags, root: Node) -> Launch:
    """MMDetection 1.x validates only with --validate, and later scripts unless told not to."""
    if has_second_workflow(root):
        return Launch(records=[Validates()])
    if flags.values["validate"]:
        return Launch(records=[Validates("to train without it, leave out --validate")])
    is_early = flags.is_stock and root.find("data.imgs_per_gpu")
    if "--no-validate" in flags.names and not (flags.values["no_validate"] or is_early):
        return Launch(records=[Validates("to train without it, add --no-validate")])
    return Launch()


def _one_process(command: Command, traits: Traits, root: Node, launch: Launch, gpus: int) -> Launch:
    """Several GPUs and no launcher. Later scripts drop all but the first."""
    training = traits.follow(root, launch, list_script_keys(root))
    if script_of(replace(traits, training=training), root, launch).shares_process:
        return Launch(gpus=Given(gpus, Origin.COMMAND, "--gpus"), records=[SharedProcess(gpus)])
    span = command.span("--gpus", "--gpu-ids")
    remedy = "use tools/dist_train.sh"
    if training.devices == gpus:
        message = f"MMDataParallel takes one GPU, and the command names {gpus}"
        return Launch(problems=[refused_command(span, message, remedy)])
    message = f"one process trains on one GPU, though the command names {gpus}"
    return Launch(problems=[misleading_command(span, message, remedy)])


def _auto_scaled(command: Command, root: Node) -> Launch:
    if root.find(f"{SCALING}.enable") and root.find(f"{SCALING}.base_batch_size"):
        return Launch(overrides={f"{SCALING}.enable": True})
    message = f"--auto-scale-lr does nothing unless {SCALING} has enable and base_batch_size"
    remedy = f"add {SCALING} = dict(enable=False, base_batch_size=N), the batch that lr is for"
    return Launch(problems=[misleading_command(command.span("--auto-scale-lr"), message, remedy)])


def _latest(work_dir: Path, command: Command, given: Launch) -> str | Problem:
    """latest.pth, else the file whose name ends in the highest number."""
    if os.path.exists(work_dir / LATEST) or foresee(work_dir / LATEST, given):
        return str(work_dir / LATEST)
    numbers = {
        path: path.name.rpartition("_")[2].partition(".")[0] for path in work_dir.glob("[!.]*.pth")
    }
    for path, number in numbers.items():
        if not re.fullmatch(r"\d{1,18}", number):
            message = f"there is no latest.pth, and the name of {path} does not end in a number"
            span, remedy = command.span("--auto-resume"), "move it, or use --resume-from"
            return unusable_checkpoint(span, message, remedy)
    return str(max(numbers, key=lambda path: int(numbers[path]), default=""))


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    tail = list[str](command.tail)
    keys, options = dict(proposal.keys), dict(proposal.options)
    if epochs := options.pop("epochs", None):
        keys |= dict.fromkeys(filter(plan.root.find, (EPOCHS, TOTAL)), epochs)
    each, rest = divmod(options.get("batch_size", 0), value_of(plan.launch.gpus) or 1)
    if each and not rest:
        keys[batch_key(plan.root)] = each
        del options["batch_size"]
    if weights := find_weights(plan, proposal):
        keys["load_from"] = weights
        is_typed = any(word.startswith(f"{RESUME}=") for word in tail)
        if is_typed or plan.root.get(RESUME) or plan.document.root.get(RESUME):
            keys[RESUME] = None
        tail = in_new_folder(tail, plan, proposal, "--resume-from", "--resume", "--auto-resume")
    takes_keys = takes_flag(command, plan.document.source.path, OPTIONS)
    if takes_keys is None:
        # With no script to read, go by the config: MMDetection 1.x has no such flag.
        takes_keys = plan.root.find("data.imgs_per_gpu") is None
    if not takes_keys:
        return None
    return with_options(tail, plan, Proposal(keys, options))


STARTER = Starter(
    read,
    retype=retype,
    flags=_FLAGS,
    packages=("mmcv-full", "mmcv"),
    has_followed_script=has_followed_script,
    read_saving=read_mmcv_saving,
)
