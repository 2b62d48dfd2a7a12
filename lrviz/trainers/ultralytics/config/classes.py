"""The `names` and `nc` of a data file, as `check_det_dataset` and `check_class_names` read them."""

from collections.abc import Mapping
from typing import NamedTuple

import yaml

from lrviz.config import Node
from lrviz.errors import MalformedError
from lrviz.source import Span
from lrviz.trainers.common import Problem, Tree
from lrviz.trainers.common.rules.launch_kinds import report_data_error, unusable_data
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.words import format_count, quote_value

_WRITE_LIST = "write a list, such as names: [car, person]"


class ClassList(NamedTuple):
    """The classes that the trainer takes from a data file."""

    total: int  # 0 if the trainer refuses the keys
    names: Mapping[int, str]  # empty unless the file lists them
    span: Span  # the key that gives the total
    problem: Problem | None = None


def read_classes(data: Tree, chosen: ChosenRelease, *, is_single_class: bool = False) -> ClassList:
    """Read the classes as the chosen release does, and say what it or an older one crashes on."""
    names = data.root.find("names")
    nc = data.root.find("nc")
    try:
        if names is None or names.value is None:
            classes = _read_without_names(data, chosen)
        elif isinstance(names.value, str) and chosen.release < releases.NAMES_AS_TEXT_REFUSED:
            classes = _read_text(names, chosen, is_single_class)
        else:
            classes = _read_names(names)
        if nc is not None:
            classes = _apply_nc(classes, nc, chosen)
    except MalformedError as error:
        problem = report_data_error(error, data.place("names"))
        return ClassList(0, {}, data.place("names"), problem)
    return classes


def _read_without_names(data: Tree, chosen: ChosenRelease) -> ClassList:
    """Take the count from `nc`, in a file whose `names` is absent or has no value."""
    names = data.root.find("names")
    nc = data.root.find("nc")
    if nc is None:
        message = "names has no value" if names else "the data file has neither names nor nc"
        raise MalformedError(message, _WRITE_LIST, data.place("names"))

    total = _parse_nc(nc)
    if total < 1:
        raise MalformedError(f"nc is {total}", "set it to the number of classes", nc.place)

    problem = None
    if isinstance(nc.value, float):
        problem = _report_nc_type(nc, total, chosen)
    if names is not None:
        remedy = "list the classes there, or delete names"
        error = MalformedError("names has no value", remedy, names.place)
        problem = _crash_before(releases.NAMES_MAY_BE_EMPTY, error, chosen) or problem
    return ClassList(total, {}, nc.place, problem)


def _read_text(names: Node, chosen: ChosenRelease, is_single_class: bool) -> ClassList:
    """Count the characters of a text that stands for the names, as older releases do."""
    total = len(names.value)
    if not total:
        raise MalformedError("names lists no class", _WRITE_LIST, names.place)
    if is_single_class and chosen.release >= releases.SINGLE_CLS_REPLACES_NAMES:
        return ClassList(total, {}, names.place)
    message = f"names is a text, and each of its characters counts as a class ({total:,} in all)"
    problem = unusable_data(names.place, message, _WRITE_LIST, blocks=False, when="in validation")
    return ClassList(total, {}, names.place, problem)


def _read_names(names: Node) -> ClassList:
    """Read a list of names, or a mapping from class numbers to names."""
    if not isinstance(names.value, list | dict):
        message = f"names is {quote_value(names.value)}, which is not a list"
        raise MalformedError(message, _WRITE_LIST, names.place)
    if not names.value:
        raise MalformedError("names lists no class", _WRITE_LIST, names.place)

    if isinstance(names.value, list):
        entries = dict(enumerate(names.value))
    else:
        entries = {_parse_class_number(key, node): node for key, node in names.value.items()}
        _check_numbering(entries)
    by_number = {number: str(node.plain()) for number, node in entries.items()}
    return ClassList(len(names.value), by_number, names.place)


def _parse_class_number(key: str, entry: Node) -> int:
    """Convert a key of `names` to a number. Its YAML type matters: 010 is 8, and '010' is 10."""
    written = entry.key_span.text if entry.key_span else key
    try:
        return int(yaml.safe_load(written))
    except (yaml.YAMLError, TypeError, ValueError, OverflowError):
        message = f"names has the key {quote_value(key)}, which is not a class number"
        remedy = "write the number first, as in 0: car"
        raise MalformedError(message, remedy, entry.place) from None


def _check_numbering(entries: Mapping[int, Node]) -> None:
    """Refuse class numbers that do not start at 0, or that leave a gap."""
    last = len(entries) - 1
    if 0 not in entries:
        wrong_number = min(entries)
        message = f"the classes in names are numbered from {wrong_number}, and not from 0"
    elif max(entries) > last:
        wrong_number = min(number for number in entries if number > last)
        missing = min(number for number in range(last + 1) if number not in entries)
        message = f"names has a class {wrong_number}, but no class {missing}"
    else:
        return
    remedy = f"number the classes from 0 to {last}, here and in the label files"
    raise MalformedError(message, remedy, entries[wrong_number].place)


def _apply_nc(classes: ClassList, nc: Node, chosen: ChosenRelease) -> ClassList:
    """Check that `nc` agrees with the classes, and that the release accepts its type."""
    stated = _parse_nc(nc)
    if stated != classes.total and classes.names:
        message = f"nc is {stated}, but names lists {format_count(classes.total, 'name')}"
        raise MalformedError(message, "delete nc, which the names imply", nc.place)
    if stated != classes.total:
        raise MalformedError("names is a text, and not a list", _WRITE_LIST, classes.span)
    if isinstance(nc.value, str):
        problem = _report_nc_type(nc, stated, chosen)
        return classes._replace(problem=classes.problem or problem)
    return classes


def _parse_nc(nc: Node) -> int:
    """Convert `nc` to a whole number, as the most lenient releases do."""
    if isinstance(nc.value, int):
        return int(nc.value)
    try:
        number = float(nc.value)
    except (TypeError, ValueError):
        number = None
    if number is not None and number.is_integer():
        return int(number)

    if nc.value is None:
        message = "nc has no value"
    else:
        message = f"nc is {quote_value(nc.plain())}, which is not a whole number"
    remedy = "set it to the number of classes, or delete it if names lists them"
    raise MalformedError(message, remedy, nc.place)


def _report_nc_type(nc: Node, total: int, chosen: ChosenRelease) -> Problem | None:
    """Report an `nc` such as '2' or 2.0, which only newer releases convert."""
    kind = "a text" if isinstance(nc.value, str) else "a decimal number"
    error = MalformedError(f"nc is {kind}, and not an integer", f"write nc: {total}", nc.place)
    return _crash_before(releases.NC_IS_CONVERTED, error, chosen)


def _crash_before(
    change: releases.Release, error: MalformedError, chosen: ChosenRelease
) -> Problem | None:
    """Handle an error that only the releases before `change` have.

    Raise it if the simulated release is one of them. Return it as a conditional crash if another
    possible release is, and None if none is.
    """
    if chosen.release < change:
        raise error
    if chosen.possible.first >= change:
        return None
    assert error.span, "each error of the classes points at its key"
    return report_data_error(
        error, error.span, blocks=False, depends_on=chosen.condition_before(change)
    )
