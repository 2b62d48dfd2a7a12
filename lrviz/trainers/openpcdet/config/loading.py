"""Which files are OpenPCDet's, excerpts included, and the tree that the trainer makes of one."""

from lrviz.config import Document, Node, as_section, with_overrides
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.openpcdet.code.versions import is_checkout
from lrviz.trainers.openpcdet.config.bases import find_bases, merged, problems_with, sort_folders
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import BASE, SECTION, key
from lrviz.workspace.folders import find_folder_above, folders_above

_TELLING = {"OPTIMIZER", "PCT_START", "DIV_FACTOR", "DECAY_STEP_LIST", "BATCH_SIZE_PER_GPU", "MOMS"}


def recognises(root: Node) -> bool:
    names = root.entries.keys()
    is_whole = SECTION in names or "DATA_CONFIG" in names or BASE in names
    return is_whole or bool(section_in_wrong_case(root)) or is_bare(root) or is_dataset(root)


def section_in_wrong_case(root: Node) -> str:
    for name, node in root.entries.items():
        if (
            name.upper() == SECTION != name
            and len(_TELLING & set(map(str.upper, node.entries))) > 1
        ):
            return name
    return ""


def is_bare(root: Node) -> bool:
    """Whether the file holds the section's keys without the section."""
    if not root.entries.keys().isdisjoint((SECTION, "MODEL", "DATA_CONFIG")):
        return False
    return len(_TELLING & root.entries.keys()) > 1 or str(root.get("OPTIMIZER")) in MODES


def is_dataset(root: Node) -> bool:
    return {"DATA_PATH", "DATA_PROCESSOR"} <= root.entries.keys()


def load(document: Document, launch: Launch) -> Tree:
    own, overrides = document.root, {**launch.edits, **launch.overrides}
    if is_bare(own):
        own, overrides = as_section(SECTION, own, overrides), {}
    own = with_overrides(own, {k: v for k, v in overrides.items() if k.endswith(BASE)})
    folders = sort_folders(folders_above(document.source.path))
    bases = find_bases(own, folders)
    root, problems = merged(None, own, bases)
    root = with_overrides(root, overrides)
    in_checkout = bool(bases and find_folder_above(document.source.path, is_checkout))
    for base in bases.values():
        problems += problems_with(base, folders, root, in_checkout)
    lost = {name: base.written for name, base in bases.items() if not base.document}
    partial = ""
    if written := lost.get(key(BASE)) or lost.get(BASE):
        partial = f"may be in the base that was not found, {written}"
    elif {"MODEL", "DATA_CONFIG"}.isdisjoint(map(str.upper, root.entries)):
        partial = "this excerpt does not have"
    found = [base.document for base in bases.values() if base.document]
    return Tree(document, root, found, partial, problems, has_edits=True)
