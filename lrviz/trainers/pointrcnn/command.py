"""The command line of tools/train_rcnn.py, its checkpoint, and the frames that it keeps."""

import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Origin, Plan
from lrviz.trainers.common.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
    unusable_data,
)
from lrviz.trainers.common.length import unshared_batch
from lrviz.trainers.common.processes import without_gpu
from lrviz.trainers.common.reader import literal_or_text
from lrviz.trainers.common.starter import (
    Starter,
    open_model_state,
    passing,
    saved_progress,
    unusable_counts,
    unused_path,
)
from lrviz.trainers.pointrcnn.loading import SCRIPT, checkout_of, key
from lrviz.words import listed, quoted
from lrviz.workspace.command import Command, with_flag, without_flag
from lrviz.workspace.flags import Flags, flag

_MODES = ("rpn", "rcnn", "rcnn_offline")
_PATHS = (
    "output_dir ckpt rpn_ckpt gt_database rcnn_training_roi_dir rcnn_training_feature_dir "
    "rcnn_eval_roi_dir rcnn_eval_feature_dir"
)
FLAGS = (
    flag("--cfg_file", default="cfgs/default.yaml"),
    flag("--train_mode", required=True),
    *(flag(name, type=int, required=True) for name in ("--batch_size", "--epochs")),
    *(flag(name, type=int) for name in ("--workers", "--ckpt_save_interval")),
    *(flag(name, action="store_true") for name in ("--mgpus", "--train_with_eval")),
    *(flag(f"--{name}") for name in _PATHS.split()),
)
# By CLASSES: the label that INCLUDE_SIMILAR_TYPE adds, and the folder of made-up scenes.
_CLASSES = {
    "Car": ("Van", "aug_scene"),
    "Pedestrian": ("Person_sitting", "aug_scene_ped"),
    "Cyclist": ("Cyclist", "aug_scene_cyclist"),
}
_OUTPUT = "output"  # a key of Launch.flags: the folder of the run
_FIRST_MADE_UP = 10000
_SCOPE = [[-40, 40], [-1, 3], [0, 70.4]]


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    values, problems = (
        flags.values,
        [*without_gpu(command, given), *unusable_counts(command, flags)],
    )
    sizes: dict[str, Any] = {
        name: Given(values[name], Origin.COMMAND, f"--{name}")
        for name in ("batch_size", "epochs")
        if values[name] is not None
    }
    mode = values["train_mode"]
    script = "" if flags.is_stock else command.program_text  # a fork may have more
    if mode not in (*_MODES, None) and not re.search(f"['\"]{re.escape(mode)}['\"]", script):
        message, remedy = f"there is no mode {quoted(mode)}", f"use {listed(_MODES, 'or')}"
        problems.append(refused_command(command.span("--train_mode"), message, remedy))
    if values["batch_size"] is not None and values["batch_size"] < 1:
        problems.append(
            unshared_batch("", sizes.pop("batch_size"), 1)._replace(span=command.span("--b"))
        )
    words = values.get("set_cfgs") or ()  # forks have added --set
    overrides = dict(zip(words[::2], map(literal_or_text, words[1::2]), strict=False))
    stage = "rpn" if mode == "rpn" else "rcnn"
    output = Path(values["output_dir"] or Path("../output", stage, Path(values["cfg_file"]).stem))
    if values["ckpt"] is None and not given.checkpoint and any(output.glob("ckpt/*.pth")):
        message = f"this starts afresh, and overwrites the checkpoints in {output}"
        remedy = "resume with --ckpt, or name another --output_dir"
        mended = passing(command, "--output_dir", unused_path(output))
        problems.append(unexpected_start(command.span(), message, remedy, proposal=mended))
    found = Launch(**sizes, overrides=overrides, flags={_OUTPUT: output}, problems=problems)
    for name in ("rpn_ckpt", "ckpt"):
        if values[name] is not None and given.checkpoint is None:
            found = found.over(_loading(name, Path(values[name]), command, given))
    return read_document(values["cfg_file"]), found


def _loading(name: str, path: Path, command: Command, given: Launch) -> Launch:
    span = command.span(f"--{name}")
    saved, problems = open_model_state(path, f"--{name}", command, given)
    if not saved or name != "ckpt":
        return Launch(problems=problems)
    if checkpoint := saved_progress(path, saved):
        return Launch(checkpoint=checkpoint, problems=problems)
    message = f"{path} has no epoch and iteration to go on from"
    return Launch(problems=[unusable_checkpoint(span, message, "pass it as --rpn_ckpt")])


def count(plan: Plan[Any], command: Command | None) -> Launch:
    """The frames of the split that have an object of the class, within range."""
    if plan.launch.samples:
        return Launch()
    checkout = checkout_of(plan.tree, plan.launch)
    root = (checkout.root if checkout and command is None else Path("..")) / "data/KITTI"
    config, name = plan.root, str(plan.root.get("CLASSES", "Car"))
    if name not in _CLASSES:
        raise LrvizError(f"lrviz cannot count the frames of the class {quoted(name)}")
    similar, made_up = _CLASSES[name]
    labels = {name, similar} if config.get("INCLUDE_SIMILAR_TYPE") else {name}
    scope = config.get("PC_AREA_SCOPE", _SCOPE) if config.get("PC_REDUCE_BY_RANGE", True) else []
    split = root / "ImageSets" / f"{config.get(key('SPLIT'), 'train')}.txt"
    span = plan.tree.place(key("SPLIT"))

    def has_object(frame: int) -> bool:
        folder = (
            "object/training/label_2" if frame < _FIRST_MADE_UP else f"{made_up}/training/aug_label"
        )
        objects = map(str.split, (root / folder / f"{frame:06}.txt").read_text().splitlines())
        return any(fields[0] in labels and _is_within(fields[11:14], scope) for fields in objects)

    try:
        frames = list(map(int, split.read_text().split()))
        kept = sum(map(has_object, frames))
    except OSError as error:
        return Launch(
            problems=[unusable_data(span, f"cannot read {error.filename}: {error.strerror}")]
        )
    except (IndexError, OverflowError, TypeError, ValueError):
        raise LrvizError(f"{split} or its labels are not in KITTI's format") from None
    if not kept:
        return Launch(problems=[unusable_data(span, f"no frame of {split} has a {name}")])
    source = f"those of the {len(frames):,} frames in {split.name} that have a {name}"
    return Launch(samples=Given(kept, Origin.DISK, source))


def _is_within(position: Sequence[str], scope: Sequence[Sequence[float]]) -> bool:
    """The trainer holds a position in single precision."""
    rounded = struct.unpack("3f", struct.pack("3f", *map(float, position)))
    return all(low <= at <= high for at, (low, high) in zip(rounded, scope, strict=False))


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    options, tail = dict(proposal.options), list(command.tail)
    if proposal.keys or options.keys() - {"batch_size", "epochs"}:
        return None
    if proposal.afresh and plan.launch.checkpoint:
        tail, options["rpn_ckpt"] = without_flag(tail, "--ckpt"), plan.launch.checkpoint.path
        options["output_dir"] = unused_path(plan.launch.flags[_OUTPUT])
    for name, value in options.items():
        tail = with_flag(tail, f"--{name}", str(value), before="--set")
    return tail


def _recognises(command: Command) -> bool:
    return os.path.basename(command.program) == os.path.basename(SCRIPT)


STARTER = Starter(read, count, retype, FLAGS, recognises=_recognises)
