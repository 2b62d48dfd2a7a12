"""How numbers, lists and users' text are written in every message."""

from collections.abc import Iterable
from typing import Any

_LONGEST_QUOTE = 60


def format_rate(value: float) -> str:
    """A learning rate to four digits: 3e-4, 3.378e-8, 12."""
    mantissa, _, exponent = f"{value:.3e}".partition("e")
    if not exponent or 0 <= int(exponent) < 4:
        return f"{value:.4g}"
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def format_number(value: float) -> str:
    """A count with separators, or a fraction to six digits: 74,240, 4.83."""
    return f"{int(value):,}" if abs(value) < 1e16 and value == int(value) else f"{value:g}"


def format_literal(value: Any) -> str:
    """A number, a text or a list of them, spelled so that every config format reads it back."""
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
    return f"{mantissa}{'' if '.' in mantissa else '.0'}e{exponent}"


def round_proposal(value: float) -> float:
    """To the three digits that a proposed value needs."""
    return float(f"{value:.3g}")


def format_proposal(value: float) -> str:
    """A new value in a remedy: in decimals, as configs have their rates, unless it is tiny."""
    return repr(value) if abs(value) >= 1e-4 else format_literal(value)


def format_count(amount: float, noun: str) -> str:
    return f"{format_number(amount)} {noun}" + ("" if amount == 1 else "s")


def join_words(items: Iterable[str], last: str = "and") -> str:
    *head, tail = items
    return f"{', '.join(head)} {last} {tail}" if head else tail


def shorten(text: str, width: int = _LONGEST_QUOTE) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quote_value(value: object) -> str:
    return shorten(repr(value))


def make_printable(text: str) -> str:
    """Users' text on one line, with whatever could steer a terminal spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _spelled(char) for char in text)


def _spelled(char: str) -> str:
    is_undecoded_byte = "\udc80" <= char <= "\udcff"
    return "\ufffd" if is_undecoded_byte else ascii(char)[1:-1]


def short_key(key: str) -> str:
    """A dotted key as messages name it: its last name, with any list index."""
    section, _, name = key.rpartition(".")
    return f"{short_key(section)}.{name}" if name.isdigit() and section else name


def find_intended_name(name: str, known: Iterable[str]) -> str:
    """The known name that `name` is probably a misspelling of, or ''."""
    from difflib import get_close_matches

    by_spelling = {_spelling(candidate): candidate for candidate in known}
    words = {*filter(None, _spelling(name).split("_"))}
    matches = get_close_matches(_spelling(name[:80]), by_spelling, n=1, cutoff=0.84)
    # A known name with a further word, such as EVAL_BATCH_SIZE_PER_GPU, is another key.
    is_slip = matches and not {*matches[0].split("_")} < words
    return by_spelling[matches[0]] if is_slip else ""


def _spelling(name: str) -> str:
    return name.lower().replace("-", "_")
