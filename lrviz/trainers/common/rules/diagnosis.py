"""From a plan to its findings: applies the rules, and weighs each claim against the evidence."""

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
_SHARED_IDS = frozenset(map(rule_id, SHARED_RULES))


def list_findings(plan: Plan[Any]) -> list[Finding]:
    """Apply all rules to a plan, and return the findings as users are told of them."""
    findings = [make_finding(plan, problem) for problem in list_problems(plan)]
    return [*findings, *plan.trainer.judge_later_stages(plan, findings)]


def list_problems(plan: Plan[Any]) -> list[Problem]:
    """List the problems met in reading the config, and those that the rules find in the plan.

    Those of the trainer's own rules come before those of the shared rules.
    """
    problems = _drop_needless_sample_requests(plan)
    problems = _merge_missing_keys_of_excerpt(plan, problems)
    for rule in (*plan.trainer.rules, *SHARED_RULES):
        if not isinstance(rule, Kind):
            problems += (problem._replace(rule=rule_id(rule)) for problem in rule(plan))
    return sorted(problems, key=lambda problem: problem.rule in _SHARED_IDS)


def _drop_needless_sample_requests(plan: Plan[Any]) -> list[Problem]:
    """Return the plan's problems, without requests for --samples that another problem outdates."""
    requests = plan.problems_of_kind(kinds.needs_samples)
    if plan.problems_of_kind(kinds.cannot_simulate):
        needless = requests  # the count would not give a curve
    elif any(problem.blocks for problem in plan.launch.problems):
        # The reading asks for --samples without knowing that counting the data has failed.
        needless = [request for request in requests if request not in plan.launch.problems]
    else:
        needless = []
    return [problem for problem in plan.problems if problem not in needless]


def _merge_missing_keys_of_excerpt(plan: Plan[Any], problems: list[Problem]) -> list[Problem]:
    """Replace all missing-key errors by one note, if lrviz has seen only a part of the config.

    The keys may stand in the rest, so no crash can be claimed.
    """
    missing = plan.problems_of_kind(kinds.missing_key)
    if not (missing and plan.tree.partial):
        return problems
    blocking = [problem for problem in missing if problem.blocks]
    listed = blocking or missing
    first_key = listed[0].key
    names = join_words(dict.fromkeys(short_key(problem.key) for problem in listed))
    message = f"the trainer needs {names}, which {plan.tree.partial}"
    remedy = f"add it, or pass {_format_option_for(plan, first_key)}" if blocking else ""
    others = [problem for problem in problems if problem not in missing]
    return [*others, note(first_key, message, remedy, rule=kinds.missing_key.id)]


def make_finding(plan: Plan[Any], problem: Problem) -> Finding:
    """Turn a problem into a finding: locate it, weigh its evidence and complete its remedy."""
    problem = _improve_remedy_for_absent_key(plan, problem)
    problem = _protect_yaml_anchor(plan, problem)
    problem = _weigh_evidence(plan, problem)
    problem = _warn_if_resume_undoes_remedy(plan, problem)
    message = f"{problem.message}, so {problem.effect}" if problem.effect else problem.message
    headline = ""
    if problem.explanation:
        headline = message
        message = f"{headline}. {problem.explanation}"
    # Thousands of configs say the same. With `intern` they share one copy of each sentence.
    return Finding(
        severity=problem.severity,
        key=intern(problem.key),
        span=problem.span or plan.tree.place(problem.key),
        message=intern(message),
        help=intern(problem.remedy),
        headline=headline,
        crash=bool(problem.crash) and problem.severity == "error",
        removable=problem.deletion.is_safe,
        prunable=problem.deletion.is_prunable,
        heading=intern(problem.heading),
        on_curve=problem.on_curve,
        related=problem.related,
        proposal=problem.proposal,
        fix=_make_fix(plan, problem),
        rule=intern(problem.rule),
    )


def _weigh_evidence(plan: Plan[Any], problem: Problem) -> Problem:
    """Word a problem's crash as its effect, and make it a warning if the crash is uncertain.

    It is uncertain if it depends on a condition that lrviz cannot decide, or if the config may be
    for a fork. Such a warning proposes no edit. A problem without a crash is returned as it is.
    """
    crash = problem.crash
    if crash is None:
        return problem
    if crash.depends_on:
        effect = f"the trainer crashes {crash.when} if {crash.depends_on}"
        return problem._replace(severity="warning", effect=effect, proposal=None)
    evidence = _find_evidence_of_fork(plan, problem.key, crash.basis)
    if not evidence:
        return problem._replace(effect=f"the trainer crashes {crash.when}")
    effect = (
        f"the original {plan.trainer.title} crashes {crash.when}; the config may be for a fork, "
        f"because {evidence}"
    )
    remedy = "if this config has trained before, leave it as it is"
    if problem.blocks and problem.key:
        remedy += f"; for a curve, pass {_format_option_for(plan, problem.key)}"
    return problem._replace(severity="warning", effect=effect, remedy=remedy, proposal=None)


def _find_evidence_of_fork(plan: Plan[Any], key: str, basis: Basis) -> str:
    """Return the first evidence that other code, which may not crash at `key`, reads the config.

    Returns "" if there is none, if the crash is proven, or if the user has named the version.
    """
    version = plan.launch.trainer_version
    if basis is Basis.PROVEN or (version and version.origin is Origin.OPTION):
        return ""
    for other_code in plan.facts_of(OtherCode):
        is_about_whole_file = not other_code.keys
        if other_code.bears_on(key) or (is_about_whole_file and basis is Basis.STOCK):
            return other_code.evidence
    return ""


def _improve_remedy_for_absent_key(plan: Plan[Any], problem: Problem) -> Problem:
    """Make the remedy say where an absent or empty key may be: in a typo, or in the command."""
    key = problem.key
    if not key or plan.root.get(key) is not None:
        return problem
    remedy = keys.suggest_typo_fix(plan, key) or problem.remedy
    if problem.crash and key in plan.trainer.stand_ins and key in plan.used:
        option = _format_option_for(plan, key)
        remedy += f"; if the launch command sets it, give lrviz the same value with {option}"
    return problem._replace(remedy=remedy)


def _protect_yaml_anchor(plan: Plan[Any], problem: Problem) -> Problem:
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
        problem = problem._replace(
            remedy=f"{keys.advise_copying_value(alias)}; then {problem.remedy}"
        )
    return problem


def _warn_if_resume_undoes_remedy(plan: Plan[Any], problem: Problem) -> Problem:
    """Add the advice to start a new schedule, if the checkpoint would undo the proposed edit."""
    proposal = problem.proposal
    if not (plan.earlier and proposal and proposal.keys):
        return problem
    if proposal.starts_new_schedule or proposal.keeps_curve:
        return problem
    undone_now = plan.problems_of_kind(kinds.checkpoint_overrides_key)
    undone_after = plan.apply_proposal(proposal).problems_of_kind(kinds.checkpoint_overrides_key)
    if len(undone_after) <= len(undone_now):
        return problem
    advice = plan.trainer.new_schedule_advice
    remedy = f"{problem.remedy}; the checkpoint would undo that edit, so {advice}"
    return problem._replace(remedy=remedy, proposal=proposal._replace(starts_new_schedule=True))


def _format_option_for(plan: Plan[Any], key: str) -> str:
    """Write the lrviz option that gives a key its value: "--epochs N" or "--set KEY=VALUE"."""
    option = plan.trainer.stand_ins.get(key)
    return f"--{option.replace('_', '-')} N" if option else f"--set {key}=VALUE"


def _make_fix(plan: Plan[Any], problem: Problem) -> Edit | None:
    """Make the text edit for `--fix`, if the proposal only respells the problem's own value."""
    proposal = problem.proposal
    node = plan.root.find(problem.key)
    if node and proposal and proposal.keeps_curve and proposal.keys.keys() == {problem.key}:
        return Edit(node.span, format_literal(proposal.keys[problem.key]))
    return None
