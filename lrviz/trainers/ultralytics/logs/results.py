"""A run's results.csv: a row for each epoch, with the rates of its last batch."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common.logs import CUT, LogFile, Precision, head
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.words import join_words

MARK = "lr/pg0"


class Cell(NamedTuple):
    value: float
    precision: Precision


class Row(NamedTuple):
    line: int
    number: int  # of the epoch, as logged
    seconds: float  # since its launch began; NaN in releases that log none
    rates: Sequence[Cell]  # by parameter group
    scores: tuple[float, float]  # the two measures that releases have stopped early by


def epoch_of(row: Row, release: Release) -> int:
    return row.number - 1 if release >= releases.ROWS_FROM_ONE else row.number


def is_resume(before: Row, after: Row) -> bool:
    return after.number <= before.number or after.seconds < before.seconds


def group_names(settings: Settings) -> list[str]:
    """The group of Settings.groups in each column. Weights, norms and Muon's share one curve."""
    is_third = settings.release >= releases.BIASES_THIRD
    plain = ["", "", "bias", ""] if is_third else ["bias", "", "", ""]
    if settings.chosen != "MuSGD":
        return plain[:3]
    fast_bias = "head_bias" if "head_bias" in settings.groups() else "head"
    return [name for slow in plain for name in (fast_bias if slow else "head", slow)]


def explain_columns(settings: Settings) -> list[str]:
    """Say whose rate each column of results.csv holds, and at which moment."""
    columns: dict[str, list[str]] = {}
    for number, group in enumerate(group_names(settings)):
        columns.setdefault(group, []).append(f"lr/pg{number}")
    owners = {"": "weights", "bias": "biases", "head": "head", "head_bias": "head's biases"}
    meanings = [f"{join_words(names)}: the {owners[group]}" for group, names in columns.items()]
    sentences = [f"A row has the rates of its epoch's last batch. {'; '.join(meanings)}."]
    if settings.has_warmup and settings.groups()["bias"][0]:
        first = f"{settings.warmup_bias_lr:g}"
        sentences.append(f"The biases start their warm-up at warmup_bias_lr = {first}, not at 0.")
    return sentences


def read_rows(file: LogFile) -> list[Row]:
    """There are none while the first is still being written."""
    lines = dropwhile(lambda line: MARK not in line[1].lower(), file.lines(cut=True))
    _, header = next(lines, (0, CUT))
    if header.endswith(CUT):
        if "\n" in head(file.path).strip():
            raise _not_as_written(file)
        return []
    delimiter = max(",;\t", key=header.count)

    def cells(text: str) -> list[str]:
        try:
            return [cell.strip() for cell in next(csv.reader([text], delimiter=delimiter), [])]
        except csv.Error as error:
            raise LrvizError(f"cannot read {file.name}: {error}") from None

    names = cells(header.lower())
    if "epoch" not in names or MARK not in names:
        raise _not_as_written(file)
    columns = [names.index(name) for n in range(len(names)) if (name := f"lr/pg{n}") in names]
    digits = 6 if "time" in names else 5  # the sixth came with that column
    rows, has_text = [], False
    for line, text in lines:
        row = cells(text)
        has_text = has_text or (any(row) and not text.endswith(CUT))
        named, extra = dict(zip(names, row, strict=False)), len(row) - len(names)
        # A resume under another release can change the columns before the rates, which come last.
        shift = extra if names[-1].startswith("lr/") else 0
        is_whole = 0 <= columns[0] + shift <= columns[-1] + shift < len(row)
        has_epoch = re.fullmatch(r"\d{1,9}([.,]0+)?", named.get("epoch", ""))
        if not (is_whole and has_epoch) or (extra and text.endswith(CUT)):
            continue
        written = (row[column + shift] for column in columns)
        whole = takewhile(lambda cell: cell and not cell.endswith(CUT), written)
        if rates := [_cell(each, digits) for each in whole]:
            seconds = math.nan if extra else _number(named.get("time", ""))
            rows.append(Row(line, int(_number(named["epoch"])), seconds, rates, _scores(named)))
    if has_text and not rows:
        raise _not_as_written(file)
    return rows


def _not_as_written(file: LogFile) -> LrvizError:
    message = f"{file.name} has no rows with an epoch and {MARK}"
    return LrvizError(message, "use the file as the trainer wrote it")


def _cell(text: str, digits: int) -> Cell:
    if "E" in text:  # a spreadsheet has saved the file, with the digits that it showed
        digits = min(digits, max(3, sum(map(str.isdigit, text.partition("E")[0]))))
    return Cell(_number(text), Precision(digits=digits))


def decimals_of(rows: Sequence[Row]) -> int | None:
    """The most that a rate has, if rounding to them can have lost digits and left some."""
    values = [cell.value for row in rows for cell in row.rates if 0 < cell.value < math.inf]
    decimals = next((n for n in range(10) if all(round(v, n) == v for v in values)), None)
    # The weights' rates are the lowest of their rows, and two digits of them still tell something.
    highest = max(min(cell.value for cell in row.rates) for row in rows)
    return decimals if decimals and highest >= 10 ** (1 - decimals) else None


def rounded(rows: Sequence[Row], decimals: int) -> list[Row]:
    def loosened(cell: Cell) -> Cell:
        return Cell(cell.value, cell.precision._replace(decimals=decimals))

    return [row._replace(rates=list(map(loosened, row.rates))) for row in rows]


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _scores(row: dict[str, str]) -> tuple[float, float]:
    def total(prefix: str) -> float:
        return sum(_number(text) for name, text in row.items() if name.startswith(prefix))

    strict = total("metrics/map50-95") + total("metrics/accuracy")
    return strict, 0.9 * strict + 0.1 * total("metrics/map50(")


def stopped_early(rows: Sequence[Row], patience: float) -> bool:
    """Whether the best epoch lies just `patience` epochs before the last."""
    best = [row for row in rows if row.number == rows[-1].number - patience and patience > 0]
    return any(0 < b.scores[k] >= max(row.scores[k] for row in rows) for b in best for k in (0, 1))
