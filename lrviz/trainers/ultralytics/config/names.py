"""Keys and optimizers that the release does not have. It dies on them, unlike most trainers."""

from collections.abc import Collection

from lrviz.config import typos
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, OtherCode, Problem, Reader
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import refused_key, unknown_optimizer
from lrviz.trainers.ultralytics import vocabulary
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.vocabulary import ADDED, DEFAULTS, DROPPED, KNOWN, OPTIMIZERS
from lrviz.words import find_intended_name, join_words, quote_value, shorten

_MOST_COMPARED = 200  # keys for which a look-alike is sought
_SINCE = {
    "MuSGD": releases.MUSGD,
    **dict.fromkeys(("auto", "Adamax", "NAdam", "RAdam"), releases.AUTO.previous()),
}


def check_keys(keys: Reader, choice: ChosenRelease) -> None:
    names = keys.root.entries
    accepted = vocabulary.accepted_by(choice.release)
    defaults = choice.traits.defaults
    own = defaults.root.entries if defaults else {}
    unknown = [name for name in names if name not in accepted][:_MOST_COMPARED]
    added = [name for name in unknown if choice.traits.lets_through(name)]
    if added:
        keys.note(OtherCode(f"this checkout has added the key {shorten(added[0])}"))
    refused = [name for name in unknown if name not in added]
    foreign = [name for name in refused if not (name in KNOWN or vocabulary.meant_by(name))]
    sign = ""
    if vocabulary.is_record(keys.tree.document):
        foreign, sign = [name for name in refused if name not in ADDED], "a run has written it"
    elif vocabulary.is_complete(names) and not own:
        sign = "it stands in a full list of keys"
    elif len(foreign) > 1 and not own:
        sign = f"{len(foreign)} keys resemble none of the stock ones"
    if sign and foreign:
        keys.note(OtherCode(sign, foreign))
    for name in refused:
        problem = absent_key(name, choice.release, names)
        if own and not sign:
            problem = problem.with_basis(Basis.PROVEN)
        elif name in foreign and choice.release > releases.NEWEST:
            problem = problem.crashing_only_if(f"{choice.release} has not added the key")
        keys.report(problem)
        if (meant := vocabulary.meant_by(name)) in DEFAULTS and meant not in names:
            keys.report_uncertain(
                "", f"the curve is drawn without {shorten(name)}, at the default {meant}"
            )


def absent_key(name: str, release: Release, beside: Collection[str]) -> Problem:
    if name in ADDED and ADDED[name] > release:
        remedy = "delete it, or update the trainer"
        return refused_key(name, f"{name} is no key before {ADDED[name]}", remedy, deletes_key=True)
    if name in DROPPED:
        return refused_key(
            name, f"{name} is a key of early releases only", "delete it", deletes_key=True
        )
    meant = vocabulary.meant_by(name)
    message = f"there is no key {quote_value(name)}"
    if meant and meant not in beside:
        return refused_key(name, message, f"did you mean {meant}?")
    return refused_key(name, message, "delete it", deletes_key=True)


def read_optimizer(keys: Reader, choice: ChosenRelease) -> str | None:
    """The optimizer that the key spells, in any letter case."""
    release = choice.release
    default = DEFAULTS["optimizer"] if release >= releases.AUTO else "SGD"
    written = keys.read("optimizer", "an optimizer's name", as_text, default)
    if written is None:
        return None
    name = next((name for name in OPTIMIZERS if name.lower() == written.lower()), None)
    any_case = releases.AUTO_IN_ANY_CASE if name == "auto" else releases.ANY_CASE
    if name is None:
        _report_unknown(keys, choice, written)
    elif release < _SINCE.get(name, releases.OLDEST):
        message = f"there is no optimizer {name} before {_SINCE[name]}"
        keys.report(
            unknown_optimizer("optimizer", message, "use SGD or AdamW, or update the trainer")
        )
    elif name == "auto" and release < releases.AUTO:
        message = f"the auto of {release} follows rules of its own, which lrviz does not know"
        keys.report_unsupported("optimizer", message)
    elif written != name and release < any_case:
        message = f"this release knows {name}, but not {quote_value(written)}"
        change = Proposal({"optimizer": name})
        keys.report(
            unknown_optimizer("optimizer", message, f"write {name}", blocks=False, proposal=change)
        )
    return name


def _report_unknown(keys: Reader, choice: ChosenRelease, written: str) -> None:
    available = [n for n in OPTIMIZERS if choice.release >= _SINCE.get(n, releases.OLDEST)]
    meant = find_intended_name(written, available)
    has_run = vocabulary.is_record(keys.tree.document) and not meant
    if has_run or (written and choice.traits.names_optimizer(written)):
        message = f"{shorten(written)} is an optimizer of a changed trainer"
        remedy = "if it is built like a stock one, pass --set optimizer=SGD or AdamW"
        keys.report_unsupported("optimizer", message, remedy)
        return
    remedy = f"did you mean {meant}?" if meant else f"use {join_words(available, 'or')}"
    slip, change = typos.in_value(written), Proposal({"optimizer": meant}) if meant else None
    message = f"there is no optimizer {quote_value(written)}"
    keys.report(
        unknown_optimizer("optimizer", message, slip.advice if slip else remedy, proposal=change)
    )
