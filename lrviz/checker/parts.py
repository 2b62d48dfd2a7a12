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
_COULD_NOT_CHECK = ("not-checked", "unchecked-data", "needs-samples", "cannot-simulate")


class VerdictPart(NamedTuple):
    """How one part of a launch has fared, and a line that describes that part."""

    status: Status
    text: str


def part_of(finding: Finding) -> str:
    """Name the part of a launch that a finding is about, such as "data" or "schedule"."""
    for name, rules in _RULES_BY_PART.items():
        if finding.rule in rules:
            return name
    return "config"


def says_curve_may_differ(finding: Finding) -> bool:
    """Tell whether a finding says that the curve may be visibly different."""
    return finding.rule == "uncertain-schedule" and finding.on_curve


def list_parts(
    program: str, plan: Plan[Any] | None, findings: Sequence[Finding]
) -> dict[str, VerdictPart]:
    """Describe and judge the command, the config, the data, the start and the schedule, in order.

    `plan` is None for a launch that could not be read.
    """
    # An empty text marks a part that lrviz could not read.
    texts = dict.fromkeys(("command", "config", "data", "start", "schedule"), "")
    texts["command"] = _describe_command(program, plan)
    if plan:
        texts["config"] = _describe_config(plan)
        texts["data"] = _describe_data(plan, findings)
        texts["start"] = _describe_start(plan, findings)
        texts["schedule"] = _describe_schedule(plan)
    parts = {}
    for name, text in texts.items():
        findings_of_part = [finding for finding in findings if part_of(finding) == name]
        status = _judge_part(findings_of_part, is_read=bool(text))
        placeholder = "unknown" if status == "unchecked" else "see below"
        parts[name] = VerdictPart(status, text or placeholder)
    return parts


def _judge_part(findings: Sequence[Finding], *, is_read: bool) -> Status:
    """Return a part's status from its findings. Short of an error, an unread part is unchecked."""
    faults = [finding for finding in findings if finding.rule not in _COULD_NOT_CHECK]
    if any(finding.severity == "error" for finding in faults):
        return "error"
    if not is_read or len(faults) < len(findings):
        return "unchecked"
    has_warning = any(
        finding.severity == "warning" or says_curve_may_differ(finding) for finding in faults
    )
    return "warning" if has_warning else "ok"


def _describe_command(program: str, plan: Plan[Any] | None) -> str:
    """Name the program, with its number of GPUs if that is known."""
    gpus = value_of(plan.launch.gpus) if plan else None
    return f"{program} on {format_count(gpus, 'GPU')}" if gpus else program


def _describe_config(plan: Plan[Any]) -> str:
    """Name the config's file, or say that the command holds all settings."""
    source = plan.document.source
    return source.name if source.path else "the settings in the command"


def _describe_data(plan: Plan[Any], findings: Sequence[Finding]) -> str:
    """Say how many samples there are and where that is from, or return "" if it is unknown."""
    samples = plan.launch.samples
    if samples is None:
        has_data_findings = any(part_of(finding) == "data" for finding in findings)
        if plan.schedule and not has_data_findings:
            return "the schedule does not depend on its size"
        return ""
    preposition = "in" if samples.origin is Origin.DISK else "from"
    return f"{format_count(samples.value, 'sample')} {preposition} {samples.source}"


def _describe_start(plan: Plan[Any], findings: Sequence[Finding]) -> str:
    """Say whether the launch resumes or starts a new run, or return "" if it dies of its start."""
    checkpoint = plan.launch.checkpoint
    if checkpoint and checkpoint.path and _continues_training(plan):
        return f"resumes {checkpoint.path} after {describe_resume_point(plan)}"
    dies_of_start = any(finding.crash and part_of(finding) == "start" for finding in findings)
    if dies_of_start and not checkpoint:
        return ""
    # Where the releases differ in how they name the folder, a launch has several.
    folders = {output.path for output in plan.launch.records_of(OutputFolder)}
    start = describe_origin(plan)
    return f"{start}, in {folders.pop()}" if len(folders) == 1 else start


def _describe_schedule(plan: Plan[Any]) -> str:
    """Say how the run's length comes about, or return "" if there is no schedule."""
    if plan.schedule is None:
        return ""
    reasons = [detail.text for detail in plan.facts_of(Detail) if detail.explains_length]
    if reasons:
        return f"{plan.arithmetic}. {' '.join(reasons)}"
    # The last term of the arithmetic is its result: the length of the whole run.
    if plan.is_resumed and plan.terms and plan.terms[-1].value != plan.schedule.iterations:
        return f"{plan.arithmetic}; this launch trains {plan.schedule.iterations:,}"
    return plan.arithmetic


def describe_origin(plan: Plan[Any]) -> str:
    """Complete "it trains …" with where the schedule begins."""
    checkpoint = plan.launch.checkpoint
    if _continues_training(plan):
        return f"after {describe_resume_point(plan)}"
    if checkpoint and checkpoint.path:
        return f"from the weights of {checkpoint.path}"
    # Not "from scratch": most launches load pretrained weights.
    return "as a new run"


def _continues_training(plan: Plan[Any]) -> bool:
    """Tell whether a launch resumes from a checkpoint of training that was done.

    OpenPCDet also "resumes" from a file of weights alone, which it counts as epoch -1.
    """
    return plan.is_resumed and plan.resumed_at >= 0
