"""A script's calls as values, and the namespace that its calls of argparse declare."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lrviz.config.python.operators import FUNCTIONS, computed
from lrviz.config.python.values import Imported, Section, keyed
from lrviz.config.tree import Node, Unknown, located
from lrviz.source import Span

_SWITCHES = {"store_true": False, "store_false": True}
_KEEP_TEXT = ("builtins.str", "pathlib.Path")
_TRIAL_NUMBERS = ("1", "7919")  # one below and one above any limit that a script may apply


class Invocation(NamedTuple):
    name: str  # dotted for what is imported (`ultralytics.YOLO`), bare for a method (`train`)
    on: Invocation | None  # the call that gave a method its object, if that is known
    args: list[Node]
    named: dict[str, Node]
    span: Span
    unread: str  # why there may be more keywords
    doubt: str  # why the call may not be made

    @property
    def origin(self) -> Invocation:
        """The first call of a chain."""
        return self.on.origin if self.on else self


@dataclass(frozen=True, eq=False)
class Returned(Unknown):
    by: Invocation


class Flag(NamedTuple):
    """One flag of a script, as its call of `add_argument` declares it."""

    name: str
    dest: str
    declaration: Invocation

    @property
    def trial_values(self) -> list[Any]:
        """Values to give the flag, in order to see what it changes."""
        action = str(_option(self.declaration, "action"))
        if action in _SWITCHES:
            return [not _SWITCHES[action]]
        choices = self.declaration.named.get("choices")
        if choices and isinstance(choices.value, list):
            return list(choices.plain())
        return list(_TRIAL_NUMBERS)


def flags_of(calls: Iterable[Invocation]) -> Iterator[Flag]:
    """Yield the flags that these calls declare."""
    for call in calls:
        names = [node.value for node in call.args if isinstance(node.value, str)]
        if call.name == "add_argument" and names:
            name = next((name for name in names if name.startswith("--")), names[0])
            dest = _option(call, "dest") or name.lstrip("-").replace("-", "_")
            yield Flag(name, dest, call)


def namespace(parse: Invocation, calls: Iterable[Invocation], flags: Mapping[str, Any]) -> Section:
    """What `parse_args` gives: each flag's value from the command line, else its default."""
    values = Section()
    for call in (call for call in calls if call.origin is parse.origin):
        if call.name == "set_defaults":
            values |= {dest: node for dest, node in call.named.items() if flags.get(dest) is None}
        for flag in flags_of([call]):
            node = _value(call, flag.name, flags.get(flag.dest))
            if parse.args or parse.named:
                node = Node(Unknown("the script passes its own words to argparse"), parse.span)
            values[flag.dest] = keyed(node, call.args[0].span)
    return values


def _option(call: Invocation, name: str) -> Any:
    return call.named[name].value if name in call.named else None


def _value(call: Invocation, name: str, typed: Any) -> Node:
    """The flag's value, at the place of its default."""
    implied = Node(_SWITCHES.get(str(_option(call, "action"))), call.span)
    node = call.named.get("default", implied)
    is_positional = not name.startswith("-") and _option(call, "nargs") not in ("?", "*")
    if typed is not None and typed != node.plain():
        node = located(typed, call.args[0].span)
    elif is_positional or _option(call, "required"):
        return Node(Unknown(f"it is the script's argument {name}"), call.span)
    kind = _option(call, "type")
    if kind is None or not isinstance(node.value, str):
        return node
    converter = kind.dotted if isinstance(kind, Imported) else ""
    if converter in _KEEP_TEXT:
        return node
    if converter in FUNCTIONS:
        return Node(computed(FUNCTIONS[converter], node.value), node.span)
    return Node(Unknown(f"the script converts {name} with its own code"), node.span)
