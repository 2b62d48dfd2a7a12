"""The processes that a launch starts, and the GPUs that they get."""

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.command.starter import propose_flag
from lrviz.trainers.common.launch import Given, Launch, Origin
from lrviz.trainers.common.problem import Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.words import format_count
from lrviz.workspace.command import Command, Launcher

_MOST_DIGITS = 9  # of a count in a variable; `int` refuses very long text


def count_processes(
    command: Command, launcher: str, given: Launch
) -> tuple[Given[int], list[Problem]]:
    """Count the processes that share the data, and list the problems of how they are started.

    `launcher` is the value of the script's `--launcher`: none, pytorch or slurm. The --gpus in
    `given` prevail. Raises LrvizError if the count cannot be known.
    """
    if given.gpus:
        return given.gpus, []
    one_process = Given(1, Origin.COMMAND, "one process")
    # The value that fits how the command really starts its processes.
    fitting = {Launcher.NONE: "none", Launcher.SRUN: "slurm"}.get(command.launcher, "pytorch")
    fix = propose_flag(command, "--launcher", fitting)
    remedy = f"use --launcher {fitting}"
    if launcher == "none":
        if command.processes == 1:
            return one_process, []
        message = "without --launcher, each process trains its own model on the whole dataset"
        return one_process, [misleading_command(command.span(), message, remedy, proposal=fix)]
    if launcher not in ("pytorch", "slurm"):
        raise LrvizError(f"lrviz does not follow --launcher {launcher}", "pass --gpus N")

    processes = command.processes
    if launcher != fitting:
        processes = _read_inherited_count(command, launcher)
        if processes is None:
            if launcher == "pytorch" and fitting == "none" and _needs_no_launcher(command):
                return one_process, _report_endless_wait(command, fix)
            starter = "srun" if launcher == "slurm" else "torchrun"
            message = f"--launcher {launcher} needs processes that {starter} has started"
            span = command.span("--launcher")
            return one_process, [refused_command(span, message, remedy, proposal=fix)]
    if not processes:
        raise LrvizError("the command does not say how many processes it starts", "pass --gpus N")
    return Given(processes, Origin.COMMAND, command.launcher.value), _report_too_few_gpus(command)


def _read_inherited_count(command: Command, launcher: str) -> int | None:
    """Read the number of processes from the variables of a `launcher` that lrviz itself runs in.

    `launcher` is "pytorch" or "slurm". Returns None if no such launcher has started the command.
    """
    if launcher == "slurm":
        count = command.variables.get("SLURM_NTASKS", "")
        # sbatch sets the number of tasks too, but only srun starts them.
        if count != "1" and "SLURM_STEP_ID" not in command.variables:
            return None
    else:
        count = command.variables.get("WORLD_SIZE", "")
    return int(count[:_MOST_DIGITS]) if count.isdecimal() else None


def _needs_no_launcher(command: Command) -> bool:
    """Tell whether the script sets up its process group itself, without torchrun's variables."""
    from lrviz.trainers.common.code.scripts import names_own_group

    return names_own_group(command.program, command.arguments)


def _report_endless_wait(command: Command, fix: Proposal) -> list[Problem]:
    """Report that a lone process waits for one on each other visible GPU, if there may be any."""
    if command.visible_gpus == 1:
        return []
    problem = refused_command(
        command.span("--launcher"),
        "with --launcher pytorch, the script waits for one process on each visible GPU",
        "use --launcher none, or list one GPU in CUDA_VISIBLE_DEVICES",
        proposal=fix,
    )
    if command.visible_gpus:
        return [problem._replace(crash=None, effect="it waits for ever")]
    return [problem.as_warning("it waits for ever if it sees more than one")]


def _count_processes_per_machine(command: Command) -> int:
    """Count the processes that one of torch's launchers starts on a machine. Otherwise it is 1."""
    if command.launcher not in (Launcher.TORCHRUN, Launcher.TORCH_LAUNCH):
        return 1
    return (command.processes or 1) // command.nodes


def _report_too_few_gpus(command: Command) -> list[Problem]:
    """Report it if a machine is to run more processes than it has visible GPUs."""
    processes = _count_processes_per_machine(command)
    gpus = command.visible_gpus
    if not gpus or gpus >= processes:
        return []
    visible = format_count(gpus, "visible GPU")
    message = f"{processes} processes would share {visible}, and NCCL does not allow that"
    remedy = f"start {gpus}, or list {processes} GPUs in CUDA_VISIBLE_DEVICES"
    return [refused_command(command.span(), message, remedy)]


def check_cuda_build(span: Span, given: Launch, other_way: str = "") -> list[Problem]:
    """Report a CPU build of torch, for a launch that asks for a GPU at `span`.

    `other_way` is appended to the remedy, as in ", or set device to cpu".
    """
    if not (given.torch and given.torch.value.endswith("+cpu")):
        return []
    message = f"torch {given.torch.value} is built without CUDA, and this launch needs a GPU"
    return [refused_command(span, message, f"install a build of torch with CUDA{other_way}")]


def check_has_gpu(command: Command, given: Launch) -> list[Problem]:
    """Report a launch that can reach no GPU, for a trainer that cannot do without one."""
    if problems := check_cuda_build(command.span(), given):
        return problems
    if command.visible_gpus != 0 or given.gpus:
        return []
    message = "CUDA_VISIBLE_DEVICES names no GPU"
    span = command.span("CUDA_VISIBLE_DEVICES")
    return [refused_command(span, message, "list a GPU in that variable, or unset it")]


def check_rank_is_passed(command: Command) -> list[Problem]:
    """Report a launch whose processes would all take GPU 0.

    torchrun sets only LOCAL_RANK, and an older script picks its GPU by a flag instead.
    """
    if command.passes_local_rank or _count_processes_per_machine(command) < 2:
        return []
    from lrviz.trainers.common.code.scripts import puts_all_on_first_gpu

    if not puts_all_on_first_gpu(command.program, command.arguments):
        return []
    return [
        refused_command(
            command.span(),
            f"{command.program} picks its GPU by --local_rank, which this launcher does not pass: "
            "every process takes GPU 0",
            "after its parse_args(), add args.local_rank = int(os.environ.get('LOCAL_RANK', 0))",
            basis=Basis.PROVEN,
        )
    ]
