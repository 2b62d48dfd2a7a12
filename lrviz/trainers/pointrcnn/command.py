"""The command line of tools/train_rcnn.py, and its checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrviz.config import Document, literal_or_text
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Origin, Plan
from lrviz.trainers.common.checkpoints import (
    OPTIMIZER_STATE,
    STEP_OPTIMIZERS,
    open_model_state,
    report_lost_state,
    saved_progress,
)
from lrviz.trainers.common.command.epoch_files import (
    describe_checkpoints,
    list_saved_files,
    read_saving,
)
from lrviz.trainers.common.command.foresight import (
    OutputFolder,
    find_overwriting,
    foresee,
    is_written_earlier,
)
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import without_gpu
from lrviz.trainers.common.command.progress import FromScratch
from lrviz.trainers.common.command.starter import (
    Starter,
    find_weights,
    read_config,
    unusable_counts,
    unused_path,
)
from lrviz.trainers.common.config.length import unshared_batch
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unusable_checkpoint,
)
from lrviz.trainers.pointrcnn.code.traits import StartedRcnnScript, takes_mode
from lrviz.trainers.pointrcnn.config.reading import NEW_SCHEDULE_ADVICE
from lrviz.words import join_words, quote_value
from lrviz.workspace.command import Command, flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags, find_declared, flag

_MODES = ("rpn", "rcnn", "rcnn_offline")
_OPTIMIZER = "TRAIN.OPTIMIZER"
_PATHS = (
    "output_dir ckpt rpn_ckpt gt_database rcnn_training_roi_dir rcnn_training_feature_dir "
    "rcnn_eval_roi_dir rcnn_eval_feature_dir"
)
FLAGS = (
    flag("--cfg_file", default="cfgs/default.yaml"),
    flag("--train_mode", required=True),
    *(flag(name, type=int, required=True) for name in ("--batch_size", "--epochs")),
    flag("--workers", type=int),
    flag("--ckpt_save_interval", type=int, default=5),
    *(flag(name, action="store_true") for name in ("--mgpus", "--train_with_eval")),
    *(flag(f"--{name}") for name in _PATHS.split()),
)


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
    document = read_config(command, values["cfg_file"], "add --cfg_file FILE")
    started = StartedRcnnScript(
        str(command.program), tuple(map(str, command.arguments)), mode or "rpn"
    )
    if started.mode not in _MODES and not takes_mode(started, document.root):
        message, remedy = f"there is no mode {quote_value(mode)}", f"use {join_words(_MODES, 'or')}"
        problems.append(refused_command(command.span("--train_mode"), message, remedy))
        started = started._replace(mode=_MODES[0])  # so that the rest can still be checked
    if values["batch_size"] is not None and values["batch_size"] < 1:
        problems.append(
            unshared_batch("", sizes.pop("batch_size"), 1)._replace(
                span=command.span("--batch_size")
            )
        )
    words = values.get("set_cfgs") or ()  # forks have added --set
    overrides = dict(zip(words[::2], map(literal_or_text, words[1::2]), strict=False))
    stage = "rpn" if mode == "rpn" else "rcnn"
    output = Path(values["output_dir"] or Path("../output", stage, Path(values["cfg_file"]).stem))
    folder = Destination(output, command.span("--output_dir"), "--output_dir", "ckpt")
    saved_in = OutputFolder(output, "--output_dir", list_saved_files)
    records: list[object] = [
        folder,
        saved_in,
        describe_checkpoints(command, output / "ckpt"),
        started,
    ]
    if values["ckpt"] is None and not given.checkpoint:
        records.append(FromScratch("--ckpt"))
        problems += find_overwriting(saved_in, command, given)
    if values["train_with_eval"]:
        records.append(Validates())
    found = Launch(**sizes, overrides=overrides, records=records, problems=problems)
    optimizer = overrides.get(_OPTIMIZER, document.root.get(_OPTIMIZER))
    for name in ("rpn_ckpt", "ckpt"):
        if values[name] is not None and given.checkpoint is None:
            found = found.over(_loading(name, Path(values[name]), command, given, optimizer))
    return document, found


def _loading(name: str, path: Path, command: Command, given: Launch, optimizer: object) -> Launch:
    if name == "ckpt" and (foreseen := foresee(path, given)):
        return Launch(checkpoint=foreseen.checkpoint)
    if name != "ckpt" and is_written_earlier(path, given):
        return Launch()
    span = command.span(f"--{name}")
    saved, problems = open_model_state(path, f"--{name}", command, given)
    if not saved or name != "ckpt":
        return Launch(problems=problems)
    if checkpoint := saved_progress(path, saved):
        if saved.contents.get(OPTIMIZER_STATE) is None:
            # The loader accepts a state of None, but not one that is absent.
            is_needed = OPTIMIZER_STATE not in saved.contents or optimizer in STEP_OPTIMIZERS
            problems.append(report_lost_state(path, span, NEW_SCHEDULE_ADVICE, is_needed=is_needed))
        return Launch(checkpoint=checkpoint, problems=problems)
    message = f"{path} has no epoch and iteration to go on from"
    change = Proposal(starts_new_schedule=True, weights=str(path))
    problem = unusable_checkpoint(span, message, "pass it as --rpn_ckpt", proposal=change)
    return Launch(problems=[problem])


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    options, tail = dict(proposal.options), list[str](command.tail)
    if proposal.keys or options.keys() - {"batch_size", "epochs"}:
        return None
    output = plan.launch.record(Destination)
    if (weights := find_weights(plan, proposal)) and output:
        tail = without_flag(tail, "--ckpt")
        options["rpn_ckpt"] = weights
        if not proposal.weights or any(output.path.glob("ckpt/*.pth")):
            options["output_dir"] = unused_path(output.path)
    for name, value in options.items():
        tail = with_flag(tail, f"--{name}", str(value), before="--set")
    return tail


def _recognises(command: Command) -> bool:
    """Go by the flags that the script declares, or else by those that the command has."""
    declared = find_declared(str(command.program), tuple(map(str, command.arguments)))
    if names := {name for each in declared.flags for name in each.names}:
        return {"--train_mode", "--rpn_ckpt"} <= names
    return bool(flag_values(command.arguments, "--train_mode"))


STARTER = Starter(read, retype, FLAGS, recognises=_recognises, read_saving=read_saving)
