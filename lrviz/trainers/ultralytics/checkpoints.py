"""The checkpoint that a launch loads, and what it takes from it."""

import glob
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Document, Node, UnknownValue, locate_value
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Source, Span
from lrviz.trainers.common import Basis, Checkpoint, Given, Launch, Origin, Problem, Tree, value_of
from lrviz.trainers.common.checkpoints import open_checkpoint
from lrviz.trainers.common.command.foresight import find_future_checkpoint, is_written_earlier
from lrviz.trainers.common.config.resume import report_restored_key
from lrviz.trainers.common.rules.launch_kinds import (
    refused_command,
    unexpected_start,
    unusable_checkpoint,
)
from lrviz.trainers.ultralytics.code.stage import Disk, Unfollowed
from lrviz.trainers.ultralytics.command.interrupted import read_progress
from lrviz.trainers.ultralytics.command.models import check_model
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.dataset import read_folder_setting
from lrviz.trainers.ultralytics.config.loading import SavedArguments
from lrviz.trainers.ultralytics.config.reading import NEW_SCHEDULE_ADVICE, report_restart
from lrviz.trainers.ultralytics.config.releases import Release, parse_release
from lrviz.trainers.ultralytics.vocabulary import (
    DEFAULTS,
    SIZING_DEFAULTS,
    count_devices,
    is_empty,
    is_published,
    is_yaml,
    read_resume,
)
from lrviz.workspace.command import Command
from lrviz.workspace.pickles import Stub

_INHERITED_KEYS = ("single_cls", "task")  # a new run takes these from its model
_WITHOUT_RESUME = {"resume": False}
_MODEL_SUFFIXES = (".pt", ".yaml", ".yml")
_HUB_ID = r"\w{20,}"  # of a model on Ultralytics HUB
_FINISHED = -1  # the epoch that the trainer saves in its checkpoints when a run ends


class _StartFile(NamedTuple):
    """The checkpoint, weights or model YAML that the trainer starts from."""

    path: str
    span: Span  # of the key that names it
    is_resumed: bool
    is_named_by_resume: bool  # the path comes from `resume=PATH`, and not from `model`


class _OpenedStart(NamedTuple):
    """What came of opening the file that the trainer starts from."""

    contents: Mapping[Any, Any]  # empty unless it is a checkpoint that lrviz has read or foreseen
    problems: list[Problem]
    has_failed: bool = False  # the trainer would stop here, so nothing more can be said


def read_model_or_resume(
    tree: Tree, command: Command, given: Launch, chosen: ChosenRelease
) -> Launch:
    """Find the checkpoint that a launch resumes, or what a new run inherits from its model.

    `given` holds lrviz's own options. The result holds only what is found here, with its problems.
    """
    _refuse_unknown_resume(tree)
    weights_dir = read_folder_setting("weights", command.variables)
    start, problems = _find_start_file(tree, given, chosen.release, weights_dir)
    if not start.is_resumed:
        problems += _check_pretrained(tree, command, given, chosen, weights_dir)

    opened = _open_start_file(start, tree, command, given, chosen, problems)
    if opened.has_failed:
        return Launch(problems=opened.problems, overrides=_WITHOUT_RESUME)

    launch = Launch(problems=opened.problems)
    arguments = _read_train_args(opened.contents, start.path)
    if not start.is_resumed:
        return launch.over(_inherit_from_model(arguments))

    release = chosen.release
    written_by = parse_release(str(opened.contents.get("version")))
    if written_by and chosen.possible.first < release:
        # Several releases are possible, and the likeliest is the one that wrote the checkpoint.
        release = written_by
        version = Given(str(written_by), Origin.DISK, "as the checkpoint")
        launch = replace(launch, trainer_version=version)
    return launch.over(_read_resume(start, opened.contents, arguments, tree, given, release))


def _refuse_unknown_resume(tree: Tree) -> None:
    """Raise LrvizError if lrviz cannot follow whether a script resumes, or from which model."""
    deciding_keys = ("resume", "model") if read_resume(tree.root) else ("resume",)
    for key in deciding_keys:
        value = tree.root.get(key)
        if isinstance(value, Unfollowed):
            remedy = "pass --resume-epoch N, or --set resume=false if it starts from scratch"
            raise LrvizError(value.explain(f"`{key}` comes"), remedy, tree.place("resume"))


def _find_start_file(
    tree: Tree, given: Launch, release: Release, weights_dir: Path
) -> tuple[_StartFile, list[Problem]]:
    """Find the file that the trainer starts from, and warn if the user has named another one."""
    resume = read_resume(tree.root)
    resume_span = tree.place("resume")
    if isinstance(resume, str) and release >= releases.RESUME_TAKES_PATH:
        path, problems = _find_resumed_path(resume, resume_span, given)
        start = _StartFile(path, resume_span, is_resumed=bool(resume), is_named_by_resume=True)
        return start, problems

    model = str(tree.root.get("model") or "")
    path = _locate_weights(model, weights_dir)
    start = _StartFile(path, tree.place("model"), is_resumed=bool(resume), is_named_by_resume=False)
    if not isinstance(resume, str) or resume in ("", model):
        return start, []
    message = f"before {releases.RESUME_TAKES_PATH}, resume takes the model, and not this path"
    proposal = Proposal({"model": resume, "resume": True})
    problem = unexpected_start(resume_span, message, "name it as the model", proposal=proposal)
    return start, [problem]


def _find_resumed_path(named: str, span: Span, given: Launch) -> tuple[str, list[Problem]]:
    """Return the checkpoint that `resume=named` loads, with a warning if it is another file.

    If the named file is missing, the trainer takes the newest last*.pt below the working folder.
    """
    if os.path.exists(named) or is_written_earlier(named, given):
        return named, []
    candidates = glob.iglob("**/last*.pt", recursive=True)
    newest = max(candidates, key=lambda path: os.lstat(path).st_ctime, default=None)
    if not newest:
        return named, []
    message = f"there is no {named}, so the trainer resumes the newest one, {newest}"
    return newest, [unexpected_start(span, message, "name the checkpoint that you mean")]


def _check_pretrained(
    tree: Tree, command: Command, given: Launch, chosen: ChosenRelease, weights_dir: Path
) -> list[Problem]:
    """Report the weights that `pretrained` names, if the trainer would fail to load them."""
    weights = _find_pretrained(tree, chosen.release, _is_script(command), weights_dir)
    if not weights or _may_change(weights, chosen.traits.disk, given):
        return []
    span = tree.place("pretrained")
    if _is_downloaded(weights):
        missing = check_model(weights, span, command, chosen)
        return [missing] if missing else []
    plain_load = chosen.release < releases.LOADS_ANY_PICKLE
    _, problems = open_checkpoint(Path(weights), span, command, given, plain_load=plain_load)
    return list(problems)


def _open_start_file(
    start: _StartFile,
    tree: Tree,
    command: Command,
    given: Launch,
    chosen: ChosenRelease,
    problems: list[Problem],
) -> _OpenedStart:
    """Read the file that the trainer starts from, or check that the trainer can get it.

    `problems` are those found so far, to which the result adds its own.
    """
    path = start.path
    foreseen = find_future_checkpoint(path, given) if path.endswith(".pt") else None
    if foreseen:  # an earlier launch of the same shell script writes it
        train_args = foreseen.writer.root.plain()
        return _OpenedStart({"epoch": _FINISHED, "train_args": train_args}, problems)

    if path.endswith(_MODEL_SUFFIXES) and _may_change(path, chosen.traits.disk, given):
        if start.is_resumed:
            message = f"the script may write {path} before it resumes from it"
            raise LrvizError(message, "pass --resume-epoch N", start.span)
        return _OpenedStart({}, problems)

    if not start.is_named_by_resume and _is_looked_up(path, _is_script(command)):
        missing = check_model(path, start.span, command, chosen)
        if missing:
            return _OpenedStart({}, [*problems, missing], has_failed=start.is_resumed)

    if start.is_named_by_resume or (path.endswith(".pt") and not _is_downloaded(path)):
        return _open_saved_model(start, command, given, chosen.release, problems)

    model = tree.root.get("model")
    if isinstance(model, str) and _is_no_model(model, _is_script(command)):
        refusal = refused_command(start.span, f"{model} is not a .pt or YAML file", "name one")
        return _OpenedStart({}, [*problems, refusal])
    return _OpenedStart({}, problems)


def _open_saved_model(
    start: _StartFile, command: Command, given: Launch, release: Release, problems: list[Problem]
) -> _OpenedStart:
    """Read a checkpoint from the disk, and add its faults to the `problems` found so far."""
    plain_load = release < releases.LOADS_ANY_PICKLE
    saved, faults = open_checkpoint(
        Path(start.path), start.span, command, given, plain_load=plain_load
    )
    problems = problems + faults
    if saved is None:
        return _OpenedStart({}, problems, has_failed=True)
    if not start.is_resumed and _is_bare_state_dict(saved.contents):
        message = f"{start.path} holds a bare state_dict, and no model"
        remedy = "name the model's YAML, and load these weights in a script"
        problems.append(
            unusable_checkpoint(start.span, message, remedy, basis=Basis.STOCK, blocks=False)
        )
    return _OpenedStart(saved.contents, problems)


def _inherit_from_model(arguments: Document) -> Launch:
    """Record the few of a model's saved `train_args` that a new run takes over."""
    entries = arguments.root.entries
    inherited = {key: node for key, node in entries.items() if key in _INHERITED_KEYS}
    document = arguments._replace(root=Node(inherited, arguments.root.span))
    return Launch(records=[SavedArguments(document)])


def _read_resume(
    start: _StartFile,
    contents: Mapping[Any, Any],
    arguments: Document,
    tree: Tree,
    given: Launch,
    release: Release,
) -> Launch:
    """Work out what a resume does: go on, train a finished run again, or fail to resume.

    `contents` is the whole checkpoint, and `arguments` its `train_args`.
    """
    path = start.path
    is_finished = contents.get("epoch") == _FINISHED
    if releases.is_during(release, releases.FINISHED_RUN_RESTARTS):
        if is_finished and arguments.root.entries:
            return _restart_run(tree, given, release, arguments)
        if path.endswith(".pt") and _is_downloaded(path):
            message = (
                f"{release} downloads {path}, and trains with the settings that are saved in it"
            )
            raise LrvizError(message, "name the run's last.pt, or leave resume out", start.span)

    progress = read_progress(contents)
    written_by = parse_release(str(contents.get("version")))
    if progress is None:
        problem = _report_not_resumable(start, tree, arguments, release, is_finished=is_finished)
    elif written_by and release < releases.MUSGD <= written_by:
        message = f"{written_by} wrote {path}, and {release} refuses its multi_scale"
        problem = unusable_checkpoint(start.span, message, "update the trainer")
    else:
        checkpoint = Checkpoint(progress.epochs, Origin.DISK, path=path)
        return _restore_arguments(tree, given, release, arguments, checkpoint)
    return replace(_inherit_from_model(arguments), overrides=_WITHOUT_RESUME, problems=[problem])


def _is_script(command: Command) -> bool:
    return command.program.endswith(".py")


def _may_change(path: str, disk: Disk, given: Launch) -> bool:
    """Tell whether the script, or an earlier launch, may write a file before training starts."""
    by_script = disk.writes_into(path) if os.path.exists(path) else disk.may_make(path)
    return by_script or is_written_earlier(path, given)


def find_missing_weights(
    tree: Tree, command: Command, chosen: ChosenRelease, disk: Disk
) -> list[Problem]:
    """Report a later stage's model, if neither the disk nor an earlier stage has it."""
    model = tree.root.get("model")
    if not (isinstance(model, str) and model.endswith(".pt")):
        return []
    is_from_a_run = Path(model).parent.name == "weights" and disk.has_trained
    if is_from_a_run or disk.may_make(model):
        return []
    path = _locate_weights(model, read_folder_setting("weights", command.variables))
    missing = check_model(path, tree.place("model"), command, chosen)
    return [missing] if missing else []


def _is_bare_state_dict(contents: Mapping[Any, Any]) -> bool:
    """Tell whether a checkpoint maps layer names to tensors, and holds no model object."""
    return "model" not in contents and any(str(name).endswith("weight") for name in contents)


def _locate_weights(name: str, weights_dir: Path) -> str:
    """Return the first place at which the trainer finds these weights, or else the name itself."""
    candidates = (name, os.path.join(weights_dir, name), os.path.join("weights", name))
    return next(filter(os.path.exists, candidates), name)


def _is_downloaded(path: str) -> bool:
    """Tell whether weights are a URL, or published ones that are not on the disk yet."""
    return "://" in path or (is_published(path) and not os.path.exists(path))


def _find_pretrained(tree: Tree, release: Release, is_script: bool, weights_dir: Path) -> str:
    """Return the path of the weights that the key `pretrained` loads, or "" if it loads none."""
    pretrained = tree.root.get("pretrained")
    if not isinstance(pretrained, str) or is_empty(pretrained):
        return ""
    is_from_yaml = is_yaml(tree.root.get("model"))
    since = releases.PRETRAINED_FOR_YAML if is_from_yaml else releases.PRETRAINED_FOR_ANY
    if is_script and release < since:
        return ""
    return _locate_weights(pretrained, weights_dir)


def _is_looked_up(name: str, is_script: bool) -> bool:
    """Tell whether a model may come from the package or a download, and not only from the disk."""
    if is_yaml(name):
        return True
    base = os.path.basename(name)
    is_weights = base.endswith(".pt") or not (is_script or "." in base)
    return is_weights and base.lower().startswith(("yolo", "rtdetr", "fastsam"))


def _is_no_model(name: str, is_script: bool) -> bool:
    """Tell whether the trainer is sure to refuse this value of `model`.

    A name without a suffix may be published weights, a HUB id, or one that a script looks up.
    """
    suffix = Path(name).suffix.lower()
    if not name or "://" in name or suffix in _MODEL_SUFFIXES:
        return False
    if suffix:
        return True
    return not (is_script or is_published(f"{name}.pt") or re.fullmatch(_HUB_ID, name))


def _read_train_args(contents: Mapping[Any, Any], path: str) -> Document:
    """Turn those of a checkpoint's `train_args` that affect the curve into a config document.

    Each key gets a line of its own, for findings to point at.
    """
    saved = contents.get("train_args")
    if not isinstance(saved, dict):
        saved = {}
    values = {
        key: _to_plain_value(saved[key]) for key in DEFAULTS | SIZING_DEFAULTS if key in saved
    }
    source = Source(path, "".join(f"{key}: {value}\n" for key, value in values.items()))
    nodes = {
        key: locate_value(values[key], source.line(line)) for line, key in enumerate(values, 1)
    }
    return Document(source, Node(nodes, source.whole()))


def _to_plain_value(pickled: Any) -> Any:
    """Convert a value from a checkpoint to one that a config can hold, or to an UnknownValue."""
    if isinstance(pickled, Stub) and pickled.name.endswith("Path"):
        return os.path.join("", *map(str, pickled.args))
    if isinstance(pickled, list | tuple):
        return [item for item in pickled if isinstance(item, int | float)]
    if isinstance(pickled, str | int | float | None):
        return pickled
    return UnknownValue("it is an object")


def _report_not_resumable(
    start: _StartFile, tree: Tree, arguments: Document, release: Release, *, is_finished: bool
) -> Problem:
    """Report a resume from a file that holds no unfinished run. `arguments` are its `train_args`.

    Depending on the release, the trainer crashes or silently starts a new run.
    """
    path = start.path
    span = tree.place("resume")
    is_weights = start.is_named_by_resume or not is_yaml(path)
    # A file that an earlier launch will write is not on the disk, but its arguments are known.
    exists = os.path.isfile(path) or bool(arguments.root.entries)
    data = tree.root.get("data")
    if exists and is_weights and not is_published(path):
        cause = f"{path} has no state of the optimizer"
        if is_finished:
            cause = f"the run of {path} is finished"
        remedy = f"to train for longer, {NEW_SCHEDULE_ADVICE}"
        data = data or arguments.root.get("data")
    else:
        cause = f"{path or 'the default model'} is not a checkpoint of a run"
        remedy = "name the run's last.pt as the model"
        if path.endswith(".pt"):
            remedy += "; to train from these weights, name them as the model without resume"

    proposal = None
    if data and path.endswith(".pt") and (exists or is_published(path)):
        proposal = Proposal({"model": path, "data": data}, starts_new_schedule=True)
    if start.is_named_by_resume or (is_weights and release < releases.RESUME_MAY_RESTART):
        return unusable_checkpoint(span, cause, remedy, proposal=proposal)
    return _report_new_run(tree, cause, remedy, proposal)


def _report_new_run(tree: Tree, cause: str, remedy: str, proposal: Proposal | None) -> Problem:
    """Warn that a resume starts a new run instead. Without `data`, that is an error."""
    may_have_data = tree.root.get("data") or any(problem.blocks for problem in tree.problems)
    if may_have_data:
        outcome = "starts a new run, with the defaults for all that it does not name"
    else:
        outcome = "silently starts a new run on the trainer's sample data, and not on yours"
    message = f"{cause}, so this {outcome}"
    span = tree.place("resume")
    problem = unexpected_start(span, message, remedy, proposal=proposal, on_curve=True)
    return problem if may_have_data else problem._replace(severity="error")


def _restart_run(tree: Tree, given: Launch, release: Release, arguments: Document) -> Launch:
    """Start a finished run again at its first epoch, with the settings of its checkpoint."""
    path = arguments.source.name
    checkpoint = Checkpoint(0, Origin.DISK, path=path)
    launch = _restore_arguments(tree, given, release, arguments, checkpoint)
    restart = report_restart(tree.place("resume"), f"the run of {path}", release)
    return replace(launch, problems=[restart, *launch.problems])


def _restore_arguments(
    tree: Tree, given: Launch, release: Release, arguments: Document, checkpoint: Checkpoint
) -> Launch:
    """Make the launch that resumes a checkpoint, whose saved `arguments` replace the typed ones.

    Only the keys that size the data are restored here. `read` restores the keys of the curve,
    unless the run restarts at epoch 0, in which case they are restored here too.
    """
    saved = DEFAULTS | SIZING_DEFAULTS | arguments.root.plain()
    typed = _collect_typed_arguments(tree, given)
    changed_keys = [key for key in saved if typed.get(key, saved[key]) != saved[key]]
    restored_keys = set(SIZING_DEFAULTS)
    if not checkpoint.epochs:
        restored_keys |= DEFAULTS.keys() - {"batch"}
    restored_keys -= _list_keys_that_resume_takes(typed, saved, release)
    restored = {key: saved[key] for key in changed_keys if key in restored_keys}
    problems = [
        report_restored_key(key, typed[key], saved[key], NEW_SCHEDULE_ADVICE)
        for key in restored
        if typed[key] is not None and key != "task"
    ]

    before = {key: saved[key] for key in changed_keys if key in DEFAULTS}
    gpus_before = count_devices(saved.get("device"))
    device_now = (typed | restored).get("device", saved.get("device"))
    gpus_now = value_of(given.gpus) or count_devices(device_now)
    if gpus_before != gpus_now:
        before["gpus"] = gpus_before
    return Launch(
        checkpoint=checkpoint._replace(before=before, saved=saved),
        records=[SavedArguments(arguments)],
        overrides=restored,
        problems=problems,
    )


def _collect_typed_arguments(tree: Tree, given: Launch) -> dict[str, Any]:
    """Return the user's own arguments, with lrviz's --set, --epochs and --batch-size applied."""
    typed = {**tree.document.root.plain(), **given.edits}
    if epochs := value_of(given.epochs):
        typed["epochs"] = epochs
    if batch := value_of(given.batch_size):
        typed["batch"] = batch
    return typed


def _list_keys_that_resume_takes(
    typed: Mapping[str, Any], saved: Mapping[str, Any], release: Release
) -> set[str]:
    """List the keys for which a resume uses the typed value, and not the one that is saved."""
    keys = set()
    if release >= releases.RESUME_TAKES_DEVICE:
        keys.add("device")
    if release >= releases.RESUME_TAKES_TIME:
        keys.add("time")
    if typed.get("data"):
        is_saved_data_gone = not os.path.exists(str(saved.get("data")))
        if release >= releases.RESUME_TAKES_DATA or is_saved_data_gone:
            keys.add("data")
    return keys
