"""The command line of Det3D's tools/train.py. It can set none of the config's keys."""

import os
import re
from pathlib import Path

from lrviz.config import Document
from lrviz.trainers.common import Given, Launch, Origin, Problem
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import (
    check_has_gpu,
    check_rank_is_passed,
    count_processes,
)
from lrviz.trainers.common.command.starter import Starter, read_config
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openmmlab.checkpoints import OutputOptions, read_starting_point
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
    """Read a command of Det3D: return its config, and the launch with what the command shows.

    `given` holds lrviz's own options.
    """
    config = flags.values["config"]
    document = read_config(command, config, "put it before the flags")
    gpus, problems = _count_processes(command, flags, given)
    if "." in Path(config).stem:
        message = "the config's name has a dot in it"
        remedy = "rename it: it is imported as a module"
        problems.append(refused_command(command.span(config), message, remedy))
    launch = Launch(gpus=gpus, records=[StartedMmScript.of(command)], problems=problems)
    if flags.values["autoscale_lr"]:
        launch = launch.over(_read_autoscale(command, document, given.over(launch), gpus.value))
    folder = flags.values["work_dir"] or _read_work_dir(document)
    if isinstance(folder, str):
        span = locate_work_dir(command, document.root, "--work_dir")
        launch = launch.over(Launch(records=[Destination(Path(folder), span, "--work_dir")]))
    if has_second_workflow(document.root) and not read_program(command).changes_validation:
        launch = launch.over(Launch(records=[Validates()]))
    start = read_starting_point(
        resume_from=flags.values["resume_from"] or document.root.get(RESUME),
        load_from=document.root.get("load_from"),
        output=OutputOptions(folder, "--resume_from"),
        command=command,
        given=given,
        loader=DET3D,
    )
    return document, start.over(launch)


def _count_processes(
    command: Command, flags: Flags, given: Launch
) -> tuple[Given[int], list[Problem]]:
    """Count the processes that train together, and list the problems of how they are started."""
    # The script goes by WORLD_SIZE, whatever --launcher says, and srun does not set that.
    is_by_launcher = command.launcher not in (Launcher.NONE, Launcher.SRUN)
    has_world_size = is_by_launcher or "WORLD_SIZE" in command.variables
    is_by_slurm = flags.values["launcher"] == "slurm" and command.processes != 1
    launcher = "slurm" if is_by_slurm or command.launcher is Launcher.SRUN else "pytorch"
    gpus = Given(1, Origin.COMMAND, "one process")
    problems: list[Problem] = []
    if has_world_size or given.gpus:
        gpus, problems = count_processes(command, launcher, given)
    elif command.processes != 1 or (flags.values["gpus"] or 1) > 1:
        message = "without WORLD_SIZE, each process trains its own model on the whole dataset"
        remedy = "start it with python -m torch.distributed.launch"
        problems.append(misleading_command(command.span(), message, remedy))
    problems += check_has_gpu(command, given)
    if launcher == "pytorch":
        problems += check_rank_is_passed(command)
    return gpus, problems


def _read_autoscale(command: Command, document: Document, launch: Launch, gpus: int) -> Launch:
    """Return what --autoscale-lr adds to a launch on `gpus` GPUs: its factor, or its crash."""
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


def _read_work_dir(document: Document) -> object:
    """Return the config's work_dir. The stock configs compute it from their own file's name."""
    if node := document.root.find("work_dir"):
        # As in './work_dirs/{}/'.format(__file__[…])
        template = re.match(r"""['"]([^'"{}]*)\{\}/?['"]\.format\(__file__""", node.span.text)
        if template:
            parent = template[1]
            return os.path.normpath(parent + Path(document.source.name).stem)
    return document.root.get("work_dir")


STARTER = Starter(
    read,
    retype=lambda command, plan, proposal: None,
    flags=_FLAGS,
    has_followed_script=has_followed_script,
    read_saving=read_det3d_saving,
)
