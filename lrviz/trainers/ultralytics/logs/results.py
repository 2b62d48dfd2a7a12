"""A run's results.csv: a row for each epoch, with the rates of its last batch."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import dropwhile
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common.logs import CUT_MARK, LogFile, Precision, read_head
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.words import join_words

RATE_COLUMN = "lr/pg0"  # the first of them, by which the table is recognised
_FEWEST_DIGITS = 3  # that a spreadsheet shows in scientific notation
_MOST_DECIMALS = 9  # that a spreadsheet is taken to have rounded to


class RateCell(NamedTuple):
    """One logged rate."""

    value: float
    precision: Precision


class Scores(NamedTuple):
    """The two measures of an epoch by which releases have decided to stop early."""

    strict: float  # mAP50-95, or the accuracy
    blended: float  # with a tenth of mAP50


class Row(NamedTuple):
    """One epoch of results.csv."""

    line: int
    logged_epoch: int  # old releases count from 0, and new ones from 1
    seconds: float  # since its launch began; NaN in releases that log none
    rates: Sequence[RateCell]  # by parameter group
    scores: Scores

    def get_epoch(self, release: Release) -> int:
        """Return the row's epoch counted from 0, given the release that wrote it."""
        return self.logged_epoch - 1 if release >= releases.ROWS_FROM_ONE else self.logged_epoch


def find_first_epoch(rows: Sequence[Row]) -> int:
    """Return the number that a table gives to the first epoch: 0 if a row has that, and else 1."""
    return min(1, *(row.logged_epoch for row in rows))


def is_resume(before: Row, after: Row) -> bool:
    """Tell whether a new launch began between two adjacent rows: the epoch or clock went back."""
    return after.logged_epoch <= before.logged_epoch or after.seconds < before.seconds


def list_column_groups(settings: Settings) -> list[str]:
    """Name the key of `settings.groups()` whose rate is in each column, from lr/pg0 on.

    Weights, norms and Muon's weights share one curve, whose key is "".
    """
    groups = ["", "", "bias"] if settings.release >= releases.BIASES_THIRD else ["bias", "", ""]
    if settings.effective_optimizer != "MuSGD":
        return groups
    # MuSGD adds Muon's weights, and splits each group into the head's part and the rest.
    head_bias = "head_bias" if "head_bias" in settings.groups() else "head"
    columns = []
    for group in [*groups, ""]:
        columns += [head_bias if group == "bias" else "head", group]
    return columns


def explain_columns(settings: Settings) -> list[str]:
    """Say whose rate each column of results.csv holds, and at which moment."""
    columns: dict[str, list[str]] = {}
    for number, group in enumerate(list_column_groups(settings)):
        columns.setdefault(group, []).append(f"lr/pg{number}")
    owners = {"": "weights", "bias": "biases", "head": "head", "head_bias": "head's biases"}
    meanings = [f"{join_words(names)}: the {owners[group]}" for group, names in columns.items()]
    sentences = [f"A row has the rates of its epoch's last batch. {'; '.join(meanings)}."]
    bias_start_rate, _ = settings.groups()["bias"]
    if settings.has_warmup and bias_start_rate:
        start = f"{settings.warmup_bias_lr:g}"
        sentences.append(f"The biases start their warm-up at warmup_bias_lr = {start}, not at 0.")
    return sentences


class _TableHeader(NamedTuple):
    """What the first line of results.csv says of the others."""

    names: list[str]  # of the columns, in lower case
    rate_columns: list[int]  # the positions of lr/pg0, lr/pg1 and so on
    digits: int  # significant ones, of each rate


def read_rows(file: LogFile) -> list[Row]:
    """Read the epochs of a results.csv. Return [] while the first is still being written.

    Raises LrvizError if the file has other content, and no row that can be read.
    """
    all_lines = file.read_lines(keep_unfinished=True)
    lines = dropwhile(lambda numbered: RATE_COLUMN not in numbered[1].lower(), all_lines)
    _, header_text = next(lines, (0, CUT_MARK))
    if header_text.endswith(CUT_MARK):  # it is missing, or not yet whole
        if "\n" in read_head(file.path).strip():
            raise _refuse_table(file)
        return []
    delimiter = max(",;\t", key=header_text.count)
    names = _split_cells(file, header_text.lower(), delimiter)
    if "epoch" not in names or RATE_COLUMN not in names:
        raise _refuse_table(file)
    rate_names = (f"lr/pg{number}" for number in range(len(names)))
    header = _TableHeader(
        names=names,
        rate_columns=[names.index(name) for name in rate_names if name in names],
        digits=6 if "time" in names else 5,  # the sixth came with that column
    )
    rows = []
    has_content = False
    for number, text in lines:
        cells = _split_cells(file, text, delimiter)
        is_unfinished = text.endswith(CUT_MARK)
        if any(cells) and not is_unfinished:
            has_content = True
        if is_unfinished and len(cells) != len(names):  # its columns cannot be told apart
            continue
        if row := _parse_row(header, number, cells):
            rows.append(row)
    if has_content and not rows:
        raise _refuse_table(file)
    return rows


def _split_cells(file: LogFile, line: str, delimiter: str) -> list[str]:
    """Split a line of CSV into cells without their padding. Errors name `file`."""
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error as error:
        raise LrvizError(f"cannot read {file.name}: {error}") from None


def _parse_row(header: _TableHeader, line: int, cells: list[str]) -> Row | None:
    """Make a row of the cells on the line with this number. None if it lacks its epoch or rates."""
    cells_by_name = dict(zip(header.names, cells, strict=False))
    extra_cells = len(cells) - len(header.names)
    # A resume under another release can change the columns before the rates, which come last.
    shift = extra_cells if header.names[-1].startswith("lr/") else 0
    columns = [column + shift for column in header.rate_columns]
    has_epoch = re.fullmatch(r"\d{1,9}([.,]0+)?", cells_by_name.get("epoch", ""))
    if not (has_epoch and 0 <= columns[0] <= columns[-1] < len(cells)):
        return None
    rates = []
    for column in columns:
        if not cells[column] or cells[column].endswith(CUT_MARK):
            break
        rates.append(_parse_rate(cells[column], header.digits))
    if not rates:
        return None
    return Row(
        line=line,
        logged_epoch=int(_parse_number(cells_by_name["epoch"])),
        seconds=math.nan if extra_cells else _parse_number(cells_by_name.get("time", "")),
        rates=rates,
        scores=_compute_scores(cells_by_name),
    )


def _refuse_table(file: LogFile) -> LrvizError:
    """Make the error for a table that is not as the trainer wrote it."""
    message = f"{file.name} has no rows with an epoch and {RATE_COLUMN}"
    return LrvizError(message, "use the file as the trainer wrote it")


def _parse_rate(text: str, digits: int) -> RateCell:
    """Parse a rate that the trainer wrote with so many significant digits."""
    if "E" in text:  # a spreadsheet has saved the file, with the digits that it showed
        mantissa, _, _ = text.partition("E")
        shown_digits = sum(map(str.isdigit, mantissa))
        digits = min(digits, max(_FEWEST_DIGITS, shown_digits))
    return RateCell(_parse_number(text), Precision(digits=digits))


def count_decimals(rows: Sequence[Row]) -> int | None:
    """Find the number of decimals that all rates may have been rounded to.

    Return None if they have too many for that, or if rounding would have left too little to check.
    """
    values = [cell.value for row in rows for cell in row.rates if 0 < cell.value < math.inf]
    # The weights' rates are the lowest of their rows, and two digits of them still tell something.
    highest_weight_rate = max(min(cell.value for cell in row.rates) for row in rows)
    for decimals in range(_MOST_DECIMALS + 1):
        if all(round(value, decimals) == value for value in values):
            has_two_digits = highest_weight_rate >= 10 ** (1 - decimals)
            return decimals if decimals and has_two_digits else None
    return None


def assume_rounding(rows: Sequence[Row], decimals: int) -> list[Row]:
    """Copy the rows, with each rate marked as having been rounded to so many decimals."""

    def mark(cell: RateCell) -> RateCell:
        return RateCell(cell.value, cell.precision._replace(decimals=decimals))

    return [row._replace(rates=list(map(mark, row.rates))) for row in rows]


def _parse_number(text: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN for any other text."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def _compute_scores(cells_by_name: dict[str, str]) -> Scores:
    """Compute an epoch's fitness from the metrics in its row, in both of the trainer's ways."""

    def sum_columns(prefix: str) -> float:
        texts = (text for name, text in cells_by_name.items() if name.startswith(prefix))
        return sum(map(_parse_number, texts))

    strict = sum_columns("metrics/map50-95") + sum_columns("metrics/accuracy")
    return Scores(strict=strict, blended=0.9 * strict + 0.1 * sum_columns("metrics/map50("))


def has_stopped_early(rows: Sequence[Row], patience: float) -> bool:
    """Tell whether the best epoch, by either score, lies just `patience` epochs before the last."""
    if patience <= 0:
        return False
    best_scores = [max(column) for column in zip(*(row.scores for row in rows), strict=True)]
    for row in rows:
        if row.logged_epoch == rows[-1].logged_epoch - patience:
            for score, best in zip(row.scores, best_scores, strict=True):
                if score > 0 and score >= best:
                    return True
    return False
