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
from lrviz.trainers import TRAINERS, import_job, list_trainers_with_job, recognise, trainer_named
from lrviz.trainers.common import Basis, Given, Launch, Options, Origin, Plan, Problem, value_of
from lrviz.trainers.common.code.scripts import may_train, puts_all_on_first_gpu
from lrviz.trainers.common.command.foresight import explain_shared_folder
from lrviz.trainers.common.command.output import Destination, check_output
from lrviz.trainers.common.command.progress import check_lost_progress
from lrviz.trainers.common.command.resuming import explain_iterations_left, stop_unannealed_resume
from lrviz.trainers.common.command.saving import check_saving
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
from lrviz.workspace.flags import Flags, find_declared_flags, read_flags
from lrviz.workspace.installed import (
    can_list_packages,
    find_installed_version,
    parse_version_numbers,
)

_YAML_SUFFIXES = (".yaml", ".yml")
_CONFIG_SUFFIXES = (*_YAML_SUFFIXES, ".py")
# The parts of a flag's name which suggest that it changes the schedule.
_ABOUT_SCHEDULES = re.compile(
    r"lr|rate|epoch|batch|iter|step|warm|sched|accum|resum|sampl|ratio|percent|fraction|repeat|gpus"
)


def starter_of(name: str) -> Starter:
    """Import the reader of the named trainer's command line."""
    starter: Starter = import_job(name, "command").STARTER
    return starter


def plan_of_command(
    command: Command,
    options: Options,
    torch: str | None,
    *,
    runs_here: bool = False,
    earlier: Sequence[EarlierLaunch] = (),
) -> tuple[Command, Plan[Any]]:
    """Plan the run that a launch command starts, with the problems of its flags, data and output.

    Returns the command with its abbreviated flags written out, as the plan's remedies take it, and
    the plan. `torch` is the version given with --torch. `runs_here` says that the command is about
    to start on this machine. `earlier` holds the launches that the same script starts before it.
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
    """Plan the run that a command starts, and return the command with its flags written out too.

    This is `plan_of_command`, but it lets the errors of reading a file pass as they are.
    """
    if command.program.endswith(".py") and not may_train(command.program, command.arguments):
        message = f"{command.program} is not a training script: it calls nothing that trains"
        raise NotTrainingError(message, span=command.span())
    trainer_name = options.trainer or _identify_trainer(command)
    starter = starter_of(trainer_name)
    if starter.flags and not command.program.endswith(".py"):
        raise LrvizError(
            f"lrviz does not know what {quote_value(command.program)} starts",
            "check the same launch with python or torchrun in its place",
        )

    torch_option = Given(torch, Origin.OPTION, "--torch") if torch else None
    from_options = options.launch().over(Launch(torch=torch_option, records=earlier))
    given = from_options.over(_read_installed_versions(command, starter))
    flags = read_flags(command, starter.flags)
    command = command.with_renamed_flags(flags.abbreviated)
    document, from_command = starter.read(command, flags, given)

    problems: list[Problem] = []
    if starter.flags:
        problems += _check_script_and_flags(command, flags, value_of(given.torch))
    problems += _find_script_unknowns(command, document)
    if not given.torch and "torch" in starter.needs and can_list_packages(command):
        problems.append(_report_missing_torch(command))
    if output := from_command.record(Destination):
        may_run_elsewhere = bool(given.samples) and not runs_here
        for problem in check_output(output, command):
            problems.append(_allow_for_other_machine(problem) if may_run_elsewhere else problem)

    launch = given.over(Launch(problems=problems)).over(from_command)
    plan = plan_with_edits(trainer_named(trainer_name), document, launch)
    if unknown_flags := list(_find_unknown_flags(command, flags, plan, starter)):
        plan = _plan_again_with(plan, Launch(problems=unknown_flags))
    plan = _check_data(plan, command, runs_here=runs_here)
    plan = _check_resume(plan, command)
    return command, check_saving(plan, starter.read_saving(command, flags, plan))


def _check_resume(plan: Plan[Any], command: Command) -> Plan[Any]:
    """Return the plan, with what `check` says of the checkpoints that it resumes or overwrites."""
    plan = explain_shared_folder(plan, command)
    plan = stop_unannealed_resume(plan)
    plan = explain_iterations_left(plan)
    return check_lost_progress(plan, command)


def _plan_again_with(plan: Plan[Any], additions: Launch) -> Plan[Any]:
    """Make a plan again, with further facts and problems. The launch's own values prevail."""
    return make_plan(plan.trainer, plan.document, plan.launch.over(additions))


def _find_unknown_flags(
    command: Command, flags: Flags, plan: Plan[Any], starter: Starter
) -> Iterator[Problem]:
    """Mark the curve as uncertain for each flag of a fork whose name suggests the schedule.

    The name is all there is to go by, where lrviz has not followed the flag through the script.
    """
    if not starter.flags:
        return
    names = [] if flags.is_strict else [word for word in flags.unknown if word.startswith("--")]
    if flags.foreign and not starter.has_followed_script(plan):
        names = [*flags.foreign, *names]
    for name in filter(_ABOUT_SCHEDULES.search, names):
        message = f"{name} is not a standard flag, and lrviz does not know what it does"
        yield uncertain_schedule("", message)._replace(span=command.span(name))


def _find_script_unknowns(command: Command, document: Document) -> Iterator[Problem]:
    """Mark the curve as uncertain if the shell script may skip the launch, or edits its files."""
    if command.condition:
        message = "lrviz cannot follow this line, so it does not know how often the launch runs"
        yield uncertain_schedule("", message)._replace(span=command.condition)
    for name in (*(base.name for base in document.bases), command.program):
        if os.path.abspath(name) in command.changed_files:
            message = (
                f"the script changes {name} before this launch, and lrviz reads it as it is now"
            )
            yield uncertain_schedule("", message)._replace(span=command.span())


def _report_missing_torch(command: Command) -> Problem:
    return misleading_command(
        command.span(),
        f"the environment of {command.executable} has no torch",
        "activate the one that you train in, "
        "or pass --torch V if the job runs in another environment",
    )


def _count_samples(plan: Plan[Any], command: Command | None) -> Launch:
    """Ask the trainer for the size and the problems of its data. `plot` has no command.

    The data is looked at even if the launch has a sample count, which then prevails.
    Raises LrvizError for a dataset that lrviz cannot count.
    """
    from_data: Launch = import_job(plan.trainer.name, "data").count_samples(plan, command)
    return from_data


def _check_data(plan: Plan[Any], command: Command, *, runs_here: bool) -> Plan[Any]:
    """Return the plan with the size and the problems of the data on the disk.

    A count from --samples replaces only the size. `runs_here` says that the command is about to
    start on this machine.
    """
    try:
        from_data = _count_samples(plan, command)
    except ForbiddenError as error:
        from_data = Launch(problems=[unusable_data(command.span(), error.message, ALLOW_READING)])
    except LrvizError as error:
        from_data = Launch(problems=[_explain_unread_data(plan, error)])
    except PermissionError as error:
        message = describe_failure(error)
        from_data = Launch(problems=[unusable_data(command.span(), message, ALLOW_READING)])
    if plan.launch.samples:
        from_data = _discard_sample_count(from_data, runs_here=runs_here)
    return _plan_again_with(plan, from_data)


def _explain_unread_data(plan: Plan[Any], error: LrvizError) -> Problem:
    """Say why lrviz could not read the data, and ask for the count if the curve needs it."""
    requests = plan.problems_of_kind(needs_samples)
    if plan.launch.samples and not requests:
        return unchecked_data(error.message)
    usual_remedy = requests[0].remedy if requests else "pass --samples N"
    remedy = error.help or usual_remedy
    return needs_samples(remedy)._replace(message=error.message, blocks=bool(requests))


def _discard_sample_count(from_data: Launch, *, runs_here: bool) -> Launch:
    """Drop the count made on the disk, since the user has given one, and keep the data's problems.

    They no longer block the curve. Unless the command `runs_here`, absent data is only a warning.
    """
    problems = []
    for problem in from_data.problems:
        if problem.rule == uncertain_schedule.id:
            continue  # it is about lrviz's own count, which is not used
        if not runs_here:
            problem = _allow_for_other_machine(problem)
        problems.append(problem._replace(blocks=False))
    return replace(from_data, samples=None, problems=problems)


def _allow_for_other_machine(problem: Problem) -> Problem:
    """Make a crash on a missing file depend on whether the launch runs on this machine."""
    if not (problem.crash and problem.crash.is_absent_here):
        return problem
    return problem.crashing_only_if(problem.crash.depends_on or "it runs on this machine")


def plan_with_counted_samples(plan: Plan[Any]) -> Plan[Any]:
    """Make a plan again with the samples counted on the disk, also for an assumed earlier launch.

    Raises LrvizError for a dataset that lrviz cannot count.
    """
    return _plan_again_with(plan, _count_samples(plan, None))


def _identify_trainer(command: Command) -> str:
    """Return the name of the trainer that a command starts. Raises LrvizError if none fits.

    It goes by the configs in the arguments, then by the program, and then by the configs that the
    script's flags have as defaults.
    """
    config_paths = _list_config_arguments(command)
    name, read_error = _recognise_first_config(config_paths)
    if name:
        return name
    for name in list_trainers_with_job("command"):
        if starter_of(name).recognises(command):
            return name
    name, _ = _recognise_first_config(_list_default_configs(command))
    if name:
        return name
    if read_error:
        if command.program.endswith(".py") and len(config_paths) == 1:
            require_file(command, config_paths[0])  # its error suggests a similar path
        raise read_error
    raise _explain_unknown_program(command, names_config=bool(config_paths))


def _list_config_arguments(command: Command) -> list[str]:
    """List the paths among a command's arguments that have the suffix of a config."""
    paths = []
    for argument in command.arguments:
        value = re.sub(r"^--[\w-]+=", "", argument)
        # KEY=other.yaml is an override, unless a file has that very name.
        if value.endswith(_CONFIG_SUFFIXES) and ("=" not in value or os.path.isfile(value)):
            paths.append(value)
    return paths


def _list_default_configs(command: Command) -> list[str]:
    """List the config paths that the flags of a command's script have as their defaults."""
    flags = find_declared_flags(str(command.program), tuple(map(str, command.arguments))).flags
    defaults = (str(flag.options.get("default")) for flag in flags)
    return [default for default in defaults if default.endswith(_CONFIG_SUFFIXES)]


def _recognise_first_config(paths: Sequence[str]) -> tuple[str | None, LrvizError | None]:
    """Return the name of the trainer of the first file that is recognised, if any.

    The second result is the error of the first file before it that could not be read, if any.
    """
    first_error = None
    for path in paths:
        try:
            if trainer := recognise(read_document(path)):
                return trainer.name, first_error
        except LrvizError as error:
            first_error = first_error or error
    return None, first_error


def _explain_unknown_program(command: Command, *, names_config: bool) -> LrvizError:
    """Make the error for a command that starts no known trainer, with the likeliest remedy."""
    if " " in command.program and not command.arguments:
        remedy = "write the command without quotes around it"
    elif command.program.endswith(_YAML_SUFFIXES) or command.words == (command.program,):
        remedy = "give the whole launch command; for a config alone, use lrviz audit"
    else:
        remedy = f"if it does, pass --trainer with {join_words(TRAINERS, 'or')}"
    message = "this command starts no trainer that lrviz knows"
    if command.program.endswith(".py") and not names_config:
        return NotTrainingError(message, remedy, command.span())
    return LrvizError(message, remedy, command.span())


def _read_installed_versions(command: Command, starter: Starter) -> Launch:
    """Make a launch that holds the versions of torch and the trainer in the command's Python."""

    def find_version(*packages: str) -> Given[str] | None:
        version = find_installed_version(command, *packages)
        return (
            Given(version, Origin.DISK, "installed")
            if version and parse_version_numbers(version)
            else None
        )

    return Launch(torch=find_version("torch"), trainer_version=find_version(*starter.packages))


def _check_script_and_flags(command: Command, flags: Flags, torch: str | None) -> Iterator[Problem]:
    """Yield a problem if the command's script is absent, or if its argparse refuses the flags.

    `torch` is torch's version, if it is known.
    """
    yield from _check_script_exists(command)
    if flags.is_stock and not flags.is_strict:
        return  # the script declares them out of sight
    basis = Basis.STOCK if flags.is_stock else Basis.PROVEN
    if flags.refusal:
        intended = " and ".join(flags.misspelled.values())
        fix = Proposal(keeps_curve=True, words=command.with_renamed_flags(flags.misspelled).words)
        yield refused_command(
            command.span(*flags.unknown[:1]),
            f"{os.path.basename(command.program)} refuses its arguments ({flags.refusal})",
            f"did you mean {intended}?" if intended else "",
            basis=basis,
            proposal=fix if intended else None,
        )
    if command.passes_local_rank and flags.is_strict:
        yield from _check_local_rank(command, flags, torch, basis)


def _check_script_exists(command: Command) -> Iterator[Problem]:
    """Yield a problem if the command's outermost shell script or its Python script is absent.

    In a trainer's checkout that is a typo, and an error. Elsewhere it is a warning, since the
    launch may be checked ahead of time.
    """
    folder_by_script = {}
    if command.shell_scripts and command.shell_scripts[0].endswith(".sh"):
        folder_by_script[command.shell_scripts[0]] = command.typed_in
    if "/.mim/" not in command.program:  # mim finds its own
        folder_by_script[command.program] = command.folder
    for script, folder in folder_by_script.items():
        if os.path.isfile(folder / script):
            continue
        span = command.span(script)
        remedy = "correct the path, or start in the folder that has it"
        if any(glob(pattern) for pattern in ("train*.py", "tools/train*.py", "setup.py")):
            yield refused_command(span, f"there is no {script}", remedy, basis=Basis.PROVEN)
        else:
            message = f"there is no {script} here, so lrviz assumes the standard script"
            yield misleading_command(span, message, remedy)
        return


def _check_local_rank(
    command: Command, flags: Flags, torch: str | None, basis: Basis
) -> Iterator[Problem]:
    """Yield a crash if the script refuses the rank flag as torch.distributed.launch spells it.

    The spelling changed in torch 2.0. If the version `torch` is not known, either may be passed.
    """
    old = "--local_rank"
    new = "--local-rank"
    if not torch:
        passed = [new, old]
    elif parse_version_numbers(torch) >= (2,):
        passed = [new]
    else:
        passed = [old]
    refused = [spelling for spelling in passed if spelling not in flags.names]
    if not refused:
        return
    condition = ""
    if refused != passed:
        age = "2.0 or later" if refused == [new] else "older than 2.0"
        condition = f"torch is {age} (tell lrviz with --torch)"
    remedy = f"declare both spellings in {command.program}: add_argument('{old}', '{new}', …)"
    fix = _propose_torchrun_script(command)
    yield refused_command(
        command.span(),
        f"torch.distributed.launch passes {refused[0]}, which {command.program} does not take",
        f"start it with torchrun, or {remedy}" if fix else remedy,
        basis=basis,
        proposal=fix,
        depends_on=condition,
    )


def _propose_torchrun_script(command: Command) -> Proposal | None:
    """Propose torch_train.sh, which uses torchrun, in place of dist_train.sh, if it would work.

    Many forks ship that script, but it fails unless the trainer reads LOCAL_RANK.
    """
    if puts_all_on_first_gpu(command.program, command.arguments):
        return None
    for script in command.shell_scripts:
        torchrun_script = script.replace("dist_train", "torch_train")
        if torchrun_script != script and os.path.isfile(torchrun_script):
            words = (torchrun_script if word == script else word for word in command.words)
            return Proposal(words=tuple(words))
    return None
