"""Respells Python 2 so that `ast` can parse it. Every statement stays on its line."""

import re

_TEXT = "|".join(
    rf"{quote * 3}(?:\\.|[^\\])*?{quote * 3}|{quote}(?:\\.|[^\\{quote}\n])*{quote}"
    for quote in "'\""
)
# Comments and texts come first, so that nothing inside them is taken for code.
_TOKEN = re.compile(
    rf"(?P<kept>#[^\n]*|{_TEXT})"
    r"|(?P<indent>^[ \t]*\t[ \t]*)"
    r"|(?P<print>(?<![\w.])print\b(?:[ \t]*>>|(?![ \t]*[(=.,)])))"
    r"|(?P<keyword>\b(?:except|raise)\b)"
    r"|(?P<prefix>\b[uU](?=[rR]['\"]))"
    r"|(?P<number>(?<![\w.])(?<![\d.][eE][-+])(?:0[xX][\da-fA-F]+|\d+)[lL]?(?![\w.]))"
    r"|<>|[][(){}`,:\n]",
    re.MULTILINE | re.DOTALL,
)
_CAUGHT_AS = {"except": " as ", "raise": ";"}  # for the comma after the exception's class


def respell(code: str) -> str:
    """Rewrite Python 2 code so that Python 3 parses it. The result is for reading, not running.

    A print statement becomes a tuple of what it prints, so its calls are still there.
    """
    depth = 0  # of brackets
    keyword = ""  # "except" or "raise", while inside such a clause
    is_in_backticks = False

    def replace(token: re.Match[str]) -> str:
        nonlocal depth, keyword, is_in_backticks
        text = token[0]
        if token["indent"]:
            return text.expandtabs()
        if token["print"]:
            return "0,".ljust(len(text))
        if token["prefix"]:
            return " "
        if token["number"]:
            return _respell_number(text)
        if text == "`":
            is_in_backticks = not is_in_backticks
            return " repr(" if is_in_backticks else ")"
        if text == "," and keyword and not depth:
            return _CAUGHT_AS[keyword]
        if token["keyword"]:
            keyword = text
        elif text in (":", "\n") and not depth:
            keyword = ""
        elif text in ("(", "[", "{"):
            depth += 1
        elif text in (")", "]", "}"):
            depth -= 1
        return "!=" if text == "<>" else text

    return _TOKEN.sub(replace, code)


def _respell_number(text: str) -> str:
    """Spell a Python 2 integer for Python 3: 10L loses its L, and 0755 becomes 0o755."""
    digits = text.rstrip("lL")
    is_octal = digits.isdecimal() and digits.startswith("0") and len(digits) > 1
    return f"0o{digits[1:]}" if is_octal else digits.ljust(len(text))
