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
from lrviz.trainers.openmmlab.code.training import Family, Question, bears_on
from lrviz.workspace.command import flag_name
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import load_entry, store_entry, update_from_call
from lrviz.workspace.tracing.interpreter import Interpreter, Model, World, tables_in
from lrviz.workspace.tracing.objects import (
    MISSING,
    Bound,
    Call,
    Class,
    Dict,
    Foreign,
    List,
    Native,
    Section,
)
from lrviz.workspace.tracing.sections import fetch_key
from lrviz.workspace.tracing.terms import Choice, Input, Operation, Unknown, alternatives
from lrviz.workspace.tracing.values import length, list_items, list_keys

GPUS = "gpus"  # the name of the input that counts the processes
# Parts of the schedule whose key differs from config to config.
BATCH, LENGTH, STEPS = "<batch>", "<length>", "<steps>"
WHOLE = ""  # the part that is the whole config

_NEVER_ENTERED = ("mmcv", "mmengine", "torch")
_LIBRARIES = (
    *("mmdet", "mmdet3d", "mmrotate", "mmseg", "mmcls", "mmpretrain", "mmyolo", "mmpose"),
    *("mmtrack", "mmocr", "mmaction", "mmselfsup", "mmrazor", "det3d"),
)
# They leave the schedule as it is, and reading them would load much of the checkout.
_PASSED_OVER = (
    *("build_dataset", "build_detector", "build_model", "build_segmentor", "build_classifier"),
    *("collect_env", "get_root_logger", "get_device", "build_dp", "build_ddp", "init_dist"),
    *("setup_multi_processes", "setup_cache_size_limit_of_dynamo", "register_all_modules"),
    *("init_random_seed", "set_random_seed", "update_data_root", "find_latest_checkpoint"),
    *("rfnext_init_model", "replace_ImageToTensor", "build_one_cycle_optimizer", "OptimWrapper"),
    *("EvalHook", "DistEvalHook", "DistOptimizerHook", "DistSamplerSeedHook", "Trainer"),
)
_LIBRARY_TRAINERS = ("train_detector", "train_segmentor", "train_model")
_OPTIONS = {"--cfg-options": "cfg_options", "--cfg_options": "cfg_options", "--options": "options"}
_CYCLE = ("lr_max", "moms", "div_factor", "pct_start")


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


class Models:
    """The functions for one reading, with the objects that they have made so far."""

    def __init__(self, question: Question):
        self.question = question
        self.run: Interpreter | None = None  # known once the script has loaded a config
        self.config: Section | None = None
        self._options = Foreign("the options", None)  # what argparse makes of --cfg-options
        self._first_loader: Foreign | None = None
        self._runners: dict[Any, Family] = {}

    def make_world(self, read_input: Callable[[Any], Any]) -> World:
        question = self.question
        passed_over = {name: partial(_make_object, name) for name in _PASSED_OVER}
        if question.family is not Family.DET3D:
            del passed_over["Trainer"]
        replacements: dict[str, Model] = {
            "Config": _wrap_config,
            "ConfigDict": _make_config_dict,
            "replace_cfg_vals": _wrap_config,
            "get_dist_info": lambda run, call: (0, Input(GPUS)),
            "get_world_size": lambda run, call: Input(GPUS),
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
        methods: dict[str, Model] = {
            **{f".{name}": partial(_without_callee, model) for name, model in fallbacks.items()},
            ".fromfile": self._load_config,
            ".from_cfg": self._build_from_config,
            ".build": self._build_from_registry,
            ".Runner": self._construct_runner,
            ".register_training_hooks": self._register_training_hooks,
            ".register_lr_hook": partial(self._register, "lr_config"),
            ".register_momentum_hook": partial(self._register, "momentum_config"),
            ".register_hook": _register_hook,
            ".run": self._run,
            ".train": self._train,
        }
        variables: dict[str, Any] = dict(question.variables)
        if question.is_shared:
            variables |= {"WORLD_SIZE": Operation(str, (Input(GPUS),), None)}
            variables |= {"RANK": "0", "LOCAL_RANK": "0"}
        flags = dict(question.flags)
        typed = set(map(flag_name, question.words or ()))
        flags |= {dest: self._options for name, dest in _OPTIONS.items() if name in typed}
        root = Path(question.root)
        # Forks often keep an edited copy of a library in a folder, and install it from there.
        folders = [root, *sorted(path.parents[1] for path in root.glob("mm*/mm*/apis"))]
        absent = [name for name in _LIBRARIES if not _has_code(folders, name)]
        return World(
            words=question.words,
            flags=flags,
            variables=variables,
            search_path=folders,
            read_input=read_input,
            models=methods,
            replacements={**passed_over, **replacements},
            fallbacks=fallbacks,
            config_attributes={
                "merge_from_dict": partial(_bind, self._merge),
                "dump": partial(_bind, self._dump),
                "_cfg_dict": lambda run, config: config,
                **dict.fromkeys(("filename", "text", "pretty_text"), _describe_config),
            },
            libraries=(*_NEVER_ENTERED, *absent),
            sought="config",
        )

    def list_all_edits(self, run: Interpreter, config: Any) -> list[Assignment]:
        """List what the script has done to a whole config."""
        if isinstance(config, Section) and config.path == () and not config.lost:
            return list(list_edits(run, "", config, self.question.watched))
        why = config if isinstance(config, Unknown) else getattr(config, "lost", None)
        why = why or run.unknown("the config that this line passes on")
        return [Assignment(WHOLE, why, why.place)]

    def _give(self, run: Interpreter, key: str, value: Any, runner: Any = None) -> None:
        value = run.narrow(value)
        if type(value) is Choice and tables_in([value]):
            run.for_each_choice(value, lambda each: self._give(run, key, each, runner))
        elif key == WHOLE:
            run.record("given", HandedSection(key, self.list_all_edits(run, value), runner))
        else:
            place = self._find_origin(run, key, value)
            found = list_assignments(run, key, value, place, self.question.watched)
            run.record("given", HandedSection(key, list(found), runner))

    def _find_origin(self, run: Interpreter, key: str, value: Any) -> Any:
        """Find the line that has put a value into the config, or else give the current one."""
        pending = [self.config] if self.config else []
        for section in pending:
            for name, held in section.entries.items():
                inner = ".".join((*(section.path or ()), str(name)))
                is_meant = inner == key or (
                    key[0] == "<" and bears_on(inner, self.question.watched)
                )
                if is_meant and held is value and name in section.set_at:
                    return section.set_at[name]
                if isinstance(held, Section) and held not in pending:
                    pending.append(held)
        if key == BATCH and self._first_loader:
            return self._first_loader.place
        return run.place

    def _start(self, run: Interpreter, family: Family | None, runner: Any) -> None:
        listed = self.config.entries.get("gpu_ids", MISSING) if self.config else MISSING
        devices = None if MISSING in alternatives(listed) else length(run, listed)
        run.record("start", TrainingStart(family, runner, devices))

    def _load_config(self, run: Interpreter, call: Call) -> Any:
        if call.arguments[0].name.startswith("numpy."):
            return _call_method(run, call)
        config = run.new(Section(()))
        # Only the first file is the one that lrviz is asked about. A teacher's may follow.
        if self.config is not None and _are_open(self.config, run):
            return run.unknown("this second config")
        self.run = run
        self.config = config
        run.record("config", config)
        return config

    def _merge(self, run: Interpreter, call: Call) -> None:
        config, options = call.arguments[0], call.get(1, "options")
        if type(options) is Choice:
            run.for_each_choice(
                options, lambda each: self._merge(run, Call([config, each], {}, None))
            )
        elif isinstance(options, Dict):
            _merge_into(run, config, options)
        elif options is self._options:
            # The config that lrviz holds has the options already. They undo earlier edits.
            for key in self.question.options:
                _restore(run, config, key.split("."))
        elif options is not None:
            run.lose(config, run.unknown("what this line merges into the config"))

    def _dump(self, run: Interpreter, call: Call) -> None:
        """A config that the script has saved holds the edits up to this line already."""
        if self.question.is_saved:
            for assignment in self.list_all_edits(run, call.arguments[0]):
                _restore(run, call.arguments[0], assignment.key.split("."))

    def _build_from_config(self, run: Interpreter, call: Call) -> Any:
        """MMEngine's Runner.from_cfg."""
        callee = call.arguments[0]
        classes = [each for each in callee.within if type(each) is Class]
        name = classes[0].code.name if classes else callee.name.split(".")[-2]
        if name not in ("Runner", "RUNNERS", "?"):
            run.record("runner class", name)
        runner = _make_object("Runner", run, call)
        self._runners[runner] = Family.MMENGINE
        self._give(run, WHOLE, call.get(1, "cfg"), runner)
        return runner

    def _build_from_registry(self, run: Interpreter, call: Call) -> Any:
        config = call.get(1, "cfg")
        is_whole = isinstance(config, Section) and config.path == ()
        if is_whole and self.question.family is Family.MMENGINE:
            return self._build_from_config(
                run, Call([Foreign("RUNNERS.build", None), config], {}, None)
            )
        if call.arguments[0].name.endswith("RUNNERS.build"):
            return self._build_from_config(run, call)
        return _call_method(run, call)

    def _construct_runner(self, run: Interpreter, call: Call) -> Any:
        """MMEngine's Runner takes the config's sections by their names."""
        runner = _make_object("Runner", run, call)
        if "train_dataloader" in call.keywords:
            self._runners[runner] = Family.MMENGINE
            for key in dict.fromkeys(each.partition(".")[0] for each in self.question.watched):
                self._give(run, key, call.keywords.get(key, call.unread or MISSING), runner)
        return runner

    def _train(self, run: Interpreter, call: Call) -> Any:
        runner = call.arguments[0].owner
        if isinstance(runner, Foreign) and self._runners.get(runner) is Family.MMENGINE:
            self._start(run, Family.MMENGINE, runner)
        return _call_method(run, call)

    def _train_in_library(self, run: Interpreter, call: Call) -> None:
        given = (*call.arguments, *call.keywords.values())
        configs = (each for each in given if self.config in tables_in([each]))
        config = call.get(2, "cfg") or next(configs, self.config)
        self._give(run, WHOLE, config)
        self._start(run, None, None)

    def _build_optimizer(self, run: Interpreter, call: Call) -> Any:
        if self.question.family is Family.MMCV:
            self._give(run, "optimizer", call.get(1, "cfg") or call.get(1, "optimizer_cfg"))
        return _make_object("Optimizer", run, call)

    def _build_loader(self, run: Interpreter, call: Call) -> Any:
        loader = _make_object("DataLoader", run, call)
        self._first_loader = self._first_loader or loader
        return loader

    def _build_runner(self, run: Interpreter, call: Call) -> Any:
        runner = _make_object("Runner", run, call)
        self._runners[runner] = Family.MMCV
        self._give(run, "runner", call.get(0, "cfg"), runner)
        return runner

    def _build_one_cycle(self, run: Interpreter, call: Call) -> Any:
        self._give(run, STEPS, call.get(1, "total_step"))
        for position, name in enumerate(_CYCLE, start=2):
            self._give(run, f"lr_config.{name}", call.get(position, name))
        return _make_object("OneCycle", run, call)

    def _build_det3d_scheduler(self, run: Interpreter, call: Call) -> Any:
        self._give(run, STEPS, call.get(2, "total_step"))
        self._give(run, "lr_config", call.get(1, "learning_rate_config"))
        return _make_object("OneCycle", run, call)

    def _register_training_hooks(self, run: Interpreter, call: Call) -> None:
        self._register("lr_config", run, call)
        optional = {"momentum_config": 5, "custom_hooks_config": 7}
        for name, position in optional.items():
            if position < len(call.arguments) or name in call.keywords:
                key = name.removesuffix("_config") if name.startswith("custom") else name
                self._register(
                    key, run, Call([call.arguments[0], call.get(position, name)], {}, None)
                )

    def _register(self, key: str, run: Interpreter, call: Call) -> None:
        runner = call.arguments[0].owner
        self._runners.setdefault(runner, Family.MMCV)
        run.record("hooks", runner)
        if self.question.family is Family.MMCV:
            self._give(run, key, call.get(1, key), runner)

    def _run(self, run: Interpreter, call: Call) -> Any:
        """mmcv's runner, and Det3D's copy of it."""
        runner = call.arguments[0].owner
        if not (isinstance(runner, Unknown) and runner in self._runners):
            return _call_method(run, call)
        made = runner.origin if isinstance(runner, Foreign) else None
        keywords = made.call.keywords if made and made.call else {}
        if made and type(getattr(made.owner, "owner", None)) is Class:
            run.record("runner class", made.name.removesuffix("()"))
        extents = [call.get(3, name, keywords.get(name)) for name in ("max_epochs", "max_iters")]
        if (extent := next((each for each in extents if each is not None), None)) is not None:
            self._give(run, LENGTH, extent, runner)
        self._give(
            run, BATCH, _find_batch(run, call.get(1, "data_loaders"), self._first_loader), runner
        )
        self._start(run, Family.MMCV, runner)
        return None


def _has_code(folders: Sequence[Path], package: str) -> bool:
    return any(
        (folder / package / part).is_dir()
        for folder in folders
        for part in ("apis", "utils", "torchie")
    )


def _are_open(config: Section, run: Interpreter) -> bool:
    """Tell whether this branch is one in which the config was loaded."""
    return all(
        run.find_assumed(each.condition) in (each.holds, None) for each in config.assumptions
    )


def _make_object(name: str, run: Interpreter, call: Call) -> Foreign:
    return Foreign(f"{name}()", run.place, Foreign(name, run.place), call)


def _without_callee(model: Model, run: Interpreter, call: Call) -> Any:
    return model(run, _drop_callee(call))


def _drop_callee(call: Call) -> Call:
    rest = call.after()
    del rest.arguments[0]
    return rest


def _call_method(run: Interpreter, call: Call) -> Any:
    """Treat a method that only shares its name with one of the runner's as any other."""
    return call_unseen(run, call.arguments[0], _drop_callee(call))


def _bind(method: Model, run: Interpreter, config: Section) -> Bound:
    return Bound(Native("Config", method), config)


def _describe_config(run: Interpreter, config: Section) -> Unknown:
    return run.unknown("the config's text")


def _wrap_config(run: Interpreter, call: Call) -> Any:
    wrapped = call.get(0, "cfg_dict")
    if wrapped is None or type(wrapped) is Dict:
        return _make_config_dict(run, call)
    if all(isinstance(each, Section) for each in alternatives(wrapped)):
        return wrapped
    return run.unknown("the config that this line builds")


def _make_config_dict(run: Interpreter, call: Call) -> Any:
    return update_from_call(run, run.new(Dict(has_attributes=True)), call)


def _merge_into(run: Interpreter, section: Dict, options: Dict) -> None:
    """Do what Config.merge_from_dict does with a dict that the script has written."""
    keys = list_keys(run, options)
    if isinstance(keys, Unknown):
        run.lose(section, keys)
        return
    for key in keys:
        name, _, rest = str(key).partition(".")
        value = load_entry(run, options, key)
        if rest:
            value = run.new_dict({rest: value})
        old = load_entry(run, section, name)
        if old is MISSING and rest:
            old = run.new(Dict(has_attributes=True))
            store_entry(run, section, name, old)
        if not isinstance(value, Dict) or old is MISSING:
            store_entry(run, section, name, value)
        elif isinstance(old, Dict) and "_delete_" not in value.entries:
            _merge_into(run, old, value)
        else:
            store_entry(run, section, name, run.unknown("how this line merges into the config"))


def _restore(run: Interpreter, section: Any, names: Sequence[str]) -> None:
    """Give a key the value that it has in the config again."""
    name, *rest = names
    if not isinstance(section, Section) or name not in section.fetched:
        return
    if rest and section.entries.get(name) is section.fetched[name]:
        _restore(run, section.entries.get(name), rest)
    elif rest:
        store_entry(run, section, name, run.unknown("what the options make of this new value"))
    else:
        fresh = Section(section.path)
        fetch_key(run, fresh, name)
        run.store(section, name, fresh.fetched[name])


def _find_batch(run: Interpreter, loaders: Any, first_built: Foreign | None) -> Any:
    """Give the batch of the first loader, which is the one that trains."""
    if type(loaders) is Choice:
        return run.for_each_choice(loaders, lambda each: _find_batch(run, each, first_built))
    if isinstance(loaders, List | tuple):
        items = list_items(run, loaders)
        loaders = items if isinstance(items, Unknown) else next(iter(items), None)
        return _find_batch(run, loaders, first_built)
    if type(loaders) is Unknown:  # a loader for each of some datasets
        loaders = first_built
    if isinstance(loaders, Foreign) and loaders.name == "DataLoader()" and loaders.call:
        for name in ("samples_per_gpu", "imgs_per_gpu", "batch_size"):
            if (batch := loaders.call.get(1, name)) is not None:
                return batch
    return run.unknown("how this script builds its loader")


def _register_hook(run: Interpreter, call: Call) -> None:
    for hook in alternatives(call.get(1, "hook")):
        if isinstance(hook, Foreign) and hook.call:
            name = hook.name.removesuffix("()").rpartition(".")[2]
            if name[:1].isupper() and name not in _PASSED_OVER:
                run.record("hook class", name)
