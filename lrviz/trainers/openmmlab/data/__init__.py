"""How many samples a dataset has, from the disk: its wrappers, its class and its filters."""

import os
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Node, Unknown, read_source
from lrviz.errors import AbsentError, LrvizError, MalformedError
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import balanced_length
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import data_problem, skipped_data
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import CBGS, CONCAT, MIX, REPEAT, WideImages
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import labels
from lrviz.trainers.openmmlab.data.formats import FORMATS, Loader, find_loader
from lrviz.trainers.openmmlab.data.labels import Found, Selection
from lrviz.words import count, listed, quoted, shortened
from lrviz.workspace.command import Command

_NUSCENES = "NuScenesDataset"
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
    parts = _Disk(plan, generation, traits, folders).parts(key)
    errors = [part.error for part in parts if part.error]
    problems = [problem for part in parts for problem in part.problems]
    faults = [error for error in errors if isinstance(error, MalformedError)]
    problems += (data_problem(fault, plan.tree.place(key)) for fault in faults)
    distinct = [*{problem.message: problem for problem in problems}.values()]
    files = [part.file for part in parts if part.file]
    if errors and not faults:
        raise errors[0]
    # A count of wide images holds only beside the count of all images that it is a part of.
    if faults or plan.launch.samples:
        return Launch(problems=distinct, data_files=files)
    source = shortened(" + ".join(part.source for part in parts), 100)
    return Launch(
        samples=Given(sum(part.samples for part in parts), Origin.DISK, source),
        records=[WideImages(sum(part.wide for part in parts))],
        problems=distinct,
        data_files=files,
    )


def _try_reading(read: Callable[[], list[_Part]]) -> list[_Part]:
    """Keep an error as a part, so that one absent file does not hide a fault in the next."""
    try:
        return read()
    except LrvizError as error:
        return [_Part(0, 0, "", (), error)]
    except OSError as error:
        return [_Part(0, 0, "", (), LrvizError(f"cannot read {error.filename}: {error.strerror}"))]


class _Disk(NamedTuple):
    plan: Plan[Any]
    generation: Generation
    traits: Traits
    folders: Sequence[Path]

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
            times = _setting(node, "times", int, 1)
            return [part.repeat(times) for part in self.parts(f"{key}.dataset")]
        if name == CBGS and (inner := node.find("dataset")):
            return self._load(inner, "ann_file", resamples=True)
        if self.generation is Generation.DET3D:
            return self._load(node, "info_path", resamples=name == _NUSCENES)
        several = node.entries["ann_file"].entries if node.find("ann_file") else ()
        file_keys = [f"ann_file.{at}" for at in several] or ["ann_file"]
        readers = (partial(self._load, node, file_key) for file_key in file_keys)
        return [part for read in readers for part in _try_reading(read)]

    def _load(self, node: Node, file_key: str, *, resamples: bool = False) -> list[_Part]:
        """Where the checkout has edited a stock class, the count is in doubt and proves nothing."""
        stock = self.traits.stock_dataset(type_of(node), FORMATS)
        if not stock:
            raise LrvizError(f"lrviz cannot count a {shortened(type_of(node))}")
        if resamples:
            changed = self.traits.changed_loading(stock, CBGS, resampled=type_of(node))
        else:
            changed = self.traits.changed_loading(stock)
        if not changed:
            return [self._count(node, file_key, stock, resamples=resamples)]
        edit = f"this checkout has changed {listed(changed)}"
        try:
            part = self._count(node, file_key, stock, resamples=resamples)
        except MalformedError as error:
            raise LrvizError(f"{edit}, and by upstream's rules {error.message}") from None
        remedy = "if the trainer's log shows another length, pass it as --samples"
        doubt = uncertain_schedule("", f"{edit}, so it may find other samples", remedy)
        is_needed = self.plan.reported(needs_samples)
        return [part._replace(problems=[doubt._replace(span=node.place)] if is_needed else [])]

    def _count(self, node: Node, file_key: str, stock: str, *, resamples: bool) -> _Part:
        is_mmengine = self.generation is Generation.MMENGINE
        load = find_loader(stock, node, self.plan.root, self.traits, is_mmengine=is_mmengine)
        if resamples and (stock != _NUSCENES or node.get("indices") is not None):
            raise LrvizError("lrviz can resample only the whole of nuScenes by class")
        path = self._path(node, file_key, load)
        span = (node.find(file_key) or node).place
        if not os.path.exists(path):
            remedy = "a relative path counts from the folder that the command is run in"
            remedy = "correct the path" if os.path.isabs(path) else remedy
            raise AbsentError(f"{shortened(str(path), 200)} does not exist", remedy, span)
        by_class = resamples or (load is labels.coco and self._filters_by_class(node, stock))
        named = self._classes(node) if by_class else ()
        classes = named or (labels.NUSCENES if resamples else labels.COCO)
        filters = "filter_cfg." if is_mmengine else ""
        drops_empty = _setting(node, f"{filters}filter_empty_gt", int, not is_mmengine)
        drops_empty = drops_empty or self.traits.filter_ignores(stock, "filter_empty_gt")
        min_size = _setting(node, "filter_cfg.min_size", int, 0) if is_mmengine else _SMALLEST
        chosen = classes if by_class else None
        found = load(
            Selection(path, node.plain(), is_mmengine, chosen, drops_empty, min_size, resamples)
        )
        samples = _resampled(found, classes) if resamples else _subset(node, found.samples)
        mismatch, remedy = _mismatch(found, chosen, is_named=bool(named), is_mmengine=is_mmengine)
        if not samples:
            cause = mismatch or f"the filters leave none of its {count(found.listed, 'sample')}"
            raise MalformedError(f"{path.name} gives no samples: {cause}", remedy, span)
        source = path.name
        if found.samples < found.listed:
            source += f", {found.samples:,} of {found.listed:,}"
        problems = [skipped_data(span, f"in {path.name}, {mismatch}", remedy)] if mismatch else []
        if resamples:
            source += ", resampled"
        return _Part(samples, found.wide, source, problems, file=str(path))

    def _filters_by_class(self, node: Node, stock: str) -> bool:
        """Before MMDetection 2.5, any annotation keeps an image unless the section has classes."""
        if self.generation is Generation.MMDET_1:
            return False
        return bool(node.get("classes")) or not self.traits.filter_ignores(stock, "cat_ids")

    def _path(self, node: Node, file_key: str, load: Loader) -> Path:
        is_joined = self.generation is Generation.MMENGINE or load is not labels.frames
        root = _setting(node, "data_root", str, "") if is_joined else ""
        file = _setting(node, file_key, str, "")
        backends = {node.get(f"{args}.backend") for args in ("backend_args", "file_client_args")}
        if not file or not backends <= {None, "disk", "local"}:
            raise LrvizError(f"{file_key} does not name a file on this machine")
        if load is labels.image_list:  # only the classifiers expand ~
            file = os.path.expanduser(file)
        paths: list[Path] = [folder / root / file for folder in self.folders]
        return next(filter(os.path.exists, paths), paths[0])

    def _classes(self, node: Node) -> Collection[str]:
        """The section's, else those that the checkout gives the class: people edit them there."""
        keys = ("classes", "class_names", "metainfo.classes")
        written = next(filter(None, map(node.get, keys)), None)
        own = None if written else self.traits.find_class(type_of(node))
        if own and own.constants.keys() & {"CLASSES", "METAINFO"}:
            metainfo = own.constants.get("METAINFO") or {}
            written = own.constants.get("CLASSES") or metainfo.get("classes") or Unknown("")
        if isinstance(written, str):
            if os.path.isfile(written):
                return read_source(written).text.splitlines()
            if self.generation is not Generation.MMENGINE and written.endswith(".txt"):
                raise AbsentError(f"{shortened(written, 200)} does not exist", "correct the path")
            if self.generation is not Generation.MMENGINE:
                remedy = f"for one class, write ({quoted(written)},) with the comma"
                raise MalformedError("classes is text, so it is taken for a file's name", remedy)
            return [written]
        classes = written or ()
        if not isinstance(classes, list | tuple) or not all(isinstance(c, str) for c in classes):
            raise LrvizError("the dataset's classes cannot be known without running code")
        return classes


def _setting(node: Node, key: str, kind: type, default: Any) -> Any:
    value = node.get(key)
    if value is not None and not isinstance(value, kind):
        raise LrvizError(f"lrviz cannot count with the value of the dataset's {key}")
    return default if value is None else value


def _subset(node: Node, samples: int) -> int:
    """Apply MMEngine's `indices`. A number takes a slice from either end, and a list picks."""
    indices = node.get("indices")
    if not isinstance(indices, list):
        return min(samples, abs(_setting(node, "indices", int, samples)))
    for index in indices:
        if samples and isinstance(index, int) and not -samples <= index < samples:
            message = f"indices has {index}, but the dataset has only {count(samples, 'sample')}"
            remedy = f"keep every index below {samples}"
            raise MalformedError(message, remedy, node.entries["indices"].place)
    return len(indices) if samples else 0


def _resampled(found: Found, classes: Collection[str]) -> int:
    if absent := [quoted(name) for name in classes if not found.frames_by_class.get(name)]:
        message = f"no frame has {shortened(listed(absent, 'or'))}, and resampling divides by that"
        raise MalformedError(message, "take it out of the classes")
    return balanced_length([found.frames_by_class[name] for name in classes])


def _mismatch(
    found: Found, classes: Collection[str] | None, *, is_named: bool, is_mmengine: bool
) -> tuple[str, str]:
    """Where the classes and the file's categories miss each other, and the remedy."""
    if not (classes and found.categories):
        return "", ""
    names = shortened(repr(tuple(found.categories)), 120)
    if is_named:
        strays = [quoted(name) for name in classes if name not in found.categories]
        message, remedy = "no category is called {}", f"its categories are {names}"
    else:
        strays = [quoted(name) for name in found.categories if name not in classes]
        setting = f"metainfo=dict(classes={names})" if is_mmengine else f"classes={names}"
        message, remedy = "COCO's 80 classes, the default, leave out {}", f"set {setting}"
    return (message.format(shortened(listed(strays))), remedy) if strays else ("", "")
