"""What `yolo train` does with its arguments."""

from typing import Any

from lrviz import limits
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import (
    Given,
    Launch,
    Momentum,
    Origin,
    Problem,
    Rate,
    Reader,
    Reading,
    Resume,
    Warmup,
)
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.config.resume import restore_from_checkpoint
from lrviz.trainers.common.rules.kinds import cannot_simulate, changed_code
from lrviz.trainers.common.rules.launch_kinds import unexpected_start
from lrviz.trainers.ultralytics.code.stage import Unfollowed
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import auto, names, releases, size
from lrviz.trainers.ultralytics.config.choice import ChosenRelease, choose, disagreement
from lrviz.trainers.ultralytics.config.dataset import find_class_count
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.config.unused import note_unused
from lrviz.trainers.ultralytics.config.values import read_values
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS, is_record, resume_in
from lrviz.words import format_count, format_number, format_rate

_RESTORED = tuple(key for key in DEFAULTS if key != "batch")
STAND_INS = {"batch": "batch_size", "epochs": "epochs", "device": "gpus"}
NEW_SCHEDULE_ADVICE = "start anew with the checkpoint as the model, without resume"


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    reading = _read_run(keys, launch, choose(keys.tree.document, launch, traits), resume)
    keys.problems[:] = [_name_unfollowed_line(keys, problem) for problem in keys.problems]
    return reading


def _name_unfollowed_line(keys: Reader, problem: Problem) -> Problem:
    """Where a value of a script keeps the curve from being drawn, name the line to blame."""
    value = keys.root.get(problem.key) if problem.rule == cannot_simulate.id else None
    if not isinstance(value, Unfollowed):
        return problem
    option = STAND_INS.get(problem.key)
    remedy = f"pass --{option.replace('_', '-')} N" if option else problem.remedy
    return problem._replace(message=value.explain(f"`{problem.key}` comes"), remedy=remedy)


def _read_run(
    keys: Reader, launch: Launch, choice: ChosenRelease, resume: Resume[Settings] | None
) -> Reading[Settings]:
    if any(problem.blocks for problem in keys.tree.problems):
        return Reading(choice.label)
    if is_restart(launch):
        launch = launch.without("epochs")  # a finished run restarts with its own epochs
    names.check_keys(keys, choice)
    images = size.read_images(keys, launch, choice.release)
    settings = _read_settings(keys, launch, choice, resume.settings if resume else None)
    if settings is None:
        return Reading(choice.label)
    restarts = resume is not None and settings.restarts_after(resume.checkpoint.epochs)
    if restarts:
        span = keys.tree.place("epochs")
        keys.report(report_restart(span, "the checkpoint's run", settings.release))
        settings = settings._replace(pick=None)  # no optimizer is restored, so auto picks again
    elif resume and resume.checkpoint.epochs >= settings.epochs:
        message = f"the checkpoint's run of {format_count(settings.epochs, 'epoch')} is finished"
        keys.reject(
            "epochs",
            message,
            f"to train on, {NEW_SCHEDULE_ADVICE}",
            proposal=Proposal(starts_new_schedule=True),
        )

    hint = ""
    if settings.optimizer == "auto":
        classes = find_class_count(keys.tree, launch, choice)
        hint = "" if classes.given else "; for optimizer: auto, add --classes N"
        if side := launch.record(auto.CliffSide):
            pick = auto.pick_for(choice.release, side.is_long, classes.given)
        else:
            pick = None
            if images:
                pick = auto.read_pick(keys, settings, images.value, classes.given, classes.problem)
        if pick and not keys.is_blocked:
            keys.note(Rate("optimizer", pick.rate))
        settings = settings._replace(pick=pick)
        if pick and pick.optimizer not in ADAMS and settings.has_warmup:
            settings = _with_momentum(keys, settings, resume.settings if resume else None)
    else:
        keys.note(Rate("lr0", settings.lr0))
        _check_momentum(keys, settings)
    if size.is_picked_by_memory(keys, launch, choice):
        keys.report_unsupported("batch", *_describe_without_batch(keys, settings))
    length = size.read_epoch(keys, launch, images, settings.batch, hint)
    if length:
        is_resumed = resume is not None and not restarts
        _read_warmup(keys, settings, length.per_epoch, choice, is_resumed=is_resumed)
        source = launch.epochs.source if launch.epochs else size.source_of(keys, "epochs")
        if resume and "epochs" in resume.checkpoint.before:
            source = "the checkpoint"
        length = length.times(Given(settings.epochs, Origin.KEY, source))
    _read_unknowns(keys, launch, choice)
    note_unused(keys, settings, length.per_epoch if length else None)
    optimizer = f"{settings.chosen} by auto" if settings.pick else settings.optimizer
    mode = f"{optimizer}, {'cosine' if settings.cos_lr else 'linear'} decay"
    return Reading(choice.label, mode, settings, length, restarts=restarts, first_epoch=1)


def _describe_without_batch(keys: Reader, settings: Settings) -> tuple[str, str]:
    """Give the message and the remedy for a run whose batch the trainer picks: what is known."""
    known = f"The run has {format_count(settings.epochs, 'epoch')}"
    if settings.chosen == "auto":
        known += ", and the optimizer that auto picks depends on the number of steps"
    elif not any(isinstance(fact, Rate) for fact in keys.facts):
        known += f" of {settings.chosen}"
    else:
        last = settings.decay(settings.rate).at(max(settings.epochs - 1 - settings.lag, 0))
        known += f" of {settings.chosen}, with a rate that decays from {format_rate(settings.rate)}"
        known += f" to {format_rate(last)}"
    written = format_number(as_number(keys.root.get("batch")) or 0)
    message = f"batch is {written}, so the trainer picks one that fills the GPU's memory. {known}"
    remedy = (
        "for the curve, pass lrviz --batch-size N with the batch that it prints after 'AutoBatch'"
    )
    return message, remedy


def is_restart(launch: Launch) -> bool:
    """Tell whether the launch takes a checkpoint's settings, and yet starts at the first epoch."""
    checkpoint = launch.checkpoint
    return checkpoint is not None and bool(checkpoint.saved) and checkpoint.epochs == 0


def report_restart(span: Span, run: str, release: Release) -> Problem:
    """Warn that the resume of a finished run trains all its epochs again."""
    message = (
        f"{run} has finished, so {release} trains all its epochs again, "
        "from the final weights and with a new warm-up"
    )
    remedy = f"to train on with other settings, {NEW_SCHEDULE_ADVICE}"
    return unexpected_start(
        span, message, remedy, proposal=Proposal(starts_new_schedule=True), on_curve=True
    )


def _read_settings(
    keys: Reader, launch: Launch, choice: ChosenRelease, saved: Settings | None
) -> Settings | None:
    release = choice.release
    optimizer = names.read_optimizer(keys, choice)
    values: dict[str, Any] = {key: DEFAULTS[key] for key in _RESTORED} | {"optimizer": optimizer}
    spared = {"optimizer", *(("lr0", "momentum", "warmup_bias_lr") if optimizer == "auto" else ())}
    epochs = keys.root.get("epochs", 1)
    is_none = epochs == 0 or (epochs is None and release < releases.EMPTY_REFUSED)
    if launch.epochs or (is_none and releases.during(release, releases.NO_EPOCHS_MEANS_DEFAULT)):
        spared.add("epochs")
        values["epochs"] = launch.epochs.value if launch.epochs else DEFAULTS["epochs"]
    values |= read_values(keys, choice, [key for key in _RESTORED if key not in spared])
    batch = None if launch.epoch_length else size.read_batch(keys, launch, choice)
    if values["epochs"] is not None and values["epochs"] < 1:
        keys.reject("epochs", f"epochs is {values['epochs']}", "set it to 1 or more")
        return None
    if None in values.values():
        return None
    if saved is None:
        return Settings(release, **values, batch=batch)
    for key, value in values.items():
        if key in keys.used or key == "epochs":
            restore_from_checkpoint(keys, key, value, getattr(saved, key), NEW_SCHEDULE_ADVICE)
    return saved._replace(batch=batch if release >= releases.RESUME_TAKES_BATCH else saved.batch)


def _with_momentum(keys: Reader, settings: Settings, saved: Settings | None) -> Settings:
    """auto starts its SGD at 0.9, and the warm-up still ends at the file's momentum."""
    written = keys.number("momentum", DEFAULTS["momentum"])
    if written is None:
        return settings
    momentum = restore_from_checkpoint(
        keys, "momentum", written, saved.momentum if saved else None, NEW_SCHEDULE_ADVICE
    )
    keys.note(Momentum("momentum", momentum))
    return settings._replace(momentum=momentum)


def _check_momentum(keys: Reader, settings: Settings) -> None:
    keys.note(Momentum("momentum", settings.momentum))
    is_checked = settings.release < releases.ANY_MOMENTUM
    if settings.momentum == 0 and settings.optimizer == "SGD" and is_checked:
        message = "momentum is 0, and this release's SGD needs some"
        remedy, change = "use a small value such as 0.01", Proposal({"momentum": 0.01})
        keys.reject("momentum", message, remedy, blocks=False, proposal=change)
    # Unchecked, it makes three of the Adams divide by zero, and the other two give NaN.
    elif settings.momentum == 1 and settings.optimizer in (ADAMS if is_checked else ADAMS[:3]):
        message = f"momentum is β1 of {settings.optimizer}, and must be below 1"
        change = Proposal({"momentum": 0.9})
        keys.reject("momentum", message, "0.9 is usual", blocks=False, proposal=change)


def _read_warmup(
    keys: Reader, settings: Settings, length: int, choice: ChosenRelease, *, is_resumed: bool
) -> None:
    warmup = settings.warmup(length)
    if warmup and not is_resumed:
        keys.note(Warmup("warmup_epochs", warmup))
    if min(warmup // length, settings.epochs) > limits.MILESTONES:
        message = f"the warm-up is longer than the limit of {limits.MILESTONES:,} epochs"
        keys.report_unsupported("warmup_epochs", message, "it counts epochs, not steps")
    if doubt := disagreement(settings, length, choice.possible):
        keys.report(doubt)


def _read_unknowns(keys: Reader, launch: Launch, choice: ChosenRelease) -> None:
    """What is decided only while the run trains, or by what lrviz does not follow."""
    if hours := as_number(keys.root.get("time")):
        message = f"time is set, so the epochs are refitted to {hours:g} h as the run goes"
        remedy = "for an estimate, pass --epochs with the number that you expect"
        (keys.report_uncertain if launch.epochs else keys.report_unsupported)(
            "time", message, remedy
        )
    for key in ("time", "compile", "single_cls"):
        if isinstance(value := keys.root.get(key), Unfollowed):
            message = value.explain(f"`{key}` is taken as off, as it comes")
            keys.report_uncertain(key, message, f"pass --set {key}=VALUE")
    device = keys.root.get("device")
    if isinstance(device, Unfollowed) and not (launch.gpus or device.is_one_device):
        message = device.explain("`device` is taken as one GPU, as it comes")
        keys.report_uncertain("device", message, "pass --gpus N", minor=True)
    if resume_in(keys.root) and not (launch.checkpoint or is_record(keys.tree.document)):
        message = "resume is set, so the checkpoint's settings replace those of this file"
        keys.report_uncertain(
            "resume", message, "put lrviz check before the command, and it reads them"
        )
    if line := choice.traits.changed_line:
        keys.report(changed_code(f"line {line} of ultralytics/engine/trainer.py"))
