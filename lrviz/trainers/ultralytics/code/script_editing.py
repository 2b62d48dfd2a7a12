"""Gives the keywords of a script's `train()` new values, and keeps the script's flags working.

A value may reach the call through argparse, dicts and functions. So each edit is tried: the script
is read again with it, and the edit counts only if the call then gets the value. Nothing is run.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from lrviz.config import Document, Node, UnknownValue
from lrviz.config.python import writer
from lrviz.config.python.program import parse_config_program
from lrviz.config.splicing import format_number_like, splice_edits
from lrviz.config.writing import are_equal_values, rewrite_config
from lrviz.errors import LrvizError
from lrviz.source import Edit, Source
from lrviz.trainers.common import Launch
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.ultralytics.code.script import read_script
from lrviz.trainers.ultralytics.code.stage import Trial
from lrviz.trainers.ultralytics.config.script import load_script
from lrviz.words import join_words
from lrviz.workspace.parser import Flag

_SWITCHES = {"store_true": True, "store_false": False}  # the value that the flag gives
_TRIAL_NUMBERS = (1, 7919)  # one below and one above any limit that a script may apply
_NO_TRIAL = Trial()


def rewrite_script(launch: Launch, document: Document, values: Mapping[str, Any]) -> Document:
    """Return a copy of the script in which `train()` gets these values, or refuse."""
    root = _read_keywords(launch, document.source)
    changes = {
        key: value for key, value in values.items() if not are_equal_values(root.get(key), value)
    }
    _refuse_outside_values(launch, document.source, changes)
    attempts = (partial(_edit_definitions, launch), *writer.EXPRESSION_ATTEMPTS)
    copy = rewrite_config(
        document, values, lambda new: _read_keywords(launch, new.source), attempts
    )
    _refuse_lost_flags(launch, document.source, copy.source, changes)
    _refuse_lost_variables(launch, document.source, copy.source, changes)
    return copy


def _read_keywords(launch: Launch, source: Source, trial: Trial = _NO_TRIAL) -> Node:
    """Return the keywords that a script's `train()` gets, in the surroundings of a `trial`."""
    return load_script(source, replace(launch, records=(trial, *launch.records))).root


def _try_keywords(launch: Launch, source: Source, trial: Trial = _NO_TRIAL) -> Node:
    """Return the keywords that a script's `train()` gets, or none if it no longer trains."""
    try:
        return _read_keywords(launch, source, trial)
    except LrvizError:
        return Node({}, source.whole())


def _edit_definitions(
    launch: Launch, document: Document, root: Node, values: Mapping[str, Any]
) -> Iterator[Edit]:
    """Yield for each key the first edit of a literal or a flag's default that gives it its value.

    `root` holds the keywords that `train()` gets now, and `values` those that it should get.
    """
    source = document.source
    for key, value in values.items():
        edits = (
            *_edit_literals(source, root.get(key), value),
            *_edit_defaults(launch, source, value),
        )
        for edit in edits:
            keywords = _try_keywords(launch, splice_edits(source, [edit]))
            if are_equal_values(keywords.get(key), value):
                yield edit
                break


def _edit_literals(source: Source, old: Any, new: Any) -> Iterator[Edit]:
    """Yield an edit to `new` for each literal in a script that holds `old`, plain or in quotes."""
    program = parse_config_program(source)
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
        yield Edit(span, _format_literal(new, span.text))


def _edit_defaults(launch: Launch, source: Source, new: Any) -> Iterator[Edit]:
    """Yield for each of the script's argparse flags an edit that makes `new` its default."""
    for flag in read_script(source, launch).flags:
        call = flag.declaration
        if not (call and call.code and call.code.program.source is source):
            continue
        default = call.find_written("default")
        if default is None:
            yield from writer.add_keyword(call.code.program.span(call.code.node), "default", new)
        elif "default" in flag.options:
            yield Edit(default.value, _format_literal(new))


def _format_literal(value: Any, old_text: str = "") -> str:
    """Write a value as Python code. A float keeps the notation of the text that it replaces."""
    return format_number_like(value, old_text) if isinstance(value, float) else repr(value)


def _refuse_outside_values(launch: Launch, source: Source, changes: Mapping[str, Any]) -> None:
    """Raise LrvizError if a key to be changed gets its value from another file or unknown code."""
    # A value that only the choice of hardware leaves open may be replaced.
    root = _read_keywords(launch, source, Trial(has_gpu=True))
    for key in changes:
        node = root.find(key)
        if node and isinstance(node.value, UnknownValue):
            wanted = _format_keywords(changes)
            raise LrvizError(
                f"{key} has no default that lrviz can change: it cannot follow {node.value.reason}",
                f"give the script these values, by its flags or by hand: {wanted}",
                node.place,
            )
        cfg = root.get("cfg")
        is_in_cfg = node and isinstance(cfg, str) and node.span.source.name.endswith(cfg)
        if node and node.span.source is not source and not is_in_cfg:
            raise LrvizError(
                f"{key} is set in {node.span.source.name}, and lrviz copies only the script",
                f"edit that file by hand, so that train() gets {_format_keywords(changes)}",
                node.place,
            )


def _refuse_lost_variables(
    launch: Launch, old: Source, new: Source, changes: Mapping[str, Any]
) -> None:
    """Raise LrvizError if a keyword depends on the environment in the old script only.

    `changes` are the values that the edit was to give, for the remedy.
    """
    trial = Trial(hides_variables=True, has_gpu=True)
    new_root = _try_keywords(launch, new, trial)
    for key, node in _try_keywords(launch, old, trial).entries.items():
        if isinstance(node.value, UnknownValue) and not isinstance(new_root.get(key), UnknownValue):
            raise LrvizError(
                f"{key} depends on an environment variable, which a number would replace",
                f"edit a copy by hand, so that train() gets {_format_keywords(changes)}",
                node.place,
            )


def _refuse_lost_flags(
    launch: Launch, old: Source, new: Source, changes: Mapping[str, Any]
) -> None:
    """Raise LrvizError if a flag changes a keyword in the old script, but no longer in the new.

    `changes` are the values that the edit was to give, for the remedy.
    """
    old_root = _read_keywords(launch, old)
    new_root = _read_keywords(launch, new)
    for flag in read_script(old, launch).flags:
        for value in _list_trial_values(flag):
            trial = Trial(flags=((flag.dest, value),))
            old_tried = _try_keywords(launch, old, trial)
            new_tried = _try_keywords(launch, new, trial)
            for key, node in old_tried.entries.items():
                had_effect = node.plain() != old_root.get(key)
                has_effect = new_tried.get(key) != new_root.get(key)
                if had_effect and not has_effect and node.plain() != new_tried.get(key):
                    values = {**changes, key: new_root.get(key)}
                    raise _explain_lost_flag(flag, key, old_root, values)


def _list_trial_values(flag: Flag) -> list[Any]:
    """List values to give a flag, in order to see what it changes."""
    action = flag.options.get("action")
    if action in _SWITCHES:
        return [_SWITCHES[action]]
    if choices := flag.options.get("choices"):
        return [choice for choice in choices if isinstance(choice, int | float | str)]
    return list(map(flag.options.get("type", str), _TRIAL_NUMBERS))


def _explain_lost_flag(flag: Flag, key: str, root: Node, values: Mapping[str, Any]) -> LrvizError:
    """Make the error for an edit that would cut a key off from the flag that sets it.

    `root` holds the old keywords, and `values` those that the user should write by hand.
    """
    node = root.find(key) or root
    return LrvizError(
        f"{key} depends on the script's flag {flag.names[-1]}, "
        f"and writing {values[key]!r} in its place would stop that flag from changing it",
        f"edit a copy by hand, so that train() gets {_format_keywords(values)}",
        node.place,
    )


def _format_keywords(values: Mapping[str, Any]) -> str:
    """Write values as keywords in a sentence: "epochs=50 and lr0=0.02"."""
    return join_words([f"{key}={value!r}" for key, value in values.items()])
