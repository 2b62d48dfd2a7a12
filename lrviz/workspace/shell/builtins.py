"""The commands that change the shell itself, and the few programs whose output is known.

Each takes the shell, the command's node and its expanded words, and returns whether it succeeds.
"""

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
from lrviz.workspace.shell.arithmetic import parse_integer
from lrviz.workspace.shell.conditions import evaluate_test
from lrviz.workspace.shell.parsing import ShellScript
from lrviz.workspace.shell.state import Shell, ShellJump, Success

Builtin = Callable[[Shell, Node, Sequence[Word]], Success]
# Gives what a program prints for its arguments, or None if that is not known.
_OutputPredictor = Callable[[Shell, list[str]], str | None]

# They set up a login, and what they export is in the environment already.
_LOGIN_FILES = re.compile(r"^/etc/|(^|/)(\.\w*(rc|profile)|conda\.sh|mamba\.sh|modules\.sh)$")
_LETTERS_OF_OPTIONS = {"errexit": "e", "nounset": "u", "allexport": "a"}


def _run_cd(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Follow `cd` or `pushd`. It fails for an absent folder, unless the script may have made it."""
    operands = [word for word in words[1:] if word not in ("-P", "-L", "--")]
    operand = operands[0] if operands else "~"
    shorthands = {"-": shell.variables.get("OLDPWD"), "~": shell.variables.get("HOME")}
    target = shorthands.get(operand, operand) or "."
    folder = Path(os.path.normpath(shell.folder / str(target)))
    if not (has_unknown(str(folder)) or os.path.isdir(folder)):
        if not shell.record.may_have_made_files:
            return False
        folder = Path("/", shell.mark_unknown(node, "a folder that is not there yet"))
    if words[0] == "pushd":
        shell.folder_stack = (*shell.folder_stack, shell.folder)
    _change_folder(shell, folder)
    return True


def _run_popd(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Go back to the folder that the last `pushd` has left, if there is one."""
    if shell.folder_stack:
        _change_folder(shell, shell.folder_stack[-1])
        shell.folder_stack = shell.folder_stack[:-1]
    return True


def _change_folder(shell: Shell, folder: Path) -> None:
    shell.variables |= {"OLDPWD": str(shell.folder), "PWD": str(folder)}
    shell.folder = folder


def _run_shift(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Follow `shift [N]`, which drops the first arguments. An unknown count makes all unknown."""
    count = parse_integer(words[1]) if len(words) > 1 else 1
    if count is None or shell.has_unknown_argument_count:
        shell.arguments = (shell.mark_unknown(node, "this shift"),)
        shell.has_unknown_argument_count = True
        return None
    if not 0 <= count <= len(shell.arguments):
        return False
    shell.arguments = shell.arguments[count:]
    return True


def _run_set(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Follow `set`: `-e` switches an option on, `+e` off, and further words replace $1, $2…."""
    rest = list(words[1:])
    while rest and rest[0] != "--" and rest[0].startswith(("-", "+")):
        option = rest.pop(0)
        letters = set(option[1:])
        if "o" in letters and rest:
            long_name = rest.pop(0)
            letters.add(_LETTERS_OF_OPTIONS.get(long_name, ""))
        if option.startswith("-"):
            shell.options |= letters
        else:
            shell.options -= letters
    if rest:
        shell.set_arguments(rest[1:] if rest[0] == "--" else rest)
    return True


def _run_jump(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Raise ShellJump for `break`, `continue`, `return` or `exit`, with its number if known."""
    keyword = words[0]
    number = parse_integer(words[1]) if len(words) > 1 else None
    span = shell.script.span(node)
    if keyword in ("break", "continue"):
        raise ShellJump(keyword, span, levels=number or 1)
    raise ShellJump(keyword, span, status=None if number is None else number == 0)


def _run_source(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Follow `source FILE` or `. FILE`: activate an environment, or read the file in this shell.

    Raises LrvizError if the file's path is not known.
    """
    if words[0] == "source" and shell.record.is_dash:
        return False  # it has no such command
    name = words[1] if len(words) > 1 else ""
    arguments = tuple(words[2:])
    path = shell.folder / name
    if os.path.basename(name) == "activate":
        if arguments or "/" not in name:
            _activate_conda(shell, arguments)
        else:  # a virtual environment's FOLDER/bin/activate
            _export_all(shell, activate_folder(shell.build_environment(), path.parent.parent))
        return True
    if _LOGIN_FILES.search(name):
        return True
    if has_unknown(str(path)):
        message = "lrviz cannot tell which file this line reads"
        raise LrvizError(message, span=shell.script.span(node))
    if not os.path.isfile(path):
        return False
    return _read_in_same_shell(shell, ShellScript(read_source(os.path.relpath(path))), arguments)


def _read_in_same_shell(shell: Shell, script: ShellScript, arguments: tuple[str, ...]) -> Success:
    """Follow a sourced script. If it is given arguments, they replace $1, $2… until it ends."""
    outer_script = shell.script
    outer_arguments = shell.arguments
    shell.script = script
    if arguments:
        shell.arguments = arguments
    try:
        return shell.run(shell, script.root)
    except ShellJump as jump:
        if jump.keyword != "return":
            raise
        return jump.status
    finally:
        shell.script = outer_script
        if arguments:
            shell.arguments = outer_arguments


def _activate_conda(shell: Shell, arguments: Sequence[str]) -> None:
    """Activate the conda environment that the first argument names, or else the base one."""
    name = arguments[0] if arguments else "base"
    _export_all(shell, activate(shell.build_environment(), name, shell.folder))


def _export_all(shell: Shell, variables: dict[str, str]) -> None:
    shell.variables |= variables
    shell.exported |= variables.keys()


def _run_read(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
    """Make unknown all variables that `read`, `getopts` or `mapfile` may set from their input."""
    for name in (*filter(str.isidentifier, words[1:]), "OPTARG", "OPTIND", "REPLY"):
        shell.set_variable(name, shell.mark_unknown(node, words[0]))
    return None


def _make_printing_builtin(predict: _OutputPredictor) -> Builtin:
    """Make a command that only prints what `predict` gives for its arguments, or else a mark."""

    def run(shell: Shell, node: Node, words: Sequence[Word]) -> Success:
        program = words[0]
        arguments: list[str] = [word for word in words[1:] if word != "--"]
        # echo passes marks on as they are. The other programs need to know their arguments.
        can_predict = program == "echo" or not any(map(has_unknown, arguments))
        text = predict(shell, arguments) if can_predict else None
        shell.output.append(shell.mark_unknown(node, program) if text is None else text)
        return True

    return run


def _predict_echo(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `echo` prints, or None for the options and escapes in which shells differ."""
    if arguments and arguments[0] == "-n":
        return " ".join(arguments[1:])
    has_options = bool(arguments and re.fullmatch("-[neE]+", arguments[0]))
    if has_options or "\\" in "".join(arguments):
        return None
    return " ".join(arguments) + "\n"


def _predict_pwd(shell: Shell, arguments: list[str]) -> str | None:
    return f"{shell.folder}\n"


def _predict_dirname(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `dirname PATH` prints, or None for any other use of it."""
    if len(arguments) != 1 or arguments[0].startswith("-"):
        return None
    path = arguments[0].rstrip("/") or arguments[0]
    return (os.path.dirname(path) or ".") + "\n"


def _predict_basename(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `basename PATH [SUFFIX]` prints, or None for any other use of it."""
    if len(arguments) not in (1, 2) or arguments[0].startswith("-"):
        return None
    path = arguments[0]
    suffix = arguments[1] if len(arguments) == 2 else ""
    name = os.path.basename(path.rstrip("/")) or path[:1]  # the name of / is /
    return (name.removesuffix(suffix) or name) + "\n"


def _predict_realpath(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `realpath PATH` prints, or None for any other use of it. A `-f` is ignored."""
    paths = [argument for argument in arguments if argument != "-f"]
    if len(paths) != 1 or paths[0].startswith("-"):
        return None
    return os.path.realpath(shell.folder / paths[0]) + "\n"


def _predict_readlink(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `readlink -f PATH` prints, or None for any other use of it."""
    return _predict_realpath(shell, arguments) if "-f" in arguments else None


def _predict_seq(shell: Shell, arguments: list[str]) -> str | None:
    """Return what `seq [FIRST [STEP]] LAST` prints, or None unless those are fitting integers."""
    numbers = [number for number in map(parse_integer, arguments) if number is not None]
    if len(numbers) != len(arguments) or not 1 <= len(numbers) <= 3:
        return None
    first = numbers[0] if len(numbers) > 1 else 1
    step = numbers[1] if len(numbers) == 3 else 1
    last = numbers[-1]
    if step == 0:
        return None
    values = range(first, last + (1 if step > 0 else -1), step)
    if len(values) >= limits.SHELL_STEPS:
        return None
    return "".join(f"{value}\n" for value in values)


BUILTINS: dict[str, Builtin] = {
    **dict.fromkeys(("cd", "pushd"), _run_cd),
    "popd": _run_popd,
    "shift": _run_shift,
    "set": _run_set,
    **dict.fromkeys(("break", "continue", "return", "exit"), _run_jump),
    **dict.fromkeys(("source", "."), _run_source),
    **dict.fromkeys(("read", "getopts", "mapfile", "readarray"), _run_read),
    **dict.fromkeys((":", "true", "wait", "sleep", "trap", "ulimit", "umask"), lambda *_: True),
    "false": lambda *_: False,
    "test": lambda shell, node, words: evaluate_test(shell, words[1:], is_extended=False),
    "echo": _make_printing_builtin(_predict_echo),
    "pwd": _make_printing_builtin(_predict_pwd),
    "dirname": _make_printing_builtin(_predict_dirname),
    "basename": _make_printing_builtin(_predict_basename),
    "realpath": _make_printing_builtin(_predict_realpath),
    "readlink": _make_printing_builtin(_predict_readlink),
    "seq": _make_printing_builtin(_predict_seq),
}


def switch_environment(shell: Shell, words: Sequence[Word]) -> bool:
    """Follow `conda activate` and `module load`. Tell whether the command was one of them."""
    program = words[0]
    if program in ("conda", "mamba", "micromamba") and len(words) > 1 and words[1] == "activate":
        _activate_conda(shell, words[2:])
        return True
    if program in ("module", "ml"):
        if re.search("(?i)python|conda|torch", " ".join(words)):
            # It brings a Python of its own, in a folder that lrviz does not know.
            _export_all(shell, activate_folder(shell.build_environment(), None))
        return True
    return False
