"""The stock launcher scripts. People edit them, so the file is read where it is there."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence

from lrviz.config import read_source
from lrviz.errors import LrvizError
from lrviz.source import Source, Span
from lrviz.workspace.command import Word, flag_name

_LAUNCH = "python -m torch.distributed.launch"
# By a script's name and a pattern of its arguments: the line that starts the training.
_STOCK = {
    ("dist_train.sh", r"\d+( -|$)"): _LAUNCH + " --nproc_per_node=$1"
    " train.py --launcher pytorch ${@:2}",
    ("dist_train.sh", ""): _LAUNCH + " --nnodes=${NNODES:-1} --nproc_per_node=$2"
    " $(dirname $0)/train.py $1 --launcher pytorch ${@:3}",
    ("torch_train.sh", ""): "torchrun --nproc_per_node=$1 train.py --launcher pytorch ${@:2}",
    ("slurm_train.sh", r"\S+ \S+ \d+( |$)"): "srun --ntasks=$3 $SRUN_ARGS"
    " python train.py --launcher slurm ${@:4}",
    ("slurm_train.sh", ""): "srun --ntasks=${GPUS:-8} $SRUN_ARGS"
    " python tools/train.py $3 --work-dir=$4 --launcher=slurm ${@:5}",
    ("slurm_train_v2.sh", ""): "srun " + _LAUNCH + " --nproc_per_node=${GPUS_PER_NODE:-8}"
    " train.py --launcher pytorch ${@:4}",
}  # fmt: skip

_VARIABLE = (
    r"\$(?:(?P<bare>[\d@*]|\w+)|\{(?P<name>\w+|[@*])(?::(?P<from>\d+)|:-(?P<or>[^{}$]*))?\})"
)
_QUOTED = r"""'[^']*'|"[^"]*\""""
_ASSIGNMENT = rf"""(export +)?(\w+)=((?:{_QUOTED}|`.*`|\$\(.*\)|[^\s'"])*)"""
_OPENS, _CLOSES = r"(if|while|until|for)\b", r"(fi|done)\b"
_HARMLESS = r"(set +[-+]|(echo|do|then|else|elif|break|sleep|mkdir|ulimit|exit)\b|$)"
_SOME_PORT = "29500"


def not_followed(what: str) -> LrvizError:
    return LrvizError(
        f"lrviz does not interpret {what}",
        "put `lrviz check --run` inside, before the line that starts the training: "
        "there the shell has expanded everything",
    )


def launch_line(
    script: Word, arguments: Sequence[Word], environment: Mapping[str, str]
) -> tuple[list[Word], dict[str, str]]:
    """The words that a stock launcher script runs, and the environment that it gives them."""
    stock = [
        line
        for (name, pattern), line in _STOCK.items()
        if name == os.path.basename(script) and re.match(pattern, " ".join(arguments))
    ]
    if not stock:
        raise not_followed(f"the shell script {script}")
    source = read_source(script) if os.path.isfile(script) else None
    try:
        texts, variables = _follow(
            source.text if source else stock[0], script, arguments, environment
        )
    except ValueError:
        raise not_followed(f"{script}, which does more than the stock script") from None
    return [_locate(text, script, arguments, source) for text in texts], variables


def _locate(text: str, script: Word, arguments: Sequence[Word], source: Source | None) -> Word:
    """Give a word of the launch line its place: among the typed words, or else in the script."""
    for argument in reversed(arguments):
        if text == argument or text.endswith(f"={argument}"):
            return Word(text, argument.span)
    # A comment may name the same flag, so only lines of code count.
    name = re.escape(flag_name(text))
    places = list(re.finditer(rf"(?m)^[^#\n]*(?<!\S)({name})", source.text)) if source else []
    if source and places:
        return Word(text, Span(source, *places[-1].span(1)))
    return Word(text, script.span)


def _follow(
    text: str, script: str, arguments: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Raises ValueError unless the text only sets variables and then runs one line."""
    text = re.sub(r"\\\r?\n", "", re.sub(r"(?m)(^|[ \t])#.*", "", text))
    text = re.sub(r"""\$\(dirname +"?\$0"?\)""", "${0_folder}", text)
    variables: dict[str, str | None] = {"0_folder": os.path.dirname(script) or ".", **environment}
    variables.update((str(at), word) for at, word in enumerate([script, *arguments]))
    exported, launches, depth = dict(environment), [], 0
    for line in map(str.strip, text.splitlines()):
        if assigned := re.fullmatch(_ASSIGNMENT, line):
            export, name, written = assigned.groups()
            try:
                value = None if depth else " ".join(_words(written, variables, arguments))
            except ValueError:
                value = None
            variables[name] = _SOME_PORT if value is None and "PORT" in name else value
            if export or name in exported:
                exported[name] = _words(f'"${name}"', variables, arguments)[0]
        elif re.match(_OPENS, line):
            depth += 1
        elif re.match(_CLOSES, line):
            depth -= 1
        elif not re.match(_HARMLESS, line):
            if depth:
                raise ValueError(line)
            redirected = re.split(r"\s(?:\d?>|\|(?!\|)|&(?!&))", line)[0]
            launches.append((_words(redirected, variables, arguments), dict(exported)))
    (launch,) = launches
    return launch


def _words(line: str, variables: Mapping[str, str | None], arguments: Sequence[str]) -> list[str]:
    """A line as the shell expands and splits it."""

    def values(found: re.Match[str]) -> Sequence[str]:
        name = found["bare"] or found["name"]
        if name in "@*":
            return arguments[int(found["from"] or 1) - 1 :]
        value = variables.get(name, "")
        if value is None or found["from"]:
            raise ValueError(name)
        return [value or (found["or"] or "").strip("\"'")]

    def expanded(found: re.Match[str]) -> str:
        text = found[0]
        if text.startswith("$"):
            return shlex.join(" ".join(values(found)).split())
        if text.startswith("'"):
            return text
        if whole := re.fullmatch(_VARIABLE, text[1:-1]):
            return shlex.join(values(whole))
        return shlex.quote(re.sub(_VARIABLE, lambda part: " ".join(values(part)), text[1:-1]))

    if re.search(r"[$`;]|&&|\|\|", re.sub(_VARIABLE, "", line)):
        raise ValueError(line)
    return shlex.split(re.sub(f"{_QUOTED}|{_VARIABLE}", expanded, line))
