"""`lr_step` and `gpus` are text that the scripts split at commas. These read them in any form."""

import re
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common.config.reader import Flaw, as_number


def as_milestones(node: Node | None) -> tuple[Any, Flaw | None]:
    """Read lr_step. Return it as text such as "45,52", and Flaw.TYPE if the trainer crashes on it.

    A form such as [45, 52] has that flaw, but still gives the text. If the numbers are not clear,
    the text is None.
    """
    value = _read_as_typed(node) if node else None
    if isinstance(value, str) and value.isascii() and _are_numbers(value.split(",")):
        return value, None
    parts = _split_items(value)
    if parts and _are_numbers(parts):
        return ",".join(parts), Flaw.TYPE
    return None, Flaw.TYPE


def as_devices(value: Any) -> tuple[Any, Flaw | None]:
    """Read `gpus`. Return it as text such as "0,1", and Flaw.TYPE if the trainer crashes on it.

    A form such as [0, 1] has that flaw, but still gives the text. If the ids are not clear, the
    text is None.
    """
    if isinstance(value, str) and re.fullmatch(r" *[-+]?\d+ *(, *[-+]?\d+ *)*", value):
        return value, None
    parts = _split_items(value)
    # `gpus: 4` could be the fifth device or four of them.
    is_ambiguous = isinstance(value, int) and value > 1
    if parts and all(map(str.isdigit, parts)) and not is_ambiguous:
        return ",".join(parts), Flaw.TYPE
    return None, Flaw.TYPE


def _are_numbers(texts: list[str]) -> bool:
    """Tell whether every text spells a finite number."""
    return all(as_number(text) is not None for text in texts)


def _read_as_typed(node: Node) -> Any:
    """Return a node's value, but with the typed text where YAML reads 045 as 37 or 4:6 as 246.

    That text is put in a list, so that it is not taken for a quoted string.
    """
    if isinstance(node.value, list):
        return [_read_as_typed(item) for item in node.value]
    if isinstance(node.value, int) and re.fullmatch(r"0\d+|[\d:]+:\d+", node.span.text):
        return [node.span.text]
    return node.plain()


def _split_items(value: Any) -> list[str]:
    """Split a value into the texts of its items: [4, 6], "(4; 6)" and "4 6" give ["4", "6"]."""
    if isinstance(value, list):
        return [part for item in value for part in _split_items(item)]
    return [part for part in re.split(r"[,;\s]+", str(value).strip("[]()")) if part]
