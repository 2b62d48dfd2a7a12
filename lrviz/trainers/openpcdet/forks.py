"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

from __future__ import annotations

import re

from lrviz.config import Node
from lrviz.trainers.common import Problem, Reader
from lrviz.trainers.common.kinds import cannot_simulate, changed_code
from lrviz.trainers.openpcdet import loading, versions
from lrviz.trainers.openpcdet.modes import MODES
from lrviz.trainers.openpcdet.versions import Code
from lrviz.trainers.openpcdet.vocabulary import COSINE, SECTION, key
from lrviz.words import listed, quoted


def obstacle(root: Node) -> Problem | None:
    """Why the file has no one schedule to read."""
    section = root.find(SECTION)
    if section is None and loading.is_dataset(root):
        remedy = "use the model's config, which names this one in _BASE_CONFIG_"
        return cannot_simulate(SECTION, "a dataset's config holds no schedule", remedy)
    if section is None or "OPTIMIZER" in section.entries:
        return None
    inner = [k.removesuffix(".OPTIMIZER") for k, _ in section.walk() if k.endswith(".OPTIMIZER")]
    if not inner:
        return None
    message = (
        f"the optimizers are in sub-sections ({listed(inner)}), "
        "which only a fork's own training scripts read"
    )
    remedy = "copy one sub-section's keys to a file of their own, and plot that"
    return cannot_simulate(SECTION, message, remedy)


def own_optimizer(code: Code, written: str, *, is_misspelled: bool) -> Problem | None:
    """For a name that upstream lacks: the sign that a fork builds it."""
    name = re.escape(ascii(written)[1:-1].encode())
    compared = re.compile(rb"(OPTIMIZER|optim\w*)\b[^\n]*['\"]%b['\"]" % name)
    if code.checkout and any(map(compared.search, code.checkout.code.values())):
        message = f"{quoted(written)} is this fork's own optimizer, with a schedule of its own"
        return cannot_simulate(key("OPTIMIZER"), message)
    if code.scheduler_keys and not (code.is_named or is_misspelled):
        message = f"{quoted(written)} is a fork's optimizer, whose schedule lrviz cannot know"
        remedy = f"stock OpenPCDet would crash on it; it has {listed(MODES)}"
        return cannot_simulate(key("OPTIMIZER"), message, remedy)
    return None


def report_doubts(keys: Reader, code: Code, optimizer: str) -> None:
    definitions = MODES[optimizer].definitions
    for name in code.scheduler_keys:
        message = f"{name} is a fork's key, and may replace the stock schedule of {optimizer}"
        stock = "stock OpenPCDet ignores it"
        if not definitions and code.version.crashes_stepped and not code.checkout:
            stock += f", and since May 2023 crashes on {optimizer}"
        keys.doubt(
            key(name), message, f"{stock}; `lrviz verify` on a short run shows which schedule holds"
        )
    is_built = optimizer != COSINE or code.version.has_cosine
    checkout = code.checkout if code.is_read and is_built else None
    if checkout and (changed := versions.changed_definitions(checkout, definitions)):
        keys.report(changed_code(listed(changed)))
