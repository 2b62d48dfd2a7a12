"""The advice to delete a key must leave a file that loads."""

import pytest
from support import dota, findings, openpcdet, write


def finding_on(key, text, name="config.yaml"):
    return next((found for found in findings(write(text, name)) if found["key"] == key), None)


def test_an_unknown_key_that_holds_an_anchor_is_a_variable():
    text = openpcdet(NUM_EPOCHS=None, LENGTH="&length 80") + "  NUM_EPOCHS: *length\n"
    assert finding_on("OPTIMIZATION.LENGTH", text) is None
    assert finding_on("OPTIMIZATION.LENGTH", text.replace("*length", "80"))["removable"]


def test_a_dead_key_that_holds_an_anchor_is_not_removable():
    text = openpcdet(MOMENTUM="&m 0.8", MOMS=None) + "  MOMS: [0.95, *m]\n"
    assert finding_on("OPTIMIZATION.MOMENTUM", text)["removable"] is False


def test_a_key_that_only_uses_an_anchor_is_removable():
    text = openpcdet(WEIGHT_DECAY="&small 0.01", LR_DECAY="*small")
    assert finding_on("OPTIMIZATION.LR_DECAY", text)["removable"] is True


@pytest.mark.parametrize(
    ("key", "text", "line"),
    [
        ("spacing", "spacing: &n 5\nimgsz: 640\noptimizer: SGD\nepochs: *n\n", 4),
        ("spacing", dota(top="spacing: &n 60\n", end_epoch="*n"), 12),
        ("OPTIMIZATION.LR", openpcdet(LR="&n 0.01", WEIGHT_DECAY="*n") + "  LR: 0.003\n", 10),
    ],
)
def test_the_advice_to_delete_an_anchor_first_names_its_use(key, text, line):
    assert finding_on(key, text)["help"].startswith(f"first write the value of *n in line {line}")
