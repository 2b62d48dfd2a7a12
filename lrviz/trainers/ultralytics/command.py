"""`yolo train key=value …`, or a script, as cfg/__init__.py and engine/model.py read them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrviz.config import Document, Node, located, read_document, read_source
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.source import Span
from lrviz.trainers import TRAINERS
from lrviz.trainers.common import Basis, Launch, Plan, Problem, Tree, value_of
from lrviz.trainers.common.kinds import uncertain_schedule
from lrviz.trainers.common.launch_kinds import misleading_command, refused_command
from lrviz.trainers.common.starter import Starter, literal_or_text
from lrviz.trainers.ultralytics import package, releases
from lrviz.trainers.ultralytics.checkpoints import read_start
from lrviz.trainers.ultralytics.choice import Choice, choose
from lrviz.trainers.ultralytics.counting import count_data
from lrviz.trainers.ultralytics.dataset import find_file, task_of
from lrviz.trainers.ultralytics.loading import is_training_script, load
from lrviz.trainers.ultralytics.size import devices_in
from lrviz.trainers.ultralytics.values import is_switch
from lrviz.trainers.ultralytics.vocabulary import KNOWN, words
from lrviz.words import listed, quoted
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.installed import search_path

_DEFAULT_DATA = {
    "detect": "coco8.yaml",
    "segment": "coco8-seg.yaml",
    "pose": "coco8-pose.yaml",
    "obb": "dota8.yaml",
}
_TASKS = {*_DEFAULT_DATA, "classify", "semantic", "depth"}
_MODES = words("""
    train val predict export track benchmark help checks version settings login logout copy-cfg
    solutions hub
""")
_CONSTANTS = {"none": None, "true": True, "false": False}
_PLAIN = (str, int, float, list, tuple, type(None))


def _is_yolo(command: Command) -> bool:
    return os.path.basename(command.program) in ("yolo", "ultralytics")


def recognises(command: Command) -> bool:
    if not (command.program.endswith(".py") and os.path.isfile(command.program)):
        return _is_yolo(command)
    source = read_source(command.program)
    return TRAINERS["ultralytics"].may_own(source) and is_training_script(source)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    found = Launch(flags={package.ROOT: _package_root(command)})
    if _is_yolo(command):
        document, problems = _read_arguments(command, given.over(found))
    else:
        document, problems = read_document(command.program), []
        found = found.over(Launch(flags={package.SCRIPT_FLAGS: flags.values}))
        if flags.refusal and not flags.is_stock:
            message = f"{command.program} refuses its arguments ({flags.refusal})"
            problems.append(refused_command(command.span(), message, basis=Basis.PROVEN))
    tree = load(document, given.over(found))
    choice = choose(tree.document, given.over(found))
    found = found.over(Launch(problems=problems))
    if not given.checkpoint:
        found = found.over(read_start(tree, command, given, choice))
    tree = load(document, given.over(found))
    found = found.over(Launch(problems=list(_device_problems(tree, command, given, choice))))
    is_blocked = any(problem.blocks for problem in found.problems)
    if _is_yolo(command) and not (tree.root.get("data") or is_blocked):
        found = found.over(_default_data(tree, command))
    return document, _with_earlier_samples(document, command, given, found)


def _package_root(command: Command) -> Path | None:
    """A script imports what lies beside it. An editable install shows only as the checkout here."""
    beside = [] if _is_yolo(command) else [Path(command.program).resolve().parent]
    folders = (*beside, *search_path(command), Path.cwd(), *Path.cwd().parents)
    return next(filter(package.holds_package, folders), None)


def _joined(arguments: Sequence[str]) -> list[str]:
    """The trainer mends spaces around `=` and inside brackets, leading dashes and a last comma."""
    joined: list[str] = []
    for word in arguments:
        last = joined[-1] if joined else ""
        goes_on = word.startswith("=") or (last.endswith("=") and "=" not in word)
        if joined and (goes_on or last.count("[") > last.count("]")):
            joined[-1] += word
        else:
            joined.append(word)
    return [word.removeprefix("--").removesuffix(",") for word in joined]


def _read_arguments(command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    entries: dict[str, Node] = {}
    problems = []
    arguments = _joined(command.arguments)
    while arguments:
        word = arguments.pop(0)
        key, equals, text = (part.strip() for part in word.partition("="))
        span = _span_of(command, key)
        if word in _TASKS or word in _MODES:
            key, text = "task" if word in _TASKS else "mode", word
        elif not equals and (is_switch(key) or key not in KNOWN):
            text = "true"
        elif not text:
            # Its value may follow, as in `--epochs 100`.
            meant = arguments.pop(0) if arguments and "=" not in arguments[0] else "VALUE"
            message, remedy = f"{key} needs = and a value", f"write {key}={meant}"
            problems.append(refused_command(span, message, remedy, blocks=True))
            continue
        value = _CONSTANTS.get(text.lower(), literal_or_text(text))
        entries[key] = located(value if isinstance(value, _PLAIN) else text, span)
    document = Document(command.source, Node(entries, command.span()))
    if entries.get("cfg") and entries["cfg"].value is not None:
        document, faults = _with_cfg(document, command, launch)
        problems += faults
    mode = document.root.get("mode") or "train"
    if mode != "train" or not command.arguments:
        raise LrvizError(
            "this command does not train", "lrviz checks `yolo train`", command.span(str(mode))
        )
    return document, problems


def _span_of(command: Command, key: str) -> Span:
    typed = (
        word for word in reversed(command.words) if re.match(rf"(--)?{re.escape(key)}(=|,?$)", word)
    )
    return command.span(next(typed, ""))


def _with_cfg(typed: Document, command: Command, launch: Launch) -> tuple[Document, list[Problem]]:
    entries, node = typed.root.entries, typed.root.entries["cfg"]
    path = find_file(node.value, typed, launch)
    if path is None:
        return typed, [refused_command(node.span, f"there is no {quoted(node.value)}", blocks=True)]
    file, choice = read_document(path), choose(typed, launch)
    earlier = list(entries)[: list(entries).index("cfg")]
    lost = [key for key in earlier if key not in ("task", "mode")]
    problems = []
    if lost and choice.possible.first < releases.CFG_KEEPS_EARLIER:
        message = (
            f"before {releases.CFG_KEEPS_EARLIER}, cfg= discards {listed(lost)}, which it follows"
        )
        moved = sorted(_joined(command.tail), key=lambda word: "=" in word and word[:4] != "cfg=")
        change = Proposal(command=command.retyped(moved))
        problems.append(misleading_command(node.span, message, "put cfg= first", proposal=change))
    if choice.release < releases.CFG_KEEPS_EARLIER:
        entries = {key: node for key, node in entries.items() if key not in earlier}
    root = Node({**file.root.entries, **entries}, typed.root.span)
    return file._replace(source=typed.source, root=root, bases=[file.source]), problems


def _device_problems(
    tree: Tree, command: Command, given: Launch, choice: Choice
) -> Iterator[Problem]:
    device, span = tree.root.get("device"), tree.place("device")
    gpus = value_of(given.gpus) or devices_in(device)
    is_limited = "CUDA_VISIBLE_DEVICES" in command.environment and not given.gpus
    visible = (command.visible_gpus or 0) if is_limited else 0
    if command.processes not in (1, gpus, None):
        message = f"the launcher starts {command.processes} processes, but device names {gpus}"
        yield uncertain_schedule(
            "device", message, "the trainer starts its own: leave the launcher out"
        )
    elif 0 < visible < gpus and choice.release >= releases.OBEYS_VISIBLE_DEVICES:
        message = f"device names {gpus} GPUs, and CUDA_VISIBLE_DEVICES only {visible}"
        yield refused_command(
            span, message, depends_on=choice.if_since(releases.OBEYS_VISIBLE_DEVICES)
        )
    elif visible > 1 and device in (None, ""):
        message = f"without device, the trainer uses one of the {visible} visible GPUs"
        change = Proposal({"device": list(range(visible))})
        yield misleading_command(
            command.span("CUDA_VISIBLE"), message, "name them all in device", proposal=change
        )


def _default_data(tree: Tree, command: Command) -> Launch:
    data = _DEFAULT_DATA.get(task_of(tree.root) or "detect")
    if data is None:
        return Launch()
    message = f"without data=, the trainer downloads the few images of {data} and trains on those"
    return Launch(
        overrides={"data": data},
        problems=[misleading_command(command.span(), message, "add data=FILE")],
    )


def _with_earlier_samples(
    document: Document, command: Command, given: Launch, found: Launch
) -> Launch:
    """A resume may be given other data than the first launch had."""
    checkpoint, launch = found.checkpoint, given.over(found)
    old = checkpoint.saved.get("data") if checkpoint else None
    if not (checkpoint and isinstance(old, str)) or given.samples:
        return found
    with suppress(LrvizError, OSError):
        if not os.path.samefile(old, str(load(document, launch).root.get("data"))):
            tree = load(document, replace(launch, overrides={**launch.overrides, "data": old}))
            if samples := count_data(tree, launch, command.environment).samples:
                before = {**checkpoint.before, "samples": samples.value}
                return replace(found, checkpoint=checkpoint._replace(before=before))
    return found


def count(plan: Plan[Any], command: Command | None) -> Launch:
    if plan.launch.samples and task_of(plan.root) not in ("classify", ""):
        return Launch()  # the reading finds a data file's classes itself
    return count_data(plan.tree, plan.launch, command.environment if command else os.environ)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    if not _is_yolo(command):
        return None
    changes = dict(proposal.keys)
    for key, option in plan.trainer.stand_ins.items():
        if value := proposal.options.get(option):
            changes[key] = list(range(value)) if option == "gpus" else value
    if proposal.afresh and (checkpoint := plan.launch.checkpoint):
        data = {"data": plan.root.get("data")} if plan.root.get("data") else {}
        changes = {"model": checkpoint.path, **data, **changes}
    dropped = {*changes, "resume"} if proposal.afresh else changes
    kept = [word for word in _joined(command.tail) if word.partition("=")[0] not in dropped]
    return [*kept, *(f"{key}={_spelled(value)}" for key, value in changes.items())]


def _spelled(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


STARTER = Starter(read, count, retype, packages=("ultralytics",), recognises=recognises)
