"""Which files are OpenPCDet's, excerpts included, and the tree that the trainer makes of one."""

from lrviz.config import Document, Node, as_section, with_overrides
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.openpcdet.code.versions import is_checkout
from lrviz.trainers.openpcdet.config.bases import (
    Base,
    check_base,
    find_bases,
    merge_with_bases,
    sort_folders,
)
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import BASE, SECTION, key
from lrviz.workspace.folders import find_folder_above, list_folders_above

# Two of these keys mark a section as OpenPCDet's OPTIMIZATION.
_TYPICAL_KEYS = {
    *("OPTIMIZER", "PCT_START", "DIV_FACTOR"),
    *("DECAY_STEP_LIST", "BATCH_SIZE_PER_GPU", "MOMS"),
}


def recognises(root: Node) -> bool:
    """Tell whether a YAML file is an OpenPCDet config, or a part of one."""
    names = root.entries.keys()
    if SECTION in names or "DATA_CONFIG" in names or BASE in names:
        return True
    return (
        bool(find_section_in_wrong_case(root)) or is_bare_section(root) or is_dataset_config(root)
    )


def find_section_in_wrong_case(root: Node) -> str:
    """Return the name of an OPTIMIZATION section that is not written in capitals, or ""."""
    for name, node in root.entries.items():
        if name == SECTION or name.upper() != SECTION:
            continue
        typical_keys = _TYPICAL_KEYS & set(map(str.upper, node.entries))
        if len(typical_keys) > 1:
            return name
    return ""


def is_bare_section(root: Node) -> bool:
    """Tell whether a file holds the keys of OPTIMIZATION without the section around them."""
    if not root.entries.keys().isdisjoint((SECTION, "MODEL", "DATA_CONFIG")):
        return False
    return len(_TYPICAL_KEYS & root.entries.keys()) > 1 or str(root.get("OPTIMIZER")) in MODES


def is_dataset_config(root: Node) -> bool:
    """Tell whether a file describes a dataset, as those in cfgs/dataset_configs/ do."""
    return {"DATA_PATH", "DATA_PROCESSOR"} <= root.entries.keys()


def load(document: Document, launch: Launch) -> Tree:
    """Merge a config with its bases, and apply the launch's --set values."""
    written = document.root
    overrides = {**launch.edits, **launch.overrides}
    if is_bare_section(written):
        written = as_section(SECTION, written, overrides)
        overrides = {}
    base_overrides = {name: value for name, value in overrides.items() if name.endswith(BASE)}
    written = with_overrides(written, base_overrides)
    folders = sort_folders(list_folders_above(document.source.path))
    bases = find_bases(written, folders)
    root, problems = merge_with_bases(written, bases)
    root = with_overrides(root, overrides)
    in_checkout = bool(bases and find_folder_above(document.source.path, is_checkout))
    for base in bases.values():
        problems += check_base(base, folders, root, in_checkout)
    return Tree(
        document=document,
        root=root,
        bases=[base.document for base in bases.values() if base.document],
        partial=_explain_absent_keys(root, bases),
        problems=problems,
        has_edits=True,
    )


def _explain_absent_keys(root: Node, bases: dict[str, Base]) -> str:
    """Complete "the trainer needs KEY, which …" for a config that is not whole. Else return ""."""
    missing_paths = {name: base.written for name, base in bases.items() if not base.document}
    missing_path = missing_paths.get(key(BASE)) or missing_paths.get(BASE)
    if missing_path:
        return f"may be in the base that was not found, {missing_path}"
    if {"MODEL", "DATA_CONFIG"}.isdisjoint(map(str.upper, root.entries)):
        return "this excerpt does not have"
    return ""
