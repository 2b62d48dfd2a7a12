"""Opens the checkpoints that torch wrote, as the trainers do."""

import os
import re
from pathlib import Path

from lrviz import limits
from lrviz.errors import MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.command.starter import add_path_suggestion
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
    """Read a checkpoint that the trainer must load, and list the problems it would have with it.

    The file is None if it is absent or damaged. `span` is where the command names it.
    `plain_load` says that the trainer calls `torch.load` without `weights_only`, so that torch's
    default applies.
    """
    try:
        saved = read_checkpoint(path)
    except MalformedError as error:
        problem = unusable_checkpoint(span, error.message)
        return None, [add_path_suggestion(problem, command, str(path), _suggest_checkpoint(path))]
    torch = value_of(launch.torch)
    refuses = loads_weights_only(torch, command.variables)
    if plain_load and saved.beyond_weights and refuses is not False:
        refusal = refused_checkpoint(span, path, torch, is_certain=bool(refuses))
        return saved, [refusal._replace(proposal=propose_loading_all(command))]
    return saved, []


def _suggest_checkpoint(path: Path) -> str | None:
    """Find the existing file of which an absent checkpoint's path is a typo, if there is one."""
    if os.path.lexists(path):
        return None
    similar = suggest_path(str(path))
    # Another number is another epoch, and no typo.
    if similar and re.findall(r"\d+", os.path.basename(similar)) == re.findall(r"\d+", path.name):
        return similar
    return None


def open_model_state(
    path: Path, flag: str, command: Command, launch: Launch, *, plain_load: bool = True
) -> tuple[TorchFile | None, list[Problem]]:
    """Read a checkpoint of PointRCNN or OpenPCDet, and list the problems of loading it.

    `flag` is the trainer's flag that names the file. The file is None if it is absent, damaged or
    holds no weights. `plain_load` says that the trainer leaves `weights_only` to torch's default.
    """
    span = command.span(flag)
    saved, problems = open_checkpoint(path, span, command, launch, plain_load=plain_load)
    if saved and WEIGHTS not in saved.contents:
        message = f"{path} holds no {WEIGHTS}"
        blocks = flag == "--ckpt"  # the files of the other flags do not bear on the curve
        return None, [unusable_checkpoint(span, message, basis=Basis.STOCK, blocks=blocks)]
    return saved, problems


def report_lost_state(
    path: Path | str, span: Span, new_schedule_advice: str, *, is_needed: bool
) -> Problem:
    """Report a checkpoint that has its counts but no optimizer state, as released weights do.

    `is_needed` says that the trainer crashes without that state. `new_schedule_advice` tells the
    user how to load only the weights.
    """
    message = f"{path} has no state of the optimizer"
    remedy = f"to train a new schedule from its weights, {new_schedule_advice}"
    proposal = Proposal(starts_new_schedule=True, weights=str(path))
    if is_needed:
        return unusable_checkpoint(
            span, message, remedy, basis=Basis.STOCK, blocks=False, proposal=proposal
        )
    message += ", so its momentum starts from zero"
    return unexpected_start(span, message, remedy, proposal=proposal)


def propose_loading_all(command: Command) -> Proposal:
    """Propose the command with the variable set that lets `torch.load` read more than weights."""
    others = (word for word in command.words if flag_name(word) != flag_name(LOAD_ALL))
    return Proposal(words=(LOAD_ALL, *others))


def read_saved_progress(path: Path, saved: TorchFile) -> Checkpoint | None:
    """Read the epoch, iteration and optimizer settings in a PointRCNN or OpenPCDet checkpoint.

    Returns None if the file lacks valid counts, as one with only weights does.
    """
    epoch = saved.contents.get("epoch")
    iteration = saved.contents.get("it")
    for count in (epoch, iteration):
        if type(count) is not int or not 0 <= count <= limits.ITERATIONS:
            return None
    try:
        first_group = dict(saved.contents[OPTIMIZER_STATE]["param_groups"][0])
    except (LookupError, TypeError, ValueError):
        first_group = {}
    first_group[LAST_RATE] = first_group.get("lr")
    return Checkpoint(
        epochs=saved.contents["epoch"],
        origin=Origin.DISK,
        iteration=iteration,
        path=str(path),
        saved={name: value for name, value in first_group.items() if isinstance(value, float)},
    )
