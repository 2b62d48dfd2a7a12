"""One fault has one rule id and one exit status, whatever the trainer."""

import pytest
from support import cli, dota, findings, openpcdet, said, write

import lrviz

DET3D = """\
model = dict(type='VoxelNet')
data = dict(samples_per_gpu=4)
optimizer = dict(type='adam', amsgrad=0.0, wd=0.01, fixed_wd=True)
lr_config = dict(type='one_cycle', lr_max=0.001, moms=[0.95, 0.85], div_factor=10.0, pct_start=0.4)
total_epochs = 20
"""
MMCV = """\
optimizer = dict(type='SGD', lr=0.01)
lr_config = dict(policy='fixed')
data = dict(samples_per_gpu=2)
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
MMENGINE = """\
train_cfg = dict(by_epoch=True, max_epochs=12)
train_dataloader = dict(batch_size=2, sampler=dict(type='DefaultSampler'), drop_last=True)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.01))
"""
YOLO = "epochs: 100\nbatch: 16\noptimizer: SGD\nlr0: 0.01\n"
RAMP = "by_epoch=False, end=50"
OLD = "--trainer-version 0.5.2"
SIZED = "--batch-size 4 --epochs 400"


def pointrcnn(keys=""):
    return f"TRAIN: {{PCT_START: 0.4, BNM_CLIP: 0.01, {keys}}}"


def scheduled(entry):
    return f"{MMENGINE}param_scheduler = [dict(type={entry})]"


def everywhere(rule, *launches):
    """Make one test case of a rule for each launch, which is a config and its options."""
    return [pytest.param(rule, *launch, id=f"{rule}-{n}") for n, launch in enumerate(launches)]


UNSHARED = "--batch-size 7 --gpus 2"
FAULTS = [
    *everywhere(
        "unknown-optimizer",
        (openpcdet(OPTIMIZER="lion"), ""),
        (pointrcnn("OPTIMIZER: lion"), SIZED),
        (YOLO.replace("SGD", "lion"), ""),
        (MMCV.replace("SGD", "sgd"), ""),
        (MMENGINE.replace("SGD", "sgd"), ""),
    ),
    *everywhere("refused-key", (pointrcnn("LR_DECAI: 0.1"), SIZED), (f"{YOLO}lr: 0.1", "")),
    *everywhere(
        "gradients-clipped-away",
        (openpcdet(GRAD_NORM_CLIP=0), ""),
        (pointrcnn("GRAD_NORM_CLIP: 0.0"), SIZED),
        *(
            (f"{each}optimizer_config = dict(grad_clip=dict(max_norm=0))", "")
            for each in (MMCV, DET3D)
        ),
        (MMENGINE.replace("dict(optimizer", "dict(clip_grad=dict(max_norm=0), optimizer"), ""),
    ),
    *everywhere(
        "number-as-text",
        (openpcdet(WEIGHT_DECAY="1e-4"), ""),
        (pointrcnn("WEIGHT_DECAY: 1e-4"), SIZED),
        (dota(wd="1e-4", warmup="false"), ""),
        *((each.replace("lr=", "weight_decay='1e-4', lr="), "") for each in (MMCV, MMENGINE)),
    ),
    *everywhere(
        "momentum-too-high",
        (pointrcnn("OPTIMIZER: sgd, MOMENTUM: 1.0"), SIZED),
        (dota(momentum=1, warmup="false"), ""),
        (f"{YOLO}momentum: 1.0", ""),
        (f"{MMCV}momentum_config = dict(policy='OneCycle', max_momentum=95.0)", ""),
        (
            MMCV.replace("lr=", "momentum=0.9, lr=")
            + "momentum_config = dict(policy='CosineAnnealing', min_momentum_ratio=1.2)",
            "",
        ),
        *((each.replace("lr=", "momentum=1, lr="), "") for each in (MMCV, MMENGINE)),
    ),
    *everywhere(
        "bad-decay-factor",
        (pointrcnn("LR_DECAY: -0.1"), SIZED),
        (MMCV.replace("'fixed'", "'step', step=[8], gamma=-0.1"), ""),
    ),
    *everywhere(
        "invalid-value",
        (openpcdet(OPTIMIZER="sgd", MOMENTUM=-0.9), OLD),
        (pointrcnn("OPTIMIZER: sgd, MOMENTUM: -0.9"), SIZED),
        (openpcdet(OPTIMIZER="adam", WEIGHT_DECAY=-0.1), OLD),
        (pointrcnn("WEIGHT_DECAY: -0.1"), SIZED),
        *((each.replace("lr=", "weight_decay=-0.1, lr="), "") for each in (MMCV, MMENGINE)),
        (openpcdet(), UNSHARED),
        (dota(END2END="false", top="dataset: {proposal: rpn}\n"), UNSHARED),
        (YOLO, f"{UNSHARED} --trainer-version 8.3.0"),
        *((config, UNSHARED) for config in (DET3D, MMCV, MMENGINE)),
    ),
    *everywhere(
        "trains-nothing",
        (pointrcnn(), "--batch-size 128 --epochs 400"),
        (MMCV, "--batch-size 128 --trainer-version mmseg"),
        (MMENGINE, "--batch-size 128"),
    ),
]


def audit_arguments(config, options):
    """Write a config, and return the arguments with which to audit it."""
    name = "config.py" if " = " in config else "config.yaml"
    return write(config, name), "--samples", 100, *options.split()


@pytest.mark.parametrize(("rule", "config", "options"), FAULTS)
def test_a_fault_is_the_same_error_in_every_trainer(rule, config, options):
    arguments = audit_arguments(config, options)
    assert [each["rule"] for each in findings(*arguments) if each["severity"] == "error"] == [rule]
    assert cli("audit", *arguments).exit_code == 1


def cycles(arguments):
    return (
        (MMCV.replace("'fixed'", f"'OneCycle', max_lr=0.01, {arguments}"), ""),
        (scheduled(f"'OneCycleLR', eta_max=0.01, by_epoch=False, {arguments}"), ""),
    )


@pytest.mark.parametrize(
    ("rule", "config", "options"),
    [
        *everywhere(
            "floor-above-rate",
            (openpcdet(OPTIMIZER="adam", LR_CLIP=0.01), OLD),
            (pointrcnn("LR_CLIP: 0.01"), SIZED),
            (MMCV.replace("'fixed'", "'poly', min_lr=0.1"), ""),
            (scheduled("'CosineAnnealingLR', eta_min=0.1"), ""),
            (scheduled(f"'LinearLR', {RAMP}), dict(type='PolyLR', end=12, eta_min=0.1"), ""),
        ),
        *everywhere(
            "warmup-above-rate", (openpcdet(DIV_FACTOR=0.1), ""), *cycles("div_factor=0.1")
        ),
        *everywhere("cycle-never-falls", (openpcdet(PCT_START=1.0), ""), *cycles("pct_start=1.0")),
    ],
)
def test_a_curve_that_goes_the_wrong_way_has_one_rule_in_every_trainer(rule, config, options):
    assert rule in {each["rule"] for each in findings(*audit_arguments(config, options))}


@pytest.mark.parametrize(
    "ramp", ["'CosineAnnealingLR', eta_min=0.1", "'OneCycleLR', eta_max=0.01, pct_start=1.0"]
)
@pytest.mark.parametrize("size", [(), ("--samples", 100)])
def test_a_ramp_before_a_decay_draws_no_warning(ramp, size):
    config = scheduled(f"{ramp}, {RAMP}), dict(type='MultiStepLR', milestones=[8, 11]")
    assert {each["severity"] for each in findings(write(config, "a.py"), *size)} <= {"note"}


@pytest.mark.parametrize("config", [openpcdet(), dota(), YOLO, DET3D, MMCV, MMENGINE])
def test_a_checkpoint_that_the_first_launch_cannot_have_saved_is_refused(config):
    result = cli("audit", *audit_arguments(config, "--resume-epoch 8 --before epochs=5"))
    assert (result.exit_code, "saves no checkpoint" in said(result.output)) == (2, True)


def launch(config, start="python", tail=""):
    """Check a command that trains with this config, and return its findings by rule."""
    command = f"{start} tools/train.py {write(config, 'configs/net.py')} {tail}"
    return {each.rule: each for each in lrviz.check(command, samples=100, torch="1.10").findings}


@pytest.mark.parametrize("config", [DET3D, MMCV, MMENGINE])
def test_more_processes_than_gpus_is_a_crash(config):
    start = "CUDA_VISIBLE_DEVICES=%s torchrun --nproc_per_node 2"
    assert launch(config, start % "0", "--launcher pytorch")["refused-command"].crash
    assert launch(config, start % "-1", "--launcher pytorch")["refused-command"].crash
    assert "refused-command" not in launch(config, start % "0,1", "--launcher pytorch")


@pytest.mark.parametrize("config", [MMCV, MMENGINE])
def test_a_launch_needs_the_base_that_an_audit_can_do_without(config):
    assert launch(f"_base_ = 'gone/runtime.py'\n{config}")["base-not-found"].crash
    assert cli("audit", "configs/net.py").exit_code == 0


def test_det3d_finds_the_folder_that_its_configs_name_after_themselves():
    folder = "work_dir = './work_dirs/{}/'.format(__file__[__file__.rfind('/') + 1:-3])"
    write("", "work_dirs/net/latest.pth")
    assert "work_dirs/net" in launch(DET3D + folder)["unexpected-start"].message
