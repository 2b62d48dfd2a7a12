"""Keys and optimizers that the release does not have. It dies on them, unlike most trainers."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lrviz.config import slips
from lrviz.trainers.common import Remark, nearest
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.choice import DEFAULT_FILES
from lrviz.trainers.ultralytics.vocabulary import (
    ADDED,
    DROPPED,
    OPTIMIZERS,
    accepted_by,
    is_complete,
    meant_by,
)
from lrviz.words import listed, quoted, shortened

if TYPE_CHECKING:
    from lrviz.trainers.ultralytics.run import UltralyticsRun

_MOST_COMPARED = 200  # keys for which a look-alike is sought
_SINCE = {
    "MuSGD": releases.MUSGD,
    **dict.fromkeys(("auto", "Adamax", "NAdam", "RAdam"), releases.AUTO.previous()),
}


def find_refused_keys(run: UltralyticsRun) -> None:
    """Sorts the keys that stock releases lack into `refused`, `foreign` and `fork_keys`."""
    checkout, accepted = run.choice.checkout, accepted_by(run.release)
    defaults = "\n".join(map(checkout.text, DEFAULT_FILES)) if checkout else ""
    own = set(re.findall(r"(?m)^\w+(?= *:)", defaults))
    unknown = [name for name in run.root.entries if name not in accepted]
    run.fork_keys += [name for name in unknown if name in own]
    remarks = [_remark(run, name) for name in unknown[:_MOST_COMPARED] if name not in own]
    unexplained = [remark.key for remark in remarks if not remark.help]
    if run.is_record and run.document.source.name.endswith("args.yaml"):
        unexplained = [remark.key for remark in remarks if remark.key not in ADDED]
    # They came with a fork's full list, or are too many for slips: other code reads this file.
    is_named = bool(run.options.trainer_version or run.options.trainer or defaults)
    is_generated = run.is_record or is_complete(run.root.entries)
    is_foreign = not is_named and (is_generated or len(unexplained) > 1)
    if is_foreign or run.release > releases.NEWEST or run.history:
        run.fork_keys += unexplained
        run.foreign = unexplained
    run.refused = [remark for remark in remarks if remark.key not in run.foreign]


def _remark(run: UltralyticsRun, name: str) -> Remark:
    if name in ADDED and ADDED[name] > run.release:
        message = f"{name} is no key before {ADDED[name]}"
        return Remark(name, message, "delete it, or update the trainer")
    if name in DROPPED:
        return Remark(name, f"{name} is a key of early releases only", "delete it")
    meant = meant_by(name)
    return Remark(name, f"there is no key {quoted(name)}", meant and f"did you mean {meant}?")


def check_optimizer(run: UltralyticsRun, written: str, name: str) -> None:
    """`name` is the optimizer that `written` spells in any letter case, or ''."""
    any_case = releases.AUTO_IN_ANY_CASE if name == "auto" else releases.ANY_CASE
    if not name:
        _unknown_optimizer(run, written)
    elif run.release < _SINCE.get(name, releases.OLDEST):
        message = f"there is no optimizer {name} before {_SINCE[name]}"
        run.reject("optimizer", message, "use SGD or AdamW, or update the trainer")
    elif name == "auto" and run.release < releases.AUTO:
        message = f"the auto of {run.release} follows rules of its own, which lrviz does not know"
        run.obstacles.append(Remark("optimizer", message))
    elif written != name and run.release < any_case:
        message = f"this release knows {name}, but not {quoted(written)}"
        run.reject("optimizer", message, f"write {name}", blocks=False)


def _unknown_optimizer(run: UltralyticsRun, written: str) -> None:
    checkout = run.choice.checkout
    code = checkout.text("ultralytics/engine/trainer.py") if checkout else ""
    if run.history or (written and re.search(rf"['\"]{re.escape(written)}['\"]", code)):
        message = f"{shortened(written)} is an optimizer of a changed trainer"
        remedy = "if it is built like a stock one, pass --set optimizer=SGD or AdamW"
        run.obstacles.append(Remark("optimizer", message, remedy))
        return
    available = [name for name in OPTIMIZERS if run.release >= _SINCE.get(name, releases.OLDEST)]
    remedy = f"use {listed(available, 'or')}"
    if slip := slips.in_value(written):
        remedy = slip.advice
    elif meant := nearest(written, available):
        remedy = f"did you mean {meant}?"
    run.reject("optimizer", f"there is no optimizer {quoted(written)}", remedy)
