"""Counts one dataset on the disk, through its wrappers, as its class and its filters would."""

import os
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Node
from lrviz.errors import ALLOW_READING, LrvizError, MalformedError, describe_failure
from lrviz.source import Span
from lrviz.trainers.common import Plan, Problem
from lrviz.trainers.common.data import count_balanced_samples, report_dropped_labels
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import skipped_data
from lrviz.trainers.openmmlab.code.traits import Traits, find_installed
from lrviz.trainers.openmmlab.config.datasets import CBGS, CONCAT, MIX, REPEAT
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import image_sets, labels
from lrviz.trainers.openmmlab.data.class_names import find_mismatch, read_class_names
from lrviz.trainers.openmmlab.data.formats import (
    FORMATS,
    IMAGENET,
    ImageClass,
    LabelCounter,
    choose_label_counter,
    find_image_class,
)
from lrviz.trainers.openmmlab.data.labels import LabelCounts, LabelRequest
from lrviz.trainers.openmmlab.data.settings import EmptyError, Generation, locate_path, read_setting
from lrviz.words import format_count, join_words, quote_value, shorten
from lrviz.workspace.command import Command

_NUSCENES = "NuScenesDataset"
_IMAGENET_CLASSES = 1000
_SMALLEST_SIDE = 32  # pixels; before MMEngine, a smaller image is always dropped


class FileCount(NamedTuple):
    """The samples that one annotation file, list or folder gives to a dataset."""

    samples: int = 0
    wide: int = 0  # those of them that are wider than high
    source: str = ""  # what the user is told of where the number comes from
    file: str = ""  # that was read
    problems: Sequence[Problem] = ()
    error: LrvizError | None = None  # why it has no count

    def repeat(self, times: int) -> "FileCount":
        """Return the count as it is inside a RepeatDataset."""
        return self._replace(
            samples=times * self.samples, wide=times * self.wide, source=f"{times} × {self.source}"
        )


class DatasetCounter(NamedTuple):
    """Counts the datasets of one launch's config. A `node` is a dataset's section in it."""

    plan: Plan[Any]
    generation: Generation
    traits: Traits
    folders: Sequence[Path]  # that a relative path may count from
    command: Command | None
    is_validation: bool = False  # such a dataset is neither filtered nor resampled

    @property
    def is_mmengine(self) -> bool:
        return self.generation is Generation.MMENGINE

    def count_files(self, key: str) -> list[FileCount]:
        """Count each file of the dataset at `key`. A file that cannot be counted has an `error`."""
        return _keep_error(partial(self._count_section, key))

    def _count_section(self, key: str) -> list[FileCount]:
        """Count each file of the wrapper, list or dataset at `key`. May raise LrvizError."""
        node = self.plan.root.find(key)
        name = type_of(node)
        if node and node.entries and isinstance(node.value, list):
            return [count for index in node.entries for count in self.count_files(f"{key}.{index}")]
        if node is None or not name:
            raise LrvizError(f"{key} does not name a dataset")
        if name == CONCAT:
            return self.count_files(f"{key}.datasets")
        if name == MIX:
            return self.count_files(f"{key}.dataset")
        if name == REPEAT:
            times = read_setting(node, "times", int, 1)
            return [count.repeat(times) for count in self.count_files(f"{key}.dataset")]
        if name == CBGS and (inner := node.find("dataset")):
            return self._count_detection_set(inner, "ann_file", resamples=True)
        return self._count_unwrapped(node)

    def _count_unwrapped(self, node: Node) -> list[FileCount]:
        """Count each file of a dataset that is no wrapper: Det3D's, of images, or a detector's."""
        if self.generation is Generation.DET3D:
            resamples = type_of(node) == _NUSCENES and not self.is_validation
            return self._count_detection_set(node, "info_path", resamples=resamples)
        root = self.plan.root
        if image_class := find_image_class(node, root, self.traits, is_mmengine=self.is_mmengine):
            return self._count_image_set(node, image_class)
        indices = node.entries["ann_file"].entries if node.find("ann_file") else ()
        file_keys = [f"ann_file.{index}" for index in indices] or ["ann_file"]
        counts = []
        for file_key in file_keys:
            counts += _keep_error(partial(self._count_detection_set, node, file_key))
        return counts

    def _count_detection_set(
        self, node: Node, file_key: str, *, resamples: bool = False
    ) -> list[FileCount]:
        """Count the one annotation file at `file_key` of a detector's dataset, as a list of one.

        `resamples` says that CBGS resamples the dataset by class.
        """
        stock = self.traits.find_stock_dataset(type_of(node), FORMATS)
        if not stock:
            raise LrvizError(f"lrviz cannot count a {shorten(type_of(node))}")
        if resamples:
            changed = self.traits.list_changed_loading(stock, CBGS, resampled=type_of(node))
        else:
            changed = self.traits.list_changed_loading(stock)
        count = partial(self._count_annotations, node, file_key, stock, resamples=resamples)
        return [self._count_despite_changes(node, changed, count)]

    def _count_image_set(self, node: Node, image_class: ImageClass) -> list[FileCount]:
        """Count each folder or list of a classifier's or MMSegmentation's dataset."""
        if image_class.suffix is None:
            sources = [self._find_classifier_source(node, image_class)]
        else:
            sources = image_sets.find_segmentation_sources(
                node, image_class.suffix, is_mmengine=self.is_mmengine
            )
        counts = []
        for source in sources:
            counts += _keep_error(partial(self._count_as_stock_class, node, image_class, source))
        return counts

    def _find_classifier_source(
        self, node: Node, image_class: ImageClass
    ) -> image_sets.ImageSource:
        """Find the folder or list of a classifier's dataset, with the checks that apply to it."""
        # A subclass may turn the labels off in its own code.
        is_stock = type_of(node) == image_class.stock
        classes = self._count_classes(node, image_class)
        # Only the loss dies on a label that the head has no output for.
        outputs = None if self.is_validation else self.plan.root.get("model.head.num_classes")
        return image_sets.find_classifier_source(
            node, self.folders, classes, checks_labels=is_stock, outputs=outputs
        )

    def _count_as_stock_class(
        self, node: Node, image_class: ImageClass, source: image_sets.ImageSource
    ) -> list[FileCount]:
        """Count one folder or list of images by a stock class's rules, as a list of one.

        The count is marked as uncertain if the dataset's own class may have other rules.
        """
        stock = image_class.stock
        count_images = partial(self._count_images, node, source)
        if not image_class.is_guess:
            changed = self.traits.list_changed_loading(stock)
            return [self._count_despite_changes(node, changed, count_images)]
        name = shorten(type_of(node))
        try:
            count = count_images()
        except LrvizError as error:  # the class may well look elsewhere
            message = f"lrviz cannot count a {name}: by the rules of {stock}, {error.message}"
            raise LrvizError(message) from None
        message = (
            f"lrviz cannot follow the class {name}, and has counted the samples as {stock} does"
        )
        remedy = "if it has another number of samples, pass --samples N"
        return [self._mark_uncertain(node, count, message, remedy)]

    def _count_images(self, node: Node, source: image_sets.ImageSource) -> FileCount:
        """Count the images in one folder or list of a dataset, and apply its `indices`."""
        path = locate_path(node, source.key, source.path, self.folders)
        try:
            images = source.count_images(path)
        except MalformedError as error:
            error.span = _locate_key(node, source.key)
            raise
        name = f"{path}/" if path.is_dir() else path.name
        return FileCount(samples=_apply_indices(node, images), source=name, file=str(path))

    def _count_classes(self, node: Node, image_class: ImageClass) -> int | None:
        """Count the classes that a classifier's dataset is given. None if it takes any number."""
        if image_class.is_guess:
            return None
        try:
            classes = read_class_names(node, self.traits, is_mmengine=self.is_mmengine)
        except LrvizError:
            return None
        if classes:
            return len(classes)
        return _IMAGENET_CLASSES if type_of(node) == IMAGENET else None

    def _count_despite_changes(
        self, node: Node, changed: list[str], count_file: Callable[[], FileCount]
    ) -> FileCount:
        """Call `count_file`, which counts by upstream's rules.

        If the checkout has `changed` some methods of the stock class, the count is marked as
        uncertain, and a fault in the data is no longer claimed to crash the trainer.
        """
        if not changed:
            return count_file()
        edit = f"this checkout has changed {join_words(changed)}"
        try:
            count = count_file()
        except MalformedError as error:
            raise LrvizError(f"{edit}, and by the original rules {error.message}") from None
        remedy = "if the trainer's log shows another length, pass it as --samples"
        return self._mark_uncertain(node, count, f"{edit}, so it may find other samples", remedy)

    def _mark_uncertain(self, node: Node, count: FileCount, message: str, remedy: str) -> FileCount:
        """Replace a count's problems by a note of uncertainty, if the curve depends on it."""
        if not self.plan.problems_of_kind(needs_samples):
            return count._replace(problems=[])
        problem = uncertain_schedule("", message, remedy)._replace(span=node.place)
        return count._replace(problems=[problem])

    def _count_annotations(
        self, node: Node, file_key: str, stock: str, *, resamples: bool
    ) -> FileCount:
        """Count the annotation file at a dataset's `file_key`, in the format of the class `stock`.

        `resamples` says that CBGS resamples the dataset by class.
        """
        count_labels = choose_label_counter(
            stock, node, self.plan.root, self.traits, is_mmengine=self.is_mmengine
        )
        if resamples and (stock != _NUSCENES or node.get("indices") is not None):
            raise LrvizError("lrviz can resample only the whole of nuScenes by class")
        path = self._locate_annotations(node, file_key, count_labels)
        span = _locate_key(node, file_key)
        is_dota = count_labels is labels.count_dota
        request = LabelRequest(
            path=path,
            section=node.plain(),
            is_mmengine=self.is_mmengine,
            classes=self._list_known_labels(node, stock) if is_dota else None,
        )
        if not self.is_validation:
            request = request._replace(resamples=resamples)
            return self._count_training_samples(node, stock, count_labels, request, span)
        listed = count_labels(request).listed
        if not listed:
            raise EmptyError(f"{path} has no samples", "correct the path, or fill it", span)
        return FileCount(samples=listed, source=path.name, file=str(path))

    def _count_training_samples(
        self, node: Node, stock: str, count_labels: LabelCounter, request: LabelRequest, span: Span
    ) -> FileCount:
        """Count a request's file after the dataset's classes, filters and resampling.

        `stock` is the class whose rules apply. Problems point at `span`. Raise MalformedError if no
        sample is left.
        """
        is_coco = count_labels is labels.count_coco
        named: Collection[str] = ()  # by the user
        selected: Collection[str] = ()  # the classes that decide which samples count, if any do
        if request.resamples or (is_coco and self._filters_by_class(node, stock)):
            named = read_class_names(node, self.traits, is_mmengine=self.is_mmengine)
            default = labels.NUSCENES_CLASSES if request.resamples else labels.COCO_CLASSES
            selected = named or default
            request = request._replace(classes=selected)
        counts = count_labels(self._with_filters(request, node, stock))
        if request.resamples:
            samples = _count_resampled(counts, selected)
        else:
            samples = _apply_indices(node, counts.samples)
        mismatch = find_mismatch(
            counts.categories, selected, is_named=bool(named), is_mmengine=self.is_mmengine
        )
        name = request.path.name
        if not samples:
            filtered = f"the filters leave none of its {format_count(counts.listed, 'sample')}"
            cause, remedy = mismatch or (filtered, "")
            raise MalformedError(f"{name} gives no samples: {cause}", remedy, span)
        problems: list[Problem] = []
        if mismatch:
            problems.append(skipped_data(span, f"in {name}, {mismatch.message}", mismatch.remedy))
        elif named:
            problems += report_dropped_labels(span, counts.labelled, named)
        return FileCount(
            samples=samples,
            wide=counts.wide,
            source=_describe_source(request, counts),
            file=str(request.path),
            problems=problems,
        )

    def _with_filters(self, request: LabelRequest, node: Node, stock: str) -> LabelRequest:
        """Add to a request the dataset's filters for images that are empty or too small."""
        if self.is_mmengine:
            drops_empty = read_setting(node, "filter_cfg.filter_empty_gt", int, False)
            min_size = read_setting(node, "filter_cfg.min_size", int, 0)
        else:
            drops_empty = read_setting(node, "filter_empty_gt", int, True)
            min_size = _SMALLEST_SIDE
        # An older release of the class `stock` has no such switch, and always drops them.
        drops_empty = drops_empty or self.traits.filter_ignores(stock, "filter_empty_gt")
        return request._replace(drops_empty=drops_empty, min_size=min_size)

    def _list_known_labels(self, node: Node, stock: str) -> Collection[str] | None:
        """List the names that MMRotate looks a label up in. None if it may take any other."""
        traits = self.traits
        # People also edit the classes in the installed package.
        if self.command and not traits.find_class(type_of(node)):
            traits = find_installed(self.command, "mmrotate")
        if not traits.refuses_unknown_labels(type_of(node)):
            return None
        try:
            named = read_class_names(node, traits, is_mmengine=self.is_mmengine)
        except MalformedError:
            raise
        except LrvizError:
            return None
        return named or labels.DOTA_CLASSES[stock]

    def _filters_by_class(self, node: Node, stock: str) -> bool:
        """Tell whether a COCO dataset keeps only the images that have one of its classes.

        Before MMDetection 2.5, any annotation keeps an image unless the section names classes.
        """
        if self.generation is Generation.MMDET_1:
            return False
        return bool(node.get("classes")) or not self.traits.filter_ignores(stock, "cat_ids")

    def _locate_annotations(self, node: Node, file_key: str, count_labels: LabelCounter) -> Path:
        """Find the annotation file at a dataset's `file_key`. Raise LrvizError if it is absent."""
        # Before MMEngine, the 3D datasets do not put data_root before it.
        is_under_root = self.is_mmengine or count_labels is not labels.count_frames
        root = read_setting(node, "data_root", str, "") if is_under_root else ""
        file = read_setting(node, file_key, str, "")
        written = os.path.join(root, file) if file else ""
        return locate_path(node, file_key, written, self.folders)


def _keep_error(count_files: Callable[[], list[FileCount]]) -> list[FileCount]:
    """Call `count_files`, and turn an error that it raises into a count that holds the error.

    So one absent file does not hide a fault in the next.
    """
    try:
        return count_files()
    except LrvizError as error:
        return [FileCount(error=error)]
    except PermissionError as error:
        return [FileCount(error=MalformedError(describe_failure(error), ALLOW_READING))]
    except OSError as error:
        return [FileCount(error=LrvizError(describe_failure(error)))]


def _locate_key(node: Node, key: str) -> Span:
    """Return the place of a key in a dataset's section, or that of the section if it lacks it."""
    return (node.find(key) or node).place


def _describe_source(request: LabelRequest, counts: LabelCounts) -> str:
    """Say where a count comes from, as in `train.json, 90 of 100, resampled`."""
    source = request.path.name
    if counts.samples < counts.listed:
        source += f", {counts.samples:,} of {counts.listed:,}"
    if request.resamples:
        source += ", resampled"
    return source


def _apply_indices(node: Node, samples: int) -> int:
    """Return how many of a dataset's `samples` are left by MMEngine's `indices`.

    A number takes a slice from either end, and a list picks. Raise MalformedError if it picks
    beyond the end.
    """
    indices = node.get("indices")
    if not isinstance(indices, list):
        return min(samples, abs(read_setting(node, "indices", int, samples)))
    if not samples:
        return 0
    for index in indices:
        if isinstance(index, int) and not -samples <= index < samples:
            size = format_count(samples, "sample")
            message = f"indices has {index}, but the dataset has only {size}"
            remedy = f"keep every index below {samples}"
            raise MalformedError(message, remedy, node.entries["indices"].place)
    return len(indices)


def _count_resampled(counts: LabelCounts, classes: Collection[str]) -> int:
    """Return the length after CBGS has balanced the classes. Raise if one of them has no frame."""
    if absent := [quote_value(name) for name in classes if not counts.frames_by_class.get(name)]:
        names = shorten(join_words(absent, "or"))
        message = f"no frame has {names}, and resampling divides by that"
        raise MalformedError(message, "take it out of the classes")
    return count_balanced_samples([counts.frames_by_class[name] for name in classes])
