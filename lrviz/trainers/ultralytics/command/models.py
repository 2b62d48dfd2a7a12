"""The models that the trainer finds by name: published weights, and its own YAML files."""

import os
import re

from lrviz.errors import ALLOW_READING
from lrviz.source import Span
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.command.starter import suggesting
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import NEWEST
from lrviz.trainers.ultralytics.vocabulary import is_published, is_yaml
from lrviz.words import find_intended_name
from lrviz.workspace.command import Command
from lrviz.workspace.folders import suggest_path

_TASKS = ("", "-cls", "-seg", "-pose", "-obb")
# GITHUB_ASSETS_NAMES of utils/downloads.py. By family: its sizes, and what may follow the size.
_WEIGHTS = (
    ("yolov3", [""], ("", "u", "-spp", "-sppu", "-tiny", "-tinyu")),
    ("yolov5", "nsmlx", ("", "u", "6", "6u")),
    ("yolov8", "nsmlx", (*_TASKS, "-oiv7")),
    ("yolov8", "smlx", ("-world", "-worldv2")),
    ("yolov8", "x", ("-pose-p6",)),
    ("yolov9", "tsmce", ("",)),
    ("yolov9", "ce", ("-seg",)),
    ("yolov10", "nsmblx", ("",)),
    ("yolo11", "nsmlx", _TASKS),
    ("yolo11", "n", ("-grayscale",)),
    ("yolo12", "nsmlx", ("",)),
    ("yolo26", "nsmlx", (*_TASKS, "-sem", "-depth", "-distill", "-sem-ade20k")),
    ("yolo26", "nsmlx", ("-objv1-150", "-objv1-seg")),
    ("yoloe-v8", "sml", ("-seg", "-seg-pf")),
    ("yoloe-11", "sml", ("-seg", "-seg-pf")),
    ("yoloe-26", "nsmlx", ("-seg", "-seg-pf")),
    ("yolo_nas_", "sml", ("",)),
    ("rtdetr-", "lx", ("",)),
    ("FastSAM-", "sx", ("",)),
)
_PUBLISHED = [
    f"{family}{size}{ending}"
    for family, sizes, endings in _WEIGHTS
    for size in sizes
    for ending in endings
]
_FAMILIES = {3: "yolov3", 5: "yolov5", 6: "yolov6", 8: "yolov8", 9: "yolov9", 10: "yolov10"}
_FAMILIES |= {11: "yolo11", 12: "yolo12", 26: "yolo26"}
_FAMILY = re.compile(r"(?i)yolo[-_]?v?(\d{1,3})")
_SPELLED_OUT = {"-segment": "-seg", "-classify": "-cls", "-detect": "", "-det": ""}


def check_model(path: str, span: Span, command: Command, choice: ChosenRelease) -> Problem | None:
    """Report weights or a YAML file that the trainer can neither open nor get."""
    folder, name = os.path.split(path)
    stem, suffix = os.path.splitext(name)
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return refused_command(span, f"you may not read {path}", ALLOW_READING, basis=Basis.VALUE)
    if "://" in path or os.path.lexists(path):
        return None
    is_found = _finds_yaml(path, choice.traits) if is_yaml(name) else _downloads(stem, choice)
    if is_found:
        return None
    message = f"there is no {path}"
    if is_found is False and is_published(name):
        message += ", and no published model has that name"
    doubt = "the trainer cannot download it either" if is_found is None else ""
    remedy = "correct the name, or the path"
    problem = refused_command(span, message, remedy, basis=Basis.VALUE, depends_on=doubt)
    meant = _respell(stem)
    if is_yaml(name):
        is_valid = meant != stem and _finds_yaml(meant + suffix, choice.traits)
        near = meant + suffix if is_valid and not folder else None
    else:
        meant = meant if meant in _PUBLISHED else find_intended_name(meant, _list_alike(meant))
        near = os.path.join(folder, meant + suffix) if meant else None
    return suggesting(problem, command, path, near or suggest_path(path))


def _downloads(stem: str, choice: ChosenRelease) -> bool | None:
    """Tell whether the trainer downloads these weights. None if that cannot be told.

    It also asks GitHub for names beyond its own list, so only a plain typo is certain to fail.
    """
    family = _FAMILY.match(stem)
    texts = choice.traits.download_texts
    is_stock_family = family and family[0] in _FAMILIES.values()
    is_own = f"{stem}.pt" in texts or (family and not is_stock_family and family[0] in texts)
    if stem in _PUBLISHED or is_own:
        return True
    if not is_published(f"{stem}.pt"):
        return False
    if choice.release > NEWEST and _respell(stem) not in _PUBLISHED:
        return True
    if texts and "ultralytics/assets" not in texts:
        return None  # a fork downloads from another place
    if _respell(stem) in _PUBLISHED:
        return False
    if family is None or int(family[1]) > max(_FAMILIES):
        return None
    is_plain = re.fullmatch(rf"[a-z]?({'|'.join(_TASKS)})", stem[family.end() :])
    return False if is_plain or not is_stock_family else None


def _finds_yaml(path: str, traits: Traits) -> bool:
    """A model's YAML may lie in the package, and its name may have gained a scale: yolo11[n]."""
    unscaled = re.sub(r"(\d+)[nslmx](.+)?$", r"\1\2", path)
    if os.path.exists(unscaled):
        return True
    name = os.path.basename(path)
    spellings = {name, os.path.basename(unscaled), name.replace("u.yaml", ".yaml")}
    spellings.add(re.sub(r"(\d+)[nslmx]6?u?", r"\1-p6" if "6." in name else r"\1", name))
    packaged = traits.yaml_files
    if not spellings.isdisjoint(packaged):
        return True
    if any(_FAMILY.match(each) for each in packaged):
        return False
    # The package is not at hand, and a fork may ship any variant of a family.
    family = _FAMILY.match(name)
    if family:
        return family[0] == _FAMILIES.get(int(family[1]), family[0])
    return bool(re.search("(?i)yolo|rtdetr", name))


def _respell(stem: str) -> str:
    """Undo the usual typos: a `v` too many or too few, capitals, and other separators."""
    family = _FAMILY.match(stem)
    if family is None:
        return stem
    rest = stem[family.end() :].lower().replace("_", "-")
    rest = re.sub(r"^-(?=[a-z](-|$))", "", rest)
    rest = re.sub(r"-[a-z]+$", lambda word: _SPELLED_OUT.get(word[0], word[0]), rest)
    return _FAMILIES.get(int(family[1]), family[0]) + rest


def _list_alike(stem: str) -> list[str]:
    """List the published names of the same family. Another family is another model."""
    family = _FAMILY.match(stem)
    if family is None:
        return [name for name in _PUBLISHED if not _FAMILY.match(name)]
    task = next((each for each in _TASKS[1:] if stem.endswith(each)), "")
    return [name for name in _PUBLISHED if name.startswith(family[0]) and name.endswith(task)]
