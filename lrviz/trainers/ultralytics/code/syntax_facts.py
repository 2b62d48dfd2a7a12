"""What the syntax tree of a script shows, where no value has to be followed."""

import ast
from collections.abc import Iterable

from lrviz.config.python.program import Program
from lrviz.source import Span
from lrviz.trainers.ultralytics.vocabulary import DEFAULTS, SIZING_DEFAULTS
from lrviz.workspace.syntax import nodes_in

# The methods of a trainer or a model that decide the rate, or the length of the run.
SCHEDULE_METHODS = frozenset((
    *("__init__", "train", "_do_train", "_setup_train", "_setup_scheduler", "build_optimizer"),
    *("optimizer_step", "_build_train_pipeline", "_get_warmup_iterations", "run_callbacks"),
    *("get_dataset", "build_dataset", "get_dataloader", "check_resume", "resume_training"),
    "task_map",
))  # fmt: skip
_SCHEDULE_ATTRIBUTES = {"lf", "scheduler", "base_lrs", "lr_lambdas", "train_loader", "start_epoch"}
DISTINCTIVE_KEYWORDS = {
    "data",
    "cfg",
    "epochs",
    "resume",
}  # the train() of a torch module takes none
_GROUP_KEYS = ("lr", "initial_lr", "momentum")
_SETTINGS = DEFAULTS.keys() | SIZING_DEFAULTS.keys() - {"task"}


def imports_package(program: Program) -> bool:
    """Tell whether a file imports `ultralytics`, or a part of it, anywhere."""
    for node in nodes_in(program.body):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", None) or alias.name for alias in node.names]
            if any(f"{module}.".startswith("ultralytics.") for module in modules):
                return True
    return False


def has_train_call(program: Program) -> bool:
    """Tell whether a file has a call of the package's `train()`, be it reached or not."""
    for node in nodes_in(program.body):
        match node:
            case ast.Call(ast.Attribute(attr="train"), keywords=keywords):
                names = {keyword.arg for keyword in keywords}  # None stands for a ** dict
                if None in names or names & DISTINCTIVE_KEYWORDS:
                    return imports_package(program)
    return False


def is_in_test(program: Program, code: ast.AST) -> bool:
    """Tell whether code stands in a function that pytest would collect."""
    functions = (node for node in program.body if isinstance(node, ast.FunctionDef))
    tests = (function for function in functions if function.name.startswith("test"))
    return code in nodes_in(tests)


def find_mapping_around(program: Program, key: Span) -> Span | None:
    """Find the innermost `dict(…)` or `{…}` in which a key is written."""
    spans = (program.span(node) for node in nodes_in(program.body) if _is_mapping(node))
    around = (span for span in spans if span.start <= key.start < span.end)
    return max(around, key=lambda span: span.start, default=None)


def _is_mapping(node: ast.AST) -> bool:
    match node:
        case ast.Dict() | ast.Call(ast.Name("dict")):
            return True
    return False


def find_schedule_write(program: Program, callbacks: Iterable[ast.AST]) -> Span | None:
    """Find the first line that changes the schedule other than by a keyword of `train()`.

    `callbacks` are the functions that the script hands to `add_callback`.
    """
    in_callbacks = set(nodes_in(callbacks))
    nodes = list(nodes_in(program.body))
    has_groups = any(getattr(node, "attr", "") == "param_groups" for node in nodes)
    for node in nodes:
        is_store = isinstance(getattr(node, "ctx", None), ast.Store)
        if _updates_overrides(node) or (is_store and _is_schedule_target(node, has_groups)):
            return program.span(node)
        if is_store and node in in_callbacks and _is_trainer_setting(node):
            return program.span(node)
    return None


def _updates_overrides(node: ast.AST) -> bool:
    """Tell whether a node is `….overrides.update`, which changes a model's training arguments."""
    match node:
        case ast.Attribute(ast.Attribute(attr="overrides"), "update"):
            return True
    return False


def _is_schedule_target(target: ast.AST, has_groups: bool) -> bool:
    """Tell whether an assignment to this target may change the trainer's schedule.

    `has_groups` means that the script uses `param_groups`, so that `x["lr"]` may be one.
    """
    match target:
        case ast.Subscript(ast.Attribute(attr="overrides"), ast.Constant(key)):
            return key in _SETTINGS
        case ast.Subscript(ast.Attribute(attr="overrides")) | ast.Attribute(attr="overrides"):
            return True
        case ast.Subscript(slice=ast.Constant(key)):
            return has_groups and key in _GROUP_KEYS
        case ast.Attribute(ast.Name("self")):
            return False  # the script's own object
        case ast.Attribute(attr=name):
            return name in _SCHEDULE_ATTRIBUTES or name in SCHEDULE_METHODS - {"train"}
    return False


def _is_trainer_setting(target: ast.AST) -> bool:
    """Tell whether a target is a setting such as `trainer.args.lr0` or `trainer.epochs`."""
    match target:
        case ast.Attribute(ast.Name("self")):
            return False
        case ast.Attribute(attr=name):
            return name in DEFAULTS
    return False
