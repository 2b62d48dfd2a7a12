"""Gives the keywords of a script's `train()` new values, and keeps the script's flags working.

A value may reach the call through argparse, dicts and functions. So each edit is tried: the script
is read again with it, and the edit counts only if the call then gets the value. Nothing is run.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from lrviz.config import Document, Node, Unknown
from lrviz.config.python import writer
from lrviz.config.python.arguments import Flag, flags_of
from lrviz.config.python.program import program_of
from lrviz.config.python.scripts import calls_in
from lrviz.config.splicing import number_like, spliced
from lrviz.config.writing import rewritten, same
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.trainers.common import Launch
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.code.script import load_script
from lrviz.trainers.ultralytics.code.traits import ScriptFlags
from lrviz.words import listed

# The names through which a script reads its command line or its environment.
_READERS = {"argparse", "argv", "click", "typer", "fire", "hydra", "absl", "environ", "getenv"}


def rewrite_script(launch: Launch, document: Document, values: Mapping[str, Any]) -> Document:
    """Return a copy of the script in which `train()` gets these values, or refuse."""
    root = _read_keywords(launch, document.source)
    changes = {key: value for key, value in values.items() if not same(root.get(key), value)}
    _refuse_outside_values(launch, document.source, changes)
    attempts = (partial(_edit_definitions, launch), *writer.EXPRESSION_ATTEMPTS)
    copy = rewritten(document, values, lambda new: _read_keywords(launch, new.source), attempts)
    _refuse_lost_flags(launch, document.source, copy.source, changes)
    return copy


def _read_keywords(launch: Launch, source: Source, typed: Mapping[str, Any] | None = None) -> Node:
    """Return what `train()` gets, when the script's flags are given the values in `typed`."""
    records = (ScriptFlags(typed), *launch.records)
    return load_script(source, replace(launch, records=records)).root


def _try_keywords(launch: Launch, source: Source, typed: Mapping[str, Any] | None = None) -> Node:
    """Like `_read_keywords`, but return no keywords where the script no longer trains."""
    try:
        return _read_keywords(launch, source, typed)
    except LrvizError:
        return Node({}, source.whole())


def _edit_definitions(
    launch: Launch, document: Document, root: Node, values: Mapping[str, Any]
) -> Iterator[Edit]:
    """Find for each key the one literal or default that gives it its new value."""
    source = document.source
    for key, value in values.items():
        edits = (*_edit_literals(source, root.get(key), value), *_edit_defaults(source, value))
        for edit in edits:
            keywords = _try_keywords(launch, spliced(source, [edit]))
            if same(keywords.get(key), value):
                yield edit
                break


def _edit_literals(source: Source, old: Any, new: Any) -> Iterator[Edit]:
    """Offer to replace each literal that holds the old value, as a number or as text."""
    program = program_of(source)
    for code in ast.walk(ast.Module(program.body, [])):
        if not isinstance(code, ast.Constant | ast.UnaryOp | ast.List | ast.Tuple):
            continue
        try:
            written = ast.literal_eval(code)
        except (ValueError, TypeError):
            continue
        if isinstance(written, tuple):
            written = list(written)
        is_in_quotes = isinstance(written, str) and as_number(written) is not None
        if old is None or not (written == old or (is_in_quotes and as_number(written) == old)):
            continue
        span = program.span(code)
        if is_in_quotes:
            yield Edit(span, span.text.replace(written, str(new)))
        yield Edit(span, _spell(new, span.text))


def _edit_defaults(source: Source, new: Any) -> Iterator[Edit]:
    """Offer the value as the default of each flag, for a flag that has none or computes it."""
    for flag in flags_of(calls_in(source)):
        call = flag.declaration
        default = call.named.get("default")
        if default is None:
            yield from writer.add_keyword(call.span, "default", new)
        elif not isinstance(default.value, Unknown):
            yield Edit(default.span, _spell(new))


def _spell(value: Any, old_text: str = "") -> str:
    return number_like(value, old_text) if isinstance(value, float) else repr(value)


def _refuse_outside_values(launch: Launch, source: Source, changes: Mapping[str, Any]) -> None:
    """Refuse to write over a value that may come from the command line or the environment."""
    root = _read_keywords(launch, source)
    for key in changes:
        node = root.find(key)
        if node is None or not isinstance(node.value, Unknown):
            continue
        asks_for_hardware = "torch.cuda." in node.value.reason
        if _reads_from_outside(source) and not asks_for_hardware:
            raise LrvizError(
                f"{key} has no default that lrviz can change, as {node.value.reason}",
                f"give the script these values, by its flags or by hand: {_list_values(changes)}",
                node.place,
            )


def _reads_from_outside(source: Source) -> bool:
    for code in ast.walk(ast.Module(program_of(source).body, [])):
        if isinstance(code, ast.alias) and code.name in _READERS:
            return True
        if isinstance(code, ast.ImportFrom) and code.module in _READERS:
            return True
        if isinstance(code, ast.Attribute) and code.attr in _READERS:
            return True
    return False


def _refuse_lost_flags(
    launch: Launch, old: Source, new: Source, changes: Mapping[str, Any]
) -> None:
    """Refuse a copy in which a flag no longer moves a keyword that it moves in the recipe."""
    old_root = _read_keywords(launch, old)
    new_root = _read_keywords(launch, new)
    for flag in flags_of(calls_in(old)):
        for trial in flag.trial_values:
            old_tried = _try_keywords(launch, old, {flag.dest: trial})
            new_tried = _try_keywords(launch, new, {flag.dest: trial})
            for key, node in old_tried.entries.items():
                had_effect = node.plain() != old_root.get(key)
                has_effect = new_tried.get(key) != new_root.get(key)
                if had_effect and not has_effect and node.plain() != new_tried.get(key):
                    values = {**changes, key: new_root.get(key)}
                    raise _explain_lost_flag(flag, key, old_root, values)


def _explain_lost_flag(flag: Flag, key: str, root: Node, values: Mapping[str, Any]) -> LrvizError:
    node = root.find(key) or root
    return LrvizError(
        f"{key} depends on the script's flag {flag.name}, "
        f"and writing {values[key]!r} in its place would stop that flag from changing it",
        f"edit a copy by hand, so that train() gets {_list_values(values)}",
        node.place,
    )


def _list_values(values: Mapping[str, Any]) -> str:
    return listed([f"{key}={value!r}" for key, value in values.items()])
