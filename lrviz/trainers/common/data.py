"""What the datasets of several trainers do in the same way."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from lrviz.errors import ALLOW_READING, AbsentError, LrvizError, MalformedError, describe_failure
from lrviz.source import Span
from lrviz.trainers.common.problem import AT_START, Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import report_data_error, skipped_data
from lrviz.words import join_words, quote_value, shorten

AFTER_TRAINING = "in the evaluation after the last epoch"


@dataclass(frozen=True)
class Validates:
    """A record of the launch: its command makes the trainer load the validation data."""

    skipping: str = ""  # how to train without it


def check_validation(
    load: Callable[[], object], span: Span, when: str = AT_START, skipping: str = ""
) -> list[Problem]:
    """Call `load` to read the validation data, and report a fault that the trainer would die of.

    `when` completes "the trainer crashes …", and `skipping` says how to train without validation.
    """
    try:
        load()
    except MalformedError as error:
        return [report_validation(error, span, when, skipping)]
    except PermissionError as error:
        refusal = MalformedError(describe_failure(error), ALLOW_READING)
        return [report_validation(refusal, span, when, skipping)]
    except (LrvizError, OSError):
        pass  # only lrviz cannot read it
    return []


def report_validation(error: MalformedError, span: Span, when: str, skipping: str = "") -> Problem:
    """Word a fault of the validation data as a problem, which does not block the curve.

    `when` completes "the trainer crashes …", and `skipping` says how to train without validation.
    """
    problem = report_data_error(error, span, when=when, blocks=False, basis=Basis.STOCK)
    problem = problem._replace(
        message=f"in the validation data, {error.message}",
        remedy="; ".join(filter(None, (error.help, skipping))),
    )
    if when != AFTER_TRAINING:
        return problem
    # No training is lost, so this is no reason to stop.
    effect = f"the trainer crashes {when}, once the checkpoints are saved"
    return problem.as_warning(effect)


def require_list(path: Path, remedy: str) -> None:
    """Raise MalformedError for a list of samples that is absent or empty."""
    if not os.path.isfile(path):
        raise AbsentError(f"there is no {path}", remedy)
    if not path.read_bytes().strip():
        raise MalformedError(f"{path} is empty", remedy)


def report_dropped_labels(
    span: Span, labels: Collection[str], classes: Collection[str], *, is_own_data: bool = True
) -> Iterator[Problem]:
    """Report the labels that a trainer drops silently, since the config lacks their class.

    Many configs train on a subset on purpose, so only another spelling of a class is a warning.
    The other labels get a note, unless the data is a public set.
    """
    class_by_spelling = {_normalize_class_name(name): name for name in classes}
    unrelated_labels = []
    for label in sorted(label for label in labels if label not in classes):
        intended_class = class_by_spelling.get(_normalize_class_name(label))
        if intended_class is None:
            unrelated_labels.append(quote_value(label))
        elif intended_class in labels:  # a class that matches no label has a finding of its own
            message = f"the trainer silently drops the labels {quote_value(label)}"
            message += f", since the class is called {quote_value(intended_class)}"
            yield skipped_data(span, message, "spell the labels as the class is spelled")
    if unrelated_labels and is_own_data:
        names = shorten(join_words(unrelated_labels), 100)
        message = f"the trainer silently drops the labels {names}, which are not among the classes"
        problem = skipped_data(span, message, "add each class that you want to train on")
        yield problem._replace(severity="note")


def _normalize_class_name(name: str) -> str:
    """Drop case, separators and a plural s, so that `Traffic_Cones` equals `traffic cone`."""
    return re.sub(r"[\s_-]", "", name).casefold().removesuffix("s")


def count_balanced_samples(frames_by_class: Collection[int], names: int = 0) -> int:
    """Count the samples after class-balanced resampling, in the trainers' order of arithmetic.

    `names` is the length of the list of classes, where that may name one twice.
    """
    total = sum(frames_by_class)
    equal_share = 1.0 / (names or len(frames_by_class))
    return sum(int(frames * (equal_share / (frames / total))) for frames in frames_by_class)
