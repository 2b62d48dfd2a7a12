"""What OpenMMLab's and Det3D's functions mean to the script reader.

Each function that takes a part of the schedule records what it is handed, as a "given" event.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.trainers.openmmlab.code.script.assignments import (
    Assignment,
    list_assignments,
    list_edits,
)
from lrviz.trainers.openmmlab.code.script.config_class import (
    make_config_dict,
    merge_into,
    read_config_text,
    restore_key,
    wrap_config,
)
from lrviz.trainers.openmmlab.code.training import Family, ScriptRequest, is_related_key
from lrviz.workspace.command import flag_name
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.interpreter import Interpreter, Model, World, find_tables
from lrviz.workspace.tracing.objects import (
    MISSING,
    NAMELESS,
    Bound,
    Call,
    Class,
    Dict,
    Foreign,
    List,
    Native,
    Section,
)
from lrviz.workspace.tracing.terms import Choice, Input, Operation, Unknown, list_alternatives
from lrviz.workspace.tracing.values import get_length, list_items

GPUS = "gpus"  # the name of the input that counts the processes
# Parts of the schedule whose key differs from config to config.
BATCH = "<batch>"  # on each GPU
LENGTH = "<length>"  # in epochs or iterations
STEPS = "<steps>"  # the total_step of Det3D's scheduler
WHOLE = ""  # the part that is the whole config

_NEVER_ENTERED = ("mmcv", "mmengine", "torch")
_LIBRARIES = (
    *("mmdet", "mmdet3d", "mmrotate", "mmseg", "mmcls", "mmpretrain", "mmyolo", "mmpose"),
    *("mmtrack", "mmocr", "mmaction", "mmselfsup", "mmrazor", "det3d"),
)
# They leave the schedule as it is, and reading them would load much of the checkout.
_LEAVES_SCHEDULE_ALONE = (
    *("build_dataset", "build_detector", "build_model", "build_segmentor", "build_classifier"),
    *("collect_env", "get_root_logger", "get_device", "build_dp", "build_ddp", "init_dist"),
    *("setup_multi_processes", "setup_cache_size_limit_of_dynamo", "register_all_modules"),
    *("init_random_seed", "set_random_seed", "update_data_root", "find_latest_checkpoint"),
    *("rfnext_init_model", "replace_ImageToTensor", "build_one_cycle_optimizer", "OptimWrapper"),
    *("EvalHook", "DistEvalHook", "DistOptimizerHook", "DistSamplerSeedHook", "Trainer"),
)
_LIBRARY_TRAINERS = ("train_detector", "train_segmentor", "train_model")
_OPTION_DESTS = {
    "--cfg-options": "cfg_options",
    "--cfg_options": "cfg_options",
    "--options": "options",
}
# Optional parameters of register_training_hooks: the position, the name, and the config's key.
_OPTIONAL_HOOKS = (
    (5, "momentum_config", "momentum_config"),
    (7, "custom_hooks_config", "custom_hooks"),
)
_ONE_CYCLE_ARGUMENTS = ("lr_max", "moms", "div_factor", "pct_start")


class HandedSection(NamedTuple):
    """What one call is handed for a key of the config."""

    key: str
    assignments: Sequence[Assignment]
    runner: Any = None  # that it goes to, if it is known by then


class TrainingStart(NamedTuple):
    """A call that trains."""

    family: Family | None  # None for a library's function that may be mmcv's or Det3D's
    runner: Any  # None if a library sets it up
    devices: Any  # the length of cfg.gpu_ids


class LibraryModels:
    """Stand-ins for the libraries' functions in one reading of a script.

    It keeps the objects that they have made so far. In the call of a method, argument 0 is the
    method itself, so the script's first argument is number 1.
    """

    def __init__(self, request: ScriptRequest):
        self.request = request
        self.run: Interpreter | None = None  # known once the script has loaded a config
        self.config: Section | None = None
        self._options = Foreign("the options", None)  # what argparse makes of --cfg-options
        self._first_loader: Foreign | None = None
        self._runners: dict[Any, Family] = {}

    def make_world(self, read_input: Callable[[Any], Any]) -> World:
        """Describe to the script reader the script's command, its checkout and its libraries.

        `read_input` gives the config's keys and the number of GPUs.
        """
        passed_over = {name: partial(_make_object, name) for name in _LEAVES_SCHEDULE_ALONE}
        if self.request.family is not Family.DET3D:
            del passed_over["Trainer"]
        # These are used even if the checkout has the function's code.
        replacements: dict[str, Model] = {
            "Config": wrap_config,
            "ConfigDict": make_config_dict,
            "replace_cfg_vals": wrap_config,
            "get_dist_info": lambda interpreter, call: (0, Input(GPUS)),
            "get_world_size": lambda interpreter, call: Input(GPUS),
            "build_optimizer": self._build_optimizer,
            "build_runner": self._build_runner,
            "build_dataloader": self._build_loader,
            "OneCycle": self._build_one_cycle,
        }
        fallbacks: dict[str, Model] = {
            **replacements,
            **dict.fromkeys(_LIBRARY_TRAINERS, self._train_in_library),
            "_create_learning_rate_scheduler": self._build_det3d_scheduler,
        }
        root = Path(self.request.root)
        # Forks often keep an edited copy of a library in a folder, and install it from there.
        folders = [root, *sorted(path.parents[1] for path in root.glob("mm*/mm*/apis"))]
        absent_libraries = [name for name in _LIBRARIES if not _has_code(folders, name)]
        return World(
            words=self.request.words,
            flags=self._list_flag_values(),
            variables=_list_variables(self.request),
            search_path=folders,
            read_input=read_input,
            models=self._list_method_models(fallbacks),
            replacements={**passed_over, **replacements},
            fallbacks=fallbacks,
            config_attributes={
                "merge_from_dict": partial(_bind_to_config, self._merge_options),
                "dump": partial(_bind_to_config, self._dump_config),
                "_cfg_dict": lambda interpreter, config: config,
                **dict.fromkeys(("filename", "text", "pretty_text"), read_config_text),
            },
            libraries=(*_NEVER_ENTERED, *absent_libraries),
            sought="config",
        )

    def _list_method_models(self, functions: dict[str, Model]) -> dict[str, Model]:
        """Map `.name` to the stand-in for any library's method of that name.

        The stand-ins in `functions` are among them, since a script may call `module.function()`.
        """
        return {
            **{f".{name}": partial(_call_as_function, model) for name, model in functions.items()},
            ".fromfile": self._load_config,
            ".from_cfg": self._build_from_config,
            ".build": self._build_from_registry,
            ".Runner": self._construct_runner,
            ".register_training_hooks": self._register_training_hooks,
            ".register_lr_hook": partial(self._register_section, "lr_config"),
            ".register_momentum_hook": partial(self._register_section, "momentum_config"),
            ".register_hook": _register_hook,
            ".run": self._run_runner,
            ".train": self._train_runner,
        }

    def _list_flag_values(self) -> dict[str, Any]:
        """Return the values that replace what argparse would make of the command, by dest."""
        values = dict(self.request.flags)
        typed_flags = set(map(flag_name, self.request.words or ()))
        for name, dest in _OPTION_DESTS.items():
            if name in typed_flags:
                values[dest] = self._options
        return values

    def list_all_edits(self, interpreter: Interpreter, config: Any) -> list[Assignment]:
        """List the script's assignments to the watched keys of a whole config.

        If `config` is not the loaded config, or unseen code has had it, all of it is unknown.
        """
        if isinstance(config, Section) and config.path == () and not config.lost:
            return list(list_edits(interpreter, "", config, self.request.watched))
        cause = config if isinstance(config, Unknown) else getattr(config, "lost", None)
        if not cause:
            cause = interpreter.unknown("the config that this line passes on")
        return [Assignment(WHOLE, cause, cause.place)]

    def _record_section(
        self, interpreter: Interpreter, key: str, value: Any, runner: Any = None
    ) -> None:
        """Record that the trainer gets `value` for the config's `key`, as a "given" event.

        `runner` is the one that gets it, if that is known by now.
        """
        value = interpreter.narrow(value)
        if type(value) is Choice and find_tables([value]):
            interpreter.for_each_choice(
                value, lambda option: self._record_section(interpreter, key, option, runner)
            )
        elif key == WHOLE:
            interpreter.record(
                "given", HandedSection(key, self.list_all_edits(interpreter, value), runner)
            )
        else:
            place = self._find_origin(interpreter, key, value)
            assignments = list_assignments(interpreter, key, value, place, self.request.watched)
            interpreter.record("given", HandedSection(key, list(assignments), runner))

    def _find_origin(self, interpreter: Interpreter, key: str, value: Any) -> Any:
        """Find the line that has put `value` at the config's `key`, else give the current one."""
        # A placeholder may stand for any of the watched keys.
        is_placeholder = key in (BATCH, LENGTH, STEPS)
        sections = [self.config] if self.config else []
        for section in sections:  # the list grows as inner sections are found
            for name, entry in section.entries.items():
                entry_key = ".".join((*(section.path or ()), str(name)))
                is_watched = is_placeholder and is_related_key(entry_key, self.request.watched)
                if (entry_key == key or is_watched) and entry is value and name in section.set_at:
                    return section.set_at[name]
                if isinstance(entry, Section) and entry not in sections:
                    sections.append(entry)
        if key == BATCH and self._first_loader:
            return self._first_loader.place
        return interpreter.place

    def _record_start(self, interpreter: Interpreter, family: Family | None, runner: Any) -> None:
        """Record that training starts here, with the number of devices in cfg.gpu_ids.

        `family` and `runner` are None where a library's function sets the runner up.
        """
        gpu_ids = self.config.entries.get("gpu_ids", MISSING) if self.config else MISSING
        devices = (
            None if MISSING in list_alternatives(gpu_ids) else get_length(interpreter, gpu_ids)
        )
        interpreter.record("start", TrainingStart(family, runner, devices))

    def _load_config(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `Config.fromfile`: return the config that lrviz is asked about."""
        if call.arguments[0].name.startswith("numpy."):
            return _call_unmodelled(interpreter, call)
        config = interpreter.new(Section(()))
        # Only the first file is the one that lrviz is asked about. A teacher's may follow.
        if self.config is not None and _is_loaded_in_branch(self.config, interpreter):
            return interpreter.unknown("this second config")
        self.run = interpreter
        self.config = config
        interpreter.record("config", config)
        return config

    def _merge_options(self, interpreter: Interpreter, call: Call) -> None:
        """Stand in for `cfg.merge_from_dict(options)`."""
        config = call.arguments[0]
        options = call.get(1, "options")
        if type(options) is Choice:
            interpreter.for_each_choice(
                options,
                lambda option: self._merge_options(interpreter, Call([config, option], {}, None)),
            )
        elif isinstance(options, Dict):
            merge_into(interpreter, config, options)
        elif options is self._options:
            # The config that lrviz holds has the options already. They undo earlier edits.
            for key in self.request.options:
                restore_key(interpreter, config, key.split("."))
        elif options is not None:
            interpreter.lose(config, interpreter.unknown("what this line merges into the config"))

    def _dump_config(self, interpreter: Interpreter, call: Call) -> None:
        """Stand in for `cfg.dump()`. If lrviz has the saved copy, forget the edits so far.

        That copy holds them already, so they would be applied twice.
        """
        config = call.arguments[0]
        if self.request.is_saved:
            for assignment in self.list_all_edits(interpreter, config):
                restore_key(interpreter, config, assignment.key.split("."))

    def _build_from_config(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for MMEngine's `Runner.from_cfg(cfg)`: record the config, return a runner."""
        method = call.arguments[0]
        subclasses = [owner for owner in method.within if type(owner) is Class]
        if subclasses:
            class_name = subclasses[0].code.name
        else:
            *_, class_name, _ = method.name.split(".")
        if class_name not in ("Runner", "RUNNERS", NAMELESS):
            interpreter.record("runner class", class_name)
        runner = _make_object("Runner", interpreter, call)
        self._runners[runner] = Family.MMENGINE
        self._record_section(interpreter, WHOLE, call.get(1, "cfg"), runner)
        return runner

    def _build_from_registry(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `REGISTRY.build(cfg)`, which matters only where it builds a runner."""
        config = call.get(1, "cfg")
        is_whole = isinstance(config, Section) and config.path == ()
        if is_whole and self.request.family is Family.MMENGINE:
            return self._build_from_config(
                interpreter, Call([Foreign("RUNNERS.build", None), config], {}, None)
            )
        if call.arguments[0].name.endswith("RUNNERS.build"):
            return self._build_from_config(interpreter, call)
        return _call_unmodelled(interpreter, call)

    def _construct_runner(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `Runner(…)`, and record the sections that MMEngine's takes by name."""
        runner = _make_object("Runner", interpreter, call)
        if "train_dataloader" in call.keywords:
            self._runners[runner] = Family.MMENGINE
            for name in dict.fromkeys(key.partition(".")[0] for key in self.request.watched):
                # A section that is not named may be in a `**` argument that lrviz cannot read.
                section = call.keywords.get(name, call.unread or MISSING)
                self._record_section(interpreter, name, section, runner)
        return runner

    def _train_runner(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for any `.train()`. On a runner of MMEngine, record the start of training."""
        runner = call.arguments[0].owner
        if isinstance(runner, Foreign) and self._runners.get(runner) is Family.MMENGINE:
            self._record_start(interpreter, Family.MMENGINE, runner)
        return _call_unmodelled(interpreter, call)

    def _train_in_library(self, interpreter: Interpreter, call: Call) -> None:
        """Stand in for an installed library's `train_detector(model, dataset, cfg)` and its like.

        Record that it gets the whole config, and starts to train.
        """
        arguments = (*call.arguments, *call.keywords.values())
        configs = (argument for argument in arguments if self.config in find_tables([argument]))
        config = call.get(2, "cfg") or next(configs, self.config)
        self._record_section(interpreter, WHOLE, config)
        self._record_start(interpreter, family=None, runner=None)

    def _build_optimizer(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `build_optimizer(model, cfg)`. Under mmcv, record its section."""
        if self.request.family is Family.MMCV:
            self._record_section(
                interpreter, "optimizer", call.get(1, "cfg") or call.get(1, "optimizer_cfg")
            )
        return _make_object("Optimizer", interpreter, call)

    def _build_loader(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `build_dataloader(…)`, and keep the first loader: the one that trains."""
        loader = _make_object("DataLoader", interpreter, call)
        self._first_loader = self._first_loader or loader
        return loader

    def _build_runner(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for mmcv's `build_runner(cfg)`: record its section, and return a runner."""
        runner = _make_object("Runner", interpreter, call)
        self._runners[runner] = Family.MMCV
        self._record_section(interpreter, "runner", call.get(0, "cfg"), runner)
        return runner

    def _build_one_cycle(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for Det3D's `OneCycle(optimizer, total_step, …)`, and record its arguments."""
        self._record_section(interpreter, STEPS, call.get(1, "total_step"))
        for position, name in enumerate(_ONE_CYCLE_ARGUMENTS, start=2):
            self._record_section(interpreter, f"lr_config.{name}", call.get(position, name))
        return _make_object("OneCycle", interpreter, call)

    def _build_det3d_scheduler(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for Det3D's `_create_learning_rate_scheduler`, and record its arguments."""
        self._record_section(interpreter, STEPS, call.get(2, "total_step"))
        self._record_section(interpreter, "lr_config", call.get(1, "learning_rate_config"))
        return _make_object("OneCycle", interpreter, call)

    def _register_training_hooks(self, interpreter: Interpreter, call: Call) -> None:
        """Stand in for `runner.register_training_hooks(…)`, and record the sections it gets."""
        self._register_section("lr_config", interpreter, call)
        method = call.arguments[0]
        for position, parameter, key in _OPTIONAL_HOOKS:
            if position < len(call.arguments) or parameter in call.keywords:
                section = call.get(position, parameter)
                self._register_section(key, interpreter, Call([method, section], {}, None))

    def _register_section(self, key: str, interpreter: Interpreter, call: Call) -> None:
        """Stand in for a runner's method that makes a hook of its first argument.

        Record that argument as what the runner gets for the config's `key`.
        """
        runner = call.arguments[0].owner
        self._runners.setdefault(runner, Family.MMCV)
        interpreter.record("hooks", runner)
        if self.request.family is Family.MMCV:
            self._record_section(interpreter, key, call.get(1, key), runner)

    def _run_runner(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `runner.run(data_loaders, workflow, max_epochs)` of mmcv and of Det3D.

        Record the run's length, its batch, and the start of training.
        """
        runner = call.arguments[0].owner
        if not (isinstance(runner, Unknown) and runner in self._runners):
            return _call_unmodelled(interpreter, call)
        creation = runner.origin if isinstance(runner, Foreign) else None
        keywords = creation.call.keywords if creation and creation.call else {}
        # A class of the checkout has made the runner.
        if creation and type(getattr(creation.owner, "owner", None)) is Class:
            interpreter.record("runner class", creation.name.removesuffix("()"))
        # Newer releases take the length in the constructor.
        for name in ("max_epochs", "max_iters"):
            run_length = call.get(3, name, keywords.get(name))
            if run_length is not None:
                self._record_section(interpreter, LENGTH, run_length, runner)
                break
        batch = _find_batch(interpreter, call.get(1, "data_loaders"), self._first_loader)
        self._record_section(interpreter, BATCH, batch, runner)
        self._record_start(interpreter, Family.MMCV, runner)
        return None


def _list_variables(request: ScriptRequest) -> dict[str, Any]:
    """Return the script's environment variables, as the first of its processes sees them."""
    variables: dict[str, Any] = dict(request.variables)
    if request.is_distributed:
        variables["WORLD_SIZE"] = Operation(str, (Input(GPUS),), None)
        variables["RANK"] = "0"
        variables["LOCAL_RANK"] = "0"
    return variables


def _has_code(folders: Sequence[Path], package: str) -> bool:
    """Tell whether one of the folders holds a library's training code."""
    return any(
        (folder / package / part).is_dir()
        for folder in folders
        for part in ("apis", "utils", "torchie")
    )


def _is_loaded_in_branch(config: Section, interpreter: Interpreter) -> bool:
    """Tell whether the branch that is being read may be one in which this config was loaded."""
    return all(
        interpreter.find_assumed(assumption.condition) in (assumption.holds, None)
        for assumption in config.assumptions
    )


def _make_object(name: str, interpreter: Interpreter, call: Call) -> Foreign:
    """Return an opaque object of the library's class `name`, which remembers its call."""
    return Foreign(f"{name}()", interpreter.place, Foreign(name, interpreter.place), call)


def _call_as_function(model: Model, interpreter: Interpreter, call: Call) -> Any:
    """Use a function's stand-in for a call that is written as `module.function(…)`."""
    return model(interpreter, _drop_callee(call))


def _drop_callee(call: Call) -> Call:
    """Copy a method's call without argument 0, which is the method itself."""
    rest = call.after()
    del rest.arguments[0]
    return rest


def _call_unmodelled(interpreter: Interpreter, call: Call) -> Any:
    """Treat a method that only shares its name with one of the runner's as any other."""
    return call_unseen(interpreter, call.arguments[0], _drop_callee(call))


def _bind_to_config(method: Model, interpreter: Interpreter, config: Section) -> Bound:
    """Make a stand-in into a method of the config, which it then gets as argument 0."""
    return Bound(Native("Config", method), config)


def _find_batch(interpreter: Interpreter, loaders: Any, first_built: Foreign | None) -> Any:
    """Return the batch on each GPU of the first of a runner's `loaders`: the one that trains.

    `first_built` is the first loader that the script has built. It stands in for unknown ones.
    """
    if type(loaders) is Choice:
        return interpreter.for_each_choice(
            loaders, lambda option: _find_batch(interpreter, option, first_built)
        )
    if isinstance(loaders, List | tuple):
        items = list_items(interpreter, loaders)
        first = items if isinstance(items, Unknown) else next(iter(items), None)
        return _find_batch(interpreter, first, first_built)
    loader = first_built if type(loaders) is Unknown else loaders
    if isinstance(loader, Foreign) and loader.name == "DataLoader()" and loader.call:
        for name in ("samples_per_gpu", "imgs_per_gpu", "batch_size"):
            if (batch := loader.call.get(1, name)) is not None:
                return batch
    return interpreter.unknown("how this script builds its loader")


def _register_hook(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `runner.register_hook(hook)`, and record the name of the hook's class.

    A hook that is known to leave the schedule alone is not recorded.
    """
    for hook in list_alternatives(call.get(1, "hook")):  # argument 0 is the runner
        is_made_by_library = isinstance(hook, Foreign) and hook.call is not None
        if is_made_by_library:
            name = hook.name.removesuffix("()").rpartition(".")[2]  # "mmcv.EvalHook()": EvalHook
            if name[:1].isupper() and name not in _LEAVES_SCHEDULE_ALONE:
                interpreter.record("hook class", name)
