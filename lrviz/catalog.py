"""Every rule by its id, and its manual as its docstring gives it."""

import inspect
import re
import textwrap
from typing import NamedTuple

from lrviz.auditor import RULES as AUDIT_RULES
from lrviz.comparison import sweep_without_effect
from lrviz.config import detect_language
from lrviz.errors import LrvizError
from lrviz.findings import Rule, rule_id
from lrviz.source import Source
from lrviz.trainers import TRAINERS, trainer_named
from lrviz.trainers.common import SHARED_RULES
from lrviz.words import find_intended_name, join_words


class RuleExample(NamedTuple):
    """A config in a rule's manual, with the run options that it is audited with."""

    kind: str  # "Example" draws the finding, and "Instead" does not
    options: str
    text: str
    language: str


class Manual(NamedTuple):
    """The documentation of one rule."""

    id: str
    scope: str  # the trainers that it is for
    paragraphs: list[str]
    samples: list[RuleExample]


def list_manuals() -> list[Manual]:
    """List the manual of every rule: the shared ones first, then each trainer's.

    Where trainers have one fault in forms of their own, several manuals share an id.
    """
    shared_rules: tuple[Rule, ...] = (*AUDIT_RULES, *SHARED_RULES, sweep_without_effect)
    trainers_by_rule: dict[Rule, list[str]] = {}
    for name in TRAINERS:
        for rule in trainer_named(name).rules:
            trainers_by_rule.setdefault(rule, []).append(name)
    all_manuals = [_parse_manual(rule, "All trainers", language="") for rule in shared_rules]
    for rule, names in trainers_by_rule.items():
        scope = join_words(trainer_named(name).title for name in names)
        all_manuals.append(_parse_manual(rule, scope, TRAINERS[names[0]].language))
    return all_manuals


def find_manuals(name: str) -> list[Manual]:
    """List the manuals of the rule with this id. Raise LrvizError if there is no such rule."""
    all_manuals = list_manuals()
    matching = [manual for manual in all_manuals if manual.id == name]
    if matching:
        return matching
    intended = find_intended_name(name, (manual.id for manual in all_manuals))
    remedy = f"did you mean {intended}?" if intended else "`lrviz rules` lists them"
    raise LrvizError(f"there is no rule '{name}'", remedy)


def _parse_manual(rule: Rule, scope: str, language: str) -> Manual:
    """Split a rule's docstring into its paragraphs and its "Example:" and "Instead:" blocks.

    `language` is that of the examples. If it is empty, each example's text decides.
    """
    docstring = inspect.getdoc(rule) or ""
    prose, *blocks = re.split(r"^(?=(?:Example|Instead):.*\n)", docstring, flags=re.MULTILINE)
    paragraphs = [" ".join(paragraph.split()) for paragraph in prose.strip().split("\n\n")]
    samples = [_parse_example(block, language) for block in blocks]
    return Manual(id=rule_id(rule), scope=scope, paragraphs=paragraphs, samples=samples)


def _parse_example(block: str, language: str) -> RuleExample:
    """Parse a line "Example: OPTIONS" or "Instead: OPTIONS", and the indented config below it."""
    heading, _, body = block.partition("\n")
    kind, _, options = heading.partition(":")
    text = textwrap.dedent(body).strip() + "\n"
    return RuleExample(
        kind=kind,
        options=options.removeprefix(" "),
        text=text,
        language=language or detect_language(Source("", text)),
    )
