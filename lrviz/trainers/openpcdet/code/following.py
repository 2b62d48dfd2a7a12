"""Follows an OpenPCDet script with the script reader. One trace serves all configs that fit it."""

import ast
import operator
import os
from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeGuard

from lrviz.config import Node, read_source
from lrviz.trainers.common.code.loop import Gap, LoopRates, TrainingLoop, find_loop, name_keys
from lrviz.workspace import syntax
from lrviz.workspace.memory import remember
from lrviz.workspace.tracing.attributes import get_attribute
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import get_item, set_item
from lrviz.workspace.tracing.interpreter import Interpreter, Made, Model, World, find_optimizers
from lrviz.workspace.tracing.objects import MISSING, Call, Foreign, Section
from lrviz.workspace.tracing.sections import Key, fetch_key, find_edits, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Input, OpenWord, Place, Term, walk_terms
from lrviz.workspace.tracing.tracer import trace
from lrviz.workspace.tracing.values import apply, list_items, to_plain

_WRAPPER = "lrviz.trainers.common.code.fastai.OptimWrapper"
_STAND_INS = "lrviz.trainers.openpcdet.code.stand_ins"
_FALLBACKS = ("build_dataloader", "build_optimizer", "train_model", "init_dist_pytorch")
# Of the first process, for the scripts that read them.
_RANKS = dict.fromkeys(("RANK", "LOCAL_RANK", "SLURM_PROCID"), "0")


class OpenPcdetInvocation(NamedTuple):
    """How a script is started, but for what is an input of its trace."""

    script: str
    root: Path  # of the checkout
    words: tuple[str | None, ...] | None  # a word that is None is an input
    variables: tuple[tuple[str, str], ...]
    torch: str
    flags: tuple[tuple[str, Any], ...] = ()  # by dest: what replaces the words' values
    inputs: tuple[str, ...] = ()  # the dests of those flags whose values are inputs
    finds_checkpoints: bool = False  # its search for them gives files


class LaunchInputs(NamedTuple):
    """The config and the numbers of one launch."""

    config: Node
    values: Mapping[str, Any]
    replaced_keys: Mapping[str, int] = {}  # the config's keys that an option of lrviz replaces

    def read(self, name: Hashable) -> Any:
        """Return the value of a trace's input: a config key, or a named number or word."""
        if not isinstance(name, Key):
            return self.values[str(name)]
        if self.replaced_keys and str(name) in self.replaced_keys:
            if name.asks == "value":
                return self.replaced_keys[str(name)]
            return "value"  # the trace asks what the key holds: a plain value, and no section
        return read_key(self.config, name)


class KeyWrite(NamedTuple):
    """A key of the config that the script sets."""

    key: str
    value: Any  # a Gap if it is not known
    place: Place | None

    @property
    def is_known(self) -> bool:
        return not isinstance(self.value, Gap)


class TracedScript:
    """What one trace shows of a script."""

    def __init__(self, invocation: OpenPcdetInvocation, inputs: LaunchInputs):
        """Trace a script. Where a branch depends on the launch, `inputs` decide it."""
        self._configs: list[tuple[Interpreter, Section]] = []  # filled in during the trace
        self.trace = trace(read_source(invocation.script), self._make_world(invocation, inputs))
        self._edits = [edit for run, config in self._configs for edit in _list_edits(run, config)]
        self._loops: dict[str | None, TrainingLoop | Gap | None] = {}
        self.cached_rates: dict[str, LoopRates] = {}  # for callers, by the values of the inputs

    def find_loop(self, section: str | None) -> TrainingLoop | Gap | None:
        """Find the loop of the optimizer that this section of the config describes."""
        if section not in self._loops:
            self._loops[section] = find_loop(self.trace, f"{section}.LR")
        return self._loops[section]

    @cached_property
    def missing_builder(self) -> Gap | None:
        """Find the import of a build_scheduler that is not at hand, and is not upstream's."""
        events = self.trace.find("stock scheduler")
        programs = (event.place.program for event in events if event.place)
        for program in programs:
            for node in syntax.nodes_in(program.body):
                if _imports_other_builder(node):
                    sentence = f"lrviz cannot find {node.module}, which builds the scheduler"
                    return Gap.at(Place(program, node), sentence)
        return None

    @cached_property
    def touched_keys(self) -> list[str]:
        """The keys that the script looks at, be they there or not."""
        asked = walk_terms(*(term for term, _ in self.trace.decisions))
        names = (term.name for term in asked if isinstance(term, Input))
        return name_keys(names)

    def solve_edits(self, inputs: LaunchInputs) -> list[KeyWrite]:
        """List the config keys that the script sets, with their values under one launch."""
        solver = Solver(inputs.read)
        solved = []
        for key, term, place in self._edits:
            value = solver.solve(term)
            if isinstance(value, Term) or value is MISSING:
                value = Gap.of(value, key, place)
            solved.append(KeyWrite(key, value, place))
        return solved

    def list_searches(self, inputs: LaunchInputs) -> list[str | None]:
        """List the glob patterns by which the script looks for a checkpoint to resume.

        None stands for a pattern that is not known.
        """
        solver = Solver(inputs.read)
        patterns = []
        for event in self.trace.find("search"):
            solved = solver.solve(event.value)
            pattern = None if isinstance(solved, Term) else str(solved)
            # A search inside the training loop only serves to delete old checkpoints.
            if not event.loops and (pattern is None or ".pth" in pattern):
                patterns.append(pattern)
        return list(dict.fromkeys(patterns))

    def _make_world(self, invocation: OpenPcdetInvocation, inputs: LaunchInputs) -> World:
        """Describe a script's surroundings to the script reader: its flags and its libraries."""

        def make_config(interpreter: Interpreter) -> Section:
            """Make the global `cfg` of pcdet.config, for a checkout that lacks that module."""
            config = interpreter.new(Section(None))
            tag = apply(interpreter, _get_stem, Input("cfg_file"))
            config.entries |= {"ROOT_DIR": PurePath(invocation.root), "LOCAL_RANK": 0, "TAG": tag}
            self._load_into(interpreter, config)
            return config

        finds_checkpoints = invocation.finds_checkpoints
        projects = _list_projects(invocation.root)
        return World(
            words=None if invocation.words is None else _mark_input_words(invocation.words),
            flags={**dict(invocation.flags), **{name: Input(name) for name in invocation.inputs}},
            variables={**_RANKS, **dict(invocation.variables)},
            search_path=[Path(), *(Path(os.path.relpath(project)) for project in projects)],
            read_input=inputs.read,
            models=_make_library_models(finds_checkpoints),
            constants={"torch.__version__": invocation.torch},
            replacements={
                "OptimWrapper": _WRAPPER,
                "cfg_from_yaml_file": self._load_config,
                "cfg_from_list": _apply_set_flag,
            },
            fallbacks={
                **{name: f"{_STAND_INS}.{name}" for name in _FALLBACKS},
                "OptimWrapper": _WRAPPER,
                "cfg_from_yaml_file": self._load_config,
                "cfg_from_list": _apply_set_flag,
                "log_config_to_file": lambda interpreter, call: None,
                "build_scheduler": self._assume_scheduler,
                "cfg": Made(make_config),
            },
            is_enough=lambda event: finds_checkpoints and event.kind in ("resume", "step"),
        )

    def _load_config(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `cfg_from_yaml_file(cfg_file, config)` in a trace, and return the config.

        Its keys become inputs, which lrviz answers from the merged file. A script's second
        config file is not known.
        """
        path = call.get(0, "cfg_file")
        config = call.get(1, "config")
        is_launch_config = not self._configs or getattr(path, "name", "") == "cfg_file"
        if type(config) is not Section or not is_launch_config:
            return call_unseen(interpreter, Foreign("cfg_from_yaml_file", interpreter.place), call)
        if config.path is None:
            self._load_into(interpreter, config)
        return config

    def _load_into(self, interpreter: Interpreter, config: Section) -> None:
        """Make a traced object the launch's config, whose keys are then read as inputs."""
        config.path = ()
        for name in list(config.entries):
            # The file replaces what the script has set before.
            fetch_key(interpreter, config, name)
            config.fetched[name] = config.entries[name]
        self._configs.append((interpreter, config))

    def _assume_scheduler(self, interpreter: Interpreter, call: Call) -> Any:
        """Stand in for upstream's `build_scheduler` in a trace, and record the sizes it is given.

        Return what that does: a scheduler, which is opaque here, and no warm-up scheduler.
        """
        per_epoch = call.get(1, "total_iters_each_epoch")
        epochs = call.get(2, "total_epochs")
        interpreter.record(
            "stock scheduler", [to_plain(interpreter, per_epoch), to_plain(interpreter, epochs)]
        )
        return Foreign(
            "Scheduler()",
            interpreter.place,
            interpreter.frame.module,
            Call((), {}, interpreter.place),
        ), None


def _make_library_models(finds_checkpoints: bool) -> dict[str, Model]:
    """Make the functions that stand in for calls of glob, torch and pcdet in a trace, by name.

    `finds_checkpoints` makes every glob return some files, and not an empty list.
    """

    def search(interpreter: Interpreter, call: Call) -> Any:
        """Stand in for `glob.glob`, and record its pattern."""
        pattern = call.get(0, "pathname")
        interpreter.record("search", to_plain(interpreter, pattern))
        return (
            interpreter.unknown("the checkpoints")
            if finds_checkpoints
            else interpreter.new_list(())
        )

    return {
        "glob.glob": search,
        "torch.cuda.device_count": lambda interpreter, call: Input("visible_gpus"),
        "torch.distributed.get_world_size": lambda interpreter, call: Input("gpus"),
        "torch.distributed.is_initialized": lambda interpreter, call: apply(
            interpreter, operator.gt, Input("gpus"), 1
        ),
        "torch.distributed.get_rank": lambda interpreter, call: 0,
        "torch.distributed.is_available": lambda interpreter, call: True,
        "torch.cuda.is_available": lambda interpreter, call: True,
        ".load_params_with_optimizer": _load_checkpoint,
    }


def name_word(position: int) -> str:
    """Return the name of the trace's input that stands for a word of the command line."""
    return f"word {position}"


def _mark_input_words(words: tuple[str | None, ...]) -> list[str | OpenWord]:
    """Replace each None among a command's words by a placeholder, which a trace takes as input."""
    return [
        OpenWord(name_word(position)) if word is None else word
        for position, word in enumerate(words)
    ]


def _imports_other_builder(node: ast.AST) -> TypeGuard[ast.ImportFrom]:
    """Tell whether a node imports build_scheduler from outside upstream's `optimization`."""
    if not isinstance(node, ast.ImportFrom) or "optimization" in str(node.module).split("."):
        return False
    return any(alias.name == "build_scheduler" for alias in node.names)


def _list_projects(root: Path) -> list[Path]:
    """List the checkout, and the other installable projects of a repository that has several."""
    is_subproject = (root / "setup.py").is_file() and (root.parent / "README.md").is_file()
    others = sorted(root.parent.glob("*/setup.py")) if is_subproject else []
    return [root, *(file.parent for file in others if not (file.parent / "tools").is_dir())]


def _get_stem(path: str) -> str:
    return PurePath(path).stem


def _list_edits(interpreter: Interpreter, config: Section) -> list[KeyWrite]:
    """List the keys that a traced script has set in its config. The values may still be terms."""
    edits = []
    for key, value in find_edits(interpreter, config):
        *section_names, name = key.path
        section = config
        for section_name in section_names:
            section = section.entries[section_name]
        place = section.set_at.get(name)
        edits.append(
            KeyWrite(str(key), value if value is MISSING else to_plain(interpreter, value), place)
        )
    return edits


def _apply_set_flag(interpreter: Interpreter, call: Call) -> None:
    """Stand in for `cfg_from_list(cfg_list, config)`, which applies --set, in a trace.

    The config that lrviz has loaded holds those values already. So each key is put back to its
    loaded value, which undoes what the script has set so far.
    """
    words = list_items(interpreter, call.get(0, "cfg_list"))
    if not isinstance(words, tuple):
        return
    for dotted_key in words[::2]:
        section = call.get(1, "config")
        *section_names, name = str(interpreter.decide(dotted_key)).split(".")
        for section_name in section_names:
            section = section.entries.get(section_name) if isinstance(section, Section) else None
        if isinstance(section, Section) and section.fetched.get(name, MISSING) is not MISSING:
            interpreter.store(section, name, section.fetched[name])


def _load_checkpoint(interpreter: Interpreter, call: Call) -> Any:
    """Stand in for `load_params_with_optimizer` in a trace. Return the saved iteration and epochs.

    The optimizer gets its saved rates back. The event tells whether the call is inside a `try`.
    """
    interpreter.record("resume", interpreter.open_tries > 0)
    for optimizer in find_optimizers((*call.arguments[1:], *call.keywords.values())):
        group = get_item(interpreter, get_attribute(interpreter, optimizer, "param_groups"), 0)
        first_rate = apply(
            interpreter, operator.mul, get_item(interpreter, group, "lr"), Input("saved_rate_ratio")
        )
        set_item(interpreter, group, "initial_lr", first_rate)
        set_item(interpreter, group, "lr", Input("saved_rate"))
    return Input("saved_iteration"), Input("saved_epochs")


@remember
def _get_trace_cache(invocation: OpenPcdetInvocation) -> list[TracedScript]:
    """Return the list of the traces so far of one invocation. It is the same list at each call."""
    return []


def follow(invocation: OpenPcdetInvocation, inputs: LaunchInputs) -> TracedScript:
    """Trace a script, or reuse an earlier trace that takes the same branches under these inputs.

    Raise LrvizError if the script is not valid Python.
    """
    cache = _get_trace_cache(invocation)
    for followed in cache:
        if followed.trace.holds_for(inputs.read):
            return followed
    followed = TracedScript(invocation, inputs)
    cache.append(followed)
    return followed


def find_loaded_config(script: str, words: tuple[str, ...]) -> str | None:
    """Find the file that a script, started with these words, hands to cfg_from_yaml_file."""

    def record_path(interpreter: Interpreter, call: Call) -> None:
        """Stand in for `cfg_from_yaml_file` in a trace, and record the path that it is given."""
        interpreter.record("config", to_plain(interpreter, call.get(0, "cfg_file")))

    world = World(
        words=words,
        variables=os.environ,
        replacements={"cfg_from_yaml_file": record_path},
        fallbacks={"cfg_from_yaml_file": record_path},
        is_enough=lambda event: event.kind == "config",
    )
    loaded = [event.value for event in trace(read_source(script), world).find("config")]
    return str(loaded[0]) if loaded and isinstance(loaded[0], str | PurePath) else None
