"""Keys and optimizers that the release does not have. It dies on them, unlike most trainers."""

from collections.abc import Collection

from lrviz.config import Document, typos
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, OtherCode, Problem, Reader
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import refused_key, unknown_optimizer
from lrviz.trainers.ultralytics import vocabulary
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.vocabulary import ADDED, DEFAULTS, DROPPED, KNOWN_KEYS, OPTIMIZERS
from lrviz.words import find_intended_name, join_words, quote_value, shorten

_MOST_COMPARED = 200  # keys for which a look-alike is sought
_OPTIMIZER_SINCE = {
    "MuSGD": releases.MUSGD,
    **dict.fromkeys(("auto", "Adamax", "NAdam", "RAdam"), releases.AUTO.previous()),
}


def check_keys(keys: Reader, chosen: ChosenRelease) -> None:
    """Report each key that the release would refuse, and note any evidence of a fork."""
    names = keys.root.entries
    accepted = vocabulary.list_accepted_keys(chosen.release)
    defaults = chosen.traits.defaults
    has_package = bool(defaults and defaults.root.entries)
    unknown = [name for name in names if name not in accepted][:_MOST_COMPARED]
    added = [name for name in unknown if chosen.traits.lets_through(name)]
    if added:
        keys.note(OtherCode(f"this checkout has added the key {shorten(added[0])}"))

    refused = [name for name in unknown if name not in added]
    foreign = _list_foreign_keys(refused, keys.tree.document)
    evidence = _find_evidence_of_fork(keys, foreign, has_package=has_package)
    if evidence and foreign:
        keys.note(OtherCode(evidence, foreign))
    for name in refused:
        problem = report_absent_key(name, chosen.release, names)
        if has_package and not evidence:
            problem = problem.with_basis(Basis.PROVEN)
        elif name in foreign and chosen.release > releases.NEWEST:
            problem = problem.crashing_only_if(f"{chosen.release} has not added the key")
        keys.report(problem)
        intended = vocabulary.find_intended_key(name)
        if intended in DEFAULTS and intended not in names:
            message = f"the curve is drawn without {shorten(name)}, at the default {intended}"
            keys.report_uncertain("", message)


def _list_foreign_keys(refused: list[str], document: Document) -> list[str]:
    """Of the keys that a stock release refuses, list those that may be a fork's own."""
    if vocabulary.is_written_by_run(document):  # such a file has no typos
        return [name for name in refused if name not in ADDED]
    return [
        name for name in refused if not (name in KNOWN_KEYS or vocabulary.find_intended_key(name))
    ]


def _find_evidence_of_fork(keys: Reader, foreign: list[str], *, has_package: bool) -> str:
    """Say why a config's `foreign` keys may be a fork's, or return "" if nothing suggests so.

    `has_package` means that lrviz has read the package's own list of keys.
    """
    if vocabulary.is_written_by_run(keys.tree.document):
        return "a run has written it"
    if has_package:
        return ""
    if vocabulary.lists_every_key(keys.root.entries):
        return "the file is a full list of the trainer's keys"
    if len(foreign) > 1:
        return f"{len(foreign)} keys resemble none of the original ones"
    return ""


def report_absent_key(name: str, release: Release, written_keys: Collection[str]) -> Problem:
    """Report a key that the release lacks. None of the `written_keys` is suggested in its place."""
    if name in ADDED and ADDED[name] > release:
        remedy = "delete it, or update the trainer"
        return refused_key(
            name, f"{name} is not a key before {ADDED[name]}", remedy, deletes_key=True
        )
    if name in DROPPED:
        message = f"{name} is a key of early releases only"
        return refused_key(name, message, "delete it", deletes_key=True)
    intended = vocabulary.find_intended_key(name)
    message = f"there is no key {quote_value(name)}"
    if intended and intended not in written_keys:
        return refused_key(name, message, f"did you mean {intended}?")
    return refused_key(name, message, "delete it", deletes_key=True)


def read_optimizer(keys: Reader, chosen: ChosenRelease) -> str | None:
    """Return the config's optimizer in its official spelling, or None if there is no such one.

    Report a name, or a letter case, that the release does not accept.
    """
    release = chosen.release
    default = DEFAULTS["optimizer"] if release >= releases.AUTO else "SGD"
    written = keys.read("optimizer", "an optimizer's name", as_text, default)
    if written is None:
        return None
    name = next((name for name in OPTIMIZERS if name.lower() == written.lower()), None)
    if name is None:
        _report_unknown_optimizer(keys, chosen, written)
        return None

    any_case_since = releases.AUTO_IN_ANY_CASE if name == "auto" else releases.ANY_CASE
    if not _has_optimizer(release, name):
        message = f"there is no optimizer {name} before {_OPTIMIZER_SINCE[name]}"
        remedy = "use SGD or AdamW, or update the trainer"
        keys.report(unknown_optimizer("optimizer", message, remedy))
    elif name == "auto" and release < releases.AUTO:
        message = f"the auto of {release} follows rules of its own, which lrviz does not know"
        keys.report_unsupported("optimizer", message)
    elif written != name and release < any_case_since:
        message = f"this release knows {name}, but not {quote_value(written)}"
        remedy = f"write {name}"
        proposal = Proposal({"optimizer": name})
        keys.report(
            unknown_optimizer("optimizer", message, remedy, blocks=False, proposal=proposal)
        )
    return name


def _has_optimizer(release: Release, name: str) -> bool:
    return release >= _OPTIMIZER_SINCE.get(name, releases.OLDEST)


def _report_unknown_optimizer(keys: Reader, chosen: ChosenRelease, written: str) -> None:
    """Report an optimizer that no stock release has: as a fork's own, or else as a crash."""
    available = [name for name in OPTIMIZERS if _has_optimizer(chosen.release, name)]
    intended = find_intended_name(written, available)
    has_trained = vocabulary.is_written_by_run(keys.tree.document) and not intended
    if has_trained or (written and chosen.traits.names_optimizer(written)):
        message = f"{shorten(written)} is an optimizer that a fork has added"
        remedy = "if it works like a standard one, pass --set optimizer=SGD or AdamW"
        keys.report_unsupported("optimizer", message, remedy)
        return

    if typo := typos.find_typo_in_value(written):
        remedy = typo.advice
    elif intended:
        remedy = f"did you mean {intended}?"
    else:
        remedy = f"use {join_words(available, 'or')}"
    proposal = Proposal({"optimizer": intended}) if intended else None
    message = f"there is no optimizer {quote_value(written)}"
    keys.report(unknown_optimizer("optimizer", message, remedy, proposal=proposal))
