"""The statements of a class that one of its results depends on, such as a dataset's length.

The order of the statements is ignored while they are picked, so a slice can only be too large.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from lrviz.workspace.syntax import index_definitions, nodes_in

# The methods that change the size of a list, a dict or a set.
_RESIZING = {"append", "extend", "insert", "pop", "remove", "clear", "update", "add", "setdefault"}
# The functions that leave the size of what they are given as it is.
_HARMLESS = {"print", "pprint", "shuffle", "sort", "info", "debug", "warning", "dump"}
_BLOCK_FIELDS = ("body", "handlers", "orelse", "finalbody")
_LOOP_JUMPS: frozenset[type] = frozenset({ast.Break, ast.Continue})


class FoundClass(NamedTuple):
    file: str  # from the checkout's top folder
    code: ast.ClassDef


class Method(NamedTuple):
    file: str
    code: ast.FunctionDef
    generation: int  # 0 in the class itself, 1 in its base, and so on


# A local variable with its method, or an attribute such as "self.infos" with None.
_VariableId = tuple[Method | None, str]


class SliceStep(NamedTuple):
    """A statement of a slice, or the first line of a block."""

    method: Method
    statement: ast.AST
    parts: tuple[ast.AST, ...]  # the statement's children that count, which are never its blocks
    nesting: tuple[str, ...]  # the blocks around it, such as ("body", "orelse")

    @property
    def place(self) -> str:
        """The statement's file and line, as "file:line"."""
        return f"{self.method.file}:{getattr(self.statement, 'lineno', 1)}"


class _SliceContext(NamedTuple):
    """Where the slicer is in the code."""

    method: Method
    nesting: tuple[str, ...]  # the blocks around it, those around the calls that led here too
    call_stack: tuple[Method, ...]  # ends with `method`
    jumps: frozenset[type]  # the kinds of jump, such as ast.Break, that could skip a kept statement


class Slicer:
    """Finds the statements of a class that a result depends on, and computes their checksum."""

    def __init__(self, lineage: Sequence[FoundClass], inherited: Iterable[str] = ()):
        """Prepare to slice a class. `lineage` is that class, followed by its bases.

        `inherited` names the attributes and arguments whose meaning other code gives them, such
        as a further base. Unlike other names, these count in a checksum.
        """
        self._methods = [
            Method(found_class.file, code, generation)
            for generation, found_class in enumerate(lineage)
            for code in index_definitions(found_class.code.body).values()
            if isinstance(code, ast.FunctionDef)
        ]
        self._inherited = set(inherited)
        self._needed_variables: set[_VariableId] = set()
        self._needed_results: set[Method] = set()  # the methods whose return value is needed

    def list_methods(self) -> list[str]:
        """List the names of the methods of the class and its bases, each once."""
        return list(dict.fromkeys(method.code.name for method in self._methods))

    def find_method(self, name: str, generation: int = 0) -> Method | None:
        """Look up a method as Python would, from the class (0) or from its base (1) and so on."""
        for method in self._methods:
            if method.generation >= generation and method.code.name == name:
                return method
        return None

    def slice(
        self, result: str, after: Sequence[str] = ("__init__",), attributes: Iterable[str] = ()
    ) -> list[SliceStep]:
        """List the statements that the return value of the method named `result` depends on.

        The methods named in `after` are taken to run before it. The statements that the
        `attributes` of self depend on are included too.
        """
        methods = [method for name in (*after, result) if (method := self.find_method(name))]
        self._needed_variables = {(None, f"self.{name}") for name in attributes}
        self._needed_results = {method for method in methods if method.code.name == result}
        # A kept statement makes more variables needed, so repeat until that adds nothing.
        while True:
            needed_before = len(self._needed_variables) + len(self._needed_results)
            steps = []
            for method in methods:
                steps += self._slice_method(method, nesting=(), callers=())
            if needed_before == len(self._needed_variables) + len(self._needed_results):
                return steps

    def checksum(self, steps: Sequence[SliceStep]) -> int:
        """Compute a CRC of a slice that ignores layout and how the class names its own things.

        Local variables, methods and attributes of self are numbered as they first appear. Stored
        checksums depend on every word of this.
        """
        numbers: dict[_VariableId, int] = {}
        words: list[str] = []
        for step in steps:
            local_names = _list_locals(step.method.code)
            if step.method.code.name == "__init__":
                local_names -= self._inherited
            words += step.nesting
            words.append(type(step.statement).__name__ if _is_block_or_jump(step) else "")
            for word, is_variable in _serialise(step.parts):
                if is_variable and (word in local_names or self._is_own_attribute(word)):
                    number = numbers.setdefault(_identify_variable(step.method, word), len(numbers))
                    words.append(f"#{number}")
                else:
                    words.append(word)
        return crc32(" ".join(words).encode(errors="replace"))

    def _is_own_attribute(self, name: str) -> bool:
        """Tell whether a name such as "self.infos" is an attribute that no other code knows."""
        return name.startswith("self.") and name.removeprefix("self.") not in self._inherited

    def _slice_method(
        self, method: Method, nesting: tuple[str, ...], callers: tuple[Method, ...]
    ) -> list[SliceStep]:
        """Return the needed statements of a method that `callers` call inside the blocks `nesting`.

        A recursive call adds nothing.
        """
        if method in callers:
            return []
        context = _SliceContext(method, nesting, call_stack=(*callers, method), jumps=frozenset())
        if not self._slice_body(method.code.body, context):
            return []
        # Now that some are needed, so is each early `return` that may skip them.
        return self._slice_body(method.code.body, context._replace(jumps=frozenset({ast.Return})))

    def _slice_body(self, body: Sequence[ast.AST], context: _SliceContext) -> list[SliceStep]:
        """Return the needed ones of these statements, with what is needed of their blocks."""
        steps = []
        for statement in body:
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                steps += self._slice_statement(statement, context)
            elif (context.method, statement.name) in self._needed_variables:
                steps.append(self._keep(statement, statement.body, context))
        return steps

    def _slice_statement(self, statement: ast.AST, context: _SliceContext) -> list[SliceStep]:
        """Return the statement if it is needed, then the needed ones in its calls and blocks."""
        method = context.method
        parts = _list_parts(statement)
        steps_in_blocks = self._slice_blocks(statement, context)
        if isinstance(statement, ast.Return) and method in self._needed_results:
            is_needed = True
        elif type(statement) in context.jumps and statement is not method.code.body[-1]:
            is_needed = True
            parts = []  # it matters that it jumps, and not what it returns
        else:
            written = {_identify_variable(method, name) for name in _list_written(statement, parts)}
            is_needed = bool(steps_in_blocks or written & self._needed_variables)

        steps = [self._keep(statement, parts, context)] if is_needed else []
        for node in nodes_in(parts):
            if isinstance(node, ast.Call):
                steps += self._slice_call(node, context, is_result_needed=is_needed)
        return steps + steps_in_blocks

    def _slice_blocks(self, statement: ast.AST, context: _SliceContext) -> list[SliceStep]:
        """Return the needed statements in the blocks of an `if`, a loop, a `try` or a `with`."""

        def slice_with(jumps: frozenset[type]) -> list[SliceStep]:
            steps = []
            for field in _BLOCK_FIELDS:
                if block := getattr(statement, field, None):
                    inner = context._replace(nesting=(*context.nesting, field), jumps=jumps)
                    steps += self._slice_body(block, inner)
            return steps

        if not isinstance(statement, ast.For | ast.While):
            return slice_with(context.jumps)
        # A loop's `break` and `continue` matter only if something else in the loop does.
        if not slice_with(context.jumps - _LOOP_JUMPS):
            return []
        return slice_with(context.jumps | _LOOP_JUMPS)

    def _slice_call(
        self, call: ast.Call, context: _SliceContext, *, is_result_needed: bool
    ) -> list[SliceStep]:
        """Return the needed statements of a called method of self or of a base; [] for others."""
        if not isinstance(call.func, ast.Attribute):
            return []
        receiver = call.func.value
        name = call.func.attr
        is_on_self = isinstance(receiver, ast.Name) and receiver.id == "self"
        is_on_super = isinstance(receiver, ast.Call) and _name_variable(receiver.func) == "super"
        if not (is_on_self or is_on_super or name == "__init__"):
            return []

        steps = []
        generation = 0 if is_on_self else context.method.generation + 1
        if callee := self.find_method(name, generation):
            if is_result_needed:
                self._needed_results.add(callee)
            steps = self._slice_method(callee, context.nesting, context.call_stack)
        if is_on_self:
            if steps and not is_result_needed:  # else the statement with the call is kept already
                return [self._keep(call, [call], context), *steps]
            return steps

        # A base may use whatever it is given. Of that, only what is not simply passed on counts.
        keywords = [keyword.value for keyword in call.keywords if keyword.arg in self._inherited]
        arguments = [*call.args, *keywords]
        self._mark_needed(context.method, arguments)
        computed = [node for node in arguments if not isinstance(node, ast.Name | ast.Starred)]
        return [self._keep(call, computed, context), *steps] if computed else steps

    def _keep(
        self, statement: ast.AST, parts: Sequence[ast.AST], context: _SliceContext
    ) -> SliceStep:
        """Make a step of the slice from a statement, and mark the variables in its parts needed."""
        self._mark_needed(context.method, parts)
        return SliceStep(
            method=context.method, statement=statement, parts=tuple(parts), nesting=context.nesting
        )

    def _mark_needed(self, method: Method, parts: Sequence[ast.AST]) -> None:
        """Note that the slice depends on every variable in these parts of a method's code."""
        for node in nodes_in(parts):
            name = _name_variable(node)
            if name and name != "self":
                self._needed_variables.add(_identify_variable(method, name))


def _is_block_or_jump(step: SliceStep) -> bool:
    """Tell whether a step's kind of statement matters: it opens a block, or has no parts."""
    return hasattr(step.statement, "body") or not step.parts


def _list_parts(statement: ast.AST) -> list[ast.AST]:
    """List a statement's children outside its blocks, such as the condition of an `if`."""
    parts = []
    for field, value in ast.iter_fields(statement):
        if field not in _BLOCK_FIELDS:
            children = value if isinstance(value, list) else [value]
            parts += [child for child in children if isinstance(child, ast.AST)]
    return parts


def _identify_variable(method: Method, name: str) -> _VariableId:
    """Pair a local variable with its method, or an attribute, which methods share, with None."""
    if name.startswith("self."):
        return None, name
    return method, name


def _name_variable(node: ast.AST) -> str:
    """Return "x" for the variable x, "self.x" for that attribute, and "" for any other node."""
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self":
        return f"self.{node.attr}"
    return ""


def _name_container(node: ast.AST) -> str:
    """Name the variable that holds an item or attribute: "self.a" for self.a[0].b, or else ""."""
    while not _name_variable(node) and isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return _name_variable(node)


def _list_locals(function: ast.FunctionDef) -> set[str]:
    """Return the names of a function's parameters, and of all that it assigns or defines."""
    names = set()
    for node in nodes_in([function.args, *function.body]):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
    return names


def _list_written(statement: ast.AST, parts: Sequence[ast.AST]) -> Iterator[str]:
    """Yield the variables that a statement may change. `parts` are its children but its blocks."""
    nodes = list(nodes_in(parts))
    # A comprehension's loop variables are its own.
    loop_targets = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    loop_variables = set(nodes_in(loop_targets))
    for node in nodes:
        is_assigned = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        if is_assigned and node not in loop_variables:
            yield _name_container(node)
        elif isinstance(node, ast.Attribute) and node.attr in _RESIZING:
            yield _name_container(node.value)
    # A function whose result is dropped is called for what it does to its arguments.
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        call = statement.value
        function = getattr(call.func, "attr", None) or _name_variable(call.func)
        is_sliced_itself = function == "__init__" or _name_variable(call.func).startswith("self.")
        if not (is_sliced_itself or function in _HARMLESS | _RESIZING):
            yield from map(_name_variable, call.args)


def _serialise(parts: Iterable[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Yield the words of some code without its docstrings, each with whether it is a variable."""
    for node in parts:
        if name := _name_variable(node):
            yield name, True
            continue
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            continue
        yield type(node).__name__, False
        for _, value in ast.iter_fields(node):
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, ast.AST):
                    yield from _serialise([item])
                elif item is not None:
                    yield repr(item), False
