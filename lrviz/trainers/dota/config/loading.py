"""Which YAML files are the family's, and how config.py lays one over its defaults."""

from lrviz.config import Document, Node, as_section
from lrviz.errors import LrvizError
from lrviz.trainers.common import Checkpoint, Launch, Origin, Tree
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.rules.kinds import invalid_value
from lrviz.trainers.dota.vocabulary import SECTION, TOP_LEVEL, TRAIN_KEYS, key
from lrviz.words import find_intended_name, shorten

# Any whole config has one of these.
_WHOLE_CONFIG_KEYS = ("symbol", "MXNET_VERSION", "network", "dataset")
# No other program has these beside a schedule.
_FAMILY_KEYS = ("END2END", "BATCH_IMAGES", "model_prefix")


def recognises(root: Node) -> bool:
    """Tell whether a YAML file is a config of the DOTA family, or an excerpt with its schedule."""
    if _is_whole(root):
        return True
    return _holds_schedule(_find_train_section(root)) and not _list_foreign_keys(root)


def _find_train_section(root: Node) -> Node:
    """Return a file's TRAIN section, in upper or lower case, or `root` itself if it has none."""
    return next((node for name, node in root.entries.items() if name.upper() == SECTION), root)


def _is_whole(root: Node) -> bool:
    """Tell whether a file has a TRAIN section, and a top-level key that only this family has."""
    has_section = _find_train_section(root) is not root
    return has_section and bool(root.find("MXNET_VERSION") or root.find("symbol"))


def _list_foreign_keys(root: Node) -> list[str]:
    """List the keys that mark a file as another program's, or return [] if it may be the family's.

    Many programs have taken over names such as lr_step, but write the milestones as a list. With
    milestones as text, up to half of the keys may be unknown. With a list, none may.
    """
    section = _find_train_section(root)
    if _is_whole(root) or not section.entries.keys().isdisjoint(_FAMILY_KEYS):
        return []
    names = {**root.entries, **section.entries}
    foreign = [name for name in names if not find_intended_name(name, (*TOP_LEVEL, *TRAIN_KEYS))]
    allowed = len(names) // 2 if isinstance(section.get("lr_step", ""), str) else 0
    return foreign if len(foreign) > allowed else []


def _holds_schedule(section: Node) -> bool:
    """Tell whether a section has lr_step, or two other keys of the family's schedule."""
    names = section.entries.keys()
    return "lr_step" in names or len(names & {"warmup_lr", "warmup_step", "end_epoch"}) > 1


def load(document: Document, launch: Launch) -> Tree:
    """Apply the launch's --set values to a config, and put bare schedule keys under TRAIN.

    Raise LrvizError for another program's file.
    """
    root = document.root
    if foreign := _list_foreign_keys(root):
        message = (
            f"{document.source.name} is for another program: DOTA has no {shorten(foreign[0])}"
        )
        raise LrvizError(
            message, "if it is for a fork of DOTA, give the whole file, with its symbol"
        )
    if root.entries.keys().isdisjoint((SECTION, "symbol")) and _holds_schedule(root):
        root = as_section(SECTION, root, launch.edits, TOP_LEVEL)
    else:
        root = Tree(document, root).with_edits(launch).root
    is_excerpt = root.entries.keys().isdisjoint(_WHOLE_CONFIG_KEYS)
    begin = int(as_number(root.get(key("begin_epoch"))) or 0)
    checkpoint = Checkpoint(begin, Origin.KEY) if begin > 0 and root.get(key("RESUME")) else None
    # A section in the wrong case is the cause of all that would follow.
    problems = [
        invalid_value(name, f"{name} is not a top-level key", "write TRAIN")
        for name in root.entries
        if name.upper() == SECTION and not root.find(SECTION)
    ]
    return Tree(
        document=document,
        root=root,
        partial="this excerpt does not have" if is_excerpt else "",
        problems=problems,
        checkpoint=checkpoint,
        has_edits=True,
    )
