"""Where a config or its checkout goes beyond upstream, and lrviz must not claim to know."""

from collections.abc import Iterator

from lrviz.config import Node
from lrviz.trainers.common import Launch, OtherCode, Problem, Reader
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config.samples import list_other_datasets
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.modes import KNOWN, MODES
from lrviz.trainers.openpcdet.vocabulary import DETECTORS, TOP_LEVEL
from lrviz.words import join_words, quote_value, shorten

CHECK_COMMAND_ADVICE = "put `lrviz check` before the command that starts the training"
_SIZE_OF_OTHER = (
    "find the dataset that it goes through once per epoch, and pass its size as --samples"
)


def check_for_fork_optimizer(
    sections: Sections, traits: Traits, name: str, *, is_misspelled: bool
) -> Problem | None:
    """Report that an optimizer which upstream lacks is a fork's, so lrviz cannot simulate it.

    Return None if there is no evidence of that: the name is then simply wrong. `is_misspelled`
    means that it differs from a stock name only in case or spaces.
    """
    key = sections.key("OPTIMIZER")
    if traits.has_own_optimizer(name):
        message = f"{quote_value(name)} is this fork's own optimizer, with a schedule of its own"
        return cannot_simulate(key, message)
    is_surely_wrong = traits.is_named or is_misspelled or traits.builds_own_scheduler
    if sections.scheduler_keys and not is_surely_wrong:
        message = f"{quote_value(name)} is a fork's optimizer, whose schedule lrviz cannot know"
        remedy = f"the original OpenPCDet would crash on it; it has {join_words(MODES)}"
        return cannot_simulate(key, message, remedy)
    return None


def find_fork_evidence(keys: Reader, sections: Sections, traits: Traits) -> Iterator[OtherCode]:
    """Yield the evidence that a config is for a fork, where upstream's crashes may not happen.

    Outside a checkout, a fork's key may stand for any change. Inside one, the code tells.
    """
    root = keys.root
    if sections.scheduler_keys and not traits.builds_own_scheduler:
        yield OtherCode(f"{sections.scheduler_keys[0]} is a fork's key", [sections.section])
    if traits.is_read:
        absent = [key for key in map(sections.key, KNOWN) if not root.find(key)]
        unneeded = [key for key in absent if traits.does_without(key)]
        if unneeded:
            yield OtherCode("this checkout may not need it", unneeded)
        return
    unread = [name for name in sections.fork_keys if sections.key(name) not in keys.used]
    fork_keys = [*unread, *list_other_datasets(root), *sections.subsections]
    model = root.get("MODEL.NAME")
    if fork_keys:
        yield OtherCode(f"{shorten(fork_keys[0])} is a fork's key")
    elif isinstance(model, str) and model not in DETECTORS:
        yield OtherCode(f"{shorten(model)} is a fork's model")


def report_unfollowed(
    keys: Reader, sections: Sections, traits: Traits, optimizer: str, launch: Launch
) -> None:
    """Mark the stock curve as uncertain for each piece of evidence that a fork changes it.

    Call this where no training script could be followed, which would show the real curve.
    """
    for name in sections.scheduler_keys:
        message = f"{name} is a fork's key, and may replace the usual schedule of {optimizer}"
        remedy = (
            "the original OpenPCDet ignores it; to test this curve, "
            "train briefly and run `lrviz verify`"
        )
        keys.report_uncertain(sections.key(name), message, remedy)
    # A script that is at hand takes its optimizer from another section.
    if traits.has_unfollowed_builders or traits.builds_own_scheduler:
        message = "lrviz finds no script in this checkout that shows how its scheduler is used"
        keys.report_uncertain("", message, CHECK_COMMAND_ADVICE)
    datasets = list_other_datasets(keys.root)
    if datasets and launch.epoch_length is None:
        names = join_words(datasets, "or")
        message = f"the fork's script may size an epoch by {names}, not DATA_CONFIG"
        keys.report_uncertain(datasets[0], message, _SIZE_OF_OTHER)


def list_fork_keys(root: Node, sections: Sections) -> set[str]:
    """List the keys by which a config may show that it is meant for another script."""
    section = root.find(sections.section)
    return {*root.entries, *(section.entries if section else ())} - {*TOP_LEVEL, *KNOWN}
