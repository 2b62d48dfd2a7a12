"""What mmcv's runner, or Det3D's copy of it, takes from a checkpoint."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document
from lrviz.config.python.loading import read_python
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Source
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin
from lrviz.trainers.common.checkpoints import report_lost_state
from lrviz.trainers.common.command.foresight import (
    find_future_checkpoint,
    find_overwriting,
    is_written_earlier,
)
from lrviz.trainers.common.command.progress import Checkpoints, FromScratch, Progress
from lrviz.trainers.common.command.starter import propose_flag
from lrviz.trainers.common.rules.continuity import LAST_RATE
from lrviz.trainers.common.rules.launch_kinds import unusable_checkpoint
from lrviz.trainers.openmmlab.code.torch_load import open_as_library
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.config.resuming import BASE_RATE, GPUS, RESUME, find_iterations_key
from lrviz.trainers.openmmlab.foresight import LATEST, NUMBERED, describe_mmcv_output
from lrviz.workspace.command import Command

_LOAD_FROM = "give it as load_from and do not resume"


class OutputOptions(NamedTuple):
    """Where a run saves its checkpoints, and how a later one resumes from them."""

    folder: object  # work_dir, as the command or the config gives it
    resume_flag: str  # as the script spells it


def read_starting_point(
    resume_from: object,
    load_from: object,
    output: OutputOptions,
    command: Command,
    given: Launch,
    loader: str,
) -> Launch:
    """Find whether a run resumes or starts from scratch, and return what that adds to its launch.

    `resume_from` and `load_from` are these keys' values once the command is read. `loader` is the
    library's file that loads checkpoints. A checkpoint in `given`, lrviz's own options, wins.
    """
    if given.checkpoint:
        return Launch()
    option = "--work_dir" if "_" in output.resume_flag else "--work-dir"
    folder = describe_mmcv_output(Path(str(output.folder)), option)
    checkpoints = Checkpoints(
        patterns=(LATEST, *NUMBERED),
        read_progress=read_progress,
        resume=lambda file: propose_flag(command, output.resume_flag, file),
        span=command.span(output.resume_flag, "--auto-resume"),
        folder=folder.path,
    )
    launch = Launch(records=[folder, checkpoints])
    if resume_from:
        path = require_local_file(resume_from)
        return _read_checkpoint(path, command, given, loader).over(launch)
    launch = check_initial_weights(load_from, command, given, loader).over(launch)
    problems = find_overwriting(folder, command, given)
    return launch.over(Launch(records=[FromScratch(output.resume_flag)], problems=problems))


def read_progress(contents: Mapping[Any, Any]) -> Progress | None:
    """Read the epoch and the iteration from a checkpoint's contents. None if it lacks either."""
    meta = get_saved_part(contents, "meta")
    epochs = read_saved_count(meta, "epoch")
    iteration = read_saved_count(meta, "iter")
    if epochs is None or iteration is None:
        return None
    return Progress(epochs, iteration)


def require_local_file(path: object) -> str:
    """Return a checkpoint's path as it is. Raise LrvizError if it is a URL, or is not text."""
    if not isinstance(path, str) or "://" in path:
        message = "the checkpoint to resume from is not a file here"
        raise LrvizError(message, "pass --resume-epoch N")
    return path


def _read_checkpoint(path: str, command: Command, given: Launch, loader: str) -> Launch:
    """Read the checkpoint that a run resumes from, and return it in a launch with its problems.

    `loader` is the library's file that loads checkpoints.
    """
    # An earlier launch of the same shell script may write the checkpoint.
    if foreseen := find_future_checkpoint(path, given):
        return Launch(checkpoint=foreseen.checkpoint)
    span = command.span("--resume-from", "--resume_from")
    file, problems = open_as_library(loader, path, span, command, given)
    if not file:
        return Launch(overrides={RESUME: None}, problems=problems)
    meta = get_saved_part(file.contents, "meta")
    epochs = read_saved_count(meta, "epoch")
    iteration = read_saved_count(meta, "iter")
    if epochs is None or iteration is None:
        message = f"{path} has no epoch and iteration to resume from"
        remedy = f"to start from its weights, {_LOAD_FROM}"
        proposal = Proposal(starts_new_schedule=True, weights=path)
        problem = unusable_checkpoint(span, message, remedy, proposal=proposal)
        return Launch(overrides={RESUME: None}, problems=[problem])
    saved: dict[str, float] = {}
    document = parse_saved_config(path, meta.get("config"))
    if document and (gpu_ids := document.root.find("gpu_ids")):
        saved[GPUS] = len(gpu_ids.entries)
    groups = get_saved_part(file.contents, "optimizer").get("param_groups")
    if isinstance(groups, list):
        saved |= _read_common_rates(groups)
    else:
        problems.append(report_lost_state(path, span, _LOAD_FROM, is_needed=False))
        document = None  # without the optimizer's state, the earlier rates do not come back
    checkpoint = Checkpoint(epochs, Origin.DISK, iteration=iteration, path=path, saved=saved)
    return Launch(checkpoint=_with_earlier_launch(checkpoint, document), problems=problems)


def _read_common_rates(groups: list[Any]) -> dict[str, float]:
    """Read the base rate and the last rate of saved param_groups, each if all groups share it."""
    common = {}
    for name, key in ((BASE_RATE, "initial_lr"), (LAST_RATE, "lr")):
        rates = [group.get(key) for group in groups if isinstance(group, dict)]
        if rates and isinstance(rates[0], float) and rates.count(rates[0]) == len(rates):
            common[name] = rates[0]
    return common


def check_initial_weights(path: object, command: Command, given: Launch, loader: str) -> Launch:
    """Try to open the `load_from` file at `path`, and return a launch with its problems.

    A run from scratch dies on weights that it cannot load, but its curve does not depend on them.
    `loader` is the library's file that loads checkpoints.
    """
    if not (path and isinstance(path, str)) or "://" in path or given.checkpoint:
        return Launch()
    if is_written_earlier(path, given):
        return Launch()
    _, problems = open_as_library(loader, path, command.span("load_from"), command, given)
    return Launch(problems=[problem._replace(blocks=False) for problem in problems])


def _with_earlier_launch(checkpoint: Checkpoint, document: Document | None) -> Checkpoint:
    """Add to a checkpoint the launch that wrote it, given the config that is saved in it."""
    if document is None:
        return checkpoint
    if find_iterations_key(document.root):  # that runner saves an epoch of 1
        return checkpoint._replace(epochs=0, earlier=(document, Launch(records=[SavedConfig()])))
    length, remainder = divmod(checkpoint.iteration or 0, checkpoint.epochs or 1)
    gpus: int | None = checkpoint.saved.get(GPUS)
    launch = Launch(
        gpus=Given(gpus, Origin.DISK, checkpoint.path) if gpus else None,
        epoch_length=Given(length, Origin.DISK, checkpoint.path)
        if length and not remainder
        else None,
        records=[SavedConfig()],
    )
    return checkpoint._replace(earlier=(document, launch))


def parse_saved_config(path: str, text: object) -> Document | None:
    """Parse the config's text that the checkpoint at `path` holds.

    Return None if there is none, or if it is not Python because the trainer has printed an object.
    """
    if isinstance(text, str) and text.strip():
        with suppress(LrvizError):
            return read_python(Source(f"the config in {path}", text))
    return None


def get_saved_part(contents: Any, *names: str) -> Mapping[str, Any]:
    """Follow `names` through a checkpoint's nested dicts. Return {} if no dict is there."""
    for name in names:
        contents = contents.get(name) if isinstance(contents, dict) else None
    return contents if isinstance(contents, dict) else {}


def read_saved_count(part: Mapping[str, Any], name: str) -> int | None:
    """Return a checkpoint's epoch or iteration count `name`, or None if it is no valid count."""
    value = part.get(name)
    return value if type(value) is int and 0 <= value <= limits.ITERATIONS else None
