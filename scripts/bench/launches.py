"""Rows for `check`. launch_peers.py writes the large inputs, which are kept between runs."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from work import HERE, SAMPLES, Bench, Command, Row, api, lrviz

KEPT = HERE.parent.parent / ".bench_cache"
NUSCENES = """\
CLASS_NAMES: [car, truck, construction_vehicle, bus, trailer, barrier, motorcycle, bicycle,
  pedestrian, traffic_cone]
DATA_CONFIG: {DATASET: NuScenesDataset, DATA_PATH: ., VERSION: ., BALANCED_RESAMPLING: true,
  INFO_PATH: {train: [%s]}}
"""
WAYMO = """\
CLASS_NAMES: [Vehicle, Pedestrian, Cyclist]
DATA_CONFIG: {DATASET: WaymoDataset, DATA_PATH: waymo, PROCESSED_DATA_TAG: infos,
  DATA_SPLIT: {train: train}, SAMPLED_INTERVAL: {train: 5}}
"""
OPENPCDET = """\
MODEL: {}
OPTIMIZATION: {OPTIMIZER: adam_onecycle, BATCH_SIZE_PER_GPU: 4, NUM_EPOCHS: 20, LR: 0.003,
  WEIGHT_DECAY: 0.01, MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10, DECAY_STEP_LIST: [],
  GRAD_NORM_CLIP: 10}
"""
COCO = """
default_scope = 'mmdet'
train_dataloader = dict(batch_size=2, dataset=dict(
    type='CocoDataset', ann_file='coco.json', filter_cfg=dict(filter_empty_gt=True, min_size=32)))
"""
DOTA = """
default_scope = 'mmrotate'
train_dataloader = dict(batch_size=2, dataset=dict(
    type='DOTADataset', ann_file='tiles', filter_cfg=dict(filter_empty_gt=True)))
"""
YOLO = "train: %s/images\nval: %s/images\nnames: [a, b]\n"


def _link(bench: Bench, writer: Command, name: str) -> None:
    """An input is written again only after the writers have changed, or one was interrupted."""
    done, writers = KEPT / f"{name}.done", (HERE / "launch_peers.py").read_bytes()
    if not (done.exists() and done.read_bytes() == writers):
        KEPT.mkdir(exist_ok=True)
        done.unlink(missing_ok=True)
        subprocess.run(writer, cwd=KEPT, check=True)
        done.write_bytes(writers)
    (bench.folder / name).symlink_to(KEPT / name)
    _warm_up(KEPT / name)


def _warm_up(top: Path) -> None:
    """Read an input once, or the command that runs first would alone pay for the disk.

    Another process does it. A child's peak memory starts at its parent's, so ours must stay small.
    """
    read_all = ("find", top, "-type", "f", "-exec", "cat", "{}", "+")
    subprocess.run(read_all, stdout=subprocess.DEVNULL, check=True)


def rows(bench: Bench) -> Iterator[Row]:
    def peer(*args: object) -> Command:
        return bench.script(*args, file="launch_peers.py")

    def writing(writer: str, *inputs: tuple[object, ...]) -> Callable[[], object]:
        return lambda: [_link(bench, peer(writer, *each), str(each[0])) for each in inputs]

    def check(*words: object) -> Command:
        return lrviz("check", "--format", "json", *words)

    mmengine = (SAMPLES / "mmengine_warmup_multistep.py").read_text()
    for name, text in {
        "nuscenes.yaml": NUSCENES % "infos.pkl" + OPENPCDET,
        "small.yaml": NUSCENES % "small.pkl" + OPENPCDET,
        "waymo.yaml": WAYMO + OPENPCDET,
        "coco.py": mmengine + COCO,
        "tiles.py": mmengine + DOTA,
        "yolo.yaml": YOLO % ("yolo", "yolo"),
        "cached.yaml": YOLO % ("cached_train", "cached_val"),
    }.items():
        (bench.folder / name).write_text(text)
    train = ("python", "train.py", "--cfg_file")

    ours, theirs = check(*train, "nuscenes.yaml"), peer("load_infos", "infos.pkl")
    infos = writing("write_infos", ("infos.pkl", 28_130))
    yield Row("Check nuScenes-sized infos", ours, "`pickle.load`", theirs, 1 / 2, 1, prepare=infos)

    ours, theirs = check(*train, "waymo.yaml"), peer("load_sequences", "waymo")
    sequences = writing("write_sequences", ("waymo",))
    work = "Check Waymo-sized infos, on the clock"
    yield Row(work, ours, "`pickle.load`", theirs, 1 / 3, prepare=sequences, by_clock=True)

    ours, theirs = check("python", "train.py", "tiles.py"), peer("load_tiles", "tiles")
    tiles = writing("write_tiles", ("tiles",))
    yield Row("Check 21,000 DOTA tiles", ours, "`DOTADataset`", theirs, 1 / 2, prepare=tiles)

    ours, theirs = check("python", "train.py", "coco.py"), peer("load_coco", "coco.json")
    coco = writing("write_coco", ("coco.json",))
    yield Row("Check a COCO-sized file", ours, "pycocotools", theirs, 1 / 10, 0.25, prepare=coco)

    ours, theirs = check("yolo", "train", "data=yolo.yaml"), peer("scan_images", "yolo")
    images = writing("write_images", ("yolo", 100_000))
    yield Row("Check 100,000 YOLO images", ours, "its first scan", theirs, 1 / 2, prepare=images)

    ours = check("yolo", "train", "data=cached.yaml")
    theirs = peer("load_images", "cached_train", "cached_val")
    cached = writing("write_cached_images", ("cached_train", 100_000), ("cached_val", 5000))
    work = "Check 100,000 YOLO images, second launch"
    yield Row(work, ours, "with its `labels.cache`", theirs, 1 / 3, prepare=cached)

    resume = ("--samples", 1000, *train, "small.yaml", "--ckpt")
    both = writing("write_checkpoint", ("800.pth", 800), ("1.pth", 1))
    ours, theirs = check(*resume, "800.pth"), check(*resume, "1.pth")
    yield Row("Check an 800 MB checkpoint", ours, "itself on 1 MB", theirs, 1.1, prepare=both)

    small = writing("write_infos", ("small.pkl", 100))
    plot = lrviz("plot", "small.yaml", "--samples", 100, "--format", "json")
    ours = check(*train, "small.yaml")
    yield Row("Check a small launch", ours, "`plot --format json`", plot, 2, prepare=small)
    launch = f"{' '.join(train)} small.yaml --extra_tag $i --set OPTIMIZATION.LR 0.00$i"
    (bench.folder / "sweep.sh").write_text(f"for i in $(seq 20); do\n  {launch}\ndone\n")
    yield Row(
        "Check a sweep of 20", check("bash", "sweep.sh"), "one launch", ours, 3, prepare=small
    )
    if bench.checkout:
        config = "cfgs/kitti_models/pointpillar.yaml"
        ours = (
            "env",
            "-C",
            str(bench.checkout / "tools"),
            *check("--samples", 100, *train, config),
        )
        yield Row("Check inside a full checkout", ours, "`plot --format json`", plot, 3)
        script = bench.folder / "checkout_sweep.sh"
        script.write_text((bench.folder / "sweep.sh").read_text().replace("small.yaml", config))
        sweep = (*ours[:3], *check("--samples", 100, "bash", script))
        yield Row("Check a sweep of 20 inside a full checkout", sweep, "one launch", ours, 3)
    call = api(f"lrviz.check({[*train, 'small.yaml']})")
    yield Row("Python API: check a small launch", call, prepare=small)
