"""Expands a word: its quotes, variables and substitutions, and then its splitting and its globs."""

import codecs
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from tree_sitter import Node

from lrviz import limits
from lrviz.workspace.command import Word, has_unknown
from lrviz.workspace.shell.arithmetic import as_whole, compute
from lrviz.workspace.shell.state import Leave, Shell, Value

_BRACES = re.compile(r"\{(?:(-?\d{1,4})\.\.(-?\d{1,4})|([^{},]*(?:,[^{},]*)+))\}")
_PLAIN_ESCAPES = re.compile(r"""\$'([^\\]|\\[nrt\\'"])*'""")
_SPECIAL = re.compile(r"(\\.|\$\d|\$[A-Za-z_]\w*)", re.ASCII | re.DOTALL)
_UNREAD = re.compile(r"(?<!\\)(`|\$[^\w\s])")
_LONGEST_TRIMMED = 2000  # characters; each place in the text is tried


class Piece(NamedTuple):
    text: str
    kind: str  # "quoted", "literal", "expanded", or "break" between the words of "$@"


def expand_words(shell: Shell, nodes: Iterable[Node]) -> list[Word]:
    words: list[Word] = []
    for group in shell.script.group_words(nodes):
        span = shell.script.span(group[0])
        pieces = [piece for node in group for piece in _expand(shell, node, is_quoted=False)]
        if sum(len(piece.text) for piece in pieces) > limits.SHELL_CHARACTERS:
            pieces = [Piece(shell.unknown(group[0], "a value of this size"), "quoted")]
        for variant in _expand_braces(shell, group[0], _expand_home(shell, group[0], pieces)):
            for field in _split(shell, group[0], variant):
                shell.spend(group[0])
                words += (Word(text, span) for text in _match_files(shell, field))
    return words


def expand_text(shell: Shell, node: Node) -> str:
    """Expand a word that is not split, as the value of an assignment is not."""
    pieces = _expand_home(shell, node, list(_expand(shell, node, is_quoted=False)))
    text = "".join(piece.text for piece in pieces)
    return (
        shell.unknown(node, "a value of this size") if len(text) > limits.SHELL_CHARACTERS else text
    )


def expand_pattern(shell: Shell, nodes: Iterable[Node]) -> str:
    """Expand a word into a pattern, in which quoted characters stand for themselves."""
    return _as_pattern(piece for node in nodes for piece in _expand(shell, node, is_quoted=False))


def _as_pattern(pieces: Iterable[Piece]) -> str:
    return "".join(glob.escape(text) if kind == "quoted" else text for text, kind in pieces)


def matches(text: str, pattern: str) -> bool | None:
    if pattern == "*":
        return True
    if has_unknown(text + pattern) or re.search(r"\[:|[@!+*?]\(", pattern):
        return None
    return fnmatchcase(text, pattern.replace("[^", "[!"))


def _expand(shell: Shell, node: Node, *, is_quoted: bool) -> Iterator[Piece]:
    shell.spend(node)
    text = shell.script.text(node)
    result_kind = "quoted" if is_quoted else "expanded"
    if node.type in ("concatenation", "command_name"):
        for child in node.children:
            yield from _expand(shell, child, is_quoted=is_quoted)
    elif node.type == "string":
        yield from _expand_string(shell, node)
    elif node.type == "raw_string":
        yield Piece(text if is_quoted else text[1:-1], "quoted")
    elif node.type == "ansi_c_string" and text.isascii() and _PLAIN_ESCAPES.fullmatch(text):
        yield Piece(codecs.decode(text[2:-1], "unicode_escape"), "quoted")
    elif node.type in ("simple_expansion", "expansion"):
        yield from _expand_parameter(shell, node, is_quoted=is_quoted)
    elif node.type == "command_substitution":
        yield Piece(_substitute(shell, node), result_kind)
    elif node.type == "arithmetic_expansion":
        number = compute(shell, node, expand_text)
        yield Piece(
            shell.unknown(node, "this arithmetic") if number is None else str(number), result_kind
        )
    elif (node.named_child_count and node.type != "brace_expression") or _UNREAD.search(text):
        yield Piece(shell.unknown(node, "a kind of word that lrviz does not read"), result_kind)
    else:
        yield from _expand_plain(shell, node, text, is_quoted=is_quoted)


def _expand_plain(shell: Shell, node: Node, text: str, *, is_quoted: bool) -> Iterator[Piece]:
    """Expand text whose only special parts are backslashes and `$NAME`."""
    for part in filter(None, _SPECIAL.split(text)):
        if not _SPECIAL.fullmatch(part):
            yield Piece(part, "quoted" if is_quoted else "literal")
        elif part[0] == "$":
            value = _get_first(shell, part[1:], node)
            if value is None and "u" in shell.options:
                raise Leave("exit", shell.script.span(node), False)
            yield Piece(value or "", "quoted" if is_quoted else "expanded")
        elif part != "\\\n":
            keeps_backslash = is_quoted and part[1] not in '$`"\\'
            yield Piece(part if keeps_backslash else part[1], "quoted")


def _get_first(shell: Shell, name: str, node: Node) -> str | None:
    """An array's name alone stands for its first item."""
    value = shell.get(name, node)
    return next(iter(value), None) if isinstance(value, tuple) else value


def _expand_string(shell: Shell, node: Node) -> list[Piece]:
    def expand_between(start: int, end: int) -> list[Piece]:
        text = shell.script.between(start, end)
        return list(_expand_plain(shell, node, text, is_quoted=True))

    pieces = []
    done = node.start_byte + 1
    for child in node.named_children:
        if child.type != "string_content":
            # The parser counts the blanks before an expansion as a part of it.
            text = shell.script.text(child)
            start = child.start_byte + len(text) - len(text.lstrip())
            pieces += expand_between(done, start)
            pieces += _expand(shell, child, is_quoted=True)
            done = child.end_byte
    pieces += expand_between(done, node.end_byte - 1)
    is_list = re.fullmatch(r'"\$(@|\{(@|\w+\[@\])(:[^-=+?}][^}]*)?\})"', shell.script.text(node))
    # "$@" without arguments is no word at all.
    return pieces if is_list else [Piece("", "quoted"), *pieces]


def _substitute(shell: Shell, node: Node) -> str:
    inner = shell.fork()
    inner.output = []
    try:
        for child in node.named_children:
            inner.run(inner, child)
    except Leave:
        pass
    return "".join(inner.output).rstrip("\n")


def _expand_parameter(shell: Shell, node: Node, *, is_quoted: bool) -> Iterator[Piece]:
    kind = "quoted" if is_quoted else "expanded"
    parts = [each for each in node.children if each.type not in ("$", "${", "}")]
    parts = parts or node.children[1:]  # in "$$", the name is a dollar sign too
    prefix = parts.pop(0).type if len(parts) > 1 and parts[0].type in ("#", "!") else ""
    if not parts or prefix == "!":
        yield Piece(shell.unknown(node, "an indirect variable"), kind)
        return
    name, value = _look_up(shell, parts[0])
    symbol = parts[1].type if len(parts) > 1 else ""
    operands = parts[2:]
    if prefix:
        length = str(len(value or ""))
        value = shell.unknown(node, "this length") if has_unknown("".join(value or "")) else length
    elif symbol.lstrip(":") in ("-", "=", "+", "?"):
        chosen = _choose_default(shell, node, name, value, symbol, operands, is_quoted)
        if chosen is not None:
            yield from chosen
            return
    elif symbol:
        value = _transform(shell, node, name, value, symbol, operands)
    elif value is None and "u" in shell.options:
        raise Leave("exit", shell.script.span(node), False)
    if not isinstance(value, tuple) or (name.endswith("*") and is_quoted):
        yield Piece(" ".join(value) if isinstance(value, tuple) else value or "", kind)
        return
    for at, item in enumerate(value):
        if at:
            yield Piece(" ", "break")
        yield Piece(item, kind)


def _look_up(shell: Shell, node: Node) -> tuple[str, Value | None]:
    """Give a variable's name and its value. Only "$@" and "${array[@]}" give several words."""
    if node.type != "subscript":
        name = shell.script.text(node)
        return name, shell.arguments if name in ("@", "*") else _get_first(shell, name, node)
    shell.needs_bash(node)
    name_node, index_node = node.named_children[0], node.named_children[-1]
    name, index = shell.script.text(name_node), shell.script.text(index_node)
    value = shell.get(name, node)
    items = (value,) if isinstance(value, str) else value or ()
    if index in ("@", "*"):
        return name + index, items
    at = compute(shell, index_node, expand_text)
    if at is None or any(map(has_unknown, items)):
        return name, shell.unknown(node, "an item that is not known")
    return name, items[at] if -len(items) <= at < len(items) else None


def _choose_default(
    shell: Shell,
    node: Node,
    name: str,
    value: Value | None,
    symbol: str,
    operands: Sequence[Node],
    is_quoted: bool,
) -> list[Piece] | None:
    """Apply `${name:-word}` or one of its relatives. None means that the value holds."""
    text = "".join(value or "")
    if has_unknown(text):
        return [Piece(text, "quoted")]
    is_missing = value is None or value == () or (symbol.startswith(":") and not text)
    if is_missing == symbol.endswith("+"):
        return [Piece("", "expanded")] if is_missing else None
    if symbol.endswith("?"):
        raise Leave("exit", shell.script.span(node), False)
    pieces = _expand_operand(shell, node, operands, is_quoted=is_quoted)
    if symbol.endswith("="):
        shell.set(name, "".join(piece.text for piece in pieces))
    unquoted = "quoted" if is_quoted else "expanded"
    return [Piece(text, unquoted if kind == "literal" else kind) for text, kind in pieces]


def _expand_operand(
    shell: Shell, expansion: Node, parts: Sequence[Node], *, is_quoted: bool = False
) -> list[Piece]:
    """Expand what follows an operator inside `${…}`. The parser leaves its blanks out."""
    if not parts:
        return []
    pieces = []
    for part in parts:
        start = (part.prev_sibling or expansion).end_byte
        pieces.append(Piece(shell.script.between(start, part.start_byte), "literal"))
        pieces += _expand(shell, part, is_quoted=is_quoted)
    end = (parts[-1].next_sibling or expansion).start_byte
    return [*pieces, Piece(shell.script.between(parts[-1].end_byte, end), "literal")]


def _transform(
    shell: Shell, node: Node, name: str, value: Value | None, symbol: str, operands: Sequence[Node]
) -> Value:
    """Apply a slice, a trim or a replacement."""
    if symbol not in ("#", "##", "%", "%%"):
        shell.needs_bash(node)

    def unknown() -> str:
        return shell.unknown(node, "a change of text that lrviz cannot follow")

    if symbol == ":":
        bounds = [compute(shell, each, expand_text) for each in operands if each.is_named]
        whole = (shell.name, *shell.arguments) if name in ("@", "*") else value or ""
        if name in ("@", "*"):
            is_shifted = shell.has_loose_arguments
        else:
            is_shifted = has_unknown("".join(whole))
        if not bounds or None in bounds or is_shifted:
            return unknown()
        return _slice(whole, *(bound or 0 for bound in bounds[:2]))
    text = value or ""
    if not isinstance(text, str) or has_unknown(text) or len(text) > _LONGEST_TRIMMED:
        return unknown()
    shell.spend(node, len(text) // 10)
    split = next((at for at, each in enumerate(operands) if each.type == "/"), len(operands))
    pattern = _as_pattern(_expand_operand(shell, node, operands[:split]))
    if matches("", pattern) is None:
        return unknown()
    if symbol in ("#", "##", "%", "%%"):
        return _trim(text, pattern, symbol)
    if symbol in ("/", "//") and pattern and not glob.has_magic(pattern):
        new = "".join(piece.text for piece in _expand_operand(shell, node, operands[split + 1 :]))
        # A replacement that is only blanks has no node.
        is_lost = not new and shell.script.text(node).endswith(" }")
        if len(new) * len(text) <= limits.SHELL_CHARACTERS and not ("&" in new or is_lost):
            return text.replace(pattern, new, 1 if symbol == "/" else -1)
    return {"^^": text.upper(), ",,": text.lower()}.get(symbol) or unknown()


def _slice(whole: Value, start: int, length: int | None = None) -> Value:
    start = start if start >= 0 else len(whole) + start
    end = None if length is None else start + length if length >= 0 else length
    return whole[start:end] if start >= 0 else whole[:0]


def _trim(text: str, pattern: str, symbol: str) -> str:
    sizes = range(len(text) + 1)
    for size in reversed(sizes) if len(symbol) == 2 else sizes:
        cut = size if symbol[0] == "#" else len(text) - size
        part, rest = (text[:cut], text[cut:]) if symbol[0] == "#" else (text[cut:], text[:cut])
        if matches(part, pattern):
            return rest
    return text


def _expand_home(shell: Shell, node: Node, pieces: list[Piece]) -> list[Piece]:
    if not (pieces and pieces[0].kind == "literal" and re.match("~(/|$)", pieces[0].text)):
        return pieces
    home = shell.get("HOME", node) or "~"
    return [Piece("".join(home), "quoted"), Piece(pieces[0].text[1:], "literal"), *pieces[1:]]


def _expand_braces(shell: Shell, node: Node, pieces: list[Piece]) -> Iterator[list[Piece]]:
    merged: list[Piece] = []
    for piece in pieces:
        if merged and piece.kind == merged[-1].kind == "literal":
            piece = Piece(merged.pop().text + piece.text, "literal")
        merged.append(piece)
    for at, (text, kind) in enumerate(merged):
        if kind == "literal" and not shell.log.is_dash and (found := _BRACES.search(text)):
            first, last = as_whole(found[1]), as_whole(found[2])
            if found[3] is None and (first is None or last is None):
                yield [Piece(shell.unknown(node, "these braces"), "quoted")]
                return
            for option in (
                found[3].split(",") if first is None or last is None else _count(first, last)
            ):
                shell.spend(node)
                new = Piece(text[: found.start()] + option + text[found.end() :], "literal")
                yield from _expand_braces(shell, node, [*merged[:at], new, *merged[at + 1 :]])
            return
    literal = "".join(text if kind == "literal" else "x" for text, kind in merged)
    if re.search(r"\{.*(,|\.\.).*\}", literal) and not shell.log.is_dash:
        merged = [Piece(shell.unknown(node, "these braces"), "quoted")]
    yield merged


def _count(first: int, last: int) -> list[str]:
    step = 1 if first <= last else -1
    return list(map(str, range(first, last + step, step)))


def _split(shell: Shell, node: Node, pieces: list[Piece]) -> list[list[Piece]]:
    separators = shell.variables.get("IFS", " \t\n")
    fields: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.kind == "break":
            fields.append([])
        elif piece.kind != "expanded":
            fields[-1] += [piece] if piece.text or piece.kind == "quoted" else []
        elif separators != " \t\n" and any(char in piece.text for char in separators):
            fields[-1].append(Piece(shell.unknown(node, "splitting by IFS"), "quoted"))
        else:
            parts = re.split(r"[ \t\n]+", piece.text) if separators == " \t\n" else [piece.text]
            for at, part in enumerate(parts):
                fields += [[]] if at else []
                fields[-1] += [Piece(part, "expanded")] if part else []
    return [field for field in fields if field]


def _match_files(shell: Shell, field: list[Piece]) -> list[str]:
    text = "".join(piece.text for piece in field)
    is_glob = any(kind != "quoted" and glob.has_magic(part) for part, kind in field)
    if not is_glob or "f" in shell.options or has_unknown(text) or text.count("/") > limits.NESTING:
        return [text]
    return sorted(glob.glob(_as_pattern(field), root_dir=shell.folder)) or [text]
