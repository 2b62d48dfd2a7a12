"""The problems of a launch's command, data and checkpoint. Only `lrviz check` can find them."""

from pathlib import Path

from lrviz.errors import AbsentError, MalformedError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common.problem import AT_START, Basis, Kind, Problem, crash, note, warning

LOAD_ALL = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"


@Kind
def refused_command(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    when: str = AT_START,
    basis: Basis = Basis.STOCK,
    depends_on: str = "",
    is_absent_here: bool = False,
    proposal: Proposal | None = None,
    blocks: bool = False,
) -> Problem:
    """The shell, the launcher or the trainer fails because of the command.

    A program or a config may be missing. A script may lack the permission to be executed, have
    Windows line ends, or need bash and be started by dash.

    The trainer refuses an unknown or ambiguous flag, a value of the wrong type, and an override of
    a key that does not exist. Since torch 2.0, `torch.distributed.launch` passes `--local-rank`,
    which fails in a script that knows only `--local_rank`.

    The trainer also crashes if it cannot find or download the model, if it cannot write to the
    output folder, or if it needs a GPU and torch is a CPU build.
    """
    return crash(
        "",
        message,
        remedy,
        span=span,
        when=when,
        basis=basis,
        depends_on=depends_on,
        is_absent_here=is_absent_here,
        proposal=proposal,
        blocks=blocks,
    )


@Kind
def misleading_command(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    proposal: Proposal | None = None,
    on_curve: bool = False,
) -> Problem:
    """The command runs, but does not do what it seems to say.

    Examples are `torchrun` without `--launcher pytorch`, whose processes each train alone, and a
    checkpoint or pretrained weights that are named and not used.
    """
    return warning("", message, remedy, span=span, proposal=proposal, on_curve=on_curve)


@Kind
def unusable_data(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    when: str = AT_START,
    basis: Basis = Basis.VALUE,
    depends_on: str = "",
    is_absent_here: bool = False,
    proposal: Proposal | None = None,
    blocks: bool = True,
) -> Problem:
    """The trainer crashes because its dataset is missing, damaged or empty.

    This includes a label of an unknown class, unless the trainer drops such labels. It also
    includes the validation data, if this launch loads it. A crash that comes only after the last
    checkpoint is saved is a warning.

    With `--samples`, absent data is only a warning, because the launch may be meant for another
    machine. With `--run` it is always an error.
    """
    return crash(
        "",
        message,
        remedy,
        span=span,
        when=when,
        basis=basis,
        depends_on=depends_on,
        is_absent_here=is_absent_here,
        proposal=proposal,
        blocks=blocks,
    )


def report_absent_data(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    when: str = AT_START,
    basis: Basis = Basis.VALUE,
    depends_on: str = "",
    blocks: bool = True,
) -> Problem:
    """Report a data file or folder that is not on this machine."""
    return unusable_data(
        span,
        message,
        remedy,
        is_absent_here=True,
        when=when,
        basis=basis,
        depends_on=depends_on,
        blocks=blocks,
    )


def report_data_error(
    error: MalformedError,
    span: Span,
    *,
    when: str = AT_START,
    basis: Basis = Basis.VALUE,
    depends_on: str = "",
    blocks: bool = True,
) -> Problem:
    """Report an error that was raised while the data was read. `span` is its default place."""
    report = report_absent_data if isinstance(error, AbsentError) else unusable_data
    return report(
        error.span or span,
        error.message,
        error.help,
        when=when,
        basis=basis,
        depends_on=depends_on,
        blocks=blocks,
    )


@Kind
def unchecked_data(cause: str) -> Problem:
    """lrviz cannot read this dataset, so it has not checked the data.

    The curve uses the count from `--samples`.
    """
    return note("", f"the data was not checked: {cause}")


@Kind
def skipped_data(span: Span, message: str, remedy: str = "") -> Problem:
    """The trainer silently skips some of the data.

    A listed file is missing, a class matches no label, or images are dropped as corrupt.
    Labels whose class the config lacks are a warning if they spell one of its classes in another
    way. Otherwise they are at most a note, since many configs train on a subset of the classes.
    """
    return warning("", message, remedy, span=span)


@Kind
def stale_data(span: Span, message: str, remedy: str = "") -> Problem:
    """The trainer reads infos or a cache that no longer agrees with the list of frames."""
    return warning("", message, remedy, span=span)


@Kind
def unusable_checkpoint(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    basis: Basis = Basis.VALUE,
    proposal: Proposal | None = None,
    blocks: bool = True,
) -> Problem:
    """A checkpoint that the trainer must load is absent, damaged or only partly written."""
    remedy = remedy or "name another checkpoint"
    return crash("", message, remedy, span=span, basis=basis, proposal=proposal, blocks=blocks)


@Kind
def refused_checkpoint(span: Span, path: Path, torch: str | None, *, is_certain: bool) -> Problem:
    """From torch 2.6, `torch.load` refuses a checkpoint with Python objects besides the weights.

    Nearly every checkpoint with an optimizer's state has such objects. If lrviz cannot find the
    version of torch, this is a warning. Pass the version with `--torch`.
    """
    return crash(
        "",
        f"{path} contains Python objects besides the weights"
        + (f", which torch {torch} refuses to load" if torch else ""),
        f"if you trust the file, put {LOAD_ALL} before the command",
        span=span,
        depends_on="" if is_certain else "torch is 2.6 or later (tell lrviz with --torch)",
    )


@Kind
def unexpected_start(
    span: Span,
    message: str,
    remedy: str = "",
    *,
    proposal: Proposal | None = None,
    effect: str = "",
    on_curve: bool = False,
    is_of_shared_folder: bool = False,
) -> Problem:
    """The run does not start from the point that you would expect.

    It may resume a checkpoint although the same folder has a later one. That is only a note if the
    launch saves into another folder. It may start from scratch although you asked it to resume. Or
    it may start an interrupted run again, because the resume flag is missing.

    It is an error if Ultralytics has nothing to resume and no `data`, since it then trains a new
    run on its sample data.
    It is an error if the trainer cannot list the folder in which it looks for checkpoints.
    """
    return warning(
        "",
        message,
        remedy,
        span=span,
        proposal=proposal,
        effect=effect,
        on_curve=on_curve,
        is_of_shared_folder=is_of_shared_folder,
    )


@Kind
def last_epochs_unsaved(span: Span, message: str, remedy: str, proposal: Proposal) -> Problem:
    """The checkpoint interval does not divide the run, so its final weights are never saved.

    The last epochs, at the lowest rates, are then lost. OpenPCDet, PointRCNN, Det3D and mmcv
    before 1.3.0 save only at the interval. Later mmcv and MMEngine do so with `save_last=False`.
    It is not reported with `save_best`, or for a fork whose code also saves at other times.
    """
    return warning("", message, remedy, span=span, proposal=proposal)


LAUNCH_KINDS = (
    refused_command,
    misleading_command,
    unusable_data,
    unchecked_data,
    skipped_data,
    stale_data,
    unusable_checkpoint,
    refused_checkpoint,
    unexpected_start,
    last_epochs_unsaved,
)
