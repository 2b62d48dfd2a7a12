"""Follows an OpenPCDet script with the script reader. One trace serves all configs that fit it."""

import ast
import operator
import os
from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeGuard

from lrviz.config import Node, read_source
from lrviz.trainers.common.code.loop import Gap, TrainingLoop, find_loop, name_keys
from lrviz.workspace import syntax
from lrviz.workspace.memory import remembered
from lrviz.workspace.tracing.attributes import get_attribute
from lrviz.workspace.tracing.calls import call_unseen
from lrviz.workspace.tracing.containers import get_item, set_item
from lrviz.workspace.tracing.interpreter import Interpreter, Made, Model, World, find_optimizers
from lrviz.workspace.tracing.objects import MISSING, Call, Foreign, Section
from lrviz.workspace.tracing.sections import Key, fetch_key, find_edits, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Input, OpenWord, Place, Term, terms_in
from lrviz.workspace.tracing.tracer import trace
from lrviz.workspace.tracing.values import apply, list_items, plain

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
    keys: Mapping[str, int] = {}  # that an option of lrviz replaces

    def read(self, name: Hashable) -> Any:
        if not isinstance(name, Key):
            return self.values[str(name)]
        if self.keys and str(name) in self.keys:
            return self.keys[str(name)] if name.asks == "value" else "value"
        return read_key(self.config, name)


class KeyWrite(NamedTuple):
    """A key of the config that the script sets."""

    key: str
    value: Any  # a Gap if it is not known
    place: Place | None

    @property
    def is_known(self) -> bool:
        return not isinstance(self.value, Gap)


class Followed:
    """What one trace shows of a script."""

    def __init__(self, start: OpenPcdetInvocation, inputs: LaunchInputs):
        self._configs: list[tuple[Interpreter, Section]] = []
        self.trace = trace(read_source(start.script), self._make_world(start, inputs))
        self._edits = [edit for run, config in self._configs for edit in _list_edits(run, config)]
        self._loops: dict[str | None, TrainingLoop | Gap | None] = {}
        self.results: dict[Hashable, Any] = {}  # for callers, by the values of the inputs

    def find_loop(self, section: str | None) -> TrainingLoop | Gap | None:
        """Find the loop of the optimizer that this section of the config describes."""
        if section not in self._loops:
            self._loops[section] = find_loop(self.trace, f"{section}.LR")
        return self._loops[section]

    @cached_property
    def lost_builder(self) -> Gap | None:
        """Find the import of a build_scheduler that is not at hand, and is not upstream's."""
        programs = (each.place.program for each in self.trace.find("stock scheduler") if each.place)
        for program in programs:
            for node in syntax.nodes_in(program.body):
                if _imports_other_builder(node):
                    sentence = f"lrviz cannot find {node.module}, which builds the scheduler"
                    return Gap.at(Place(program, node), sentence)
        return None

    @cached_property
    def touched_keys(self) -> list[str]:
        """The keys that the script looks at, be they there or not."""
        asked = terms_in(*(term for term, _ in self.trace.decisions))
        names = (term.name for term in asked if isinstance(term, Input))
        return name_keys(names)

    def solve_edits(self, inputs: LaunchInputs) -> list[KeyWrite]:
        solver = Solver(inputs.read)
        solved = []
        for key, term, place in self._edits:
            value = solver.solve(term)
            if isinstance(value, Term) or value is MISSING:
                value = Gap.of(value, key, place)
            solved.append(KeyWrite(key, value, place))
        return solved

    def list_searches(self, inputs: LaunchInputs) -> list[str | None]:
        """List the patterns by which it looks for checkpoints to resume. None is not known."""
        solver = Solver(inputs.read)
        patterns = []
        for event in self.trace.find("search"):
            pattern = solver.solve(event.value)
            known = None if isinstance(pattern, Term) else str(pattern)
            if not event.loops and (known is None or ".pth" in known):
                patterns.append(known)
        return list(dict.fromkeys(patterns))

    def _make_world(self, start: OpenPcdetInvocation, inputs: LaunchInputs) -> World:
        def search(run: Interpreter, call: Call) -> Any:
            pattern = call.get(0, "pathname")
            run.record("search", plain(run, pattern))
            return run.unknown("the checkpoints") if start.finds_checkpoints else run.new_list(())

        def make_config(run: Interpreter) -> Section:
            config = run.new(Section(None))
            tag = apply(run, _stem, Input("cfg_file"))
            config.entries |= {"ROOT_DIR": PurePath(start.root), "LOCAL_RANK": 0, "TAG": tag}
            self._load_into(run, config)
            return config

        models: dict[str, Model] = {
            "glob.glob": search,
            "torch.cuda.device_count": lambda run, call: Input("visible_gpus"),
            "torch.distributed.get_world_size": lambda run, call: Input("gpus"),
            "torch.distributed.is_initialized": lambda run, call: apply(
                run, operator.gt, Input("gpus"), 1
            ),
            "torch.distributed.get_rank": lambda run, call: 0,
            "torch.distributed.is_available": lambda run, call: True,
            "torch.cuda.is_available": lambda run, call: True,
            ".load_params_with_optimizer": _resume,
        }
        projects = _list_projects(start.root)
        return World(
            words=None if start.words is None else _open_words(start.words),
            flags={**dict(start.flags), **{name: Input(name) for name in start.inputs}},
            variables={**_RANKS, **dict(start.variables)},
            search_path=[Path(), *(Path(os.path.relpath(each)) for each in projects)],
            read_input=inputs.read,
            models=models,
            constants={"torch.__version__": start.torch},
            replacements={
                "OptimWrapper": _WRAPPER,
                "cfg_from_yaml_file": self._load_config,
                "cfg_from_list": _set_keys,
            },
            fallbacks={
                **{name: f"{_STAND_INS}.{name}" for name in _FALLBACKS},
                "OptimWrapper": _WRAPPER,
                "cfg_from_yaml_file": self._load_config,
                "cfg_from_list": _set_keys,
                "log_config_to_file": lambda run, call: None,
                "build_scheduler": self._assume_scheduler,
                "cfg": Made(make_config),
            },
            is_enough=lambda event: start.finds_checkpoints and event.kind in ("resume", "step"),
        )

    def _load_config(self, run: Interpreter, call: Call) -> Any:
        """lrviz has merged the file with its bases and with --set, so the keys come from there."""
        path, config = call.get(0, "cfg_file"), call.get(1, "config")
        is_ours = not self._configs or getattr(path, "name", "") == "cfg_file"
        if type(config) is not Section or not is_ours:
            return call_unseen(run, Foreign("cfg_from_yaml_file", run.place), call)
        if config.path is None:
            self._load_into(run, config)
        return config

    def _load_into(self, run: Interpreter, config: Section) -> None:
        config.path = ()
        for name in list(config.entries):
            # The file replaces what the script has set before.
            fetch_key(run, config, name)
            config.fetched[name] = config.entries[name]
        self._configs.append((run, config))

    def _assume_scheduler(self, run: Interpreter, call: Call) -> Any:
        """Stands for upstream's build_scheduler, where the checkout has none."""
        sizes = call.get(1, "total_iters_each_epoch"), call.get(2, "total_epochs")
        run.record("stock scheduler", [plain(run, size) for size in sizes])
        return Foreign("Scheduler()", run.place, run.frame.module, Call((), {}, run.place)), None


def name_word(position: int) -> str:
    """Give the name of the input that stands for a word of the command line."""
    return f"word {position}"


def _open_words(words: tuple[str | None, ...]) -> list[str | OpenWord]:
    return [OpenWord(name_word(at)) if word is None else word for at, word in enumerate(words)]


def _imports_other_builder(node: ast.AST) -> TypeGuard[ast.ImportFrom]:
    if not isinstance(node, ast.ImportFrom) or "optimization" in str(node.module).split("."):
        return False
    return any(alias.name == "build_scheduler" for alias in node.names)


def _list_projects(root: Path) -> list[Path]:
    """List the checkout, and the other installable projects of a repository that has several."""
    is_part = (root / "setup.py").is_file() and (root.parent / "README.md").is_file()
    others = sorted(root.parent.glob("*/setup.py")) if is_part else []
    return [root, *(file.parent for file in others if not (file.parent / "tools").is_dir())]


def _stem(path: str) -> str:
    return PurePath(path).stem


def _list_edits(run: Interpreter, config: Section) -> list[KeyWrite]:
    edits = []
    for key, value in find_edits(run, config):
        owner = config
        for name in key.path[:-1]:
            owner = owner.entries[name]
        place = owner.set_at.get(key.path[-1])
        edits.append(KeyWrite(str(key), value if value is MISSING else plain(run, value), place))
    return edits


def _set_keys(run: Interpreter, call: Call) -> None:
    """The config already has the values of --set. They replace what the script has set so far."""
    words = list_items(run, call.get(0, "cfg_list"))
    for dotted in words[::2] if isinstance(words, tuple) else ():
        section = call.get(1, "config")
        *above, name = str(run.decide(dotted)).split(".")
        for part in above:
            section = section.entries.get(part) if isinstance(section, Section) else None
        if isinstance(section, Section) and section.fetched.get(name, MISSING) is not MISSING:
            run.store(section, name, section.fetched[name])


def _resume(run: Interpreter, call: Call) -> Any:
    """`load_params_with_optimizer` puts the optimizer's state back, and gives the progress."""
    run.record("resume", run.open_tries > 0)
    for optimizer in find_optimizers((*call.arguments[1:], *call.keywords.values())):
        group = get_item(run, get_attribute(run, optimizer, "param_groups"), 0)
        first_rate = apply(run, operator.mul, get_item(run, group, "lr"), Input("saved_rate_ratio"))
        set_item(run, group, "initial_lr", first_rate)
        set_item(run, group, "lr", Input("saved_rate"))
    return Input("saved_iteration"), Input("saved_epochs")


@remembered
def _list_followed(start: OpenPcdetInvocation) -> list[Followed]:
    return []


def follow(start: OpenPcdetInvocation, inputs: LaunchInputs) -> Followed:
    """Raises LrvizError if the script is not valid Python."""
    known = _list_followed(start)
    found = next((each for each in known if each.trace.holds_for(inputs.read)), None)
    if found is None:
        found = Followed(start, inputs)
        known.append(found)
    return found


def find_loaded_config(script: str, words: tuple[str, ...]) -> str | None:
    """Find the file that a script hands to cfg_from_yaml_file."""

    def note(run: Interpreter, call: Call) -> None:
        run.record("config", plain(run, call.get(0, "cfg_file")))

    world = World(
        words=words,
        variables=os.environ,
        replacements={"cfg_from_yaml_file": note},
        fallbacks={"cfg_from_yaml_file": note},
        is_enough=lambda event: event.kind == "config",
    )
    loaded = [event.value for event in trace(read_source(script), world).find("config")]
    return str(loaded[0]) if loaded and isinstance(loaded[0], str | PurePath) else None
