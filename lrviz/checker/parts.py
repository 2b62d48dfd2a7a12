"""The five parts of a launch, each with what lrviz has found and how far it has looked."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from lrviz.findings import Finding, rule_id
from lrviz.trainers.common import Origin, Plan, value_of
from lrviz.trainers.common.command.foresight import OutputFolder
from lrviz.trainers.common.config.facts import Detail
from lrviz.trainers.common.rules import advice, schedule
from lrviz.trainers.common.rules.continuity import describe_resume_point
from lrviz.words import format_count

Status = Literal["ok", "warning", "error", "unchecked"]
# Every other rule is about the config.
_RULES_BY_PART = {
    "command": (
        "refused-command",
        "misleading-command",
        "not-checked",
        "unused-option",
        "script-mismatch",
    ),
    "data": ("unusable-data", "unchecked-data", "skipped-data", "stale-data", "needs-samples"),
    "start": (
        "unusable-checkpoint",
        "refused-checkpoint",
        "unexpected-start",
        "resume-restarted",
        "checkpoint-overrides-key",
        "first-launch-assumed",
        "last-epochs-unsaved",
        "wrong-starting-point",
        "checkpoint-needs-full-load",
    ),
    "schedule": (
        "trains-nothing",
        "cannot-simulate",
        "uncertain-schedule",
        "resume-changes-schedule",
        "resume-replays-warmup",
        *map(rule_id, (*schedule.RULES, *advice.RULES)),
    ),
}
# These say that lrviz could not look, and not that something is wrong.
_GAPS = ("not-checked", "unchecked-data", "needs-samples", "cannot-simulate")


class VerdictPart(NamedTuple):
    status: Status
    text: str


def part_of(finding: Finding) -> str:
    return next((name for name, rules in _RULES_BY_PART.items() if finding.rule in rules), "config")


def says_curve_may_differ(finding: Finding) -> bool:
    """Tell whether a finding says that the curve may be visibly different."""
    return finding.rule == "uncertain-schedule" and finding.on_curve


def list_parts(
    program: str, plan: Plan[Any] | None, findings: Sequence[Finding]
) -> dict[str, VerdictPart]:
    """Describe the command, the config, the data, the start and the schedule, in that order."""
    texts = {
        "command": _describe_command(program, plan),
        "config": plan and _describe_config(plan),
        "data": plan and _describe_data(plan, findings),
        "start": plan and _describe_start(plan, findings),
        "schedule": plan and _describe_schedule(plan),
    }
    parts = {}
    for name, text in texts.items():
        status = _judge([each for each in findings if part_of(each) == name], is_read=bool(text))
        parts[name] = VerdictPart(
            status, text or ("unknown" if status == "unchecked" else "see below")
        )
    return parts


def _judge(findings: Sequence[Finding], *, is_read: bool) -> Status:
    faults = [finding for finding in findings if finding.rule not in _GAPS]
    if any(finding.severity == "error" for finding in faults):
        return "error"
    if not is_read or len(faults) < len(findings):
        return "unchecked"
    has_warning = any(
        finding.severity == "warning" or says_curve_may_differ(finding) for finding in faults
    )
    return "warning" if has_warning else "ok"


def _describe_command(program: str, plan: Plan[Any] | None) -> str:
    gpus = value_of(plan.launch.gpus) if plan else None
    return f"{program} on {format_count(gpus, 'GPU')}" if gpus else program


def _describe_config(plan: Plan[Any]) -> str:
    source = plan.document.source
    return source.name if source.path else "the settings in the command"


def _describe_data(plan: Plan[Any], findings: Sequence[Finding]) -> str:
    samples = plan.launch.samples
    if samples is None:
        is_needless = plan.schedule and not any(part_of(each) == "data" for each in findings)
        return "the schedule does not depend on its size" if is_needless else ""
    preposition = "in" if samples.origin is Origin.DISK else "from"
    return f"{format_count(samples.value, 'sample')} {preposition} {samples.source}"


def _describe_start(plan: Plan[Any], findings: Sequence[Finding]) -> str:
    checkpoint = plan.launch.checkpoint
    if checkpoint and checkpoint.path and _goes_on(plan):
        return f"resumes {checkpoint.path} after {describe_resume_point(plan)}"
    if not checkpoint and any(each.crash and part_of(each) == "start" for each in findings):
        return ""
    # Where the releases differ in how they name the folder, a launch has several.
    folders = {output.path for output in plan.launch.records_of(OutputFolder)}
    start = describe_origin(plan)
    return f"{start}, in {folders.pop()}" if len(folders) == 1 else start


def _describe_schedule(plan: Plan[Any]) -> str:
    if plan.schedule is None:
        return ""
    if reasons := [detail.text for detail in plan.facts_of(Detail) if detail.explains_length]:
        return f"{plan.arithmetic}. {' '.join(reasons)}"
    if plan.is_resumed and plan.terms and plan.terms[-1].value != plan.schedule.iterations:
        return f"{plan.arithmetic}; this launch trains {plan.schedule.iterations:,}"
    return plan.arithmetic


def describe_origin(plan: Plan[Any]) -> str:
    """Complete "it trains …" with where the schedule begins."""
    checkpoint = plan.launch.checkpoint
    if _goes_on(plan):
        return f"after {describe_resume_point(plan)}"
    if checkpoint and checkpoint.path:
        return f"from the weights of {checkpoint.path}"
    # Not "from scratch": most launches load pretrained weights.
    return "as a new run"


def _goes_on(plan: Plan[Any]) -> bool:
    """OpenPCDet takes a file of weights alone for a checkpoint of epoch -1."""
    return plan.is_resumed and plan.resumed_at >= 0
