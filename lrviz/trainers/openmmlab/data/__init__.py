"""How many samples a launch's dataset has, from the disk, and what is amiss with its data."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.errors import AbsentError, MalformedError
from lrviz.trainers.common import Given, Launch, Origin, Plan, Problem
from lrviz.trainers.common.data import Validates, report_validation
from lrviz.trainers.common.problem import AT_START
from lrviz.trainers.common.rules.launch_kinds import report_data_error
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import MIX, REPEAT, WideImages
from lrviz.trainers.openmmlab.config.sections import type_of
from lrviz.trainers.openmmlab.data import labels
from lrviz.trainers.openmmlab.data.counter import DatasetCounter
from lrviz.trainers.openmmlab.data.formats import FORMATS
from lrviz.trainers.openmmlab.data.settings import EmptyError, Generation, LabelError
from lrviz.words import shorten
from lrviz.workspace.command import Command

__all__ = ["Generation", "count_dataset"]


def count_dataset(
    plan: Plan[Any], command: Command | None, key: str, generation: Generation
) -> Launch:
    """Count the samples of the dataset at `key`, before its outer repeats, and check its data.

    Return a launch with the count and the problems. Raise LrvizError if lrviz cannot count data
    that may well be sound. Paths count from the working folder and, where there is no command,
    from the checkout's too.
    """
    while type_of(plan.root.find(key)) in (REPEAT, MIX):
        key += ".dataset"
    traits = plan.traits_as(Traits)
    folders = [Path(), traits.root] if traits.root and not command else [Path()]
    counter = DatasetCounter(
        plan=plan, generation=generation, traits=traits, folders=folders, command=command
    )
    counts = counter.count_files(key)
    errors = [count.error for count in counts if count.error]
    problems = [problem for count in counts for problem in count.problems]
    faults = [error for error in errors if isinstance(error, MalformedError)]
    for fault in faults:
        when = "when it reaches that label" if isinstance(fault, LabelError) else AT_START
        problems.append(report_data_error(fault, plan.tree.place(key), when=when))
    if not faults:  # otherwise one wrong data_root would be reported twice
        problems += _check_validation(counter._replace(is_validation=True))
    if errors and not faults:
        raise errors[0]
    distinct_problems = list({problem.message: problem for problem in problems}.values())
    files = [count.file for count in counts if count.file]
    # A count of wide images holds only beside the count of all images that it is a part of.
    if faults or plan.launch.samples:
        return Launch(problems=distinct_problems, data_files=files)
    source = shorten(" + ".join(count.source for count in counts), 100)
    return Launch(
        samples=Given(sum(count.samples for count in counts), Origin.DISK, source),
        records=[WideImages(sum(count.wide for count in counts))],
        problems=distinct_problems,
        data_files=files,
    )


def _check_validation(counter: DatasetCounter) -> Iterator[Problem]:
    """Report the faults in the validation data that crash the launch, if it loads that data."""
    plan = counter.plan
    validates = plan.launch.record(Validates)
    if validates is None:
        return
    key = "val_dataloader.dataset" if counter.is_mmengine else "data.val"
    # MMRotate 0.x takes a folder that is not there for an empty one.
    is_folder = FORMATS.get(type_of(plan.root.find(key))) is labels.count_dota
    for count in counter.count_files(key):
        error = count.error
        if not isinstance(error, MalformedError):
            continue
        is_empty = isinstance(error, EmptyError) or (is_folder and isinstance(error, AbsentError))
        if counter.is_mmengine or not is_empty:
            when = AT_START
        elif _reaches_evaluation(plan.root):
            when = "at its first evaluation"
        else:
            continue
        yield report_validation(error, plan.tree.place(key), when, validates.skipping)


def _reaches_evaluation(root: Node) -> bool:
    """Tell whether mmcv's hook ever evaluates. Some configs set an interval beyond the run."""
    interval = root.get("evaluation.interval", 1)
    length = (
        root.get("runner.max_iters") or root.get("runner.max_epochs") or root.get("total_epochs")
    )
    return isinstance(interval, int) and isinstance(length, int) and interval <= length
