"""Reads and writes `owner.name`."""

from pathlib import PurePath
from typing import Any

from lrviz.workspace.tracing.arithmetic import METHODS, PATH_PARTS
from lrviz.workspace.tracing.containers import (
    DICT_METHODS,
    LIST_METHODS,
    load_entry,
    require,
    store_entry,
    write_unseen,
)
from lrviz.workspace.tracing.files import PATH_METHODS
from lrviz.workspace.tracing.interpreter import Interpreter
from lrviz.workspace.tracing.modules import get_foreign, get_member, resolve
from lrviz.workspace.tracing.objects import (
    MISSING,
    NAMELESS,
    Bound,
    Call,
    Class,
    Dict,
    Foreign,
    Function,
    Instance,
    List,
    Module,
    Namespace,
    Native,
    Section,
    Service,
    Super,
)
from lrviz.workspace.tracing.terms import Choice, Operation, Term, Unknown, map_choices
from lrviz.workspace.tracing.values import SCALARS, apply, find_method, length


def get_attribute(run: Interpreter, owner: Any, name: str) -> Any:
    return require(run, find_attribute(run, owner, name), "AttributeError", owner, name)


def find_attribute(run: Interpreter, owner: Any, name: str) -> Any:
    """Give an attribute, or MISSING where the object is sure to lack it."""
    if isinstance(owner, Foreign):
        return get_foreign(run, owner, name)
    if isinstance(owner, Dict):
        return _find_in_dict(run, owner, name)
    if type(owner) is Instance:
        return _find_in_instance(run, owner, name)
    if type(owner) is Namespace:
        if name == "__dict__":
            return view_attributes(run, owner)
        others = owner.others if owner.others is MISSING else owner.others.derived()
        return load_entry(run, owner.attributes, name, others)
    if type(owner) is Choice:
        return run.for_each_choice(owner, lambda each: find_attribute(run, each, name))
    if type(owner) is Module:
        return get_member(run, owner, name)
    if type(owner) is Class:
        return _find_in_classes(run, owner.lineage, name, owner)
    if type(owner) is Super:
        instance = owner.instance
        lineage = instance.of.lineage if type(instance) is Instance else owner.after.lineage
        later = lineage[lineage.index(owner.after) + 1 :] if owner.after in lineage else []
        return _find_in_classes(run, later, name, instance)
    if type(owner) is Service and name in owner.methods:
        return Bound(Native(name, owner.methods[name]), owner)
    if type(owner) is List and name in LIST_METHODS and not owner.is_set:
        return Bound(Native(name, LIST_METHODS[name]), owner)
    if type(owner) is Operation and name in LIST_METHODS and name != "copy":
        write_unseen(run, owner, name, None)
    if name == "__len__":
        return Native(name, lambda run, call: length(run, owner))
    is_plain = isinstance(owner, (*SCALARS, tuple, List, Term)) and not isinstance(owner, Unknown)
    if (
        is_plain
        and owner is not None
        and (found := _find_in_plain(run, owner, name)) is not MISSING
    ):
        return found
    if isinstance(owner, SCALARS) and not (isinstance(owner, PurePath) or hasattr(owner, name)):
        return MISSING
    return _find_unknown(run, owner, name)


def _find_in_plain(run: Interpreter, owner: Any, name: str) -> Any:
    """Give a method of a text, a path or a tuple."""
    if isinstance(owner, PurePath | Term):
        if name in PATH_PARTS:
            return apply(run, PATH_PARTS[name], owner)
        if name in PATH_METHODS:
            return Bound(Native(name, PATH_METHODS[name]), owner)
    if name not in METHODS or (not isinstance(owner, Term | List) and not hasattr(owner, name)):
        return MISSING
    return Native(name, lambda run, call: call_pure(run, METHODS[name], call.after(owner)))


def call_pure(run: Interpreter, function: Any, call: Call) -> Any:
    if call.unread:
        return call.unread.derived()
    if not call.keywords:
        return apply(run, function, *call.arguments)
    names = list(call.keywords)
    count = len(call.arguments)

    def with_keywords(*values: Any) -> Any:
        return function(*values[:count], **dict(zip(names, values[count:], strict=True)))

    return apply(run, with_keywords, *call.arguments, *call.keywords.values())


def _find_unknown(run: Interpreter, owner: Any, name: str) -> Foreign:
    unknown = owner if isinstance(owner, Unknown) else run.unknown(f"the attribute {name}", owner)
    return Foreign(f"{NAMELESS}.{name}", unknown.place, unknown)


def _find_in_dict(run: Interpreter, owner: Dict, name: str) -> Any:
    if name == "__dict__":
        return view_attributes(run, owner)
    if type(owner) is Section and owner.path == () and name in run.world.config_attributes:
        return run.world.config_attributes[name](run, owner)
    if name in DICT_METHODS:
        return Bound(Native(name, DICT_METHODS[name]), owner)
    if owner.has_attributes and not hasattr(dict, name):
        return load_entry(run, owner, name)
    return _find_unknown(run, owner, name) if hasattr(dict, name) else MISSING


def view_attributes(run: Interpreter, owner: Any) -> Any:
    """Give `vars(owner)`. A write to it changes the owner."""
    if type(owner) is Choice:
        return run.for_each_choice(owner, lambda each: view_attributes(run, each))
    if isinstance(owner, Dict):
        return owner
    if not isinstance(owner, Namespace) or owner.others is not MISSING:
        return run.unknown("the attributes of this object", owner)
    return owner.attributes


def _find_in_instance(run: Interpreter, owner: Instance, name: str) -> Any:
    if name == "__dict__":
        return owner.attributes
    if name == "__class__":
        return owner.of
    own = run.load(owner.attributes, name)
    if own is not MISSING and type(own) is not Choice:
        return own
    return map_choices(
        own,
        lambda each: (
            _find_in_classes(run, owner.of.lineage, name, owner) if each is MISSING else each
        ),
    )


def _find_in_classes(run: Interpreter, classes: list[Class], name: str, owner: Any) -> Any:
    """Look a name up in classes, on behalf of an instance or a class."""
    for each in classes:
        value = run.load(each, name)
        if value is not MISSING:
            return map_choices(value, lambda side: _bind(run, resolve(run, side), owner))
    if name == "__init__" and not getattr(owner, "foreign_base", None):
        return Native(name, lambda run, call: None)
    if type(owner) is Instance:
        if not name.startswith("__") and (fallback := find_method(run, owner, "__getattr__")):
            return run.call(fallback, Call([name], {}, run.place))
        if not owner.of.has_stand_in and not name.startswith("__"):
            return MISSING
    if type(owner) is Class and name == "__name__":
        return owner.code.name
    return _find_unknown(run, owner, name)


def _bind(run: Interpreter, value: Any, owner: Any) -> Any:
    if type(value) is not Function or value.kind == "staticmethod":
        return value
    if value.kind == "classmethod":
        return Bound(value, owner.of if type(owner) is Instance else owner)
    if type(owner) is Class:
        return value
    if value.kind == "property":
        return run.call(value, Call([owner], {}, run.place))
    return Bound(value, owner)


def set_attribute(run: Interpreter, owner: Any, name: str, value: Any) -> None:
    """Set an attribute, or delete it if `value` is MISSING."""
    if type(owner) is Choice:
        run.for_each_choice(owner, lambda each: set_attribute(run, each, name, value))
    elif isinstance(owner, Dict):
        store_entry(run, owner, name, value)
    elif type(owner) is Namespace:
        store_entry(run, owner.attributes, name, value)
    elif type(owner) is Instance:
        method = find_method(run, owner, name)
        if method and type(method.function) is Function and method.function.setter:
            run.call(method.function.setter, Call([owner, value], {}, run.place))
        elif name == "__dict__" or find_method(run, owner, "__setattr__"):
            run.lose(owner, run.unknown("how this class sets its attributes"))
        else:
            _note_edit(run, owner, name)
            store_entry(run, owner.attributes, name, value)
    elif type(owner) is Class:
        run.store(owner, name, value)
    elif type(owner) is Module:
        run.store(owner.frame, name, value)
    else:
        write_unseen(run, owner, name, value)


def _note_edit(run: Interpreter, owner: Instance, name: str) -> None:
    """Tell a stand-in that the script changes one of its attributes, which may void a formula."""
    if run.frame.module.is_stand_in or name not in owner.attributes.entries:
        return
    if owner.of.has_stand_in and (note := find_method(run, owner, "_note_edit")):
        run.call(note, Call((), {}, run.place))
