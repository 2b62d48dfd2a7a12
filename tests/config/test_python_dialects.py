"""What the loaders refuse. Each expectation was seen with MMEngine 0.10.7 or mmcv 1.7.2."""

import pytest
from support import findings, write

from lrviz.config import Quirk, UnknownValue, apply_variable_overrides, read_document
from lrviz.config.python.dialects import MMCV_ONLY, MMENGINE_ONLY
from lrviz.config.tree import Failure
from lrviz.errors import LrvizError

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
        (LAZY + "from .base import *", None),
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
def test_text_that_mmengine_refuses_is_noted_as_a_quirk(text, refused):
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
        assert any("above _base_" in finding["message"] for finding in found) == minds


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
    document = apply_variable_overrides(read(text), overrides)
    assert (document.root.get("x"), list(document.faults)) == (x, [])


def refusals(text, tolerated=MMENGINE_ONLY):
    document = read(text)
    quirks = [quirk for quirk, _ in document.quirks if quirk not in tolerated]
    return quirks + [fault.message for fault in document.faults]


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("env_variables = 1", Quirk.ENV_VARIABLES),
        ("for filename in ['a']: pass", Quirk.RESERVED_KEY),
        ("text = 1\ndel text", None),
        (CHILD + "x = __file__", Quirk.FILE_NAME),
        (LAZY + "x = __file__", None),
        (CHILD + "d = dict(a=1)\nx = dict(classes=d.keys())", Quirk.VIEW),
        (CHILD + "x = (i for i in range(3))", Quirk.VIEW),
        (CHILD + "x = _base_.sgd.values()", None),
        (NUMPY + "for i in [1]: x = np.sqrt(i)", Quirk.LAZY_CALL),
        (NUMPY + "p = np.pi\nx = p * 2", Quirk.LAZY_CALL),
        (NUMPY + "x = [np.sqrt(i) for i in []]", None),
        (NUMPY + "import math\nx = math.pi * 2", None),
        (LAZY.replace(".base", ".imports") + "x = np.sqrt(4)", Quirk.LAZY_CALL),
        (NUMPY + "with open('base.py') as f: x = 1", Quirk.WITH),
        (
            "from mmengine.config import read_base\nif '_base_':\n from .base import *",
            Quirk.LAZY_IMPORT,
        ),
        ("_base_ = ['base.py'  # the schedule\n  'child.py']", Quirk.JOINED_BASES),
        ("_base_ = ['base']", Quirk.BASE_SUFFIX),
        ("_base_ = {'base.py'}", Quirk.TUPLE_OF_BASES),
        ("_base_ = 'mmdetection::a/base.py'", Quirk.BASE_PACKAGE),
        ("_base_ = 'mmdet::base.py'", Quirk.BASE_PACKAGE),
        ("_base_ = [n + '.py' for n in ['base']]\nn = 1", None),
        ("custom_imports = dict(imports='os', allow_failed_imports=False)", None),
        (LAZY + "custom_imports = ['os']", None),
        ("x = lr\n" + LAZY, None),
        ("x = {{'$X:  4'}}", None),
    ],
)
def test_code_that_fails_as_mmengine_runs_it_is_noted_as_a_quirk(text, refused):
    assert refusals(text) == ([refused] if refused else [])


def test_mmcv_copies_only_the_keys_of_a_child():
    line = "x = dict(a=1).keys()"
    assert refusals(line) == [Quirk.UNCOPYABLE]
    assert (refusals(line, MMCV_ONLY), refusals(CHILD + line, MMCV_ONLY)) == ([], [Quirk.VIEW])


def test_mmcv_refuses_a_relative_import_in_a_file_without_bases():
    assert refusals("from .base import lr", MMCV_ONLY) == [Quirk.LAZY_RELATIVE_IMPORT]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x = {{_base_.steps[0]}}", "not as a placeholder"),
        ("x = {{_base_.lr * 2}}", "not as a placeholder"),
        ("x = {{'$X:[1,2]'}}", "not as a placeholder"),
        ("x = {dict(a=1)}", "cannot hold a dict"),
        ("x = {[1]: 2}", "cannot be a key"),
        ("x = [i for i in 5]", "a list of values is needed"),
        ("x = dict(dict(a=1), dict(b=1))", "dict() does not take"),
        ("_base_.steps.append(1, 2)", "append() does not take"),
        ("_base_.sgd.merge(lr=1)", "merge() does not take"),
        ("_base_.sgd.update([('lr', 1)])", "update() does not take"),
        ("x = (1,); x.append(2)", "a tuple"),
        ("x = dict(a=1); x += dict(b=2)", "cannot be added to"),
        ("x = dict(a=1).keys()[0]", "works only in a loop"),
        ("x = 1.0^2", "TypeError"),
        ("if _base_.lr > 0: raise ValueError", "stops here"),
        ("assert []", "assertion fails"),
        ("custom_imports = ['os']", "must be a dict"),
        ("custom_imports = dict(imports=['os'], allow_failed_import=False)", "must be a dict"),
        ("custom_imports = dict(imports=('os',))", "must be a list"),
        ("custom_imports = dict(imports=['projects/foo.py'])", "has a path"),
    ],
)
def test_code_that_both_loaders_refuse_is_one_fault_with_its_cause(line, words):
    (message,) = refusals(CHILD + line)
    assert words in message


def test_a_placeholder_inside_quotes_leaves_junk():
    (fault,) = read(CHILD + "x = '{{_base_.lr}}/a'").faults
    assert (fault.failure, fault.key) == (Failure.GARBLED, "x")


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("lr = 5\n" + LAZY + "x = lr", 5),
        (LAZY + "x = '{{fileBasename}}'", "{{fileBasename}}"),
        ("_base_ = 'labels.py'\nx = [_base_.names[0], *_base_.names]", ["car", 0, 1]),
        (CHILD + "with open('base.py') as f: x = 1\ndel f", 1),
        ("x = '{{$X:a+b}}'", "{{$X:a+b}}"),
        ("x = 10^-3", -9),
    ],
)
def test_odd_code_gives_the_value_that_mmengine_gives(text, x):
    write("names = {0: 'car', 1: 'van'}", "labels.py")
    assert (read(text).root.get("x"), refusals(text)) == (x, [])


def test_the_union_with_a_dict_of_the_base_is_not_taken_for_pythons():
    assert isinstance(read(CHILD + "x = _base_.sgd | dict(a=1)").root.get("x"), UnknownValue)


@pytest.mark.parametrize(
    "base", ["_deprecation_ = dict(expected='x')", "import sys\nif sys.argv[1:] == [9]: u = 1"]
)
def test_two_bases_may_share_a_name_that_becomes_no_key(base):
    write(base, "one.py")
    write(base, "two.py")
    assert refusals("_base_ = ['one.py', 'two.py']") == []


@pytest.mark.parametrize("line", ["_base_ = 'child.py'", "_base_.append('child.py')"])
def test_a_second_list_of_bases_is_not_guessed_at(line):
    with pytest.raises(LrvizError, match="set again"):
        read(CHILD + line)


@pytest.mark.parametrize(
    "line", ["break", "def f(a, a): pass", "def f(): return dict(a=1, a=2)", "x = 1; global x"]
)
def test_code_that_parses_but_does_not_compile_is_a_fatal_fault(line):
    assert [(fault.failure, fault.span.line) for fault in read(CHILD + line).faults] == [
        (Failure.FATAL, 2)
    ]


def test_a_mistyped_import_of_a_base_is_a_crash():
    read(LAZY + "    from .imprts import *\nmodel = dict(type='RetinaNet')\nparam_scheduler = []")
    (found,) = (finding for finding in findings("config.py") if finding["rule"] == "base-not-found")
    assert found["crash"]
    assert "imports.py" in found["help"]
