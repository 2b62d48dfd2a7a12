"""One function for each kind of expression."""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from lrviz.workspace.tracing.arithmetic import OPERATORS, format_value, is_too_large, join_texts
from lrviz.workspace.tracing.assignment import assign, skip_unsupported
from lrviz.workspace.tracing.attributes import get_attribute
from lrviz.workspace.tracing.containers import (
    copy_dict,
    copy_list,
    get_item,
    has_item,
    load_entry,
    store_entry,
    update,
)
from lrviz.workspace.tracing.definitions import make_function
from lrviz.workspace.tracing.interpreter import (
    ITEMS_PER_STEP,
    Interpreter,
    find_optimizers,
    find_tables,
)
from lrviz.workspace.tracing.modules import find_variable, look_up
from lrviz.workspace.tracing.objects import (
    MISSING,
    Call,
    Dict,
    Foreign,
    Frame,
    Import,
    List,
    Written,
)
from lrviz.workspace.tracing.terms import (
    Choice,
    Input,
    OpenWord,
    Operation,
    Place,
    Term,
    Unknown,
    is_same,
    is_scalar,
)
from lrviz.workspace.tracing.values import (
    SCALARS,
    apply,
    decide_truth,
    limit_items,
    list_items,
    list_keys,
    negate,
)

_LOGGING = (".info", ".debug", ".warning", "builtins.print")
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _evaluate_constant(interpreter: Interpreter, code: ast.Constant) -> Any:
    """Give the value of a literal. A huge integer, a complex number and `...` are unknown."""
    if type(code.value) is int and is_too_large(code.value):
        return interpreter.unknown("a value of this size")
    return code.value if isinstance(code.value, SCALARS) else interpreter.unknown("this constant")


def _evaluate_items(
    interpreter: Interpreter, codes: Sequence[ast.expr]
) -> tuple[Any, ...] | Unknown:
    """Evaluate the items of a list or the arguments of a call, with each *list written out.

    The whole result is unknown if the items of a *list are.
    """
    items: list[Any] = []
    unknown = None
    for code in codes:
        if not isinstance(code, ast.Starred):
            items.append(interpreter.evaluate(code))
            continue
        starred_items = list_items(interpreter, interpreter.evaluate(code.value))
        if isinstance(starred_items, Unknown):
            unknown = starred_items
            items.append(starred_items)
        else:
            items += starred_items
    if unknown:
        return Unknown(unknown.what, unknown.place, find_tables(items))
    return limit_items(interpreter, items)


def _evaluate_dict(interpreter: Interpreter, code: ast.Dict) -> Dict:
    """Make the dict for a literal such as `{"a": 1, **more}`, and note where each key stands."""
    table = interpreter.new_dict({})
    program = interpreter.frame.module.program
    for key_code, value_code in zip(code.keys, code.values, strict=True):
        if key_code is None:
            update(interpreter, table, interpreter.evaluate(value_code))
            continue
        key = interpreter.evaluate(key_code)
        # A table of all models and datasets should not import each of them.
        value = (
            find_variable(interpreter, value_code.id) if isinstance(value_code, ast.Name) else None
        )
        if type(value) is not Import:
            value = interpreter.evaluate(value_code)
        store_entry(interpreter, table, key, value)
        if isinstance(key, str):
            table.places[key] = Written(program.span(key_code), program.span(value_code))
    return table


def _evaluate_binary(interpreter: Interpreter, code: ast.BinOp) -> Any:
    """Evaluate an expression such as `left + right`."""
    left = interpreter.evaluate(code.left)
    if type(left) is not Operation or type(code.right) is not ast.Attribute:
        return apply_operator(interpreter, code.op, left, interpreter.evaluate(code.right))
    # `folder / args.tag` is a formula anyway, so an open word need not be decided for it.
    interpreter.steps += 1  # as `evaluate` would count it
    right = _evaluate_attribute(interpreter, code.right)
    if type(right) is OpenWord:
        right = Input(right.name)
    return apply_operator(interpreter, code.op, left, right)


def _evaluate_attribute(interpreter: Interpreter, code: ast.Attribute) -> Any:
    """Evaluate `owner.name`."""
    return get_attribute(interpreter, interpreter.evaluate(code.value), code.attr)


def apply_operator(interpreter: Interpreter, symbol: ast.operator, left: Any, right: Any) -> Any:
    """Apply the binary operator `symbol`. Joined lists or dicts keep the objects that they hold."""
    if type(left) is Choice and type(right) is List:
        return interpreter.for_each_choice(
            left, lambda side: apply_operator(interpreter, symbol, side, right)
        )
    if type(left) in (List, tuple) and not getattr(left, "is_set", False):
        items = _join_sequences(interpreter, symbol, left, right)
        if items is not None:
            return copy_list(interpreter, items) if type(left) is List else items
    if isinstance(symbol, ast.BitOr) and isinstance(left, Dict):
        joined = copy_dict(interpreter, left)
        update(interpreter, joined, right)
        return joined
    if type(symbol) not in OPERATORS:
        return interpreter.unknown("this operator")
    is_old_division = (
        interpreter.world.is_python2 and "division" not in interpreter.frame.module.frame.entries
    )
    if is_old_division and isinstance(symbol, ast.Div):
        return apply(interpreter, _divide_as_python2, left, right)
    return apply(interpreter, OPERATORS[type(symbol)], left, right)


def _divide_as_python2(left: Any, right: Any) -> Any:
    """Give `left / right` as Python 2 does, which rounds a quotient of integers down."""
    return left // right if isinstance(left, int) and isinstance(right, int) else left / right


def _join_sequences(interpreter: Interpreter, symbol: ast.operator, left: Any, right: Any) -> Any:
    """Give the items of `left + right` or `left * right`, where `left` is a list or a tuple.

    None if the operation is neither a join of two of a kind nor a repeat by a known number.
    """
    if isinstance(symbol, ast.Add) and type(right) is type(left):
        parts = [list_items(interpreter, left), list_items(interpreter, right)]
    elif isinstance(symbol, ast.Mult):
        times = interpreter.decide(right)
        if not isinstance(times, int):
            return None
        times = max(times, 0)
        interpreter.spend(times)
        parts = [list_items(interpreter, left)] * times
    else:
        return None
    joined: list[Any] = []
    for part in parts:
        if isinstance(part, Unknown):
            return Unknown(part.what, part.place, find_tables(parts))
        interpreter.spend(len(part) // ITEMS_PER_STEP)
        joined += part
    return limit_items(interpreter, joined)


def _evaluate_unary(interpreter: Interpreter, code: ast.UnaryOp) -> Any:
    """Evaluate `not x`, `-x`, `+x` or `~x`."""
    value = interpreter.evaluate(code.operand)
    if isinstance(code.op, ast.Not):
        return negate(interpreter, decide_truth(interpreter, value))
    return apply(interpreter, OPERATORS[type(code.op)], value)


def _evaluate_boolean(interpreter: Interpreter, code: ast.BoolOp, start: int = 0) -> Any:
    """Evaluate a chain of `and` or of `or`, from its operand at the index `start` on."""
    value = interpreter.evaluate(code.values[start])
    if start + 1 == len(code.values):
        return value
    condition = decide_truth(interpreter, value)
    if isinstance(code.op, ast.And):
        return interpreter.branch(
            condition, lambda: _evaluate_boolean(interpreter, code, start + 1), lambda: value
        )
    return interpreter.branch(
        condition, lambda: value, lambda: _evaluate_boolean(interpreter, code, start + 1)
    )


def _evaluate_comparison(
    interpreter: Interpreter, code: ast.Compare, start: int = 0, left: Any = MISSING
) -> Any:
    """Evaluate a comparison such as `a < b <= c`, from its operator at the index `start` on.

    `left` is the value before that operator, or MISSING if it has not been evaluated yet.
    """
    if left is MISSING:
        left = interpreter.evaluate(code.left)
    right = interpreter.evaluate(code.comparators[start])
    result = _compare_once(interpreter, code.ops[start], left, right)
    if start + 1 == len(code.ops):
        return result
    holds = decide_truth(interpreter, result)
    return interpreter.branch(
        holds, lambda: _evaluate_comparison(interpreter, code, start + 1, right), lambda: False
    )


def _compare_once(interpreter: Interpreter, symbol: ast.cmpop, left: Any, right: Any) -> Any:
    """Apply one comparison operator. The result is True, False, or a term if it is not known."""
    has_none = left is None or right is None
    if isinstance(symbol, ast.In | ast.NotIn):
        result = has_item(interpreter, right, left)
    elif isinstance(symbol, ast.Is | ast.IsNot) or (
        has_none and isinstance(symbol, ast.Eq | ast.NotEq)
    ):
        result = _is_identical(interpreter, left, right)
    else:
        return apply(interpreter, OPERATORS[type(symbol)], left, right)
    is_negated = isinstance(symbol, ast.NotIn | ast.IsNot | ast.NotEq)
    return negate(interpreter, decide_truth(interpreter, result)) if is_negated else result


def _is_identical(interpreter: Interpreter, left: Any, right: Any) -> Any:
    """Give `left is right`: True, False, or a term if that is not known."""
    if type(left) is Choice:
        return interpreter.for_each_choice(
            left, lambda side: _is_identical(interpreter, side, right)
        )
    if right is None and (is_scalar(left) or (isinstance(left, Foreign) and left.is_object)):
        return False
    if isinstance(left, Term) or isinstance(right, Term):
        if right is None or isinstance(right, bool):
            return apply(interpreter, operator.is_, left, right)
        return interpreter.unknown("whether these are the same object")
    # Python does not promise whether equal numbers or texts are one object.
    if isinstance(left, int | float | str | tuple) and not isinstance(left, bool):
        return (
            interpreter.unknown("whether these are the same object")
            if is_same(left, right)
            else False
        )
    return left is right


def _evaluate_f_string(interpreter: Interpreter, code: ast.JoinedStr) -> Any:
    """Evaluate an f-string, by joining its literal parts and its fields."""
    return apply(interpreter, join_texts, *map(interpreter.evaluate, code.values))


def _evaluate_field(interpreter: Interpreter, code: ast.FormattedValue) -> Any:
    """Give the text of one field of an f-string, such as `{rate!r:>8}`."""
    value = interpreter.evaluate(code.value)
    if code.conversion in _CONVERSIONS:
        value = apply(interpreter, _CONVERSIONS[code.conversion], value)
    specification = interpreter.evaluate(code.format_spec) if code.format_spec else ""
    return apply(interpreter, format_value, value, specification)


def _evaluate_slice(interpreter: Interpreter, code: ast.Slice) -> Any:
    """Evaluate `lower:upper:step` to a slice."""
    parts = (
        interpreter.evaluate(part) if part else None for part in (code.lower, code.upper, code.step)
    )
    return apply(interpreter, slice, *parts)


def _evaluate_call(interpreter: Interpreter, code: ast.Call) -> Any:
    """Evaluate a call. Logging is skipped, and so is what follows the training.

    Such a late call is still followed if it gets an optimizer, since it may train on.
    """
    module = interpreter.frame.module
    is_after_training = _is_after_training(interpreter, code.func)
    callee = None if is_after_training else interpreter.evaluate(code.func)
    if isinstance(callee, Foreign) and _only_logs(callee.name, code):
        return interpreter.unknown("the result of logging")
    arguments = _evaluate_items(interpreter, code.args)
    if isinstance(arguments, Unknown):
        call = Call((), {}, interpreter.place)
        call.unread = arguments
        interpreter.lose(arguments, why=arguments)
    else:
        call = Call(arguments, {}, interpreter.place)
    for keyword in code.keywords:
        if keyword.arg:
            call.keywords[keyword.arg] = interpreter.evaluate(keyword.value)
        else:
            _spread_keywords(interpreter, call, interpreter.evaluate(keyword.value))
    if is_after_training:
        if not find_optimizers((*call.arguments, *call.keywords.values())):
            return interpreter.unknown("what the script does after its training")
        callee = interpreter.evaluate(code.func)
    call.code = Place(module.program, code)
    if module.is_stand_in:
        return interpreter.call(callee, call)  # messages go on pointing at the user's line
    statement_place = interpreter.place
    call.place = call.code
    interpreter.place = call.code
    try:
        return interpreter.call(callee, call)
    finally:
        interpreter.place = statement_place


def _only_logs(name: str, code: ast.Call) -> bool:
    """Tell whether a call of the function with this dotted name just prints a formatted text.

    Computing such texts would be most of the work in a training loop.
    """
    if not name.endswith(_LOGGING) or len(code.args) != 1:
        return False
    match code.args[0]:
        case ast.JoinedStr() | ast.BinOp(ast.Constant(), ast.Mod()):
            return True
        case ast.Call(ast.Attribute(ast.Constant() | ast.JoinedStr(), "format")):
            return True
    return False


def _is_after_training(interpreter: Interpreter, callee: ast.expr) -> bool:
    """Tell whether a call would import more code, such as the evaluation, after the last epoch."""
    if not interpreter.has_trained or interpreter.loops or not isinstance(callee, ast.Name):
        return False
    value = find_variable(interpreter, callee.id)
    is_unread_import = type(value) is Import and value.value is MISSING
    return is_unread_import and "train" not in callee.id


def _spread_keywords(interpreter: Interpreter, call: Call, value: Any) -> None:
    """Add the entries of `**value` to the keywords of a call.

    An entry that only some branches have is MISSING in the others.
    """
    table = value
    if not isinstance(value, Dict):
        table = interpreter.new_dict({})
        update(interpreter, table, value)
    if table.lost:
        call.unread = table.lost
        return
    list_keys(interpreter, table)  # fetches the keys of a section of the config
    for key in list(table.entries):
        entry = load_entry(interpreter, table, key)
        if entry is not MISSING:
            call.keywords[str(key)] = entry
            if written := table.find_written(key):
                call.places[str(key)] = written


def _evaluate_comprehension(
    interpreter: Interpreter, code: ast.ListComp | ast.SetComp | ast.GeneratorExp
) -> List:
    """Evaluate a list or set comprehension. A generator expression becomes a list too."""
    items = _collect_items(interpreter, code.generators, lambda: interpreter.evaluate(code.elt))
    return copy_list(interpreter, items, is_set=isinstance(code, ast.SetComp))


def _evaluate_dict_comprehension(interpreter: Interpreter, code: ast.DictComp) -> Dict:
    """Evaluate `{key: value for …}` to a new dict."""
    table = interpreter.new_dict({})

    def add_entry() -> None:
        store_entry(
            interpreter, table, interpreter.evaluate(code.key), interpreter.evaluate(code.value)
        )

    _collect_items(interpreter, code.generators, add_entry)
    return table


def _collect_items(
    interpreter: Interpreter, loops: Sequence[ast.comprehension], make_item: Callable[[], Any]
) -> tuple[Any, ...] | Unknown:
    """Go through the `for` clauses of a comprehension, and give what `make_item` makes each time.

    The result is unknown if the items of a clause are, or if an `if` clause cannot be decided.
    """
    items: list[Any] = []
    unknowns: list[Unknown] = []

    def enter_loop(depth: int) -> None:
        """Go through the `for` clause at this index. Past the last one, make an item."""
        if depth == len(loops):
            items.append(make_item())
            return
        loop = loops[depth]
        source = list_items(interpreter, interpreter.evaluate(loop.iter))
        if isinstance(source, Unknown):
            unknowns.append(source)
            assign(interpreter, loop.target, source.derive())
            # The body may not run at all, but its side effects count.
            interpreter.branch(source.derive(), lambda: filter_item(depth, loop.ifs), lambda: None)
            return
        for item in source:
            interpreter.spend()
            assign(interpreter, loop.target, item)
            if loop.ifs:
                filter_item(depth, loop.ifs)
            else:
                enter_loop(depth + 1)

    def filter_item(depth: int, tests: Sequence[ast.expr]) -> None:
        """Go on to the `for` clause after `depth`, in the branches that pass all the tests."""
        if not tests:
            enter_loop(depth + 1)
            return
        condition = decide_truth(interpreter, interpreter.evaluate(tests[0]))
        if isinstance(condition, Term):
            unknowns.append(interpreter.unknown("the condition on this line"))
        interpreter.branch(condition, lambda: filter_item(depth, tests[1:]), lambda: None)

    outer = interpreter.frame
    interpreter.frame = interpreter.new(Frame(outer.module, outer, outer.function))
    try:
        enter_loop(0)
    finally:
        interpreter.frame = outer
    if unknowns:
        return Unknown(unknowns[0].what, unknowns[0].place, find_tables(items))
    return limit_items(interpreter, items)


def _evaluate_walrus(interpreter: Interpreter, code: ast.NamedExpr) -> Any:
    """Evaluate `name := value`, which also sets the variable."""
    value = interpreter.evaluate(code.value)
    assign(interpreter, code.target, value)
    return value


def _evaluate_conditional(interpreter: Interpreter, code: ast.IfExp) -> Any:
    """Evaluate `a if test else b`. It is a choice between both if the test is not known."""
    condition = decide_truth(interpreter, interpreter.evaluate(code.test))
    return interpreter.branch(
        condition,
        lambda: interpreter.evaluate(code.body),
        lambda: interpreter.evaluate(code.orelse),
    )


EXPRESSIONS: dict[type, Callable[[Interpreter, Any], Any]] = defaultdict(
    lambda: skip_unsupported,
    {
        ast.Constant: _evaluate_constant,
        ast.Name: lambda interpreter, code: look_up(interpreter, code.id),
        ast.Attribute: _evaluate_attribute,
        ast.Subscript: lambda interpreter, code: get_item(
            interpreter, interpreter.evaluate(code.value), interpreter.evaluate(code.slice)
        ),
        ast.Slice: _evaluate_slice,
        ast.Tuple: lambda interpreter, code: _evaluate_items(interpreter, code.elts),
        ast.List: lambda interpreter, code: copy_list(
            interpreter, _evaluate_items(interpreter, code.elts)
        ),
        ast.Set: lambda interpreter, code: copy_list(
            interpreter, _evaluate_items(interpreter, code.elts), is_set=True
        ),
        ast.Dict: _evaluate_dict,
        ast.BinOp: _evaluate_binary,
        ast.UnaryOp: _evaluate_unary,
        ast.BoolOp: _evaluate_boolean,
        ast.Compare: _evaluate_comparison,
        ast.IfExp: _evaluate_conditional,
        ast.JoinedStr: _evaluate_f_string,
        ast.FormattedValue: _evaluate_field,
        ast.Call: _evaluate_call,
        ast.Lambda: make_function,
        ast.ListComp: _evaluate_comprehension,
        ast.SetComp: _evaluate_comprehension,
        ast.GeneratorExp: _evaluate_comprehension,
        ast.DictComp: _evaluate_dict_comprehension,
        ast.NamedExpr: _evaluate_walrus,
    },
)
