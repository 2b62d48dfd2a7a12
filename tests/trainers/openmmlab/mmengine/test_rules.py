"""The audit. Each crash here was seen in the real MMEngine 0.10.7."""

import pytest
from support import cli, findings, said, write

import lrviz

BASE = """\
lr, max_epochs = 0.001, 12
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=max_epochs)
train_dataloader = dict(batch_size=2, sampler=dict(type='DefaultSampler'), dataset=dict(type='X'))
optim_wrapper = dict(optimizer=dict(type='SGD', lr=lr, momentum=0.9))
param_scheduler = [
    dict(type='CosineAnnealingLR', eta_min=lr * 10, end=4, convert_to_iter_based=True),
    dict(type='CosineAnnealingLR', begin=4, end=max_epochs, convert_to_iter_based=True)]
"""
SCHEDULER = "param_scheduler.0"
OPTIMIZER = "optim_wrapper.optimizer"


def child(text):
    write(BASE, "_base_/base.py")
    return write(f"_base_ = '_base_/base.py'\nmodel = dict(type='RetinaNet')\n{text}\n", "child.py")


def scheduler(kind, arguments=""):
    return f"param_scheduler = [dict(type='{kind}', {arguments})]"


def audit(text, *options):
    return findings(child(text), "--samples", 40, *options)


CRASHES = {
    scheduler("LinearLR", "start_factor=1.5"): f"{SCHEDULER}.start_factor",
    scheduler("LinearLR", "start_factor=0, end=3"): f"{SCHEDULER}.start_factor",
    scheduler("ConstantLR", "factor=0, end=3"): f"{SCHEDULER}.factor",
    scheduler("CosineLR"): f"{SCHEDULER}.type",
    scheduler("PolyLR", "begin=12"): f"{SCHEDULER}.end",
    scheduler("PolyLR", "_delete_=True"): f"{SCHEDULER}._delete_",
    scheduler("MultiStepLR", "milestones=[8], gamma=None"): f"{SCHEDULER}.gamma",
    scheduler("MultiStepLR", "milestones=None, convert_to_iter_based=True"): (
        f"{SCHEDULER}.milestones"
    ),
    scheduler("MultiStepLR"): f"{SCHEDULER}.milestones",
    scheduler("MultiStepLR", "milestones=8"): f"{SCHEDULER}.milestones",
    scheduler("CosineAnnealingLR", "eta_min=0, eta_min_ratio=0.1"): f"{SCHEDULER}.eta_min_ratio",
    scheduler("CosineRestartLR", "periods=[12]"): f"{SCHEDULER}.eta_min",
    scheduler("CosineRestartLR", "periods=[6, 6], eta_min=0"): f"{SCHEDULER}.restart_weights",
    scheduler("OneCycleLR", "eta_max=0.001, total_steps=8"): f"{SCHEDULER}.total_steps",
    scheduler("OneCycleLR", "eta_max=0.001, pct_start=1"): f"{SCHEDULER}.pct_start",
    "optim_wrapper = dict(optimizer=dict(_delete_=True, type='Adagrad', lr=0.1))\n"
    + scheduler("PolyMomentum"): f"{SCHEDULER}.type",
    "optim_wrapper = dict(optimizer=dict(type='AdamW'))": f"{OPTIMIZER}.momentum",
    "optim_wrapper = dict(optimizer=dict(type='sgd'))": f"{OPTIMIZER}.type",
    "optim_wrapper = dict(optimizer=dict(lr=lr))": f"{OPTIMIZER}.lr",
    "optim_wrapper = dict(grad_clip=None)": "optim_wrapper.grad_clip",
    "param_scheduler = dict(type='PolyLR')": "param_scheduler",
    "train_cfg = dict(by_epoch=True)": "train_cfg.by_epoch",
    "train_cfg = dict(_delete_=True, max_epochs=12)": "train_cfg",
    "train_cfg = dict(max_epochs=12.5)": "train_cfg.max_epochs",
    "train_cfg = dict(type='EpochBasedRunner')": "train_cfg.type",
    "optim_wrapper = dict(accumulative_counts=0)": "optim_wrapper.accumulative_counts",
    "optim_wrapper = dict(optimizer=dict(nesterov=True, momentum=0))": f"{OPTIMIZER}.nesterov",
    "optim_wrapper = dict(paramwise_cfg=dict(norm_decay_mult=0))": (
        "optim_wrapper.paramwise_cfg.norm_decay_mult"
    ),
    "auto_scale_lr = dict(enable=True)": "auto_scale_lr.base_batch_size",
    "train_dataloader = dict(samples_per_gpu=2)": "train_dataloader.samples_per_gpu",
    "train_dataloader = dict(drop_last=True, batch_sampler=dict(type='AspectRatioBatchSampler'))": (
        "train_dataloader.drop_last"
    ),
}


@pytest.mark.parametrize("options", [(), ("--samples", 40)], ids=["bare", "sized"])
@pytest.mark.parametrize(("text", "key"), CRASHES.items())
def test_a_config_that_crashes_mmengine_is_an_error(text, key, options):
    assert [found["key"] for found in findings(child(text), *options) if found["crash"]] == [key]


MISTAKES = {
    "lr = 0.01": ("consumed-variable", "optim_wrapper.optimizer.lr, which is still 0.001"),
    "max_epochs = 20": ("consumed-variable", "train_cfg.max_epochs, which is still 12"),
    "optim_wrapper = dict(optimizer=dict(lr=1e-4))": ("peak-ignores-lr", "still goes to 1e-2"),
    "runner = dict(max_epochs=20)": ("unused-key", "runner has no effect"),
    "optimizer = dict(lr=0.1)": ("unused-key", "optimizer has no effect"),
    "param_schedulers = []": ("unknown-key", "param_schedulers is ignored"),
    "auto_scale_lr = dict(enabled=True)": ("unknown-key", "enabled is ignored"),
    "train_cfg = dict(max_epochs=24)": ("schedule-misfits-run", "ends at epoch 12 of 24"),
    "train_cfg = dict(max_epochs=8)": ("schedule-misfits-run", "sized to end at 12"),
    "default_hooks = dict(param_scheduler=None)": ("scheduler-never-steps", "ever stepped"),
    scheduler("MultiStepLR", "milestones=[8], begin=3"): ("milestone-misplaced", "after epoch 11"),
    scheduler("MultiStepLR", "milestones=[8, 11], begin=3"): ("milestone-misplaced", "11 never"),
    scheduler("MultiStepLR", "milestones=[8.5]"): ("milestone-misplaced", "8.5 never fires"),
    scheduler("MultiStepLR", "milestones=[8, 16]"): ("milestone-never-reached", "decay at 16"),
    scheduler("LinearLR", "end=500, by_epoch=False"): ("warmup-covers-run", "only 240"),
    scheduler("ConstantLR", "factor=0.1, begin=8"): ("factor-mistimed", "for the last epoch"),
    scheduler("MultiStepLR", "milestones=[8], gamma=10"): ("bad-decay-factor", "rate rises"),
    scheduler("StepLR", "step_size=4, gamma=0"): ("bad-decay-factor", "falls to 0"),
    "optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))": (
        "floor-erases-multiplier",
        "from its own 1e-4 to 1e-2",
    ),
    scheduler("StepLR", "step_size=30"): ("milestone-never-reached", "decay at 30"),
    scheduler("ExponentialLR", "gamma=0.9, by_epoch=False"): (
        "schedule-misfits-run",
        "a hundredth by iteration 44 of 240",
    ),
    "param_scheduler = [dict(type='LinearLR', start_factor=0.001, end=50, by_epoch=False),"
    "dict(type='MultiStepLR', milestones=[8, 11], by_epoch=False)]": (
        "decays-too-early",
        "a hundredth of lr",
    ),
    scheduler("OneCycleLR"): ("rate-not-positive", "eta_max is missing"),
}


@pytest.mark.parametrize(("text", "expected"), MISTAKES.items())
def test_a_mistake_in_the_schedulers_is_reported(text, expected):
    (found,) = audit(text)
    assert (found["rule"], found["crash"]) == (expected[0], False)
    assert expected[1] in found["message"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "lr = 0.001",
        "optimizer = dict(lr=0.001)\noptim_wrapper = dict(optimizer=optimizer)",
        "optimizer = dict(type='SGD', lr=0.001, momentum=0.9)",  # as in a dumped config
        "optim_wrapper = dict(constructor='Yolo', optimizer=dict(batch_size_per_gpu=8))",
        "auto_scale_lr = dict(enable=False)",
        "param_scheduler = None",
        "train_cfg = dict(_delete_=True, max_iters=240)",
        "train_dataloader = dict(_delete_=True, dataset=dict(type='X'))",
        scheduler("MultiStepLR", "milestones=[8], end=float('inf')"),
        scheduler("MultiStepLR", "milestones=[8.5], convert_to_iter_based=True"),
        scheduler("ConstantLR", "factor=1, begin=8"),
        scheduler("LinearLR", "start_factor=0.1, end=1, convert_to_iter_based=True"),
        scheduler("CosineAnnealingLR", "T_max=11"),
        scheduler("LinearWeightDecay"),
        scheduler("MultiStepLR", "milestones=None"),
        scheduler("MultiStepLR", "milestones=[], gamma=None"),
        scheduler("MultiStepLR", "milestones=[], gamma='0.1'"),
        scheduler("StepLR", "step_size=12, gamma=None, convert_to_iter_based=True"),
        "runner_type = 'FlexibleRunner'",
    ],
)
def test_a_sound_setting_draws_no_finding(text):
    assert audit(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "model = dict(type='VoxelNet', train_cfg=dict(pos_weight=-1))",
        "model = dict(type='DeepSORT')\ntrain_cfg = train_dataloader = optim_wrapper = None",
        "train_dataloader = dict(batch_size=2, dataset=dict(type=dataset_type))",
        "train_cfg = dict(max_epochs=24)",
        "optim_wrapper = dict(clip_grad=dict(max_norm=35))",
        "optim_wrapper = dict(optimizer=dict(lr=0.1))",
        "param_scheduler = [dict(type='CosineAnnealingLR', T_max=max_epochs)]",
        "param_scheduler = [dict(type='LinearLR', by_epoch=False, end=500)]",
    ],
)
def test_part_of_a_config_draws_only_notes(text):
    assert cli("audit", write(text, "part.py"), "--strict").exit_code == 0


def test_bases_in_a_folder_are_judged_through_their_children():
    child("")
    write("_base_ = './base.py'\nmodel = dict(type='RetinaNet')", "_base_/middle.py")
    assert [found["rule"] for found in findings(".", "--samples", 40)] == ["not-checked"]


def test_a_whole_config_without_a_loader_crashes_and_its_intent_is_drawn():
    text = BASE.replace("train_dataloader = dict(batch_size", "data = dict(samples_per_gpu")
    path = write(f"model = dict()\n{text}", "config.py")
    assert [found["key"] for found in findings(path) if found["crash"]] == ["train_dataloader"]
    assert "20 iterations × 12 epochs" in said(cli("plot", path, "--samples", 40).stdout)


def test_a_misspelt_base_is_a_crash_only_beside_its_like():
    child("")
    for name, is_crash in (("_base_/bsae.py", True), ("elsewhere/base.py", False)):
        found = findings(write(f"_base_ = '{name}'\ntrain_cfg = dict(max_epochs=3)", "other.py"))
        assert [each["crash"] for each in found if each["rule"] == "base-not-found"] == [is_crash]


def test_fix_keeps_leftovers_since_they_say_what_was_meant():
    assert cli("audit", child("runner = dict(max_epochs=20)"), "--diff").stdout == ""


def test_a_stretched_recipe_gets_its_end_and_its_milestones():
    text = scheduler("MultiStepLR", "milestones=[8, 11], end=12")
    (found,) = audit(text, "--epochs", 100)
    assert "end=100 and milestones=[67, 92]" in found["help"]


@pytest.mark.parametrize(
    ("decay", "since", "remedy"),
    [
        # The last decay goes to 11/12 of the 99 epochs after the warm-up.
        ("'MultiStepLR', milestones=[8, 11], begin=1", 12, "milestones would be [66, 91]"),
        ("'MultiStepLR', milestones=[8, 11], end=80", 11, "milestones would be [67, 92]"),
        ("'StepLR', step_size=8", 16, "step_size would be 46"),
    ],
)
def test_decays_come_too_early_after_a_warmup_too(decay, since, remedy):
    warmup = "dict(type='LinearLR', end=1, convert_to_iter_based=True)"
    text = f"train_cfg = dict(max_epochs=100)\nparam_scheduler = [{warmup}, dict(type={decay})]"
    (found,) = (each for each in audit(text) if each["severity"] != "note")
    assert found["rule"] == "decays-too-early"
    assert f"from epoch {since} of 100" in found["message"]
    assert remedy in found["help"]


def test_a_crash_after_the_last_batch_leaves_the_curve():
    path = child(scheduler("OneCycleLR", "eta_max=0.001, total_steps=11, end=13"))
    simulation = lrviz.simulate(path, samples=40)
    assert simulation.iterations == 240
    (crash,) = (found for found in simulation.findings if found.crash)
    assert "after 240 iterations" in crash.message


def test_an_inherited_eta_min_of_a_scheduler_that_has_none_is_a_crash():
    path = child("optim_wrapper = dict(optimizer=dict(lr=0.1))")
    write(BASE + scheduler("LinearLR", "eta_min=0.1, end=3"), "_base_/base.py")
    assert [found["rule"] for found in findings(path) if found["crash"]] == ["unknown-argument"]


def test_a_negative_power_is_named_as_the_cause():
    found = audit(scheduler("PolyLR", "power=-1"))
    assert [each["key"] for each in found if each["crash"]] == [f"{SCHEDULER}.power"]


def test_a_factor_of_0_is_never_divided_by_at_a_fractional_end():
    text = scheduler("ConstantLR", "factor=0, end=3.5")
    assert [found["rule"] for found in findings(child(text)) if found["crash"]] == []


def test_a_leftover_is_not_moved_onto_a_key_in_use():
    assert "follows optim_wrapper.optimizer" in audit("optimizer = dict(lr=0.1)")[0]["help"]
    assert "move its settings" in audit("optimizer_config = dict(grad_clip=None)")[0]["help"]


def test_accumulation_makes_up_the_recipes_batch():
    text = "auto_scale_lr = dict(base_batch_size=16)\n"
    assert [found["rule"] for found in audit(text, "--gpus", 2)] == ["batch-misfits-recipe"]
    assert audit(f"{text}optim_wrapper = dict(accumulative_counts=4)", "--gpus", 2) == []


@pytest.mark.parametrize(("version", "status"), [("v0.7.4", 0), ("banana", 2), ("3.3.0", 2)])
def test_a_version_must_be_one_of_mmengines(version, status):
    assert cli("audit", child(""), "--trainer-version", version).exit_code == status


@pytest.mark.parametrize(
    ("name", "stated", "gpus", "warns"),
    [
        ("a_8xb2", 64, 8, False),
        ("a_8xb4", 16, 8, False),
        ("a_8xb4", 32, 8, False),
        ("a_8xb2", 64, 1, False),
        ("a_8xb2", 16, 1, True),
    ],
)
def test_a_stale_figure_is_no_misfit_on_the_gpus_in_the_name(name, stated, gpus, warns):
    path = write(
        f"{BASE}model = dict()\nauto_scale_lr = dict(base_batch_size={stated})", f"{name}.py"
    )
    rules = [found["rule"] for found in findings(path, "--samples", 4000, "--gpus", gpus)]
    assert rules == (["batch-misfits-recipe"] if warns else [])


@pytest.mark.parametrize(
    ("kind", "arguments", "when"),
    [
        ("MultiStepLR", "milestones=[8, 11]", "at its first decay, after 8 epochs"),
        ("MultiStepLR", "milestones=[0, 11]", "at start"),
        (
            "StepLR",
            "step_size=30, begin=5, by_epoch=False",
            "at its first decay, after 35 iterations",
        ),
    ],
)
def test_a_gamma_in_quotes_crashes_when_it_is_first_used(kind, arguments, when):
    found = audit(scheduler(kind, f"{arguments}, gamma='0.9'"))
    assert [each["message"].partition("crashes ")[2] for each in found if each["crash"]] == [when]
