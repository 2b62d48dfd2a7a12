"""Scripts of extreme size or shape. Reading one ends soon, and without a traceback."""

import contextlib
import time

import pytest

from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.trainers.common.code.loop import Gap, LoopRates, TrainingLoop, find_loop
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.tracer import trace

SCRIPT = """\
import ast, copy, math, os, torch, outside
loader = torch.utils.data.DataLoader(outside.Data(), 2)
optimizer = torch.optim.SGD(outside.parameters(), 0.1)
n = len(loader)
x = y = 1
{before}
for epoch in range(3):
    for i, batch in enumerate(loader):
        optimizer.param_groups[0]["lr"] = x * (i + 1)
        optimizer.step()
"""
TWINS = "t = u = ()\n" + "t = (t, t); u = (u, u)\n" * 60
LONG = "s = 'a' * 20000\n"
EXTREMES = {
    "power": "x = 9 ** 9 ** 9 ** 9 + pow(7, 10 ** 9) + (1 << 10 ** 12)",
    "squares": "x = 3\n" + "x *= x\n" * 200,
    "huge rate": "x = 10 ** 400",
    "complex rate": "x = (-n) ** 0.5",
    "huge literal": "x = 0x" + "f" * 50000 + "\ny = {}[x]",
    "doubled text": "x = 'ab'\n" + "x += x\n" * 200,
    "doubled list": "y = [1]\n" + "y += y\n" * 200,
    "doubled tuple": "y = (1,)\n" + "y = (*y, *y)\n" * 200,
    "repeated list": "y = [0] * 10 ** 12",
    "negative repeat": "y = [0] * -10 ** 30",
    "repeated long list": "y = list(range(20000)) * 300000",
    "wide format": "y = '%999999999d' % 1 + f'{1:>999999999}' + '{:{}}'.format(1, 10 ** 9)",
    "nested format": "y = '{:>{}}'.format(1, 2 * 10 ** 9)",
    "many long texts": LONG + "y = str([[s] * 20000] * 9)",
    "joined long texts": LONG + "for k in range(99): y = ''.join([s] * 20000)",
    "letters": LONG + "for j in range(99):\n for k in range(99): y = [*s]",
    "summed lists": "y = sum([[0] * 900] * 2000, [])",
    "huge range": "for k in range(10 ** 30): x += 1\ny = list(range(10 ** 12))",
    "long recurrence": "for k in range(20000):\n" + " x = (x * 3 + k) % 7\n" * 40,
    "nested loops": "".join(" " * at + "for k in range(99):\n" for at in range(15))
    + " " * 15
    + "x = x * 3 % 7",
    "nested open loops": "".join(" " * at + "for k in range(n):\n" for at in range(15))
    + " " * 15
    + "x = x * 3 % 7",
    "loops in a row": "for k in range(n):\n x += y\n y += x % 3\n" * 60,
    "endless loop": "while True:\n while 1 < 2: x += 1",
    "recursion": "def f(k): return f(k + 1) + f(k + 2)\nx = f(0)",
    "own item": "y = []\ny.append(y)\nx = copy.deepcopy(y) == y",
    "own call": "class A: pass\nA.__call__ = A()\nA()()",
    "nested tuples": TWINS + "if outside.a: t = u",
    "nested tuples in a call": TWINS + "outside.f(t)",
    "nested types": TWINS + "isinstance(1, t)",
    "brackets": "x = " + "(" * 5000 + "1" + ")" * 5000,
    "long sum": "x = " + " + ".join(["n"] * 5000),
    "long literal": "x = ast.literal_eval('-' * 19000 + '1')",
    "conditions": "if outside.f(): x += 1\n" * 500,
    "known conditions": "".join(f"if n > {at}: x = x + x % 3\n" for at in range(500)),
    "returns": "def f():\n" + " if outside.f(): return 1\n" * 500 + "x = f()",
    "handlers": "try: x += outside.f()[0]\nexcept KeyError: x += 1\n" * 300,
    "chain": "x = n\n" + "x = x * 1.0 + 1\n" * 3000,
    "chain in a loop": "x = 0\nfor k in range(n):\n" + " x = x + 1\n" * 3000,
    "shared chain": "x = n\n"
    + "x = x + x\n" * 100
    + "for k in range(n):\n y = k\n"
    + " y = y + y\n" * 100
    + " if y >= 0: x = 1",
    "attributes": "y = outside.f()[0]()\n" + "y = y.a\n" * 3000 + "x = y + 1",
    "odd arguments": "setattr(); getattr(1); hasattr(); isinstance(); [].pop(1, 2); {}.get()",
    "unhashable keys": "y = {}\ny[[1]] = y[(1, [2])] = {[1]}",
}


def follow(path):
    """Read a script, and give one rate and the table of all rates. None if it has no loop."""
    with contextlib.suppress(LrvizError):
        loop = find_loop(trace(Source(str(path), path.read_text()), World(words=[])))
        if isinstance(loop, TrainingLoop):
            rates = LoopRates(loop, lambda name: None, 1000)
            return rates.at(1, 2)[0], rates.tabulate([500] * 3)
    return None


@pytest.mark.parametrize("name", EXTREMES)
def test_an_extreme_script_is_read_in_bounded_time(name, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(before=EXTREMES[name]))
    start = time.process_time()
    follow(script)
    assert time.process_time() - start < 10  # with room for a slow machine that measures coverage


@pytest.mark.parametrize("name", ["huge rate", "complex rate", "long recurrence", "chain"])
def test_a_rate_that_cannot_be_computed_is_a_gap(name, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(before=EXTREMES[name]))
    assert [type(result) for result in follow(script)] == [Gap, Gap]


def test_each_loop_in_a_row_is_solved_once(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(before="for k in range(n):\n x += y\ny = x - x + 1\n" * 25))
    assert follow(script)[0] == (1 + 25 * 500) * 3


def test_modules_may_import_each_other(tmp_path):
    (tmp_path / "one.py").write_text("from two import *\nfrom two import b\na = 2\nc = b\n")
    (tmp_path / "two.py").write_text("from one import *\nfrom one import c as b\nd = a\n")
    script = tmp_path / "train.py"
    script.write_text(SCRIPT.format(before="from one import a as x, c\ny = c"))
    assert follow(script)[0] == 2 * 3
