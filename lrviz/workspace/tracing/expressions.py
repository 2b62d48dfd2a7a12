"""One function for each kind of expression."""

import ast
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from lrviz.workspace.tracing.arithmetic import OPERATORS, format_value, is_too_large, join_texts
from lrviz.workspace.tracing.assignment import assign, give_up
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
from lrviz.workspace.tracing.interpreter import Interpreter, find_optimizers, tables_in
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
    limit_items,
    list_items,
    list_keys,
    negate,
    truth,
)

_LOGGING = (".info", ".debug", ".warning", "builtins.print")
_CONVERSIONS = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def _constant(run: Interpreter, code: ast.Constant) -> Any:
    if type(code.value) is int and is_too_large(code.value):
        return run.unknown("a value of this size")
    return code.value if isinstance(code.value, SCALARS) else run.unknown("this constant")


def _spread(run: Interpreter, codes: Sequence[ast.expr]) -> tuple[Any, ...] | Unknown:
    """Evaluate the items of a list or a call, with each *list written out."""
    items: list[Any] = []
    unknown = None
    for code in codes:
        if not isinstance(code, ast.Starred):
            items.append(run.evaluate(code))
        elif isinstance(more := list_items(run, run.evaluate(code.value)), Unknown):
            unknown = more
            items.append(more)
        else:
            items += more
    if unknown:
        return Unknown(unknown.what, unknown.place, tables_in(items))
    return limit_items(run, items)


def _dict(run: Interpreter, code: ast.Dict) -> Dict:
    table = run.new_dict({})
    program = run.frame.module.program
    for key_code, value_code in zip(code.keys, code.values, strict=True):
        if key_code is None:
            update(run, table, run.evaluate(value_code))
            continue
        key = run.evaluate(key_code)
        # A table of all models and datasets should not import each of them.
        value = find_variable(run, value_code.id) if isinstance(value_code, ast.Name) else None
        store_entry(run, table, key, value if type(value) is Import else run.evaluate(value_code))
        if isinstance(key, str):
            table.places[key] = Written(program.span(key_code), program.span(value_code))
    return table


def _binary(run: Interpreter, code: ast.BinOp) -> Any:
    left = run.evaluate(code.left)
    if type(left) is not Operation or type(code.right) is not ast.Attribute:
        return combine(run, code.op, left, run.evaluate(code.right))
    # `folder / args.tag` is a formula anyway, so an open word need not be decided for it.
    run.steps += 1
    right = _attribute(run, code.right)
    return combine(run, code.op, left, Input(right.name) if type(right) is OpenWord else right)


def _attribute(run: Interpreter, code: ast.Attribute) -> Any:
    return get_attribute(run, run.evaluate(code.value), code.attr)


def combine(run: Interpreter, symbol: ast.operator, left: Any, right: Any) -> Any:
    """Apply a binary operator. Joining lists or dicts keeps the objects that they hold."""
    if type(left) is Choice and type(right) is List:
        return run.for_each_choice(left, lambda each: combine(run, symbol, each, right))
    if type(left) in (List, tuple) and not getattr(left, "is_set", False):
        items = _join_sequences(run, symbol, left, right)
        if items is not None:
            return copy_list(run, items) if type(left) is List else items
    if isinstance(symbol, ast.BitOr) and isinstance(left, Dict):
        joined = copy_dict(run, left)
        update(run, joined, right)
        return joined
    if type(symbol) not in OPERATORS:
        return run.unknown("this operator")
    is_old_division = run.world.is_python2 and "division" not in run.frame.module.frame.entries
    if is_old_division and isinstance(symbol, ast.Div):
        return apply(run, _divide_as_python2, left, right)
    return apply(run, OPERATORS[type(symbol)], left, right)


def _divide_as_python2(left: Any, right: Any) -> Any:
    return left // right if isinstance(left, int) and isinstance(right, int) else left / right


def _join_sequences(run: Interpreter, symbol: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(symbol, ast.Add) and type(right) is type(left):
        parts = [list_items(run, left), list_items(run, right)]
    elif isinstance(symbol, ast.Mult) and isinstance(times := run.decide(right), int):
        times = max(times, 0)
        run.spend(times)
        parts = [list_items(run, left)] * times
    else:
        return None
    joined: list[Any] = []
    for part in parts:
        if isinstance(part, Unknown):
            return Unknown(part.what, part.place, tables_in(parts))
        run.spend(len(part) // 10)
        joined += part
    return limit_items(run, joined)


def _unary(run: Interpreter, code: ast.UnaryOp) -> Any:
    value = run.evaluate(code.operand)
    if isinstance(code.op, ast.Not):
        return negate(run, truth(run, value))
    return apply(run, OPERATORS[type(code.op)], value)


def _boolean(run: Interpreter, code: ast.BoolOp, first: int = 0) -> Any:
    value = run.evaluate(code.values[first])
    if first + 1 == len(code.values):
        return value
    if isinstance(code.op, ast.And):
        return run.branch(truth(run, value), lambda: _boolean(run, code, first + 1), lambda: value)
    return run.branch(truth(run, value), lambda: value, lambda: _boolean(run, code, first + 1))


def _compare(run: Interpreter, code: ast.Compare, first: int = 0, left: Any = MISSING) -> Any:
    if left is MISSING:
        left = run.evaluate(code.left)
    right = run.evaluate(code.comparators[first])
    result = _compare_once(run, code.ops[first], left, right)
    if first + 1 == len(code.ops):
        return result
    rest = lambda: _compare(run, code, first + 1, right)  # noqa: E731
    return run.branch(truth(run, result), rest, lambda: False)


def _compare_once(run: Interpreter, symbol: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(symbol, ast.In | ast.NotIn):
        result = has_item(run, right, left)
    elif isinstance(symbol, ast.Is | ast.IsNot) or (
        isinstance(symbol, ast.Eq | ast.NotEq) and (left is None or right is None)
    ):
        result = _is_identical(run, left, right)
    else:
        return apply(run, OPERATORS[type(symbol)], left, right)
    is_negated = isinstance(symbol, ast.NotIn | ast.IsNot | ast.NotEq)
    return negate(run, truth(run, result)) if is_negated else result


def _is_identical(run: Interpreter, left: Any, right: Any) -> Any:
    if type(left) is Choice:
        return run.for_each_choice(left, lambda each: _is_identical(run, each, right))
    if right is None and (is_scalar(left) or (isinstance(left, Foreign) and left.is_object)):
        return False
    if isinstance(left, Term) or isinstance(right, Term):
        if right is None or isinstance(right, bool):
            return apply(run, operator.is_, left, right)
        return run.unknown("whether these are the same object")
    # Python does not promise whether equal numbers or texts are one object.
    if isinstance(left, int | float | str | tuple) and not isinstance(left, bool):
        return is_same(left, right) and run.unknown("whether these are the same object")
    return left is right


def _text(run: Interpreter, code: ast.JoinedStr) -> Any:
    return apply(run, join_texts, *map(run.evaluate, code.values))


def _field(run: Interpreter, code: ast.FormattedValue) -> Any:
    value = run.evaluate(code.value)
    if code.conversion in _CONVERSIONS:
        value = apply(run, _CONVERSIONS[code.conversion], value)
    return apply(
        run, format_value, value, run.evaluate(code.format_spec) if code.format_spec else ""
    )


def _slice(run: Interpreter, code: ast.Slice) -> Any:
    parts = (run.evaluate(part) if part else None for part in (code.lower, code.upper, code.step))
    return apply(run, slice, *parts)


def _call(run: Interpreter, code: ast.Call) -> Any:
    module = run.frame.module
    is_deferred = _is_after_training(run, code.func)
    callee = None if is_deferred else run.evaluate(code.func)
    if isinstance(callee, Foreign) and _only_logs(callee.name, code):
        return run.unknown("the result of logging")
    arguments = _spread(run, code.args)
    call = Call(() if isinstance(arguments, Unknown) else arguments, {}, run.place)
    if isinstance(arguments, Unknown):
        call.unread = arguments
        run.lose(arguments, arguments)
    for keyword in code.keywords:
        if keyword.arg:
            call.keywords[keyword.arg] = run.evaluate(keyword.value)
        else:
            _spread_keywords(run, call, run.evaluate(keyword.value))
    if is_deferred:
        if not find_optimizers((*call.arguments, *call.keywords.values())):
            return run.unknown("what the script does after its training")
        callee = run.evaluate(code.func)
    call.code = Place(module.program, code)
    if module.is_stand_in:
        return run.call(callee, call)
    statement = run.place
    run.place = call.place = call.code
    try:
        return run.call(callee, call)
    finally:
        run.place = statement


def _only_logs(name: str, code: ast.Call) -> bool:
    """Tell whether a call prints one formatted text. Computing that would be most of a loop."""
    if not name.endswith(_LOGGING) or len(code.args) != 1:
        return False
    match code.args[0]:
        case ast.JoinedStr() | ast.BinOp(ast.Constant(), ast.Mod()):
            return True
        case ast.Call(ast.Attribute(ast.Constant() | ast.JoinedStr(), "format")):
            return True
    return False


def _is_after_training(run: Interpreter, callee: ast.expr) -> bool:
    """Tell whether a call would import more code, such as the evaluation, after the last epoch."""
    if not run.has_trained or run.loops or not isinstance(callee, ast.Name):
        return False
    value = find_variable(run, callee.id)
    return type(value) is Import and value.value is MISSING and "train" not in callee.id


def _spread_keywords(run: Interpreter, call: Call, value: Any) -> None:
    """Add the entries of a ** dict. One that only some branches have is MISSING in the others."""
    table = value
    if not isinstance(value, Dict):
        table = run.new_dict({})
        update(run, table, value)
    if table.lost:
        call.unread = table.lost
        return
    list_keys(run, table)
    for key in list(table.entries):
        entry = load_entry(run, table, key)
        if entry is not MISSING:
            call.keywords[str(key)] = entry
            if written := table.find_written(key):
                call.places[str(key)] = written


def _comprehension(run: Interpreter, code: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> List:
    items = _comprehend(run, code.generators, lambda: run.evaluate(code.elt))
    return copy_list(run, items, is_set=isinstance(code, ast.SetComp))


def _dict_comprehension(run: Interpreter, code: ast.DictComp) -> Dict:
    table = run.new_dict({})

    def add() -> None:
        store_entry(run, table, run.evaluate(code.key), run.evaluate(code.value))

    _comprehend(run, code.generators, add)
    return table


def _comprehend(
    run: Interpreter, loops: Sequence[ast.comprehension], make_item: Callable[[], Any]
) -> tuple[Any, ...] | Unknown:
    items: list[Any] = []
    doubts: list[Unknown] = []

    def visit(depth: int, checked: int = 0) -> None:
        """`checked` counts the conditions of the loop before that have been passed."""
        if depth and checked < len(loops[depth - 1].ifs):
            condition = truth(run, run.evaluate(loops[depth - 1].ifs[checked]))
            if isinstance(condition, Term):
                doubts.append(run.unknown("the condition on this line"))
            run.branch(condition, lambda: visit(depth, checked + 1), lambda: None)
        elif depth == len(loops):
            items.append(make_item())
        elif isinstance(source := list_items(run, run.evaluate(loops[depth].iter)), Unknown):
            doubts.append(source)
            assign(run, loops[depth].target, source.derived())
            run.branch(source.derived(), lambda: visit(depth + 1), lambda: None)
        else:
            for item in source:
                run.spend()
                assign(run, loops[depth].target, item)
                visit(depth + 1)

    outer = run.frame
    run.frame = run.new(Frame(outer.module, outer, outer.function))
    try:
        visit(0)
    finally:
        run.frame = outer
    if doubts:
        return Unknown(doubts[0].what, doubts[0].place, tables_in(items))
    return limit_items(run, items)


def _named(run: Interpreter, code: ast.NamedExpr) -> Any:
    value = run.evaluate(code.value)
    assign(run, code.target, value)
    return value


def _conditional(run: Interpreter, code: ast.IfExp) -> Any:
    condition = truth(run, run.evaluate(code.test))
    return run.branch(condition, lambda: run.evaluate(code.body), lambda: run.evaluate(code.orelse))


EXPRESSIONS: dict[type, Callable[[Interpreter, Any], Any]] = defaultdict(
    lambda: give_up,
    {
        ast.Constant: _constant,
        ast.Name: lambda run, code: look_up(run, code.id),
        ast.Attribute: _attribute,
        ast.Subscript: lambda run, code: get_item(
            run, run.evaluate(code.value), run.evaluate(code.slice)
        ),
        ast.Slice: _slice,
        ast.Tuple: lambda run, code: _spread(run, code.elts),
        ast.List: lambda run, code: copy_list(run, _spread(run, code.elts)),
        ast.Set: lambda run, code: copy_list(run, _spread(run, code.elts), is_set=True),
        ast.Dict: _dict,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.BoolOp: _boolean,
        ast.Compare: _compare,
        ast.IfExp: _conditional,
        ast.JoinedStr: _text,
        ast.FormattedValue: _field,
        ast.Call: _call,
        ast.Lambda: make_function,
        ast.ListComp: _comprehension,
        ast.SetComp: _comprehension,
        ast.GeneratorExp: _comprehension,
        ast.DictComp: _dict_comprehension,
        ast.NamedExpr: _named,
    },
)
