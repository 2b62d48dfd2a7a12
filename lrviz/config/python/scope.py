"""The names that one file can see: its own, and through `_base_` those that it inherits."""

import ast
import builtins
from collections.abc import Callable, Sequence
from typing import Any

from lrviz.config.python.dialects import is_third_party
from lrviz.config.python.operators import CONSTANTS, NUMPY_PI
from lrviz.config.python.program import FROM_ENVIRONMENT, Program
from lrviz.config.python.values import (
    BASE,
    BASE_PLACEHOLDER,
    CannotEvaluate,
    ConfigCodeError,
    Heap,
    Imported,
    InheritedDict,
    UncalledFunction,
    check_attribute,
    is_placeholder,
    make_import,
)
from lrviz.config.tree import Failure, LoadFault, MissingBase, Node, Quirk, Tuple, UnknownValue, Use
from lrviz.source import Span
from lrviz.words import quote_value, shorten

# Dotted keys that start at a variable, and the values that they have whatever the file assigns.
Overrides = tuple[tuple[str, Node], ...]

_PYTHON_SPELLINGS = {"true": "True", "false": "False", "none": "None", "null": "None"}
_LONGEST_IMPORT = 200  # characters kept of a dotted name, which a loop can make ever longer
_USES_PER_STEP = 10


class Scope:
    """The state of one file's evaluation: its variables, its bases' keys and its faults so far."""

    def __init__(self, program: Program, edits: Overrides, is_lazy: bool):
        self.program = program
        self.edits = edits
        self.is_lazy = is_lazy  # MMEngine reads it with lazy imports; see dialects.py
        self.heap = Heap(Span(program.source, 0, 0))
        self.names: dict[str, Node] = {}
        self.locals: dict[str, Node] = {}  # of the comprehensions being evaluated
        self.names_read: set[str] = set()
        self.inherited: dict[str, Node] = {}  # the keys of the files in `_base_`
        self.base_copy: Node | None = None  # of those, once the file has used `_base_`
        self.missing: list[MissingBase] = []
        self.why_names_unseen = ""  # empty while lrviz has seen every name that is set
        self.faults: dict[Span, LoadFault] = {}
        self.path: list[str] = []  # the key whose value is being evaluated
        self.uses: list[Use] = []  # of variables, by the statement being evaluated
        self.depth = 0  # of the expression being evaluated
        self.quirks: dict[Quirk, Span] = {}

    @property
    def base(self) -> Node:
        """The value of `_base_`: this file's own copy of the inherited keys, made on first use."""
        if self.base_copy is None:
            without_functions = {  # the loader drops a base's functions
                name: node
                for name, node in self.inherited.items()
                if not isinstance(node.value, UncalledFunction)
            }
            root = Node(without_functions, Span(self.program.source, 0, 0))
            self.base_copy = self.heap.copy(root, as_inherited=True)
        return self.base_copy

    @property
    def missing_base_reason(self) -> str:
        """Why a value is unknown that could come from a base which was not read."""
        return f"it may depend on {shorten(self.missing[0].name)}, which is not read"

    def record_fault(
        self, error: ConfigCodeError, span: Span, inherited: Span | None = None
    ) -> None:
        """Record that loading fails at `span`, under the current key, once for each place.

        `inherited` is the place of a base's value that the fault has to do with.
        """
        if span in self.faults:
            return
        self.heap.spend(len(self.path))
        self.faults[span] = LoadFault(
            failure=error.failure,
            key=".".join(shorten(name) for name in self.path),
            span=span,
            message=error.message,
            help=error.help,
            inherited=inherited,
        )

    def read_variable(self, name: str, span: Span) -> Node:
        """Return the value of the name at `span`, with any overrides, and note the use."""
        if name in self.locals:
            return self.locals[name]
        if name == BASE:
            self.quirks.setdefault(Quirk.LIVE_BASE, span)
            return self.base
        if name not in self.names:
            return self.read_undefined(name, span)
        for key, value in self.edits:
            if key.partition(".")[0] == name:
                self._apply_override(key, value)
        node = self.names[name]
        self.names_read.add(name)
        if not isinstance(node.value, UnknownValue):
            self.uses.append(Use(name, node, span))
        return node

    def _apply_override(self, key: str, override: Node) -> None:
        """Set a dotted key that starts at a variable, if the section that holds it exists.

        The change is made in place, since other names may hold the same dict or list.
        """
        section, _, name = key.rpartition(".")
        variables = Node(self.names, override.span)
        owner = variables.find(section) if section else variables
        if owner is None:
            return
        old = owner.entries.get(name)
        new = self.heap.copy(override)
        if old and isinstance(old.value, Tuple) and isinstance(new.value, list):
            new.value = Tuple(new.value)  # an option cannot tell them apart
        if isinstance(owner.value, dict):
            self.heap.store(owner.value, name, new)
        elif old:
            owner.value[int(name)] = new

    def uses_since(self, first_index: int) -> Sequence[Use]:
        """Return the last read of each variable, among `self.uses` from this index on."""
        self.heap.spend((len(self.uses) - first_index) // _USES_PER_STEP)
        last_uses = {use.variable: use for use in self.uses[first_index:]}
        return tuple(last_uses.values())

    def read_undefined(self, name: str, span: Span) -> Node:
        """Return the value of a name that the file has not set, or raise ConfigCodeError.

        Where the intended value is plain, as for `true` or a base's key, record the fault and
        return that value, so that the rest of the config can still be checked.
        """
        if name == FROM_ENVIRONMENT:
            return Node(UnknownValue("it comes from the trainer's environment"), span)
        if name == "__file__" and not self.is_lazy:
            self.quirks.setdefault(Quirk.FILE_NAME, span)
        shown = shorten(name)
        if hasattr(builtins, name) or name.startswith("__"):
            return Node(make_import(f"builtins.{shown}"), span)
        if self.why_names_unseen:
            return Node(UnknownValue(self.why_names_unseen), span)
        if name in self.inherited:
            error = ConfigCodeError(
                f"{shown} is set in a base, whose names this file cannot see",
                f"set {shown} in this file too, or take the base's with {BASE}.{shown}",
            )
            self.record_fault(error, span, self.inherited[name].place)
            return self.read_base_value(name, span)
        if literal := _PYTHON_SPELLINGS.get(shown.lower()):
            self.record_fault(
                ConfigCodeError(f"{name} is not a Python value", f"write {literal}"), span
            )
            return Node(ast.literal_eval(literal), span)
        remedy = "set it above this line or, if it is text, quote it"
        raise ConfigCodeError(f"{shown} is not defined", remedy, Failure.UNDEFINED)

    def read_attribute(self, owner: Node, name: str, span: Span) -> Node:
        """Evaluate `owner.name`: a name in an imported module, or a key of a base's dict."""
        if isinstance(owner.value, Imported):
            return self.read_import(f"{owner.value.dotted}.{name}", span)
        return self.read_entry(self.require_inherited_dict(owner, name), name, span)

    def read_import(self, dotted: str, span: Span) -> Node:
        """Return the value of an imported name. Only constants such as "math.pi" are known."""
        if dotted in CONSTANTS:
            return Node(CONSTANTS[dotted], span)
        return Node(make_import(dotted[-_LONGEST_IMPORT:]), span)

    def check_lazy_operands(self, span: Span, *operands: Node) -> None:
        """Note a quirk if a lazy config computes at `span` with a third-party import.

        MMEngine does not import such a name while it loads the config, so it has no value.
        """
        if not self.is_lazy:
            return
        for operand in operands:
            value = operand.value
            if value is NUMPY_PI or (isinstance(value, Imported) and is_third_party(value.dotted)):
                self.quirks.setdefault(Quirk.LAZY_CALL, span)

    def require_inherited_dict(self, owner: Node, name: str) -> InheritedDict:
        """Return the dict in which `owner.name` is a key. Raise unless it comes from a base."""
        value = self.heap.require_known(self.resolve_placeholder(owner))
        if isinstance(value, InheritedDict):
            return value
        check_attribute(value, name)
        raise CannotEvaluate(f"it uses .{shorten(name)}")

    def read_entry(self, entries: dict[Any, Node], key: Any, span: Span) -> Node:
        """Evaluate `entries[key]`. An absent key is unknown if a missing base may have it."""
        if self.base_copy and entries is self.base_copy.value:
            self.names_read.add(key)
        if key in entries:
            return entries[key]
        if not isinstance(entries, InheritedDict):
            raise ConfigCodeError(f"there is no key {quote_value(key)} here")
        if self.missing:
            return Node(UnknownValue(self.missing_base_reason), span)
        if hasattr(dict, str(key)):
            raise CannotEvaluate(f"it uses .{key}")
        raise ConfigCodeError(
            f"the bases have no key {quote_value(key)} here", "check its spelling"
        )

    def read_base_value(self, dotted: str, span: Span) -> Node:
        """Look up a dotted key among the inherited keys, as `{{_base_.a.b}}` does."""
        node = self.base
        for name in dotted.split("."):
            entries = self.heap.require_known(node)
            if not isinstance(entries, dict):
                entries = InheritedDict()  # so that the error is that of an absent key
            node = self.read_entry(entries, name, span)
        return node

    def resolve_placeholder(self, node: Node) -> Node:
        """Replace a `{{_base_.x}}` by the base's value, and record a fatal fault.

        Call it where the placeholder's text would crash the code. Other nodes pass unchanged.
        """
        if not is_placeholder(node):
            return node
        dotted = self._record_misused_placeholder(node, Failure.FATAL)
        return self.read_base_value(dotted, node.span)

    def compute_with_placeholders(self, operands: list[Node], compute: Callable[..., Node]) -> Node:
        """Return `compute(*operands)`, and record a fault if it computes with a `{{_base_.x}}`.

        A placeholder is only a text while the file runs. That either crashes the computation,
        which is then repeated with the base's values, or garbles its result.
        """
        if not any(map(is_placeholder, operands)):
            return compute(*operands)
        try:
            result = compute(*operands)
        except ConfigCodeError:
            return compute(*map(self.resolve_placeholder, operands))
        if result.value is None or is_placeholder(result):
            return result
        self._record_misused_placeholder(next(filter(is_placeholder, operands)), Failure.GARBLED)
        if isinstance(result.value, str):
            return result
        raise CannotEvaluate("it is computed from the text of a placeholder")

    def _record_misused_placeholder(self, placeholder: Node, failure: Failure) -> str:
        """Record the fault of computing with `{{_base_.a.b}}`, and return its key, "a.b"."""
        dotted = BASE_PLACEHOLDER.sub(r"\1", placeholder.value)
        message = (
            f"this computes with {placeholder.value}, "
            "which is only a placeholder text until the file has run"
        )
        remedy = f"leave out the braces: {BASE}.{dotted}"
        self.record_fault(ConfigCodeError(message, remedy, failure), placeholder.span)
        return dotted
