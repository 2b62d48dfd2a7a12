"""Makes unknown whatever some code could have changed, when that code cannot be evaluated.

That is every name and key that it sets, and every list or dict that it gets hold of. Where it
names a function, the function's own code counts too.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from lrviz.config.python.scope import Scope
from lrviz.config.python.values import BASE, Function, function
from lrviz.config.tree import MissingBase, Node, Unknown
from lrviz.source import Span

_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_CHAIN = (ast.Name, ast.Attribute, ast.Subscript)
_REACH_EVERYTHING = ("eval", "exec", "globals", "locals", "vars")
_CHANGE_NOTHING = ("all", "any", "bool", "isinstance", "len", "print", "repr", "str")


def give_up(scope: Scope, code: ast.AST, unknown: Unknown) -> None:
    lost = Node(unknown, scope.program.span(code), scope.program.span(code))
    pending, followed = [(code, True)], set()
    while pending:
        part, is_global = pending.pop()
        scope.heap.spend()
        name = _bound_name(part)
        if name in ("*", BASE) or (
            _reaches_everything(part) and getattr(part, "id", "") not in scope.names
        ):
            forget_all(scope, lost.span, unknown)
        elif name and is_global:
            value = function(part) if isinstance(part, _OWN_SCOPE) else unknown
            scope.names[name] = Node(value, scope.program.span(part), scope.program.span(part))
        elif isinstance(part, ast.Global):
            scope.names |= dict.fromkeys(part.names, lost)
        held = []
        if isinstance(part, ast.AugAssign):  # it changes a list for all who hold it
            held.append(_reached(scope, part.target, None))
        elif isinstance(part, _CHAIN) and not name:
            held.append(_reached(scope, part, lost))
        for called in _spoil(scope, held, unknown):
            if called not in followed:
                followed.add(called)
                pending.append((called, False))
        is_global = is_global and not isinstance(part, _OWN_SCOPE)
        pending += ((inner, is_global) for inner in _inside(part))


def forget_all(scope: Scope, span: Span, unknown: Unknown) -> None:
    scope.heap.spend(len(scope.names) + len(scope.inherited))
    scope.gaps = unknown.reason
    scope.names = dict.fromkeys((*scope.names, *scope.inherited), Node(unknown, span, span))
    source = span.source
    name = source.text[span.start : min(span.end, span.start + 40)].partition("\n")[0]
    if not any(base.span == span for base in scope.missing[-1:]):
        scope.missing.append(MissingBase(name, span, "is code that may set any key"))


def _reaches_everything(part: ast.AST) -> bool:
    if isinstance(part, ast.Attribute):  # such as sys.modules[__name__] or a frame's globals
        return part.attr in ("modules", "f_globals", "f_locals", "__globals__")
    return isinstance(part, ast.Name) and part.id in _REACH_EVERYTHING


def _reached(scope: Scope, chain: ast.expr, lost: Node | None) -> Node | None:
    """The narrowest value that holds all that `a.b['c']` can touch.

    Where that is assigned to, only its own place is touched, and `lost` is put there.
    """
    steps, root = _steps(chain)
    if not isinstance(root, ast.Name):
        return None
    node = scope.base if root.id == BASE else scope.locals.get(root.id) or scope.names.get(root.id)
    context = type(getattr(chain, "ctx", None)) if lost else ast.Load
    scope.heap.spend(len(steps))
    for count, step in enumerate(steps, start=1):
        children: Any = node.value if node else None
        is_item = isinstance(children, list) and type(step) is int and step < len(children)
        is_key = isinstance(children, dict) and step is not None
        is_last = count == len(steps)
        if is_last and context is ast.Store and (is_item or is_key):
            children[step] = lost
            return None
        if (is_last and context is ast.Del) or not (is_item or (is_key and step in children)):
            break
        node = children[step]
    return node


def _spoil(scope: Scope, held: list[Node | None], unknown: Unknown) -> Iterator[ast.AST]:
    """Gives up the values with all that they hold, and yields the code of functions in them."""
    pending = [node for node in held if node]
    while pending:
        value = pending.pop().value
        scope.heap.spend()
        if isinstance(value, Function):
            yield value.code
        elif isinstance(value, dict | list) and id(value) not in scope.heap.spoiled:
            scope.heap.spoiled[id(value)] = (value, unknown)
            pending += value.values() if isinstance(value, dict) else value


def _bound_name(part: ast.AST) -> str | None:
    if isinstance(part, ast.Name):
        return None if isinstance(part.ctx, ast.Load) else part.id
    if isinstance(part, ast.alias):
        return part.asname or part.name.partition(".")[0]
    # Of a def, a class, an except clause or a pattern.
    name = getattr(part, "name", None) or getattr(part, "rest", None)
    return name if isinstance(name, str) else None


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


def _inside(part: ast.AST) -> Iterator[ast.AST]:
    """The code inside `part`, without the values that it only looks at."""
    if isinstance(part, _CHAIN):
        yield from _off_the_chain(part)
        return
    only_looks = isinstance(part, ast.Compare | ast.FormattedValue | ast.UnaryOp) or (
        isinstance(part, ast.Call) and getattr(part.func, "id", "") in _CHANGE_NOTHING
    )
    for inner in ast.iter_child_nodes(part):
        if isinstance(part, ast.comprehension) and inner is part.target:
            continue
        if isinstance(inner, _CHAIN) and (only_looks or inner is getattr(part, "test", None)):
            yield from _off_the_chain(inner)
        else:
            yield inner


def _off_the_chain(chain: ast.expr) -> Iterator[ast.AST]:
    """The indices along `a[i].b[j]`, and what it starts from unless that is a plain name."""
    link = chain
    while isinstance(link, ast.Attribute | ast.Subscript):
        if isinstance(link, ast.Subscript):
            yield link.slice
        link = link.value
        if _reaches_everything(link):
            yield link
            return
    if not isinstance(link, ast.Name):
        yield link
