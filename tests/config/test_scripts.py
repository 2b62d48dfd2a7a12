"""The calls of a launch script. Expected values are what Python would pass."""

import pytest

from lrviz.config import Unknown
from lrviz.config.python.scripts import calls_in
from lrviz.source import Source

START = "from lib import Model as M, foo\nmodel = M('m.pt')\n"
PARSER = """\
import argparse
def options():
    parser = argparse.ArgumentParser()
    parser.add_argument('-n', '--num-epochs', type=int, default=2 * 5)
    group = parser.add_argument_group('more')
    group.add_argument('--lr', type=float, default='1e-3')
    group.add_argument('--cos', action='store_true')
    parser.add_argument('--data', required=True)
    return parser.parse_args()
"""
UNKNOWN = "?"
MAY_RETURN = "def n():\n  if foo():\n    if foo(): return 1\n  return 2\n"


def trains(text, flags=None):
    calls = calls_in(Source("train.py", START + text), flags)
    return [call for call in calls if call.name == "train"]


def keywords(call):
    plain = {name: node.plain() for name, node in call.named.items()}
    return {name: UNKNOWN if isinstance(v, Unknown) else v for name, v in plain.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model.train(n=2 * 3, m=foo())", [{"n": 6, "m": UNKNOWN}]),
        (
            "N = 7\ndef main():\n  model.train(n=N)\nif __name__ == '__main__':\n  main()",
            [{"n": 7}],
        ),
        ("d = dict(n=1)\nd['m'] = 2\nprint(d)\nmodel.train(**d, k=3)", [{"n": 1, "m": 2, "k": 3}]),
        (
            "def f(a, b=2, **k):\n  model.train(a=a, b=b, **k)\nf(1, c=3)",
            [{"a": 1, "b": 2, "c": 3}],
        ),
        ("def f():\n  n = 2\n  return n * 2\nn = 1\nmodel.train(a=f(), n=n)", [{"a": 4, "n": 1}]),
        ("def f():\n  global n\n  n = 2\nn = 1\nf()\nmodel.train(n=n)", [{"n": 2}]),
        ("for n in (1, 2):\n  model.train(n=n)", [{"n": 1}, {"n": 2}]),
        ("try:\n  with foo():\n    model.train(n=1)\nexcept OSError:\n  pass", [{"n": 1}]),
        ("n = 1\nif foo():\n  n = 2\nmodel.train(n=n)", [{"n": UNKNOWN}]),
        ("def f():\n  if foo(): return 1\n  return 2\nmodel.train(n=f())", [{"n": UNKNOWN}]),
        ("d = dict(n=1)\nif foo():\n  d['n'] = 2\nmodel.train(**d)", [{"n": UNKNOWN}]),
        ("def f():\n  return f()\nmodel.train(n=f())", [{"n": UNKNOWN}]),
        (
            PARSER + "model.train(**vars(options()))",
            [{"num_epochs": 10, "lr": 0.001, "cos": False, "data": UNKNOWN}],
        ),
        (PARSER + "a = options()\nfoo(f'{a}')\nmodel.train(n=a.num_epochs)", [{"n": 10}]),
    ],
)
def test_arguments_are_what_python_would_pass(text, expected):
    calls = trains(text)
    assert [keywords(call) for call in calls] == expected
    assert not any(call.doubt or call.unread for call in calls)


def test_the_command_line_beats_the_defaults():
    flags = {"num_epochs": None, "lr": 0.5, "cos": True, "data": "a.yaml"}
    (call,) = trains(PARSER + "model.train(**options().__dict__)", flags)
    assert keywords(call) == {**flags, "num_epochs": 10}


def test_a_method_knows_where_its_object_came_from():
    (call,) = trains("model.load('w.pt').train(\n  epochs=3)")
    assert (call.on.name, call.origin.name) == ("load", "lib.Model")
    assert call.origin.args[0].value == "m.pt"
    assert str(call.named["epochs"].place) == "train.py:4:3"


@pytest.mark.parametrize(
    "text",
    [
        "if foo():\n  model.train(n=1)",
        "for x in foo():\n  model.train(n=1)",
        "def main(x=2):\n  model.train(n=1)\nfoo(main)",
        "class A:\n  def go(self):\n    model.train(n=1)",
    ],
)
def test_a_call_that_may_not_be_made_says_so(text):
    (call,) = trains(text)
    assert keywords(call) == {"n": 1}
    assert call.doubt


@pytest.mark.parametrize("more", ["foo()", "d"])
def test_unknown_keywords_are_not_taken_for_none(more):
    (call,) = trains(f"d = dict(m=1)\nfoo(d)\nmodel.train(n=1, **{more})")
    assert (keywords(call), call.unread) == ({"n": 1}, "it calls lib.foo()")


@pytest.mark.parametrize("line", ["model.train(n=n())", "if foo(): model.train(n=n())"])
def test_a_function_that_may_return_early_has_no_known_result(line):
    assert [keywords(call) for call in trains(MAY_RETURN + line)] == [{"n": UNKNOWN}]
