"""Every rule by its id, and its manual as its docstring gives it."""

import inspect
import re
import textwrap
from typing import NamedTuple

from lrviz.auditor import RULES as AUDIT_RULES
from lrviz.comparison import sweep_without_effect
from lrviz.config import language_of
from lrviz.errors import LrvizError
from lrviz.findings import Rule, rule_id
from lrviz.source import Source
from lrviz.trainers import TRAINERS, trainer_named
from lrviz.trainers.common import SHARED_RULES
from lrviz.words import find_intended_name, join_words


class RuleExample(NamedTuple):
    kind: str  # "Example" draws the finding, and "Instead" does not
    options: str
    text: str
    language: str


class Manual(NamedTuple):
    id: str
    scope: str
    paragraphs: list[str]
    samples: list[RuleExample]


def manuals() -> list[Manual]:
    """Grouped by scope. Where trainers have one fault in forms of their own, they share an id."""
    everywhere: tuple[Rule, ...] = (*AUDIT_RULES, *SHARED_RULES, sweep_without_effect)
    owners: dict[Rule, list[str]] = {}
    for name in TRAINERS:
        for rule in trainer_named(name).rules:
            owners.setdefault(rule, []).append(name)
    found = [_manual(rule, "All trainers", "") for rule in everywhere]
    for rule, names in owners.items():
        scope = join_words(trainer_named(name).title for name in names)
        found.append(_manual(rule, scope, TRAINERS[names[0]].language))
    return found


def manuals_of(name: str) -> list[Manual]:
    known = manuals()
    if found := [manual for manual in known if manual.id == name]:
        return found
    meant = find_intended_name(name, (manual.id for manual in known))
    remedy = f"did you mean {meant}?" if meant else "`lrviz rules` lists them"
    raise LrvizError(f"there is no rule '{name}'", remedy)


def _manual(rule: Rule, scope: str, language: str) -> Manual:
    prose, *rest = re.split(r"^(Example|Instead): ?(.*)\n", inspect.getdoc(rule) or "", flags=re.M)
    paragraphs = [" ".join(paragraph.split()) for paragraph in prose.strip().split("\n\n")]
    texts = (textwrap.dedent(text).strip() + "\n" for text in rest[2::3])
    samples = [
        RuleExample(kind, options, text, language or language_of(Source("", text)))
        for kind, options, text in zip(rest[::3], rest[1::3], texts, strict=True)
    ]
    return Manual(rule_id(rule), scope, paragraphs, samples)
