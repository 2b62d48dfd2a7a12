"""The statements of a class that one of its results depends on, such as a dataset's length.

The order of the statements is ignored while they are picked, so a slice can only be too large.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from lrviz.workspace.syntax import definitions, nodes_in

_CHANGING = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add", "setdefault"}
# They leave the size of what they are given as it is.
_HARMLESS = {"print", "pprint", "shuffle", "sort", "info", "debug", "warning", "dump"}
_BLOCKS = ("body", "handlers", "orelse", "finalbody")


class FoundClass(NamedTuple):
    file: str  # from the checkout's top folder
    code: ast.ClassDef


class Method(NamedTuple):
    file: str
    code: ast.FunctionDef
    generation: int  # 0 in the class itself, 1 in its base, and so on


class SliceStep(NamedTuple):
    """A statement, or the first line of a block."""

    method: Method
    statement: ast.AST
    parts: tuple[ast.AST, ...]  # those that count
    nesting: tuple[str, ...]  # the blocks around it

    @property
    def place(self) -> str:
        return f"{self.method.file}:{getattr(self.statement, 'lineno', 1)}"


class Slicer:
    """`lineage` is a class and its bases.

    `inherited` names the attributes and arguments whose meaning other code gives them, such as a
    further base. Their names count.
    """

    def __init__(self, lineage: Sequence[FoundClass], inherited: Iterable[str] = ()):
        self._methods = [
            Method(file, code, generation)
            for generation, (file, kind) in enumerate(lineage)
            for code in definitions(kind.body).values()
            if isinstance(code, ast.FunctionDef)
        ]
        self._inherited = set(inherited)
        self._needed: set[tuple[Method | None, str]] = set()  # an attribute has no method
        self._returning: set[Method] = set()  # whose result is needed

    def list_methods(self) -> list[str]:
        return list(dict.fromkeys(method.code.name for method in self._methods))

    def find_method(self, name: str, generation: int = 0) -> Method | None:
        inherited = (each for each in self._methods if each.generation >= generation)
        return next((each for each in inherited if each.code.name == name), None)

    def slice(
        self, result: str, after: Sequence[str] = ("__init__",), attributes: Iterable[str] = ()
    ) -> list[SliceStep]:
        """Find what the method `result` and the attributes depend on, once `after` have run."""
        methods = [method for name in (*after, result) if (method := self.find_method(name))]
        self._needed = {(None, f"self.{name}") for name in attributes}
        self._returning = {method for method in methods if method.code.name == result}
        while True:
            known = len(self._needed) + len(self._returning)
            steps = [step for method in methods for step in self._enter(method, (), ())]
            if known == len(self._needed) + len(self._returning):
                return steps

    def checksum(self, steps: Sequence[SliceStep]) -> int:
        """Blind to layout, and to the names of variables, methods and attributes of self."""
        numbers: dict[object, int] = {}
        words = []
        for step in steps:
            local = _list_locals(step.method.code)
            if step.method.code.name == "__init__":
                local -= self._inherited
            words += [*step.nesting, type(step.statement).__name__ if _is_block(step) else ""]
            for word, is_name in _spell(step.parts):
                is_own = word.startswith("self.") and word[5:] not in self._inherited
                if is_name and (is_own or word in local):
                    variable = _qualify(step.method, word)
                    words.append(f"#{numbers.setdefault(variable, len(numbers))}")
                else:
                    words.append(word)
        return crc32(" ".join(words).encode(errors="replace"))

    def _enter(
        self, method: Method, nesting: tuple[str, ...], callers: tuple[Method, ...]
    ) -> list[SliceStep]:
        if method in callers:
            return []
        steps = self._pick(method.code.body, method, nesting, (*callers, method), set())
        if steps:  # a `return` before the end may skip them
            steps = self._pick(method.code.body, method, nesting, (*callers, method), {ast.Return})
        return steps

    def _pick(
        self,
        body: Sequence[ast.AST],
        method: Method,
        nesting: tuple[str, ...],
        callers: tuple[Method, ...],
        exits: set[type],
    ) -> list[SliceStep]:
        """Keep the statements that matter. `exits` are the kinds of jump that do."""
        steps = []
        for statement in body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                if (method, statement.name) in self._needed:
                    steps.append(self._keep(method, statement, statement.body, nesting))
                continue
            parts = [
                part
                for field, value in ast.iter_fields(statement)
                for part in (value if isinstance(value, list) else [value])
                if field not in _BLOCKS and isinstance(part, ast.AST)
            ]
            inner = self._pick_blocks(statement, method, nesting, callers, exits)
            if isinstance(statement, ast.Return) and method in self._returning:
                matters = True
            elif type(statement) in exits and statement is not method.code.body[-1]:
                matters, parts = True, []
            else:
                written = {_qualify(method, name) for name in _list_written(statement, parts)}
                matters = bool(inner or written & self._needed)
            if matters:
                steps.append(self._keep(method, statement, parts, nesting))
            for call in (each for each in nodes_in(parts) if isinstance(each, ast.Call)):
                steps += self._follow(call, method, nesting, callers, is_used=matters)
            steps += inner
        return steps

    def _pick_blocks(
        self,
        statement: ast.AST,
        method: Method,
        nesting: tuple[str, ...],
        callers: tuple[Method, ...],
        exits: set[type],
    ) -> list[SliceStep]:
        def pick(jumps: set[type]) -> list[SliceStep]:
            blocks = ((name, getattr(statement, name, ())) for name in _BLOCKS)
            picked = (self._pick(b, method, (*nesting, name), callers, jumps) for name, b in blocks)
            return [step for steps in picked for step in steps]

        if not isinstance(statement, ast.For | ast.While):
            return pick(exits)
        jumps: set[type] = {ast.Break, ast.Continue}
        return pick(exits | jumps) if pick(exits - jumps) else []

    def _follow(
        self,
        call: ast.Call,
        method: Method,
        nesting: tuple[str, ...],
        callers: tuple[Method, ...],
        *,
        is_used: bool,
    ) -> list[SliceStep]:
        """Enter a call of the class's own method, or of its base's."""
        if not isinstance(call.func, ast.Attribute):
            return []
        owner, name = call.func.value, call.func.attr
        is_own = isinstance(owner, ast.Name) and owner.id == "self"
        is_super = isinstance(owner, ast.Call) and _name_of(owner.func) == "super"
        if not (is_own or is_super or name == "__init__"):
            return []
        callee = self.find_method(name, 0 if is_own else method.generation + 1)
        if callee and is_used:
            self._returning.add(callee)
        steps = self._enter(callee, nesting, callers) if callee else []
        if is_own:
            is_new = steps and not is_used
            return [self._keep(method, call, [call], nesting), *steps] if is_new else steps
        keywords = (each.value for each in call.keywords if each.arg in self._inherited)
        given = [*call.args, *keywords]
        self._need(method, given)
        changed = [each for each in given if not isinstance(each, ast.Name | ast.Starred)]
        return [self._keep(method, call, changed, nesting), *steps] if changed else steps

    def _keep(
        self, method: Method, statement: ast.AST, parts: Sequence[ast.AST], nesting: tuple[str, ...]
    ) -> SliceStep:
        self._need(method, parts)
        return SliceStep(method, statement, tuple(parts), nesting)

    def _need(self, method: Method, parts: Sequence[ast.AST]) -> None:
        for name in filter(None, map(_name_of, nodes_in(parts))):
            if name != "self":
                self._needed.add(_qualify(method, name))


def _is_block(step: SliceStep) -> bool:
    return hasattr(step.statement, "body") or not step.parts


def _qualify(method: Method, name: str) -> tuple[Method | None, str]:
    return (None if name.startswith("self.") else method), name


def _name_of(node: ast.AST) -> str:
    """Give the name of a variable, or of an attribute of self."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
        return f"self.{node.attr}"
    return ""


def _find_root(node: ast.AST) -> str:
    """Give the variable that holds this item or attribute."""
    while not _name_of(node) and isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return _name_of(node)


def _list_locals(function: ast.FunctionDef) -> set[str]:
    names = set()
    for node in nodes_in([function.args, *function.body]):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names


def _list_written(statement: ast.AST, parts: Sequence[ast.AST]) -> Iterator[str]:
    """Yield the variables that the parts of a statement may change."""
    nodes = list(nodes_in(parts))
    rounds = nodes_in(each.target for each in nodes if isinstance(each, ast.comprehension))
    private = set(rounds)
    for node in nodes:
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and node not in private:
            yield _find_root(node)
        elif isinstance(node, ast.Attribute) and node.attr in _CHANGING:
            yield _find_root(node.value)
    # A function whose result is dropped is called for what it does to its arguments.
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        name = getattr(call.func, "attr", None) or _name_of(call.func)
        is_followed = name == "__init__" or _name_of(call.func).startswith("self.")
        if not (is_followed or name in _HARMLESS | _CHANGING):
            yield from map(_name_of, call.args)


def _spell(parts: Iterable[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Yield the words of some code, each with whether it is the name of a variable."""
    for node in parts:
        if name := _name_of(node):
            yield name, True
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield type(node).__name__, False
            for _, value in ast.iter_fields(node):
                for item in value if isinstance(value, list) else [value]:
                    if isinstance(item, ast.AST):
                        yield from _spell([item])
                    elif item is not None:
                        yield repr(item), False
