"""What differs between revisions of OpenPCDet, and which one a checkout holds."""

import ast
from pathlib import Path
from typing import NamedTuple, TypeGuard

from lrviz.errors import LrvizError
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.words import join_words
from lrviz.workspace import syntax
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered

LOOP = "tools/train_utils/train_utils.py"
BUILDERS = "tools/train_utils/optimization/__init__.py"


class Version(NamedTuple):
    label: str
    resumes_mid_epoch: bool = True  # since 97a4e42
    has_amp: bool = True
    has_betas: bool = True  # since 4dc1849
    has_cosine: bool = True  # since 8a64de5
    crashes_stepped: bool = True  # 8a64de5 too: the loop hands every scheduler the epoch
    is_span: bool = False  # the name stands for code from before that commit too


class StartedPcdetScript(NamedTuple):
    """A record of a launch that has a command: how it starts its script."""

    path: str
    root: Path  # of the checkout
    words: tuple[str, ...] | None
    variables: tuple[tuple[str, str], ...]
    cfg_file: str
    visible_gpus: int | None = None  # on one machine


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
    "0.6.0": NEWEST._replace(label="0.6.0, any revision since September 2022", is_span=True),
    **dict.fromkeys(("8caccce", "master", "head"), NEWEST),
}


def known(name: str) -> Version | None:
    """A tag, a commit, or what an installed package calls itself: 0.6.0+8caccce."""
    release, _, commit = name.lower().removeprefix("v").partition("+")
    return _NAMED.get(commit[:7]) or _NAMED.get(release[:7]) or _NAMED.get(f"{release}.0")


def version_named(name: str) -> Version:
    if found := known(name):
        return found
    raise LrvizError(
        f"'{name}' is not a version of OpenPCDet that lrviz knows",
        f"use {join_words(_NAMED, 'or')}, or leave the option out inside a checkout",
    )


def is_checkout(folder: Path) -> bool:
    return (folder / "tools/train_utils").is_dir() or (
        (folder / "pcdet").is_dir() and (folder / "tools").is_dir()
    )


@remembered
def version_of(checkout: Checkout) -> Version | None:
    loop = list(syntax.nodes_in(syntax.statements(checkout, LOOP)))
    if not loop:
        return None
    steps = [len(node.args) for node in loop if _steps_scheduler(node)]
    return Version(
        "",
        resumes_mid_epoch=_skips_batches(loop),
        has_amp=checkout.names("USE_AMP"),
        has_betas=checkout.names("BETAS"),
        has_cosine=checkout.names(COSINE),
        crashes_stepped=bool(steps) and min(steps) > 1,
    )


def _steps_scheduler(node: ast.AST) -> TypeGuard[ast.Call]:
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    return node.func.attr == "step" and ast.unparse(node.func.value).endswith("scheduler")


def _skips_batches(loop: list[ast.AST]) -> bool:
    """Tell whether a range starts at a remainder, as `start_it = accumulated_iter % length` is."""
    remainders, starts = set(), set()
    for node in loop:
        match node:
            case ast.Assign([ast.Name(name)], ast.BinOp(op=ast.Mod())):
                remainders.add(name)
            case ast.Call(ast.Name("range"), [ast.Name(name), _, *_]):
                starts.add(name)
    return bool(remainders & starts)


@remembered
def list_optimizers(checkout: Checkout) -> set[str]:
    """List the texts in the builders, among which are the names of the optimizers."""
    nodes = syntax.nodes_in(syntax.statements(checkout, BUILDERS))
    return {
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def describe(version: Version) -> str:
    twins = (known.label for known in reversed(_NAMED.values()) if known[1:] == version[1:])
    return next((f"behaves as {label}" for label in twins), "a fork")


@remembered
def fork_reads(checkout: Checkout, name: str, version: Version) -> bool:
    """Whether the code names a key elsewhere than upstream does, or more often."""
    twice = {"DIV_FACTOR", *(("MOMS", "PCT_START") if version.has_cosine else ())}
    upstream = {BUILDERS: 1 + (name in twice), LOOP: int(name == "WARMUP_EPOCH")}
    stock = sum(min(most, checkout.text(file).count(name)) for file, most in upstream.items())
    return checkout.words("")[name.encode()] > stock
