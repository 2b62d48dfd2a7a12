"""The `key=value` words of `yolo`, as cfg/__init__.py reads them, and as a remedy rewrites them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lrviz.config import Document, Node, literal_or_text, locate_value, read_document
from lrviz.errors import NotTrainingError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Launch, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.ultralytics.code.traits import Traits, find_traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose_release
from lrviz.trainers.ultralytics.config.dataset import find_file
from lrviz.trainers.ultralytics.config.names import report_absent_key
from lrviz.trainers.ultralytics.config.values import is_switch
from lrviz.trainers.ultralytics.vocabulary import (
    KNOWN_KEYS,
    SYNONYMS_WITH_OTHER_VALUES,
    TASKS,
    find_intended_key,
    split_words,
)
from lrviz.words import join_words, quote_value
from lrviz.workspace.command import Command

_MODES = split_words("""
    train val predict export track benchmark help checks version settings login logout copy-cfg
    solutions hub
""")
_CONSTANTS = {"": True, "none": None, "true": True, "false": False}  # a key alone means True
_PLAIN_TYPES = (str, int, float, list, tuple, type(None))


class TypedArgument(NamedTuple):
    """One argument of `yolo`, with the usual mistakes corrected."""

    word: str  # `key=value`, or a key, task or mode alone
    span: Span
    problem: Problem | None = None  # why the trainer would refuse it as it was typed


def _has_unmatched_bracket(word: str) -> bool:
    return word.count("[") != word.count("]")


def _join_split_arguments(words: Sequence[str]) -> list[str]:
    """Join words that are split around `=` or inside brackets, and drop leading dashes.

    The trainer does the same, so `--epochs = 3` becomes `epochs=3`.
    """
    joined: list[str] = []
    for word in words:
        previous = joined[-1] if joined else ""
        is_split_at_equals = word.startswith("=") or (previous.endswith("=") and "=" not in word)
        if joined and (is_split_at_equals or _has_unmatched_bracket(previous)):
            joined[-1] += word
        else:
            joined.append(word)
    return [word.removeprefix("--") for word in joined]


def _parse_arguments(command: Command, traits: Traits) -> Iterator[TypedArgument]:
    """Yield the arguments of `yolo` as the user intended them, each with its mistake, if any."""
    remaining = _join_split_arguments(command.arguments)
    typed_keys = {word.partition("=")[0] for word in remaining}
    while remaining:
        word = remaining.pop(0)
        problem = None
        key, equals, text = (part.strip() for part in word.removesuffix(",").partition("="))
        span = _find_key_span(command, key)

        # As in `device=0, 1`.
        while text and word.endswith(",") and remaining and remaining[0].rstrip(",").isdecimal():
            word += remaining.pop(0)
            text = word.partition("=")[2].removesuffix(",")
            problem = refused_command(span, f"a space splits {key}", f"write {key}={text}")

        intended_key = _find_replacement_key(key, traits) if text else ""
        if intended_key and intended_key not in typed_keys:
            problem = report_absent_key(key, releases.NEWEST, ())._replace(span=span)
            key = intended_key
        elif not text and (equals or _needs_value(key)):
            # Its value may follow, as in `--epochs 100`.
            if remaining and "=" not in remaining[0]:
                text = remaining.pop(0)
            remedy = f"write {key}={text or 'VALUE'}"
            problem = refused_command(span, f"{key} needs = and a value", remedy, blocks=not text)
        yield TypedArgument(f"{key}={text}" if text else key, span, problem)


def _find_replacement_key(key: str, traits: Traits) -> str:
    """Return the key that can take an unknown key's place with the same value, or ""."""
    if key in KNOWN_KEYS or traits.lets_through(key) or key in SYNONYMS_WITH_OTHER_VALUES:
        return ""
    return find_intended_key(key)


def _needs_value(key: str) -> bool:
    """Tell whether a word is one of the trainer's keys that cannot stand without `=value`."""
    return key in KNOWN_KEYS - TASKS and not is_switch(key)


def read_arguments(command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    """Turn the words of `yolo` into a config, and report those that the trainer would refuse.

    Raise NotTrainingError for another mode than train.
    """
    traits = find_traits(command.source, launch)
    arguments = list(_parse_arguments(command, traits))
    problems = [argument.problem for argument in arguments if argument.problem]
    if not any(problem.blocks for problem in problems):
        corrected = Proposal(words=command.with_tail([argument.word for argument in arguments]))
        problems = [problem._replace(proposal=corrected) for problem in problems]

    entries = _make_entries(arguments)
    document = Document(command.source, Node(entries, command.span()))
    if entries.get("cfg") and entries["cfg"].value is not None:
        document, cfg_problems = _merge_cfg_file(document, command, launch, traits)
        problems += cfg_problems
    problems += _check_brackets(command, choose_release(document, launch, traits))

    task = document.root.get("task")
    if task and str(task) not in TASKS | traits.checked_keys:
        span = document.root.entries["task"].span
        message = f"there is no task {quote_value(task)}"
        problems.append(refused_command(span, message, f"use {join_words(sorted(TASKS), 'or')}"))
    if (document.root.get("mode") or "train") != "train" or not arguments:
        raise NotTrainingError("this command does not train", "lrviz checks `yolo train`")
    return document, problems


def _make_entries(arguments: Sequence[TypedArgument]) -> dict[str, Node]:
    """Convert the arguments of `yolo` to a config's keys. Those that lack a value are left out."""
    entries = {}
    for word, span, problem in arguments:
        if problem and problem.blocks:
            continue
        if word in TASKS:
            entries["task"] = locate_value(word, span)
        elif word in _MODES:
            entries["mode"] = locate_value(word, span)
        else:
            key, _, text = word.partition("=")
            value = _CONSTANTS.get(text.lower(), literal_or_text(text))
            entries[key] = locate_value(value if isinstance(value, _PLAIN_TYPES) else text, span)
    return entries


def _check_brackets(command: Command, chosen: ChosenRelease) -> Iterator[Problem]:
    """Report a `[` that is never closed, or a list with spaces that the release cannot join."""
    word = next(filter(_has_unmatched_bracket, command.arguments), "")
    if not word:
        return
    span = command.span(word)
    last_argument = _join_split_arguments(command.arguments)[-1]
    if not _has_unmatched_bracket(last_argument):  # a later word closes the bracket
        if chosen.release < releases.JOINS_BRACKETS:
            yield refused_command(span, "a space splits this list", "write it without spaces")
        return
    message = f"{word} has an unmatched bracket"
    remedy = "close each [ with a ]"
    if chosen.release >= releases.UNMATCHED_BRACKET_REFUSED:
        condition = chosen.condition_since(releases.UNMATCHED_BRACKET_REFUSED)
        yield refused_command(span, message, remedy, depends_on=condition)
    else:
        yield misleading_command(span, f"{message}, so its value is taken as text", remedy)


def _find_key_span(command: Command, key: str) -> Span:
    """Find the last word of the command that sets a key, as `key=…`, `--key` or `key`."""
    sets_key = re.compile(rf"(--)?{re.escape(key)}(=|,?$)").match
    return command.span(next(filter(sets_key, reversed(command.words)), ""))


def _merge_cfg_file(
    typed: Document, command: Command, launch: Launch, traits: Traits
) -> tuple[Document, list[Problem]]:
    """Lay the typed arguments over the file that `cfg=` names, and report what goes wrong."""
    entries = typed.root.entries
    cfg = entries["cfg"]
    path = find_file(cfg.value, typed, launch, traits)
    if path is None:
        missing = refused_command(cfg.span, f"there is no {quote_value(cfg.value)}", blocks=True)
        return typed, [missing]
    file = read_document(path)
    chosen = choose_release(typed, launch, traits)

    keys = list(entries)
    keys_before_cfg = keys[: keys.index("cfg")]
    discarded = [key for key in keys_before_cfg if key not in ("task", "mode")]
    problems = []
    if discarded and chosen.possible.first < releases.CFG_KEEPS_EARLIER:
        problems.append(_report_discarded_keys(discarded, cfg.span, command))
    if chosen.release < releases.CFG_KEEPS_EARLIER:
        entries = {key: node for key, node in entries.items() if key not in keys_before_cfg}
    root = Node({**file.root.entries, **entries}, typed.root.span)
    return file._replace(source=typed.source, root=root, bases=[file.source]), problems


def _report_discarded_keys(keys: list[str], cfg_span: Span, command: Command) -> Problem:
    """Warn that older releases drop the keys typed before `cfg=`, and propose to put it first."""

    def must_follow_cfg(word: str) -> bool:
        return "=" in word and not word.startswith("cfg=")

    reordered = sorted(_join_split_arguments(command.tail), key=must_follow_cfg)
    proposal = Proposal(words=command.with_tail(reordered))
    message = f"before {releases.CFG_KEEPS_EARLIER}, cfg= discards the earlier {join_words(keys)}"
    return misleading_command(cfg_span, message, "put cfg= first", proposal=proposal)


def rewrite_arguments(command: Command, traits: Traits, changes: Mapping[str, Any]) -> list[str]:
    """Return the arguments of `yolo` with new values for some keys. None removes a key.

    A changed key stays where it stood, and a new one comes last.
    """
    words = {}
    for argument in _parse_arguments(command, traits):
        key, _, _ = argument.word.partition("=")
        words[key] = argument.word
    for key, value in changes.items():
        if value is None:
            words.pop(key, None)
        elif isinstance(value, list):
            words[key] = f"{key}={','.join(map(str, value))}"
        else:
            words[key] = f"{key}={value}"
    return list(words.values())
