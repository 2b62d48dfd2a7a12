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
from lrviz.workspace.memory import remember
from lrviz.workspace.tracing.arithmetic import CONSTANTS
from lrviz.workspace.tracing.blocks import read_block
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


def look_up(interpreter: Interpreter, name: str) -> Any:
    """Give the value of a name in the current frame, and read its import if it has one.

    A name that the code does not set is sought in its star imports, in Python's builtins, and in
    the trainer's fallbacks. If none has it, it is unknown.
    """
    value = find_variable(interpreter, name)
    if value is not MISSING:
        return resolve(interpreter, value)
    module = interpreter.frame.module
    value = _find_in_star_imports(interpreter, module, name)
    if value is not MISSING:
        return value
    if hasattr(builtins, name):
        return Foreign(f"builtins.{name}", interpreter.place)
    if name in interpreter.world.fallbacks:
        return substitute(interpreter, name, interpreter.world.fallbacks[name])
    if name in sys.stdlib_module_names:  # a star import may have brought the module along
        return Foreign(name, interpreter.place)
    starred = [resolve(interpreter, star_import) for star_import in module.star_imports]
    libraries = [source for source in starred if isinstance(source, Foreign)]
    if len(libraries) == 1:
        return get_foreign(interpreter, libraries[0], name)
    return interpreter.unknown(f"where the name {name} comes from")


def find_variable(interpreter: Interpreter, name: str) -> Any:
    """Give a variable from the current frame or one around it, or MISSING.

    It comes as it is stored, so an imported name is not read yet.
    """
    frame: Frame | None = interpreter.frame.shared.get(name, interpreter.frame)
    while frame:
        value = interpreter.load(frame, name)
        if value is not MISSING:
            return drop_missing(value) if type(value) is Choice else value
        frame = frame.outer
    return MISSING


def drop_missing(value: Any) -> Any:
    """Drop the branches in which a name is not set, since reading it there would crash."""
    if type(value) is not Choice:
        return value
    if value.if_true is MISSING:
        return drop_missing(value.if_false)
    if value.if_false is MISSING:
        return drop_missing(value.if_true)
    return value


def resolve(interpreter: Interpreter, value: Any) -> Any:
    """Give what an imported name stands for, and read its module on the first use.

    Other values stay as they are.
    """
    if type(value) is Choice and Import in (type(value.if_true), type(value.if_false)):
        if_true = resolve(interpreter, value.if_true)
        if_false = resolve(interpreter, value.if_false)
        return choose(value.condition, if_true, if_false, value.place)
    if type(value) is not Import:
        return value
    if value.value is MISSING:
        # A circular import finds this value, while the module is still being read.
        value.value = interpreter.unknown("modules that import each other")
        value.value = _read_import(interpreter, value)
    return value.value


def _read_import(interpreter: Interpreter, wanted: Import) -> Any:
    """Give the module or member that an import names.

    It comes from the checkout, or else from the trainer's fallbacks, or else from a library.
    """
    path = locate(interpreter, wanted)
    module = (
        _load_module(interpreter, wanted.module, path, wanted.importer.is_stand_in)
        if path
        else None
    )
    if module:
        return get_member(interpreter, module, wanted.name) if wanted.name else module
    if wanted.name in interpreter.world.fallbacks:
        return substitute(interpreter, wanted.name, interpreter.world.fallbacks[wanted.name])
    library = Foreign(wanted.module, interpreter.place)
    return get_foreign(interpreter, library, wanted.name) if wanted.name else library


def locate(interpreter: Interpreter, wanted: Import) -> Path | None:
    """Find the file or the folder of an imported module. None if it is a library's."""
    parts = wanted.module.split(".") if wanted.module else []
    if wanted.importer.is_stand_in:
        # The primitives have no code to read: the interpreter computes them itself.
        is_stand_in = parts[0] == "lrviz" and parts[-1] != "primitives"
        return _find_module(_PACKAGES, *parts) if is_stand_in else None
    if wanted.level:
        folder = wanted.importer.folder or Path()
        steps_up = [os.pardir] * (wanted.level - 1)
        return _find_module(folder, *steps_up, *parts)
    if is_inside(wanted.module, interpreter.world.libraries):
        return None
    for folder in interpreter.search_path:
        if path := _find_module(folder, *parts):
            return path
    return None


def is_inside(name: str, packages: Collection[str]) -> bool:
    """Tell whether a dotted name is one of the packages or modules, or a part of one."""
    if not packages:
        return False
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


@remember
def _find_module(folder: Path, *parts: str) -> Path | None:
    """Find a module under a folder, by the parts of its dotted name. None if it is not there.

    The result is a file, or the folder of a package without `__init__.py`.
    """
    stem = folder.joinpath(*parts)
    for path in (f"{stem}/__init__.py", f"{stem}.py"):
        if os.path.isfile(path):
            return Path(os.path.normpath(path))
    # A folder without code, such as wandb/ with its logs, does not hide a library.
    return stem if os.path.isdir(stem) and any(stem.glob("*.py")) else None


def _load_module(
    interpreter: Interpreter, name: str, path: Path, is_stand_in: bool
) -> Module | None:
    """Give the module at a path, and read its code the first time. None if it cannot be read."""
    key = os.path.abspath(path)
    if key in interpreter.modules:
        return interpreter.modules[key]
    program = _read_program(path)
    if program is None:
        interpreter.modules[key] = None
        return None
    is_file = path.suffix == ".py"
    module = Module(name, program, path.parent if is_file else path, is_stand_in)
    module.is_package = path.name == "__init__.py" or not is_file
    interpreter.modules[key] = module  # before it is read, since its imports may lead back to it
    _read_module(interpreter, module)
    return module


def _read_program(path: Path) -> Program | None:
    """Parse a module's file. A folder counts as empty. None if it is invalid or too large."""
    if path.suffix != ".py":
        return parse_script(Source(str(path), ""))
    try:
        source = read_source(path)
        return parse_script(source) if len(source.text) <= limits.SCRIPT_CHARACTERS else None
    except LrvizError:
        return None


def _read_module(interpreter: Interpreter, module: Module) -> None:
    """Read a module's top-level code. If that raises, all of its names become unknown."""
    set_module_names(module)
    with _as_if_at_start(interpreter):
        interpreter.frame = module.frame
        try:
            read_block(interpreter, module.program.body)
        except Raised as error:
            module.frame.lost = interpreter.unknown(f"this module, which raises {error.kind}")


@contextmanager
def _as_if_at_start(interpreter: Interpreter) -> Iterator[None]:
    """Step outside every branch, loop and `try` for a while, and keep the writes for good.

    An import is read only when its name is used, but it has happened at the start of the script.
    """
    frame = interpreter.frame
    place = interpreter.place
    assumptions = interpreter.assumptions
    loops = interpreter.loops
    open_tries = interpreter.open_tries
    was_importing = interpreter.is_importing
    foreign_calls = interpreter.foreign_calls
    possible_raises = interpreter.possible_raises
    journal_length = len(interpreter.journal)
    interpreter.assumptions = ()
    interpreter.loops = ()
    interpreter.open_tries = 0
    interpreter.is_importing = True
    try:
        yield
    finally:
        del interpreter.journal[journal_length:]  # so that nothing undoes the writes
        interpreter.frame = frame
        interpreter.place = place
        interpreter.assumptions = assumptions
        interpreter.loops = loops
        interpreter.open_tries = open_tries
        interpreter.is_importing = was_importing
        interpreter.foreign_calls = foreign_calls
        interpreter.possible_raises = possible_raises


def set_module_names(module: Module) -> None:
    """Set a module's variables `__name__` and `__file__`."""
    module.frame.entries["__name__"] = module.name
    module.frame.entries["__file__"] = os.path.abspath(module.program.source.name)


def get_member(interpreter: Interpreter, module: Module, name: str) -> Any:
    """Give `module.name`. If the module lacks it, give the trainer's fallback or an unknown."""
    value = _find_member(interpreter, module, name)
    if value is not MISSING:
        return value
    if name in interpreter.world.fallbacks:
        return substitute(interpreter, name, interpreter.world.fallbacks[name])
    return Foreign(f"{module.name}.{name}", interpreter.place, owner=module)


def _find_member(interpreter: Interpreter, module: Module, name: str) -> Any:
    """Find a name among a module's variables, submodules and star imports, or give MISSING."""
    value = drop_missing(interpreter.load(module.frame, name))
    # `from . import name` in a package's __init__.py means the file of that name.
    is_circular = type(value) is Import and not value.module and value.level == 1
    if value is not MISSING and not (is_circular and module.is_package):
        return resolve(interpreter, value)
    if module.is_package and module.folder and (path := _find_module(module.folder, name)):
        return (
            _load_module(interpreter, f"{module.name}.{name}", path, module.is_stand_in) or MISSING
        )
    return _find_in_star_imports(interpreter, module, name)


def _find_in_star_imports(interpreter: Interpreter, module: Module, name: str) -> Any:
    """Find a name that a `from … import *` brings into a module, or give MISSING.

    The last such import wins. Only the checkout's modules are searched, not libraries.
    """
    starred = module.star_imports
    module.star_imports = []  # modules may import each other
    try:
        for star_import in reversed(starred):
            source = resolve(interpreter, star_import)
            if isinstance(source, Module) and not name.startswith("_"):
                value = _find_member(interpreter, source, name)
                if value is not MISSING:
                    return value
        return MISSING
    finally:
        module.star_imports = starred


def get_foreign(interpreter: Interpreter, owner: Foreign, name: str) -> Any:
    """Give `owner.name` for a library: a known constant, a stand-in, or else just its name."""
    dotted = f"{owner.name}.{name}"
    if dotted in interpreter.world.constants:
        return interpreter.world.constants[dotted]
    if dotted in CONSTANTS:
        return CONSTANTS[dotted]
    if dotted == "os.environ":
        return interpreter.environment
    if dotted == "sys.argv":
        return _get_command_line(interpreter)
    if owner.name in _STAND_IN_MODULES and not name.islower():  # the stand-ins are classes
        module = _load_stand_in(interpreter, f"{_STAND_INS}.{_STAND_IN_MODULES[owner.name]}")
        if module and name in module.frame.entries:
            return resolve(interpreter, module.frame.entries[name])
    return Foreign(dotted, interpreter.place, owner)


def _get_command_line(interpreter: Interpreter) -> Any:
    """Give `sys.argv`. It is made on first use, since that decides each open word."""
    if interpreter.command_line is None:
        words = [str(interpreter.decide(word)) for word in interpreter.world.words or ()]
        with _as_if_at_start(interpreter):
            interpreter.command_line = interpreter.new_list([interpreter.script_name, *words])
    return interpreter.command_line


def substitute(interpreter: Interpreter, name: str, replacement: Model | Made | str) -> Any:
    """Make the value that a trainer supplies for a script's function, class or object.

    `replacement` is a model of a function, a maker of an object, or the dotted name of a stand-in.
    """
    if isinstance(replacement, Made):
        if name not in interpreter.made:
            with _as_if_at_start(interpreter):
                interpreter.made[name] = replacement.make(interpreter)
        return interpreter.made[name]
    if not isinstance(replacement, str):
        return Native(name, replacement)
    module_name, _, member = replacement.rpartition(".")
    module = _load_stand_in(interpreter, module_name)
    assert module, replacement
    return get_member(interpreter, module, member)


def _load_stand_in(interpreter: Interpreter, name: str) -> Module | None:
    """Give the module of lrviz with this dotted name, which is read in place of a library."""
    path = _PACKAGES.joinpath(*name.split(".")).with_suffix(".py")
    return _load_module(interpreter, name, path, is_stand_in=True)


def import_names(interpreter: Interpreter, code: ast.Import) -> None:
    """Read `import a.b` or `import a.b as c`. The module is not read until its name is used."""
    for alias in code.names:
        # Without `as`, the name is that of the top package.
        module_name = alias.name if alias.asname else alias.name.partition(".")[0]
        wanted = Import(importer=interpreter.frame.module, level=0, module=module_name, name="")
        _bind_import(interpreter, alias.asname or module_name, wanted)


def import_from(interpreter: Interpreter, code: ast.ImportFrom) -> None:
    """Read `from module import names`. The module is not read until it is needed."""
    for alias in code.names:
        is_star = alias.name == "*"
        wanted = Import(
            importer=interpreter.frame.module,
            level=code.level,
            module=code.module or "",
            name="" if is_star else alias.name,
        )
        if is_star:
            _import_star(interpreter, wanted)
        else:
            _bind_import(interpreter, alias.asname or alias.name, wanted)


def _import_star(interpreter: Interpreter, wanted: Import) -> None:
    """Read `from module import *`: note it for later look-ups, and overwrite existing variables."""
    interpreter.frame.module.star_imports.append(wanted)
    for name, value in list(interpreter.frame.entries.items()):
        is_public_variable = isinstance(name, str) and name[0] != "_" and type(value) is not Import
        if not is_public_variable:
            continue
        source = resolve(interpreter, wanted)
        if isinstance(source, Module):
            imported = _find_member(interpreter, source, name)
            if imported is not MISSING:
                interpreter.store(interpreter.frame, name, imported)


def _bind_import(interpreter: Interpreter, name: str, wanted: Import) -> None:
    """Set the variable `name` to an import that has not been read yet."""
    if interpreter.open_tries and not locate(interpreter, wanted):
        interpreter.foreign_calls += 1  # the library may not be installed
    interpreter.store(interpreter.frame.shared.get(name, interpreter.frame), name, wanted)
