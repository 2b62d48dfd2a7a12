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
from lrviz.trainers.common.command.processes import process_count, without_gpu
from lrviz.trainers.common.command.starter import find_weights, read_config, unused_path
from lrviz.trainers.common.rules.launch_kinds import misleading_command, refused_command
from lrviz.trainers.openmmlab.code.training import StartedMmScript
from lrviz.trainers.openmmlab.rules import StartsHere
from lrviz.words import quote_value, short_key, shorten
from lrviz.workspace.command import Command, Launcher, flag_values, with_flag, without_flag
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
    document: Document
    root: Node  # with the options merged in
    work_dir: Path
    launch: Launch  # its GPUs, its overrides and their problems


def read_start(
    command: Command, flags: Flags, given: Launch, known: Sequence[str], *, accumulates: bool
) -> StartedConfig:
    """`known` are the schedule's usual keys. `accumulates` if a second --cfg-options adds."""
    config = flags.values["config"]
    document = read_config(command, config, "put it ahead of the flags")
    typed = flags.values["cfg_options"] or flags.values.get("options") or ()
    if accumulates and command.arguments.count(OPTIONS) > 1:
        typed = _all_options(command.arguments)
    launcher = _read_launcher(command, flags)
    gpus, problems = process_count(command, launcher, given)
    if launcher != "none":  # one process can train on the CPU
        problems += without_gpu(command, given)
    overrides: dict[str, Any] = {}
    for word in typed:
        try:
            overrides = _with_option(overrides, document.root, word)
        except ValueError as error:
            problems.append(refused_command(command.span(word), *error.args))
    if not document.missing:
        problems += _unread(command, document.root, overrides, known)
    root = with_overrides(document.root, overrides)
    folder = flags.values["work_dir"] or root.get("work_dir") or f"work_dirs/{Path(config).stem}"
    if not isinstance(folder, str):
        raise LrvizError("work_dir cannot be known without running code", "add --work-dir")
    is_old_spelling = "--work_dir" in flags.names and "--work-dir" not in flags.names
    option = "--work_dir" if is_old_spelling else "--work-dir"
    # mmcv lists the folder only if it has no latest.pth.
    is_searched = bool(flags.values.get("auto_resume")) and not os.path.exists(
        f"{folder}/latest.pth"
    )
    span = locate_work_dir(command, root, option)
    output = Destination(Path(folder), span, option, is_searched=is_searched)
    records = [StartsHere(), StartedMmScript.of(command), output]
    launch = Launch(gpus=gpus, overrides=overrides, records=records, problems=problems)
    return StartedConfig(document, root, Path(folder), launch)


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


def _all_options(words: Sequence[str]) -> list[str]:
    starts = (at + 1 for at, word in enumerate(words) if word == OPTIONS)
    return [w for at in starts for w in takewhile(lambda w: not w.startswith("--"), words[at:])]


def _with_option(overrides: Mapping[str, Any], root: Node, word: str) -> dict[str, Any]:
    """As Config.merge_from_dict. Raises ValueError, with a cause and a remedy, where that dies."""
    key, has_value, text = word.partition("=")
    if not has_value:
        raise ValueError(
            f"{quote_value(word)} is not KEY=VALUE", "write it with no space around = or ,"
        )
    node, path = root, ""
    for name in key.split("."):
        if isinstance(node.value, Tuple) or not isinstance(node.value, dict | list | UnknownValue):
            raise ValueError(f"{path} has no keys to set", f"give the whole of {path}")
        if isinstance(node.value, list) and name not in node.entries:
            items = f"{path} is a list of {len(node.value)}, with no item {shorten(name)}"
            raise ValueError(items, "put the item's index there, which counts from 0")
        if name not in node.entries:
            break
        node, path = node.entries[name], f"{path}.{name}".removeprefix(".")
    section, _, name = key.rpartition(".")
    if name == "_delete_" and section:
        return {section: {}, **overrides} if parsed(text) else dict(overrides)
    return {**overrides, key: parsed(text)}


def parsed(text: str) -> Any:
    """A value as DictAction reads it: `[a,b]`, `(a,b)` and `a,b` are lists, at any depth."""
    text = text.strip("'\"").replace(" ", "")
    if is_enclosed := text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    elif "," not in text:
        for convert in (int, float):
            with suppress(ValueError):
                return convert(text)
        return None if text == "None" else {"true": True, "false": False}.get(text.lower(), text)
    depth, cuts = 0, [-1]
    for mark in re.finditer(r"[][(),]", text):
        depth += {"[": 1, "(": 1, "]": -1, ")": -1}.get(mark[0], 0)
        if depth > limits.NESTING:
            raise LrvizError(f"a value of {OPTIONS} is nested too deeply")
        if mark[0] == "," and not depth:
            cuts.append(mark.start())
    if depth or not (is_enclosed or cuts[1:]):
        raise ValueError(
            f"the brackets of {quote_value(text)} make no list", "write [1,2], in quotes"
        )
    items = [text[start + 1 : stop] for start, stop in zip(cuts, [*cuts[1:], None], strict=True)]
    return [parsed(item) for item in (items if items[-1] else items[:-1])]


def _unread(
    command: Command, root: Node, overrides: Mapping[str, Any], known: Sequence[str]
) -> Iterator[Problem]:
    """The options add any key without a word, so `lr=0.01` passes and changes nothing."""
    for key, value in overrides.items():
        names = (short_key(key), f"max_{key}", f"total_{key.removeprefix('max_')}")
        alike = [each for each in known if short_key(each) in names]
        meant = next(filter(root.find, alike), alike[0] if alike else "")
        if meant and not root.find(key.partition(".")[0]) and key != meant:
            tail = [re.sub(f"^{re.escape(key)}=", f"{meant}=", word) for word in command.tail]
            yield misleading_command(
                command.span(key),
                f"the config has no {key}, so this adds a key that nothing reads",
                f"write {meant}={spelled(value)}",
                proposal=Proposal(words=command.with_tail(tail)),
                on_curve=True,
            )


def spelled(value: Any) -> str:
    return f"[{','.join(map(spelled, value))}]" if isinstance(value, list | tuple) else str(value)


def with_options(tail: Sequence[str], plan: Plan[Any], proposal: Proposal) -> list[str] | None:
    """A remedy's keys, epochs and batch as --cfg-options. None if they cannot say it."""
    changes, stand_ins = dict(proposal.keys), {o: k for k, o in plan.trainer.stand_ins.items()}
    for option, value in proposal.options.items():
        share = (value_of(plan.launch.gpus) or 1) if option == "batch_size" else 1
        if option not in stand_ins or value % share:
            return None
        changes[stand_ins[option]] = value // share
    pairs = {key: f"{key}={spelled(value)}" for key, value in changes.items()}
    if any("{" in pair for pair in pairs.values()):
        return None
    typed = _all_options(tail) or flag_values(tail, OPTIONS)
    kept = {word.partition("=")[0]: word for word in typed}
    return with_flag(tail, OPTIONS, *(kept | pairs).values()) if pairs else list(tail)


def in_new_folder(
    tail: Sequence[str], plan: Plan[Any], proposal: Proposal, *resume_flags: str
) -> list[str]:
    """Stop resuming. In the old folder, the new run would overwrite the checkpoints."""
    fresh = list(reduce(without_flag, resume_flags, tail))
    folder = Path(os.path.dirname(find_weights(plan, proposal)) or "work_dirs/run")
    if proposal.weights and (output := plan.launch.record(OutputFolder)):
        folder = output.path  # released weights lie anywhere
        if not any(folder.glob("*.pth")):
            return fresh
    return with_flag(fresh, "--work-dir", str(unused_path(folder)))
