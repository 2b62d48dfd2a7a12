"""The images that lib/dataset/DOTA.py lists and `filter_roidb` keeps: those with a usable box."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from lrviz.errors import MalformedError
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import AFTER_TRAINING, check_validation, require_list
from lrviz.trainers.common.rules.kinds import uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import data_problem, stale_data, unusable_data
from lrviz.trainers.dota.code.labels import LabelRules
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.data.labels import read_error, usable_images
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import format_count
from lrviz.workspace.command import Command
from lrviz.workspace.pickles import read_pickle

_COPYING = 60  # seconds by which a label can be newer than the cache without having been edited


def count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Count the training set on the disk, and report its faults."""
    traits = plan.traits_as(Traits)
    name = str(plan.root.get("dataset.dataset", "PascalVOC"))
    rules = traits.read_label_rules(name)
    # Without a command, the user may be anywhere. Training starts in the checkout's top folder.
    trainer_folder = traits.root if traits.root and not command else Path()
    found = _count_images(plan, name, rules, trainer_folder)
    if found.samples and command and traits.tests_after_training(str(command.program)):
        found = found.over(Launch(problems=_check_test_set(plan)))
    if not rules.own_reading:
        return found
    condition = f"this checkout's {name} reads its data as upstream's does"
    problems = [problem.crashing_only_if(condition) for problem in found.problems]
    message = f"{rules.own_reading}: {name} may keep other images than upstream's class does"
    problems.append(uncertain_schedule("", message, "pass --samples N, from the trainer's log"))
    return replace(found, problems=problems)


def _check_test_set(plan: Plan[Any]) -> list[Problem]:
    data = Path(str(plan.root.get("dataset.dataset_path", "data/VOCdevkit")))
    listing = data / f"{plan.root.get('dataset.test_image_set', '2007_test')}.txt"
    load = partial(require_list, listing, "correct test_image_set, or write that list")
    return check_validation(load, plan.tree.place("dataset.test_image_set"), AFTER_TRAINING)


def _count_images(plan: Plan[Any], name: str, rules: LabelRules, trainer_folder: Path) -> Launch:
    """Count the usable images of each image set, from its cache or else from its labels."""
    root = plan.root
    place = plan.tree.place("dataset.image_set")
    data = Path(str(root.get("dataset.dataset_path", "data/VOCdevkit")))
    caches = Path(str(root.get("dataset.root_path", "data")), "cache")
    if not data.is_dir():
        data = trainer_folder / data
        caches = trainer_folder / caches
    total, sources, problems = 0, [], list[Problem]()
    try:
        for image_set in str(root.get("dataset.image_set", "2007_trainval")).split("+"):
            listing, cache = data / f"{image_set}.txt", caches / f"{name}_{image_set}_gt_roidb.pkl"
            images = _listed(listing)
            if cache.exists():
                cached, usable = read_pickle(cache, _digest)
                if fault := _staleness(cache, cached, listing, images):
                    message = f"the cached roidb, which replaces the labels, {fault}"
                    remedy = f"delete {cache}; the trainer builds it anew"
                    # Flipping asserts that the two are equally long.
                    is_fatal = root.get(key("FLIP"), True) and len(cached) != len(images)
                    kind = partial(unusable_data, blocks=False) if is_fatal else stale_data
                    problems.append(kind(place, message, remedy))
                source, boxless = cache.name, len(cached) - usable
            else:
                usable = _labelled(data, image_set, images, rules)
                source, boxless = listing.name, len(images) - usable
            total += usable
            sources.append(
                f"{source}, less {boxless:,} without a usable box" if boxless else source
            )
    except MalformedError as error:
        basis = Basis.PROVEN if rules.is_read else Basis.STOCK
        return Launch(problems=[data_problem(error, place, basis=basis)])
    if not total:
        return Launch(problems=[unusable_data(place, f"no image of {data} has a usable box")])
    return Launch(samples=Given(total, Origin.DISK, " + ".join(sources)), problems=problems)


def _listed(listing: Path) -> list[str]:
    try:
        with listing.open(encoding="utf-8", errors="surrogateescape") as file:
            return [line.strip() for line in file]
    except OSError as error:
        remedy = "check dataset_path and image_set; a relative path starts where the command does"
        raise read_error(error, remedy) from None


def _labelled(data: Path, image_set: str, images: Sequence[str], rules: LabelRules) -> int:
    if rules.only_train and image_set != "train":
        raise MalformedError(
            f"labels are read only for the image set named train, and so not for {image_set}",
            "list all the training images in train.txt, and write image_set: train",
        )
    return usable_images(data, images, rules)


def _digest(roidb: Any) -> tuple[list[str], int]:
    """The images' names, and how many have a box."""
    names = [PurePosixPath(entry["image"]).stem for entry in roidb]
    return names, sum(1 for entry in roidb if entry["max_overlaps"].shape[0])


def _staleness(cache: Path, cached: Sequence[str], listing: Path, images: Sequence[str]) -> str:
    """The trainer takes the cache in place of the labels, and never compares the two."""
    if len(cached) != len(images):
        return (
            f"has {format_count(len(cached), 'image')}, while {listing.name} lists {len(images):,}"
        )
    if set(cached) != {PurePosixPath(image).name for image in images}:
        return f"is of other images than {listing.name} lists"
    labels = (listing.parent / "labelTxt" / f"{image}.txt" for image in images)
    built = cache.stat().st_mtime + _COPYING
    edited = (path for path in labels if os.path.isfile(path) and path.stat().st_mtime > built)
    return next((f"is older than {path}" for path in edited), "")
