"""Scripts for Python 2 are read too, with their own line numbers."""

import ast

import pytest

from lrviz.config.python.program import parse_script
from lrviz.errors import LrvizError
from lrviz.source import Source
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.tracer import trace


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("print 'a # print b', f(1),", "0, 'a # print b', f(1)"),
        ("if x: print >>log, y; print z", "if x: 0, log, y; 0, z"),
        ("try: pass\nexcept (A, B), error: f(a, b)", "try: pass\nexcept (A, B) as error: f(a, b)"),
        ("raise ValueError, 'why'\nx = a, b", "raise ValueError; 'why'\nx = a, b"),
        ("x = `y` <> ur'\\d'", "x = repr(y) != r'\\d'"),
        ("x = 0755, 10L, 0xFFL, 0.05, 1e-05", "x = 493, 10, 255, 0.05, 1e-5"),
        ("if x:\n\ta = 1\n        b = '''\n\tc'''", "if x:\n a = 1\n b = '\\n\\tc'"),
    ],
)
def test_python_2_is_respelled(old, new):
    body = parse_script(Source("a.py", old)).body
    assert list(map(ast.dump, body)) == list(map(ast.dump, ast.parse(new).body))


def test_a_statement_keeps_its_line():
    program = parse_script(Source("a.py", "if x:\n\tprint `x`\nrate = 1\n"))
    span = program.span(program.body[1])
    assert span.line == 3
    assert span.text == "rate = 1"


def test_a_script_for_no_python_is_refused():
    with pytest.raises(LrvizError):
        parse_script(Source("a.py", "def ("))


@pytest.mark.parametrize(("first", "half"), [("", 3), ("from __future__ import division", 3.5)])
def test_python_2_rounds_a_quotient_of_whole_numbers_down(first, half):
    models = {"probe.show": lambda interpreter, call: interpreter.record("shown", call.arguments)}
    source = Source("a.py", f"{first}\nimport probe\nprobe.show(7 / 2, 7.0 / 2)")
    (shown,) = trace(source, World(models=models, is_python2=True)).find("shown")
    assert shown.value == [half, 3.5]
