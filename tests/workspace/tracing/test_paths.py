"""Paths and files, as the script reader follows them. Expected values are Python's."""

from pathlib import PurePath

import pytest

from lrviz.source import Source
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.terms import Term
from lrviz.workspace.tracing.tracer import trace
from lrviz.workspace.tracing.values import to_plain


def trace_report(body, **world):
    """Trace a script, and give the value that it passes to `report`."""

    def report(interpreter, call):
        interpreter.record("report", to_plain(interpreter, call.arguments[0]))

    head = "import os, yaml\nfrom pathlib import Path\nfrom outside import report\n"
    script_trace = trace(
        Source("a.py", head + body), World(models={"outside.report": report}, **world)
    )
    (event,) = script_trace.find("report")
    return event.value


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("report(os.path.expanduser('~/a'))", "/home/ann/a"),
        ("report(Path('~/a').expanduser())", PurePath("/home/ann/a")),
        ("report(Path.home())", PurePath("/home/ann")),
        ("report(os.path.expanduser('a/~'))", "a/~"),
        ("report(sorted(['a'], key=os.path.getmtime, reverse=True))", ["a"]),
        ("report(max([], key=os.path.getmtime, default=None))", None),
        ("report(yaml.dump({'b': 1, 'a': [2]}))", "a:\n- 2\nb: 1\n"),
        ("raise SystemExit(report(3))", 3),
        ("report(os.path.exists('absent'))", False),
    ],
)
def test_a_path_or_a_text_is_computed_as_python_does(body, expected):
    assert trace_report(body, variables={"HOME": "/home/ann"}) == expected


@pytest.mark.parametrize(
    "body",
    [
        "report(max(['a', 'b'], key=os.path.getmtime))",
        "report(yaml.dump({'a': Path('b')}))",
        "os.makedirs('absent/inner')\nreport(os.path.exists('absent'))",
    ],
)
def test_a_value_that_the_reader_cannot_be_sure_of_is_unknown(body):
    assert isinstance(trace_report(body), Term)


def test_a_missing_file_may_be_on_a_disk_that_is_not_known():
    assert isinstance(trace_report("report(os.path.exists('absent'))", knows_disk=False), Term)
