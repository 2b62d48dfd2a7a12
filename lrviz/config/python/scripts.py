"""The calls that a launch script makes, with their arguments. Nothing is run or imported.

Unlike a config, a script does its work in functions and blocks, so these are followed too.
"""

import ast
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from lrviz.config.python.arguments import Invocation, Returned, namespace
from lrviz.config.python.calls import Call
from lrviz.config.python.operators import computed
from lrviz.config.python.paths import PATH_FUNCTIONS, PathText
from lrviz.config.python.program import Program, program_of
from lrviz.config.python.statements import Interpreter
from lrviz.config.python.taint import give_up
from lrviz.config.python.values import Function, Imported, Opaque, Section, keyed
from lrviz.config.slips import too_deep
from lrviz.config.tree import Node, Tuple, Unknown
from lrviz.source import Source, Span
from lrviz.words import shortened

_MORE = "**"  # holds an unknown mapping among a call's keywords


def calls_in(source: Source, flags: Mapping[str, Any] | None = None) -> list[Invocation]:
    """The calls of code from outside the script, in the order in which they would be made.

    `flags` are the values of the script's own command line, by argparse's `dest`.
    """
    script = _Script(program_of(source), flags or {})
    try:
        script.run_as_main()
    except RecursionError:
        raise too_deep(Span(source, 0, 0)) from None
    return script.invocations


class _Return(Exception):
    def __init__(self, node: Node):
        self.node = node


class _Script(Interpreter):
    def __init__(self, program: Program, flags: Mapping[str, Any]):
        super().__init__(program)
        self.flags = flags
        self.invocations: list[Invocation] = []
        self.doubt = ""  # why the code at hand may not run
        self.early_return = ""  # why the function at hand may have returned by now
        self.entered: set[ast.AST] = set()
        self.callers: dict[ast.AST, dict[str, Node]] = {}  # by running function, outermost first
        start = Span(program.source, 0, 0)
        self.locals["__name__"] = Node("__main__", start)
        self.locals["__file__"] = Node(os.path.abspath(program.source.name), start)

    def run_as_main(self) -> None:
        self.run(self.program.body)
        # A library may call these, as `fire.Fire(main)` does.
        for code in (part for top in self.program.body for part in ast.walk(top)):
            if isinstance(code, ast.FunctionDef) and code not in self.entered:
                self.doubt = f"lrviz finds no call of {shortened(code.name)}()"
                span = self.program.span(code)
                self._enter(code, Call(self.heap, span, [], {_MORE: Node(None, span)}))

    def execute(self, code: ast.stmt) -> None:
        match code:
            case ast.Return(value) if self.callers:
                raise _Return(self.evaluate(value) if value else Node(None, self.heap.statement))
            case ast.Try(body, _, otherwise, last):
                self.run([*body, *otherwise, *last])
            case ast.With():
                self.enter(code)
            case ast.Raise():
                pass
            case ast.If(_, body, otherwise) | ast.For(_, _, body, otherwise):
                try:
                    super().execute(code)
                except Opaque as opaque:
                    if isinstance(code, ast.If) and self.may_leave_loop(code):
                        raise
                    self._perhaps(code, [body, otherwise], Unknown(str(opaque)))
            case ast.While(_, body):
                self._perhaps(code, [body], Unknown("a 'while' loop may set it"))
            case _:
                super().execute(code)

    def _perhaps(self, code: ast.stmt, blocks: list[list[ast.stmt]], unknown: Unknown) -> None:
        """Follows blocks that may not run, and then gives up all that they set."""
        outer = self.doubt
        doubt = f"lrviz cannot tell what line {self.program.span(code).line} decides"
        if not isinstance(code, ast.If):
            give_up(self, code, unknown)  # an earlier round may have changed it
        for block in blocks:
            self.doubt, names = outer or doubt, dict(self.names)
            with self.outside_loops():
                try:
                    self.run(block)
                except _Return:
                    self.early_return = self.early_return or doubt
            self.names.update(names)
            for part in block:
                give_up(self, part, unknown)
        self.doubt = outer

    def keywords(self, keywords: list[ast.keyword]) -> dict[Any, Node]:
        named: dict[Any, Node] = {}
        for keyword in keywords:
            try:
                named |= super().keywords([keyword])
            except Opaque as opaque:
                named[_MORE] = Node(Unknown(str(opaque)), self.program.span(keyword))
        return named

    def attribute(self, owner: Node, name: str, span: Span) -> Node:
        if name == "__dict__" and isinstance(owner.value, Section):
            return owner
        if isinstance(owner.value, PathText):
            return self.heap.located(owner.value.part(name), span)
        return super().attribute(owner, name, span)

    def apply(self, code: ast.Call, owner: Node, method: str, call: Call) -> Node:
        callee = owner.value
        if isinstance(callee, Function) and isinstance(callee.code, ast.FunctionDef) and not method:
            return self._enter(callee.code, call)
        name = method or getattr(code.func, "id", "")
        if isinstance(callee, Imported):
            name = f"{callee.dotted}.{method}" if method else callee.dotted
        elif isinstance(callee, PathText):
            name, call = f"pathlib.Path.{method}", call._replace(args=[owner, *call.args])
        if name in PATH_FUNCTIONS and not call.named:
            parts = map(self.heap.plain, call.args)
            return self.heap.located(computed(PATH_FUNCTIONS[name], *parts), call.span)
        if name == "builtins.vars" and call.args:
            return call.args[0]
        if name in ("argparse.Namespace", "types.SimpleNamespace") and _MORE not in call.named:
            return call.node(Section(call.named))
        if _MORE not in call.named and not isinstance(callee, PathText):
            with suppress(Opaque):
                return super().apply(code, owner, method, call)
        invocation = self._noted(name, callee.by if isinstance(callee, Returned) else None, call)
        if invocation.on and method in ("parse_args", "parse_known_args"):
            values = call.node(namespace(invocation, self.invocations, self.flags))
            rest = call.node(Unknown("it is the rest of the command line"))
            return values if method == "parse_args" else call.node(Tuple([values, rest]))
        result = Returned(f"it calls {shortened(name.removeprefix('builtins.'))}()", invocation)
        give_up(self, code, Unknown(result.reason))
        return call.node(result)

    def _noted(self, name: str, on: Invocation | None, call: Call) -> Invocation:
        named = {key: self.heap.copy(node) for key, node in call.named.items()}
        unread = named.pop(_MORE).value.reason if _MORE in named else ""
        args = [self.heap.copy(node) for node in call.args]
        doubt = self.doubt or self.early_return
        self.invocations.append(Invocation(name, on, args, named, call.span, unread, doubt))
        return self.invocations[-1]

    def _enter(self, code: ast.FunctionDef, call: Call) -> Node:
        if code in self.callers:
            raise Opaque(f"{shortened(code.name)}() calls itself")
        self.entered.add(code)
        outer, result = (self.doubt, self.early_return), call.node(None)
        self.doubt, self.early_return = self.doubt or self.early_return, ""
        with self._frame(code):
            self.names |= dict(self._parameters(code, call))
            try:
                self.run(code.body)
            except _Return as returned:
                result = returned.node
        if self.early_return:
            result = call.node(Unknown(self.early_return))
        self.doubt, self.early_return = outer
        return result

    @contextmanager
    def _frame(self, code: ast.FunctionDef) -> Iterator[None]:
        caller = self.callers[code] = self.names
        module, statement = next(iter(self.callers.values())), (self.path, self.uses)
        self.names = dict(module if code in self.program.body else caller)
        self.heap.spend(len(self.names) // 10)
        try:
            with self.outside_loops():
                yield
        finally:
            own, self.names = self.names, self.callers.pop(code)
            self.path, self.uses = statement
        for part in code.body:
            for name in own.keys() & part.names if isinstance(part, ast.Global) else ():
                module[name] = caller[name] = own[name]

    def _parameters(self, code: ast.FunctionDef, call: Call) -> Iterator[tuple[str, Node]]:
        takes, named = code.args, dict(call.named)
        is_open = named.pop(_MORE, None) or code.decorator_list
        unknown = call.node(Unknown(f"it is an argument of {shortened(code.name)}()"))
        ordered = [*takes.posonlyargs, *takes.args]
        defaults = dict(zip(reversed(ordered), reversed(takes.defaults), strict=False))
        optional = defaults | dict(zip(takes.kwonlyargs, takes.kw_defaults, strict=True))
        named |= {each.arg: node for each, node in zip(ordered, call.args, strict=False)}
        for parameter in (*ordered, *takes.kwonlyargs):
            default = None if is_open else optional.get(parameter)
            node = named.pop(parameter.arg, None) or (default and self.evaluate(default))
            yield parameter.arg, keyed(node or unknown, self.program.span(parameter))
        if takes.vararg:
            yield takes.vararg.arg, call.node(Tuple(call.args[len(ordered) :]))
        if takes.kwarg:
            yield takes.kwarg.arg, unknown if is_open else call.node(named)
