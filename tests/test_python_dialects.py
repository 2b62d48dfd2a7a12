"""What the loaders refuse. Each expectation was seen with MMEngine 0.10.7's `Config.fromfile`."""

import pytest
from support import findings, write

from lrviz.config import Quirk, edited, read_document
from lrviz.config.python import MMENGINE_ONLY

CHILD = "_base_ = 'base.py'\n"
LAZY = "from mmengine.config import read_base\nwith read_base():\n    from .base import *\n"
NUMPY = "import numpy as np\n"


def read(text):
    write("def f(a): return a\nlr = 0.01\nsteps = [8, 11]\nsgd = dict(lr=lr)", "base.py")
    write(NUMPY + "a = 1", "imports.py")
    write(CHILD, "child.py")
    write(LAZY, "lazy.py")
    return read_document(write(text, "config.py"))


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        (NUMPY + CHILD, Quirk.IMPORT_ABOVE_BASE),
        (CHILD + NUMPY + "x = np.sqrt(4)", None),
        ("import sys\n" + CHILD, None),
        (NUMPY + "x = np.sqrt(4)", Quirk.LAZY_CALL),
        (NUMPY + "x = dict(a=np.pi * 2)", Quirk.LAZY_CALL),
        (NUMPY + "x = dict(type=np.ndarray, f=lambda: np.sqrt(2))", None),
        ("_base_ = []\n" + NUMPY + "x = np.sqrt(4)", None),
        ("from numpy import *", Quirk.LAZY_IMPORT),
        ("x = {{$X:7}}", Quirk.BARE_ENVIRONMENT),
        ("x = {{'$X:7'}}\ny = '{{$X:7}}'  # {{$X:7}}", None),
        (LAZY + "x = {{'$X:7'}}", Quirk.LAZY_PLACEHOLDER),
        (CHILD + LAZY, Quirk.MIXED_BASES),
        ("_base_ = 'lazy.py'", Quirk.MIXED_BASES),
        (LAZY.replace(".base", ".child"), Quirk.MIXED_BASES),
        ("_base_ = 'imports.py'", Quirk.LAZY_BASE),
        (LAZY.replace(".base", ".imports"), None),
        (CHILD + "from .base import lr", Quirk.RELATIVE_IMPORT),
        ("p = 'base'\n_base_ = [p + '.py']", Quirk.COMPUTED_BASE),
        ("_base_ = ('base.py',)", Quirk.TUPLE_OF_BASES),
        ("filename = 'a'", Quirk.RESERVED_KEY),
        ("with open('base.py') as f: x = 1", Quirk.WITH),
        (CHILD + "with open('base.py') as f: x = f.read()", Quirk.OPEN_FILE),
        (CHILD + "f = open('base.py')\nf.close()", Quirk.OPEN_FILE),
        (CHILD + "with open('base.py') as f: x = f.read()\ndel f", None),
        (LAZY + "    import sys", Quirk.READ_BASE_BODY),
        (LAZY + LAZY, Quirk.READ_BASE_BODY),
    ],
)
def test_what_mmengine_refuses(text, refused):
    quirks = [quirk for quirk, _ in read(text).quirks if quirk not in MMENGINE_ONLY]
    assert quirks == ([refused] if refused else [])


@pytest.mark.parametrize(
    "line",
    [
        "x = _base_.lr.nope",
        "_base_.steps.end = 1",
        "_base_.steps.update(end=1)",
        "_base_.sgd.append(1)",
        "x = _base_.f(1)",
        "x = _base_.get('nope').a",
    ],
)
def test_an_absent_attribute_is_a_crash(line):
    assert [fault.span.line for fault in read(CHILD + line).faults] == [2]


def test_only_mmengine_minds_an_import_above_the_bases():
    write("model = dict(type='RetinaNet')", "model.py")
    start = NUMPY + "_base_ = 'model.py'\n"
    for keys, minds in (("param_scheduler = []", True), ("lr_config = dict()", False)):
        found = findings(write(start + keys, "config.py"))
        assert any("above _base_" in each["message"] for each in found) == minds


def test_a_question_mark_between_brackets_stops_pyyaml():
    document = read_document(write("a: [b?c]\nd: e?\nf: ['g?']", "config.yaml"))
    assert [(quirk, span.text) for quirk, span in document.quirks] == [(Quirk.QUESTION_MARK, "b?c")]


@pytest.mark.parametrize(
    ("text", "overrides", "x"),
    [
        ("n = 8\nhalf = n // 2\nx = [half, n]", {"n": 2}, [1, 2]),
        ("import os\nn = int(os.getenv('N'))\nx = n + 1", {"n": 2}, 3),
        ("d = dict(k=[1, 2])\nx = d['k'][1] * 2", {"d.k.1": 5}, 10),
        ("d = dict(k=1)\nx = dict(inner=d)", {"d.new": 2}, {"inner": {"k": 1, "new": 2}}),
        ("t = (1, 2)\nx = t + (3,)", {"t": [5]}, [5, 3]),
        (CHILD + "lr = 0.1\nx = [lr, _base_.sgd.lr]", {"lr": 0.5}, [0.5, 0.01]),
    ],
)
def test_an_override_of_a_variable_is_an_edit_of_the_file(text, overrides, x):
    document = edited(read(text), overrides)
    assert (document.root.get("x"), list(document.faults)) == (x, [])
