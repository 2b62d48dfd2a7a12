"""Opens the checkpoints that torch wrote, as the trainers do."""

import os
import re
from pathlib import Path

from lrviz import limits
from lrviz.errors import MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.command.starter import suggesting
from lrviz.trainers.common.launch import Checkpoint, Launch, Origin, value_of
from lrviz.trainers.common.problem import Basis, Problem
from lrviz.trainers.common.rules.continuity import LAST_RATE
from lrviz.trainers.common.rules.launch_kinds import (
    LOAD_ALL,
    refused_checkpoint,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.workspace.command import Command, flag_name
from lrviz.workspace.folders import suggest_path
from lrviz.workspace.pickles import TorchFile, loads_weights_only, read_checkpoint

WEIGHTS = "model_state"
OPTIMIZER_STATE = "optimizer_state"
# They use torch's LambdaLR, which resumes only with the `initial_lr` in the optimizer's state.
STEP_OPTIMIZERS = ("adam", "sgd")


def open_checkpoint(
    path: Path, span: Span, command: Command, launch: Launch, *, plain_load: bool = True
) -> tuple[TorchFile | None, list[Problem]]:
    """A checkpoint that the trainer must load. `plain_load` leaves weights_only to torch."""
    try:
        saved = read_checkpoint(path)
    except MalformedError as error:
        problem = unusable_checkpoint(span, error.message)
        return None, [suggesting(problem, command, str(path), _suggest_checkpoint(path))]
    torch = value_of(launch.torch)
    refuses = loads_weights_only(torch, command.variables)
    if plain_load and saved.beyond_weights and refuses is not False:
        refusal = refused_checkpoint(span, path, torch, is_certain=bool(refuses))
        return saved, [refusal._replace(proposal=loading_all(command))]
    return saved, []


def _suggest_checkpoint(path: Path) -> str | None:
    meant = None if os.path.lexists(path) else suggest_path(str(path))
    # Another number is another epoch, and no typo.
    if meant and re.findall(r"\d+", os.path.basename(meant)) == re.findall(r"\d+", path.name):
        return meant
    return None


def open_model_state(
    path: Path, flag: str, command: Command, launch: Launch, *, plain_load: bool = True
) -> tuple[TorchFile | None, list[Problem]]:
    """One of PointRCNN's or OpenPCDet's. Of their flags only --ckpt bears on the curve."""
    span = command.span(flag)
    saved, problems = open_checkpoint(path, span, command, launch, plain_load=plain_load)
    if saved and WEIGHTS not in saved.contents:
        message, blocks = f"{path} holds no {WEIGHTS}", flag == "--ckpt"
        return None, [unusable_checkpoint(span, message, basis=Basis.STOCK, blocks=blocks)]
    return saved, problems


def report_lost_state(path: Path | str, span: Span, afresh: str, *, is_needed: bool) -> Problem:
    """Report a checkpoint with its counts and no optimizer, as released weights often are."""
    message = f"{path} has no state of the optimizer"
    remedy = f"to train a new schedule from its weights, {afresh}"
    change = Proposal(starts_new_schedule=True, weights=str(path))
    if is_needed:
        return unusable_checkpoint(
            span, message, remedy, basis=Basis.STOCK, blocks=False, proposal=change
        )
    message += ", so its momentum starts from nothing"
    return unexpected_start(span, message, remedy, proposal=change)


def loading_all(command: Command) -> Proposal:
    others = (word for word in command.words if flag_name(word) != flag_name(LOAD_ALL))
    return Proposal(words=(LOAD_ALL, *others))


def saved_progress(path: Path, saved: TorchFile) -> Checkpoint | None:
    """Of a checkpoint laid out as PointRCNN's and OpenPCDet's are, unless it has only weights."""
    epoch, iteration = saved.contents.get("epoch"), saved.contents.get("it")
    if not all(type(n) is int and 0 <= n <= limits.ITERATIONS for n in (epoch, iteration)):
        return None
    try:
        group = dict(saved.contents[OPTIMIZER_STATE]["param_groups"][0])
    except (LookupError, TypeError, ValueError):
        group = {}
    group[LAST_RATE] = group.get("lr")
    numbers = {name: value for name, value in group.items() if isinstance(value, float)}
    return Checkpoint(saved.contents["epoch"], Origin.DISK, iteration, str(path), saved=numbers)
