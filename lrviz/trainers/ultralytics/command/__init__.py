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
from lrviz.trainers.common.command.processes import check_cuda_build
from lrviz.trainers.common.command.starter import Starter
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    misleading_command,
    refused_command,
    unexpected_start,
)
from lrviz.trainers.ultralytics.checkpoints import read_model_or_resume
from lrviz.trainers.ultralytics.code.package import holds_package
from lrviz.trainers.ultralytics.code.stage import StartedByCommand
from lrviz.trainers.ultralytics.code.traits import Traits, find_traits
from lrviz.trainers.ultralytics.command.arguments import read_arguments, rewrite_arguments
from lrviz.trainers.ultralytics.command.foresight import list_outputs
from lrviz.trainers.ultralytics.command.interrupted import (
    describe_checkpoints,
    find_interrupted_run,
)
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose_release
from lrviz.trainers.ultralytics.config.dataset import read_folder_setting
from lrviz.trainers.ultralytics.config.loading import load
from lrviz.trainers.ultralytics.config.reading import is_restart
from lrviz.trainers.ultralytics.data import count_data
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, count_devices, find_task, is_empty
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.folders import find_write_obstacle
from lrviz.workspace.installed import list_search_path

_DEFAULT_DATA = {"detect": "coco8", "segment": "coco8-seg", "pose": "coco8-pose", "obb": "dota8"}


def _is_yolo(command: Command) -> bool:
    return os.path.basename(command.program) in ("yolo", "ultralytics")


def recognises(command: Command) -> bool:
    """Tell whether a command is `yolo`, or a Python script that trains with Ultralytics."""
    if not (command.program.endswith(".py") and os.path.isfile(command.program)):
        return _is_yolo(command)
    from lrviz.trainers.ultralytics.code.script import read_script

    script = read_script(read_source(command.program), _describe_command(command))
    return bool(script.stages or script.unreached)


def _describe_command(command: Command) -> Launch:
    """Make a launch that records only the command, and where the package that it imports is."""
    return Launch(records=[StartedByCommand(command, _find_package_root(command))])


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    """Return the trainer's arguments, and what the command and the disk say about the launch.

    `flags` are a script's parsed arguments, and `given` holds lrviz's own options.
    """
    launch = _describe_command(command)
    document, problems = _read_document(command, flags, given.over(launch))
    tree = load(document, given.over(launch))
    traits = find_traits(document.source, given.over(launch))
    chosen = choose_release(tree.document, given.over(launch), traits)
    asks_to_resume = tree.root.get("resume")
    if not given.checkpoint:
        launch = launch.over(read_model_or_resume(tree, command, given, chosen))
        tree = load(document, given.over(launch))  # with what the checkpoint supplies
    if not tree.root.get("resume"):
        launch = launch.over(_read_outputs(tree, traits, command, given))
    problems += (*launch.problems, *_check_device(tree, command, given, chosen))
    launch = replace(launch, problems=problems)

    if given.checkpoint or launch.checkpoint:
        launch = launch.over(Launch(records=[describe_checkpoints(tree)]))
    else:
        output = _find_output(tree, command, chosen)
        if output:
            launch = launch.over(Launch(records=[output]))
        if not asks_to_resume:
            interrupted = find_interrupted_run(tree, output.path if output else None, given)
            launch = launch.over(Launch(problems=list(interrupted)))

    is_blocked = any(problem.blocks for problem in problems)
    if _is_yolo(command) and not tree.root.get("data") and not is_blocked:
        launch = launch.over(_use_sample_data(tree, command, problems))
    return document, _add_earlier_samples(document, command, given, launch, traits)


def _read_document(
    command: Command, flags: Flags, launch: Launch
) -> tuple[Document, list[Problem]]:
    """Read the words of `yolo`, or else the script, and report arguments that it refuses."""
    if _is_yolo(command):
        return read_arguments(command, launch)
    document = read_document(command.program)
    if flags.refusal and not flags.is_stock:
        message = f"{command.program} refuses its arguments ({flags.refusal})"
        return document, [refused_command(command.span(), message, basis=Basis.PROVEN)]
    return document, []


def _read_outputs(tree: Tree, traits: Traits, command: Command, given: Launch) -> Launch:
    """Note the folders of each call of train(), and whether an earlier launch has the first."""
    calls = [tree.root, *(stage.keywords for stage in traits.stages[1:])]
    outputs = [output for arguments in calls for output in list_outputs(arguments, given)]
    problems = find_overwriting(outputs[0], command, given) if outputs else []
    return Launch(records=outputs, problems=problems)


def _find_package_root(command: Command) -> Path | None:
    """Find the folder from which the command imports `ultralytics`, if it is on this machine.

    A script first imports what lies beside it. An editable install is not on the search path,
    so the working folder and its parents are tried last.
    """
    script_folder = [] if _is_yolo(command) else [Path(command.program).resolve().parent]
    folders = (*script_folder, *list_search_path(command), command.folder, *command.folder.parents)
    return next(filter(holds_package, folders), None)


def _find_output(tree: Tree, command: Command, chosen: ChosenRelease) -> Destination | None:
    """Find the folder in which a new run makes its own, as `get_save_dir` does. None if unsure."""
    project = tree.root.get("project") or ""
    name = tree.root.get("name") or "train"
    if not (isinstance(project, str) and isinstance(name, str)) or tree.root.get("save_dir"):
        return None
    if is_empty(project):
        project = ""
    runs = read_folder_setting("runs", command.variables) / (find_task(tree.root) or "detect")
    working_folder = chosen.traits.disk.folder
    project_folder = working_folder / runs / project
    if project and chosen.possible.first < releases.PROJECT_UNDER_RUNS:
        # Some of the releases before it already put a path with a slash under runs.
        if chosen.release < releases.PROJECT_UNDER_RUNS and len(Path(project).parts) == 1:
            project_folder = working_folder / project
        elif not find_write_obstacle(working_folder / project):
            return None
    folder = project_folder / name
    if tree.root.get("exist_ok") is not True:
        folder = folder.parent  # a name that is taken gets a number
    span = tree.place("project") if project else command.span()
    return Destination(folder, span, "project")


def _names_gpu(device: object) -> bool:
    """Tell whether `select_device` insists on CUDA. For -1 it falls back to the CPU."""
    if isinstance(device, UnknownValue):
        return False
    text = re.sub(r"cuda:|[][()' ]", "", str(device).lower())
    return bool(re.fullmatch(r"cuda|\d+(,\d+)*,?", text))


def _check_device(
    tree: Tree, command: Command, given: Launch, chosen: ChosenRelease
) -> Iterator[Problem]:
    """Report the first way in which `device` does not fit this machine or the launcher."""
    device = tree.root.get("device")
    span = tree.place("device")
    if re.fullmatch(r"(?i)gpu:?\d*|cuda\d+|auto|all", str(device)):
        yield refused_command(span, f"there is no device {device}", "write its number, such as 0")
        return
    if _names_gpu(device):
        cuda_problems = check_cuda_build(span, given, ", or set device to cpu")
        if cuda_problems:
            yield from cuda_problems
            return
    gpus = value_of(given.gpus) or count_devices(device)
    if command.processes not in (1, gpus, None):
        message = f"the launcher starts {command.processes} processes, but device names {gpus}"
        yield uncertain_schedule(
            "device", message, "leave the launcher out: the trainer starts its own processes"
        )
    elif "CUDA_VISIBLE_DEVICES" in command.variables and not given.gpus:
        yield from _check_visible_gpus(tree, command, gpus, chosen)


def _check_visible_gpus(
    tree: Tree, command: Command, gpus: int, chosen: ChosenRelease
) -> Iterator[Problem]:
    """Report a `device` that names more GPUs than CUDA_VISIBLE_DEVICES, or leaves some idle.

    `gpus` is the number that the trainer would use.
    """
    device = tree.root.get("device")
    visible = command.visible_gpus or 0
    named = 0 if isinstance(device, UnknownValue) else len(re.findall(r"\d+", str(device)))
    if visible < named and chosen.release >= releases.OBEYS_VISIBLE_DEVICES:
        message = (
            f"device names {format_count(gpus, 'GPU')}, and CUDA_VISIBLE_DEVICES only {visible}"
        )
        condition = chosen.condition_since(releases.OBEYS_VISIBLE_DEVICES)
        yield refused_command(tree.place("device"), message, depends_on=condition)
    elif visible > 1 and device in (None, ""):
        message = f"without device, the trainer uses one of the {visible} visible GPUs"
        proposal = Proposal({"device": list(range(visible))})
        span = command.span("CUDA_VISIBLE_DEVICES")
        yield misleading_command(span, message, "name them all in device", proposal=proposal)


def _use_sample_data(tree: Tree, command: Command, problems: Sequence[Problem]) -> Launch:
    """Set `data` to the tiny dataset that `yolo` falls back on, and warn about that.

    The warning is left out if one of the `problems` found so far says the same.
    """
    dataset = _DEFAULT_DATA.get(find_task(tree.root) or "detect")
    if dataset is None:
        return Launch()
    overrides = {"data": f"{dataset}.yaml"}
    has_failed_resume = any(
        problem.rule == unexpected_start.id and problem.severity == "error" for problem in problems
    )
    if has_failed_resume:
        return Launch(overrides=overrides)
    message = (
        f"without data=, the trainer downloads the few images of {dataset} and trains on those"
    )
    warning = misleading_command(command.span(), message, "add data=FILE")
    return Launch(overrides=overrides, problems=[warning])


def _add_earlier_samples(
    document: Document, command: Command, given: Launch, launch: Launch, traits: Traits
) -> Launch:
    """Return `launch` with the first launch's sample count, if it resumes on other data.

    The count goes into `checkpoint.before`. Nothing is added if the old data cannot be counted.
    """
    checkpoint = launch.checkpoint
    if checkpoint is None or given.samples:
        return launch
    old_data = checkpoint.saved.get("data")
    if not isinstance(old_data, str):
        return launch
    merged = given.over(launch)
    with suppress(LrvizError, OSError):
        new_data = str(load(document, merged).root.get("data"))
        if os.path.samefile(old_data, new_data):
            return launch
        old_tree = load(document, replace(merged, overrides={**merged.overrides, "data": old_data}))
        samples = count_data(old_tree, merged, traits, command.variables).samples
        if samples:
            before = {**checkpoint.before, "samples": samples.value}
            return replace(launch, checkpoint=checkpoint._replace(before=before))
    return launch


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    """Return the arguments of `yolo` with a proposed fix applied, or None for a script."""
    if not _is_yolo(command):
        return None
    edits_saved_key = bool(proposal.keys.keys() & (DEFAULTS.keys() - {"batch"}))
    if is_restart(plan.launch) and edits_saved_key and not proposal.keeps_curve:
        proposal = proposal._replace(starts_new_schedule=True)  # the checkpoint would undo the edit
    changes: dict[str, Any] = {}
    if proposal.starts_new_schedule:
        changes["resume"] = None
        if checkpoint := plan.launch.checkpoint:
            changes["model"] = checkpoint.path
            changes["data"] = plan.root.get("data")
    for key, option in plan.trainer.stand_ins.items():
        if value := proposal.options.get(option):
            changes[key] = list(range(value)) if option == "gpus" else value
    return rewrite_arguments(command, plan.traits_as(Traits), {**changes, **proposal.keys})


STARTER = Starter(read, retype, packages=("ultralytics",), recognises=recognises)
