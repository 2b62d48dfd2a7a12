"""The images that lib/dataset/DOTA.py lists and `filter_roidb` keeps: those with a usable box."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lrviz.errors import MalformedError
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import AFTER_TRAINING, check_validation, require_list
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import report_data_error, stale_data, unusable_data
from lrviz.trainers.dota.code.labels import LabelRules
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.data.labels import count_usable_images, explain_read_error
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.pickles import read_pickle

_COPYING_SECONDS = 60  # by which a label can be newer than the cache without having been edited


class _ImageSetCount(NamedTuple):
    """The images of one image set."""

    listed: int
    usable: int  # those with a box that training keeps
    source: str  # the name of the file that they were counted from
    problem: Problem | None = None


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk. Return a launch with its size and its problems."""
    traits = plan.traits_as(Traits)
    class_name = str(plan.root.get("dataset.dataset", "PascalVOC"))
    rules = traits.read_label_rules(class_name)
    # Without a command, the user may be anywhere. Training starts in the checkout's top folder.
    trainer_folder = traits.root if traits.root and not command else Path()
    counted = _count_images(plan, class_name, rules, trainer_folder)
    if counted.samples and command and traits.tests_after_training(str(command.program)):
        counted = counted.over(Launch(problems=_check_test_set(plan)))
    if not rules.differs_at:
        return counted
    condition = f"this checkout's {class_name} reads its data as the original class does"
    problems = [problem.crashing_only_if(condition) for problem in counted.problems]
    message = f"{rules.differs_at}: {class_name} may keep other images than the original class does"
    problems.append(uncertain_schedule("", message, "pass --samples N, from the trainer's log"))
    return replace(counted, problems=problems)


def _check_test_set(plan: Plan[Any]) -> list[Problem]:
    """Report a list of test images that is missing or empty."""
    data = Path(str(plan.root.get("dataset.dataset_path", "data/VOCdevkit")))
    listing = data / f"{plan.root.get('dataset.test_image_set', '2007_test')}.txt"
    load = partial(require_list, listing, "correct test_image_set, or write that list")
    return check_validation(load, plan.tree.place("dataset.test_image_set"), AFTER_TRAINING)


def _count_images(
    plan: Plan[Any], class_name: str, rules: LabelRules, trainer_folder: Path
) -> Launch:
    """Count the usable images of a config's image sets. Return a launch with the sum and problems.

    The config's paths count from here if they lead to the data, and else from `trainer_folder`.
    """
    place = plan.tree.place("dataset.image_set")
    data = Path(str(plan.root.get("dataset.dataset_path", "data/VOCdevkit")))
    caches = Path(str(plan.root.get("dataset.root_path", "data")), "cache")
    if not data.is_dir():
        data = trainer_folder / data
        caches = trainer_folder / caches
    counts = []
    try:
        for image_set in str(plan.root.get("dataset.image_set", "2007_trainval")).split("+"):
            listing = data / f"{image_set}.txt"
            cache = caches / f"{class_name}_{image_set}_gt_roidb.pkl"
            images = _read_image_list(listing)
            if cache.exists():
                counts.append(_count_cached(plan, cache, listing, images))
            else:
                usable = _count_labelled(data, image_set, images, rules)
                counts.append(_ImageSetCount(len(images), usable, listing.name))
    except MalformedError as error:
        basis = Basis.PROVEN if rules.is_read else Basis.STOCK
        return Launch(problems=[report_data_error(error, place, basis=basis)])
    total = sum(count.usable for count in counts)
    if not total:
        return Launch(problems=[unusable_data(place, f"no image of {data} has a usable box")])
    source = " + ".join(map(_describe_count, counts))
    problems = [count.problem for count in counts if count.problem]
    return Launch(samples=Given(total, Origin.DISK, source), problems=problems)


def _describe_count(count: _ImageSetCount) -> str:
    """Say for the summary which file an image set was counted from, and how many are dropped."""
    dropped = count.listed - count.usable
    return f"{count.source}, minus {dropped:,} without a usable box" if dropped else count.source


def _count_cached(
    plan: Plan[Any], cache: Path, listing: Path, images: Sequence[str]
) -> _ImageSetCount:
    """Count an image set from its cached roidb, and report a cache that is out of date.

    `images` are the names in the file `listing`, from which the cache was once built.
    """
    cached, usable = read_pickle(cache, _summarize_roidb)
    staleness = _explain_stale_cache(cache, cached, listing, images)
    problem = None
    if staleness:
        place = plan.tree.place("dataset.image_set")
        message = f"the cached roidb, which replaces the labels, {staleness}"
        remedy = f"delete {cache}; the trainer then builds it again"
        # Flipping asserts that the two are equally long.
        if plan.root.get(key("FLIP"), True) and len(cached) != len(images):
            problem = unusable_data(place, message, remedy, blocks=False)
        else:
            problem = stale_data(place, message, remedy)
    return _ImageSetCount(listed=len(cached), usable=usable, source=cache.name, problem=problem)


def _read_image_list(listing: Path) -> list[str]:
    """Return the image names in a text file, one a line. Raise MalformedError if unreadable."""
    try:
        with listing.open(encoding="utf-8", errors="surrogateescape") as file:
            return [line.strip() for line in file]
    except OSError as error:
        remedy = (
            "check dataset_path and image_set; "
            "a relative path starts at the folder in which you run the command"
        )
        raise explain_read_error(error, remedy) from None


def _count_labelled(data: Path, image_set: str, images: Sequence[str], rules: LabelRules) -> int:
    """Count the `images` of an image set that have a usable box, by the labels under `data`."""
    if rules.only_train and image_set != "train":
        raise MalformedError(
            f"labels are read only for the image set named train, and so not for {image_set}",
            "list all the training images in train.txt, and write image_set: train",
        )
    return count_usable_images(data, images, rules)


def _summarize_roidb(roidb: Any) -> tuple[list[str], int]:
    """Return the names of the images in a roidb, a list of dicts, and how many have a box."""
    names = [PurePosixPath(entry["image"]).stem for entry in roidb]
    return names, sum(1 for entry in roidb if entry["max_overlaps"].shape[0])


def _explain_stale_cache(
    cache: Path, cached: Sequence[str], listing: Path, images: Sequence[str]
) -> str:
    """Complete "the cached roidb …" with the way in which it is out of date, or return "".

    `cached` names the images in the cache, and `images` those in the file `listing`. The trainer
    takes the cache in place of the labels, and never compares the two.
    """
    if len(cached) != len(images):
        return (
            f"has {format_count(len(cached), 'image')}, while {listing.name} lists {len(images):,}"
        )
    if set(cached) != {PurePosixPath(image).name for image in images}:
        return f"has other images than {listing.name} lists"
    built_at = cache.stat().st_mtime + _COPYING_SECONDS
    for image in images:
        labels = listing.parent / "labelTxt" / f"{image}.txt"
        if os.path.isfile(labels) and labels.stat().st_mtime > built_at:
            return f"is older than {labels}"
    return ""
