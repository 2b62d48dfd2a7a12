"""Which files are Ultralytics', and the arguments that the trainer gets from one."""

import re
from typing import NamedTuple

from lrviz.config import Document, Node, detect_language
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.ultralytics import vocabulary
from lrviz.trainers.ultralytics.code.stage import StartedByCommand
from lrviz.trainers.ultralytics.code.traits import find_traits
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, KNOWN_KEYS, SIZING_DEFAULTS, split_words

_TRAINING_KEYS = split_words(
    "epochs lr0 lrf cos_lr warmup_epochs warmup_momentum warmup_bias_lr optimizer"
)
_DISTINCTIVE_KEYS = split_words(
    "lrf cos_lr warmup_momentum warmup_bias_lr nbs imgsz close_mosaic hsv_h dfl"
)
_YOLOV5_KEYS = split_words("obj obj_pw iou_t anchor_t")
_OTHER_FILES = {"a model": split_words("backbone head"), "a dataset": split_words("names nc")}


class SavedArguments(NamedTuple):
    """A record of the launch: the arguments that a checkpoint supplies."""

    document: Document


def recognises(root: Node) -> bool:
    """Tell whether a file is an Ultralytics config, or a script that trains with Ultralytics.

    YOLOv5's files count too, so that `load` can say that they are not supported.
    """
    if detect_language(root.span.source) == "python":
        from lrviz.trainers.ultralytics.config.script import is_training_script

        return is_training_script(root.span.source)
    keys = root.entries.keys()
    if vocabulary.lists_every_key(keys) or _is_for_yolov5(root):
        return True
    is_other_file = any(keys & typical_keys for typical_keys in _OTHER_FILES.values())
    if is_other_file or not keys & _TRAINING_KEYS:
        return False
    known = keys & KNOWN_KEYS
    unknown = keys - KNOWN_KEYS
    if len(unknown) > len(known) + 1:
        return False
    foreign = [key for key in unknown if not vocabulary.find_intended_key(key)]
    if keys & _DISTINCTIVE_KEYS or re.search("(?i)yolo|rtdetr", str(root.get("model"))):
        # A script's own config borrows a few of the trainer's names among many others.
        return 2 * len(foreign) <= len(known)
    return bool(keys & {"lr0", "batch"}) and not foreign


def _is_for_yolov5(root: Node) -> bool:
    """Tell whether a file is YOLOv5's hyp.yaml, or the opt.yaml of one of its runs."""
    keys = root.entries.keys()
    is_hyp = "lr0" in keys and bool(keys & _YOLOV5_KEYS)
    is_opt = {"hyp", "weights", "epochs"} <= keys
    return is_hyp or is_opt


def load(document: Document, launch: Launch) -> Tree:
    """Return the arguments that the trainer gets from a script, a command or a YAML file."""
    if detect_language(document.source) == "python":
        from lrviz.trainers.ultralytics.config.script import load_script

        tree = load_script(document.source, launch)
    elif launch.record(StartedByCommand):
        tree = Tree(document, document.root)  # the words of a command
    else:
        tree = _load_file(document)
    root = Node({**_find_inherited_keys(document, launch), **tree.root.entries}, tree.root.span)
    return tree._replace(root=root).with_edits(launch)


def _find_inherited_keys(document: Document, launch: Launch) -> dict[str, Node]:
    """Collect the package's defaults and a checkpoint's arguments, where they are not stock."""
    stock = DEFAULTS | SIZING_DEFAULTS
    package_defaults = find_traits(document.source, launch).defaults
    saved = launch.record(SavedArguments)
    own_path = document.source.real_path or None
    inherited: dict[str, Node] = {}
    for base in (package_defaults, saved.document if saved else None):
        if base and base.source.real_path != own_path:
            inherited |= {key: node for key, node in base.root.entries.items() if key in stock}
    return {key: node for key, node in inherited.items() if node.plain() != stock[key]}


def _load_file(document: Document) -> Tree:
    """Take a YAML file as the trainer's arguments. Raise LrvizError if it is something else."""
    name = document.source.name
    keys = document.root.entries.keys()
    for kind, typical_keys in _OTHER_FILES.items():
        if keys & typical_keys and not keys & _TRAINING_KEYS:
            raise LrvizError(
                f"{name} describes {kind}, and holds no training settings",
                "name the file that you pass as cfg=, or the args.yaml in a run's folder",
            )
    if _is_for_yolov5(document.root):
        message = "this is for YOLOv5's train.py or a descendant's (YOLOv7, YOLOv9, yolov5_obb)"
        remedy = "lrviz follows the ultralytics package, from YOLOv8 on, whose schedule differs"
        return Tree(document, document.root, problems=[cannot_simulate("", message, remedy)])
    known = keys & KNOWN_KEYS
    unknown = keys - KNOWN_KEYS
    if len(unknown) > len(known) + 1 or (unknown and not known):
        raise LrvizError(f"{name} is not a config of Ultralytics: few of its keys are known")
    return Tree(document, document.root)
