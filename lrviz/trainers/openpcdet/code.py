"""The code that will run a config, as far as the options, the checkout and the keys tell."""

import re
from typing import NamedTuple

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Basis, Launch, Origin, Tree
from lrviz.trainers.openpcdet import versions
from lrviz.trainers.openpcdet.versions import BUILDERS, LOADERS, LOOP, NEWEST, Version
from lrviz.trainers.openpcdet.vocabulary import BASE, COSINE, KNOWN, SECTION, meant_by
from lrviz.words import listed, shortened
from lrviz.workspace.checkout import Checkout, remembered

# What a sub-section may leave to one above it, under these names.
_SHARED = {
    "NUM_EPOCHS": ("NUM_EPOCHS",),
    "BATCH_SIZE_PER_GPU": ("BATCH_SIZE_PER_GPU", "LD_BATCH_SIZE_PER_GPU"),
}


class Code(NamedTuple):
    version: Version
    label: str  # and how it was chosen
    checkout: Checkout | None
    is_named: bool  # by the user, or by a log
    is_read: bool  # the version is the checkout's own
    section: str  # the dotted key that holds the optimizer
    subsections: list[str]  # of OPTIMIZATION, each with an optimizer of its own
    inherited: dict[str, str]  # the keys that stand above the section
    fork_keys: list[str]  # in the section: those that upstream lacks and this code may read
    scheduler_keys: list[str]  # those of them that may choose another schedule

    def key(self, name: str) -> str:
        return self.inherited.get(name, f"{self.section}.{name}")

    @property
    def basis(self) -> Basis:
        return Basis.PROVEN if self.is_read else Basis.STOCK

    def _text(self, name: str) -> str:
        return _uncommented(self.checkout, name) if self.checkout and self.is_read else ""

    def builds(self, optimizer: str) -> bool:
        """Whether this code has one of the optimizers that lrviz knows."""
        if self.checkout and self._text(BUILDERS):
            return self.checkout.names(optimizer)
        return optimizer != COSINE or self.version.has_cosine

    @property
    def mends_warmup(self) -> bool:
        """Whether a fork has rewritten the line on which LR_WARMUP crashes."""
        builders = self._text(BUILDERS)
        return bool(builders) and "len(total_iters_each" not in builders

    @property
    def odd_steps(self) -> list[str]:
        """The loop's steps of the scheduler that do not pass it the iteration count."""
        steps = re.findall(r"scheduler\.step\([^()\n]*\)?", self._text(LOOP))
        plain = [step for step in steps if re.match(r"[\w.]+\((\w*_)?it(er)?\w* *[,)]", step)]
        return [] if plain else steps[:1]

    @property
    def drops_last(self) -> bool | None:
        if not (self.checkout and re.search("drop_last *= *[^F ]", self._text(LOADERS))):
            return False
        from lrviz.trainers.openpcdet.scripts import drops_last

        return drops_last(self.checkout)

    @property
    def has_other_scripts(self) -> bool:
        return bool(self.checkout and self.is_read and _has_other_scripts(self.checkout))

    def does_without(self, name: str) -> bool:
        """Whether a checkout that holds the builders lacks this key, or has a default for it."""
        if not (self.checkout and self._text(BUILDERS)):
            return False
        return not self.checkout.names(name) or _has_default(self.checkout, name)


@remembered
def _uncommented(checkout: Checkout, name: str) -> str:
    return re.sub(r"#.*", "", checkout.text(name))


@remembered
def _has_default(checkout: Checkout, name: str) -> bool:
    optional = re.compile(rb"(get\(|attr\(\w+, *)['\"]%b['\"]" % name.encode())
    return any(map(optional.search, checkout.code.values()))


@remembered
def _has_other_scripts(checkout: Checkout) -> bool:
    """Whether any script sizes its scheduler otherwise than upstream's does."""
    sized = re.compile(rb"total_iters_each_epoch *=(?! *len\(train_loader\) *,)")
    return any(map(sized.search, versions.scripts_in(checkout).values()))


def code_for(tree: Tree, launch: Launch) -> Code:
    checkout = launch.checkouts.around(tree.document.source.path, versions.is_checkout)
    given = launch.trainer_version
    is_named = given is not None and given.origin is not Origin.DISK
    own = versions.version_of(checkout) if checkout and not is_named else None
    if own:
        version, label = own, f"this checkout, {versions.describe(own)}"
    elif given and (is_named or versions.known(given.value)):
        version = versions.version_named(given.value)
        label = version.label
    else:
        version, label = NEWEST, f"{NEWEST.label}, the newest known"
    subsections = _subsections(tree.root)
    section = _chosen(tree.root, subsections, launch.section)
    node = tree.root.find(section)
    entries = node.value if node and isinstance(node.value, dict) else {}
    extra = [name for name in entries if name not in (*KNOWN, BASE) and _may_read(checkout, name)]
    schedulers = [
        name
        for name in extra
        if re.search("SCHED|POLICY", name.upper()) and entries[name].value not in (None, "None")
    ]
    places = (section, subsections, _inherited(tree.root, section))
    return Code(version, label, checkout, is_named, bool(own), *places, extra, schedulers)


def _subsections(root: Node) -> list[str]:
    section = root.find(SECTION)
    keys = (key for key, _ in section.walk()) if section else ()
    return [key.removesuffix(".OPTIMIZER") for key in keys if key.endswith(".OPTIMIZER")]


def _chosen(root: Node, subsections: list[str], asked: str) -> str:
    """OPTIMIZATION, unless --section picks another, or the only optimizer stands in one."""
    if not asked or asked == SECTION:
        is_sole = len(subsections) == 1 and not root.find(f"{SECTION}.OPTIMIZER")
        return f"{SECTION}.{subsections[0]}" if is_sole else SECTION
    whole = [f"{SECTION}.{name}" for name in subsections]
    matching = [name for name in whole if f".{asked}." in f".{name}."]
    if len(matching) == 1:
        return matching[0]
    remedy = f"use {listed(subsections, 'or')}" if subsections else "this config has one optimizer"
    raise LrvizError(f"--section {shortened(asked)} does not name one optimizer's section", remedy)


def _inherited(root: Node, section: str) -> dict[str, str]:
    parts = section.split(".")
    above = [".".join(parts[:depth]) for depth in range(len(parts), 0, -1) if len(parts) > 1]
    found = {}
    for name, spellings in _SHARED.items():
        candidates = (f"{place}.{spelling}" for place in above for spelling in spellings)
        if key := next(filter(root.find, candidates), None):
            found[name] = key
    return found


def _may_read(checkout: Checkout | None, name: str) -> bool:
    if checkout is None:
        return not meant_by(name)
    # Lower-case names such as `lr` occur in any code, so they prove nothing.
    return checkout.names(name) and (name.isupper() or not meant_by(name))
