"""The objects of a script that is being read. Whatever can change is a Table."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lrviz.config.python.program import Program
from lrviz.source import Span
from lrviz.workspace.tracing.terms import Place, Term, Unknown, map_choices

if TYPE_CHECKING:
    from pathlib import Path


class Marker:
    """A key or a value that no script can write."""

    def __init__(self, name: str):
        self.name = name

    def __repr__(self) -> str:
        return self.name


MISSING = Marker("MISSING")  # the value of a key that is not set
ITEMS = Marker("ITEMS")  # the key of a list's items
EXIT = Marker("EXIT")  # the key that says whether a frame has met continue, break or return
RESULT = Marker("RESULT")  # the key of a frame's return value
NAMELESS = "?"  # in the name of a Foreign, stands for an owner that is not known
_LONGEST_NAME = 200  # of a Foreign, whose name would grow with each link in a chain of calls

# What a frame holds at EXIT.
RUNNING = 0
CONTINUED = 1
BROKEN = 2
RETURNED = 3


def replace_missing(value: Any, default: Any) -> Any:
    """Give `default` in the branches in which a value is MISSING, and the value elsewhere."""
    return map_choices(value, lambda side: default if side is MISSING else side)


class Assumption(NamedTuple):
    """A condition that is not known, and the side of it that is being read."""

    condition: Term
    holds: bool
    place: Place | None


class Table:
    """A mutable object of the script, held as values by key.

    Read and write the values through the Interpreter, which knows the branch that it is in.
    """

    __slots__ = ("assumptions", "entries", "lost", "made_at_step")

    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}
        self.assumptions: tuple[Assumption, ...] = ()  # under which it was made
        self.made_at_step = 0  # the step at which it was made
        self.lost: Unknown | None = None  # why code that lrviz does not follow may change it


class List(Table):
    """A list or a set. Its one entry, ITEMS, is a tuple."""

    __slots__ = ("edited_at", "is_set", "path")

    def __init__(self, is_set: bool = False):
        super().__init__()
        self.is_set = is_set
        self.edited_at: Place | None = None  # the line that last changed its items
        self.path: tuple[str, ...] | None = None  # in the config, until its items are read


class Written(NamedTuple):
    """Where a key and its value stand in a file."""

    key: Span
    value: Span


class Dict(Table):
    """A dict of the script, which also remembers where each key was written."""

    __slots__ = ("has_attributes", "places", "set_at")

    def __init__(self, has_attributes: bool = False):
        super().__init__()
        self.has_attributes = has_attributes  # as an EasyDict has
        self.places: dict[Any, Written] = {}  # of the keys that stand in a literal or a file
        self.set_at: dict[Any, Place] = {}  # the line that last set a key

    def find_written(self, key: Any) -> Written | None:
        """Find where a key and its value stand: in a literal, or on the line that last set it."""
        if key in self.places or key not in self.set_at:
            return self.places.get(key)
        place = self.set_at[key]
        if isinstance(place.node, ast.Assign):
            key_span = place.program.span(place.node.targets[0])
            value_span = place.program.span(place.node.value)
            return Written(key_span, value_span)
        return Written(place.span, place.span)


class Namespace(Table):
    """An object that holds only attributes, as the result of parse_args() does."""

    __slots__ = ("others",)

    def __init__(self, attributes: Dict):
        super().__init__()
        self.others: Any = MISSING  # the value of any attribute that is not among them
        self.entries[ITEMS] = attributes

    @property
    def attributes(self) -> Dict:
        """The dict of its attributes, as `vars()` gives it."""
        attributes: Dict = self.entries[ITEMS]
        return attributes


class Section(Dict):
    """A part of the training config. A key that the script has not set is an input of the trace."""

    __slots__ = ("fetched", "path")

    def __init__(self, path: tuple[str, ...] | None):
        super().__init__(has_attributes=True)
        self.fetched: dict[str, Any] = {}  # the keys that were touched, as the file has them
        self.path = path  # None until the script has loaded the config into it


class Frame(Table):
    """The variables of a module, a class body or a call."""

    __slots__ = ("function", "is_class", "module", "outer", "shared")

    def __init__(self, module: Module, outer: Frame | None, function: Function | None = None):
        super().__init__()
        self.module = module
        self.outer = outer  # where its other names are looked up
        self.function = function
        self.is_class = False
        self.shared: dict[str, Frame] = {}  # the names that are `global` or `nonlocal`
        self.entries[EXIT] = RUNNING


class Module:
    """A file of the checkout, or one of lrviz's stand-ins for a library."""

    def __init__(self, name: str, program: Program, folder: Path | None, is_stand_in: bool):
        self.name = name
        self.program = program
        self.folder = folder  # that relative imports count from
        self.is_stand_in = is_stand_in
        self.is_package = False
        self.frame = Frame(self, None)
        self.star_imports: list[Import] = []


class Import:
    """An imported name. The file behind it is read only when the name is used."""

    __slots__ = ("importer", "level", "module", "name", "value")

    def __init__(self, importer: Module, level: int, module: str, name: str):
        self.importer = importer
        self.level = level  # the number of leading dots
        self.module = module
        self.name = name  # empty for the module itself
        self.value: Any = MISSING  # until the name is first used


class Function:
    """A function or a lambda that the script defines. `closure` is the frame around it."""

    __slots__ = ("closure", "code", "defaults", "is_wrapped", "kind", "owner", "setter")

    def __init__(
        self, code: ast.FunctionDef | ast.Lambda, closure: Frame, defaults: Mapping[str, Any]
    ):
        self.code = code
        self.closure = closure
        self.defaults = defaults
        self.kind = "plain"  # or staticmethod, classmethod, property
        self.setter: Function | None = None  # of a property
        self.owner: Class | None = None  # the class that defines it, if it is a method
        self.is_wrapped = False  # by a library's decorator, which may supply its arguments

    @property
    def name(self) -> str:
        return getattr(self.code, "name", "lambda")


class Class(Table):
    """A class that the script defines. Its entries are the names that its body sets.

    Each of `bases` is a Class, or an Unknown if its code is not at hand.
    """

    __slots__ = ("code", "fields", "foreign_base", "lineage", "module")

    def __init__(self, code: ast.ClassDef, module: Module, bases: Sequence[Any]):
        super().__init__()
        self.code = code
        self.module = module
        self.fields: list[str] | None = None  # of a dataclass
        self.lineage: list[Class] = [self]  # where its attributes are looked up, in order
        self.foreign_base: Unknown | None = None  # an ancestor whose code is not at hand
        for base in bases:
            if isinstance(base, Class):
                self.lineage = [
                    ancestor for ancestor in self.lineage if ancestor not in base.lineage
                ]
                self.lineage += base.lineage
                self.foreign_base = self.foreign_base or base.foreign_base
            else:
                self.foreign_base = self.foreign_base or base

    @property
    def has_stand_in(self) -> bool:
        """Whether it is or extends a library's class, of which lrviz knows only a part."""
        return any(ancestor.module.is_stand_in for ancestor in self.lineage)


class Instance(Namespace):
    """An object of a class that the script or a stand-in defines."""

    __slots__ = ("cls",)

    def __init__(self, cls: Class, attributes: Dict):
        super().__init__(attributes)
        self.cls = cls


class Service(Table):
    """An object of a library whose methods lrviz computes itself, such as a parser or a file."""

    __slots__ = ("methods", "state")

    def __init__(self, methods: Mapping[str, Callable[[Any, Call], Any]], state: Any):
        super().__init__()
        self.methods = methods  # each gets the service as its first argument
        self.state = state  # such as the flags of a parser, or the path of a file


class Super(NamedTuple):
    """The result of `super()`."""

    instance: Any
    subclass: Class  # attributes are looked up in the classes that follow this one


class Series:
    """What a loop can go through without a list: a range, a loader, a progress bar around them."""

    __slots__ = ("count", "item", "source")

    def __init__(self, count: Any, item: Callable[[Any], Any], source: Any = None):
        self.count = count
        self.item = item  # gives the item of a round, which counts from 0
        self.source = source  # the object that it goes through


class Call:
    """The arguments of a call."""

    __slots__ = ("arguments", "code", "keywords", "place", "places", "unread")

    def __init__(self, arguments: Sequence[Any], keywords: Mapping[str, Any], place: Place | None):
        self.arguments = list(arguments)
        self.keywords = dict(keywords)
        self.place = place
        self.code: Place | None = None  # the call as it is written, even inside a stand-in
        self.places: dict[str, Written] = {}  # of the keywords that came from a ** dict
        self.unread: Unknown | None = None  # why there may be more arguments

    def get(self, position: int, name: str, default: Any = None) -> Any:
        """Give the argument that has this position, or else this name, or else `default`.

        If the call may have further arguments, an absent one is unknown instead. `name` is empty
        for an argument that cannot be passed by keyword.
        """
        if position < len(self.arguments):
            return self.arguments[position]
        return self.keywords.get(name, self.unread or default)

    def after(self, *first: Any) -> Call:
        """Copy the call with the arguments `first` put in front, as a method gets `self`."""
        call = Call((*first, *self.arguments), self.keywords, self.place)
        call.code = self.code
        call.places = self.places
        call.unread = self.unread
        return call

    def find_written(self, name: str) -> Written | None:
        """Find where a keyword was written: in the call, or in the ** dict that it came from."""
        if name in self.places or self.code is None:
            return self.places.get(name)
        for keyword in getattr(self.code.node, "keywords", ()):
            if keyword.arg == name:
                key = self.code.program.span(keyword).part(0, len(name))
                return Written(key, self.code.program.span(keyword.value))
        return None


class Native:
    """A function that lrviz computes itself. `function` takes the Interpreter and the Call."""

    __slots__ = ("function", "name")

    def __init__(self, name: str, function: Callable[[Any, Call], Any]):
        self.name = name
        self.function = function


class Bound:
    """A method, or a `functools.partial`: a function with some of its arguments."""

    __slots__ = ("arguments", "function", "keywords")

    def __init__(self, function: Any, *arguments: Any, keywords: Mapping[str, Any] | None = None):
        self.function = function
        self.arguments = arguments
        self.keywords = keywords or {}


class Foreign(Unknown):
    """Something from a library, or from code that lrviz does not enter. It is known by name."""

    __slots__ = ("call", "name", "owner")

    def __init__(self, name: str, place: Place | None, owner: Any = None, call: Call | None = None):
        super().__init__("", place)
        self.name = name[:_LONGEST_NAME]  # such as ultralytics.YOLO().train
        self.owner = owner  # what it is an attribute of, or the result of calling
        self.call = call  # the call that returned it
        if isinstance(owner, Unknown):
            self.within = owner.within

    @property
    def what(self) -> str:
        """Its name for a message: the last three parts, or the cause of an unknown owner."""
        if self.name.startswith(NAMELESS):
            return str(self.owner.what)
        parts = self.name.removeprefix("builtins.").split(".")
        return ".".join(parts[-3:])

    @property
    def is_object(self) -> bool:
        """Whether it is a module or was made by a class, so that it cannot be None."""
        if self.owner is None:
            return True
        if self.call is None:
            return False
        callee_name = self.name.rpartition(".")[2]
        return callee_name[:1].isupper()  # as the name of a class is

    @property
    def origin(self) -> Foreign:
        """The result of the first call in its chain: YOLO(…) for YOLO(…).to(…).train."""
        first = self
        link: Any = self
        while isinstance(link, Foreign):
            if link.call:
                first = link
            link = link.owner
        return first
