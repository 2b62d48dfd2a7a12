"""The command line of tools/train.py."""

import os
from argparse import REMAINDER
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lrviz.config import Document
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Given, Launch, Origin, Plan, Problem, Tree, crash
from lrviz.trainers.common.command.epoch_files import read_saving
from lrviz.trainers.common.command.foresight import OutputFolder
from lrviz.trainers.common.command.starter import (
    Starter,
    find_weights,
    read_config,
    unusable_counts,
    unused_path,
)
from lrviz.trainers.common.data import Validates
from lrviz.trainers.common.rules.launch_kinds import misleading_command
from lrviz.trainers.openpcdet.checkpoints import search, sweeps
from lrviz.trainers.openpcdet.code.outputs import (
    evaluates_after_training,
    find_default_config,
    read_script,
    start_script,
    uses_start_epoch,
)
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.command import processes, setting
from lrviz.trainers.openpcdet.config.bases import base_not_found
from lrviz.trainers.openpcdet.config.length import MergedEpochs
from lrviz.trainers.openpcdet.config.loading import load
from lrviz.trainers.openpcdet.vocabulary import BASE, MERGED, key
from lrviz.workspace.command import Command, flag_values, with_flag, without_flag
from lrviz.workspace.flags import Flags, flag

_COUNTS = (
    "batch_size epochs workers tcp_port local_rank "
    "max_waiting_mins start_epoch num_epochs_to_eval logger_iter_interval ckpt_save_time_interval"
)
_SWITCHES = f"sync_bn fix_random_seed {MERGED} save_to_file use_tqdm_to_record wo_gpu_stat use_amp"
FLAGS = (
    flag("--cfg_file"),
    flag("--extra_tag", default="default"),
    flag("--ckpt"),
    flag("--pretrained_model"),
    flag("--ckpt_save_interval", type=int, default=1),
    flag("--max_ckpt_save_num", type=int, default=30),
    flag("--launcher", choices=["none", "pytorch", "slurm"], default="none"),
    flag("--set", dest="set_cfgs", nargs=REMAINDER),
    *(flag(f"--{name}", type=int) for name in _COUNTS.split()),
    *(flag(f"--{name}", action="store_true") for name in _SWITCHES.split()),
)


def read(command: Command, flags: Flags, given: Launch) -> tuple[Document, Launch]:
    path = flags.values["cfg_file"]
    if not (path and os.path.isfile(path)):  # the script may complete the path, or have its own
        path = find_default_config(command) or path
    document = read_config(command, path, "add --cfg_file FILE")
    tree = load(document, given)
    overrides, problems = setting.overrides(tree.root, flags.values["set_cfgs"] or (), command)
    sizes = processes.read(command, flags, given)
    shares = sizes.record(processes.BatchShares)
    started = start_script(command, flags, document)._replace(visible_gpus=shares and shares.number)
    after_set = load(document, given.over(Launch(overrides=overrides))).root
    script = read_script(started, flags, after_set, given.over(sizes))
    overrides |= script.overrides
    records: list[object] = [started]
    if flags.values[MERGED]:
        records.append(MergedEpochs())
    if flags.is_stock or evaluates_after_training(command):
        records.append(Validates())
    found = Launch(
        overrides={name: value for name, value in overrides.items() if tree.root.find(name)},
        records=records,
        problems=[
            *problems,
            *_lost_bases(tree),
            *unusable_counts(command, flags),
            *_misleading_flags(command, flags),
        ],
    )
    if (epochs := flags.values["epochs"]) is not None:
        found = replace(found, epochs=Given(epochs, Origin.COMMAND, "--epochs"))
    found = found.over(sizes)
    if given.checkpoint is None:
        config = load(document, given.over(found)).root
        found = found.over(search.read(command, flags, script, given, config))
        if found.checkpoint:
            found = replace(found, checkpoint=search.with_restored(found.checkpoint, config))
    return document, found


def _lost_bases(tree: Tree) -> Iterator[Problem]:
    """`load` looks for a base from every likely folder, and the trainer only from this one."""
    for name, node in tree.document.root.walk():
        if name.endswith(BASE) and isinstance(node.value, str) and not os.path.isfile(node.value):
            message = f"there is no {node.value} in the folder that this command starts in"
            remedy = "start in tools/, or correct the path"
            yield crash(name, message, remedy, basis=Basis.VALUE)._replace(rule=base_not_found.id)


def _misleading_flags(command: Command, flags: Flags) -> Iterator[Problem]:
    def without(name: str, does: str, remedy: str) -> Problem:
        mended = Proposal(words=command.with_tail(without_flag(command.tail, name)))
        return misleading_command(command.span(name), f"{name} {does}", remedy, proposal=mended)

    if flags.values[MERGED]:
        does = "ends the run at the point of its curve where the first epoch should end"
        yield without(f"--{MERGED}", does, "leave it out")._replace(on_curve=True)
    is_given = flag_values(command.tail, "--start_epoch")  # and not just a fork's default
    if is_given and flags.values["start_epoch"] and not uses_start_epoch(command):
        remedy = "leave it out: only a checkpoint sets the first epoch"
        yield without("--start_epoch", "has no effect on the training", remedy)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    if sweeps.spoils_second_run(proposal, plan):
        return None
    tail, keys, options = list[str](command.tail), dict(proposal.keys), dict(proposal.options)
    gpus = plan.launch.gpus.value if plan.launch.gpus else 1
    # A flag that is given beats the key.
    if plan.launch.epochs and key("NUM_EPOCHS") in keys:
        options["epochs"] = keys.pop(key("NUM_EPOCHS"))
    if plan.launch.batch_size and key("BATCH_SIZE_PER_GPU") in keys:
        options["batch_size"] = keys.pop(key("BATCH_SIZE_PER_GPU")) * gpus
    if "batch_size" in options:
        shares = plan.launch.record(processes.BatchShares)
        options["batch_size"] = options["batch_size"] // gpus * (shares.number if shares else gpus)
    pairs = setting.spelled(plan.root, keys)
    if pairs is None or options.keys() - {"batch_size", "epochs"}:
        return None
    output = plan.launch.record(OutputFolder)
    if (weights := find_weights(plan, proposal)) and output:
        tail = without_flag(tail, "--ckpt")
        options["pretrained_model"] = weights
        if not proposal.weights or any(output.path.glob("ckpt/*.pth")):
            options["extra_tag"] = unused_path(output.path).name
    for name, value in options.items():
        tail = with_flag(tail, f"--{name}", str(value), before="--set")
    typed = flag_values(tail, "--set")
    pairs = dict(zip(typed[::2], typed[1::2], strict=False)) | pairs
    return with_flag(tail, "--set", *(w for pair in pairs.items() for w in pair)) if pairs else tail


def _recognises(command: Command) -> bool:
    return find_default_config(command) is not None


def _has_followed_script(plan: Plan[Any]) -> bool:
    return plan.traits_as(Traits).training is not None


STARTER = Starter(
    read,
    retype,
    FLAGS,
    recognises=_recognises,
    has_followed_script=_has_followed_script,
    read_saving=read_saving,
)
