"""The command line of Det3D's tools/train.py. It can set none of the config's keys."""

import os
import re
from pathlib import Path

from lrviz.config import Document
from lrviz.trainers.common import Given, Launch, Origin, Problem
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import process_count, rank_not_passed, without_gpu
from lrviz.trainers.common.command.starter import Starter, read_config
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openmmlab.checkpoints import Output, start_of
from lrviz.trainers.openmmlab.code.program import read_program
from lrviz.trainers.openmmlab.code.torch_load import DET3D
from lrviz.trainers.openmmlab.code.training import StartedMmScript
from lrviz.trainers.openmmlab.code.traits import find_traits, has_followed_script
from lrviz.trainers.openmmlab.command import has_second_workflow, locate_work_dir
from lrviz.trainers.openmmlab.config.resuming import RESUME, Autoscale
from lrviz.trainers.openmmlab.det3d.config import SCRIPT_KEYS
from lrviz.trainers.openmmlab.saving import read_det3d_saving
from lrviz.workspace.command import Command, Launcher
from lrviz.workspace.flags import Flags, flag

_FLAGS = (
    *(flag(name) for name in ("config", "--work_dir", "--resume_from")),
    *(flag(name, type=int) for name in ("--gpus", "--seed", "--local_rank")),
    *(flag(name, action="store_true") for name in ("--validate", "--autoscale-lr")),
    flag("--launcher", choices=["pytorch", "slurm"], default="pytorch"),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    values = flags.values
    document = read_config(command, values["config"], "put it ahead of the flags")
    # The script goes by WORLD_SIZE, whatever --launcher says, and srun does not set that.
    is_shared = (
        command.launcher not in (Launcher.NONE, Launcher.SRUN) or "WORLD_SIZE" in command.variables
    )
    is_by_slurm = values["launcher"] == "slurm" and command.processes != 1
    launcher = "slurm" if is_by_slurm or command.launcher is Launcher.SRUN else "pytorch"
    gpus, problems = Given(1, Origin.COMMAND, "one process"), list[Problem]()
    if is_shared or given.gpus:
        gpus, problems = process_count(command, launcher, given)
    elif command.processes != 1 or (values["gpus"] or 1) > 1:
        message = "without WORLD_SIZE, each process trains alone on one GPU and the whole set"
        remedy = "start it with python -m torch.distributed.launch"
        problems.append(misleading_command(command.span(), message, remedy))
    problems += without_gpu(command, given)
    if launcher == "pytorch":
        problems += rank_not_passed(command)
    if "." in Path(values["config"]).stem:
        message, span = "the config's name has a dot in it", command.span(values["config"])
        problems.append(refused_command(span, message, "rename it: it is imported as a module"))
    found = Launch(gpus=gpus, records=[StartedMmScript.of(command)], problems=problems)
    if values["autoscale_lr"]:
        found = found.over(_read_autoscale(command, document, given.over(found), gpus.value))
    path = values["resume_from"] or document.root.get(RESUME)
    folder = values["work_dir"] or _work_dir(document)
    if isinstance(folder, str):
        span = locate_work_dir(command, document.root, "--work_dir")
        found = found.over(Launch(records=[Destination(Path(folder), span, "--work_dir")]))
    if has_second_workflow(document.root) and not read_program(command).changes_validation:
        found = found.over(Launch(records=[Validates()]))
    weights, output = document.root.get("load_from"), Output(folder, "--resume_from")
    return document, start_of(path, weights, output, command, given, DET3D).over(found)


def _read_autoscale(command: Command, document: Document, launch: Launch, gpus: int) -> Launch:
    traits = find_traits(document.source.path, launch)
    training = traits.follow(document.root, launch, SCRIPT_KEYS)
    if training.is_followed:
        lacks_gpus = any(crash.missing_key == "gpus" for crash in training.crashes)
    else:
        lacks_gpus = gpus == 1 and not document.root.find("gpus")
    if lacks_gpus:
        message = "--autoscale-lr reads cfg.gpus, which is set only on several GPUs"
        refusal = refused_command(command.span("--autoscale-lr"), message, "leave it out")
        return Launch(problems=[refusal])
    return Launch(records=[Autoscale(None if training.is_followed else gpus)])


def _work_dir(document: Document) -> object:
    """The stock configs make it of their own name, by way of __file__."""
    node = document.root.find("work_dir")
    if node and (
        named := re.match(r"""['"]([^'"{}]*)\{\}/?['"]\.format\(__file__""", node.span.text)
    ):
        return os.path.normpath(named[1] + Path(document.source.name).stem)
    return document.root.get("work_dir")


STARTER = Starter(
    read,
    retype=lambda command, plan, proposal: None,
    flags=_FLAGS,
    has_followed_script=has_followed_script,
    read_saving=read_det3d_saving,
)
