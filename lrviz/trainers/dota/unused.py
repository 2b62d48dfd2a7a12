"""The keys that a script does not know, or that have no effect on this run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lrviz.trainers.common import Ignored, Stranger, nearest
from lrviz.trainers.dota.checkouts import DEFAULTS
from lrviz.trainers.dota.vocabulary import (
    ALTERNATE,
    NEVER_READ,
    SCHEDULE_KEYS,
    SECTION,
    SYNONYMS,
    TRAIN_KEYS,
    key,
)

if TYPE_CHECKING:
    from lrviz.trainers.dota.run import DotaRun

_STOCK = {"warmup_lr": (0.00005, 0.001), "warmup_step": (250, 1000, 4000), "lr_factor": (0.1,)}


def find_strangers(run: DotaRun) -> None:
    checkout = run.code.checkout if run.code else None
    found: dict[str, Stranger] = {}
    train = run.root.find(SECTION)
    if train is None:  # a section in the wrong case is the cause of all that follows
        run.keys.blocking += (name for name in run.root.entries if name.upper() == SECTION)
    for name in train.value if train and isinstance(train.value, dict) else ():
        if name in TRAIN_KEYS:
            continue
        meant = SYNONYMS.get(name.lower()) or nearest(name, TRAIN_KEYS)
        meant = "gpus" if name == "gpus" else meant and key(meant)
        read = checkout.reads(SECTION, name) if checkout else run.script.relative and not meant
        if read or not (checkout or meant):
            run.fork_keys.append(key(name))
        if not read:
            found[key(name)] = Stranger(key(name), meant, proven=bool(checkout) and not meant)
    for section in ("default", "network", "dataset", "TEST"):
        for name in SCHEDULE_KEYS:
            if run.root.find(f"{section}.{name}") and not (
                checkout and checkout.reads(section, name)
            ):
                found[f"{section}.{name}"] = Stranger(f"{section}.{name}", key(name))
    for stranger in checkout.unnamed_keys(run.root, DEFAULTS) if checkout else ():
        if "." in stranger.key:
            found.setdefault(stranger.key, stranger._replace(stock=stranger.key in NEVER_READ))
    run.strangers += found.values()


def find_ignored(run: DotaRun) -> None:
    def ignore(name: str, reason: str, because: str, instead: str) -> None:
        stock = run.root.get(key(name)) in _STOCK.get(name, ())
        run.ignored.append(Ignored(key(name), reason, because, instead, stock=stock))

    if not run.root.get(key("warmup")):
        for name in ("warmup_lr", "warmup_step"):
            ignore(name, "while warmup is off", key("warmup"), "write warmup: true to use it")
    if run.script.fixed_factor:
        ignore("lr_factor", f"in the {run.script.title}", "symbol", "it always decays by 0.1")
    if run.script is ALTERNATE:
        for name in ("lr", "lr_step", "begin_epoch", "end_epoch"):
            ignore(name, "in alternate training", key("ALTERNATE"), "each stage has its own")
    if not (run.code or run.may_be_fork or run.script.relative):
        run.ignored += (
            Ignored(name, "in any upstream script", stock=True, certain=False)
            for name in (*NEVER_READ, *run.script.never_read)
        )
