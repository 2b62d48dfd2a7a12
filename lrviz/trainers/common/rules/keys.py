"""Rules on how a file is written, and on keys that have no effect."""

import re
from collections.abc import Iterator
from typing import Any

from lrviz.config import Node, Quirk, detect_language, literal_or_text
from lrviz.findings import Label, Proposal
from lrviz.source import Span
from lrviz.trainers.common.config.dotted_keys import section_of
from lrviz.trainers.common.config.facts import OtherCode, UnknownKey, UnusedKey
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Basis, Deletion, Problem, crash, note, warning
from lrviz.words import short_key, shorten


def trainer_cannot_load(plan: Plan[Any]) -> Iterator[Problem]:
    """lrviz can read this file, but the trainer's loader crashes on it.

    The causes are GBK or UTF-16 text, control characters, a tab before a comment, `!!python` tags,
    an impossible date and a closing `---`. lrviz assumes that the trainer runs under a UTF-8
    locale, as on a Linux server.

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
                fault, remedy = quirk.value
                yield crash("", f"the file has {fault}", remedy, span=span, basis=Basis.PROVEN)


def octal_number(plan: Plan[Any]) -> Iterator[Problem]:
    """A whole number has a leading zero, which makes it octal: `010` is 8.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 080, DIV_FACTOR: 010}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, DIV_FACTOR: 10}
    """
    for key in plan.used:
        node = plan.root.find(key)
        if node is None:
            continue
        items = node.value if isinstance(node.value, list) else [node]
        for item in items:
            if not isinstance(item.value, int):
                continue
            text = item.span.text
            if re.fullmatch(r"0[0-7]+", text) and int(text) != item.value:
                message = f"{short_key(key)} is read as {item.value}: the zero makes {text} octal"
                proposal = Proposal({key: int(text)}) if item is node else None
                yield warning(key, message, f"write {int(text)}", proposal=proposal)


def duplicate_key(plan: Plan[Any]) -> Iterator[Problem]:
    """A key is set twice in one section. The trainer silently uses the later value.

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
            if earlier.plain() == later.plain():
                continue
            noun = "section" if isinstance(later.value, dict) else "value"
            message = f"{short_key(key)} is set twice, and this {noun} replaces the earlier one"
            remedy = ""
            for node in (earlier, later):
                if alias := document.alias_into(node):
                    remedy += f"{advise_copying_value(alias)}; then "
            remedy += "keep one of them"
            lost = Label(earlier.place, "this value is ignored")
            yield warning(key, message, remedy, span=later.place, related=lost)


def advise_copying_value(alias: Span) -> str:
    """Say what to do before deleting a key whose value a YAML alias uses in another place."""
    return f"first write the value of {shorten(alias.text)} in line {alias.line}, which uses it"


def unused_key(plan: Plan[Any]) -> Iterator[Problem]:
    """The trainer knows this key, but it has no effect on this run.

    Keys that still have the value from the trainer's own configs are listed together. A key that
    was edited is shown in full, with the key that causes it to be ignored. Some ignored keys must
    stay, because the trainer crashes without them. For those, `removable` is false in the JSON.
    `--prune` gives them an empty value, and they are then no longer reported.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR_WARMUP: true}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.1}
    """
    for unused in plan.facts_of(UnusedKey):
        node = plan.root.find(unused.key)
        if node and not (unused.required and node.value == []):
            yield _report_unused_key(plan, unused)


def _report_unused_key(plan: Plan[Any], unused: UnusedKey) -> Problem:
    """Word the problem of a key that has no effect, and decide whether it may be deleted."""
    message = f"{short_key(unused.key)} has no effect {unused.reason}"
    if unused.required:
        message += ", but it must stay: the trainer crashes without it"
    # The key may be unused only because the key that would switch it on has a typo.
    typo_fix = suggest_typo_fix(plan, unused.because) if unused.because else ""
    remedy = typo_fix or unused.instead
    advises_deletion = not (remedy or unused.required)
    if advises_deletion and unused.certain:
        remedy = "delete it"
    is_prunable = (
        unused.certain
        and unused.prunable
        and not typo_fix
        and _is_decided_by_the_file(plan, unused.because)
        and not _may_fork_read(plan, unused.key)
    )
    report = warning if unused.certain else note
    return report(
        unused.key,
        message,
        remedy,
        proposal=unused.proposal,
        deletion=Deletion(
            is_safe=not unused.required, is_advised=advises_deletion, is_prunable=is_prunable
        ),
        heading=f"leftover keys with no effect {unused.reason}" if unused.stock else "",
        related=plan.tree.label(unused.because, "because of this"),
        on_curve=not unused.stock and unused.certain,
    )


def _may_fork_read(plan: Plan[Any], key: str) -> bool:
    """Tell whether there is evidence of code other than the stock trainer's that may read a key."""
    for other_code in plan.facts_of(OtherCode):
        is_about_whole_file = not other_code.keys
        if is_about_whole_file or other_code.bears_on(key):
            return True
    return any(uncertainty.on_curve for uncertainty in plan.uncertainties)


def _is_decided_by_the_file(plan: Plan[Any], cause: str) -> bool:
    """Tell whether `cause`, the key that leaves another without effect, is fixed in the config.

    A default, a flag or an environment variable may be different at the next launch. An empty
    `cause` means that the other key never has an effect.
    """
    if not cause:
        return True
    node = plan.root.find(cause)
    if node is None or node.span.source not in plan.sources:
        return False
    if any(quirk is Quirk.ENVIRONMENT for quirk, _ in plan.document.quirks):
        return False
    if detect_language(node.span.source) == "yaml":
        return True
    call = plan.root.span
    if not call.text:  # a config, whose keys are not the keywords of a call
        return _is_literal(node) or isinstance(node.value, dict | list)
    # A script may take any of its settings from a flag, and several together can be the cause.
    settings = filter(None, map(plan.root.find, (cause, *plan.used)))
    return all(
        _is_literal(setting) and call.start <= setting.span.start < call.end for setting in settings
    )


def _is_literal(node: Node) -> bool:
    """Tell whether a value is written as a literal, and not as a name or an expression."""
    return bool(literal_or_text(node.span.text) != node.span.text)


def unknown_key(plan: Plan[Any]) -> Iterator[Problem]:
    """The trainer does not know this key, and silently ignores it.

    This is a warning if the key looks like a known key with a typo, in the wrong case or in the
    wrong section. Inside a checkout, it is also a warning for a key in any section that the code
    never names. Otherwise it is a note, because a fork may read the key. A key whose YAML anchor is
    in use is not reported. `--prune` edits such a key only if the trainer's own configs have it,
    and the checkout never names it.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_STRAT: 0.1}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.1}
    """
    for unknown in plan.facts_of(UnknownKey):
        # A key that only holds a value for other keys is the file's own variable.
        if unknown.intended_key or not plan.tree.alias_into(unknown.key):
            yield _report_unknown_key(plan, unknown)


def _report_unknown_key(plan: Plan[Any], unknown: UnknownKey) -> Problem:
    """Word the problem of a key that the trainer does not know.

    It is a warning if the key resembles a known one or no code reads it, and otherwise a note.
    """
    key = unknown.key
    intended = unknown.intended_key
    name = shorten(short_key(key))
    message = f"{name} is ignored by the original {plan.trainer.title}"
    if not (intended or unknown.proven):
        remedy = "if a fork reads it, audit the config inside that checkout"
        heading = f"keys that the original {plan.trainer.title} ignores, but a fork may read"
        return note(key, message, remedy, deletion=Deletion(is_safe=True), heading=heading)
    if unknown.proven:
        message = f"{name} is not read by any code in this checkout"

    intended_node = plan.root.find(intended) if intended else None
    if not intended:
        remedy = "delete it"
    elif intended_node and intended_node.place.source is plan.tree.place(key).source:
        line = intended_node.place.line
        remedy = f"it looks like {intended}, which line {line} sets: keep only that one"
    elif short_key(intended) == short_key(key):
        message = f"{name} is ignored in this section"
        remedy = f"did you mean {intended}?"
    else:
        is_same_section = section_of(intended) == section_of(key)
        remedy = f"did you mean {short_key(intended) if is_same_section else intended}?"
        if short_key(intended).lower() == name.lower():
            remedy += " Keys are case-sensitive"

    deletion = Deletion(
        is_safe=True,
        is_advised=bool(intended_node or not intended),
        is_prunable=unknown.stock and unknown.proven,
    )
    heading = "leftover keys that no code in this checkout reads" if unknown.stock else ""
    return warning(key, message, remedy, deletion=deletion, heading=heading)


def suggest_typo_fix(plan: Plan[Any], key: str) -> str:
    """Word the remedy for an absent key that the file has misspelled or in the wrong section.

    Returns "" if the key is present, or if no other key resembles it.
    """
    typo = next(
        (unknown.key for unknown in plan.facts_of(UnknownKey) if unknown.intended_key == key), ""
    )
    if not typo or plan.root.find(key):
        return ""
    verb = "move" if short_key(typo) == short_key(key) else "rename"
    return f"{verb} {typo} (line {plan.tree.place(typo).line}) to {key}"


RULES = (trainer_cannot_load, octal_number, duplicate_key, unused_key, unknown_key)
