"""What mmcv's and MMEngine's Config and ConfigDict mean to the script reader."""

from collections.abc import Sequence
from typing import Any

from lrviz.workspace.tracing.containers import load_entry, store_entry, update_from_call
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.objects import MISSING, Call, Dict, Section
from lrviz.workspace.tracing.sections import fetch_key
from lrviz.workspace.tracing.terms import Unknown, list_alternatives
from lrviz.workspace.tracing.values import list_keys


def read_config_text(interpreter: Interpreter, config: Section) -> Unknown:
    """Stand in for `cfg.filename`, `cfg.text` and `cfg.pretty_text`, whose values are unknown."""
    return interpreter.unknown("the config's text")


def wrap_config(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `Config(cfg_dict)`. Copy a plain dict, and return a config's section itself."""
    wrapped = call.get(0, "cfg_dict")
    if wrapped is None or type(wrapped) is Dict:
        return make_config_dict(interpreter, call)
    if all(isinstance(value, Section) for value in list_alternatives(wrapped)):
        return wrapped
    return interpreter.unknown("the config that this line builds")


def make_config_dict(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `ConfigDict(…)`: make a dict whose keys are attributes too."""
    return update_from_call(interpreter, interpreter.new(Dict(has_attributes=True)), call)


def merge_into(interpreter: Interpreter, section: Dict, options: Dict) -> None:
    """Merge a script's dict of dotted keys into a section, as Config.merge_from_dict does."""
    keys = list_keys(interpreter, options)
    if isinstance(keys, Unknown):
        interpreter.lose(section, keys)
        return
    for key in keys:
        name, _, rest = str(key).partition(".")
        value = load_entry(interpreter, options, key)
        if rest:
            value = interpreter.new_dict({rest: value})
        old = load_entry(interpreter, section, name)
        if old is MISSING and rest:
            old = interpreter.new(Dict(has_attributes=True))
            store_entry(interpreter, section, name, old)
        if not isinstance(value, Dict) or old is MISSING:
            store_entry(interpreter, section, name, value)
        elif isinstance(old, Dict) and "_delete_" not in value.entries:
            merge_into(interpreter, old, value)
        else:
            store_entry(
                interpreter,
                section,
                name,
                interpreter.unknown("how this line merges into the config"),
            )


def restore_key(interpreter: Interpreter, section: Any, names: Sequence[str]) -> None:
    """Undo the script's edits of the key at the path `names` in a section of the config."""
    name, *rest = names
    if not isinstance(section, Section) or name not in section.fetched:
        return
    if rest and section.entries.get(name) is section.fetched[name]:
        restore_key(interpreter, section.entries.get(name), rest)
    elif rest:  # the script has replaced a section on the way
        store_entry(
            interpreter,
            section,
            name,
            interpreter.unknown("what the options make of this new value"),
        )
    else:
        unedited = Section(section.path)
        fetch_key(interpreter, unedited, name)
        interpreter.store(section, name, unedited.fetched[name])
