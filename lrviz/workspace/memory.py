"""Remembers what was read from the disk, for the length of one call of lrviz."""

from collections.abc import Callable
from functools import cache
from typing import ParamSpec, TypeVar, cast

P = ParamSpec("P")
R = TypeVar("R")

_CLEAR_FUNCTIONS: list[Callable[[], None]] = []


def remember(read: Callable[P, R]) -> Callable[P, R]:
    """Keep a function's results until the next call of lrviz, so an audit reads a file once."""
    cached = cache(read)
    _CLEAR_FUNCTIONS.append(cached.cache_clear)
    return cast(Callable[P, R], cached)


def forget_files() -> None:
    """Drop all that is remembered. Each call of lrviz starts with this, as files may change."""
    for clear in _CLEAR_FUNCTIONS:
        clear()
