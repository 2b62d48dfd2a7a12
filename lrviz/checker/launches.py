"""Checks one launch as it stands, and turns each remedy into the words of a command."""

from dataclasses import replace
from typing import Any

from lrviz.auditor import RuleSelection
from lrviz.auditor.rules import Failed, not_checked, unreadable_file
from lrviz.checker.request import Request
from lrviz.checker.verdict import CheckedLaunch
from lrviz.errors import LrvizError, NotTrainingError
from lrviz.findings import Finding, Proposal, apply_rules, rule_id
from lrviz.source import Span
from lrviz.trainers.common import Plan, findings_of
from lrviz.trainers.common.rules.kinds import needs_samples, trains_nothing
from lrviz.trainers.common.rules.launch_kinds import refused_command
from lrviz.trainers.starting import plan_of_command, starter_of
from lrviz.workspace.command import Command, CommandFault, Fault
from lrviz.workspace.folders import working_in


def check_launch(command: Command, request: Request) -> CheckedLaunch:
    # With --torch the job runs in another environment, which may have what this one lacks.
    faults = [each for each in command.faults if not (each.is_of_environment and request.torch)]
    try:
        checked = CheckedLaunch([]) if command.is_dead else _check_trainer(command, request)
    except CommandFault as error:
        checked = CheckedLaunch([])
        faults.append(error.fault)
    except LrvizError as error:
        checked = unread_launch(error)
        if any(not fault.is_of_environment for fault in faults):
            checked = CheckedLaunch([])  # why the rest cannot be read may follow from the fault
    findings = [_report_fault(fault, runs_here=request.runs_here) for fault in faults]
    if checked.plan and refused_command.id in request.ignore:
        return checked
    return checked._replace(findings=[*findings, *checked.findings])


def _check_trainer(command: Command, request: Request) -> CheckedLaunch:
    with working_in(command.folder):
        command, plan = plan_of_command(
            command,
            request.options,
            request.torch,
            runs_here=request.runs_here,
            earlier=request.earlier,
        )
        findings = RuleSelection(ignore=request.ignore).of(map(_excuse_leftover, findings_of(plan)))
        located = [_locate_in_command(finding, command, plan) for finding in findings]
        return CheckedLaunch([_add_corrected_words(each, command, plan) for each in located], plan)


def _excuse_leftover(finding: Finding) -> Finding:
    """A stock key that the user never touched is no reason to hold up a launch."""
    is_leftover = finding.heading and finding.removable is not None
    return replace(finding, severity="note") if is_leftover else finding


def _report_fault(fault: Fault, *, runs_here: bool) -> Finding:
    # Before a launch is started here, it may still be meant for another machine.
    is_certain = runs_here or not fault.is_of_environment
    effect = (
        "the launch dies at once" if is_certain else "the launch dies if it runs on this machine"
    )
    return Finding(
        severity="error" if is_certain else "warning",
        key="",
        span=fault.span,
        message=f"{fault.message}, so {effect}",
        help=fault.remedy,
        crash=is_certain,
        proposal=Proposal(keeps_curve=True, words=fault.words) if fault.words else None,
        rule=refused_command.id,
    )


def unread_launch(error: LrvizError, *, is_about_command: bool = False) -> CheckedLaunch:
    """Report the error that kept lrviz from reading a launch."""
    (failure,) = apply_rules([unreadable_file], [Failed("", error)])
    is_other_program = isinstance(error, NotTrainingError)
    if is_about_command or is_other_program or not (error.span and error.span.source.path):
        failure = replace(failure, rule=rule_id(not_checked))
    return CheckedLaunch([failure], is_training=not is_other_program)


def _locate_in_command(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """Point a finding on an overridden value at the word of the command that sets it."""

    def locate(span: Span) -> Span:
        key = span.source.text.partition("=")[0]
        if not (span.source.is_override and key in plan.launch.overrides):
            return span
        # A flag can set a key too, as --work-dir sets work_dir.
        flag = "--" + key.partition(".")[0].replace("_", "-")
        return command.span(key, flag)

    related = finding.related and finding.related._replace(span=locate(finding.related.span))
    return replace(finding, span=locate(finding.span), related=related)


def _add_corrected_words(finding: Finding, command: Command, plan: Plan[Any]) -> Finding:
    """Apply a finding's remedy to the command. A typo in the file is fixed in the file."""
    if finding.rule == trains_nothing.id and plan.is_resumed and not finding.proposal:
        remedy = f"to train on from its weights, {plan.trainer.new_schedule_advice}"
        finding = replace(finding, help=remedy, proposal=Proposal(starts_new_schedule=True))
    if finding.rule == needs_samples.id:
        finding = replace(finding, help=f"{finding.help}. Put it right after `lrviz check`")
    proposal = finding.proposal
    if proposal is None or proposal.words or proposal.keeps_curve:
        return finding
    tail = starter_of(plan.trainer.name).retype(command, plan, proposal)
    if tail is None or tuple(tail) == command.tail:
        return finding
    return replace(finding, proposal=proposal._replace(words=command.with_tail(tail)))
