"""A run's results.csv: a row for each epoch, with the rates of its last batch."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common.logs import CUT, LogFile, Precision
from lrviz.trainers.ultralytics import releases
from lrviz.trainers.ultralytics.releases import Release

MARK = "lr/pg0"


class Cell(NamedTuple):
    value: float
    precision: Precision


class Row(NamedTuple):
    line: int
    number: int  # of the epoch, as logged
    rates: Sequence[Cell]  # by parameter group
    scores: tuple[float, float]  # the two measures that releases have stopped early by


def epoch_of(row: Row, release: Release) -> int:
    return row.number - (release >= releases.ROWS_FROM_ONE)


def group_names(release: Release, optimizer: str) -> list[str]:
    """The group of Settings.groups in each column. Weights, norms and Muon's share one curve."""
    plain = ["", "", "bias", ""] if release >= releases.BIASES_THIRD else ["bias", "", "", ""]
    if optimizer != "MuSGD":
        return plain[:3]
    return [name for slow in plain for name in ("head_bias" if slow else "head", slow)]


def read_rows(file: LogFile) -> Iterator[Row]:
    lines = file.lines(cut=True)
    header = next((text for _, text in lines if MARK in text), None)
    if header is None:
        return
    delimiter = max(",;\t", key=header.count)

    def cells(text: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
        except csv.Error as error:
            raise LrvizError(f"cannot read {file.name}: {error}") from None

    names = cells(header.removesuffix(CUT))
    if "epoch" not in names or MARK not in names:
        raise LrvizError(
            f"{file.name} lacks the column epoch or {MARK}", "use the file as the trainer wrote it"
        )
    columns = [names.index(name) for n in range(len(names)) if (name := f"lr/pg{n}") in names]
    # The sixth digit came with the time column.
    digits = 6 if "time" in names else 5
    for line, text in lines:
        row = cells(text)
        number = (
            row[names.index("epoch")] if len(row) > max(len(columns), names.index("epoch")) else ""
        )
        is_cut = text.endswith(CUT)
        if re.fullmatch(r"\d{1,9}(\.0)?", number) and not (is_cut and len(row) < len(names)):
            # A resume under another release can change the columns before the rates.
            written = (row[max(0, column + len(row) - len(names))] for column in columns)
            rates = [_cell(each, digits) for each in written if not each.endswith(CUT)]
            yield Row(line, int(float(number)), rates, _scores(dict(zip(names, row, strict=False))))


def _cell(text: str, digits: int) -> Cell:
    if "E" in text:  # a spreadsheet has saved the file, with the digits that it showed
        digits = min(digits, max(3, sum(map(str.isdigit, text.partition("E")[0]))))
    return Cell(_number(text), Precision(digits=digits))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _scores(row: dict[str, str]) -> tuple[float, float]:
    def total(prefix: str) -> float:
        return sum(_number(text) for name, text in row.items() if name.startswith(prefix))

    strict = total("metrics/mAP50-95") + total("metrics/accuracy")
    return strict, 0.9 * strict + 0.1 * total("metrics/mAP50(")


def stopped_early(rows: Sequence[Row], patience: float) -> bool:
    """Whether the best epoch lies just `patience` epochs before the last."""
    best = [row for row in rows if row.number == rows[-1].number - patience and patience > 0]
    return any(0 < b.scores[k] >= max(row.scores[k] for row in rows) for b in best for k in (0, 1))
