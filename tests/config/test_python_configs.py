"""The static reader of Python configs. Expected trees are the real loader's, or Python's own."""

import os
from pathlib import Path

import pytest
from support import cli, findings, said, write

from lrviz.config import Quirk, UnknownValue, read_document, with_overrides
from lrviz.config.python.variables import find_stale_variables
from lrviz.config.tree import Failure, Tuple
from lrviz.errors import LrvizError

BASE = """\
lr = 0.01
steps = [8, 11]
optimizer = dict(type='SGD', lr=lr, extra=dict(a=1, b=[2]))
"""
CHILD = "_base_ = 'base.py'\n"
LAZY = "from mmengine.config import read_base\nwith read_base():\n    from .base import *\n"
SCHEDULE = """\
model = dict(type='RetinaNet')
train_cfg = dict(by_epoch=False, max_iters=100)
train_dataloader = dict(batch_size=2, dataset=dict(type='DOTADataset'))
lr = 0.01
optim_wrapper = dict(optimizer=dict(type='SGD', lr=lr))
param_scheduler = [dict(type='MultiStepLR', by_epoch=False, milestones=[50])]
"""


def read(text, base=BASE):
    write(base, "base.py")
    return read_document(write(text, "config.py"))


def values(text):
    document = read(text)
    assert not document.faults
    return document.root.plain()


def unknown_keys(text):
    return {key for key, node in read(text).root.walk() if isinstance(node.value, UnknownValue)}


@pytest.mark.parametrize(
    "text",
    [
        "x = 1 / 3 + 2 ** -2 * 7 // 2 % 5 - -1 + (1 << 30)",
        "n = 3\nx = [f'{n:03d}-{n / 8!r:>6}', '%s/%.2f' % ('a', n), '{}_{k}'.format(1, k=2)]",
        "x = [i * j for i in range(1, 4) for j in (1, 10) if i != 2]",
        "x = {k: v for k, v in zip('ab', reversed([1, 2]))}",
        "x = [[i, v] for i, v in enumerate('ab', start=1)]",
        "a = dict(k=1)\nx = {**a, 'm': dict(a, j=2), 'n': a | dict(k=3)}",
        "a = [1, 2, 3]\nx = a[1:] + a[:1] * 2 + [*a, a[-1], len(a), sum(a), max(a), round(2.5)]",
        "x = 0\nfor i in range(9):\n if i % 2: continue\n if i > 5: break\n x += i\nelse: x = -1",
        "a = [1]\nx = a\na += [2]\na.append(3)\na.insert(0, a.pop())\na.remove(1)\ndel a[0]",
        "a = dict(k=dict(i=1))\nx = a\na.update(k=dict(j=2))\na.setdefault('m', a.get('z', 5))",
        "import copy\na = dict(k=[1])\nx = copy.deepcopy(a)\na['k'].append(2)",
        "from math import ceil, pi\nimport math\nx = [ceil(pi), math.sqrt(4), int('12'), str(1.5)]",
        "a, (b, c) = 1, (2, 3)\nx: list = [a if b < c <= 3 else 0, None or b, a in [1], not a]",
        "x = '/'.join('a b'.upper().split()).replace('A', 'c')",
    ],
)
def test_evaluates_as_python_does(text):
    names = {}
    exec(text, names)
    assert values(text)["x"] == names["x"]


def test_tells_tuples_from_lists():
    root = read("a = (1, 2)\nb = [1, 2]\nc = a + a\nd = list(a)").root
    assert [isinstance(n.value, Tuple) for n in root.entries.values()] == [True, False, True, False]


def test_nothing_is_run_or_imported():
    write("open('imported', 'w')", "local.py")
    text = "import local, os\nos.mkdir('made')\nx = open('opened', 'w')\ny = '{0.real}'.format(1)"
    assert unknown_keys(text) == {"local", "os", "x", "y"}
    assert sorted(os.listdir()) == ["base.py", "config.py", "local.py"]


@pytest.mark.parametrize(
    ("text", "optimizer"),
    [
        ("optimizer = dict(extra=dict(b=[3]))", {"lr": 0.01, "extra": {"a": 1, "b": [3]}}),
        ("optimizer = dict(extra=dict(_delete_=True, c=1))", {"lr": 0.01, "extra": {"c": 1}}),
        ("optimizer = dict(extra=None, lr={{ _base_.steps }})", {"lr": [8, 11], "extra": None}),
        ("optimizer = dict(extra=0, lr=_base_.lr * _base_['steps'][0])", {"lr": 0.08, "extra": 0}),
        ("_base_.optimizer.extra.b[0] = 5", {"lr": 0.01, "extra": {"a": 1, "b": [5]}}),
        ("_base_.optimizer.update(extra=dict(a=4))", {"lr": 0.01, "extra": {"a": 4, "b": [2]}}),
        ("del _base_.optimizer.extra", {"lr": 0.01}),
        # Where there is nothing to drop, the mark stays.
        (
            "optimizer = dict(extra=0, new=dict(_delete_=True))",
            {"lr": 0.01, "extra": 0, "new": {"_delete_": True}},
        ),
        # The copy of a base's dict has lists of its own.
        (
            "_base_.optimizer.extra.copy().b.append(3)",
            {"lr": 0.01, "extra": {"a": 1, "b": [2]}},
        ),
    ],
)
def test_merges_over_the_base(text, optimizer):
    assert values(CHILD + text)["optimizer"] == {"type": "SGD", **optimizer}


@pytest.mark.parametrize(
    ("text", "extra"),
    [
        ("optimizer.update(extra=dict(a=4))", {"a": 4, "b": [2]}),
        ("optimizer.merge(dict(extra=dict(_delete_=True, a=lr)))", {"a": 0.01}),
        ("optimizer.extra.a = steps[1]", {"a": 11, "b": [2]}),
        ("optimizer = dict(extra=dict(a=4))", {"a": 4}),
    ],
)
def test_read_base_edits_in_place(text, extra):
    assert values(LAZY + text)["optimizer"]["extra"] == extra


def test_a_class_is_its_name_only_as_a_type():
    base = "from torch.optim import AdamW as Adam\nimport torch\nkind = torch.optim.SGD"
    root = read(LAZY + "a = dict(type=Adam)\nb = dict(type=kind, lr=torch.LR)", base).root
    assert (root.get("a.type"), root.get("b.type")) == ("AdamW", "SGD")
    assert isinstance(root.get("b.lr"), UnknownValue)


def test_a_child_leaves_its_base_as_it_was():
    assert values(CHILD + "_base_.steps.append(12)")["steps"] == [8, 11, 12]
    assert values(CHILD)["steps"] == [8, 11]


def test_a_base_is_shared_until_it_changes():
    first = read(CHILD + "a = 1")
    second = read(CHILD + "a = 2")
    assert first.root.find("optimizer") is second.root.find("optimizer")
    assert read(CHILD + "a = 2", "lr = 5").root.plain() == {"lr": 5, "a": 2}


def test_bases_count_from_the_file_that_names_them():
    write("a = 1", "configs/_base_/a.py")
    write("_base_ = ['./a.py']\nb = 2", "configs/_base_/b.py")
    write("folder = '../_base_/'\n_base_ = [folder + 'b.py']", "configs/det/c.py")
    document = read_document("configs/det/c.py")
    assert document.root.plain() == {"a": 1, "b": 2, "folder": "../_base_/"}
    assert [Path(base.name) for base in document.bases] == [
        Path("configs/_base_/b.py"),
        Path("configs/_base_/a.py"),
    ]


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("_base_ = 'mmx::_base_/s.py'", "env/lib/python3.10/site-packages/mmx/.mim/configs/_base_"),
        ("_base_ = 'mmx::_base_/s.py'", "configs/_base_"),
        ("with read_base():\n  from mmx.configs.s import *", "mmx/configs"),
    ],
)
def test_finds_a_package_without_importing_it(text, path, monkeypatch):
    monkeypatch.setenv("CONDA_PREFIX", os.path.abspath("env"))
    write("raise SystemExit", "mmx/__init__.py")
    write("a = 1", f"{path}/s.py")
    assert values(text) == {"a": 1}


def test_placeholders_take_the_file_name_and_only_plain_environment_values(monkeypatch):
    monkeypatch.setenv("RATE", "2e-3")
    monkeypatch.setenv("TOKEN", "a secret")
    text = (
        "a = {{'$RATE:0.1'}}\nb = {{$UNSET:12}}\nc = '{{$UNSET:data}}/x'\n"
        "d = '{{ fileBasenameNoExtension }}'\ne = '{{$TOKEN:none}}'\nf = {{$UNSET:}}"
    )
    hidden = UnknownValue("it comes from the trainer's environment")
    expected = {"a": 0.002, "b": 12, "c": "data/x", "d": "config", "e": hidden, "f": hidden}
    assert values(text) == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_positions_count_characters_in_the_file_that_holds_the_value(newline):
    text = CHILD + "optimizer = dict(名='学习率😀', s={{_base_.steps}}, e={{$UNSET:1}}, x={'k': 2})"
    root = read(text.replace("\n", newline)).root
    places = {key: root.find(f"optimizer.{key}").place for key in ("s", "x.k", "lr", "s.1")}
    assert {key: (str(place), place.text) for key, place in places.items()} == {
        "s": ("config.py:2:28", "s={{_base_.steps}}"),
        "x.k": ("config.py:2:67", "'k': 2"),
        "lr": ("base.py:3:30", "lr=lr"),
        "s.1": ("base.py:2:13", "11"),
    }


@pytest.mark.parametrize(
    ("text", "lost"),
    [
        ("x = foo(n) + 1", {"x"}),
        ("if foo(): n = 2", {"n"}),
        ("while foo(n): pass", set()),
        ("if foo(len(a), n > 1): print(d)", set()),
        ("if foo(): d['k'] = 2", {"d.k"}),
        ("if foo(): d['new'] = 2\nx = 'new' in d\ny = len(d)", {"d.new", "x", "y"}),
        ("foo(a)", {"a", "d.items"}),
        ("foo(d)", {"a", "d"}),
        ("d[foo()] = 1", {"a", "d"}),
        ("a.sort(key=foo)", {"a", "d.items"}),
        ("if foo(): a += [1]", {"a", "d.items"}),
        ("if foo(): a = []", {"a"}),
        ("x = a if foo() else []\nx.append(1)", {"a", "d.items", "x"}),
        ("for i in [1, 2]:\n  if foo(): break\n  n = i", {"i", "n"}),
        ("def f():\n  global n\n  n = 2\n  d['k'] = m = 3\nf()", {"f", "n", "d.k"}),
        ("def f():\n  d['k'] = 3", {"f"}),
        ("e = d\ntry:\n  d['k'] = 2\n  d = {}\nfinally: pass", {"d", "e.k"}),
        ("exec(foo)\nlater = 1", {"n", "a", "d"}),
        ("globals()['n'] = 2", {"n", "a", "d"}),
        ("from mine import *", {"n", "a", "d"}),
        ("from math import *\nx = tau", {"x"}),
        ("foo(a)\na = [1]", {"d.items"}),
    ],
)
def test_code_that_cannot_be_evaluated_taints_what_it_can_reach(text, lost):
    start = "from m import foo\nn = 1\na = [1]\nd = dict(k=1, items=a)\n"
    assert unknown_keys(start + text) - {"foo"} == lost


def test_taint_reaches_into_the_base():
    start = CHILD + "import os\n"
    text = "if os.getenv('A'): _base_.optimizer.extra.a = 2\nos.f(_base_.steps)"
    assert unknown_keys(start + text) == {"os", "optimizer.extra.a", "steps"}
    assert unknown_keys(start + "os.f(_base_)") == {"os", "lr", "steps", "optimizer"}


def test_an_unknown_value_stops_only_a_schedule_that_needs_it():
    write(SCHEDULE + "import os\nmodel['depth'] = os.cpu_count()", "config.py")
    assert cli("plot", "config.py", "-o", "-").exit_code == 0
    write(SCHEDULE + "import os\noptim_wrapper['optimizer']['lr'] = os.cpu_count()", "config.py")
    result = cli("plot", "config.py", "-o", "-")
    assert result.exit_code == 2
    assert "--set optim_wrapper.optimizer.lr=" in said(result.stderr)


def test_a_missing_base_may_supply_only_keys_that_are_not_settled():
    document = read(
        "_base_ = ['base.py', 'lost.py']\noptimizer = dict(lr=1)\nx = _base_.other\nlist = [1]\n"
        "runner = dict(epochs=2, inner=dict(_delete_=True, a=1))"
    )
    assert [(base.name, base.span.text) for base in document.missing] == [("lost.py", "'lost.py'")]
    assert not document.faults
    assert document.root.get("runner") == {"epochs": 2, "inner": {"a": 1}}
    keys = ["optimizer.momentum", "runner.epochs", "runner.inner.b", "list.1", "runner.type", "new"]
    assert [key for key in keys if document.may_inherit(key)] == ["runner.type", "new"]
    assert not read(CHILD).may_inherit("new")


def test_a_missing_import_may_replace_what_came_before_it():
    document = read(LAZY + "    from .lost import *\nown = dict(a=unseen)")
    assert not document.faults
    assert document.may_inherit("optimizer.momentum")
    assert not document.may_inherit("own.b")


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ("_base_ = ['base.py', 'other.py']", "lr", "set by two of the bases"),
        (
            CHILD + "param_scheduler = dict(type='LinearLR')",
            "param_scheduler",
            "a list in the base",
        ),
        (
            CHILD + "optim_wrapper = dict(optimizer=dict(lr=lr))",
            "optim_wrapper.optimizer.lr",
            "base",
        ),
        (CHILD + "optim_wrapper.update(clip_grad=None)", "optim_wrapper", "cannot see"),
        (CHILD + "a = dict(b=[0, {{_base_.lr}} / 2])", "a.b.1", "placeholder"),
        (CHILD + "a = {{_base_.param_scheduler}} + []", "a", "placeholder"),
        (CHILD + "a = int({{_base_.lr}})", "a", "placeholder"),
        (CHILD + "a = {{_base_.rate}}", "a", "no key 'rate'"),
        (CHILD + "_base_.train_cfg.max_iters = _base_.n", "train_cfg.max_iters", "no key 'n'"),
        (CHILD + "a = dict(k=1)\na.k = 2", "a.k", "no attribute k"),
        (CHILD + "a = dict(k=1, k=2)", "a.k", "given twice"),
        (CHILD + "a = dict(k=1 / 0)", "a.k", "ZeroDivisionError"),
        (CHILD + "a = dict(k=false)", "a.k", "not a Python value"),
        (CHILD + "a = dict(k=[(1333, 640) (1333, 800)])", "a.k.0", "these brackets call a list"),
        (CHILD + "del lr", "", "set in a base"),
        (CHILD + "a = nowhere", "a", "not defined"),
        (
            CHILD + "optim_wrapper = dict(optimizer=dict(lr={{_base_.lr}} * 2))",
            "optim_wrapper.optimizer.lr",
            "placeholder",
        ),
    ],
)
def test_code_that_kills_the_loader_is_a_crash_on_its_key(text, key, words):
    write("lr = 1", "other.py")
    read(text, SCHEDULE)
    crashes = {found["key"]: found["message"] for found in findings("config.py") if found["crash"]}
    assert list(crashes) == [key]
    assert words in crashes[key]
    assert cli("audit", "config.py").exit_code == 1


def test_the_tree_holds_the_intended_values_despite_a_crash():
    root = read(CHILD + "a = lr * 2\nb = {{_base_.lr}} / 2\nc = true\nsteps = dict(k=1)").root
    assert [root.get(key) for key in ("a", "b", "c", "steps")] == [0.02, 0.005, True, {"k": 1}]


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("a = {{_base_.lr}} + '/x'", "a"),
        ("a = len({{_base_.steps}})", "a"),
        ("_base_.optimizer.lr = {{_base_.lr}}", "optimizer.lr"),
    ],
)
def test_a_placeholder_can_garble_a_value_without_a_crash(text, key):
    assert [(f.failure, f.key) for f in read(CHILD + text).faults] == [(Failure.GARBLED, key)]


def stale(text, base=BASE, **overrides):
    root = with_overrides(read(text, base).root, overrides)
    return {
        variable.name: variable.keys
        for variable in find_stale_variables(root, ["optimizer", "wrapper"])
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CHILD + "lr = 0.1", {"lr": ["optimizer.lr"]}),
        (CHILD + "_base_.lr = 0.1", {"lr": ["optimizer.lr"]}),
        (LAZY + "lr = 0.1", {"lr": ["optimizer.lr"]}),
        (LAZY + "    from .other import *", {"lr": ["optimizer.lr"]}),
        (BASE + "lr = 0.1", {"lr": ["optimizer.lr"]}),
        (CHILD + "lr = 0.01", {}),
        (CHILD + "lr = 0.1\noptimizer = dict(lr=lr)", {}),
        (CHILD + "lr = 0.1\noptimizer = dict(lr=0.2)", {}),
        (BASE + "lr = 0.1\nhead = dict(lr=lr)", {}),
        (BASE + "lr /= 10", {}),
    ],
)
def test_a_variable_is_stale_only_if_a_key_keeps_its_old_value_by_accident(text, expected):
    write("lr = 0.5", "other.py")
    assert stale(text) == expected


def test_a_consumed_variable_is_followed_through_others_and_says_where():
    base = "n = 10\nhalf = n // 2\noptimizer = dict(at=[int(half * f) for f in (1, 2)], fixed=3)"
    assert stale(CHILD, base, n=20) == {"n": ["optimizer.at.0", "optimizer.at.1"]}
    (found,) = find_stale_variables(read(CHILD + "n = 20", base).root, ["optimizer"])
    assert str(found.used) == "base.py:2:8"


def test_a_dict_can_be_a_consumed_variable():
    base = "sgd = dict(lr=1, wd=0)\nwrapper = dict(optimizer=sgd)"
    assert stale(CHILD + "sgd = dict(lr=2)", base) == {"sgd": ["wrapper.optimizer"]}
    assert stale(CHILD, base, **{"sgd.lr": 2}) == {"sgd": ["wrapper.optimizer"]}
    both = "sgd = dict(lr=2)\nwrapper = dict(optimizer=dict(lr=2, wd=5))"
    assert stale(CHILD + both, base) == {}
    replaced = "sgd = dict(lr=2)\nwrapper = dict(_delete_=True, optimizer=sgd)"
    assert stale(CHILD + replaced, base) == {}


def test_a_key_that_is_set_twice_is_a_duplicate_and_a_variable_is_not():
    document = read("a = 1\na = 2\nb = 1\nb = 2\nc = 1\nif b: c = 2\nd = {}\nd['k'] = 1\nd = 0")
    assert [(d.key, d.earlier.value, d.later.value) for d in document.duplicates] == [("a", 1, 2)]


@pytest.mark.parametrize(
    ("line", "cause", "column"),
    [
        ("a = dict(名='学，习'，b=1)", "full-width comma", 17),
        ("a = dict（b=1)", "full-width bracket", 9),
        ("a = ‘x’", "curly quote", 5),
        ("a =\xa01", "special space", 4),
        ("a = −1", "typographic dash", 5),
        ("<<<<<<< HEAD", "merge-conflict", 1),
        ("```python", "Markdown", 1),
        ("lr = 0,003", "decimal comma", 4),
        ("a = dict(b=1", "never closed", 9),
        ("a = dict(b=1))", "no opening one", 14),
        ("a = 'x", "quote that is never closed", 5),
        ("a = dict(b=1 c=2)", "no comma", 12),
        ("  a = 1", "indentation", 2),
        ('a = "{{_base_.lr}}"', "placeholder inside quotes", 5),
    ],
)
def test_a_syntax_error_names_its_cause(line, cause, column):
    with pytest.raises(LrvizError, match=cause) as caught:
        read(f"x = {{{{_base_.lr}}}}\n{line}\n")
    assert (caught.value.span.line, caught.value.span.column) == (2, column)


@pytest.mark.parametrize(
    ("encoding", "quirk"),
    [("utf-8-sig", Quirk.BOM), ("utf-16", Quirk.UTF16), ("gbk", Quirk.NOT_UTF8)],
)
def test_reads_encodings_that_the_trainers_cannot(encoding, quirk):
    document = read("# 学习率\na = 1".encode(encoding))
    assert document.root.plain() == {"a": 1}
    assert [found for found, _ in document.quirks] == [quirk]


def test_a_python_config_is_recognised_on_standard_input():
    result = cli("plot", "-", "-o", "-", stdin=SCHEDULE)
    assert result.stdout.splitlines()[-1].split(",")[:3] == ["99", "0", "0.001"]


@pytest.mark.parametrize(
    "value",
    [
        "9 ** 9 ** 9",
        "1 << 10 ** 12",
        "'a' * 10 ** 12",
        "[0] * 10 ** 12",
        "list(range(10 ** 30))",
        "'%999999999999d' % 1",
        "'%*d' % (10 ** 11, 1)",
        "f'{1:.{10 ** 9}f}'",
        "'{:{}}'.format(1, 10 ** 11)",
        "('a' * 9000).replace('', 'a' * 9000)",
        "round(5, -10 ** 9)",
        "0x" + "f" * 9000,
        "+".join("1" * 200),
    ],
    ids=lambda value: value[:20],
)
def test_a_huge_value_is_unknown(value):
    assert unknown_keys(f"x = {value}\ny = 1") == {"x"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x = " + "[" * 200_000, "nested deeper"),
        ("x = " + "[" * 90 + "]" * 90, "nested deeper"),
        ("x = " + "-" * 100_000 + "1", "nested deeper"),
        ("if 0: pass\n" + "elif 0: pass\n" * 900, "nested deeper"),
        ("x = []\nx.append(x)", "nested deeper"),
        ("x = [0]\n" + "x = [x, x]\n" * 50, "steps"),
        ("for i in range(9999):\n  for j in range(9999): pass", "steps"),
        ("s = 'a' * 19000\nx = [s] * 19000", "steps"),
        ("#" * 500_001, "characters"),
        ("_base_ = ['base.py'] * 101", "100 bases"),
        ("_base_ = 'config.py'", "its own base"),
        ("_base_ = 3", "a path or a list"),
        (" \n", "empty"),
    ],
    ids=lambda value: value[:20],
)
def test_refuses_what_is_past_a_limit(text, cause):
    with pytest.raises(LrvizError, match=cause):
        read(text)


def test_a_diamond_of_bases_is_read_once():
    for level in range(40):
        write(f"_base_ = ['d{level + 1}.py'] * 2", f"d{level}.py")
    write("a = 1", "d40.py")
    document = read("_base_ = 'd0.py'")
    assert (len(document.bases), document.root.plain()) == (41, {"a": 1})
    assert {fault.key for fault in document.faults} == {"a"}


def test_faults_are_capped():
    assert len(read("x = [" + "{{_base_.a}}," * 5000 + "]").faults) == 100
