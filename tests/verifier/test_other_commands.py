"""A log that is given to a command for configs."""

import pytest
from support import DATA, cli, openpcdet, said, write

LOGS = [
    "openpcdet/head-onecycle/train_20270102-070039.log",
    "openpcdet/head-onecycle/tensorboard/events.out.tfevents.1798873239.host",
    "openpcdet/2022-11-onecycle/log_train_20270102-070139.txt",
    "dota/fresh/stdout.txt",
    "mmcv/iterations/20240101_090000.log.json",
    "ultralytics/recorded-8.0-sgd/results.csv",
]


@pytest.mark.parametrize("name", LOGS)
def test_a_log_is_pointed_to_verify(name):
    result = cli("audit", DATA / "runs" / name)
    assert result.exit_code == 2
    assert "is a log, not a config" in said(result.output)
    assert "lrviz verify" in said(result.output)


@pytest.mark.parametrize("name", LOGS)
def test_plot_draws_any_file_that_verify_takes(name):
    result = cli("plot", DATA / "runs" / name, "--no-file")
    assert result.exit_code == 0
    assert "Every rate in the log agrees with the simulation" in said(result.output)


def test_a_config_may_quote_a_log():
    text = f"# 2024-01-01 09:00:00,000 INFO mAP 77.3\n{openpcdet()}"
    assert cli("audit", write(text, "config.txt")).exit_code == 0
