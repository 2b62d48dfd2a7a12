"""The keys that this run's settings make dead."""

from collections.abc import Iterator

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Reader, UnusedKey
from lrviz.trainers.ultralytics.code import package
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.auto import CLIFF
from lrviz.trainers.ultralytics.curve import Settings
from lrviz.trainers.ultralytics.vocabulary import ADAMS, DEFAULTS, DROPPED, is_record

_AUTO = "under optimizer: auto"
_NAME_ONE = "to use it, set optimizer to SGD or AdamW"


def note_unused(keys: Reader, settings: Settings, length: int | None) -> None:
    """Of two reasons for one key, the first is given."""
    document, seen = keys.tree.document, set()
    # A record of a run and the trainer's own defaults have to keep every key.
    must_stay = is_record(document) or document.source.real_path.endswith(package.DEFAULTS_FILES)
    for dead in _dead(keys.root, settings, length):
        key, node = dead.key, keys.root.find(dead.key)
        is_written = node and (key in document.root.entries or node.span.source.is_override)
        if is_written and key not in seen:
            # The trainer itself writes a warmup_bias_lr of 0 when it resumes under auto.
            stock = (DEFAULTS[key], 0) if key == "warmup_bias_lr" else (DEFAULTS.get(key, 0),)
            keys.note(dead._replace(stock=keys.root.get(key) in stock, prunable=not must_stay))
        seen.add(key)


def _suited_to(lr0: object) -> Proposal | None:
    """The optimizer with which such a rate is usual. The biases warm up from 0, as under auto."""
    if not (isinstance(lr0, float) and 0 < lr0 <= 0.1):
        return None
    return Proposal({"optimizer": "AdamW" if lr0 < 0.005 else "SGD", "warmup_bias_lr": 0.0})


def _dead(root: Node, settings: Settings, length: int | None) -> Iterator[UnusedKey]:
    is_auto, is_adam = settings.optimizer == "auto", settings.chosen in ADAMS
    has_warmup = settings.warmup(length) > 0 if length else settings.has_warmup
    is_single = settings.epochs == 1 and not root.get("time")

    if is_auto:
        yield UnusedKey("lr0", _AUTO, "optimizer", _NAME_ONE, proposal=_suited_to(root.get("lr0")))
        yield UnusedKey("warmup_bias_lr", _AUTO, "optimizer", _NAME_ONE)
        if is_adam or not has_warmup:
            yield UnusedKey("momentum", _AUTO, "optimizer", _NAME_ONE)
    if is_adam:
        instead = f"{settings.chosen} has no warm-up of its momentum"
        if is_auto:
            instead = f"up to {CLIFF:,} steps auto picks AdamW, whose momentum has no warm-up"
        reason = _AUTO if is_auto else f"under {settings.chosen}"
        yield UnusedKey("warmup_momentum", reason, "optimizer", instead)
    if is_single:
        has_floor = settings.release < releases.NO_WARMUP_FLOOR
        for key in ("lrf", "cos_lr") if has_floor else ("lrf", "cos_lr", "warmup_epochs"):
            yield UnusedKey(key, "in a run of one epoch", "epochs")
    if not has_warmup:
        because = "epochs" if is_single and settings.warmup_epochs > 0 else "warmup_epochs"
        for key in ("warmup_momentum", "warmup_bias_lr"):
            yield UnusedKey(key, "without a warm-up", because)
    if settings.lrf == 1:
        yield UnusedKey("cos_lr", "while lrf is 1", "lrf", "for a decay, set lrf below 1")
    if settings.release >= DROPPED["label_smoothing"]:
        yield UnusedKey("label_smoothing", f"since {DROPPED['label_smoothing']}")
