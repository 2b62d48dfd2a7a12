"""A resume at epoch 32 of 40 replays a warm-up. After one decay the scheduled rate is 5e-5."""

import pytest
from support import dota, findings, write

REPLAYS = "resume-replays-warmup"
COVERS = "warmup-covers-run"


@pytest.mark.parametrize(
    ("warmup_lr", "lr_step", "severities"),
    [
        ("0.00005", "'30,40'", {REPLAYS: "note"}),
        ("0.00004", "'30,40'", {REPLAYS: "warning"}),
        ("0.000005", "'30,40'", {REPLAYS: "warning", COVERS: "error"}),
        ("0.00005", "'30,36'", {REPLAYS: "warning", COVERS: "error"}),  # it hides the second decay
    ],
)
def test_a_replayed_warmup_is_judged_by_how_far_it_moves_the_rate(warmup_lr, lr_step, severities):
    resume = {"RESUME": "true", "begin_epoch": 32, "end_epoch": 40}
    warmup = {"warmup": "true", "warmup_lr": warmup_lr, "warmup_step": 1000}
    config = write(dota(lr="0.0005", lr_step=lr_step, **resume, **warmup))
    found = {finding["rule"]: finding["severity"] for finding in findings(config, "--samples", 110)}
    assert {rule: found[rule] for rule in (REPLAYS, COVERS) if rule in found} == severities
