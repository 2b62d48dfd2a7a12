"""The command line of tools/train_rcnn.py, and its checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrviz.config import Document, literal_or_text
from lrviz.findings import Proposal
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.checkpoints import (
    OPTIMIZER_STATE,
    STEP_OPTIMIZERS,
    open_model_state,
    read_saved_progress,
    report_lost_state,
)
from lrviz.trainers.common.command.epoch_files import (
    describe_checkpoints,
    list_saved_files,
    read_saving,
)
from lrviz.trainers.common.command.foresight import (
    OutputFolder,
    find_future_checkpoint,
    find_overwriting,
    is_written_earlier,
)
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import check_has_gpu
from lrviz.trainers.common.command.progress import FromScratch
from lrviz.trainers.common.command.starter import (
    Starter,
    check_count_flags,
    find_unused_path,
    find_weights,
    read_config,
)
from lrviz.trainers.common.config.length import report_indivisible_batch
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unusable_checkpoint,
)
from lrviz.trainers.pointrcnn.code.traits import StartedRcnnScript, takes_mode
from lrviz.trainers.pointrcnn.config.reading import NEW_SCHEDULE_ADVICE
from lrviz.words import join_words, quote_value
from lrviz.workspace.command import Command, list_flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags, find_declared_flags, flag

_MODES = ("rpn", "rcnn", "rcnn_offline")
_OPTIMIZER = "TRAIN.OPTIMIZER"
_PATH_FLAGS = (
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
    *(flag(f"--{name}") for name in _PATH_FLAGS.split()),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    """Return the config of a train_rcnn.py command, and what the command says about the launch.

    `flags` are its parsed arguments, and `given` holds lrviz's own options.
    """
    values = flags.values
    problems = [*check_has_gpu(command, given), *check_count_flags(command, flags)]
    document = read_config(command, values["cfg_file"], "add --cfg_file FILE")
    started, mode_problems = _read_mode(command, values["train_mode"], document)
    problems += mode_problems

    batch = _read_size(flags, "batch_size")
    if batch and batch.value < 1:
        problem = report_indivisible_batch("", batch, 1)
        problems.append(problem._replace(span=command.span("--batch_size")))
        batch = None
    set_words = values.get("set_cfgs") or ()  # forks have added --set KEY VALUE…
    overrides = dict(zip(set_words[::2], map(literal_or_text, set_words[1::2]), strict=False))
    records: list[object] = [started]
    if values["train_with_eval"]:
        records.append(Validates())
    launch = Launch(
        batch_size=batch,
        epochs=_read_size(flags, "epochs"),
        overrides=overrides,
        records=records,
        problems=problems,
    )
    launch = launch.over(_read_output(command, flags, given))
    if given.checkpoint is not None:
        return document, launch

    if values["rpn_ckpt"] is not None:
        launch = launch.over(_check_rpn_weights(Path(values["rpn_ckpt"]), command, given))
    if values["ckpt"] is not None:
        optimizer = overrides.get(_OPTIMIZER, document.root.get(_OPTIMIZER))
        launch = launch.over(_read_resume(Path(values["ckpt"]), command, given, optimizer))
    return document, launch


def _read_size(flags: Flags, name: str) -> Given[int] | None:
    """Return the number that the flag --NAME gives, or None if the command lacks it."""
    value = flags.values[name]
    return None if value is None else Given(value, Origin.COMMAND, f"--{name}")


def _read_mode(
    command: Command, mode: str | None, config: Document
) -> tuple[StartedRcnnScript, list[Problem]]:
    """Record how the script is started, and report a --train_mode that it does not have."""
    words = tuple(map(str, command.arguments))
    started = StartedRcnnScript(path=str(command.program), words=words, mode=mode or "rpn")
    if started.mode in _MODES or takes_mode(started, config.root):
        return started, []
    message = f"there is no mode {quote_value(mode)}"
    remedy = f"use {join_words(_MODES, 'or')}"
    problem = refused_command(command.span("--train_mode"), message, remedy)
    return started._replace(mode="rpn"), [problem]  # so that the rest can still be checked


def _read_output(command: Command, flags: Flags, given: Launch) -> Launch:
    """Record the folder that the run saves to, and report an earlier launch that it overwrites."""
    values = flags.values
    stage = "rpn" if values["train_mode"] == "rpn" else "rcnn"
    output = Path(values["output_dir"] or Path("../output", stage, Path(values["cfg_file"]).stem))
    span = command.span("--output_dir")
    destination = Destination(output, span, option="--output_dir", checkpoints="ckpt")
    folder = OutputFolder(output, "--output_dir", list_saved_files)
    records = [destination, folder, describe_checkpoints(command, output / "ckpt")]
    if values["ckpt"] is not None or given.checkpoint:
        return Launch(records=records)
    problems = list(find_overwriting(folder, command, given))
    return Launch(records=[*records, FromScratch("--ckpt")], problems=problems)


def _check_rpn_weights(path: Path, command: Command, given: Launch) -> Launch:
    """Report a file of --rpn_ckpt that does not load, unless an earlier launch will write it."""
    if is_written_earlier(path, given):
        return Launch()
    _, problems = open_model_state(path, "--rpn_ckpt", command, given)
    return Launch(problems=problems)


def _read_resume(path: Path, command: Command, given: Launch, optimizer: object) -> Launch:
    """Read the checkpoint of --ckpt, and report what keeps the run from going on from it.

    `optimizer` is the config's TRAIN.OPTIMIZER.
    """
    # An earlier launch of the same shell script may write the checkpoint.
    if foreseen := find_future_checkpoint(path, given):
        return Launch(checkpoint=foreseen.checkpoint)
    saved, problems = open_model_state(path, "--ckpt", command, given)
    if not saved:
        return Launch(problems=problems)
    span = command.span("--ckpt")
    checkpoint = read_saved_progress(path, saved)
    if not checkpoint:
        message = f"{path} has no epoch and iteration to resume from"
        proposal = Proposal(starts_new_schedule=True, weights=str(path))
        problem = unusable_checkpoint(span, message, "pass it as --rpn_ckpt", proposal=proposal)
        return Launch(problems=[problem])
    if saved.contents.get(OPTIMIZER_STATE) is None:
        # The loader accepts a state of None, but not one that is absent.
        is_needed = OPTIMIZER_STATE not in saved.contents or optimizer in STEP_OPTIMIZERS
        problems.append(report_lost_state(path, span, NEW_SCHEDULE_ADVICE, is_needed=is_needed))
    return Launch(checkpoint=checkpoint, problems=problems)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    """Return the script's arguments with a proposed fix applied, or None if no flag can do it."""
    options = dict(proposal.options)
    if proposal.keys or options.keys() - {"batch_size", "epochs"}:
        return None
    words = list[str](command.tail)
    output = plan.launch.record(Destination)
    weights = find_weights(plan, proposal)
    if weights and output:
        words = without_flag(words, "--ckpt")
        options["rpn_ckpt"] = weights
        if not proposal.weights or any(output.path.glob("ckpt/*.pth")):
            options["output_dir"] = find_unused_path(output.path)
    for name, value in options.items():
        words = with_flag(words, f"--{name}", str(value), before="--set")
    return words


def _recognises(command: Command) -> bool:
    """Tell whether a command starts PointRCNN: by its script's flags, or else by its own."""
    declared = find_declared_flags(str(command.program), tuple(map(str, command.arguments)))
    names = {name for declared_flag in declared.flags for name in declared_flag.names}
    if names:
        return {"--train_mode", "--rpn_ckpt"} <= names
    return bool(list_flag_values(command.arguments, "--train_mode"))


STARTER = Starter(read, retype, FLAGS, recognises=_recognises, read_saving=read_saving)
