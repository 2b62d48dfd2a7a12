"""The code around a config. The checkouts here are made up, with just the lines that matter."""

from pathlib import Path

import pytest
from support import cli, dota, findings, openpcdet, rules_by_key, write

MODEL = """
cfg.DATA_CONFIG.DATASET, cfg.MODEL.NAME, cfg.OPTIMIZATION, cfg.get('NUM_POINTS'), cfg.CLASS_MAP
cfg[f'GROUP_CFG_{k}']
def bin_depths(depth_min): raise SystemExit("this file must never be run"
# cfg.ONLY_IN_A_COMMENT
"""


def checkout(text, loop="lr_scheduler.step(accumulated_iter, cur_epoch)", model=""):
    """Write an OpenPCDet checkout with this loop and model code, and return its config's path."""
    write(loop, "tools/train_utils/train_utils.py")
    write(MODEL + model, "pcdet/model.py")
    return write(text, "tools/cfgs/model.yaml")


def with_model(keys):
    return openpcdet().replace("  NAME: PointPillar\n", "".join(f"  {key}\n" for key in keys))


@pytest.mark.parametrize(
    ("loop", "crashes"),
    [
        ("lr_scheduler.step(accumulated_iter, cur_epoch)", True),
        ("lr_scheduler.step(accumulated_iter)", False),
        ("# lr_scheduler.step(accumulated_iter, cur_epoch)\nlr_scheduler.step(it)", False),
    ],
)
def test_the_loop_decides_whether_sgd_crashes(loop, crashes):
    config = checkout(openpcdet(OPTIMIZER="sgd"), loop)
    assert cli("audit", config).exit_code == crashes
    assert cli("audit", config, "--trainer-version", "0.5.2").exit_code == 0


def test_keys_that_no_code_names_are_reported_in_any_section():
    config = checkout(
        with_model(
            [
                "NUM_PIONTS: 1",
                "ONLY_IN_A_COMMENT: {CHILD: 1}",
                "NAME: [{DEAD: 1, depth_min: 2, GROUP_CFG_1: 3}]",
                "CLASS_MAP: {Pickup Truck: Car, Motorcycle: Cyclist}",
            ]
        )
    )
    unknown = {f["key"]: f["help"] for f in findings(config) if f["rule"] == "unknown-key"}
    assert unknown == {
        "MODEL.NUM_PIONTS": "did you mean NUM_POINTS?",
        "MODEL.ONLY_IN_A_COMMENT": "delete it",
        "MODEL.NAME.0.DEAD": "delete it",
    }


def test_a_key_that_the_fork_reads_is_neither_unused_nor_deleted():
    text = openpcdet(EMA=1)
    config = checkout(text, model="optim_cfg.EMA, optim_cfg.WARMUP_EPOCH")
    rules = rules_by_key(config)
    assert rules["OPTIMIZATION.EMA"] == rules["OPTIMIZATION.WARMUP_EPOCH"] == "fork-reads-key"
    cli("audit", config, "--fix", "--prune")
    kept = Path(config).read_text().splitlines()
    assert {"  EMA: 1", "  WARMUP_EPOCH: 1"} <= {*kept}


def test_a_forks_optimizer_is_no_crash():
    config = checkout(openpcdet(OPTIMIZER="adamw"), model="if cfg.OPTIMIZER == 'adamw': pass")
    assert rules_by_key(config)["OPTIMIZATION.OPTIMIZER"] == "cannot-simulate"
    assert cli("audit", checkout(openpcdet(OPTIMIZER="adamw"))).exit_code == 1


def test_other_schedule_code_makes_the_curve_uncertain():
    config = checkout(openpcdet())
    write("class OneCycle: pass", "tools/train_utils/optimization/learning_schedules_fastai.py")
    assert any("finds no script" in f["message"] for f in findings(config))


def test_a_dota_checkout_gives_its_top_level_keys_and_symbols():
    defaults = "config.symbol = ''\nconfig.gpus = ''\nconfig.TRAIN = {}\nconfig.seed = 0\n"
    write(f"{defaults}assert key in config\n", "rcnn/config/config.py")
    names = (line.split(":")[0].strip() for line in dota().splitlines())
    write(" ".join(names) + " seed cfg.TRAIN.EXTRA", "rcnn/symbols/resnet_v1_101_rcnn.py")
    config = "experiments/rcnn/cfgs/a.yaml"
    assert rules_by_key(write(dota(top="seed: 1\n", EXTRA=1), config)) == {}
    assert rules_by_key(
        write(dota(symbol="resnet_v1_10_rcnn", top="SCALES: 1\n", DEAD=1), config)
    ) == {
        "symbol": "script-mismatch",
        "SCALES": "unknown-top-level-key",
        "TRAIN.DEAD": "unknown-key",
    }
