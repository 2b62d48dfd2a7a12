"""What differs between revisions of OpenPCDet, and which one a checkout holds."""

import ast
from pathlib import Path
from typing import NamedTuple, TypeGuard

from lrviz.errors import LrvizError
from lrviz.trainers.openpcdet.vocabulary import COSINE
from lrviz.words import join_words
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember

LOOP = "tools/train_utils/train_utils.py"
BUILDERS = "tools/train_utils/optimization/__init__.py"
_SHORT_HASH = 7  # characters of a commit's name


class Version(NamedTuple):
    """What one revision of OpenPCDet can do. The defaults are those of the newest."""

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


def look_up_version(name: str) -> Version | None:
    """Find the version for a tag, a commit, or a package's version such as "0.6.0+8caccce"."""
    release, _, commit = name.lower().removeprefix("v").partition("+")
    # A commit alone has no "+", so it is in `release`. A tag may lack its final ".0".
    for spelling in (commit[:_SHORT_HASH], release[:_SHORT_HASH], f"{release}.0"):
        if spelling in _NAMED:
            return _NAMED[spelling]
    return None


def parse_version(name: str) -> Version:
    """Return the version that a tag or a commit names. Raise LrvizError if it is not known."""
    if version := look_up_version(name):
        return version
    raise LrvizError(
        f"'{name}' is not a version of OpenPCDet that lrviz knows",
        f"use {join_words(_NAMED, 'or')}, or leave the option out inside a checkout",
    )


def is_checkout(folder: Path) -> bool:
    """Tell whether a folder is the root of a checkout of OpenPCDet, or of a fork."""
    if (folder / "tools/train_utils").is_dir():
        return True
    return (folder / "pcdet").is_dir() and (folder / "tools").is_dir()


@remember
def read_version(checkout: Checkout) -> Version | None:
    """Read from a checkout's code what it can do. Return None if it lacks the training loop."""
    from lrviz.workspace import syntax  # only a checkout needs it

    loop = list(syntax.nodes_in(syntax.parse_statements(checkout, LOOP)))
    if not loop:
        return None
    argument_counts = [len(node.args) for node in loop if _steps_scheduler(node)]
    return Version(
        label="",
        resumes_mid_epoch=_skips_batches(loop),
        has_amp=checkout.names("USE_AMP"),
        has_betas=checkout.names("BETAS"),
        has_cosine=checkout.names(COSINE),
        # Every call of scheduler.step() passes the epoch after the iteration.
        crashes_stepped=bool(argument_counts) and min(argument_counts) > 1,
    )


def _steps_scheduler(node: ast.AST) -> TypeGuard[ast.Call]:
    """Tell whether a node is a call such as `lr_scheduler.step(…)`."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)):
        return False
    return node.func.attr == "step" and ast.unparse(node.func.value).endswith("scheduler")


def _skips_batches(loop: list[ast.AST]) -> bool:
    """Tell from the syntax nodes of a training loop whether it resumes in the middle of an epoch.

    It does if a range starts at a remainder, such as `start_it = accumulated_iter % length`.
    """
    remainders = set()
    starts = set()
    for node in loop:
        match node:
            case ast.Assign([ast.Name(name)], ast.BinOp(op=ast.Mod())):
                remainders.add(name)
            case ast.Call(ast.Name("range"), [ast.Name(name), _, *_]):
                starts.add(name)
    return bool(remainders & starts)


@remember
def list_optimizers(checkout: Checkout) -> set[str]:
    """List every string in the file that builds the optimizers. Their names are among them."""
    from lrviz.workspace import syntax

    nodes = syntax.nodes_in(syntax.parse_statements(checkout, BUILDERS))
    return {
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def describe(version: Version) -> str:
    """Say which named version of OpenPCDet behaves as a checkout's does, or return "a fork"."""
    for named in reversed(_NAMED.values()):
        if named._replace(label=version.label) == version:
            return f"behaves as {named.label}"
    return "a fork"


@remember
def fork_reads(checkout: Checkout, name: str, version: Version) -> bool:
    """Tell whether a checkout names a stock key in another file than upstream, or more often."""
    named_twice = {"DIV_FACTOR", "MOMS", "PCT_START"} if version.has_cosine else {"DIV_FACTOR"}
    upstream_mentions = {
        BUILDERS: 2 if name in named_twice else 1,
        LOOP: 1 if name == "WARMUP_EPOCH" else 0,
    }
    expected = 0
    for file, most in upstream_mentions.items():
        expected += min(most, checkout.text(file).count(name))
    return checkout.words("")[name.encode()] > expected
