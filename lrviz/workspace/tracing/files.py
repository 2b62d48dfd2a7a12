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
from lrviz.workspace.tracing.interpreter import Interpreter, Model
from lrviz.workspace.tracing.objects import MISSING, Call, Dict, Foreign, Marker, Service, Written
from lrviz.workspace.tracing.terms import Choice, Term, Unknown, map_choices
from lrviz.workspace.tracing.values import apply, lift, plain

# Keys of `run.files`, beside the absolute paths.
FOLDER = Marker("FOLDER")  # the working folder, if the script has changed it
CHANGED = Marker("CHANGED")  # why there may be files that lrviz does not know of
IS_FOLDER = Marker("IS_FOLDER")  # the content of a folder that the script has made


class Dumped(NamedTuple):
    """The content of a file that the script has written as YAML or JSON."""

    value: Any  # plain, or a term


def working_folder(run: Interpreter) -> Any:
    return map_choices(run.load(run.files, FOLDER), lambda at: os.getcwd() if at is MISSING else at)


def make_absolute(run: Interpreter, path: Any) -> Any:
    return apply(run, _join_absolute, working_folder(run), path)


def _join_absolute(folder: str, path: Any) -> str:
    return os.path.normpath(os.path.join(folder, os.fspath(path)))


def _resolve(run: Interpreter, call: Call) -> Any:
    joined = apply(run, os.path.join, working_folder(run), call.get(0, "path"))
    return apply(run, os.path.realpath, joined)


def _as_path(model: Model) -> Model:
    return lambda run, call: apply(run, PurePath, model(run, call))


def _at_path(run: Interpreter, path: Any, action: Callable[[str, Any], Any]) -> Any:
    """Act on an absolute path, and on what the script has written there, in each branch."""
    absolute = run.decide(make_absolute(run, path))
    if not isinstance(absolute, str):
        return absolute.derived() if isinstance(absolute, Unknown) else run.unknown("this path")
    content = run.load(run.files, absolute)
    if type(content) is Choice:
        return run.for_each_choice(content, lambda each: action(absolute, each))
    return action(absolute, content)


def _if_absent(run: Interpreter, action: Callable[[], Any]) -> Any:
    """A file that is not there now may be made by a download, or by an earlier training."""
    if run.load(run.files, CHANGED) is MISSING:
        return action()
    return run.unknown("which files are there by this line")


def note_changed_disk(run: Interpreter) -> None:
    run.store(run.files, CHANGED, run.unknown("what this line does to the files"))


def _test(is_there: Callable[[str], bool], *, files: bool, folders: bool) -> Model:
    def model(run: Interpreter, call: Call) -> Any:
        def test(path: str, content: Any) -> Any:
            if content is not MISSING:
                return folders if content is IS_FOLDER else files
            inside = path + os.sep
            if any(str(each).startswith(inside) for each in run.files.entries):
                return is_there(path) or run.unknown("whether the script has made this folder")
            return is_there(path) or _if_absent(run, lambda: False)

        return _at_path(run, call.get(0, "path"), test)

    return model


def _write(run: Interpreter, path: Any, content: Any) -> None:
    absolute = make_absolute(run, path)
    if isinstance(absolute, str):
        run.store(run.files, absolute, content)
    elif content is not IS_FOLDER:
        note_changed_disk(run)


def _read(run: Interpreter, path: Any) -> Any:
    """Give a file's Source, or what the script has written there."""

    def read(absolute: str, content: Any) -> Any:
        if content is not MISSING:
            return content
        shown = os.fspath(run.decide(path)) if run.load(run.files, FOLDER) is MISSING else absolute
        if not os.path.exists(absolute):
            return _if_absent(run, lambda: run.fail("FileNotFoundError", f"there is no {shown}"))
        try:
            # A pipe or a device could make lrviz wait.
            return read_source(shown) if os.path.isfile(absolute) else run.unknown(shown)
        except LrvizError:
            return run.unknown(f"the content of {shown}")

    return _at_path(run, path, read)


def _open(run: Interpreter, call: Call) -> Any:
    path, mode = call.get(0, "file"), call.get(1, "mode", "r")
    if not isinstance(mode, str) or "+" in mode or "a" in mode:
        _write(run, path, run.unknown("what this line writes"))
        return run.unknown("a file that is opened in this way")
    if "r" not in mode:
        _write(run, path, "")
    elif isinstance(content := _read(run, path), Unknown):
        return content
    return run.new(Service(_FILE_METHODS, path))


def _read_text(run: Interpreter, path: Any) -> Any:
    def as_text(content: Any) -> Any:
        if isinstance(content, Source):
            return content.text.replace("\r\n", "\n")
        return content if isinstance(content, str | Term) else run.unknown("this file's text")

    return map_choices(_read(run, path), as_text)


def _append_text(run: Interpreter, call: Call) -> Any:
    path = call.arguments[0].state
    _write(run, path, apply(run, str.__add__, _read_text(run, path), call.get(1, "")))
    return run.unknown("the length of what this line writes")


def _parse(is_json: bool) -> Model:
    def model(run: Interpreter, call: Call) -> Any:
        given = call.get(0, "stream")
        content = _read(run, given.state) if type(given) is Service else run.decide(given)
        return map_choices(content, lambda each: parse_content(run, each, is_json=is_json))

    return model


def parse_content(run: Interpreter, content: Any, *, is_json: bool = False) -> Any:
    if isinstance(content, Dumped):
        return lift(run, content.value)
    if isinstance(content, str):
        content = Source("a text in the script", content)
    if not isinstance(content, Source):
        return content.derived() if isinstance(content, Unknown) else run.unknown("this file")
    run.spend(len(content.text) // 100)
    try:
        if is_json:
            return lift(run, json.loads(content.text))
        from lrviz.config.yaml_reader import read_yaml

        document = read_yaml(content)
    except (LrvizError, ValueError, RecursionError):
        return run.unknown(f"the content of {content.name}, which does not load")
    run.record("settings", document)
    return _lift_node(run, document.root)


def _lift_node(run: Interpreter, node: Node) -> Any:
    run.spend()
    if isinstance(node.value, list):
        return run.new_list(_lift_node(run, item) for item in node.value)
    if isinstance(node.value, config.UnknownValue):
        return run.unknown("a value in this file")
    if not isinstance(node.value, dict):
        return lift(run, node.value)
    table: Dict = run.new_dict({})
    for name, child in node.value.items():
        key_span = child.key_span or child.span
        key = int(name) if name.isdecimal() and key_span.text == name else name
        table.entries[key] = _lift_node(run, child)
        table.places[key] = Written(key_span, child.span)
    return table


def _dump_yaml(run: Interpreter, call: Call) -> Any:
    """Without a stream the result is the text, which is known for JSON's types."""
    if call.get(1, "stream") is not None:
        return _dump(run, call)
    import yaml

    data = plain(run, call.get(0, "data"))
    options = {name: plain(run, value) for name, value in call.keywords.items()}
    if any(isinstance(each, Term) for each in (data, *options.values())):
        return run.unknown("the text that this line makes")
    # yaml.dump writes a tag for a tuple or a path, where safe_dump does not or refuses.
    with suppress(TypeError, yaml.YAMLError):
        if (text := yaml.safe_dump(data, **options)) == yaml.dump(data, **options):
            return text
    return run.unknown("the text that this line makes")


def _dump(run: Interpreter, call: Call) -> Any:
    file = call.get(1, "stream") or call.keywords.get("fp")
    if type(file) is Service:
        _write(run, file.state, Dumped(plain(run, call.get(0, "data"))))
    return run.unknown("the text that this line makes")


def _glob(folders: str) -> Model:
    """A trainer that needs the files supplies the model of glob.glob."""

    def model(run: Interpreter, call: Call) -> Any:
        pattern = apply(run, os.path.join, call.arguments[0], folders, call.get(1, "pattern"))
        search = Call([pattern], {"recursive": True}, call.place)
        found = run.call(Foreign("glob.glob", run.place), search)
        names = plain(run, found)
        return run.new_list(map(PurePath, names)) if isinstance(names, list) else found

    return model


def _expand_home(run: Interpreter, call: Call) -> Any:
    """The command may set another HOME than lrviz has."""
    home = run.load(run.environment, "HOME")
    home = home if isinstance(home, str) else os.path.expanduser("~")
    return apply(run, _replace_tilde, call.get(0, "path", "~"), home)


def _replace_tilde(path: Any, home: str) -> str:
    name: str = os.fspath(path)
    if name.partition(os.sep)[0] != "~":
        return os.path.expanduser(name)
    return home.rstrip(os.sep) + name[1:] or os.sep


def _change_folder(run: Interpreter, call: Call) -> None:
    run.store(run.files, FOLDER, make_absolute(run, call.get(0, "path")))


def _make_folder(run: Interpreter, call: Call) -> None:
    _write(run, call.get(0, "name"), IS_FOLDER)


_FILE_METHODS: dict[str, Model] = {
    "read": lambda run, call: _read_text(run, call.arguments[0].state),
    "write": _append_text,
    "close": lambda run, call: None,
}
PATH_METHODS: dict[str, Model] = {
    "exists": _test(os.path.exists, files=True, folders=True),
    "is_file": _test(os.path.isfile, files=True, folders=False),
    "is_dir": _test(os.path.isdir, files=False, folders=True),
    "resolve": _as_path(_resolve),
    "absolute": _as_path(lambda run, call: make_absolute(run, call.arguments[0])),
    "open": _open,
    "glob": _glob(""),
    "rglob": _glob("**"),
    "expanduser": _as_path(_expand_home),
    "mkdir": _make_folder,
    "read_text": lambda run, call: _read_text(run, call.arguments[0]),
    "write_text": lambda run, call: _write(run, call.arguments[0], call.get(1, "data")),
}
FILE_FUNCTIONS: dict[str, Model] = {
    "builtins.open": _open,
    "os.path.exists": PATH_METHODS["exists"],
    "os.path.isfile": PATH_METHODS["is_file"],
    "os.path.isdir": PATH_METHODS["is_dir"],
    "os.path.abspath": lambda run, call: make_absolute(run, call.get(0, "path")),
    "os.path.realpath": _resolve,
    "os.getcwd": lambda run, call: working_folder(run),
    "pathlib.Path.cwd": _as_path(lambda run, call: working_folder(run)),
    "os.path.expanduser": _expand_home,
    "pathlib.Path.home": PATH_METHODS["expanduser"],
    "os.chdir": _change_folder,
    "os.mkdir": _make_folder,
    "os.makedirs": _make_folder,
    **dict.fromkeys(("yaml.safe_load", "yaml.load", "yaml.full_load"), _parse(is_json=False)),
    **dict.fromkeys(("json.load", "json.loads"), _parse(is_json=True)),
    **dict.fromkeys(("yaml.dump", "yaml.safe_dump"), _dump_yaml),
    "json.dump": _dump,
}
