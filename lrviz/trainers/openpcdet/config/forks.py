"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

from collections.abc import Iterator

from lrviz.config import Node
from lrviz.trainers.common import Launch, OtherCode, Problem, Reader
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.samples import other_datasets
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES
from lrviz.trainers.openpcdet.vocabulary import DETECTORS, TOP_LEVEL
from lrviz.words import join_words, quote_value, shorten

_SIZE_OF_OTHER = "pass as --samples the size of the dataset that it goes through once an epoch"


def own_optimizer(
    sections: Sections, traits: Traits, written: str, *, is_misspelled: bool
) -> Problem | None:
    """For a name that upstream lacks: the sign that a fork builds it."""
    key = sections.key("OPTIMIZER")
    if traits.has_own_optimizer(written):
        message = f"{quote_value(written)} is this fork's own optimizer, with a schedule of its own"
        return cannot_simulate(key, message)
    is_sure = traits.is_named or is_misspelled or traits.builds_own_scheduler
    if sections.scheduler_keys and not is_sure:
        message = f"{quote_value(written)} is a fork's optimizer, whose schedule lrviz cannot know"
        return cannot_simulate(
            key, message, f"stock OpenPCDet would crash on it; it has {join_words(MODES)}"
        )
    return None


def find_fork_evidence(keys: Reader, sections: Sections, traits: Traits) -> Iterator[OtherCode]:
    """Outside a checkout a fork's key may stand for any change. Inside one, the code tells."""
    root = keys.root
    unread = [name for name in sections.fork_keys if sections.key(name) not in keys.used]
    if sections.scheduler_keys and not traits.builds_own_scheduler:
        yield OtherCode(f"{sections.scheduler_keys[0]} is a fork's key", [sections.section])
    if not traits.is_read:
        if foreign := [*unread, *other_datasets(root), *sections.subsections]:
            yield OtherCode(f"{shorten(foreign[0])} is a fork's key")
        elif isinstance(model := root.get("MODEL.NAME"), str) and model not in DETECTORS:
            yield OtherCode(f"{shorten(model)} is a fork's model")
        return
    absent = (key for key in map(sections.key, KNOWN) if not root.find(key))
    if spared := list(filter(traits.does_without, absent)):
        yield OtherCode("this checkout may do without it", spared)


def report_unfollowed(
    keys: Reader, sections: Sections, traits: Traits, optimizer: str, launch: Launch
) -> None:
    """Doubt the stock curve by the signs in the config, where no script shows the real one."""
    for name in sections.scheduler_keys:
        message = f"{name} is a fork's key, and may replace the stock schedule of {optimizer}"
        remedy = (
            "stock OpenPCDet ignores it; `lrviz verify` on a short run shows which schedule holds"
        )
        keys.report_uncertain(sections.key(name), message, remedy)
    # A script that is at hand takes its optimizer from another section.
    if traits.has_unfollowed_builders or traits.builds_own_scheduler:
        message = "lrviz finds no script in this checkout that shows how its scheduler is used"
        keys.report_uncertain(
            "", message, "put `lrviz check` before the command that starts the training"
        )
    others = other_datasets(keys.root)
    if others and launch.epoch_length is None:
        message = (
            f"the fork's script may size an epoch by {join_words(others, 'or')}, not DATA_CONFIG"
        )
        keys.report_uncertain(others[0], message, _SIZE_OF_OTHER)


def list_fork_keys(root: Node, sections: Sections) -> set[str]:
    """List the keys by which a config may show that it is meant for another script."""
    section = root.find(sections.section)
    return {*root.entries, *(section.entries if section else ())} - {*TOP_LEVEL, *KNOWN}
