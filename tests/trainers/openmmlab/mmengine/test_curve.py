"""The curves. Expected values come from the real MMEngine 0.10.7, or are worked out by hand."""

import sys
from subprocess import run

import pytest
from support import SAMPLES, cli, rows, said, write

import lrviz

LOADER = "dict(batch_size=1, sampler=dict(type='DefaultSampler'), dataset=dict(type='DOTADataset'))"
WARMUP = "dict(type='LinearLR', start_factor=0.001, by_epoch=False, end=500)"


def config(*schedulers, **changes):
    keys = {
        "model": "dict(type='RetinaNet')",
        "train_cfg": "dict(by_epoch=True, max_epochs=100)",
        "train_dataloader": LOADER,
        "optim_wrapper": "dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9))",
        "param_scheduler": f"[{', '.join(schedulers)}]",
    }
    return write("".join(f"{k} = {v}\n" for k, v in (keys | changes).items()), "config.py")


def loader(dataset="dict(type='DOTADataset')", more=""):
    return f"dict(batch_size=2, sampler=dict(type='DefaultSampler'), dataset={dataset}, {more})"


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-18)


def test_warmup_and_decays_are_named_phases_with_origins():
    simulation = lrviz.simulate(SAMPLES / "mmengine_warmup_multistep.py", samples=12800)
    stages = [(stage.name, stage.start) for stage in simulation.schedule.lr.stages()]
    assert stages == [("warm-up", 0), ("base rate", 500), ("decay 1", 51200), ("decay 2", 70400)]
    assert simulation.schedule.lr.drops() == [51200, 70400]
    assert [(p.iteration, p.lr, p.origin) for p in simulation.key_points.values()] == [
        (0, close(0.0025 / 3), "= lr × start_factor"),
        (499, close(0.0025), "= lr"),
        (76799, close(0.000025), "= lr × gamma^2"),
    ]
    assert simulation.findings == []


# The schedulers; then of a million real iterations the peak's place, and rows 333,333 and 999,999.
MILLION = {
    "warm-up over a cosine": (
        "dict(type='LinearLR', start_factor=0.001, end=5, convert_to_iter_based=True),"
        "dict(type='CosineAnnealingLR', eta_min=1e-6, convert_to_iter_based=True)",
        (49999, 0.0075002591112535285, 1.0000000246716993e-06),
    ),
    "three at once": (
        "dict(type='LinearLR', start_factor=0.1, by_epoch=False),"
        "dict(type='CosineAnnealingLR', eta_min=1e-5, by_epoch=False),"
        "dict(type='ExponentialLR', gamma=0.999999, by_epoch=False)",
        (286846, 0.0021526771146394893, 9.999989364224475e-06),
    ),
    "cyclic": (
        "dict(type='CosineAnnealingLR', eta_min=0.1, end=40, convert_to_iter_based=True),"
        "dict(type='CosineAnnealingLR', eta_min=1e-6, begin=40, convert_to_iter_based=True)",
        (399999, 0.09397108426530383, 1.0000006853837792e-06),
    ),
    "poly": (
        "dict(type='LinearLR', start_factor=1e-6, by_epoch=False, end=1500),"
        "dict(type='PolyLR', power=0.9, begin=1500, by_epoch=False)",
        (1499, 0.006951917428800459, 0),
    ),
    "many steps": (
        "dict(type='StepLR', step_size=7, gamma=0.99999, by_epoch=False)",
        (0, 0.006211439744759069, 0.002396496670030535),
    ),
    "short waves": (
        "dict(type='CosineAnnealingLR', T_max=12, eta_min=1e-5, by_epoch=False)",
        (995472, 0.008536998372292524, 0.0014730016282435252),
    ),
    "one cycle": (
        "dict(type='OneCycleLR', eta_max=0.01, by_epoch=False)",
        (299999, 0.009944152124828819, 4e-08),
    ),
}


@pytest.mark.parametrize(("schedulers", "real"), MILLION.values(), ids=MILLION)
def test_a_million_iterations_stay_exact(schedulers, real):
    simulation = lrviz.simulate(config(schedulers), samples=10000)
    peak, *rates = real
    assert simulation.key_points["lr_max"].iteration == peak
    assert list(simulation.lr[[333333, 999999]]) == close(rates)


def test_phases_do_not_grow_with_the_run():
    path = config(WARMUP, "dict(type='CosineAnnealingLR', eta_min=0.001)")
    schedule = lrviz.simulate(path, samples=10**12).schedule
    assert [phase.name for phase in schedule.lr.phases] == ["warm-up", "annealing"]
    assert schedule.lr.at(50 * 10**12) == close(0.0055)


def test_an_endless_overlap_is_refused():
    result = cli("plot", config(MILLION["three at once"][0]), "--samples", 10**9)
    assert result.exit_code == 2
    assert "more than 5,000,000 iterations" in said(result.stderr)


def test_audit_needs_no_numpy_even_with_an_overlap():
    path = config(WARMUP, "dict(type='CosineAnnealingLR', by_epoch=False)")
    code = f"import lrviz, sys; lrviz.audit({path!r}, samples=10000); print('numpy' in sys.modules)"
    assert run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_groups_share_the_absolute_floor():
    groups = "custom_keys={'img.backbone': dict(lr_mult=0.1), 'norm': dict(decay_mult=0)}"
    wrapper = f"""dict(optimizer=dict(type='SGD', lr=0.01, weight_decay=0.1),
        paramwise_cfg=dict({groups}, bias_lr_mult=2))"""
    path = config("dict(type='CosineAnnealingLR', eta_min=0.002)", optim_wrapper=wrapper)
    halfway = rows(path, "--samples", 1)[50]
    rates = {name: float(value) for name, value in halfway.items() if name.startswith("lr")}
    assert rates == close({"lr": 0.006, "lr_img_backbone": 0.0015, "lr_bias": 0.011})


REPEATED = "dict(type='RepeatDataset', times=3, dataset={})"
PLAIN = "dict(type='NuScenesDataset', ann_file='nuscenes_infos_train.pkl')"
CBGS = "dict(type='CBGSDataset', dataset={})"


@pytest.mark.parametrize(
    ("dataset", "more", "length"),
    [
        (REPEATED.format(REPEATED.format(PLAIN)), "", 228),
        (REPEATED.format(CBGS.format(REPEATED.format(PLAIN))), "", 76),
        (f"dict(type='MultiImageMixDataset', dataset={REPEATED.format(PLAIN)})", "", 76),
        (PLAIN, "drop_last=True", 25),
        (PLAIN, "batch_sampler=dict(type='AspectRatioBatchSampler', drop_last=True)", 25),
        (PLAIN, "batch_sampler=dict(type='AspectRatioBatchSampler', batch_size=4)", 13),
        (PLAIN, "num_batch_per_epoch=7", 7),
    ],
)
def test_an_epoch_has_as_many_iterations_as_the_loader(dataset, more, length):
    simulation = lrviz.simulate(config(train_dataloader=loader(dataset, more)), samples=101, gpus=2)
    assert simulation.iterations == 100 * length


def test_without_a_sampler_every_gpu_takes_all_samples():
    path = config(train_dataloader="dict(batch_size=2, dataset=dict(type='X'))")
    assert lrviz.simulate(path, samples=40, gpus=2).iterations == 2000


def test_cbgs_asks_for_the_resampled_length():
    path = config(train_dataloader=loader(CBGS.format(PLAIN)))
    asked = said(cli("plot", path).stderr)
    assert "after CBGSDataset has resampled" in asked
    assert "28130" not in asked
    assert list(lrviz.simulate(path, samples=28130).reservations()) == [
        "Not certain: 28,130 is the size of nuScenes before CBGSDataset resamples it."
    ]
    assert "--samples 28130" in said(cli("plot", config(train_dataloader=loader(PLAIN))).stderr)


def test_an_iteration_loop_needs_no_samples_and_has_no_epochs():
    path = config(WARMUP, train_cfg="dict(by_epoch=False, max_iters=900)")
    assert lrviz.simulate(path).iterations == 900
    for option in ("--epochs", "--resume-epoch"):
        assert f"{option} does not apply" in cli("plot", path, option, 2).stderr


def test_a_resume_keeps_the_first_launchs_rate_and_milestones():
    path = config("dict(type='MultiStepLR', milestones=[90])")
    before = {"optim_wrapper.optimizer.lr": 0.02, "param_scheduler.0.milestones": [60], "gpus": 2}
    resumed = lrviz.simulate(path, samples=10, resume_epoch=50, before=before)
    assert (resumed.schedule.start, resumed.iterations) == (250, 500)
    assert list(resumed.lr[[0, 99, 100, 499]]) == close([0.02, 0.02, 0.002, 0.002])
    found = {finding.rule: finding.key for finding in resumed.findings}
    assert found["checkpoint-overrides-key"] == "optim_wrapper.optimizer.lr"


def test_a_scheduler_added_on_resume_counts_from_there():
    path = config("dict(type='MultiStepLR', milestones=[10])")
    resumed = lrviz.simulate(path, samples=1, resume_epoch=50, before={"param_scheduler": []})
    assert resumed.schedule.lr.drops() == [60]


@pytest.mark.parametrize("added", ["'OneCycleLR', eta_max=0.01", "'PolyMomentum'"])
def test_some_schedulers_cannot_be_added_on_resume(added):
    wrapper = "dict(optimizer=dict(type='AdamW', lr=0.01))"
    path = config(f"dict(type={added})", optim_wrapper=wrapper)
    found = lrviz.audit(path, samples=1, resume_epoch=50, before={"param_scheduler": []})
    assert [finding.key for finding in found if finding.crash] == ["param_scheduler.0.type"]


def test_a_finished_run_that_is_extended_stays_at_its_last_rate():
    path = config("dict(type='CosineAnnealingLR')")
    resumed = lrviz.simulate(path, samples=1, resume_epoch=4, before={"epochs": 4})
    assert list(resumed.lr) == close([0.005 * (1 - 0.5**0.5)] * 96)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"param_scheduler": "[dict(type='ReduceOnPlateauLR')]"}, "validation metrics"),
        ({"param_scheduler": "[dict(type='mmseg.PolyLRRatio')]"}, "not one of MMEngine's own"),
        ({"param_scheduler": "[dict(type='PolyLR', by_epoch=input())]"}, "without running code"),
        (
            {"default_hooks": "dict(param_scheduler=dict(type='YoloHook'))"},
            "scheduler hook YoloHook",
        ),
        ({"optim_wrapper": "dict(constructor='Multi', generator=dict())"}, "several optimizers"),
    ],
)
def test_what_cannot_be_known_is_refused_and_is_no_error(changes, cause):
    path = config(**changes)
    assert cause in said(cli("plot", path, "--samples", 10).stderr)
    assert cli("audit", path, "--samples", 10, "--strict").exit_code == 0


def test_an_unknown_value_off_the_schedule_does_no_harm():
    path = config(model="input()", train_dataloader=loader("dict(type='X', pipeline=input())"))
    assert lrviz.simulate(path, samples=10).findings == []


def test_a_missing_base_never_gives_a_constant_rate():
    text = "_base_ = 'gone.py'\ntrain_cfg = dict(max_epochs=3)\n"
    path = write(text + "optim_wrapper = dict(optimizer=dict(lr=0.1))", "config.py")
    result = cli("plot", path, "--samples", 10, "--batch-size", 2)
    assert "param_scheduler may be in the base that was not found" in said(result.stderr)


def test_a_crowd_of_schedulers_is_one_table():
    crowd = [f"dict(type='ExponentialLR', gamma=0.999, begin={n})" for n in range(40)]
    simulation = lrviz.simulate(config(*crowd), samples=3)
    # By epoch 99 the one that began at n has decayed 99 - n times.
    assert simulation.lr[-1] == close(0.01 * 0.999 ** sum(range(60, 100)))
    assert len(simulation.schedule.lr.phases) < 12


@pytest.mark.parametrize(
    "kind",
    ["'CosineAnnealingWeightDecay'", "'CosineAnnealingParamScheduler', param_name='weight_decay'"],
)
def test_weight_decay_is_a_curve_where_a_scheduler_moves_it(kind):
    wrapper = "dict(optimizer=dict(type='AdamW', lr=0.01, weight_decay=0.04))"
    path = config(f"dict(type={kind}, eta_min=0.4)", optim_wrapper=wrapper)
    simulation = lrviz.simulate(path, samples=1)
    assert list(simulation.weight_decay[[0, 50]]) == close([0.04, 0.22])
    assert set(simulation.lr) == {0.01}
    assert lrviz.simulate(config(WARMUP), samples=10).schedule.weight_decay is None


def test_an_extended_run_keeps_its_decays_and_draws_no_warning():
    path = config("dict(type='MultiStepLR', milestones=[60])")
    resumed = lrviz.simulate(path, samples=2, resume_epoch=50, before={"epochs": 80})
    assert [found for found in resumed.findings if found.severity != "note"] == []


def test_a_weight_decay_scheduler_can_be_added_on_resume():
    text = """
train_cfg = dict(by_epoch=True, max_epochs=4)
train_dataloader = dict(batch_size=1)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1, weight_decay=0.08))
param_scheduler = [dict(type='ExponentialParamScheduler', param_name='weight_decay', gamma=0.5)]
"""
    before = {"param_scheduler": []}
    run = lrviz.simulate(write(text, "m.py"), samples=1, resume_epoch=1, before=before)
    assert list(run.weight_decay) == pytest.approx([0.08, 0.04, 0.02])


@pytest.mark.parametrize(("epochs", "crashes"), [(9, False), (10, True)])
def test_a_complex_rate_crashes_only_a_batch_that_uses_it(epochs, crashes):
    text = f"""
train_cfg = dict(by_epoch=True, max_epochs={epochs})
train_dataloader = dict(batch_size=1)
optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.1))
param_scheduler = [dict(type='PolyLR', power=0.9, end=9.5)]
"""
    found = lrviz.audit(write(text, "m.py"), samples=2)
    assert any(finding.crash for finding in found) == crashes
