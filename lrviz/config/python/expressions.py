"""Evaluates one expression to a located value."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrviz import limits
from lrviz.config.python import operators
from lrviz.config.python.calls import ConfigCall, call_function, call_method
from lrviz.config.python.operators import computed, operate, operation
from lrviz.config.python.program import FROM_ENVIRONMENT
from lrviz.config.python.scope import Scope
from lrviz.config.python.taint import give_up
from lrviz.config.python.values import (
    ConfigCodeError,
    Imported,
    InheritedDict,
    Opaque,
    View,
    check_scalar,
    check_size,
    function,
    keyed,
    kind_of,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

_CONVERSIONS = {-1: "", ord("s"): "!s", ord("r"): "!r", ord("a"): "!a"}


class Evaluator(Scope):
    def evaluate(self, code: ast.expr) -> Node:
        """A new node at the place of `code`. It is Unknown if the value cannot be had."""
        span, first_use = self.program.span(code), len(self.uses)
        self.heap.spend()
        if isinstance(code, ast.Constant):  # half of all expressions, and it reaches nothing
            return self.constant(code.value, span)
        self.depth += 1
        try:
            if self.depth > limits.NESTING:
                raise Opaque(f"it is nested deeper than the limit of {limits.NESTING} levels")
            node = self._value_of(code, span)
        except Opaque as opaque:
            node = Node(UnknownValue(str(opaque)), span)
            give_up(self, code, node.value)
        except ConfigCodeError as crash:
            self.fault(crash, span)
            node = Node(UnknownValue(crash.message), span)
        finally:
            self.depth -= 1
        if node.span is span and len(self.uses) == first_use:
            return node
        self.uses[first_use:first_use] = node.made_from
        # A list or dict goes by its items' own variables, as each of them can be replaced.
        if isinstance(node.value, dict | list) and not isinstance(code, ast.Name):
            return Node(node.value, span, None, node.made_from)
        return Node(node.value, span, None, self.uses_since(first_use))

    def _value_of(self, code: ast.expr, span: Span) -> Node:
        match code:
            case ast.Call():
                return self.call(code, span)
            case ast.List(items):
                return Node(self._items(items), span)
            case ast.Tuple(items):
                return Node(Tuple(self._items(items)), span)
            case ast.Name(name):
                return self.variable(name, span)
            case ast.Dict():
                return self.mapping(code, span)
            case ast.Attribute(owner, name):
                return self.attribute(self.evaluate(owner), name, span)
            case ast.Subscript(owner, index):
                return self.subscript(self.evaluate(owner), self.index(index), span)
            case ast.BinOp(left, operator, right):
                return self.operate(operator, self.evaluate(left), self.evaluate(right), span)
            case ast.UnaryOp(ast.Not(), operand):
                return Node(not self.is_true(operand), span)
            case ast.UnaryOp(sign, operand):
                number = self.filled(self.evaluate(operand))
                self.need_values(span, number)
                return Node(computed(operation(sign), self.heap.plain(number)), span)
            case ast.Compare():
                return Node(self.holds(code), span)
            case ast.BoolOp():
                return self.either(code)
            case ast.IfExp(test, body, otherwise):
                return self.evaluate(body if self.is_true(test) else otherwise)
            case ast.JoinedStr():
                return self.text(code, span)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self.comprehension(code, span)
            case ast.Lambda():
                return Node(function(code), span)
            case ast.Set(items):
                self._check_set(items)
        raise Opaque("lrviz does not evaluate this kind of expression")

    def under(self, key: object, code: ast.expr) -> Node:
        self.path.append(str(key))
        node = self.evaluate(code)
        self.path.pop()
        return node

    def is_true(self, code: ast.expr) -> bool:
        return bool(self.heap.counted(self.evaluate(code)))

    def constant(self, value: object, span: Span) -> Node:
        if not isinstance(value, str):
            try:
                check_scalar(value)
            except Opaque as opaque:
                return Node(UnknownValue(str(opaque)), span)
        elif FROM_ENVIRONMENT in value:
            return self.undefined(FROM_ENVIRONMENT, span)
        elif len(value) >= 100:
            self.heap.spend(len(value) // 100)
        return Node(value, span)

    def _items(self, codes: list[ast.expr], *, are_keys: bool = True) -> list[Node]:
        items: list[Node] = []
        for code in codes:
            if isinstance(code, ast.Starred):
                items += self.looped(self.evaluate(code.value))
            else:
                items.append(self.under(len(items), code) if are_keys else self.evaluate(code))
        return items

    def _check_set(self, codes: list[ast.expr]) -> None:
        """No config wants a set, but braces are easily misplaced."""
        if isinstance(codes[0], ast.Set):
            raise ConfigCodeError(
                "these double braces are no placeholder, but a set inside a set",
                "write {{_base_.a.b}} or {{'$NAME:default'}}, with no brackets or operators inside",
            )
        for item in self._items(codes):
            if type(item.value) is list or isinstance(item.value, dict):
                message = f"these braces make a set, which cannot hold {kind_of(item.value)}"
                raise ConfigCodeError(message, "leave them out, or write a list: [...]")

    def looped(self, node: Node) -> list[Node]:
        self.need_values(node.span, node)
        listed = self.computed_from([node], lambda over: Node(self.heap.items(over), over.span))
        return list(listed.value)

    def mapping(self, code: ast.Dict, span: Span) -> Node:
        entries: dict[Any, Node] = {}
        for key_code, value_code in zip(code.keys, code.values, strict=True):
            if key_code is None:
                entries |= self._unpacked(value_code)
            else:
                key = self.evaluate(key_code)
                entries[key.value] = keyed(self.under(self.heap.key(key), value_code), key.span)
        return Node(entries, span)

    def _unpacked(self, code: ast.expr) -> dict[Any, Node]:
        entries = self.heap.known(self.filled(self.evaluate(code)))
        if not isinstance(entries, dict):
            raise ConfigCodeError("** needs a dict")
        return entries

    def call(self, code: ast.Call, span: Span) -> Node:
        if self._is_dict_of_keywords(code):  # nearly every call in a config
            return Node(self.keywords(code.keywords), span)
        method = ""
        if isinstance(code.func, ast.Attribute):
            owner, method = self.evaluate(code.func.value), shorten(code.func.attr)
        else:
            owner = self.evaluate(code.func)
        args, named = self._items(code.args, are_keys=False), self.keywords(code.keywords)
        return self.apply(code, owner, method, ConfigCall(self.heap, span, args, named))

    def _is_dict_of_keywords(self, code: ast.Call) -> bool:
        if getattr(code.func, "id", "") != "dict" or "dict" in self.names or code.args:
            return False
        return all(keyword.arg for keyword in code.keywords)

    def apply(self, code: ast.Call, owner: Node, method: str, call: ConfigCall) -> Node:
        _, span, args, named = call
        if isinstance(owner.value, Imported):
            dotted = f"{owner.value.dotted}.{method}" if method else owner.value.dotted
            pure = operators.FUNCTIONS.get(dotted)
            self.need_values(span, owner, *(args if pure not in (None, str, bool) else ()))
        elif isinstance(owner.value, str) and hasattr(str, method):
            dotted, pure, args = f".{method}", operators.TEXT_METHODS.get(method), [owner, *args]
        elif method:
            return call_method(self.filled(owner), method, call)
        elif not isinstance(owner.value, UnknownValue):
            message = f"the brackets call {kind_of(owner.value)}, as though it were a function"
            raise ConfigCodeError(message, "put a ',' or an operator before the '('")
        else:
            raise Opaque(f"it calls {shorten(getattr(code.func, 'id', 'a function'))}()")

        def result(*args: Node) -> Node:
            if pure is None:
                return call_function(dotted, call._replace(args=list(args)))
            whole = call.node([call.node(list(args)), call.node(named)])  # bounded together
            given, options = self.heap.plain(whole)
            value = computed(lambda: pure(*given, **options))
            made_from = [use for node in (*args, *named.values()) for use in node.made_from]
            return self.heap.located(value, span, made_from)

        return self.computed_from(args, result)

    def keywords(self, keywords: list[ast.keyword]) -> dict[Any, Node]:
        named: dict[Any, Node] = {}
        for keyword in keywords:
            if keyword.arg is None:
                more = self._unpacked(keyword.value)
            else:
                node = self.under(keyword.arg, keyword.value)  # new, so nobody else holds it
                node.key_span = self.program.span(keyword).part(0, len(keyword.arg))
                more = {keyword.arg: node}
            for name, node in more.items():
                if name in named:
                    self.path.append(str(name))
                    twice = ConfigCodeError(
                        f"{shorten(str(name))} is given twice", "keep one of them"
                    )
                    self.fault(twice, node.place)
                    self.path.pop()
                named[name] = node
        return named

    def subscript(self, owner: Node, index: Any, span: Span) -> Node:
        def item(node: Node) -> Node:
            whole = self.heap.known(node)
            if isinstance(whole, dict) and not isinstance(index, slice):
                return self.entry(whole, index, span)
            if isinstance(whole, View):
                raise ConfigCodeError("this can only be looped over", "put it in list(…) first")
            found = computed(lambda: whole[index])
            return found if isinstance(found, Node) else Node(type(whole)(found), span)

        self.need_values(span, owner)
        return self.computed_from([owner], item)

    def index(self, code: ast.expr) -> Any:
        if not isinstance(code, ast.Slice):
            return self.heap.key(self.evaluate(code))
        parts = (code.lower, code.upper, code.step)
        return slice(*(part and self.heap.key(self.evaluate(part)) for part in parts))

    def operate(self, operator: ast.AST, left: Node, right: Node, span: Span) -> Node:
        if not (isinstance(operator, ast.Mod) and isinstance(left.value, str)):
            self.need_values(span, left, right)
        return self.computed_from([left, right], partial(operate, self.heap, operator, span))

    def holds(self, code: ast.Compare) -> bool:
        left = self.evaluate(code.left)
        for operator, right_code in zip(code.ops, code.comparators, strict=True):
            right = self.evaluate(right_code)
            a, b = self.heap.known(left), self.heap.counted(right)
            if isinstance(operator, ast.In | ast.NotIn) and isinstance(b, dict):
                if self.missing and isinstance(b, InheritedDict):
                    raise Opaque(self.unread)
                a = self.heap.key(left)
            elif not isinstance(operator, ast.Is | ast.IsNot):
                a, b = self.heap.plain(left), self.heap.plain(right)
            if not computed(operation(operator), a, b):
                return False
            left = right
        return True

    def either(self, code: ast.BoolOp) -> Node:
        for option in code.values[:-1]:
            node = self.evaluate(option)
            if bool(self.heap.counted(node)) == isinstance(code.op, ast.Or):
                return node
        return self.evaluate(code.values[-1])

    def text(self, code: ast.JoinedStr, span: Span) -> Node:
        text = ""
        for part in code.values:
            if isinstance(part, ast.FormattedValue):
                spec = self.heap.known(self.evaluate(part.format_spec)) if part.format_spec else ""
                template = f"{{{_CONVERSIONS[part.conversion]}:{spec}}}"
                formatted = partial(self._formatted, template)
                text += self.computed_from([self.evaluate(part.value)], formatted).value
            else:
                text += self.heap.known(self.evaluate(part))
            check_size(len(text))
        return self.heap.located(text, span)

    def _formatted(self, template: str, node: Node) -> Node:
        return Node(computed(operators.format_text, template, self.heap.plain(node)), node.span)

    def comprehension(
        self, code: ast.ListComp | ast.GeneratorExp | ast.DictComp, span: Span
    ) -> Node:
        outer, self.locals = self.locals, dict(self.locals)
        self.heap.spend(len(outer) // 20)
        try:
            rounds = self._rounds(code.generators)
            if not isinstance(code, ast.DictComp):
                items = [self.under(index, code.elt) for index, _ in enumerate(rounds)]
                return Node(items if isinstance(code, ast.ListComp) else View(items), span)
            pairs = ((self.evaluate(code.key), self.evaluate(code.value)) for _ in rounds)
            return Node({self.heap.key(key): keyed(node, key.span) for key, node in pairs}, span)
        finally:
            self.locals = outer

    def _rounds(self, loops: list[ast.comprehension]) -> Iterator[None]:
        loop, *inner = loops
        self.heap.spend(len(inner))
        for item in self.looped(self.evaluate(loop.iter)):
            for target, node in self.unpacked(loop.target, item):
                if not isinstance(target, ast.Name):
                    raise Opaque("its loop does not run over a name")
                self.locals[target.id] = node
            if all(map(self.is_true, loop.ifs)):
                yield from self._rounds(inner) if inner else [None]

    def unpacked(self, target: ast.expr, node: Node) -> Iterator[tuple[ast.expr, Node]]:
        """What each part of `a, (b, c) = value` gets."""
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, node
            return
        if any(isinstance(part, ast.Starred) for part in target.elts):
            raise Opaque("it unpacks with *")
        items = self.heap.items(node)
        if len(items) != len(target.elts):
            raise ConfigCodeError(f"this unpacks {len(items)} values into {len(target.elts)} names")
        for part, item in zip(target.elts, items, strict=True):
            yield from self.unpacked(part, item)
