"""Rules that hold for OpenPCDet alone."""

from __future__ import annotations

import os
from collections.abc import Iterator

from lrviz.config import slips
from lrviz.findings import Finding, Label
from lrviz.trainers.common import nearest
from lrviz.trainers.common.keys import as_number
from lrviz.trainers.common.run import short
from lrviz.trainers.openpcdet import forks, versions
from lrviz.trainers.openpcdet.loading import Base
from lrviz.trainers.openpcdet.recipes import StepDecay
from lrviz.trainers.openpcdet.run import OpenPCDetRun
from lrviz.trainers.openpcdet.vocabulary import BASE, COSINE, ONE_CYCLE, OPTIMIZERS, STEPPED, key
from lrviz.words import listed, quoted, rate


def base_not_found(run: OpenPCDetRun) -> Iterator[Finding]:
    """`_BASE_CONFIG_` names a file that the trainer will not find.

    The path counts from the folder that training starts in, normally `tools/`, and not from the
    config. lrviz looks from every folder above the config. Where the config has plainly been
    copied away from its bases, this is only a note.

    Example:
        _BASE_CONFIG_: cfgs/base/nowhere.yaml
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    cfgs = run.merger.cfgs
    for base in run.merger.bases:
        if not base.written:
            yield run.crash(base.key, f"{BASE} must be the path of one file", "write one path")
        elif base.workdir and cfgs and not base.reachable:
            right = os.path.relpath(base.workdir / base.written, cfgs.parent)
            message = "this path counts from the config's folder, but the trainer's from its own"
            yield run.crash(base.key, message, f"write {right}")
        elif base.document is None and _should_be_here(run, base):
            remedy = "the path counts from the folder that training starts in, normally tools/"
            yield run.crash(base.key, f"there is no {base.written}", remedy)
        elif base.document is None:
            yield run.finding("note", base.key, f"{base.written} is not here, and was not checked")


def _should_be_here(run: OpenPCDetRun, base: Base) -> bool:
    cfgs, folder = run.merger.cfgs, os.path.dirname(base.written)
    return bool(run.checkout or (cfgs and folder and os.path.isdir(cfgs.parent / folder)))


def base_of_base(run: OpenPCDetRun) -> Iterator[Finding]:
    """A base file has a `_BASE_CONFIG_` of its own. The trainer does not follow it, at any depth.

    Whatever that second file sets is silently absent from the run.
    """
    for base in run.merger.bases:
        for inner, node in base.document.root.walk() if base.document else ():
            where = base.key.removesuffix(BASE) + inner
            repeated = where != base.key and run.root.find(where) is not node
            if short(inner) == BASE and not repeated:
                yield run.finding(
                    "warning",
                    where,
                    f"{quoted(node.value)} is never loaded: a base's own base is not followed",
                    "copy its keys into this file, or name it in the config that you train with",
                    span=node.place,
                    related=run.label(base.key, "loaded as a base here"),
                )


def section_over_value(run: OpenPCDetRun) -> Iterator[Finding]:
    """A section stands where the base has a list or a single value, and cannot be merged."""
    for name, inherited in run.merger.clashes.items():
        message = f"{short(name)} is a section here, and not in the base"
        related = Label(inherited.place, "in the base")
        yield run.crash(name, message, "write it in the base's form", related=related)


def unknown_optimizer(run: OpenPCDetRun) -> Iterator[Finding]:
    """`OPTIMIZER` is none of `adam_onecycle`, `adam_cosineanneal`, `adam` and `sgd`.

    Case matters, and `adam_cosineanneal` exists only since May 2023. Inside a fork that has the
    optimizer, this is no error.

    Example:
        OPTIMIZATION: {OPTIMIZER: adamw}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle}
    """
    written = run.root.get(key("OPTIMIZER"))
    if written == COSINE and not run.revision.has_cosine:
        remedy = f"use {ONE_CYCLE}, or a revision from 8a64de5 (May 2023) on"
        yield run.crash(key("OPTIMIZER"), f"this version has no {COSINE}", remedy)
    elif isinstance(written, str) and written not in OPTIMIZERS and not run.obstacles:
        remedy = f"use {listed(OPTIMIZERS, 'or')}; for a fork's own, audit inside that checkout"
        if slip := slips.in_value(written):
            remedy = slip.advice
        elif meant := nearest(written, OPTIMIZERS if run.optimizer else (ONE_CYCLE, COSINE)):
            remedy = f"did you mean {meant}?"
        yield run.crash(key("OPTIMIZER"), f"there is no optimizer {quoted(written)}", remedy)


def broken_optimizer(run: OpenPCDetRun) -> Iterator[Finding]:
    """`adam` and `sgd` crash on every revision since 8a64de5 (8 May 2023).

    The loop passes the epoch to a scheduler that does not take it. Inside a checkout lrviz reads
    the loop; elsewhere it takes the newest revision unless `--trainer-version` says otherwise.

    Example:
        OPTIMIZATION: {OPTIMIZER: sgd}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: sgd}
    """
    if run.optimizer in STEPPED and run.revision.crashes_stepped and not _fork_builds_it(run):
        remedy = (
            f"use {ONE_CYCLE}, or drop cur_epoch from lr_scheduler.step() "
            "in tools/train_utils/train_utils.py"
        )
        if not (run.checkout or run.options.trainer_version):
            remedy += "; for an older trainer, pass --trainer-version 0.5.2"
        message = f"since May 2023 the training loop cannot step the scheduler of {run.optimizer}"
        yield run.crash(key("OPTIMIZER"), message, remedy, when="at the first iteration")


def broken_warmup(run: OpenPCDetRun) -> Iterator[Finding]:
    """`LR_WARMUP` crashes `adam` and `sgd` on every revision since June 2020.

    Any true value does it, the quoted text `'False'` included.

    Example: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: true}

    Instead: --trainer-version 0.5.2
        OPTIMIZATION: {OPTIMIZER: adam, LR_WARMUP: false}
    """
    value = run.root.get(key("LR_WARMUP"))
    mended = run.checkout and not run.revision.label and versions.mends_warmup(run.checkout)
    if run.optimizer in STEPPED and value and not (mended or _fork_builds_it(run)):
        state = (
            f"is the text {quoted(value)}, which means on" if isinstance(value, str) else "is on"
        )
        message = f"LR_WARMUP {state}, and the warm-up of {run.optimizer} is broken upstream"
        remedy = f"write False, unquoted; for a warm-up, use {ONE_CYCLE} and PCT_START"
        yield run.crash(key("LR_WARMUP"), message, remedy)


def _fork_builds_it(run: OpenPCDetRun) -> bool:
    return not run.checkout and forks.is_for_unseen_fork(run)


def cycle_never_falls(run: OpenPCDetRun) -> Iterator[Finding]:
    """`PCT_START` is the share of the run spent warming up. At 1 or more the rate only rises.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 40}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, PCT_START: 0.4}
    """
    share = run.pct_start
    if share >= 1:
        usual = f"for {share:g}%, write {share / 100:g}" if 2 <= share < 100 else "0.4 is usual"
        remedy = f"it is a share between 0 and 1: {usual}"
        if run.optimizer == ONE_CYCLE:
            message = f"PCT_START is {share:g}, so the warm-up never ends and the rate never falls"
            yield run.finding("error", key("PCT_START"), message, remedy)
        else:
            message = f"PCT_START is {share:g}, so the momentum never turns back"
            yield run.finding("warning", key("PCT_START"), message, remedy)


def gradients_clipped_away(run: OpenPCDetRun) -> Iterator[Finding]:
    """`GRAD_NORM_CLIP: 0` does not switch clipping off: it scales every gradient to nothing.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, GRAD_NORM_CLIP: .inf}
    """
    limit = as_number(run.root.get(key("GRAD_NORM_CLIP")))
    if run.optimizer and limit is not None and limit <= 0:
        effect = "scales every gradient to 0" if limit == 0 else "reverses every gradient"
        message = f"a GRAD_NORM_CLIP of {limit:g} {effect}"
        yield run.finding("error", key("GRAD_NORM_CLIP"), message, "for no clipping, write .inf")


def floor_above_rate(run: OpenPCDetRun) -> Iterator[Finding]:
    """`LR_CLIP` is a floor, not a ceiling. At `LR` or above, it is the rate of the whole run.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.01}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, LR: 0.003, LR_CLIP: 0.0000001}
    """
    if isinstance(run.formula, StepDecay) and run.formula.floor >= 1 and run.rate > 0:
        floor = rate(run.formula.floor * run.rate)
        message = f"LR_CLIP is a floor, and not below LR, so the whole run trains at {floor}"
        related = run.label(key("LR"), "never used")
        yield run.finding("warning", key("LR_CLIP"), message, "set it below LR", related=related)


def bad_decay_factor(run: OpenPCDetRun) -> Iterator[Finding]:
    """`LR_DECAY` multiplies the rate: above 1 it raises it, and at 0 only `LR_CLIP` is left.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 10}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam, DECAY_STEP_LIST: [35], LR_DECAY: 0.1}
    """
    decay = run.formula.decay if isinstance(run.formula, StepDecay) else 1
    if decay > 1:
        message = f"LR_DECAY is {decay:g}, so the rate rises at each milestone"
        remedy = f"to divide by {decay:g}, write {1 / decay:.3g}"
        yield run.finding("warning", key("LR_DECAY"), message, remedy)
    elif decay <= 0:
        message = f"LR_DECAY is {decay:g}, so the rate falls to LR_CLIP at the first milestone"
        yield run.finding("error", key("LR_DECAY"), message, "0.1 is usual; for no decay, write 1")


def checkpoint_overrides_key(run: OpenPCDetRun) -> Iterator[Finding]:
    """Under `adam` and `sgd`, a resumed run takes `LR` and `MOMENTUM` from its checkpoint.

    Example: --samples 100 --resume-epoch 5 --before OPTIMIZATION.LR=0.01
        OPTIMIZATION: {OPTIMIZER: adam, BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 12, LR: 0.001,
          DECAY_STEP_LIST: [8], LR_DECAY: 0.1, LR_CLIP: 0.0000001}
    """
    first = run.first_launch if run.is_resumed and run.optimizer in STEPPED else None
    if isinstance(first, OpenPCDetRun) and first.formula:
        held = first.schedule and first.schedule.momentum
        momentum = held.at(held.start) if held else first.momentum
        changes = (("LR", first.formula.lr, run.rate), ("MOMENTUM", momentum, run.momentum))
        for name, old, new in changes:
            if abs(old - new) > 0:
                message = f"the checkpoint puts {name} back to {old:g}, so {new:g} is never used"
                remedy = "to change it, start anew with the trainer's --pretrained_model"
                yield run.finding("warning", key(name), message, remedy)


def fork_reads_key(run: OpenPCDetRun) -> Iterator[Finding]:
    """The checkout names a key that upstream does not know, or would ignore in this run.

    lrviz cannot tell what the fork does with it, so it neither calls it unused nor deletes it.
    """
    for name in (*run.fork_keys, *run.read_by_fork) if run.checkout else ():
        if all(doubt.key != name for doubt in run.doubts):
            message = f"{short(name)} may be read by this checkout, unlike by upstream"
            gist = "keys that this checkout's code may read, unlike upstream's"
            yield run.finding("note", name, message, gist=gist)


RULES = (
    base_not_found,
    base_of_base,
    section_over_value,
    unknown_optimizer,
    broken_optimizer,
    broken_warmup,
    cycle_never_falls,
    gradients_clipped_away,
    floor_above_rate,
    bad_decay_factor,
    checkpoint_overrides_key,
    fork_reads_key,
)
