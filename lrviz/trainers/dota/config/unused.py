"""The keys that a script does not know, or that have no effect on this run."""

from lrviz.trainers.common import OtherCode, Reader, UnknownKey, UnusedKey
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.config.scripts import ALTERNATE, FCIS, DotaScript
from lrviz.trainers.dota.vocabulary import NEVER_READ, SCHEDULE_KEYS, SECTION, TRAIN_KEYS, key
from lrviz.words import find_intended_name, shorten

# What other trainers call the same things.
_SYNONYMS = {
    "weight_decay": "wd",
    "learning_rate": "lr",
    "base_lr": "lr",
    "lr_decay": "lr_factor",
    "gamma": "lr_factor",
    "milestones": "lr_step",
    "epochs": "end_epoch",
    "num_epoch": "end_epoch",
    "start_epoch": "begin_epoch",
    "warmup_iters": "warmup_step",
    "batch_size": "BATCH_IMAGES",
}
# The values in the configs that upstream ships.
_STOCK = {"warmup_lr": (0.00005, 0.001), "warmup_step": (250, 1000, 4000), "lr_factor": (0.1,)}


def note_unknown_keys(keys: Reader, script: DotaScript, traits: Traits) -> None:
    """Note the keys inside a config's sections that the trainer does not know."""
    train = keys.root.find(SECTION)
    train_keys = train.value if train and isinstance(train.value, dict) else ()
    unknown_by_key: dict[str, UnknownKey] = {}
    for name in train_keys:
        if name in TRAIN_KEYS or traits.reads_key(SECTION, name):
            continue
        intended = _find_intended_key(name)
        if not (traits.is_read or intended):
            if script is FCIS:  # it has further keys of its own
                continue
            keys.note(
                OtherCode(f"it has {shorten(name)}, which the original trainer does not have")
            )
        is_proven = traits.is_read and not intended
        unknown_by_key[key(name)] = UnknownKey(key(name), intended, proven=is_proven)
    for section in ("default", "network", "dataset", "TEST"):
        for name in SCHEDULE_KEYS:
            misplaced = f"{section}.{name}"
            if keys.root.find(misplaced) and not traits.reads_key(section, name):
                unknown_by_key[misplaced] = UnknownKey(misplaced, key(name))
    for unnamed, similar in traits.find_unnamed_keys(keys.root):
        if "." in unnamed:  # a top-level key has a rule of its own
            unknown = UnknownKey(unnamed, similar, proven=True, stock=unnamed in NEVER_READ)
            unknown_by_key.setdefault(unnamed, unknown)
    keys.note(*unknown_by_key.values())


def _find_intended_key(name: str) -> str:
    """Return the dotted key that an unknown name under TRAIN probably stands for, or ""."""
    if name == "gpus":  # it belongs at the top level
        return name
    similar = _SYNONYMS.get(name.lower()) or find_intended_name(name, TRAIN_KEYS)
    return key(similar) if similar else ""


def note_unused(keys: Reader, name: str, reason: str, because: str, instead: str) -> None:
    """Note that the key `name` under TRAIN has no effect.

    `reason` completes "KEY has no effect …", and `because` is the dotted key that makes it so.
    `instead` is the remedy. If that is "", the finding is only a note.
    """
    is_as_shipped = keys.root.get(key(name)) in _STOCK.get(name, ())
    keys.note(
        UnusedKey(key(name), reason, because, instead, stock=is_as_shipped, certain=bool(instead))
    )


def note_unused_keys(keys: Reader, script: DotaScript, traits: Traits, is_resumed: bool) -> None:
    """Note the known keys that have no effect on this run, whether the config has them or not."""
    if not keys.root.get(key("warmup")):
        instead = "" if is_resumed else "write warmup: true to use it"  # a resume would replay it
        for name in ("warmup_lr", "warmup_step"):
            note_unused(keys, name, "while warmup is off", key("warmup"), instead)
    if script is ALTERNATE:
        instead = "each stage has its own"
        for name in ("lr", "lr_step", "begin_epoch", "end_epoch"):
            note_unused(keys, name, "in alternate training", key("ALTERNATE"), instead)
    is_fork = script is FCIS or any(isinstance(fact, OtherCode) for fact in keys.facts)
    if not (traits.is_read or is_fork):
        for name in (*NEVER_READ, *script.never_read):
            keys.note(UnusedKey(name, "in any of the original scripts", stock=True, certain=False))
