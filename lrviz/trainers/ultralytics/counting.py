"""The length of the training set, as the trainer finds it from `data`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lrviz.config import Node, read_document
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.trainers.common import Given, Launch, Origin, Problem, Reader, Tree
from lrviz.trainers.common.launch_kinds import skipped_data, unusable_data
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.choice import Choice, choose
from lrviz.trainers.ultralytics.dataset import (
    SHIPPED,
    classes_in,
    find_file,
    starting_folders,
    task_of,
)
from lrviz.trainers.ultralytics.images import Dropped, Kept, Scan, Scanner, images_in, label_of
from lrviz.trainers.ultralytics.size import kept_by, read_fraction
from lrviz.trainers.ultralytics.vocabulary import words
from lrviz.words import count, listed, quoted, shortened

# The other data files that come with the trainer, or how their names begin.
_ALSO_SHIPPED = words("""
    Argoverse GlobalWheat2020 HomeObjects-3K ImageNet Objects365 SKU-110K TT100K ade20k coco dota
    african-wildlife brain-tumor carparts-seg cityscapes construction-ppe crack-seg depth dog-pose
    hand-keypoints kitti lvis medical-pills nyu-depth open-images-v7 package-seg signature xView
    tiger-pose
""")


def count_data(tree: Tree, launch: Launch, environment: Mapping[str, str]) -> Launch:
    """The samples after `fraction`, the classes, and what is amiss with the data."""
    written, task, span = tree.root.get("data"), task_of(tree.root), tree.place("data")
    if not isinstance(written, str) or task in ("semantic", "depth"):
        raise LrvizError("lrviz cannot count the images of this launch's data")
    choice = choose(tree.document, launch)
    fraction = read_fraction(Reader(tree), choice.release)
    starts, store = starting_folders(tree.document, launch), _datasets_dir(environment)
    folders = (folder / written / "train" for folder in (*starts, store))
    train = next(filter(os.path.isdir, folders), None)
    if train and task in ("classify", ""):
        return _count_folders(train, fraction, choice, span)
    if not written.endswith((".yaml", ".yml")) or "://" in written:
        raise LrvizError(f"lrviz counts from a data YAML file, which {quoted(written)} is not")
    path = find_file(written, tree.document, launch)
    data = read_document(path).root if path else None
    if data is None and not (written in SHIPPED or written.startswith(tuple(_ALSO_SHIPPED))):
        return _unusable(
            span, f"there is no {written}", "its path counts from the working directory"
        )
    if data is None or path is None:
        return _downloaded(written, fraction)
    if problem := _fault_in(data):
        return Launch(problems=[problem])

    base = Path(str(data.get("path") or path.parent))
    is_from_here = choice.release >= releases.PATH_FROM_HERE
    bases = [folder / base for folder in starts if is_from_here]
    base = next(filter(os.path.exists, bases), store / base)
    val = "val" if data.find("val") else "validation"
    for key in (val, "train"):
        if lost := next(
            (each for each in _sources(base, data.get(key)) if not os.path.exists(each)), None
        ):
            if data.get("download"):
                return _downloaded(written, fraction)
            remedy = f"it counts from `path`, and a relative `path` from {store}"
            remedy += " if it is not in the working directory" if is_from_here else ""
            return _unusable(_place(data, key), f"there is no {lost}", remedy)
    sources = _sources(base, data.get("train"))
    try:
        images = images_in(sources, choice.release)
    except OSError as error:
        raise LrvizError(f"cannot read {error.filename}: {error.strerror}") from None
    keypoints = data.get("kpt_shape")
    has_keypoints = isinstance(keypoints, list) and list(map(type, keypoints)) == [int, int]
    scanner = Scanner(
        choice.release,
        classes_in(data) or 0,
        tree.root.get("single_cls") is True,
        tuple(keypoints) if has_keypoints else (0, 0),
        has_keypoints and task in ("pose", ""),
    )
    scan = scanner.scan(images[: kept_by(fraction, len(images))])
    source = shortened(listed(map(str, _as_list(data.get("train")))))
    found = _counted(scan, len(images), fraction, source, _place(data, "train"))
    problems = [
        *found.problems,
        *(_label_problems(scan, scanner, data, task, choice) if found.samples else ()),
    ]
    return Launch(samples=found.samples, problems=problems)


def _datasets_dir(environment: Mapping[str, str]) -> Path:
    """The trainer's own setting, which it makes beside its first working directory."""
    home = Path(environment.get("HOME", "~"))
    own = Path(
        environment.get("YOLO_CONFIG_DIR") or environment.get("XDG_CONFIG_HOME") or home / ".config"
    )
    for folder in (own / "Ultralytics", own, home / "Library/Application Support/Ultralytics"):
        for name in ("settings.json", "settings.yaml"):
            with suppress(LrvizError):
                if isinstance(found := read_document(folder / name).root.get("datasets_dir"), str):
                    return Path(found)
    return Path("datasets")


def _fault_in(data: Node) -> Problem | None:
    names, stated = data.find("names"), data.get("nc")
    for key, other in (("train", "train"), ("val", "validation"), ("names", "nc")):
        if not (data.get(key) or data.get(other)):
            return unusable_data(_place(data, key), f"the data file has no {key}", "add it")
    if names and names.entries and isinstance(stated, int) and stated != len(names.entries):
        message = f"nc is {stated}, but there are {count(len(names.entries), 'name')}"
        return unusable_data(_place(data, "nc"), message, "delete nc, which the names imply")
    return None


def _sources(base: Path, written: object) -> list[str]:
    """Roboflow's exports begin with a `../` that the trainer drops if it leads nowhere."""
    if (
        isinstance(written, str)
        and written.startswith("../")
        and not os.path.exists(base / written)
    ):
        written = written[3:]
    return [os.path.realpath(base / str(each)) for each in _as_list(written)]


def _as_list(written: object) -> Sequence[object]:
    return written if isinstance(written, list) else [written]


def _place(data: Node, key: str) -> Span:
    node = data.find(key)
    return node.place if node else Span(data.span.source, 0, 0)


def _downloaded(written: str, fraction: float) -> Launch:
    images = SHIPPED[written].images if written in SHIPPED else None
    if images is None:
        raise LrvizError(
            f"lrviz does not find the images of {written}, which the trainer may download"
        )
    return Launch(samples=Given(kept_by(fraction, images), Origin.DISK, f"{written}, as published"))


def _unusable(span: Span, message: str, remedy: str = "") -> Launch:
    return Launch(problems=[unusable_data(span, message, remedy)])


def _count_folders(train: Path, fraction: float, choice: Choice, span: Span) -> Launch:
    """A classifier's data has a folder for each class."""
    folders = [str(folder) for folder in train.iterdir() if folder.is_dir()]
    images = images_in(folders, choice.release)
    scanner = Scanner(choice.release, len(folders))
    scan = scanner.scan(images[: kept_by(fraction, len(images))], has_labels=False)
    classes = Given(len(folders), Origin.DISK, f"the folders in {train}") if folders else None
    return Launch(classes=classes).over(_counted(scan, len(images), fraction, str(train), span))


def _counted(scan: Scan, listed_: int, fraction: float, source: str, span: Span) -> Launch:
    kept = sum(len(images) for fate, images in scan.images.items() if isinstance(fate, Kept))
    dropped = {fate: images for fate, images in scan.images.items() if isinstance(fate, Dropped)}
    causes = "; ".join(
        f"{len(images):,} with {fate.value} ({os.path.basename(images[0])})"
        for fate, images in dropped.items()
    )
    if not kept:
        return _unusable(
            span, f"no image is left of {causes}" if causes else f"{source} has no images"
        )
    if fraction != 1:
        source = f"fraction {fraction:g} of the {listed_:,} in {source}"
    if not dropped:
        return Launch(samples=Given(kept, Origin.DISK, source))
    lost = sum(map(len, dropped.values()))
    message = f"the trainer leaves out {count(lost, 'image')} as corrupt: {causes}"
    problem = skipped_data(span, message, "mend or delete them; the first of each kind is named")
    return Launch(
        samples=Given(kept, Origin.DISK, f"{source}, less {lost:,} corrupt"), problems=[problem]
    )


def _label_problems(
    scan: Scan, scanner: Scanner, data: Node, task: str, choice: Choice
) -> Iterator[Problem]:
    span, names = _place(data, "train"), data.find("names")
    if not scan.images.keys() & {Kept.EMPTY, Kept.BOXES, Kept.POLYGONS}:
        label = label_of(scan.images[Kept.UNLABELLED][0])
        message, remedy = "no image has a label file", f"the first is sought at {label}"
        if choice.release < releases.LABELS_REQUIRED:
            yield skipped_data(span, f"{message}, so nothing is learned", remedy)
        else:
            doubt = choice.if_since(releases.LABELS_REQUIRED)
            yield unusable_data(span, message, remedy, blocks=False, depends_on=doubt)
    elif task in ("obb", "segment") and Kept.BOXES in scan.images:
        message = (
            f"the task {task} needs polygons, but {label_of(scan.images[Kept.BOXES][0])} has boxes"
        )
        yield unusable_data(span, message, "give each object the x y of its corners", blocks=False)
    elif names and not scanner.is_single_class:
        known = enumerate(names.entries.items())
        unseen = [
            str(node.value)
            for at, (key, node) in known
            if (int(key) if key.isdecimal() else at) not in scan.classes
        ]
        if unseen:
            message = f"no training image is labelled with {shortened(listed(unseen, 'or'))}"
            yield skipped_data(names.place, message, "check that the labels count from 0")
