"""Which YAML files are the family's, and how config.py lays one over its defaults."""

from lrviz.config import Document, Node, as_section
from lrviz.errors import LrvizError
from lrviz.trainers.common import Checkpoint, Launch, Origin, Tree
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.rules.kinds import invalid_value
from lrviz.trainers.dota.vocabulary import SECTION, TOP_LEVEL, TRAIN_KEYS, key
from lrviz.words import find_intended_name, shorten

_WHOLE = ("symbol", "MXNET_VERSION", "network", "dataset")  # one of which any whole config has
_OWN = ("END2END", "BATCH_IMAGES", "model_prefix")  # no other program has them beside a schedule


def recognises(root: Node) -> bool:
    return _is_whole(root) or (_holds_schedule(_section(root)) and not _foreign_keys(root))


def _section(root: Node) -> Node:
    return next((node for name, node in root.entries.items() if name.upper() == SECTION), root)


def _is_whole(root: Node) -> bool:
    return _section(root) is not root and bool(root.find("MXNET_VERSION") or root.find("symbol"))


def _foreign_keys(root: Node) -> list[str]:
    """Those that mark another program's file. Many took these names over, and list milestones."""
    section = _section(root)
    if _is_whole(root) or not section.entries.keys().isdisjoint(_OWN):
        return []
    names = {**root.entries, **section.entries}
    foreign = [name for name in names if not find_intended_name(name, (*TOP_LEVEL, *TRAIN_KEYS))]
    allowed = len(names) // 2 if isinstance(section.get("lr_step", ""), str) else 0
    return foreign if len(foreign) > allowed else []


def _holds_schedule(node: Node) -> bool:
    names = node.entries.keys()
    return "lr_step" in names or len(names & {"warmup_lr", "warmup_step", "end_epoch"}) > 1


def load(document: Document, launch: Launch) -> Tree:
    root = document.root
    if foreign := _foreign_keys(root):
        message = f"{document.source.name} is another program's: DOTA has no {shorten(foreign[0])}"
        raise LrvizError(message, "if it is a fork's, give the whole file, with its symbol")
    if root.entries.keys().isdisjoint((SECTION, "symbol")) and _holds_schedule(root):
        root = as_section(SECTION, root, launch.edits, TOP_LEVEL)
    else:
        root = Tree(document, root).with_edits(launch).root
    partial = "this excerpt does not have" if root.entries.keys().isdisjoint(_WHOLE) else ""
    begin = int(as_number(root.get(key("begin_epoch"))) or 0)
    checkpoint = Checkpoint(begin, Origin.KEY) if begin > 0 and root.get(key("RESUME")) else None
    # A section in the wrong case is the cause of all that would follow.
    misspelled = [n for n in root.entries if n.upper() == SECTION and not root.find(SECTION)]
    problems = [invalid_value(n, f"{n} is not a top-level key", "write TRAIN") for n in misspelled]
    return Tree(document, root, (), partial, problems, checkpoint, has_edits=True)
