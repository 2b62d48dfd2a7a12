"""Which of a checkout's files start a training, and which flags a started script refuses."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import nodes_in, statements

_FITS = b".fit("
_LOADS_STATES = ("_preload_opt_states", "load_optimizer_states")


@remembered
def find_scripts(checkout: Checkout, folder: str) -> dict[Path, bool]:
    """Pick the files that are worth following, each with whether it calls fit itself."""
    top = checkout.root / folder
    inside = {path: code for path, code in checkout.code.items() if top in path.parents}
    fitting = [
        path for path, code in inside.items() if _FITS in code and path.parent.name != "core"
    ]
    names = b"|".join(re.escape(os.fsencode(path.stem)) for path in fitting)
    imports = re.compile(rb"\n\s*(from|import) [\w., ]*\b(%b)\b" % names)
    return {
        path: path in fitting
        for path, code in sorted(inside.items())
        if b"__main__" in code and (path in fitting or (fitting and imports.search(code)))
    }


def list_imports(script: str) -> list[str] | None:
    """Name the modules that a script imports as it starts. None if it is not at hand."""
    path = Path(script)
    body = statements(checkout_at(path.parent), path.name)
    imports = (each for each in body if isinstance(each, ast.Import))
    return [alias.name for each in imports for alias in each.names] if body else None


def calls_test_half(script: str) -> bool:
    """Tell whether a script calls the main function of a test module."""
    path = Path(script)
    for node in nodes_in(statements(checkout_at(path.parent), path.name)):
        match node:
            case ast.Call(ast.Attribute(ast.Name(module), "main")) if module.startswith("test"):
                return True
    return False


def resumes_without_states(script: str, search_path: Sequence[Path]) -> bool:
    """Tell whether the code that calls fit is at hand, and loads no state of the optimizer."""
    modules = list_imports(script) or ()
    imported = (folder / f"{module}.py" for module in modules for folder in search_path)
    fitting = []
    for path in filter(os.path.isfile, (Path(script), *imported)):
        nodes = list(nodes_in(statements(checkout_at(path.parent), path.name)))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names |= {node.arg or "" for node in nodes if isinstance(node, ast.keyword)}
        if "fit" in names:
            fitting.append(names)
    return bool(fitting) and all(names.isdisjoint(_LOADS_STATES) for names in fitting)


def refuses_on_import(module: str, search_path: Sequence[Path], flag: str) -> bool | None:
    """Tell whether importing a module parses the command, and fails on a flag.

    None if the module is not at hand.
    """
    if not any(os.path.isfile(folder / f"{module}.py") for folder in search_path):
        return None
    from lrviz.workspace.tracing.interpreter import World
    from lrviz.workspace.tracing.tracer import trace

    world = World(
        search_path=search_path,
        is_enough=lambda event: event.kind == "arguments" and event.value.is_strict,
    )
    try:
        found = trace(Source(str(search_path[0] / "-"), f"import {module}\n{module}\n"), world)
    except LrvizError:
        return False
    for event in found.find("arguments")[-1:]:
        declared = event.value
        if declared.is_strict and declared.is_complete and not event.assumptions:
            return not any(name.startswith(flag) for each in declared.flags for name in each.names)
    return False


def spells_flag(checkout: Checkout, flag: str) -> bool:
    """Tell whether a text in any file is this flag, or a flag that it abbreviates."""
    for path, code in checkout.code.items():
        if os.fsencode(flag) in code:
            body = statements(checkout, str(path))
            texts = (node.value for node in nodes_in(body) if isinstance(node, ast.Constant))
            if not body or any(str(text).startswith(flag) for text in texts):
                return True
    return False
