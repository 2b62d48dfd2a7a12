"""The rows of one training, from its start through any resumes, and the launches that fit them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from lrviz.config import Document
from lrviz.schedule import Epochs
from lrviz.trainers.common import Checkpoint, Given, Launch, Origin, Plan, make_plan, value_of
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.logs import LoggedLaunch, LoggedRates, PossibleCause, RateCollector
from lrviz.trainers.ultralytics import TRAINER
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import (
    CliffSide,
    compute_short_run_rate,
    format_class_count,
)
from lrviz.trainers.ultralytics.config.choice import choose_release
from lrviz.trainers.ultralytics.config.dataset import find_class_count
from lrviz.trainers.ultralytics.config.releases import Releases
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.logs.fit import (
    LONGEST_EPOCH,
    Fit,
    KnownValues,
    find_best_fit,
    refit,
)
from lrviz.trainers.ultralytics.logs.results import (
    Row,
    explain_columns,
    find_first_epoch,
    has_stopped_early,
    is_resume,
    list_column_groups,
)
from lrviz.trainers.ultralytics.vocabulary import infer_releases, read_resume
from lrviz.words import format_count, format_rate

_MOST_UNMARKED_RESUMES = 5  # that are sought among rows which show none
_WEIGHTS_COLUMN = 1  # the biases are the first group or the third, so the second is always weights
# The rates can tell the batch, the samples and the classes, so problems at these keys do not block.
_INFERABLE_KEYS = ("batch", "data", "")


def split_rows(rows: Sequence[Row], starts: Sequence[int]) -> list[Sequence[Row]]:
    """Split the rows before each of these indexes, which must be in ascending order."""
    return [rows[start:stop] for start, stop in pairwise((0, *starts, len(rows)))]


def find_differing_lines(launches: Sequence[LoggedLaunch]) -> set[int]:
    """Find the numbers of the lines with a rate that the schedule of its launch does not give."""
    lines: set[int] = set()
    for launch in launches:
        if launch.epochs:  # it is only drawn, as no fit could give it a schedule
            continue
        schedule = launch.plan.schedule if launch.plan else None
        for block in launch.rates:
            differing = block.select(~block.match_schedule(schedule)) if schedule else block
            lines.update(differing.lines)
    return lines


def make_unchecked_launch(
    file: str, rows: Sequence[Row], plan: Plan[Settings] | None, reason: str = ""
) -> LoggedLaunch:
    """Make a launch whose rates cannot be compared. Each epoch counts as one iteration.

    `reason` tells the user why, unless a problem of the plan does.
    """
    first_epoch = find_first_epoch(rows)
    columns: dict[int, RateCollector] = {}
    for row in rows:
        for column, cell in enumerate(row.rates):
            collector = columns.setdefault(column, RateCollector(file))
            collector.add(row.logged_epoch - first_epoch, cell.value, cell.precision, row.line)
    rates: list[LoggedRates] = []
    for column, collector in columns.items():
        group = "" if column == _WEIGHTS_COLUMN else f"pg{column}"
        rates += (block._replace(group=group) for block in collector)
    return LoggedLaunch(
        name=file,
        plan=plan,
        rates=rates,
        last_iteration=0,  # any number marks it as having trained
        by_epoch=True,
        epochs=Epochs(1),
        first_epoch=first_epoch,
        missing_rates_reason=reason,
    )


def fit_launches(
    args: Document, given: Launch, file: str, rows: Sequence[Row]
) -> list[LoggedLaunch]:
    """Split the rows of one training into its launches, each with the plan that fits it best.

    `args` is args.yaml, `given` holds the user's options, and `file` names the table.
    """
    plan: Plan[Settings] = make_plan(TRAINER, args, given)
    settings = plan.reading.settings
    obstacles = [
        problem
        for problem in plan.problems
        if problem.blocks and problem.key not in _INFERABLE_KEYS
    ]
    if settings is None or obstacles:
        return [make_unchecked_launch(file, rows, replace(plan, problems=obstacles))]
    possible = infer_releases(args.root.entries)
    if given.trainer_version:
        possible = Releases(settings.release, settings.release)
    known = KnownValues(
        epoch_length=plan.reading.length.per_epoch if plan.reading.length else None,
        is_long=settings.pick.is_long if settings.pick else None,
        classes=value_of(given.classes),
    )
    resumes = {index for index in range(1, len(rows)) if is_resume(rows[index - 1], rows[index])}
    fit = find_best_fit(settings, possible, known, rows)
    training = FittedTraining(given_plan=plan, file=file, rows=rows, fit=fit)
    launches = training.make_launches(resumes)
    if not (training.has_resumed and find_differing_lines(launches)):
        return launches

    # Launches of two batches blur the fit of all rows, so the first one's rows are tried alone.
    def fit_first_rows(count: int) -> Fit:
        return find_best_fit(settings, possible, KnownValues(classes=known.classes), rows[:count])

    counts = range(1, len(rows) + 1)
    fitting_rows = bisect_left(counts, True, key=lambda count: fit_first_rows(count).mismatches > 0)
    fitting_rows = max(1, fitting_rows)
    by_first_rows = replace(training, fit=fit_first_rows(fitting_rows))
    candidates = [
        _add_unmarked_resumes(training, resumes),
        _add_unmarked_resumes(by_first_rows, {*resumes, fitting_rows} - {len(rows)}),
    ]
    return min(candidates, key=lambda split: (len(find_differing_lines(split)), len(split)))


def _add_unmarked_resumes(training: FittedTraining, resumes: set[int]) -> list[LoggedLaunch]:
    """Split a training into launches at these row indexes, and wherever else that helps the fit.

    A resume can leave no mark but a change in the rates. So one is tried at each row where the
    rates begin or cease to differ.
    """
    launches = training.make_launches(resumes)
    for _ in range(_MOST_UNMARKED_RESUMES):
        differing_lines = find_differing_lines(launches)
        differs = [row.line in differing_lines for row in training.rows]
        changes = {
            index for index in range(1, len(differs)) if differs[index] != differs[index - 1]
        }
        untried = changes - resumes
        if not untried:
            break
        resumes = {*resumes, min(untried)}
        trial = training.make_launches(resumes)
        if len(find_differing_lines(trial)) >= len(differing_lines):
            break
        launches = trial
    return launches


def _suggest_other_rate(plan: Plan[Settings], fit: Fit) -> list[PossibleCause]:
    """List the fitted base rate as a possible cause of a mismatch, if it is not the plan's lr0."""
    if fit.settings.optimizer == "auto" or fit.rate == fit.settings.lr0:
        return []
    edits = {**plan.launch.edits, "lr0": fit.rate}
    schedule = plan.under(replace(plan.launch, edits=edits)).schedule
    if schedule is None:
        return []
    return [PossibleCause(f"the rates are those of lr0: {fit.rate:g}", schedule)]


@dataclass(frozen=True)
class FittedTraining:
    """The rows of one training, through all its resumes, with what their rates imply."""

    given_plan: Plan[Settings]  # args.yaml under the user's options
    file: str
    rows: Sequence[Row]
    fit: Fit  # of all the rows, or of the first launch's

    @property
    def has_resumed(self) -> bool:
        """Whether args.yaml shows that the last launch was a resume."""
        root = self.given_plan.root
        if read_resume(root):
            return True
        # Old releases do not record the resume, but they name its checkpoint as the model.
        is_checkpoint = re.search(r"(last|epoch\d+)\.pt$", str(root.get("model"))) is not None
        return is_checkpoint and self.fit.releases.first < releases.RESUME_IN_ARGS

    def make_launches(self, resumes: set[int]) -> list[LoggedLaunch]:
        """Split the rows into launches before each of these indexes, and plan every launch.

        A launch uses the training's fit, unless a fit of its own rows is needed or better.
        """
        launches: list[LoggedLaunch] = []
        row_groups = split_rows(self.rows, sorted(resumes))
        # Each fit costs one row, so only the first launch that uses the shared one gives up a row.
        is_shared_fit_used = False
        for rows in row_groups:
            earlier = launches[-1].plan if launches else None
            shared = self._make_launch(rows, self.fit, earlier, is_new_fit=not is_shared_fit_used)
            launch = shared
            # args.yaml has only the last launch's batch.
            length = self.given_plan.reading.length if rows is row_groups[-1] else None
            needs_own_fit = length is not None and not self._has_given_length(self.fit)
            if needs_own_fit or (len(row_groups) > 1 and find_differing_lines([shared])):
                own_fit = refit(self.fit, rows, length.per_epoch if length else None)
                separate = self._make_launch(rows, own_fit, earlier, is_new_fit=True)
                is_better = len(find_differing_lines([separate])) < len(
                    find_differing_lines([shared])
                )
                if needs_own_fit or is_better:
                    launch = separate
            launches.append(launch)
            if launch is shared:
                is_shared_fit_used = True
        return [*launches[:-1], self._mark_end(launches[-1], row_groups[-1])]

    def _has_given_length(self, fit: Fit) -> bool:
        """Tell whether a fit has just the epoch length that args.yaml and the options give."""
        length = self.given_plan.reading.length
        return length is not None and fit.lengths == [length.per_epoch]

    def _make_launch(
        self, rows: Sequence[Row], fit: Fit, earlier: Plan[Settings] | None, *, is_new_fit: bool
    ) -> LoggedLaunch:
        """Plan the launch that wrote these rows under a fit. `earlier` is the launch before it.

        If no launch has used the fit before (`is_new_fit`), one row counts as spent on it.
        """
        given = self.given_plan.launch
        has_given_length = self._has_given_length(fit)
        middle_length = fit.lengths[len(fit.lengths) // 2]
        start_epoch = rows[0].get_epoch(fit.settings.release)
        fitted = replace(
            given,
            epoch_length=None if has_given_length else Given(middle_length, Origin.LOG),
            classes=Given(fit.classes, Origin.LOG) if fit.classes else None,
            trainer_version=Given(str(fit.settings.release), Origin.LOG),
            records=[CliffSide(fit.is_long)],
            checkpoint=Checkpoint(max(0, start_epoch), Origin.LOG),
        )
        plan = make_plan(TRAINER, self.given_plan.document, fitted, earlier)
        settings = plan.reading.settings or fit.settings
        inferred = list(self._describe_inferences(plan, fit))
        columns = len(list_column_groups(settings))
        if len(rows[0].rates) > columns:
            remark = f"lr/pg{columns} and later come from a fork, and are not compared"
            inferred.append(remark)
        causes = _suggest_other_rate(plan, fit)
        launch = LoggedLaunch(
            name=self.file,
            plan=plan,
            rates=self._place_rates(plan, rows),
            by_epoch=len(fit.lengths) > 1,
            first_epoch=rows[0].logged_epoch - start_epoch,
            inferred=inferred,
            explanations=explain_columns(settings),
            find_causes=lambda: causes,
        )
        infers_length = fit.narrows_length and not has_given_length
        infers_classes = fit.classes and not given.classes
        if is_new_fit and (infers_length or infers_classes):
            return self._discount_fitted_row(launch, plan, rows)
        return launch

    def _discount_fitted_row(
        self, launch: LoggedLaunch, plan: Plan[Settings], rows: Sequence[Row]
    ) -> LoggedLaunch:
        """Stop counting the first matching row as checked, since a fit would always match one.

        Its rates become implied ones. Only biases that warm up from a rate of their own still
        count, since they test the fit in another way.
        """
        differing_lines = find_differing_lines([launch])
        fitted_row = next((row for row in rows if row.line not in differing_lines), None)
        if fitted_row is None or plan.reading.settings is None:
            return launch
        groups = plan.reading.settings.groups()
        rates = []
        for block in self._place_rates(plan, [fitted_row]):
            start_rate, _ = groups[block.group]
            rates.append(block._replace(implied=start_rate == 0))
        rates += self._place_rates(plan, [row for row in rows if row is not fitted_row])
        reason = "its one row was needed to infer that, which leaves none to check"
        return replace(launch, rates=rates, missing_rates_reason=reason)

    def _place_rates(self, plan: Plan[Settings], rows: Sequence[Row]) -> list[LoggedRates]:
        """Place each row's rates at the last iteration of its epoch, by parameter group."""
        schedule = plan.schedule
        settings = plan.reading.settings
        if schedule is None or settings is None:
            # A placeholder for the first row, so that this launch counts as differing.
            return [
                LoggedRates(self.file, iterations=[0], values=[0], lines=[row.line])
                for row in rows[:1]
            ]
        collectors: dict[str, RateCollector] = {}
        for row in rows:
            last_iteration = schedule.epochs.start_of(row.get_epoch(settings.release) + 1) - 1
            for group, cell in zip(list_column_groups(settings), row.rates, strict=False):
                collector = collectors.setdefault(group, RateCollector(self.file))
                collector.add(last_iteration, cell.value, cell.precision, row.line)
        rates: list[LoggedRates] = []
        for group, collector in collectors.items():
            rates += (block._replace(group=group) for block in collector)
        return rates

    def _describe_inferences(self, plan: Plan[Settings], fit: Fit) -> Iterator[str]:
        """Word what a fit has inferred: the release, the epoch length and auto's choice."""
        given = self.given_plan
        if not given.launch.trainer_version:
            allowed_by_keys = infer_releases(given.document.root.entries)
            and_rates = "" if fit.releases == allowed_by_keys else " and the rates"
            yield f"release {fit.releases}, from the keys of args.yaml{and_rates}"
        if not self._has_given_length(fit):
            yield self._describe_length(fit)
        settings = plan.reading.settings
        if not (settings and settings.pick):
            return
        choice = f"auto picked {settings.effective_optimizer} at {format_rate(settings.rate)}"
        if fit.classes and not given.launch.classes:
            choice += f", the rate for {format_class_count(fit.classes)}"
            release = choose_release(plan.document, plan.launch, plan.traits_as(Traits))
            listed = find_class_count(given.tree, given.launch, release).given
            if listed and compute_short_run_rate(listed.value) != settings.rate:
                choice += f", and not for {listed.value:,} (from {listed.source})"
        yield choice

    def _describe_length(self, fit: Fit) -> str:
        """Tell the user which epoch lengths fit the rates and, if that follows, how many images."""
        shortest = fit.lengths[0]
        longest = fit.lengths[-1]
        if not fit.narrows_length or longest >= LONGEST_EPOCH:
            return "nothing of the epoch's length, on which these rates hardly depend"
        if shortest == longest:
            text = f"{format_count(longest, 'iteration')} per epoch, from the warm-up"
        else:
            text = f"{shortest:,} to {longest:,} iterations per epoch, from the warm-up"
        # The batch in args.yaml is only that of the last launch.
        if fit.settings.batch and not self.has_resumed and fit is self.fit:
            batch = fit.settings.batch.real
            fewest_images = (shortest - 1) * batch + 1
            text += f": {fewest_images:,} to {longest * batch:,} images at batch {batch:,}"
        return text

    def _mark_end(self, launch: LoggedLaunch, launch_rows: Sequence[Row]) -> LoggedLaunch:
        """Copy the last launch, marked as finished if it did every epoch or stopped early."""
        epochs = self.fit.settings.epochs
        finished_epochs = self.rows[-1].get_epoch(self.fit.settings.release) + 1
        if finished_epochs >= epochs:
            return replace(launch, is_finished=True)
        patience = as_number(self.given_plan.root.get("patience")) or 0
        # Most releases forget the best epoch at a resume, so both ways are tried.
        if not (has_stopped_early(self.rows, patience) or has_stopped_early(launch_rows, patience)):
            return launch
        remark = (
            f"it stopped early, after {finished_epochs:,} of {format_count(epochs, 'epoch')}: "
            f"the last {patience:g} (patience) were no better"
        )
        return replace(
            launch,
            is_finished=True,
            last_iteration=max(int(max(block.iterations)) for block in launch.rates),
            inferred=[*launch.inferred, remark],
        )
