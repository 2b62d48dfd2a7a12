"""The names of one file, and what is given up when some of its code cannot be evaluated."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from typing import Any

from lrviz.config.python.program import FROM_ENVIRONMENT, Program
from lrviz.config.python.values import BASE, Crash, Function, Heap, Section, function, imported
from lrviz.config.tree import Failure, LoadFault, MissingBase, Node, Unknown
from lrviz.source import Span

_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_REACH_EVERYTHING = {"eval", "exec", "globals", "locals", "vars"}
_CHANGE_NOTHING = {"all", "any", "bool", "isinstance", "len", "print", "repr", "str"}
_MEANT = {"true": "True", "false": "False", "none": "None", "null": "None"}


class Scope:
    def __init__(self, program: Program):
        self.program = program
        self.heap = Heap(Span(program.source, 0, 0))
        self.names: dict[str, Node] = {}
        self.locals: dict[str, Node] = {}  # of the comprehensions being evaluated
        self.inherited: dict[str, Node] = {}  # the keys of the files in `_base_`
        self.missing: list[MissingBase] = []
        self.faults: dict[Span, LoadFault] = {}
        self.path: list[str] = []  # the key whose value is being evaluated
        self.gaps = ""  # why there may be names that lrviz has not seen
        self._base: Node | None = None

    @property
    def base(self) -> Node:
        """`_base_`: the file's own copy of what it inherits, made when it is first used."""
        if self._base is None:
            whole = Node(self.inherited, Span(self.program.source, 0, 0))
            self._base = self.heap.copy(whole, adopt=True)
        return self._base

    @property
    def edited_base(self) -> Node | None:
        return self._base

    def fault(self, crash: Crash, span: Span, inherited: Span | None = None) -> None:
        fault = LoadFault(crash.failure, ".".join(self.path), span, crash.message, crash.help)
        self.faults.setdefault(span, fault._replace(inherited=inherited))

    def undefined(self, name: str, span: Span) -> Node:
        """What a name stands for that the file has not set."""
        if name == FROM_ENVIRONMENT:
            return Node(Unknown("it comes from the trainer's environment"), span)
        if name in self.inherited and not self.gaps:
            crash = Crash(
                f"{name} is set in a base, whose names this file cannot see",
                f"set {name} in this file too, or take the base's with {BASE}.{name}",
            )
            self.fault(crash, span, self.inherited[name].place)
            meant: Node = self.base.value.get(name, self.inherited[name])
            return meant if isinstance(meant.value, Section) else self.heap.copy(meant, adopt=True)
        if hasattr(builtins, name) or name.startswith("__"):
            return Node(imported(f"builtins.{name}"), span)
        if self.gaps:
            return Node(Unknown(self.gaps), span)
        if name.lower() in _MEANT:
            literal = _MEANT[name.lower()]
            self.fault(Crash(f"{name} is not a Python value", f"write {literal}"), span)
            return Node(ast.literal_eval(literal), span)
        remedy = "set it above this line or, if it is text, quote it"
        raise Crash(f"{name} is not defined", remedy, Failure.UNDEFINED)

    def give_up(self, code: ast.AST, unknown: Unknown) -> None:
        """Makes unknown whatever `code` could have changed."""
        pending, seen = [(code, True)], set()
        while pending:
            node, is_global = pending.pop()
            self.heap.spend()
            if name := _bound_name(node):
                if is_global:
                    self._forget(name, node, unknown)
            elif isinstance(node, ast.Global):
                for name in node.names:
                    self._forget(name, node, unknown)
            elif isinstance(node, ast.Name) and node.id in _REACH_EVERYTHING - self.names.keys():
                self.forget_all(node, unknown)
            if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
                for reached in self._spoil(self._reached(node, unknown), unknown):
                    if reached not in seen:
                        seen.add(reached)
                        pending.append((reached, False))
            is_global = is_global and not isinstance(node, _OWN_SCOPE)
            pending += ((part, is_global) for part in _parts(node))

    def forget_all(self, code: ast.AST, unknown: Unknown) -> None:
        self.gaps = unknown.reason
        for name in (*self.names, *self.inherited):
            self._forget(name, code, unknown)
        reason = "is code that may set any key"
        self.missing.append(MissingBase(ast.unparse(code), self.program.span(code), reason))

    def _forget(self, name: str, code: ast.AST, unknown: Unknown) -> None:
        self.heap.spend()
        if name in self.names:  # `+=` changes a list for all who hold it
            list(self._spoil(self.names[name], unknown) if _is_list(self.names[name]) else ())
        span = self.program.span(code)
        value = function(code) if isinstance(code, _OWN_SCOPE) else unknown
        self.names[name] = Node(value, span, span)

    def _reached(self, chain: ast.expr, unknown: Unknown) -> Node | None:
        """The narrowest value that holds all that `a.b['c']` can touch."""
        steps, root = _steps(chain)
        if not isinstance(root, ast.Name) or (not steps and _bound_name(root)):
            return None
        node = self.base if root.id == BASE else self.locals.get(root.id) or self.names.get(root.id)
        for count, step in enumerate(steps, start=1):
            children = node.value if node else None
            fits = isinstance(children, list) and type(step) is int and step < len(children)
            if not (fits or (isinstance(children, dict) and step is not None)):
                break
            assert children is not None
            if count == len(steps) and isinstance(getattr(chain, "ctx", None), ast.Store):
                old = children[step] if fits or step in children else None
                span = self.program.span(chain)
                children[step] = Node(unknown, span, span)
                return old if _is_list(old) else None
            if not (fits or step in children):
                break
            if count == len(steps) and isinstance(getattr(chain, "ctx", None), ast.Del):
                break
            node = children[step]
        return node

    def _spoil(self, node: Node | None, unknown: Unknown) -> Iterator[ast.AST]:
        """Gives up a value with all that it holds, and yields the code of functions in it."""
        pending = [node] if node else []
        while pending:
            value = pending.pop().value
            self.heap.spend()
            if isinstance(value, Function):
                yield value.code
            elif isinstance(value, dict | list) and id(value) not in self.heap.spoiled:
                self.heap.spoiled[id(value)] = (value, unknown)
                pending += value.values() if isinstance(value, dict) else value


def _is_list(node: Node | None) -> bool:
    return node is not None and type(node.value) is list


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return getattr(node, "name", None)  # of a def, a class, an except clause or a pattern


def _steps(chain: ast.expr) -> tuple[list[Any], ast.expr]:
    """The keys along `a.b['c']`, with None for one that is computed, and the `a`."""
    steps: list[Any] = []
    while isinstance(chain, ast.Attribute | ast.Subscript):
        if isinstance(chain, ast.Attribute):
            steps.append(chain.attr)
        else:
            steps.append(chain.slice.value if isinstance(chain.slice, ast.Constant) else None)
        chain = chain.value
    return steps[::-1], chain


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    """The code inside `node`, without the values that it only looks at."""
    if isinstance(node, ast.Attribute | ast.Subscript):
        while isinstance(node, ast.Attribute | ast.Subscript):
            if isinstance(node, ast.Subscript):
                yield node.slice
            node = node.value
        if not isinstance(node, ast.Name):
            yield node
        return
    only_looks = isinstance(node, ast.Compare | ast.FormattedValue | ast.UnaryOp) or (
        isinstance(node, ast.Call) and getattr(node.func, "id", "") in _CHANGE_NOTHING
    )
    for part in ast.iter_child_nodes(node):
        if isinstance(node, ast.comprehension) and part is node.target:
            continue
        if only_looks and isinstance(part, ast.Name | ast.Attribute | ast.Subscript):
            yield from _parts(part)
        else:
            yield part
