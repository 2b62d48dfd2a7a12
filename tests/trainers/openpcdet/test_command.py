"""`lrviz check`, on OpenPCDet's launches. The numbers are worked out by hand."""

import json
import os
import pickle
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import cli, corrected_command, openpcdet, process, said, write

import lrviz
from lrviz import checker
from lrviz.trainers.common import Options
from lrviz.workspace.memory import forget_files

TRAIN = "python train.py --cfg_file cfgs/kitti/pp.yaml"
CKPT = "../output/kitti/pp/default/ckpt"
LOAD_ALL = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1"
MAGIC = 0x1950A86A20F9469CFC6C
SCRIPT = """
from pathlib import Path
parser = argparse.ArgumentParser()
parser.add_argument('--cfg_file')
parser.add_argument('--max_iters', type=int)
parser.add_argument('--work_root', default='../runs')
args = parser.parse_args()
output_dir = Path(args.work_root) / cfg.TAG
ckpt_dir = output_dir / 'ckpt'
ckpt_list = glob.glob(str(ckpt_dir / '*checkpoint_epoch_*.pth'))
"""


def write_config(data="DATASET: KittiDataset", classes="[Car]", **changes):
    """Write the config: five samples to a batch, for ten epochs."""
    dataset = "DATA_PATH: ../data\n  DATA_SPLIT: {train: train}\n  INFO_PATH: {train: [%s]}\n  "
    text = openpcdet(NUM_EPOCHS=10, **changes)
    text = text.replace("DATASET: KittiDataset", dataset % "k_infos_train.pkl" + data)
    write(f"CLASS_NAMES: {classes}\n{text}", "cfgs/kitti/pp.yaml")


def write_infos(frames, name="k_infos_train.pkl"):
    write(pickle.dumps(frames), f"../data/{name}")


def make_frame(*names):
    """Make the info of one frame with these labels."""
    return {"annos": {"name": np.array(names)}}


def write_checkpoint(epoch, name="", folder=CKPT, lr=None, **contents):
    """Write a checkpoint in torch's old format, at 20 iterations per epoch. Return the path."""
    group = {"lr": np.float64(lr) if lr else None, "betas": (np.float64(0.9), 0.99)}
    saved = {"epoch": epoch, "it": 20 * epoch, "model_state": {}}
    saved |= {"optimizer_state": {"param_groups": [group]}, **contents}
    parts = (MAGIC, 1001, {}, saved, [])
    path = f"{folder}/{name or f'checkpoint_epoch_{epoch}'}.pth"
    write(b"".join(pickle.dumps(part, 2) for part in parts), path)
    os.utime(path, (epoch, epoch))
    return path


@pytest.fixture(autouse=True)
def in_tools(own_folder, monkeypatch):
    Path("tools").mkdir()
    monkeypatch.chdir("tools")
    for name in ("CUDA_VISIBLE_DEVICES", "WORLD_SIZE", "SLURM_NTASKS", LOAD_ALL[:-2]):
        monkeypatch.delenv(name, raising=False)
    write_config()
    write_infos([make_frame("Car")] * 100)
    write("", "train.py")


def check(command=TRAIN, torch="2.1", **options):
    return lrviz.check(command, torch=torch, **options)


def get_finding(checked, rule):
    """Return the one finding of a check that has this rule."""
    (finding,) = (finding for finding in checked.findings if finding.rule == rule)
    return finding


def test_a_sound_launch_is_summed_up_and_writes_nothing():
    before = sorted(Path("..").rglob("*"))
    result = cli("check", *TRAIN.split(), "--epochs", 3)
    assert result.exit_code == 0
    assert "100 samples in k_infos_train.pkl" in said(result.stdout)
    assert result.stdout.splitlines()[-1].startswith("Go: this trains 60 iterations as a new run.")
    assert sorted(Path("..").rglob("*")) == before


def test_json_has_what_is_known_even_without_a_curve():
    path = write_checkpoint(10)
    result = cli("check", "--torch", "2.1", "--format", "json", "-o", "a.csv", *TRAIN.split())
    report = json.loads(result.stdout)
    assert (result.exit_code, report["samples"], report["resumes_from"]) == (1, 100, path)
    assert (
        report["verdict"]
        == "Stop: the checkpoint has finished 10 epochs of 10, so the run trains nothing."
    )
    assert not Path("a.csv").exists()


@pytest.mark.parametrize(
    ("command", "expected_text"),
    [
        ("qsub run.sh", "lrviz check --run` inside"),
        ("cfgs/kitti/pp.yaml", "use lrviz audit"),
        ("'python train.py'", "without quotes"),
        ("python test.py --cfg_file cfgs/kitti/pp.yaml", "not a training script"),
        (f"{TRAIN} --set DATA_CONFIG.DATASET Mine DATA_CONFIG.DATA_PATH x", "pass --samples N"),
        (
            "torchrun --nnodes 1:4 train.py --launcher pytorch --cfg_file cfgs/kitti/pp.yaml",
            "--gpus",
        ),
    ],
)
def test_what_cannot_be_read_is_never_a_go(command, expected_text):
    result = cli("check", *shlex.split(command))
    assert result.exit_code == 2
    assert expected_text in said(result.stdout)
    assert result.stdout.splitlines()[-1].startswith("Cannot tell")


def test_the_verdict_says_why_it_cannot_tell():
    os.remove("../data/k_infos_train.pkl")
    verdict = check(f"{TRAIN} --set DATA_CONFIG.DATASET Mine").verdict()
    assert verdict.startswith("Cannot tell: lrviz cannot count the samples of a Mine.")
    assert verdict.endswith("Not checked: the data and the schedule.")


def test_an_absent_script_is_a_crash_beside_the_trainers_code():
    for command in (
        TRAIN.replace("train", "trian"),
        TRAIN.replace("python train.py", "./torch_train.sh 1"),
    ):
        assert get_finding(check(command), "refused-command").message.startswith("there is no")


def test_a_run_option_overrides_what_is_found():
    checked = check(f"{TRAIN} --epochs 3 --set DATA_CONFIG.DATASET Mine", samples=50, epochs=2)
    assert (checked.status(), checked.simulation.iterations) == (0, 20)


def test_run_starts_the_command_only_if_it_passes_and_in_the_same_environment():
    write(
        "import os; print('started', os.environ['A'], "
        "'OPENBLAS_NUM_THREADS' in os.environ); exit(7)",
        "train.py",
    )
    words = ["A=b", sys.executable, *TRAIN.split()[1:]]
    ran = process("check", "--run", *words)
    inherited = "OPENBLAS_NUM_THREADS" in os.environ
    assert (ran.returncode, ran.stdout.decode().splitlines()[-1]) == (7, f"started b {inherited}")
    for stopping in (["--strict", *words], [*words, "--epochs", 0]):
        stopped = process("check", "--run", *stopping)
        assert (stopped.returncode, b"started" in stopped.stdout) == (1, False)


@pytest.mark.parametrize(
    ("words", "expected_text"),
    [
        ("OPTIMIZATION.LR 1", "write 1.0"),
        ("OPTIMIZATION.DIV_FACTOR 2.5", "write 10.0 in the config"),
        ("OPTIMIZATION.MOMS 0.9,0.8", "write [0.9,0.8]"),
        ("OPTIMIZATION.MOMS.0 0.9", "which the config lacks"),
        ("LR 0.1", "did you mean OPTIMIZATION.LR?"),
        ("OPTIMIZATION.LR=0.1", "with a space"),
        ("OPTIMIZATION.LR 0.1 --epochs 5", "put --set last"),
    ],
)
def test_set_refuses_the_words_that_the_trainer_refuses(words, expected_text):
    finding = get_finding(check(f"{TRAIN} --set {words}"), "refused-command")
    assert finding.crash
    assert expected_text in f"{finding.message} {finding.help}"


def test_a_finding_on_an_overridden_key_points_into_the_command():
    span = get_finding(check(f"{TRAIN} --set OPTIMIZATION.DIV_FACTOR 0"), "invalid-value").span
    assert (span.source.name, span.text) == ("command", "OPTIMIZATION.DIV_FACTOR")


def test_set_can_move_the_output_folder():
    write_checkpoint(3)
    assert check(f"{TRAIN} --set TAG other").resumes_from is None
    moved = check(f"{TRAIN} --set EXP_GROUP_PATH other")
    assert "unexpected-start" not in [finding.rule for finding in moved.findings]
    assert check(TRAIN.replace("cfgs", "./cfgs")).resumes_from is None


@pytest.mark.parametrize(
    ("start", "launcher", "batch"),
    [
        ("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2", "pytorch", 20),
        ("CUDA_VISIBLE_DEVICES=0,1,2,3 torchrun --nproc_per_node 2", "pytorch", 10),
        ("CUDA_VISIBLE_DEVICES=0,1 torchrun --nnodes 2 --nproc_per_node 2", "pytorch", 40),
        ("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2", "none", 20),
        ("srun -n 4 python", "slurm", 20),
        ("SLURM_NTASKS=4 python", "slurm", 20),
    ],
)
def test_the_total_batch_is_what_the_processes_really_take(start, launcher, batch):
    command = f"{TRAIN.replace('python', start)} --launcher {launcher} --batch_size 20"
    assert check(command).simulation.iterations == -(-100 // batch) * 10


def test_local_rank_is_an_error_only_where_torch_is_known():
    os.remove("train.py")
    command = "PATH= bash scripts/dist_train.sh 2 --cfg_file cfgs/kitti/pp.yaml"
    assert [check(command, torch).status() for torch in ("1.13", "2.0", None)] == [0, 1, 0]
    messages = [finding.message for finding in check(command, None).findings]
    assert any("if torch is 2.0 or later" in message for message in messages)


def test_resampling_counts_frames_not_boxes():
    write_config(
        "DATASET: NuScenesDataset\n  VERSION: .\n  BALANCED_RESAMPLING: true", "[car, bus]"
    )
    write_infos(
        [{"gt_names": np.array(names)} for names in [["car", "car"]] * 4 + [["bus", "car"]] * 2]
    )
    assert check().samples == 4 + 4  # each class gets half of 6 + 2
    write_infos([{"gt_names": np.array(["car"])}])
    assert get_finding(check(), "unusable-data").crash


def test_once_drops_frames_without_labels():
    write_config("DATASET: ONCEDataset")
    write_infos([make_frame("Car"), {}, make_frame("Car")])
    assert check().samples == 2


def test_waymo_keeps_every_nth_frame_of_the_sequences_that_are_there():
    write_config("DATASET: WaymoDataset\n  PROCESSED_DATA_TAG: p\n  SAMPLED_INTERVAL: {train: 5}")
    write(
        "segment-1.tfrecord\nsegment-2.tfrecord\nsegment-3.tfrecord\n",
        "../data/ImageSets/train.txt",
    )
    write_infos([make_frame("Car")] * 7, "p/segment-1/segment-1.pkl")
    write_infos([make_frame("Car")] * 4, "p/training_segment-3/training_segment-3.pkl")
    assert check().samples == 3
    assert "segment-2.pkl" in get_finding(check(), "skipped-data").message


def test_unlabelled_classes_and_stale_or_damaged_infos_are_reported():
    write_config(classes="[Car, pedestrian]")
    write_infos([{**make_frame("Car", "Pedestrian"), "point_cloud": {"lidar_idx": "01"}}])
    write("02\n", "../data/ImageSets/train.txt")
    assert "'pedestrian'" in get_finding(check(), "skipped-data").message
    assert "other frames" in get_finding(check(), "stale-data").message
    write(pickle.dumps([1] * 99)[:-9], "../data/k_infos_train.pkl")
    assert [f.rule for f in check().findings if f.severity == "error"] == ["unusable-data"]


def test_a_forks_own_length_makes_the_count_uncertain():
    stock = "\nclass KittiDataset(T):\n    def __len__(self):\n        return len(self.infos)"
    write(stock, "../pcdet/datasets/kitti.py")
    assert not check().plan.uncertainties
    write(f"{stock} * self.repeat", "../pcdet/datasets/kitti.py")
    assert "probably trains" in check().verdict()


def test_plot_counts_from_any_folder_and_audit_does_not(monkeypatch):
    monkeypatch.chdir("..")
    assert lrviz.simulate("tools/cfgs/kitti/pp.yaml").iterations == 200
    assert "needs-samples" in [finding.rule for finding in lrviz.audit("tools/cfgs/kitti/pp.yaml")]
    os.remove("data/k_infos_train.pkl")
    with pytest.raises(lrviz.LrvizError, match="--samples"):
        lrviz.simulate("tools/cfgs/kitti/pp.yaml")


def test_the_newest_checkpoint_that_loads_is_resumed_unasked():
    path = write_checkpoint(2)
    write_checkpoint(1, "z")
    write(b"", f"{CKPT}/checkpoint_epoch_3.pth")
    checked = check()
    assert (checked.resumes_from, checked.simulation.iteration[0]) == (path, 40)
    assert "checkpoint_epoch_3" in get_finding(checked, "unexpected-start").message
    assert get_finding(check(trainer_version="0.5.2"), "unusable-checkpoint").crash


def test_a_jump_shows_from_the_checkpoint_alone():
    write_checkpoint(10, lr=3e-8)
    message = get_finding(check(f"{TRAIN} --epochs 40"), "resume-changes-schedule").message
    assert "jumps from 3e-8 to 2.819e-3" in message


def test_torch_2_6_loses_the_checkpoints():
    path = write_checkpoint(2)
    lost = check(torch="2.6.0")
    unknown = check(f"PATH= {TRAIN}", None)
    assert (lost.status(), lost.resumes_from) == (1, None)
    assert (unknown.status(), unknown.resumes_from) == (0, path)
    assert get_finding(unknown, "resume-restarted").severity == "warning"
    write("torch.load(name, weights_only=False)", "../pcdet/loading.py")
    assert check(torch="2.6.0").resumes_from == path


def test_a_flag_that_is_declared_out_of_sight_is_uncertain_and_no_crash():
    checked = check(f"{TRAIN} --lr 0.1 --colour red")
    assert checked.status() == 0
    assert "--lr" in get_finding(checked, "uncertain-schedule").message


def test_a_forks_flags_and_folders_are_read_from_its_script():
    write(SCRIPT, "train.py")
    write_checkpoint(5)
    path = write_checkpoint(2, folder="../elsewhere/pp/ckpt")
    checked = check(f"{TRAIN} --work_root ../elsewhere --max_iters 5")
    assert checked.resumes_from == path
    assert "--max_iters" in get_finding(checked, "uncertain-schedule").message
    assert get_finding(check(f"{TRAIN} --epochs 3"), "refused-command").crash
    write(SCRIPT + "if 1:\n    cfg.DATA_CONFIG.DATA_PATH = f'{args.work_root}/d'", "train.py")
    write_infos([make_frame("Car")] * 7, "d/k_infos_train.pkl")
    assert check(f"{TRAIN} --work_root ../data").samples == 7
    write(SCRIPT.replace("cfg.TAG", "today()"), "train.py")
    assert (check().status(), check(resume_epoch=0).status()) == (2, 0)


@pytest.mark.parametrize(
    ("command", "epoch", "torch", "rule"),
    [
        (TRAIN, 10, "2.1", "trains-nothing"),
        (TRAIN, 2, "2.6", "resume-restarted"),
        (f"{TRAIN} --ckpt {CKPT}/checkpoint_epoch_2.pth", 2, "2.6", "refused-checkpoint"),
        (
            f"{TRAIN} --pretrained_model {CKPT}/checkpoint_epoch_2.pth",
            2,
            "2.1",
            "misleading-command",
        ),
        (
            f"{TRAIN} --batch_size 10 --set OPTIMIZATION.LR 0.01",
            2,
            "2.1",
            "resume-changes-schedule",
        ),
        (f"{TRAIN} --merge_all_iters_to_one_epoch", 0, "2.1", "misleading-command"),
        (f"{TRAIN} --launcher pytorch", 0, "2.1", "refused-command"),
        (TRAIN.replace("python", "torchrun --nproc-per-node 2"), 0, "2.1", "misleading-command"),
        (f"srun -n 4 {TRAIN} --launcher slurm --batch_size=6", 0, "2.1", "invalid-value"),
    ],
)
def test_each_corrected_command_fixes_its_finding(command, epoch, torch, rule):
    if epoch:
        write_checkpoint(epoch)
    corrected = corrected_command(get_finding(check(command, torch), rule))
    assert f":\n  {corrected}\n" in cli("check", "--torch", torch, *command.split()).stdout
    rechecked = check(corrected, torch)
    assert rechecked.status() == 0
    assert rule not in [finding.rule for finding in rechecked.findings]


WORDS = """
python torchrun srun env nohup bash A=1 CUDA_VISIBLE_DEVICES= -m -n --nproc_per_node
scripts/dist_train.sh torch.distributed.launch train.py --cfg_file cfgs/kitti/pp.yaml
--batch_size --epochs --ckpt --launcher pytorch slurm --set -- DATA_CONFIG DATA_CONFIG.DATA_PATH
CLASS_NAMES [] OPTIMIZATION.LR 1e400 --extra_tag . yolo train resume --pretrained_model ²
0 2 -1"""
SOME = st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=3), max_size=5)


@settings(
    derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(SOME, st.booleans(), SOME)
def test_any_command_gets_a_verdict_and_only_a_drawn_one_a_go(before, is_named, after):
    checked = check([*before, *(TRAIN.split()[bool(before) :] if is_named else ()), *after])
    assert checked.verdict().startswith(("Go", "Stop", "Cannot tell")[checked.status()])
    assert checked.status() or checked.simulation.iterations > 0


def test_pointrcnn_keeps_the_frames_with_its_class_in_range_and_drops_the_last_batch():
    write(
        "INCLUDE_SIMILAR_TYPE: true\n"
        "TRAIN: {OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85], PCT_START: 0.4}",
        "cfgs/default.yaml",
    )
    write("", "train_rcnn.py")
    objects = ["Car 10", "Van 10", "Car 70.3", "Car 71", "Cyclist 10", "Car 0", "Car 20"]
    for frame, (name, depth) in enumerate(map(str.split, objects)):
        label = f"{name} 0 0 0 0 0 9 9 1 1 1 0 1 {depth} 0\n"
        write(label, f"../data/KITTI/object/training/label_2/{frame:06}.txt")
    write("\n".join(map(str, range(7))), "../data/KITTI/ImageSets/train.txt")
    command = "python train_rcnn.py --train_mode rpn --batch_size 2 --epochs 10"
    assert (check(command).samples, check(command).simulation.iterations) == (5, 20)
    assert check(f"{command} --ckpt {write_checkpoint(3, it=6)}").simulation.iteration[0] == 6
    assert get_finding(check(command.replace("rpn", "rnp")), "refused-command").crash
    finished = get_finding(check(f"{command} --ckpt {write_checkpoint(10)}"), "trains-nothing")
    elsewhere = "--output_dir ../output/rpn/default_2"
    assert (
        corrected_command(finished)
        == f"{command} --rpn_ckpt {CKPT}/checkpoint_epoch_10.pth {elsewhere}"
    )
    assert get_finding(check(f"{command} --workers -1"), "refused-command").crash
    assert get_finding(check(f"CUDA_VISIBLE_DEVICES= {command}"), "refused-command").crash
    assert get_finding(check(f"{command} --batch_size 0"), "invalid-value").crash
    write(b"".join(pickle.dumps(part, 2) for part in (MAGIC, 1001, {}, {"w": 1}, [])), "bare.pth")
    assert get_finding(check(f"{command} --rpn_ckpt bare.pth"), "unusable-checkpoint").crash
    interrupted = write_checkpoint(1, folder="../output/rpn/default/ckpt")
    resuming = f"{command} --ckpt {interrupted}"
    assert corrected_command(get_finding(check(command), "unexpected-start")) == resuming
    write_checkpoint(10, folder="../output/rpn/default/ckpt")
    assert (
        corrected_command(get_finding(check(command), "unexpected-start"))
        == f"{command} {elsewhere}"
    )


@pytest.mark.parametrize(
    ("typed", "intended", "iterations"),
    [
        ("--batch-size 10", "--batch_size 10", 100),
        ("--set NUM_EPOCHS 3", "--set OPTIMIZATION.NUM_EPOCHS 3", 60),
        ("--set NUM_EPOCHS=3 LR=1", "--set OPTIMIZATION.NUM_EPOCHS 3 OPTIMIZATION.LR 1.0", 60),
        ("--set OPTIMIZATION.LR 0.1 --ep 2", "--epochs 2 --set OPTIMIZATION.LR 0.1", 40),
        (
            "--set TAG 7 --set OPTIMIZATION.LR 0.1",
            "--set TAG ''\"'\"'7'\"'\"'' OPTIMIZATION.LR 0.1",
            200,
        ),
    ],
)
def test_a_typo_stops_the_launch_and_the_intended_curve_is_drawn(typed, intended, iterations):
    os.remove("train.py")
    checked = check(f"{TRAIN} {typed}")
    assert (checked.status(), checked.simulation.iterations) == (1, iterations)
    assert list_offered_commands(checked) == {f"{TRAIN} {intended}"}


def list_offered_commands(checked):
    return {
        corrected_command(finding) for finding in checked.findings if finding.severity == "error"
    }


def test_one_command_fixes_all_errors_and_warnings():
    write_checkpoint(2)
    os.remove("train.py")
    start = "CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 2"
    command = f"{TRAIN.replace('python', start)} --launcher pytorch"
    checked = check(f"{LOAD_ALL[:-1]}0 {command} --batch 5 --start_epoch 2", "2.6")
    # With a batch of 6 the run ends with its schedule, at 17 × 10 iterations.
    whole = f"{LOAD_ALL} {command} --batch_size 6"
    assert list_offered_commands(checked) == {whole}
    assert check(whole, "2.6").status() == 0


@pytest.mark.parametrize(
    ("start", "status"),
    [
        ("CUDA_VISIBLE_DEVICES=0,1 torchrun --nproc_per_node 4", 1),
        ("CUDA_VISIBLE_DEVICES=-1 torchrun", 1),
        ("torchrun --nproc_per_nodes 2", 1),
        ("torchrun --n 2", 2),
        ("env -u A -u B nice -5 torchrun --nproc 2", 0),
    ],
)
def test_a_fault_of_the_launcher_decides_the_verdict(start, status):
    command = f"{TRAIN.replace('python', start)} --launcher pytorch > log 2>&1 &"
    assert check(command).status() == status


def test_a_script_that_does_not_train_is_no_go():
    write(SCRIPT, "draw.py")
    assert check(TRAIN.replace("train", "draw")).status() == 2


def test_another_spelling_of_the_configs_path_leaves_the_checkpoints_behind():
    write_checkpoint(3)
    assert (
        corrected_command(get_finding(check(TRAIN.replace("cfgs", "./cfgs")), "unexpected-start"))
        == TRAIN
    )


def test_pretrained_weights_must_be_laid_out_as_a_checkpoint():
    write(b"".join(pickle.dumps(part, 2) for part in (MAGIC, 1001, {}, {"w": 1}, [])), "bare.pth")
    assert get_finding(check(f"{TRAIN} --pretrained_model bare.pth"), "unusable-checkpoint").crash


@pytest.mark.parametrize(("dataset", "iterations"), [("Kitti", 200), ("Pandaset", 20)])
def test_pandaset_alone_does_not_hold_all_epochs_at_once(dataset, iterations):
    write_config(f"DATASET: {dataset}Dataset")
    assert check(f"{TRAIN} --merge").simulation.iterations == iterations
    assert "trains nothing" in check(f"{TRAIN} --merge --batch_size 2000").verdict()


def test_resampling_without_labels_or_classes_is_no_go():
    write_config("DATASET: NuScenesDataset\n  VERSION: .\n  BALANCED_RESAMPLING: true")
    write_infos([{}] * 9)
    assert (check().status(), check(f"{TRAIN} --set CLASS_NAMES []").status()) == (1, 2)


@pytest.mark.parametrize("flag", ["--workers -1", "--ckpt_save_interval 0"])
def test_an_unusable_count_in_a_flag_is_a_crash(flag):
    assert get_finding(check(f"{TRAIN} {flag}"), "refused-command").crash


def test_a_class_that_is_named_twice_is_resampled_once():
    write_config(
        "DATASET: NuScenesDataset\n  VERSION: .\n  BALANCED_RESAMPLING: true", "[car, bus, car]"
    )
    write_infos([{"gt_names": np.array(names)} for names in [["car"]] * 4 + [["bus", "car"]] * 2])
    assert check().samples == 2 + 2  # each of two classes gets a third of 6 + 2, rounded down


def test_a_script_of_several_stages_is_not_taken_to_resume_from_the_first():
    write(SCRIPT + "later = glob.glob(str(output_dir / 'student' / '*.pth'))\n", "train.py")
    assert check().status() == 0
    write_checkpoint(3, folder="../runs/pp/student")
    assert check().status() == 2


BY_FLAG = SCRIPT.replace(
    "args =",
    "parser.add_argument('--launcher')\n"
    "parser.add_argument('--local_rank', type=int, default=0)\nargs =",
)


PICKS_GPU = """
import torch
def start_training(local_rank):
    torch.cuda.set_device(local_rank % torch.cuda.device_count())
start_training(args.local_rank)
from train_utils.optimization import build_scheduler
build_scheduler(None, 20, cfg.OPTIMIZATION.NUM_EPOCHS, -1, cfg.OPTIMIZATION)
"""


@pytest.mark.parametrize(
    ("start", "rank_line", "status"),
    [
        ("torchrun --nproc_per_node 2", "", 1),
        ("torchrun --nproc_per_node 2", "args.local_rank = int(os.environ['LOCAL_RANK'])", 0),
        ("torchrun --nproc_per_node 1", "", 0),
        ("python -m torch.distributed.launch --nproc_per_node 2", "", 0),
    ],
)
def test_torchrun_passes_no_rank_to_an_older_script(start, rank_line, status):
    write(f"{BY_FLAG}{rank_line}{PICKS_GPU}", "train.py")
    command = TRAIN.replace("python", start) + " --launcher pytorch"
    assert check(command, torch="1.10").status() == status


@pytest.mark.parametrize("rank_line", ["", "args.local_rank = int(os.environ['LOCAL_RANK'])"])
def test_torchrun_is_offered_only_to_a_script_that_is_ready_for_it(rank_line):
    write(f"{BY_FLAG}{rank_line}{PICKS_GPU}", "train.py")
    for name, start in (("dist", "python -m torch.distributed.launch"), ("torch", "torchrun")):
        write(f"{start} --nproc_per_node=2 train.py --launcher pytorch $@", f"{name}_train.sh")
    refusal = get_finding(
        check(TRAIN.replace("python train.py", "bash dist_train.sh")), "refused-command"
    )
    assert bool(refusal.proposal and "torch_train.sh" in corrected_command(refusal)) == bool(
        rank_line
    )


@pytest.mark.parametrize(
    ("present", "more", "status"),
    [
        ("", "", 1),
        ("db.pkl", "", 0),
        ("", "DISABLE_AUG_LIST: [gt_sampling], ", 0),
        ("spare.pkl", "", 0),
    ],
)
def test_gt_sampling_needs_its_database(present, more, status):
    step = "{NAME: gt_sampling, DB_INFO_PATH: [db.pkl], BACKUP_DB_INFO: {DB_INFO_PATH: spare.pkl}}"
    write_config(f"DATASET: KittiDataset\n  DATA_AUGMENTOR: {{{more}AUG_CONFIG_LIST: [{step}]}}")
    write("", f"../data/{present or 'other.pkl'}")
    assert check().status() == status


def data_severities(command=TRAIN):
    """Give the severities of the data's findings under --samples 50: without --run, and with it."""
    forget_files()
    severities = []
    for runs_here in (False, True):
        checked = checker.check(command, checker.Request(Options(samples=50), "2.1", runs_here))
        assert checked.simulation.iterations == 100
        severities += [f.severity for f in checked.findings if f.rule.endswith("-data")]
    return severities


ABSENT = ["warning", "error"]
FAULTY = ["error", "error"]
UNCERTAIN = ["warning", "warning"]
WAYMO = "DATASET: WaymoDataset\n  PROCESSED_DATA_TAG: p"


def test_samples_replaces_only_the_count():
    assert data_severities() == []
    write("01\n", "../data/ImageSets/train.txt")
    assert "lists 1 frame" in get_finding(check(samples=50), "stale-data").message


@pytest.mark.parametrize(
    "data",
    [
        "DATASET: LyftDataset\n  VERSION: elsewhere",
        WAYMO,
        "DATASET: KittiDataset\n  DATA_AUGMENTOR: "
        "{AUG_CONFIG_LIST: [{NAME: gt_sampling, DB_INFO_PATH: [db.pkl]}]}",
    ],
)
def test_absent_data_under_samples_stops_only_a_launch_on_this_machine(data):
    write_config(data)
    assert data_severities() == ABSENT


@pytest.mark.parametrize(
    "content", [b"\x80\x02]q", pickle.dumps([]), pickle.dumps([make_frame("car")])]
)
def test_faulty_infos_are_an_error_under_samples(content):
    write(content, "../data/k_infos_train.pkl")
    assert data_severities() == FAULTY


def test_an_empty_list_of_sequences_is_an_error_under_samples():
    write_config(WAYMO)
    write("", "../data/ImageSets/train.txt")
    assert data_severities() == FAULTY


def test_run_with_samples_does_not_start_without_the_data():
    write("print('script ran')", "train.py")
    words = ["--samples", 50, sys.executable, *TRAIN.split()[1:]]
    assert b"script ran" in process("check", "--run", *words).stdout
    os.remove("../data/k_infos_train.pkl")
    stopped = process("check", "--run", *words)
    assert (stopped.returncode, b"script ran" in stopped.stdout) == (1, False)
    assert cli("check", *words).exit_code == 0


def write_dataset_class(method, line):
    code = f"\nclass KittiDataset(T):\n    def {method}(self):\n        {line}\n"
    write(code, "../pcdet/datasets/kitti.py")


@pytest.mark.parametrize(
    ("line", "severities"),
    [
        ("info_path = self.root_path / info_path", ABSENT),
        ("info_path = self.root_path / 'infos' / info_path", UNCERTAIN),
        ("self.kitti_infos = scan(self.root_path)", UNCERTAIN),
    ],
)
def test_samples_gets_past_infos_that_a_fork_may_find_elsewhere(line, severities):
    os.remove("../data/k_infos_train.pkl")
    load = "self.kitti_infos.extend(infos)"
    lines = [line, "with open(info_path, 'rb') as f:", "    infos = pickle.load(f)", load]
    write_dataset_class("include_kitti_data", "\n        ".join(lines))
    assert data_severities() == severities


@pytest.mark.parametrize(
    ("line", "severities"),
    [("gt_names = annos['name']", FAULTY), ("gt_names = rename(annos['name'])", UNCERTAIN)],
)
def test_samples_gets_past_labels_that_a_fork_may_rename(line, severities):
    write_infos([make_frame("car")])
    write_dataset_class("__getitem__", line)
    assert data_severities() == severities


def test_pointrcnn_checks_its_data_under_samples():
    write("TRAIN: {OPTIMIZER: adam_onecycle, MOMS: [0.95, 0.85], PCT_START: 0.4}", "cfgs/a.yaml")
    write("", "train_rcnn.py")
    command = "python train_rcnn.py --cfg_file cfgs/a.yaml --train_mode rpn"
    command += " --batch_size 5 --epochs 10"
    assert data_severities(command) == ABSENT
    write("0\n", "../data/KITTI/ImageSets/train.txt")
    label = "Tram 0 0 0 0 0 9 9 1 1 1 0 1 10 0\n"
    write(label, "../data/KITTI/object/training/label_2/000000.txt")
    assert data_severities(command) == FAULTY
    write("", "../lib/config.py")
    dataset = "class KittiRCNNDataset:\n    def __init__(self):\n        self.classes = ('Tram',)"
    write(dataset, "../lib/datasets/kitti_rcnn_dataset.py")
    assert data_severities(command) == UNCERTAIN


def test_a_resume_that_never_anneals_stops_only_a_check():
    write_checkpoint(2)
    checked = check(f"{TRAIN} --batch_size 20")
    # The cycle has 50 iterations and peaks at 15. The run ends at 79: (1 + cos(π × 64/35)) / 2.
    finding = get_finding(checked, "resume-changes-schedule")
    assert checked.status() == 1
    assert finding.message.startswith("the rate stays too high: the resumed run ends at 93%")
    assert check(corrected_command(finding)).status() == 0
    options = {"samples": 100, "batch_size": 20, "resume_epoch": 2, "before": {"batch-size": 5}}
    plotted = lrviz.simulate("cfgs/kitti/pp.yaml", **options)
    assert get_finding(plotted, "resume-changes-schedule").severity == "warning"


def test_a_run_that_ends_high_anyway_is_not_stopped_for_its_resume():
    write_config(
        OPTIMIZER="adam", DECAY_STEP_LIST="[]", LR_DECAY=0.1, LR_CLIP="1.0e-7", LR_WARMUP=False
    )
    write_checkpoint(2)
    assert check(f"{TRAIN} --batch_size 20", trainer_version="0.5.2").status() == 0


def test_a_smaller_batch_is_kept_on_a_resume():
    write_checkpoint(3)
    checked = check(f"{TRAIN} --batch_size 2")
    finding = get_finding(checked, "resume-changes-schedule")
    assert "(its entry 'it') to 150" in finding.help
    assert any("7 epochs × 50 - 10 = 340" in detail for detail in checked.plan.details)
    corrected = check(corrected_command(finding))
    assert f"--pretrained_model {CKPT}/checkpoint_epoch_3.pth" in corrected_command(finding)
    assert (corrected.status(), corrected.simulation.iterations) == (0, 7 * 50)
    write_checkpoint(3, it=150)
    assert "resume-changes-schedule" not in {
        f.rule for f in check(f"{TRAIN} --batch_size 2").findings
    }


def test_a_new_schedule_does_not_take_annealed_weights_back_to_the_peak():
    write_checkpoint(8)
    finding = get_finding(check(f"{TRAIN} --batch_size 2"), "resume-changes-schedule")
    # After 5/7 of the cosine, 3e-3 × (1 + cos(π × 5/7)) / 2 is left.
    corrected = check(corrected_command(finding)).simulation
    assert max(corrected.lr) == pytest.approx(5.65e-4, rel=0.01)


def test_a_checkpoint_from_inside_an_epoch_explains_the_iterations_left():
    write_checkpoint(3, it=69)
    assert "The checkpoint was saved 9 iterations into an epoch" in check().plan.details[-1]


@pytest.mark.parametrize(
    ("contents", "rule"),
    [({"it": None}, "unusable-checkpoint"), ({"optimizer_state": None}, "unexpected-start")],
)
def test_released_weights_go_to_pretrained_model(contents, rule):
    path = write_checkpoint(3, "zoo", folder=".", **contents)
    finding = get_finding(check(f"{TRAIN} --ckpt {path}"), rule)
    assert corrected_command(finding) == f"{TRAIN} --pretrained_model zoo.pth"


def test_a_step_schedule_cannot_resume_without_the_optimizer_state():
    write_config(
        OPTIMIZER="adam", DECAY_STEP_LIST="[5]", LR_DECAY=0.1, LR_CLIP="1.0e-7", LR_WARMUP=False
    )
    write_checkpoint(3, optimizer_state=None)
    command = f"{TRAIN} --ckpt {CKPT}/checkpoint_epoch_3.pth"
    assert get_finding(check(command, trainer_version="0.5.2"), "unusable-checkpoint").crash
    write("", f"{CKPT}/checkpoint_epoch_3_optim.pth")
    assert check(command, trainer_version="0.5.2").status() == 0
