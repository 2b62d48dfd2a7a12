"""Checks one launch as it stands, and turns each remedy into the words of a command."""

from dataclasses import replace
from typing import Any

from lrviz.auditor import RuleSelection
from lrviz.auditor.rules import FailedFile, not_checked, unreadable_file
from lrviz.checker.request import Request
from lrviz.checker.verdict import CheckedLaunch
from lrviz.errors import LrvizError, NotTrainingError
from lrviz.findings import Finding, Proposal, apply_rules, rule_id
from lrviz.source import Span
from lrviz.trainers.common import Plan, list_findings
from lrviz.trainers.common.rules.kinds import needs_samples, trains_nothing
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.starting import plan_of_command, starter_of
from lrviz.workspace.command import Command, CommandFault, Fault
from lrviz.workspace.folders import working_in


def check_launch(command: Command, request: Request) -> CheckedLaunch:
    """Check one launch as it is typed: first its command, then its config, data and start."""
    # With --torch the job runs in another environment, which may have what this one lacks.
    faults = list(command.faults)
    if request.torch:
        faults = [fault for fault in faults if not fault.is_of_environment]
    try:
        checked = CheckedLaunch([]) if command.is_dead else _check_trainer(command, request)
    except CommandFault as error:
        checked = CheckedLaunch([])
        faults.append(error.fault)
    except LrvizError as error:
        checked = report_unread_launch(error)
        if any(not fault.is_of_environment for fault in faults):
            checked = CheckedLaunch([])  # why the rest cannot be read may follow from the fault
    findings = [_report_fault(fault, runs_here=request.runs_here) for fault in faults]
    if checked.plan and refused_command.id in request.ignore:
        return checked
    return checked._replace(findings=[*findings, *checked.findings])


def _check_trainer(command: Command, request: Request) -> CheckedLaunch:
    """Plan the launch in its working folder, and return the findings with corrected commands."""
    with working_in(command.folder):
        command, plan = plan_of_command(
            command,
            request.options,
            request.torch,
            runs_here=request.runs_here,
            earlier=request.earlier,
        )
        all_findings = map(_make_note_of_ignored_stock_key, list_findings(plan))
        findings = []
        for finding in RuleSelection(ignore=request.ignore).of(all_findings):
            finding = _locate_in_command(finding, command, plan)
            finding = _adapt_remedy_to_check(finding, plan)
            findings.append(_add_corrected_words(finding, command, plan))
        return CheckedLaunch(findings, plan)


def _make_note_of_ignored_stock_key(finding: Finding) -> Finding:
    """Turn a minor finding on a key without effect into a note, and return any other as it is.

    A stock key that the user never touched is no reason to hold up a launch.
    """
    is_minor = bool(finding.heading)
    is_without_effect = finding.removable is not None
    return replace(finding, severity="note") if is_minor and is_without_effect else finding


def _report_fault(fault: Fault, *, runs_here: bool) -> Finding:
    """Turn a fault that kills a command into an error.

    A fault of this machine's environment is only a warning, unless the launch `runs_here`.
    """
    is_certain = runs_here or not fault.is_of_environment
    when = "at once" if is_certain else "if it runs on this machine"
    return Finding(
        severity="error" if is_certain else "warning",
        key="",
        span=fault.span,
        message=f"{fault.message}, so the launch fails {when}",
        help=fault.remedy,
        crash=is_certain,
        proposal=Proposal(keeps_curve=True, words=fault.words) if fault.words else None,
        rule=refused_command.id,
    )


def report_unread_launch(error: LrvizError, *, is_about_command: bool = False) -> CheckedLaunch:
    """Return a result whose only finding is the error that kept lrviz from reading a launch.

    An error inside a file counts as an unreadable file, unless it `is_about_command`.
    """
    (failure,) = apply_rules([unreadable_file], [FailedFile("", error)])
    is_other_program = isinstance(error, NotTrainingError)
    is_in_file = error.span is not None and error.span.source.path is not None
    if is_about_command or is_other_program or not is_in_file:
        failure = replace(failure, rule=rule_id(not_checked))
    return CheckedLaunch([failure], is_training=not is_other_program)


def _locate_in_command(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """Point a finding on an overridden value at the word of the command that sets it."""

    def locate(span: Span) -> Span:
        if not span.source.is_override:
            return span
        key, _, _ = span.source.text.partition("=")
        if key not in plan.launch.overrides:
            return span
        # A flag can set a key too, as --work-dir sets work_dir.
        top_key, _, _ = key.partition(".")
        flag = "--" + top_key.replace("_", "-")
        return command.span(key, flag)

    related = finding.related
    if related:
        related = related._replace(span=locate(related.span))
    return replace(finding, span=locate(finding.span), related=related)


def _adapt_remedy_to_check(finding: Finding, plan: Plan[Any]) -> Finding:
    """Reword the remedies that differ under `check`, and return any other finding as it is."""
    if finding.rule == trains_nothing.id and plan.is_resumed and not finding.proposal:
        remedy = f"to continue from its weights, {plan.trainer.new_schedule_advice}"
        return replace(finding, help=remedy, proposal=Proposal(starts_new_schedule=True))
    if finding.rule == needs_samples.id:
        return replace(finding, help=f"{finding.help}. Put it right after `lrviz check`")
    return finding


def _add_corrected_words(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """Add to a finding's remedy the command that applies it, where a command can.

    A typo in the config gets none, since it is fixed in the file.
    """
    proposal = finding.proposal
    if proposal is None or proposal.words or proposal.keeps_curve:
        return finding
    tail = starter_of(plan.trainer.name).retype(command, plan, proposal)
    if tail is None or tuple(tail) == command.tail:
        return finding
    return replace(finding, proposal=proposal._replace(words=command.with_tail(tail)))
