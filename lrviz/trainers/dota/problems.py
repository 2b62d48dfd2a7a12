"""What a config can ask of its script that the script does not do."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from lrviz.config import slips
from lrviz.findings import Proposal
from lrviz.trainers.common import (
    Basis,
    Kind,
    Launch,
    OtherCode,
    Problem,
    Reader,
    crash,
    error,
    kinds,
    note,
    warning,
)
from lrviz.trainers.common.reader import as_number
from lrviz.trainers.dota.checkouts import Code
from lrviz.trainers.dota.scripts import PROGRAM, SECOND_STAGE, Script
from lrviz.trainers.dota.vocabulary import SECTION, TOP_LEVEL, TRAIN_KEYS, key
from lrviz.words import literal, nearest, quoted, short, shortened


def check_script(keys: Reader, launch: Launch, script: Script, code: Code | None) -> None:
    root, partial = keys.root, keys.tree.partial
    known = code.top_level if code else {*TOP_LEVEL, *script.top_level}
    for name in root.entries:
        if known and name not in known:
            # A section in the wrong case is the cause of all that follows.
            blocks = name.upper() == SECTION and not root.find(SECTION)
            keys.report(unknown_top_level_key(name, known, blocks))
    name = key("BATCH_IMAGES")
    images = as_number(root.get(name, 1 if partial else script.default_batch)) or 0
    if script.single_image and images > 1:
        state = "is" if root.find(name) else "defaults to"
        message = f"BATCH_IMAGES {state} {images:g} and the loader takes one image a device"
        remedy = "write BATCH_IMAGES: 1; for a larger batch, list more gpus"
        if code and not code.single_image:
            message = (
                "this checkout's loader may take several images a device; this is the curve for one"
            )
            keys.doubt(name, message)
        else:
            keys.report(script_mismatch(name, message, remedy, proposal=Proposal({name: 1})))
    name = key("END2END")
    if script.needs_end2end and not root.get(name, partial):
        message = "END2END is off, and the end-to-end script needs it"
        change = Proposal({name: True})
        keys.report(script_mismatch(name, message, "write END2END: true", proposal=change))
    elif script is SECOND_STAGE and PROGRAM not in launch.flags:
        keys.report(second_stage_only())
    if root.get(name := "default.frequent") == 0:
        remedy = "it is the number of batches between log lines, such as 100"
        change, when = Proposal({name: 100}), "at the second batch"
        keys.report(script_mismatch(name, "frequent is 0", remedy, proposal=change, when=when))
    if code and code.changed:
        keys.report(kinds.changed_code(code.changed))
        keys.note(OtherCode(f"{code.changed} is not upstream's"))
    if code and code.symbols and not partial and root.get("symbol") not in code.symbols:
        keys.report(_no_symbol(str(root.get("symbol") or ""), code, PROGRAM in launch.flags))


def _no_symbol(symbol: str, code: Code, is_launched: bool) -> Problem:
    remedy = f"name a file of {code.symbols_folder}"
    if not symbol:
        condition = "" if is_launched else "it is for training, not for a demo that sets its own"
        return script_mismatch("symbol", "the config names no symbol", remedy, depends_on=condition)
    meant = nearest(symbol, code.symbols)
    return script_mismatch(
        "symbol",
        f"there is no {code.symbols_folder}/{shortened(symbol)}.py",
        f"did you mean {meant}?" if meant else remedy,
        basis=Basis.PROVEN,
    )


@Kind
def unknown_top_level_key(name: str, known: Collection[str], blocks: bool) -> Problem:
    """A key outside the sections is not in the trainer's `config.py`, which is fatal.

    The trainer's own error does not say which key it means. Inside a checkout, lrviz takes the
    allowed keys from that `config.py`.

    Example:
        seed: 3
        TRAIN: {lr_step: '4,6'}
    """
    remedy = "delete it, or give it a default in the trainer's config/config.py"
    if meant := nearest(name, known):
        remedy = f"did you mean {meant}?"
    elif meant := nearest(name, TRAIN_KEYS):
        remedy = f"did you mean {key(meant)}? Indent it under TRAIN"
    return crash(name, f"{shortened(name)} is not a top-level key", remedy, blocks=blocks)


@Kind
def script_mismatch(name: str, message: str, remedy: str, **more: Any) -> Problem:
    """The config asks for something that its training script cannot do.

    The end-to-end scripts and DeepLab take one image a device, and `BATCH_IMAGES` defaults to 2
    for detectors. `END2END` must be on for them. `symbol` must name a file of the checkout, and
    `default.frequent` cannot be 0.

    Example:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 2}

    Instead:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 1}
    """
    return crash(name, message, remedy, **more)


@Kind
def second_stage_only() -> Problem:
    """`END2END` is off, so lrviz takes the config to be for `train_rcnn.py` or `train_rfcn.py`.

    Example:
        TRAIN: {lr_step: '4,6', END2END: false}
    """
    message = "END2END is off, so this is read as a config for the second-stage script"
    return note(key("END2END"), message, "the end-to-end script would crash on it")


@Kind
def update_fails_silently(name: str, meant: float | None, blocks: bool) -> Problem:
    """On several devices, a `wd` or `warmup_lr` that is text does not stop the trainer.

    MXNet prints the error and goes on without the update. On 0.11 no weight ever changes.

    Example: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1e-4}

    Instead: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1.0e-4}
    """
    message = (
        f"{short(name)} is not read as a number; on several devices "
        "the error is swallowed, and the run goes on without updating its weights"
    )
    if meant is None:
        return error(name, message, "write a number", blocks=blocks)
    change = Proposal({name: meant}, keeps_curve=True)
    return error(name, message, f"write {literal(meant)}", proposal=change)


@Kind
def warmup_never_ends(written: object) -> Problem:
    """`warmup_step` is text, such as `1e3`. To Python 2 every count is below any text.

    So the whole run trains at `warmup_lr`, and that is the curve that lrviz draws.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1e3}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1000}
    """
    name, meant, slip = key("warmup_step"), as_number(written), slips.in_value(str(written))
    message = f"warmup_step is read as {quoted(written)}, not a number, so the warm-up never ends"
    if slip or meant is None:
        return error(name, message, slip.advice if slip else "write a plain number")
    return error(name, message, f"write {round(meant)}", proposal=Proposal({name: round(meant)}))


@Kind
def warmup_without_effect(name: str, message: str, usual: float) -> Problem:
    """`warmup` is on, but `warmup_step` leaves it no iterations or `warmup_lr` no rate.

    Both default to 0. The warm-up lasts one iteration less than `warmup_step`.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005, warmup_step: 1000}
    """
    return warning(
        key(name),
        message,
        f"{literal(usual)} would be usual",
        proposal=Proposal({key(name): usual}),
    )


KINDS = (
    unknown_top_level_key,
    script_mismatch,
    second_stage_only,
    update_fails_silently,
    warmup_never_ends,
    warmup_without_effect,
)
