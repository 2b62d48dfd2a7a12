"""The checksums of upstream's code, for the classes and loops that the script reader passes over.

Each trainer keeps its own in a stock.json, which scripts/stock_checksums.py writes.
"""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

_TRAINERS = Path(__file__).parents[1] / "trainers"


@cache
def read_stock(trainer_folder: str) -> Mapping[str, Mapping[str, str]]:
    """Read a trainer's stock.json: by definition and checksum, the first release that has it."""
    stock: Mapping[str, Mapping[str, str]] = json.loads(stock_path(trainer_folder).read_bytes())
    return stock


def stock_path(trainer_folder: str) -> Path:
    """Return the path of the stock.json in this folder under lrviz/trainers."""
    return _TRAINERS / trainer_folder / "stock.json"


def format_checksum(checksum: int) -> str:
    """Write a checksum as stock.json has it: as eight hexadecimal digits."""
    return f"{checksum:08x}"


def find_changed(trainer_folder: str, checksums: Iterable[tuple[str, int]]) -> list[str]:
    """Of these pairs of a definition's name and checksum, name those that no release has."""
    stock = read_stock(trainer_folder)
    changed = [
        name for name, checksum in checksums if format_checksum(checksum) not in stock.get(name, ())
    ]
    return list(dict.fromkeys(changed))
