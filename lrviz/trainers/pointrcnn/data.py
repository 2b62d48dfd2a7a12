"""The frames that lib/datasets/kitti_rcnn_dataset.py keeps for training."""

import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import Validates, check_validation, require_list
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import report_absent_data, unusable_data
from lrviz.trainers.pointrcnn.code.traits import Traits
from lrviz.trainers.pointrcnn.config.loading import key
from lrviz.words import quote_value
from lrviz.workspace.command import Command


class _KittiClass(NamedTuple):
    """What belongs to one value of CLASSES."""

    similar_label: str  # which INCLUDE_SIMILAR_TYPE adds
    augmented_folder: str  # of the scenes that were generated for it


_CLASSES = {
    "Car": _KittiClass("Van", "aug_scene"),
    "Pedestrian": _KittiClass("Person_sitting", "aug_scene_ped"),
    "Cyclist": _KittiClass("Cyclist", "aug_scene_cyclist"),
}
_FIRST_AUGMENTED_FRAME = 10000
_DEFAULT_SCOPE = [[-40, 40], [-1, 3], [0, 70.4]]  # PC_AREA_SCOPE: the ranges of x, y and z
_POSITION_COLUMNS = slice(11, 14)  # x, y and z, in a row of a KITTI label


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk, and report its faults."""
    traits = plan.traits_as(Traits)
    trainer_folder = traits.root if traits.root and command is None else Path("..")
    kitti_folder = trainer_folder / "data/KITTI"
    counted = _count_frames(plan, kitti_folder)
    if counted.samples and plan.launch.record(Validates):
        counted = counted.over(Launch(problems=_check_validation(plan, kitti_folder)))
    place = traits.find_own_reading()
    if not place:
        return counted
    condition = "this checkout reads its data as PointRCNN does"
    problems = [problem.crashing_only_if(condition) for problem in counted.problems]
    message = f"{place}: this checkout may train on other frames than PointRCNN does"
    problems.append(uncertain_schedule("", message, "pass --samples N, from the trainer's log"))
    return replace(counted, problems=problems)


def _check_validation(plan: Plan[Any], root: Path) -> list[Problem]:
    """Report a VAL_SPLIT whose list of frames is unusable. `root` is the folder data/KITTI."""
    split = root / "ImageSets" / f"{plan.root.get(key('VAL_SPLIT'), 'smallval')}.txt"
    return check_validation(
        partial(require_list, split, "correct VAL_SPLIT, or write that list"),
        plan.tree.place(key("VAL_SPLIT")),
        skipping="to train without it, leave out --train_with_eval",
    )


def _count_frames(plan: Plan[Any], root: Path) -> Launch:
    """Count the training frames that have an object of the class within range.

    `root` is the folder data/KITTI. The result holds the count, or else the problem.
    """
    config = plan.root
    name = str(config.get("CLASSES", "Car"))
    if name not in _CLASSES:
        raise LrvizError(f"lrviz cannot count the frames of the class {quote_value(name)}")
    labels = {name}
    if config.get("INCLUDE_SIMILAR_TYPE"):
        labels.add(_CLASSES[name].similar_label)
    scope = []
    if config.get("PC_REDUCE_BY_RANGE", True):
        scope = config.get("PC_AREA_SCOPE", _DEFAULT_SCOPE)
    split = root / "ImageSets" / f"{config.get(key('SPLIT'), 'train')}.txt"
    span = plan.tree.place(key("SPLIT"))

    def has_object(frame: int) -> bool:
        folder = "object/training/label_2"
        if frame >= _FIRST_AUGMENTED_FRAME:
            folder = f"{_CLASSES[name].augmented_folder}/training/aug_label"
        rows = map(str.split, (root / folder / f"{frame:06}.txt").read_text().splitlines())
        return any(row[0] in labels and _is_within(row[_POSITION_COLUMNS], scope) for row in rows)

    try:
        frames = list(map(int, split.read_text().split()))
        kept = sum(map(has_object, frames))
    except OSError as error:
        report = report_absent_data if isinstance(error, FileNotFoundError) else unusable_data
        return Launch(problems=[report(span, f"cannot read {error.filename}: {error.strerror}")])
    except (IndexError, OverflowError, TypeError, ValueError):
        raise LrvizError(f"{split} or its labels are not in KITTI's format") from None
    if not kept:
        return Launch(problems=[unusable_data(span, f"no frame of {split} has a {name}")])
    source = f"those of the {len(frames):,} frames in {split.name} that have a {name}"
    return Launch(samples=Given(kept, Origin.DISK, source))


def _is_within(position: Sequence[str], scope: Sequence[Sequence[float]]) -> bool:
    """Tell whether a label's x, y and z each lie in their range. An empty scope allows all.

    They are first rounded to single precision, in which the trainer holds them.
    """
    rounded = struct.unpack("3f", struct.pack("3f", *map(float, position)))
    return all(low <= value <= high for value, (low, high) in zip(rounded, scope, strict=False))
