"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

from collections.abc import Iterator
from typing import NamedTuple

from lrviz.config import Node
from lrviz.trainers.common import Launch, OtherCode, Problem, Reader
from lrviz.trainers.common.rules.kinds import cannot_simulate, changed_code, uncertain_schedule
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.samples import other_datasets
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES
from lrviz.trainers.openpcdet.vocabulary import DETECTORS, SECTION, TOP_LEVEL
from lrviz.words import listed, quoted, shortened


class StartedScript(NamedTuple):
    """A record of a launch that has a command: the script that it starts."""

    path: str


def own_optimizer(
    sections: Sections, traits: Traits, written: str, *, is_misspelled: bool
) -> Problem | None:
    """For a name that upstream lacks: the sign that a fork builds it."""
    key = sections.key("OPTIMIZER")
    if traits.has_own_optimizer(written):
        message = f"{quoted(written)} is this fork's own optimizer, with a schedule of its own"
        return cannot_simulate(key, message)
    if sections.scheduler_keys and not (traits.is_named or is_misspelled):
        message = f"{quoted(written)} is a fork's optimizer, whose schedule lrviz cannot know"
        return cannot_simulate(
            key, message, f"stock OpenPCDet would crash on it; it has {listed(MODES)}"
        )
    return None


def signs(keys: Reader, sections: Sections, traits: Traits) -> Iterator[OtherCode]:
    """Outside a checkout a fork's key may stand for any change. Inside one, the code tells."""
    root = keys.root
    unread = [name for name in sections.fork_keys if sections.key(name) not in keys.used]
    if sections.scheduler_keys:
        yield OtherCode(f"{sections.scheduler_keys[0]} is a fork's key", [sections.section])
    if not traits.is_read:
        if foreign := [*unread, *other_datasets(root), *sections.subsections]:
            yield OtherCode(f"{shortened(foreign[0])} is a fork's key")
        elif isinstance(model := root.get("MODEL.NAME"), str) and model not in DETECTORS:
            yield OtherCode(f"{shortened(model)} is a fork's model")
        return
    absent = (name for name in KNOWN if not root.find(sections.key(name)))
    if spared := [sections.key(name) for name in absent if traits.does_without(name)]:
        yield OtherCode("this checkout may do without it", spared)
    if traits.has_other_scripts:
        sizes = [sections.key("BATCH_SIZE_PER_GPU"), sections.key("NUM_EPOCHS")]
        yield OtherCode("this checkout has training scripts of its own", sizes)


def report_doubts(
    keys: Reader, sections: Sections, traits: Traits, optimizer: str, launch: Launch
) -> None:
    for name in sections.scheduler_keys:
        message = f"{name} is a fork's key, and may replace the stock schedule of {optimizer}"
        remedy = (
            "stock OpenPCDet ignores it; `lrviz verify` on a short run shows which schedule holds"
        )
        keys.doubt(sections.key(name), message, remedy)
    if changed := traits.find_changed_parts(optimizer, MODES[optimizer].definitions):
        keys.report(changed_code(listed(changed)))
        keys.note(OtherCode("this checkout has changed the schedule code", [sections.section]))
    if launch.epoch_length is not None:
        return
    if doubt := _length_doubt(keys.root, sections, traits, launch):
        keys.report(doubt)


def _length_doubt(root: Node, sections: Sections, traits: Traits, launch: Launch) -> Problem | None:
    others = other_datasets(root)
    script = launch.record(StartedScript)
    if (script or not others) and (doubt := _own_sizing(root, sections, traits, script)):
        return doubt
    if others:
        message = f"the fork's script may size an epoch by {listed(others, 'or')}, not DATA_CONFIG"
        remedy = "pass as --samples the size of the dataset that it goes through once an epoch"
        return uncertain_schedule(others[0], message, remedy)
    if traits.drops_last is None:
        message = "this checkout's loader may drop the last part batch: one iteration less an epoch"
        return uncertain_schedule("", message, minor=True)
    return None


def _own_sizing(
    root: Node, sections: Sections, traits: Traits, script: StartedScript | None
) -> Problem | None:
    """Without a command, a script is taken to be meant if it reads a key that upstream lacks."""
    section = root.find(SECTION)
    names = {*root.entries, *(section.entries if section else ())} - {*TOP_LEVEL, *KNOWN}
    if sections.subsections:
        names = set()  # the keys do not tell which of the optimizers a script is for
    sizing = traits.find_script_sizing(script.path if script else None, names)
    if sizing is None:
        return None
    message = f"{sizing.script} takes an epoch for {shortened(sizing.expression)} iterations"
    remedy = "if that script runs this config, `lrviz verify` on a short run shows the curve"
    return uncertain_schedule("", message, remedy)
