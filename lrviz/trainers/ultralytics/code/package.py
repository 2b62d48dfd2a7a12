"""The trainer's own code, in a checkout or installed: its release, defaults and schedule."""

import ast
import os
import re
from collections.abc import Iterator
from pathlib import Path

from lrviz.config import Document, read_document
from lrviz.errors import LrvizError
from lrviz.trainers.ultralytics.config.releases import Release, release_in
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered
from lrviz.workspace.syntax import checksum, nodes_in, statements

DEFAULTS_FILES = ("ultralytics/cfg/default.yaml", "ultralytics/yolo/cfg/default.yaml")

_SETS_SCHEDULE = re.compile(
    r"self\.(lf|scheduler|args\.(lr0|lrf|warmup_\w+))|nw|warmup_epochs|lr_fit"
    r"|.*\['(lr|momentum)'\]|\(?name, lr, momentum\)?"
)
# Those assignments in the stock releases, as scripts/ultralytics_checksums.py prints them.
_STOCK = frozenset((
    0x01AECE28, 0x2F6F8630, 0x3AF578CE, 0x43E2C9B9, 0x4EC71F18, 0x561AED5B, 0x56C5093E, 0x61C372F6,
    0x65940C68, 0x677835F6, 0x69A90F43, 0x73C7C282, 0x7D8F05FC, 0x87A2A84F, 0x8CFDFF15, 0xAA091F9E,
    0xAC294522, 0xB528BD0C, 0xB7FD349D, 0xC03518D4, 0xD99611E9, 0xEC2B0A5A, 0xF6BA18AD,
))  # fmt: skip


def holds_package(folder: Path) -> bool:
    return os.path.isfile(folder / "ultralytics/__init__.py")


@remembered
def release_of(checkout: Checkout) -> Release | None:
    found = re.search(r"__version__ = .(.*)", checkout.text("ultralytics/__init__.py"))
    return release_in(found[1]) if found else None


def _file(checkout: Checkout, name: str) -> str:
    """The first releases kept all but the top of the package in `yolo`."""
    is_early = os.path.isfile(checkout.root / DEFAULTS_FILES[1])
    return f"ultralytics/yolo/{name}" if is_early else f"ultralytics/{name}"


@remembered
def defaults_of(checkout: Checkout) -> Document | None:
    path = checkout.root / _file(checkout, "cfg/default.yaml")
    try:
        return read_document(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path)
    except LrvizError:
        return None


def _code_of(checkout: Checkout, name: str) -> str:
    """A file of the package, without its comments."""
    return checkout.uncommented(_file(checkout, name))


@remembered
def checked_keys(checkout: Checkout) -> set[str]:
    """All that the code of `get_cfg` names."""
    return set(re.findall(r"""['"](\w+)['"]""", _code_of(checkout, "cfg/__init__.py")))


@remembered
def lets_through(checkout: Checkout, key: str) -> bool:
    if (defaults := defaults_of(checkout)) and key in defaults.root.entries:
        return True
    cfg = _code_of(checkout, "cfg/__init__.py")
    is_unchecked = "def get_cfg" in cfg and not re.search(r"check_\w+\(cfg, overrides", cfg)
    code = cfg + _code_of(checkout, "engine/model.py") + _code_of(checkout, "engine/trainer.py")
    return is_unchecked or bool(re.search(rf"""pop\(\s*['"]{re.escape(key)}['"]""", code))


def names_optimizer(checkout: Checkout, name: str) -> bool:
    code = _code_of(checkout, "engine/trainer.py")
    return bool(re.search(rf"['\"]{re.escape(name)}['\"]", code))


def schedule_code(checkout: Checkout) -> Iterator[ast.stmt]:
    for node in nodes_in(statements(checkout, _file(checkout, "engine/trainer.py"))):
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if _SETS_SCHEDULE.fullmatch(ast.unparse(target)):
                yield node


@remembered
def changed_line(checkout: Checkout) -> int | None:
    changed = (node.lineno for node in schedule_code(checkout) if checksum([node]) not in _STOCK)
    return min(changed, default=None)
