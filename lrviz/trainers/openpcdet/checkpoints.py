"""The checkpoint that tools/train.py would load, asked to or not."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Node
from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.trainers.common import Checkpoint, Launch, Origin, Problem, value_of
from lrviz.trainers.common.kinds import resume_restarted
from lrviz.trainers.common.launch_kinds import (
    LOAD_ALL,
    misleading_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.common.starter import (
    WEIGHTS,
    loading_all,
    open_model_state,
    passing,
    saved_progress,
    unused_path,
)
from lrviz.trainers.openpcdet.outputs import Script
from lrviz.trainers.openpcdet.vocabulary import key
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.pickles import Saved, loads_weights_only, read_checkpoint

OUTPUT = "output"  # a key of Launch.flags: the folder that --extra_tag names


def read(command: Command, flags: Flags, script: Script, given: Launch) -> Launch:
    named, weights = flags.values["ckpt"], flags.values["pretrained_model"]
    problems: list[Problem] = []
    if weights is not None:
        _, problems = open_model_state(
            Path(weights), "--pretrained_model", command, given, plain_load=script.plain_load
        )
    if named is not None:
        found = _required(Path(named), command, script, given)
    elif not script.resumes_unasked:
        found = Launch()
    elif script.pattern is None:
        raise LrvizError(
            f"lrviz cannot follow where {command.program} looks for a checkpoint to resume from",
            "give the trainer --ckpt, or give lrviz --resume-epoch N (0 for a fresh start)",
        )
    else:
        found = _newest(script.pattern, command, script, given)
        problems += _elsewhere(command, flags, script)
    output = script.pattern.parent.parent if script.pattern else Path(flags.values["extra_tag"])
    if weights is not None and found.checkpoint:
        message = f"{found.checkpoint.path} is loaded after --pretrained_model, and replaces it"
        remedy = "leave out one of --ckpt and --pretrained_model"
        proposal = None
        if named is None:
            remedy = "to start from those weights, use a new --extra_tag"
            proposal = passing(command, "--extra_tag", unused_path(output).name)
        span = command.span("--pretrained_model")
        problems.append(misleading_command(span, message, remedy, proposal=proposal))
    return found.over(Launch(flags={OUTPUT: output}, problems=problems))


def _elsewhere(command: Command, flags: Flags, script: Script) -> Iterator[Problem]:
    """The folder is named after --cfg_file as it is typed."""
    usual, typed = script.usual_pattern, flags.values["cfg_file"]
    if usual and glob.glob(str(usual)) and not glob.glob(str(script.pattern)):
        yield unexpected_start(
            command.span("--cfg_file"),
            f"this spelling of the config's path selects another folder than {usual.parent}, "
            "so the run starts afresh",
            f"to resume from there, write {os.path.relpath(typed)}",
            proposal=passing(command, "--cfg_file", os.path.relpath(typed)),
        )


def _required(path: Path, command: Command, script: Script, given: Launch) -> Launch:
    saved, problems = open_model_state(path, "--ckpt", command, given, plain_load=script.plain_load)
    found = _resuming(path, saved, command, script) if saved else Launch()
    return found.over(Launch(problems=problems))


def _newest(pattern: Path, command: Command, script: Script, given: Launch) -> Launch:
    """By the time of writing. Since August 2022 one that fails to load is passed over."""
    names = sorted(filter(os.path.exists, glob.glob(str(pattern))), key=os.path.getmtime)
    if names and not script.tries_older:
        return _required(Path(names[-1]), command, script, given)
    torch = value_of(given.torch)
    refuses = script.plain_load and loads_weights_only(torch, command.environment)
    passed: list[Problem] = []
    for path in map(Path, reversed(names)):
        try:
            saved = read_checkpoint(path)
            if WEIGHTS not in saved.contents:
                raise MalformedError(f"{path} holds no {WEIGHTS}")
        except MalformedError as error:
            message = f"{error.message}, so the trainer passes over it without a word"
            passed.append(unexpected_start(command.span(), message))
            continue
        problems = passed[:1]
        if saved.beyond_weights and refuses:
            return Launch(problems=[_restarted(path, command, torch)])
        if saved.beyond_weights and refuses is None:
            problems.append(_perhaps_restarted(path, command))
        return _resuming(path, saved, command, script).over(Launch(problems=problems))
    return Launch(problems=passed[:1])


def _restarted(path: Path, command: Command, torch: str | None) -> Problem:
    refuser = f"torch {torch}" if torch else "torch"
    message = f"{refuser} refuses {path}, so the run silently starts afresh"
    return resume_restarted(f"{message} and overwrites the checkpoints", command.span())._replace(
        severity="error",
        remedy=f"to resume, set {LOAD_ALL}; to start anew, use another --extra_tag",
        proposal=loading_all(command),
    )


def _perhaps_restarted(path: Path, command: Command) -> Problem:
    message = f"from torch 2.6, {path} fails to load, and the run silently starts afresh"
    return resume_restarted(message, command.span())._replace(
        remedy=f"lrviz could not find the version: give it --torch, or set {LOAD_ALL}",
        proposal=loading_all(command),
    )


def _resuming(path: Path, saved: Saved, command: Command, script: Script) -> Launch:
    checkpoint = saved_progress(path, saved)
    if checkpoint is None:
        message = f"{path} holds only weights, with no epoch and iteration to go on from"
        remedy = "name it with --pretrained_model, and keep it out of the ckpt folder"
        if script.tries_older:
            return Launch(problems=[unusable_checkpoint(command.span("--ckpt"), message, remedy)])
        message += ", so the run takes one epoch more than its schedule has"
        from_before = Checkpoint(-1, Origin.DISK, 0, str(path))
        problem = misleading_command(command.span("--ckpt"), message, remedy)
        return Launch(checkpoint=from_before, problems=[problem])
    from lrviz.trainers.openpcdet import logs  # which imports numpy

    earlier = logs.launch_that_saved(
        path.parent.parent, checkpoint.epochs, checkpoint.iteration or 0
    )
    return Launch(checkpoint=checkpoint._replace(earlier=earlier))


def other_model(checkpoint: Checkpoint, config: Node, command: Command) -> Iterator[Problem]:
    """lrviz does not build the model, but the log can show that the weights will hardly fit."""
    if not checkpoint.earlier:
        return
    old, new = (root.get("CLASS_NAMES") for root in (checkpoint.earlier[0].root, config))
    if isinstance(old, list) and isinstance(new, list) and len(old) != len(new):
        yield unexpected_start(
            command.span(),
            f"{checkpoint.path} was trained with {len(old)} CLASS_NAMES, and this launch has "
            f"{len(new)}; weights that do not fit crash the trainer, or it silently starts afresh",
            "use a new --extra_tag, and pass the checkpoint as --pretrained_model",
            proposal=Proposal(afresh=True),
        )


def with_restored(checkpoint: Checkpoint, config: Node) -> Checkpoint:
    """Under adam and sgd torch puts back two settings. Where no log has them, the file does."""
    saved = {key("LR"): "initial_lr", key("MOMENTUM"): "momentum"}
    values = ((name, checkpoint.saved.get(own)) for name, own in saved.items())
    before = {name: value for name, value in values if value not in (None, config.get(name))}
    return checkpoint if checkpoint.earlier else checkpoint._replace(before=before)
