"""Rules on how a file is written, and on keys that have no effect."""

import re
from collections.abc import Iterator
from typing import Any

from lrviz.config import Node, Quirk, language_of, literal_or_text
from lrviz.findings import Label, Proposal
from lrviz.source import Span
from lrviz.trainers.common.config.facts import OtherCode, UnknownKey, UnusedKey
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Basis, Deletion, Problem, crash, note, warning
from lrviz.words import short_key, shorten


def trainer_cannot_load(plan: Plan[Any]) -> Iterator[Problem]:
    """The file has something that lrviz reads past and the trainer's loader does not.

    That covers GBK and UTF-16 text, control characters, a tab before a comment, `!!python` tags,
    an impossible date and a closing `---`. The trainer is taken to run under a UTF-8 locale, as on
    a Linux server.

    Example:
        OPTIMIZATION:
          MOMS: !!python/tuple [0.95, 0.85]

    Instead:
        OPTIMIZATION:
          MOMS: [0.95, 0.85]
    """
    for document in plan.documents:
        for quirk, span in document.quirks:
            if quirk not in plan.trainer.tolerates:
                what, remedy = quirk.value
                yield crash("", f"the file has {what}", remedy, span=span, basis=Basis.PROVEN)


def octal_number(plan: Plan[Any]) -> Iterator[Problem]:
    """A whole number has a leading zero, which makes it octal: `010` is 8.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 080, DIV_FACTOR: 010}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, DIV_FACTOR: 10}
    """
    for key in plan.used:
        node = plan.root.find(key)
        for item in (node.value if isinstance(node.value, list) else [node]) if node else ():
            text = item.span.text if isinstance(item.value, int) else ""
            if text and re.fullmatch(r"0[0-7]+", text) and int(text) != item.value:
                message = f"{short_key(key)} is read as {item.value}: the zero makes {text} octal"
                change = Proposal({key: int(text)}) if item is node else None
                yield warning(key, message, f"write {int(text)}", proposal=change)


def duplicate_key(plan: Plan[Any]) -> Iterator[Problem]:
    """A key stands twice in one section with two values. The later one wins without a word.

    A repeated section replaces the whole earlier one; it is not merged into it.

    Example:
        OPTIMIZATION:
          LR: 0.003
          LR: 0.01

    Instead:
        OPTIMIZATION:
          LR: 0.01
    """
    for document in plan.documents:
        for key, earlier, later in document.duplicates:
            if earlier.plain() != later.plain():
                what = "section" if isinstance(later.value, dict) else "value"
                message = f"{short_key(key)} is set twice, and this {what} replaces the earlier one"
                lost = Label(earlier.place, "this is lost")
                users = filter(None, map(document.alias_into, (earlier, later)))
                remedy = "".join(f"{copy_first(alias)}; then " for alias in users)
                remedy += "keep one of them"
                yield warning(key, message, remedy, span=later.place, related=lost)


def copy_first(use: Span) -> str:
    """Say what to do before deleting a key whose value is used in another place."""
    return f"first write the value of {shorten(use.text)} in line {use.line}, which uses it"


def unused_key(plan: Plan[Any]) -> Iterator[Problem]:
    """The trainer knows this key, but it has no effect on this run.

    Keys that still have the value the trainer ships are folded into one block. One that was edited
    is shown in full, with the key that makes it dead. Some must stay all the same, because the
    trainer reads them before it ignores them: `removable` is false for those. Once
    emptied, as by `--prune`, they are not reported.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR_WARMUP: true}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.1}
    """
    for unused in plan.facts_of(UnusedKey):
        node = plan.root.find(unused.key)
        if node and not (unused.required and node.value == []):
            yield _unused(plan, unused)


def _unused(plan: Plan[Any], unused: UnusedKey) -> Problem:
    message = f"{short_key(unused.key)} has no effect {unused.reason}"
    if unused.required:
        message += ", but it has to stay: deleting it crashes the trainer"
    typo = typo_remedy(plan, unused.because) if unused.because else ""
    is_dead = unused.certain and not typo
    is_dead_for_good = is_dead and _is_decided_by_the_file(plan, unused.because)
    signs = [each for each in plan.facts_of(OtherCode) if each.names(unused.key) or not each.keys]
    may_be_fork = bool(signs) or any(doubt.on_curve for doubt in plan.uncertainties)
    return (warning if unused.certain else note)(
        unused.key,
        message,
        typo or unused.instead or ("delete it" if is_dead and not unused.required else ""),
        proposal=unused.proposal,
        deletion=Deletion(
            is_safe=not unused.required,
            is_advised=not (typo or unused.instead or unused.required),
            is_prunable=is_dead_for_good and unused.prunable and not may_be_fork,
        ),
        heading=f"stock keys with no effect {unused.reason}" if unused.stock else "",
        related=plan.tree.label(unused.because, "because of this"),
        on_curve=not unused.stock and unused.certain,
    )


def _is_decided_by_the_file(plan: Plan[Any], cause: str) -> bool:
    """Tell whether the key that makes another one dead is written out in the config.

    A default, a flag or an environment variable may be different at the next launch.
    """
    if not cause:
        return True
    node = plan.root.find(cause)
    if node is None or node.span.source not in plan.sources:
        return False
    if any(quirk is Quirk.ENVIRONMENT for quirk, _ in plan.document.quirks):
        return False
    if language_of(node.span.source) == "yaml":
        return True
    call = plan.root.span
    if not call.text:  # a config, whose keys are not the keywords of a call
        return _is_literal(node) or isinstance(node.value, dict | list)
    # A script may take any of its settings from a flag, and several can make a key dead together.
    settings = filter(None, map(plan.root.find, (cause, *plan.used)))
    return all(_is_literal(each) and call.start <= each.span.start < call.end for each in settings)


def _is_literal(node: Node) -> bool:
    return bool(literal_or_text(node.span.text) != node.span.text)


def unknown_key(plan: Plan[Any]) -> Iterator[Problem]:
    """The trainer does not know this key, and says nothing about it.

    It is a warning when it resembles a known key in spelling, case or section, or when the checkout
    around the config never names it; there every section is searched. Otherwise it is a note,
    since a fork may read it. A key that holds a YAML anchor in use is not reported. `--prune` takes
    only those that upstream ships and that the checkout never names.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_STRAT: 0.1}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.1}
    """
    for unknown in plan.facts_of(UnknownKey):
        # A key that only holds a value for other keys is the file's own variable.
        if unknown.meant or not plan.tree.alias_into(unknown.key):
            yield _unknown(unknown, plan)


def _unknown(unknown: UnknownKey, plan: Plan[Any]) -> Problem:
    title = plan.trainer.title
    key, meant, name = unknown.key, unknown.meant, shorten(short_key(unknown.key))
    message = f"{name} is ignored by stock {title}"
    if not (meant or unknown.proven):
        remedy = "if a fork reads it, audit the config inside that checkout"
        heading = f"keys that stock {title} ignores, and a fork may read"
        return note(key, message, remedy, deletion=Deletion(is_safe=True), heading=heading)
    remedy = "delete it"
    if unknown.proven:
        message = f"{name} is read by no code in this checkout"
    in_use = plan.root.find(meant) if meant else None
    if in_use and in_use.place.source is plan.tree.place(key).source:
        remedy = f"it looks like {meant}, which line {in_use.place.line} sets: keep only that one"
    elif meant and short_key(meant) == short_key(key):
        message, remedy = f"{name} is ignored in this section", f"did you mean {meant}?"
    elif meant:
        case = " Keys are case-sensitive" if short_key(meant).lower() == name.lower() else ""
        same_section = meant.rpartition(".")[0] == key.rpartition(".")[0]
        remedy = f"did you mean {short_key(meant) if same_section else meant}?{case}"
    heading = "stock keys that no code in this checkout reads" if unknown.stock else ""
    is_dead = unknown.stock and unknown.proven
    return warning(
        key,
        message,
        remedy,
        deletion=Deletion(is_safe=True, is_advised=bool(in_use or not meant), is_prunable=is_dead),
        heading=heading,
    )


def typo_remedy(plan: Plan[Any], key: str) -> str:
    """What to do if an absent key stands in the file misspelled or misplaced, else ''."""
    typo = next((unknown.key for unknown in plan.facts_of(UnknownKey) if unknown.meant == key), "")
    if not typo or plan.root.find(key):
        return ""
    verb = "move" if short_key(typo) == short_key(key) else "rename"
    return f"{verb} {typo} (line {plan.tree.place(typo).line}) to {key}"


RULES = (trainer_cannot_load, octal_number, duplicate_key, unused_key, unknown_key)
