"""The `key=value` words of `yolo`, as cfg/__init__.py reads them, and as a remedy rewrites them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.config import Document, Node, literal_or_text, located, read_document
from lrviz.errors import NotTrainingError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Launch, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.ultralytics.code.traits import Traits, find_traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose
from lrviz.trainers.ultralytics.config.dataset import find_file
from lrviz.trainers.ultralytics.config.names import absent_key
from lrviz.trainers.ultralytics.config.values import is_switch
from lrviz.trainers.ultralytics.vocabulary import KNOWN, OTHER_VALUES, TASKS, meant_by, words
from lrviz.words import join_words, quote_value
from lrviz.workspace.command import Command

_MODES = words("""
    train val predict export track benchmark help checks version settings login logout copy-cfg
    solutions hub
""")
_CONSTANTS = {"": True, "none": None, "true": True, "false": False}
_PLAIN = (str, int, float, list, tuple, type(None))


class TypedArgument(NamedTuple):
    """One of the command as it was meant, and why the trainer would refuse it as it was typed."""

    word: str
    span: Span
    problem: Problem | None = None


def _is_unmatched(word: str) -> bool:
    return word.count("[") != word.count("]")


def _joined(arguments: Sequence[str]) -> list[str]:
    """The trainer mends spaces around `=` and inside brackets, and leading dashes."""
    joined: list[str] = []
    for word in arguments:
        last = joined[-1] if joined else ""
        goes_on = word.startswith("=") or (last.endswith("=") and "=" not in word)
        if joined and (goes_on or _is_unmatched(last)):
            joined[-1] += word
        else:
            joined.append(word)
    return [word.removeprefix("--") for word in joined]


def _as_meant(command: Command, traits: Traits) -> Iterator[TypedArgument]:
    typed = _joined(command.arguments)
    keys = {word.partition("=")[0] for word in typed}
    while typed:
        word, problem = typed.pop(0), None
        key, equals, text = (part.strip() for part in word.removesuffix(",").partition("="))
        span = _span_of(command, key)
        while text and word.endswith(",") and typed and typed[0].rstrip(",").isdecimal():
            word += typed.pop(0)
            text = word.partition("=")[2].removesuffix(",")
            problem = refused_command(span, f"a space splits {key}", f"write {key}={text}")
        is_known = key in KNOWN or traits.lets_through(key)
        meant = "" if is_known or not text or key in OTHER_VALUES else meant_by(key)
        if meant and meant not in keys:
            problem, key = absent_key(key, releases.NEWEST, ())._replace(span=span), meant
        elif not text and (equals or (key in KNOWN - TASKS and not is_switch(key))):
            # Its value may follow, as in `--epochs 100`.
            text = typed.pop(0) if typed and "=" not in typed[0] else ""
            remedy = f"write {key}={text or 'VALUE'}"
            problem = refused_command(span, f"{key} needs = and a value", remedy, blocks=not text)
        yield TypedArgument(f"{key}={text}" if text else key, span, problem)


def read_arguments(command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    traits = find_traits(command.source, launch)
    arguments, entries = list(_as_meant(command, traits)), {}
    for word, span, problem in arguments:
        key, _, text = word.partition("=")
        if word in TASKS or word in _MODES:
            key, text = "task" if word in TASKS else "mode", word
        if not (problem and problem.blocks):
            value = _CONSTANTS.get(text.lower(), literal_or_text(text))
            entries[key] = located(value if isinstance(value, _PLAIN) else text, span)
    problems = [each.problem for each in arguments if each.problem]
    if not any(problem.blocks for problem in problems):
        mended = Proposal(words=command.with_tail([each.word for each in arguments]))
        problems = [problem._replace(proposal=mended) for problem in problems]
    document = Document(command.source, Node(entries, command.span()))
    if entries.get("cfg") and entries["cfg"].value is not None:
        document, faults = _with_cfg(document, command, launch, traits)
        problems += faults
    problems += _bracket_problems(command, choose(document, launch, traits))
    task = document.root.get("task")
    if task and str(task) not in TASKS | traits.checked_keys:
        message, span = f"there is no task {quote_value(task)}", document.root.entries["task"].span
        problems.append(refused_command(span, message, f"use {join_words(sorted(TASKS), 'or')}"))
    if (document.root.get("mode") or "train") != "train" or not arguments:
        raise NotTrainingError("this command does not train", "lrviz checks `yolo train`")
    return document, problems


def _bracket_problems(command: Command, choice: ChosenRelease) -> Iterator[Problem]:
    if not (word := next(filter(_is_unmatched, command.arguments), "")):
        return
    span, since = command.span(word), releases.UNMATCHED_BRACKET_REFUSED
    message, remedy = f"{word} has an unmatched bracket", "give each [ its ]"
    if _is_unmatched(_joined(command.arguments)[-1]):
        if choice.release >= since:
            yield refused_command(span, message, remedy, depends_on=choice.if_since(since))
        else:
            yield misleading_command(span, f"{message}, so its value is taken as text", remedy)
    elif choice.release < releases.JOINS_BRACKETS:
        yield refused_command(span, "a space splits this list", "write it without spaces")


def _span_of(command: Command, key: str) -> Span:
    is_key = re.compile(rf"(--)?{re.escape(key)}(=|,?$)").match
    return command.span(next(filter(is_key, reversed(command.words)), ""))


def _with_cfg(
    typed: Document, command: Command, launch: Launch, traits: Traits
) -> tuple[Document, list[Problem]]:
    entries, node = typed.root.entries, typed.root.entries["cfg"]
    path = find_file(node.value, typed, launch, traits)
    if path is None:
        return typed, [
            refused_command(node.span, f"there is no {quote_value(node.value)}", blocks=True)
        ]
    file, choice = read_document(path), choose(typed, launch, traits)
    earlier = list(entries)[: list(entries).index("cfg")]
    lost = [key for key in earlier if key not in ("task", "mode")]
    problems = []
    if lost and choice.possible.first < releases.CFG_KEEPS_EARLIER:
        message = (
            f"before {releases.CFG_KEEPS_EARLIER}, cfg= discards the earlier {join_words(lost)}"
        )
        moved = sorted(_joined(command.tail), key=lambda word: "=" in word and word[:4] != "cfg=")
        change = Proposal(words=command.with_tail(moved))
        problems.append(misleading_command(node.span, message, "put cfg= first", proposal=change))
    if choice.release < releases.CFG_KEEPS_EARLIER:
        entries = {key: node for key, node in entries.items() if key not in earlier}
    root = Node({**file.root.entries, **entries}, typed.root.span)
    return file._replace(source=typed.source, root=root, bases=[file.source]), problems


def rewritten(command: Command, traits: Traits, changes: Mapping[str, Any]) -> list[str]:
    """Each changed key where it stood, or else last. None takes a key out."""
    by_key = {each.word.partition("=")[0]: each.word for each in _as_meant(command, traits)}
    for key, value in changes.items():
        by_key[key] = f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}"
    return [word for key, word in by_key.items() if changes.get(key, word) is not None]
