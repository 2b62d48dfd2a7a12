"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

import re
from collections.abc import Iterator
from pathlib import PurePath

from lrviz.config import Node
from lrviz.trainers.common import Launch, OtherCode, Problem, Reader
from lrviz.trainers.common.rules.kinds import cannot_simulate, changed_code, uncertain_schedule
from lrviz.trainers.openpcdet.code.traits import Code
from lrviz.trainers.openpcdet.config.samples import other_datasets
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES
from lrviz.trainers.openpcdet.vocabulary import DETECTORS, SECTION, TOP_LEVEL
from lrviz.words import listed, quoted, shortened

SCRIPT = "script"  # a key of Launch.flags: the one that the command starts


def own_optimizer(code: Code, written: str, *, is_misspelled: bool) -> Problem | None:
    """For a name that upstream lacks: the sign that a fork builds it."""
    key, name = code.key("OPTIMIZER"), re.escape(ascii(written)[1:-1].encode())
    compared = re.compile(rb"(OPTIMIZER|optim\w*)\b[^\n]*['\"]%b['\"]" % name)
    if code.checkout and any(map(compared.search, code.checkout.code.values())):
        message = f"{quoted(written)} is this fork's own optimizer, with a schedule of its own"
        return cannot_simulate(key, message)
    if code.scheduler_keys and not (code.is_named or is_misspelled):
        message = f"{quoted(written)} is a fork's optimizer, whose schedule lrviz cannot know"
        return cannot_simulate(
            key, message, f"stock OpenPCDet would crash on it; it has {listed(MODES)}"
        )
    return None


def signs(keys: Reader, code: Code) -> Iterator[OtherCode]:
    """Outside a checkout a fork's key may stand for any change. Inside one, the code tells."""
    root, unread = keys.root, [name for name in code.fork_keys if code.key(name) not in keys.used]
    if code.scheduler_keys:
        yield OtherCode(f"{code.scheduler_keys[0]} is a fork's key", [code.section])
    if not (code.checkout and code.is_read):
        if foreign := [*unread, *other_datasets(root), *code.subsections]:
            yield OtherCode(f"{shortened(foreign[0])} is a fork's key")
        elif isinstance(model := root.get("MODEL.NAME"), str) and model not in DETECTORS:
            yield OtherCode(f"{shortened(model)} is a fork's model")
        return
    absent = (name for name in KNOWN if not root.find(code.key(name)))
    if spared := [code.key(name) for name in absent if code.does_without(name)]:
        yield OtherCode("this checkout may do without it", spared)
    if code.has_other_scripts:
        sizes = [code.key("BATCH_SIZE_PER_GPU"), code.key("NUM_EPOCHS")]
        yield OtherCode("this checkout has training scripts of its own", sizes)


def report_doubts(keys: Reader, code: Code, optimizer: str, launch: Launch) -> None:
    for name in code.scheduler_keys:
        message = f"{name} is a fork's key, and may replace the stock schedule of {optimizer}"
        remedy = (
            "stock OpenPCDet ignores it; `lrviz verify` on a short run shows which schedule holds"
        )
        keys.doubt(code.key(name), message, remedy)
    if code.checkout and code.is_read and code.builds(optimizer):
        from lrviz.trainers.openpcdet.code.stock_code import changed_parts

        changed = changed_parts(code.checkout, optimizer, MODES[optimizer].definitions)
        if changed := [*changed, *code.odd_steps]:
            keys.report(changed_code(listed(changed)))
            keys.note(OtherCode("this checkout has changed the schedule code", [code.section]))
    if launch.epoch_length is None and (doubt := _length_doubt(keys.root, code, launch)):
        keys.report(doubt)


def _length_doubt(root: Node, code: Code, launch: Launch) -> Problem | None:
    others, script = other_datasets(root), launch.flags.get(SCRIPT)
    if (script or not others) and (doubt := _own_sizing(root, code, script)):
        return doubt
    if others:
        message = f"the fork's script may size an epoch by {listed(others, 'or')}, not DATA_CONFIG"
        remedy = "pass as --samples the size of the dataset that it goes through once an epoch"
        return uncertain_schedule(others[0], message, remedy)
    if code.drops_last is None:
        message = "this checkout's loader may drop the last part batch: one iteration less an epoch"
        return uncertain_schedule("", message, minor=True)
    return None


def _own_sizing(root: Node, code: Code, script: str | None) -> Problem | None:
    """Without a command, a script is taken to be meant if it reads a key that upstream lacks."""
    if not (code.checkout and code.has_other_scripts):
        return None
    from lrviz.trainers.openpcdet.code.scripts import MAIN, own_sizings

    section = root.find(SECTION)
    names = {*root.entries, *(section.entries if section else ())} - {*TOP_LEVEL, *KNOWN}
    for sizing in sorted(own_sizings(code.checkout), key=lambda each: -len(names & each.words)):
        if script:
            is_meant = PurePath(script).name == PurePath(sizing.script).name
        else:
            is_meant = sizing.script == MAIN or bool(names & sizing.words and not code.subsections)
        if is_meant:
            message = (
                f"{sizing.script} takes an epoch for {shortened(sizing.expression)} iterations"
            )
            remedy = (
                "if that script runs this config, `lrviz verify` on a short run shows the curve"
            )
            return uncertain_schedule("", message, remedy)
    return None
