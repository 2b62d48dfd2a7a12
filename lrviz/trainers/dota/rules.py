"""Rules that hold for the DOTA family alone."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from lrviz.config import slips
from lrviz.findings import Edit, Finding
from lrviz.trainers.common import nearest
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.run import short
from lrviz.trainers.dota.run import DotaRun
from lrviz.trainers.dota.vocabulary import (
    ALTERNATE,
    END_TO_END,
    FPN,
    SECOND_STAGE,
    SNIPER,
    TOP_LEVEL,
    TRAIN_KEYS,
    key,
)
from lrviz.words import count, listed, literal, number, quoted, shortened


def unknown_top_level_key(run: DotaRun) -> Iterator[Finding]:
    """A key outside the sections is not in the trainer's `config.py`, which is fatal.

    The trainer's own error does not say which key it means. Inside a checkout, lrviz takes the
    allowed keys from that `config.py`.

    Example:
        seed: 3
        TRAIN: {lr_step: '4,6'}
    """
    known = (run.code and run.code.top_level) or {*TOP_LEVEL, *run.script.top_level}
    for name in run.root.entries if run.script is not SNIPER else ():
        if name not in known:
            remedy = "delete it, or give it a default in the trainer's config/config.py"
            if meant := nearest(name, known):
                remedy = f"did you mean {meant}?"
            elif meant := nearest(name, TRAIN_KEYS):
                remedy = f"did you mean {key(meant)}? Indent it under TRAIN"
            yield run.crash(name, f"{shortened(name)} is not a top-level key", remedy)


def script_mismatch(run: DotaRun) -> Iterator[Finding]:
    """The config asks for something that its training script cannot do.

    The end-to-end scripts and DeepLab take one image a device, and `BATCH_IMAGES` defaults to 2
    for detectors. `END2END` must be on for them. `symbol` must name a file of the checkout, and
    `default.frequent` cannot be 0.

    Example:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 2}

    Instead:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 1}
    """
    if run.script is SNIPER:
        return
    if run.script.single_image and (run.batch_images or 0) > 1:
        state = "is" if run.root.find(key("BATCH_IMAGES")) else "defaults to"
        message = f"BATCH_IMAGES {state} {run.batch_images} and the loader takes one image a device"
        remedy = "write BATCH_IMAGES: 1; for a larger batch, list more gpus"
        yield run.crash(key("BATCH_IMAGES"), message, remedy)
    if run.script in (END_TO_END, FPN) and not run.root.get(key("END2END"), run.partial):
        message = "END2END is off, and this config can only be for the end-to-end script"
        yield run.crash(key("END2END"), message, "write END2END: true")
    if run.root.get("default.frequent") == 0:
        remedy = "it is the number of batches between log lines, such as 100"
        yield run.crash("default.frequent", "frequent is 0", remedy, when="at the second batch")
    symbol, symbols = run.root.get("symbol", ""), run.code.symbols if run.code else []
    if run.code and symbols and not run.partial and symbol not in symbols:
        meant = nearest(str(symbol), symbols)
        message = f"there is no {run.code.folder}/symbols/{shortened(str(symbol))}.py"
        yield run.crash("symbol", message, f"did you mean {meant}?" if meant else "name one there")


def update_fails_silently(run: DotaRun) -> Iterator[Finding]:
    """On several devices, a `wd` or `warmup_lr` that is text does not stop the trainer.

    MXNet prints the error and goes on without the update. On 0.11 no weight ever changes.

    Example: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1e-4}

    Instead: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1.0e-4}
    """
    for fault in run.swallowed:
        node = run.root.find(fault.key)
        written = literal(fault.meant) if fault.meant is not None else ""
        message = (
            f"{short(fault.key)} is not read as a number; on {run.devices} devices "
            "the error is swallowed, and the run goes on without updating its weights"
        )
        fix = Edit(node.span, written) if node and written else None
        yield run.finding("error", fault.key, message, f"write {written or 'a number'}", fix=fix)


def warmup_never_ends(run: DotaRun) -> Iterator[Finding]:
    """`warmup_step` is text, such as `1e3`. To Python 2 every count is below any text.

    So the whole run trains at `warmup_lr`, and that is the curve that lrviz draws.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1e3}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1000}
    """
    if run.warmup_is_text:
        written = run.root.get(key("warmup_step"))
        meant, slip = as_number(written), slips.in_value(str(written))
        remedy = f"write {'a plain number' if meant is None else literal(meant)}"
        remedy = slip.advice if slip else remedy
        message = (
            f"warmup_step is read as {quoted(written)}, not a number, so the warm-up never ends"
        )
        yield run.finding("error", key("warmup_step"), message, remedy)


def warmup_without_effect(run: DotaRun) -> Iterator[Finding]:
    """`warmup` is on, but `warmup_step` leaves it no iterations or `warmup_lr` no rate.

    Both default to 0. The warm-up lasts one iteration less than `warmup_step`.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005, warmup_step: 1000}
    """
    if run.warmup and run.warmup.rate == 0:
        message = "warmup_lr is 0 or missing, so nothing is learned during the warm-up"
        yield run.finding("warning", key("warmup_lr"), message, "a tenth of lr is usual")
    elif run.root.get(key("warmup")) and not run.warmup and run.script is not SNIPER:
        message = "warmup is on, but there is none until warmup_step is above 1"
        yield run.finding("warning", key("warmup_step"), message, "1000 is usual")


def bad_milestones(run: DotaRun) -> Iterator[Finding]:
    """The scheduler needs a milestone ahead, and each on a later iteration than the last.

    So a resume at or past the last milestone crashes, with an error that has no text.

    Example: --resume-epoch 55
        TRAIN: {lr_step: '45,52', end_epoch: 60}

    Instead: --resume-epoch 55
        TRAIN: {lr_step: '45,52,61', end_epoch: 60}
    """
    for recipe in filter(lambda recipe: recipe.milestones, run.recipes):
        where, decays = run.steps_key(recipe), run.decays(recipe)
        if not recipe.ahead:
            beyond = [*recipe.milestones, max(recipe.end, recipe.begin) + 1]
            message = f"no milestone lies after epoch {recipe.begin}, where the run begins"
            remedy = f"append one beyond the end: '{shortened(','.join(f'{m:g}' for m in beyond))}'"
            yield run.crash(where, message, remedy)
        elif any(a >= b for a, b in pairwise(recipe.ahead)):
            yield run.crash(where, "the milestones do not rise", "sort them, and write each once")
        elif any(a >= b for a, b in pairwise([0, *decays])):
            message = "a milestone falls on the same iteration as the one before it or the start"
            yield run.crash(where, message, f"an epoch has {count(run.length, 'iteration')}")


def milestone_misplaced(run: DotaRun) -> Iterator[Finding]:
    """A decay does not come at the epoch that `lr_step` gives.

    A warm-up hides the milestones inside it, and they all apply when it ends. The scripts also
    convert epochs without the dropped last batch and without `BATCH_IMAGES`, so decays can come
    late or never. A milestone of 0 decays from the start.

    Example: --samples 100
        TRAIN: {lr: 0.001, lr_step: '4,15', end_epoch: 20, warmup: true, warmup_step: 1000}

    Instead: --samples 100
        TRAIN: {lr: 0.001, lr_step: '4,15', end_epoch: 20, warmup: true, warmup_step: 100}
    """
    warmup = run.warmup.iterations if run.warmup else 0
    for recipe in filter(lambda recipe: recipe.end > recipe.begin, run.recipes):
        where, total = run.steps_key(recipe), (recipe.end - recipe.begin) * run.length
        decays = dict(zip(recipe.ahead, run.decays(recipe), strict=False))
        hidden = [number(epoch) for epoch, at in decays.items() if at <= warmup < total]
        real = {e: recipe.begin + at / run.length for e, at in decays.items() if e < recipe.end}
        late = [(e, at) for e, at in real.items() if at >= min(e + 0.5, recipe.end)]
        if hidden and warmup:
            message = (
                f"the warm-up runs to epoch {recipe.begin + warmup / run.length:.4g}, past the "
                f"decay at {shortened(listed(hidden))}, so the rate before that is never used"
            )
            steps = run.label(where, "hidden by the warm-up")
            yield run.finding("warning", key("warmup_step"), message, "shorten it", related=steps)
        if late:
            written, actual = late[-1]
            never = ", after the run's end" if actual >= recipe.end else ""
            message = f"the decay set for epoch {written:g} comes at epoch {actual:.4g}{never}"
            counted = run.images / run.devices
            remedy = f"the script counts {counted:g} iterations to an epoch of {run.length}"
            yield run.finding("warning", where, message, f"{remedy}; move the milestones earlier")
        elif any(epoch <= 0 for epoch in recipe.milestones):
            message = "a milestone of 0 or less decays the rate from the first iteration"
            yield run.finding(
                "warning", where, message, "delete it, and lower lr if you meant that"
            )


def bad_decay_factor(run: DotaRun) -> Iterator[Finding]:
    """`lr_factor` is 0 or negative, so training is over, or reversed, at the first milestone.

    Example:
        TRAIN: {lr_step: '4,6', lr_factor: 0}

    Instead:
        TRAIN: {lr_step: '4,6', lr_factor: 0.1}
    """
    if run.recipes and run.factor <= 0:
        effect = "falls to 0" if run.factor == 0 else "turns negative"
        message = f"lr_factor is {run.factor:g}, so the rate {effect} at the first milestone"
        yield run.finding("error", key("lr_factor"), message, "0.1 is usual; for no decay, write 1")


def wrong_starting_point(run: DotaRun) -> Iterator[Finding]:
    """`begin_epoch` and `RESUME` disagree.

    `begin_epoch` alone moves the schedule, and `RESUME` alone chooses the weights. Without `RESUME`
    a fresh model trains on the tail of the schedule. With it at epoch 0 the trainer crashes, since
    training never writes that checkpoint.

    Example:
        TRAIN: {lr_step: '4,6', begin_epoch: 3, RESUME: false}

    Instead:
        TRAIN: {lr_step: '4,6', begin_epoch: 3, RESUME: true}
    """
    if not run.recipes or run.script is ALTERNATE:
        return
    begin = run.recipes[0].begin
    if run.resumes and begin == 0:
        remedy = "set begin_epoch to the checkpoint's number, or write RESUME: false"
        message = "RESUME loads checkpoint 0, which training never writes"
        yield run.crash(key("RESUME"), message, remedy)
    elif begin > 0 and not run.resumes and (run.root.find(key("RESUME")) or not run.partial):
        message = f"RESUME is off, so a fresh model trains on the schedule from epoch {begin} on"
        remedy = "write RESUME: true to go on from the checkpoint, or begin_epoch: 0"
        yield run.finding("warning", key("begin_epoch"), message, remedy)


def second_stage_only(run: DotaRun) -> Iterator[Finding]:
    """`END2END` is off, so lrviz takes the config to be for `train_rcnn.py` or `train_rfcn.py`.

    Example:
        TRAIN: {lr_step: '4,6', END2END: false}
    """
    if run.script is SECOND_STAGE:
        message = "END2END is off, so this is read as a config for the second-stage script"
        yield run.finding(
            "note", key("END2END"), message, "the end-to-end script would crash on it"
        )


RULES = (
    unknown_top_level_key,
    script_mismatch,
    update_fails_silently,
    warmup_never_ends,
    warmup_without_effect,
    bad_milestones,
    milestone_misplaced,
    bad_decay_factor,
    wrong_starting_point,
    second_stage_only,
)
