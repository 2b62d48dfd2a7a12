"""Follows a file's statements in order, as far as they can be followed without running them."""

import ast
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from lrviz.config.python.dialects import is_base_list, is_read_base
from lrviz.config.python.expressions import Evaluator
from lrviz.config.python.operators import call_checked
from lrviz.config.python.program import Program
from lrviz.config.python.scope import Overrides
from lrviz.config.python.taint import split_chain, taint, taint_everything
from lrviz.config.python.values import (
    BASE,
    CannotEvaluate,
    ConfigCodeError,
    InheritedDict,
    make_function,
    make_import,
    with_key_span,
)
from lrviz.config.tree import Duplicate, Node, Quirk, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten


class _Break(Exception):
    """Carries a `break` of the config's code to its loop."""


class _Continue(Exception):
    """Carries a `continue` of the config's code to its loop."""


class BaseModule(NamedTuple):
    """What an import inside `with read_base()` offers."""

    keys: dict[str, Node]
    is_complete: bool  # False if a base is missing, so that there may be more keys


class ConfigEvaluator(Evaluator):
    """Follows the statements of one config file, and leaves its variables in `names`."""

    def __init__(self, program: Program, edits: Overrides = (), is_lazy: bool = False):
        super().__init__(program, edits, is_lazy)
        self.modules: dict[ast.AST, BaseModule] = {}  # by the import statement
        self.replaceable: set[str] = set()  # the names set before a `*` from a missing base
        self.duplicates: list[Duplicate] = []
        self._assigned: dict[str, Node] = {}  # at the top level, since the last block or import
        self._loop_depth = 0

    def run(self, body: list[ast.stmt]) -> None:
        """Execute statements in order, and go on after one that crashes or cannot be followed.

        Whatever such a statement could have set becomes unknown.
        """
        for code in body:
            span = self.program.span(code)
            self.heap.statement = span
            self.heap.spend()
            self.path = _find_assigned_key(code)
            self.uses = []
            try:
                self.execute(code)
            except CannotEvaluate as error:
                taint(self, code, UnknownValue(str(error)))
                if self._may_leave_loop(code):
                    raise  # the rest of the loop is unknown too
            except ConfigCodeError as error:
                self.record_fault(error, span)
                if isinstance(code, ast.Assign | ast.AugAssign | ast.For):
                    taint(self, code, UnknownValue(error.message))

    def _may_leave_loop(self, code: ast.stmt) -> bool:
        """Tell whether the statement stands in a loop and holds a `break` or `continue`."""
        jumps = (isinstance(part, ast.Break | ast.Continue) for part in ast.walk(code))
        return self._loop_depth > 0 and any(jumps)

    def execute(self, code: ast.stmt) -> None:
        """Execute one statement. Raise CannotEvaluate if it is of a kind that is not followed."""
        match code:
            case ast.Assign():
                self._execute_assignment(code)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign([target], self.evaluate(value))
            case ast.AugAssign(target, operator, value):
                self._execute_augmented_assignment(target, operator, value)
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Delete(targets):
                for deleted in targets:
                    self._delete(deleted)
            case ast.Import() | ast.ImportFrom():
                self._execute_import(code)
            case ast.FunctionDef(name, decorator_list=[]):
                span = self.heap.statement
                self.names[name] = Node(make_function(code), span, key_span=span)
            case ast.Pass() | ast.Global() | ast.AnnAssign():
                pass
            case _:
                self._execute_control_flow(code)

    def _execute_assignment(self, code: ast.Assign) -> None:
        """Execute `target = value`. The list of bases in `_base_` does not become a variable."""
        if not is_base_list(code):
            self.assign(code.targets, self.evaluate(code.value))
        elif code in self.program.body:
            self.evaluate(code.value)  # for its faults; the loader has read it
        else:
            raise CannotEvaluate("lrviz follows only a _base_ that is set at the top level")

    def _execute_control_flow(self, code: ast.stmt) -> None:
        """Execute a block, a jump or an assertion. Raise CannotEvaluate for any other statement."""
        match code:
            case ast.If(test, body, otherwise):
                is_true = self.is_true(test)
                self._assigned.clear()
                self.run(body if is_true else otherwise)
            case ast.For():
                self._execute_for(code)
            case ast.Break() if self._loop_depth:
                raise _Break
            case ast.Continue() if self._loop_depth:
                raise _Continue
            case ast.With() if is_read_base(code):
                header = self.heap.statement.part(0, len("with read_base()"))
                self.quirks.setdefault(Quirk.READ_BASE, header)
                self.run(code.body)
            case ast.With([ast.withitem(ast.Call(ast.Name("open")))]):
                self.execute_with(code)  # any other context manager may swallow an error half way
            case ast.Assert(test):
                if not self.heap.current_value(self.evaluate(test)):
                    raise ConfigCodeError("this assertion fails")
            case ast.Raise() | ast.Return():
                raise ConfigCodeError("the config stops here with an error")
            case _:
                kind = type(code).__name__.lower().removesuffix("def")
                raise CannotEvaluate(
                    f"a '{kind}' statement, which lrviz does not follow, may set it"
                )

    def execute_with(self, code: ast.With) -> None:
        """Bind each `as` name of a `with` statement to its expression's value, and run the body."""
        for item in code.items:
            context = self.evaluate(item.context_expr)
            if item.optional_vars:
                self.assign([item.optional_vars], context)
        self.run(code.body)

    def assign(self, targets: list[ast.expr], value: Node) -> None:
        """Assign a value to each target of `a = b.c = d, e = value`."""
        for pattern in targets:
            for target, node in self.unpack(pattern, value):
                self._assign_single(target, with_key_span(node, self.program.span(target)))

    def _assign_single(self, target: ast.expr, node: Node) -> None:
        """Store a value in a variable, under a dict's key, or at a list's index or slice."""
        if isinstance(target, ast.Name):
            self._bind(target.id, node)
            return
        owner, key = self._resolve_target(target)
        if isinstance(owner, dict):
            self.heap.store(owner, key, node)
        elif isinstance(key, slice):
            call_checked(owner.__setitem__, key, self.iterate(node))
        else:
            call_checked(owner.__setitem__, key, node)

    def _bind(self, name: str, node: Node) -> None:
        """Set a variable, and note a duplicate if an unindented line has just set it too."""
        self.names[name] = node
        self.replaceable.discard(name)
        if node.key_span and node.key_span.column == 1 and name != "_":
            if name in self._assigned:
                self.duplicates.append(Duplicate(name, self._assigned[name], node))
            self._assigned[name] = node

    def _resolve_target(self, target: ast.expr) -> tuple[dict[Any, Node] | list[Node], Any]:
        """Return the dict or list that assigning to `a.b` or `a[b]` changes, and the key in it."""
        if not isinstance(target, ast.Attribute | ast.Subscript):
            raise CannotEvaluate("lrviz does not follow this assignment")
        node = self.evaluate(target.value)
        if isinstance(target, ast.Attribute):
            return self.require_inherited_dict(node, target.attr), target.attr
        owner = self.heap.require_known(self.resolve_placeholder(node))
        key = self.evaluate_index(target.slice)
        if type(owner) is list or (isinstance(owner, dict) and not isinstance(key, slice)):
            return owner, key
        raise ConfigCodeError(
            "only a list or a dict can be changed in place", "assign the whole value again"
        )

    def _execute_augmented_assignment(
        self, target: ast.expr, operator: ast.operator, value: ast.expr
    ) -> None:
        """Execute `target += value` and its like. A list is extended in place, as in Python."""
        old = self.evaluate(target)
        change = self.evaluate(value)
        if type(old.value) is list and isinstance(operator, ast.Add):
            self.heap.require_known(old).extend(self.iterate(change))
            new = old
        elif isinstance(old.value, dict) and isinstance(operator, ast.Add):
            raise ConfigCodeError("a dict cannot be added to", "use update()")
        elif isinstance(old.value, dict) or type(old.value) is list:
            raise CannotEvaluate("lrviz does not follow this assignment")
        else:
            new = self.operate(operator, old, change, self.heap.statement)
            new = Node(new.value, new.span, made_from=self.uses_since(0))
        self.assign([target], new)

    def _delete(self, target: ast.expr) -> None:
        """Execute `del target`, for a variable, a dict's key or a list's item."""
        if isinstance(target, ast.Name):
            if self.names.pop(target.id, None) is None:
                self.read_undefined(target.id, self.program.span(target))
            self._assigned.pop(target.id, None)
            return
        owner, key = self._resolve_target(target)
        may_be_in_missing_base = self.missing and isinstance(owner, InheritedDict)
        if not may_be_in_missing_base or key in owner:
            call_checked(owner.__delitem__, key)

    def _execute_for(self, code: ast.For) -> None:
        """Execute a `for` loop round by round, with its `break`, `continue` and `else`."""
        iterable = self.evaluate(code.iter)
        items = self.iterate(iterable)
        self._assigned.clear()
        self._loop_depth += 1
        try:
            for item in items:
                self.uses = []
                self.assign([code.target], item)
                with suppress(_Continue):
                    self.run(code.body)
                if isinstance(iterable.value, list | dict) and len(iterable.value) != len(items):
                    raise CannotEvaluate("its loop changes what it runs over")
        except _Break:
            return
        finally:
            self._loop_depth -= 1
        self.run(code.orelse)

    def _execute_import(self, code: ast.Import | ast.ImportFrom) -> None:
        """Bind the names of an import. Only a base's keys and a few constants get a value."""
        for alias in code.names:
            self.heap.spend()
            span = self.program.span(alias)
            if code in self.modules:
                self._import_from_base(alias, span, self.modules[code])
            elif isinstance(code, ast.Import):
                package = alias.name.partition(".")[0]  # `import a.b` binds only `a`
                module = make_import(alias.name if alias.asname else package)
                self.names[alias.asname or package] = Node(module, span, key_span=span)
            elif alias.name == "*":
                self._import_star(code.module or "")
            else:
                node = self.read_import(f"{code.module}.{alias.name}", span)
                self.names[alias.asname or alias.name] = with_key_span(node, span)

    def _import_star(self, module: str) -> None:
        """Execute `from module import *`. Any but a known library may replace every key."""
        reason = make_import(f"{shorten(module)}.*").reason
        self.why_names_unseen = reason
        if module not in sys.stdlib_module_names and module != "numpy":
            taint_everything(self, self.heap.statement, UnknownValue(reason))

    def _import_from_base(self, alias: ast.alias, span: Span, base: BaseModule) -> None:
        """Copy one of a base's keys, or all for `*`, into this file's variables."""
        self._assigned.clear()
        is_star = alias.name == "*"
        if not base.is_complete:
            self.why_names_unseen = self.missing_base_reason
            if is_star:
                self.replaceable |= self.names.keys()
        imported_names = list(base.keys) if is_star else [alias.name]
        for name in imported_names:
            if name in base.keys:
                node = self.heap.copy(base.keys[name], as_inherited=True)
            elif base.is_complete:
                raise ConfigCodeError(f"the base does not set {name}", "check its spelling")
            else:
                node = Node(UnknownValue(self.why_names_unseen), span, key_span=span)
            self.names[alias.asname or name] = node
            self.replaceable.discard(alias.asname or name)


def _find_assigned_key(code: ast.stmt) -> list[str]:
    """Return the path of the key that a statement sets or calls a method on, or [] for none.

    `a.b[0] = 1` gives ["a", "b", "0"]. A computed index is "?", and `_base_` is left out.
    """
    match code:
        case ast.Assign([target, *_]) | ast.AugAssign(target) | ast.AnnAssign(target):
            chain = target
        case ast.Expr(ast.Call(ast.Attribute(owner))):
            chain = owner
        case _:
            return []
    steps, root = split_chain(chain)
    names = [str(step) if isinstance(step, str | int) else "?" for step in steps]
    if isinstance(root, ast.Name) and root.id != BASE:
        return [root.id, *names]
    return names
