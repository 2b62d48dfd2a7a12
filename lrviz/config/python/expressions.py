"""Evaluates one expression to a located value."""

import ast
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrviz import limits
from lrviz.config.python import operators
from lrviz.config.python.calls import ConfigCall, call_function, call_method
from lrviz.config.python.operators import apply_binary_operator, call_checked, get_operator_function
from lrviz.config.python.program import FROM_ENVIRONMENT
from lrviz.config.python.scope import Scope
from lrviz.config.python.taint import taint
from lrviz.config.python.values import (
    CannotEvaluate,
    ConfigCodeError,
    Imported,
    InheritedDict,
    View,
    check_scalar,
    check_size,
    describe_kind,
    make_function,
    with_key_span,
)
from lrviz.config.tree import Node, Tuple, UnknownValue
from lrviz.source import Span
from lrviz.words import shorten

# By the code that `ast` gives to the conversion of an f-string's field.
_CONVERSIONS = {-1: "", ord("s"): "!s", ord("r"): "!r", ord("a"): "!a"}
_CHARACTERS_PER_STEP = 100
_LOCALS_PER_STEP = 20


class Evaluator(Scope):
    """Evaluates a config's expressions. A crash of the config's code is recorded as a fault."""

    def evaluate(self, code: ast.expr) -> Node:
        """Evaluate an expression to a new node that stands at its place in the file.

        The node holds an UnknownValue if the expression cannot be evaluated or would crash.
        """
        span = self.program.span(code)
        first_use = len(self.uses)
        self.heap.spend()
        if isinstance(code, ast.Constant):  # half of all expressions, and it reaches nothing
            return self._evaluate_constant(code.value, span)
        self.depth += 1
        try:
            if self.depth > limits.NESTING:
                raise CannotEvaluate(
                    f"it is nested deeper than the limit of {limits.NESTING} levels"
                )
            node = self._evaluate_by_type(code, span)
        except CannotEvaluate as error:
            node = Node(UnknownValue(str(error)), span)
            taint(self, code, node.value)
        except ConfigCodeError as error:
            self.record_fault(error, span)
            node = Node(UnknownValue(error.message), span)
        finally:
            self.depth -= 1
        if node.span is span and len(self.uses) == first_use:
            return node  # it is new already, and no variable went into it
        self.uses[first_use:first_use] = node.made_from
        # A list or dict goes by its items' own variables, as each of them can be replaced.
        if isinstance(node.value, dict | list) and not isinstance(code, ast.Name):
            return Node(node.value, span, made_from=node.made_from)
        return Node(node.value, span, made_from=self.uses_since(first_use))

    def _evaluate_by_type(self, code: ast.expr, span: Span) -> Node:
        """Evaluate a call, a container or a lookup, and hand any other expression on."""
        match code:
            case ast.Call():
                return self._evaluate_call(code, span)
            case ast.List(items):
                return Node(self._evaluate_items(items), span)
            case ast.Tuple(items):
                return Node(Tuple(self._evaluate_items(items)), span)
            case ast.Name(name):
                return self.read_variable(name, span)
            case ast.Dict():
                return self._evaluate_dict(code, span)
            case ast.Attribute(owner, name):
                return self.read_attribute(self.evaluate(owner), name, span)
            case ast.Subscript(owner, index):
                return self._read_item(self.evaluate(owner), self.evaluate_index(index), span)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self._evaluate_comprehension(code, span)
            case ast.Set(items):
                self._check_set(items)  # then it is refused below, like any unsupported syntax
        return self._evaluate_operation(code, span)

    def _evaluate_operation(self, code: ast.expr, span: Span) -> Node:
        """Evaluate an operator, an f-string or a lambda. Raise CannotEvaluate for anything else."""
        match code:
            case ast.BinOp(left, operator, right):
                return self.operate(operator, self.evaluate(left), self.evaluate(right), span)
            case ast.UnaryOp(ast.Not(), operand):
                return Node(not self.is_true(operand), span)
            case ast.UnaryOp(unary_operator, operand):
                number = self.resolve_placeholder(self.evaluate(operand))
                self.check_lazy_operands(span, number)
                function = get_operator_function(unary_operator)
                return Node(call_checked(function, self.heap.to_plain(number)), span)
            case ast.Compare():
                return Node(self._evaluate_comparison(code), span)
            case ast.BoolOp():
                return self._evaluate_and_or(code)
            case ast.IfExp(test, body, otherwise):
                return self.evaluate(body if self.is_true(test) else otherwise)
            case ast.JoinedStr():
                return self._evaluate_f_string(code, span)
            case ast.Lambda():
                return Node(make_function(code), span)
        raise CannotEvaluate("lrviz does not evaluate this kind of expression")

    def _evaluate_under_key(self, key: object, code: ast.expr) -> Node:
        """Evaluate the value of a dict key or list index, so that its faults name that key."""
        self.path.append(str(key))
        node = self.evaluate(code)
        self.path.pop()
        return node

    def is_true(self, code: ast.expr) -> bool:
        """Evaluate a condition. Raise CannotEvaluate if its value is unknown."""
        return bool(self.heap.require_known_keys(self.evaluate(code)))

    def _evaluate_constant(self, value: object, span: Span) -> Node:
        """Make the node of a literal. It is unknown if it is huge or of an unsupported type."""
        if not isinstance(value, str):
            try:
                check_scalar(value)
            except CannotEvaluate as error:
                return Node(UnknownValue(str(error)), span)
        elif FROM_ENVIRONMENT in value:
            return self.read_undefined(FROM_ENVIRONMENT, span)
        elif len(value) >= _CHARACTERS_PER_STEP:
            self.heap.spend(len(value) // _CHARACTERS_PER_STEP)
        return Node(value, span)

    def _evaluate_items(self, codes: list[ast.expr], *, are_keys: bool = True) -> list[Node]:
        """Evaluate a list's items or a call's positional arguments, and expand each `*items`.

        `are_keys` says that an item's index is part of the dotted key which its faults name.
        """
        items: list[Node] = []
        for code in codes:
            if isinstance(code, ast.Starred):
                items += self.iterate(self.evaluate(code.value))
            elif are_keys:
                items.append(self._evaluate_under_key(len(items), code))
            else:
                items.append(self.evaluate(code))
        return items

    def _check_set(self, codes: list[ast.expr]) -> None:
        """Raise ConfigCodeError if a set with these items would crash, as misplaced braces do."""
        if isinstance(codes[0], ast.Set):
            raise ConfigCodeError(
                "Python reads these double braces as a set inside a set, not as a placeholder",
                "write {{_base_.a.b}} or {{'$NAME:default'}}, with no brackets or operators inside",
            )
        for item in self._evaluate_items(codes):
            if type(item.value) is list or isinstance(item.value, dict):
                message = f"these braces make a set, which cannot hold {describe_kind(item.value)}"
                raise ConfigCodeError(message, "leave them out, or write a list: [...]")

    def iterate(self, node: Node) -> list[Node]:
        """List what a loop over the value yields, and record it if the value cannot be used yet."""

        def to_list(iterable: Node) -> Node:
            return Node(self.heap.list_items(iterable), iterable.span)

        self.check_lazy_operands(node.span, node)
        return list(self.compute_with_placeholders([node], to_list).value)

    def _evaluate_dict(self, code: ast.Dict, span: Span) -> Node:
        """Evaluate `{key: value, **other}`."""
        entries: dict[Any, Node] = {}
        for key_code, value_code in zip(code.keys, code.values, strict=True):
            if key_code is None:
                entries |= self._evaluate_double_star(value_code)
            else:
                key = self.evaluate(key_code)
                value = self._evaluate_under_key(self.heap.to_key(key), value_code)
                entries[key.value] = with_key_span(value, key.span)
        return Node(entries, span)

    def _evaluate_double_star(self, code: ast.expr) -> dict[Any, Node]:
        """Evaluate the expression after `**` to the entries that it adds."""
        entries = self.heap.require_known(self.resolve_placeholder(self.evaluate(code)))
        if not isinstance(entries, dict):
            raise ConfigCodeError("** needs a dict")
        return entries

    def _evaluate_call(self, code: ast.Call, span: Span) -> Node:
        """Evaluate the function and the arguments of a call, and then its result."""
        if self._is_dict_of_keywords(code):  # nearly every call in a config
            return Node(self.evaluate_keywords(code.keywords), span)
        if isinstance(code.func, ast.Attribute):
            owner = self.evaluate(code.func.value)
            method = shorten(code.func.attr)
        else:
            owner = self.evaluate(code.func)
            method = ""
        args = self._evaluate_items(code.args, are_keys=False)
        keywords = self.evaluate_keywords(code.keywords)
        call = ConfigCall(heap=self.heap, span=span, args=args, named=keywords)
        return self.apply(code, owner, method, call)

    def _is_dict_of_keywords(self, code: ast.Call) -> bool:
        """Tell whether this is the built-in `dict(a=1, b=2)`, with no other kind of argument."""
        if getattr(code.func, "id", "") != "dict" or "dict" in self.names or code.args:
            return False
        return all(keyword.arg for keyword in code.keywords)

    def apply(self, code: ast.Call, owner: Node, method: str, call: ConfigCall) -> Node:
        """Compute `owner.method(…)`, or `owner(…)` if `method` is empty.

        `code` is the call's syntax, and `call` holds its evaluated arguments.
        """
        if isinstance(owner.value, Imported):
            dotted = f"{owner.value.dotted}.{method}" if method else owner.value.dotted
            function = operators.FUNCTIONS.get(dotted)
            self.check_lazy_operands(call.span, owner)
            if function not in (None, str, bool):  # these two accept a lazy import
                self.check_lazy_operands(call.span, *call.args)
            return self._call_library(dotted, function, call)
        if isinstance(owner.value, str) and hasattr(str, method):
            unbound_call = call._replace(args=[owner, *call.args])
            function = operators.TEXT_METHODS.get(method)
            return self._call_library(f".{method}", function, unbound_call)
        if method:
            return call_method(self.resolve_placeholder(owner), method, call)
        if isinstance(owner.value, UnknownValue):
            raise CannotEvaluate(f"it calls {shorten(getattr(code.func, 'id', 'a function'))}()")
        message = f"these brackets call {describe_kind(owner.value)} as a function"
        raise ConfigCodeError(message, "put a ',' or an operator before the '('")

    def _call_library(
        self, dotted: str, function: operators.PureFunction | None, call: ConfigCall
    ) -> Node:
        """Compute a call of the built-in or imported function that is named `dotted`.

        `function` computes it on plain values. If it is None, `call_function` works on the nodes.
        """

        def compute(*args: Node) -> Node:
            if function is None:
                return call_function(dotted, call._replace(args=list(args)))
            # In one node, so that the size limit holds for all arguments together.
            arguments = call.make_node([call.make_node(list(args)), call.make_node(call.named)])
            plain_args, plain_keywords = self.heap.to_plain(arguments)
            value = call_checked(lambda: function(*plain_args, **plain_keywords))
            made_from = [use for node in (*args, *call.named.values()) for use in node.made_from]
            return self.heap.to_node(value, call.span, made_from)

        return self.compute_with_placeholders(call.args, compute)

    def evaluate_keywords(self, keywords: list[ast.keyword]) -> dict[Any, Node]:
        """Evaluate a call's keyword arguments by name. One that is given twice is a fault."""
        arguments: dict[Any, Node] = {}
        for keyword in keywords:
            if keyword.arg is None:
                added = self._evaluate_double_star(keyword.value)
            else:
                node = self._evaluate_under_key(keyword.arg, keyword.value)
                # The node is new, so nobody else holds it.
                node.key_span = self.program.span(keyword).part(0, len(keyword.arg))
                added = {keyword.arg: node}
            for name, node in added.items():
                if name in arguments:
                    self._record_repeated_keyword(str(name), node.place)
                arguments[name] = node
        return arguments

    def _record_repeated_keyword(self, name: str, span: Span) -> None:
        error = ConfigCodeError(f"{shorten(name)} is given twice", "keep one of them")
        self.path.append(name)
        self.record_fault(error, span)
        self.path.pop()

    def _read_item(self, owner: Node, index: Any, span: Span) -> Node:
        """Evaluate `owner[index]`, where `index` is a plain key, number or slice."""

        def look_up(node: Node) -> Node:
            container = self.heap.require_known(node)
            if isinstance(container, dict) and not isinstance(index, slice):
                return self.read_entry(container, index, span)
            if isinstance(container, View):
                raise ConfigCodeError("this value works only in a loop", "put it in list(…) first")
            item = call_checked(lambda: container[index])
            if isinstance(item, Node):
                return item
            return Node(type(container)(item), span)  # a slice, or a text's character

        self.check_lazy_operands(span, owner)
        return self.compute_with_placeholders([owner], look_up)

    def evaluate_index(self, code: ast.expr) -> Any:
        """Evaluate what stands between square brackets to a plain key, number or slice."""
        if not isinstance(code, ast.Slice):
            return self.heap.to_key(self.evaluate(code))
        bounds = [
            None if bound is None else self.heap.to_key(self.evaluate(bound))
            for bound in (code.lower, code.upper, code.step)
        ]
        return slice(*bounds)

    def operate(self, operator: ast.AST, left: Node, right: Node, span: Span) -> Node:
        """Apply a binary operator such as `+` to two values. The result stands at `span`."""
        is_formatting = isinstance(operator, ast.Mod) and isinstance(left.value, str)
        if not is_formatting:
            self.check_lazy_operands(span, left, right)
        compute = partial(apply_binary_operator, self.heap, operator, span)
        return self.compute_with_placeholders([left, right], compute)

    def _evaluate_comparison(self, code: ast.Compare) -> bool:
        """Evaluate a comparison, or a chain such as `a < b <= c` up to its first false link."""
        left = self.evaluate(code.left)
        for operator, right_code in zip(code.ops, code.comparators, strict=True):
            right = self.evaluate(right_code)
            if not self._compare(operator, left, right):
                return False
            left = right
        return True

    def _compare(self, operator: ast.cmpop, left: Node, right: Node) -> bool:
        """Apply one comparison operator. Raise CannotEvaluate if the outcome is unknown."""
        left_value = self.heap.require_known(left)
        right_value = self.heap.require_known_keys(right)
        if isinstance(operator, ast.In | ast.NotIn) and isinstance(right_value, dict):
            # Only the dict's keys matter, so its values may be unknown.
            if self.missing and isinstance(right_value, InheritedDict):
                raise CannotEvaluate(self.missing_base_reason)
            left_value = self.heap.to_key(left)
        elif not isinstance(operator, ast.Is | ast.IsNot):
            left_value = self.heap.to_plain(left)
            right_value = self.heap.to_plain(right)
        return bool(call_checked(get_operator_function(operator), left_value, right_value))

    def _evaluate_and_or(self, code: ast.BoolOp) -> Node:
        """Return the first true operand of `or` or the first false one of `and`, else the last."""
        stops_at_true = isinstance(code.op, ast.Or)
        for operand in code.values[:-1]:
            node = self.evaluate(operand)
            if bool(self.heap.require_known_keys(node)) == stops_at_true:
                return node
        return self.evaluate(code.values[-1])

    def _evaluate_f_string(self, code: ast.JoinedStr, span: Span) -> Node:
        text = ""
        for part in code.values:
            if isinstance(part, ast.FormattedValue):
                text += self._format_field(part)
            else:
                text += self.heap.require_known(self.evaluate(part))
            check_size(len(text))
        return self.heap.to_node(text, span)

    def _format_field(self, field: ast.FormattedValue) -> str:
        """Evaluate one `{value!r:spec}` of an f-string to its text."""
        spec = ""
        if field.format_spec:
            spec = self.heap.require_known(self.evaluate(field.format_spec))
        template = f"{{{_CONVERSIONS[field.conversion]}:{spec}}}"

        def format_value(node: Node) -> Node:
            value = self.heap.to_plain(node)
            return Node(call_checked(operators.format_text, template, value), node.span)

        text: str = self.compute_with_placeholders([self.evaluate(field.value)], format_value).value
        return text

    def _evaluate_comprehension(
        self, code: ast.ListComp | ast.GeneratorExp | ast.DictComp, span: Span
    ) -> Node:
        """Evaluate a comprehension or a generator, whose loop variables last only inside it."""
        outer_locals = self.locals
        self.locals = dict(outer_locals)
        self.heap.spend(len(outer_locals) // _LOCALS_PER_STEP)
        try:
            rounds = self._bind_loop_variables(code.generators)
            if isinstance(code, ast.DictComp):
                entries = {}
                for _ in rounds:
                    key = self.evaluate(code.key)
                    value = self.evaluate(code.value)
                    entries[self.heap.to_key(key)] = with_key_span(value, key.span)
                return Node(entries, span)
            items = [self._evaluate_under_key(index, code.elt) for index, _ in enumerate(rounds)]
            return Node(items if isinstance(code, ast.ListComp) else View(items), span)
        finally:
            self.locals = outer_locals

    def _bind_loop_variables(self, loops: list[ast.comprehension]) -> Iterator[None]:
        """Yield once for each element of a comprehension, with its variables in `self.locals`.

        `loops` are its `for … in … if …` clauses, the outermost first.
        """
        loop, *inner_loops = loops
        self.heap.spend(len(inner_loops))
        for item in self.iterate(self.evaluate(loop.iter)):
            for target, node in self.unpack(loop.target, item):
                if not isinstance(target, ast.Name):
                    raise CannotEvaluate("its loop does not run over a name")
                self.locals[target.id] = node
            if not all(map(self.is_true, loop.ifs)):
                continue
            if inner_loops:
                yield from self._bind_loop_variables(inner_loops)
            else:
                yield None

    def unpack(self, target: ast.expr, node: Node) -> Iterator[tuple[ast.expr, Node]]:
        """Yield each single target of `a, (b, c) = node` with the value that it gets."""
        if not isinstance(target, ast.Tuple | ast.List):
            yield target, node
            return
        if any(isinstance(part, ast.Starred) for part in target.elts):
            raise CannotEvaluate("it unpacks with *")
        items = self.heap.list_items(node)
        if len(items) != len(target.elts):
            raise ConfigCodeError(f"this unpacks {len(items)} values into {len(target.elts)} names")
        for part, item in zip(target.elts, items, strict=True):
            yield from self.unpack(part, item)
