"""Where the training script looks for its checkpoint, and what else it does before it trains."""

import ast
import glob
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lrviz.config import Document, Node
from lrviz.trainers.common import Launch
from lrviz.trainers.openpcdet.code.versions import (
    NEWEST,
    StartedPcdetScript,
    is_checkout,
    parse_version,
)
from lrviz.workspace import syntax
from lrviz.workspace.checkout import checkout_at, find_checkout_around, read_script_text
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.installed import list_search_path

_OWN_LOADING = ("weights_only", "add_safe_globals", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")


class ResumeHabits(NamedTuple):
    """How a training script finds and loads a checkpoint."""

    resumes_unasked: bool  # it looks into its output folder, even without --ckpt
    pattern: Path | None  # of the checkpoints that it resumes from, if lrviz can follow the script
    usual_pattern: Path | None  # had the config been named in the usual way, as cfgs/…
    tries_older: Callable[[], bool]  # when the newest does not load; else it crashes
    plain_load: bool  # it leaves weights_only to torch
    overrides: Mapping[str, Any] = {}  # the keys of the data that it sets itself
    assigned_keys: Sequence[str] = ()  # all that it sets, even to a value that is not known


def start_script(command: Command, flags: Flags, config: Document) -> StartedPcdetScript:
    """Record how a command starts its training script, with misspelled flags corrected."""
    return StartedPcdetScript(
        path=str(command.program),
        root=_find_repository(command, config),
        words=tuple(map(str, command.with_renamed_flags(flags.misspelled).arguments)),
        variables=tuple(command.variables.items()),
        cfg_file=config.source.name,
    )


def read_script(
    started: StartedPcdetScript, flags: Flags, config: Node, launch: Launch
) -> ResumeHabits:
    """Find out how a script resumes, by following its code or else by assuming upstream's."""
    checkout = checkout_at(started.root) if is_checkout(started.root) else None
    plain_load = not (checkout and any(map(checkout.names, _OWN_LOADING)))
    if flags.is_stock:
        return _assume_stock(started, flags.values["extra_tag"], config, launch, plain_load)
    from lrviz.trainers.openpcdet.code.following import follow
    from lrviz.trainers.openpcdet.code.scripts import describe_start

    invocation, inputs = describe_start(started, config, launch)
    followed = follow(invocation, inputs)
    patterns = followed.list_searches(inputs)
    pattern = None
    usual_pattern = None
    # A script of several stages has a folder for each, and its own rules on which to go on from.
    # So the first pattern counts only if the others are known to match nothing.
    if patterns and all(other and not glob.glob(other) for other in patterns[1:]):
        pattern = patterns[0]
        usual_values = {**inputs.values, "cfg_file": os.path.relpath(started.cfg_file)}
        usual_pattern = followed.list_searches(inputs._replace(values=usual_values))[0]

    def tries_older() -> bool:
        """Tell whether the script loads inside a `try`. It is lazy, as it traces again."""
        loads = follow(invocation._replace(finds_checkpoints=True), inputs).trace.find("resume")
        return any(event.value for event in loads)

    edits = followed.solve_edits(inputs)
    data_overrides = {}
    for edit in edits:
        if edit.key.startswith("DATA_CONFIG.") and edit.is_known:
            is_path = isinstance(edit.value, PurePath)
            data_overrides[edit.key] = str(edit.value) if is_path else edit.value
    return ResumeHabits(
        resumes_unasked=bool(patterns or followed.trace.find("resume")),
        pattern=_make_relative(pattern, started.root),
        usual_pattern=_make_relative(usual_pattern, started.root),
        tries_older=tries_older,
        plain_load=plain_load,
        overrides=data_overrides,
        assigned_keys=[edit.key for edit in edits],
    )


def _make_relative(pattern: str | None, root: Path) -> Path | None:
    """Make a path inside the checkout `root` relative to the working folder, as a user types it."""
    if pattern is None:
        return None
    return Path(os.path.relpath(pattern) if Path(pattern).is_relative_to(root) else pattern)


def _assume_stock(
    started: StartedPcdetScript, tag: str, config: Node, launch: Launch, plain_load: bool
) -> ResumeHabits:
    """Describe how upstream's train.py resumes. `tag` is the value of --extra_tag."""
    version = parse_version(launch.trainer_version.value) if launch.trainer_version else NEWEST
    # One commit brought latest_model.pth and the falling back.
    tries_older = version.resumes_mid_epoch
    file_pattern = "*.pth" if tries_older else "*checkpoint_epoch_*.pth"

    def find_pattern(cfg_file: str) -> Path:
        """Return the glob pattern of the checkpoints, for this spelling of the config's path."""
        inner_folders = cfg_file.split("/")[1:-1]  # the trainer takes the first one for cfgs/
        # --set can replace these two.
        group = config.get("EXP_GROUP_PATH", "/".join(inner_folders))
        name = config.get("TAG", Path(cfg_file).stem)
        output = Path(os.path.relpath(started.root), "output", str(group), str(name), tag)
        return output / "ckpt" / file_pattern

    return ResumeHabits(
        resumes_unasked=True,
        pattern=find_pattern(started.cfg_file),
        usual_pattern=find_pattern(os.path.relpath(started.cfg_file)),
        tries_older=lambda: tries_older,
        plain_load=plain_load,
    )


def find_default_config(command: Command) -> str | None:
    """Find the config that a script loads when its command names none."""
    if "cfg_from_yaml_file" not in read_script_text(command.program):
        return None
    from lrviz.trainers.openpcdet.code.following import find_loaded_config

    return find_loaded_config(str(command.program), tuple(map(str, command.arguments)))


def uses_start_epoch(command: Command) -> bool:
    """Tell whether a command's script reads the value of --start_epoch.

    The stock script only overwrites it, for the evaluation that follows.
    """
    for node in syntax.nodes_in(syntax.parse_statements(checkout_at(Path()), command.program)):
        match node:
            case ast.Attribute(attr="start_epoch", ctx=ast.Load()):
                return True
    return False


def evaluates_after_training(command: Command) -> bool:
    """Tell whether the script ends in the stock evaluation, under no condition."""
    script = syntax.parse_statements(checkout_at(Path()), command.program)
    main = syntax.index_definitions(script).get("main")
    for statement in main.body if main else script:
        match statement:
            case ast.Expr(ast.Call(ast.Name("repeat_eval_ckpt"))):
                return True
    return False


def _find_repository(command: Command, config: Document) -> Path:
    """Find the trainer's cfg.ROOT_DIR: the folder that holds the pcdet which the script imports.

    If no pcdet is at hand, guess the checkout around the script, or the folder above tools/.
    """
    above_workdir = command.folder.parent
    import_folders = list(list_search_path(command))
    if Path(command.program).with_name("_init_path.py").is_file():
        import_folders.insert(0, above_workdir)  # that module puts ../ first on sys.path
    for folder in import_folders:
        if (folder / "pcdet/config.py").is_file():
            return folder.resolve()
    script = Path(os.path.abspath(command.program))
    if checkout := find_checkout_around(script, is_checkout):
        return checkout.root
    for path in (script, config.source.path or above_workdir):
        for folder in path.parents:
            if folder.name == "tools":
                return folder.parent
    return above_workdir
