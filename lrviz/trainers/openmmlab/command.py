"""What the command line of tools/train.py has in common under both trainers."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document, Node, UnknownValue, with_overrides
from lrviz.config.tree import Tuple
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers.common import Launch, Plan, Problem, value_of
from lrviz.trainers.common.code.scripts import joins_group
from lrviz.trainers.common.command.foresight import OutputFolder
from lrviz.trainers.common.command.output import Destination
from lrviz.trainers.common.command.processes import check_has_gpu, count_processes
from lrviz.trainers.common.command.starter import find_unused_path, find_weights, read_config
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openmmlab.code.training import StartedMmScript
from lrviz.trainers.openmmlab.rules import StartsHere
from lrviz.words import quote_value, short_key, shorten
from lrviz.workspace.command import Command, Launcher, list_flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags, flag

OPTIONS = "--cfg-options"
FLAGS = (
    flag("config"),
    flag("--work-dir"),
    flag(OPTIONS, nargs="+"),
    flag("--auto-scale-lr", action="store_true"),
    flag("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none"),
)


class StartedConfig(NamedTuple):
    """The config that a command starts, with what the command's flags do to it."""

    document: Document
    root: Node  # with the options merged in
    work_dir: Path
    launch: Launch  # its GPUs, its overrides and their problems


def read_started_config(
    command: Command, flags: Flags, given: Launch, known: Sequence[str], *, accumulates: bool
) -> StartedConfig:
    """Read a command's config, with its --cfg-options, its GPUs and its output folder.

    `given` holds lrviz's own options. `known` are the schedule's usual keys, which a mistaken
    option may have meant. `accumulates` says that a second --cfg-options adds to the first.
    """
    config = flags.values["config"]
    document = read_config(command, config, "put it before the flags")
    options = flags.values["cfg_options"] or flags.values.get("options") or ()
    if accumulates and command.arguments.count(OPTIONS) > 1:
        options = _list_all_options(command.arguments)
    launcher = _read_launcher(command, flags)
    gpus, problems = count_processes(command, launcher, given)
    if launcher != "none":  # one process can train on the CPU
        problems += check_has_gpu(command, given)
    overrides: dict[str, Any] = {}
    for option in options:
        try:
            overrides = _with_option(overrides, document.root, option)
        except ValueError as error:
            problems.append(refused_command(command.span(option), *error.args))
    if not document.missing:
        problems += _report_unread_keys(command, document.root, overrides, known)
    root = with_overrides(document.root, overrides)
    destination = _read_destination(command, flags, root)
    records = [StartsHere(), StartedMmScript.of(command), destination]
    launch = Launch(gpus=gpus, overrides=overrides, records=records, problems=problems)
    return StartedConfig(document=document, root=root, work_dir=destination.path, launch=launch)


def _read_destination(command: Command, flags: Flags, root: Node) -> Destination:
    """Find the output folder: by --work-dir, else by the config's key, else by its file name."""
    default = f"work_dirs/{Path(flags.values['config']).stem}"
    folder = flags.values["work_dir"] or root.get("work_dir") or default
    if not isinstance(folder, str):
        raise LrvizError("work_dir cannot be known without running code", "add --work-dir")
    is_old_spelling = "--work_dir" in flags.names and "--work-dir" not in flags.names
    option = "--work_dir" if is_old_spelling else "--work-dir"
    # mmcv lists the folder only if it has no latest.pth.
    resumes_automatically = bool(flags.values.get("auto_resume"))
    is_searched = resumes_automatically and not os.path.exists(f"{folder}/latest.pth")
    span = locate_work_dir(command, root, option)
    return Destination(Path(folder), span, option, is_searched=is_searched)


def _read_launcher(command: Command, flags: Flags) -> str:
    """Give the value of --launcher. A script without that flag may go by torchrun's variables."""
    is_by_torch = command.launcher in (Launcher.TORCHRUN, Launcher.TORCH_LAUNCH)
    lacks_flag = "--launcher" not in flags.names
    if is_by_torch and lacks_flag and joins_group(command.program, command.arguments):
        return "pytorch"
    return str(flags.values["launcher"])


def locate_work_dir(command: Command, root: Node, option: str) -> Span:
    """Give the place that names the output folder: the flag, else the config's key."""
    written = root.find("work_dir")
    return written.place if written and not command.find(option) else command.span(option)


def has_second_workflow(root: Node) -> bool:
    """Tell whether the scripts before MMEngine build `data.val` for the runner's workflow."""
    workflow = root.get("workflow")
    return isinstance(workflow, list) and len(workflow) == 2


def _list_all_options(words: Sequence[str]) -> list[str]:
    """List the KEY=VALUE words after every --cfg-options in a command."""
    options: list[str] = []
    for position, word in enumerate(words):
        if word == OPTIONS:
            options += takewhile(lambda value: not value.startswith("--"), words[position + 1 :])
    return options


def _with_option(overrides: Mapping[str, Any], root: Node, word: str) -> dict[str, Any]:
    """Copy `overrides` with one more KEY=VALUE word, as Config.merge_from_dict takes it.

    Raise ValueError(message, remedy) where that would crash on the config `root`.
    """
    key, equals_sign, text = word.partition("=")
    if not equals_sign:
        message = f"{quote_value(word)} is not KEY=VALUE"
        raise ValueError(message, "write it with no space around = or ,")
    _check_settable(root, key)
    section, _, name = key.rpartition(".")
    if name == "_delete_" and section:
        # The section is emptied first, so that the other options fill it.
        return {section: {}, **overrides} if parse_option_value(text) else dict(overrides)
    return {**overrides, key: parse_option_value(text)}


def _check_settable(root: Node, key: str) -> None:
    """Raise ValueError(message, remedy) if the options cannot set this dotted key in `root`."""
    node = root
    path = ""
    for name in key.split("."):
        if isinstance(node.value, Tuple) or not isinstance(node.value, dict | list | UnknownValue):
            raise ValueError(f"{path} has no keys to set", f"give the whole of {path}")
        if isinstance(node.value, list) and name not in node.entries:
            message = f"{path} is a list of {len(node.value)}, with no item {shorten(name)}"
            raise ValueError(message, "put the item's index there, which counts from 0")
        if name not in node.entries:
            return
        node = node.entries[name]
        path = f"{path}.{name}".removeprefix(".")


def parse_option_value(text: str) -> Any:
    """Parse the VALUE of a --cfg-options word, as the trainers' DictAction does.

    `[a,b]`, `(a,b)` and `a,b` are lists, at any depth. Raise ValueError(message, remedy) for
    brackets that make no list.
    """
    text = text.strip("'\"").replace(" ", "")
    is_enclosed = text[:1] + text[-1:] in ("[]", "()")
    if is_enclosed:
        text = text[1:-1]
    elif "," not in text:
        return _parse_scalar(text)
    items = _split_at_outer_commas(text)
    if items is None or (len(items) == 1 and not is_enclosed):
        message = f"the brackets in {quote_value(text)} do not form a list"
        raise ValueError(message, "write [1,2], in quotes")
    if not items[-1]:  # an empty list, or a comma at the end
        items.pop()
    return [parse_option_value(item) for item in items]


def _parse_scalar(text: str) -> Any:
    """Convert text to an int, a float, None or a bool if it spells one. Else return it as it is."""
    for convert in (int, float):
        with suppress(ValueError):
            return convert(text)
    if text == "None":
        return None
    return {"true": True, "false": False}.get(text.lower(), text)


def _split_at_outer_commas(text: str) -> list[str] | None:
    """Split text at the commas outside all brackets. None if the brackets are not balanced."""
    items = []
    item_start = 0
    depth = 0
    for mark in re.finditer(r"[][(),]", text):
        if mark[0] in "[(":
            depth += 1
        elif mark[0] in "])":
            depth -= 1
        elif depth == 0:
            items.append(text[item_start : mark.start()])
            item_start = mark.end()
        if depth > limits.NESTING:
            raise LrvizError(f"a value of {OPTIONS} is nested too deeply")
    return None if depth else [*items, text[item_start:]]


def _report_unread_keys(
    command: Command, root: Node, overrides: Mapping[str, Any], known: Sequence[str]
) -> Iterator[Problem]:
    """Report each option that adds a key to the config, where it seems to mean one of `known`.

    The trainers accept any new key in silence, so `lr=0.01` passes and changes nothing.
    """
    for key, value in overrides.items():
        names = (short_key(key), f"max_{key}", f"total_{key.removeprefix('max_')}")
        candidates = [known_key for known_key in known if short_key(known_key) in names]
        if not candidates or root.find(key.partition(".")[0]):
            continue
        intended = next(filter(root.find, candidates), candidates[0])
        if key != intended:
            tail = [re.sub(f"^{re.escape(key)}=", f"{intended}=", word) for word in command.tail]
            yield misleading_command(
                command.span(key),
                f"the config has no {key}, so this adds a key that nothing reads",
                f"write {intended}={format_option_value(value)}",
                proposal=Proposal(words=command.with_tail(tail)),
                on_curve=True,
            )


def format_option_value(value: Any) -> str:
    """Write a value as --cfg-options takes it: a list has brackets, and no spaces."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(format_option_value, value))}]"
    return str(value)


def with_options(tail: Sequence[str], plan: Plan[Any], proposal: Proposal) -> list[str] | None:
    """Add a proposal's keys, epochs and batch to a script's arguments `tail`, as --cfg-options.

    Return None if that flag cannot express the proposal.
    """
    changes = dict(proposal.keys)
    keys_by_option = {option: key for key, option in plan.trainer.stand_ins.items()}
    gpus = value_of(plan.launch.gpus) or 1
    for option, value in proposal.options.items():
        divisor = gpus if option == "batch_size" else 1  # the config has the batch of one GPU
        if option not in keys_by_option or value % divisor:
            return None
        changes[keys_by_option[option]] = value // divisor
    new_words = {key: f"{key}={format_option_value(value)}" for key, value in changes.items()}
    if not new_words:
        return list(tail)
    if any("{" in word for word in new_words.values()):  # the flag takes no dict
        return None
    typed = _list_all_options(tail) or list_flag_values(tail, OPTIONS)
    old_words = {word.partition("=")[0]: word for word in typed}
    return with_flag(tail, OPTIONS, *(old_words | new_words).values())


def restart_in_new_folder(
    tail: Sequence[str], plan: Plan[Any], proposal: Proposal, *resume_flags: str
) -> list[str]:
    """Rewrite a script's arguments `tail` without the `resume_flags`, and with a new --work-dir.

    In the old folder, the new run would overwrite the checkpoints. If the proposal starts from
    released weights and the folder has no checkpoint, the folder stays.
    """
    without_resume = list(reduce(without_flag, resume_flags, tail))
    folder = Path(os.path.dirname(find_weights(plan, proposal)) or "work_dirs/run")
    output = plan.launch.record(OutputFolder)
    if proposal.weights and output:
        folder = output.path  # released weights lie anywhere
        if not any(folder.glob("*.pth")):
            return without_resume
    return with_flag(without_resume, "--work-dir", str(find_unused_path(folder)))
