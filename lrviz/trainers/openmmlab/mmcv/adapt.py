"""mmcv's keys by their role in `adapt`."""

from collections.abc import Iterator
from typing import Any

from lrviz.config import Node
from lrviz.trainers.common import Plan
from lrviz.trainers.common.adapt import Recipe, Timing, whole_number
from lrviz.trainers.openmmlab.adapt import intervals, is_adaptive, side_timings, with_made_for
from lrviz.trainers.openmmlab.config.resuming import iterations_key
from lrviz.trainers.openmmlab.mmcv.vocabulary import EPOCHS, TOTAL, batch_key


def recipe_of(plan: Plan[Any]) -> Recipe:
    root = plan.root
    batch = batch_key(root)
    iterations = iterations_key(root)
    by_epoch = not iterations
    epochs = [key for key in (EPOCHS, TOTAL) if by_epoch and root.get(key) is not None]
    timings = [
        *_timings(root, "lr_config"),
        *_timings(root, "momentum_config"),
        *side_timings(root, "evaluation", by_epoch=by_epoch),
        *intervals(root, epochs, "evaluation.interval", "checkpoint_config.interval"),
    ]
    if not by_epoch:
        timings.append(Timing(iterations, by_epoch=False))
    every = whole_number(root.get("lr_config.step")) or 0
    policy = str(root.get("lr_config.policy")).lower()
    decay = Timing(
        "lr_config.gamma", _by_epoch(root, "lr_config"), every=every, is_slope=policy == "inv"
    )
    # Under fp16 the train script makes its own hook, and MMDetection 1.x has no other.
    accumulates = root.find("runner") and root.get("fp16") is None
    hook = "optimizer_config.type"
    recipe = Recipe(
        batch,
        whole_number(root.get(batch)),
        epochs,
        ["optimizer.lr", "lr_config.max_lr", "lr_config.min_lr"],
        is_adaptive(root, "optimizer"),
        timings,
        iterations_key=iterations,
        decays=[decay] if every or policy in ("exp", "inv") else [],
        accumulation_key="optimizer_config.cumulative_iters" if accumulates else "",
        accumulation_needs={} if root.find(hook) else {hook: "GradientCumulativeOptimizerHook"},
    )
    return with_made_for(recipe, plan)


def _by_epoch(root: Node, hook: str) -> bool:
    # The runner that counts iterations gives this one hook another default.
    default = hook != "lr_config" or not iterations_key(root)
    return bool(root.get(f"{hook}.by_epoch", default))


def _timings(root: Node, hook: str) -> Iterator[Timing]:
    yield Timing(f"{hook}.step", _by_epoch(root, hook))
    yield Timing(f"{hook}.periods", _by_epoch(root, hook), in_a_row=True)
    yield Timing(f"{hook}.total_steps", by_epoch=False)
    yield Timing(f"{hook}.num_last_epochs")
    if root.get(f"{hook}.warmup"):
        yield Timing(f"{hook}.warmup_iters", bool(root.get(f"{hook}.warmup_by_epoch")))
