"""Where the training script looks for its checkpoint. Forks differ, so their lines are read."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Document
from lrviz.trainers.common import Launch
from lrviz.trainers.openpcdet.code.versions import NEWEST, is_checkout, version_named
from lrviz.workspace.checkout import checkout_at, script_code, script_text
from lrviz.workspace.command import Command
from lrviz.workspace.flags import Flags
from lrviz.workspace.installed import search_path

_STOCK = """
output_dir = cfg.ROOT_DIR / 'output' / cfg.EXP_GROUP_PATH / cfg.TAG / args.extra_tag
ckpt_list = glob.glob(str(output_dir / 'ckpt' / '{}'))
"""
_SEARCH = re.compile(r"(?m)^\s*ckpt_list *= *glob\.glob\((.*)\)\s*$")
_ANY_SEARCH = re.compile(r"(?m)= *glob\.glob\((.*\.pth.*)\)\s*$")
_DATA_PATH = re.compile(r"(?m)^ {4}cfg\.DATA_CONFIG\.DATA_PATH *= *(.+)")
_ASSIGNED_KEY = re.compile(r"(?m)^\s*cfg\.([\w.]+) *[-+*/]?=(?!=)")
_CONSTANT = re.compile(r"""f?(?:'([^']*)'|"([^"]*)")""")
_OWN_LOADING = ("weights_only", "add_safe_globals", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")


class Script(NamedTuple):
    resumes_unasked: bool
    pattern: Path | None  # of the checkpoints that it resumes from, if lrviz can follow the script
    usual_pattern: Path | None  # had the config been named in the usual way, as cfgs/…
    tries_older: bool  # when the newest does not load; else it crashes
    plain_load: bool  # it leaves weights_only to torch
    overrides: Mapping[str, str]  # the keys that it sets itself
    assigned_keys: Sequence[str]  # all that it may set, even to a value that lrviz cannot follow


def read_script(
    command: Command, flags: Flags, config: Document, overrides: Mapping[str, Any], given: Launch
) -> Script:
    root = _repository(command, config)
    if not flags.is_stock:
        text = script_code(command.program)
        tries_older = "while len(ckpt_list)" in text
    else:
        named = given.trainer_version
        # One commit brought latest_model.pth and the falling back.
        tries_older = (version_named(named.value) if named else NEWEST).resumes_mid_epoch
        text = _STOCK.format("*.pth" if tries_older else "*checkpoint_epoch_*.pth")
    typed = flags.values["cfg_file"]
    known = {
        "cfg.ROOT_DIR": os.path.relpath(root),
        "cfg.TAG": Path(typed).stem,
        **{f"cfg.{name}": value for name, value in overrides.items()},
        **{f"args.{name}": value for name, value in flags.values.items()},
    }
    known, usual = (
        {"cfg.EXP_GROUP_PATH": "/".join(spelling.split("/")[1:-1]), **known}
        for spelling in (typed, os.path.relpath(typed))
    )
    search, data = _SEARCH.search(text), _DATA_PATH.search(text)
    # A script of several stages has a folder for each, and its own rules on which to go on from.
    folders = [_path(each, text, known) for each in dict.fromkeys(_ANY_SEARCH.findall(text))]
    if folders[1:] and any(not folder or glob.glob(str(folder)) for folder in folders):
        search = None
    data_path = _path(data[1], text, known) if data else None
    checkout = checkout_at(root) if is_checkout(root) else None
    return Script(
        resumes_unasked="glob" in text.replace("import glob", ""),
        pattern=_path(search[1], text, known) if search else None,
        usual_pattern=_path(search[1], text, usual) if search else None,
        tries_older=tries_older,
        plain_load=not (checkout and any(map(checkout.names, _OWN_LOADING))),
        overrides={"DATA_CONFIG.DATA_PATH": str(data_path)} if data_path else {},
        assigned_keys=_ASSIGNED_KEY.findall(text),
    )


def uses_start_epoch(command: Command) -> bool:
    """The stock script only overwrites the flag, for the evaluation that follows."""
    return bool(re.search(r"args\.start_epoch(?! *=[^=])", script_text(command.program)))


def _repository(command: Command, config: Document) -> Path:
    """cfg.ROOT_DIR: the folder of the pcdet that is imported."""
    above = command.folder.parent
    first = [above] if Path(command.program).with_name("_init_path.py").is_file() else []
    for folder in (*first, *search_path(command)):
        if (folder / "pcdet/config.py").is_file():
            return folder.resolve()
    places = (Path(os.path.abspath(command.program)), config.source.path or above)
    folders = (folder for place in places for folder in place.parents)
    return next((folder.parent for folder in folders if folder.name == "tools"), above)


def _path(written: str, text: str, known: Mapping[str, Any], depth: int = 0) -> Path | None:
    """The value of an expression that joins names and texts with slashes."""
    parts: list[Path | str | None] = []
    bare = re.sub(r"\b(?:str|Path)\(|\.resolve\(|\)", "", written)
    for term in re.findall(r"""(?:'[^']*'|"[^"]*"|[^/])+""", bare):
        term = term.strip()
        assigned = re.search(rf"(?m)^\s*{re.escape(term)} *= *(.+)", text)
        if _CONSTANT.fullmatch(term):
            filled = re.sub(r"\{(.*?)\}", lambda name: str(known.get(name[1], "{")), term)
            parts.append(None if "{" in filled else filled.removeprefix("f")[1:-1])
        elif isinstance(known.get(term), str) and not (assigned and term == "cfg.ROOT_DIR"):
            parts.append(known[term])
        elif assigned and depth < limits.NESTING // 8:
            parts.append(_path(assigned[1], text, known, depth + 1))
        else:
            parts.append(None)
        if parts[-1] is None:
            return None
    return Path(*filter(None, parts))
