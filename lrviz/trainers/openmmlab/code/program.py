"""What the script that a command starts does with its flags."""

from pathlib import Path
from typing import NamedTuple

from lrviz.workspace.checkout import checkout_around, script_text
from lrviz.workspace.command import Command

_SCRIPT = "tools/train.py"


class Program(NamedTuple):
    """Each fact is known by a line of the script's code, and is false if there is no script."""

    # On mmcv:
    skips_absent_checkpoint: bool  # it starts from scratch if --resume-from names no file
    reads_auto_resume_key: bool  # MMDetection's overwrites the config's switch with the flag
    has_underscore_flags: bool  # MMDetection 1.x spells its flag --resume_from
    keeps_all_gpus: bool  # it does not drop all but the first of --gpus
    # On MMEngine:
    needs_scaling_switch: bool  # --auto-scale-lr fails without the key auto_scale_lr.enable
    needs_wrapper_type: bool  # --amp fails without a plain optim_wrapper.type


def read_program(command: Command) -> Program:
    text = script_text(command.program)
    return Program(
        skips_absent_checkpoint="isfile(args.resume_from)" in text,
        reads_auto_resume_key=bool(text) and "\n    cfg.auto_resume = args" not in text,
        has_underscore_flags="--resume_from" in text,
        keeps_all_gpus="range(args.gpus)" in text and "gpu_ids[0:1]" not in text,
        needs_scaling_switch="Can not find" in text,
        needs_wrapper_type="= cfg.optim_wrapper.type\n" in text,
    )


def takes_flag(command: Command, config: Path | None, flag: str) -> bool | None:
    """Look for a flag in the command's script, else in the config's. None if neither is here."""
    text = script_text(command.program)
    if not text and (checkout := checkout_around(config, _has_script)):
        text = checkout.text(_SCRIPT)
    return flag in text if text else None


def _has_script(folder: Path) -> bool:
    return (folder / _SCRIPT).is_file()
