"""Expands a word: its quotes, variables and substitutions. `pieces.py` then splits it."""

import codecs
import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tree_sitter import Node

from lrviz import limits
from lrviz.workspace.command import Word, has_unknown
from lrviz.workspace.shell.arithmetic import evaluate_arithmetic, format_result
from lrviz.workspace.shell.patterns import match_pattern, trim_pattern
from lrviz.workspace.shell.pieces import (
    Piece,
    PieceKind,
    expand_braces,
    expand_glob,
    expand_home,
    join_as_pattern,
    join_pieces,
    split_fields,
)
from lrviz.workspace.shell.state import Shell, ShellJump, ShellValue

# $'…' with only the escapes that Python reads in the same way.
_SIMPLE_ANSI_C_STRING = re.compile(r"""\$'([^\\]|\\[nrt\\'"])*'""")
_ESCAPE_OR_VARIABLE = re.compile(r"(\\.|\$\d|\$[A-Za-z_]\w*)", re.ASCII | re.DOTALL)
_UNPARSED_EXPANSION = re.compile(r"(?<!\\)(`|\$[^\w\s])")
# "$@", "${@:2}" or "${array[@]}"
_QUOTED_LIST = re.compile(r'"\$(@|\{(@|\w+\[@\])(:[^-=+?}][^}]*)?\})"')
_TRIM_SYMBOLS = ("#", "##", "%", "%%")
_LONGEST_TRIMMED = 2000  # characters; each place in the text is tried
_CHARACTERS_PER_STEP = 10  # of a text that is trimmed


class _Parameter(NamedTuple):
    """A use of a variable with an operator, as in `${name:-word}` or `${name%.*}`."""

    node: Node  # the whole expansion
    name: str
    value: ShellValue | None  # None if it is not set
    symbol: str  # the operator
    operands: Sequence[Node]  # what follows the operator


def expand_words(shell: Shell, nodes: Iterable[Node]) -> list[Word]:
    """Expand the words of a command as the shell does, into the arguments that a program gets."""
    words: list[Word] = []
    for word_nodes in shell.script.group_words(nodes):
        start = word_nodes[0]
        span = shell.script.span(start)
        pieces: list[Piece] = []
        for node in word_nodes:
            pieces += _expand_node(shell, node, is_quoted=False)
        if sum(len(piece.text) for piece in pieces) > limits.SHELL_CHARACTERS:
            pieces = [Piece(shell.mark_unknown(start, "a value of this size"), PieceKind.QUOTED)]
        pieces = expand_home(shell, start, pieces)
        for alternative in expand_braces(shell, start, pieces):
            for field in split_fields(shell, start, alternative):
                shell.count_steps(start)
                words += (Word(text, span) for text in expand_glob(shell, field))
    return words


def expand_text(shell: Shell, node: Node) -> str:
    """Expand a word to one text, with no splitting or globs, as for the value of an assignment."""
    pieces = list(_expand_node(shell, node, is_quoted=False))
    text = join_pieces(expand_home(shell, node, pieces))
    if len(text) > limits.SHELL_CHARACTERS:
        return shell.mark_unknown(node, "a value of this size")
    return text


def expand_pattern(shell: Shell, nodes: Iterable[Node]) -> str:
    """Expand a word into a glob pattern, in which quoted characters stand for themselves."""
    pieces: list[Piece] = []
    for node in nodes:
        pieces += _expand_node(shell, node, is_quoted=False)
    return join_as_pattern(pieces)


def _make_value_piece(text: str, *, is_quoted: bool) -> Piece:
    """Make the piece for the value of an expansion, which is split later unless it is quoted."""
    return Piece(text, PieceKind.QUOTED if is_quoted else PieceKind.EXPANDED)


def _expand_node(shell: Shell, node: Node, *, is_quoted: bool) -> Iterator[Piece]:
    """Yield the pieces of a word or of a part of one, with its variables and substitutions filled.

    `is_quoted` says that it stands inside double quotes.
    """
    shell.count_steps(node)
    text = shell.script.text(node)
    if node.type in ("concatenation", "command_name"):
        for child in node.children:
            yield from _expand_node(shell, child, is_quoted=is_quoted)
    elif node.type == "string":
        yield from _expand_double_quotes(shell, node)
    elif node.type == "raw_string":
        # Inside double quotes, single quotes are ordinary characters.
        yield Piece(text if is_quoted else text[1:-1], PieceKind.QUOTED)
    elif node.type == "ansi_c_string" and text.isascii() and _SIMPLE_ANSI_C_STRING.fullmatch(text):
        content = text.removeprefix("$'").removesuffix("'")
        yield Piece(codecs.decode(content, "unicode_escape"), PieceKind.QUOTED)
    elif node.type in ("simple_expansion", "expansion"):
        yield from _expand_parameter(shell, node, is_quoted=is_quoted)
    elif node.type == "command_substitution":
        yield _make_value_piece(_capture_output(shell, node), is_quoted=is_quoted)
    elif node.type == "arithmetic_expansion":
        number = evaluate_arithmetic(shell, node, expand_text)
        yield _make_value_piece(format_result(shell, node, number), is_quoted=is_quoted)
    else:
        has_parts = node.named_child_count > 0 and node.type != "brace_expression"
        if has_parts or _UNPARSED_EXPANSION.search(text):
            mark = shell.mark_unknown(node, "a kind of word that lrviz does not read")
            yield _make_value_piece(mark, is_quoted=is_quoted)
        else:
            yield from _expand_plain_text(shell, node, text, is_quoted=is_quoted)


def _expand_plain_text(shell: Shell, node: Node, text: str, *, is_quoted: bool) -> Iterator[Piece]:
    """Yield the pieces of a text in `node` whose only special parts are backslashes and `$NAME`."""
    for part in filter(None, _ESCAPE_OR_VARIABLE.split(text)):
        if not _ESCAPE_OR_VARIABLE.fullmatch(part):
            yield Piece(part, PieceKind.QUOTED if is_quoted else PieceKind.LITERAL)
        elif part.startswith("$"):
            value = _get_scalar(shell, part.removeprefix("$"), node)
            _exit_if_unset(shell, node, value)
            yield _make_value_piece(value or "", is_quoted=is_quoted)
        elif part != "\\\n":  # a continued line leaves nothing
            escaped = part.removeprefix("\\")
            keeps_backslash = is_quoted and escaped not in '$`"\\'
            yield Piece(part if keeps_backslash else escaped, PieceKind.QUOTED)


def _exit_if_unset(shell: Shell, node: Node, value: ShellValue | None) -> None:
    """End the script with an error, as `set -u` does, if the variable at `node` has no value."""
    if value is None and "u" in shell.options:
        raise ShellJump("exit", shell.script.span(node), status=False)


def _get_scalar(shell: Shell, name: str, node: Node) -> str | None:
    """Return a variable's text, or None if it is unset. An array's name gives its first item."""
    value = shell.get_variable(name, node)
    return next(iter(value), None) if isinstance(value, tuple) else value


def _expand_double_quotes(shell: Shell, node: Node) -> list[Piece]:
    """Expand a "…" string into its pieces."""

    def expand_between(start: int, end: int) -> Iterator[Piece]:
        return _expand_plain_text(shell, node, shell.script.between(start, end), is_quoted=True)

    pieces: list[Piece] = []
    position = node.start_byte + len('"')
    for child in node.named_children:
        if child.type != "string_content":
            # The parser counts the blanks before an expansion as a part of it.
            text = shell.script.text(child)
            blanks = len(text) - len(text.lstrip())
            pieces += expand_between(position, child.start_byte + blanks)
            pieces += _expand_node(shell, child, is_quoted=True)
            position = child.end_byte
    pieces += expand_between(position, node.end_byte - len('"'))
    if _QUOTED_LIST.fullmatch(shell.script.text(node)):
        return pieces  # "$@" without arguments is no word at all
    return [Piece("", PieceKind.QUOTED), *pieces]  # any other string is one, even if empty


def _capture_output(shell: Shell, substitution: Node) -> str:
    """Follow the commands of a `$(…)` in a subshell, and return what they would print."""
    subshell = shell.fork()
    subshell.output = []
    with suppress(ShellJump):
        for statement in substitution.named_children:
            subshell.run(subshell, statement)
    return "".join(subshell.output).rstrip("\n")


def _expand_parameter(shell: Shell, node: Node, *, is_quoted: bool) -> Iterator[Piece]:
    """Yield the pieces of `$name`, `${name}`, `${#name}`, or `${name…}` with an operator."""
    parts = [child for child in node.children if child.type not in ("$", "${", "}")]
    if not parts:
        parts = node.children[1:]  # in "$$", the name is a dollar sign too
    prefix = parts.pop(0).type if len(parts) > 1 and parts[0].type in ("#", "!") else ""
    if not parts or prefix == "!":
        mark = shell.mark_unknown(node, "an indirect variable")
        yield _make_value_piece(mark, is_quoted=is_quoted)
        return
    name, value = _look_up_variable(shell, parts[0])
    symbol = parts[1].type if len(parts) > 1 else ""
    parameter = _Parameter(node=node, name=name, value=value, symbol=symbol, operands=parts[2:])
    if prefix == "#":
        is_unknown = has_unknown("".join(value or ""))
        value = shell.mark_unknown(node, "this length") if is_unknown else str(len(value or ""))
    elif symbol.lstrip(":") in ("-", "=", "+", "?"):
        replacement = _apply_default(shell, parameter, is_quoted=is_quoted)
        if replacement is not None:
            yield from replacement
            return
    elif symbol:
        value = _transform_value(shell, parameter)
    else:
        _exit_if_unset(shell, node, value)

    if not isinstance(value, tuple):
        yield _make_value_piece(value or "", is_quoted=is_quoted)
    elif is_quoted and name.endswith("*"):  # "$*" and "${array[*]}" are one word
        yield Piece(" ".join(value), PieceKind.QUOTED)
    else:
        for index, item in enumerate(value):
            if index > 0:
                yield Piece(" ", PieceKind.WORD_BREAK)
            yield _make_value_piece(item, is_quoted=is_quoted)


def _look_up_variable(shell: Shell, node: Node) -> tuple[str, ShellValue | None]:
    """Return the name and the value of the `name` or `name[index]` in an expansion.

    The value is None if it is unset. It is a tuple for `@`, `*` and a whole array, whose name then
    ends in that `@` or `*`.
    """
    if node.type != "subscript":
        name = shell.script.text(node)
        if name in ("@", "*"):
            return name, shell.arguments
        return name, _get_scalar(shell, name, node)
    shell.note_bash_syntax(node)
    name = shell.script.text(node.named_children[0])
    index_node = node.named_children[-1]
    value = shell.get_variable(name, node)
    items = (value,) if isinstance(value, str) else value or ()
    index_text = shell.script.text(index_node)
    if index_text in ("@", "*"):
        return name + index_text, items
    index = evaluate_arithmetic(shell, index_node, expand_text)
    if index is None or any(map(has_unknown, items)):
        return name, shell.mark_unknown(node, "an item that is not known")
    if -len(items) <= index < len(items):
        return name, items[index]
    return name, None


def _apply_default(shell: Shell, parameter: _Parameter, *, is_quoted: bool) -> list[Piece] | None:
    """Expand `${name:-word}`, or its relatives with `=`, `+` and `?`, with or without the colon.

    Returns None if the result is the variable's own value.
    """
    symbol = parameter.symbol
    text = "".join(parameter.value or "")
    if has_unknown(text):
        return [Piece(text, PieceKind.QUOTED)]
    # With the colon, an empty value counts as missing too.
    is_missing = parameter.value in (None, ()) or (symbol.startswith(":") and not text)
    if symbol.endswith("+"):
        if is_missing:
            return [Piece("", PieceKind.EXPANDED)]
    elif not is_missing:
        return None
    if symbol.endswith("?"):
        raise ShellJump("exit", shell.script.span(parameter.node), status=False)
    pieces = _expand_operand(shell, parameter.node, parameter.operands, is_quoted=is_quoted)
    if symbol.endswith("="):
        shell.set_variable(parameter.name, join_pieces(pieces))
    # The word now stands for a variable's value, so its unquoted text is split like one.
    for index, piece in enumerate(pieces):
        if piece.kind is PieceKind.LITERAL:
            pieces[index] = _make_value_piece(piece.text, is_quoted=is_quoted)
    return pieces


def _expand_operand(
    shell: Shell, expansion: Node, parts: Sequence[Node], *, is_quoted: bool = False
) -> list[Piece]:
    """Expand the `parts` that follow an operator inside the `${…}` of `expansion`.

    The parser leaves out the blanks around them, so those are taken from the script's text.
    """
    if not parts:
        return []
    pieces = []
    for part in parts:
        gap_start = (part.prev_sibling or expansion).end_byte
        pieces.append(Piece(shell.script.between(gap_start, part.start_byte), PieceKind.LITERAL))
        pieces += _expand_node(shell, part, is_quoted=is_quoted)
    last = parts[-1]
    gap_end = (last.next_sibling or expansion).start_byte
    pieces.append(Piece(shell.script.between(last.end_byte, gap_end), PieceKind.LITERAL))
    return pieces


def _transform_value(shell: Shell, parameter: _Parameter) -> ShellValue:
    """Apply a slice, a trim, a replacement or a change of case. The result may be a mark."""
    if parameter.symbol not in _TRIM_SYMBOLS:
        shell.note_bash_syntax(parameter.node)
    if parameter.symbol == ":":
        result = _slice_value(shell, parameter)
    else:
        result = _edit_text(shell, parameter)
    if result is None:
        return shell.mark_unknown(parameter.node, "a change of text that lrviz cannot follow")
    return result


def _slice_value(shell: Shell, parameter: _Parameter) -> ShellValue | None:
    """Apply `${name:offset}` or `${name:offset:length}`. Returns None if the result is unknown."""
    bounds = [
        evaluate_arithmetic(shell, operand, expand_text)
        for operand in parameter.operands
        if operand.is_named
    ]
    whole: ShellValue
    if parameter.name in ("@", "*"):
        whole = (shell.name, *shell.arguments)
        has_unknown_positions = shell.has_unknown_argument_count
    else:
        whole = parameter.value or ""
        has_unknown_positions = has_unknown("".join(whole))
    if not bounds or None in bounds or has_unknown_positions:
        return None
    offset = bounds[0] or 0
    length = bounds[1] if len(bounds) > 1 else None
    # A negative offset or length counts from the end.
    start = offset if offset >= 0 else len(whole) + offset
    if start < 0:
        return whole[:0]
    if length is None or length < 0:
        return whole[start:length]
    return whole[start : start + length]


def _edit_text(shell: Shell, parameter: _Parameter) -> str | None:
    """Apply a trim (`#`, `%`), a replacement (`/`) or a change of case (`^^`, `,,`) to a variable.

    Returns None if lrviz cannot tell the result.
    """
    node = parameter.node
    symbol = parameter.symbol
    operands = parameter.operands
    text = parameter.value or ""
    if not isinstance(text, str) or has_unknown(text) or len(text) > _LONGEST_TRIMMED:
        return None
    shell.count_steps(node, len(text) // _CHARACTERS_PER_STEP)
    slash = next((index for index, part in enumerate(operands) if part.type == "/"), len(operands))
    pattern = join_as_pattern(_expand_operand(shell, node, operands[:slash]))
    if match_pattern("", pattern) is None:
        return None  # the pattern is unknown, or not supported
    if symbol in _TRIM_SYMBOLS:
        return trim_pattern(text, pattern, symbol)
    if symbol in ("^^", ",,") and text:
        return text.upper() if symbol == "^^" else text.lower()
    if symbol not in ("/", "//") or not pattern or glob.has_magic(pattern):
        return None
    replacement = join_pieces(_expand_operand(shell, node, operands[slash + 1 :]))
    # The parser gives no node for a replacement that is only blanks.
    is_only_blanks = not replacement and shell.script.text(node).endswith(" }")
    may_be_too_long = len(replacement) * len(text) > limits.SHELL_CHARACTERS
    if is_only_blanks or may_be_too_long or "&" in replacement:  # & may stand for the match
        return None
    if symbol == "/":
        return text.replace(pattern, replacement, 1)
    return text.replace(pattern, replacement)
