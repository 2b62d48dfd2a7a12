"""Rules on keys that have no effect, shared by all trainers."""

from __future__ import annotations

from collections.abc import Iterator

from lrviz.findings import Finding, Label, Severity
from lrviz.trainers.common.facts import Ignored, Stranger
from lrviz.trainers.common.run import Run, short
from lrviz.words import shortened


def duplicate_key(run: Run) -> Iterator[Finding]:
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
    for document in run.documents:
        for key, earlier, later in document.duplicates:
            if earlier.plain() != later.plain():
                what = "section" if isinstance(later.value, dict) else "value"
                message = f"{short(key)} is set twice, and this {what} replaces the earlier one"
                lost = Label(earlier.place, "this is lost")
                yield run.finding(
                    "warning", key, message, "keep one of them", span=later.place, related=lost
                )


def unused_key(run: Run) -> Iterator[Finding]:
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
    for ignored in run.ignored:
        node = run.root.find(ignored.key)
        if node and not (ignored.required and node.value == []):
            yield _unused(run, ignored)


def _unused(run: Run, ignored: Ignored) -> Finding:
    message = f"{short(ignored.key)} has no effect {ignored.reason}"
    if ignored.required:
        message += ", but it has to stay: deleting it crashes the trainer"
    typo = run.typo_remedy(ignored.because) if ignored.because else ""
    deletable = ignored.certain and not (ignored.required or typo)
    return run.finding(
        "warning" if ignored.certain else "note",
        ignored.key,
        message,
        typo or ignored.instead or ("delete it" if deletable else ""),
        removable=not ignored.required,
        gist=f"stock keys with no effect {ignored.reason}" if ignored.stock else "",
        related=run.label(ignored.because, "because of this"),
        prunable=ignored.certain and not (typo or run.may_be_fork),
    )


def unknown_key(run: Run) -> Iterator[Finding]:
    """The trainer does not know this key, and says nothing about it.

    It is a warning when it resembles a known key in spelling, case or section, or when the checkout
    around the config never names it; there every section is searched. Otherwise it is a note,
    since a fork may read it. `--prune` leaves an unknown key alone.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_STRAT: 0.1}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.1}
    """
    for stranger in run.strangers:
        yield _unknown(run, stranger)


def _unknown(run: Run, stranger: Stranger) -> Finding:
    key, meant, name = stranger.key, stranger.meant, shortened(short(stranger.key))
    severity: Severity = "warning" if meant or stranger.proven else "note"
    message = f"{name} is ignored by stock {run.trainer.title}"
    remedy = "if a fork reads it, audit the config inside that checkout"
    if stranger.proven:
        message, remedy = f"{name} is read by no code in this checkout", "delete it"
    if meant and short(meant) == short(key):
        message, remedy = f"{name} is ignored in this section", f"did you mean {meant}?"
    elif meant:
        case = " Keys are case-sensitive" if short(meant).lower() == name.lower() else ""
        same_section = meant.rpartition(".")[0] == key.rpartition(".")[0]
        remedy = f"did you mean {short(meant) if same_section else meant}?{case}"
    gist = "stock keys that no code in this checkout reads" if stranger.stock else ""
    if severity == "note":
        gist = f"keys that stock {run.trainer.title} ignores, and a fork may read"
    return run.finding(severity, key, message, remedy, removable=True, gist=gist)


RULES = (duplicate_key, unused_key, unknown_key)
