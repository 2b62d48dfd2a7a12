"""What a config can ask of its script that the script does not do."""

from collections.abc import Iterator

from lrviz.config import typos
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Kind, Plan, Problem, crash, error, note, warning
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.config.scripts import (
    SECOND_STAGE,
    SNIPER,
    StartedDotaScript,
    identify_script,
)
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.vocabulary import TOP_LEVEL, TRAIN_KEYS, key
from lrviz.words import find_intended_name, format_literal, quote_value, short_key, shorten


def unknown_top_level_key(plan: Plan[Settings]) -> Iterator[Problem]:
    """A top-level key is not in the trainer's `config.py`, so the trainer crashes.

    The trainer's own error does not say which key it means. Inside a checkout, lrviz takes the
    allowed keys from that `config.py`.

    Example:
        seed: 3
        TRAIN: {lr_step: '4,6'}
    """
    script = identify_script(plan.tree, plan.launch)
    traits = plan.traits_as(Traits)
    known = traits.top_level if traits.is_read else {*TOP_LEVEL, *script.top_level}
    if not known or script is SNIPER:  # any key is allowed, or lrviz does not know which are
        return
    basis = Basis.PROVEN if traits.is_read else Basis.STOCK
    for name in plan.root.entries:
        if name in known:
            continue
        if intended := find_intended_name(name, known):
            remedy = f"did you mean {intended}?"
        elif intended := find_intended_name(name, TRAIN_KEYS):
            remedy = f"did you mean {key(intended)}? Indent it under TRAIN"
        else:
            remedy = "delete it, or give it a default in the trainer's config/config.py"
        message = f"{shorten(name)} is not a top-level key"
        yield crash(name, message, remedy, basis=basis, deletes_key=not intended)


def script_mismatch(plan: Plan[Settings]) -> Iterator[Problem]:
    """The config asks for something that its training script cannot do.

    The end-to-end scripts and DeepLab take one image per device, and `BATCH_IMAGES` defaults to 2
    for detectors. `END2END` must be on for them. `symbol` must name a file of the checkout, and
    `default.frequent` cannot be 0.

    Example:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 2}

    Instead:
        TRAIN: {lr_step: '4,6', BATCH_IMAGES: 1}
    """
    root = plan.root
    is_excerpt = bool(plan.tree.partial)  # then a key that is absent is taken to be right
    script = identify_script(plan.tree, plan.launch)
    name = key("BATCH_IMAGES")
    images = as_number(root.get(name, 1 if is_excerpt else script.default_batch))
    if script.single_image and (images or 0) > 1:
        state = "is" if root.find(name) else "defaults to"
        message = f"BATCH_IMAGES {state} {images:g} and the loader takes one image per device"
        remedy = "write BATCH_IMAGES: 1; for a larger batch, list more gpus"
        yield crash(name, message, remedy, proposal=Proposal({name: 1}))
    name = key("END2END")
    if script.needs_end2end and not root.get(name, is_excerpt):
        message = "END2END is off, and the end-to-end script needs it"
        yield crash(name, message, "write END2END: true", proposal=Proposal({name: True}))
    name = "default.frequent"
    if root.get(name) == 0:
        remedy = "write 100, the batches between two log lines"
        proposal = Proposal({name: 100})
        yield crash(name, "frequent is 0", remedy, proposal=proposal, when="at the second batch")
    if not is_excerpt:
        yield from _check_symbol(plan)


def _check_symbol(plan: Plan[Settings]) -> Iterator[Problem]:
    """Report a config whose `symbol` names none of the networks in the checkout's symbols/."""
    traits = plan.traits_as(Traits)
    symbol = str(plan.root.get("symbol") or "")
    if not traits.symbols or symbol in traits.symbols:
        return
    intended = find_intended_name(symbol, traits.symbols)
    remedy = f"did you mean {intended}?" if intended else f"name a file of {traits.symbols_folder}"
    if symbol:
        message = f"there is no {traits.symbols_folder}/{shorten(symbol)}.py"
    else:
        message = "symbol is missing"
    # A demo sets its own.
    has_command = plan.launch.record(StartedDotaScript) is not None
    condition = "" if symbol or has_command else "this config is for training"
    yield crash("symbol", message, remedy, basis=Basis.PROVEN, depends_on=condition)


def second_stage_only(plan: Plan[Settings]) -> Iterator[Problem]:
    """`END2END` is off, so lrviz assumes that the config is for `train_rcnn.py` or `train_rfcn.py`.

    Example:
        TRAIN: {lr_step: '4,6', END2END: false}
    """
    has_command = plan.launch.record(StartedDotaScript) is not None
    if identify_script(plan.tree, plan.launch) is SECOND_STAGE and not has_command:
        message = "END2END is off, so this is read as a config for the second-stage script"
        yield note(key("END2END"), message, "the end-to-end script would crash on it")


@Kind
def update_fails_silently(name: str, intended_value: float | None, blocks: bool) -> Problem:
    """On several devices, a `wd` or `warmup_lr` that is text does not stop the trainer.

    MXNet prints the error and goes on without the update. On 0.11 no weight ever changes.

    Example: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1e-4}

    Instead: --gpus 4
        TRAIN: {lr_step: '4,6', wd: 1.0e-4}
    """
    message = (
        f"{short_key(name)} is not read as a number; on several devices "
        "MXNet hides the error, and the run continues without updating its weights"
    )
    if intended_value is None:
        return error(name, message, "write a number", blocks=blocks)
    proposal = Proposal({name: intended_value}, keeps_curve=True)
    return error(name, message, f"write {format_literal(intended_value)}", proposal=proposal)


@Kind
def warmup_never_ends(written: object) -> Problem:
    """`warmup_step` is text, such as `1e3`. In Python 2, every number is less than any text.

    So the whole run trains at `warmup_lr`, and that is the curve that lrviz draws.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1e3}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_step: 1000}
    """
    name = key("warmup_step")
    message = (
        f"warmup_step is read as {quote_value(written)}, not a number, so the warm-up never ends"
    )
    if typo := typos.find_typo_in_value(str(written)):
        return error(name, message, typo.advice)
    number = as_number(written)
    if number is None:
        return error(name, message, "write a plain number")
    return error(name, message, f"write {round(number)}", proposal=Proposal({name: round(number)}))


@Kind
def warmup_without_effect(name: str, message: str, remedy: str) -> Problem:
    """`warmup` is on, but `warmup_step` is 1 or less, or `warmup_lr` is 0.

    Both default to 0. The warm-up lasts one iteration less than `warmup_step`.

    Example:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: true, warmup_lr: 0.00005, warmup_step: 1000}
    """
    return warning(key(name), message, remedy, proposal=Proposal({key("warmup"): False}))


RULES = (
    unknown_top_level_key,
    script_mismatch,
    second_stage_only,
    update_fails_silently,
    warmup_never_ends,
    warmup_without_effect,
)
