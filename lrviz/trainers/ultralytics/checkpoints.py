"""The checkpoint that a launch loads, and what it takes from it."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.config import Document, Node, UnknownValue, located
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Source
from lrviz.trainers.common import Basis, Checkpoint, Given, Launch, Origin, Problem, Tree, value_of
from lrviz.trainers.common.checkpoints import open_checkpoint
from lrviz.trainers.common.command.foresight import foresee, is_written_earlier
from lrviz.trainers.common.config.resume import report_restored_key
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.ultralytics.code.stage import Disk, Unfollowed
from lrviz.trainers.ultralytics.command.models import check_model
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.dataset import read_folder_setting
from lrviz.trainers.ultralytics.config.loading import SavedArguments
from lrviz.trainers.ultralytics.config.reading import NEW_SCHEDULE_ADVICE, report_restart
from lrviz.trainers.ultralytics.config.releases import Release, release_in
from lrviz.trainers.ultralytics.vocabulary import (
    DEFAULTS,
    SIZING,
    devices_in,
    is_empty,
    is_published,
    is_yaml,
    resume_in,
)
from lrviz.workspace.command import Command
from lrviz.workspace.pickles import Stub

_INHERITED = ("single_cls", "task")  # by a new run, from its model
_FRESH = {"resume": False}
_FINISHED = -1  # the epoch that the trainer saves in its checkpoints when a run ends


def read_start(tree: Tree, command: Command, given: Launch, choice: ChosenRelease) -> Launch:
    """The checkpoint to resume or, failing that, what a new run inherits from its model."""
    model, resume = tree.root.get("model") or "", resume_in(tree.root)
    for key, value in (("resume", resume), ("model", model if resume else "")):
        if isinstance(value, Unfollowed):
            remedy = "pass --resume-epoch N, or --set resume=false if it starts from scratch"
            raise LrvizError(value.explain(f"`{key}` comes"), remedy, tree.place("resume"))
    disk = choice.traits.disk
    by_path = isinstance(resume, str) and choice.release >= releases.RESUME_TAKES_PATH
    store = read_folder_setting("weights", command.variables)
    path, problems = _named_path(tree, str(model), resume, by_path, given, store)
    span, release = tree.place("resume" if by_path else "model"), choice.release
    contents: Mapping[Any, Any] = {}
    is_script = command.program.endswith(".py")
    is_plain = release < releases.LOADS_ANY_PICKLE
    weights = "" if resume else _pretrained(tree, release, is_script, store)
    if weights and _is_settled(weights, disk) and not is_written_earlier(weights, given):
        place = tree.place("pretrained")
        if not _is_downloaded(weights):
            _, faults = open_checkpoint(Path(weights), place, command, given, plain_load=is_plain)
            problems += faults
        elif lost := check_model(weights, place, command, choice):
            problems.append(lost)
    if foreseen := path.endswith(".pt") and foresee(path, given):
        contents = {"epoch": _FINISHED, "train_args": foreseen.writer.root.plain()}
    elif path.endswith((".pt", ".yaml", ".yml")) and (
        not _is_settled(path, disk) or is_written_earlier(path, given)
    ):
        if resume:
            message = f"the script may write {path} before it resumes from it"
            raise LrvizError(message, "pass --resume-epoch N", span)
    elif (
        not by_path
        and _is_looked_up(path, is_script)
        and (lost := check_model(path, span, command, choice))
    ):
        problems.append(lost)
        if resume:
            return Launch(problems=problems, overrides=_FRESH)
    elif by_path or (path.endswith(".pt") and not _is_downloaded(path)):
        saved, faults = open_checkpoint(Path(path), span, command, given, plain_load=is_plain)
        if saved is None:
            return Launch(problems=faults, overrides=_FRESH)
        contents, problems = saved.contents, problems + faults
        if not resume and _is_state(contents):
            message = f"{path} holds a bare state_dict, and no model"
            remedy = "name the model's YAML, and load these weights in a script"
            problems.append(
                unusable_checkpoint(span, message, remedy, basis=Basis.STOCK, blocks=False)
            )
    elif isinstance(model, str) and _is_no_model(model, is_script):
        problems.append(refused_command(span, f"{model} is no .pt or YAML file", "name one"))
    arguments, found = _arguments_in(contents, path), Launch(problems=problems)
    inherited = {key: node for key, node in arguments.root.entries.items() if key in _INHERITED}
    from_model = arguments._replace(root=Node(inherited, arguments.root.span))
    afresh = Launch(records=[SavedArguments(from_model)])
    if not resume:
        return found.over(afresh)

    wrote, epoch = release_in(str(contents.get("version"))), contents.get("epoch")
    if wrote and choice.possible.first < release:
        release = wrote
        found = replace(found, trainer_version=Given(str(wrote), Origin.DISK, "as the checkpoint"))
    restarts = releases.during(release, releases.FINISHED_RUN_RESTARTS)
    if restarts and epoch == _FINISHED and arguments.root.entries:
        return found.over(_restart_run(tree, given, release, arguments))
    if restarts and path.endswith(".pt") and _is_downloaded(path):
        message = f"{release} downloads {path}, and trains with the settings that are saved in it"
        raise LrvizError(message, "name the run's last.pt, or leave resume out", span)
    if type(epoch) is not int or epoch < 0 or contents.get("optimizer") is None:
        is_finished = epoch == _FINISHED
        problem = _not_resumable(tree, arguments, release, by_path=by_path, is_finished=is_finished)
    elif wrote and release < releases.MUSGD <= wrote:
        message = f"{wrote} wrote {path}, and {release} refuses its multi_scale"
        problem = unusable_checkpoint(span, message, "update the trainer")
    else:
        checkpoint = Checkpoint(epoch + 1, Origin.DISK, path=path)
        return found.over(_resumed(tree, given, release, arguments, checkpoint))
    return found.over(replace(afresh, overrides=_FRESH, problems=[problem]))


def _is_settled(path: str, disk: Disk) -> bool:
    """Tell whether the trainer will find a file as it is now, whatever the script does before."""
    if os.path.exists(path):
        return not disk.writes_into(path)
    return not disk.may_make(path)


def find_missing_weights(
    tree: Tree, command: Command, choice: ChosenRelease, disk: Disk
) -> list[Problem]:
    """Report a later stage's model, if neither the disk nor an earlier stage has it."""
    model = tree.root.get("model")
    if not (isinstance(model, str) and model.endswith(".pt")):
        return []
    is_from_a_run = Path(model).parent.name == "weights" and disk.has_trained
    if is_from_a_run or disk.may_make(model):
        return []
    path = _found(model, read_folder_setting("weights", command.variables))
    lost = check_model(path, tree.place("model"), command, choice)
    return [lost] if lost else []


def _is_state(contents: Mapping[Any, Any]) -> bool:
    return "model" not in contents and any(str(name).endswith("weight") for name in contents)


def _found(weights: str, store: Path) -> str:
    places = (weights, os.path.join(store, weights), os.path.join("weights", weights))
    return next(filter(os.path.exists, places), weights)


def _is_downloaded(path: str) -> bool:
    return "://" in path or (is_published(path) and not os.path.exists(path))


def _pretrained(tree: Tree, release: Release, is_script: bool, store: Path) -> str:
    """The file that `pretrained` has the trainer load, if any."""
    named, is_built = tree.root.get("pretrained"), is_yaml(tree.root.get("model"))
    since = releases.PRETRAINED_FOR_YAML if is_built else releases.PRETRAINED_FOR_ANY
    if (is_script and release < since) or not isinstance(named, str) or is_empty(named):
        return ""
    return _found(named, store)


def _named_path(
    tree: Tree, model: str, resume: Any, by_path: bool, given: Launch, store: Path
) -> tuple[str, list[Problem]]:
    span = tree.place("resume")
    if by_path:
        is_there = os.path.exists(resume) or is_written_earlier(resume, given)
        others = () if is_there else glob.iglob("**/last*.pt", recursive=True)
        if not (latest := max(others, key=lambda path: os.lstat(path).st_ctime, default=None)):
            return resume, []
        message = f"there is no {resume}, so the trainer resumes the newest one, {latest}"
        return latest, [unexpected_start(span, message, "name the checkpoint that you mean")]
    path = _found(model, store)
    if not isinstance(resume, str) or resume in ("", model):
        return path, []
    message = f"before {releases.RESUME_TAKES_PATH}, resume takes the model, and not this path"
    change = Proposal({"model": resume, "resume": True})
    return path, [unexpected_start(span, message, "name it as the model", proposal=change)]


def _is_looked_up(name: str, is_script: bool) -> bool:
    """Tell whether a model may come from the package or a download, and not only from the disk."""
    if is_yaml(name):
        return True
    base = os.path.basename(name)
    is_weights = base.endswith(".pt") or not (is_script or "." in base)
    return is_weights and base.lower().startswith(("yolo", "rtdetr", "fastsam"))


def _is_no_model(name: str, is_script: bool) -> bool:
    """A bare name may be published weights, an id on the HUB, or one that a script looks up."""
    suffix = Path(name).suffix.lower()
    if not name or "://" in name or suffix in (".pt", ".yaml", ".yml"):
        return False
    is_bare = is_script or is_published(f"{name}.pt") or re.fullmatch(r"\w{20,}", name)
    return bool(suffix) or not is_bare


def _arguments_in(contents: Mapping[Any, Any], path: str) -> Document:
    """The checkpoint's `train_args`, each at a line of its own for findings to point at."""
    saved = contents["train_args"] if isinstance(contents.get("train_args"), dict) else {}
    values = {key: _plain(saved[key]) for key in DEFAULTS | SIZING if key in saved}
    source = Source(path, "".join(f"{key}: {value}\n" for key, value in values.items()))
    nodes = {key: located(values[key], source.line(line)) for line, key in enumerate(values, 1)}
    return Document(source, Node(nodes, source.whole()))


def _plain(value: Any) -> Any:
    if isinstance(value, Stub) and value.name.endswith("Path"):
        return os.path.join("", *map(str, value.args))
    if isinstance(value, list | tuple):
        return [item for item in value if isinstance(item, int | float)]
    return value if isinstance(value, str | int | float | None) else UnknownValue("it is an object")


def _not_resumable(
    tree: Tree, arguments: Document, release: Release, *, by_path: bool, is_finished: bool
) -> Problem:
    path, named_data = arguments.source.name, tree.root.get("data")
    span, is_weights = tree.place("resume"), by_path or not is_yaml(path)
    is_there = os.path.isfile(path) or bool(arguments.root.entries)  # or it is foreseen
    data = named_data
    if is_there and is_weights and not is_published(path):
        cause = f"{path} has no state of the optimizer"
        if is_finished:
            cause = f"the run of {path} is finished"
        remedy = f"to train on, {NEW_SCHEDULE_ADVICE}"
        data = named_data or arguments.root.get("data")
    else:
        cause = f"{path or 'the default model'} is no checkpoint of a run"
        remedy = "name the run's last.pt as the model"
        if path.endswith(".pt"):
            remedy += "; to train from these weights, name them as the model without resume"
    has_weights = path.endswith(".pt") and (is_there or is_published(path))
    change = (
        Proposal({"model": path, "data": data}, starts_new_schedule=True)
        if data and has_weights
        else None
    )
    if by_path or (is_weights and release < releases.RESUME_MAY_RESTART):
        return unusable_checkpoint(span, cause, remedy, proposal=change)
    may_have_data = named_data or any(problem.blocks for problem in tree.problems)
    if may_have_data:
        outcome = "starts a new run, with the defaults for all that it does not name"
    else:
        outcome = "silently starts a new run on the trainer's sample data, and not on yours"
    message = f"{cause}, so this {outcome}"
    problem = unexpected_start(span, message, remedy, proposal=change, on_curve=True)
    return problem if may_have_data else problem._replace(severity="error")


def _restart_run(tree: Tree, given: Launch, release: Release, arguments: Document) -> Launch:
    """Start a finished run again at its first epoch, with the settings of its checkpoint."""
    path = arguments.source.name
    found = _resumed(tree, given, release, arguments, Checkpoint(0, Origin.DISK, path=path))
    restart = report_restart(tree.place("resume"), f"the run of {path}", release)
    return replace(found, problems=[restart, *found.problems])


def _resumed(
    tree: Tree, given: Launch, release: Release, arguments: Document, checkpoint: Checkpoint
) -> Launch:
    """Put back the checkpoint's values for the keys that set the size of the data.

    The reading does that for the keys of the curve, but only if the run goes on from an epoch.
    """
    saved, own = DEFAULTS | SIZING | arguments.root.plain(), tree.document.root.plain()
    options = {"epochs": value_of(given.epochs), "batch": value_of(given.batch_size)}
    own |= {**given.edits, **{key: value for key, value in options.items() if value}}
    changed = [key for key in saved if own.get(key, saved[key]) != saved[key]]
    takes = {
        "device": release >= releases.RESUME_TAKES_DEVICE,
        "time": release >= releases.RESUME_TAKES_TIME,
        "data": bool(own.get("data"))
        and (release >= releases.RESUME_TAKES_DATA or not os.path.exists(str(saved.get("data")))),
    }
    restored = SIZING.keys() if checkpoint.epochs else (SIZING | DEFAULTS).keys() - {"batch"}
    undone = {key: saved[key] for key in changed if key in restored and not takes.get(key)}
    lost = (key for key in undone if own[key] is not None and key != "task")
    problems = [report_restored_key(key, own[key], saved[key], NEW_SCHEDULE_ADVICE) for key in lost]
    before = {key: saved[key] for key in changed if key in DEFAULTS}
    gpus = devices_in(saved.get("device"))
    now = value_of(given.gpus) or devices_in((own | undone).get("device", saved.get("device")))
    if gpus != now:
        before["gpus"] = gpus
    checkpoint = checkpoint._replace(before=before, saved=saved)
    records = [SavedArguments(arguments)]
    return Launch(checkpoint=checkpoint, records=records, overrides=undone, problems=problems)
