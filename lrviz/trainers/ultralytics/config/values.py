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
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, is_empty, words
from lrviz.words import format_number


class ValueRule(NamedTuple):
    expected: str
    convert: Converter | None = None  # None for numbers
    least: float = -math.inf
    most: float = math.inf
    is_whole: bool = False


def _as_switch(value: Any) -> tuple[Any, Flaw | None]:
    meant = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower())
    return meant, None if isinstance(value, bool) else Flaw.TYPE


def _one_of(names: str, *types: type) -> Converter:
    def convert(value: Any) -> tuple[Any, Flaw | None]:
        is_allowed = isinstance(value, types) or str(value).lower() in names.split()
        return (value, None) if is_allowed else (None, Flaw.TYPE)

    return convert


def _as_size(value: Any) -> tuple[Any, Flaw | None]:
    size = literal_or_text(value) if isinstance(value, str) else value
    sides = size if isinstance(size, list | tuple) else [size]
    is_size = sides and all(isinstance(side, int) for side in sides)
    return (size, None) if is_size else (None, Flaw.TYPE)


_NUMBER, _WHOLE = ValueRule("a number"), ValueRule("a whole number", is_whole=True)
_SHARE, _COUNT = _NUMBER._replace(least=0, most=1), _WHOLE._replace(least=1)
_SWITCH, _TEXT = ValueRule("true or false", _as_switch), ValueRule("a name", as_text)
_PRECISIONS = "8 16 32 int8 fp16 fp32 w8a8 w16a16 w32a32 w8a16 w8a32"
_AMP = ValueRule("true, false, fp16, bf16 or fp32", _one_of("fp16 bf16 fp32", bool))

# From a release on, these keys get this check. A later row replaces an earlier one.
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
    (OLDEST, ValueRule("8, 16, 32 or a name such as int8", _one_of(_PRECISIONS)), "quantize"),
    (Release(1, 37), _NUMBER, "workspace"),
    (Release(3, 38), None, "label_smoothing"),
    (Release(3, 105), None, "save_hybrid"),
    (Release(4, 0), _SHARE, "multi_scale"),
    (Release(4, 80), None, "half int8"),
    (Release(4, 91), _SHARE, "cls_pw"),
    (Release(4, 91), _COUNT, "mask_ratio max_det vid_stride"),
    (Release(4, 91), _WHOLE._replace(least=0), "seed"),
    (Release(4, 91), ValueRule("true, false or a mode's name", _one_of("", bool, str)), "compile"),
    (Release(4, 96), _TEXT, "split copy_paste_mode auto_augment"),
    (Release(4, 105), _NUMBER, "pose kobj rle angle"),
    (Release(4, 105), _SHARE, "erasing"),
    (Release(4, 129), _AMP, "amp"),
    (Release(4, 157), _WHOLE._replace(least=0), "patience"),
    (Release(4, 164), None, "keras"),
    (Release(4, 164), _SWITCH, "stream_buffer"),
    (Release(4, 164), _WHOLE, "opset"),
)  # fmt: skip
_MAY_BE_EMPTY = {
    **dict.fromkeys(words("time conf workspace line_width line_thickness opset"), OLDEST),
    **dict.fromkeys(words("end2end quantize auto_augment"), OLDEST),
    "channels_last": Release(4, 133),
    "nms": Release(4, 142),
}
_ALSO_SWITCHES = words("resume amp cache pretrained compile stream_buffer")
_SCALE_MAY_BE_RANGE = Release(4, 52)
_CHANGES = (*(row[0] for row in _CHECKS), releases.EMPTY_REFUSED)


def is_switch(key: str) -> bool:
    """Whether the key alone, as a word of the command, switches it on."""
    return _checks(OLDEST).get(key) is _SWITCH or key in _ALSO_SWITCHES


def read_values(keys: Reader, choice: ChosenRelease, needed: Collection[str]) -> dict[str, Any]:
    """What each of the `needed` keys is meant to be, or None. The others are checked too."""
    keys.used += needed
    values = {key: DEFAULTS[key] for key in needed}
    checked = choice.traits.checked_keys
    for key in filter(_checks(choice.release).get, keys.root.entries):
        value, problems = _tried(keys.tree, key, choice.release, key in needed)
        if key in needed:
            values[key] = value
        elif checked and key not in checked:
            continue
        for problem in problems:
            since = _refused_since(keys.tree, key, choice, key in needed)
            if checked:
                problem = problem.with_basis(Basis.PROVEN)
            keys.report(problem.crashing_only_if(choice.if_since(since)))
    _read_size(keys, choice)
    return values


def _read_size(keys: Reader, choice: ChosenRelease) -> None:
    """The trainer itself checks this one, once it has built the model."""
    expected, since = "a whole number, such as 640", releases.SIZE_MAY_BE_TEXT
    size, node = keys.read("imgsz", expected, _as_size, 640, needed=False), keys.root.find("imgsz")
    if size is not None and node and isinstance(node.value, str) and choice.possible.first < since:
        problem = number_as_text("imgsz", node, expected, size)
        keys.report(problem.crashing_only_if(choice.if_before(since)))


def _refused_since(tree: Tree, key: str, choice: ChosenRelease, needed: bool) -> Release:
    stretches = choice.possible.split(_CHANGES)
    refusing = takewhile(lambda stretch: _tried(tree, key, stretch.last, needed)[1], stretches)
    return min(stretch.first for stretch in refusing)


@cache
def _checks(release: Release) -> dict[str, ValueRule]:
    rows = ((check, keys) for since, check, keys in _CHECKS if since <= release)
    latest = {key: check for check, keys in rows for key in keys.split()}
    return {key: check for key, check in latest.items() if check}


def _tried(tree: Tree, key: str, release: Release, needed: bool) -> tuple[Any, list[Problem]]:
    keys, check = Reader(tree._replace(problems=())), _checks(release).get(key)
    return check and _read(keys, key, check, release, needed), keys.problems


def _read(keys: Reader, key: str, check: ValueRule, release: Release, needed: bool) -> Any:
    written = keys.root.get(key)
    passes_empty = release < releases.EMPTY_REFUSED and (check is _SWITCH or not needed)
    is_optional = key in _MAY_BE_EMPTY and release >= _MAY_BE_EMPTY[key]
    if is_empty(written) and (passes_empty or is_optional):
        return False
    if written == "None":  # which the trainer reads as empty
        return keys.read(key, check.expected, lambda _: (None, Flaw.TYPE), needed=needed)
    if key == "scale" and release >= _SCALE_MAY_BE_RANGE and isinstance(written, list):
        return keys.numbers(key, 2, needed=False)
    if check.convert:
        return keys.read(key, check.expected, check.convert, needed=needed)
    return _read_number(keys, key, check, release, needed)


def _read_number(keys: Reader, key: str, check: ValueRule, release: Release, needed: bool) -> Any:
    written = keys.root.get(key)
    value: float | None
    if not check.is_whole:
        value = keys.number(key, needed=needed)
    elif isinstance(written, float) and written.is_integer() and release >= releases.WHOLE_FLOATS:
        value = int(written)
    else:
        value = keys.integer(key, needed=needed)
    if value is None or check.least <= value <= check.most:
        return value
    span = f"from {check.least} to {check.most}" if check.most == 1 else f"{check.least} or more"
    remedy, change = "use a value in that range", None
    if key == "lrf" and value > 1:
        share = float(f"{1 / value:.3g}")
        remedy = f"it multiplies lr0: to divide by {format_number(value)}, write {share:g}"
        change = Proposal({key: share})
    elif key == "patience":
        remedy, change = "0 switches early stopping off", Proposal({key: 0})
    message = f"{key} is {format_number(value)}, and must be {span}"
    blocks = needed and check is _COUNT
    keys.reject(key, message, remedy, blocks=blocks, proposal=change)
    return None if blocks else value
