"""The rows of one training, from its start through any resumes, and the launches that fit them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from lrviz.config import Document
from lrviz.trainers.common import History, Options, Run, Term
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.logs import Collector, Launch, Rates, Suspect
from lrviz.trainers.ultralytics import TRAINER, releases
from lrviz.trainers.ultralytics.fit import Fit, Fitter, Known
from lrviz.trainers.ultralytics.recipe import LONG_RATE, Settings, auto_optimizer, short_rate
from lrviz.trainers.ultralytics.releases import Releases
from lrviz.trainers.ultralytics.results import Row, epoch_of, group_names, is_resume, stopped_early
from lrviz.trainers.ultralytics.run import UltralyticsRun
from lrviz.trainers.ultralytics.values import is_empty
from lrviz.trainers.ultralytics.vocabulary import releases_for
from lrviz.words import count, rate

_MOST_SEAMS = 5  # resumes sought among rows that show none


class InferredRun(UltralyticsRun):
    """Its `samples` are the iterations of an epoch, and auto without `classes` means a long run."""

    def read(self) -> None:
        super().read()
        self.terms = self.terms and [Term("", self.length, "iterations"), *self.terms[-2:]]

    def read_size(self) -> None:
        self.fraction = self.gpus = self.batch = 1

    def resolve_auto(self, settings: Settings) -> None:
        self.rate_key, classes = "optimizer", self.options.classes
        self.optimizer = auto_optimizer(self.release, not classes)
        self.rate = short_rate(classes) if classes else LONG_RATE

    @cached_property
    def before(self) -> Mapping[str, Any]:
        first = self.history.previous if self.history else None
        if not isinstance(first, UltralyticsRun) or first.length == self.options.samples:
            return {}
        return {"a batch that gave": f"{count(first.length, 'iteration')} an epoch"}


class Candidate(NamedTuple):
    releases: Releases
    fitter: Fitter
    fit: Fit


def cut(rows: Sequence[Row], starts: Sequence[int]) -> list[Sequence[Row]]:
    return [rows[start:stop] for start, stop in pairwise((0, *starts, len(rows)))]


def misses(launches: Sequence[Launch]) -> list[int]:
    """The lines that have a rate which their launch does not give."""
    lines: set[int] = set()
    for launch in launches:
        schedule = launch.run and launch.run.schedule
        for part in launch.rates:
            lines.update(part.part(~part.agree(schedule)).lines if schedule else part.lines)
    return sorted(lines)


class Training:
    def __init__(self, document: Document, options: Options, file: str, rows: Sequence[Row]):
        self.document, self.file, self.rows = document, file, rows
        self.options = replace(options, resume_epoch=None, before={})
        self.given = UltralyticsRun(TRAINER, document, self.options, History())
        named = options.trainer_version
        self.possible = self.given.choice.possible if named else releases_for(document.root.entries)
        resume = self.given.root.get("resume")
        self.has_resumed = bool(resume) and not is_empty(resume)

    def launches(self) -> list[Launch]:
        settings = self.given.settings
        if settings is None or any(o.key not in ("batch", "data") for o in self.given.obstacles):
            return [Launch(self.file, self.given, [], reached=0)]
        known = Known(self.given.length or None, self.given.is_long, self.options.classes)
        self._choose(settings, known)
        starts = {i for i, pair in enumerate(pairwise(self.rows), 1) if is_resume(*pair)}
        launches = self._launches(starts)
        if self.has_resumed or self.best.releases.last < releases.RESUME_IN_ARGS:
            split = self._with_seams(launches, starts)
            # With no word of a resume, one is believed only if it explains all, and can be checked.
            is_checked = all(any(not part.implied for part in each.rates) for each in split)
            return split if self.has_resumed or (is_checked and not misses(split)) else launches
        return launches

    def _with_seams(self, launches: list[Launch], starts: set[int]) -> list[Launch]:
        """A resume can leave no mark but a change in the rates."""
        for _ in range(_MOST_SEAMS):
            wrong = set(misses(launches))
            is_wrong = pairwise(row.line in wrong for row in self.rows)
            seam = min({i for i, (a, b) in enumerate(is_wrong, 1) if a != b} - starts, default=0)
            trial = self._launches({*starts, seam}) if seam else launches
            if len(misses(trial)) >= len(wrong):
                break
            launches, starts = trial, {*starts, seam}
        return launches

    def _choose(self, settings: Settings, known: Known) -> None:
        """The release, length and rate that explain the most values."""
        stretches = self.possible.split()
        if self.rows[0].number == 0:
            stretches = [s for s in stretches if s.last < releases.ROWS_FROM_ONE] or stretches
        fitters = [Fitter(settings, stretch.last, known) for stretch in stretches]
        found = [
            Candidate(s, f, f.best(self.rows)) for s, f in zip(stretches, fitters, strict=True)
        ]
        self.other_rate = None
        if settings.optimizer != "auto" and all(each.fit.misses for each in found):
            freed = [each._replace(fit=each.fitter.with_any_rate(self.rows)) for each in found]
            if len(self.rows) > 2 and not all(each.fit.misses for each in freed):
                found = freed
                self.other_rate = next(each.fit.rate for each in freed if not each.fit.misses)
        fewest = min(each.fit.misses for each in found)
        self.fitting = [each for each in found if each.fit.misses == fewest]
        self.best = self.fitting[0]

    def _launches(self, starts: set[int]) -> list[Launch]:
        launches: list[Launch] = []
        parts, is_fresh = cut(self.rows, sorted(starts)), True  # no row has paid for the fit yet
        for rows in parts:
            previous = launches[-1].run if launches else None
            launch = shared = self._launch(rows, self.best.fit, previous, is_fitted=is_fresh)
            # args.yaml has only the last launch's batch.
            may_differ = len(parts) > 1 and not (rows is parts[-1] and self.given.length)
            if may_differ and misses([launch]):
                own = self._launch(rows, self._refit(rows), previous, is_fitted=True)
                launch = min(launch, own, key=lambda each: len(misses([each])))
            launches.append(launch)
            is_fresh &= launch is not shared
        self._note_end(launches[-1])
        return launches

    def _refit(self, rows: Sequence[Row]) -> Fit:
        fitter, fit = self.best.fitter, self.best.fit
        classes = fit.classes if fitter.settings.optimizer == "auto" else None
        return Fitter(fitter.settings, fitter.release, Known(None, fit.is_long, classes)).best(rows)

    def _launch(
        self, rows: Sequence[Row], fit: Fit, previous: Run | None, *, is_fitted: bool
    ) -> Launch:
        release, is_auto = self.best.releases.last, self.best.fitter.settings.optimizer == "auto"
        options = replace(
            self.options,
            classes=fit.classes if is_auto else None,
            trainer_version=str(release),
            resume_epoch=max(0, epoch_of(rows[0], release)) or None,
        )
        is_given = fit.lengths == [self.given.length]
        if is_given:
            run = UltralyticsRun(TRAINER, self.document, options, History(previous))
            run.details.clear()
        else:
            options = replace(options, samples=fit.length, batch_size=None, gpus=None)
            run = InferredRun(TRAINER, self.document, options, History(previous))
        rates = self._rates(run, rows)
        launch = Launch(self.file, run, rates, by_epoch=len(fit.lengths) > 1)
        launch.inferred = list(self._inferred(run, fit, is_given))
        tells_length = not is_given and len(fit.lengths) < len(self.best.fitter.lengths) / 2
        if is_fitted and (tells_length or (options.classes and not self.options.classes)):
            self._spend_a_row(launch, run, rows)
        if self.other_rate:
            other = run.varied(lr0=self.other_rate).schedule
            cause = f"the rates are those of lr0: {self.other_rate:g}"
            launch.suspects = lambda: [Suspect(cause, other)] if other else []
        return launch

    def _spend_a_row(self, launch: Launch, run: UltralyticsRun, rows: Sequence[Row]) -> None:
        """The row that the numbers were inferred from proves nothing, but for its high biases."""
        wrong = misses([launch])
        if spent := next((row for row in rows if row.line not in wrong), None):
            groups = self.best.fitter.settings.groups(run.release, run.optimizer)
            own = [p._replace(implied=not groups[p.group][0]) for p in self._rates(run, [spent])]
            launch.rates = [*own, *self._rates(run, [row for row in rows if row is not spent])]
            launch.lacks = "its one row was needed to infer that, which leaves none to check"

    def _rates(self, run: UltralyticsRun, rows: Sequence[Row]) -> list[Rates]:
        if run.schedule is None:
            return [Rates(self.file, [0], [0], lines=[row.line]) for row in rows[:1]]
        groups: dict[str, Collector] = {}
        for row in rows:
            t = run.schedule.epochs.start_of(epoch_of(row, run.release) + 1) - 1
            for name, cell in zip(group_names(run.release, run.optimizer), row.rates, strict=False):
                group = name if name in ("", *run.schedule.groups) else "head"
                groups.setdefault(group, Collector(self.file)).add(t, *cell, row.line)
        return [part._replace(group=name) for name, found in groups.items() for part in found]

    def _inferred(self, run: UltralyticsRun, fit: Fit, is_given: bool) -> Iterator[str]:
        if not self.options.trainer_version:
            fitting = Releases(self.fitting[-1].releases.first, self.best.releases.last)
            by = "the keys of args.yaml" + " and the rates" * (fitting != self.possible)
            yield f"release {fitting}, from {by}"
        if not is_given:
            yield self._length(fit)
        if run.recipe.startswith(f"{run.optimizer} by auto"):
            choice = f"auto picked {run.optimizer} at {rate(run.rate)}"
            classes, listed = run.options.classes, self.given.classes
            if classes and not self.options.classes:
                choice += f", the rate for {classes:,} class" + "es" * (classes > 1)
                if listed and short_rate(listed.number) != run.rate:
                    choice += f", and not for {listed.number:,} ({listed.source})"
            yield choice

    def _length(self, fit: Fit) -> str:
        least, most, batch = fit.lengths[0], fit.lengths[-1], self.given.batch
        if (
            most == self.best.fitter.lengths[-1]
            or len(fit.lengths) > len(self.best.fitter.lengths) / 2
        ):
            return "nothing of the epoch's length, on which these rates hardly depend"
        span = count(most, "iteration") if least == most else f"{least:,} to {most:,} iterations"
        text = f"{span} an epoch, from the warm-up"
        if batch and not self.has_resumed and fit is self.best.fit:
            batch -= batch % self.given.gpus
            text += f": {(least - 1) * batch + 1:,} to {most * batch:,} images at batch {batch:,}"
        return text

    def _note_end(self, launch: Launch) -> None:
        settings, release = self.best.fitter.settings, self.best.releases.last
        done = epoch_of(self.rows[-1], release) + 1
        patience = as_number(self.given.root.get("patience")) or 0
        launch.finished = done >= settings.epochs
        if not launch.finished and stopped_early(self.rows, patience):
            launch.finished = True
            launch.reached = max(int(max(part.iterations)) for part in launch.rates)
            launch.inferred.append(
                f"it stopped early, after {done:,} of {count(settings.epochs, 'epoch')}: "
                f"the last {patience:g} (patience) were no better"
            )
