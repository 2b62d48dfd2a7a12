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
    check_count_flags,
    find_unused_path,
    find_weights,
    read_config,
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
from lrviz.workspace.command import Command, list_flag_values, with_flag, without_flag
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
    """Read a training command. Return the config that it names, and what it says of the launch.

    `given` holds what is known from lrviz's own options.
    """
    path = flags.values["cfg_file"]
    if not (path and os.path.isfile(path)):  # the script may complete the path, or have its own
        path = find_default_config(command) or path
    document = read_config(command, path, "add --cfg_file FILE")
    tree = load(document, given)
    set_words = flags.values["set_cfgs"] or ()
    overrides, set_problems = setting.read_overrides(tree.root, set_words, command)
    sizes = processes.read(command, flags, given)
    shares = sizes.record(processes.BatchShares)
    started = start_script(command, flags, document)
    started = started._replace(visible_gpus=shares.number if shares else None)
    after_set = load(document, given.over(Launch(overrides=overrides))).root
    script = read_script(started, flags, after_set, given.over(sizes))
    overrides |= script.overrides
    records: list[object] = [started]
    if flags.values[MERGED]:
        records.append(MergedEpochs())
    if flags.is_stock or evaluates_after_training(command):
        records.append(Validates())
    epochs = flags.values["epochs"]
    launch = Launch(
        epochs=None if epochs is None else Given(epochs, Origin.COMMAND, "--epochs"),
        overrides={name: value for name, value in overrides.items() if tree.root.find(name)},
        records=records,
        problems=[
            *set_problems,
            *_check_base_paths(tree),
            *check_count_flags(command, flags),
            *_check_misleading_flags(command, flags),
        ],
    ).over(sizes)
    if given.checkpoint is None:
        config = load(document, given.over(launch)).root
        launch = launch.over(search.read(command, flags, script, given, config))
        if launch.checkpoint:
            launch = replace(launch, checkpoint=search.add_restored_keys(launch.checkpoint, config))
    return document, launch


def _check_base_paths(tree: Tree) -> Iterator[Problem]:
    """Report each _BASE_CONFIG_ that cannot be found from the working folder.

    `load` looks for a base from every likely folder, and the trainer only from this one.
    """
    for name, node in tree.document.root.walk():
        if name.endswith(BASE) and isinstance(node.value, str) and not os.path.isfile(node.value):
            message = f"there is no {node.value} in the folder that this command starts in"
            remedy = "start in tools/, or correct the path"
            yield crash(name, message, remedy, basis=Basis.VALUE)._replace(rule=base_not_found.id)


def _check_misleading_flags(command: Command, flags: Flags) -> Iterator[Problem]:
    """Warn of the flags that do not do what their names suggest."""
    if flags.values[MERGED]:
        effect = "ends the run at the point of its curve where the first epoch should end"
        problem = _advise_against_flag(command, f"--{MERGED}", effect, "leave it out")
        yield problem._replace(on_curve=True)
    # A fork's own default for the flag does not count.
    is_typed = bool(list_flag_values(command.tail, "--start_epoch"))
    if is_typed and flags.values["start_epoch"] and not uses_start_epoch(command):
        effect = "has no effect on the training"
        remedy = "leave it out: only a checkpoint sets the first epoch"
        yield _advise_against_flag(command, "--start_epoch", effect, remedy)


def _advise_against_flag(command: Command, name: str, effect: str, remedy: str) -> Problem:
    """Warn that the flag `name` has this effect, and propose the command without it."""
    proposal = Proposal(words=command.with_tail(without_flag(command.tail, name)))
    return misleading_command(command.span(name), f"{name} {effect}", remedy, proposal=proposal)


def retype(command: Command, plan: Plan[Any], proposal: Proposal) -> Sequence[str] | None:
    """Return the script's arguments with a proposal applied, or None if no flags can express it."""
    if sweeps.spoils_second_run(proposal, plan):
        return None
    keys, options = _split_keys_and_flags(plan.launch, proposal)
    new_pairs = setting.format_pairs(plan.root, keys)
    if new_pairs is None or options.keys() - {"batch_size", "epochs"}:
        return None
    tail = list[str](command.tail)
    output = plan.launch.record(OutputFolder)
    weights = find_weights(plan, proposal)
    if weights and output:
        tail = without_flag(tail, "--ckpt")
        options["pretrained_model"] = weights
        if not proposal.weights or any(output.path.glob("ckpt/*.pth")):
            options["extra_tag"] = find_unused_path(output.path).name
    for name, value in options.items():
        tail = with_flag(tail, f"--{name}", str(value), before="--set")
    return _add_set_pairs(tail, new_pairs)


def _split_keys_and_flags(
    launch: Launch, proposal: Proposal
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort a proposal's new values into those for --set, by key, and those for flags, by name."""
    keys = dict(proposal.keys)
    options = dict(proposal.options)
    gpus = launch.gpus.value if launch.gpus else 1
    # A flag that is given beats the key.
    if launch.epochs and key("NUM_EPOCHS") in keys:
        options["epochs"] = keys.pop(key("NUM_EPOCHS"))
    if launch.batch_size and key("BATCH_SIZE_PER_GPU") in keys:
        options["batch_size"] = keys.pop(key("BATCH_SIZE_PER_GPU")) * gpus
    if "batch_size" in options:
        # The trainer divides its flag by the GPUs that one machine sees, which may not be all.
        shares = launch.record(processes.BatchShares)
        per_gpu = options["batch_size"] // gpus
        options["batch_size"] = per_gpu * (shares.number if shares else gpus)
    return keys, options


def _add_set_pairs(arguments: list[str], new_pairs: dict[str, str]) -> Sequence[str]:
    """Add keys and values to the --set of a script's arguments. They replace those of equal key."""
    typed = list_flag_values(arguments, "--set")
    pairs = dict(zip(typed[::2], typed[1::2], strict=False)) | new_pairs
    if not pairs:
        return arguments
    words = [word for pair in pairs.items() for word in pair]
    return with_flag(arguments, "--set", *words)


def _recognises(command: Command) -> bool:
    """Tell whether a command's script loads an OpenPCDet config, although no flag may name one."""
    return find_default_config(command) is not None


def _has_followed_script(plan: Plan[Any]) -> bool:
    """Tell whether lrviz has read the user's training script, and not assumed the stock one."""
    return plan.traits_as(Traits).training is not None


STARTER = Starter(
    read,
    retype,
    FLAGS,
    recognises=_recognises,
    has_followed_script=_has_followed_script,
    read_saving=read_saving,
)
