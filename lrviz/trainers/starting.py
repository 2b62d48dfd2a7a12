"""From a launch command to its plan: which trainer it starts, and what its data adds."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from glob import glob
from typing import Any

from lrviz.config import Document, read_document
from lrviz.errors import (
    ALLOW_READING,
    ForbiddenError,
    LrvizError,
    NotTrainingError,
    describe_failure,
)
from lrviz.findings import Proposal
from lrviz.trainers import TRAINERS, having, job_of, recognise, trainer_named
from lrviz.trainers.common import Basis, Given, Launch, Options, Origin, Plan, Problem, value_of
from lrviz.trainers.common.code.scripts import may_train, puts_all_on_first_gpu
from lrviz.trainers.common.command.foresight import explain_shared_folder
from lrviz.trainers.common.command.output import Destination, check_output
from lrviz.trainers.common.command.progress import with_lost_progress
from lrviz.trainers.common.command.resuming import explain_iterations_left, stop_unannealed_resume
from lrviz.trainers.common.command.saving import with_saving
from lrviz.trainers.common.command.starter import EarlierLaunch, Starter, require_file
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.plan import make_plan
from lrviz.trainers.common.rules.kinds import needs_samples, uncertain_schedule
from lrviz.trainers.common.rules.launch_kinds import (
    misleading_command,
    refused_command,
    unchecked_data,
    unusable_data,
)
from lrviz.words import join_words, quote_value
from lrviz.workspace.command import Command, CommandFault, Fault
from lrviz.workspace.flags import Flags, find_declared, read_flags
from lrviz.workspace.installed import can_list_packages, installed_version, release

_CONFIGS = (".yaml", ".yml", ".py")
_ABOUT_SCHEDULES = re.compile(
    r"lr|rate|epoch|batch|iter|step|warm|sched|accum|resum|sampl|ratio|percent|fraction|repeat|gpus"
)


def starter_of(name: str) -> Starter:
    starter: Starter = job_of(name, "command").STARTER
    return starter


def plan_of_command(
    command: Command,
    options: Options,
    torch: str | None,
    *,
    runs_here: bool = False,
    earlier: Sequence[EarlierLaunch] = (),
) -> tuple[Command, Plan[Any]]:
    """The command with its flags written out, as the plan's remedies take it, and the plan.

    `runs_here` says that the command is about to start on this machine.
    """
    try:
        return _plan_command(command, options, torch, runs_here, earlier)
    except ForbiddenError as error:
        raise CommandFault(Fault(command.span(), error.message, ALLOW_READING)) from None
    except OSError as error:
        raise LrvizError(describe_failure(error), "", command.span()) from None


def _plan_command(
    command: Command,
    options: Options,
    torch: str | None,
    runs_here: bool,
    earlier: Sequence[EarlierLaunch],
) -> tuple[Command, Plan[Any]]:
    if command.program.endswith(".py") and not may_train(command.program, command.arguments):
        message = f"{command.program} is not a training script: it calls nothing that trains"
        raise NotTrainingError(message, span=command.span())
    name = options.trainer or _trainer_of(command)
    starter = starter_of(name)
    if starter.flags and not command.program.endswith(".py"):
        raise LrvizError(
            f"lrviz does not know what {quote_value(command.program)} starts",
            "check the same launch with python or torchrun in its place",
        )
    named = Launch(torch=Given(torch, Origin.OPTION, "--torch") if torch else None, records=earlier)
    given = options.launch().over(named).over(_installed(command, starter))
    flags = read_flags(command, starter.flags)
    command = command.respelled(flags.abbreviated)
    document, found = starter.read(command, flags, given)
    problems = list(_flag_problems(command, flags, value_of(given.torch))) if starter.flags else []
    problems += _find_script_unknowns(command, document)
    if not torch and not given.torch and "torch" in starter.needs and can_list_packages(command):
        problems.append(_lacks_torch(command))
    if output := found.record(Destination):
        is_elsewhere = bool(given.samples) and not runs_here
        faults = check_output(output, command)
        problems += map(_allow_for_other_machine, faults) if is_elsewhere else faults
    launch = given.over(Launch(problems=problems)).over(found)
    plan = plan_with_edits(trainer_named(name), document, launch)
    if unknown := list(_find_unknown_flags(command, flags, plan, starter)):
        plan = make_plan(plan.trainer, plan.document, plan.launch.over(Launch(problems=unknown)))
    plan = _with_data(plan, command, runs_here=runs_here)
    plan = explain_shared_folder(plan, command)
    plan = stop_unannealed_resume(plan)
    plan = explain_iterations_left(plan)
    plan = with_lost_progress(plan, command)
    return command, with_saving(plan, starter.read_saving(command, flags, plan))


def _find_unknown_flags(
    command: Command, flags: Flags, plan: Plan[Any], starter: Starter
) -> Iterator[Problem]:
    """Go by the name of a fork's flag, where lrviz has not followed it through the script."""
    if not starter.flags:
        return
    names = [] if flags.is_strict else [word for word in flags.unknown if word.startswith("--")]
    if flags.foreign and not starter.has_followed_script(plan):
        names = [*flags.foreign, *names]
    for name in filter(_ABOUT_SCHEDULES.search, names):
        message = f"{name} is no stock flag, and lrviz does not know what it does"
        yield uncertain_schedule("", message)._replace(span=command.span(name))


def _find_script_unknowns(command: Command, document: Document) -> Iterator[Problem]:
    """Say what the shell script around a launch leaves open."""
    if command.condition:
        message = "lrviz cannot decide this line, and so whether or how often the launch runs"
        yield uncertain_schedule("", message)._replace(span=command.condition)
    for name in (*(base.name for base in document.bases), command.program):
        if os.path.abspath(name) in command.changed_files:
            message = (
                f"the script changes {name} before this launch, and lrviz reads it as it is now"
            )
            yield uncertain_schedule("", message)._replace(span=command.span())


def _lacks_torch(command: Command) -> Problem:
    return misleading_command(
        command.span(),
        f"the environment of {command.executable} has no torch",
        "activate the one that you train in, or tell lrviz of another with --torch V",
    )


def _count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Ask the trainer for the size and the problems of its data. `plot` has no command.

    The data is looked at even if the launch has a sample count, which then prevails.
    Raises LrvizError for a dataset that lrviz cannot count.
    """
    found: Launch = job_of(plan.trainer.name, "data").count_samples(plan, command)
    return found


def _with_data(plan: Plan[Any], command: Command, *, runs_here: bool) -> Plan[Any]:
    """Add what the data on the disk says. A count from --samples replaces only the count."""
    try:
        found = _count_samples(plan, command)
    except ForbiddenError as error:
        found = Launch(problems=[unusable_data(command.span(), error.message, ALLOW_READING)])
    except LrvizError as error:
        found = Launch(problems=[_explain_unread_data(plan, error)])
    except PermissionError as error:
        message = describe_failure(error)
        found = Launch(problems=[unusable_data(command.span(), message, ALLOW_READING)])
    if plan.launch.samples:
        found = _beside_given_count(found, runs_here=runs_here)
    return make_plan(plan.trainer, plan.document, plan.launch.over(found))


def _explain_unread_data(plan: Plan[Any], error: LrvizError) -> Problem:
    """Say why lrviz could not read the data, and ask for the count if the curve needs it."""
    requests = plan.problems_of_kind(needs_samples)
    if plan.launch.samples and not requests:
        return unchecked_data(error.message)
    remedy = error.help or (requests[0].remedy if requests else "pass --samples N")
    return needs_samples(remedy)._replace(message=error.message, blocks=bool(requests))


def _beside_given_count(found: Launch, *, runs_here: bool) -> Launch:
    """Keep those problems of the data that still hold when the user has given the count."""
    problems = []
    for problem in found.problems:
        if problem.rule == uncertain_schedule.id:
            continue  # it is about lrviz's own count, which is not used
        if not runs_here:
            problem = _allow_for_other_machine(problem)
        problems.append(problem._replace(blocks=False))
    return replace(found, samples=None, problems=problems)


def _allow_for_other_machine(problem: Problem) -> Problem:
    if not (problem.crash and problem.crash.is_absent_here):
        return problem
    return problem.crashing_only_if(problem.crash.depends_on or "it runs on this machine")


def counted(plan: Plan[Any]) -> Plan[Any]:
    """With what the data on the disk says, which an assumed earlier launch has too."""
    found = _count_samples(plan, None)
    return make_plan(plan.trainer, plan.document, plan.launch.over(found))


def _trainer_of(command: Command) -> str:
    words = (re.sub(r"^--[\w-]+=", "", word) for word in command.arguments)
    named = (word for word in words if word.endswith(_CONFIGS))
    # KEY=other.yaml is an override, unless a file has that very name.
    configs = [word for word in named if "=" not in word or os.path.isfile(word)]
    unreadable: list[LrvizError] = []
    if name := _recognise_any(configs, unreadable):
        return name
    for name in having("command"):
        if starter_of(name).recognises(command):
            return name
    flags = find_declared(str(command.program), tuple(map(str, command.arguments))).flags
    defaults = (str(flag.options.get("default")) for flag in flags)
    if name := _recognise_any([each for each in defaults if each.endswith(_CONFIGS)], []):
        return name
    if unreadable:
        if command.program.endswith(".py") and len(configs) == 1:
            require_file(command, configs[0])
        raise unreadable[0]
    if " " in command.program and not command.arguments:
        remedy = "write the command without quotes around it"
    elif command.program.endswith(_CONFIGS[:2]) or command.words == (command.program,):
        remedy = "give the whole launch command; for a config alone, use lrviz audit"
    else:
        remedy = f"if it does, pass --trainer with {join_words(TRAINERS, 'or')}"
    kind = NotTrainingError if command.program.endswith(".py") and not configs else LrvizError
    raise kind("this command starts no trainer that lrviz knows", remedy, command.span())


def _recognise_any(configs: list[str], unreadable: list[LrvizError]) -> str | None:
    for config in configs:
        try:
            if trainer := recognise(read_document(config)):
                return trainer.name
        except LrvizError as error:
            unreadable.append(error)
    return None


def _installed(command: Command, starter: Starter) -> Launch:
    def version(*packages: str) -> Given[str] | None:
        found = installed_version(command, *packages)
        return Given(found, Origin.DISK, "installed") if found and release(found) else None

    return Launch(torch=version("torch"), trainer_version=version(*starter.packages))


def _flag_problems(command: Command, flags: Flags, torch: str | None) -> Iterator[Problem]:
    yield from _absent_script(command)
    if flags.is_stock and not flags.is_strict:
        return  # the script declares them out of sight
    basis = Basis.STOCK if flags.is_stock else Basis.PROVEN
    if flags.refusal:
        meant = " and ".join(flags.misspelled.values())
        mended = Proposal(keeps_curve=True, words=command.respelled(flags.misspelled).words)
        yield refused_command(
            command.span(*flags.unknown[:1]),
            f"{os.path.basename(command.program)} refuses its arguments ({flags.refusal})",
            f"did you mean {meant}?" if meant else "",
            basis=basis,
            proposal=mended if meant else None,
        )
    if command.passes_local_rank and flags.is_strict:
        yield from _local_rank(command, flags, torch, basis)


def _absent_script(command: Command) -> Iterator[Problem]:
    """Beside a trainer's code it is a slip. Elsewhere the launch may be checked ahead of time."""
    scripts = {name: command.typed_in for name in command.shell_scripts[:1] if name.endswith(".sh")}
    if "/.mim/" not in command.program:  # mim finds its own
        scripts[command.program] = command.folder
    if absent := next((name for name in scripts if not os.path.isfile(scripts[name] / name)), None):
        span, remedy = command.span(absent), "correct the path, or start in the folder that has it"
        if any(glob(pattern) for pattern in ("train*.py", "tools/train*.py", "setup.py")):
            yield refused_command(span, f"there is no {absent}", remedy, basis=Basis.PROVEN)
        else:
            message = f"there is no {absent} here, so lrviz assumes the standard script"
            yield misleading_command(span, message, remedy)


def _local_rank(
    command: Command, flags: Flags, torch: str | None, basis: Basis
) -> Iterator[Problem]:
    old, new = "--local_rank", "--local-rank"
    passed = [new if release(torch) >= (2,) else old] if torch else [new, old]
    refused = [name for name in passed if name not in flags.names]
    if refused:
        age = "2.0 or later" if refused == [new] else "older than 2.0"
        remedy = f"declare both spellings in {command.program}: add_argument('{old}', '{new}', …)"
        mended = _through_torchrun(command)
        yield refused_command(
            command.span(),
            f"torch.distributed.launch passes {refused[0]}, which {command.program} does not take",
            f"start it with torchrun, or {remedy}" if mended else remedy,
            basis=basis,
            proposal=mended,
            depends_on="" if refused == passed else f"torch is {age} (tell lrviz with --torch)",
        )


def _through_torchrun(command: Command) -> Proposal | None:
    """Many forks ship a launcher script for it, which fails unless the trainer reads LOCAL_RANK."""
    is_ready = not puts_all_on_first_gpu(command.program, command.arguments)
    for script in command.shell_scripts if is_ready else ():
        if os.path.isfile(other := script.replace("dist_train", "torch_train")) and other != script:
            words = (other if word == script else word for word in command.words)
            return Proposal(words=tuple(words))
    return None
