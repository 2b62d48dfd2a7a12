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
_STOCK = {"warmup_lr": (0.00005, 0.001), "warmup_step": (250, 1000, 4000), "lr_factor": (0.1,)}


def note_unknown_keys(keys: Reader, script: DotaScript, traits: Traits) -> None:
    train = keys.root.find(SECTION)
    found: dict[str, UnknownKey] = {}
    for name in train.value if train and isinstance(train.value, dict) else ():
        if name in TRAIN_KEYS or traits.reads_key(SECTION, name):
            continue
        similar = _SYNONYMS.get(name.lower()) or find_intended_name(name, TRAIN_KEYS)
        meant = "gpus" if name == "gpus" else similar and key(similar)
        if not (traits.is_read or meant):
            if script is FCIS:  # it has further keys of its own
                continue
            keys.note(OtherCode(f"it has {shorten(name)}, a key that upstream lacks"))
        found[key(name)] = UnknownKey(key(name), meant, proven=traits.is_read and not meant)
    for section in ("default", "network", "dataset", "TEST"):
        for name in SCHEDULE_KEYS:
            astray = f"{section}.{name}"
            if keys.root.find(astray) and not traits.reads_key(section, name):
                found[astray] = UnknownKey(astray, key(name))
    for name, meant in traits.find_unnamed_keys(keys.root):
        if "." in name:
            found.setdefault(name, UnknownKey(name, meant, proven=True, stock=name in NEVER_READ))
    keys.note(*found.values())


def note_unused(keys: Reader, name: str, reason: str, because: str, instead: str) -> None:
    """With nothing to do `instead`, it is only a note."""
    stock = keys.root.get(key(name)) in _STOCK.get(name, ())
    keys.note(UnusedKey(key(name), reason, because, instead, stock=stock, certain=bool(instead)))


def note_unused_keys(keys: Reader, script: DotaScript, traits: Traits, is_resumed: bool) -> None:
    for name in () if keys.root.get(key("warmup")) else ("warmup_lr", "warmup_step"):
        instead = "" if is_resumed else "write warmup: true to use it"  # a resume would replay it
        note_unused(keys, name, "while warmup is off", key("warmup"), instead)
    for name in ("lr", "lr_step", "begin_epoch", "end_epoch") if script is ALTERNATE else ():
        note_unused(keys, name, "in alternate training", key("ALTERNATE"), "each stage has its own")
    is_fork = script is FCIS or any(isinstance(fact, OtherCode) for fact in keys.facts)
    for name in () if traits.is_read or is_fork else (*NEVER_READ, *script.never_read):
        keys.note(UnusedKey(name, "in any upstream script", stock=True, certain=False))
