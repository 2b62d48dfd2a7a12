"""`lr_step` and `gpus` are text that the scripts split at commas. These read what was meant."""

import re
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common.config.reader import Flaw, as_number


def as_milestones(node: Node | None) -> tuple[Any, Flaw | None]:
    value = node and _typed(node)
    is_text = isinstance(value, str) and value.isascii()
    if is_text and all(as_number(part) is not None for part in str(value).split(",")):
        return value, None
    parts = _items(value)
    is_plain = parts and all(as_number(part) is not None for part in parts)
    return ",".join(parts) if is_plain else None, Flaw.TYPE


def as_devices(value: Any) -> tuple[Any, Flaw | None]:
    if isinstance(value, str) and re.fullmatch(r" *[-+]?\d+ *(, *[-+]?\d+ *)*", value):
        return value, None
    parts = _items(value)
    # `gpus: 4` could be the fifth device or four of them.
    is_ambiguous = isinstance(value, int) and value > 1
    is_plain = parts and all(map(str.isdigit, parts)) and not is_ambiguous
    return ",".join(parts) if is_plain else None, Flaw.TYPE


def _typed(node: Node) -> Any:
    """The value, but with the digits that were typed where YAML reads 045 as 37 or 4:6 as 246."""
    if isinstance(node.value, list):
        return [_typed(item) for item in node.value]
    is_misread = isinstance(node.value, int) and re.fullmatch(r"0\d+|[\d:]+:\d+", node.span.text)
    return [node.span.text] if is_misread else node.plain()


def _items(value: Any) -> list[str]:
    if isinstance(value, list):
        return [part for item in value for part in _items(item)]
    return [part for part in re.split(r"[,;\s]+", str(value).strip("[]()")) if part]
