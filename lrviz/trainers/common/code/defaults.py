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


def lay_config_over(run: Interpreter, module: str, name: str) -> None:
    """Turn each default in a module's variable into an input, since the config may replace it."""
    defaults = resolve(run, Import(run.frame.module, 0, module, name))
    if isinstance(defaults, Dict):
        for key, default in list(defaults.entries.items()):
            run.store(defaults, key, _make_input(run, default, (str(key),)))


def _make_input(run: Interpreter, default: Any, path: tuple[str, ...]) -> Any:
    is_loaded = type(default) is Section and default.path is not None
    if is_loaded or type(default) is Input:  # a second module loads the config again
        return default
    if isinstance(default, SCALARS):
        return Input(Setting(path, default))
    if isinstance(default, Dict):
        section = Section(path)
        for key, inner in default.entries.items():
            section.entries[key] = _make_input(run, inner, (*path, str(key)))
        section.fetched.update(section.entries)
        return section
    items = list_items(run, default) if type(default) is List else None
    if isinstance(items, tuple) and all(isinstance(item, SCALARS) for item in items):
        return Input(Setting(path, items))
    return run.unknown(f"the value of {'.'.join(path)}")
