"""What lrviz makes of a PointRCNN checkout. Its script is followed through the loop."""

import pytest
from support import cli, findings, said, write

CONFIG = "tools/cfgs/a.yaml"
SIZES = ("--samples", 41, "--batch-size", 4, "--epochs", 10)
DEFAULTS = """
from easydict import EasyDict
cfg = EasyDict()
cfg.TRAIN = EasyDict()
cfg.TRAIN.SPLIT = 'train'
cfg.TRAIN.OPTIMIZER = 'sgd'
cfg.TRAIN.LR = 0.002
cfg.TRAIN['MOMENTUM'] = 0.9
cfg.TRAIN.LR_DECAY = 0.5
cfg.TRAIN.DECAY_STEP_LIST = [
    50,
]
cfg.TRAIN.LR_WARMUP = False
cfg.TRAIN.WARMUP_MIN = 0.0002
cfg.TRAIN.WARMUP_EPOCH = 2

def cfg_from_file(name):
    pass
"""
SCRIPT = """
import argparse, math, torch
from lib.config import cfg, cfg_from_file
from lib.datasets.kitti_rcnn_dataset import KittiRCNNDataset
parser = argparse.ArgumentParser()
parser.add_argument('--cfg_file', default='cfgs/a.yaml')
parser.add_argument('--train_mode')
parser.add_argument('--rpn_ckpt')
parser.add_argument('--batch_size', type=int)
parser.add_argument('--epochs', type=int)
args = parser.parse_args()
cfg_from_file(args.cfg_file)
c = cfg.TRAIN
if args.train_mode not in ('rpn', 'joint') or c.OPTIMIZER not in ('sgd', 'lion'):
    raise NotImplementedError('nor "both" or "adamw"')
frames = KittiRCNNDataset(root_dir='../data', split=c.SPLIT)
loader = torch.utils.data.DataLoader(frames, batch_size=args.batch_size, drop_last=True)
optimizer = torch.optim.SGD([], lr=c.LR, momentum=c.MOMENTUM)
done = 0
for epoch in range(args.epochs):
    if epoch >= c.WARMUP_EPOCH or not c.LR_WARMUP:
        optimizer.param_groups[0]['lr'] = c.LR * c.LR_DECAY ** (epoch >= c.DECAY_STEP_LIST[0])
    for batch in loader:
        if c.LR_WARMUP and epoch < c.WARMUP_EPOCH:
            rise = (1 - math.cos(math.pi * done / (c.WARMUP_EPOCH * len(loader)))) / 2
            optimizer.param_groups[0]['lr'] = c.WARMUP_MIN + (c.LR - c.WARMUP_MIN) * rise
        optimizer.step()
        done += 1
"""


def checkout(script=SCRIPT, keys="", defaults=DEFAULTS):
    write(defaults, "lib/config.py")
    write(script, "tools/train_rcnn.py")
    write(f"TRAIN: {{DECAY_STEP_LIST: [6], {keys}}}", CONFIG)
    found = findings(CONFIG, "--trainer", "pointrcnn", *SIZES)
    return {each["rule"]: each for each in found}


@pytest.mark.parametrize("keys", ["", "LR_WARMUP: True"])
def test_a_loop_that_gives_the_stock_curve_is_certain(keys):
    assert "uncertain-schedule" not in checkout(keys=keys)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("drop_last=True", "drop_last=False", ":23: this loop has another number of batches"),
        ("range(args.epochs)", "range(args.epochs + 1)", ":20: this loop has another number"),
        ("epoch >= c.DECAY", "epoch > c.DECAY", ":27: the rate at iteration 60 is 0.002, and not"),
        ("c.LR * c.LR_DECAY", "torch.tune() * c.LR_DECAY", ":22: the rate depends on torch.tune"),
    ],
)
def test_a_loop_that_gives_another_curve_is_named_by_its_line(old, new, says):
    message = checkout(SCRIPT.replace(old, new))["uncertain-schedule"]["message"]
    assert f"tools/train_rcnn.py{says}" in message


def test_an_optimizer_is_the_forks_own_if_the_script_goes_on_with_it():
    assert "cannot-simulate" in checkout(keys="OPTIMIZER: lion")
    assert checkout(keys="OPTIMIZER: adamw")["unknown-optimizer"]["crash"]


def test_the_defaults_prove_a_crash_only_if_they_are_all_known_and_the_merge_is_upstreams():
    def severities(defaults):
        found = checkout(keys="EMA: 1, MOMENTUM: 0.8", defaults=defaults).values()
        return [each["severity"] for each in found if each["key"] == "TRAIN.EMA"]

    assert severities(DEFAULTS) == ["error"]
    assert severities(f"{DEFAULTS}cfg.TRAIN.update(more())") == ["warning"]
    assert severities(f"{DEFAULTS}def _merge_a_into_b(a, b):\n    b.update(a)") == ["warning"]


@pytest.fixture
def check(monkeypatch):
    checkout()
    write("0\n", "data/KITTI/ImageSets/train.txt")
    write("Car 0 0 0 0 0 9 9 1 1 1 0 1 10 0\n", "data/KITTI/object/training/label_2/000000.txt")
    monkeypatch.chdir("tools")

    def run(script=SCRIPT, mode="rpn"):
        sizes = ("--batch_size", 1, "--epochs", 10)
        words = ("python", write(script, "go.py"), "--train_mode", mode, *sizes)
        return said(cli("check", *words).output)

    return run


def test_a_script_of_any_name_says_which_modes_there_are(check):
    assert ": this trains 10 iterations as a new run" in check(mode="joint")
    assert "there is no mode 'both'" in check(mode="both")


def test_other_frames_make_the_count_uncertain(check):
    assert "go.py:16: this checkout may train on other" in check(SCRIPT.replace("../data", "/mnt"))
    code = "class KittiRCNNDataset:\n    def __len__(self):\n        return 7\n"
    write(code, "../lib/datasets/kitti_rcnn_dataset.py")
    assert "kitti_rcnn_dataset.py:3: this checkout may train on other" in check()
