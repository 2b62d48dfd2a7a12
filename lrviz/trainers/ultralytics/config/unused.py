"""The keys that have no effect under this run's other settings."""

from collections.abc import Iterator

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Reader, UnusedKey
from lrviz.trainers.ultralytics.code import package
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import CLIFF
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS, DROPPED, is_written_by_run

_UNDER_AUTO = "under optimizer: auto"
_HIGHEST_USUAL_RATE = 0.1
_LOWEST_SGD_RATE = 0.005  # a lower `lr0` was probably meant for AdamW


def note_unused(keys: Reader, settings: Settings, per_epoch: int | None) -> None:
    """Note each key that the user wrote and that has no effect, with the first reason for that.

    `per_epoch` is the number of iterations in an epoch, if it is known.
    """
    document = keys.tree.document
    # A run's args.yaml and the trainer's own defaults have to keep every key.
    is_defaults_file = document.source.real_path.endswith(package.DEFAULTS_FILES)
    is_prunable = not (is_written_by_run(document) or is_defaults_file)
    noted_keys = set()
    for unused in _list_unused_keys(keys.root, settings, per_epoch):
        key = unused.key
        node = keys.root.find(key)
        if not node or key in noted_keys:
            continue
        if key in document.root.entries or node.span.source.is_override:
            is_stock = _is_stock_value(key, keys.root.get(key))
            keys.note(unused._replace(stock=is_stock, prunable=is_prunable))
            noted_keys.add(key)


def _is_stock_value(key: str, value: object) -> bool:
    """Tell whether a key has the value that the trainer itself would give it."""
    if key == "warmup_bias_lr" and value == 0:
        return True  # the trainer writes that when it resumes under auto
    return bool(value == DEFAULTS.get(key, 0))


def _propose_optimizer(lr0: object) -> Proposal | None:
    """Propose the optimizer with which this rate is usual, in place of auto. None for an odd rate.

    The biases then warm up from 0, as they do under auto.
    """
    if not (isinstance(lr0, float) and 0 < lr0 <= _HIGHEST_USUAL_RATE):
        return None
    optimizer = "AdamW" if lr0 < _LOWEST_SGD_RATE else "SGD"
    return Proposal({"optimizer": optimizer, "warmup_bias_lr": 0.0})


def _list_unused_keys(root: Node, settings: Settings, per_epoch: int | None) -> Iterator[UnusedKey]:
    """Yield each key that would have no effect, written or not. A key may come more than once."""
    has_warmup = (
        settings.count_warmup_iterations(per_epoch) > 0 if per_epoch else settings.has_warmup
    )
    yield from _list_unused_by_optimizer(root, settings, has_warmup=has_warmup)

    is_single_epoch = settings.epochs == 1 and not root.get("time")
    if is_single_epoch:
        unused_keys = ["lrf", "cos_lr"]
        if settings.release >= releases.NO_WARMUP_FLOOR:
            unused_keys.append("warmup_epochs")
        for key in unused_keys:
            yield UnusedKey(key, "in a run of one epoch", because="epochs")
    if not has_warmup:
        cause = "epochs" if is_single_epoch and settings.warmup_epochs > 0 else "warmup_epochs"
        for key in ("warmup_momentum", "warmup_bias_lr"):
            yield UnusedKey(key, "without a warm-up", because=cause)
    if settings.lrf == 1:
        instead = "for a decay, set lrf below 1"
        yield UnusedKey("cos_lr", "while lrf is 1", because="lrf", instead=instead)
    if settings.release >= DROPPED["label_smoothing"]:
        yield UnusedKey("label_smoothing", f"since {DROPPED['label_smoothing']}")


def _list_unused_by_optimizer(
    root: Node, settings: Settings, *, has_warmup: bool
) -> Iterator[UnusedKey]:
    """Yield the keys that `optimizer: auto` or an Adam ignores."""
    is_auto = settings.optimizer == "auto"
    is_adam = settings.effective_optimizer in ADAMS
    if is_auto:
        instead = "to use it, set optimizer to SGD or AdamW"
        proposal = _propose_optimizer(root.get("lr0"))
        yield UnusedKey("lr0", _UNDER_AUTO, because="optimizer", instead=instead, proposal=proposal)
        yield UnusedKey("warmup_bias_lr", _UNDER_AUTO, because="optimizer", instead=instead)
        if is_adam or not has_warmup:
            yield UnusedKey("momentum", _UNDER_AUTO, because="optimizer", instead=instead)
    if is_adam:
        if is_auto:
            reason = _UNDER_AUTO
            instead = f"up to {CLIFF:,} steps auto picks AdamW, whose momentum has no warm-up"
        else:
            reason = f"under {settings.effective_optimizer}"
            instead = f"{settings.effective_optimizer} has no warm-up of its momentum"
        yield UnusedKey("warmup_momentum", reason, because="optimizer", instead=instead)
