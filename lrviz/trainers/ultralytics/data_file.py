"""From a data file to its training folders and lists, as `check_det_dataset` resolves them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lrviz.config import Node, read_document
from lrviz.errors import LrvizError
from lrviz.source import Span
from lrviz.trainers.common import Basis, Problem
from lrviz.trainers.common.launch_kinds import unusable_data
from lrviz.words import count


def datasets_dir(environment: Mapping[str, str]) -> Path:
    """The trainer's own setting. It first points into the folder where the trainer first ran."""
    home = Path(environment.get("HOME", "~"))
    named = environment.get("YOLO_CONFIG_DIR") or environment.get("XDG_CONFIG_HOME")
    own = Path(named) if named else home / ".config"
    for folder in (own / "Ultralytics", own, home / "Library/Application Support/Ultralytics"):
        for name in ("settings.json", "settings.yaml"):
            with suppress(LrvizError):
                if isinstance(found := read_document(folder / name).root.get("datasets_dir"), str):
                    return Path(found)
    return Path("datasets")


def fault_in(data: Node) -> Problem | None:
    names, stated = data.find("names"), data.get("nc")
    for key, other in (("train", "train"), ("val", "validation"), ("names", "nc")):
        if not (data.get(key) or data.get(other)):
            return unusable_data(place_in(data, key), f"the data file has no {key}", "add it")
    if names and names.entries and isinstance(stated, int) and stated != len(names.entries):
        message = f"nc is {stated}, but there are {count(len(names.entries), 'name')}"
        return unusable_data(place_in(data, "nc"), message, "delete nc, which the names imply")
    return None


def training_sources(data: Node, starts: Sequence[Path], store: Path) -> list[str] | Problem:
    """A relative `path` is sought from each of the `starts`, and then in the `store`."""
    path = str(data.get("path") or os.path.dirname(data.span.source.name))
    base = next(filter(os.path.exists, (start / path for start in starts)), store / path)
    val = "val" if data.find("val") else "validation"
    sources = {
        key: [_resolved(base, each) for each in written_in(data, key)] for key in ("train", val)
    }
    for key, paths in sources.items():
        if lost := next((each for each in paths if not os.path.exists(each)), None):
            where = f"the working directory or {store}" if starts else f"{store} in this release"
            remedy = f"{key} counts from `path`, and a relative `path` from {where}"
            return unusable_data(
                place_in(data, key), f"there is no {lost}", remedy, basis=Basis.VALUE
            )
    return sources["train"]


def _resolved(base: Path, written: str) -> str:
    """Roboflow's exports begin with a `../`, which the trainer drops if it leads nowhere."""
    is_there = os.path.exists(base / written)
    return os.path.realpath(base / (written if is_there else written.removeprefix("../")))


def written_in(data: Node, key: str) -> list[str]:
    written = data.get(key)
    return list(map(str, written if isinstance(written, list) else [written]))


def place_in(data: Node, key: str) -> Span:
    node = data.find(key)
    return node.place if node else Span(data.span.source, 0, 0)
