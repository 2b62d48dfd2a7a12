"""The checkpoint that tools/train.py would load, asked to or not."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError, MalformedError
from lrviz.findings import Proposal
from lrviz.trainers.common import Checkpoint, Launch, Origin, Problem, value_of
from lrviz.trainers.common.checkpoints import (
    OPTIMIZER_STATE,
    STEP_OPTIMIZERS,
    WEIGHTS,
    loading_all,
    open_model_state,
    report_lost_state,
    saved_progress,
)
from lrviz.trainers.common.command.epoch_files import describe_checkpoints, list_saved_files
from lrviz.trainers.common.command.foresight import (
    Foreseen,
    OutputFolder,
    foresee,
    is_written_earlier,
)
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.starter import passing, unused_path
from lrviz.trainers.common.rules.kinds import resume_restarted
from lrviz.trainers.common.rules.launch_kinds import (
    LOAD_ALL,
    misleading_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.openpcdet.checkpoints.changes import (
    ChangedKey,
    describe_changes,
    find_changes,
    print_config,
)
from lrviz.trainers.openpcdet.checkpoints.sweeps import EarlierRun
from lrviz.trainers.openpcdet.checkpoints.weights import Misfit, find_misfit
from lrviz.trainers.openpcdet.code.outputs import ResumeHabits
from lrviz.trainers.openpcdet.vocabulary import NEW_SCHEDULE_ADVICE, key
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.pickles import TorchFile, loads_weights_only, read_checkpoint

_NEW_MODEL = "to train the new model, use a new --extra_tag; to resume, undo the change"


class Search(NamedTuple):
    """The launch for which a checkpoint is looked for."""

    command: Command
    script: ResumeHabits
    given: Launch
    config: Node  # after --set
    new_tag: Proposal | None  # the command with a new output folder; None under --ckpt


def read(
    command: Command, flags: Flags, script: ResumeHabits, given: Launch, config: Node
) -> Launch:
    """Find the checkpoint that the launch resumes, and what goes wrong with it."""
    named, weights = flags.values["ckpt"], flags.values["pretrained_model"]
    tag = flags.values["extra_tag"] or "default"  # a fork may declare the flag without a default
    output = script.pattern.parent.parent if script.pattern else Path(tag)
    new_tag = passing(command, "--extra_tag", unused_path(output).name) if named is None else None
    search = Search(command, script, given, config, new_tag)
    problems: list[Problem] = []
    if weights is not None and not is_written_earlier(weights, given):
        _, problems = open_model_state(
            Path(weights), "--pretrained_model", command, given, plain_load=script.plain_load
        )
    wanted = script.pattern if named is None else Path(named)
    if foreseen := wanted and foresee(wanted, given):
        found = _resuming_foreseen(foreseen, search)
    elif named is not None:
        found = _required(Path(named), search)
    elif not script.resumes_unasked:
        found = Launch()
    elif script.pattern is None:
        raise LrvizError(
            f"lrviz cannot follow where {command.program} looks for a checkpoint to resume from",
            "give the trainer --ckpt, or give lrviz --resume-epoch N (0 for a fresh start)",
        )
    else:
        found = _newest(script.pattern, search)
        problems += _elsewhere(command, flags, script)
    if weights is not None and found.checkpoint:
        message = f"{found.checkpoint.path} is loaded after --pretrained_model, and replaces it"
        remedy = "leave out one of --ckpt and --pretrained_model"
        if named is None:
            remedy = "to start from those weights, use a new --extra_tag"
        span = command.span("--pretrained_model")
        problems.append(misleading_command(span, message, remedy, proposal=new_tag))
    records: list[object] = [OutputFolder(output, "--extra_tag", list_saved_files)]
    # Where the trainer has tried a newer file in vain, that finding says why it is not resumed.
    if not any(problem.rule == unexpected_start.id for problem in found.problems):
        records.append(describe_checkpoints(command, script.pattern and script.pattern.parent))
    if script.pattern:
        destination = Destination(
            path=output,
            span=command.span("--extra_tag"),
            option="--extra_tag",
            checkpoints=script.pattern.parent.name,
            is_searched=named is None and script.resumes_unasked,
        )
        records.append(destination)
    return found.over(Launch(records=records, problems=problems))


def _elsewhere(command: Command, flags: Flags, script: ResumeHabits) -> Iterator[Problem]:
    """The folder is named after --cfg_file as it is typed."""
    usual, typed = script.usual_pattern, flags.values["cfg_file"]
    if usual and typed and glob.glob(str(usual)) and not glob.glob(str(script.pattern)):
        yield unexpected_start(
            command.span("--cfg_file"),
            f"this spelling of the config's path selects another folder than {usual.parent}, "
            "so the run starts afresh",
            f"to resume from there, write {os.path.relpath(typed)}",
            proposal=passing(command, "--cfg_file", os.path.relpath(typed)),
        )


def _required(path: Path, search: Search) -> Launch:
    """Read a checkpoint that the trainer must load, or else crash."""
    command = search.command
    plain_load = search.script.plain_load
    saved, problems = open_model_state(path, "--ckpt", command, search.given, plain_load=plain_load)
    if saved is None:
        return Launch(problems=problems)
    found, changes = _resuming(path, saved, search)
    if misfit := find_misfit(changes, search.config):
        problems.append(_explain_failed_load(path, misfit, search))
    return found.over(Launch(problems=problems))


def _newest(pattern: Path, search: Search) -> Launch:
    """By the time of writing. Since August 2022 one that fails to load is passed over."""
    command = search.command
    names = sorted(filter(os.path.exists, glob.glob(str(pattern))), key=os.path.getmtime)
    if names and not search.script.tries_older():
        return _required(Path(names[-1]), search)
    torch = value_of(search.given.torch)
    refuses = search.script.plain_load and loads_weights_only(torch, command.variables)
    passed: list[Problem] = []
    of_other_models: list[Problem] = []
    for path in map(Path, reversed(names)):
        try:
            saved = read_checkpoint(path)
            if WEIGHTS not in saved.contents:
                raise MalformedError(f"{path} holds no {WEIGHTS}")
        except MalformedError as error:
            message = f"{error.message}, so the trainer passes over it without a word"
            passed.append(unexpected_start(command.span(), message))
            continue
        found, changes = _resuming(path, saved, search)
        misfit = find_misfit(changes, search.config)
        if misfit and misfit.is_certain:
            message = f"{_describe_misfit(path, misfit)}, so the trainer passes over it"
            passed.append(unexpected_start(command.span(), message))
            of_other_models.append(_explain_restart(path, misfit, search))
            continue
        if saved.beyond_weights and refuses:
            return Launch(problems=[_restarted(path, command, torch)])
        problems = passed[:1]
        if saved.beyond_weights and refuses is None:
            problems.append(_perhaps_restarted(path, command))
        if misfit:
            problems.append(_explain_restart(path, misfit, search))
        return found.over(Launch(problems=problems))
    return Launch(problems=of_other_models[:1] or passed[:1])


def _describe_misfit(path: Path, misfit: Misfit) -> str:
    verb = "is" if misfit.is_certain else "may be"
    return f"{path} {verb} from another model: {describe_changes(misfit.changes)}"


def _explain_restart(path: Path, misfit: Misfit, search: Search) -> Problem:
    """Report a changed model, for a trainer that hides the failed load."""
    outcome = "the trainer silently starts from scratch and overwrites the checkpoints"
    link = ", so" if misfit.is_certain else "; if its weights do not fit,"
    message = f"{_describe_misfit(path, misfit)}{link} {outcome}"
    return resume_restarted(message, search.command.span())._replace(
        severity="error" if misfit.is_certain else "warning",
        remedy=_NEW_MODEL,
        proposal=search.new_tag,
    )


def _explain_failed_load(path: Path, misfit: Misfit, search: Search) -> Problem:
    """Report a changed model, for a trainer that crashes on the failed load."""
    problem = unusable_checkpoint(
        search.command.span("--ckpt"),
        _describe_misfit(path, misfit),
        _NEW_MODEL
        if search.new_tag
        else f"to load the weights that still fit, {NEW_SCHEDULE_ADVICE}",
        proposal=search.new_tag or Proposal(starts_new_schedule=True),
        blocks=False,
    )
    if misfit.is_certain:
        return problem
    # Not `depends_on`, which would drop the corrected command.
    effect = "the trainer crashes at start if its weights do not fit"
    return problem.as_warning(effect)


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


def _resuming(path: Path, saved: TorchFile, search: Search) -> tuple[Launch, Sequence[ChangedKey]]:
    """Give the launch that goes on from a checkpoint, and how the config has changed since."""
    checkpoint = saved_progress(path, saved)
    if checkpoint is None:
        return _from_weights_only(path, search), ()
    found, changes = _with_writer(path, checkpoint, search)
    return found.over(Launch(problems=_check_optimizer_state(path, saved, search))), changes


def _with_writer(
    path: Path, checkpoint: Checkpoint, search: Search
) -> tuple[Launch, Sequence[ChangedKey]]:
    """Add the launch that saved a checkpoint, if its log is there."""
    from lrviz.trainers.openpcdet import logs  # which imports numpy

    launches = logs.launches_in(path.parent.parent)
    writer = logs.launch_that_saved(launches, checkpoint.epochs, checkpoint.iteration or 0)
    if writer is None:
        return Launch(checkpoint=checkpoint), ()
    plan, opening = writer
    checkpoint = checkpoint._replace(earlier=(plan.document, plan.launch))
    changes = find_changes(opening.config, search.config, search.script.assigned_keys)
    if search.new_tag is None:  # whoever names a checkpoint means to use its weights
        return Launch(checkpoint=checkpoint), changes
    run = EarlierRun(checkpoint, plan.launch, changes, search.new_tag)
    return Launch(checkpoint=checkpoint, records=[run]), changes


def _resuming_foreseen(foreseen: Foreseen, search: Search) -> Launch:
    checkpoint, writer = foreseen
    path = Path(checkpoint.path)
    changes = find_changes(print_config(writer.root), search.config, search.script.assigned_keys)
    if misfit := find_misfit(changes, search.config):
        hides_failure = search.new_tag and search.script.tries_older()
        explain = _explain_restart if hides_failure else _explain_failed_load
        return Launch(problems=[explain(path, misfit, search)])
    if search.new_tag is None:
        return Launch(checkpoint=checkpoint)
    run = EarlierRun(checkpoint, writer.launch, changes, search.new_tag)
    return Launch(checkpoint=checkpoint, records=[run])


def _from_weights_only(path: Path, search: Search) -> Launch:
    span = search.command.span("--ckpt")
    message = f"{path} holds only weights, with no epoch and iteration to go on from"
    remedy = "name it with --pretrained_model, and keep it out of the ckpt folder"
    change = Proposal(starts_new_schedule=True, weights=str(path))
    if search.script.tries_older() or _needs_optimizer_state(search):
        return Launch(problems=[unusable_checkpoint(span, message, remedy, proposal=change)])
    message += ", so the run takes one epoch more than its schedule has"
    from_before = Checkpoint(-1, Origin.DISK, 0, str(path))
    problem = misleading_command(span, message, remedy, proposal=change)
    return Launch(checkpoint=from_before, problems=[problem])


def _needs_optimizer_state(search: Search) -> bool:
    return search.config.get(key("OPTIMIZER")) in STEP_OPTIMIZERS


def _check_optimizer_state(path: Path, saved: TorchFile, search: Search) -> list[Problem]:
    """The trainer also looks for the state in a file beside the checkpoint."""
    beside = path.with_name(f"{path.stem}_optim{path.suffix}")
    if saved.contents.get(OPTIMIZER_STATE) is not None or os.path.exists(beside):
        return []
    span = search.command.span("--ckpt")
    return [
        report_lost_state(path, span, NEW_SCHEDULE_ADVICE, is_needed=_needs_optimizer_state(search))
    ]


def with_restored(checkpoint: Checkpoint, config: Node) -> Checkpoint:
    """Under adam and sgd torch puts back two settings. Where no log has them, the file does."""
    saved = {key("LR"): "initial_lr", key("MOMENTUM"): "momentum"}
    values = ((name, checkpoint.saved.get(own)) for name, own in saved.items())
    before = {name: value for name, value in values if value not in (None, config.get(name))}
    return checkpoint if checkpoint.earlier else checkpoint._replace(before=before)
