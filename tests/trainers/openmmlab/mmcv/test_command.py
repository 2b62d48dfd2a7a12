"""`lrviz check` on the train scripts around mmcv 1.x and Det3D, and on their checkpoints."""

import csv
import json
import math
import pickle
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
from support import DATA, cli, det3d, write

WORKSPACE = DATA / "launches/mmcv"
CASES = list(map(json.loads, (WORKSPACE / "cases.jsonl").read_text().splitlines()))
TRAIN = "python tools/train.py epochs.py"
DET3D = det3d(batch=4)


@pytest.fixture(autouse=True)
def workspace():
    shutil.copytree(WORKSPACE, ".", dirs_exist_ok=True)


def check(command, *options):
    result = cli("check", "--torch", "1.13", "--format", "json", *options, *shlex.split(command))
    answer = json.loads(result.stdout)
    found = [f for f in answer["findings"] if "assumes the standard script" not in f["message"]]
    # The workspace trains on a subset of its classes.
    found = [f for f in found if "drops the labels 'cone'" not in f["message"]]
    said = {f["rule"]: f"{f['message']} {f['help']}" for f in found}
    return answer | {"exit": result.exit_code, "said": said}


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_check_agrees_with_each_recorded_launch(case):
    answer = check(case["command"], "-o", "rows.csv")
    crashes = any(finding["crash"] for finding in answer["findings"])
    # This one was recorded to end at 4.3e-3, which is above a fifth of its peak of 0.02.
    is_wasted = case["name"] == "resume-larger-batch" or not case.get("iterations")
    assert (answer["exit"], crashes) == (int(is_wasted), "crash" in case)
    if case.get("iterations") == 0:
        assert "trains-nothing" in answer["said"]
    elif "crash" not in case:
        rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
        rates = [float(row["lr"]) for row in rows]
        assert (int(rows[0]["iteration"]), len(rows)) == (
            case["first_iteration"],
            case["iterations"],
        )
        expected = [case["first_lr"], case["last_lr"], case["lr_sum"]]
        assert [rates[0], rates[-1], math.fsum(rates)] == pytest.approx(expected, rel=1e-9)
        assert answer["certain"]
        assert answer["samples"] == case["samples"]


@pytest.mark.parametrize("flag", ["--resume-from", "--resume"])
def test_a_resume_as_it_was_launched_has_nothing_to_report(flag):
    answer = check(f"{TRAIN} {flag} saved/epoch_3.pth")
    assert (answer["resumes_from"], answer["said"]) == ("saved/epoch_3.pth", {})


@pytest.mark.parametrize(
    ("options", "rule", "words"),
    [
        ("optimizer.lr=0.001", "checkpoint-overrides-key", "resets lr to 0.02"),
        ("data.samples_per_gpu=8", "resume-changes-schedule", "data.samples_per_gpu=4"),
        ("runner.max_epochs=12", "resume-changes-schedule", "jumps"),
        ("data.train.filter_empty_gt=False", "resume-changes-schedule", "jumps"),
    ],
)
def test_a_change_since_the_checkpoint_is_reported(options, rule, words):
    said = check(f"{TRAIN} --resume-from saved/epoch_3.pth --cfg-options {options}")["said"]
    assert words in said[rule]


def test_the_remedy_for_a_finished_run_passes():
    said = check(f"{TRAIN} --resume-from saved/epoch_6.pth")["said"]["trains-nothing"]
    corrected = check(said[said.index("python tools") :])
    assert (corrected["exit"], corrected["resumes_from"]) == (0, None)
    assert "load_from=saved/epoch_6.pth" in said


@pytest.mark.parametrize("key", ["runner.max_epochs", "total_epochs"])
def test_a_bare_max_epochs_is_reported_once(key):
    if key == "total_epochs":
        write(Path("epochs.py").read_text() + "del runner\ntotal_epochs = 6", "epochs.py")
    said = check(f"{TRAIN} --cfg-options max_epochs=3")["said"]
    assert [*said] == ["misleading-command"]
    assert f"write {key}=3" in said["misleading-command"]


def test_latest_wins_over_a_higher_number():
    Path("saved/latest.pth").symlink_to("epoch_3.pth")
    assert check(f"{TRAIN} --work-dir saved --auto-resume")["iterations"] == 30
    Path("saved/epoch_6.pth").unlink()
    said = check(f"{TRAIN} --work-dir saved")["said"]
    assert "--resume-from saved/latest.pth" in said["unexpected-start"]


def test_a_start_from_weights_is_checked_like_any_fresh_one():
    weights = "--cfg-options load_from=saved/epoch_%d.pth"
    assert [*check(f"{TRAIN} --auto-resume {weights % 4}")["said"]] == ["unusable-checkpoint"]
    Path("saved/latest.pth").symlink_to("epoch_3.pth")
    assert [*check(f"{TRAIN} --work-dir saved {weights % 3}")["said"]] == ["unexpected-start"]


def test_a_name_without_a_number_stops_the_search():
    write("", "saved/pretrained.pth")
    assert (
        "pretrained.pth"
        in check(f"{TRAIN} --work-dir saved --auto-resume")["said"]["unusable-checkpoint"]
    )


def test_a_script_that_skips_a_missing_checkpoint_starts_from_scratch():
    flags = "parser.add_argument('config')\nparser.add_argument('--resume-from')\n"
    write(f"{flags}if osp.isfile(args.resume_from):\n    pass\n", "tools/train.py")
    answer = check(f"{TRAIN} --resume-from saved/epoch_4.pth")
    assert (answer["exit"], answer["iterations"], [*answer["said"]]) == (
        0,
        60,
        ["unexpected-start"],
    )


def test_autoscale_counts_the_flag_and_not_the_processes():
    command = (
        "bash tools/dist_train.sh epochs.py 2 --autoscale-lr --cfg-options lr_config.warmup=None"
    )
    answer = check(command)
    assert answer["key_points"]["lr_max"]["lr"] == 0.02 / 8
    assert "--gpus 2" in answer["said"]["misleading-command"]
    assert check(f"{command} --gpus 2")["key_points"]["lr_max"]["lr"] == 0.02 * 2 / 8


def test_one_process_of_mmdetection_1_takes_several_gpus():
    text = "data = dict(imgs_per_gpu=2)\noptimizer = dict(type='SGD', lr=0.01)\n"
    write(f"{text}lr_config = dict(policy='fixed')\ntotal_epochs = 3", "early.py")
    command = "python tools/train.py early.py --gpus 4 --work_dir out"
    assert check(command, "--samples", 80)["iterations"] == 80 // 8 * 3


def test_det3d_scales_by_its_processes_and_resumes_by_the_epoch():
    write(DET3D, "pillars.py")
    launcher = "python -m torch.distributed.launch --nproc_per_node=2 tools/train.py pillars.py"
    answer = check(f"{launcher} --autoscale-lr --resume_from saved/epoch_3.pth", "--samples", 80)
    assert (answer["key_points"]["low_lr"]["iteration"], answer["iterations"]) == (30, 30)
    peak = check(f"{launcher} --autoscale-lr", "--samples", 80)["key_points"]["lr_max"]
    assert (peak["iteration"], peak["lr"]) == (24, pytest.approx(0.006))


@pytest.mark.parametrize("arguments", ["pillars.py --autoscale-lr", "pillars_0.1.py"])
def test_a_command_that_det3d_crashes_on_is_refused(arguments):
    write(DET3D, arguments.split()[0])
    answer = check(f"python tools/train.py {arguments}", "--samples", 80)
    assert (answer["exit"], [*answer["said"]]) == (1, ["refused-command", "unchecked-data"])


@pytest.mark.parametrize(("more", "status"), [("", 1), ("cfg.gpu_ids = [0]", 0)])
def test_one_process_of_mmdetection_2_takes_one_gpu(more, status):
    write(SCALING_SCRIPT % (f"range(args.gpus)\n    {more}", "1"), "tools/train.py")
    answer = check(f"{TRAIN} --gpus 2")
    assert (answer["exit"], "dist_train.sh" in str(answer["said"])) == (status, True)


def test_one_process_pads_each_group_to_the_batch_of_one_gpu():
    sizes = [(64, 48)] * 5 + [(48, 64)] * 2
    write(pickle.dumps([{"width": w, "height": h} for w, h in sizes]), "images.pkl")
    data = "data = dict(imgs_per_gpu=2, train=dict(type='CustomDataset', ann_file='images.pkl'))\n"
    schedule = "optimizer = dict(type='SGD', lr=0.01)\nlr_config = dict(policy='fixed')\n"
    write(f"{data}{schedule}total_epochs = 1", "early.py")
    # 6 + 2 images in batches of 4, where two processes pad them to 8 + 4.
    assert check("python tools/train.py early.py --gpus 2")["iterations"] == 2
    assert check("bash tools/dist_train.sh early.py 2")["iterations"] == 3


SCALING_SCRIPT = """\
import argparse
from mmcv import Config
from mmcv.runner import get_dist_info
from mmdet.apis import train_detector

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument('config')
    parser.add_argument('--gpus', type=int)
    parser.add_argument('--gpu-ids', type=int, nargs='+')
    parser.add_argument('--cfg-options', nargs='+')
    parser.add_argument('--launcher', default='none')
    parser.add_argument('--autoscale-lr', action='store_true')
    args = parser.parse_args()
    cfg = Config.fromfile(args.config)
    _, world_size = get_dist_info()
    if args.gpu_ids is not None:
        cfg.gpu_ids = args.gpu_ids
    else:
        cfg.gpu_ids = %s
    if args.autoscale_lr:
        cfg.optimizer['lr'] = cfg.optimizer['lr'] * %s / 8
    train_detector(None, None, cfg)

main()
"""
BY_FLAG = "range(1) if args.gpus is None else range(args.gpus)"
AUTOSCALED = (
    "torchrun --nproc_per_node=2 tools/train.py epochs.py --launcher pytorch --autoscale-lr "
    "--cfg-options lr_config.warmup=None"
)


@pytest.mark.parametrize(
    ("devices", "flags", "advice"),
    [
        (BY_FLAG, "", "add --gpus 2"),
        (BY_FLAG, "--gpu-ids 3", "replace --gpu-ids with --gpus 2"),
        ("range(1)", "", "set optimizer.lr to 0.005"),
        ("range(1)", "--gpus 2", "set optimizer.lr to 0.005"),
    ],
)
def test_the_corrected_command_scales_the_rate_for_its_gpus(devices, flags, advice):
    write(SCALING_SCRIPT % (devices, "len(cfg.gpu_ids)"), "tools/train.py")
    answer = check(f"{AUTOSCALED} {flags}")
    said = answer["said"]["misleading-command"]
    assert answer["key_points"]["lr_max"]["lr"] == 0.02 / 8
    assert advice in said
    corrected = check(said[said.index("torchrun") :])
    assert corrected["key_points"]["lr_max"]["lr"] == 0.02 * 2 / 8
    assert "misleading-command" not in corrected["said"]


@pytest.mark.parametrize(
    ("devices", "factor", "is_certain"),
    [
        ("range(world_size)", "len(cfg.gpu_ids)", True),
        ("range(1)", "world_size", True),
        ("find_gpus()", "len(cfg.gpu_ids)", False),
    ],
)
def test_a_script_that_finds_its_own_gpus_is_not_corrected(devices, factor, is_certain):
    write(SCALING_SCRIPT % (devices, factor), "tools/train.py")
    answer = check(AUTOSCALED)
    assert (answer["key_points"]["lr_max"]["lr"], answer["certain"]) == (0.005, is_certain)
    assert "misleading-command" not in answer["said"]


BY_ITERATIONS = """\
data = dict(samples_per_gpu=2)
optimizer = dict(type='SGD', lr=0.1)
lr_config = dict(policy='poly', power=1.0, min_lr=0.0)
runner = dict(type='IterBasedRunner', max_iters=%d)
"""


def resume_by_iterations(**more):
    """Resume a finished run of 100 iterations, with a config for 200."""
    contents = {
        "meta": {"epoch": 1, "iter": 100, "config": BY_ITERATIONS % 100},
        "optimizer": {"param_groups": [{"lr": 0.001, "initial_lr": 0.1}]},
    }
    with zipfile.ZipFile("saved/iter_100.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(contents | more, 2))
    write(BY_ITERATIONS % 200, "long.py")
    return "python tools/train.py long.py --resume-from saved/iter_100.pth"


def test_a_resume_after_the_last_iteration_jumps_from_the_last_rate():
    said = check(resume_by_iterations())["said"]["resume-changes-schedule"]
    # 0.1 × (1 - 99/100), and then 0.1 × (1 - 100/200).
    assert "after 100 iterations, the rate jumps from 1e-3 to 5e-2 (50-fold)" in said
    corrected = check(said[said.index("python tools") :])
    assert (corrected["iterations"], corrected["resumes_from"]) == (100, None)


@pytest.mark.parametrize(("argument", "is_refused"), [("", True), (", weights_only=False", False)])
def test_a_patched_mmcv_loads_a_whole_checkpoint(argument, is_refused):
    loader = f"def load_from_local(name):\n    return torch.load(name{argument})\n"
    write(loader, "mmcv/runner/checkpoint.py")
    said = check(resume_by_iterations(other=Path), "--torch", "2.6")["said"]
    assert ("refused-checkpoint" in said) == is_refused


def test_a_smaller_batch_is_kept_on_a_resume():
    command = f"{TRAIN} --resume-from saved/epoch_3.pth --cfg-options data.samples_per_gpu=2"
    said = check(command)["said"]["resume-changes-schedule"]
    assert "(its entry 'meta.iter') to 60" in said  # 3 epochs of 39 ÷ 2, rounded up
    corrected = said[said.index("python tools") :]
    assert "data.samples_per_gpu=2" in corrected
    assert "load_from=saved/epoch_3.pth" in corrected


@pytest.mark.parametrize("meta", [{}, {"epoch": 3, "iter": 30}])
def test_released_weights_go_to_load_from(meta):
    with zipfile.ZipFile("zoo.pth", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"meta": meta, "state_dict": {}}, 2))
    said = check(f"{TRAIN} --resume-from zoo.pth")["said"]
    text = said["unexpected-start" if meta else "unusable-checkpoint"]
    assert text.endswith(f"{TRAIN} --cfg-options load_from=zoo.pth")
