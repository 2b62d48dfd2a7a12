"""The examples in the rules' manuals."""

import shlex

import pytest
from support import cli, findings, write

from lrviz.catalog import list_manuals

SAMPLES = [
    pytest.param(manual.id, sample, id=f"{manual.id}-{sample.kind}")
    for manual in list_manuals()
    for sample in manual.samples
]


@pytest.mark.parametrize(("rule", "sample"), SAMPLES)
def test_an_example_draws_its_finding_and_an_instead_does_not(rule, sample):
    config = write(sample.text, "config.py" if sample.language == "python" else "config.yaml")
    found = {finding["rule"] for finding in findings(config, *shlex.split(sample.options))}
    assert (rule in found) == (sample.kind == "Example")
    assert rule == "unreadable-file" or "unreadable-file" not in found


def test_the_index_lists_every_rule_within_80_columns():
    index = cli("rules").stdout
    assert all(f"  {manual.id} " in index for manual in list_manuals())
    assert max(map(len, index.splitlines())) <= 80


def test_one_rule_is_explained_and_a_misspelled_one_is_suggested():
    assert "LR: 3.0e-3" in cli("rules", "number-as-text").stdout
    result = cli("rules", "unused_keys")
    assert result.exit_code == 2
    assert "did you mean unused-key?" in result.stderr
