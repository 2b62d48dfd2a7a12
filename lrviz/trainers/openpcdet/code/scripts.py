"""Which script trains a config, and how a launch starts it."""

import os
import re
from collections.abc import Set
from pathlib import Path
from typing import Any

from lrviz.config import Node
from lrviz.errors import LrvizError
from lrviz.trainers.common import Given, Launch, Origin, value_of
from lrviz.trainers.openpcdet.code.following import LaunchInputs, OpenPcdetInvocation, name_word
from lrviz.trainers.openpcdet.code.training import PcdetTraining
from lrviz.trainers.openpcdet.code.versions import StartedPcdetScript
from lrviz.trainers.openpcdet.vocabulary import MERGED, key
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember

_MAIN = "tools/train.py"
# Only a hint of which files are worth following.
_MAY_TRAIN = re.compile(r"(?i)scheduler|train_model|\.backward\(")
_RECENT_TORCH = "2.0.0"


def list_scripts(checkout: Checkout) -> list[str]:
    """List the scripts that may train, the likeliest first."""
    return [name for name, _ in _read_scripts(checkout)]


@remember
def _read_scripts(checkout: Checkout) -> list[tuple[str, frozenset[str]]]:
    """List each script that may train, with the words in it: train.py, then by length of name."""
    words_by_script = {}
    for path in (*checkout.root.glob("tools/*.py"), *checkout.root.glob("*.py")):
        name = path.relative_to(checkout.root).as_posix()
        text = checkout.text(name)
        if name == _MAIN or _MAY_TRAIN.search(text):
            words_by_script[name] = frozenset(re.findall(r"\w+", text))
    names = sorted(words_by_script, key=lambda name: (name != _MAIN, len(name), name))
    return [(name, words_by_script[name]) for name in names]


def find_rival(checkout: Checkout, followed: str, fork_keys: Set[str]) -> str | None:
    """Find the script that names most of those `fork_keys` which the script `followed` does not.

    `followed` is a file's name. Return a path inside the checkout, or None if no script names any.
    """
    scripts = _read_scripts(checkout)
    namesakes = (words for name, words in scripts if Path(name).name == followed)
    unexplained = fork_keys - next(namesakes, frozenset[str]())
    counts = {name: len(unexplained & words) for name, words in scripts}
    rivals = [name for name in counts if counts[name]]
    return max(rivals, key=lambda name: counts[name], default=None)


def follow_script(
    checkout: Checkout, name: str, config: Node, launch: Launch
) -> PcdetTraining | None:
    """Follow one of a checkout's scripts, as it would be started with only --cfg_file."""
    script = os.path.relpath(checkout.root / name)
    started = StartedPcdetScript(
        path=script, root=checkout.root, words=None, variables=(), cfg_file="cfgs/model.yaml"
    )
    return follow_started(started, config, launch)


def follow_started(
    started: StartedPcdetScript, config: Node, launch: Launch
) -> PcdetTraining | None:
    """Follow a script as it is started. None if it cannot be read, or is only an excerpt."""
    try:
        training = PcdetTraining(*describe_start(started, config, launch))
        total_batch = _get_size_option(launch.batch_size)
        gpus = value_of(launch.gpus) or 1
        if total_batch and training.batch == total_batch and gpus > 1:
            # This script's flag is for one GPU, and lrviz's option for all.
            training = PcdetTraining(*describe_start(started, config, launch, batch_divisor=gpus))
    except LrvizError:
        return None
    return training if training.is_shown else None


def _get_size_option(size: Given[int] | None) -> int | None:
    """Return a size of the launch, unless it comes from the command, where the script finds it."""
    if size is None or size.origin is Origin.COMMAND:
        return None
    return size.value


def describe_start(
    started: StartedPcdetScript, config: Node, launch: Launch, batch_divisor: int = 1
) -> tuple[OpenPcdetInvocation, LaunchInputs]:
    """Split a launch into what a trace of its script is made for, and the values that it takes.

    Launches that differ only in those values share a trace. The script's --batch_size gets the
    launch's total batch divided by `batch_divisor`.
    """
    gpus = value_of(launch.gpus) or 1
    # lrviz itself follows a checkpoint, and what merging the epochs does.
    flags: dict[str, Any] = {"ckpt": None, MERGED: False}
    values: dict[str, Any] = {"cfg_file": started.cfg_file}
    replaced_keys: dict[str, int] = {}
    epochs = _get_size_option(launch.epochs)
    if epochs is not None:
        values["epochs"] = epochs
        replaced_keys[key("NUM_EPOCHS")] = epochs
    batch = _get_size_option(launch.batch_size)
    if batch is not None:
        values["batch_size"] = batch // batch_divisor
        replaced_keys[key("BATCH_SIZE_PER_GPU")] = batch // gpus
    input_flags = tuple(values)
    visible_gpus = started.visible_gpus
    if _get_size_option(launch.gpus) or started.words is None:
        visible_gpus = gpus
        flags["launcher"] = "pytorch" if gpus > 1 else "none"
    values |= {"gpus": gpus, "visible_gpus": visible_gpus or gpus}
    variables = dict(started.variables)
    if gpus > 1:
        variables |= dict.fromkeys(("WORLD_SIZE", "SLURM_NTASKS"), str(gpus))
    words: tuple[str | None, ...] | None = started.words
    if started.words:
        swept = _find_swept_words(started.words)
        values |= {name_word(index): started.words[index] for index in swept}
        words = tuple(None if index in swept else word for index, word in enumerate(started.words))
    invocation = OpenPcdetInvocation(
        script=started.path,
        root=started.root,
        words=words,
        variables=tuple(variables.items()),
        torch=value_of(launch.torch) or _RECENT_TORCH,
        flags=tuple(flags.items()),
        inputs=input_flags,
    )
    return invocation, LaunchInputs(config, values, replaced_keys)


def _find_swept_words(words: tuple[str, ...]) -> set[int]:
    """Find the indexes of the values of --extra_tag and --set, which vary within a sweep."""
    indexes = {index for index in range(1, len(words)) if words[index - 1] == "--extra_tag"}
    if "--set" in words:
        first_value = words.index("--set") + 2  # --set KEY VALUE KEY VALUE
        indexes.update(range(first_value, len(words), 2))
    # argparse may take a word with a dash for a flag.
    return {index for index in indexes if not words[index].startswith("-")}
