"""The files that a script tests for, reads and writes. What it writes stays in memory."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from lrviz import config
from lrviz.config import Node, read_source
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.tracing.interpreter import CHARACTERS_PER_STEP, Interpreter, Model
from lrviz.workspace.tracing.objects import MISSING, Call, Dict, Foreign, Marker, Service, Written
from lrviz.workspace.tracing.terms import Choice, Term, Unknown, map_choices
from lrviz.workspace.tracing.values import apply, from_plain, to_plain

# Keys of `Interpreter.files`, beside the absolute paths.
FOLDER = Marker("FOLDER")  # the working folder, if the script has changed it
CHANGED = Marker("CHANGED")  # why there may be files that lrviz does not know of
IS_FOLDER = Marker("IS_FOLDER")  # the content of a folder that the script has made


class Dumped(NamedTuple):
    """The content of a file that the script has written as YAML or JSON."""

    value: Any  # plain, or a term


def get_working_folder(interpreter: Interpreter) -> Any:
    """Give the script's working folder: lrviz's own, unless the script has changed it."""
    folder = interpreter.load(interpreter.files, FOLDER)
    return map_choices(folder, lambda side: os.getcwd() if side is MISSING else side)


def make_absolute(interpreter: Interpreter, path: Any) -> Any:
    """Give a path from the script's working folder on: a text, or a term if it is not known."""
    return apply(interpreter, _join_absolute, get_working_folder(interpreter), path)


def _join_absolute(folder: str, path: Any) -> str:
    """Do what `os.path.abspath(path)` does, but with `folder` as the working folder."""
    return os.path.normpath(os.path.join(folder, os.fspath(path)))


def _resolve_path(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `os.path.realpath(path)`, in the script's working folder."""
    joined = apply(interpreter, os.path.join, get_working_folder(interpreter), call.get(0, "path"))
    return apply(interpreter, os.path.realpath, joined)


def _wrap_in_path(model: Model) -> Model:
    """Wrap the model of a function that gives a text, so that it gives a path object."""
    return lambda interpreter, call: apply(interpreter, PurePath, model(interpreter, call))


def _act_on_path(interpreter: Interpreter, path: Any, action: Callable[[str, Any], Any]) -> Any:
    """Give `action(absolute_path, content)`, or an unknown value if the path is not known.

    `content` is what the script has written there, or MISSING. If that differs between branches,
    the action is called in each.
    """
    absolute = interpreter.decide(make_absolute(interpreter, path))
    if not isinstance(absolute, str):
        return (
            absolute.derive() if isinstance(absolute, Unknown) else interpreter.unknown("this path")
        )
    content = interpreter.load(interpreter.files, absolute)
    if type(content) is Choice:
        return interpreter.for_each_choice(content, lambda side: action(absolute, side))
    return action(absolute, content)


def _unless_disk_changed(interpreter: Interpreter, action: Callable[[], Any]) -> Any:
    """Give `action()`, the outcome for a missing file, unless the disk may have changed.

    Then the result is unknown, since a download or an earlier training may have made the file.
    """
    if interpreter.load(interpreter.files, CHANGED) is MISSING:
        return action()
    return interpreter.unknown("which files are there by this line")


def note_changed_disk(interpreter: Interpreter) -> None:
    """Note that from this line on, there may be files that lrviz does not know of."""
    interpreter.store(
        interpreter.files, CHANGED, interpreter.unknown("what this line does to the files")
    )


def _make_path_test(is_on_disk: Callable[[str], bool], *, files: bool, folders: bool) -> Model:
    """Make the model of a test such as `os.path.isfile`, which also sees what the script has made.

    `is_on_disk` is the real test. `files` and `folders` say which of the two pass it.
    """

    def model(interpreter: Interpreter, call: Call) -> Any:
        def test(path: str, content: Any) -> Any:
            if content is IS_FOLDER:
                return folders
            if content is not MISSING:
                return files
            if is_on_disk(path):
                return True
            prefix = path + os.sep
            if any(str(written).startswith(prefix) for written in interpreter.files.entries):
                return interpreter.unknown("whether the script has made this folder")
            return _unless_disk_changed(interpreter, lambda: False)

        return _act_on_path(interpreter, call.get(0, "path"), test)

    return model


def _write_file(interpreter: Interpreter, path: Any, content: Any) -> None:
    """Keep in memory what the script writes to a path. `content` is IS_FOLDER for a folder.

    If the path is not known, any file may exist from now on.
    """
    absolute = make_absolute(interpreter, path)
    if isinstance(absolute, str):
        interpreter.store(interpreter.files, absolute, content)
    elif content is not IS_FOLDER:
        note_changed_disk(interpreter)


def _read_file(interpreter: Interpreter, path: Any) -> Any:
    """Give what the script has written to a path, or else the Source of the file on the disk.

    The script fails if there is no such file. The result is unknown if the file cannot be read.
    """

    def read(absolute: str, content: Any) -> Any:
        if content is not MISSING:
            return content
        has_changed_folder = interpreter.load(interpreter.files, FOLDER) is not MISSING
        name = absolute if has_changed_folder else os.fspath(interpreter.decide(path))
        if not os.path.exists(absolute):
            return _unless_disk_changed(
                interpreter, lambda: interpreter.fail("FileNotFoundError", f"there is no {name}")
            )
        try:
            # A pipe or a device could make lrviz wait.
            return read_source(name) if os.path.isfile(absolute) else interpreter.unknown(name)
        except LrvizError:
            return interpreter.unknown(f"the content of {name}")

    return _act_on_path(interpreter, path, read)


def _open_file(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `open(file, mode)`. Give a file object, or an unknown value.

    Only plain reading and writing are followed, not appending or updating.
    """
    path = call.get(0, "file")
    mode = call.get(1, "mode", "r")
    if not isinstance(mode, str) or "+" in mode or "a" in mode:
        _write_file(interpreter, path, interpreter.unknown("what this line writes"))
        return interpreter.unknown("a file that is opened in this way")
    if "r" in mode:
        content = _read_file(interpreter, path)
        if isinstance(content, Unknown):
            return content
    else:
        _write_file(interpreter, path, "")
    return interpreter.new(Service(_FILE_METHODS, path))


def _read_text(interpreter: Interpreter, path: Any) -> Any:
    """Give the text of a file as the script would read it, or a term if it is not known."""

    def as_text(content: Any) -> Any:
        if isinstance(content, Source):
            return content.text.replace("\r\n", "\n")
        return (
            content if isinstance(content, str | Term) else interpreter.unknown("this file's text")
        )

    return map_choices(_read_file(interpreter, path), as_text)


def _append_text(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `file.write(text)`: add the text to what is kept in memory for the file."""
    file = call.arguments[0]
    path = file.state
    text = apply(interpreter, str.__add__, _read_text(interpreter, path), call.get(1, ""))
    _write_file(interpreter, path, text)
    return interpreter.unknown("the length of what this line writes")


def _make_loader(is_json: bool) -> Model:
    """Make the model of `json.load` if `is_json`, or else of `yaml.load`.

    The model takes an open file or a text.
    """

    def model(interpreter: Interpreter, call: Call) -> Any:
        stream = call.get(0, "stream")
        content = (
            _read_file(interpreter, stream.state)
            if type(stream) is Service
            else interpreter.decide(stream)
        )
        return map_choices(content, lambda side: _parse_content(interpreter, side, is_json=is_json))

    return model


def _parse_content(interpreter: Interpreter, content: Any, *, is_json: bool = False) -> Any:
    """Parse YAML or JSON into a script's value, which is unknown if that fails.

    `content` is a text, a file's Source, or what the script has dumped. A YAML document is also
    recorded as a "settings" event.
    """
    if isinstance(content, Dumped):
        return from_plain(interpreter, content.value)
    if isinstance(content, str):
        content = Source("a text in the script", content)
    if not isinstance(content, Source):
        return (
            content.derive() if isinstance(content, Unknown) else interpreter.unknown("this file")
        )
    interpreter.spend(len(content.text) // CHARACTERS_PER_STEP)
    try:
        if is_json:
            return from_plain(interpreter, json.loads(content.text))
        from lrviz.config.yaml_reader import read_yaml

        document = read_yaml(content)
    except (LrvizError, ValueError, RecursionError):
        return interpreter.unknown(f"the content of {content.name}, which does not load")
    interpreter.record("settings", document)
    return _convert_node(interpreter, document.root)


def _convert_node(interpreter: Interpreter, node: Node) -> Any:
    """Turn a node of a YAML file into a script's value. A dict knows where its keys stand."""
    interpreter.spend()
    if isinstance(node.value, list):
        return interpreter.new_list(_convert_node(interpreter, item) for item in node.value)
    if isinstance(node.value, config.UnknownValue):
        return interpreter.unknown("a value in this file")
    if not isinstance(node.value, dict):
        return from_plain(interpreter, node.value)
    table: Dict = interpreter.new_dict({})
    for name, child in node.value.items():
        key_span = child.key_span or child.span
        is_unquoted_number = name.isdecimal() and key_span.text == name
        key = int(name) if is_unquoted_number else name
        table.entries[key] = _convert_node(interpreter, child)
        table.places[key] = Written(key_span, child.span)
    return table


def _dump_yaml(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `yaml.dump(data, stream)`.

    Without a stream the result is the text, which is known for the types that JSON has.
    """
    if call.get(1, "stream") is not None:
        return _dump_to_file(interpreter, call)
    import yaml

    data = to_plain(interpreter, call.get(0, "data"))
    options = {name: to_plain(interpreter, value) for name, value in call.keywords.items()}
    if any(isinstance(argument, Term) for argument in (data, *options.values())):
        return interpreter.unknown("the text that this line makes")
    # yaml.dump writes a tag for a tuple or a path, where safe_dump does not or refuses.
    with suppress(TypeError, yaml.YAMLError):
        text = yaml.safe_dump(data, **options)
        if text == yaml.dump(data, **options):
            return text
    return interpreter.unknown("the text that this line makes")


def _dump_to_file(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `json.dump` or `yaml.dump` into a file. The data is kept, and not its text."""
    file = call.get(1, "stream") or call.keywords.get("fp")
    if type(file) is Service:
        _write_file(interpreter, file.state, Dumped(to_plain(interpreter, call.get(0, "data"))))
    return interpreter.unknown("the text that this line makes")


def _make_glob(folders: str) -> Model:
    """Make the model of `Path.glob` if `folders` is "", or of `Path.rglob` if it is "**".

    It calls `glob.glob`, whose model a trainer supplies if it needs the files.
    """

    def model(interpreter: Interpreter, call: Call) -> Any:
        pattern = apply(
            interpreter, os.path.join, call.arguments[0], folders, call.get(1, "pattern")
        )
        search = Call([pattern], {"recursive": True}, call.place)
        matches = interpreter.call(Foreign("glob.glob", interpreter.place), search)
        names = to_plain(interpreter, matches)
        return interpreter.new_list(map(PurePath, names)) if isinstance(names, list) else matches

    return model


def _expand_home(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `expanduser(path)` and `Path.home()`, with the HOME that the command sets."""
    home = interpreter.load(interpreter.environment, "HOME")
    if not isinstance(home, str):
        home = os.path.expanduser("~")
    return apply(interpreter, _replace_tilde, call.get(0, "path", "~"), home)


def _replace_tilde(path: Any, home: str) -> str:
    """Do what `os.path.expanduser(path)` does, but with `home` as the user's own folder."""
    name: str = os.fspath(path)
    first_part = name.partition(os.sep)[0]
    if first_part != "~":
        return os.path.expanduser(name)
    expanded = home.rstrip(os.sep) + name.removeprefix("~")
    return expanded or os.sep


def _change_folder(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `os.chdir(path)`. lrviz's own working folder stays."""
    interpreter.store(interpreter.files, FOLDER, make_absolute(interpreter, call.get(0, "path")))


def _make_folder(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `os.makedirs(name)` and its like. The folder is made only in memory."""
    _write_file(interpreter, call.get(0, "name"), IS_FOLDER)


_FILE_METHODS: dict[str, Model] = {
    "read": lambda interpreter, call: _read_text(interpreter, call.arguments[0].state),
    "write": _append_text,
    "close": lambda interpreter, call: None,
}
PATH_METHODS: dict[str, Model] = {
    "exists": _make_path_test(os.path.exists, files=True, folders=True),
    "is_file": _make_path_test(os.path.isfile, files=True, folders=False),
    "is_dir": _make_path_test(os.path.isdir, files=False, folders=True),
    "resolve": _wrap_in_path(_resolve_path),
    "absolute": _wrap_in_path(
        lambda interpreter, call: make_absolute(interpreter, call.arguments[0])
    ),
    "open": _open_file,
    "glob": _make_glob(""),
    "rglob": _make_glob("**"),
    "expanduser": _wrap_in_path(_expand_home),
    "mkdir": _make_folder,
    "read_text": lambda interpreter, call: _read_text(interpreter, call.arguments[0]),
    "write_text": lambda interpreter, call: _write_file(
        interpreter, call.arguments[0], call.get(1, "data")
    ),
}
FILE_FUNCTIONS: dict[str, Model] = {
    "builtins.open": _open_file,
    "os.path.exists": PATH_METHODS["exists"],
    "os.path.isfile": PATH_METHODS["is_file"],
    "os.path.isdir": PATH_METHODS["is_dir"],
    "os.path.abspath": lambda interpreter, call: make_absolute(interpreter, call.get(0, "path")),
    "os.path.realpath": _resolve_path,
    "os.getcwd": lambda interpreter, call: get_working_folder(interpreter),
    "pathlib.Path.cwd": _wrap_in_path(lambda interpreter, call: get_working_folder(interpreter)),
    "os.path.expanduser": _expand_home,
    "pathlib.Path.home": PATH_METHODS["expanduser"],
    "os.chdir": _change_folder,
    "os.mkdir": _make_folder,
    "os.makedirs": _make_folder,
    **dict.fromkeys(("yaml.safe_load", "yaml.load", "yaml.full_load"), _make_loader(is_json=False)),
    **dict.fromkeys(("json.load", "json.loads"), _make_loader(is_json=True)),
    **dict.fromkeys(("yaml.dump", "yaml.safe_dump"), _dump_yaml),
    "json.dump": _dump_to_file,
}
