"""The arguments of MMYOLO's scheduler hooks, and what such a hook makes of the other keys."""

from lrviz.findings import Proposal
from lrviz.trainers.common import Detail, Floor, Momentum, OtherCode, Reader, Warmup
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.sections import check_arguments, is_set, type_of
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    CONSTRUCTOR,
    GROUPS_KEY,
    LR,
    MOMENTUM,
    PPYOLOE,
    WRAPPER,
    YOLOV5,
    Settings,
    YoloHook,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import foresee_breakdowns
from lrviz.words import find_intended_name, format_number, join_words, quote_value

# For each field of YoloHook, the argument that sets it and that argument's default.
_ARGUMENTS: dict[str, dict[str, tuple[str, float]]] = {
    YOLOV5: {
        "epochs": ("max_epochs", 300),
        "floor": ("lr_factor", 0.01),
        "warmup_epochs": ("warmup_epochs", 3),
        "shortest_warmup": ("warmup_mim_iter", 1000),
        "warmup_bias_lr": ("warmup_bias_lr", 0.1),
        "warmup_momentum": ("warmup_momentum", 0.8),
    },
    PPYOLOE: {
        "epochs": ("total_epochs", 360),
        "floor": ("min_lr_ratio", 0),
        "warmup_epochs": ("warmup_epochs", 5),
        "shortest_warmup": ("warmup_min_iter", 1000),
        "start_factor": ("start_factor", 0),
    },
}
_SHAPES = ("linear", "cosine")
# Both make three groups of one rate, and the biases are the third.
_CONSTRUCTORS = ("YOLOv5OptimizerConstructor", "YOLOv7OptimWrapperConstructor")


def find_hook_key(hook: YoloHook, field: str) -> str:
    """Name the config's key that sets a field of the hook."""
    argument, _ = _ARGUMENTS[hook.name][field]
    return f"{hook.key}.{argument}"


def find_stock_hook(traits: Traits, name: str) -> str:
    """Name the hook of MMYOLO that this class is or extends, or '' if there is none."""
    definition = traits.find_class(name, _ARGUMENTS)
    stock = definition.base if definition else name
    return stock if stock in _ARGUMENTS else ""


def has_stock_groups(keys: Reader, traits: Traits) -> bool:
    """Tell whether one of MMYOLO's constructors makes the parameter groups."""
    name = str(keys.root.get(CONSTRUCTOR)).rpartition(".")[2]
    return name in _CONSTRUCTORS and not traits.list_mmyolo_changes(name)


def check_wrapper(keys: Reader) -> None:
    """Report a wrapper without a type. Unlike MMEngine's, these constructors have no default."""
    key = f"{WRAPPER}.type"
    if not (keys.root.find(key) or keys.tree.partial):
        message = "MMYOLO's constructor needs the type of optim_wrapper"
        change = Proposal({key: "OptimWrapper"})
        keys.reject(key, message, "add type='OptimWrapper'", blocks=False, proposal=change)


def read_hook(keys: Reader, key: str, traits: Traits) -> YoloHook | None:
    """Read the hook of MMYOLO at `key`. Return None if a value blocks the simulation."""
    title = type_of(keys.root.find(key))
    name = find_stock_hook(traits, title)
    _report_changed_hook(keys, key, title, name, traits)
    arguments = _ARGUMENTS[name]
    accepted = ["priority", *(argument for argument, _ in arguments.values())]
    check_arguments(keys, key, [*accepted, "scheduler_type"] if name == YOLOV5 else accepted)
    shape = _read_shape(keys, f"{key}.scheduler_type") if name == YOLOV5 else "cosine"
    values = {}
    for field, (argument, default) in arguments.items():
        value = keys.number(f"{key}.{argument}", default)
        if value is not None:
            values[field] = value
    if shape is None or len(values) < len(arguments):
        return None
    has_biases = name == YOLOV5 and has_stock_groups(keys, traits)
    hook = YoloHook(key, name, is_cosine=shape == "cosine", has_biases=has_biases, **values)
    return hook if _is_usable(keys, hook) else None


def _report_changed_hook(keys: Reader, key: str, title: str, stock: str, traits: Traits) -> None:
    """Mark the curve as uncertain if the checkout edits the `stock` hook, or `title` extends it."""
    changed = traits.list_mmyolo_changes(stock)
    subclass = traits.find_class(title, _ARGUMENTS)
    if subclass and (subclass.methods or subclass.constants):
        changed = [title, *changed]
    if changed:
        keys.note(OtherCode(f"this checkout has its own {title}", [key]))
        keys.report(report_changed_code(join_words(changed)))


def _read_shape(keys: Reader, key: str) -> str | None:
    """Read the hook's scheduler_type: 'linear' or 'cosine'. Report any other, and give None."""
    shape: str | None = keys.read(key, "'linear' or 'cosine'", as_text, "linear")
    if shape is None or shape in _SHAPES:
        return shape
    intended = "cosine" if shape.lower().startswith("cos") else find_intended_name(shape, _SHAPES)
    change = Proposal({key: intended}) if intended else None
    message = f"scheduler_type is {quote_value(shape)}"
    keys.reject(key, message, "write 'linear' or 'cosine'", proposal=change)
    return None


def _is_usable(keys: Reader, hook: YoloHook) -> bool:
    """Tell whether the hook's lengths can be simulated, and report one that cannot."""
    epochs = find_hook_key(hook, "epochs")
    shortest = find_hook_key(hook, "shortest_warmup")
    if hook.name == YOLOV5 and hook.epochs == 0:
        keys.reject(epochs, "the hook divides by its max_epochs of 0", "set it to the run's epochs")
    elif hook.name == PPYOLOE and hook.warmup_epochs == hook.shortest_warmup == 0:
        message = "the hook divides by the warm-up's length of 0"
        keys.reject(shortest, message, "set it to 1", proposal=Proposal({shortest: 1}))
    elif hook.epochs <= 0:
        keys.report_unsupported(epochs, f"the decay lasts {format_number(hook.epochs)} epochs")
    elif hook.shortest_warmup < 0 or hook.shortest_warmup % 1:
        keys.report_unsupported(
            shortest, f"the warm-up lasts {format_number(hook.shortest_warmup)} iterations"
        )
    else:
        return True
    return False


def add_hook(keys: Reader, settings: Settings, hook: YoloHook, *, is_resumed: bool) -> Settings:
    """Add the hook, and set aside the schedulers that have no effect beside it."""
    followed = (LR,) if hook.name == YOLOV5 else (LR, MOMENTUM)
    for entry in settings.entries:
        if entry.kind == "OneCycle" or entry.target not in followed:
            message = f"lrviz does not follow {entry.title} beside {hook.name}"
            keys.report_unsupported(entry.key, message, "keep only one of them")
    # YOLOv5's hook replaces the step after each epoch, and PPYOLOE's sets every rate anew.
    stepped = [
        entry for entry in settings.entries if hook.name == PPYOLOE or not entry.ticks_by_epoch
    ]
    acting = [entry for entry in stepped if hook.name == YOLOV5 or entry.target != LR]
    overridden = [entry for entry in settings.entries if entry not in acting]
    if not is_resumed:
        keys.report(*foresee_breakdowns(settings._replace(entries=stepped)))
    _note_hook_facts(keys, settings, hook, is_resumed=is_resumed)
    return settings._replace(hook=hook, entries=acting, overridden=overridden)


def _note_hook_facts(keys: Reader, settings: Settings, hook: YoloHook, *, is_resumed: bool) -> None:
    """Note the hook's floor, warm-up and momentum, for the rules that all trainers share."""
    keys.note(Floor(find_hook_key(hook, "floor"), hook.floor, 1))
    if settings.loop.per_epoch and not is_resumed:
        iterations = hook.warmup(settings.loop.per_epoch)
        field = "shortest_warmup" if iterations == hook.shortest_warmup else "warmup_epochs"
        keys.note(Warmup(find_hook_key(hook, field), iterations))
    if hook.name != YOLOV5:
        return
    if settings.optimizer and settings.optimizer.momentum_key == "momentum":
        keys.note(Momentum(find_hook_key(hook, "warmup_momentum"), hook.warmup_momentum))
    has_groups = is_set(keys, CONSTRUCTOR) or keys.root.get(GROUPS_KEY)
    if has_groups and not hook.has_biases:
        keys.note(Detail("Not drawn: the third parameter group, which starts at warmup_bias_lr."))
