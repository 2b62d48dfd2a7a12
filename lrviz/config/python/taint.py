"""Makes unknown whatever some code could have changed, when that code cannot be evaluated.

That is every name and key that it sets, and every list or dict that it gets hold of. Where it
names a function, the function's own code counts too.
"""

import ast
from collections.abc import Iterator
from typing import Any

from lrviz.config.python.scope import Scope
from lrviz.config.python.values import BASE, UncalledFunction, Unsure, function
from lrviz.config.tree import MissingBase, Node, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_CHAIN = (ast.Name, ast.Attribute, ast.Subscript)
_REACH_EVERYTHING = ("eval", "exec", "globals", "locals")
_CHANGE_NOTHING = ("all", "any", "bool", "isinstance", "len", "print", "repr", "str")


def give_up(scope: Scope, code: ast.AST, unknown: UnknownValue) -> None:
    span = scope.program.span(code)
    lost = Node(Unsure(unknown.reason), span, span)
    pending, followed, is_total = [(code, True)], set[ast.AST](), False
    # Written last, so that each part of the code is held against the values as they were.
    writes: list[tuple[Any, Any, Node]] = []
    while pending:
        part, is_global = pending.pop()
        scope.heap.spend()
        name, held = _bound_name(part), None
        is_total |= name in ("*", BASE) or _reaches_everything(part)
        if name and is_global:
            value = unknown if name in scope.names else lost.value
            value = function(part) if isinstance(part, _OWN_SCOPE) else value
            place = scope.program.span(part)
            writes.append((scope.names, name, Node(value, place, place)))
        elif isinstance(part, ast.Global):
            writes += ((scope.names, each, lost) for each in part.names)
        elif isinstance(part, ast.AugAssign):  # it changes a list for all who hold it
            held, _ = _reached(scope, part.target, ast.Load())
        elif isinstance(part, _CHAIN) and not name:
            held, key = _reached(scope, part, part.ctx)
            if held and key is not None:
                writes.append((held.value, key, lost))
                held = None
        for called in set(_spoil(scope, held, unknown)) - followed:
            followed.add(called)
            pending.append((called, False))
        is_global = is_global and not isinstance(part, _OWN_SCOPE)
        pending += ((inner, is_global) for inner in _inside(part))
    for owner, key, node in writes:
        owner[key] = node
    if is_total:
        forget_all(scope, span, unknown)


def forget_all(scope: Scope, span: Span, unknown: UnknownValue) -> None:
    scope.heap.spend(len(scope.names) + len(scope.inherited))
    scope.gaps = unknown.reason
    names = {*scope.names, *scope.inherited} - {"*", BASE}
    scope.names = dict.fromkeys(sorted(names), Node(unknown, span, span))
    name = shorten(span._replace(end=min(span.end, span.start + 100)).text.partition("\n")[0])
    if not scope.missing or scope.missing[-1].span != span:
        scope.missing.append(MissingBase(name, span, "is code that may set any key"))


def _reaches_everything(part: ast.AST) -> bool:
    """Such as exec(), globals() and sys.modules[__name__]."""
    if isinstance(part, ast.Attribute):
        is_modules = part.attr == "modules" and getattr(part.value, "id", "") == "sys"
        return is_modules or part.attr in ("f_globals", "f_locals", "__globals__")
    if not isinstance(part, ast.Call):
        return False
    name = getattr(part.func, "id", "")
    return name in _REACH_EVERYTHING or (name == "vars" and not part.args)


def _reached(scope: Scope, chain: ast.expr, action: ast.AST) -> tuple[Node | None, Any]:
    """The narrowest value that holds all that `a.b['c']` can touch.

    Where it is assigned to and nothing else is touched, also its key in that value.
    """
    steps, root = steps_of(chain)
    if not isinstance(root, ast.Name):
        return None, None
    node = scope.base if root.id == BASE else scope.locals.get(root.id) or scope.names.get(root.id)
    scope.heap.spend(len(steps))
    for count, step in enumerate(steps, start=1):
        children: Any = node.value if node else None
        is_item = isinstance(children, list) and type(step) is int and step < len(children)
        is_key = isinstance(children, dict) and step is not None
        is_changed = count == len(steps) and not isinstance(action, ast.Load)
        if is_changed and isinstance(action, ast.Store) and (is_item or is_key):
            return node, step
        if is_changed or not (is_item or (is_key and step in children)):
            break
        node = children[step]
    return node, None


def _spoil(scope: Scope, held: Node | None, unknown: UnknownValue) -> Iterator[ast.AST]:
    """Gives up a value with all that it holds, and yields the code of functions in it."""
    pending = [held] if held else []
    while pending:
        value = pending.pop().value
        scope.heap.spend()
        if isinstance(value, UncalledFunction):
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


def steps_of(chain: ast.expr) -> tuple[list[Any], ast.expr]:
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
