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
from lrviz.trainers.common.command.foresight import find_overwriting, foresee, is_written_earlier
from lrviz.trainers.common.command.progress import Checkpoints, FromScratch, Progress
from lrviz.trainers.common.command.starter import passing
from lrviz.trainers.common.rules.continuity import LAST_RATE
from lrviz.trainers.common.rules.launch_kinds import unusable_checkpoint
from lrviz.trainers.openmmlab.code.torch_load import open_with
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.config.resuming import BASE_RATE, GPUS, RESUME, iterations_key
from lrviz.trainers.openmmlab.foresight import LATEST, NUMBERED, describe_mmcv_output
from lrviz.workspace.command import Command

_LOAD_FROM = "give it as load_from and do not resume"


class Output(NamedTuple):
    folder: object
    resume_flag: str  # as the script spells it


def start_of(
    path: object, weights: object, output: Output, command: Command, given: Launch, loader: str
) -> Launch:
    """`path` is what `resume_from` holds once the command is read, and `weights` is `load_from`.

    `loader` is the library's file that loads them.
    """
    if given.checkpoint:
        return Launch()
    option = "--work_dir" if "_" in output.resume_flag else "--work-dir"
    folder = describe_mmcv_output(Path(str(output.folder)), option)
    checkpoints = Checkpoints(
        patterns=(LATEST, *NUMBERED),
        read_progress=read_progress,
        resume=lambda file: passing(command, output.resume_flag, file),
        span=command.span(output.resume_flag, "--auto-resume"),
        folder=folder.path,
    )
    found = Launch(records=[folder, checkpoints])
    if path:
        return _resumed_from(local_file(path), command, given, loader).over(found)
    fresh = initial_weights(weights, command, given, loader).over(found)
    problems = find_overwriting(folder, command, given)
    return fresh.over(Launch(records=[FromScratch(output.resume_flag)], problems=problems))


def read_progress(contents: Mapping[Any, Any]) -> Progress | None:
    meta = part_of(contents, "meta")
    epochs, iteration = count_in(meta, "epoch"), count_in(meta, "iter")
    return None if epochs is None or iteration is None else Progress(epochs, iteration)


def local_file(path: object) -> str:
    if not isinstance(path, str) or "://" in path:
        message = "the checkpoint to resume from is not a file here"
        raise LrvizError(message, "pass --resume-epoch N")
    return path


def _resumed_from(path: str, command: Command, given: Launch, loader: str) -> Launch:
    if foreseen := foresee(path, given):
        return Launch(checkpoint=foreseen.checkpoint)
    span = command.span("--resume-from", "--resume_from")
    opened, problems = open_with(loader, path, span, command, given)
    meta = part_of(opened.contents, "meta") if opened else {}
    epochs, iteration = count_in(meta, "epoch"), count_in(meta, "iter")
    if not opened or epochs is None or iteration is None:
        lack = f"{path} has no epoch and iteration to go on from"
        remedy = f"to start from its weights, {_LOAD_FROM}"
        change = Proposal(starts_new_schedule=True, weights=path)
        lacking = unusable_checkpoint(span, lack, remedy, proposal=change)
        return Launch(overrides={RESUME: None}, problems=[lacking] if opened else problems)
    groups = part_of(opened.contents, "optimizer").get("param_groups")
    document, saved = saved_config(path, meta.get("config")), dict[str, float]()
    if devices := document and document.root.find("gpu_ids"):
        saved[GPUS] = len(devices.entries)
    if not isinstance(groups, list):
        problems.append(report_lost_state(path, span, _LOAD_FROM, is_needed=False))
        groups, document = [], None
    for name, key in ((BASE_RATE, "initial_lr"), (LAST_RATE, "lr")):
        rates = [group.get(key) for group in groups if isinstance(group, dict)]
        if rates and isinstance(rates[0], float) and rates.count(rates[0]) == len(rates):
            saved[name] = rates[0]
    checkpoint = Checkpoint(epochs, Origin.DISK, iteration, path, saved=saved)
    return Launch(checkpoint=_with_earlier(checkpoint, document), problems=problems)


def initial_weights(path: object, command: Command, given: Launch, loader: str) -> Launch:
    """A fresh start dies on a `load_from` that it cannot load. The curve does not depend on it."""
    if not (path and isinstance(path, str)) or "://" in path or given.checkpoint:
        return Launch()
    if is_written_earlier(path, given):
        return Launch()
    _, problems = open_with(loader, path, command.span("load_from"), command, given)
    return Launch(problems=[problem._replace(blocks=False) for problem in problems])


def _with_earlier(checkpoint: Checkpoint, document: Document | None) -> Checkpoint:
    if document is None:
        return checkpoint
    if iterations_key(document.root):  # that runner saves an epoch of 1
        return checkpoint._replace(epochs=0, earlier=(document, Launch(records=[SavedConfig()])))
    length, rest = divmod(checkpoint.iteration or 0, checkpoint.epochs or 1)
    gpus: int | None = checkpoint.saved.get(GPUS)
    launch = Launch(
        gpus=Given(gpus, Origin.DISK, checkpoint.path) if gpus else None,
        epoch_length=Given(length, Origin.DISK, checkpoint.path) if length and not rest else None,
        records=[SavedConfig()],
    )
    return checkpoint._replace(earlier=(document, launch))


def saved_config(path: str, text: object) -> Document | None:
    """None too where the trainer has printed an object into the text."""
    if isinstance(text, str) and text.strip():
        with suppress(LrvizError):
            return read_python(Source(f"the config in {path}", text))
    return None


def part_of(contents: Any, *names: str) -> Mapping[str, Any]:
    for name in names:
        contents = contents.get(name) if isinstance(contents, dict) else None
    return contents if isinstance(contents, dict) else {}


def count_in(part: Mapping[str, Any], name: str) -> int | None:
    value = part.get(name)
    return value if type(value) is int and 0 <= value <= limits.ITERATIONS else None
