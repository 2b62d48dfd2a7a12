"""A run that has trained, as one schedule: the launches that led to its last checkpoint."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from lrviz.errors import LrvizError
from lrviz.runs import Run
from lrviz.schedule import Curve, Schedule
from lrviz.schedule.joining import join
from lrviz.trainers.common import Trainer
from lrviz.trainers.common.rules.continuity import describe_resume_point, iterations_done
from lrviz.verifier.logged_curve import read_logged_schedule
from lrviz.verifier.outcome import LaunchOutcome, Verification

if TYPE_CHECKING:
    from lrviz.runs import Iterations


class TrainedPart(NamedTuple):
    """The part of a run that one launch trained."""

    outcome: LaunchOutcome
    schedule: Schedule
    iterations: Iterations  # those that have a rate: all of them, unless the rates are logged ones

    @property
    def is_logged(self) -> bool:
        return not isinstance(self.iterations, range)

    def between(self, start: int, stop: int) -> TrainedPart:
        """Cut the stretch to these iterations. A logged one is lengthened to them, if need be."""
        if isinstance(self.iterations, range):
            schedule = self.schedule.within(start, stop)
            return TrainedPart(self.outcome, schedule, range(schedule.start, schedule.stop))

        def resize(curve: Curve) -> Curve:
            return Curve((curve.phases[0]._replace(start=start, stop=stop),))

        groups = {name: resize(curve) for name, curve in self.schedule.groups.items()}
        schedule = replace(self.schedule, lr=resize(self.schedule.lr), groups=groups)
        is_inside = (start <= self.iterations) & (self.iterations < stop)
        return TrainedPart(self.outcome, schedule, self.iterations[is_inside])


class Handover(NamedTuple):
    """Where one launch went on from another. A change of the batch can make the counts differ."""

    stop: int  # as the earlier launch counts iterations
    start: int  # as the later one does


@dataclass(frozen=True, repr=False)
class TrainedRun(Run):
    """Simulated as it was launched. Where the log disagrees, the logged rates stand instead."""

    verification: Verification = field(kw_only=True)
    stretches: Sequence[TrainedPart] = field(kw_only=True)  # oldest first

    def __repr__(self) -> str:
        kind = "logged" if self.logged else "simulated"
        return f"<Run {self.name}: {self.row_count:,} {kind} rates>"

    @property
    def path(self) -> str:
        return self.verification.name

    @property
    def trainer(self) -> Trainer[Any]:
        return self.verification.trainer

    @property
    def input_files(self) -> list[str]:
        return [str(file) for file in self.verification.files]

    @property
    def arithmetic(self) -> str:
        if self.plan is None or self.logged:
            return ""
        plans = [stretch.outcome.launch.plan for stretch in self.stretches]
        if any(plan and plan.arithmetic != self.plan.arithmetic for plan in plans):
            return ""
        return self.plan.arithmetic

    @property
    def first_epoch(self) -> int:
        return self.stretches[-1].outcome.first_epoch

    @property
    def logged(self) -> bool:
        return any(stretch.is_logged for stretch in self.stretches)

    @property
    def known_iterations(self) -> Sequence[Iterations]:
        known: list[Iterations] = []
        for stretch, launch in zip(self.stretches, self.launches, strict=True):
            if isinstance(stretch.iterations, range):
                known.append(range(launch.start, launch.stop))
            else:
                known.append(stretch.iterations + (launch.start - stretch.schedule.start))
        return known

    @property
    def launches(self) -> Sequence[Schedule]:
        starts = [self.schedule.start]
        for stretch in self.stretches:
            starts.append(starts[-1] + stretch.schedule.iterations)
        return [self.schedule.within(start, stop) for start, stop in pairwise(starts)]

    @property
    def history(self) -> list[str]:
        lines = []
        length_said = self.arithmetic
        for stretch in self.stretches:
            plan = stretch.outcome.launch.plan
            length = "" if stretch.is_logged or plan is None else plan.arithmetic
            news = f": {length}" if length not in ("", length_said) else ""
            length_said = length
            if plan and plan.is_resumed:
                lines.append(f"Resumed after {describe_resume_point(plan)}{news}")
            elif stretch is not self.stretches[0]:
                lines.append(f"Resumed{news}")
            elif news:
                lines.append(f"Started{news}")
        last = self.stretches[-1]
        if not last.is_logged and last.outcome is self.verification.unfinished:
            lines.append(f"The log ends at {last.outcome.percent_done}%; the rest is as scheduled")
        if self.verification.verdict == "match" and not self.logged:
            lines.append("Every rate in the log agrees with the simulation")
        return lines

    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        reasons = [_explain_logged(each.outcome) for each in self.stretches if each.is_logged]
        if reasons and len(reasons) == len(self.stretches):
            yield f"These are the logged rates. {reasons[-1]}."
        elif reasons:
            launches = f"{len(reasons)} of {len(self.stretches)} launches"
            yield f"These are the logged rates for {launches}. {reasons[-1]}."
        elif not self.verification.checked:
            yield "This is the simulated curve. The log has no rate yet that could confirm it."
            doubts = self.plan.uncertainties if self.plan else ()
            yield from (f"Not certain: {doubt.message}." for doubt in doubts)
        if minor and any(stretch.outcome.launch.by_epoch for stretch in self.stretches):
            yield "The log does not give the length of an epoch, so rely on the epochs only."


def _explain_logged(outcome: LaunchOutcome) -> str:
    if outcome.obstacle:
        return f"lrviz cannot simulate the run: {outcome.obstacle.message}"
    return "They differ from the simulation, and lrviz verify says where"


def assemble_run(verification: Verification) -> TrainedRun:
    """Join the last launch that trained to the launches whose checkpoints it goes back to."""
    trained = [outcome for outcome in verification.outcomes if outcome.trained]
    # A run that has only just started is drawn as it was launched.
    outcomes = trained or verification.outcomes[-1:]
    candidates = [stretch for outcome in outcomes if (stretch := _stretch_of(outcome))]
    if not candidates:
        raise _nothing_to_draw(verification, outcomes[-1])
    stretches = [candidates.pop()]
    for candidate in reversed(candidates):
        later = stretches[0]
        if handover := _find_handover(candidate, later):
            stretches[0] = later.between(handover.start, later.schedule.stop)
            stretches.insert(0, candidate.between(candidate.schedule.start, handover.stop))
    schedule = stretches[0].schedule
    for stretch in stretches[1:]:
        schedule = join(schedule, stretch.schedule)
    last = stretches[-1]
    return TrainedRun(
        name=verification.name,
        plan=last.outcome.launch.plan,
        schedule=schedule,
        findings=verification.findings,
        verification=verification,
        stretches=stretches,
    )


def _stretch_of(outcome: LaunchOutcome) -> TrainedPart | None:
    simulated = outcome.schedule
    if simulated and not outcome.divergence:
        # A run that stopped early, as under Ultralytics' patience, has no rest to come.
        if outcome.finished and outcome.reached is not None:
            simulated = simulated.within(simulated.start, outcome.reached + 1)
        return TrainedPart(outcome, simulated, range(simulated.start, simulated.stop))
    logged = read_logged_schedule(outcome.launch)
    return logged and TrainedPart(outcome, *logged)


def _find_handover(earlier: TrainedPart, later: TrainedPart) -> Handover | None:
    """Find where `later` took over from `earlier`. Return None if it did not."""
    plan = later.outcome.launch.plan
    if plan and not plan.is_resumed:
        return None
    if plan and plan.schedule and earlier.outcome.schedule:
        if plan.earlier is not earlier.outcome.launch.plan:
            return None
        handover = Handover(iterations_done(plan, earlier.outcome.schedule), plan.schedule.start)
    elif earlier.is_logged:
        handover = Handover(later.schedule.start, later.schedule.start)
    else:
        # The first logged rate comes a little after the resume, and so maybe after the first end.
        meeting = min(later.schedule.start, earlier.schedule.stop)
        handover = Handover(meeting, meeting)
    if handover.stop <= earlier.schedule.start or handover.start >= later.schedule.stop:
        return None
    return handover


def _nothing_to_draw(verification: Verification, outcome: LaunchOutcome) -> LrvizError:
    name = os.path.basename(outcome.launch.name)
    if obstacle := outcome.obstacle:
        message = f"{name} has no rate to draw, and cannot be simulated: {obstacle.message}"
        return LrvizError(message, obstacle.help, obstacle.span)
    reason = outcome.launch.lacks or "it shows no training"
    return LrvizError(f"{verification.name} has no rate to draw: {reason}")
