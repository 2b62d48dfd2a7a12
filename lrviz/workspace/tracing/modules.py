"""Finds what a name stands for: a variable, a module of the checkout, or a part of a library."""

import ast
import builtins
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lrviz import limits
from lrviz.config import read_source
from lrviz.config.python.program import Program, parse_script
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.memory import remembered
from lrviz.workspace.tracing.arithmetic import CONSTANTS
from lrviz.workspace.tracing.blocks import run_block
from lrviz.workspace.tracing.interpreter import Interpreter, Made, Model, Raised
from lrviz.workspace.tracing.objects import MISSING, Foreign, Frame, Import, Module, Native
from lrviz.workspace.tracing.terms import Choice, choose

_PACKAGES = Path(__file__).parents[3]  # the folder that holds lrviz
_STAND_INS = "lrviz.workspace.tracing.stand_ins"
# By a library's module: the stand-in that has some of its names.
_STAND_IN_MODULES = {
    "torch.optim": "optimizers",
    "torch.optim.optimizer": "optimizers",
    "torch.cuda.amp": "optimizers",
    "torch.cuda.amp.grad_scaler": "optimizers",
    "torch.amp": "optimizers",
    "torch.amp.grad_scaler": "optimizers",
    "torch.optim.lr_scheduler": "schedulers",
    "torch.utils.data": "loaders",
    "torch.utils.data.dataloader": "loaders",
    "torch.utils.data.distributed": "loaders",
    "torch.utils.data.sampler": "loaders",
}


def look_up(run: Interpreter, name: str) -> Any:
    """Give the value of a variable."""
    value = find_variable(run, name)
    if value is not MISSING:
        return resolve(run, value)
    module = run.frame.module
    value = _find_starred(run, module, name)
    if value is not MISSING:
        return value
    if hasattr(builtins, name):
        return Foreign(f"builtins.{name}", run.place)
    if name in run.world.fallbacks:
        return substitute(run, name, run.world.fallbacks[name])
    if name in sys.stdlib_module_names:  # a star import may have brought the module along
        return Foreign(name, run.place)
    libraries = [resolve(run, each) for each in module.star_imports]
    libraries = [each for each in libraries if isinstance(each, Foreign)]
    if len(libraries) == 1:
        return get_foreign(run, libraries[0], name)
    return run.unknown(f"where the name {name} comes from")


def find_variable(run: Interpreter, name: str) -> Any:
    """Give a variable as it is stored, so that an imported name is not read yet."""
    frame: Frame | None = run.frame.shared.get(name, run.frame)
    while frame:
        value = run.load(frame, name)
        if value is not MISSING:
            return without_missing(value) if type(value) is Choice else value
        frame = frame.outer
    return MISSING


def without_missing(value: Any) -> Any:
    """Drop the branches in which a name is not set, since reading it there would crash."""
    if type(value) is not Choice:
        return value
    if value.if_true is MISSING or value.if_false is MISSING:
        return without_missing(value.if_false if value.if_true is MISSING else value.if_true)
    return value


def resolve(run: Interpreter, value: Any) -> Any:
    """Give what an imported name stands for. Other values stay as they are."""
    if type(value) is Choice and Import in (type(value.if_true), type(value.if_false)):
        sides = resolve(run, value.if_true), resolve(run, value.if_false)
        return choose(value.condition, *sides, value.place)
    if type(value) is not Import:
        return value
    if value.value is MISSING:
        value.value = run.unknown("modules that import each other")
        value.value = _import(run, value)
    return value.value


def _import(run: Interpreter, wanted: Import) -> Any:
    path = locate(run, wanted)
    module = _load(run, wanted.module, path, wanted.importer.is_stand_in) if path else None
    if module:
        return get_member(run, module, wanted.name) if wanted.name else module
    if wanted.name in run.world.fallbacks:
        return substitute(run, wanted.name, run.world.fallbacks[wanted.name])
    library = Foreign(wanted.module, run.place)
    return get_foreign(run, library, wanted.name) if wanted.name else library


def locate(run: Interpreter, wanted: Import) -> Path | None:
    """Find the file or the folder of an imported module, if the checkout has it."""
    parts = wanted.module.split(".") if wanted.module else []
    if wanted.importer.is_stand_in:
        is_own = parts[0] == "lrviz" and parts[-1] != "primitives"
        return _find_module(_PACKAGES, *parts) if is_own else None
    if wanted.level:
        folder = wanted.importer.folder or Path()
        return _find_module(folder, *[os.pardir] * (wanted.level - 1), *parts)
    if is_inside(wanted.module, run.world.libraries):
        return None
    found = (_find_module(folder, *parts) for folder in run.search_path)
    return next(filter(None, found), None)


def is_inside(name: str, packages: Collection[str]) -> bool:
    """Tell whether a dotted name is one of the packages or modules, or a part of one."""
    if not packages:
        return False
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@remembered
def _find_module(folder: Path, *parts: str) -> Path | None:
    stem = folder.joinpath(*parts)
    for path in (f"{stem}/__init__.py", f"{stem}.py"):
        if os.path.isfile(path):
            return Path(os.path.normpath(path))
    # A folder without code, such as wandb/ with its logs, does not hide a library.
    return stem if os.path.isdir(stem) and any(stem.glob("*.py")) else None


def _load(run: Interpreter, name: str, path: Path, is_stand_in: bool) -> Module | None:
    key = os.path.abspath(path)
    if key not in run.modules:
        program = _read_program(path)
        folder = path.parent if path.suffix == ".py" else path
        module = Module(name, program, folder, is_stand_in) if program else None
        run.modules[key] = module
        if module:
            module.is_package = path.name == "__init__.py" or folder is path
            _run_module(run, module)
    return run.modules[key]


def _read_program(path: Path) -> Program | None:
    if path.suffix != ".py":
        return parse_script(Source(str(path), ""))
    try:
        source = read_source(path)
        return parse_script(source) if len(source.text) <= limits.SCRIPT_CHARACTERS else None
    except LrvizError:
        return None


def _run_module(run: Interpreter, module: Module) -> None:
    name_module(module)
    with _as_if_at_start(run):
        run.frame = module.frame
        try:
            run_block(run, module.program.body)
        except Raised as error:
            module.frame.lost = run.unknown(f"this module, which raises {error.kind}")


@contextmanager
def _as_if_at_start(run: Interpreter) -> Iterator[None]:
    """An import is read late, but it has happened outside any branch or loop."""
    outer = (run.frame, run.place, run.assumptions, run.loops, run.open_tries, run.is_importing)
    counts = (run.foreign_calls, run.possible_raises)
    mark = len(run.journal)
    run.assumptions = ()
    run.loops = ()
    run.open_tries = 0
    run.is_importing = True
    try:
        yield
    finally:
        del run.journal[mark:]
        run.frame, run.place, run.assumptions, run.loops, run.open_tries, run.is_importing = outer
        run.foreign_calls, run.possible_raises = counts


def name_module(module: Module) -> None:
    module.frame.entries["__name__"] = module.name
    module.frame.entries["__file__"] = os.path.abspath(module.program.source.name)


def get_member(run: Interpreter, module: Module, name: str) -> Any:
    value = find_member(run, module, name)
    if value is not MISSING:
        return value
    if name in run.world.fallbacks:
        return substitute(run, name, run.world.fallbacks[name])
    return Foreign(f"{module.name}.{name}", run.place, owner=module)


def find_member(run: Interpreter, module: Module, name: str) -> Any:
    value = without_missing(run.load(module.frame, name))
    # `from . import name` in a package's __init__.py means the file of that name.
    is_circular = type(value) is Import and not value.module and value.level == 1
    if value is not MISSING and not (is_circular and module.is_package):
        return resolve(run, value)
    if module.is_package and module.folder and (path := _find_module(module.folder, name)):
        return _load(run, f"{module.name}.{name}", path, module.is_stand_in) or MISSING
    return _find_starred(run, module, name)


def _find_starred(run: Interpreter, module: Module, name: str) -> Any:
    starred = module.star_imports
    module.star_imports = []  # modules may import each other
    try:
        for each in reversed(starred):
            other = resolve(run, each)
            if isinstance(other, Module) and not name.startswith("_"):
                value = find_member(run, other, name)
                if value is not MISSING:
                    return value
        return MISSING
    finally:
        module.star_imports = starred


def get_foreign(run: Interpreter, owner: Foreign, name: str) -> Any:
    """Give an attribute of a library: a constant, a stand-in, or else only its name."""
    dotted = f"{owner.name}.{name}"
    if dotted in run.world.constants:
        return run.world.constants[dotted]
    if dotted in CONSTANTS:
        return CONSTANTS[dotted]
    if dotted == "os.environ":
        return run.environment
    if dotted == "sys.argv":
        return _get_command_line(run)
    if owner.name in _STAND_IN_MODULES and not name.islower():
        module = _load_stand_in(run, f"{_STAND_INS}.{_STAND_IN_MODULES[owner.name]}")
        if module and name in module.frame.entries:
            return resolve(run, module.frame.entries[name])
    return Foreign(dotted, run.place, owner)


def _get_command_line(run: Interpreter) -> Any:
    """Make sys.argv only when it is used, since that decides each open word."""
    if run.command_line is None:
        words = [str(run.decide(word)) for word in run.world.words or ()]
        with _as_if_at_start(run):
            run.command_line = run.new_list([run.script_name, *words])
    return run.command_line


def substitute(run: Interpreter, name: str, replacement: Model | Made | str) -> Any:
    """Give the trainer's own version of one of its functions, classes or objects."""
    if isinstance(replacement, Made):
        if name not in run.made:
            with _as_if_at_start(run):
                run.made[name] = replacement.make(run)
        return run.made[name]
    if not isinstance(replacement, str):
        return Native(name, replacement)
    module_name, _, member = replacement.rpartition(".")
    module = _load_stand_in(run, module_name)
    assert module, replacement
    return get_member(run, module, member)


def _load_stand_in(run: Interpreter, name: str) -> Module | None:
    path = _PACKAGES.joinpath(*name.split(".")).with_suffix(".py")
    return _load(run, name, path, is_stand_in=True)


def import_names(run: Interpreter, code: ast.Import) -> None:
    for alias in code.names:
        top = alias.name.partition(".")[0]
        wanted = Import(run.frame.module, 0, alias.name if alias.asname else top, "")
        _bind_import(run, alias.asname or top, wanted)


def import_from(run: Interpreter, code: ast.ImportFrom) -> None:
    module = run.frame.module
    for alias in code.names:
        if alias.name != "*":
            wanted = Import(module, code.level, code.module or "", alias.name)
            _bind_import(run, alias.asname or alias.name, wanted)
            continue
        wanted = Import(module, code.level, code.module or "", "")
        module.star_imports.append(wanted)
        # The variables that the module has set so far may be overwritten.
        for name, value in list(run.frame.entries.items()):
            is_variable = isinstance(name, str) and name[0] != "_" and type(value) is not Import
            other = resolve(run, wanted) if is_variable else None
            if isinstance(other, Module) and (new := find_member(run, other, name)) is not MISSING:
                run.store(run.frame, name, new)


def _bind_import(run: Interpreter, name: str, wanted: Import) -> None:
    if run.open_tries and not locate(run, wanted):
        run.foreign_calls += 1  # the library may not be installed
    run.store(run.frame.shared.get(name, run.frame), name, wanted)
