"""The checkpoint that Runner.load_or_resume would go on from, and the launch that it tells of."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrviz.config import read_source
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin, Problem
from lrviz.trainers.common.command.foresight import (
    OutputFolder,
    find_future_checkpoint,
    find_overwriting,
)
from lrviz.trainers.common.command.progress import Checkpoints, FromScratch
from lrviz.trainers.common.rules.launch_kinds import unexpected_start, unusable_checkpoint
from lrviz.trainers.openmmlab.checkpoints import (
    check_initial_weights,
    get_saved_part,
    parse_saved_config,
    read_progress,
    read_saved_count,
    require_local_file,
)
from lrviz.trainers.openmmlab.code.torch_load import MMENGINE, open_as_library
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.command import OPTIONS, StartedConfig
from lrviz.trainers.openmmlab.foresight import NUMBERED, describe_mmengine_output
from lrviz.trainers.openmmlab.mmengine.checkpoints.state import GROUPS, STATES
from lrviz.workspace.command import Command, list_flag_values, with_flag

# The value of --resume: a path, "auto" for the bare flag, or None without it. MMRotate's is a
# switch, which replaces the config's `resume` and keeps its `load_from`.
ResumeFlag = str | bool | None

_MARKER = "last_checkpoint"  # a file in the work folder, with the path of the latest checkpoint
_HAS_SCHEDULERS = re.compile(r"param_scheduler = (?!None)")
_STATE_OWNERS = {GROUPS: "optimizer", STATES: "schedulers"}


def read(command: Command, given: Launch, start: StartedConfig, flag: ResumeFlag) -> Launch:
    """Find where the launch starts, and note its work folder and the checkpoints in it."""
    output = describe_mmengine_output(start.work_dir)
    checkpoints = Checkpoints(
        patterns=NUMBERED,
        read_progress=read_progress,
        resume=lambda path: _propose_resume(command, flag, _name_if_needed(path, start, flag)),
        span=command.span("--resume"),
        folder=start.work_dir,
    )
    launch = _find_start(command, given, start, flag, output)
    return launch.over(Launch(records=[output, checkpoints]))


def _read_marker(work_dir: Path) -> str | None:
    """Give the path that the work folder's last_checkpoint file holds, if there is one."""
    marker = work_dir / _MARKER
    return read_source(marker).text.strip() if os.path.isfile(marker) else None


def _name_if_needed(path: Path, start: StartedConfig, flag: ResumeFlag) -> str:
    """Give a checkpoint's path to put after --resume, or "" if the bare flag would find it."""
    latest = _read_marker(start.work_dir)
    is_latest = latest and os.path.isfile(latest) and path.samefile(latest)
    takes_load_from = type(flag) is bool and start.root.get("load_from")
    return "" if is_latest and not takes_load_from else str(path)


def _find_start(
    command: Command,
    given: Launch,
    start: StartedConfig,
    flag: ResumeFlag,
    output: OutputFolder,
) -> Launch:
    """Find the checkpoint that the launch resumes, or note that it trains from scratch."""
    latest = _read_marker(start.work_dir)
    named = start.root.get("load_from")
    if isinstance(flag, str):
        named = None if flag == "auto" else flag
    resumes = start.root.get("resume") if flag is None else flag
    if not resumes:
        weights = check_initial_weights(named, command, given, MMENGINE)
        from_scratch = FromScratch("--resume", start.work_dir / _MARKER)
        problems = find_overwriting(output, command, given)
        return weights.over(Launch(records=[from_scratch], problems=problems))

    wanted = require_local_file(named) if named else start.work_dir / "*.pth"
    # An earlier launch of the same job may save the checkpoint.
    if foreseen := find_future_checkpoint(wanted, given):
        return Launch(checkpoint=foreseen.checkpoint)
    path = named or latest
    if path is None:
        return _report_missing_marker(command, start.work_dir, flag)
    path = require_local_file(path)
    span = command.span("--resume")
    opened, problems = open_as_library(MMENGINE, path, span, command, given)
    if opened is None:
        # The marker holds an absolute path, which goes stale when the folder is moved.
        moved = start.work_dir / Path(path).name
        if not (named or os.path.exists(path)) and os.path.isfile(moved):
            remedy = f"{start.work_dir / _MARKER} names the folder's old place: resume from {moved}"
            proposal = _propose_resume(command, flag, str(moved))
            problems = [problem._replace(remedy=remedy, proposal=proposal) for problem in problems]
        return Launch(problems=problems)
    checkpoint = _read_checkpoint(path, opened.contents)
    problems += _check_state(path, opened.contents, checkpoint, span)
    return Launch(checkpoint=checkpoint, problems=problems)


def _report_missing_marker(command: Command, work_dir: Path, flag: ResumeFlag) -> Launch:
    """Warn if a bare --resume passes over checkpoints, because no last_checkpoint names them."""
    newest = max(work_dir.glob("*.pth"), key=lambda path: path.lstat().st_mtime, default=None)
    if newest is None:  # a job script has --resume from its first launch on
        return Launch()
    message = (
        f"there is no {work_dir / _MARKER}, "
        f"so the run starts from scratch and ignores {newest.name}"
    )
    proposal = _propose_resume(command, flag, str(newest))
    problem = unexpected_start(command.span("--resume"), message, "name it", proposal=proposal)
    return Launch(problems=[problem])


def _check_state(
    path: str, contents: Mapping[str, Any], checkpoint: Checkpoint | None, span: Span
) -> list[Problem]:
    """Report a file that lacks the progress, the optimizer or the schedulers that a resume needs.

    `checkpoint` is None if the file holds only weights.
    """
    proposal = Proposal(starts_new_schedule=True, weights=path)
    if checkpoint is None:
        message = f"{path} holds only weights, and nothing to resume from"
        remedy = "to start from them, give it as load_from and do not resume"
        return [unusable_checkpoint(span, message, remedy, proposal=proposal)]
    lacking = [name for name in _STATE_OWNERS if name not in checkpoint.saved]
    if not lacking:
        return []
    if lacking == [STATES] and not _HAS_SCHEDULERS.search(str(contents["meta"].get("cfg"))):
        return []  # the run that saved it had no schedulers
    owners = " or the ".join(_STATE_OWNERS[name] for name in lacking)
    message = (
        f"{path} has no state of the {owners}, "
        "so the rate does not continue the first launch's curve"
    )
    remedy = (
        "resume from an epoch_N.pth or iter_N.pth that was saved with that state; "
        "to train a new schedule from these weights, give it as load_from and do not resume"
    )
    return [unexpected_start(span, message, remedy, proposal=proposal, on_curve=True)]


def _propose_resume(command: Command, flag: ResumeFlag, path: str) -> Proposal:
    """Correct the command so that it resumes from `path`, or from the latest if that is ""."""
    if not path:
        tail = with_flag(command.tail, "--resume")
    elif type(flag) is bool:  # a switch takes no path
        tail = with_flag(command.tail, "--resume")
        tail = with_flag(tail, OPTIONS, *list_flag_values(tail, OPTIONS), f"load_from={path}")
    else:
        tail = with_flag(command.tail, "--resume", path)
    return Proposal(words=command.with_tail(tail))


def _read_checkpoint(path: str, contents: Mapping[str, Any]) -> Checkpoint | None:
    """Take the progress, the state and the config from a loaded file. None for weights alone."""
    meta = get_saved_part(contents, "meta")
    epochs = read_saved_count(meta, "epoch")
    iteration = read_saved_count(meta, "iter")
    if epochs is None or iteration is None or "message_hub" not in contents:
        return None
    parts = {
        GROUPS: get_saved_part(contents, "optimizer").get(GROUPS),
        STATES: contents.get(STATES),
    }
    saved = {name: part for name, part in parts.items() if isinstance(part, list)}
    earlier = None
    if document := parse_saved_config(path, meta.get("cfg")):
        runtime = get_saved_part(contents, "message_hub", "runtime_info")
        per_epoch = (read_saved_count(runtime, "max_iters") or 0) // (
            read_saved_count(runtime, "max_epochs") or 1
        )
        per_epoch = per_epoch or iteration // max(epochs, 1) or 1
        launch = Launch(epoch_length=Given(per_epoch, Origin.DISK, path), records=[SavedConfig()])
        earlier = document, launch
    return Checkpoint(epochs, Origin.DISK, iteration, path, earlier=earlier, saved=saved)
