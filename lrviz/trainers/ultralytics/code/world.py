"""What the script reader needs to know of Ultralytics, and what it records at each `train()`."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import literal_or_text
from lrviz.trainers.ultralytics.code.stage import Trial
from lrviz.trainers.ultralytics.code.syntax_facts import TELLING_KEYS, imports_package
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import update
from lrviz.workspace.tracing.files import CHANGED, note_changed_disk, working_folder
from lrviz.workspace.tracing.interpreter import Interpreter, Model, World
from lrviz.workspace.tracing.objects import (
    MISSING,
    NAMELESS,
    Call,
    Class,
    Dict,
    Foreign,
    Function,
    Written,
)
from lrviz.workspace.tracing.terms import Place, Unknown, alternatives, map_choices
from lrviz.workspace.tracing.values import plain

TRAINING = "training"  # the kind of event whose value is a Training
CALLBACK = "callback"  # the kind of event whose value is a Function
_MOVE = "move"

_MAKES_DATA = ("ultralytics.data.", "splitfolders.", "zipfile.", "tarfile.")
_WRITING_METHODS = ("save", "imwrite", "write_bytes", "touch", "symlink_to", "rename", "to_csv")
_MOVING_FUNCTIONS = (
    *("shutil.move", "shutil.copy", "shutil.copy2", "shutil.copyfile"),
    *("os.rename", "os.symlink", "os.link", "os.remove"),
)
_SWITCHES = ("true", "false", "yes", "no", "on", "off")


class TrainArgument(NamedTuple):
    value: Any  # plain, or a term
    written: Written | None


class TrainCall(NamedTuple):
    """A call of `train()`, and the state of the script at that moment."""

    owner: Foreign  # the model or the trainer, as it was made
    arguments: Mapping[str, TrainArgument]
    unread: Unknown | None  # why there may be more arguments
    repeated: list[str]  # the keywords that a ** dict gives a second time
    classes: list[Any]  # of the model and the trainer, where the script names them
    is_by_overrides: bool  # the arguments are the `overrides` of a trainer
    folder: Any
    files: Mapping[str, Any]  # by absolute path: what the script has written
    changes_disk: bool
    moves_files: Place | None  # a line that moves or copies files in a loop


class _Trained(Unknown):
    """Why there may be new files: a call of `train()` has written its run."""

    __slots__ = ()


def make_world(
    words: tuple[str, ...] | None, variables: Mapping[str, str] | None, trial: Trial
) -> World:
    """`words` and `variables` are the command's, if there is one."""
    models = dict(_MODELS)
    constants = {}
    if trial.hides_variables:
        constants["os.environ"] = Unknown("the environment", None)
        models["os.getenv"] = lambda run, call: run.unknown("the environment")
    if trial.has_gpu:
        models["torch.cuda.is_available"] = lambda run, call: True
        models["torch.cuda.device_count"] = lambda run, call: 1
        models["torch.backends.mps.is_available"] = lambda run, call: False
    known = _hide_texts(os.environ) if variables is None else variables
    search_path = (variables or {}).get("PYTHONPATH", "").split(os.pathsep)
    return World(
        words=words,
        flags=dict(trial.flags),
        variables=known,
        search_path=[*map(Path, search_path), Path()],
        models=models,
        constants=constants,
        libraries=("ultralytics", "torch"),
    )


def _hide_texts(variables: Mapping[str, str]) -> dict[str, Any]:
    """Keep only numbers and switches, since any other value may be a secret."""
    kept: dict[str, Any] = {}
    for name, text in variables.items():
        is_short_number = len(text) <= 10 and isinstance(literal_or_text(text), int | float)
        is_plain = is_short_number or text.lower() in _SWITCHES
        kept[name] = text if is_plain else Unknown(f"the environment variable {name}", None)
    return kept


def _train(run: Interpreter, method_call: Call) -> Any:
    method, call = _split_method(method_call)
    owner = method.origin
    kind = getattr(owner.owner, "owner", None)
    classes = [kind] if type(kind) is Class else []
    maker = getattr(kind, "foreign_base", None) or owner
    name = getattr(maker, "name", NAMELESS).removesuffix("()")
    is_trainer = name.endswith("Trainer")
    if is_trainer and owner.call and name.startswith("ultralytics."):
        arguments, unread = _read_overrides(run, owner.call.get(1, "overrides"))
        classes = classes or [owner.owner]
    elif not is_trainer and _is_model(run, name) and _has_settings(call):
        arguments, unread = _read_keywords(run, owner, call), call.unread
        if trainer := call.arguments[0] if call.arguments else call.keywords.get("trainer"):
            classes.append(trainer)
    else:
        return call_unseen(run, method, call)
    changes = alternatives(run.load(run.files, CHANGED))
    # A change without a place only says that the disk is not known.
    changes_disk = any(type(each) is Unknown and each.place for each in changes)
    paths = (each for each in run.files.entries if isinstance(each, str))
    files = {path: run.load(run.files, path) for path in paths}
    training = TrainCall(
        owner=owner,
        arguments=arguments,
        unread=unread,
        repeated=_find_repeated(call),
        classes=classes,
        is_by_overrides=is_trainer,
        folder=working_folder(run),
        files={path: content for path, content in files.items() if content is not MISSING},
        changes_disk=changes_disk or any(each.startswith(_MAKES_DATA) for each in run.called),
        moves_files=next((each.place for each in run.events if each.kind == _MOVE), None),
    )
    run.record(TRAINING, training)
    if not changes_disk:
        run.store(run.files, CHANGED, _Trained("the files of an earlier stage", run.place))
    run.foreign_calls += 1
    return Foreign(f"{method.name}()", run.place, method, call)


def _split_method(call: Call) -> tuple[Foreign, Call]:
    """Take the method off the front of its arguments."""
    rest = call.after()
    return rest.arguments.pop(0), rest


def _is_model(run: Interpreter, name: str) -> bool:
    """Tell whether an object is one of the package's, by the name of the class that made it."""
    if name.startswith("ultralytics."):
        return True
    is_hidden = name.startswith(NAMELESS) or "YOLO" in name.rpartition(".")[2]
    return is_hidden and imports_package(run.frame.module.program)


def _has_settings(call: Call) -> bool:
    return bool(call.unread or call.keywords.keys() & TELLING_KEYS)


def _read_keywords(run: Interpreter, owner: Foreign, call: Call) -> dict[str, TrainArgument]:
    arguments = {}
    if owner.call and owner.call.code and (model := owner.call.get(0, "model")) is not None:
        written = owner.call.find_written("model")
        if owner.call.arguments:
            program, code = owner.call.code
            span = program.span(getattr(code, "args", [code])[0])
            written = Written(span, span)
        arguments["model"] = TrainArgument(plain(run, model), written)
    for name, value in call.keywords.items():
        if name != "trainer":
            arguments[name] = TrainArgument(_freeze(run, value), call.find_written(name))
    return arguments


def _read_overrides(
    run: Interpreter, overrides: Any
) -> tuple[dict[str, TrainArgument], Unknown | None]:
    table: Dict = run.new_dict({})
    if overrides is not None:
        update(run, table, overrides)
    arguments = {
        str(key): TrainArgument(_freeze(run, run.load(table, key)), table.find_written(key))
        for key in table.entries
    }
    return arguments, table.lost


def _freeze(run: Interpreter, value: Any) -> Any:
    """Give a value as it is now. It stays MISSING in the branches that do not pass it."""
    return map_choices(
        run.narrow(value), lambda each: each if each is MISSING else plain(run, each)
    )


def _find_repeated(call: Call) -> list[str]:
    named = (each.arg for each in getattr(call.code and call.code.node, "keywords", ()))
    spread = (name for name in named if name in call.places)
    return [name for name in spread if MISSING not in alternatives(call.keywords[name])]


def _add_callback(run: Interpreter, method_call: Call) -> Any:
    method, call = _split_method(method_call)
    callback = call.get(1, "func")
    function = getattr(callback, "function", callback)
    if type(function) is Function:
        run.record(CALLBACK, function)
    return call_unseen(run, method, call)


def _call_named(run: Interpreter, name: str, *arguments: Any) -> Any:
    return run.call(Foreign(name, run.place), Call(arguments, {}, run.place))


def _load_yaml(run: Interpreter, call: Call) -> Any:
    file = _call_named(run, "builtins.open", call.get(0, "file"))
    return _call_named(run, "yaml.safe_load", file)


def _save_yaml(run: Interpreter, call: Call) -> None:
    file = _call_named(run, "builtins.open", call.get(0, "file"), "w")
    _call_named(run, "yaml.safe_dump", call.get(1, "data"), file)


def _guess_scale(run: Interpreter, call: Call) -> Any:
    """Give the letter for a model's size. Scripts pick their settings by it."""
    path = plain(run, call.get(0, "model_path"))
    # The releases agree only on the usual names.
    named = isinstance(path, str) and re.search(r"yolo(?:e-)?v?\d+([nslmx])", Path(path).stem)
    return named[1] if named else run.unknown("the scale of this model")


def _find_files(run: Interpreter, call: Call) -> Any:
    """Scripts seek their last checkpoint this way. The order of several files is not known."""
    pattern = plain(run, call.get(0, "pathname"))
    is_unchanged = CHANGED not in run.files.entries and working_folder(run) == os.getcwd()
    if not (isinstance(pattern, str) and pattern.endswith(".pt") and is_unchanged):
        return run.unknown("which files match this pattern")
    found = glob.glob(pattern, recursive=call.keywords.get("recursive") is True)
    if len(found) > 1:
        return run.unknown("the order of the files that match")
    return run.new_list(found)


def _write_file(run: Interpreter, method_call: Call) -> Any:
    note_changed_disk(run)
    return call_unseen(run, *_split_method(method_call))


def _move_file(run: Interpreter, call: Call) -> Any:
    """In a loop over files that are not known, this may well fill or split the dataset."""
    if run.loops:
        run.record(_MOVE, None)
    note_changed_disk(run)
    run.foreign_calls += 1
    return run.unknown("the result of this call")


_MODELS: dict[str, Model] = {
    ".train": _train,
    ".add_callback": _add_callback,
    **{f".{name}": _write_file for name in _WRITING_METHODS},
    **dict.fromkeys(_MOVING_FUNCTIONS, _move_file),
    "glob.glob": _find_files,
    "ultralytics.nn.tasks.guess_model_scale": _guess_scale,
    "torch.device": lambda run, call: call.get(0, "type") if len(call.arguments) < 2 else "cuda",
    "torch.cuda.current_device": lambda run, call: 0,
    **dict.fromkeys(("ultralytics.utils.yaml_load", "ultralytics.utils.YAML.load"), _load_yaml),
    **dict.fromkeys(("ultralytics.utils.yaml_save", "ultralytics.utils.YAML.save"), _save_yaml),
}
