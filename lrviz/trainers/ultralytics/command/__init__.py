"""The launch of `yolo train`, or of a script: its package, its GPUs, its start and its data."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.config import Document, UnknownValue, read_document, read_source
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Launch, Plan, Problem, Tree, value_of
from lrviz.trainers.common.command.foresight import find_overwriting
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import without_cuda
from lrviz.trainers.common.command.starter import Starter
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    misleading_command,
    refused_command,
    unexpected_start,
)
from lrviz.trainers.ultralytics.checkpoints import read_start
from lrviz.trainers.ultralytics.code.package import holds_package
from lrviz.trainers.ultralytics.code.stage import StartedByCommand
from lrviz.trainers.ultralytics.code.traits import Traits, find_traits
from lrviz.trainers.ultralytics.command.arguments import read_arguments, rewritten
from lrviz.trainers.ultralytics.command.foresight import list_outputs
from lrviz.trainers.ultralytics.command.interrupted import (
    describe_checkpoints,
    find_interrupted_run,
)
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose
from lrviz.trainers.ultralytics.config.dataset import read_folder_setting
from lrviz.trainers.ultralytics.config.loading import load
from lrviz.trainers.ultralytics.config.reading import is_restart
from lrviz.trainers.ultralytics.data import count_data
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, devices_in, is_empty, task_of
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.folders import find_write_obstacle
from lrviz.workspace.installed import search_path

_DEFAULT_DATA = {"detect": "coco8", "segment": "coco8-seg", "pose": "coco8-pose", "obb": "dota8"}


def _is_yolo(command: Command) -> bool:
    return os.path.basename(command.program) in ("yolo", "ultralytics")


def recognises(command: Command) -> bool:
    if not (command.program.endswith(".py") and os.path.isfile(command.program)):
        return _is_yolo(command)
    from lrviz.trainers.ultralytics.code.script import read_script

    script = read_script(read_source(command.program), _describe_command(command))
    return bool(script.stages or script.unreached)


def _describe_command(command: Command) -> Launch:
    return Launch(records=[StartedByCommand(command, _package_root(command))])


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    found = _describe_command(command)
    if _is_yolo(command):
        document, problems = read_arguments(command, given.over(found))
    else:
        document, problems = read_document(command.program), []
        if flags.refusal and not flags.is_stock:
            message = f"{command.program} refuses its arguments ({flags.refusal})"
            problems.append(refused_command(command.span(), message, basis=Basis.PROVEN))
    tree = load(document, given.over(found))
    traits = find_traits(document.source, given.over(found))
    choice = choose(tree.document, given.over(found), traits)
    asks_to_resume = tree.root.get("resume")
    if not given.checkpoint:
        found = found.over(read_start(tree, command, given, choice))
        tree = load(document, given.over(found))  # with what the checkpoint supplies
    if not tree.root.get("resume"):
        found = found.over(_read_outputs(tree, traits, command, given))
    problems += (*found.problems, *_device_problems(tree, command, given, choice))
    found = replace(found, problems=problems)
    if given.over(found).checkpoint:
        found = found.over(Launch(records=[describe_checkpoints(tree)]))
    else:
        output = _find_output(tree, command, choice)
        repeated = (
            () if asks_to_resume else find_interrupted_run(tree, output and output.path, given)
        )
        found = found.over(Launch(records=[output] if output else [], problems=[*repeated]))
    if _is_yolo(command) and not (tree.root.get("data") or any(p.blocks for p in problems)):
        found = found.over(_default_data(tree, command, problems))
    return document, _with_earlier_samples(document, command, given, found, traits)


def _read_outputs(tree: Tree, traits: Traits, command: Command, given: Launch) -> Launch:
    """Note the folders of each call of train(), and whether an earlier launch has the first."""
    calls = [tree.root, *(stage.keywords for stage in traits.stages[1:])]
    outputs = [output for arguments in calls for output in list_outputs(arguments, given)]
    problems = find_overwriting(outputs[0], command, given) if outputs else []
    return Launch(records=outputs, problems=problems)


def _package_root(command: Command) -> Path | None:
    """A script imports what lies beside it. An editable install shows only as the checkout here."""
    beside = [] if _is_yolo(command) else [Path(command.program).resolve().parent]
    folders = (*beside, *search_path(command), command.folder, *command.folder.parents)
    return next(filter(holds_package, folders), None)


def _find_output(tree: Tree, command: Command, choice: ChosenRelease) -> Destination | None:
    """Find the folder in which a new run makes its own, as `get_save_dir` does."""
    project, name = tree.root.get("project") or "", tree.root.get("name") or "train"
    if not (isinstance(project, str) and isinstance(name, str)) or tree.root.get("save_dir"):
        return None
    project = "" if is_empty(project) else project
    runs = read_folder_setting("runs", command.variables) / (task_of(tree.root) or "detect")
    disk = choice.traits.disk
    folder = disk.folder / runs / project
    if project and choice.possible.first < releases.PROJECT_UNDER_RUNS:
        # Some of the releases before it already put a path with a slash under runs.
        is_sure = choice.release < releases.PROJECT_UNDER_RUNS and len(Path(project).parts) == 1
        if is_sure:
            folder = disk.folder / project
        elif not find_write_obstacle(disk.folder / project):
            return None
    # Without exist_ok, a name that is taken gets a number.
    folder = folder / name if tree.root.get("exist_ok") is True else (folder / name).parent
    return Destination(folder, tree.place("project") if project else command.span(), "project")


def _names_gpu(device: object) -> bool:
    """Tell whether `select_device` insists on CUDA. For -1 it falls back to the CPU."""
    if isinstance(device, UnknownValue):
        return False
    text = re.sub(r"cuda:|[][()' ]", "", str(device).lower())
    return bool(re.fullmatch(r"cuda|\d+(,\d+)*,?", text))


def _device_problems(
    tree: Tree, command: Command, given: Launch, choice: ChosenRelease
) -> Iterator[Problem]:
    device, span = tree.root.get("device"), tree.place("device")
    gpus = value_of(given.gpus) or devices_in(device)
    is_limited = "CUDA_VISIBLE_DEVICES" in command.variables and not given.gpus
    visible = (command.visible_gpus or 0) if is_limited else 0
    if re.fullmatch(r"(?i)gpu:?\d*|cuda\d+|auto|all", str(device)):
        yield refused_command(span, f"there is no device {device}", "write its number, such as 0")
    elif _names_gpu(device) and (lack := without_cuda(span, given, ", or set device to cpu")):
        yield from lack
    elif command.processes not in (1, gpus, None):
        message = f"the launcher starts {command.processes} processes, but device names {gpus}"
        yield uncertain_schedule("device", message, "leave the launcher out: the trainer has one")
    elif (
        is_limited
        and not isinstance(device, UnknownValue)
        and visible < len(re.findall(r"\d+", str(device)))
        and choice.release >= releases.OBEYS_VISIBLE_DEVICES
    ):
        message = (
            f"device names {format_count(gpus, 'GPU')}, and CUDA_VISIBLE_DEVICES only {visible}"
        )
        doubt = choice.if_since(releases.OBEYS_VISIBLE_DEVICES)
        yield refused_command(span, message, depends_on=doubt)
    elif visible > 1 and device in (None, ""):
        message = f"without device, the trainer uses one of the {visible} visible GPUs"
        change = Proposal({"device": list(range(visible))})
        span = command.span("CUDA_VISIBLE_DEVICES")
        yield misleading_command(span, message, "name them all in device", proposal=change)


def _default_data(tree: Tree, command: Command, problems: Sequence[Problem]) -> Launch:
    name = _DEFAULT_DATA.get(task_of(tree.root) or "detect")
    if name is None:
        return Launch()
    found = Launch(overrides={"data": f"{name}.yaml"})
    if any(each.rule == unexpected_start.id and each.severity == "error" for each in problems):
        return found  # a resume that fails is the cause, and its error says so
    message = f"without data=, the trainer downloads the few images of {name} and trains on those"
    problem = misleading_command(command.span(), message, "add data=FILE")
    return replace(found, problems=[problem])


def _with_earlier_samples(
    document: Document, command: Command, given: Launch, found: Launch, traits: Traits
) -> Launch:
    """A resume may be given other data than the first launch had."""
    checkpoint, launch = found.checkpoint, given.over(found)
    old = checkpoint.saved.get("data") if checkpoint else None
    if not (checkpoint and isinstance(old, str)) or given.samples:
        return found
    with suppress(LrvizError, OSError):
        if not os.path.samefile(old, str(load(document, launch).root.get("data"))):
            tree = load(document, replace(launch, overrides={**launch.overrides, "data": old}))
            if samples := count_data(tree, launch, traits, command.variables).samples:
                before = {**checkpoint.before, "samples": samples.value}
                return replace(found, checkpoint=checkpoint._replace(before=before))
    return found


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    edits_saved_key = bool(proposal.keys.keys() & (DEFAULTS.keys() - {"batch"}))
    if is_restart(plan.launch) and edits_saved_key and not proposal.keeps_curve:
        proposal = proposal._replace(starts_new_schedule=True)  # the checkpoint would undo the edit
    changes: dict[str, Any] = {"resume": None} if proposal.starts_new_schedule else {}
    if proposal.starts_new_schedule and (checkpoint := plan.launch.checkpoint):
        changes |= {"model": checkpoint.path, "data": plan.root.get("data")}
    for key, option in plan.trainer.stand_ins.items():
        if value := proposal.options.get(option):
            changes[key] = list(range(value)) if option == "gpus" else value
    traits = plan.traits_as(Traits)
    return rewritten(command, traits, {**changes, **proposal.keys}) if _is_yolo(command) else None


STARTER = Starter(read, retype, packages=("ultralytics",), recognises=recognises)
