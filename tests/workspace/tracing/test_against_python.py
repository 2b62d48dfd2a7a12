"""The script reader against Python itself, on scripts that are generated here.

`secret(n)` is a value that the reader cannot know, and `rounds` a number that it gets only after
the reading. Whatever they are, each value that it claims must be the one that Python computes.
"""

import random

import pytest

from lrviz.source import Source
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Input, Term, Variable
from lrviz.workspace.tracing.tracer import trace
from lrviz.workspace.tracing.values import to_plain

NUMBERS = ("a", "b", "c", "box.n", "d['x']", "Box.shared")
REPORTED = (*NUMBERS, "items", "d", "text", "other")
OPENING = """\
from dataclasses import dataclass
from outside import secret, rounds, setting, report, scramble
a, b, c, text = 1, 2, 3, 'run'
items = [1, 2]
d = {'x': 4}
other = {'x': 9}
class Box:
    shared = 7
    def __init__(self, n):
        self.n = n
    def grow(self, by=1):
        self.n += by
        return self.n
@dataclass
class Pair:
    first: int
    second: int = 5
box = Box(5)
"""


class Writer:
    """Writes a random script. Each method gives the text of one kind of code."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.functions = []

    def pick(self, *options):
        """Pick one of the options at random, and call it if it is a function."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def number(self, depth=2):
        if depth == 0:
            return self.pick(*NUMBERS, *NUMBERS, "0", "1", "2", "5", "setting()", "len(items)")
        n = lambda: self.number(depth - 1)  # noqa: E731
        return self.pick(
            n,
            n,
            n,
            lambda: f"({n()} {self.pick('+', '-', '+', '*')} {n()}) % 97",
            lambda: f"({n()} + {n()})",
            lambda: f"({n()} // {self.pick('2', '3')})",
            lambda: f"{self.pick('min', 'max')}({n()}, {n()})",
            lambda: f"({n()} if {self.condition(depth - 1)} else {n()})",
            lambda: f"({n()} {self.pick('or', 'and')} {n()})",
            lambda: f"d.get({self.pick(*map(repr, 'xyz'))}, {n()})",
            lambda: f"sum([v + 1 for v in items if v != {n()}])",
            lambda: f"Pair({n()}).{self.pick('first', 'second')}",
            lambda: f"box.grow({n()} % 3)",
            lambda: f"{self.pick(*self.functions)}({n()})" if self.functions else n(),
            lambda: self.pick(f"secret({self.random.randrange(4)})", n),
        )

    def condition(self, depth=1):
        n = lambda: self.number(depth)  # noqa: E731
        return self.pick(
            lambda: f"{n()} {self.pick('<', '>', '==', '!=', '>=')} {n()}",
            lambda: f"{n()} < {n()} <= {n()}",
            lambda: f"secret({self.random.randrange(4)})",
            lambda: f"not {n()}",
            lambda: f"{self.pick(*map(repr, 'xyz'))} in d",
            lambda: f"{n()} in items",
            lambda: f"({n()} % 2 {self.pick('and', 'or')} {n()} > 2)",
        )

    def simple(self, exits):
        """Give a statement of one line. `exits` has the words such as `break` that may be used."""
        n = self.number
        return self.pick(
            *[lambda: f"{self.pick(*NUMBERS)} = {n()}"] * 5,
            *[lambda: f"{self.pick(*NUMBERS)} += {n(1)}"] * 3,
            lambda: f"a, b = {n(1)}, {n(1)}",
            lambda: f"items.append({n(1)})" if not exits & {"break"} else "items[0] += 1",
            lambda: f"items[{self.pick('0', '-1')}] = {n(1)}",
            lambda: f"items = items[:1] + [{n(1)}]",
            lambda: f"d[{self.pick(*map(repr, 'xyz'))}] = {n(1)}",
            lambda: f"d.update({self.pick('y=a', 'other', '**other')})",
            lambda: f"d.setdefault('z', {n(1)})",
            "d.pop('y', None)",
            lambda: self.pick("d, other = other, d", "other = d", "other = {**d}", "box = Box(c)"),
            lambda: f"other['x'] = {n(1)}",
            lambda: f"text = f'{{{self.pick('a', 'b')}:02d}}-' + text[:4]",
            lambda: self.pick("scramble(other)", "scramble(items)", "c = 0", "c = 1"),
            *(
                lambda word=word: f"return {n(1)}" if word == "return" else word
                for word in sorted(exits)
            ),
        )

    def block(self, depth, exits=frozenset()):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(depth, exits)
        return [f"    {line}" for line in lines]

    def statement(self, depth, exits):
        if depth == 0 or self.random.random() < 0.45:
            return [self.simple(exits)]
        block = lambda: self.block(depth - 1, exits)  # noqa: E731
        body = lambda: self.block(depth - 1, exits | {"break", "continue"})  # noqa: E731
        plain_body = lambda: self.block(depth - 1)  # noqa: E731
        over = self.pick(
            "range(3)", "(4, 0)", "range(rounds)", "range(1, rounds)", "range(secret(0))"
        )
        counter = f"k{depth}"
        return self.pick(
            lambda: [f"if {self.condition()}:", *block()],
            lambda: [f"if {self.condition()}:", *block(), "else:", *block()],
            lambda: [f"for c in {over}:", *body()],
            lambda: [f"for c in {over}:", *plain_body()],
            lambda: [f"for c in {over}:", *body(), "else:", *block()],
            lambda: [f"{counter} = 0", f"while {counter} < 2:", f"    {counter} += 1", *body()],
            lambda: ["try:", *block(), "    a = d['y']", "except KeyError:", *block()],
            lambda: [
                *("try:", f"    if {self.condition()}: raise ValueError", *block()),
                *("except ValueError:", *block(), "finally:", "    b += 1"),
            ],
        )

    def script(self):
        lines = []
        for index in range(self.random.randint(0, 2)):
            body = self.block(2, frozenset({"return"}))
            lines += [f"def f{index}(b):", "    global a, c, d, other, items, text, box"]
            lines += [*body, "    return b"]
            self.functions.append(f"f{index}")
        for _ in range(self.random.randint(2, 5)):
            lines += self.statement(2, frozenset())
        return OPENING + "\n".join([*lines, f"report({', '.join(REPORTED)})\n"])


def run_python(script, secrets, rounds, setting):
    """Run a script in Python itself, and give the values that it reports."""
    reported = []

    def scramble(container):
        container[0 if isinstance(container, list) else "x"] = secrets[3]

    names = {"secret": secrets.__getitem__, "rounds": rounds, "setting": lambda: setting}
    names |= {"report": lambda *values: reported.extend(values), "scramble": scramble}
    exec(script.replace("from outside", "# from outside"), {"__name__": __name__, **names})
    return reported


def read(script, setting):
    """Trace a script, and give the trace with the variable that stands for `rounds`."""
    rounds = Variable()
    models = {
        "outside.report": lambda interpreter, call: interpreter.record(
            "report", [to_plain(interpreter, argument) for argument in call.arguments]
        ),
        "outside.setting": lambda interpreter, call: Input("setting"),
        "outside.get_rounds": lambda interpreter, call: rounds,
    }
    script = script.replace("import secret, rounds,", "import secret, get_rounds,")
    script = script.replace("a, b, c, text =", "rounds = get_rounds()\na, b, c, text =")
    script_trace = trace(
        Source("made.py", script), World(models=models, read_input=lambda name: setting)
    )
    return script_trace, rounds


def compare(seed):
    """Check one random script, and count the values that the reader knew and was asked for."""
    script = Writer(seed).script()
    script_trace, variable = read(script, setting=2)
    known = asked = 0
    for secrets, rounds, setting in (
        ((0, 0, 0, 0), 0, 2),
        ((2, 1, 0, 3), 4, 2),
        ((1, 0, 5, 1), 3, 3),
    ):
        if not script_trace.holds_for(lambda name, setting=setting: setting):
            continue
        expected = run_python(script, secrets, rounds, setting)
        asked += len(expected)
        solver = Solver(lambda name, setting=setting: setting, {variable: rounds})
        for event in script_trace.find("report"):
            for name, value, real in zip(REPORTED, event.value, expected, strict=True):
                value = solver.solve(value)
                if not isinstance(value, Term):
                    known += 1
                    assert value == real, f"{name}, with {secrets, rounds, setting}:\n{script}"
    return known, asked


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_a_value_is_equal_to_pythons_or_unknown(first_seed):
    counts = [compare(seed) for seed in range(first_seed, first_seed + 100)]
    known, asked = map(sum, zip(*counts, strict=True))
    # A reader that called everything unknown would never be wrong.
    assert known > 0.5 * asked


@pytest.mark.parametrize("edit", ["items.append(7)", "items[0] = 7", "items.reverse()"])
@pytest.mark.parametrize(
    "made", ["sorted([rounds, 1])", "rounds * [1, 2]", "([1] if rounds else [2]) + [rounds]"]
)
def test_a_list_that_is_computed_from_a_variable_may_be_changed(made, edit):
    script = f"{OPENING}items = {made}\n{edit}\nreport(items)\n"
    script_trace, rounds = read(script, setting=0)
    [event] = script_trace.find("report")
    value = Solver(lambda name: None, {rounds: 3}).solve(event.value[0])
    assert isinstance(value, Term) or [value] == run_python(script, (), 3, 0)
