"""Follows a file's statements in order, as far as they can be followed without running them."""

import ast
import sys
from contextlib import suppress
from typing import Any

from lrviz.config.python.dialects import is_read_base
from lrviz.config.python.expressions import Evaluator
from lrviz.config.python.operators import computed
from lrviz.config.python.program import Program
from lrviz.config.python.scope import Overrides
from lrviz.config.python.taint import forget_all, give_up, steps_of
from lrviz.config.python.values import (
    BASE,
    ConfigCodeError,
    InheritedDict,
    Opaque,
    function,
    imported,
    keyed,
)
from lrviz.config.tree import Duplicate, Node, Quirk, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten


class _Break(Exception):
    """On its way to its loop."""


class _Continue(Exception):
    """Likewise."""


class Interpreter(Evaluator):
    def __init__(self, program: Program, edits: Overrides = (), is_lazy: bool = False):
        super().__init__(program, edits, is_lazy)
        # What each import in `with read_base()` offers, and whether that is all that it has.
        self.modules: dict[ast.AST, tuple[dict[str, Node], bool]] = {}
        self.replaceable: set[str] = set()  # the names set before a `*` from a missing base
        self.duplicates: list[Duplicate] = []
        self._assigned: dict[str, Node] = {}  # at the top level, since the last block or import
        self._loops = 0

    def run(self, body: list[ast.stmt]) -> None:
        for code in body:
            self.heap.statement = span = self.program.span(code)
            self.heap.spend()
            self.path, self.uses = _key_of(code), []
            try:
                self.execute(code)
            except Opaque as opaque:
                give_up(self, code, UnknownValue(str(opaque)))
                if self.may_leave_loop(code):
                    raise
            except ConfigCodeError as crash:
                self.fault(crash, span)
                if isinstance(code, ast.Assign | ast.AugAssign | ast.For):
                    give_up(self, code, UnknownValue(crash.message))

    def may_leave_loop(self, code: ast.stmt) -> bool:
        jumps = (isinstance(part, ast.Break | ast.Continue) for part in ast.walk(code))
        return self._loops > 0 and any(jumps)

    def execute(self, code: ast.stmt) -> None:
        span = self.heap.statement
        match code:
            case ast.Assign([ast.Name("_base_"), *_], value) if code in self.program.body:
                self.evaluate(value)  # for its faults; the loader has read it
            case ast.Assign([ast.Name("_base_"), *_]):
                raise Opaque("lrviz follows only a _base_ that is set at the top level")
            case ast.Assign(targets, value):
                self.assign(targets, self.evaluate(value))
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign([target], self.evaluate(value))
            case ast.AugAssign(target, operator, value):
                self._augment(target, operator, value)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Delete(targets):
                for doomed in targets:
                    self._delete(doomed)
            case ast.If(test, body, otherwise):
                is_true = self.is_true(test)
                self._assigned.clear()
                self.run(body if is_true else otherwise)
            case ast.For():
                self._loop(code)
            case ast.Break() | ast.Continue() if self._loops:
                raise _Break if isinstance(code, ast.Break) else _Continue
            case ast.Import() | ast.ImportFrom():
                self._import(code)
            case ast.With() if is_read_base(code):
                self.quirks.setdefault(Quirk.READ_BASE, span.part(0, len("with read_base()")))
                self.run(code.body)
            case ast.With([ast.withitem(ast.Call(ast.Name("open")))]):
                self.enter(code)  # any other may swallow an error half way
            case ast.FunctionDef(name, decorator_list=[]):
                self.names[name] = Node(function(code), span, span)
            case ast.Assert(test):
                if not self.heap.value(self.evaluate(test)):
                    raise ConfigCodeError("this assertion fails")
            case ast.Raise() | ast.Return():
                raise ConfigCodeError("the config stops here with an error")
            case ast.Pass() | ast.Global() | ast.AnnAssign():
                pass
            case _:
                kind = type(code).__name__.lower().removesuffix("def")
                raise Opaque(f"a '{kind}' statement, which lrviz does not follow, may set it")

    def enter(self, code: ast.With) -> None:
        for item in code.items:
            entered = self.evaluate(item.context_expr)
            if item.optional_vars:
                self.assign([item.optional_vars], entered)
        self.run(code.body)

    def assign(self, targets: list[ast.expr], value: Node) -> None:
        for whole in targets:
            for target, node in self.unpacked(whole, value):
                node = keyed(node, self.program.span(target))
                if isinstance(target, ast.Name):
                    self._bind(target.id, node)
                    continue
                owner, key = self._slot(target)
                if isinstance(owner, dict):
                    self.heap.store(owner, key, node)
                else:
                    new = self.looped(node) if isinstance(key, slice) else node
                    computed(owner.__setitem__, key, new)

    def _bind(self, name: str, node: Node) -> None:
        self.names[name] = node
        self.replaceable.discard(name)
        if node.key_span and node.key_span.column == 1 and name != "_":
            if name in self._assigned:
                self.duplicates.append(Duplicate(name, self._assigned[name], node))
            self._assigned[name] = node

    def _slot(self, target: ast.expr) -> tuple[dict[Any, Node] | list[Node], Any]:
        """The dict or list that `a.b` or `a[b]` stands in, and its key there."""
        if not isinstance(target, ast.Attribute | ast.Subscript):
            raise Opaque("lrviz does not follow this assignment")
        node = self.evaluate(target.value)
        if isinstance(target, ast.Attribute):
            return self.section(node, target.attr), target.attr
        owner, key = self.heap.known(self.filled(node)), self.index(target.slice)
        if type(owner) is list or (isinstance(owner, dict) and not isinstance(key, slice)):
            return owner, key
        raise ConfigCodeError(
            "only a list or a dict can be changed in place", "set the whole value anew"
        )

    def _augment(self, target: ast.expr, operator: ast.operator, value: ast.expr) -> None:
        old, change = self.evaluate(target), self.evaluate(value)
        if type(old.value) is list and isinstance(operator, ast.Add):
            self.heap.known(old).extend(self.looped(change))
            new = old
        elif isinstance(old.value, dict) and isinstance(operator, ast.Add):
            raise ConfigCodeError("a dict cannot be added to", "use update()")
        elif isinstance(old.value, dict) or type(old.value) is list:
            raise Opaque("lrviz does not follow this assignment")
        else:
            new = self.operate(operator, old, change, self.heap.statement)
            new = Node(new.value, new.span, None, self.uses_since(0))
        self.assign([target], new)

    def _delete(self, target: ast.expr) -> None:
        if isinstance(target, ast.Name):
            if self.names.pop(target.id, None) is None:
                self.undefined(target.id, self.program.span(target))
            self._assigned.pop(target.id, None)
            return
        owner, key = self._slot(target)
        if not (self.missing and isinstance(owner, InheritedDict)) or key in owner:
            computed(owner.__delitem__, key)

    def _loop(self, code: ast.For) -> None:
        over = self.evaluate(code.iter)
        items = self.looped(over)
        self._assigned.clear()
        self._loops += 1
        try:
            for item in items:
                self.uses = []
                self.assign([code.target], item)
                with suppress(_Continue):
                    self.run(code.body)
                if isinstance(over.value, list | dict) and len(over.value) != len(items):
                    raise Opaque("its loop changes what it runs over")
        except _Break:
            return
        finally:
            self._loops -= 1
        self.run(code.orelse)

    def _import(self, code: ast.Import | ast.ImportFrom) -> None:
        for alias in code.names:
            self.heap.spend()
            span, name = self.program.span(alias), alias.asname or alias.name
            if code in self.modules:
                self._inherit(alias, span, *self.modules[code])
            elif isinstance(code, ast.Import):
                top = alias.name.partition(".")[0]
                module = imported(alias.name if alias.asname else top)
                self.names[alias.asname or top] = Node(module, span, span)
            elif name == "*":
                module = imported(f"{shorten(code.module or '')}.*")
                self.gaps = module.reason
                if code.module not in sys.stdlib_module_names and code.module != "numpy":
                    forget_all(self, self.heap.statement, UnknownValue(module.reason))
            else:
                self.names[name] = keyed(self.import_of(f"{code.module}.{alias.name}", span), span)

    def _inherit(self, alias: ast.alias, span: Span, keys: dict[str, Node], is_whole: bool) -> None:
        self._assigned.clear()
        if not is_whole:
            self.gaps = self.unread
            if alias.name == "*":
                self.replaceable |= self.names.keys()
        for name in keys if alias.name == "*" else [alias.name]:
            if name in keys:
                node = self.heap.copy(keys[name], adopt=True)
            elif is_whole:
                raise ConfigCodeError(f"the base does not set {name}", "check its spelling")
            else:
                node = Node(UnknownValue(self.gaps), span, span)
            self.names[alias.asname or name] = node
            self.replaceable.discard(alias.asname or name)


def _key_of(code: ast.stmt) -> list[str]:
    """The key that a statement sets or updates, by its names."""
    match code:
        case ast.Assign([target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
            chain = target
        case ast.Expr(ast.Call(ast.Attribute(owner))):
            chain = owner
        case _:
            return []
    steps, root = steps_of(chain)
    names = [str(step) if isinstance(step, str | int) else "?" for step in steps]
    return [root.id, *names] if isinstance(root, ast.Name) and root.id != BASE else names
