"""The `key=value` words of `yolo`, as cfg/__init__.py reads them, and as a remedy rewrites them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lrviz.config import Document, Node, located, read_document
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Launch, Problem
from lrviz.trainers.common.launch_kinds import misleading_command, refused_command
from lrviz.trainers.common.starter import literal_or_text
from lrviz.trainers.ultralytics import package, releases
from lrviz.trainers.ultralytics.choice import choose
from lrviz.trainers.ultralytics.dataset import find_file
from lrviz.trainers.ultralytics.values import is_switch
from lrviz.trainers.ultralytics.vocabulary import KNOWN, TASKS, words
from lrviz.words import listed, quoted
from lrviz.workspace.command import Command

_MODES = words("""
    train val predict export track benchmark help checks version settings login logout copy-cfg
    solutions hub
""")
_CONSTANTS = {"none": None, "true": True, "false": False}
_PLAIN = (str, int, float, list, tuple, type(None))


def _joined(arguments: Sequence[str]) -> list[str]:
    """The trainer mends spaces around `=` and inside brackets, leading dashes and a last comma."""
    joined: list[str] = []
    for word in arguments:
        last = joined[-1] if joined else ""
        goes_on = word.startswith("=") or (last.endswith("=") and "=" not in word)
        if joined and (goes_on or last.count("[") > last.count("]")):
            joined[-1] += word
        else:
            joined.append(word)
    return [word.removeprefix("--").removesuffix(",") for word in joined]


def read_arguments(command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    entries: dict[str, Node] = {}
    problems = []
    arguments = _joined(command.arguments)
    while arguments:
        word = arguments.pop(0)
        key, equals, text = (part.strip() for part in word.partition("="))
        span = _span_of(command, key)
        if word in TASKS or word in _MODES:
            key, text = "task" if word in TASKS else "mode", word
        elif not equals and (is_switch(key) or key not in KNOWN):
            text = "true"
        elif not text:
            # Its value may follow, as in `--epochs 100`.
            meant = arguments.pop(0) if arguments and "=" not in arguments[0] else "VALUE"
            message, remedy = f"{key} needs = and a value", f"write {key}={meant}"
            problems.append(refused_command(span, message, remedy, blocks=True))
            continue
        value = _CONSTANTS.get(text.lower(), literal_or_text(text))
        entries[key] = located(value if isinstance(value, _PLAIN) else text, span)
    document = Document(command.source, Node(entries, command.span()))
    if entries.get("cfg") and entries["cfg"].value is not None:
        document, faults = _with_cfg(document, command, launch)
        problems += faults
    task, code = document.root.get("task"), package.checkout_for(document, launch)
    if task and str(task) not in TASKS | (package.checked_keys(code) if code else set()):
        message, span = f"there is no task {quoted(task)}", document.root.entries["task"].span
        problems.append(refused_command(span, message, f"use {listed(sorted(TASKS), 'or')}"))
    mode = document.root.get("mode") or "train"
    if mode != "train" or not command.arguments:
        raise LrvizError("this command does not train", "lrviz checks `yolo train`")
    return document, problems


def _span_of(command: Command, key: str) -> Span:
    is_key = re.compile(rf"(--)?{re.escape(key)}(=|,?$)").match
    return command.span(next(filter(is_key, reversed(command.words)), ""))


def _with_cfg(typed: Document, command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    entries, node = typed.root.entries, typed.root.entries["cfg"]
    path = find_file(node.value, typed, launch)
    if path is None:
        return typed, [refused_command(node.span, f"there is no {quoted(node.value)}", blocks=True)]
    file, choice = read_document(path), choose(typed, launch)
    earlier = list(entries)[: list(entries).index("cfg")]
    lost = [key for key in earlier if key not in ("task", "mode")]
    problems = []
    if lost and choice.possible.first < releases.CFG_KEEPS_EARLIER:
        message = f"before {releases.CFG_KEEPS_EARLIER}, cfg= discards the earlier {listed(lost)}"
        moved = sorted(_joined(command.tail), key=lambda word: "=" in word and word[:4] != "cfg=")
        change = Proposal(command=command.retyped(moved))
        problems.append(misleading_command(node.span, message, "put cfg= first", proposal=change))
    if choice.release < releases.CFG_KEEPS_EARLIER:
        entries = {key: node for key, node in entries.items() if key not in earlier}
    root = Node({**file.root.entries, **entries}, typed.root.span)
    return file._replace(source=typed.source, root=root, bases=[file.source]), problems


def rewritten(arguments: Sequence[str], changes: Mapping[str, Any]) -> list[str]:
    """Each changed key where it stood, or else last. None takes a key out."""
    by_key = {word.partition("=")[0]: word for word in _joined(arguments)}
    for key, value in changes.items():
        by_key[key] = f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
    return [word for key, word in by_key.items() if changes.get(key, word) is not None]
