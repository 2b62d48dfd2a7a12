"""Generated scripts run in real bash. lrviz finds the same launches, or calls a part unknown."""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from lrviz.errors import LrvizError
from lrviz.workspace.command import has_unknown
from lrviz.workspace.launchers import read_commands

SEEDS = range(150)
ARGUMENTS = ["4", "my cfg.yaml", "--lr=0.1", "", "a/b.c"]
STAND_INS = {
    "python": """printf '%s\\037' "${PWD##*/}" "${E-unset}" "$@" >> "$LOG"; echo >> "$LOG" """,
    "probe": "echo 3",
    "absent_gpu": "exit 1",
}
VALUES = r"""
a 2 0.01 x/y.z "" 'p␣q' "p␣␣q" p\␣q '$A' "\$A" "it's" "a\\$A\b" $A $B ${C} "$A"
"$B-$N" x${A}y "$A"'$B' $N
$1 "$2" $2 $4 "$4" $9 $# ${A:-d} ${B-d} "${C:-u␣v}" ${C:-u␣v} ${A:+set} ${C:=new} ${3:-$A} ${#A}
${A%.*} ${A##*/} ${B#?} "${B%%␣*}" ${A/./_} ${A//p/r} ${B//␣/_} "${A//./␣}" "${B#*␣}"
${A:1} ${B:0:2} ${5%/*} $((N*2+1)) $((7/2-N))
$((($N+1)%3)) $(dirname␣"$5") $(basename␣x/y.z␣.z) `basename␣"$0"` "$(echo␣$A␣b)" $(probe) v$(probe)
c/$A/$N.py $A/$N/$B $A-$N-$1.x a_$N$N.b --w=./$A/$1/${N}/$N x/$N/$N_y $1/$N:$A,$N ${A}/$N/$1.z
${C:-$A/$N/$1.y} $N.$N.$N \␣x a/$N+$N@$N.b k=$N,j=$A.$N a/$N/"$A"/$N.b a/$N/$N/$((N+1))
$(cd␣sub␣&&␣basename␣$(pwd)) ${L[0]} "${L[1]}" ${#L[@]} ${L[-1]} $L é --k=$A "--k=$2" a\⏎b
"""
LISTS = r"""
$@ "$@" $* "$*" ${@:2} "${@:3}" "${@:2:2}" "${L[@]}" ${L[@]} "${L[*]}" "x$@" {1..3} {a,b}c
$(seq␣2) *.txt "*.txt" none*
"""
CONDITIONS = """\
[ "$A" = a ]
[ -z "$B" ]
[ -n "$4" ]
[ $A = 2 ]
[ "$N" -gt 1 ]
[ $# -lt 4 ]
[ ! -f one.txt ]
[ -d sub -a "$N" -ne 2 ]
[[ $B == p* ]]
[[ -n $C && $N -le 2 ]]
[[ "$A" != "$B" ]]
(( N > 1 ))
test -e two.txt
! true
[ "$(probe)" -eq 3 ]
absent_gpu""".splitlines()
LINES = """\
shift
N=$((N+1))
let N+=2
((N--))
unset A
export E
cd sub
source "$TOP/settings.sh"
L+=(extra)
L[1]=second
set -- "$A" b
echo hello | cat
# python train.py in a comment""".splitlines()


class Writer:
    """Writes a random shell script, which is the same for the same seed."""

    def __init__(self, seed):
        self.pick = random.Random(seed).choice

    def word(self, choices=VALUES):
        return self.pick(choices.split()).replace("␣", " ").replace("⏎", "\n")

    def words(self):
        count = self.pick([1, 2, 3])
        separator = self.pick([" ", " ", " \\\n  "])
        return separator.join(self.word(self.pick([VALUES, VALUES, LISTS])) for _ in range(count))

    def launch(self):
        before = self.pick(["", "", f"E={self.word()} "])
        after = self.pick(["", "", " > /dev/null late", " 2>&1 | cat", " & wait", " || exit 1"])
        return f"{before}python train.py {self.words()}{after}"

    def block(self, depth, more=()):
        lines = [self.statement(depth + 1, more) for _ in range(self.pick([1, 2]))]
        return "\n".join([":", *lines])

    def statement(self, depth, more=()):
        """Write one statement. `more` are the lines that are allowed only here, such as `break`."""
        kinds = ["assign", "assign", "array", "line", "launch", "launch"]
        if depth < 2:
            kinds += ["if", "and", "for", "while", "case", "function", "subshell", "script"]
        condition = self.pick(CONDITIONS)
        match self.pick(kinds):
            case "assign":
                name = self.pick(["A=", "B=", "C=", "A+=", "export E=", "E="])
                return name + self.word()
            case "array":
                return f"L=({self.words()})"
            case "line":
                return self.pick([*LINES, *more * 3])
            case "launch":
                return self.launch()
            case "if":
                first = self.block(depth, (*more, "exit 0"))
                second = self.block(depth, more)
                other = self.pick(["else", f"elif {self.pick(CONDITIONS)}; then"])
                return f"if {condition}; then\n{first}\n{other}\n{second}\nfi"
            case "and":
                condition = self.pick(CONDITIONS[:-1])  # outside `if`, a program is to succeed
                return f"{condition} {self.pick(['&&', '||'])} B={self.word()}"
            case "for":
                body = self.block(depth, ("break", "continue"))
                return f"for A in {self.words()}; do\n{body}\ndone"
            case "while":
                counter = f"i{depth}"
                head = f"for (({counter}=0; {counter}<2; {counter}++))"
                return f"{head}; do\n{self.block(depth, ('break',))}\ndone"
            case "case":
                first = self.block(depth, more)
                second = self.block(depth, more)
                return f"case {self.word()} in\na|2|p*)\n{first}\n;;\n*)\n{second}\n;;\nesac"
            case "function":
                body = self.block(depth, ("return", "local A=inner"))
                return f"f{depth}() {{\n{body}\n}}\nf{depth} {self.words()}"
            case "subshell":
                return f"(\n{self.block(depth)}\n)"
            case _:
                return f'bash "$TOP/inner.sh" {self.words()}'

    def script(self):
        lines = [self.statement(0) for _ in range(5)]
        return "\n".join(["N=2", "L=(l 'm n')", *lines, self.launch(), ""])


def make_folder(top):
    """Fill a folder with the files that the scripts use, and return their environment."""
    (top / "sub").mkdir()
    (top / "bin").mkdir()
    for name, line in STAND_INS.items():
        (top / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (top / "bin" / name).chmod(0o755)
    for name in ("one.txt", "two.txt"):
        (top / name).touch()
    (top / "settings.sh").write_text('C="from file"\nN=3\n')
    (top / "inner.sh").write_text('python train.py "$A" "${@:2}" $1\n')
    path = f"{top}/bin:{os.defpath}"
    return {"PATH": path, "TOP": str(top), "LOG": str(top / "log"), "LC_ALL": "C.UTF-8"}


def as_pattern(command):
    """Make a regex for a launch's line in the log. An unknown value may be any number of words."""
    variable = command.variables.get("E", "unset")
    words = (command.folder.name, variable, command.program, *command.arguments)
    text = "".join(f"{word}\x1f" for word in words)
    marked = "".join("\0" if has_unknown(character) else character for character in text)
    return ".*".join(map(re.escape, re.split("[\x1f ]*\0[\x1f \0]*", marked)))


def compare(script, variables):
    """Assert that lrviz agrees with bash on a script. Count the fully known launches, and all."""
    Path("run.sh").write_text(script, "utf-8")
    log = Path(variables["LOG"])
    log.write_text("")
    words = ["bash", "run.sh", *ARGUMENTS]
    subprocess.run(words, env=variables, capture_output=True, timeout=20)
    real = log.read_text("utf-8").split("\x1f\n")[:-1]
    real = [f"{line}\x1f" for line in real]
    try:
        commands = [each for each in read_commands(words, variables) if not each.is_dead]
    except LrvizError:
        return 0, len(real)

    def matches(command, line):
        return re.fullmatch(as_pattern(command), line, re.DOTALL)

    certain = [command for command in commands if command.condition is None]
    remaining = iter(real)
    for command in certain:
        assert any(matches(command, line) for line in remaining), (as_pattern(command), real)
    for line in real:
        assert any(matches(command, line) for command in commands), line
    if len(certain) == len(commands):
        assert len(commands) == len(real)
    return sum(".*" not in as_pattern(command) for command in certain), len(real)


@pytest.fixture
def variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return make_folder(tmp_path)


def test_launches_are_those_of_bash_or_unknown(variables):
    known = 0
    total = 0
    for seed in SEEDS:
        script = Writer(seed).script()
        print(seed, script, sep="\n")
        known_launches, all_launches = compare(script, variables)
        known += known_launches
        total += all_launches
    # To call everything unknown would pass the comparison.
    assert known > 0.6 * total
