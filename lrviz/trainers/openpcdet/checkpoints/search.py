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
    open_model_state,
    propose_loading_all,
    read_saved_progress,
    report_lost_state,
)
from lrviz.trainers.common.command.epoch_files import describe_checkpoints, list_saved_files
from lrviz.trainers.common.command.foresight import (
    FutureCheckpoint,
    OutputFolder,
    find_future_checkpoint,
    is_written_earlier,
)
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.starter import find_unused_path, propose_flag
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


class Resumption(NamedTuple):
    """A launch that goes on from a checkpoint."""

    launch: Launch
    changes: Sequence[ChangedKey] = ()  # of the config, since the checkpoint was saved


def read(
    command: Command, flags: Flags, script: ResumeHabits, given: Launch, config: Node
) -> Launch:
    """Find the checkpoint that a command resumes. Return a launch with it and its problems.

    `given` holds what is known from lrviz's own options. `config` has --set applied.
    """
    ckpt = flags.values["ckpt"]
    weights = flags.values["pretrained_model"]
    tag = flags.values["extra_tag"] or "default"  # a fork may declare the flag without a default
    # The pattern has the form OUTPUT/ckpt/*.pth.
    output = script.pattern.parent.parent if script.pattern else Path(tag)
    new_tag = (
        propose_flag(command, "--extra_tag", find_unused_path(output).name)
        if ckpt is None
        else None
    )
    search = Search(command=command, script=script, given=given, config=config, new_tag=new_tag)
    problems: list[Problem] = []
    if weights is not None and not is_written_earlier(weights, given):
        _, problems = open_model_state(
            Path(weights), "--pretrained_model", command, given, plain_load=script.plain_load
        )
    wanted = script.pattern if ckpt is None else Path(ckpt)
    foreseen = find_future_checkpoint(wanted, given) if wanted else None
    if foreseen:
        resumed = _resume_foreseen(foreseen, search)
    elif ckpt is not None:
        resumed = _resume_required(Path(ckpt), search)
    elif not script.resumes_unasked:
        resumed = Launch()
    elif script.pattern is None:
        raise LrvizError(
            f"lrviz cannot follow where {command.program} looks for a checkpoint to resume from",
            "give the trainer --ckpt, or give lrviz --resume-epoch N (0 to start from scratch)",
        )
    else:
        resumed = _resume_newest(script.pattern, search)
        problems += _check_config_spelling(command, flags, script)
    if weights is not None and resumed.checkpoint:
        problems.append(_explain_replaced_weights(resumed.checkpoint, search))
    records = _describe_output(output, search, resumed)
    return resumed.over(Launch(records=records, problems=problems))


def _explain_replaced_weights(checkpoint: Checkpoint, search: Search) -> Problem:
    """Warn that --pretrained_model has no effect, since a checkpoint is loaded over it."""
    message = f"{checkpoint.path} is loaded after --pretrained_model, and replaces it"
    if search.new_tag is None:
        remedy = "leave out one of --ckpt and --pretrained_model"
    else:
        remedy = "to start from those weights, use a new --extra_tag"
    span = search.command.span("--pretrained_model")
    return misleading_command(span, message, remedy, proposal=search.new_tag)


def _describe_output(output: Path, search: Search, resumed: Launch) -> list[object]:
    """Make the launch's records of its output folder, for the checks that all trainers share."""
    command = search.command
    pattern = search.script.pattern
    checkpoint_folder = pattern.parent if pattern else None
    records: list[object] = [OutputFolder(output, "--extra_tag", list_saved_files)]
    # Where the trainer has tried a newer file in vain, that finding says why it is not resumed.
    if not any(problem.rule == unexpected_start.id for problem in resumed.problems):
        records.append(describe_checkpoints(command, checkpoint_folder))
    if checkpoint_folder:
        has_ckpt_flag = search.new_tag is None
        destination = Destination(
            path=output,
            span=command.span("--extra_tag"),
            option="--extra_tag",
            checkpoints=checkpoint_folder.name,
            is_searched=search.script.resumes_unasked and not has_ckpt_flag,
        )
        records.append(destination)
    return records


def _check_config_spelling(
    command: Command, flags: Flags, script: ResumeHabits
) -> Iterator[Problem]:
    """Warn if an unusual spelling of --cfg_file makes the trainer miss its checkpoints.

    The output folder is named after the path as it is typed, so ./cfgs/a.yaml has its own.
    """
    usual = script.usual_pattern
    typed = flags.values["cfg_file"]
    if usual and typed and glob.glob(str(usual)) and not glob.glob(str(script.pattern)):
        yield unexpected_start(
            command.span("--cfg_file"),
            "this spelling of the config's path selects another output folder than "
            f"{usual.parent}, so the run starts from scratch",
            f"to resume from there, write {os.path.relpath(typed)}",
            proposal=propose_flag(command, "--cfg_file", os.path.relpath(typed)),
        )


def _resume_required(path: Path, search: Search) -> Launch:
    """Return the launch that resumes from a checkpoint which the trainer must load, or crash."""
    command = search.command
    plain_load = search.script.plain_load
    saved, problems = open_model_state(path, "--ckpt", command, search.given, plain_load=plain_load)
    if saved is None:
        return Launch(problems=problems)
    resumed, changes = _resume_from_file(path, saved, search)
    if misfit := find_misfit(changes, search.config):
        problems.append(_explain_failed_load(path, misfit, search))
    return resumed.over(Launch(problems=problems))


def _resume_newest(pattern: Path, search: Search) -> Launch:
    """Return the launch that resumes from the last written file that matches a glob pattern.

    Since August 2022 the trainer skips a file that fails to load, and tries the one before.
    The launch has no checkpoint if none loads.
    """
    command = search.command
    names = sorted(filter(os.path.exists, glob.glob(str(pattern))), key=os.path.getmtime)
    if names and not search.script.tries_older():
        return _resume_required(Path(names[-1]), search)
    torch = value_of(search.given.torch)
    is_weights_only: bool | None = False  # None if the version of torch is not known
    if search.script.plain_load:
        is_weights_only = loads_weights_only(torch, command.variables)
    # Of each list only the first is reported, which is about the newest file.
    skipped: list[Problem] = []
    restarts: list[Problem] = []
    for path in map(Path, reversed(names)):
        try:
            saved = read_checkpoint(path)
            if WEIGHTS not in saved.contents:
                raise MalformedError(f"{path} holds no {WEIGHTS}")
        except MalformedError as error:
            message = f"{error.message}, so the trainer silently skips it"
            skipped.append(unexpected_start(command.span(), message))
            continue
        resumed, changes = _resume_from_file(path, saved, search)
        misfit = find_misfit(changes, search.config)
        if misfit and misfit.is_certain:
            message = f"{_describe_misfit(path, misfit)}, so the trainer skips it"
            skipped.append(unexpected_start(command.span(), message))
            restarts.append(_explain_restart(path, misfit, search))
            continue
        if saved.beyond_weights and is_weights_only:
            return Launch(problems=[_explain_refusal(path, command, torch)])
        problems = skipped[:1]
        if saved.beyond_weights and is_weights_only is None:
            problems.append(_explain_possible_refusal(path, command))
        if misfit:
            problems.append(_explain_restart(path, misfit, search))
        return resumed.over(Launch(problems=problems))
    return Launch(problems=restarts[:1] or skipped[:1])


def _describe_misfit(path: Path, misfit: Misfit) -> str:
    """Say that the checkpoint at `path` is from another model, and which keys have changed."""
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
    if search.new_tag:
        remedy = _NEW_MODEL
        proposal = search.new_tag
    else:
        remedy = f"to load the weights that still fit, {NEW_SCHEDULE_ADVICE}"
        proposal = Proposal(starts_new_schedule=True)
    span = search.command.span("--ckpt")
    message = _describe_misfit(path, misfit)
    problem = unusable_checkpoint(span, message, remedy, proposal=proposal, blocks=False)
    if misfit.is_certain:
        return problem
    # Not `depends_on`, which would drop the corrected command.
    return problem.as_warning("the trainer crashes at start if its weights do not fit")


def _explain_refusal(path: Path, command: Command, torch_version: str | None) -> Problem:
    """Report that torch's weights_only refuses a checkpoint, so the run starts from scratch."""
    torch = f"torch {torch_version}" if torch_version else "torch"
    message = f"{torch} refuses {path}, so the run silently starts from scratch"
    return resume_restarted(f"{message} and overwrites the checkpoints", command.span())._replace(
        severity="error",
        remedy=f"to resume, set {LOAD_ALL}; for a new run, use another --extra_tag",
        proposal=propose_loading_all(command),
    )


def _explain_possible_refusal(path: Path, command: Command) -> Problem:
    """Warn that a recent torch would refuse a checkpoint, where the version is not known."""
    message = f"from torch 2.6, {path} fails to load, and the run silently starts from scratch"
    return resume_restarted(message, command.span())._replace(
        remedy=f"lrviz could not find the version of torch: pass --torch V, or set {LOAD_ALL}",
        proposal=propose_loading_all(command),
    )


def _resume_from_file(path: Path, saved: TorchFile, search: Search) -> Resumption:
    """Describe the launch that goes on from the checkpoint at `path`, which holds `saved`."""
    checkpoint = read_saved_progress(path, saved)
    if checkpoint is None:
        return Resumption(_resume_from_bare_weights(path, search))
    resumed, changes = _compare_with_earlier_launch(path, checkpoint, search)
    problems = _check_optimizer_state(path, saved, search)
    return Resumption(resumed.over(Launch(problems=problems)), changes)


def _compare_with_earlier_launch(path: Path, checkpoint: Checkpoint, search: Search) -> Resumption:
    """Resume from a checkpoint, and compare the config with the log of the launch that saved it.

    Without that log, no changes are known.
    """
    from lrviz.trainers.openpcdet import logs  # which imports numpy

    output_folder = path.parent.parent
    launches = logs.read_history(output_folder)
    writer = logs.find_launch_that_saved(launches, checkpoint.epochs, checkpoint.iteration or 0)
    if writer is None:
        return Resumption(Launch(checkpoint=checkpoint))
    plan, opening = writer
    checkpoint = checkpoint._replace(earlier=(plan.document, plan.launch))
    changes = find_changes(opening.config, search.config, search.script.assigned_keys)
    return Resumption(_record_earlier_run(checkpoint, plan.launch, changes, search), changes)


def _record_earlier_run(
    checkpoint: Checkpoint,
    earlier: Launch,
    changes: Sequence[ChangedKey],
    search: Search,
    *,
    is_future: bool = False,
) -> Launch:
    """Return a launch with a checkpoint and, if it is resumed unasked, the run that saved it."""
    if search.new_tag is None:  # whoever names a checkpoint means to use its weights
        return Launch(checkpoint=checkpoint)
    run = EarlierRun(
        checkpoint=checkpoint,
        launch=earlier,
        changes=changes,
        new_tag=search.new_tag,
        is_future=is_future,
    )
    return Launch(checkpoint=checkpoint, records=[run])


def _resume_foreseen(foreseen: FutureCheckpoint, search: Search) -> Launch:
    """Return the launch that resumes a checkpoint which an earlier command has yet to write."""
    checkpoint, writer = foreseen
    path = Path(checkpoint.path)
    changes = find_changes(print_config(writer.root), search.config, search.script.assigned_keys)
    misfit = find_misfit(changes, search.config)
    if misfit is None:
        return _record_earlier_run(checkpoint, writer.launch, changes, search, is_future=True)
    if search.new_tag and search.script.tries_older():
        return Launch(problems=[_explain_restart(path, misfit, search)])
    return Launch(problems=[_explain_failed_load(path, misfit, search)])


def _resume_from_bare_weights(path: Path, search: Search) -> Launch:
    """Return the launch that resumes from a file with weights, but no epoch and iteration."""
    span = search.command.span("--ckpt")
    message = f"{path} holds only weights, with no epoch and iteration to resume from"
    remedy = "name it with --pretrained_model, and keep it out of the ckpt folder"
    proposal = Proposal(starts_new_schedule=True, weights=str(path))
    if search.script.tries_older() or _needs_optimizer_state(search):
        return Launch(problems=[unusable_checkpoint(span, message, remedy, proposal=proposal)])
    message += ", so the run takes one epoch more than its schedule has"
    # The trainer takes a missing epoch to be -1.
    checkpoint = Checkpoint(epochs=-1, origin=Origin.DISK, iteration=0, path=str(path))
    problem = misleading_command(span, message, remedy, proposal=proposal)
    return Launch(checkpoint=checkpoint, problems=[problem])


def _needs_optimizer_state(search: Search) -> bool:
    """Tell whether the config's scheduler crashes on a resume without the optimizer's state."""
    return search.config.get(key("OPTIMIZER")) in STEP_OPTIMIZERS


def _check_optimizer_state(path: Path, saved: TorchFile, search: Search) -> list[Problem]:
    """Report a checkpoint that has no optimizer state, in itself or in NAME_optim beside it."""
    beside = path.with_name(f"{path.stem}_optim{path.suffix}")
    if saved.contents.get(OPTIMIZER_STATE) is not None or os.path.exists(beside):
        return []
    span = search.command.span("--ckpt")
    is_needed = _needs_optimizer_state(search)
    return [report_lost_state(path, span, NEW_SCHEDULE_ADVICE, is_needed=is_needed)]


def add_restored_keys(checkpoint: Checkpoint, config: Node) -> Checkpoint:
    """Copy a checkpoint, with `before` set to the saved LR and MOMENTUM if the config's differ.

    Under adam and sgd, torch puts these two back on a resume.
    """
    if checkpoint.earlier:  # the log of the launch that saved it has every value
        return checkpoint
    before = {}
    for config_key, torch_name in ((key("LR"), "initial_lr"), (key("MOMENTUM"), "momentum")):
        saved = checkpoint.saved.get(torch_name)
        if saved not in (None, config.get(config_key)):
            before[config_key] = saved
    return checkpoint._replace(before=before)
