"""Which script trains a config, and how a launch starts it."""

import os
import re
from collections.abc import Set
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Origin, value_of
from lrviz.trainers.openpcdet.code.following import LaunchInputs, OpenPcdetInvocation, name_word
from lrviz.trainers.openpcdet.code.training import PcdetTraining
from lrviz.trainers.openpcdet.code.versions import StartedPcdetScript
from lrviz.trainers.openpcdet.vocabulary import MERGED, key
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remembered

_MAIN = "tools/train.py"
# Only a hint of which files are worth following.
_MAY_TRAIN = re.compile(r"(?i)scheduler|train_model|\.backward\(")
_RECENT_TORCH = "2.0.0"


def list_scripts(checkout: Checkout) -> list[str]:
    """List the scripts that may train, the likeliest first."""
    return [name for name, _ in _read_scripts(checkout)]


@remembered
def _read_scripts(checkout: Checkout) -> list[tuple[str, frozenset[str]]]:
    """Give each with the words in it."""
    found = []
    for path in (*checkout.root.glob("tools/*.py"), *checkout.root.glob("*.py")):
        name = path.relative_to(checkout.root).as_posix()
        text = checkout.text(name)
        if name == _MAIN or _MAY_TRAIN.search(text):
            found.append((name, frozenset(re.findall(r"\w+", text))))
    return sorted(found, key=lambda script: (script[0] != _MAIN, len(script[0]), script[0]))


def find_rival(checkout: Checkout, followed: str, fork_keys: Set[str]) -> str | None:
    """Find the script that names most of those keys of a config which the followed one does not."""
    scripts = dict(_read_scripts(checkout))
    own = next(
        (words for name, words in scripts.items() if Path(name).name == followed), frozenset[str]()
    )
    counts = {name: len((fork_keys - own) & words) for name, words in scripts.items()}
    return max((name for name in counts if counts[name]), key=counts.__getitem__, default=None)


def follow_script(
    checkout: Checkout, name: str, config: Node, launch: Launch
) -> PcdetTraining | None:
    """Follow one of a checkout's scripts, as it would be started with only --cfg_file."""
    script = os.path.relpath(checkout.root / name)
    started = StartedPcdetScript(script, checkout.root, None, (), cfg_file="cfgs/model.yaml")
    return follow_started(started, config, launch)


def follow_started(
    started: StartedPcdetScript, config: Node, launch: Launch
) -> PcdetTraining | None:
    """None if the script is not at hand, or does not hold its training."""
    try:
        training = PcdetTraining(*describe_start(started, config, launch))
        asked = _option(launch, "batch_size")
        gpus = value_of(launch.gpus) or 1
        if asked and training.batch == asked and gpus > 1:
            # This script's flag is for one GPU, and lrviz's option for all.
            training = PcdetTraining(*describe_start(started, config, launch, flag_shares=gpus))
    except LrvizError:
        return None
    return training if training.is_shown else None


def _option(launch: Launch, name: str) -> int | None:
    """Give a size that replaces what the script's own command line says."""
    given = getattr(launch, name)
    return given.value if given and given.origin is not Origin.COMMAND else None


def describe_start(
    started: StartedPcdetScript, config: Node, launch: Launch, flag_shares: int = 1
) -> tuple[OpenPcdetInvocation, LaunchInputs]:
    gpus = value_of(launch.gpus) or 1
    # lrviz itself follows a checkpoint, and what merging the epochs does.
    flags: dict[str, Any] = {"ckpt": None, MERGED: False}
    values: dict[str, Any] = {"cfg_file": started.cfg_file}
    keys: dict[str, int] = {}
    if (epochs := _option(launch, "epochs")) is not None:
        values["epochs"] = keys[key("NUM_EPOCHS")] = epochs
    if (batch := _option(launch, "batch_size")) is not None:
        values["batch_size"] = batch // flag_shares
        keys[key("BATCH_SIZE_PER_GPU")] = batch // gpus
    inputs = tuple(values)
    visible = started.visible_gpus
    if _option(launch, "gpus") or started.words is None:
        visible = gpus
        flags["launcher"] = "pytorch" if gpus > 1 else "none"
    values |= {"gpus": gpus, "visible_gpus": visible or gpus}
    variables = dict(started.variables)
    if gpus > 1:
        variables |= dict.fromkeys(("WORLD_SIZE", "SLURM_NTASKS"), str(gpus))
    words: tuple[str | None, ...] | None = started.words
    if started.words:
        swept = _find_swept(started.words)
        values |= {name_word(at): started.words[at] for at in swept}
        words = tuple(None if at in swept else word for at, word in enumerate(started.words))
    start = OpenPcdetInvocation(
        script=started.path,
        root=started.root,
        words=words,
        variables=tuple(variables.items()),
        torch=value_of(launch.torch) or _RECENT_TORCH,
        flags=tuple(flags.items()),
        inputs=inputs,
    )
    return start, LaunchInputs(config, values, keys)


def _find_swept(words: tuple[str, ...]) -> set[int]:
    """Find the values of --extra_tag and --set, in which the launches of a sweep differ."""
    positions = {at for at in range(1, len(words)) if words[at - 1] == "--extra_tag"}
    if "--set" in words:
        positions.update(range(words.index("--set") + 2, len(words), 2))
    # argparse may take a word with a dash for a flag.
    return {at for at in positions if not words[at].startswith("-")}
