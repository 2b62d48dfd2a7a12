"""For trainers whose config file is laid over an EasyDict of defaults in a Python module."""

from typing import Any, NamedTuple

from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.modules import resolve
from lrviz.workspace.tracing.objects import Dict, Import, List, Section
from lrviz.workspace.tracing.terms import Input
from lrviz.workspace.tracing.values import SCALARS, list_items


class Setting(NamedTuple):
    """The name of an input: a key of the config, with its default."""

    path: tuple[str, ...]
    default: Any


def lay_config_over(interpreter: Interpreter, module: str, name: str) -> None:
    """Turn each default in the EasyDict `module.name` into an input of the trace.

    The config file may replace any of them.
    """
    defaults = resolve(
        interpreter, Import(importer=interpreter.frame.module, level=0, module=module, name=name)
    )
    if isinstance(defaults, Dict):
        for key, default in list(defaults.entries.items()):
            interpreter.store(defaults, key, _make_input(interpreter, default, (str(key),)))


def _make_input(interpreter: Interpreter, default: Any, path: tuple[str, ...]) -> Any:
    """Turn the default at a config's path into an input, or a dict into a section of inputs.

    A default that is no plain value or list of plain values becomes unknown.
    """
    is_loaded = type(default) is Section and default.path is not None
    if is_loaded or type(default) is Input:  # a second module loads the config again
        return default
    if isinstance(default, SCALARS):
        return Input(Setting(path, default))
    if isinstance(default, Dict):
        section = Section(path)
        for key, inner in default.entries.items():
            section.entries[key] = _make_input(interpreter, inner, (*path, str(key)))
        section.fetched.update(section.entries)
        return section
    items = list_items(interpreter, default) if type(default) is List else None
    if isinstance(items, tuple) and all(isinstance(item, SCALARS) for item in items):
        return Input(Setting(path, items))
    return interpreter.unknown(f"the value of {'.'.join(path)}")
