"""Rows for `plot` and `adapt`."""

from collections.abc import Iterator
from pathlib import Path

from work import SAMPLES, Bench, Command, Row, api, lrviz

# A batch of 4 for 80 epochs makes these sample counts 74,240, a million and 100 million iterations.
USUAL, MILLION, HUNDRED_MILLION = 3712, 50_000, 5_000_000
MMENGINE = """\
default_scope = 'mmengine'
train_dataloader = dict(batch_size=4, dataset=dict(type='KittiDataset'))
train_cfg = dict(by_epoch=True, max_epochs=80)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=0.001, betas=(0.95, 0.99)))
default_hooks = dict(param_scheduler=dict(type='ParamSchedulerHook'))
cycle = dict(by_epoch=True, convert_to_iter_based=True)
param_scheduler = [
    dict(type='CosineAnnealingLR', T_max=32, eta_min=0.01, begin=0, end=32, **cycle),
    dict(type='CosineAnnealingLR', T_max=48, eta_min=1e-7, begin=32, end=80, **cycle),
]
"""
# Each begins at an iteration of its own, and all act until the end.
CROWD = """\
kinds = [dict(type='LinearLR', start_factor=0.99), dict(type='ExponentialLR', gamma=0.999999),
         dict(type='CosineAnnealingLR', T_max=2000000)]
param_scheduler = [dict(by_epoch=False, begin=100 * i, end=74240, **kinds[i % 3])
                   for i in range({})]
"""


def plot(config: Path, samples: int, *args: object) -> Command:
    classes = ("--classes", 15) if "ultralytics" in config.name else ()
    size = ("--samples", samples, "--batch-size", 4, "--epochs", 80)
    return lrviz("plot", config, *size, *classes, *args)


def rows(bench: Bench) -> Iterator[Row]:
    pcdet, mmengine = bench.pointpillar, bench.folder / "mmengine.py"
    mmengine.write_text(MMENGINE)
    trainers = {
        "OpenPCDet": pcdet,
        "DOTA": SAMPLES / "dota_step.yaml",
        "Ultralytics": SAMPLES / "ultralytics_obb.yaml",
        "MMEngine": mmengine,
        "mmcv": SAMPLES / "mmcv_step.py",
    }
    yield from _against_vis_scheduler(bench, mmengine)
    bare = bench.script("bare_figure", 74_240)
    for name, config in trainers.items():
        yield Row(f"{name} to PNG", plot(config, USUAL), "bare matplotlib", bare, 1.25)
    for name, config in trainers.items():
        long, usual = plot(config, HUNDRED_MILLION), plot(config, USUAL)
        yield Row(f"{name} to PNG, 100M iterations", long, "itself at 74,240", usual, 1.1)
    loop = bench.script("csv_loop", 10**6)
    yield Row("CSV, 1M rows", plot(pcdet, MILLION, "-o", "a.csv"), "csv module", loop, 1 / 2)
    yield from _crowds(bench)
    for name in ("OpenPCDet", "MMEngine"):
        config, size = trainers[name], ("--samples", USUAL, "--gpus", 1, "--epochs", 40)
        adapt = lrviz("adapt", config, "--before", "gpus=8", *size)
        summary = lrviz("plot", config, *size, "--format", "json")
        yield Row(f"`adapt` for {name}", adapt, "`plot --format json`", summary, 2)

    yield Row("`--help`", lrviz("--help"))
    yield Row("`rules`", lrviz("rules"))
    for options in ("-o a.svg", "-o a.pdf", "--log", "--format json"):
        yield Row(f"`plot {options}`", plot(pcdet, USUAL, *options.split()))
    yield Row("A sweep of four to PNG", plot(pcdet, USUAL, "--sweep", "PCT_START=0.1,0.2,0.3,0.4"))
    resume = ("--resume-epoch", 26, "--before", "batch-size=2")
    yield Row("A resume to PNG", plot(pcdet, USUAL, *resume))
    yield Row("CSV, 10M rows", plot(pcdet, 10 * MILLION, "-o", "a.csv"))
    run = f"lrviz.simulate({str(pcdet)!r}, samples={MILLION})"
    yield Row("Python API: key points", api(f"{run}.key_points"))
    yield Row("Python API: 1M rates as an array", api(f"{run}.lr"))
    yield Row("Python API: PNG", api(f"lrviz.save({run}, 'a.png')"))
    for style in ("paper", "slide"):
        yield Row(f"`plot --style {style}`", plot(pcdet, USUAL, "--style", style))
        yield Row(f"Python API: {style} PNG", api(f"lrviz.save({run}, 'a.png', style={style!r})"))
    adapting = f"lrviz.adapt({str(pcdet)!r}, samples={USUAL}, gpus=1, before={{'gpus': 8}})"
    yield Row("Python API: `adapt`", api(adapting))


def _against_vis_scheduler(bench: Bench, config: Path) -> Iterator[Row]:
    (script,) = bench.peers.glob("lib/*/site-packages/mmpretrain/.mim/*/*/vis_scheduler.py")
    for work, samples, options, times in (
        ("MMEngine to PNG, 74,240 iterations", USUAL, (), 6),
        ("MMEngine to PNG, 1M iterations", MILLION, (), 12),
        ("Summary without a picture", USUAL, ("--no-file",), 20),
    ):
        theirs = bench.script(
            "without_torchvision", script, config, "-d", samples, "-s", "./vis.png", "--not-show"
        )
        yield Row(work, plot(config, samples, *options), "`vis_scheduler.py`", theirs, 1 / times)


def _crowds(bench: Bench) -> Iterator[Row]:
    few, many = (bench.folder / f"crowd_{size}.py" for size in (20, 200))
    few.write_text(MMENGINE + CROWD.format(20))
    many.write_text(MMENGINE + CROWD.format(200))
    for output, options in (("JSON", ("--format", "json")), ("PNG", ())):
        ours, theirs = plot(many, USUAL, *options), plot(few, USUAL, *options)
        yield Row(f"200 overlapping schedulers to {output}", ours, "itself with 20", theirs, 10)
