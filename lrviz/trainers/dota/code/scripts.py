"""Which of a checkout's files start a training, and which flags a started script refuses."""

import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.checkout import Checkout, checkout_at
from lrviz.workspace.memory import remember
from lrviz.workspace.syntax import nodes_in, parse_statements

_FITS = b".fit("
_LOADS_STATES = ("_preload_opt_states", "load_optimizer_states")


@remember
def find_scripts(checkout: Checkout, folder: str) -> dict[Path, bool]:
    """Find the scripts in a checkout's folder that may train, by a search of their text.

    Each maps to True if it calls `fit` itself, and to False if it imports a module that does.
    """
    top = checkout.root / folder
    code_by_path = {path: code for path, code in checkout.code.items() if top in path.parents}
    # core/ holds copies of MXNet's Module classes, and no training script.
    callers = [
        path for path, code in code_by_path.items() if _FITS in code and path.parent.name != "core"
    ]
    if not callers:
        return {}
    names = b"|".join(re.escape(os.fsencode(path.stem)) for path in callers)
    imports_caller = re.compile(rb"\n\s*(from|import) [\w., ]*\b(%b)\b" % names)
    scripts = {}
    for path, code in sorted(code_by_path.items()):
        if b"__main__" in code and (path in callers or imports_caller.search(code)):
            scripts[path] = path in callers
    return scripts


def list_imports(script: str) -> list[str] | None:
    """List the modules of a script's top-level `import` statements. None if it is not at hand."""
    path = Path(script)
    body = parse_statements(checkout_at(path.parent), path.name)
    if not body:
        return None
    imports = (statement for statement in body if isinstance(statement, ast.Import))
    return [alias.name for statement in imports for alias in statement.names]


def calls_test_half(script: str) -> bool:
    """Tell whether a script calls the main function of a test module."""
    path = Path(script)
    for node in nodes_in(parse_statements(checkout_at(path.parent), path.name)):
        match node:
            case ast.Call(ast.Attribute(ast.Name(module), "main")) if module.startswith("test"):
                return True
    return False


def resumes_without_states(script: str, search_path: Sequence[Path]) -> bool:
    """Tell whether the code that calls `fit` is at hand, and loads no state of the optimizer.

    That code is the script itself, or a module that it imports from the `search_path`.
    """
    modules = list_imports(script) or ()
    imported = (folder / f"{module}.py" for module in modules for folder in search_path)
    names_by_caller = []
    for path in filter(os.path.isfile, (Path(script), *imported)):
        nodes = list(nodes_in(parse_statements(checkout_at(path.parent), path.name)))
        names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names |= {node.arg or "" for node in nodes if isinstance(node, ast.keyword)}
        if "fit" in names:
            names_by_caller.append(names)
    return bool(names_by_caller) and all(
        names.isdisjoint(_LOADS_STATES) for names in names_by_caller
    )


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
    # The reader enters a module only when it is used, which the second line does.
    importer = Source(str(search_path[0] / "-"), f"import {module}\n{module}\n")
    try:
        parses = trace(importer, world).find("arguments")
    except LrvizError:
        return False
    if not parses:
        return False
    last_parse = parses[-1]
    parser = last_parse.value
    if not (parser.is_strict and parser.is_complete) or last_parse.assumptions:
        return False
    # argparse also takes the start of a flag's name.
    return not any(name.startswith(flag) for declared in parser.flags for name in declared.names)


def spells_flag(checkout: Checkout, flag: str) -> bool:
    """Tell whether a string in a checkout's code is this flag, or a flag that it abbreviates.

    A file that has the flag in its text and cannot be parsed counts too.
    """
    for path, code in checkout.code.items():
        if os.fsencode(flag) in code:
            body = parse_statements(checkout, str(path))
            texts = (node.value for node in nodes_in(body) if isinstance(node, ast.Constant))
            if not body or any(str(text).startswith(flag) for text in texts):
                return True
    return False
