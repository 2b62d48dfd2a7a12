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
from lrviz.trainers.common.rules.kinds import cannot_simulate, report_changed_code
from lrviz.trainers.common.rules.launch_kinds import unexpected_start
from lrviz.trainers.ultralytics.code.stage import Unfollowed
from lrviz.trainers.ultralytics.code.traits import Traits
from lrviz.trainers.ultralytics.config import auto, names, releases, size
from lrviz.trainers.ultralytics.config.choice import (
    ChosenRelease,
    choose_release,
    report_disagreement,
)
from lrviz.trainers.ultralytics.config.dataset import ClassCount, find_class_count
from lrviz.trainers.ultralytics.config.releases import Release
from lrviz.trainers.ultralytics.config.unused import note_unused
from lrviz.trainers.ultralytics.config.values import read_values
from lrviz.trainers.ultralytics.curve import Pick, Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS, is_written_by_run, read_resume
from lrviz.words import format_count, format_number, format_rate

_RESTORED_KEYS = tuple(key for key in DEFAULTS if key != "batch")  # a resume puts these back
# A β1 of 1 makes these divide by zero. The other Adams give NaN.
_ADAMS_THAT_DIVIDE_BY_ZERO = ("Adam", "AdamW", "Adamax")
STAND_INS = {"batch": "batch_size", "epochs": "epochs", "device": "gpus"}
NEW_SCHEDULE_ADVICE = "start a new run with the checkpoint as the model, and without resume"


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the run's settings and its length from the config. Problems are reported to `keys`."""
    reading = _read_run(keys, launch, choose_release(keys.tree.document, launch, traits), resume)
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
    keys: Reader, launch: Launch, chosen: ChosenRelease, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the run's settings and length under the chosen release, as far as they are known."""
    if any(problem.blocks for problem in keys.tree.problems):
        return Reading(chosen.label)
    if is_restart(launch):
        launch = launch.without("epochs")  # a finished run restarts with its own epochs
    names.check_keys(keys, chosen)
    images = size.read_images(keys, launch, chosen.release)
    saved = resume.settings if resume else None
    settings = _read_settings(keys, launch, chosen, saved)
    if settings is None:
        return Reading(chosen.label)

    restarts = resume is not None and settings.restarts_after(resume.checkpoint.epochs)
    if resume and resume.checkpoint.epochs >= settings.epochs:
        _report_finished_run(keys, settings, restarts=restarts)
    if restarts:
        settings = settings._replace(pick=None)  # no optimizer is restored, so auto picks again

    samples_hint = ""
    if settings.optimizer == "auto":
        classes = find_class_count(keys.tree, launch, chosen)
        if not classes.given:
            samples_hint = "; for optimizer: auto, add --classes N"
        pick = _find_pick(keys, launch, settings, chosen.release, images, classes)
        settings = _apply_pick(keys, settings, pick, saved)
    else:
        keys.note(Rate("lr0", settings.lr0))
        _check_momentum(keys, settings)
    if size.is_picked_by_memory(keys, launch, chosen):
        _report_unknown_batch(keys, settings)

    length = None
    if epoch := size.read_epoch(keys, launch, images, settings.batch, samples_hint):
        is_resumed = resume is not None and not restarts
        _read_warmup(keys, settings, epoch.per_epoch, chosen, is_resumed=is_resumed)
        source = _name_source_of_epochs(keys, launch, resume)
        length = epoch.times(Given(settings.epochs, Origin.KEY, source))
    _report_uncertainties(keys, launch, chosen)
    note_unused(keys, settings, length.per_epoch if length else None)
    return Reading(
        version=chosen.label,
        mode=_describe_mode(settings),
        settings=settings,
        length=length,
        restarts=restarts,
        first_epoch=1,
    )


def _report_finished_run(keys: Reader, settings: Settings, *, restarts: bool) -> None:
    """Report a resume with no epochs left, which the release either `restarts` or refuses."""
    if restarts:
        span = keys.tree.place("epochs")
        keys.report(report_restart(span, "the checkpoint's run", settings.release))
        return
    message = f"the checkpoint's run of {format_count(settings.epochs, 'epoch')} is finished"
    remedy = f"to train for longer, {NEW_SCHEDULE_ADVICE}"
    keys.reject("epochs", message, remedy, proposal=Proposal(starts_new_schedule=True))


def _find_pick(
    keys: Reader,
    launch: Launch,
    settings: Settings,
    release: Release,
    images: Given[int] | None,
    classes: ClassCount,
) -> Pick | None:
    """Find what `optimizer: auto` picks, from a log or from the run's size. None if unknown."""
    if logged := launch.record(auto.CliffSide):
        return auto.make_pick(release, logged.is_long, classes.given)
    if images:
        return auto.read_pick(keys, settings, images.value, classes.given, classes.problem)
    return None


def _apply_pick(
    keys: Reader, settings: Settings, pick: Pick | None, saved: Settings | None
) -> Settings:
    """Return the settings with auto's pick, and note its rate. `saved` are a checkpoint's."""
    settings = settings._replace(pick=pick)
    if pick is None:
        return settings
    if not keys.is_blocked:
        keys.note(Rate("optimizer", pick.rate))
    if pick.optimizer not in ADAMS and settings.has_warmup:
        return _apply_written_momentum(keys, settings, saved)
    return settings


def _name_source_of_epochs(keys: Reader, launch: Launch, resume: Resume[Settings] | None) -> str:
    """Say where the number of epochs comes from: the checkpoint, an option, or the config."""
    # `before` has the first launch's own settings, which a resume of Ultralytics restores.
    if resume and "epochs" in resume.checkpoint.before:
        return "the checkpoint"
    if launch.epochs:
        return launch.epochs.source
    return size.name_source(keys, "epochs")


def _describe_mode(settings: Settings) -> str:
    """Name the optimizer and the decay, as in "AdamW by auto, linear decay"."""
    optimizer = f"{settings.effective_optimizer} by auto" if settings.pick else settings.optimizer
    return f"{optimizer}, {'cosine' if settings.cos_lr else 'linear'} decay"


def _report_unknown_batch(keys: Reader, settings: Settings) -> None:
    """Report that there is no curve since the trainer picks the batch, and say what is known."""
    summary = f"The run has {format_count(settings.epochs, 'epoch')}"
    if settings.effective_optimizer == "auto":
        summary += ", and the optimizer that auto picks depends on the number of steps"
    else:
        summary += f" of {settings.effective_optimizer}"
        if any(isinstance(fact, Rate) for fact in keys.facts):
            last_epoch = max(settings.epochs - 1 - settings.lag, 0)
            last_rate = settings.make_decay(settings.rate).at(last_epoch)
            summary += f", with a rate that decays from {format_rate(settings.rate)}"
            summary += f" to {format_rate(last_rate)}"
    written = format_number(as_number(keys.root.get("batch")) or 0)
    message = f"batch is {written}, so the trainer picks one that fills the GPU's memory. {summary}"
    remedy = (
        "for the curve, pass lrviz --batch-size N with the batch that it prints after 'AutoBatch'"
    )
    keys.report_unsupported("batch", message, remedy)


def is_restart(launch: Launch) -> bool:
    """Tell whether the launch takes a checkpoint's settings, and yet starts at the first epoch."""
    checkpoint = launch.checkpoint
    return checkpoint is not None and bool(checkpoint.saved) and checkpoint.epochs == 0


def report_restart(span: Span, run: str, release: Release) -> Problem:
    """Warn that the resume of a finished run trains all its epochs again. `run` names that run."""
    message = (
        f"{run} has finished, so {release} trains all its epochs again, "
        "from the final weights and with a new warm-up"
    )
    remedy = f"to continue with other settings, {NEW_SCHEDULE_ADVICE}"
    return unexpected_start(
        span, message, remedy, proposal=Proposal(starts_new_schedule=True), on_curve=True
    )


def _read_settings(
    keys: Reader, launch: Launch, chosen: ChosenRelease, saved: Settings | None
) -> Settings | None:
    """Read the keys that set the curve. Return None if one is unusable, which is then reported.

    `saved` are the settings of a resumed checkpoint. They replace all but the batch.
    """
    values = _read_curve_keys(keys, launch, chosen)
    batch = None if launch.epoch_length else size.read_batch(keys, launch, chosen)
    if values["epochs"] is not None and values["epochs"] < 1:
        keys.reject("epochs", f"epochs is {values['epochs']}", "set it to 1 or more")
        return None
    if None in values.values():
        return None
    if saved is None:
        return Settings(chosen.release, **values, batch=batch)
    for key, value in values.items():
        if key in keys.used or key == "epochs":
            restore_from_checkpoint(keys, key, value, getattr(saved, key), NEW_SCHEDULE_ADVICE)
    if chosen.release >= releases.RESUME_TAKES_BATCH:
        return saved._replace(batch=batch)
    return saved


def _read_curve_keys(keys: Reader, launch: Launch, chosen: ChosenRelease) -> dict[str, Any]:
    """Return the value of each key that sets the curve, but for `batch`. An unusable one is None.

    The keys that `optimizer: auto` ignores keep their defaults.
    """
    values: dict[str, Any] = {key: DEFAULTS[key] for key in _RESTORED_KEYS}
    values["optimizer"] = names.read_optimizer(keys, chosen)
    settled_keys = {"optimizer"}
    if values["optimizer"] == "auto":
        settled_keys |= {"lr0", "momentum", "warmup_bias_lr"}
    if launch.epochs:
        values["epochs"] = launch.epochs.value
        settled_keys.add("epochs")
    elif _means_default_epochs(keys.root.get("epochs", 1), chosen.release):
        settled_keys.add("epochs")
    needed = [key for key in _RESTORED_KEYS if key not in settled_keys]
    return values | read_values(keys, chosen, needed)


def _means_default_epochs(epochs: object, release: Release) -> bool:
    """Tell whether `epochs` is 0 or empty, and the release then trains for its default of 100."""
    is_unset = epochs == 0 or (epochs is None and release < releases.EMPTY_REFUSED)
    return is_unset and releases.is_during(release, releases.NO_EPOCHS_MEANS_DEFAULT)


def _apply_written_momentum(keys: Reader, settings: Settings, saved: Settings | None) -> Settings:
    """Return the settings with the config's `momentum`, or with that of a `saved` checkpoint.

    auto builds its SGD with 0.9, but the warm-up still ends at this value.
    """
    written = keys.number("momentum", DEFAULTS["momentum"])
    if written is None:
        return settings
    saved_momentum = saved.momentum if saved else None
    momentum = restore_from_checkpoint(
        keys, "momentum", written, saved_momentum, NEW_SCHEDULE_ADVICE
    )
    keys.note(Momentum("momentum", momentum))
    return settings._replace(momentum=momentum)


def _check_momentum(keys: Reader, settings: Settings) -> None:
    """Note the momentum, and report a 0 or a 1 that the optimizer crashes on."""
    keys.note(Momentum("momentum", settings.momentum))
    is_validated = settings.release < releases.ANY_MOMENTUM
    crashing_adams = ADAMS if is_validated else _ADAMS_THAT_DIVIDE_BY_ZERO
    if settings.momentum == 0 and settings.optimizer == "SGD" and is_validated:
        message = "momentum is 0, and this release's SGD needs some"
        remedy = "use a small value such as 0.01"
        proposal = Proposal({"momentum": 0.01})
        keys.reject("momentum", message, remedy, blocks=False, proposal=proposal)
    elif settings.momentum == 1 and settings.optimizer in crashing_adams:
        message = f"momentum is β1 of {settings.optimizer}, and must be below 1"
        proposal = Proposal({"momentum": 0.9})
        keys.reject("momentum", message, "0.9 is usual", blocks=False, proposal=proposal)


def _read_warmup(
    keys: Reader, settings: Settings, per_epoch: int, chosen: ChosenRelease, *, is_resumed: bool
) -> None:
    """Note the warm-up. Report one too long to draw, and releases that give another curve."""
    iterations = settings.count_warmup_iterations(per_epoch)
    if iterations and not is_resumed:
        keys.note(Warmup("warmup_epochs", iterations))
    if min(iterations // per_epoch, settings.epochs) > limits.MILESTONES:
        message = f"the warm-up is longer than the limit of {limits.MILESTONES:,} epochs"
        keys.report_unsupported("warmup_epochs", message, "it counts epochs, not steps")
    if problem := report_disagreement(settings, per_epoch, chosen.possible):
        keys.report(problem)


def _report_uncertainties(keys: Reader, launch: Launch, chosen: ChosenRelease) -> None:
    """Report what may change the curve but is decided only in the run, or by unfollowed code."""
    if hours := as_number(keys.root.get("time")):
        message = f"time is set, so the epochs are refitted to {hours:g} h as the run goes"
        remedy = "for an estimate, pass --epochs with the number that you expect"
        if launch.epochs:
            keys.report_uncertain("time", message, remedy)
        else:
            keys.report_unsupported("time", message, remedy)

    for key in ("time", "compile", "single_cls"):
        value = keys.root.get(key)
        if isinstance(value, Unfollowed):
            message = value.explain(f"lrviz assumes that `{key}` is off, because it comes")
            keys.report_uncertain(key, message, f"pass --set {key}=VALUE")

    device = keys.root.get("device")
    if isinstance(device, Unfollowed) and not (launch.gpus or device.is_one_device):
        message = device.explain("lrviz assumes one GPU, because `device` comes")
        keys.report_uncertain("device", message, "pass --gpus N", minor=True)

    if read_resume(keys.root) and not (launch.checkpoint or is_written_by_run(keys.tree.document)):
        message = "resume is set, so the checkpoint's settings replace those of this file"
        remedy = "put lrviz check before the command, and it reads them"
        keys.report_uncertain("resume", message, remedy)

    if line := chosen.traits.changed_line:
        keys.report(report_changed_code(f"line {line} of ultralytics/engine/trainer.py"))
