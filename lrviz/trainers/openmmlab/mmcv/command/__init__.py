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
from lrviz.trainers.common.command.foresight import find_future_checkpoint
from lrviz.trainers.common.command.starter import Starter, find_weights
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import (
    misleading_command,
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.openmmlab.checkpoints import OutputOptions, read_starting_point
from lrviz.trainers.openmmlab.code.program import ScriptFacts, read_program, takes_flag
from lrviz.trainers.openmmlab.code.torch_load import MMCV
from lrviz.trainers.openmmlab.code.traits import Traits, find_traits, has_followed_script
from lrviz.trainers.openmmlab.command import (
    FLAGS,
    OPTIONS,
    StartedConfig,
    has_second_workflow,
    read_started_config,
    restart_in_new_folder,
    with_options,
)
from lrviz.trainers.openmmlab.config.resuming import RESUME
from lrviz.trainers.openmmlab.foresight import LATEST
from lrviz.trainers.openmmlab.mmcv.command.autoscale import read_autoscale
from lrviz.trainers.openmmlab.mmcv.config.scripts import (
    SharedProcess,
    identify_script,
    list_script_keys,
)
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    BATCH,
    EPOCHS,
    ITERS,
    LR,
    SCALING,
    TOTAL,
    find_batch_key,
)
from lrviz.trainers.openmmlab.saving import read_mmcv_saving
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags, flag
from lrviz.workspace.installed import parse_version_numbers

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
    """Read a command for mmcv's runner: return its config, and the launch that the command shows.

    `given` holds lrviz's own options.
    """
    known = (LR, BATCH, EPOCHS, TOTAL, ITERS)
    started = read_started_config(command, flags, given, known, accumulates=False)
    root = started.root
    launch = started.launch
    values = flags.values
    program = read_program(command)
    traits = find_traits(started.document.source.path, launch)
    named_gpus = len(values["gpu_ids"] or ()) or values["gpus"] or 1
    if named_gpus > 1 and values["launcher"] == "none":
        one_process = _read_one_process(command, traits, root, given.over(launch), named_gpus)
        launch = one_process.over(launch)
    if values["auto_scale_lr"]:
        launch = launch.over(_enable_auto_scale_lr(command, root))
    if values["autoscale_lr"]:
        launch = launch.over(read_autoscale(command, flags, root, given.over(launch), traits))
    version = value_of(given.trainer_version) or ""
    if parse_version_numbers(version) >= (2,):
        message = f"mmcv {version} is installed, which has no runner"
        remedy = "install mmcv-full 1.x"
        problem = refused_command(command.span(), message, remedy, basis=Basis.PROVEN)
        launch = launch.over(Launch(problems=[problem]))
    if not program.changes_validation:
        launch = launch.over(_read_validation(flags, root))
    resume_from = _find_resume_path(command, flags, given, started, program)
    if isinstance(resume_from, Problem):
        return started.document, launch.over(Launch(problems=[resume_from]))
    has_hyphen = "--resume-from" in flags.names or "--resume_from" not in flags.names
    output = OutputOptions(started.work_dir, "--resume-from" if has_hyphen else "--resume_from")
    start = read_starting_point(resume_from, root.get("load_from"), output, command, given, MMCV)
    return started.document, start.over(launch)


def _find_resume_path(
    command: Command, flags: Flags, given: Launch, started: StartedConfig, program: ScriptFacts
) -> Any:
    """Find the checkpoint to resume: by --resume-from, by resume_from, or by auto-resume.

    Return its path, an empty value if there is none, or the Problem that prevents the resume.
    """
    if path := flags.values["resume_from"]:
        is_absent = not (os.path.isfile(path) or find_future_checkpoint(path, given))
        if is_absent and program.skips_absent_checkpoint:
            message = f"there is no {path}, and this script then silently starts from scratch"
            span = command.span("--resume-from", "--resume_from")
            return unexpected_start(span, message, "correct the path")
        return path
    if path := started.root.get(RESUME):
        return path
    is_automatic = started.root.get("auto_resume") and program.reads_auto_resume_key
    if flags.values["auto_resume"] or is_automatic:
        return _find_latest_checkpoint(started.work_dir, command, given)
    return None


def _read_validation(flags: Flags, root: Node) -> Launch:
    """Return a launch that records whether the run loads its validation data.

    MMDetection 1.x validates only with --validate, and later scripts unless told not to.
    """
    if has_second_workflow(root):
        return Launch(records=[Validates()])
    if flags.values["validate"]:
        return Launch(records=[Validates("to train without it, leave out --validate")])
    is_mmdet_1 = flags.is_stock and root.find("data.imgs_per_gpu")
    if "--no-validate" in flags.names and not (flags.values["no_validate"] or is_mmdet_1):
        return Launch(records=[Validates("to train without it, add --no-validate")])
    return Launch()


def _read_one_process(
    command: Command, traits: Traits, root: Node, launch: Launch, gpus: int
) -> Launch:
    """Read a command that names several `gpus` and has no launcher; return what that adds.

    Early scripts use all of them in one process. Later ones drop all but the first, or crash.
    """
    training = traits.follow(root, launch, list_script_keys(root))
    if identify_script(replace(traits, training=training), root, launch).shares_process:
        return Launch(gpus=Given(gpus, Origin.COMMAND, "--gpus"), records=[SharedProcess(gpus)])
    span = command.span("--gpus", "--gpu-ids")
    remedy = "use tools/dist_train.sh"
    if training.devices == gpus:
        message = f"MMDataParallel takes one GPU, and the command names {gpus}"
        return Launch(problems=[refused_command(span, message, remedy)])
    message = f"one process trains on one GPU, though the command names {gpus}"
    return Launch(problems=[misleading_command(span, message, remedy)])


def _enable_auto_scale_lr(command: Command, root: Node) -> Launch:
    """Return the override that --auto-scale-lr makes, or a problem if the flag does nothing."""
    if root.find(f"{SCALING}.enable") and root.find(f"{SCALING}.base_batch_size"):
        return Launch(overrides={f"{SCALING}.enable": True})
    message = f"--auto-scale-lr does nothing unless {SCALING} has enable and base_batch_size"
    remedy = f"add {SCALING} = dict(enable=False, base_batch_size=N), the batch that lr is for"
    return Launch(problems=[misleading_command(command.span("--auto-scale-lr"), message, remedy)])


def _find_latest_checkpoint(work_dir: Path, command: Command, given: Launch) -> str | Problem:
    """Find what auto-resume takes: latest.pth, else the file whose name ends in the highest number.

    Return '' if there is no checkpoint, and a Problem if a file's name would crash the search.
    """
    if os.path.exists(work_dir / LATEST) or find_future_checkpoint(work_dir / LATEST, given):
        return str(work_dir / LATEST)
    numbers: dict[Path, int] = {}
    for path in work_dir.glob("[!.]*.pth"):
        ending = path.name.rpartition("_")[2].partition(".")[0]  # the 12 of epoch_12.pth
        if not re.fullmatch(r"\d{1,18}", ending):
            message = f"there is no latest.pth, and the name of {path} does not end in a number"
            remedy = "move it, or use --resume-from"
            return unusable_checkpoint(command.span("--auto-resume"), message, remedy)
        numbers[path] = int(ending)
    return str(max(numbers, key=lambda path: numbers[path], default=""))


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    """Return the script's arguments with a proposal applied. None if they cannot express it."""
    tail = list[str](command.tail)
    keys = dict(proposal.keys)
    options = dict(proposal.options)
    if epochs := options.pop("epochs", None):
        keys |= dict.fromkeys(filter(plan.root.find, (EPOCHS, TOTAL)), epochs)
    per_gpu, remainder = divmod(options.get("batch_size", 0), value_of(plan.launch.gpus) or 1)
    if per_gpu and not remainder:
        keys[find_batch_key(plan.root)] = per_gpu
        del options["batch_size"]
    if weights := find_weights(plan, proposal):
        keys["load_from"] = weights
        is_typed = any(word.startswith(f"{RESUME}=") for word in tail)
        if is_typed or plan.root.get(RESUME) or plan.document.root.get(RESUME):
            keys[RESUME] = None
        tail = restart_in_new_folder(
            tail, plan, proposal, "--resume-from", "--resume", "--auto-resume"
        )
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
