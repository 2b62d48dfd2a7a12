"""The commands that change the shell itself, and the few programs whose output is known."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tree_sitter import Node

from lrviz import limits
from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.workspace.command import Word, has_unknown
from lrviz.workspace.environments import activate, activate_folder
from lrviz.workspace.shell.arithmetic import as_whole
from lrviz.workspace.shell.conditions import test_words
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.state import Leave, Shell, Success

Builtin = Callable[[Shell, Node, Sequence[Word]], Success]
# They set up a login, and what they export is in the environment already.
_LOGIN_FILES = re.compile(r"^/etc/|(^|/)(\.\w*(rc|profile)|conda\.sh|mamba\.sh|modules\.sh)$")


def _cd(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    names = [word for word in words[1:] if word not in ("-P", "-L", "--")]
    typed = names[0] if names else "~"
    name = {"-": shell.variables.get("OLDPWD"), "~": shell.variables.get("HOME")}.get(typed, typed)
    folder = Path(os.path.normpath(shell.folder / str(name or ".")))
    if not (has_unknown(str(folder)) or os.path.isdir(folder)):
        if not (shell.log.started or shell.log.changed_files):
            return False
        folder = Path("/", shell.unknown(node, "a folder that is not there yet"))
    if words[0] == "pushd":
        shell.folders = (*shell.folders, shell.folder)
    _move(shell, folder)
    return True


def _popd(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    if shell.folders:
        _move(shell, shell.folders[-1])
        shell.folders = shell.folders[:-1]
    return True


def _move(shell: Shell, folder: Path) -> None:
    shell.variables |= {"OLDPWD": str(shell.folder), "PWD": str(folder)}
    shell.folder = folder


def _shift(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    number = as_whole(words[1]) if words[1:] else 1
    if number is None or shell.has_loose_arguments:
        shell.arguments = (shell.unknown(node, "this shift"),)
        shell.has_loose_arguments = True
        return None
    if not 0 <= number <= len(shell.arguments):
        return False
    shell.arguments = shell.arguments[number:]
    return True


def _set(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    rest = list(words[1:])
    while rest and rest[0] != "--" and rest[0].startswith(("-", "+")):
        option = rest.pop(0)
        letters = set(option[1:])
        if "o" in letters and rest:
            letters |= {{"errexit": "e", "nounset": "u", "allexport": "a"}.get(rest.pop(0), "")}
        shell.options = shell.options | letters if option[0] == "-" else shell.options - letters
    if rest:
        shell.take_arguments(rest[1:] if rest[0] == "--" else rest)
    return True


def _leave(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    number = as_whole(words[1]) if words[1:] else None
    if words[0] in ("break", "continue"):
        raise Leave(words[0], shell.script.span(node), levels=number or 1)
    raise Leave(words[0], shell.script.span(node), None if number is None else number == 0)


def _source(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    if words[0] == "source" and shell.log.is_dash:
        return False  # it has no such command
    name = words[1] if words[1:] else ""
    path = shell.folder / name
    if os.path.basename(name) == "activate":
        environment = shell.environment()
        if words[2:] or "/" not in name:
            return _take(
                shell, activate(environment, words[2] if words[2:] else "base", shell.folder)
            )
        return _take(shell, activate_folder(environment, path.parent.parent))
    if _LOGIN_FILES.search(name):
        return True
    if has_unknown(str(path)):
        raise LrvizError(
            "lrviz cannot tell which file this line reads", span=shell.script.span(node)
        )
    if not os.path.isfile(path):
        return False
    outer = shell.script, shell.arguments
    shell.script = ShellScript(read_source(os.path.relpath(path)))
    shell.arguments = tuple(words[2:]) or shell.arguments
    try:
        return shell.run(shell, shell.script.root)
    except Leave as leave:
        if leave.kind != "return":
            raise
        return leave.status
    finally:
        shell.script = outer[0]
        shell.arguments = outer[1] if words[2:] else shell.arguments


def _take(shell: Shell, changes: dict[str, str]) -> Success:
    shell.variables |= changes
    shell.exported |= changes.keys()
    return True


def _read(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """`read` and `getopts` set variables to what lrviz does not follow."""
    for name in (*filter(str.isidentifier, words[1:]), "OPTARG", "OPTIND", "REPLY"):
        shell.set(name, shell.unknown(node, words[0]))
    return None


def _printing(compute: Callable[[Shell, list[str]], str | None]) -> Builtin:
    def builtin(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
        arguments: list[str] = [word for word in words[1:] if word != "--"]
        is_known = words[0] == "echo" or not any(map(has_unknown, arguments))
        text = compute(shell, arguments) if is_known else None
        shell.output.append(shell.unknown(node, words[0]) if text is None else text)
        return True

    return builtin


def _echo(shell: Shell, words: list[str]) -> str | None:
    if words[:1] == ["-n"]:
        return " ".join(words[1:])
    is_plain = not (words and re.fullmatch("-[neE]+", words[0])) and "\\" not in "".join(words)
    return " ".join(words) + "\n" if is_plain else None


def _dirname(shell: Shell, words: list[str]) -> str | None:
    if len(words) != 1 or words[0].startswith("-"):
        return None
    return (os.path.dirname(words[0].rstrip("/") or words[0]) or ".") + "\n"


def _basename(shell: Shell, words: list[str]) -> str | None:
    if len(words) not in (1, 2) or words[0].startswith("-"):
        return None
    name = os.path.basename(words[0].rstrip("/")) or words[0][:1]
    return (name.removesuffix(words[1] if words[1:] else "") or name) + "\n"


def _real_path(shell: Shell, words: list[str]) -> str | None:
    names = [word for word in words if word != "-f"]
    if len(names) != 1 or names[0].startswith("-"):
        return None
    return os.path.realpath(shell.folder / names[0]) + "\n"


def _seq(shell: Shell, words: list[str]) -> str | None:
    numbers = [number for number in map(as_whole, words) if number is not None]
    if not 0 < len(numbers) == len(words) <= 3:
        return None
    first = numbers[0] if numbers[1:] else 1
    step = numbers[1] if numbers[2:] else 1
    values = range(first, numbers[-1] + (1 if step > 0 else -1), step or 1)
    return (
        "".join(f"{value}\n" for value in values)
        if step and len(values) < limits.SHELL_STEPS
        else None
    )


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(("cd", "pushd"), _cd),
    "popd": _popd,
    "shift": _shift,
    "set": _set,
    **dict.fromkeys(("break", "continue", "return", "exit"), _leave),
    **dict.fromkeys(("source", "."), _source),
    **dict.fromkeys(("read", "getopts", "mapfile", "readarray"), _read),
    **dict.fromkeys((":", "true", "wait", "sleep", "trap", "ulimit", "umask"), lambda *_: True),
    "false": lambda *_: False,
    "test": lambda shell, node, words: test_words(shell, words[1:]),
    "echo": _printing(_echo),
    "pwd": _printing(lambda shell, words: f"{shell.folder}\n"),
    "dirname": _printing(_dirname),
    "basename": _printing(_basename),
    "realpath": _printing(_real_path),
    "readlink": _printing(lambda shell, words: _real_path(shell, words) if "-f" in words else None),
    "seq": _printing(_seq),
}


def switch_environment(shell: Shell, words: Sequence[Word]) -> bool:
    """Follow `conda activate` and `module load`. Tell whether the command was one of them."""
    if words[0] in ("conda", "mamba", "micromamba") and "activate" in words[1:2]:
        _take(shell, activate(shell.environment(), words[2] if words[2:] else "base", shell.folder))
    elif words[0] in ("module", "ml"):
        if re.search("(?i)python|conda|torch", " ".join(words)):
            _take(shell, activate_folder(shell.environment(), None))
    else:
        return False
    return True
