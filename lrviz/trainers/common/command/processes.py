"""The processes that a launch starts, and the GPUs that they get."""

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.command.starter import passing
from lrviz.trainers.common.launch import Given, Launch, Origin
from lrviz.trainers.common.problem import Basis, Problem
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.words import format_count
from lrviz.workspace.command import Command, Launcher


def process_count(
    command: Command, launcher: str, given: Launch
) -> tuple[Given[int], list[Problem]]:
    """How many processes share the data, for a script's `--launcher` none, pytorch or slurm."""
    if given.gpus:
        return given.gpus, []
    alone = Given(1, Origin.COMMAND, "one process")
    meant = {Launcher.NONE: "none", Launcher.SRUN: "slurm"}.get(command.launcher, "pytorch")
    mended, remedy = passing(command, "--launcher", meant), f"use --launcher {meant}"
    if launcher == "none":
        if command.processes == 1:
            return alone, []
        message = "without --launcher, each process trains alone on the whole set"
        return alone, [misleading_command(command.span(), message, remedy, proposal=mended)]
    if launcher not in ("pytorch", "slurm"):
        raise LrvizError(f"lrviz does not follow --launcher {launcher}", "pass --gpus N")
    # lrviz may itself stand inside the launcher, which has then set these.
    inherited = command.variables.get("SLURM_NTASKS" if launcher == "slurm" else "WORLD_SIZE", "")
    # sbatch sets the number of tasks too, but only srun starts them.
    if launcher == "slurm" and inherited != "1" and "SLURM_STEP_ID" not in command.variables:
        inherited = ""
    processes = command.processes
    if launcher != meant and inherited.isdecimal():
        processes = int(inherited[:9])
    elif launcher != meant:
        if launcher == "pytorch" and meant == "none" and _needs_no_launcher(command):
            return alone, _waiting_for_others(command, mended)
        starter = "srun" if launcher == "slurm" else "torchrun"
        message = f"--launcher {launcher} needs processes that {starter} has started"
        span = command.span("--launcher")
        return alone, [refused_command(span, message, remedy, proposal=mended)]
    if not processes:
        raise LrvizError("the command does not tell how many processes it starts", "pass --gpus N")
    return Given(processes, Origin.COMMAND, command.launcher.value), _too_few_gpus(command)


def _needs_no_launcher(command: Command) -> bool:
    from lrviz.trainers.common.code.scripts import names_own_group

    return names_own_group(command.program, command.arguments)


def _waiting_for_others(command: Command, mended: Proposal) -> list[Problem]:
    if command.visible_gpus == 1:
        return []
    problem = refused_command(
        command.span("--launcher"),
        "with --launcher pytorch, the script waits for one process on each visible GPU",
        "use --launcher none, or list one GPU in CUDA_VISIBLE_DEVICES",
        proposal=mended,
    )
    if command.visible_gpus:
        return [problem._replace(crash=None, effect="it waits for ever")]
    effect = "it waits for ever if it sees more than one"
    return [problem.as_warning(effect)]


def _on_each_machine(command: Command) -> int:
    """The processes that one of torch's launchers starts there."""
    is_torch = command.launcher in (Launcher.TORCHRUN, Launcher.TORCH_LAUNCH)
    return (command.processes or 1) // command.nodes if is_torch else 1


def _too_few_gpus(command: Command) -> list[Problem]:
    each, visible = _on_each_machine(command), command.visible_gpus
    if not visible or visible >= each:
        return []
    message = (
        f"{each} processes are to share {format_count(visible, 'visible GPU')}, which NCCL refuses"
    )
    remedy = f"start {visible}, or list {each} GPUs in CUDA_VISIBLE_DEVICES"
    return [refused_command(command.span(), message, remedy)]


def without_cuda(span: Span, given: Launch, other_way: str = "") -> list[Problem]:
    """Report a CPU build of torch, for a launch that asks for a GPU at `span`."""
    if not (given.torch and given.torch.value.endswith("+cpu")):
        return []
    message = f"torch {given.torch.value} is built without CUDA, and this launch needs a GPU"
    return [refused_command(span, message, f"install a build of torch with CUDA{other_way}")]


def without_gpu(command: Command, given: Launch) -> list[Problem]:
    """For a trainer that cannot do without one."""
    if problems := without_cuda(command.span(), given):
        return problems
    if command.visible_gpus != 0 or given.gpus:
        return []
    message, span = "CUDA_VISIBLE_DEVICES names no GPU", command.span("CUDA_VISIBLE_DEVICES")
    return [refused_command(span, message, "list one there, or unset it")]


def rank_not_passed(command: Command) -> list[Problem]:
    """torchrun sets only LOCAL_RANK, and an older script picks its GPU by a flag instead."""
    if command.passes_local_rank or _on_each_machine(command) < 2:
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
