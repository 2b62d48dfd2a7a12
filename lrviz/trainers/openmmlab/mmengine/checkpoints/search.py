"""The checkpoint that Runner.load_or_resume would go on from, and the launch that it tells of."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lrviz.config import read_source
from lrviz.findings import Proposal
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin
from lrviz.trainers.common.command.foresight import OutputFolder, find_overwriting, foresee
from lrviz.trainers.common.command.progress import Checkpoints, FromScratch
from lrviz.trainers.common.rules.launch_kinds import unexpected_start, unusable_checkpoint
from lrviz.trainers.openmmlab.checkpoints import (
    count_in,
    initial_weights,
    local_file,
    part_of,
    read_progress,
    saved_config,
)
from lrviz.trainers.openmmlab.code.torch_load import MMENGINE, open_with
from lrviz.trainers.openmmlab.code.training import SavedConfig
from lrviz.trainers.openmmlab.command import OPTIONS, StartedConfig
from lrviz.trainers.openmmlab.foresight import NUMBERED, describe_mmengine_output
from lrviz.trainers.openmmlab.mmengine.checkpoints.state import GROUPS, STATES
from lrviz.workspace.command import Command, flag_values, with_flag

_MARKER = "last_checkpoint"
_HAS_SCHEDULERS = re.compile(r"param_scheduler = (?!None)")


def read(command: Command, given: Launch, start: StartedConfig, flag: str | bool | None) -> Launch:
    """`flag` is --resume. As a switch, MMRotate's, it replaces `resume` and keeps `load_from`."""
    output = describe_mmengine_output(start.work_dir)
    checkpoints = Checkpoints(
        patterns=NUMBERED,
        read_progress=read_progress,
        resume=lambda path: _resuming(command, flag, _name_if_needed(path, start, flag)),
        span=command.span("--resume"),
        folder=start.work_dir,
    )
    found = _find_start(command, given, start, flag, output)
    return found.over(Launch(records=[output, checkpoints]))


def _read_marker(folder: Path) -> str | None:
    marker = folder / _MARKER
    return read_source(marker).text.strip() if os.path.isfile(marker) else None


def _name_if_needed(path: Path, start: StartedConfig, flag: str | bool | None) -> str:
    """Give no name where a bare --resume finds this checkpoint."""
    marked = _read_marker(start.work_dir)
    is_marked = marked and os.path.isfile(marked) and path.samefile(marked)
    takes_load_from = type(flag) is bool and start.root.get("load_from")
    return "" if is_marked and not takes_load_from else str(path)


def _find_start(
    command: Command,
    given: Launch,
    start: StartedConfig,
    flag: str | bool | None,
    output: OutputFolder,
) -> Launch:
    marker, span = start.work_dir / _MARKER, command.span("--resume")
    latest = _read_marker(start.work_dir)
    named = start.root.get("load_from")
    if isinstance(flag, str):
        named = None if flag == "auto" else flag
    if not (start.root.get("resume") if flag is None else flag):
        fresh = initial_weights(named, command, given, MMENGINE)
        problems = find_overwriting(output, command, given)
        return fresh.over(Launch(records=[FromScratch("--resume", marker)], problems=problems))
    wanted = local_file(named) if named else start.work_dir / "*.pth"
    if foreseen := foresee(wanted, given):
        return Launch(checkpoint=foreseen.checkpoint)
    path = named or latest
    if path is None:
        newest = max(start.work_dir.glob("*.pth"), key=lambda p: p.lstat().st_mtime, default=None)
        if newest is None:  # a job script has --resume from its first launch on
            return Launch()
        message = f"there is no {marker}, so this starts afresh and passes over {newest.name}"
        mended = _resuming(command, flag, str(newest))
        return Launch(problems=[unexpected_start(span, message, "name it", proposal=mended)])
    path = local_file(path)
    opened, problems = open_with(MMENGINE, path, span, command, given)
    if opened is None:
        # The marker holds an absolute path, which goes stale when the folder is moved.
        moved = start.work_dir / Path(path).name
        if not (named or os.path.exists(path)) and os.path.isfile(moved):
            remedy = f"{marker} names the folder's old place: resume from {moved}"
            mended = _resuming(command, flag, str(moved))
            problems = [each._replace(remedy=remedy, proposal=mended) for each in problems]
        return Launch(problems=problems)
    checkpoint = _progress(path, opened.contents, given)
    if checkpoint is None:
        message = f"{path} holds only weights, and nothing to resume from"
        remedy = "to start from them, give it as load_from and do not resume"
        change = Proposal(starts_new_schedule=True, weights=path)
        problems.append(unusable_checkpoint(span, message, remedy, proposal=change))
    elif lacking := [name for name in (GROUPS, STATES) if name not in checkpoint.saved]:
        what = " or the ".join({GROUPS: "optimizer", STATES: "schedulers"}[n] for n in lacking)
        if lacking != [STATES] or _HAS_SCHEDULERS.search(str(opened.contents["meta"].get("cfg"))):
            message = f"{path} has no state of the {what}, so the rate leaves the first curve"
            remedy = (
                "resume from an epoch_N.pth or iter_N.pth that was saved with that state; "
                "to train a new schedule from these weights, give it as load_from and do not resume"
            )
            change = Proposal(starts_new_schedule=True, weights=path)
            problems.append(unexpected_start(span, message, remedy, proposal=change, on_curve=True))
    return Launch(checkpoint=checkpoint, problems=problems)


def _resuming(command: Command, flag: str | bool | None, path: str) -> Proposal:
    tail = with_flag(command.tail, "--resume", *([path] if path and type(flag) is not bool else []))
    if path and type(flag) is bool:
        tail = with_flag(tail, OPTIONS, *flag_values(tail, OPTIONS), f"load_from={path}")
    return Proposal(words=command.with_tail(tail))


def _progress(path: str, contents: Mapping[str, Any], given: Launch) -> Checkpoint | None:
    meta, run = part_of(contents, "meta"), part_of(contents, "message_hub", "runtime_info")
    epochs, iteration = count_in(meta, "epoch"), count_in(meta, "iter")
    if epochs is None or iteration is None or "message_hub" not in contents:
        return None
    parts = {GROUPS: part_of(contents, "optimizer").get(GROUPS), STATES: contents.get(STATES)}
    saved = {name: part for name, part in parts.items() if isinstance(part, list)}
    earlier = None
    if document := saved_config(path, meta.get("cfg")):
        length = (count_in(run, "max_iters") or 0) // (count_in(run, "max_epochs") or 1)
        length = length or iteration // max(epochs, 1) or 1
        launch = Launch(epoch_length=Given(length, Origin.DISK, path), records=[SavedConfig()])
        earlier = document, launch
    return Checkpoint(epochs, Origin.DISK, iteration, path, earlier=earlier, saved=saved)
