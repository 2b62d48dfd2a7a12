"""Makes unknown whatever some code could have changed, when that code cannot be evaluated.

That is every name and key that it sets, and every list or dict that it gets hold of. Where it
names a function, the function's own code counts too.
"""

import ast
from collections.abc import Iterator
from typing import Any, NamedTuple

from lrviz.config.python.scope import Scope
from lrviz.config.python.values import BASE, MaybeAbsent, UncalledFunction, make_function
from lrviz.config.tree import MissingBase, Node, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

_OWN_SCOPE = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_CHAIN = (ast.Name, ast.Attribute, ast.Subscript)
_REACH_EVERYTHING = ("eval", "exec", "globals", "locals")
_CHANGE_NOTHING = ("all", "any", "bool", "isinstance", "len", "print", "repr", "str")
_LONGEST_EXCERPT = 100  # characters; more than a message shows


class _Write(NamedTuple):
    """The assignment `container[key] = node`, still to be made."""

    container: Any  # a dict or a list
    key: Any
    node: Node


class _Reach(NamedTuple):
    """The narrowest value that holds all that an expression such as `a.b['c']` can touch."""

    node: Node | None  # None if the expression does not start at a variable
    assigned_key: Any = None  # set if the code assigns to this key of it, and touches no more


def taint(scope: Scope, code: ast.AST, unknown: UnknownValue) -> None:
    """Replace by `unknown` every name, key, list and dict in the scope that `code` could change."""
    span = scope.program.span(code)
    maybe_absent = Node(MaybeAbsent(unknown.reason), span, key_span=span)
    pending = [(code, True)]  # syntax nodes, and whether each stands outside any function
    visited_functions: set[ast.AST] = set()
    may_set_any_name = False
    # Made last, so that each part of the code is held against the values as they were.
    writes: list[_Write] = []
    while pending:
        part, is_global = pending.pop()
        scope.heap.spend()
        name = _find_bound_name(part)
        if name in ("*", BASE) or _reaches_everything(part):
            may_set_any_name = True
        exposed = None  # a value that the code gets hold of, and so may change in any way
        if name and is_global:
            value = unknown if name in scope.names else maybe_absent.value
            writes.append(_Write(scope.names, name, _make_binding(scope, part, value)))
        elif isinstance(part, ast.Global):
            writes += [_Write(scope.names, declared, maybe_absent) for declared in part.names]
        elif isinstance(part, ast.AugAssign):  # it changes a list for all who hold it
            exposed = _find_reach(scope, part.target, ast.Load()).node
        elif isinstance(part, _CHAIN) and not name:
            reach = _find_reach(scope, part, part.ctx)
            if reach.node and reach.assigned_key is not None:
                writes.append(_Write(reach.node.value, reach.assigned_key, maybe_absent))
            else:
                exposed = reach.node
        for function in set(_taint_value(scope, exposed, unknown)) - visited_functions:
            visited_functions.add(function)
            pending.append((function, False))
        is_global = is_global and not isinstance(part, _OWN_SCOPE)
        pending += ((child, is_global) for child in _child_nodes_to_visit(part))
    for write in writes:
        write.container[write.key] = write.node
    if may_set_any_name:
        taint_everything(scope, span, unknown)


def _make_binding(scope: Scope, binder: ast.AST, unknown: UnknownValue) -> Node:
    """Make the value of the name that `binder` sets: `unknown`, or the def or class itself."""
    value = make_function(binder) if isinstance(binder, _OWN_SCOPE) else unknown
    span = scope.program.span(binder)
    return Node(value, span, key_span=span)


def taint_everything(scope: Scope, span: Span, unknown: UnknownValue) -> None:
    """Make every name unknown, because the code at `span` may set any.

    That code is also recorded as a missing base, since it may add keys that lrviz never sees.
    """
    scope.heap.spend(len(scope.names) + len(scope.inherited))
    scope.why_names_unseen = unknown.reason
    names = {*scope.names, *scope.inherited} - {"*", BASE}
    scope.names = dict.fromkeys(sorted(names), Node(unknown, span, key_span=span))
    opening = span._replace(end=min(span.end, span.start + _LONGEST_EXCERPT))
    first_line = shorten(opening.text.partition("\n")[0])
    if not scope.missing or scope.missing[-1].span != span:
        scope.missing.append(MissingBase(first_line, span, "is code that may set any key"))


def _reaches_everything(part: ast.AST) -> bool:
    """Tell whether the code can set any variable, as exec(), globals() and sys.modules can."""
    if isinstance(part, ast.Attribute):
        is_modules = part.attr == "modules" and getattr(part.value, "id", "") == "sys"
        return is_modules or part.attr in ("f_globals", "f_locals", "__globals__")
    if not isinstance(part, ast.Call):
        return False
    name = getattr(part.func, "id", "")
    return name in _REACH_EVERYTHING or (name == "vars" and not part.args)


def _find_reach(scope: Scope, chain: ast.expr, action: ast.expr_context) -> _Reach:
    """Follow `a.b['c']` through the scope's values, as far as its keys are known to exist.

    `action` says whether the code loads, stores or deletes the last link.
    """
    steps, root = split_chain(chain)
    if not isinstance(root, ast.Name):
        return _Reach(None)
    node = scope.base if root.id == BASE else scope.locals.get(root.id) or scope.names.get(root.id)
    scope.heap.spend(len(steps))
    for count, step in enumerate(steps, start=1):
        children: Any = node.value if node else None
        is_item = isinstance(children, list) and type(step) is int and step < len(children)
        is_key = isinstance(children, dict) and step is not None
        is_changed = count == len(steps) and not isinstance(action, ast.Load)
        if is_changed and isinstance(action, ast.Store) and (is_item or is_key):
            return _Reach(node, assigned_key=step)
        exists = is_item or (is_key and step in children)
        if is_changed or not exists:
            break
        node = children[step]
    return _Reach(node)


def _taint_value(scope: Scope, node: Node | None, unknown: UnknownValue) -> Iterator[ast.AST]:
    """Mark a value's lists and dicts as unknown, at any depth. Yield the functions in them."""
    pending = [node] if node else []
    while pending:
        value = pending.pop().value
        scope.heap.spend()
        if isinstance(value, UncalledFunction):
            yield value.code
        elif isinstance(value, dict | list) and id(value) not in scope.heap.tainted:
            scope.heap.tainted[id(value)] = (value, unknown)
            pending += value.values() if isinstance(value, dict) else value


def _find_bound_name(part: ast.AST) -> str | None:
    """Return the variable that this one syntax node sets or deletes, or None."""
    if isinstance(part, ast.Name):
        return None if isinstance(part.ctx, ast.Load) else part.id
    if isinstance(part, ast.alias):
        return part.asname or part.name.partition(".")[0]
    # Of a def, a class, an except clause or a pattern.
    name = getattr(part, "name", None) or getattr(part, "rest", None)
    return name if isinstance(name, str) else None


def split_chain(chain: ast.expr) -> tuple[list[Any], ast.expr]:
    """Split `a.b['c']` into its keys, ["b", "c"], and its start, `a`. A computed key is None."""
    steps: list[Any] = []
    while isinstance(chain, ast.Attribute | ast.Subscript):
        if isinstance(chain, ast.Attribute):
            steps.append(chain.attr)
        else:
            steps.append(chain.slice.value if isinstance(chain.slice, ast.Constant) else None)
        chain = chain.value
    return steps[::-1], chain


def _child_nodes_to_visit(part: ast.AST) -> Iterator[ast.AST]:
    """Yield the syntax nodes inside `part`, but not the variables that it cannot change.

    Those are the ones that it only compares, formats, tests or passes to a harmless built-in.
    """
    if isinstance(part, _CHAIN):
        yield from _find_code_in_chain(part)
        return
    only_reads = isinstance(part, ast.Compare | ast.FormattedValue | ast.UnaryOp) or (
        isinstance(part, ast.Call) and getattr(part.func, "id", "") in _CHANGE_NOTHING
    )
    for child in ast.iter_child_nodes(part):
        if isinstance(part, ast.comprehension) and child is part.target:
            continue
        if isinstance(child, _CHAIN) and (only_reads or child is getattr(part, "test", None)):
            yield from _find_code_in_chain(child)
        else:
            yield child


def _find_code_in_chain(chain: ast.expr) -> Iterator[ast.AST]:
    """Yield the indices along `a[i].b[j]`, and what it starts from unless that is a name."""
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
