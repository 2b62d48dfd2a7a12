"""What the script reader needs to know of Ultralytics, and what it records at each `train()`."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import literal_or_text
from lrviz.trainers.ultralytics.code.stage import Trial
from lrviz.trainers.ultralytics.code.syntax_facts import DISTINCTIVE_KEYWORDS, imports_package
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import update
from lrviz.workspace.tracing.files import CHANGED, get_working_folder, note_changed_disk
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
from lrviz.workspace.tracing.terms import Place, Unknown, list_alternatives, map_choices
from lrviz.workspace.tracing.values import to_plain

TRAINING = "training"  # the kind of event whose value is a TrainCall
CALLBACK = "callback"  # the kind of event whose value is a Function
_MOVE = "move"  # the kind of event for files that are moved or copied in a loop

_MAKES_DATA = ("ultralytics.data.", "splitfolders.", "zipfile.", "tarfile.")
_WRITING_METHODS = ("save", "imwrite", "write_bytes", "touch", "symlink_to", "rename", "to_csv")
_MOVING_FUNCTIONS = (
    *("shutil.move", "shutil.copy", "shutil.copy2", "shutil.copyfile"),
    *("os.rename", "os.symlink", "os.link", "os.remove"),
)
_LONGEST_NUMBER = 10  # characters; a longer one in the environment may be a secret
_SWITCHES = ("true", "false", "yes", "no", "on", "off")


class TrainArgument(NamedTuple):
    """One argument of `train()`, and the place at which it is written."""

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
    folder: Any  # the working folder: a text, or a term if it is not known
    files: Mapping[str, Any]  # by absolute path: what the script has written
    changes_disk: bool  # the script has also made files that lrviz cannot name
    moves_files: Place | None  # a line that moves or copies files in a loop


class _EarlierStageFiles(Unknown):
    """Why there may be new files: a call of `train()` has written its run."""

    __slots__ = ()


def make_world(
    words: tuple[str, ...] | None, variables: Mapping[str, str] | None, trial: Trial
) -> World:
    """Set up the surroundings in which the script reader follows an Ultralytics script.

    `words` and `variables` are the command's arguments and environment, or None without one.
    """
    models = dict(_MODELS)
    constants = {}
    if trial.hides_variables:
        constants["os.environ"] = Unknown("the environment", None)
        models["os.getenv"] = lambda interpreter, call: interpreter.unknown("the environment")
    if trial.has_gpu:
        models["torch.cuda.is_available"] = lambda interpreter, call: True
        models["torch.cuda.device_count"] = lambda interpreter, call: 1
        models["torch.backends.mps.is_available"] = lambda interpreter, call: False
    environment = _hide_texts(os.environ) if variables is None else variables
    search_path = (variables or {}).get("PYTHONPATH", "").split(os.pathsep)
    return World(
        words=words,
        flags=dict(trial.flags),
        variables=environment,
        search_path=[*map(Path, search_path), Path()],
        models=models,
        constants=constants,
        libraries=("ultralytics", "torch"),
    )


def _hide_texts(variables: Mapping[str, str]) -> dict[str, Any]:
    """Copy environment variables, but hide all except numbers and switches as possible secrets."""
    kept: dict[str, Any] = {}
    for name, text in variables.items():
        is_short = len(text) <= _LONGEST_NUMBER
        is_short_number = is_short and isinstance(literal_or_text(text), int | float)
        is_plain = is_short_number or text.lower() in _SWITCHES
        kept[name] = text if is_plain else Unknown(f"the environment variable {name}", None)
    return kept


def _record_train_call(interpreter: Interpreter, method_call: Call) -> Any:
    """Stand in for any `.train(…)` in a script, and record it if it is Ultralytics'.

    Return the traced result of the call.
    """
    method, call = _split_method(method_call)
    owner = method.origin  # the object whose method it is
    script_class = getattr(owner.owner, "owner", None)  # if the script has subclassed it
    classes = [script_class] if type(script_class) is Class else []
    library_class = getattr(script_class, "foreign_base", None) or owner
    class_name = getattr(library_class, "name", NAMELESS).removesuffix("()")
    is_trainer = class_name.endswith("Trainer")
    if is_trainer and owner.call and class_name.startswith("ultralytics."):
        arguments, unread = _read_overrides(interpreter, owner.call.get(1, "overrides"))
        classes = classes or [owner.owner]
    elif not is_trainer and _is_model(interpreter, class_name) and _has_settings(call, class_name):
        arguments = _read_keywords(interpreter, owner, call)
        unread = call.unread
        trainer = call.arguments[0] if call.arguments else call.keywords.get("trainer")
        if trainer:
            classes.append(trainer)
    else:
        return call_unseen(interpreter, method, call)

    has_changed_disk = _has_changed_disk(interpreter)
    has_made_data = any(function.startswith(_MAKES_DATA) for function in interpreter.called)
    train_call = TrainCall(
        owner=owner,
        arguments=arguments,
        unread=unread,
        repeated=_find_repeated(call),
        classes=classes,
        is_by_overrides=is_trainer,
        folder=get_working_folder(interpreter),
        files=_list_written_files(interpreter),
        changes_disk=has_changed_disk or has_made_data,
        moves_files=next(
            (event.place for event in interpreter.events if event.kind == _MOVE), None
        ),
    )
    interpreter.record(TRAINING, train_call)
    if not has_changed_disk:
        interpreter.store(
            interpreter.files,
            CHANGED,
            _EarlierStageFiles("the files of an earlier stage", interpreter.place),
        )
    interpreter.foreign_calls += 1
    return Foreign(f"{method.name}()", interpreter.place, method, call)


def _has_changed_disk(interpreter: Interpreter) -> bool:
    """Tell whether a line of the script, other than a `train()`, may have made unknown files."""
    changes = list_alternatives(interpreter.load(interpreter.files, CHANGED))
    # A change without a place only says that the disk is not known.
    return any(type(change) is Unknown and change.place for change in changes)


def _list_written_files(interpreter: Interpreter) -> dict[str, Any]:
    """Return the traced content of each file that the script has written so far, by its path."""
    paths = (path for path in interpreter.files.entries if isinstance(path, str))
    contents = {path: interpreter.load(interpreter.files, path) for path in paths}
    return {path: content for path, content in contents.items() if content is not MISSING}


def _split_method(call: Call) -> tuple[Foreign, Call]:
    """Split a traced method call into the method, which is its first argument, and the rest."""
    rest = call.after()
    return rest.arguments.pop(0), rest


def _is_model(interpreter: Interpreter, name: str) -> bool:
    """Tell whether an object is one of the package's, by the name of the class that made it."""
    if name.startswith("ultralytics."):
        return True
    _, _, short_name = name.rpartition(".")
    may_be_model = name.startswith(NAMELESS) or "YOLO" in short_name
    return may_be_model and imports_package(interpreter.frame.module.program)


def _has_settings(call: Call, class_name: str) -> bool:
    """Tell whether a `.train(…)` may have training settings, unlike that of a torch module.

    If the object's class is surely Ultralytics', any keyword counts but torch's own `mode`.
    """
    if class_name.startswith("ultralytics.") and call.keywords.keys() - {"mode"}:
        return True
    return bool(call.unread or call.keywords.keys() & DISTINCTIVE_KEYWORDS)


def _read_keywords(
    interpreter: Interpreter, owner: Foreign, call: Call
) -> dict[str, TrainArgument]:
    """Collect the arguments of `YOLO(model).train(…)`. `owner` is the object `YOLO(model)`."""
    arguments = {}
    if model := _read_model_argument(interpreter, owner.call):
        arguments["model"] = model
    for name, value in call.keywords.items():
        if name != "trainer":
            arguments[name] = TrainArgument(_freeze(interpreter, value), call.find_written(name))
    return arguments


def _read_model_argument(
    interpreter: Interpreter, constructor: Call | None
) -> TrainArgument | None:
    """Return the argument of a call such as `YOLO("yolo11n.pt")`, or None if it has none."""
    if not (constructor and constructor.code):
        return None
    model = constructor.get(0, "model")
    if model is None:
        return None
    written = constructor.find_written("model")
    if constructor.arguments:  # it is passed by position
        program, code = constructor.code
        span = program.span(getattr(code, "args", [code])[0])
        written = Written(span, span)
    return TrainArgument(to_plain(interpreter, model), written)


def _read_overrides(
    interpreter: Interpreter, overrides: Any
) -> tuple[dict[str, TrainArgument], Unknown | None]:
    """Collect the arguments in a trainer's `overrides` dict.

    The second result says why the dict may have more keys, or is None if all are known.
    """
    table: Dict = interpreter.new_dict({})
    if overrides is not None:
        update(interpreter, table, overrides)
    arguments = {
        str(key): TrainArgument(
            _freeze(interpreter, interpreter.load(table, key)), table.find_written(key)
        )
        for key in table.entries
    }
    return arguments, table.lost


def _freeze(interpreter: Interpreter, value: Any) -> Any:
    """Copy a traced value as it is now. It stays MISSING in the branches that do not pass it."""

    def freeze_branch(branch: Any) -> Any:
        return branch if branch is MISSING else to_plain(interpreter, branch)

    return map_choices(interpreter.narrow(value), freeze_branch)


def _find_repeated(call: Call) -> list[str]:
    """List the keywords that a call surely gets twice: by their name, and from a ** dict."""
    syntax = call.code.node if call.code else None
    named = (keyword.arg for keyword in getattr(syntax, "keywords", ()))
    also_in_dict = (name for name in named if name in call.places)
    return [name for name in also_in_dict if MISSING not in list_alternatives(call.keywords[name])]


def _add_callback(interpreter: Interpreter, method_call: Call) -> Any:
    """Stand in for `.add_callback(event, func)`, and record the function if it is the script's."""
    method, call = _split_method(method_call)
    callback = call.get(1, "func")
    function = getattr(callback, "function", callback)
    if type(function) is Function:
        interpreter.record(CALLBACK, function)
    return call_unseen(interpreter, method, call)


def _call_named(interpreter: Interpreter, name: str, *arguments: Any) -> Any:
    """Trace a call of the library function with this dotted name, as if the script had made it."""
    return interpreter.call(
        Foreign(name, interpreter.place), Call(arguments, {}, interpreter.place)
    )


def _load_yaml(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for Ultralytics' YAML loader, as `yaml.safe_load(open(file))`."""
    file = _call_named(interpreter, "builtins.open", call.get(0, "file"))
    return _call_named(interpreter, "yaml.safe_load", file)


def _save_yaml(interpreter: Interpreter, call: Call) -> None:
    """Stand in for Ultralytics' YAML writer, as `yaml.safe_dump(data, open(file, "w"))`."""
    file = _call_named(interpreter, "builtins.open", call.get(0, "file"), "w")
    _call_named(interpreter, "yaml.safe_dump", call.get(1, "data"), file)


def _guess_scale(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `guess_model_scale`: return the size letter, such as the n of yolo11n.pt."""
    path = to_plain(interpreter, call.get(0, "model_path"))
    if isinstance(path, str):
        # The releases agree only on the usual names.
        match = re.search(r"yolo(?:e-)?v?\d+(?P<scale>[nslmx])", Path(path).stem)
        if match:
            return match["scale"]
    return interpreter.unknown("the scale of this model")


def _make_device(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `torch.device`, with the text that names the device."""
    has_index = len(call.arguments) > 1  # as in torch.device("cuda", 0)
    return "cuda" if has_index else call.get(0, "type")


def _find_files(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `glob.glob`, with which scripts look for their last checkpoint.

    The result is known only for a pattern of .pt files that matches at most one.
    """
    pattern = to_plain(interpreter, call.get(0, "pathname"))
    is_unchanged = (
        CHANGED not in interpreter.files.entries and get_working_folder(interpreter) == os.getcwd()
    )
    if not (isinstance(pattern, str) and pattern.endswith(".pt") and is_unchanged):
        return interpreter.unknown("which files match this pattern")
    matches = glob.glob(pattern, recursive=call.keywords.get("recursive") is True)
    if len(matches) > 1:
        return interpreter.unknown("the order of the files that match")
    return interpreter.new_list(matches)


def _write_file(interpreter: Interpreter, method_call: Call) -> Any:
    """Stand in for a method that writes a file, such as `.save(…)`, and note the changed disk."""
    note_changed_disk(interpreter)
    return call_unseen(interpreter, *_split_method(method_call))


def _move_file(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for a function that moves, copies or deletes a file, and note the changed disk.

    In a loop it is recorded too, since it may well fill or split the dataset.
    """
    if interpreter.loops:
        interpreter.record(_MOVE, None)
    note_changed_disk(interpreter)
    interpreter.foreign_calls += 1
    return interpreter.unknown("the result of this call")


_MODELS: dict[str, Model] = {
    ".train": _record_train_call,
    ".add_callback": _add_callback,
    **{f".{name}": _write_file for name in _WRITING_METHODS},
    **dict.fromkeys(_MOVING_FUNCTIONS, _move_file),
    "glob.glob": _find_files,
    "ultralytics.nn.tasks.guess_model_scale": _guess_scale,
    "torch.device": _make_device,
    "torch.cuda.current_device": lambda interpreter, call: 0,
    **dict.fromkeys(("ultralytics.utils.yaml_load", "ultralytics.utils.YAML.load"), _load_yaml),
    **dict.fromkeys(("ultralytics.utils.yaml_save", "ultralytics.utils.YAML.save"), _save_yaml),
}
