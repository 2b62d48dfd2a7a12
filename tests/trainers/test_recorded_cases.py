"""Replays what the real trainers did: tests/data/README.md describes a case."""

import json
import math

import pytest
from support import DATA, cli, rows, write

CASES = [
    pytest.param(case, id=case["name"])
    for path in sorted((DATA / "cases").glob("*.jsonl"))
    for case in map(json.loads, path.read_text(encoding="utf-8").splitlines())
]


def arguments(case):
    """Write a case's files, and return the arguments that name its config and its options."""
    for name, text in case["files"].items():
        write(text, name)
    return [case["config"], *case["args"]]


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-18)


@pytest.mark.parametrize("case", [case for case in CASES if "crash" not in case.values[0]])
def test_the_curve_equals_the_one_that_the_real_trainer_gave(case):
    table = rows(*arguments(case))
    first = case["first_iteration"]
    assert [int(row["iteration"]) for row in table] == [*range(first, first + case["iterations"])]
    for position, name in enumerate(("lr", "momentum"), start=1):
        if case[f"{name}_sum"] is not None:
            values = [float(row[name]) for row in table]
            drawn = [values[point[0] - first] for point in case["points"]]
            assert drawn == close([point[position] for point in case["points"]])
            assert math.fsum(values) == close(case[f"{name}_sum"])
    if "lr_bias_sum" in case:
        assert math.fsum(float(row["lr_bias"]) for row in table) == close(case["lr_bias_sum"])


@pytest.mark.parametrize("case", CASES)
def test_the_audit_finds_the_recorded_crash_and_unused_keys(case):
    result = cli("audit", *arguments(case), "--format", "json")
    found = json.loads(result.stdout)["findings"]
    crashes = {finding["key"] for finding in found if finding["crash"]}
    if "crash" in case:
        assert case["crash"]["key"] in crashes
        assert result.exit_code == 1
        return
    assert not crashes
    assert result.exit_code in ((0,) if case.get("clean") else (0, 1))
    dead = {f["key"]: f["removable"] for f in found if "removable" in f}
    unused = {key: kind == "removable" for key, kind in case.get("unused", {}).items()}
    judged = {*unused, *case.get("used", ())}
    assert {key: dead[key] for key in dead.keys() & judged} == unused
