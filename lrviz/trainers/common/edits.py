"""`--set`, `--sweep` and `--before`: each must name something, or it would pass unnoticed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common.launch import SIZES, Launch
from lrviz.trainers.common.plan import Plan, make_plan
from lrviz.trainers.common.trainer import Trainer
from lrviz.words import nearest, short

S = TypeVar("S")


def plan_with_edits(trainer: Trainer[S], document: Document, launch: Launch) -> Plan[S]:
    plan = make_plan(trainer, document, launch)
    if plan.earlier and launch.checkpoint:
        for key in launch.checkpoint.before.keys() & plan.earlier.launch.edits.keys():
            _refuse_stray(key, plan, plan.earlier)
    return plan


def _refuse_stray(key: str, plan: Plan[Any], first: Plan[Any]) -> None:
    if plan.root.find(key) or key in first.used or not first.schedule:
        return
    others = {name: value for name, value in first.launch.edits.items() if name != key}
    if first.under(replace(first.launch, edits=others)).schedule == first.schedule:
        known = {short(name): name for name in (*SIZES, *first.used, *plan.trainer.stand_ins)}
        meant = known.get(nearest(short(key), known), "").replace("batch_size", "batch-size")
        remedy = f"did you mean {meant}?" if meant else "give a run option or a dotted key"
        raise LrvizError(f"--before {key} names nothing that the schedule depends on", remedy)
