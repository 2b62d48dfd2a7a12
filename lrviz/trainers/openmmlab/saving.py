"""When CheckpointHook saves, under MMEngine, mmcv and Det3D."""

from typing import Any

from lrviz import limits
from lrviz.config import UnknownValue
from lrviz.findings import Proposal
from lrviz.trainers.common import Plan, value_of
from lrviz.trainers.common.command.saving import Saving
from lrviz.trainers.openmmlab.code.checkpoint_hook import has_stock_det3d_hook
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.installed import parse_version_numbers

_MMENGINE_HOOK = "default_hooks.checkpoint"
_MMCV_HOOK = "checkpoint_config"
_SETTINGS = ("interval", "by_epoch", "save_last", "save_begin")


def read_mmengine_saving(command: Command, flags: Flags, plan: Plan[Any]) -> Saving | None:
    """Read when MMEngine saves checkpoints. Return None if that is not known."""
    saving = _read_checkpoint_hook(plan, _MMENGINE_HOOK, default_interval=-1)
    if saving is None:
        return None
    return _with_save_last(saving, plan, _MMENGINE_HOOK)._replace(
        by_epoch=plan.root.get(f"{_MMENGINE_HOOK}.by_epoch") is not False,
        begin=_read_count(plan, f"{_MMENGINE_HOOK}.save_begin") or 0,
        saves_best=bool(plan.root.get(f"{_MMENGINE_HOOK}.save_best")),
    )


def read_mmcv_saving(command: Command, flags: Flags, plan: Plan[Any]) -> Saving | None:
    """Read when mmcv's runner saves checkpoints. Return None if that is not known."""
    saving = _read_checkpoint_hook(plan, _MMCV_HOOK, default_interval=-1)
    if saving is None or plan.schedule is None:
        return None
    if _has_save_last(plan):
        saving = _with_save_last(saving, plan, _MMCV_HOOK)
    return saving._replace(
        by_epoch=plan.schedule.by_epoch and plan.root.get(f"{_MMCV_HOOK}.by_epoch") is not False,
        saves_best=bool(plan.root.get("evaluation.save_best")),
    )


def read_det3d_saving(command: Command, flags: Flags, plan: Plan[Any]) -> Saving | None:
    """Read when Det3D saves checkpoints. Return None if that is not known."""
    if not has_stock_det3d_hook(plan.traits_as(Traits).root):
        return None
    return _read_checkpoint_hook(plan, _MMCV_HOOK, default_interval=1)


def _has_save_last(plan: Plan[Any]) -> bool:
    """Tell whether the run's mmcv has CheckpointHook's `save_last`, which came with 1.3.0."""
    version = value_of(plan.launch.trainer_version) or ""
    if installed := parse_version_numbers(version):
        return installed >= (1, 3)
    if version:  # --trainer-version names a library
        return version != "mmdet1"
    # MMDetection 1.x, whose configs have this key and no `runner`, needs an mmcv before 1.0.
    return not plan.root.find("data.imgs_per_gpu") or bool(plan.root.find("runner"))


def _read_checkpoint_hook(plan: Plan[Any], hook: str, *, default_interval: int) -> Saving | None:
    """Read the interval, and the number of files kept, of the CheckpointHook at the key `hook`.

    Return None for a hook that is absent, of another class, or not fully known.
    """
    section = plan.root.find(hook)
    if section is None or not isinstance(section.value, dict):
        return None
    if any(isinstance(section.get(name), UnknownValue) for name in _SETTINGS):
        return None
    class_name = str(section.get("type") or "CheckpointHook")
    interval = section.get("interval", default_interval)
    key = f"{hook}.interval"
    if class_name.rpartition(".")[2] != "CheckpointHook" or type(interval) is not int:
        return None
    return Saving(
        interval=interval,
        name=key,
        span=plan.tree.place(key if plan.root.find(key) else hook),
        set_interval=lambda new_interval: Proposal({key: new_interval}),
        kept=_read_count(plan, f"{hook}.max_keep_ckpts"),
    )


def _with_save_last(saving: Saving, plan: Plan[Any], hook: str) -> Saving:
    """Copy `saving` with the `save_last` switch of the hook at the key `hook`."""
    switch = f"{hook}.save_last"
    return saving._replace(saves_last=bool(plan.root.get(switch, True)), last_switch=switch)


def _read_count(plan: Plan[Any], key: str) -> int | None:
    """Return the config's value at a key if it is a count above 0, else None."""
    value = plan.root.get(key)
    return value if type(value) is int and 0 < value <= limits.ITERATIONS else None
