"""Whose YAML a file is, and what can be claimed of it in a fork."""

import pytest
from support import cli, dota, findings, rows, said, write

CONFIG = "experiments/rcnn/cfgs/a.yaml"
ON_PATH = "import sys\nsys.path.insert(0, 'rcnn')\n"
DEFAULTS = """
from easydict import EasyDict as edict
config = edict()
config.symbol = config.gpus = ''
config.dataset = edict(proposal='rpn')
config.TRAIN = edict(lr=0, lr_step='', lr_factor=0.1, momentum=0.9, begin_epoch=0, end_epoch=0)
config.TRAIN.update(warmup=False, warmup_lr=0, warmup_step=0, BATCH_IMAGES=2, halve=False)

def update_config(file):
    for key, value in load(file).items():
        if key not in config:
            raise ValueError(key)
"""
SCRIPT = """
import argparse
import mxnet as mx
from config.config import config, update_config
from core.loader import AnchorLoader
from utils.load_data import load_gt_roidb, load_proposal_roidb, filter_roidb
from utils.lr_scheduler import WarmupMultiFactorScheduler, CosineScheduler
parser = argparse.ArgumentParser()
parser.add_argument('--cfg')
parser.add_argument('--frequent')
update_config(parser.parse_args().cfg)

def main():
    train = config.TRAIN
    network = eval(config.symbol)().get_symbol(config)
    devices = len([mx.gpu(int(i)) for i in config.gpus.split(',')])
    images = filter_roidb(load_gt_roidb(config.dataset), config)
    loader = AnchorLoader(network, images, config, batch_size=train.BATCH_IMAGES * devices)
    factor = train.lr_factor
    epochs = [float(each) for each in train.lr_step.split(',')]
    ahead = [each - train.begin_epoch for each in epochs if each > train.begin_epoch]
    steps = [int(each * len(images) / devices) for each in ahead]
    rate = train.lr * factor ** (len(epochs) - len(ahead))
    print 'steps', steps
    s = WarmupMultiFactorScheduler(steps, factor, train.warmup, train.warmup_lr, train.warmup_step)
    settings = {'learning_rate': rate, 'momentum': train.momentum, 'lr_scheduler': s}
    mx.mod.Module(network).fit(
        loader, optimizer_params=settings, begin_epoch=train.begin_epoch, num_epoch=train.end_epoch)

if __name__ == '__main__':
    main()
"""


def checkout(script=SCRIPT, loader="assert len(roidb) == 1, 'Single batch only'"):
    write(DEFAULTS, "rcnn/config/config.py")
    write(dota(), "rcnn/symbols/resnet_v1_101_rcnn.py")
    write(script, "rcnn/run.py")
    write(loader, "lib/rpn/rpn.py")


def join_uncertainties(text):
    found = findings(write(text, CONFIG), "--samples", 100)
    return " ".join(f["message"] for f in found if f["rule"] == "uncertain-schedule")


def list_rules_and_severities(text, name="config.yaml"):
    found = findings(write(text, name), "--samples", 100)
    return {(f["rule"], f["severity"]) for f in found if f["rule"] != "unknown-key"}


@pytest.mark.parametrize(
    "text",
    [
        "TRAIN: {lr: 0.01, begin_epoch: 0, end_epoch: 100, lr_step: [60, 90], optimizer: adam}",
        "MODEL: {NAME: pose_net}\nTRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90]}",
        "{lr: 0.01, lr_step: '90,120', arch: dla_34, task: ctdet, num_epochs: 140, head_conv: 64}",
    ],
)
def test_another_programs_yaml_is_not_taken_for_a_config(text):
    result = cli("plot", write(text), "--samples", 100)
    assert (result.exit_code, "is not a training config" in result.stderr) == (2, True)
    forced = cli("audit", "config.yaml", "--trainer", "dota")
    assert (forced.exit_code, "crash" in forced.output) == (2, False)


@pytest.mark.parametrize(
    "text",
    [
        "TRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90]}",
        "TRAIN: {lr: 0.01, end_epoch: 100, lr_step: [60, 90], END2END: true, my_loss: 1}",
        "{lr: 0.01, end_epoch: 100, lr_step: '60,90', my_loss: 1}",
    ],
)
def test_an_excerpt_is_still_recognised(text):
    assert cli("plot", write(text), "--samples", 100, "--no-file").exit_code == 0


def test_an_fpns_second_stage_trains_without_end2end():
    config = dota("resnet_v1_101_rcnn_fpn", top="dataset: {proposal: rpn}\n", END2END="false")
    assert list_rules_and_severities(config) == {("second-stage-only", "note")}


def test_a_forks_key_makes_a_crash_a_warning():
    assert list_rules_and_severities(dota(BATCH_IMAGES=2)) == {("script-mismatch", "error")}
    assert list_rules_and_severities(dota(BATCH_IMAGES=2, MIXUP=1)) == {
        ("script-mismatch", "warning")
    }
    assert list_rules_and_severities(dota(lr="5e-4", MIXUP=1)) == {("number-as-text", "error")}


def test_the_checkouts_loader_decides_on_larger_batches():
    checkout()
    assert list_rules_and_severities(dota(BATCH_IMAGES=2), CONFIG) == {("script-mismatch", "error")}
    checkout(loader="# assert len(roidb) == 1, 'Single batch only'")
    assert list_rules_and_severities(dota(BATCH_IMAGES=2), CONFIG) == {
        ("script-mismatch", "warning"),
        ("uncertain-schedule", "note"),
    }
    assert list_rules_and_severities(dota(), CONFIG) == set()


@pytest.mark.parametrize(
    ("old", "new", "expected_text"),
    [
        ("/ devices", "/ devices / 2", "run.py:25: the milestones fall on other iterations"),
        ("each * len(images) / devices", "len(images) / devices * each", "run.py:25: the mile"),
        ("= WarmupMultiFactor", "= Cosine", "run.py:27: lrviz finds no WarmupMultiFactorScheduler"),
        ("train.lr *", "train.lr * devices *", "learning_rate is 0.001, and not 0.0005"),
        ("train.warmup,", "False,", "run.py:25: warmup is False, and not True"),
        ("=train.end_epoch", "=30", "run.py:27: num_epoch is 30, and not 60"),
        ("(network, images,", "(network, images[:50],", "run.py:18: the loader gets other images"),
        ("train.lr *", "mx.tune() *", "run.py:23: lrviz cannot follow mxnet.tune()"),
        ("IMAGES * devices", "IMAGES", "run.py:18: batch_size is 1, and not 2"),
        ("loader, optimizer_p", "loader, optimizer='adam', optimizer_p", "optimizer is 'adam'"),
        (
            "    factor = t",
            "    del images[9:]\n    factor = t",
            "run.py:19: lrviz cannot follow what",
        ),
        ("    settings = ", "    s.factor = 1\n    settings = ", "run.py:26: lrviz cannot follow"),
        ("(config.dataset)", "(config.dataset, flip=True)", "run.py:17: FLIP does not decide"),
        ("    main()", "    fire(main)", "lrviz cannot follow rcnn/run.py to its call of fit()"),
    ],
)
def test_a_script_that_passes_other_values_is_named_by_its_line(old, new, expected_text):
    checkout(SCRIPT.replace(old, new))
    assert expected_text in join_uncertainties(dota(gpus="'0,1'"))


@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("/ devices", "/ (devices * train.BATCH_IMAGES)"), ("steps", "decays")],
)
def test_a_script_that_passes_the_same_values_is_certain(old, new):
    checkout(SCRIPT.replace(old, new))
    assert (
        join_uncertainties(dota(gpus="'0,1'", lr_step="'4.83,52'", begin_epoch=5, RESUME="true"))
        == ""
    )


def test_a_forks_branch_counts_only_for_the_config_that_takes_it():
    checkout(SCRIPT.replace("    print", "    if train.halve: rate /= 2\n    print"))
    write(dota(), "experiments/rcnn/cfgs/plain.yaml")
    write(dota(halve="true"), "experiments/rcnn/cfgs/halved.yaml")
    (finding,) = (f for f in findings(".") if f["rule"] == "uncertain-schedule")
    assert finding["file"].endswith("halved.yaml")


def test_a_scheduler_that_is_not_upstreams_makes_the_curve_uncertain():
    checkout()
    write("class WarmupMultiFactorScheduler:\n    print 'lr'\n", "lib/utils/lr_scheduler.py")
    assert "lib/utils/lr_scheduler.py:1" in join_uncertainties(dota())


def check(script, *flags, **keys):
    write(dota(**keys), CONFIG)
    words = ("--samples", 100, "python", script, "--cfg", CONFIG, *flags)
    return said(cli("check", *words).output)


def test_a_started_script_is_what_it_contains_whatever_its_name():
    checkout()
    write(SCRIPT.replace("train.lr *", "0.1 *"), "rcnn/other.py")
    started = write(f"{ON_PATH}import run\nrun.main()\n", "experiments/rcnn/train_alternate.py")
    assert "END2END is off" in check(started, END2END="false")
    assert "schedule code" not in check(started)
    assert "learning_rate is 0.1" in check(write(f"{ON_PATH}import other\nother.main()\n", started))
    write(SCRIPT.replace("(load_gt_roidb", "(load_proposal_roidb"), "rcnn/train_end2end.py")
    assert "END2END is off" not in check("rcnn/train_end2end.py", END2END="false")


def test_every_module_that_parses_the_command_must_take_a_flag():
    checkout()
    started = write(f"{ON_PATH}import run\nimport score\nrun.main()\n", "experiments/rcnn/train.py")
    write(SCRIPT, "rcnn/score.py")
    assert "does not take --frequent" not in check(started, "--frequent", 5)
    write(SCRIPT.replace("--frequent", "--vis"), "rcnn/score.py")
    assert "does not take --frequent" in check(started, "--frequent", 5)


def test_a_missing_symbol_is_only_a_warning_since_a_demo_needs_none():
    checkout()
    text = dota(top="dataset: {}\n").partition("\n")[2]
    assert list_rules_and_severities(text, CONFIG) == {("script-mismatch", "warning")}


def test_a_trainer_version_is_refused():
    result = cli("plot", write(dota()), "--samples", 100, "--trainer-version", "1.0")
    assert (result.exit_code, "--trainer-version" in result.stderr) == (2, True)


@pytest.mark.parametrize(("line", "decayed"), [("0.2", 0.0001), ("train.lr_factor", 0.00025)])
@pytest.mark.parametrize("folder", ["rcnn", "another_name"])
def test_the_checkouts_script_says_whether_lr_factor_counts(line, decayed, folder):
    checkout(SCRIPT.replace("train.lr_factor", line))
    config = write(dota("resnet_v1_101_fcis", lr_factor=0.5), CONFIG.replace("rcnn", folder))
    assert float(rows(config, "--samples", 100)[4500]["lr"]) == pytest.approx(decayed)
