"""Reads and writes `owner.name`."""

from pathlib import PurePath
from typing import Any

from lrviz.workspace.tracing.arithmetic import METHODS, PATH_PARTS
from lrviz.workspace.tracing.containers import (
    DICT_METHODS,
    LIST_METHODS,
    load_entry,
    require_present,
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
from lrviz.workspace.tracing.values import SCALARS, apply, find_method, get_length


def get_attribute(interpreter: Interpreter, owner: Any, name: str) -> Any:
    """Give `owner.name`. The script fails with AttributeError in the branches that lack it."""
    return require_present(
        interpreter, find_attribute(interpreter, owner, name), "AttributeError", owner, name
    )


def find_attribute(interpreter: Interpreter, owner: Any, name: str) -> Any:
    """Give `owner.name` for any value of the script, or MISSING where it is sure to lack that."""
    if isinstance(owner, Foreign):
        return get_foreign(interpreter, owner, name)
    if isinstance(owner, Dict):
        return _find_in_dict(interpreter, owner, name)
    if type(owner) is Instance:
        return _find_in_instance(interpreter, owner, name)
    if type(owner) is Namespace:
        return _find_in_namespace(interpreter, owner, name)
    if type(owner) is Choice:
        return interpreter.for_each_choice(
            owner, lambda side: find_attribute(interpreter, side, name)
        )
    if type(owner) is Module:
        return get_member(interpreter, owner, name)
    if type(owner) is Class:
        return _find_in_classes(interpreter, owner.lineage, name, owner)
    if type(owner) is Super:
        return _find_in_classes(interpreter, _list_later_classes(owner), name, owner.instance)
    if type(owner) is Service and name in owner.methods:
        return Bound(Native(name, owner.methods[name]), owner)
    return _find_in_builtin(interpreter, owner, name)


def _find_in_namespace(interpreter: Interpreter, owner: Namespace, name: str) -> Any:
    """Give an attribute of an object such as argparse's result, or MISSING if it lacks it."""
    if name == "__dict__":
        return view_attributes(interpreter, owner)
    default = MISSING if owner.others is MISSING else owner.others.derive()
    return load_entry(interpreter, owner.attributes, name, default)


def _list_later_classes(proxy: Super) -> list[Class]:
    """List the classes in which the result of `super()` looks for an attribute, in order."""
    if type(proxy.instance) is Instance:
        lineage = proxy.instance.cls.lineage
    else:
        lineage = proxy.subclass.lineage
    if proxy.subclass not in lineage:
        return []
    return lineage[lineage.index(proxy.subclass) + 1 :]


def _find_in_builtin(interpreter: Interpreter, owner: Any, name: str) -> Any:
    """Give an attribute of a list, a text, a number, a path or a term.

    It is MISSING if a known value lacks it, and unknown if lrviz does not support it.
    """
    if type(owner) is List and name in LIST_METHODS and not owner.is_set:
        return Bound(Native(name, LIST_METHODS[name]), owner)
    if type(owner) is Operation and name in LIST_METHODS and name != "copy":
        # The method changes a list that a formula gives.
        write_unseen(interpreter, owner, name, None)
    if name == "__len__":
        return Native(name, lambda interpreter, call: get_length(interpreter, owner))
    is_plain = isinstance(owner, (*SCALARS, tuple, List, Term)) and not isinstance(owner, Unknown)
    if is_plain and owner is not None:
        attribute = _find_in_plain(interpreter, owner, name)
        if attribute is not MISSING:
            return attribute
    # A real path has more attributes than the PurePath that stands for it.
    if isinstance(owner, SCALARS) and not isinstance(owner, PurePath) and not hasattr(owner, name):
        return MISSING
    return _make_unknown_attribute(interpreter, owner, name)


def _find_in_plain(interpreter: Interpreter, owner: Any, name: str) -> Any:
    """Give a supported attribute of a text, a path, a sequence or a term, or else MISSING."""
    if isinstance(owner, PurePath | Term):
        if name in PATH_PARTS:
            return apply(interpreter, PATH_PARTS[name], owner)
        if name in PATH_METHODS:
            return Bound(Native(name, PATH_METHODS[name]), owner)
    if name not in METHODS:
        return MISSING
    if not isinstance(owner, Term | List) and not hasattr(owner, name):
        return MISSING
    return Native(
        name, lambda interpreter, call: call_pure(interpreter, METHODS[name], call.after(owner))
    )


def call_pure(interpreter: Interpreter, function: Any, call: Call) -> Any:
    """Apply a pure Python function to the arguments and keywords of a script's call."""
    if call.unread:
        return call.unread.derive()
    if not call.keywords:
        return apply(interpreter, function, *call.arguments)
    keyword_names = list(call.keywords)
    positional_count = len(call.arguments)

    def call_with_keywords(*values: Any) -> Any:
        keywords = dict(zip(keyword_names, values[positional_count:], strict=True))
        return function(*values[:positional_count], **keywords)

    return apply(interpreter, call_with_keywords, *call.arguments, *call.keywords.values())


def _make_unknown_attribute(interpreter: Interpreter, owner: Any, name: str) -> Foreign:
    """Make the value of an attribute that lrviz cannot follow. It is known only by its name."""
    unknown = (
        owner if isinstance(owner, Unknown) else interpreter.unknown(f"the attribute {name}", owner)
    )
    return Foreign(f"{NAMELESS}.{name}", unknown.place, unknown)


def _find_in_dict(interpreter: Interpreter, owner: Dict, name: str) -> Any:
    """Give `owner.name` for a dict: a method, or an entry if it is like an EasyDict.

    The result is MISSING if there is no such attribute.
    """
    if name == "__dict__":
        return view_attributes(interpreter, owner)
    # The section with the empty path is the whole config.
    if type(owner) is Section and owner.path == () and name in interpreter.world.config_attributes:
        return interpreter.world.config_attributes[name](interpreter, owner)
    if name in DICT_METHODS:
        return Bound(Native(name, DICT_METHODS[name]), owner)
    if hasattr(dict, name):
        return _make_unknown_attribute(interpreter, owner, name)
    return load_entry(interpreter, owner, name) if owner.has_attributes else MISSING


def view_attributes(interpreter: Interpreter, owner: Any) -> Any:
    """Give `vars(owner)`. A write to it changes the owner."""
    if type(owner) is Choice:
        return interpreter.for_each_choice(owner, lambda side: view_attributes(interpreter, side))
    if isinstance(owner, Dict):
        return owner
    if not isinstance(owner, Namespace) or owner.others is not MISSING:
        return interpreter.unknown("the attributes of this object", owner)
    return owner.attributes


def _find_in_instance(interpreter: Interpreter, owner: Instance, name: str) -> Any:
    """Give an attribute of an instance, or else that of its class. MISSING if neither has it."""
    if name == "__dict__":
        return owner.attributes
    if name == "__class__":
        return owner.cls
    value = interpreter.load(owner.attributes, name)
    if value is not MISSING and type(value) is not Choice:
        return value

    def fall_back_on_class(side: Any) -> Any:
        if side is MISSING:
            return _find_in_classes(interpreter, owner.cls.lineage, name, owner)
        return side

    return map_choices(value, fall_back_on_class)


def _find_in_classes(interpreter: Interpreter, classes: list[Class], name: str, owner: Any) -> Any:
    """Give an attribute from the first of the classes that has it, bound to `owner`.

    `owner` is the instance or the class that is asked. If no class has the name, the result is
    MISSING, or unknown where a library or Python itself may supply it.
    """
    for cls in classes:
        value = interpreter.load(cls, name)
        if value is not MISSING:
            return map_choices(
                value, lambda side: _bind_member(interpreter, resolve(interpreter, side), owner)
            )
    if name == "__init__" and not getattr(owner, "foreign_base", None):
        return Native(name, lambda interpreter, call: None)  # that of `object`, which does nothing
    if type(owner) is Instance and not name.startswith("__"):
        if fallback := find_method(interpreter, owner, "__getattr__"):
            return interpreter.call(fallback, Call([name], {}, interpreter.place))
        if not owner.cls.has_stand_in:
            return MISSING
    if type(owner) is Class and name == "__name__":
        return owner.code.name
    return _make_unknown_attribute(interpreter, owner, name)


def _bind_member(interpreter: Interpreter, member: Any, owner: Any) -> Any:
    """Give a class's member as the instance or class `owner` sees it.

    A method gets its first argument, and a property is called. Any other member stays as it is.
    """
    if type(member) is not Function or member.kind == "staticmethod":
        return member
    if member.kind == "classmethod":
        return Bound(member, owner.cls if type(owner) is Instance else owner)
    if type(owner) is Class:
        return member
    if member.kind == "property":
        return interpreter.call(member, Call([owner], {}, interpreter.place))
    return Bound(member, owner)


def set_attribute(interpreter: Interpreter, owner: Any, name: str, value: Any) -> None:
    """Set `owner.name` to a value, or delete it if `value` is MISSING."""
    if type(owner) is Choice:
        interpreter.for_each_choice(
            owner, lambda side: set_attribute(interpreter, side, name, value)
        )
    elif isinstance(owner, Dict):
        store_entry(interpreter, owner, name, value)
    elif type(owner) is Namespace:
        store_entry(interpreter, owner.attributes, name, value)
    elif type(owner) is Instance:
        _set_in_instance(interpreter, owner, name, value)
    elif type(owner) is Class:
        interpreter.store(owner, name, value)
    elif type(owner) is Module:
        interpreter.store(owner.frame, name, value)
    else:
        write_unseen(interpreter, owner, name, value)


def _set_in_instance(interpreter: Interpreter, owner: Instance, name: str, value: Any) -> None:
    """Set an attribute of an instance, through the setter of a property if it has one."""
    member = find_method(interpreter, owner, name)
    if member and type(member.function) is Function and member.function.setter:
        interpreter.call(member.function.setter, Call([owner, value], {}, interpreter.place))
    elif name == "__dict__" or find_method(interpreter, owner, "__setattr__"):
        interpreter.lose(owner, interpreter.unknown("how this class sets its attributes"))
    else:
        _note_edit(interpreter, owner, name)
        store_entry(interpreter, owner.attributes, name, value)


def _note_edit(interpreter: Interpreter, owner: Instance, name: str) -> None:
    """Tell an object of a library's class that the script changes its attribute `name`.

    A scheduler, for example, can then no longer compute its rate by a closed formula.
    """
    if interpreter.frame.module.is_stand_in or name not in owner.attributes.entries:
        return
    if owner.cls.has_stand_in and (note := find_method(interpreter, owner, "_note_edit")):
        interpreter.call(note, Call((), {}, interpreter.place))
