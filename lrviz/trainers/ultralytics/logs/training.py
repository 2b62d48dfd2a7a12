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
from lrviz.trainers.common.logs import Collector, LoggedLaunch, LoggedRates, Suspect
from lrviz.trainers.ultralytics import TRAINER
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import CliffSide, class_count, short_rate
from lrviz.trainers.ultralytics.config.choice import choose
from lrviz.trainers.ultralytics.config.dataset import find_class_count
from lrviz.trainers.ultralytics.config.releases import Releases
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.logs.fit import LONGEST, Fit, Known, best_fit, refit
from lrviz.trainers.ultralytics.logs.results import (
    Row,
    epoch_of,
    explain_columns,
    group_names,
    is_resume,
    stopped_early,
)
from lrviz.trainers.ultralytics.vocabulary import releases_for, resume_in
from lrviz.words import format_count, format_rate

_MOST_UNMARKED = 5  # resumes sought among rows that show none


def cut(rows: Sequence[Row], starts: Sequence[int]) -> list[Sequence[Row]]:
    return [rows[start:stop] for start, stop in pairwise((0, *starts, len(rows)))]


def misses(launches: Sequence[LoggedLaunch]) -> set[int]:
    """The lines that have a rate which their launch does not give."""
    lines: set[int] = set()
    for launch in launches:
        if launch.epochs:  # it is only drawn, as no fit could give it a schedule
            continue
        schedule = launch.plan and launch.plan.schedule
        for part in launch.rates:
            lines.update(part.part(~part.agree(schedule)).lines if schedule else part.lines)
    return lines


def without_schedule(
    file: str, rows: Sequence[Row], plan: Plan[Settings] | None, lacks: str = ""
) -> LoggedLaunch:
    """Make a launch whose rates cannot be compared. Each epoch counts as one iteration."""
    first_epoch = min(1, *(row.number for row in rows))
    columns: dict[int, Collector] = {}
    for row in rows:
        for column, cell in enumerate(row.rates):
            collector = columns.setdefault(column, Collector(file))
            collector.add(row.number - first_epoch, cell.value, cell.precision, row.line)
    # The biases are the first group or the third, so the second has the weights' rate.
    rates = [
        block._replace(group="" if column == 1 else f"pg{column}")
        for column, collector in columns.items()
        for block in collector
    ]
    return LoggedLaunch(
        name=file,
        plan=plan,
        rates=rates,
        reached=0,
        lacks=lacks,
        by_epoch=True,
        epochs=Epochs(1),
        first_epoch=first_epoch,
    )


def launches_of(
    args: Document, launch: Launch, file: str, rows: Sequence[Row]
) -> list[LoggedLaunch]:
    given: Plan[Settings] = make_plan(TRAINER, args, launch)
    settings, length = given.reading.settings, given.reading.length
    # The rates can tell the batch, the samples and the classes.
    obstacles = [p for p in given.problems if p.blocks and p.key not in ("batch", "data", "")]
    if settings is None or obstacles:
        return [without_schedule(file, rows, replace(given, problems=obstacles))]
    possible = releases_for(args.root.entries)
    if launch.trainer_version:
        possible = Releases(settings.release, settings.release)
    is_long = settings.pick.is_long if settings.pick else None
    known = Known(length.per_epoch if length else None, is_long, value_of(launch.classes))
    starts = {at for at, pair in enumerate(pairwise(rows), 1) if is_resume(*pair)}
    training = FittedLaunch(given, file, rows, best_fit(settings, possible, known, rows))
    launches = training.launches(starts)
    if not (training.has_resumed and misses(launches)):
        return launches
    # Launches of two batches blur the fit of all rows, so the first one's rows are tried alone.
    free = Known(classes=known.classes)

    def is_too_many(size: int) -> bool:
        return best_fit(settings, possible, free, rows[:size]).misses > 0

    size = max(1, bisect_left(range(1, len(rows) + 1), True, key=is_too_many))
    early = replace(training, fit=best_fit(settings, possible, free, rows[:size]))
    trials = (training, starts), (early, {*starts, size} - {len(rows)})
    found = (_with_unmarked_resumes(*trial) for trial in trials)
    return min(found, key=lambda each: (len(misses(each)), len(each)))


def _with_unmarked_resumes(training: FittedLaunch, starts: set[int]) -> list[LoggedLaunch]:
    """A resume can leave no mark but a change in the rates."""
    launches = training.launches(starts)
    for _ in range(_MOST_UNMARKED):
        wrong = misses(launches)
        is_wrong = pairwise(row.line in wrong for row in training.rows)
        start = min({at for at, (a, b) in enumerate(is_wrong, 1) if a != b} - starts, default=0)
        trial = training.launches({*starts, start}) if start else launches
        if len(misses(trial)) >= len(wrong):
            break
        launches, starts = trial, {*starts, start}
    return launches


def _other_rate(plan: Plan[Settings], fit: Fit) -> list[Suspect]:
    if fit.settings.optimizer == "auto" or fit.rate == fit.settings.lr0:
        return []
    other = plan.under(replace(plan.launch, edits={**plan.launch.edits, "lr0": fit.rate})).schedule
    return [Suspect(f"the rates are those of lr0: {fit.rate:g}", other)] if other else []


@dataclass(frozen=True)
class FittedLaunch:
    given: Plan[Settings]  # args.yaml under the user's options
    file: str
    rows: Sequence[Row]
    fit: Fit  # of all the rows, or of the first launch's

    @property
    def has_resumed(self) -> bool:
        is_saved = re.search(r"(last|epoch\d+)\.pt$", str(self.given.root.get("model")))
        may_hide_it = self.fit.releases.first < releases.RESUME_IN_ARGS
        return bool(resume_in(self.given.root) or (is_saved and may_hide_it))

    def launches(self, starts: set[int]) -> list[LoggedLaunch]:
        launches: list[LoggedLaunch] = []
        parts = cut(self.rows, sorted(starts))
        is_unpaid = True  # no row has been set aside for the shared fit yet
        for rows in parts:
            earlier = launches[-1].plan if launches else None
            launch = shared = self._launch(rows, self.fit, earlier, is_fitted=is_unpaid)
            # args.yaml has only the last launch's batch.
            length = self.given.reading.length if rows is parts[-1] else None
            is_bound = length is not None and self.fit.lengths != [length.per_epoch]
            if is_bound or (len(parts) > 1 and misses([launch])):
                fit = refit(self.fit, rows, length.per_epoch if length else None)
                own = self._launch(rows, fit, earlier, is_fitted=True)
                launch = own if is_bound else min(launch, own, key=lambda each: len(misses([each])))
            launches.append(launch)
            is_unpaid = is_unpaid and launch is not shared
        return [*launches[:-1], self._with_end(launches[-1], parts[-1])]

    def _launch(
        self, rows: Sequence[Row], fit: Fit, earlier: Plan[Settings] | None, *, is_fitted: bool
    ) -> LoggedLaunch:
        given, release, length = self.given.launch, fit.settings.release, self.given.reading.length
        is_given = length is not None and fit.lengths == [length.per_epoch]
        middle = fit.lengths[len(fit.lengths) // 2]
        launch = replace(
            given,
            epoch_length=None if is_given else Given(middle, Origin.LOG),
            classes=Given(fit.classes, Origin.LOG) if fit.classes else None,
            trainer_version=Given(str(release), Origin.LOG),
            records=[CliffSide(fit.is_long)],
            checkpoint=Checkpoint(max(0, epoch_of(rows[0], release)), Origin.LOG),
        )
        plan = make_plan(TRAINER, self.given.document, launch, earlier)
        inferred, suspects = list(self._inferred(plan, fit, is_given)), _other_rate(plan, fit)
        known = len(group_names(plan.reading.settings or fit.settings))
        if len(rows[0].rates) > known:
            inferred.append(f"lr/pg{known} and later are a changed trainer's, and are not compared")
        logged = LoggedLaunch(self.file, plan, self._rates(plan, rows), inferred=inferred)
        logged = replace(
            logged,
            by_epoch=len(fit.lengths) > 1,
            suspects=suspects.copy,
            explanations=explain_columns(plan.reading.settings or fit.settings),
            first_epoch=rows[0].number - epoch_of(rows[0], release),
        )
        has_inferred = (fit.tells_length and not is_given) or (fit.classes and not given.classes)
        return self._less_one_row(logged, plan, rows) if is_fitted and has_inferred else logged

    def _less_one_row(
        self, logged: LoggedLaunch, plan: Plan[Settings], rows: Sequence[Row]
    ) -> LoggedLaunch:
        """The row that the numbers were inferred from proves nothing, but for its high biases."""
        wrong = misses([logged])
        spent = next((row for row in rows if row.line not in wrong), None)
        if spent is None or plan.reading.settings is None:
            return logged
        groups = plan.reading.settings.groups()
        own = [p._replace(implied=not groups[p.group][0]) for p in self._rates(plan, [spent])]
        others = self._rates(plan, [row for row in rows if row is not spent])
        lacks = "its one row was needed to infer that, which leaves none to check"
        return replace(logged, rates=[*own, *others], lacks=lacks)

    def _rates(self, plan: Plan[Settings], rows: Sequence[Row]) -> list[LoggedRates]:
        schedule, settings = plan.schedule, plan.reading.settings
        if schedule is None or settings is None:
            return [LoggedRates(self.file, [0], [0], lines=[row.line]) for row in rows[:1]]
        groups: dict[str, Collector] = {}
        for row in rows:
            t = schedule.epochs.start_of(epoch_of(row, settings.release) + 1) - 1
            for name, cell in zip(group_names(settings), row.rates, strict=False):
                groups.setdefault(name, Collector(self.file)).add(t, *cell, row.line)
        return [part._replace(group=name) for name, found in groups.items() for part in found]

    def _inferred(self, plan: Plan[Settings], fit: Fit, is_given: bool) -> Iterator[str]:
        given, settings = self.given, plan.reading.settings
        if not given.launch.trainer_version:
            by_keys = releases_for(given.document.root.entries)
            by_rates = "" if fit.releases == by_keys else " and the rates"
            yield f"release {fit.releases}, from the keys of args.yaml{by_rates}"
        if not is_given:
            yield self._length(fit)
        if settings and settings.pick:
            choice = f"auto picked {settings.chosen} at {format_rate(settings.rate)}"
            if fit.classes and not given.launch.classes:
                choice += f", the rate for {class_count(fit.classes)}"
                fitted = choose(plan.document, plan.launch, plan.traits_as(Traits))
                listed = find_class_count(given.tree, given.launch, fitted).given
                if listed and short_rate(listed.value) != settings.rate:
                    choice += f", and not for {listed.value:,} (from {listed.source})"
            yield choice

    def _length(self, fit: Fit) -> str:
        if not fit.tells_length or fit.lengths[-1] >= LONGEST:
            return "nothing of the epoch's length, on which these rates hardly depend"
        least, most, batch = fit.lengths[0], fit.lengths[-1], fit.settings.batch
        span = (
            format_count(most, "iteration")
            if least == most
            else f"{least:,} to {most:,} iterations"
        )
        text = f"{span} an epoch, from the warm-up"
        if batch and not self.has_resumed and fit is self.fit:
            each = batch.real
            text += f": {(least - 1) * each + 1:,} to {most * each:,} images at batch {each:,}"
        return text

    def _with_end(self, launch: LoggedLaunch, own: Sequence[Row]) -> LoggedLaunch:
        epochs = self.fit.settings.epochs
        done = epoch_of(self.rows[-1], self.fit.settings.release) + 1
        patience = as_number(self.given.root.get("patience")) or 0
        # Most releases forget the best epoch at a resume.
        if done >= epochs or not any(stopped_early(rows, patience) for rows in (self.rows, own)):
            return replace(launch, finished=done >= epochs)
        reached = max(int(max(part.iterations)) for part in launch.rates)
        stop = (
            f"it stopped early, after {done:,} of {format_count(epochs, 'epoch')}: "
            f"the last {patience:g} (patience) were no better"
        )
        return replace(launch, finished=True, reached=reached, inferred=[*launch.inferred, stop])
