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
from lrviz.trainers.common.rules.continuity import count_iterations_done, describe_resume_point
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
        """Whether the rates come from the log, and not from the simulation."""
        return not isinstance(self.iterations, range)

    def cut_to(self, start: int, stop: int) -> TrainedPart:
        """Keep the iterations from `start` to `stop`. A logged curve is lengthened, if need be."""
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
    """A run that has trained, simulated as it was launched.

    For a launch whose log disagrees with the simulation, the logged rates stand instead.
    """

    verification: Verification = field(kw_only=True)
    parts: Sequence[TrainedPart] = field(kw_only=True)  # oldest first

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
        """How the run's length is worked out; empty unless all launches are simulated alike."""
        if self.plan is None or self.logged:
            return ""
        plans = [part.outcome.launch.plan for part in self.parts]
        if any(plan and plan.arithmetic != self.plan.arithmetic for plan in plans):
            return ""
        return self.plan.arithmetic

    @property
    def first_epoch(self) -> int:
        """The number that the last launch's log gives to the epoch that lrviz calls 0."""
        return self.parts[-1].outcome.first_epoch

    @property
    def logged(self) -> bool:
        """Whether the rates of any launch come from its log, and not from the simulation."""
        return any(part.is_logged for part in self.parts)

    @property
    def known_iterations(self) -> Sequence[Iterations]:
        """For each launch, the iterations that have a rate, as the whole run counts them."""
        known: list[Iterations] = []
        for part, launch in zip(self.parts, self.launches, strict=True):
            if isinstance(part.iterations, range):
                known.append(range(launch.start, launch.stop))
            else:
                known.append(part.iterations + (launch.start - part.schedule.start))
        return known

    @property
    def launches(self) -> Sequence[Schedule]:
        """The run's schedule, cut into the pieces that each launch trained."""
        starts = [self.schedule.start]
        for part in self.parts:
            starts.append(starts[-1] + part.schedule.iterations)
        return [self.schedule.within(start, stop) for start, stop in pairwise(starts)]

    @property
    def history(self) -> list[str]:
        """Sentences on each resume, on where the log ends, and on whether it agrees."""
        lines = []
        previous_length = self.arithmetic
        for part in self.parts:
            plan = part.outcome.launch.plan
            length = "" if part.is_logged or plan is None else plan.arithmetic
            new_length = f": {length}" if length not in ("", previous_length) else ""
            previous_length = length
            if plan and plan.is_resumed:
                lines.append(f"Resumed after {describe_resume_point(plan)}{new_length}")
            elif part is not self.parts[0]:
                lines.append(f"Resumed{new_length}")
            elif new_length:
                lines.append(f"Started{new_length}")
        last = self.parts[-1]
        if not last.is_logged and last.outcome is self.verification.unfinished_launch:
            lines.append(f"The log ends at {last.outcome.percent_done}%; the rest is as scheduled")
        if self.verification.verdict == "match" and not self.logged:
            lines.append("Every rate in the log agrees with the simulation")
        return lines

    def reservations(self, *, minor: bool = True) -> Iterator[str]:
        """Yield sentences on how far the curve can be trusted, the minor ones only if asked."""
        reasons = [_explain_logged(part.outcome) for part in self.parts if part.is_logged]
        if reasons and len(reasons) == len(self.parts):
            yield f"These are the logged rates. {reasons[-1]}."
        elif reasons:
            launches = f"{len(reasons)} of {len(self.parts)} launches"
            yield f"These are the logged rates for {launches}. {reasons[-1]}."
        elif not self.verification.checked:
            yield "This is the simulated curve. The log has no rate yet that could confirm it."
            for uncertainty in self.plan.uncertainties if self.plan else ():
                yield f"Not certain: {uncertainty.message}."
        if minor and any(part.outcome.launch.by_epoch for part in self.parts):
            yield "The log does not give the length of an epoch, so rely on the epochs only."


def _explain_logged(outcome: LaunchOutcome) -> str:
    """Say why a launch is drawn from its logged rates, and not from its simulation."""
    if outcome.obstacle:
        return f"lrviz cannot simulate the run: {outcome.obstacle.message}"
    return "They differ from the simulation, and lrviz verify says where"


def assemble_run(verification: Verification) -> TrainedRun:
    """Join the last launch that trained to the launches whose checkpoints it goes back to."""
    trained = [outcome for outcome in verification.outcomes if outcome.has_trained]
    # A run that has only just started is drawn as it was launched.
    outcomes = trained or verification.outcomes[-1:]
    candidates = list(filter(None, map(_make_part, outcomes)))
    if not candidates:
        raise _explain_nothing_to_draw(verification, outcomes[-1])
    parts = [candidates.pop()]
    for candidate in reversed(candidates):
        later = parts[0]
        if handover := _find_handover(candidate, later):
            parts[0] = later.cut_to(handover.start, later.schedule.stop)
            parts.insert(0, candidate.cut_to(candidate.schedule.start, handover.stop))
    schedule = parts[0].schedule
    for part in parts[1:]:
        schedule = join(schedule, part.schedule)
    last = parts[-1]
    return TrainedRun(
        name=verification.name,
        plan=last.outcome.launch.plan,
        schedule=schedule,
        findings=verification.findings,
        verification=verification,
        parts=parts,
    )


def _make_part(outcome: LaunchOutcome) -> TrainedPart | None:
    """Take a launch's simulation if its log agrees, or else its logged rates. None for neither."""
    simulated = outcome.schedule
    if simulated and not outcome.divergence:
        # A run that stopped early, as under Ultralytics' patience, has no rest to come.
        if outcome.is_finished and outcome.last_iteration is not None:
            simulated = simulated.within(simulated.start, outcome.last_iteration + 1)
        return TrainedPart(outcome, simulated, range(simulated.start, simulated.stop))
    logged = read_logged_schedule(outcome.launch)
    if logged is None:
        return None
    schedule, iterations = logged
    return TrainedPart(outcome, schedule, iterations)


def _find_handover(earlier: TrainedPart, later: TrainedPart) -> Handover | None:
    """Find where `later` took over from `earlier`. Return None if it did not."""
    plan = later.outcome.launch.plan
    if plan and not plan.is_resumed:
        return None
    if plan and plan.schedule and earlier.outcome.schedule:
        if plan.earlier is not earlier.outcome.launch.plan:
            return None
        saved_at = count_iterations_done(plan, earlier.outcome.schedule)
        handover = Handover(stop=saved_at, start=plan.schedule.start)
    elif earlier.is_logged:
        handover = Handover(stop=later.schedule.start, start=later.schedule.start)
    else:
        # The first logged rate comes a little after the resume, and so maybe after the first end.
        meeting = min(later.schedule.start, earlier.schedule.stop)
        handover = Handover(stop=meeting, start=meeting)
    if handover.stop <= earlier.schedule.start or handover.start >= later.schedule.stop:
        return None
    return handover


def _explain_nothing_to_draw(verification: Verification, outcome: LaunchOutcome) -> LrvizError:
    """Make the error for a run without any curve. `outcome` is that of its last launch."""
    name = os.path.basename(outcome.launch.name)
    if obstacle := outcome.obstacle:
        message = f"{name} has no rate to draw, and cannot be simulated: {obstacle.message}"
        return LrvizError(message, obstacle.help, obstacle.span)
    reason = outcome.launch.missing_rates_reason or "it shows no training"
    return LrvizError(f"{verification.name} has no rate to draw: {reason}")
