"""The values that `get_cfg` accepts. It checks every key at start, in use or not."""

import math
from collections.abc import Collection
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

from lrviz.config import literal_or_text
from lrviz.findings import Proposal
from lrviz.trainers.common import Basis, Problem, Reader, Tree
from lrviz.trainers.common.config.reader import Converter, Flaw, as_text
from lrviz.trainers.common.rules.kinds import number_as_text
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.choice import ChosenRelease
from lrviz.trainers.ultralytics.config.releases import OLDEST, Release
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, is_empty, split_words
from lrviz.words import format_number


class ValueRule(NamedTuple):
    """What the trainer accepts as the value of a key."""

    expected: str  # in words, for the message
    convert: Converter | None = None  # None for numbers, to which the other fields apply
    least: float = -math.inf
    most: float = math.inf
    is_whole: bool = False


def _as_switch(value: Any) -> tuple[Any, Flaw | None]:
    """Return the bool that a value stands for, or None, and a flaw unless it is a real bool."""
    intended = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    flaw = None if isinstance(value, bool) else Flaw.TYPE
    return intended, flaw


def _make_name_converter(names: str, *types: type) -> Converter:
    """Make a converter that accepts one of the space-separated `names`, or any of the `types`."""

    def convert(value: Any) -> tuple[Any, Flaw | None]:
        is_allowed = isinstance(value, types) or str(value).lower() in names.split()
        return (value, None) if is_allowed else (None, Flaw.TYPE)

    return convert


def _as_size(value: Any) -> tuple[Any, Flaw | None]:
    """Convert `imgsz` to a whole number or a list of them, or else return None and a flaw."""
    size = literal_or_text(value) if isinstance(value, str) else value
    sides = size if isinstance(size, list | tuple) else [size]
    if sides and all(isinstance(side, int) for side in sides):
        return size, None
    return None, Flaw.TYPE


_NUMBER = ValueRule("a number")
_WHOLE = ValueRule("a whole number", is_whole=True)
_SHARE = _NUMBER._replace(least=0, most=1)
_COUNT = _WHOLE._replace(least=1)
_SWITCH = ValueRule("true or false", _as_switch)
_TEXT = ValueRule("a name", as_text)
_QUANTIZE = ValueRule(
    "8, 16, 32 or a name such as int8",
    _make_name_converter("8 16 32 int8 fp16 fp32 w8a8 w16a16 w32a32 w8a16 w8a32"),
)
_COMPILE = ValueRule("true, false or a mode's name", _make_name_converter("", bool, str))
_AMP = ValueRule("true, false, fp16, bf16 or fp32", _make_name_converter("fp16 bf16 fp32", bool))

# From a release on, these keys get this check. A later row replaces an earlier one,
# and None ends the check.
_CHECKS: tuple[tuple[Release, ValueRule | None, str], ...] = (
    (OLDEST, _SHARE, """lr0 lrf momentum weight_decay warmup_momentum warmup_bias_lr dropout iou
        conf hsv_h hsv_s hsv_v translate scale perspective flipud fliplr bgr mosaic mixup cutmix
        copy_paste dlam label_smoothing"""),
    (OLDEST, _NUMBER, "warmup_epochs time box cls dfl degrees shear dis dlog dgrad cls_pw"),
    (OLDEST, _WHOLE, """epochs patience save_period workers close_mosaic seed line_width workspace
        mask_ratio max_det vid_stride line_thickness"""),
    (OLDEST, _COUNT, "nbs"),
    (OLDEST, _SWITCH, """cos_lr single_cls rect save exist_ok verbose deterministic profile val
        overlap_mask cls_remap channels_last save_json dnn plots visualize augment agnostic_nms nms
        retina_masks show save_frames save_txt save_conf save_crop show_labels show_conf show_boxes
        optimize dynamic simplify boxes save_hybrid half int8 keras multi_scale end2end
        v5loader"""),
    (OLDEST, _QUANTIZE, "quantize"),
    (Release(1, 37), _NUMBER, "workspace"),
    (Release(3, 38), None, "label_smoothing"),
    (Release(3, 105), None, "save_hybrid"),
    (Release(4, 0), _SHARE, "multi_scale"),
    (Release(4, 80), None, "half int8"),
    (Release(4, 91), _SHARE, "cls_pw"),
    (Release(4, 91), _COUNT, "mask_ratio max_det vid_stride"),
    (Release(4, 91), _WHOLE._replace(least=0), "seed"),
    (Release(4, 91), _COMPILE, "compile"),
    (Release(4, 96), _TEXT, "split copy_paste_mode auto_augment"),
    (Release(4, 105), _NUMBER, "pose kobj rle angle"),
    (Release(4, 105), _SHARE, "erasing"),
    (Release(4, 129), _AMP, "amp"),
    (Release(4, 157), _WHOLE._replace(least=0), "patience"),
    (Release(4, 164), None, "keras"),
    (Release(4, 164), _SWITCH, "stream_buffer"),
    (Release(4, 164), _WHOLE, "opset"),
)  # fmt: skip
# From a release on, these keys may have no value.
_MAY_BE_EMPTY = {
    **dict.fromkeys(split_words("time conf workspace line_width line_thickness opset"), OLDEST),
    **dict.fromkeys(split_words("end2end quantize auto_augment"), OLDEST),
    "channels_last": Release(4, 133),
    "nms": Release(4, 142),
}
_ALSO_SWITCHES = split_words("resume amp cache pretrained compile stream_buffer")
_SCALE_MAY_BE_RANGE = Release(4, 52)
_CHANGES = (*(since for since, _, _ in _CHECKS), releases.EMPTY_REFUSED)


def is_switch(key: str) -> bool:
    """Tell whether the key alone, as a word of `yolo`, switches it on."""
    return _list_checks(OLDEST).get(key) is _SWITCH or key in _ALSO_SWITCHES


def read_values(keys: Reader, chosen: ChosenRelease, needed: Collection[str]) -> dict[str, Any]:
    """Check every key's value as the trainer does, and return the values of the `needed` keys.

    An absent key gets its default, and one whose value cannot be made out gets None.
    """
    keys.used += needed
    values = {key: DEFAULTS[key] for key in needed}
    checks = _list_checks(chosen.release)
    checked_by_package = chosen.traits.checked_keys  # empty if the package is not at hand
    for key in keys.root.entries:
        if key not in checks:
            continue
        is_needed = key in needed
        value, problems = _try_value(keys.tree, key, chosen.release, is_needed)
        if is_needed:
            values[key] = value
        elif checked_by_package and key not in checked_by_package:
            continue
        for problem in problems:
            since = _find_first_refusing_release(keys.tree, key, chosen, is_needed)
            if checked_by_package:
                problem = problem.with_basis(Basis.PROVEN)
            keys.report(problem.crashing_only_if(chosen.condition_since(since)))
    _check_image_size(keys, chosen)
    return values


def _check_image_size(keys: Reader, chosen: ChosenRelease) -> None:
    """Report an `imgsz` that the trainer refuses once it has built the model."""
    expected = "a whole number, such as 640"
    size = keys.read("imgsz", expected, _as_size, 640, needed=False)
    node = keys.root.find("imgsz")
    if size is None or not node or not isinstance(node.value, str):
        return
    if chosen.possible.first < releases.SIZE_MAY_BE_TEXT:
        condition = chosen.condition_before(releases.SIZE_MAY_BE_TEXT)
        keys.report(number_as_text("imgsz", node, expected, size).crashing_only_if(condition))


def _find_first_refusing_release(
    tree: Tree, key: str, chosen: ChosenRelease, needed: bool
) -> Release:
    """Return the release from which on every possible one refuses a key's value.

    The newest must be known to refuse it. `needed` says whether the curve depends on the key.
    """

    def refuses(part: releases.Releases) -> bool:
        _, problems = _try_value(tree, key, part.last, needed)
        return bool(problems)

    newest_first = chosen.possible.split(_CHANGES)
    return min(part.first for part in takewhile(refuses, newest_first))


@cache
def _list_checks(release: Release) -> dict[str, ValueRule]:
    """Return the rule for each key whose value this release checks."""
    rules: dict[str, ValueRule | None] = {}
    for since, rule, keys in _CHECKS:
        if since <= release:
            rules.update(dict.fromkeys(keys.split(), rule))
    return {key: rule for key, rule in rules.items() if rule}


def _try_value(tree: Tree, key: str, release: Release, needed: bool) -> tuple[Any, list[Problem]]:
    """Return a key's value under a release, and its problems, without reporting them.

    The value is None if the release does not check the key. `needed` says whether the curve
    depends on it.
    """
    rule = _list_checks(release).get(key)
    if rule is None:
        return None, []
    scratch = Reader(tree._replace(problems=()))
    value = _read_value(scratch, key, rule, release, needed)
    return value, scratch.problems


def _read_value(keys: Reader, key: str, rule: ValueRule, release: Release, needed: bool) -> Any:
    """Read a key by its rule, and report a value that the release refuses.

    Return False for an empty value that is accepted, and None for an unusable one. `needed` says
    whether the curve depends on the key.
    """
    written = keys.root.get(key)
    passes_empty = release < releases.EMPTY_REFUSED and (rule is _SWITCH or not needed)
    is_optional = key in _MAY_BE_EMPTY and release >= _MAY_BE_EMPTY[key]
    if is_empty(written) and (passes_empty or is_optional):
        return False
    if written == "None":  # which the trainer reads as empty
        return keys.read(key, rule.expected, lambda _: (None, Flaw.TYPE), needed=needed)
    if key == "scale" and release >= _SCALE_MAY_BE_RANGE and isinstance(written, list):
        return keys.numbers(key, 2, needed=False)
    if rule.convert:
        return keys.read(key, rule.expected, rule.convert, needed=needed)
    return _read_number(keys, key, rule, release, needed)


def _read_number(keys: Reader, key: str, rule: ValueRule, release: Release, needed: bool) -> Any:
    """Read a number, and report it if it is outside the rule's range. None if it is unusable.

    `needed` says whether the curve depends on the key.
    """
    written = keys.root.get(key)
    value: float | None
    if not rule.is_whole:
        value = keys.number(key, needed=needed)
    elif isinstance(written, float) and written.is_integer() and release >= releases.WHOLE_FLOATS:
        value = int(written)
    else:
        value = keys.integer(key, needed=needed)
    if value is None or rule.least <= value <= rule.most:
        return value
    blocks = needed and rule is _COUNT
    _reject_out_of_range(keys, key, value, rule, blocks=blocks)
    return None if blocks else value


def _reject_out_of_range(
    keys: Reader, key: str, value: float, rule: ValueRule, *, blocks: bool
) -> None:
    """Report a number outside its range. `blocks` means that no curve can be drawn with it."""
    allowed = f"from {rule.least} to {rule.most}" if rule.most == 1 else f"{rule.least} or more"
    remedy = "use a value in that range"
    proposal = None
    if key == "lrf" and value > 1:
        factor = float(f"{1 / value:.3g}")
        remedy = f"it multiplies lr0: to divide by {format_number(value)}, write {factor:g}"
        proposal = Proposal({key: factor})
    elif key == "patience":
        remedy = "0 switches early stopping off"
        proposal = Proposal({key: 0})
    message = f"{key} is {format_number(value)}, and must be {allowed}"
    keys.reject(key, message, remedy, blocks=blocks, proposal=proposal)
