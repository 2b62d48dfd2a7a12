"""How numbers, lists and users' text are written in every message."""

from collections.abc import Iterable
from typing import Any

_LONGEST_QUOTE = 60
_LONGEST_COMPARED_NAME = 80  # comparing takes quadratic time
_LEAST_SIMILARITY = 0.84  # of a typo to its name, as difflib measures it


def format_rate(value: float) -> str:
    """Write a learning rate to four digits: 3e-4, 3.378e-8, 12."""
    mantissa, _, exponent = f"{value:.3e}".partition("e")
    if not exponent or 0 <= int(exponent) < 4:  # inf and nan, or from 1 to 9999
        return f"{value:.4g}"
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def format_number(value: float) -> str:
    """Write a count with separators, or a fraction to six digits: 74,240, 4.83."""
    is_exact_integer = abs(value) < 1e16 and value == int(value)  # larger floats skip integers
    return f"{int(value):,}" if is_exact_integer else f"{value:g}"


def format_literal(value: Any) -> str:
    """Write a number, a text or a list of them so that every config format reads it back."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, bool | str | None):
        return repr(value)
    if value == int(value):
        return str(int(value))
    if abs(value) >= 0.01:
        return repr(value)
    from decimal import Decimal

    mantissa, exponent = f"{Decimal(repr(value)):e}".split("e")
    if "." not in mantissa:
        mantissa += ".0"  # YAML reads 1e-3 as text
    return f"{mantissa}e{exponent}"


def round_proposal(value: float) -> float:
    """Round a value to the three significant digits that a remedy proposes."""
    return float(f"{value:.3g}")


def format_proposal(value: float) -> str:
    """Write a remedy's new value in decimals, as configs have their rates, unless it is tiny."""
    return repr(value) if abs(value) >= 1e-4 else format_literal(value)


def format_count(amount: float, noun: str) -> str:
    """Write an amount with its noun: "1 file", "2,000 files"."""
    return f"{format_number(amount)} {noun}" + ("" if amount == 1 else "s")


def join_words(items: Iterable[str], last: str = "and") -> str:
    """Join one or more items as "a, b and c". `last` is the word before the last one."""
    *head, tail = items
    return f"{', '.join(head)} {last} {tail}" if head else tail


def shorten(text: str, width: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quote_value(value: object) -> str:
    return shorten(repr(value))


def make_printable(text: str) -> str:
    """Put users' text on one line, and escape whatever could steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _escape_character(char) for char in text)


def _escape_character(char: str) -> str:
    """Write a character as a Python escape, or an undecoded byte as the replacement character."""
    is_undecoded_byte = "\udc80" <= char <= "\udcff"
    return "\ufffd" if is_undecoded_byte else ascii(char)[1:-1]


def short_key(key: str) -> str:
    """Shorten a dotted key to its last name, with any list index: "a.b.0" becomes "b.0"."""
    section, _, name = key.rpartition(".")
    return f"{short_key(section)}.{name}" if name.isdigit() and section else name


def find_intended_name(name: str, known: Iterable[str]) -> str:
    """Return the known name that `name` is probably a misspelling of, or ''."""
    from difflib import get_close_matches

    by_spelling = {_normalise_name(candidate): candidate for candidate in known}
    spelling = _normalise_name(name[:_LONGEST_COMPARED_NAME])
    matches = get_close_matches(spelling, by_spelling, n=1, cutoff=_LEAST_SIMILARITY)
    if not matches:
        return ""
    closest = matches[0]
    # A known name with a further word, such as EVAL_BATCH_SIZE_PER_GPU, is another key.
    words = set(_normalise_name(name).split("_")) - {""}
    if set(closest.split("_")) < words:
        return ""
    return by_spelling[closest]


def _normalise_name(name: str) -> str:
    return name.lower().replace("-", "_")
