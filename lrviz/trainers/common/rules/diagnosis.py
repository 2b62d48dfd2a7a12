"""From a plan to its findings: every rule is applied, and each claim is cut to its evidence."""

from sys import intern
from typing import Any

from lrviz.findings import Finding, Rule, rule_id
from lrviz.source import Edit
from lrviz.trainers.common.config.facts import OtherCode
from lrviz.trainers.common.launch import Origin
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Basis, Kind, Problem, note
from lrviz.trainers.common.rules import advice, keys, kinds, resume, schedule
from lrviz.trainers.common.rules.launch_kinds import LAUNCH_KINDS
from lrviz.words import format_literal, join_words, short_key

SHARED_RULES: tuple[Rule, ...] = (
    *kinds.KINDS,
    *LAUNCH_KINDS,
    *keys.RULES,
    *schedule.RULES,
    *advice.RULES,
    *resume.RULES,
)


def findings_of(plan: Plan[Any]) -> list[Finding]:
    findings = [finding_of(plan, problem) for problem in problems_of(plan)]
    return [*findings, *plan.trainer.judge_later_stages(plan, findings)]


def problems_of(plan: Plan[Any]) -> list[Problem]:
    """Those of the reading and those of the rules. The trainer's own kinds come first."""
    problems = _worth_saying(plan)
    for rule in (*plan.trainer.rules, *SHARED_RULES):
        if not isinstance(rule, Kind):
            problems += (problem._replace(rule=rule_id(rule)) for problem in rule(plan))
    return sorted(problems, key=lambda problem: problem.rule in _SHARED_IDS)


_SHARED_IDS = frozenset(map(rule_id, SHARED_RULES))


def _worth_saying(plan: Plan[Any]) -> list[Problem]:
    problems = list(plan.problems)
    if plan.problems_of_kind(kinds.cannot_simulate):
        problems = [each for each in problems if each.rule != kinds.needs_samples.id]
    elif any(each.blocks for each in plan.launch.problems):
        # The reading asks for --samples without knowing that the data was looked at in vain.
        asked = [
            p for p in plan.problems_of_kind(kinds.needs_samples) if p not in plan.launch.problems
        ]
        problems = [each for each in problems if each not in asked]
    missing = plan.problems_of_kind(kinds.missing_key)
    if not (missing and plan.tree.partial):
        return problems
    # What an excerpt lacks may stand in the rest, so it is one note and no crash.
    shown = [each for each in missing if each.blocks] or missing
    key, names = shown[0].key, join_words(dict.fromkeys(short_key(each.key) for each in shown))
    remedy = f"add it, or pass {_option_for(plan, key)}" if shown[0].blocks else ""
    lack = note(key, f"the trainer needs {names}, which {plan.tree.partial}", remedy)
    return [*(each for each in problems if each not in missing), lack._replace(rule=shown[0].rule)]


def finding_of(plan: Plan[Any], problem: Problem) -> Finding:
    problem = _with_remedy(plan, problem)
    problem = _keeping_the_file_loadable(plan, problem)
    problem = _weighed(plan, problem)
    problem = _outlasting_resume(plan, problem)
    return Finding(
        problem.severity,
        # Thousands of configs say the same, and then share one copy of each sentence.
        intern(problem.key),
        problem.span or plan.tree.place(problem.key),
        intern(f"{problem.message}, so {problem.effect}" if problem.effect else problem.message),
        intern(problem.remedy),
        crash=bool(problem.crash) and problem.severity == "error",
        removable=problem.deletion.is_safe,
        prunable=problem.deletion.is_prunable,
        heading=intern(problem.heading),
        on_curve=problem.on_curve,
        related=problem.related,
        proposal=problem.proposal,
        fix=_fix(plan, problem),
        rule=intern(problem.rule),
    )


def _weighed(plan: Plan[Any], problem: Problem) -> Problem:
    """The rule of evidence: a crash that other code may not have is a warning, with no edit."""
    if problem.crash is None:
        return problem
    when = problem.crash.when
    if problem.crash.depends_on:
        effect = f"the trainer crashes {when} if {problem.crash.depends_on}"
    elif sign := _sign_against(plan, problem.key, problem.crash.basis):
        effect = f"stock {plan.trainer.title} crashes {when}; this may be for other code, as {sign}"
        remedy = "if it has trained before, leave it as it is"
        if problem.blocks and problem.key:
            remedy += f"; for a curve, pass {_option_for(plan, problem.key)}"
        problem = problem._replace(remedy=remedy)
    else:
        return problem._replace(effect=f"the trainer crashes {when}")
    return problem._replace(severity="warning", effect=effect, proposal=None)


def _sign_against(plan: Plan[Any], key: str, basis: Basis) -> str:
    version = plan.launch.trainer_version
    if basis is Basis.PROVEN or (version and version.origin is Origin.OPTION):
        return ""
    for other in plan.facts_of(OtherCode):
        if other.names(key) or (not other.keys and basis is Basis.STOCK):
            return other.evidence
    return ""


def _with_remedy(plan: Plan[Any], problem: Problem) -> Problem:
    """A key that is absent or empty may stand elsewhere: misspelled, or in the launch command."""
    key = problem.key
    if not key or plan.root.get(key) is not None:
        return problem
    remedy = keys.typo_remedy(plan, key) or problem.remedy
    if problem.crash and key in plan.trainer.stand_ins and key in plan.used:
        remedy += (
            f"; if the launch command sets it, pass lrviz the same with {_option_for(plan, key)}"
        )
    return problem._replace(remedy=remedy)


def _keeping_the_file_loadable(plan: Plan[Any], problem: Problem) -> Problem:
    """Correct the advice to delete a key whose YAML anchor is used in another place."""
    deletion = problem.deletion
    if not (deletion.is_safe or deletion.is_advised):
        return problem
    alias = plan.tree.alias_into(problem.key)
    if alias is None:
        return problem
    if deletion.is_safe:
        problem = problem._replace(deletion=deletion._replace(is_safe=False, is_prunable=False))
    if deletion.is_advised:
        problem = problem._replace(remedy=f"{keys.copy_first(alias)}; then {problem.remedy}")
    return problem


def _outlasting_resume(plan: Plan[Any], problem: Problem) -> Problem:
    """An edit that the checkpoint would discard is no remedy."""
    proposal = problem.proposal
    if (
        not (plan.earlier and proposal and proposal.keys)
        or proposal.starts_new_schedule
        or proposal.keeps_curve
    ):
        return problem
    undone = plan.apply_proposal(proposal).problems_of_kind(kinds.checkpoint_overrides_key)
    if len(undone) <= len(plan.problems_of_kind(kinds.checkpoint_overrides_key)):
        return problem
    remedy = f"{problem.remedy}; the checkpoint would undo that edit, so {plan.trainer.new_schedule_advice}"
    return problem._replace(remedy=remedy, proposal=proposal._replace(starts_new_schedule=True))


def _option_for(plan: Plan[Any], key: str) -> str:
    option = plan.trainer.stand_ins.get(key)
    return f"--{option.replace('_', '-')} N" if option else f"--set {key}=VALUE"


def _fix(plan: Plan[Any], problem: Problem) -> Edit | None:
    """The edit for `--fix`: one value, written as it was plainly meant."""
    proposal, node = problem.proposal, plan.root.find(problem.key)
    if node and proposal and proposal.keeps_curve and proposal.keys.keys() == {problem.key}:
        return Edit(node.span, format_literal(proposal.keys[problem.key]))
    return None
