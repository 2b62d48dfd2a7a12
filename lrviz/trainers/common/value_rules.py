"""Rules on the keys that a run uses, shared by all trainers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lrviz.config import Node, slips
from lrviz.findings import Edit, Finding
from lrviz.trainers.common.keys import Fault, Flaw
from lrviz.trainers.common.run import Run, short
from lrviz.words import listed, literal, quoted, shortened


def trainer_cannot_load(run: Run) -> Iterator[Finding]:
    """The file has something that lrviz reads past and the trainer's loader does not.

    That covers GBK and UTF-16 text, control characters, a tab before a comment, `!!python` tags,
    an impossible date and a closing `---`. The trainer is taken to run under a UTF-8 locale, as on
    a Linux server.

    Example:
        OPTIMIZATION:
          MOMS: !!python/tuple [0.95, 0.85]

    Instead:
        OPTIMIZATION:
          MOMS: [0.95, 0.85]
    """
    for document in run.documents:
        for quirk, span in document.quirks:
            if quirk not in run.trainer.tolerates:
                what, remedy = quirk.value
                yield run.crash("", f"the file has {what}", remedy, span=span)


def missing_key(run: Run) -> Iterator[Finding]:
    """A key that the trainer reads is absent.

    In an excerpt, or when a base file cannot be found, this is only a note: the key may stand
    in the part that lrviz was not shown.

    Example:
        OPTIMIZATION: {OPTIMIZER: sgd, LR: 0.01}
        MODEL: {}

    Instead:
        OPTIMIZATION: {OPTIMIZER: sgd, LR: 0.01, MOMENTUM: 0.9, WEIGHT_DECAY: 0.01,
          BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 80, DECAY_STEP_LIST: [35, 45], LR_DECAY: 0.1,
          LR_CLIP: 0.0000001, LR_WARMUP: false, GRAD_NORM_CLIP: 10}
        MODEL: {}
    """
    faults = _faults(run, Flaw.MISSING)
    if run.partial and faults:
        faults = [fault for fault in faults if fault.key in run.keys.blocking] or faults
        first, names = faults[0], listed(short(fault.key) for fault in faults)
        message = f"the trainer needs {names}, which {run.partial}"
        remedy = run.typo_remedy(first.key) or f"add it, or pass {_option_for(run, first.key)}"
        yield run.finding("note", first.key, message, remedy if run.keys.blocking else "")
        return
    for fault in faults:
        remedy = run.typo_remedy(fault.key) or f"add {short(fault.key)} with {fault.expected}"
        remedy += _or_option(run, fault.key)
        yield run.crash(fault.key, f"{short(fault.key)} is missing", remedy, when=fault.when)


def _option_for(run: Run, key: str) -> str:
    return f"{run.keys.options[key]} N" if key in run.keys.options else f"--set {key}=VALUE"


def _or_option(run: Run, key: str) -> str:
    if key not in run.keys.options:
        return ""
    return f"; if the launch command sets it, pass lrviz the same with {_option_for(run, key)}"


def number_as_text(run: Run) -> Iterator[Finding]:
    """A number is written so that the trainer gets text.

    To PyYAML an exponent makes a number only with a dot and a sign: `3.0e-3` is one, while `3e-3`
    and `1.0e3` are text. lrviz draws the curve that was meant, and `--fix` rewrites the number.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 3e-3}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, LR: 3.0e-3}
    """
    for fault in _faults(run, Flaw.TEXT):
        node = _node(run, fault)
        written = literal(fault.meant)
        slip = slips.in_value(node.span.text)
        message = f"{short(fault.key)} is read as text, not as {fault.expected}"
        remedy = f"write {written}"
        if slip:
            remedy = slip.advice
        elif re.fullmatch(r"[^'\"]*\de[^'\"]*", node.span.text, re.IGNORECASE):
            remedy += ": in YAML an exponent needs a dot before it, and a sign"
        fix = Edit(node.span, written)
        yield run.crash(fault.key, message, remedy, when=fault.when, fix=fix)


def wrong_type(run: Run) -> Iterator[Finding]:
    """A value is not of the kind that the trainer needs.

    The message names the slip behind it where there is one: an empty value, a decimal comma,
    a full-width comma, or a `#` with no space before it.

    Example:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0,003

    Instead:
        OPTIMIZATION:
          OPTIMIZER: adam_onecycle
          LR: 0.003
    """
    for fault in _faults(run, Flaw.TYPE):
        node, name = _node(run, fault), short(fault.key)
        message = f"{name} must be {fault.expected}, not {quoted(node.plain())}"
        remedy, fix = f"write {fault.expected}", None
        if fault.meant is not None:
            written = repr(fault.meant) if isinstance(fault.meant, str) else literal(fault.meant)
            remedy, fix = f"write {shortened(written)}", Edit(node.span, written)
        elif node.value is None:
            message, remedy = f"{name} is empty", remedy + _or_option(run, fault.key)
        elif slip := slips.in_value(node.span.text):
            message, remedy = f"{name} has {slip.cause}, and is not {fault.expected}", slip.remedy
        yield run.crash(fault.key, message, remedy, when=fault.when, fix=fix)


def invalid_value(run: Run) -> Iterator[Finding]:
    """A value is outside what the trainer accepts, or is `.nan`, `.inf` or beyond 1e15.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, DIV_FACTOR: 0}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, DIV_FACTOR: 10}
    """
    for remark in run.rejected:
        yield run.crash(*remark)
    for fault in _faults(run, Flaw.NOT_FINITE):
        value = quoted(_node(run, fault).plain())
        message = f"{short(fault.key)} is {value}, which no run can train with"
        yield run.finding("error", fault.key, message, "write a finite number of a usual size")


def text_switch(run: Run) -> Iterator[Finding]:
    """A switch holds text, and all text means on: `'false'`, `None` and `flase` too.

    Example:
        TRAIN: {lr_step: '4,6', warmup: 'false'}

    Instead:
        TRAIN: {lr_step: '4,6', warmup: false}
    """
    for key in run.keys.switches:
        value = run.root.get(key)
        if isinstance(value, str) and value and value.lower() not in ("true", "yes", "on"):
            message = f"{short(key)} is the text {quoted(value)}, which switches it on"
            slip = slips.in_value(value)
            remedy = slip.advice if slip else "write False, unquoted"
            yield run.finding("warning", key, message, remedy)


def octal_number(run: Run) -> Iterator[Finding]:
    """A whole number has a leading zero, which makes it octal: `010` is 8.

    Example:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 080, DIV_FACTOR: 010}

    Instead:
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, DIV_FACTOR: 10}
    """
    for key in run.keys.used:
        node = run.root.find(key)
        for item in (node.value if isinstance(node.value, list) else [node]) if node else ():
            text = item.span.text if isinstance(item.value, int) else ""
            if re.fullmatch(r"0[0-7]+", text) and int(text) != item.value:
                message = f"{short(key)} is read as {item.value}: the zero makes {text} octal"
                yield run.finding("warning", key, message, f"write {int(text)}")


def _faults(run: Run, flaw: Flaw) -> list[Fault]:
    return [fault for fault in run.keys.faults if fault.flaw is flaw]


def _node(run: Run, fault: Fault) -> Node:
    return run.root.find(fault.key) or run.root


RULES = (
    trainer_cannot_load,
    missing_key,
    number_as_text,
    wrong_type,
    invalid_value,
    text_switch,
    octal_number,
)
