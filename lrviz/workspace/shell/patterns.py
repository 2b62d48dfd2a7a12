"""The shell's glob patterns, as `case`, `[[ … ]]` and `${name%pattern}` apply them to text."""

import re
from fnmatch import fnmatchcase

from lrviz.workspace.command import has_unknown

# A character class such as [[:digit:]], or an extended glob such as @(a|b).
_UNSUPPORTED = re.compile(r"\[:|[@!+*?]\(")


def match_pattern(text: str, pattern: str) -> bool | None:
    """Tell whether a whole text matches a shell pattern. Returns None if lrviz cannot tell."""
    if pattern == "*":
        return True
    if has_unknown(text + pattern) or _UNSUPPORTED.search(pattern):
        return None
    return fnmatchcase(text, pattern.replace("[^", "[!"))


def trim_pattern(text: str, pattern: str, symbol: str) -> str:
    """Remove the start (`#`) or the end (`%`) of a text that matches a pattern, if one does.

    A single `symbol` removes the shortest match, and a doubled one the longest.
    """
    is_from_start = symbol in ("#", "##")
    sizes = range(len(text) + 1)
    if symbol in ("##", "%%"):
        sizes = sizes[::-1]
    for size in sizes:
        if is_from_start:
            if match_pattern(text[:size], pattern):
                return text[size:]
        elif match_pattern(text[len(text) - size :], pattern):
            return text[: len(text) - size]
    return text
