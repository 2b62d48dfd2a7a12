"""`adapt`. Expected values are worked out by hand from the rules in docs/adapt.md."""

import os
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import SAMPLES, cli, dota, openpcdet, said, write

import lrviz
from lrviz.config import read_document

STEPS = """\
model = dict(type='RetinaNet')
train_dataloader = dict(
    batch_size=2, sampler=dict(type='DefaultSampler'), dataset=dict(type='DOTADataset'))
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=12)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02, momentum=0.9))  # the peak
param_scheduler = [
    dict(type='LinearLR', start_factor=0.001, by_epoch=False, begin=0, end=500),
    dict(type='MultiStepLR', begin=0, end=12, milestones=[8, 11], gamma=0.1),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
"""
COSINE = """\
max_epochs = 300
base_lr = 0.004
model = dict(type='RTMDet')
train_dataloader = dict(
    batch_size=32, sampler=dict(type='DefaultSampler'), dataset=dict(type='DOTADataset'))
train_cfg = dict(by_epoch=True, max_epochs=max_epochs)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=base_lr))
param_scheduler = [
    dict(type='LinearLR', start_factor=1e-5, by_epoch=False, begin=0, end=1000),
    dict(type='CosineAnnealingLR', eta_min=base_lr * 0.05, begin=max_epochs // 2, end=max_epochs,
         T_max=max_epochs // 2, convert_to_iter_based=True),
]
custom_hooks = [dict(type='PipelineSwitchHook', switch_epoch=max_epochs - 20)]
"""
MMCV = """\
model = dict(type='RotatedRetinaNet')
data = dict(samples_per_gpu=2, train=dict(type='DOTADataset'))
optimizer = dict(type='SGD', lr=0.02, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy='step', step=[8, 11], warmup='linear', warmup_iters=500, warmup_ratio=0.1)
runner = dict(type='EpochBasedRunner', max_epochs=12)
"""
BY_ITERATION = MMCV.replace("step=[8, 11]", "step=[60000, 80000], by_epoch=False").replace(
    "'EpochBasedRunner', max_epochs=12", "'IterBasedRunner', max_iters=90000"
)
YOLO = "epochs: 100\nbatch: 16\noptimizer: SGD\nlr0: 0.01\n"
LR = "optim_wrapper.optimizer.lr"
WARMUP = "param_scheduler.0.end"
MILESTONES = "param_scheduler.1"
AUTO_SCALE = "auto_scale_lr = dict(enable=True, base_batch_size=16)"
EIGHT = {"before": {"gpus": 8}}


def adapted(text, name="recipe.py", **options):
    """The new config's keys."""
    return lrviz.adapt(write(text, name), **options).config.root


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (STEPS, {"epochs": 75}, {f"{MILESTONES}.milestones": [50, 69], LR: 0.02, WARMUP: 500}),
        # 5.5 would round to the end, where the decay never comes.
        (STEPS, {"epochs": 6}, {f"{MILESTONES}.milestones": [4, 5], WARMUP: 250}),
        (STEPS, {"gpus": 1}, {LR: 0.0025, WARMUP: 4000, "auto_scale_lr.base_batch_size": 2}),
        (STEPS, {"gpus": 2, "batch_size": 32}, {LR: 0.04, "train_dataloader.batch_size": 16}),
        (STEPS, {"gpus": 2, "scale": "sqrt"}, {LR: 0.01}),
        (STEPS, {"gpus": 2, "scale": "none"}, {LR: 0.02, WARMUP: 2000}),
        (STEPS, {"gpus": 2, "set": {LR: 0.1}}, {LR: 0.1, WARMUP: 2000}),
        (STEPS, {"samples": 1600, "before": {"samples": 16000}}, {WARMUP: 50, LR: 0.02}),
        (STEPS, {"gpus": 1, "set": {"optim_wrapper.accumulative_counts": 8}}, {LR: 0.02}),
        (
            STEPS.replace("enable=False", "enable=True"),
            {"gpus": 1},
            {LR: 0.02, WARMUP: 4000, "auto_scale_lr.base_batch_size": 16},
        ),
        (
            COSINE,
            {**EIGHT, "gpus": 2, "epochs": 75},
            {
                "base_lr": 0.002,
                f"{MILESTONES}.eta_min": 0.0001,
                f"{MILESTONES}.begin": 38,
                f"{MILESTONES}.T_max": 37,
                "custom_hooks.0.switch_epoch": 70,
                WARMUP: 1000,
            },
        ),
        (
            MMCV.replace("policy='step', step=[8, 11]", "policy='inv', gamma=0.5"),
            {"epochs": 24},
            {"lr_config.gamma": 0.25},  # 1 + 0.5 × 12 = 1 + 0.25 × 24
        ),
        (
            MMCV.replace("policy='step', step=[8, 11]", "policy='exp', gamma=0.81"),
            {"epochs": 24},
            {"lr_config.gamma": 0.9},
        ),
        (
            MMCV + "evaluation = dict(interval=12)\ncheckpoint_config = dict(interval=3)",
            {"epochs": 6},
            {"evaluation.interval": 6, "checkpoint_config.interval": 3},
        ),
        # 24 decays become 12, so each is two of the old ones.
        (
            MMCV.replace("[8, 11]", "1, gamma=0.9").replace("max_epochs=12", "max_epochs=24"),
            {"epochs": 12},
            {"lr_config.step": 1, "lr_config.gamma": 0.81},
        ),
        # The variable is the run's length, whatever else it feeds.
        (
            COSINE.replace("begin=max_epochs // 2", "begin=1").replace(" // 2", ""),
            {"epochs": 30},
            {"max_epochs": 30},
        ),
        (STEPS, {"gpus": 2, "samples": 123_580}, {WARMUP: 2000}),
        (
            BY_ITERATION.replace(", by_epoch=False", ""),
            {**EIGHT, "gpus": 4},
            {"lr_config.step": [120000, 160000]},
        ),
        (MMCV + AUTO_SCALE, {"gpus": 2}, {"optimizer.lr": 0.005}),  # which MMRotate 0.x ignores
        (MMCV + "resume_from = 'latest.pth'", {"epochs": 24}, {"resume_from": None}),
        (STEPS + "resume = True\nload_from = 'a.pth'", {"gpus": 1}, {"resume": False}),
        (STEPS + "resume = True", {"gpus": 1}, {"resume": True}),
        (MMCV, {**EIGHT, "gpus": 4}, {"optimizer.lr": 0.01, "lr_config.warmup_iters": 1000}),
        (
            BY_ITERATION,
            {**EIGHT, "gpus": 4},
            {"runner.max_iters": 180000, "lr_config.step": [120000, 160000]},
        ),
        (
            BY_ITERATION,
            {"set": {"runner.max_iters": 9000}},
            {"lr_config.step": [6000, 8000], "lr_config.warmup_iters": 50},
        ),
    ],
)
def test_a_python_recipe_gets_its_rates_and_lengths_scaled(text, options, expected):
    root = adapted(text, **options)
    assert {key: root.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            openpcdet(),
            {**EIGHT, "gpus": 2, "epochs": 40},
            {"OPTIMIZATION.LR": 0.0015, "OPTIMIZATION.DECAY_STEP_LIST": [35, 45]},
        ),
        (
            openpcdet(OPTIMIZER="sgd"),
            {**EIGHT, "gpus": 4, "epochs": 20},
            {"OPTIMIZATION.DECAY_STEP_LIST": [7, 9], "OPTIMIZATION.LR_CLIP": 5e-8},
        ),
        (
            dota(gpus="'4,5,6,7'"),
            {"gpus": 2, "epochs": 120},
            {"gpus": "4,5", "TRAIN.lr": 0.0005, "TRAIN.lr_step": "90,104"},
        ),
        (
            dota("resnet_v1_101_fpn_rcnn", "'0,1'"),
            {"gpus": 1},
            {"TRAIN.lr": 0.00025, "TRAIN.warmup_lr": 2.5e-5, "TRAIN.warmup_step": 2000},
        ),
        (dota(begin_epoch=9, RESUME="true"), {"epochs": 60}, {"TRAIN.begin_epoch": 0}),
        (YOLO + "resume: true", {"epochs": 200}, {"resume": False}),
        (YOLO.replace("16", "-1"), {"batch_size": 8, "before": {"batch-size": 32}}, {"batch": 8}),
        (YOLO, {"epochs": 20}, {"close_mosaic": 2}),  # the default is 10 of 100
        (YOLO, {"batch_size": 4}, {"batch": 4, "lr0": 0.01}),
        (YOLO, {"gpus": 2, "epochs": 200}, {"device": [0, 1], "warmup_epochs": 6, "batch": 16}),
        (YOLO.replace("SGD", "AdamW"), {"batch_size": 256}, {"lr0": 0.02}),
    ],
)
def test_a_yaml_recipe_gets_its_rates_and_lengths_scaled(text, options, expected):
    root = adapted(text, "recipe.yaml", **options)
    assert {key: root.get(key) for key in expected} == expected


def test_a_script_gets_its_variable_changed_and_its_keywords_added():
    text = "from ultralytics import YOLO\nN = {}\nYOLO('a.pt').train(epochs=N, optimizer='SGD'{})\n"
    result = lrviz.adapt(write(text.format(100, ""), "train.py"), epochs=200)
    assert result.text == text.format(200, ", warmup_epochs=6, close_mosaic=20")


def test_det3d_and_pointrcnn_scale_adams_rate_by_the_square_root():
    det3d = (
        "model = dict(type='VoxelNet')\ndata = dict(samples_per_gpu=4)\ntotal_epochs = 20\n"
        "lr_config = dict(type='one_cycle', lr_max=0.001, moms=[0.95, 0.85], div_factor=10.0,"
        " pct_start=0.4)"
    )
    assert adapted(det3d, gpus=2, **EIGHT).get("lr_config.lr_max") == 0.0005
    pointrcnn = "TRAIN: {OPTIMIZER: adam_onecycle, LR: 0.002, DIV_FACTOR: 10.0, PCT_START: 0.4}"
    options = {"trainer": "pointrcnn", "before": {"batch-size": 16, "epochs": 200}}
    assert adapted(pointrcnn, "a.yaml", batch_size=4, **options).get("TRAIN.LR") == 0.001


def test_pointrcnn_takes_a_batch_that_does_not_divide():
    recipe = "TRAIN: {OPTIMIZER: adam_onecycle, LR: 0.002, DIV_FACTOR: 10.0, PCT_START: 0.4}"
    before = {"batch-size": 20, "epochs": 10}
    assert adapted(recipe, "a.yaml", gpus=2, batch_size=5, before=before).get("TRAIN.LR") == 0.001


def test_sgd_in_a_sub_section_scales_its_rate_in_proportion():
    head, keys = openpcdet(OPTIMIZER="sgd").split("OPTIMIZATION:\n")
    text = f"{head}OPTIMIZATION:\n  PRETRAIN:\n{textwrap.indent(keys, '  ')}"
    root = adapted(text, "recipe.yaml", gpus=2, trainer_version="0.5.2", **EIGHT)
    assert root.get("OPTIMIZATION.PRETRAIN.LR") == 0.00075


def test_a_file_that_computes_its_length_goes_on_doing_so():
    start = "num_gpus = 8\nper_epoch = 28130 // (num_gpus * 2)\n"
    text = start + BY_ITERATION.replace("90000", "60 * per_epoch")
    config = lrviz.adapt(write(text, "recipe.py"), gpus=2)
    assert config.text.startswith(start.replace("8\n", "2\n"))
    assert "max_iters=60 * per_epoch" in config.text
    assert config.config.root.get("optimizer.lr") == 0.005


def test_a_name_beats_the_stale_batch_of_a_base():
    write(STEPS, "schedule.py")
    child = "_base_ = 'schedule.py'\ntrain_dataloader = dict(batch_size=8)"
    assert adapted(child, "net_8xb8_coco.py", gpus=2).get(LR) == 0.005


def test_a_stale_batch_is_put_right_when_the_name_is_left_behind():
    text = STEPS.replace("base_batch_size=16", "base_batch_size=48")
    write(text, "schedule.py")
    result = lrviz.adapt(write("_base_ = 'schedule.py'", "net_8xb2.py"), "new.py", epochs=24)
    assert result.config.root.get("auto_scale_lr.base_batch_size") == 16


def test_a_length_in_iterations_gets_its_batch_on_record_under_auto_scale_lr():
    write(BY_ITERATION.replace("Rotated", "").replace("DOTA", "Coco") + AUTO_SCALE, "recipe.py")
    lrviz.adapt("recipe.py", "new.py", gpus=2)
    run = lrviz.simulate("new.py", gpus=2, samples=100_000)
    assert (run.iterations, run.key_points["lr_max"].lr) == (360_000, 0.005)
    assert [found.rule for found in run.findings if found.severity != "note"] == []


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (YOLO.replace("16", "-1"), {}, "--before batch-size=N"),
        (YOLO.replace("SGD", "auto"), {"scale": "linear"}, "no rate to scale"),
    ],
)
def test_what_ultralytics_chooses_by_itself_is_not_guessed(text, options, cause):
    with pytest.raises(lrviz.LrvizError, match=cause):
        adapted(text, "recipe.yaml", batch_size=8, **options)


def test_the_new_file_overrides_its_base_from_another_folder():
    write(STEPS, "configs/base.py")
    write("# mine\r\n_base_ = ['base.py']\r\n", "configs/child.py")
    assert cli("adapt", "configs/child.py", "--epochs", 24, "-o", "new.py").exit_code == 0
    assert Path("new.py").read_bytes().startswith(b"# mine\r\n_base_ = ['configs/base.py']\r\n")
    assert read_document("new.py").root.get(f"{MILESTONES}.milestones") == [16, 22]
    assert Path("configs/base.py").read_text() == STEPS


def test_a_base_that_the_new_place_hides_gets_its_full_path():
    write(openpcdet(), "repo/tools/cfgs/base.yaml")
    write("_BASE_CONFIG_: cfgs/base.yaml\n", "repo/tools/cfgs/child.yaml")
    lrviz.adapt("repo/tools/cfgs/child.yaml", "new.yaml", epochs=10)
    assert lrviz.simulate("new.yaml", samples=100).iterations == 200


def test_the_report_gives_sizes_alternatives_changes_and_overrides_in_order():
    result = cli("adapt", write(STEPS, "recipe.py"), "--gpus", 1, "--samples", 16000)
    text = said(result.stdout)
    parts = [
        "8 GPUs × 2 = a batch of 16 (base_batch_size)",
        "--batch-size 16",
        "--set optim_wrapper.accumulative_counts=8",
        f"{LR} 0.02 → 0.0025 × 2/16",
        "only an estimate",
        "96,000",
        f"--cfg-options auto_scale_lr.base_batch_size=2 {LR}=0.0025 {WARMUP}=4000",
    ]
    assert [text.index(part) for part in parts] == sorted(map(text.index, parts))
    assert os.listdir() == ["recipe.py"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (MMCV, ["--gpus", 1], "--before gpus=N"),
        (MMCV, ["--epochs", 1], "worse than the recipe"),
        (MMCV, ["--epochs", 24, "--resume-epoch", 12], "a new run"),
        (BY_ITERATION, ["--epochs", 24], "--set runner.max_iters=N"),
        (STEPS, ["--epochs", 24, "--scale", "sqrt"], "nothing to scale"),
        (MMCV, ["--gpus", 1, "--before", "gpu=8"], "--before gpu is not a key"),
        (STEPS, ["--gpus", 3, "--batch-size", 16], "does not divide"),
        (STEPS, ["--gpus", 1, "-o", "recipe.py"], "2 configs"),
        (STEPS, ["--gpus", 1, "-o", "curves.png"], "--samples"),
        (STEPS, ["--gpus", 1, "--samples", 9000, "-o", "curves.jpg"], "cannot tell a format"),
    ],
)
def test_a_refusal_writes_nothing(text, options, cause):
    result = cli("adapt", write(text, "recipe.py"), *options, "-o", "new.py")
    assert (result.exit_code, os.listdir()) == (2, ["recipe.py"])
    assert cause in said(result.stderr)


def test_the_overrides_are_in_each_trainers_words():
    pcdet = lrviz.adapt(write(openpcdet()), gpus=2, epochs=40, **EIGHT).overrides
    assert list(pcdet) == ["--epochs", "40", "--set", "OPTIMIZATION.LR", "0.0015"]
    assert list(lrviz.adapt(write(YOLO), epochs=200).overrides) == [
        "epochs=200",
        "warmup_epochs=6",
        "close_mosaic=20",
    ]


def test_an_existing_file_is_never_overwritten():
    result = cli("adapt", write(STEPS, "recipe.py"), "--gpus", 1, "-o", write("mine", "new.py"))
    assert (result.exit_code, Path("new.py").read_text()) == (2, "mine")


def test_a_lost_turn_is_refused():
    """Every 30 of 100 epochs becomes every 4 of 12, which loses the third decay."""
    text = MMCV.replace("[8, 11]", "30").replace("max_epochs=12", "max_epochs=100")
    with pytest.raises(lrviz.LrvizError, match="changes course at 90%"):
        adapted(text, epochs=12)


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(
    recipe=st.sampled_from(
        [
            (STEPS, "a.py", 1),
            (MMCV, "b.py", 1),
            (openpcdet(OPTIMIZER="adam", NUM_EPOCHS=60), "c.yaml", 0.5),
            (dota(gpus="'0,1,2,3,4,5,6,7'"), "d.yaml", 0),
        ]
    ),
    samples=st.integers(20_000, 200_000),
    gpus=st.integers(1, 16),
    epochs=st.integers(8, 300),
)
def test_the_bends_keep_their_share_and_the_audit_is_no_worse(recipe, samples, gpus, epochs):
    text, name, power = recipe
    old = lrviz.simulate(write(text, name), samples=samples, gpus=8)
    result = lrviz.adapt(name, samples=samples, gpus=gpus, epochs=epochs, **EIGHT)
    new = lrviz.simulate(write(result.text, f"new_{name}"), samples=samples, gpus=gpus)

    def drops(run):
        return [t / run.iterations for t in run.schedule.lr.drops()]

    def rise(run):
        return (run.key_points["lr_max"].iteration + 1) / run.iterations

    def complaints(run):
        return {found.rule for found in run.findings if found.severity != "note"}

    assert new.schedule.epochs.of(new.iterations - 1) == epochs - 1
    assert drops(new) == pytest.approx(drops(old), abs=1 / epochs)
    assert rise(new) <= rise(old) + 2 / new.iterations
    peak = old.key_points["lr_max"].lr * (gpus / 8) ** power
    assert new.key_points["lr_max"].lr == pytest.approx(peak, rel=1e-3)
    assert complaints(new) <= complaints(old)


def test_an_error_in_a_key_that_was_set_is_not_written():
    config = write(openpcdet())
    result = cli("adapt", config, "--epochs", 50, "--set", "PCT_START=1.5", "-o", "new.yaml")
    assert result.exit_code == 2
    assert not Path("new.yaml").exists()


@pytest.mark.parametrize(("flag", "takes_keys"), [("--cfg-options", True), ("--work_dir", False)])
def test_overrides_are_offered_only_to_a_script_that_takes_them(flag, takes_keys):
    parser = "import argparse\nparser = argparse.ArgumentParser()\n"
    write(f"{parser}parser.add_argument('{flag}')\nparser.parse_args()", "tools/train.py")
    config = write((SAMPLES / "mmcv_step.py").read_text(), "configs/m.py")
    assert bool(lrviz.adapt(config, epochs=24, samples=8000).overrides) == takes_keys


@pytest.mark.parametrize(("gpus", "batches"), [(3, []), (4, [16])])
def test_an_alternative_batch_divides_among_the_gpus(gpus, batches):
    result = lrviz.adapt(write(STEPS, "recipe.py"), gpus=gpus)
    assert [each.batch_size for each in result.alternatives if each.batch_size] == batches


def script(body):
    head = "import argparse, os, sys\nfrom ultralytics import YOLO\np = argparse.ArgumentParser()\n"
    train = "YOLO('a.pt').train(data='d.yaml', warmup_epochs=0, close_mosaic=0, "
    return head + body.replace("TRAIN(", train) + "\n"


FLAG = "p.add_argument('--epochs', type=int, default=<60>)\n"
BARE_FLAG = "p.add_argument('--epochs', type=int)\n"
PARSE = "args = p.parse_args()\n"


@pytest.mark.parametrize(
    "body",
    [
        FLAG + PARSE + "TRAIN(epochs=args.epochs, patience=60)",
        FLAG + PARSE + "TRAIN(**vars(args))",
        FLAG + PARSE + "TRAIN(epochs=int(args.epochs))",
        FLAG + PARSE + "n = args.epochs\nTRAIN(epochs=n)",
        FLAG + "def parse_opt():\n  return p.parse_known_args()[0]\n"
        "def main(opt):\n  TRAIN(epochs=opt.epochs)\n"
        "if __name__ == '__main__':\n  opt = parse_opt()\n  main(opt)",
        FLAG + PARSE + "def run(epochs=60):\n  TRAIN(epochs=epochs)\nrun(args.epochs)",
        FLAG.replace("<60>", "'<60>'") + PARSE + "TRAIN(epochs=args.epochs)",
        "N = <60>\n" + FLAG.replace("<60>", "N") + PARSE + "TRAIN(epochs=args.epochs)",
        BARE_FLAG + "p.set_defaults(epochs=<60>)\n" + PARSE + "TRAIN(epochs=args.epochs)",
        BARE_FLAG + PARSE + "TRAIN(epochs=args.epochs or <60>)",
        BARE_FLAG + PARSE + "c = {'epochs': <60>}\nif args.epochs:\n  c['epochs'] = args.epochs\n"
        "TRAIN(**c)",
        "p.add_argument('--quick', action='store_true')\n"
        + PARSE
        + "TRAIN(epochs=3 if args.quick else <60>)",
        "c = {'patience': 60, 'n': <60>}\nTRAIN(epochs=c['n'])",
        "c = {}\nTRAIN(epochs=c.get('n', <60>))",
        "def run(epochs=<60>):\n  TRAIN(epochs=epochs)\nrun()",
        "def run(epochs=60):\n  TRAIN(epochs=epochs)\nrun(epochs=<60>)",
    ],
)
def test_a_script_is_changed_only_where_the_value_is_defined(body):
    result = lrviz.adapt(write(script(body.replace("<60>", "60")), "train.py"), epochs=120)
    assert result.text == script(body.replace("<60>", "120"))


def test_a_flag_without_a_default_gets_one():
    rest = PARSE + "TRAIN(**{k: v for k, v in vars(args).items() if v is not None})"
    result = lrviz.adapt(write(script(BARE_FLAG + rest), "train.py"), epochs=120)
    assert result.text == script(BARE_FLAG.replace("int", "int, default=120") + rest)


def test_a_choice_of_hardware_is_no_flag():
    body = "import torch\nTRAIN(device=0 if torch.cuda.is_available() else 'cpu')"
    result = lrviz.adapt(write(script(body), "train.py"), gpus=2)
    assert result.text == script("import torch\nTRAIN(device=[0, 1])")


def test_keywords_are_added_to_the_overrides_of_a_trainer():
    text = (
        "from ultralytics.models.yolo.detect import DetectionTrainer\n"
        "keys = dict(data='d.yaml', epochs={})\nDetectionTrainer(overrides=keys).train()\n"
    )
    result = lrviz.adapt(write(text.format(100), "train.py"), epochs=200)
    assert result.text == text.format("200, warmup_epochs=6, close_mosaic=20")


def test_the_devices_of_a_script_stay_text():
    body = "p.add_argument('--device', default='0')\n" + PARSE + "TRAIN(device=args.device)"
    result = lrviz.adapt(write(script(body), "train.py"), gpus=2)
    assert result.text == script(body.replace("'0'", "'0,1'"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (FLAG.replace("<60>", "30") + PARSE + "TRAIN(epochs=2 * args.epochs)", "flag --epochs"),
        (
            BARE_FLAG.replace("int", "int, required=True") + PARSE + "TRAIN(**vars(args))",
            "--epochs",
        ),
        ("TRAIN(epochs=int(sys.argv[1]))", "no default"),
        ("TRAIN(epochs=int(os.environ['N']))", "no default"),
    ],
)
def test_a_flag_is_never_replaced_by_a_number(body, cause):
    options = ("--before", "epochs=60", "--epochs", 120, "-o", "new.py")
    result = cli("adapt", write(script(body), "train.py"), *options)
    assert (result.exit_code, os.listdir()) == (2, ["train.py"])
    assert cause in said(result.stderr)
    assert "epochs=120" in said(result.stderr)


@pytest.mark.parametrize(
    ("output", "place", "last_line"),
    [
        ([], "child.yaml:1", "The new config would have 1 error."),
        (["-o", "new.yaml"], "new.yaml:1", "Do not train with new.yaml yet: it has 1 error."),
    ],
)
def test_a_crash_that_is_copied_from_the_recipe_is_reported(output, place, last_line):
    write("DATASET: KittiDataset\n", "tools/cfgs/data/base.yaml")
    text = "_BASE_CONFIG_: ../data/base.yaml\n" + openpcdet()
    result = cli("adapt", write(text, "tools/cfgs/models/child.yaml"), "--epochs", 40, *output)
    assert result.exit_code == 1
    for part in ("error[base-not-found]", place, "help: write cfgs/data/base.yaml"):
        assert part in result.stdout
    assert result.stdout.splitlines()[-1].startswith(last_line)


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        (STEPS, "a.py", {"gpus": 1}),
        (STEPS, "a.py", {"epochs": 24}),
        (MMCV, "a.py", {**EIGHT, "gpus": 1}),
        (dota(gpus="'0,1,2,3,4,5,6,7'", end_epoch=8, lr_step="'4,6'"), "a.yaml", {"gpus": 1}),
    ],
)
def test_a_warmup_that_outlasts_the_run_needs_the_recipes_samples(text, name, options):
    with pytest.raises(lrviz.LrvizError, match="your 200 samples") as refusal:
        adapted(text, name, samples=200, **options)
    assert "--before samples=N" in refusal.value.help


@pytest.mark.parametrize(
    ("options", "warmup"),
    [
        ({"before": {"samples": 16_000}}, 50),  # 500 of 12,000 iterations, and now of 1,200
        ({"set": {WARMUP: 20}}, 20),
    ],
)
def test_either_answer_gives_a_warmup_inside_the_run(options, warmup):
    result = lrviz.adapt(write(STEPS, "recipe.py"), gpus=1, samples=200, **options)
    assert (result.config.root.get(WARMUP), result.errors) == (warmup, [])


@pytest.mark.parametrize("samples", [200, 10])  # the second fills none of the recipe's batches
def test_the_recipes_samples_are_not_asked_for_where_nothing_counts_iterations(samples):
    text = "\n".join(line for line in STEPS.splitlines() if "LinearLR" not in line)
    text = text.replace("batch_size=2,", "batch_size=2, drop_last=True,")
    result = cli("adapt", write(text, "recipe.py"), "--gpus", 1, "--samples", samples)
    assert result.exit_code == 0
    assert "--before samples" not in said(result.stdout)


def test_the_report_says_when_your_samples_are_taken_for_the_recipes():
    result = cli("adapt", write(STEPS, "recipe.py"), "--gpus", 1, "--samples", 16000)
    assert "assumes that the recipe was made for your 16,000 samples" in said(result.stdout)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (MMCV, ["--gpus", 1]),
        (MMCV.replace("step=[8, 11]", "gamma=0.9999, by_epoch=False").replace("step", "exp"), []),
        (MMCV, ["--set", "lr_config.warmup_by_epoch=True"]),
        (STEPS.replace("base_batch_size=16", "base_batch_size=15"), []),
    ],
)
def test_no_count_of_gpus_or_iterations_is_invented(text, options):
    result = cli("adapt", write(text, "recipe.py"), "--epochs", 24, *options)
    assert not re.search(r"gpus=\d|\d GPU|\d,\d{3}", result.output)
