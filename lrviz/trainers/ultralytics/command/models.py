"""The models that the trainer finds by name: published weights, and its own YAML files."""

import os
import re

from lrviz.errors import ALLOW_READING
from lrviz.source import Span
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.command.starter import add_path_suggestion
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import NEWEST
from lrviz.trainers.ultralytics.vocabulary import is_published, is_yaml
from lrviz.words import find_intended_name
from lrviz.workspace.command import Command
from lrviz.workspace.folders import suggest_path

_NAMED_TASKS = ("-cls", "-seg", "-pose", "-obb")
_TASKS = ("", *_NAMED_TASKS)  # how a model's name ends; a detector's has no suffix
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
_FAMILY = re.compile(r"(?i)yolo[-_]?v?(?P<version>\d{1,3})")
_SPELLED_OUT = {"-segment": "-seg", "-classify": "-cls", "-detect": "", "-det": ""}


def check_model(path: str, span: Span, command: Command, chosen: ChosenRelease) -> Problem | None:
    """Report weights or a model's YAML file that the trainer can neither open nor download."""
    if os.path.exists(path) and not os.access(path, os.R_OK):
        return refused_command(
            span, f"you do not have permission to read {path}", ALLOW_READING, basis=Basis.VALUE
        )
    if "://" in path or os.path.lexists(path):
        return None
    name = os.path.basename(path)
    stem, _ = os.path.splitext(name)
    is_available = (
        _can_find_yaml(path, chosen.traits) if is_yaml(name) else _can_download(stem, chosen)
    )
    if is_available:
        return None

    message = f"there is no {path}"
    condition = ""
    if is_available is None:
        condition = "the trainer cannot download it either"
    elif is_published(name):
        message += ", and no published model has that name"
    remedy = "correct the name, or the path"
    problem = refused_command(span, message, remedy, basis=Basis.VALUE, depends_on=condition)
    suggestion = _suggest_model(path, chosen.traits) or suggest_path(path)
    return add_path_suggestion(problem, command, path, suggestion)


def _suggest_model(path: str, traits: Traits) -> str | None:
    """Suggest the published model that was probably meant by a missing file's `path`, or None.

    `traits` tells which model YAML files the user's copy of Ultralytics has.
    """
    folder, name = os.path.split(path)
    stem, suffix = os.path.splitext(name)
    intended = _correct_common_typos(stem)
    if is_yaml(name):
        # The trainer looks its own YAML files up by their bare names.
        if intended != stem and _can_find_yaml(intended + suffix, traits) and not folder:
            return intended + suffix
        return None
    if intended not in _PUBLISHED:
        intended = find_intended_name(intended, _list_same_family(intended))
    return os.path.join(folder, intended + suffix) if intended else None


def _can_download(stem: str, chosen: ChosenRelease) -> bool | None:
    """Tell whether the trainer can download the weights STEM.pt. None if that cannot be told.

    It also asks GitHub for names beyond its own list, so only a plain typo is certain to fail.
    """
    family = _FAMILY.match(stem)
    download_texts = chosen.traits.download_texts
    is_stock_family = family is not None and family.group() in _FAMILIES.values()
    if stem in _PUBLISHED or f"{stem}.pt" in download_texts:
        return True
    if family and not is_stock_family and family.group() in download_texts:
        return True  # a fork has added the family
    if not is_published(f"{stem}.pt"):
        return False

    is_typo = _correct_common_typos(stem) in _PUBLISHED
    if chosen.release > NEWEST and not is_typo:
        return True
    if download_texts and "ultralytics/assets" not in download_texts:
        return None  # a fork downloads from another place
    if is_typo:
        return False
    if family is None or int(family["version"]) > max(_FAMILIES):
        return None
    has_only_size_and_task = re.fullmatch(rf"[a-z]?({'|'.join(_TASKS)})", stem[family.end() :])
    if has_only_size_and_task or not is_stock_family:
        return False
    return None


def _can_find_yaml(path: str, traits: Traits) -> bool:
    """Tell whether the trainer may find a model's YAML file that is not at this path.

    The file may lie in the package, and may lack the size letter: yolo11.yaml for yolo11n.yaml.
    """
    without_size = re.sub(r"(\d+)[nslmx](.+)?$", r"\1\2", path)
    if os.path.exists(without_size):
        return True
    name = os.path.basename(path)
    base_name = r"\1-p6" if "6." in name else r"\1"  # yolov5n6u.yaml is yolov5-p6.yaml
    spellings = {
        name,
        os.path.basename(without_size),
        name.replace("u.yaml", ".yaml"),
        re.sub(r"(\d+)[nslmx]6?u?", base_name, name),
    }
    packaged = traits.yaml_files
    if not spellings.isdisjoint(packaged):
        return True
    if any(_FAMILY.match(file) for file in packaged):
        return False
    # The package is not at hand, and a fork may ship any variant of a family.
    family = _FAMILY.match(name)
    if family:
        return family.group() == _spell_family(family)
    return bool(re.search("(?i)yolo|rtdetr", name))


def _spell_family(family: re.Match[str]) -> str:
    """Return the official spelling of a family: yolo11 for YOLOv11. An unknown one stays as is."""
    return _FAMILIES.get(int(family["version"]), family.group())


def _correct_common_typos(stem: str) -> str:
    """Undo the usual typos in a model's name: a wrong `v`, capitals, and other separators."""
    family = _FAMILY.match(stem)
    if family is None:
        return stem
    rest = stem[family.end() :].lower().replace("_", "-")
    rest = re.sub(r"^-(?=[a-z](-|$))", "", rest)  # a dash before the size, as in yolo11-n
    rest = re.sub(r"-[a-z]+$", lambda task: _SPELLED_OUT.get(task.group(), task.group()), rest)
    return _spell_family(family) + rest


def _list_same_family(stem: str) -> list[str]:
    """List the published names with a name's family and task. Any other is no mere typo."""
    family = _FAMILY.match(stem)
    if family is None:
        return [name for name in _PUBLISHED if not _FAMILY.match(name)]
    task = next((suffix for suffix in _NAMED_TASKS if stem.endswith(suffix)), "")
    return [name for name in _PUBLISHED if name.startswith(family.group()) and name.endswith(task)]
