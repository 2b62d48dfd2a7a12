"""Judges the later calls of `train()` in a script. The plan itself is that of the first."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from lrviz.errors import LrvizError
from lrviz.findings import Finding
from lrviz.trainers.common import Launch, Origin, Plan, list_findings
from lrviz.trainers.common.plan import make_plan
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.ultralytics.code.stage import LaterStage, StartedByCommand, TrainingStage
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config.choice import choose_release

# They are about a curve, and only the first stage's is drawn.
_ABOUT_THE_CURVE = (kinds.cannot_simulate.id, kinds.uncertain_schedule.id, kinds.needs_samples.id)


def judge_later_stages(plan: Plan[Any], earlier: list[Finding]) -> Iterator[Finding]:
    """Yield the findings about a script's later calls of `train()`, each once.

    `earlier` are the findings about the first call, which are not repeated.
    """
    if plan.launch.record(LaterStage):
        return
    seen = {_identify(finding) for finding in earlier}
    for number, stage in enumerate(plan.traits_as(Traits).stages[1:], start=2):
        try:
            findings = list_findings(_plan_stage(plan, number, stage))
        except LrvizError:
            continue
        for finding in findings:
            if finding.rule not in _ABOUT_THE_CURVE and _identify(finding) not in seen:
                seen.add(_identify(finding))
                yield _name_stage(finding, number, stage)


def _identify(finding: Finding) -> tuple[object, ...]:
    """Return a key that is equal for two findings which say the same thing at the same place."""
    return finding.rule, finding.span, finding.message


def _plan_stage(first: Plan[Any], number: int, stage: TrainingStage) -> Plan[Any]:
    """Make the plan of a script's later call of `train()`, on the machine of the `first` plan.

    `number` counts the calls from 1. Under `check`, the stage's model and data are checked too.
    """
    started = first.launch.record(StartedByCommand)
    records: list[object] = [LaterStage(number)]
    if started:
        records.append(started)
    launch = Launch(
        gpus=first.launch.gpus,
        trainer_version=first.launch.trainer_version,
        torch=first.launch.torch,
        records=records,
    )
    samples = first.launch.samples
    has_same_data = stage.keywords.get("data") == first.root.get("data")
    if has_same_data:
        launch = replace(launch, samples=samples, classes=first.launch.classes)
    plan = make_plan(first.trainer, first.document, launch)
    # With --samples the files may be on another machine.
    if started is None or (samples and samples.origin is Origin.OPTION):
        return plan

    from lrviz.trainers.ultralytics.checkpoints import find_missing_weights
    from lrviz.trainers.ultralytics.data import count_samples

    chosen = choose_release(plan.document, launch, plan.traits_as(Traits))
    missing_weights = find_missing_weights(plan.tree, started.command, chosen, stage.disk)
    launch = replace(launch, problems=missing_weights)
    if not has_same_data:
        with suppress(LrvizError, OSError):
            launch = launch.over(count_samples(plan, started.command))
    return plan.under(launch)


def _name_stage(finding: Finding, number: int, stage: TrainingStage) -> Finding:
    """Copy a finding, and name its stage in the message.

    An error in a stage that may not run becomes a warning. The fix is dropped, since it would
    edit the keys of the first stage.
    """
    name = f"stage {number}"
    if stage.is_fallback:
        name = f"the fallback on line {stage.call.line}"
    elif stage.is_conditional:
        name += ", if the script reaches it"
    is_error = finding.severity == "error"
    if is_error and (stage.is_fallback or stage.is_conditional):
        finding = replace(finding, severity="warning", crash=False)
    message = f"in {name}, {finding.message}"
    return replace(
        finding,
        message=message,
        stage=number,
        on_curve=False,
        prunable=False,
        proposal=None,
        fix=None,
    )
