"""What differs between revisions of OpenPCDet, and which one a checkout holds."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from lrviz.errors import LrvizError
from lrviz.trainers.common import Basis, Launch, Tree
from lrviz.trainers.openpcdet.vocabulary import BASE, COSINE, KNOWN, SECTION, meant_by
from lrviz.words import listed
from lrviz.workspace.checkout import Checkout, remembered

_LOOP = "tools/train_utils/train_utils.py"
_BUILDERS = "tools/train_utils/optimization/__init__.py"
_SCHEDULES = "tools/train_utils/optimization/learning_schedules_fastai.py"


class Version(NamedTuple):
    label: str
    resumes_mid_epoch: bool = True  # since 97a4e42
    has_amp: bool = True
    has_betas: bool = True  # since 4dc1849
    has_cosine: bool = True  # since 8a64de5
    crashes_stepped: bool = True  # 8a64de5 too: the loop hands every scheduler the epoch


NEWEST = Version("8cacccec of April 2024")
_SPRING_2023 = Version("c5dfdd7 of May 2023", has_cosine=False, crashes_stepped=False)
_EARLY_2023 = _SPRING_2023._replace(label="ad9c25c of April 2023", has_betas=False)
_LATE_2022 = _EARLY_2023._replace(label="97a4e42 of August 2022", has_amp=False)
V0_5_2 = _LATE_2022._replace(label="v0.5.2", resumes_mid_epoch=False)
_NAMED = {
    **{tag: V0_5_2._replace(label=f"v{tag}") for tag in ("0.3.0", "0.5.0", "0.5.2")},
    "97a4e42": _LATE_2022,
    "ad9c25c": _EARLY_2023,
    "c5dfdd7": _SPRING_2023,
    "8a64de5": NEWEST._replace(label="8a64de5 of May 2023"),
    **dict.fromkeys(("8caccce", "0.6.0", "master", "head"), NEWEST),
}

# Checksums of upstream's definitions, at every revision since v0.3.0: see Checkout.fingerprints.
_STOCK_CODE = {
    "build_optimizer": {0xB674F9F0, 0xBE384C44, 0xEDDD5E28},
    "build_scheduler": {0x977B1336, 0xCD73082F},
    "LRSchedulerStep": {0x710AF2F6, 0xD4E7D218},
    "annealing_cos": {0x70DCB419},
    "OneCycle": {0x2586C748},
    "linear_warmup": {0xC19C1E1D},
    "CosineAnnealing": {0x1D2B23E3},
}


class Code(NamedTuple):
    """The code that will run a config, as far as lrviz can tell."""

    version: Version
    label: str  # and how it was chosen
    checkout: Checkout | None
    is_named: bool  # by the user, or by a log
    is_read: bool  # the version is the checkout's own
    fork_keys: list[str]  # in OPTIMIZATION: those that upstream lacks and this code may read
    scheduler_keys: list[str]  # those of them that may choose another schedule

    @property
    def basis(self) -> Basis:
        return Basis.PROVEN if self.is_read else Basis.STOCK

    @property
    def is_unseen_fork(self) -> bool:
        """Whether code that lrviz was not shown evidently builds the optimizer's scheduler."""
        return bool(self.scheduler_keys) and not (self.checkout or self.is_named)

    @property
    def mends_warmup(self) -> bool:
        """Whether a fork has rewritten the line on which LR_WARMUP crashes."""
        builders = self.checkout.text(_BUILDERS) if self.checkout and self.is_read else ""
        return bool(builders) and not re.search(r"(?m)^[^#\n]*len\(total_iters_each", builders)


def code_for(tree: Tree, launch: Launch) -> Code:
    checkout = launch.checkouts.around(tree.document.source.path, is_checkout)
    named = launch.trainer_version
    own = version_of(checkout) if checkout and not named else None
    if named:
        version = version_named(named.value)
        label = version.label
    elif own:
        version, label = own, f"this checkout, {describe(own)}"
    else:
        version, label = NEWEST, f"{NEWEST.label}, the newest known"
    section = tree.root.get(SECTION)
    extra = {
        name: value
        for name, value in (section.items() if isinstance(section, dict) else ())
        if name not in (*KNOWN, BASE) and _may_read(checkout, name)
    }
    schedulers = [
        name
        for name, value in extra.items()
        if re.search("SCHED|POLICY", name.upper()) and value not in (None, "None")
    ]
    return Code(version, label, checkout, bool(named), bool(own), list(extra), schedulers)


def _may_read(checkout: Checkout | None, name: str) -> bool:
    if checkout is None:
        return not meant_by(name)
    # Lower-case names such as `lr` occur in any code, so they prove nothing.
    return checkout.names(name) and (name.isupper() or not meant_by(name))


def version_named(name: str) -> Version:
    spelling = name.lower().removeprefix("v")
    if found := _NAMED.get(spelling[:7]) or _NAMED.get(f"{spelling}.0"):
        return found
    raise LrvizError(
        f"'{name}' is not a version of OpenPCDet that lrviz knows",
        f"use {listed(_NAMED, 'or')}, or leave the option out inside a checkout",
    )


def is_checkout(folder: Path) -> bool:
    return (folder / "tools/train_utils").is_dir() or (
        (folder / "pcdet").is_dir() and (folder / "tools").is_dir()
    )


@remembered
def version_of(checkout: Checkout) -> Version | None:
    loop = checkout.text(_LOOP)
    if not loop:
        return None
    return Version(
        "",
        resumes_mid_epoch="start_it" in loop,
        has_amp=checkout.names("USE_AMP"),
        has_betas=checkout.names("BETAS"),
        has_cosine=checkout.names(COSINE),
        crashes_stepped=bool(re.search(r"^[^#\n]*scheduler\.step\([^,)]+,", loop, re.MULTILINE))
        and not re.search(r"^[^#\n]*scheduler\.step\([^,)]*\)", loop, re.MULTILINE),
    )


def describe(version: Version) -> str:
    twins = (known.label for known in reversed(_NAMED.values()) if known[1:] == version[1:])
    return next((f"behaves as {label}" for label in twins), "a fork")


def changed_definitions(checkout: Checkout, definitions: tuple[str, ...]) -> list[str]:
    """The definitions behind a schedule that differ from all of upstream's."""
    found = checkout.fingerprints(_BUILDERS) | checkout.fingerprints(_SCHEDULES)
    needed = ("build_optimizer", "build_scheduler", *definitions)
    return [name for name in needed if found.get(name) not in _STOCK_CODE[name]]


def fork_reads(checkout: Checkout, name: str, version: Version) -> bool:
    """Whether the code names a key elsewhere than upstream does, or more often."""
    twice = {"DIV_FACTOR", *(("MOMS", "PCT_START") if version.has_cosine else ())}
    upstream = {_BUILDERS: 1 + (name in twice), _LOOP: int(name == "WARMUP_EPOCH")}
    stock = sum(min(most, checkout.text(file).count(name)) for file, most in upstream.items())
    return checkout.words("")[name.encode()] > stock
