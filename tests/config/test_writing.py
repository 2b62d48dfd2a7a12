"""The writer of edited copies. Each expected text is what a careful person would have typed."""

import pytest
from support import write

from lrviz.config import read_document
from lrviz.config.writing import relocate_config, rewrite_config
from lrviz.errors import LrvizError

BASE = "cfg = dict(n=12, keep=1)\nsched = [dict(end=500), dict(at=(8, 11))]\n"
CHILD = "_base_ = ['base.py']\n"
LAZY = "with read_base():\n    from .base import *\n"
SHARED = "t = (4 * 2, 12 - 1)\na = dict(x=t)\nb = dict(**a)\n"
LOOPED = "s = tuple(dict(e=i * 2) for i in (1, 2))\n"


def copy(name, text, changes, path=None):
    write(BASE, "base.py")
    document = read_document(write(text.encode(), name))
    copied = rewrite_config(document, changes, lambda read: read.root)
    return (relocate_config(copied, path) if path else copied).source.text


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        ("a:\r\n  lr: 0.003  # peak\r\n", {"a.lr": 0.00075}, "a:\r\n  lr: 0.00075  # peak\r\n"),
        ("lr: 3.0e-3", {"lr": 1e-3}, "lr: 1.0e-3"),
        ("at:\n- 8  # one\n- 11\n", {"at": [50, 69]}, "at:\n- 50  # one\n- 69\n"),
        ("at:\n- 8\n- 11\nb: 1", {"at": [5]}, "at: [5]\nb: 1"),
        ('g: "0,1"\nd: # none\n', {"g": "0", "d": "0,1"}, "g: \"0\"\nd: '0,1' # none\n"),
        ("a:\r\n  b: 1 # c\r\nd: 2", {"a.n": 3, "e.f": 4}, None),
        ("a: {b: 1}", {"a.n": 3}, "a: {n: 3, b: 1}"),
        ("n: &n 8\na: *n\nb: *n\n", {"a": 4}, "n: &n 4\na: *n\nb: *n\n"),
        ("n: &n 8\na: *n\nb: *n\n", {"a": 4, "b": 8}, "n: &n 4\na: *n\nb: 8\n"),
    ],
)
def test_a_yaml_edit_keeps_the_layout_comments_and_anchors(text, changes, expected):
    added = "a:\r\n  b: 1 # c\r\n  n: 3\r\nd: 2\r\ne:\r\n    f: 4\r\n"
    assert copy("c.yaml", text, changes) == (expected or added)


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        ("a = dict(名=1, lr=1e-3)  # c", {"a.lr": 5e-4}, "a = dict(名=1, lr=5.0e-4)  # c"),
        ("n = 12\na = [n, n // 2]", {"a": [36, 18]}, "n = 36\na = [n, n // 2]"),
        ("n = 12\na = [n, n - 1]", {"a": [36, 33]}, "n = 36\na = [n, 33]"),
        ("n = 12\na = dict(x=n, y=n)", {"a.x": 6, "a.y": 12}, "n = 6\na = dict(x=n, y=12)"),
        ("n = 24 // 2\na = [n, n * 2]", {"a": [5, 10]}, "n = 5\na = [n, n * 2]"),
        ("a = dict(x=[i * 4 for i in (2, 3)])", {"a.x": [5, 6]}, "a = dict(x=[5, 6])"),
        ("n = 1\nn += 1\na = dict(x=n)", {"a.x": 5}, "n = 1\nn += 1\na = dict(x=5)"),
        ("h = dict(n=[12])\na = h['n'][0]", {"a": 5}, "h = dict(n=[5])\na = h['n'][0]"),
        ("h = dict(n=12)\na = h['n']\nh['n'] = 3", {"a": 5}, "h = dict(n=12)\na = 5\nh['n'] = 3"),
        ("a = dict(x={{'$N:12'}})", {"a.x": 5}, "a = dict(x={{'$N:5'}})"),
        ("n = {{'$N:12'}}\na = [n]", {"a": [5]}, "n = {{'$N:5'}}\na = [n]"),
        (SHARED, {"a.x": [8, 11], "b.x": [8, 9]}, SHARED + "\nb['x'] = (8, 9)\n"),
        (LOOPED, {"s.0.e": 2, "s.1.e": 5}, LOOPED + "\ns[1]['e'] = 5\n"),
        (CHILD, {"cfg.n": 36}, CHILD + "\ncfg = dict(n=36)\n"),
        (CHILD + "cfg = dict(keep=2)", {"cfg.n": 36}, CHILD + "cfg = dict(keep=2, n=36)"),
        (CHILD + "cfg = {'keep': 2}", {"cfg.n": 36}, CHILD + "cfg = {'n': 36, 'keep': 2}"),
        (
            CHILD + "cfg = dict(\n    keep=2,  # why\n)",
            {"cfg.n": 36},
            CHILD + "cfg = dict(\n    keep=2,  # why\n    n=36,\n)",
        ),
        ("a = dict(\n  k=2  # why\n)", {"a.n": 3}, "a = dict(\n  k=2,  # why\n  n=3,\n)"),
        (CHILD, {"sched.1.at": [24, 33]}, CHILD + "\nsched = [dict(end=500), dict(at=(24, 33))]\n"),
        (
            CHILD + "x = _base_.cfg.n\n",
            {"sched.0.end": 9},
            CHILD + "x = _base_.cfg.n\n\n_base_.sched[0]['end'] = 9\n",
        ),
        (LAZY, {"sched.1.at.0": 9}, LAZY + "\nsched[1]['at'] = (9, 11)\n"),
        (LAZY, {"sched.0.end": 9, "cfg.n": 3}, LAZY + "\nsched[0]['end'] = 9\ncfg['n'] = 3\n"),
    ],
)
def test_a_python_value_is_changed_as_near_to_its_origin_as_possible(text, changes, expected):
    assert copy("c.py", text, changes) == expected


def test_an_environment_variable_is_not_replaced_by_a_number():
    with pytest.raises(LrvizError, match="environment variable"):
        copy("c.py", "import os\nn = int(os.getenv('N', 12))\na = [n]", {"a": [5]})


def test_bases_are_found_from_the_new_place():
    assert copy("c.py", CHILD, {}, "a/b/new.py") == "_base_ = ['../../base.py']\n"
    assert copy("c.py", LAZY, {}, "a/new.py") == LAZY.replace(".base", "..base")
    write(BASE, "my-configs/base.py")
    with pytest.raises(LrvizError, match="cannot import"):
        copy("my-configs/c.py", LAZY, {}, "new.py")
