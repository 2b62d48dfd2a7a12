"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from lrviz.trainers.common import Remark
from lrviz.trainers.common.checkout import changed_code
from lrviz.trainers.openpcdet import loading, versions
from lrviz.trainers.openpcdet.vocabulary import COSINE, OPTIMIZERS, SECTION, STEPPED, key
from lrviz.words import listed, quoted

if TYPE_CHECKING:
    from lrviz.trainers.openpcdet.run import OpenPCDetRun


def is_out_of_reach(run: OpenPCDetRun) -> bool:
    """Notes an obstacle where the file has no one schedule to read."""
    section = run.root.find(SECTION)
    if section is None and loading.is_dataset(run.root):
        run.keys.faults.clear()
        remedy = "use the model's config, which names this one in _BASE_CONFIG_"
        run.obstacles.append(Remark(SECTION, "a dataset's config holds no schedule", remedy))
    elif section and "OPTIMIZER" not in section.entries:
        inner = [
            k.removesuffix(".OPTIMIZER") for k, _ in section.walk() if k.endswith(".OPTIMIZER")
        ]
        if inner:
            run.strangers.clear()
            message = (
                f"the optimizers are in sub-sections ({listed(inner)}), "
                "which only a fork's own training scripts read"
            )
            remedy = "copy one sub-section's keys to a file of their own, and plot that"
            run.obstacles.append(Remark(SECTION, message, remedy))
    return bool(run.obstacles)


def scheduler_keys(run: OpenPCDetRun) -> list[str]:
    """A fork's keys that may choose another schedule."""
    return [
        name
        for name in run.fork_keys
        if re.search("SCHED|POLICY", name.upper()) and run.root.get(name) not in (None, "None")
    ]


def has_optimizer(run: OpenPCDetRun, written: str) -> bool:
    """Whether the checkout builds an optimizer of this name that upstream lacks."""
    if written in OPTIMIZERS or run.checkout is None:
        return False
    compared = rb"(OPTIMIZER|optim\w*)\b[^\n]*['\"]%b['\"]" % re.escape(
        ascii(written)[1:-1].encode()
    )
    return any(re.search(compared, code) for code in run.checkout.code.values())


def is_for_unseen_fork(run: OpenPCDetRun) -> bool:
    """Whether the optimizer and its scheduler are evidently built by code other than upstream's."""
    return bool(scheduler_keys(run)) and not run.options.trainer_version


def foreign_optimizer(run: OpenPCDetRun, written: str) -> None:
    run.keys.blocking.append(key("OPTIMIZER"))
    if has_optimizer(run, written):
        message = f"{quoted(written)} is this fork's own optimizer, with a schedule of its own"
        run.obstacles.append(Remark(key("OPTIMIZER"), message))
    elif is_for_unseen_fork(run):
        message = f"{quoted(written)} is a fork's optimizer, whose schedule lrviz cannot know"
        remedy = f"stock OpenPCDet would crash on it; it has {listed(OPTIMIZERS)}"
        run.obstacles.append(Remark(key("OPTIMIZER"), message, remedy))


def find_doubts(run: OpenPCDetRun) -> None:
    if not run.optimizer:
        return
    schedulers = dict.fromkeys(scheduler_keys(run))
    run.strangers = [stranger for stranger in run.strangers if stranger.key not in schedulers]
    for name in schedulers:
        message = (
            f"{name.removeprefix(f'{SECTION}.')} is a fork's key, and may replace "
            f"the stock schedule of {run.optimizer}"
        )
        stock = "stock OpenPCDet ignores it"
        if run.optimizer in STEPPED and run.revision.crashes_stepped and not run.checkout:
            stock += f", and since May 2023 crashes on {run.optimizer}"
        remedy = f"{stock}; `lrviz verify` on a short run shows which schedule holds"
        run.doubts.append(Remark(name, message, remedy))
    if run.checkout and not run.revision.label:  # the version is the checkout's own
        changed = versions.changed_definitions(run.checkout, run.optimizer)
        if changed and (run.optimizer != COSINE or run.revision.has_cosine):
            run.doubts.append(changed_code(listed(changed)))
