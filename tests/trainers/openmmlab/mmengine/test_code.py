"""What the code around an MMEngine config makes of its curve and its crashes."""

import pytest
from support import findings, write

CONFIG = """\
model = dict(type='RetinaNet')
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12)
train_dataloader = dict(batch_size=2, sampler=dict(type='DefaultSampler'), dataset=dict(type='X'))
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
param_scheduler = [dict(type='CosineAnnealingLR')]
"""
SCRIPT = "from mmengine.runner import Runner\n"
LOOP = "train_cfg = dict(type='Own')"
SAMPLER = "train_dataloader = dict(sampler=dict(type='Own'))"
HOOK = "custom_hooks = [dict(type='Own')]"
STEPPER = "default_hooks = dict(param_scheduler=dict(type='Own'))"
SETS_RATE = "def before_train_iter(self): group['lr'] = 0"
UNCERTAIN = [("uncertain-schedule", "note")]
UNSUPPORTED = [("cannot-simulate", "note")]


def audit(change, code="", script=SCRIPT):
    write(script, "tools/train.py")
    write(f"import torch\n{code}\n", "mine/parts.py")
    write(CONFIG, "configs/base.py")
    child = write(f"_base_ = './base.py'\n{change}\n", "configs/child.py")
    return [(found["rule"], found["severity"]) for found in findings(child, "--samples", 40)]


@pytest.mark.parametrize(
    ("change", "base", "body", "expected"),
    [
        (LOOP, "EpochBasedTrainLoop", "def run_iter(self): call_hook('after_train_iter')", []),
        (LOOP, "EpochBasedTrainLoop", "def run_iter(self): pass", UNCERTAIN),
        (LOOP, "EpochBasedTrainLoop", "def run_epoch(self): pass", UNCERTAIN),
        (LOOP, "IterBasedTrainLoop", "def __init__(self): n = len(loader)", UNCERTAIN),
        (SAMPLER, "DefaultSampler", "def set_epoch(self): pass", []),
        (SAMPLER, "DefaultSampler", "def __len__(self): pass", UNCERTAIN),
        (SAMPLER, "Sampler", "pass", UNCERTAIN),
        (HOOK, "Hook", "def before_train_iter(self): pass", []),
        (HOOK, "Hook", SETS_RATE, UNCERTAIN),
        (HOOK, "ParamSchedulerHook", "pass", UNCERTAIN),
        (STEPPER, "ParamSchedulerHook", "def before_run(self): pass", []),
        (STEPPER, "ParamSchedulerHook", SETS_RATE, UNSUPPORTED),
        ("runner_type = 'Own'", "Runner", "def val(self): pass", []),
        ("runner_type = 'Own'", "Runner", "def scale_lr(self): pass", UNCERTAIN),
        ("param_scheduler = [dict(type='Own')]", "_ParamScheduler", "pass", UNSUPPORTED),
    ],
)
def test_a_class_of_the_checkout_counts_by_what_it_changes(change, base, body, expected):
    assert audit(change, f"class Own({base}):\n    {body}") == expected


def test_a_stock_name_that_the_checkout_defines_is_neither_certain_nor_a_crash():
    change = "param_scheduler = [dict(type='CosineAnnealingLR', cycles=2)]"
    assert audit(change) == [("unknown-argument", "error")]
    assert sorted(audit(change, "class CosineAnnealingLR(Base): pass")) == [
        *UNCERTAIN,
        ("unknown-argument", "warning"),
    ]


def test_the_scripts_edits_to_the_config_are_followed():
    loaded = f"{SCRIPT}from mmengine import Config\ncfg = Config.fromfile(path)\n"
    assert audit("", script=f"{loaded}cfg.optim_wrapper.optimizer.lr *= gpus") == UNCERTAIN
    assert audit("", script="from mmengine import Config\nimport lightning") == UNCERTAIN
    assert audit("total_epochs = 3") == [("unused-key", "warning")]
    assert audit("total_epochs = 3", script=f"{loaded}print(cfg.total_epochs)") == []


@pytest.mark.parametrize("base", ["mmdet::_base_/default_runtime.py", "../x/_base_/models/a.py"])
def test_a_lost_base_that_holds_no_schedule_leaves_the_curve_certain(base):
    path = write(f"_base_ = '{base}'\n{CONFIG}", "alone.py")
    assert [found["rule"] for found in findings(path, "--samples", 40)] == ["base-not-found"]
