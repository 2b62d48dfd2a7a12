"""`lrviz check` compares a launch with the log of the run that its output folder holds."""

import os
import pickle
import runpy
from pathlib import Path

import pytest
import yaml
from support import ROOT, cli, corrected_command, openpcdet, write

import lrviz

TRAIN = "python train.py --cfg_file cfgs/kitti/pp.yaml"
NEW_TAG = f"{TRAIN} --extra_tag default_2"
OUTPUT = "../output/kitti/pp/default"
MAGIC = 0x1950A86A20F9469CFC6C
MODEL = """
NAME: PointPillar
VFE: {NAME: PillarVFE, NUM_FILTERS: [64], WITH_DISTANCE: false}
BACKBONE_2D: {NAME: BaseBEVBackbone, LAYER_NUMS: [3], LAYER_STRIDES: [2], NUM_FILTERS: [64]}
DENSE_HEAD:
  NAME: AnchorHeadSingle
  CLASS_AGNOSTIC: false
  ANCHOR_GENERATOR_CONFIG:
    - {anchor_sizes: [[4, 2, 1]], anchor_rotations: [0, 1.57], anchor_bottom_heights: [-1]}
  TARGET_ASSIGNER_CONFIG: {NAME: AxisAlignedTargetAssigner, BOX_CODER: ResidualCoder}
  LOSS_CONFIG: {LOSS_WEIGHTS: {cls_weight: 1.0}}
ROI_HEAD: {NAME: OwnHead, DP_RATIO: 0.3, OWN_CHANNELS: 32, OWN_THRESH: 0.5}
POST_PROCESSING: {SCORE_THRESH: 0.1}
"""
ANCHORS = (
    "MODEL.DENSE_HEAD.ANCHOR_GENERATOR_CONFIG "
    "\"[{'anchor_sizes': [[5, 2, 1]], 'anchor_rotations': %s, 'anchor_bottom_heights': [-2]}]\""
)
FEATURES = "DATA_CONFIG.POINT_FEATURE_ENCODING.used_feature_list"
WIDER = "--set MODEL.BACKBONE_2D.NUM_FILTERS [128]"


def make_config():
    """100 samples at five to a batch make an epoch of 20 iterations. There are ten epochs."""
    config = yaml.safe_load(openpcdet(NUM_EPOCHS=10))
    config["CLASS_NAMES"] = ["Car", "Van"]
    config["MODEL"] = yaml.safe_load(MODEL)
    config["DATA_CONFIG"] |= {
        "DATA_PATH": "../data",
        "INFO_PATH": {"train": ["infos.pkl"]},
        "POINT_FEATURE_ENCODING": {"used_feature_list": ["x", "y", "z", "intensity"]},
        "ODD_VALUES": {"Pickup Truck": "", "a.b": None, 7: [{1: "1e-3"}], "empty": {}},
    }
    return config


def print_config(section, prefix="cfg"):
    for name, value in section.items():
        if isinstance(value, dict):
            yield f"----------- {name} -----------"
            yield from print_config(value, f"{prefix}.{name}")
        else:
            yield f"{prefix}.{name}: {value}"


def leave_run(epochs, config=None, day=1):
    """Write the log and the last checkpoint of a run that got through so many epochs."""
    logged = {"ROOT_DIR": "/old/place", "LOCAL_RANK": 0, **(config or make_config()), "TAG": "pp"}
    lines = ["*Start logging*", "batch_size 5", "epochs 10", "use_tqdm_to_record False"]
    lines += print_config(logged)
    lines += ["Total samples for KITTI dataset: 100", "*Start training kitti/pp(default)*"]
    lines.append(f"Train: {epochs}/10 (0%) [ 19/20 (95%)]  LR: 1.000e-03  Acc_iter {20 * epochs}")
    log = "".join(f"2020-01-0{day} 00:00:00,000   INFO  {line}\n" for line in lines)
    write(log, f"{OUTPUT}/train_2020010{day}-000000.log")
    saved = {"epoch": epochs, "it": 20 * epochs, "model_state": {}, "optimizer_state": {}}
    parts = (MAGIC, 1001, {}, saved, [])
    path = f"{OUTPUT}/ckpt/checkpoint_epoch_{epochs}.pth"
    write(b"".join(pickle.dumps(part, 2) for part in parts), path)
    os.utime(path, (day, day))
    return path


@pytest.fixture(autouse=True)
def in_tools(own_folder, monkeypatch):
    Path("tools").mkdir()
    monkeypatch.chdir("tools")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    write(yaml.safe_dump(make_config()), "cfgs/kitti/pp.yaml")
    write(pickle.dumps([{}] * 100), "../data/infos.pkl")
    write("", "train.py")


def check(more="", **options):
    return lrviz.check(f"{TRAIN} {more}", torch="2.1", **options)


def list_alarms(checked):
    return [f for f in checked.findings if f.severity != "note" and f.rule != "unused-key"]


def list_corrected_commands(checked):
    return {corrected_command(f) for f in checked.findings if f.proposal and corrected_command(f)}


@pytest.mark.parametrize(
    "change",
    [
        "",
        "CLASS_NAMES Car,Bus",
        f"{FEATURES} x,y,z,time",
        "MODEL.POST_PROCESSING.SCORE_THRESH 0.3",
        "MODEL.BACKBONE_2D.LAYER_STRIDES [1]",
        "MODEL.DENSE_HEAD.LOSS_CONFIG.LOSS_WEIGHTS.cls_weight 2.0",
        "MODEL.DENSE_HEAD.TARGET_ASSIGNER_CONFIG.NAME ATSS",
        "MODEL.ROI_HEAD.DP_RATIO 0.5",
        "MODEL.ROI_HEAD.OWN_THRESH 0.7",
        "OPTIMIZATION.GRAD_NORM_CLIP 1",
        ANCHORS % "[0, 1]",
    ],
)
def test_a_change_that_leaves_the_weights_resumes_without_an_alarm(change):
    path = leave_run(3)
    checked = check(change and f"--set {change}")
    assert (checked.resumes_from, list_alarms(checked)) == (path, [])


@pytest.mark.parametrize(
    "change",
    [
        "CLASS_NAMES Car",
        f"{FEATURES} x,y,z",
        "MODEL.VFE.WITH_DISTANCE True",
        "MODEL.BACKBONE_2D.NUM_FILTERS [128]",
        "MODEL.BACKBONE_2D.LAYER_NUMS [2]",
        ANCHORS % "[0]",
    ],
)
def test_a_model_with_other_weights_restarts_and_is_offered_a_new_tag(change):
    leave_run(3)
    checked = check(f"--set {change}")
    (finding,) = list_alarms(checked)
    assert (finding.rule, finding.severity) == ("resume-restarted", "error")
    assert change.split()[0] in finding.message
    assert (checked.resumes_from, checked.simulation.iterations) == (None, 200)
    assert corrected_command(finding).startswith(f"{NEW_TAG} --set")
    assert list_alarms(lrviz.check(corrected_command(finding), torch="2.1")) == []


@pytest.mark.parametrize(
    "change",
    [
        "MODEL.NAME SECONDNet",
        "MODEL.VFE.NAME DynPillarVFE",
        "MODEL.ROI_HEAD.OWN_CHANNELS 64",
        "MODEL.ROI_HEAD.DP_RATIO 0.0",
    ],
)
def test_a_change_that_may_leave_the_weights_is_a_warning(change):
    path = leave_run(3)
    checked = check(f"--set {change}")
    (finding,) = list_alarms(checked)
    assert (finding.severity, checked.resumes_from) == ("warning", path)
    assert change.split()[0] in finding.message
    assert corrected_command(finding) == f"{NEW_TAG} --set {change}"


def test_a_key_that_the_script_sets_is_not_held_against_the_file():
    logged = make_config()
    logged["MODEL"]["VFE"]["NUM_FILTERS"] = [32]
    path = leave_run(3, logged)
    script = """
parser = argparse.ArgumentParser()
parser.add_argument('--cfg_file')
args = parser.parse_args()
cfg.MODEL.VFE.NUM_FILTERS = choose_filters()
ckpt_list = glob.glob('../output/kitti/pp/default/ckpt/*.pth')
"""
    write(script, "train.py")
    assert (check().resumes_from, list_alarms(check())) == (path, [])
    write(script.replace("cfg.MODEL.VFE.NUM_FILTERS", "filters"), "train.py")
    assert check().status() == 1


def test_an_older_trainer_crashes_on_another_model():
    leave_run(3)
    (finding,) = list_alarms(check(WIDER, trainer_version="0.5.2"))
    assert (finding.rule, finding.crash) == ("unusable-checkpoint", True)
    assert corrected_command(finding).startswith(f"{NEW_TAG} --set")


def test_a_named_checkpoint_of_another_model_crashes_and_is_offered_as_weights():
    path = leave_run(3)
    (finding,) = list_alarms(check(f"--ckpt {path} {WIDER}"))
    assert finding.crash
    assert f"--pretrained_model {path} --extra_tag default_2" in corrected_command(finding)


def test_an_older_checkpoint_of_this_model_is_resumed():
    path = leave_run(5)
    wider = make_config()
    wider["MODEL"]["BACKBONE_2D"]["NUM_FILTERS"] = [128]
    leave_run(2, wider, day=2)
    checked = check()
    (finding,) = list_alarms(checked)
    assert (checked.resumes_from, finding.rule) == (path, "unexpected-start")


@pytest.mark.parametrize(
    "change",
    [
        "--set OPTIMIZATION.LR 0.01",
        "--set MODEL.DENSE_HEAD.LOSS_CONFIG.LOSS_WEIGHTS.cls_weight 2.0",
        "--batch_size 10",
        "--epochs 5",
        "--epochs 20 --set OPTIMIZATION.LR 0.01",
    ],
)
def test_other_settings_after_a_finished_run_are_offered_a_new_tag_alone(change):
    leave_run(10)
    (command,) = list_corrected_commands(check(change))
    assert sorted(command.split()) == sorted(f"{NEW_TAG} {change}".split())


@pytest.mark.parametrize("change", ["OPTIMIZATION.LR 0.01", "OPTIMIZATION.WEIGHT_DECAY 0.5"])
def test_another_optimizer_setting_after_an_interrupted_run_is_offered_a_new_tag(change):
    leave_run(3)
    assert list_corrected_commands(check(f"--set {change}")) == {f"{NEW_TAG} --set {change}"}


@pytest.mark.parametrize(
    ("more", "warns"), [("", False), ("--epochs 10", False), ("--epochs 20", True)]
)
def test_without_its_log_a_resume_with_other_epochs_than_the_files_is_not_passed(more, warns):
    leave_run(3)
    (log,) = Path(OUTPUT).glob("*.log")
    log.unlink()
    rules = [finding.rule for finding in check(more).findings if finding.severity == "warning"]
    assert rules == (["first-launch-assumed"] if warns else [])


def test_a_missing_log_is_reported_inside_a_checkout_too(monkeypatch):
    runpy.run_path(str(ROOT / "scripts/example_project.py"))["set_up"](Path("project"))
    monkeypatch.chdir("project/tools")
    (log,) = Path("../output/my_models/model/default").glob("*.log")
    log.unlink()
    command = "python train.py --cfg_file cfgs/my_models/model.yaml --epochs 12"
    (finding,) = lrviz.check(command, torch="2.1").findings
    # The recorded run logged 2.821e-3 at the start of its third epoch.
    assert (finding.rule, "jumps from 2.821e-3" in finding.message) == (
        "first-launch-assumed",
        True,
    )


@pytest.mark.parametrize(("finished", "more"), [(3, ""), (10, "--epochs 20")])
def test_pruning_the_ignored_keys_does_not_make_a_resume_another_run(finished, more):
    leave_run(finished)
    before = [finding.rule for finding in check(more).findings if finding.severity != "note"]
    assert cli("audit", "cfgs/kitti/pp.yaml", "--prune").exit_code == 0
    assert "DECAY_STEP_LIST: []" in Path("cfgs/kitti/pp.yaml").read_text()
    after = [finding.rule for finding in check(more).findings if finding.severity != "note"]
    assert "unexpected-start" not in after
    assert after == before
    assert "DECAY_STEP_LIST" not in "".join(list_corrected_commands(check("--epochs 20")))


@pytest.mark.parametrize("more", ["", "--epochs 20", "--ckpt {} --set OPTIMIZATION.LR 0.01"])
def test_more_training_is_offered_the_finished_runs_weights(more):
    path = leave_run(10)
    (command,) = list_corrected_commands(check(more.format(path)))
    assert f"--pretrained_model {path}" in command
