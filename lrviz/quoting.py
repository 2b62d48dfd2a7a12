"""How the words of a command are written for a shell."""

import re
import shlex
from collections.abc import Iterable

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


def shell_line(words: Iterable[str]) -> str:
    """Join words into a line that a shell splits into the same words and variables."""
    return " ".join(map(shell_word, words))


def shell_word(word: str) -> str:
    """Quote a word for a shell, which takes NAME=value for a variable only if NAME is bare."""
    if name := ASSIGNMENT.match(word):
        value = word[name.end() :]
        return name[0] + shlex.quote(value) if value else word
    return shlex.quote(word)


def printable_line(words: Iterable[str]) -> str:
    """Join words into a line that is safe to print, and that bash reads back unchanged."""
    return "".join(char if char.isprintable() else _escape(char) for char in shell_line(words))


def _escape(char: str) -> str:
    """Spell an unprintable character, in a single-quoted word, as bytes in bash's $'…' quotes.

    The word's own quotes are closed before it and opened again after it.
    """
    octets = char.encode(errors="surrogateescape")
    return "'$'" + "".join(f"\\x{octet:02x}" for octet in octets) + "''"
