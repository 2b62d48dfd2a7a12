"""How many samples a dataset has, from the disk: its wrappers, its class and its filters."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Node, UnknownValue, read_source
from lrviz.errors import ALLOW_READING, AbsentError, LrvizError, MalformedError, describe_failure
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import (
    Validates,
    balanced_length,
    report_dropped_labels,
    report_validation,
)
from lrviz.trainers.common.problem import AT_START
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import data_problem, skipped_data
from lrviz.trainers.openmmlab.code.traits import Traits, find_installed
from lrviz.trainers.openmmlab.config.datasets import CBGS, CONCAT, MIX, REPEAT, WideImages
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import image_sets, labels
from lrviz.trainers.openmmlab.data.formats import (
    FORMATS,
    IMAGENET,
    ImageClass,
    LabelCounter,
    find_image_class,
    find_loader,
)
from lrviz.trainers.openmmlab.data.labels import LabelCounts, LabelRequest
from lrviz.trainers.openmmlab.data.settings import EmptyError, LabelError, locate, read_setting
from lrviz.words import format_count, join_words, quote_value, shorten
from lrviz.workspace.command import Command

_NUSCENES = "NuScenesDataset"
_IMAGENET_CLASSES = 1000
_SMALLEST = 32  # pixels; before MMEngine, a smaller image is always dropped


class Generation(Enum):
    MMENGINE = auto()
    MMCV = auto()
    MMDET_1 = auto()
    DET3D = auto()


class _Part(NamedTuple):
    samples: int
    wide: int
    source: str
    problems: Sequence[Problem]
    error: LrvizError | None = None  # why it has no count
    file: str = ""  # that was read

    def repeat(self, times: int) -> "_Part":
        return self._replace(
            samples=times * self.samples, wide=times * self.wide, source=f"{times} × {self.source}"
        )


def count_dataset(
    plan: Plan[Any], command: Command | None, key: str, generation: Generation
) -> Launch:
    """Count the samples of the dataset at `key`, before its outer repeats.

    Paths count from the working folder and, where there is no command, from the checkout's too.
    """
    while type_of(plan.root.find(key)) in (REPEAT, MIX):
        key += ".dataset"
    traits = plan.traits_as(Traits)
    folders = [Path(), traits.root] if traits.root and not command else [Path()]
    disk = _Disk(plan, generation, traits, folders, command)
    parts = disk.parts(key)
    errors = [part.error for part in parts if part.error]
    problems = [problem for part in parts for problem in part.problems]
    faults = [error for error in errors if isinstance(error, MalformedError)]
    for fault in faults:
        when = "when it reaches that label" if isinstance(fault, LabelError) else AT_START
        problems.append(data_problem(fault, plan.tree.place(key), when=when))
    if not faults:  # otherwise one wrong data_root would be reported twice
        problems += _check_validation(disk._replace(is_validation=True))
    distinct = [*{problem.message: problem for problem in problems}.values()]
    files = [part.file for part in parts if part.file]
    if errors and not faults:
        raise errors[0]
    # A count of wide images holds only beside the count of all images that it is a part of.
    if faults or plan.launch.samples:
        return Launch(problems=distinct, data_files=files)
    source = shorten(" + ".join(part.source for part in parts), 100)
    return Launch(
        samples=Given(sum(part.samples for part in parts), Origin.DISK, source),
        records=[WideImages(sum(part.wide for part in parts))],
        problems=distinct,
        data_files=files,
    )


def _check_validation(disk: "_Disk") -> Iterator[Problem]:
    """Report the validation data, if this launch loads it."""
    plan = disk.plan
    validates = plan.launch.record(Validates)
    if validates is None:
        return
    is_mmengine = disk.generation is Generation.MMENGINE
    key = "val_dataloader.dataset" if is_mmengine else "data.val"
    # MMRotate 0.x takes a folder that is not there for an empty one.
    is_folder = FORMATS.get(type_of(plan.root.find(key))) is labels.dota
    for part in disk.parts(key):
        if not isinstance(part.error, MalformedError):
            continue
        is_empty = isinstance(part.error, EmptyError) or (
            is_folder and isinstance(part.error, AbsentError)
        )
        if is_mmengine or not is_empty:
            when = AT_START
        elif _reaches_evaluation(plan):
            when = "at its first evaluation"
        else:
            continue
        yield report_validation(part.error, plan.tree.place(key), when, validates.skipping)


def _reaches_evaluation(plan: Plan[Any]) -> bool:
    """Tell whether mmcv's hook ever evaluates. Some configs set an interval beyond the run."""
    root = plan.root
    interval = root.get("evaluation.interval", 1)
    length = (
        root.get("runner.max_iters") or root.get("runner.max_epochs") or root.get("total_epochs")
    )
    return isinstance(interval, int) and isinstance(length, int) and interval <= length


def _try_reading(read: Callable[[], list[_Part]]) -> list[_Part]:
    """Keep an error as a part, so that one absent file does not hide a fault in the next."""
    try:
        return read()
    except LrvizError as error:
        return [_Part(0, 0, "", (), error)]
    except PermissionError as error:
        return [_Part(0, 0, "", (), MalformedError(describe_failure(error), ALLOW_READING))]
    except OSError as error:
        return [_Part(0, 0, "", (), LrvizError(describe_failure(error)))]


class _Disk(NamedTuple):
    plan: Plan[Any]
    generation: Generation
    traits: Traits
    folders: Sequence[Path]
    command: Command | None
    is_validation: bool = False  # such a dataset is neither filtered nor resampled

    def parts(self, key: str) -> list[_Part]:
        """Read the dataset at `key`, and return a part for each annotation file."""
        return _try_reading(partial(self._unwrap, key))

    def _unwrap(self, key: str) -> list[_Part]:
        node = self.plan.root.find(key)
        name = type_of(node)
        if node and node.entries and isinstance(node.value, list):
            return [part for at in node.entries for part in self.parts(f"{key}.{at}")]
        if node is None or not name:
            raise LrvizError(f"{key} does not name a dataset")
        if name in (CONCAT, MIX):
            return self.parts(f"{key}.datasets" if name == CONCAT else f"{key}.dataset")
        if name == REPEAT:
            times = read_setting(node, "times", int, 1)
            return [part.repeat(times) for part in self.parts(f"{key}.dataset")]
        if name == CBGS and (inner := node.find("dataset")):
            return self._load(inner, "ann_file", resamples=True)
        if self.generation is Generation.DET3D:
            return self._load(
                node, "info_path", resamples=name == _NUSCENES and not self.is_validation
            )
        is_mmengine = self.generation is Generation.MMENGINE
        if kind := find_image_class(node, self.plan.root, self.traits, is_mmengine=is_mmengine):
            return self._load_images(node, kind)
        several = node.entries["ann_file"].entries if node.find("ann_file") else ()
        file_keys = [f"ann_file.{at}" for at in several] or ["ann_file"]
        readers = (partial(self._load, node, file_key) for file_key in file_keys)
        return [part for read in readers for part in _try_reading(read)]

    def _load(self, node: Node, file_key: str, *, resamples: bool = False) -> list[_Part]:
        """Read one annotation file of a detector's dataset."""
        stock = self.traits.stock_dataset(type_of(node), FORMATS)
        if not stock:
            raise LrvizError(f"lrviz cannot count a {shorten(type_of(node))}")
        if resamples:
            changed = self.traits.changed_loading(stock, CBGS, resampled=type_of(node))
        else:
            changed = self.traits.changed_loading(stock)
        read = partial(self._count, node, file_key, stock, resamples=resamples)
        return [self._unless_changed(node, changed, read)]

    def _load_images(self, node: Node, kind: ImageClass) -> list[_Part]:
        """Read each folder or list of a classifier's or MMSegmentation's dataset."""
        if kind.suffix is None:
            # A subclass may turn the labels off in its own code.
            is_stock = type_of(node) == kind.stock
            classes = self._count_classes(node, kind)
            # Only the loss dies on a label that the head has no output for.
            outputs = None if self.is_validation else self.plan.root.get("model.head.num_classes")
            sources = [
                image_sets.find_classifier_source(
                    node, self.folders, classes, checks_labels=is_stock, outputs=outputs
                )
            ]
        else:
            is_mmengine = self.generation is Generation.MMENGINE
            sources = image_sets.find_segmentation_sources(
                node, kind.suffix, is_mmengine=is_mmengine
            )
        readers = (partial(self._load_source, node, kind, source) for source in sources)
        return [part for read in readers for part in _try_reading(read)]

    def _load_source(
        self, node: Node, kind: ImageClass, source: image_sets.ImageSource
    ) -> list[_Part]:
        read = partial(self._count_images, node, source)
        if not kind.is_guess:
            return [self._unless_changed(node, self.traits.changed_loading(kind.stock), read)]
        name = shorten(type_of(node))
        try:
            part = read()
        except LrvizError as error:  # the class may well look elsewhere
            message = f"lrviz cannot count a {name}: by the rules of {kind.stock}, {error.message}"
            raise LrvizError(message) from None
        message = f"lrviz cannot follow the class {name}, and has counted as {kind.stock} does"
        remedy = "if it has another number of samples, pass --samples N"
        return [self._with_doubt(node, part, message, remedy)]

    def _count_images(self, node: Node, source: image_sets.ImageSource) -> _Part:
        path = locate(node, source.key, source.path, self.folders)
        try:
            images = source.count_images(path)
        except MalformedError as error:
            error.span = (node.find(source.key) or node).place
            raise
        name = f"{path}/" if path.is_dir() else path.name
        return _Part(_subset(node, images), 0, name, (), file=str(path))

    def _count_classes(self, node: Node, kind: ImageClass) -> int | None:
        """Count the classes that a classifier's dataset is given. None if it takes any number."""
        if kind.is_guess:
            return None
        try:
            classes = self._classes(node)
        except LrvizError:
            return None
        return len(classes) or (_IMAGENET_CLASSES if type_of(node) == IMAGENET else None)

    def _unless_changed(self, node: Node, changed: list[str], read: Callable[[], _Part]) -> _Part:
        """Where the checkout has edited a stock class, the count is in doubt and proves nothing."""
        if not changed:
            return read()
        edit = f"this checkout has changed {join_words(changed)}"
        try:
            part = read()
        except MalformedError as error:
            raise LrvizError(f"{edit}, and by upstream's rules {error.message}") from None
        remedy = "if the trainer's log shows another length, pass it as --samples"
        return self._with_doubt(node, part, f"{edit}, so it may find other samples", remedy)

    def _with_doubt(self, node: Node, part: _Part, message: str, remedy: str) -> _Part:
        """Mark the curve as uncertain, if it depends on the count."""
        doubt = uncertain_schedule("", message, remedy)._replace(span=node.place)
        return part._replace(problems=[doubt] if self.plan.problems_of_kind(needs_samples) else [])

    def _count(self, node: Node, file_key: str, stock: str, *, resamples: bool) -> _Part:
        is_mmengine = self.generation is Generation.MMENGINE
        load = find_loader(stock, node, self.plan.root, self.traits, is_mmengine=is_mmengine)
        if resamples and (stock != _NUSCENES or node.get("indices") is not None):
            raise LrvizError("lrviz can resample only the whole of nuScenes by class")
        path = self._path(node, file_key, load)
        span = (node.find(file_key) or node).place
        known = self._list_known_labels(node, stock) if load is labels.dota else None
        if self.is_validation:
            found = load(LabelRequest(path, node.plain(), is_mmengine, known, False, 0, False))
            if not found.listed:
                raise EmptyError(f"{path} has no samples", "correct the path, or fill it", span)
            return _Part(found.listed, 0, path.name, (), file=str(path))
        by_class = resamples or (load is labels.coco and self._filters_by_class(node, stock))
        named = self._classes(node) if by_class else ()
        classes = named or (labels.NUSCENES if resamples else labels.COCO)
        filters = "filter_cfg." if is_mmengine else ""
        drops_empty = read_setting(node, f"{filters}filter_empty_gt", int, not is_mmengine)
        drops_empty = drops_empty or self.traits.filter_ignores(stock, "filter_empty_gt")
        min_size = read_setting(node, "filter_cfg.min_size", int, 0) if is_mmengine else _SMALLEST
        chosen = classes if by_class else None
        wanted = LabelRequest(
            path, node.plain(), is_mmengine, chosen or known, drops_empty, min_size, resamples
        )
        found = load(wanted)
        samples = _resampled(found, classes) if resamples else _subset(node, found.samples)
        mismatch, remedy = _mismatch(found, chosen, is_named=bool(named), is_mmengine=is_mmengine)
        if not samples:
            cause = (
                mismatch or f"the filters leave none of its {format_count(found.listed, 'sample')}"
            )
            raise MalformedError(f"{path.name} gives no samples: {cause}", remedy, span)
        source = path.name
        if found.samples < found.listed:
            source += f", {found.samples:,} of {found.listed:,}"
        problems = [skipped_data(span, f"in {path.name}, {mismatch}", remedy)] if mismatch else []
        if named and not mismatch:
            problems += report_dropped_labels(span, found.labelled, named)
        if resamples:
            source += ", resampled"
        return _Part(samples, found.wide, source, problems, file=str(path))

    def _list_known_labels(self, node: Node, stock: str) -> Collection[str] | None:
        """List the names that MMRotate looks a label up in. None if it may take any other."""
        traits = self.traits
        # People also edit the classes in the installed package.
        if self.command and not traits.find_class(type_of(node)):
            traits = find_installed(self.command, "mmrotate")
        if not traits.refuses_unknown_labels(type_of(node)):
            return None
        try:
            return self._replace(traits=traits)._classes(node) or labels.DOTA_CLASSES[stock]
        except MalformedError:
            raise
        except LrvizError:
            return None

    def _filters_by_class(self, node: Node, stock: str) -> bool:
        """Before MMDetection 2.5, any annotation keeps an image unless the section has classes."""
        if self.generation is Generation.MMDET_1:
            return False
        return bool(node.get("classes")) or not self.traits.filter_ignores(stock, "cat_ids")

    def _path(self, node: Node, file_key: str, load: LabelCounter) -> Path:
        is_joined = self.generation is Generation.MMENGINE or load is not labels.frames
        root = read_setting(node, "data_root", str, "") if is_joined else ""
        file = read_setting(node, file_key, str, "")
        return locate(node, file_key, file and os.path.join(root, file), self.folders)

    def _classes(self, node: Node) -> Collection[str]:
        """The section's, else those that the checkout gives the class: people edit them there."""
        keys = ("classes", "class_names", "metainfo.classes")
        written = next(filter(None, map(node.get, keys)), None)
        own = None if written else self.traits.find_class(type_of(node))
        if own and own.constants.keys() & {"CLASSES", "METAINFO"}:
            metainfo = own.constants.get("METAINFO") or {}
            written = own.constants.get("CLASSES") or metainfo.get("classes") or UnknownValue("")
        if isinstance(written, str):
            if os.path.isfile(written):
                return read_source(written).text.splitlines()
            if self.generation is not Generation.MMENGINE and written.endswith(".txt"):
                raise AbsentError(f"{shorten(written, 200)} does not exist", "correct the path")
            if self.generation is not Generation.MMENGINE:
                remedy = f"for one class, write ({quote_value(written)},) with the comma"
                raise MalformedError("classes is text, so it is taken for a file's name", remedy)
            return [written]
        classes = written or ()
        if not isinstance(classes, list | tuple) or not all(isinstance(c, str) for c in classes):
            raise LrvizError("the dataset's classes cannot be known without running code")
        return classes


def _subset(node: Node, samples: int) -> int:
    """Apply MMEngine's `indices`. A number takes a slice from either end, and a list picks."""
    indices = node.get("indices")
    if not isinstance(indices, list):
        return min(samples, abs(read_setting(node, "indices", int, samples)))
    for index in indices:
        if samples and isinstance(index, int) and not -samples <= index < samples:
            message = (
                f"indices has {index}, but the dataset has only {format_count(samples, 'sample')}"
            )
            remedy = f"keep every index below {samples}"
            raise MalformedError(message, remedy, node.entries["indices"].place)
    return len(indices) if samples else 0


def _resampled(found: LabelCounts, classes: Collection[str]) -> int:
    if absent := [quote_value(name) for name in classes if not found.frames_by_class.get(name)]:
        message = (
            f"no frame has {shorten(join_words(absent, 'or'))}, and resampling divides by that"
        )
        raise MalformedError(message, "take it out of the classes")
    return balanced_length([found.frames_by_class[name] for name in classes])


def _mismatch(
    found: LabelCounts, classes: Collection[str] | None, *, is_named: bool, is_mmengine: bool
) -> tuple[str, str]:
    """Where the classes and the file's categories miss each other, and the remedy."""
    if not (classes and found.categories):
        return "", ""
    names = shorten(repr(tuple(found.categories)), 120)
    if is_named:
        strays = [quote_value(name) for name in classes if name not in found.categories]
        message, remedy = "no category is called {}", f"its categories are {names}"
    else:
        strays = [quote_value(name) for name in found.categories if name not in classes]
        setting = f"metainfo=dict(classes={names})" if is_mmengine else f"classes={names}"
        message, remedy = "COCO's 80 classes, the default, leave out {}", f"set {setting}"
    return (message.format(shorten(join_words(strays))), remedy) if strays else ("", "")
