"""Which files are Ultralytics', and the arguments that the trainer gets from one."""

import re
from typing import NamedTuple

from lrviz.config import Document, Node, language_of
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Tree
from lrviz.trainers.common.rules.kinds import cannot_simulate
from lrviz.trainers.ultralytics import vocabulary
from lrviz.trainers.ultralytics.code.stage import StartedByCommand
from lrviz.trainers.ultralytics.code.traits import find_traits
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, KNOWN, SIZING, words

_TRAINING = words("epochs lr0 lrf cos_lr warmup_epochs warmup_momentum warmup_bias_lr optimizer")
_HALLMARKS = words("lrf cos_lr warmup_momentum warmup_bias_lr nbs imgsz close_mosaic hsv_h dfl")
_YOLOV5 = words("obj obj_pw iou_t anchor_t")
_OTHER_FILES = {"a model": words("backbone head"), "a dataset": words("names nc")}


class SavedArguments(NamedTuple):
    """A record of the launch: the arguments that a checkpoint supplies."""

    document: Document


def recognises(root: Node) -> bool:
    if language_of(root.span.source) == "python":
        from lrviz.trainers.ultralytics.config.script import is_training_script

        return is_training_script(root.span.source)
    names = root.entries.keys()
    if vocabulary.is_complete(names) or _is_for_yolov5(root):
        return True
    if not names & _TRAINING or any(names & keys for keys in _OTHER_FILES.values()):
        return False
    known, others = names & KNOWN, names - KNOWN
    if len(others) > len(known) + 1:
        return False
    foreign = [name for name in others if not vocabulary.meant_by(name)]
    if names & _HALLMARKS or re.search("(?i)yolo|rtdetr", str(root.get("model"))):
        # A script's own config borrows a few of the trainer's names among many others.
        return 2 * len(foreign) <= len(known)
    return bool(names & {"lr0", "batch"}) and not foreign


def _is_for_yolov5(root: Node) -> bool:
    names = root.entries.keys()
    return ("lr0" in names and bool(names & _YOLOV5)) or {"hyp", "weights", "epochs"} <= names


def load(document: Document, launch: Launch) -> Tree:
    if language_of(document.source) == "python":
        from lrviz.trainers.ultralytics.config.script import load_script

        own = load_script(document.source, launch)
    elif launch.record(StartedByCommand):
        own = Tree(document, document.root)  # the words of a command
    else:
        own = _load_file(document)
    # A checkout's defaults and a checkpoint's arguments count where they differ from stock.
    stock = DEFAULTS | SIZING
    defaults = find_traits(document.source, launch).defaults
    saved = launch.record(SavedArguments)
    inherited: dict[str, Node] = {}
    for base in (defaults, saved.document if saved else None):
        if base and base.source.real_path != (document.source.real_path or None):
            inherited |= {key: node for key, node in base.root.entries.items() if key in stock}
    changed = {key: node for key, node in inherited.items() if node.plain() != stock[key]}
    root = Node({**changed, **own.root.entries}, own.root.span)
    return own._replace(root=root).with_edits(launch)


def _load_file(document: Document) -> Tree:
    name, names = document.source.name, document.root.entries.keys()
    for kind, keys in _OTHER_FILES.items():
        if names & keys and not names & _TRAINING:
            raise LrvizError(
                f"{name} describes {kind}, and holds no training settings",
                "name the file that you pass as cfg=, or the args.yaml in a run's folder",
            )
    if _is_for_yolov5(document.root):
        message = "this is for YOLOv5's train.py or a descendant's (YOLOv7, YOLOv9, yolov5_obb)"
        remedy = "lrviz follows the ultralytics package, from YOLOv8 on, whose schedule differs"
        return Tree(document, document.root, problems=[cannot_simulate("", message, remedy)])
    if len(names - KNOWN) > len(names & KNOWN) + 1 or (names and not names & KNOWN):
        raise LrvizError(f"{name} is no config of Ultralytics: few of its keys are known")
    return Tree(document, document.root)
